"""The debugger on each planted fault under both MPIs, across two networks, and under Slurm."""

import json
import os
import re
import signal
import subprocess

import pytest
from debug_harness import eventually, line_of
from harness import WARPLINE, need
from job_harness import at, converse, environment, incidents, job, left_behind, report
from mpi_harness import MPICH, OPEN_MPI
from test_mpi_clusters import TWO_HOSTS, two_hosts_options, under_slurm

BOTH = pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH], ids=str)
TIMEOUT = "--timeout", "15"
APART = "unshare", "--net", "--mount", "--uts", "sh", "-c", TWO_HOSTS, "-"


@BOTH
@pytest.mark.parametrize(
    "fault, status, name, remark",
    [
        ("crash", 139, "SIGSEGV", "reads"),
        ("abort", 9, "MPI_Abort", "aborts"),
        ("error", 1, "MPI error", "nobody"),
        ("exit", 1, "exit without MPI_Finalize", "leaves"),
        ("killed", 137, "SIGKILL", None),
        ("engine", 1, "gdb has gone", None),
        ("leak", 1, "memory leak", None),
    ],
)
def test_one_rank_fails(work, mpi, fault, status, name, remark):
    flags = ["--memory"] if fault == "leak" else []
    found = report(work, *job(work, mpi, 3, fault), flags=flags, status=status)
    assert incidents(found) == [([0], name, remark and line_of("ranks.c", remark))]
    if fault == "leak":
        assert found["incidents"][0]["text"].startswith("80 bytes in 1 block can")
    else:
        assert [(wait["ranks"], wait["awaited_ranks"]) for wait in found["waits"]] == [
            ([1, 2], [0])
        ]


@BOTH
@pytest.mark.parametrize(
    "fault, ranks, culprits, text",
    [
        ("ring", 3, [0, 1, 2], "rank 1 to receive 2.10 MB with tag 3"),
        ("requests", 3, [0, 2], "a message from rank 2 with tag 3"),
        ("halves", 4, [1, 3], "rank 3, which called MPI_Allreduce instead"),
        ("slow", 3, [], "rank 0 to call it"),
        ("wildcards", 3, [0, 1], "a message from any rank"),
        ("threaded", 2, [], "a message from rank 0 with tag 7"),
        ("eager", 2, [], "a message from rank 0 with tag 7"),
    ],
)
def test_who_waits_for_whom(work, mpi, fault, ranks, culprits, text):
    found = report(work, *job(work, mpi, ranks, fault), flags=TIMEOUT, status=124)
    assert found["deadlocked_ranks"] == culprits
    assert text in [wait["text"] for wait in found["waits"]]
    if fault == "requests":
        rows = {(row["tag"], row["state"]) for row in found["messages"]}
        assert rows == {(1, "matched"), (2, "unreceived"), (3, "unsent")}


@BOTH
def test_a_job_runs_again_with_its_breakpoints_and_other_arguments(work, mpi):
    commands = ["focus 1", f"break {at('filled')}", "focus all", "run", "info ranks", "run again"]
    out = converse(work, [*commands, "continue"], *job(work, mpi, 2, "it's one"))
    assert out.count("[1] Breakpoint 1, main") == 2 and "[0] Breakpoint" not in out
    assert "sum 5.625 of 2 ranks, again\n" in out and "[0-1] [The program exited" in out
    words = "debug", "--batch", *job(work, mpi, 2, "it's one")
    result = work.warpline(*words, env=environment(work))
    assert (result.stdout, result.stderr) == ("sum 5.625 of 2 ranks, it's one\n", "")


@BOTH
def test_no_port_is_open_and_nothing_outlives_a_killed_front_end(work, mpi):
    need("ss")
    command = [WARPLINE, "debug", "-ex", "start", "-ex", "echo there\\n", *job(work, mpi, 2)]
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    env = os.environ | environment(work)
    with subprocess.Popen(map(str, command), cwd=work.path, env=env, **pipes) as run:
        while "there" not in run.stdout.readline():
            assert run.poll() is None
        assert f"pid={run.pid}," not in work.run("ss", "--listening", "--processes").stdout
        assert not [line for line in left_behind(work) if b"INVITATION" in line]
        run.send_signal(signal.SIGKILL)
    eventually(lambda: not left_behind(work))


def spread_job(work, mpi, fault):
    """Rank 0 on the near host of TWO_HOSTS, and rank 1 on the far one."""
    options = two_hosts_options(work, mpi)
    launcher, *rest = job(work, mpi, 2, fault)
    return [launcher, *options, *rest]


@BOTH
def test_two_networks(work, mpi):
    ports = "shell echo ports: $(ss -ltp | grep -c pid=$PPID,)"
    commands = f"break {at('meets')}", "run", "info ranks", ports, "continue"
    debug = [WARPLINE, "debug", "--batch", *(word for line in commands for word in ("-ex", line))]
    out = work.run(*APART, *debug, *spread_job(work, mpi, "fine"), env=environment(work)).stdout
    assert f"[0] on near: stopped in main at {at('meets')}" in out and "[1] on far: stopped" in out
    assert "ports: 0\n" in out and "sum 5.625 of 2 ranks" in out


def test_a_pulled_cable_ends_both_hosts(work):
    """It goes once rank 1 has passed the tracepoint. Open MPI would leave its daemon there."""
    pull = """{ "$@"; echo "status $?"; } | while read -r line; do
        echo "$line"; [ "$line" != "[1] begun" ] || ip link set cable down; done"""
    debug = WARPLINE, "debug", "--trace", f"{at('filled')} begun"
    command = *APART, "sh", "-c", pull, "-", *debug, *spread_job(work, MPICH, "threaded")
    out = work.run(*command, env=environment(work), timeout=150).stdout
    assert "Rank 1 failed: " in out and "Not shown: rank 1 (lost)" in out
    assert out.endswith("status 1\n")
    eventually(lambda: not left_behind(work), 60)


def test_under_slurm(work):
    program = OPEN_MPI.build(work, "debug/ranks.c", "-O0")
    result = under_slurm(
        work,
        f"""
        export OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo
        export HOME={environment(work)["HOME"]}
        srun="srun --mpi=pmix -N 2 -n 4"
        "$WARPLINE" debug --batch -ex 'break {at("meets")}' -ex run -ex 'info ranks' -ex waits \\
            $srun {program} deadlock
        "$WARPLINE" debug --json $srun {program} crash >crash.json || echo "status $?"
        "$WARPLINE" debug --batch $srun {program} fine
        squeue -h -t running
        """,
    )
    assert re.search(r"\[3\] on two: stopped in deadlock.*\nDeadlock: rank 1 ", result.stdout)
    assert result.stdout.endswith("status 139\nsum 5.625 of 4 ranks, fine\n")
    found = json.loads((work.path / "crash.json").read_text())
    assert incidents(found) == [([1], "SIGSEGV", line_of("ranks.c", "reads"))]


def test_inside_the_launcher_no_rank_is_taken_for_another(work):
    launcher, *_, program = job(work, OPEN_MPI, 3)
    words = launcher, "-n", 3, WARPLINE, "debug", *TIMEOUT, program, "ring"
    out = work.run(*words, env=environment(work), status=124).stdout
    assert "Not known: the messages of this rank" in out and "Deadlock" not in out


@BOTH
def test_the_launcher_leaves_piped_commands_to_the_prompt(work, mpi):
    options = dict(env=environment(work), input="start\nprint 6 * 7\n")
    assert "[0-1] 42\n" in work.warpline("debug", *job(work, mpi, 2), **options).stdout
