"""The debugger on MPI jobs. tests/field/test_debug_clusters.py has the longer checks."""

import re

import pytest
from debug_harness import line_of
from harness import need
from job_harness import at, converse, incidents, job, report
from mpi_harness import MPICH, OPEN_MPI


@pytest.mark.once
def test_sixteen_ranks_name_a_diverging_value_a_crash_and_a_deadlock(work):
    need("gdb")
    commands = [f"break {at('filled')}", "run", "compare step", "compare first"]
    commands += ["slice cells[0:CELLS]", "group edges 0,15", "focus edges,2-3", "print size"]
    commands += ["focus all", "delete", "continue", "stacks", "waits", "messages"]
    out = converse(work, commands, *job(work, OPEN_MPI, 16, "diverge crash deadlock"))

    outliers = re.findall(r"^ *(\S+) +(\S+) +(.*?) +<-- outlier$", out, re.MULTILINE)
    assert [row[:2] for row in outliers] == [("13", "0.5"), ("13", "10")]
    assert outliers[0][2] == f"main at {at('filled')}"
    assert outliers[1][2].endswith("1, first at [4]")
    assert re.search(r"0-12,14-15 +10 +0 +\[0\] +1.125 +\[9\] +0.5625 +0.3590352 ", out)
    assert "[0,2-3,15] 16\n" in out
    for line in (
        "[13] Program received signal SIGSEGV",
        f"[13] relax at {at('reads')}  <-- rank 13 failed here",
        f"[0,2-12,14] main at {at('meets')}",
        f"[1,15] deadlock at {at('stuck')}",
        f"Deadlock: rank 1 (MPI_Recv at {at('stuck')}) waits for rank 15 "
        f"(MPI_Recv at {at('stuck')}), which waits for rank 1.",
        f"[0,2-12,14] MPI_Barrier at {at('meets')} waits for ranks 1,13,15 to call it",
    ):
        assert line in out
    assert re.search(rf"send +0 +1 +99 +4 +1 +world +{at('stray')} +no receive matches", out)


def test_an_unattended_job_stops_at_a_heap_overrun(work):
    need("gdb")
    flags = "--memory", "--trace", f"{at('reads')} if i == 9 \"so far {{sum}}\""
    found = report(work, *job(work, MPICH, 3, "overrun"), flags=flags, status=1)
    assert incidents(found) == [([0], "heap overrun", line_of("ranks.c", "reads"))]
    assert f"allocated by\n    main at {at('allocates')}" in found["incidents"][0]["text"]
    assert {"rank": 0, "text": "so far 4.5"} in found["traces"]
    assert found["examined_ranks"] == [0, 1, 2] and found["deadlocks"] == []


def test_what_cannot_be_debugged_as_a_job(work):
    need("gdb")
    for words, status, message in (
        (["--", MPICH.launcher, "-n", 2, "./missing"], 1, "cannot run ./missing"),
        (["--", MPICH.launcher, "-configfile", "ranks"], 2, "found no program after"),
        (["--gdb", "no-gdb", MPICH.launcher, "-n", 2, "true"], 1, "no-gdb"),
        (["--", MPICH.launcher, "-nonsense=1", "true"], 1, "before all ranks had started"),
    ):
        assert message in work.warpline("debug", "--batch", *words, status=status).stderr
