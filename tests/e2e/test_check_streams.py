"""`warpline check`, on bugs between launches and in memory that NVTX describes."""

import re
import shutil
from pathlib import Path

import pytest

from emulation import PTX_ONLY, check, needs_emulator, nvcc
from harness import PROGRAMS, Workspace, need

pytestmark = [needs_emulator, pytest.mark.once]
SOURCE = (PROGRAMS / "emulate" / "streams.cu").read_text().splitlines()
RACES = "no_event early_copy nonblocking no_wait no_wait_for_sum reused_buffer early_free no_edge"
BUGS = {
    **{name: "race" for name in [*RACES.split(), "early_output", "early_input"]},
    "freed_node": "use_after_free",
    "leaked_node": "leak",
    "refused_launch": "failed_call",
}


def marked(name):
    return {n for n, line in enumerate(SOURCE, 1) if re.search(rf"/\* bug:.* {name} ", line)}


@pytest.fixture(scope="module")
def streams():
    with Workspace() as workspace:
        yield nvcc(workspace, "streams.cu", "-g", "-lineinfo", *PTX_ONLY)


@pytest.mark.parametrize("name", BUGS)
def test_a_bug_is_found_on_its_lines_and_not_in_its_twin(work, streams, name):
    report = check(work, streams, name, status=1)
    [finding] = report["findings"]
    assert (finding["kind"], report["exit_code"]) == (BUGS[name], 0)
    assert {thread["line"] for thread in finding["threads"]} == marked(name)
    assert check(work, streams, name, "fixed")["findings"] == []


def test_work_that_overlaps_in_order_is_clean(work, streams):
    result = work.warpline("check", streams, "harmless")
    assert result.stdout.split() == ["2", "8", "7"] and "no bugs in 9 launches" in result.stderr


def test_trying_sizes_until_one_fits_is_no_bug(work, streams):
    assert check(work, streams, "no_room")["findings"] == []


def test_a_bug_is_ignored_by_its_kind_and_either_place(work, streams):
    first, second = marked("no_event")
    for pattern in "race", "race@streams.cu", f"race@streams.cu:{first}":
        assert check(work, "--ignore", pattern, streams, "no_event")["findings"] == []
    work.warpline("check", f"--ignore=race@emulate/streams.cu:{second}", streams, "no_event")
    for pattern in "leak", "race@eams.cu", "race@streams.cu:1":
        assert check(work, "--ignore", pattern, streams, "no_event", status=1)["findings"]
    for pattern in "races", "unsupported":
        assert "no kind" in work.warpline("check", "--ignore", pattern, "true", status=2).stderr


def test_pools_names_and_permissions_are_followed(work):
    need("nvcc")
    toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
    if not (toolkit / "include" / "nvtx3" / "nvToolsExtMem.h").exists():
        pytest.skip("this toolkit lacks nvToolsExtMem.h")
    pools = nvcc(work, "pools.cu", "-lineinfo", *PTX_ONLY)
    for kind, size, offset in [
        ("out_of_bounds", 100, 100),
        ("use_after_free", 100, 0),
        ("forbidden", 100, 0),
        ("leak", 4096, 0),
    ]:
        [finding] = check(work, pools, kind, status=1)["findings"]
        found = [finding["allocation"][key] for key in ("name", "bytes", "offset")]
        assert (finding["kind"], found) == (kind, ["weights", size, offset])
        assert check(work, pools, kind, "fixed")["findings"] == []
