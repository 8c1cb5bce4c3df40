"""--trace: exact calls and durations, from the compiler's hooks and from uprobes."""

import functools
import json
import subprocess

import pytest

from harness import DENY_PERF, WARPLINE, Recording, Workspace

MS = 1_000_000
NAMES = "small empty timed ends_in_* descends jumps never_called".split()
HOOKS = ["-finstrument-functions"]


def tracing(*names):
    return [word for name in names for word in ("--trace", name)]


@functools.cache
def has_uprobes():
    doctor = subprocess.run([WARPLINE, "doctor", "--json"], capture_output=True, check=True)
    return any(
        c["key"] == "uprobes" and c["available"] for c in json.loads(doctor.stdout)["checks"]
    )


def need_uprobes():
    if not has_uprobes():
        pytest.skip("uprobes need root and tracefs")


@pytest.fixture(params=["instrumentation", "uprobes"])
def method(request):
    if request.param == "uprobes":
        need_uprobes()
    return request.param


@pytest.fixture(scope="module")
def plain():
    with Workspace() as workspace:
        yield workspace.build("counters/calls.c", "-fno-ipa-icf")


@pytest.fixture(scope="module")
def hooked():
    with Workspace() as workspace:
        yield workspace.build("counters/calls.c", *HOOKS)


def traced(recording):
    return {row["name"]: row for row in recording.report()["traced"]}


def test_calls_and_durations_are_exact(work, method, plain, hooked):
    program = plain if method == "uprobes" else hooked
    recording = work.record(program, 500, flags=tracing(*NAMES))
    rows = traced(recording)
    assert {name: (row["calls"], row["unfinished"]) for name, row in rows.items()} == {
        "small": (1500, 0),
        "empty": (1, 0),
        "timed": (3, 0),
        "ends_in_ours": (1, 0),
        "ends_in_libc": (1, 0),
        "descends": (5, 0),
        "jumps": (4, 3),
        "never_called": (0, 0),
    }
    assert {row["method"] for row in rows.values()} == {method}
    assert 30 * MS <= rows["timed"]["total_ns"] <= int(recording.result.stdout)
    assert min(rows[name]["min_ns"] for name in ("ends_in_ours", "ends_in_libc")) >= 10 * MS
    assert rows["descends"]["total_ns"] == rows["descends"]["max_ns"]
    assert rows["never_called"]["mean_ns"] is None
    assert rows["small"]["overhead_ns"] == 1500 * rows["small"]["overhead_per_call_ns"] > 0

    small = "SELECT count(*) FROM function_calls WHERE name = 'small' GROUP BY pid, tid"
    assert recording.csv(small)[1:] == [["500"]] * 3
    deep = "SELECT depth, recursive FROM function_calls WHERE name = 'descends' ORDER BY start_ns"
    assert recording.csv(deep)[1:] == [[str(depth), str(min(depth, 1))] for depth in range(5)]
    page = recording.read("report")
    assert "Traced functions" in page and "1,500" in page and "a call, timed" in page
    recording.read("report", "--html", "page.html")
    assert recording.report()["lost_events"] == 0


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.once
def test_exceptions_pass_through_a_traced_function(work, method, compiler):
    flags = HOOKS if method == "instrumentation" else []
    program = work.build("counters/throws.cc", *flags, compiler=compiler)
    recording = work.record(program, flags=tracing("till::ring"))
    assert recording.result.stdout == "5\n"
    row = traced(recording)["shop::till::ring"]
    assert row["calls"] == 10 and row["unfinished"] in (0, 5)


@pytest.mark.once
def test_hooks_need_no_privilege_and_lose_nothing(work, hooked):
    recording = work.record(hooked, 150_000, sampler="agent", flags=tracing("small"))
    assert traced(recording)["small"]["calls"] == 450_000


@pytest.mark.once
def test_a_file_can_be_named_behind_a_script(work, method, plain, hooked):
    program = plain if method == "uprobes" else hooked
    recording = work.record("sh", "-c", f"{program} 7", flags=tracing(f"small@{program}"))
    assert traced(recording)["small"]["calls"] == 21


@pytest.mark.once
def test_a_library_function_is_found(work, plain):
    need_uprobes()
    assert traced(work.record(plain, 1, flags=tracing("usleep")))["usleep"]["calls"] == 5
    assert "only chooses" in work.warpline(*tracing("strlen"), plain, 1, status=1).stderr


def test_a_running_process_can_be_traced(work, plain):
    need_uprobes()
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([plain, "100", "wait"], **pipes) as program:
        program.stdout.readline()
        words = ["record", "-o", work.path / "a.wl", "-p", str(program.pid), *tracing("small")]
        with subprocess.Popen([WARPLINE, *words], **pipes) as recorder:
            assert "measuring" in recorder.stderr.readline()
            program.communicate("\n")
        assert (program.returncode, recorder.returncode) == (0, 0)
    assert traced(Recording(work, work.path / "a.wl"))["small"]["calls"] == 300


def test_what_cannot_be_traced_is_refused_before_the_run(work, plain):
    result = work.warpline("record", *tracing("smal"), plain, 1, status=1)
    assert 'no function "smal"; nearest: small' in result.stderr and not result.stdout
    result = work.run(DENY_PERF, WARPLINE, "record", *tracing("small"), plain, 1, status=1)
    assert "-finstrument-functions" in result.stderr and result.stderr.count("\n") == 1
    work.warpline("record", *tracing("small@"), plain, 1, status=2)
    assert not list(work.path.iterdir())
