"""The agent as a guest: it must measure what it can, say what it cannot, and disturb nothing."""

import os
import platform
import shutil
import subprocess

import pytest

from harness import BUILD, DENY_PERF, PROGRAMS, WARPLINE, Recording, need

pytestmark = pytest.mark.once

MS = 1_000_000
NOT_SAMPLED = "[not sampled]"
WAYS = ["execve", "execv", "execvp", "execvpe", "execl", "execlp", "execle", "fexecve"]
WAYS_THAT_RETURN = ["posix_spawn", "posix_spawnp", "vfork", "system", "popen"]

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can change user")
needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="this is about x86-64")


def time_in(recording, function, where="1"):
    """Milliseconds in stacks that hold the function."""
    stacks = f"SELECT stack_id FROM frames WHERE function = '{function}'"
    total = "SELECT coalesce(sum(weight_ns), 0) FROM samples"
    return recording.value(f"{total} WHERE stack_id IN ({stacks}) AND {where}") / MS


def cut_share(recording):
    stacks = recording.stacks()
    cut = sum(weight for stack, weight in stacks.items() if stack[0].startswith("[stack cut"))
    return cut / sum(stacks.values())


def reasons(recording):
    return " ".join(note["reason"] or "" for note in recording.query("SELECT reason FROM notes"))


def assert_undisturbed(recording, output="done\n"):
    """The recorder's own lines start with its name."""
    errors = recording.result.stderr.splitlines()
    assert [line for line in errors if not line.startswith("warpline")] == []
    assert recording.result.stdout == output


def assert_time_adds_up(recording):
    keys = "'run.user_ns', 'run.system_ns'"
    used = recording.value(f"SELECT sum(number) FROM facts WHERE key IN ({keys})")
    assert recording.value("SELECT sum(weight_ns) FROM samples") == pytest.approx(used, rel=0.02)


def build_or_skip(work, *flags, compiler="gcc"):
    need(compiler)
    path = work.path / "worker"
    source = PROGRAMS / "agent/worker.c"
    built = work.run(compiler, "-O2", "-g", "-pthread", source, "-o", path, *flags, status=None)
    try:
        if built.returncode == 0 and work.run(path, status=None).returncode == 0:
            return path
    except OSError:
        pass
    pytest.skip(f"programs from `{compiler} {' '.join(flags)}` cannot be built or run here")


def install(folder):
    shutil.copytree(BUILD / "lib/warpline", folder / "lib/warpline")
    (folder / "bin").mkdir()
    return shutil.copy(WARPLINE, folder / "bin")


def record_with(work, warpline, *command):
    path = work.path / "installed.wl"
    result = work.run(DENY_PERF, warpline, "record", "-o", path, "--", *command)
    return Recording(work, path, result)


@pytest.mark.parametrize(
    "mode",
    [
        "block_all",
        "reset_all",
        "catch_all",
        "sigprof",
        "large_signal_stack",
        "small_signal_stack",
        "unusable_signal_stack",
        "nearly_full_stack",
        "change_user",
        "cancel",
        "c11_thread",
        "timer_thread",
        "short_sleeps",
    ],
)
def test_programs_keep_their_signals_and_are_sampled(work, mode):
    recording = work.record(work.build("agent/signals.c"), mode, sampler="agent")
    assert_undisturbed(recording)
    assert 200 < time_in(recording, "work") < 400
    assert cut_share(recording) == 0


@pytest.mark.parametrize("mode", ["interruptions", "short_sleeps", "sigprof", "small_signal_stack"])
def test_fast_samples_neither_add_nor_swallow_an_interruption(work, mode):
    flags = ["--sampler=agent", "-F", "10000"]
    assert_undisturbed(work.record(work.build("agent/signals.c"), mode, flags=flags))


@needs_x86
def test_a_timer_that_fires_inside_a_call_does_not_fail_it(work):
    assert_undisturbed(work.record(work.build("agent/signals.c"), "early_timer", sampler="agent"))


@pytest.mark.parametrize("way", WAYS + WAYS_THAT_RETURN)
def test_children_are_followed_without_environment_or_descriptors(work, way):
    worker = work.build("agent/worker.c")
    recording = work.record(work.build("agent/starter.c"), way, worker, sampler="agent")
    assert_undisturbed(recording)
    assert 120 < time_in(recording, "work") < 220
    assert recording.value(f"SELECT count(*) FROM processes WHERE command = '{worker}'") == 1
    if way in WAYS_THAT_RETURN:
        assert time_in(recording, "afterwards") > 40
    assert_time_adds_up(recording)


