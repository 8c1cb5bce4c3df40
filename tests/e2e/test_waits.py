"""Waits, wake-ups, I/O, memory and energy, against programs that measure themselves."""

import os
import signal
import sys

import pytest
from harness import BUILD, PROGRAMS, ROOT, Workspace, need

SAMPLERS = ["perf", "agent"]
MS = 1_000_000


@pytest.fixture(scope="module")
def built():
    with Workspace() as space:
        yield {name: space.build(f"waits/{name}.c") for name in ("known", "planted", "edges")}


def line_of(name, mark):
    lines = (PROGRAMS / "waits" / name).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {mark} */" in line)


def printed(recording):
    pairs = (line.split() for line in recording.result.stdout.splitlines())
    return {name: int(number) for name, number in pairs if number.isdigit()}


def under(function):
    return f"stack_id IN (SELECT stack_id FROM frames WHERE function GLOB '{function}')"


def waited_ns(recording, function, cause):
    return recording.value(
        f"SELECT total(duration_ns) FROM waits WHERE cause = '{cause}' AND {under(function)}"
    )


def files(recording):
    return {os.path.basename(row["name"]): row for row in recording.query("SELECT * FROM files")}


# The waiting function: its cause, the function that ends the wait, and whether in another process.
KNOWN = {
    "on_mutex": ("lock", "hold_mutex", False),
    "on_rwlock": ("lock", "hold_rwlock", False),
    "on_condition": ("condition", "set_condition", False),
    "on_semaphore": ("semaphore", "post_semaphore", False),
    "on_barrier": ("barrier", "arrive_late", False),
    "on_join": ("join", None, False),
    "on_sleep": ("sleep", None, None),
    "on_pipe": ("pipe", "write_late", True),
    "on_stream": ("pipe", "write_late", True),
    "on_poll": ("pipe", "write_late", True),
    "on_select": ("pipe", "write_late", True),
    "on_epoll": ("network", "write_late", True),
    "on_local_socket": ("pipe", "write_late", True),
    "on_accept": ("pipe", "connect_late", True),
    "on_child": ("child", None, True),
    "on_shared_mutex": ("lock", "hold_shared", True),
}


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_known_waits_as_an_ordinary_user(work, built, sampler):
    recording = work.record_as_user(built["known"], sampler=sampler)
    measured = printed(recording)
    rows = recording.query(
        """SELECT frames.function, waits.*, wakes.pid AS from_pid, wakes.tid AS from_tid,
                  (SELECT function FROM frames WHERE stack_id = wakes.stack_id AND depth = 0) waker
           FROM waits JOIN frames USING (stack_id)
           LEFT JOIN links ON links.to_id = waits.id AND links.kind = 'wake'
           LEFT JOIN wakes ON wakes.id = links.from_id
           WHERE frames.function GLOB 'on_*' AND duration_ns > 50e6
             AND waits.tid = (SELECT pid FROM processes WHERE parent_pid IS NULL)"""
    )
    for function, (cause, waker, is_far) in KNOWN.items():
        own = (row for row in rows if (row["function"], row["cause"]) == (function, cause))
        wait = max(own, key=lambda row: row["duration_ns"])
        assert wait["duration_ns"] == pytest.approx(measured[function], rel=0.05), function
        assert wait["waker"] == waker, function
        assert (wait["waker_pid"], wait["waker_tid"]) == (wait["from_pid"], wait["from_tid"])
        assert is_far == (wait["from_pid"] and wait["from_pid"] != wait["pid"]), function
        assert wait["holder_tid"] == (wait["from_tid"] if cause == "lock" else None), function

    stacks = recording.stacks("wall")
    for function, cause in ("on_mutex", "[lock]"), ("on_sleep", "[sleep]"):
        (stack,) = [s for s in stacks if s[-4:] == ("main", function, "[off CPU]", cause)]
        assert stack[0] == "_start"
        assert stacks[stack] == pytest.approx(measured[function], rel=0.05)

    report = recording.report("--by", "wait")
    (row,) = [r for r in report["waits"] if (r["function"], r["cause"]) == ("on_mutex", "lock")]
    assert row["line"] == line_of("known.c", "WAITER")
    assert row["holder"]["function"] == "hold_mutex"
    assert row["holder"]["line"] == line_of("known.c", "HOLDER")

    # Whoever waits, it is for a thread that sleeps.
    stalls = {part["kind"]: part["time_ns"] for part in report["waiting"]}
    (waiting,) = [part["time_ns"] for part in report["split"] if part["kind"] == "waiting"]
    assert sum(stalls.values()) == waiting
    assert stalls["sleep"] > 15 * 50 * MS and stalls["lock"] + stalls["pipe"] < stalls["sleep"] / 4

    threads = recording.report("--by", "thread")["threads"]
    assert sum(stacks.values()) == pytest.approx(sum(t["alive_ns"] for t in threads), rel=0.03)
    first = max(threads, key=lambda thread: thread["alive_ns"])
    assert first["cpu_ns"] + first["runnable_ns"] + first["blocked_ns"] == first["alive_ns"]
    assert first["waits_ns"]["sleep"] == pytest.approx(measured["on_sleep"], rel=0.05)
    assert recording.value("SELECT count(*) FROM links WHERE kind = 'start'") == len(threads) - 1


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_deadlock_shows_both_waits_and_holders(work, built, sampler):
    recording = work.record(built["edges"], "deadlock", sampler=sampler, status=-signal.SIGALRM)
    one, other = recording.query("SELECT * FROM waits WHERE cause = 'lock' AND unfinished")
    assert (one["holder_tid"], other["holder_tid"]) == (other["tid"], one["tid"])
    assert waited_ns(recording, "deadlock", "lock") > 150 * MS
    assert waited_ns(recording, "take_backwards", "lock") > 0


