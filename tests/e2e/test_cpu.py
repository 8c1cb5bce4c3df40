"""CPU sampling, by both samplers, on programs whose profile is known."""

import os
import shutil

import pytest

from harness import WARPLINE, Recording, need

pytestmark = pytest.mark.once

MS = 1_000_000


def self_ms(recording):
    return {row["name"]: row["self_ns"] / MS for row in recording.report()["functions"]}


def total_ms(recording, *names):
    return recording.share(*names) * recording.report()["cpu"]["cpu_ns"] / MS


def assert_split(recording, points):
    """A busy machine adds context switches, whose time in the kernel has no stack."""
    stackless = recording.share("[kernel]") - recording.share("_start", "[kernel]")
    stackless += recording.share("[not sampled]")
    assert stackless < 0.1
    for name, percent in ("sixty", 60), ("thirty", 30), ("ten", 10):
        share = recording.share("_start", "main", name) / (1 - stackless)
        assert 100 * share == pytest.approx(percent, abs=points), name


def test_known_split_as_an_ordinary_user(work, scenes, sampler):
    recording = work.record_as_user(scenes, "split", sampler=sampler)
    assert_split(recording, 2 if sampler == "perf" else 3)
    page = recording.read("report")
    assert ("agent's sampler" in page) == (sampler == "agent")
    assert ("scheduler's ticks" in page) == (sampler == "agent")
    assert "scenes.c:" in page


def test_known_split_and_kernel_time_with_cycles(work, scenes):
    work.need_perf_event()
    fake = work.build("cpu/fake_cycles.c", "-shared", "-fPIC", "-D_GNU_SOURCE", "-ldl")
    options = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    env = {"LD_PRELOAD": str(fake), "ASAN_OPTIONS": options}
    recording = work.record_as_user(scenes, "split", env=env)
    assert recording.report()["cpu"]["sampler"] == "cycles"
    assert_split(recording, 2)
    recording = work.record_as_user(scenes, "half_in_kernel", env=env)
    assert recording.share("[kernel]") == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("privileged", [False, True])
def test_time_in_the_kernel_is_counted(work, scenes, sampler, privileged):
    record = work.record if privileged else work.record_as_user
    recording = record(scenes, "half_in_kernel", sampler=sampler)
    assert recording.share("[kernel]") == pytest.approx(0.5, abs=0.06)
    if recording.value("SELECT count(*) FROM facts WHERE key = 'cpu.kernel_sampled' AND number"):
        assert recording.share("half_in_kernel", "[kernel]") == pytest.approx(0.5, abs=0.06)
    elif sampler == "perf":
        assert "the callers of [kernel]" in recording.read("report")


def test_short_processes_add_up_to_the_systems_count(work, sampler):
    loop = "for i in $(seq 150); do /bin/true; done"
    recording = work.record_as_user("sh", "-c", loop, sampler=sampler)
    counted = "SELECT sum(number) FROM facts WHERE key IN ('run.user_ns', 'run.system_ns')"
    report = recording.report()
    assert 0.99 <= report["cpu"]["cpu_ns"] / recording.value(counted) < 1.5
    assert report["process_count"] == 152


def test_a_program_in_step_with_the_frequency(work, scenes):
    work.need_perf_event()
    recording = work.record(scenes, "keeps_time", flags=["--sampler=clock"])
    assert recording.share("first_half") == pytest.approx(0.5, abs=0.08)


def test_a_process_does_not_wait_outside_its_life(work, scenes, sampler):
    recording = work.record("sh", "-c", f"sleep 0.4; {scenes} once; sleep 0.4", sampler=sampler)
    pid = recording.value("SELECT pid FROM processes WHERE name = 'scenes'")
    report = recording.report("--pid", pid)
    assert 200 * MS < report["wall_ns"] < report["run_ns"] - 600 * MS
    assert sum(part["time_ns"] for part in report["split"]) == report["wall_ns"]


