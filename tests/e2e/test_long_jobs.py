"""--keep-last, --max-size, and reading a recording while it grows."""

import json
import os
import subprocess
import time
import urllib.request

import pytest

from harness import WARPLINE, Recording, Workspace
from mpi_harness import ENVIRONMENT, OPEN_MPI


@pytest.fixture(scope="module")
def job():
    with Workspace() as workspace:
        yield workspace.build("long/job.c", "-fno-ipa-icf")


def await_report(work, path, is_ready):
    for _ in range(300):
        time.sleep(0.3)
        result = work.warpline("report", path, "--json", status=None)
        if not result.returncode and is_ready(report := json.loads(result.stdout)):
            return report
    pytest.fail(f"{path} never got there: {result.stderr}")


def test_the_last_part_is_kept_whole(work, job, sampler):
    recording = work.record(job, "phases", 1800, flags=["--keep-last=1"], sampler=sampler)
    report = recording.report()
    assert report["complete"] and report["wall_ns"] == 1e9
    assert report["dropped_ns"] == report["run_ns"] - 1e9
    assert "were dropped" in recording.read("report")
    assert recording.share("early") == 0
    major, minor = (recording.share("name_and_work", name) for name in ("major", "minor"))
    # The agent samples at ticks, of which a crowded machine gives this program a dozen.
    assert major + minor > 0.7 and (sampler == "agent" or major == pytest.approx(0.75, abs=0.12))
    assert report["cpu"]["cpu_ns"] < 1e9 and not recording.lost_beside_samples()
    assert recording.query("SELECT name FROM threads ORDER BY start_ns")[1]["name"] == "named-early"
    assert "WORKER(major" in recording.read("annotate", "major")
    # It is gone from the file, not only hidden.
    assert recording.value("SELECT number FROM facts WHERE key = 'run.kept_from_ns'") > 1e9 + (
        recording.value("SELECT number FROM facts WHERE key = 'run.start_ns'")
    )
    assert "dropped" in work.warpline("report", recording.path, "--time=..1", status=1).stderr
    assert sorted(path.name for path in work.path.iterdir()) == ["1.wl"]


@pytest.mark.parametrize("flags", [[], ["--keep-last=1h"]])
def test_the_file_never_passes_its_size(work, job, flags):
    path, sizes = work.path / "out.wl", []
    words = [WARPLINE, "record", "-o", path, "--max-size=80K", *flags, job, "chatters", "4500"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None:
            sizes += [path.stat().st_size] if path.exists() else []
            time.sleep(0.01)
        output, errors = run.communicate()
    assert (run.returncode, output) == (0, "done\n") and max(sizes) <= 80_000
    report = Recording(work, path).report()
    assert report["complete"], errors
    assert (report["dropped_ns"] > 0, "ended early" in errors) == (bool(flags), not flags)
    assert report["wall_ns"] > 0 and Recording(work, path).share("chatters", metric="wall") > 0.2
    warned = work.warpline("query", path, "SELECT 1").stderr
    assert ("reached --max-size" in warned) == (not flags)


def test_a_first_thread_that_still_waits_is_not_the_critical_path(work, job):
    script = f"{job} ticks 20000; true"
    process = work.start("record", "-o", "out.wl", "sh", "-c", script)
    await_report(work, "out.wl", lambda report: report["wall_ns"] > 1e9)
    assert "major" in Recording(work, "out.wl").read("report", "--by=path")
    process.communicate(timeout=60)


@pytest.mark.once
@pytest.mark.parametrize("flags", [[], ["--sampler=agent"]])
def test_threads_that_get_the_same_number_all_count(work, job, flags):
    alone = "unshare", "--pid", "--fork", "--mount-proc"
    if work.run(*alone, job, "namesakes", 1, status=None).returncode:
        pytest.skip("a PID namespace's next number cannot be set here")
    work.run(*alone, WARPLINE, "record", "-o", "out.wl", *flags, job, "namesakes", 20)
    assert Recording(work, "out.wl").report()["thread_count"] == 21


def test_bad_bounds_are_refused(work):
    for flags, cause in (
        (["--max-size=10"], "from 64K on"),
        (["--max-size=5X"], "such as 500M"),
        (["--max-size=nan"], "such as 500M"),
        (["--keep-last=0"], "above 0"),
        (["--keep-last=5m", "--repeat=2"], "whole runs"),
        (["--keep-last=5m", "-o", "/dev/null"], "plain file"),
    ):
        result = work.warpline("record", *flags, "echo", "ran", status=2)
        assert cause in result.stderr and not result.stdout
    assert not list(work.path.iterdir())


def test_a_growing_recording_reads_as_running(work, job):
    process = work.start("record", "-o", "out.wl", "--keep-last=1", job, "ticks", 20000)
    report = await_report(work, "out.wl", lambda report: report["dropped_ns"] > 0)
    assert report["running"] and not report["complete"]
    recording = Recording(work, "out.wl")
    page = recording.read("report")
    assert "still running" in page and "incomplete:" not in page and "major" in page
    assert recording.share("ticks", "major") > 0.5
    assert "still being recorded" in work.warpline("query", "out.wl", "SELECT 1").stderr

    words = [WARPLINE, "view", work.path / "out.wl", "--no-open"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as viewer:
        address = viewer.stdout.readline().decode().strip()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        first = json.load(opener.open(address + "api/tracks"))
        process.communicate(timeout=60)
        assert json.load(opener.open(address + "api/summary"))["running"]
        second = json.load(opener.open(address + "api/tracks"))
        viewer.terminate()
    assert first["running"] and second["complete"] and second["wall_ns"] > first["wall_ns"]


def test_a_program_that_hangs_shows_for_how_long(work):
    process = work.start("record", "-o", "out.wl", "sh", "-c", "echo ready; read line || true")
    assert await_report(work, "out.wl", lambda report: report["wall_ns"] > 1e9)["running"]
    process.communicate(timeout=60)


@pytest.mark.once
def test_messages_of_a_job_still_pair_up_after_a_cut(work):
    program = OPEN_MPI.build(work, "long/pipeline.c")
    words = [WARPLINE, "record", "-o", "job.wl", "--keep-last=700ms", OPEN_MPI.launcher, "-n", "2"]
    with subprocess.Popen(
        [*words, program, "2500"], cwd=work.path, env={**os.environ, **ENVIRONMENT}
    ) as process:
        report = await_report(work, "job.wl", lambda r: r.get("mpi") and r["mpi"]["ranks"] == 2)
        assert report["complete"] or "killed" not in Recording(work, "job.wl").read("report")
    assert process.returncode == 0
    recording = Recording(work, "job.wl")
    assert recording.report()["wall_ns"] == 700e6
    assert recording.value("SELECT count(*) FROM chunks WHERE table_name = 'surpluses'") == 1
    pairs = recording.query(
        "SELECT m.bytes AS sent, c.bytes AS got FROM messages m"
        " JOIN mpi_calls c ON c.id = m.receive_id"
    )
    assert len(pairs) > 20 and all(pair["sent"] == pair["got"] for pair in pairs)
    assert recording.value("SELECT count(*) FROM messages WHERE NOT matched") == 0
