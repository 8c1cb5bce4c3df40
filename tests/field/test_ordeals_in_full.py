"""Kills, failures of every allocation and write, scribbles and crowds, at their full size."""

import os

import pytest

import ordeals
from harness import ROOT, Workspace, need


@pytest.fixture(scope="module")
def job():
    with Workspace() as workspace:
        yield workspace.build("long/job.c", "-fno-ipa-icf")


@pytest.fixture(scope="module")
def shim():
    with Workspace() as workspace:
        yield workspace.build("long/failing.c", "-shared", "-fPIC")


def test_200_kills(work, job):
    lacks_s = []
    ordeals.for_each(
        lambda seed: lacks_s.append(ordeals.kill_at_random(work, job, seed)),
        [(seed,) for seed in range(200)],
        2 * len(os.sched_getaffinity(0)),
    )
    print(f"the most that a file lacked: {max(lacks_s):.2f} s")


@pytest.mark.parametrize("test", ["format/ring_test.c", "record/keeper_test.c"])
def test_under_tsan(work, test):
    ordeals.under_tsan(work, test, ["base/*.c", "format/*.c", "record/keeper.c"])


def test_scribbles(work, job):
    ordeals.for_each(ordeals.scribble, [(work, job, seed) for seed in range(160)])


@pytest.mark.parametrize("times", ["once", "always"])
@pytest.mark.parametrize("kind", ["malloc", "write"])
@pytest.mark.parametrize(
    "flags", [[], ["--sampler=agent", "--keep-last=1ms"]], ids=["plain", "last"]
)
def test_every_failure_while_recording(work, job, shim, flags, kind, times):
    fixed = work, shim, [*flags, job, "phases", 30], kind
    total = ordeals.record_failing(*fixed, 10**9, times)
    print(f"{total} calls")
    ordeals.for_each(ordeals.record_failing, [(*fixed, n, times) for n in range(total)])


@pytest.mark.parametrize("times", ["once", "always"])
@pytest.mark.parametrize("words", ordeals.READINGS, ids=lambda words: words[0])
def test_every_failure_while_reading(work, shim, words, times):
    fixed = work, shim, words, work.warpline(*words).stdout
    total = ordeals.read_failing(*fixed, 10**9, times)
    print(f"{total} allocations")
    ordeals.for_each(ordeals.read_failing, [(*fixed, n, times) for n in range(total)])


@pytest.mark.parametrize("flags", ordeals.SAMPLERS, ids=["auto", "agent"])
@pytest.mark.parametrize("mode, count", [("crowd", 2000), ("threads", 50000), ("processes", 10000)])
def test_every_task_is_kept_or_counted(work, job, mode, count, flags):
    recording = ordeals.account(work, job, mode, count, flags)
    print(f"{ordeals.peak_bytes(recording) / 1e6:.0f} MB,", recording.report()["losses"])


@pytest.fixture(scope="module")
def launches():
    """It launches 1,000 kernels, and then as many as it is told."""
    need("nvcc", "nvidia-smi")
    with Workspace() as workspace:
        source = ROOT / "bench" / "gpu" / "launches.cu"
        workspace.run("nvcc", "-arch=native", "-O2", source, "-o", "launches")
        yield workspace.path / "launches"


def test_gpu_ten_million_launches(work, launches):
    recording = work.record(launches, 10_000_000 - 1000, timeout=600)
    lost = recording.query("SELECT what, sum(count) AS n FROM losses GROUP BY 1")
    kept = recording.value("SELECT count(*) FROM kernels")
    size_mb, peak_mb = recording.path.stat().st_size / 1e6, ordeals.peak_bytes(recording) / 1e6
    print(f"{kept} kept, lost {lost}; file {size_mb:.0f} MB, recorder {peak_mb:.0f} MB")
    assert kept <= 10_000_000 <= kept + sum(row["n"] for row in lost if "CPU" not in row["what"])


@pytest.mark.parametrize("flags", [["--keep-last=1"], ["--keep-last=1h", "--max-size=4M"]])
def test_gpu_last_launches(work, launches, flags):
    recording = work.record(launches, 1_500_000, flags=flags)
    report = recording.report()
    print(recording.read("report"), recording.path.stat().st_size)
    assert report["complete"] and report["dropped_ns"] > 0 and not recording.lost_beside_samples()
    assert recording.share("main", "launch", metric="gpu") == 1
    assert recording.value("SELECT count(*) FROM kernels WHERE start_ns < launch_ns") == 0


def test_gpu_first_launches(work, launches):
    recording = work.record(launches, 1_000_000, flags=["--max-size=4M"])
    print(recording.read("report"), recording.path.stat().st_size)
    assert recording.report()["complete"] and 2e6 < recording.path.stat().st_size <= 4e6


def test_a_thread_keeps_its_stacks_past_half_a_million_others(work, job):
    """By then the numbers of the agent's rings have come round."""
    flags = ["--sampler=agent", "--keep-last=2"]
    recording = work.record(job, "threads", 600_000, flags=flags, timeout=1200)
    print(f"{ordeals.peak_bytes(recording) / 1e6:.0f} MB,", recording.path.stat().st_size, "bytes")
    assert not recording.report()["losses"]
    assert recording.share("main", "threads", metric="wall") > 0.2