def test_generated_code_is_explained_without_a_false_remedy(work):
    work.need_perf_event()
    (work.path / "jit.c").write_text(
        r"""
        #include <string.h>
        #include <sys/mman.h>
        int main(void) {
            /* xor ebp, ebp; mov ecx, 1 << 28; dec ecx; jnz back; exit(0) */
            static const char code[] = "\x31\xed\xb9\0\0\0\x10\xff\xc9\x75\xfc"
                                       "\x31\xff\xb8\x3c\0\0\0\x0f\x05";
            void *at = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            ((void (*)(void))memcpy(at, code, sizeof(code)))();
        }"""
    )
    if os.uname().machine != "x86_64":
        pytest.skip("the generated code is for x86-64")
    page = work.record(work.build(work.path / "jit.c")).read("report")
    assert "the outer callers in" in page and "--sampler=agent" not in page
    assert "Not measured: the functions in [generated code]" in page


def test_threads_have_their_names_and_times(work, scenes, sampler):
    recording = work.record(scenes, "threads", sampler=sampler)
    report = recording.report("--by", "thread")
    times = {row["name"]: row["cpu_ns"] / MS for row in report["threads"]}
    assert [times["first"], times["second"]] == pytest.approx([200, 200], rel=0.15)
    assert (report["process_count"], report["thread_count"]) == (1, 3)
    assert report["cpu"]["cut_stacks"] <= 1


@pytest.mark.alone
def test_threads_that_share_one_cpu_are_not_waiting(work, scenes, sampler):
    cpu = min(os.sched_getaffinity(0))
    pin = {"preexec_fn": lambda: os.sched_setaffinity(0, [cpu])}
    report = work.record(scenes, "threads", sampler=sampler, **pin).report()
    parts = {part["kind"]: part["time_ns"] for part in report["split"]}
    assert sum(parts.values()) == report["wall_ns"]
    assert parts["cpu_compute"] / MS == pytest.approx(400, rel=0.1)
    assert ("found no free CPU" in str(report["notes"])) == (sampler == "perf")


def test_sleep_is_waiting(work, scenes, sampler):
    recording = work.record(scenes, "sleeps", sampler=sampler)
    report = recording.report()
    parts = {part["kind"]: part["time_ns"] / MS for part in report["split"]}
    assert parts["cpu_compute"] == pytest.approx(300, rel=0.1)
    assert parts["waiting"] > 290
    wall = recording.stacks("wall")
    assert sum(ns for stack, ns in wall.items() if "[off CPU]" in stack) > 290 * MS
    assert sum(wall.values()) == pytest.approx(report["wall_ns"], rel=0.02)


def test_fork_without_exec(work, scenes, sampler):
    recording = work.record(scenes, "forks", sampler=sampler)
    (child,) = recording.query(
        "SELECT pid FROM processes WHERE parent_pid IN (SELECT pid FROM processes)"
    )
    functions = recording.report("--pid", child["pid"])["functions"]
    assert functions[0]["name"] == "thirty"
    assert "ten" not in [row["name"] for row in functions]
    assert total_ms(recording, "main", "thirty") == pytest.approx(200, rel=0.15)


@pytest.mark.parametrize("scene", ["execs", "execs_in_thread"])
def test_names_are_right_after_exec_at_the_same_addresses(work, sampler, scene):
    first = work.build("cpu/scenes.c", "-no-pie", "-fno-ipa-icf", "-ldl")
    second = work.build("cpu/plugin.c", "-no-pie", "-DNAME=after_exec")
    recording = work.record(first, scene, second, sampler=sampler)
    times = self_ms(recording)
    assert [times["ten"], times["after_exec"]] == pytest.approx([200, 200], rel=0.15)
    images = recording.query("SELECT name, exec_count FROM processes ORDER BY start_ns")
    assert [tuple(row.values()) for row in images] == [("scenes", 0), ("plugin", 1)]
    assert recording.report()["process_count"] == 1


def test_a_library_loaded_where_another_was(work, scenes, sampler):
    names = "alpha", "bravo"
    libraries = [
        work.build("cpu/plugin.c", "-shared", "-fPIC", f"-DNAME={name}", name=f"{name}.so")
        for name in names
    ]
    recording = work.record(scenes, "plugins", *libraries, sampler=sampler)
    assert len(set(recording.result.stdout.split())) == 1, "the addresses should be the same"
    for name in names:
        assert total_ms(recording, "main", "enter", name) == pytest.approx(200, rel=0.15)