def test_narrowing_cuts_waits_at_its_edges(work):
    recording = work.record("sh", "-c", "sleep 0.3; true")
    (sleep,) = recording.query("SELECT * FROM waits WHERE cause = 'sleep'")
    start_ms = sleep["start_ns"] // MS + 100
    window = f"{start_ms}ms..{start_ms + 50}ms"
    rows = recording.report("--by", "wait", "--time", window)["waits"]
    assert {row["cause"]: row["total_ns"] for row in rows} == {"sleep": 50 * MS, "child": 50 * MS}
    assert {row["max_ns"] for row in rows} == {50 * MS}
    rows = recording.report("--by", "wait", "--pid", str(sleep["pid"]))["waits"]
    assert "child" not in [row["cause"] for row in rows]
    page = recording.read("report")
    assert "asleep" in page and "Longest waits" in page and "Peak memory" in page


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_cancellation_longjmp_and_results_are_unchanged(work, built, sampler):
    recording = work.record(built["edges"], "interruptions", sampler=sampler)
    assert recording.result.stdout.startswith("cleaned up\n")
    assert waited_ns(recording, "await_cancel", "condition") > 0
    # The sleep never returned, but it was over when the thread went on to compute.
    left_ns = waited_ns(recording, "leave_sleep", "sleep")
    assert 40 * MS < left_ns < recording.report()["wall_ns"] - 200 * MS


def test_a_program_that_sandboxes_itself_is_left_alone(work, built):
    recording = work.record(built["edges"], "sandbox")
    assert recording.result.stdout == "alive" and "seccomp" in str(recording.report()["notes"])


def test_stacks_in_local_arrays_and_small_threads_do_not_overflow(work, built):
    work.run(built["edges"], "small_stacks")
    work.record(built["edges"], "small_stacks")


def test_odd_calls_give_what_they_would_unrecorded(work, built):
    recording = work.record(built["edges"], "odd_calls")
    assert recording.result.stdout == work.run(built["edges"], "odd_calls").stdout
    assert files(recording)["after_folder"]["write_bytes"] == 2


def test_a_handlers_work_is_no_part_of_the_sleep_that_it_ends(work, built):
    recording = work.record(built["edges"], "busy_handler")
    slept_ns = recording.value("SELECT sum(duration_ns) FROM waits WHERE cause = 'sleep'")
    assert 0 < slept_ns < printed(recording)["outside"] + 20 * MS


def test_a_signal_handler_may_write_on_a_small_stack(work, built):
    recording = work.record(built["edges"], "signals")
    written = printed(recording)["written"]
    assert written * 0.999 <= files(recording)["null"]["write_calls"] <= written + 310


@pytest.mark.once
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_flood_of_short_waits_is_summed(work, built, sampler):
    recording = work.record(built["edges"], "flood", sampler=sampler)
    measured_ns = sum(printed(recording).values())
    (row,) = recording.query(
        "SELECT sum(duration_ns) AS ns, sum(count) AS waits, sum(NOT folded) AS spans FROM waits "
        f"WHERE cause = 'semaphore' AND {under('take_turns')}"
    )
    # A call that finds the semaphore free is no wait, but the program timed it too.
    assert measured_ns * 0.85 < row["ns"] <= measured_ns
    report = recording.report()
    assert row["waits"] > 30_000 and row["spans"] < 15_000 + report["wall_ns"] / 500_000
    assert recording.path.stat().st_size < 400_000 + report["wall_ns"] / 20_000
    assert "short waits were summed" in str(report["notes"]) and not recording.lost_beside_samples()
    all_ns = recording.value("SELECT sum(duration_ns) FROM waits")
    assert all_ns < 1.02 * recording.value("SELECT sum(end_ns - start_ns) FROM threads")


