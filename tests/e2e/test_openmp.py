"""OpenMP under GCC's and LLVM's runtimes. The programs measure their own truth."""

import json
import shutil
import sys

import pytest

from harness import Workspace, need
from marked import marked_line

SOURCE = "runtimes/openmp.c"
TWO = {"OMP_NUM_THREADS": "2", "OMP_DYNAMIC": "false"}
ASLEEP = {**TWO, "OMP_WAIT_POLICY": "passive"}
REGION, WAITING = "[OpenMP parallel]", "[waiting in OpenMP]"


@pytest.fixture(scope="module")
def programs():
    with Workspace() as workspace:
        gcc = workspace.build(SOURCE, "-fopenmp", "-fno-ipa-icf", name="gcc")
        clang = workspace.build(SOURCE, "-fopenmp", compiler="clang", name="clang")
        yield {"gcc": gcc, "clang": clang}


@pytest.fixture(params=["gcc", "clang"])
def program(request, programs):
    return programs[request.param]


def row_at(report, name, mark):
    line = marked_line(SOURCE, mark)
    (row,) = [row for row in report["regions"] if (row["name"], row["line"]) == (name, line)]
    return row


def finding(report, kind):
    return next(finding for finding in report["findings"] if finding["kind"] == kind)


def close_to(value_ns):
    return pytest.approx(value_ns, rel=0.05)


@pytest.mark.once
def test_planted_imbalance_and_serial_section(work, program):
    recording = work.record(program, "planted", 1, env=TWO)
    truth, report = json.loads(recording.result.stdout), recording.report()
    region = row_at(report, "omp parallel", "imbalance")
    assert (region["count"], region["threads"]) == (4, 2)
    assert region["imbalance_ns"] == close_to(truth["imbalance_ns"])
    assert report["openmp"]["parallel_ns"] == close_to(truth["parallel_ns"])
    assert report["openmp"]["serial_ns"] == close_to(report["wall_ns"] - truth["parallel_ns"])

    imbalance = finding(report, "openmp_imbalance")
    assert imbalance["line"] == marked_line(SOURCE, "imbalance")
    assert imbalance["gain_ns"] == close_to(truth["imbalance_ns"])
    assert report["lost_events"] == 0

    page = recording.read("report")
    assert "OpenMP (2 threads)" in page and "Imbalance" in page and "Serial" in page
    assert f"openmp.c:{region['line']}" in recording.read("report", "--by", "region")
    # Each region forks to a share of each thread, and the last to arrive wakes the other.
    forks = recording.query(
        "SELECT count(DISTINCT s.tid) AS threads, min(s.start_ns >= r.start_ns AND"
        " s.end_ns <= r.end_ns) AS inside FROM links JOIN regions r ON r.id = from_id"
        " JOIN regions s ON s.id = to_id WHERE links.kind = 'fork' GROUP BY r.id"
    )
    assert forks == [{"threads": 2, "inside": 1}] * 4

    if truth["serial_cpu_ns"] / 2 < 0.055 * report["wall_ns"]:
        pytest.skip("the machine is so busy that the serial section is too small for a finding")
    serial = finding(report, "openmp_serial")
    assert (serial["function"], serial["line"]) == ("prepare", marked_line(SOURCE, "serial"))
    assert serial["gain_ns"] == close_to(truth["serial_cpu_ns"] / 2)


def test_barriers_and_locks(work, program):
    recording = work.record(program, "waits", 1, env=TWO)
    truth, report = json.loads(recording.result.stdout), recording.report()
    assert row_at(report, "omp barrier", "barrier")["imbalance_ns"] == close_to(truth["barrier_ns"])
    assert row_at(report, "omp critical", "critical")["thread_ns"] == close_to(truth["critical_ns"])
    assert row_at(report, "omp lock", "lock")["thread_ns"] == close_to(truth["lock_ns"])
    both_ns = truth["critical_ns"] + truth["lock_ns"]
    assert row_at(report, "omp parallel", "waits")["lock_ns"] == close_to(both_ns / 2)
    lines = {each["line"] for each in report["findings"] if each["kind"] == "openmp_lock"}
    assert marked_line(SOURCE, "critical") in lines