def test_short_processes_have_their_commands(work, sampler):
    recording = work.record("sh", "-c", "/bin/true one; env -i /bin/true 'two é'", sampler=sampler)
    commands = [row["command"] for row in recording.query("SELECT command FROM processes")]
    assert "/bin/true one" in commands and "/bin/true two é" in commands


def test_the_users_preloads_come_first(work):
    recording = work.record("printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"})
    assert recording.result.stdout == f"libm.so.6:{BUILD}/lib/warpline/libwarpline-agent.so\n"


def test_the_agent_holds_no_descriptor_and_starts_no_thread(work, sampler):
    command = ["sh", "-c", "ls /proc/self/fd; ls /proc/self/task | wc -l"]
    assert_undisturbed(work.record(*command, sampler=sampler), work.run(*command).stdout)


def test_gpu_variables_survive_an_empty_environment_and_yield_to_the_users(work):
    library = BUILD / "lib/warpline/libwarpline-cuda.so"
    if not library.exists():
        pytest.skip("this build has no CUDA part")
    agent = library.with_name("libwarpline-agent.so")
    show = ["printenv", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"]
    assert work.record("env", "-i", *show).result.stdout == f"{library}\n{agent}\n"
    assert work.record(*show, flags=["--gpu=off"], status=1).result.stdout == f"{agent}\n"
    recording = work.record(*show, env={"CUDA_INJECTION64_PATH": "/other.so"})
    assert recording.result.stdout == f"/other.so\n{agent}\n"
    assert "CUDA_INJECTION64_PATH already names another tool" in reasons(recording)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_sanitized_programs_run_as_usual(work, sampler, compiler, sanitizer):
    worker = build_or_skip(work, f"-fsanitize={sanitizer}", compiler=compiler)
    recording = work.record("env", "ASAN_OPTIONS=detect_leaks=1", worker, sampler=sampler)
    assert_undisturbed(recording)
    assert time_in(recording, "work") > 120


@pytest.mark.parametrize(
    "compiler, flags, reason",
    [
        ("gcc", ["-static"], "worker is linked statically"),
        ("gcc", ["-m32"], "worker is 32-bit"),
        ("musl-gcc", [], "worker does not use glibc"),
    ],
)
@pytest.mark.parametrize("way", [None, "execv", "vfork", "posix_spawn"])
def test_programs_that_the_agent_cannot_enter_run_and_are_named(work, compiler, flags, reason, way):
    worker = build_or_skip(work, *flags, compiler=compiler)
    starter = [work.build("agent/starter.c"), way] if way else []
    recording = work.record(*starter, worker, sampler="agent")
    assert_undisturbed(recording)
    assert reason in reasons(recording)
    own = "pid IN (SELECT pid FROM processes WHERE name = 'worker')"
    assert time_in(recording, NOT_SAMPLED, own) > 150
    assert_time_adds_up(recording)


@needs_root
@pytest.mark.parametrize("way", ["execv", "system"])
def test_a_child_of_another_user_hears_nothing_from_the_loader(work, way):
    need("python3")
    private = work.path / "private"
    private.mkdir(mode=0o700)
    worker = work.build("agent/worker.c")
    call = f"os.execv('{worker}', ['worker'])" if way == "execv" else f"os.system('{worker}')"
    script = f"import os; os.setgid(65534); os.setuid(65534); {call}"
    recording = record_with(work, install(private), "python3", "-c", script)
    assert_undisturbed(recording)
    assert "runs as another user" in reasons(recording)
    assert_time_adds_up(recording)


@needs_root
def test_a_setuid_program_runs_and_is_named(work):
    worker = work.build("agent/worker.c")
    os.chown(worker, 65534, 65534)
    worker.chmod(0o4755)
    recording = work.record("sh", "-c", worker, flags=["--sampler=agent"])
    assert_undisturbed(recording)
    assert "worker is setuid" in reasons(recording)
    assert time_in(recording, NOT_SAMPLED) > 150


def test_warpline_works_from_a_folder_with_a_space_and_a_colon(work):
    warpline = install(work.path / "my tools: 1")
    recording = record_with(work, warpline, "env", "-i", work.build("agent/worker.c"))
    assert_undisturbed(recording)
    assert time_in(recording, "work") > 120


def test_a_nested_recorder_gets_its_own_program(work):
    inner = work.path / "inner.wl"
    worker = work.build("agent/worker.c")
    outer = work.record(WARPLINE, "record", "-o", inner, "--", "env", worker, sampler="agent")
    assert_undisturbed(outer)
    assert time_in(Recording(work, inner), "work") > 120
    assert_time_adds_up(outer)


def test_a_process_in_its_own_pid_namespace_is_placed(work):
    need("unshare")
    unshare = ["unshare", "--user", "--map-current-user", "--pid", "--fork"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode != 0:
        pytest.skip("PID namespaces are not allowed here")
    recording = work.record(*unshare, work.build("agent/worker.c"), sampler="agent")
    assert time_in(recording, "work", "pid > 1") > 120


def test_the_program_outlives_a_killed_recorder(work, sampler):
    recording = work.record(work.build("agent/loads.c"), "orphan", sampler=sampler, status=-9)
    assert_undisturbed(recording, "[]\ndone\n")


def test_a_program_that_scribbles_on_the_rings_cannot_crash_the_recorder(work, sampler):
    recording = work.record(work.build("agent/loads.c"), "scribble", sampler=sampler)
    assert recording.result.stdout == "done\n"
    assert recording.value("SELECT sum(count) FROM losses") > 0


def test_recursion_through_a_megabyte_is_complete(work):
    recording = work.record(work.build("agent/loads.c"), "deep", sampler="agent")
    stack = max(recording.stacks().items(), key=lambda item: item[1])[0]
    assert stack[0] == "_start" and stack.count("recurse") == 20001


def test_system_time_shows_under_the_call_that_caused_it(work):
    recording = work.record(work.build("agent/loads.c"), "kernel", sampler="agent")
    assert recording.share("read_zeroes", "[kernel]") > 0.3
    assert recording.share("work", "[kernel]") < 0.15
    assert recording.value("SELECT count(*) FROM notes WHERE subject LIKE '%kernel%estimate'") == 1


@pytest.mark.parametrize("mode", ["coroutine", "generated"])
def test_stacks_that_lead_nowhere_say_so(work, mode):
    recording = work.record(work.build("agent/loads.c"), mode, sampler="agent")
    assert_undisturbed(recording)
    assert cut_share(recording) > 0.6


def test_stacks_are_complete_where_process_vm_readv_is_denied(work):
    recording = work.record(work.build("agent/loads.c"), "sandboxed", sampler="agent")
    assert recording.share("_start", "main", "work") > 0.6


def test_a_killed_child_keeps_its_samples(work):
    recording = work.record(work.build("agent/loads.c"), "killed_child", sampler="agent")
    assert time_in(recording, "work", "pid IN (SELECT pid FROM processes WHERE parent_pid)") > 200


@pytest.mark.parametrize(
    "mode, count, least",
    [
        ("threads", "SELECT count(*) FROM threads WHERE name = 'brief'", 2000),
        ("processes", "SELECT count(*) FROM processes WHERE end_ns IS NOT NULL", 10001),
    ],
)
def test_thousands_of_threads_and_processes_fit(work, mode, count, least):
    recording = work.record(work.build("agent/loads.c"), mode, sampler="agent")
    assert recording.value(count) == least
    assert recording.query("SELECT * FROM losses") == []
    assert_time_adds_up(recording)
    if b"__asan_init" not in WARPLINE.read_bytes():
        assert recording.value("SELECT number FROM facts WHERE key = 'recorder.peak_bytes'") < 200e6


@pytest.mark.parametrize("preload", ["none", "tcmalloc", "old_glibc"])
def test_threads_that_load_throw_and_allocate_do_not_hang(work, preload):
    library = ""
    if preload == "old_glibc":
        library = work.build("agent/old_glibc.c", "-shared", "-fPIC")
    if preload == "tcmalloc":
        library = "libtcmalloc_minimal.so.4"
        if work.run("true", env={"LD_PRELOAD": library}).stderr:
            pytest.skip("tcmalloc is not installed")
    plugin = work.build("agent/worker.c", "-shared", "-fPIC", name="plugin.so")
    program = work.build("agent/locks.cpp", "-ldl", compiler="g++")
    recording = work.record("env", f"LD_PRELOAD={library}", program, plugin, sampler="agent")
    assert_undisturbed(recording)
    assert recording.share("load") > 0.25 and recording.share("throw_often") > 0.25
    assert cut_share(recording) < 0.05