def test_bytes_and_calls_of_each_file_are_exact(work, built):
    recording = work.record(built["edges"], "files")
    found = files(recording)
    sizes = {name: (row["read_bytes"], row["write_bytes"]) for name, row in found.items()}
    assert sizes == {"a é.txt": (100_000, 100_000), "b": (0, 7), "c": (0, 15_000), "d": (0, 9)}
    assert (found["a é.txt"]["read_calls"], found["c"]["write_calls"]) == (101, 5000)
    report = recording.report("--by", "file")
    (row,) = [row for row in report["files"] if row["name"] == str(work.path / "c")]
    assert row["from"]["function"] == "write_and_stay"
    assert row["written"]["bytes_per_s"] == pytest.approx(15e12 / row["written"]["time_ns"], abs=1)
    assert report["resources"]["written_bytes"] == 115_016


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_memory_over_time_its_peak_and_faults(work, built, sampler):
    recording = work.record(built["edges"], "memory", sampler=sampler)
    resources = recording.report()["resources"]
    assert 100 << 20 < resources["peak_memory_bytes"] < 110 << 20
    assert resources["minor_faults"] == pytest.approx(
        (100 << 20) / os.sysconf("SC_PAGESIZE"), abs=999
    )
    levels = recording.query(
        "SELECT * FROM counters WHERE name = 'Resident memory' ORDER BY time_ns"
    )
    assert max(level["value"] for level in levels) > 100 << 20
    late = recording.report("--time", f"{levels[-2]['time_ns'] // MS + 1}ms..")
    assert 0 < late["resources"]["peak_memory_bytes"] < 10 << 20


def test_heap_estimates_by_place(work, built):
    recording = work.record(built["edges"], "heap", flags=["--heap"])
    rows = {row["function"]: row for row in recording.report("--by", "heap")["heap"]}
    large, small = rows["keep_large"], rows["drop_small"]
    assert (large["bytes"], large["calls"], large["live_bytes"]) == (20 << 20, 20, 20 << 20)
    assert small["bytes"] == pytest.approx(100e6, rel=0.1) and small["live_bytes"] == 0
    assert small["calls"] == pytest.approx(500_000, rel=0.1)
    assert recording.value("SELECT max(value) FROM counters WHERE name = 'Live heap'") >= 20 << 20
    assert "Most allocated" in recording.read("report")
    assert "Not measured" not in recording.read("report", "--by", "heap")


@pytest.mark.once
@pytest.mark.parametrize(
    ("compiler", "flag", "gap"),
    [
        ("gcc", "-fsanitize=leak", "allocations by `new`"),
        ("clang", "-fsanitize=address", "a malloc() of its own"),
        ("gcc", "-static", "dynamically linked"),
    ],
)
def test_heap_leaves_allocators_alone_and_says_what_it_misses(work, compiler, flag, gap):
    program = work.build("waits/edges.c", flag, compiler=compiler)
    recording = work.record(program, flags=["--heap"])
    assert not recording.result.stderr
    assert gap in recording.read("report", "--by", "heap")


def test_what_was_not_recorded_is_refused_with_its_remedy(work):
    recording = work.record("sleep", "0.05", flags=["--no-waits"])
    assert not recording.query("SELECT * FROM waits")
    assert recording.report()["resources"]["read_bytes"] is None
    for table, remedy in ("wait", "--no-waits"), ("heap", "--heap"):
        assert remedy in work.warpline("report", recording.path, "--by", table, status=1).stderr
    work.warpline("record", "--heap", "--no-waits", "true", status=2)


def test_energy_adds_packages_and_memory_across_a_wrap(work):
    zones = {"0": "package-0", "0:0": "core", "0:1": "dram", "1": "psys"}
    for zone, name in zones.items():
        folder = work.path / "powercap" / f"intel-rapl:{zone}"
        folder.mkdir(parents=True)
        for file, text in (
            ("name", name),
            ("energy_uj", 9_000_000),
            ("max_energy_range_uj", 10**7),
        ):
            (folder / file).write_text(f"{text}\n")
    script = "for zone in powercap/*; do echo 2000000 >next; mv next $zone/energy_uj; done"
    recording = work.record("sh", "-c", script, env={"WARPLINE_POWERCAP": "powercap"})
    sums = recording.csv(
        "SELECT subject, sum(value) FROM totals WHERE metric = 'energy_uj' GROUP BY 1"
    )
    assert sums[1:] == [["dram-0", "3000000"], ["package-0", "3000000"]]
    assert "Energy 6.0 J" in recording.read("report")

    (work.path / "powercap" / "intel-rapl:0" / "energy_uj").unlink()
    report = work.record("true", env={"WARPLINE_POWERCAP": "powercap"}).report()
    assert report["resources"]["energy_uj"] is None and "RAPL" in str(report["notes"])