def test_tasks_are_counted_and_keep_their_data(work, program):
    recording = work.record(program, "tasks", 12, env=ASLEEP)
    truth, report = json.loads(recording.result.stdout), recording.report()
    assert (truth["result"], truth["data"], truth["reduced"]) == (144, 536148, 42)
    assert row_at(report, "omp task", "left")["count"] == 232
    assert row_at(report, "omp task", "right")["count"] == 232
    long = row_at(report, "omp task", "long")
    assert (long["count"], long["thread_ns"]) == (4, close_to(truth["long_ns"]))
    made = recording.query(
        "WITH spans AS MATERIALIZED (SELECT * FROM regions)"
        " SELECT maker.kind, min(task.created_ns BETWEEN maker.start_ns AND maker.end_ns) AS inside"
        " FROM links JOIN spans maker ON maker.id = from_id JOIN spans task ON task.id = to_id"
        " WHERE task.kind = 'task' GROUP BY 1"
    )
    assert made == [{"kind": "share", "inside": 1}, {"kind": "task", "inside": 1}]


@pytest.mark.once
def test_a_workers_stack_continues_into_its_region(work, program, sampler):
    recording = work.record(program, "callers", 3, sampler=sampler, env=ASLEEP)
    first = recording.share("main", "first_caller", "spread", REGION, "work")
    second = recording.share("main", "second_caller", "spread", REGION, "work")
    assert first + second == pytest.approx(recording.share("work"), abs=0.01)
    assert first / (first + second) == pytest.approx(0.75, abs=0.1)
    between = [stack for stack in recording.stacks() if "work" in stack]
    assert not [name for stack in between for name in stack if "GOMP" in name or "kmp" in name]


def test_nested_regions(work, program):
    recording = work.record(program, "nested", 40, env=ASLEEP)
    inside = recording.share("main", "nested", REGION, "spread", REGION, "work")
    assert inside == pytest.approx(recording.share("work"), abs=0.01) and inside > 0.5
    report = recording.report()
    outer = max(row["time_ns"] for row in report["regions"] if row["count"] == 1)
    assert report["openmp"]["parallel_ns"] == outer


@pytest.mark.once
@pytest.mark.alone
def test_spinning_is_not_work(work, program):
    recording = work.record(program, "naps", 100, env={**TWO, "OMP_WAIT_POLICY": "active"})
    report = recording.report()
    hottest = report["functions"][0]
    assert hottest["name"] == WAITING and hottest["self_ns"] > 0.6 * report["cpu"]["cpu_ns"]
    compute = next(part for part in report["split"] if part["kind"] == "cpu_compute")
    assert compute["time_ns"] < 0.5 * hottest["self_ns"]
    stacks = recording.stacks()
    assert (WAITING,) in stacks and recording.share("main", "naps", REGION, WAITING) > 0
    spins = [stack for stack in stacks if "naps" in stack and "omp.so" in stack[-1]]
    assert sum(stacks[stack] for stack in spins) < 0.1 * hottest["self_ns"]
    assert recording.share("main", "naps", REGION, "[sleep]", metric="wall") > 0


@pytest.mark.once
def test_tiny_regions_are_all_counted_in_a_small_file(work, program):
    recording = work.record(program, "tiny", 200_000, env={"OMP_NUM_THREADS": "1"})
    report = recording.report()
    assert report["lost_events"] == 0
    assert row_at(report, "omp parallel", "tiny")["count"] == 100_000
    spans = recording.value("SELECT count(*) FROM regions WHERE kind = 'region'")
    assert 1000 < spans < 3000 + 2000 * report["wall_ns"] / 1e9
    assert any("not on the timeline" in note["subject"] for note in report["notes"])


def test_a_region_that_never_ends_is_kept(work, programs):
    recording = work.record(programs["gcc"], "killed", 20, env=ASLEEP, status=None)
    assert row_at(recording.report(), "omp parallel", "killed")["time_ns"] > 20e6


def test_gccs_code_on_llvms_runtime_is_counted_once(work):
    program = work.build("runtimes/wheel.c", "-fopenmp", "-Dcount_threads=main")
    libomp = work.run("clang", "-print-file-name=libomp.so.5").stdout.strip()
    (work.path / "libgomp.so.1").symlink_to(libomp)
    line = marked_line("runtimes/wheel.c", "wheel")
    recording = work.record("env", f"LD_LIBRARY_PATH={work.path}", program, status=7, env=ASLEEP)
    assert "libomp" in " ".join(row["path"] for row in recording.query("SELECT path FROM modules"))
    rows = [row for row in recording.report()["regions"] if row["name"] == "omp parallel"]
    assert [(row["line"], row["count"], row["threads"]) for row in rows] == [(line, 1, 3)]


def test_another_tool_goes_first(work, programs):
    env = {**ASLEEP, "OMP_TOOL_LIBRARIES": "libm.so.6"}
    report = work.record(programs["clang"], "tiny", 10, env=env).report()
    assert report["regions"] == [] and report["openmp"] is None
    assert any("another OpenMP tool" in note["reason"] for note in report["notes"])


