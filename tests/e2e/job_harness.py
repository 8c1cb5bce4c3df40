"""Runs the debugger on the planted faults of ranks.c and faults.c."""

import json
from pathlib import Path

from debug_harness import line_of
from mpi_harness import ENVIRONMENT


def environment(work):
    """Reading the C library's debug information would take most of each gdb's time."""
    (work.path / ".gdbinit").write_text("set debug-file-directory /none\n")
    return {**ENVIRONMENT, "HOME": str(work.path), "DEBUGINFOD_URLS": ""}


def at(remark, source="ranks.c"):
    return f"{source}:{line_of(source, remark)}"


def job(work, mpi, ranks, *arguments):
    return [mpi.launcher, "-n", ranks, mpi.build(work, "debug/ranks.c", "-O0"), *arguments]


def converse(work, commands, *command, flags=(), **options):
    words = [word for line in commands for word in ("-ex", line)]
    arguments = ["debug", "--batch", *flags, *words, "--", *command]
    result = work.warpline(*arguments, env=environment(work), timeout=600, **options)
    assert left_behind(work) == []
    return result.stdout


def report(work, *command, flags=(), status, **options):
    arguments = ["debug", "--json", *flags, "--", *command]
    result = work.warpline(*arguments, env=environment(work), status=status, timeout=600, **options)
    assert left_behind(work) == []
    return json.loads(result.stdout)


def incidents(found):
    """Each as its ranks, its name and its line."""
    return [(row["ranks"], row["name"], row["frame"]["line"]) for row in found["incidents"]]


def left_behind(work):
    """The command lines of the processes that still live in the workspace."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").readlink() == work.path:
                found.append((process / "cmdline").read_bytes())
        except OSError:
            pass
    return found