PLANTED = {
    "lock_contention": ("update", "LOCK"),
    "serial_phase": ("prepare", "SERIAL"),
    "oversubscription": ("run_threads", "CREATOR"),
    "tiny_io": ("write_out", "TINY"),
    "allocator_churn": ("build_lists", "CHURN"),
}


@pytest.mark.once
@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_fault_is_found_and_its_healthy_twin_is_not(work, built, kind, sampler):
    cores = sorted(os.sched_getaffinity(0))[:2]
    if len(cores) < 2:
        pytest.skip("threads need two cores to run side by side")

    def findings(*twin):
        pin = {"preexec_fn": lambda: os.sched_setaffinity(0, cores)}
        report = work.record(built["planted"], kind, *twin, sampler=sampler, **pin).report()
        return [finding for finding in report["findings"] if finding["kind"] in PLANTED], report

    (finding,), report = findings()
    function, mark = PLANTED[kind]
    assert (finding["kind"], finding["function"]) == (kind, function)
    assert finding["line"] == line_of("planted.c", mark)
    assert 0 < finding["gain_ns"] < report["wall_ns"]
    if kind == "lock_contention":
        assert f"update() holds (planted.c:{finding['line']})" in finding["title"]
    assert findings("healthy")[0] == []


def test_a_static_program_still_shows_blocked_time(work):
    work.need_perf_event()
    recording = work.record(work.build("waits/edges.c", "-static"), "memory")
    assert recording.value("SELECT sum(duration_ns) FROM waits WHERE cause = 'other'") > 500 * MS
    report = recording.report()
    assert report["resources"]["read_bytes"] is None and "stacks of waits" in str(report["notes"])


@pytest.mark.once
def test_cpp_mutexes_futures_and_streams(work):
    recording = work.record(work.build("waits/standard.cpp", compiler="g++"))
    measured = printed(recording)
    for function, cause in ("on_mutex", "lock"), ("on_future", "condition"):
        assert waited_ns(recording, function, cause) == pytest.approx(measured[function], rel=0.05)
    assert recording.value(f"SELECT max(waker_tid) FROM waits WHERE {under('on_future')}")
    assert files(recording)["stream.out"]["write_bytes"] == 100_000


@pytest.mark.once
def test_a_rust_mutex_is_a_lock(work):
    need("rustc")
    work.run("rustc", "-O", "-g", PROGRAMS / "waits/standard.rs")
    recording = work.record("./standard")
    measured_ns = printed(recording)["on_mutex"]
    assert waited_ns(recording, "*on_mutex", "lock") == pytest.approx(measured_ns, rel=0.05)


@pytest.mark.once
def test_python_threads_wait_for_the_gil_on_their_own_lines(work):
    (work.path / "gil.py").write_text(
        "import threading, time\n"
        "def spin():\n"
        "    while time.thread_time() < 0.15: sum(range(1000))\n"
        "threads = [threading.Thread(target=spin) for _ in range(2)]\n"
        "[thread.start() for thread in threads]\n"
        "[thread.join() for thread in threads]\n"
    )
    rows = work.record(sys.executable, "gil.py").report("--by", "wait")["waits"]
    row = next(row for row in rows if row["object"] == "the GIL" and row["function"] == "spin")
    assert row["cause"] == "lock" and row["total_ns"] > 100 * MS
    assert row["holder"]["function"] == "spin"


@pytest.mark.once
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitized_programs_run_and_show_their_waits(work, sanitizer):
    program = work.build("waits/planted.c", f"-fsanitize={sanitizer}")
    if work.run(program, "tiny_io", "healthy", status=None).returncode:
        pytest.skip(f"-fsanitize={sanitizer} does not run on this machine")
    recording = work.record(program, "lock_contention")
    assert recording.result.stderr == ""
    assert waited_ns(recording, "update", "lock") > 20 * MS


@pytest.mark.once
def test_the_viewer_shows_who_woke_whom(work, built):
    need("node", os.environ.get("CHROMIUM", "chromium"))
    if not (ROOT / "node_modules" / "playwright-core").exists():
        pytest.skip("playwright-core is not installed; run `npm ci`")
    script, path = ROOT / "tests" / "web" / "waits.test.js", work.record(built["known"]).path
    result = work.run("node", script, path, status=None, env={"WARPLINE_BUILD": str(BUILD)})
    assert result.returncode == 0, result.stdout + result.stderr
