"""Attaching, the whole system, kernel frames, and the parts of a run that are left out."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import BUILD, DENY_PERF, WARPLINE, Recording, Workspace

MS = 1_000_000
PIPES = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


@pytest.fixture(scope="module")
def phases():
    with Workspace() as workspace:
        yield workspace.build("counters/phases.c", "-D_GNU_SOURCE", "-fno-ipa-icf", "-ldl")


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen([str(word) for word in command], **PIPES, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def target(*command, **options):
    Workspace.need_perf_event()
    with running(*command, **options) as process:
        assert process.stdout.readline() == "ready\n"
        yield process


def tell(process, answer):
    print(file=process.stdin, flush=True)
    assert process.stdout.readline() == answer + "\n"


def cpu_ms(recording, name):
    return sum(weight for stack, weight in recording.stacks().items() if name in stack) / MS


def split(report):
    return {part["kind"]: part["time_ns"] for part in report["split"]}


def install(work):
    for folder in "bin", "lib":
        shutil.copytree(BUILD / folder, work.path / folder)
    return work.path / "bin" / "warpline"


def state_of(pid):
    status = Path(f"/proc/{pid}/status").read_text().splitlines()
    kept = [line for line in status if line.startswith(("Sig", "TracerPid", "Cpus_allowed"))]
    return [line for line in kept if "SigQ" not in line], os.listdir(f"/proc/{pid}/fd")


@pytest.mark.parametrize("who", ["self", pytest.param("nobody", marks=needs_root)])
def test_attaching_sees_old_and_new_threads_and_leaves_the_process_alone(work, phases, who):
    user = NOBODY if who == "nobody" else {}
    warpline = install(work) if user else WARPLINE
    if work.run(shutil.copy(DENY_PERF, work.path), "--probe", status=None, **user).returncode:
        pytest.skip("perf_event is denied to this user")
    with target(phases, "serves", **user) as program:
        before = state_of(program.pid)
        with running(warpline, "record", "-p", program.pid, cwd=work.path, **user) as recorder:
            assert f"measuring process {program.pid}" in recorder.stderr.readline()
            tell(program, "worked")
            recorder.send_signal(signal.SIGINT)
            assert recorder.wait() == 0
        assert state_of(program.pid) == before
        tell(program, "done")
        assert program.wait() == 0

    recording = Recording(work, work.path / "phases.1.wl")
    for name, expected_ms in ("in_old_thread", 200), ("in_new_thread", 100), ("in_child", 100):
        assert cpu_ms(recording, name) == pytest.approx(expected_ms, rel=0.12)
    assert cpu_ms(recording, "hidden") == 0
    assert recording.share("_start", "main", "in_child") > 0.2
    report = recording.report("--by", "thread")
    assert report["complete"] and report["exit_code"] is None
    assert report["command"] == [str(phases), "serves"]
    assert (report["process_count"], report["thread_count"]) == (2, 4)
    assert report["threads"][0]["name"] == "old"
    assert any("agent" in note["reason"] for note in report["notes"])


def test_attaching_ends_with_the_process(work, phases):
    with target(phases, "waits_for_input") as program:
        with running(WARPLINE, "-p", program.pid, cwd=work.path) as recorder:
            recorder.stderr.readline()
            program.stdin.close()
            assert "shown" in recorder.stderr.read()
            assert recorder.wait() == 0


def test_threads_that_are_born_while_attaching_count_once(work, phases):
    def used_ms(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().split()
        return (int(fields[13]) + int(fields[14])) * 1000 / os.sysconf("SC_CLK_TCK")

    with target(phases, "churns") as program:
        time.sleep(0.05)
        before_ms = used_ms(program.pid)
        work.warpline("record", "-p", program.pid, "--duration", "300ms", "-o", "a.wl")
        most_ms = used_ms(program.pid) - before_ms + 30
    report = Recording(work, work.path / "a.wl").report()
    assert report["wall_ns"] == 300 * MS
    assert 0 < report["cpu"]["cpu_ns"] <= most_ms * MS
    assert report["process_count"] == 1


@pytest.mark.parametrize("command", ["record", "stat"])
def test_a_missing_or_forbidden_process_gets_one_line(work, phases, command):
    def refusal(*words, **options):
        lines = work.run(*words, status=1, **options).stderr.splitlines()
        assert len(lines) == 1 and not list(work.path.glob("*.wl"))
        return lines[0]

    assert "no process 2147483647; `ps" in refusal(WARPLINE, command, "-p", 2**31 - 1)
    with target(phases, "serves") as program:
        thread = max(set(os.listdir(f"/proc/{program.pid}/task")) - {str(program.pid)})
        assert f"-p {program.pid}" in refusal(WARPLINE, command, "-p", thread)
        assert "PERFMON" in refusal(DENY_PERF, WARPLINE, command, "-p", program.pid)
        paranoia = int(Path("/proc/sys/kernel/perf_event_paranoid").read_text())
        if os.geteuid() != 0 or paranoia not in (1, 2):
            return
        warpline = install(work)
        assert "belongs to user 0" in refusal(warpline, command, "-p", program.pid, **NOBODY)
        assert "paranoid=0" in refusal(warpline, command, "-a", **NOBODY)
    with target(phases, "hides", **NOBODY) as program:
        assert "not dumpable" in refusal(warpline, command, "-p", program.pid, **NOBODY)


@pytest.mark.parametrize(
    "words",
    ["-p 0", "-p 1,", "-p x", "-p 1 true", "-p 1 -a", "--duration 0 true", "--delay nan true"]
    + ["--delay= true", "-p 1 --start-paused", "-p 1 --sampler=agent", "-p 1 --gpu=sample"],
)
def test_contradicting_options_are_refused(work, words):
    assert work.warpline("record", *words.split(), status=2).stderr.count("\n") == 1


@needs_root
@pytest.mark.once
@pytest.mark.alone
def test_the_whole_system_includes_other_processes(work, phases):
    with target(phases, "serves") as program:
        with running(WARPLINE, "record", "-a", cwd=work.path) as recorder:
            if "no permission" in recorder.stderr.readline():
                pytest.skip("this root may not measure the whole system")
            tell(program, "worked")
            recorder.terminate()
            assert recorder.wait() == 0
    recording = Recording(work, work.path / "system.1.wl")
    report = recording.report("--pid", program.pid)
    total_ms = {row["name"]: row["total_ns"] / MS for row in report["functions"]}
    for name, expected_ms in ("in_old_thread", 200), ("in_new_thread", 100):
        assert 0.75 * expected_ms - report["lost_events"] < total_ms[name] < 1.25 * expected_ms
    assert recording.read("report").startswith("The whole system")


@needs_root
def test_kernel_frames_have_names_below_their_callers(work, scenes):
    work.need_perf_event()
    recording = work.record("dd", "if=/dev/urandom", "of=/dev/null", "bs=64k", "count=1000")
    sees = recording.value("SELECT number FROM facts WHERE key = 'cpu.kernel_sampled'")
    if not sees or not int(Path("/proc/kallsyms").read_text()[:16], 16):
        pytest.skip("this root may not see the kernel")
    assert recording.share("read", "[kernel]", "vfs_read") > 0.7
    assert split(recording.report())["system"] > 0.7 * recording.report()["cpu"]["cpu_ns"]


def test_paused_time_is_left_out_of_everything(work, phases, sampler):
    recording = work.record(phases, "pauses", sampler=sampler, flags=["--start-paused"])
    report = recording.report()
    assert report["wall_ns"] / MS == pytest.approx(float(recording.result.stdout), rel=0.05)
    assert report["run_ns"] - report["wall_ns"] > 290 * MS
    assert sum(split(report).values()) == report["wall_ns"]
    assert split(report)["not_sampled"] < 10 * MS
    assert cpu_ms(recording, "shown") == pytest.approx(200, rel=0.1)
    assert cpu_ms(recording, "hidden") == 0
    assert [row["name"] for row in recording.query("SELECT name FROM ranges")] == ["shown"] * 2
    stored = recording.value("SELECT sum(rows) FROM chunks WHERE table_name = 'samples'")
    assert stored < recording.value("SELECT count(*) FROM samples") + 12
    assert "paused" in work.warpline("report", "--time", "..1ms", status=1).stderr


@pytest.mark.once
def test_pauses_count_by_default_and_can_be_ignored(work, phases):
    assert cpu_ms(work.record(phases, "pauses"), "hidden") == pytest.approx(20, abs=9)
    recording = work.record(phases, "pauses", flags=["--ignore-pauses"])
    assert cpu_ms(recording, "hidden") == pytest.approx(170, rel=0.12)


def test_totals_do_not_cross_the_edge_of_a_pause(work, phases):
    recording = work.record(phases, "uses", flags=["--start-paused", "--heap"])
    report = recording.report("--by", "heap")
    assert report["resources"]["written_bytes"] == 600
    assert 600 <= report["resources"]["minor_faults"] < 700
    assert sum(row["bytes"] for row in report["heap"]) == 600_000


@pytest.mark.once
@pytest.mark.parametrize(("flags", "shown_ms"), [([], 50), (["--start-paused"], 0)])
def test_a_pause_ends_with_the_process_that_asked_for_it(work, phases, flags, shown_ms):
    recording = work.record("sh", "-c", f"{phases} uses; {phases} tasks; true", flags=flags)
    assert cpu_ms(recording, "shown") == pytest.approx(shown_ms, rel=0.2)
    assert "Paused time is left out" in recording.read("report")


def test_one_process_does_not_pause_another_that_resumed(work, phases):
    recording = work.record(phases, "overlaps", flags=["--start-paused"])
    assert cpu_ms(recording, "shown") == pytest.approx(100, rel=0.15)
    assert cpu_ms(recording, "hidden") == 0


def test_thousands_of_pauses_are_all_kept(work, phases):
    recording = work.record(phases, "flickers", flags=["--start-paused"])
    assert recording.value("SELECT count(*) FROM facts WHERE key = 'run.pause_ns'") == 5001


def test_a_run_that_never_resumes_says_so(work):
    for flags, reason in (["--start-paused"], "never resumed"), (["--delay", "1h"], "--delay"):
        recording = work.record("true", flags=flags)
        assert recording.report()["wall_ns"] == 0
        assert reason in recording.read("report")


@pytest.mark.once
def test_delay_and_duration_cut_a_window_and_the_command_runs_on(work, phases, sampler):
    prefix = [DENY_PERF] if sampler == "agent" else []
    words = ["record", "-o", work.path / "a.wl", "--delay", "0.2", "--duration", "150ms"]
    with running(*prefix, WARPLINE, *words, phases, "waits_for_input") as recorder:
        assert "runs on" in recorder.stderr.readline()
        report = Recording(work, work.path / "a.wl").report()
        assert (report["complete"], report["wall_ns"], report["run_ns"]) == (True, 150e6, 350e6)
        assert recorder.communicate()[0] == "ready\nworked\n"
        assert recorder.returncode == 7


def test_itt_tasks_are_ranges_without_any_gpu(work, phases):
    recording = work.record(phases, "tasks", flags=["--gpu=off"])
    rows = recording.query("SELECT name, depth, domain FROM ranges ORDER BY start_ns")
    expected = [("outer", 0), ("inner", 1), ("first", 0), ("second", 1)]
    assert [tuple(row.values()) for row in rows] == [(*pair, "café") for pair in expected]
    assert recording.report("--range", "inner")["functions"][0]["name"] == "shown"


def test_nvtx_ranges_need_no_part_of_cuda(work):
    program = BUILD / "tests" / "nvtx_ranges"
    if not program.exists():
        pytest.skip("this build has no NVTX headers for the test's program")
    recording = work.record(program, flags=["--gpu=off"])
    assert recording.value("SELECT count(*) FROM ranges") == 9
    assert not recording.value("SELECT count(*) FROM modules WHERE path LIKE '%cuda%'")