@pytest.mark.once
def test_each_wheel_keeps_its_own_runtime(work):
    need("patchelf")
    libgomp = work.run("gcc", "-print-file-name=libgomp.so.1").stdout.strip()
    for name, flags in ("a", []), ("b", ["-DRUNS_AT_LOAD"]):
        copy = f"libgomp-{name * 8}.so.1"
        shutil.copy(libgomp, work.path / copy)
        work.run("patchelf", "--set-soname", copy, copy)
        flags += ["-fopenmp", "-shared", "-fPIC", "-Wl,-rpath,$ORIGIN"]
        wheel = work.build("runtimes/wheel.c", *flags, name=f"{name}.so")
        work.run("patchelf", "--replace-needed", "libgomp.so.1", copy, wheel)
    # A third runtime becomes global after the first wheel was bound to its own.
    script = (
        "from ctypes import *; a = CDLL('./a.so'); b = CDLL('./b.so');"
        "CDLL('libgomp.so.1', RTLD_GLOBAL); print(a.count_threads(), b.count_threads())"
    )
    recording = work.record(sys.executable, "-c", script, env=ASLEEP)
    assert recording.result.stdout == "7 7\n"
    rows = [row for row in recording.report()["regions"] if row["name"] == "omp parallel"]
    line = marked_line("runtimes/wheel.c", "wheel")
    assert [(row["line"], row["count"], row["threads"]) for row in rows] == [(line, 3, 3)]


@pytest.mark.once
def test_fortran(work):
    program = work.build("runtimes/openmp.f90", "-fopenmp", compiler="gfortran")
    recording = work.record(program, env=ASLEEP)
    assert recording.result.stdout.split() == ["5050"]
    rows = {row["name"]: row for row in recording.report()["regions"]}
    assert (rows["omp parallel"]["line"], rows["omp parallel"]["count"]) == (11, 1)
    assert rows["omp lock"]["line"] == 15 and rows["omp lock"]["thread_ns"] > 0


@pytest.mark.parametrize("flag, prefix", [("-fopenacc", "acc"), ("-fopenmp", "omp target")])
def test_offloaded_constructs(work, flag, prefix):
    source = "runtimes/offload.c"
    recording = work.record(work.build(source, flag, "-foffload=disable"), env=ASLEEP)
    assert json.loads(recording.result.stdout)["result"] == 180
    rows = {row["name"]: row for row in recording.report()["regions"]}
    compute = "acc compute" if prefix == "acc" else prefix
    assert (rows[compute]["count"], rows[compute]["line"]) == (5, marked_line(source, compute))
    for name in f"{prefix} enter data", f"{prefix} update", f"{prefix} exit data":
        assert (rows[name]["count"], rows[name]["line"]) == (1, marked_line(source, name))


def test_each_wait_is_counted_once(work, program):
    recording = work.record(program, "waits", 1, env=ASLEEP)
    truth = json.loads(recording.result.stdout)
    locks = "SELECT sum(end_ns - start_ns) FROM waits WHERE cause = 'lock' AND spinning"
    assert recording.value(locks) == close_to(truth["critical_ns"] + truth["lock_ns"])
    overlaps = (
        "WITH w AS MATERIALIZED (SELECT * FROM waits WHERE end_ns - start_ns > 1e6) SELECT count(*)"
        " FROM w a JOIN w b ON a.tid = b.tid AND a.start_ns < b.start_ns"
        " AND min(a.end_ns, b.end_ns) - b.start_ns > 1e6"
    )
    assert recording.value(overlaps) == 0
    wakers = "SELECT count(*) FROM waits JOIN links ON to_id = id WHERE kind = 'wake' AND spinning"
    assert recording.value(wakers) >= 3


@pytest.mark.once
def test_a_runtime_that_cannot_be_followed_is_named(work):
    program = work.build(SOURCE, "-fopenmp", "-static")
    work.need_perf_event()
    notes = work.record(program, "callers", 1, env=ASLEEP).report()["notes"]
    assert "OpenMP regions" in [note["subject"] for note in notes]


@pytest.mark.once
def test_target_constructs_through_ompt(work):
    program = work.build("runtimes/fake_offload.c", "-D_GNU_SOURCE", "-ldl", compiler="clang")
    assert {row["name"]: row["bytes"] for row in work.record(program).report()["regions"]} == {
        "omp target enter data": 100,
        "omp target": 20,
        "omp target update": 3,
        "omp target exit data": None,
    }