@pytest.mark.parametrize("replace", ["mv", "cp"])
@pytest.mark.parametrize("build_id", ["sha1", "none"])
def test_a_program_replaced_between_its_runs(work, sampler, replace, build_id):
    for name in "alpha", "bravo":
        work.build("cpu/plugin.c", f"-DNAME={name}", f"-Wl,--build-id={build_id}", name=name)
    script = f"cp alpha app; ./app; sleep 0.3; {replace} bravo app; ./app"
    times = self_ms(work.record("sh", "-c", script, sampler=sampler))
    assert [times["alpha"], times["bravo"]] == pytest.approx([200, 200], rel=0.15)


def test_a_program_replaced_while_it_runs(work, scenes):
    program = shutil.copy(scenes, work.path / "app")
    process = work.start("record", "-o", "out.wl", program, "obeys")
    os.replace(work.build("cpu/plugin.c"), program)
    assert process.communicate(timeout=60)[0] == "finished\n"
    assert Recording(work, "out.wl").share("main", "obeys", "thirty") > 0.8


def test_paths_inside_a_container(work, scenes, sampler):
    need("unshare", "mount")
    if work.run("unshare", "--mount", "true", status=None).returncode:
        pytest.skip("this user may not make a mount namespace")
    (work.path / "inside").mkdir()
    script = f"mount -t tmpfs none inside && cp {scenes} inside/app && inside/app once"
    recording = work.record("unshare", "--mount", "sh", "-c", script, sampler=sampler)
    assert total_ms(recording, "main", "sixty") == pytest.approx(200, rel=0.15)


def test_times_in_a_time_namespace(work, scenes, sampler):
    need("unshare")
    shifted = ["unshare", "--time", "--monotonic", "100000", "--fork"]
    if work.run(*shifted, "true", status=None).returncode:
        pytest.skip("this user may not make a time namespace")
    flags = ["--sampler=agent"] if sampler == "agent" else []
    work.run(*shifted, WARPLINE, "record", "-o", "out.wl", *flags, scenes, "once")
    recording = Recording(work, "out.wl")
    (times,) = recording.query("SELECT min(time_ns) AS first, max(time_ns) AS last FROM samples")
    assert 0 <= times["first"] < times["last"] <= recording.report()["wall_ns"] + 100 * MS
    assert recording.share("sixty") > 0.8


def test_stacks_pass_through_a_signal_handler(work, scenes, sampler):
    recording = work.record(scenes, "handles", sampler=sampler)
    assert recording.share("_start", "main", "handles", "on_signal", "thirty") > 0.85


def test_stacks_pass_through_the_vdso(work, scenes, sampler):
    recording = work.record(scenes, "reads_clock", sampler=sampler)
    in_vdso = (
        "SELECT count(*) FROM samples JOIN frames USING (stack_id) "
        "WHERE depth = 0 AND module = '[vdso]'"
    )
    assert recording.value(in_vdso) > 20
    assert recording.share("_start", "main", "reads_clock") > 0.85


def test_a_static_program(work):
    work.need_perf_event()
    recording = work.record(work.build("cpu/plugin.c", "-static"))
    assert recording.share("_start", "main", "hot") > 0.85


def test_recursion_counts_once_and_a_cut_stack_says_so(work, scenes):
    work.need_perf_event()
    shallow = work.record(scenes, "recurses", 5)
    (row,) = [row for row in shallow.report()["functions"] if row["name"] == "descend"]
    assert row["total_ns"] / MS == pytest.approx(200, rel=0.15)
    assert shallow.share("_start", *["descend"] * 6, "thirty") > 0.85

    deep = work.record(scenes, "recurses", 200)
    assert deep.share("[stack cut short: too deep]", "descend", "thirty") > 0.85
    assert "--sampler=agent has no limit" in deep.read("report")


def test_a_program_built_with_asan_runs_as_usual(work, sampler):
    program = work.build("cpu/plugin.c", "-fsanitize=address")
    recording = work.record(program, sampler=sampler)
    assert recording.result.stderr == ""
    assert total_ms(recording, "main", "hot") == pytest.approx(200, rel=0.2)
