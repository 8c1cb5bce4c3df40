"""The check of which folder may include which."""

import sys

import pytest

from harness import ROOT

pytestmark = pytest.mark.once

HEADERS = {
    "base/err.h": "",
    "format/writer.h": "",
    "format/ring.h": '#include "base/err.h"',
    "format/cuda_rows.h": '#include "writer.h"',
    "unwind/unwind.h": "",
    "model/model.h": '#include "format/writer.h"',
    "agent/core/api.h": "",
    "agent/cuda/trace.h": "",
    "record/run.h": "",
}


@pytest.mark.parametrize(
    "file, line, complaint",
    [
        ("format/a.c", '#include "base/err.h"', None),
        ("present/a.c", '#include "format/writer.h"', None),
        ("agent/core/a.c", '#include "format/ring.h"', None),
        ("emulate/a.c", '#include "agent/core/api.h"', None),
        ("cli/a.c", '#include "record/run.h"', None),
        ("base/a.c", "#include <sys/stat.h>", None),
        ("base/a.c", '#include "format/writer.h"', "base may not include format/writer.h"),
        ("base/a.h", "  # include <format/writer.h>", "base may not include format/writer.h"),
        ("model/a.c", '#include "../record/run.h"', "model may not include record/run.h"),
        ("analysis/a.c", '#include "unwind/unwind.h"', "may not include unwind/unwind.h"),
        ("record/a.c", '#include "agent/core/api.h"', "may not include agent/core/api.h"),
        ("emulate/a.c", '#include "agent/cuda/trace.h"', "may not include agent/cuda/trace.h"),
        ("agent/a.c", '#include "format/writer.h"', "agent may not include format/writer.h"),
        ("agent/a.c", '#include "format/cuda_rows.h"', "format/cuda_rows.h -> format/writer.h"),
        ("novel/a.c", "", "novel has no rule"),
    ],
)
def test_include_rules(work, file, line, complaint):
    for name, text in {**HEADERS, file: line}.items():
        path = work.path / "src" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    checker = ROOT / "scripts" / "check_includes.py"
    output = work.run(sys.executable, checker, f"src/{file}", status=1 if complaint else 0).stdout
    if complaint:
        assert output.startswith(f"src/{file}:1: ") and complaint in output
    else:
        assert output == ""
