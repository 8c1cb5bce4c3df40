"""Checks that each folder of src/ includes only what the architecture lets it.

Run from the root of a checkout, with the files to check as arguments.
"""

import os
import re
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Iterator

# A folder may include these, and whatever their folders may. A name without a slash is a whole
# folder; any other is a pattern of headers.
MAY_INCLUDE: dict[str, list[str]] = {
    "base": [],
    "format": ["base"],
    "unwind": ["base"],
    "symbols": ["base"],
    "agent": [
        "unwind",
        "format/ring*",
        "format/message.h",
        "format/cuda*",
        "format/gpu*",
        "format/mpi*",
        "format/nccl*",
        "format/open*",
        "format/probe.h",
        "format/schema.h",
        "format/cause.h",
        "format/keys.h",
        "format/wait*",
    ],
    "record": ["format", "unwind", "symbols"],
    "model": ["format"],
    "analysis": ["model"],
    "convert": ["model", "record"],
    "emulate": ["symbols", "agent/core/*", "format/emulator*"],
    "simulate": ["record", "convert"],
    "debug": ["record", "emulate", "present"],
    "remote": ["base"],
    "present": ["model", "analysis"],
    "export": ["present", "convert/sorter.h"],
    "cli": ["export", "agent", "convert", "debug", "present", "remote", "simulate"],
}

SOURCES = Path("src")
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def allowed_patterns(folder: str) -> set[str]:
    patterns = {f"{folder}/*"}
    for entry in MAY_INCLUDE[folder]:
        other = entry.split("/")[0]
        patterns.add(entry if "/" in entry else f"{entry}/*")
        patterns |= allowed_patterns(other) - {f"{other}/*"}
    return patterns


def includes(file: str) -> Iterator[tuple[int, str]]:
    """Yields the line and name of each of our headers that `file` names. Names start below src/."""
    text = (SOURCES / file).read_text(encoding="utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), 1):
        if match := INCLUDE.match(line):
            for base in (os.path.dirname(file), ""):
                if (SOURCES / base / match[1]).is_file():
                    yield number, os.path.relpath(SOURCES / base / match[1], SOURCES)
                    break


def forbidden_chain(header: str, patterns: set[str], seen: set[str]) -> list[str]:
    """The includes that lead from `header` to one that matches no pattern; empty if none does."""
    if not any(fnmatchcase(header, pattern) for pattern in patterns):
        return [header]
    if header not in seen:
        seen.add(header)
        for _, inner in includes(header):
            if chain := forbidden_chain(inner, patterns, seen):
                return [header, *chain]
    return []


def violations(file: str) -> Iterator[str]:
    folder = file.split("/")[0]
    if folder not in MAY_INCLUDE:
        yield f"{SOURCES / file}:1: {folder} has no rule in scripts/check_includes.py"
        return
    patterns = allowed_patterns(folder)
    seen: set[str] = set()
    for number, header in includes(file):
        if chain := forbidden_chain(header, patterns, seen):
            yield f"{SOURCES / file}:{number}: {folder} may not include {' -> '.join(chain)}"


def main() -> int:
    found = [line for path in sys.argv[1:] for line in violations(os.path.relpath(path, SOURCES))]
    for line in found:
        print(line)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
