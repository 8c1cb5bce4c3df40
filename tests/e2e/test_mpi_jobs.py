"""Launching a job in each way, on several hosts, and with ranks that go wrong."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import WARPLINE, Recording, Workspace
from mpi_harness import (
    ENVIRONMENT,
    MPICH,
    OPEN_MPI,
    assert_causal,
    assert_true_times,
    calls,
    facts,
    other_host,
)

pytestmark = pytest.mark.once


@pytest.fixture(scope="module")
def jobs():
    with Workspace() as work:
        yield {mpi: mpi.build(work, "mpi_job.c", name=f"job-{mpi}") for mpi in (OPEN_MPI, MPICH)}


def hosts(recording):
    rows = recording.query("SELECT DISTINCT rank, host FROM processes WHERE rank IS NOT NULL")
    return {row["rank"]: row["host"] for row in rows}


def assert_whole(recording, ranks, rounds=5):
    assert recording.path.is_file()
    report = recording.report()
    assert report["complete"] and not recording.lost_beside_samples()
    assert assert_causal(recording) == rounds * ranks
    assert facts(recording, "job.exit_code").keys() == set(range(ranks))


def test_around_the_launcher(work, jobs):
    result = work.warpline(
        OPEN_MPI.launcher, "-x", "PATH", "-n", 2, jobs[OPEN_MPI], "fine", env=ENVIRONMENT
    )
    assert result.stdout == "sum 10\n"
    assert "saved as job-openmpi.1.wl" in result.stderr and "mpirun.openmpi -x" in result.stderr
    assert os.listdir(work.path) == ["job-openmpi.1.wl"]
    recording = Recording(work, work.path / "job-openmpi.1.wl")
    assert_whole(recording, 2)
    assert {row["name"] for row in recording.query("SELECT name FROM processes")} == {"job-openmpi"}
    computed_ns = sum(weight for stack, weight in recording.stacks().items() if "compute" in stack)
    assert 0.07e9 < computed_ns < 0.13e9


def test_inside_the_launcher_replaces_only_a_recording(work, jobs, sampler):
    flags = ["--sampler=agent"] if sampler == "agent" else []
    work.warpline("record", "-o", "job.wl", "true")
    recording = MPICH.record_inside(work, 2, jobs[MPICH], "fine", flags=flags)
    assert (recording.result.stdout, recording.result.stderr) == ("sum 10\n", "")
    assert_whole(recording, 2)
    assert recording.share("main", "compute") > 0
    assert os.listdir(work.path) == ["job.wl"]

    recording.path.write_text("notes")
    result = MPICH.record_inside(work, 2, jobs[MPICH], "fine", status=None).result
    assert result.returncode and "job.wl is not a recording" in result.stderr
    assert recording.path.read_text() == "notes"


def test_a_default_name_and_one_page_for_ranks_without_mpi(work, jobs):
    (work.path / "job-mpich.1.wl").write_text("taken")
    result = work.run(MPICH.launcher, "-n", 3, WARPLINE, jobs[MPICH], "no-init")
    assert result.stderr.count("saved as job-mpich.2.wl") == 1
    recording = Recording(work, work.path / "job-mpich.2.wl")
    assert recording.path.is_file()
    assert facts(recording, "job.exit_code") == {0: 0, 1: 0, 2: 0}
    assert facts(recording, "mpi.rank") == calls(recording) == {}


def test_an_unmeasured_rank_holds_nobody_up(work, jobs):
    job = [jobs[MPICH], "fail"]
    words = ["-n", 1, *job, ":", "-n", 1, WARPLINE, "record", "-o", "job.wl", *job]
    work.run(MPICH.launcher, *words, status=3)
    recording = Recording(work, work.path / "job.wl")
    assert recording.path.is_file()
    assert facts(recording, "job.exit_code") == {1: 3}
    assert facts(recording, "mpi.size") == {1: 2}


@pytest.mark.parametrize("mpi, mode", [(OPEN_MPI, "crash"), (MPICH, "abort")], ids=str)
def test_a_rank_that_goes_wrong_costs_the_others_nothing(work, jobs, mpi, mode):
    status = 137 if mode == "crash" else 7
    recording = mpi.record(work, 2, jobs[mpi], mode, status=status)
    assert assert_causal(recording) == 10
    assert facts(recording, "mpi.finalize_ns") == {}
    stuck = recording.query("SELECT * FROM mpi_calls WHERE unfinished AND rank = 0")
    assert [(row["name"], row["end_ns"] - row["start_ns"] > 1e8) for row in stuck] == [
        ("MPI_Barrier", True)
    ]
    if mode == "crash":
        assert facts(recording, "job.signal")[1] == signal.SIGKILL
    else:
        assert facts(recording, "mpi.abort") == {1: 7}


def descendants(pid):
    children = []
    for task in Path(f"/proc/{pid}/task").glob("*"):
        children += map(int, (task / "children").read_text().split())
    return [pid] + [each for child in children for each in descendants(child)]


def test_the_folder_of_a_killed_job_reads_as_one_recording(work, jobs):
    words = "record", "-o", "job.wl", MPICH.launcher, "-n", 2, jobs[MPICH], "hang"
    with work.start(*words) as process:
        recording = Recording(work, work.path / "job.wl")
        try:
            deadline = time.monotonic() + 20
            while (1, "MPI_Allreduce") not in calls(recording) and time.monotonic() < deadline:
                time.sleep(0.2)
        finally:
            everyone = descendants(process.pid)
            for number in signal.SIGSTOP, signal.SIGKILL:
                for pid in everyone:
                    os.kill(pid, number)
    assert recording.path.is_dir()
    assert recording.report()["complete"] is False
    assert assert_causal(recording) == 10

    assert_whole(MPICH.record_inside(work, 2, jobs[MPICH], "fine"), 2)
    assert os.listdir(work.path) == ["job.wl"]


def test_hosts_with_different_clocks(work, jobs):
    rank = [WARPLINE, "record", "-o", "job.wl", "--sampler=agent", jobs[OPEN_MPI], "clocks"]
    words = ["-n", 1, *rank, ":", "-n", 1, *other_host(work, "elsewhere"), *rank]
    result = work.run(OPEN_MPI.launcher, *words, env=ENVIRONMENT)
    recording = Recording(work, work.path / "job.wl", result)
    assert_whole(recording, 2, rounds=10)
    assert hosts(recording) == {0: os.uname().nodename, 1: "elsewhere"}
    assert_true_times(recording)
    assert 1.2e9 < recording.report()["wall_ns"] < 60e9


def test_a_launcher_that_starts_nothing_leaves_nothing(work):
    result = work.warpline(MPICH.launcher, "-n", 1, "-no-such-option", "true", status=None)
    assert result.returncode and "nothing was recorded" in result.stderr
    assert os.listdir(work.path) == []


def test_calls_that_were_not_measured_are_no_fault_of_the_ranks(work, jobs):
    page = MPICH.record(work, 2, jobs[MPICH], "fine", flags=["--mpi=off"]).read("report")
    assert "Not measured: MPI calls (--mpi=off)" in page and "never completed" not in page


def as_task(rank, size=3):
    """What `srun` tells a task."""
    step = {"JOB_ID": 7, "STEP_ID": 0, "STEP_NUM_TASKS": size, "PROCID": rank}
    return {f"SLURM_{name}": str(value) for name, value in step.items()}


@pytest.mark.parametrize(
    "script, paths",
    [
        ('exec "$0" record -o out.$PMI_RANK.wl true', ["out.0.wl", "out.1.wl"]),
        ('cd $PMI_RANK && exec "$0" record -o out.wl sleep 0.2', ["0/out.wl", "1/out.wl"]),
        ('[ $PMI_RANK = 0 ] || exec "$0" record true', ["true.1.wl"]),
    ],
    ids=["own names", "own folders", "one rank"],
)
def test_ranks_that_share_no_recording_leave_plain_files(work, script, paths):
    for rank in "01":
        (work.path / rank).mkdir()
    work.run(MPICH.launcher, "-n", 2, "sh", "-c", script, WARPLINE)
    left = {str(path.relative_to(work.path)) for path in work.path.rglob("*")}
    assert left == {"0", "1", *paths}
    for path in paths:
        recording = Recording(work, work.path / path)
        assert recording.path.is_file()
        assert len(facts(recording, "job.exit_code")) == 1


@pytest.mark.parametrize("flags", [["-o", "true.1.wl"], []], ids=["named", "numbered"])
def test_a_rank_that_starts_after_the_others_ended_joins_their_recording(work, flags):
    recording = Recording(work, work.path / "true.1.wl")
    for rank in range(3):
        work.warpline("record", *flags, "true", env=as_task(rank))
        assert os.listdir(work.path) == ["true.1.wl"] and recording.path.is_file()
    assert facts(recording, "job.exit_code") == {0: 0, 1: 0, 2: 0}
    assert recording.report()["complete"]

    work.warpline("record", "-o", "true.1.wl", "false", env=as_task(1), status=1)
    assert facts(recording, "job.exit_code") == {1: 1}
    work.warpline("record", "-o", "true.1.wl", "true", env=as_task(3, size=4))
    assert facts(recording, "job.exit_code") == {3: 0}


def test_a_rank_that_cannot_be_recorded_leaves_no_folder(work):
    work.warpline("record", "--trace", "no_such_function", "true", env=as_task(0), status=None)
    assert [path for path in work.path.iterdir() if path.is_dir()] == []


def test_regions_are_spread_over_the_ranks(work):
    recording = OPEN_MPI.record(work, 2, OPEN_MPI.build(work, "mpi_hybrid.c", "-fopenmp"))
    took = dict(map(int, line.split()) for line in recording.result.stdout.splitlines())
    (row,) = recording.report("--by", "region")["regions"]
    assert 50e6 < row["rank_min_ns"] <= took[0] and 400e6 < row["rank_max_ns"] <= took[1]
    assert (row["rank_mean_ns"], row["max_rank"]) == (row["time_ns"] // 2, 1)
    assert "rank min" in recording.read("report", "--by", "region")
