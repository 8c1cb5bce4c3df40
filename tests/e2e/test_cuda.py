"""The GPU path without a GPU: a stand-in libcupti plays tapes to the real agent and recorder."""

import random
import shutil
import signal
import sys

import pytest

from harness import BUILD, FIXTURES, ROOT, Recording

sys.path.insert(0, str(ROOT / "tests" / "gpu"))

import checks
import tapes
from checks import kernel_counts, links, losses, notes, rows
from tapes import MS, US, Tape

STAND_IN = BUILD / "tests" / "stand_in" / "libcupti.so.13"
PLAYER = BUILD / "tests" / "play_tape"


@pytest.fixture
def play(work):
    if not PLAYER.exists():
        pytest.skip("this build has no CUDA tracing")

    def run(tape, *command, env=None, **options):
        path = tape.save(work.path / "tape")
        env = {"TAPE": str(path), "WARPLINE_CUPTI": str(STAND_IN), **(env or {})}
        return work.record(*(command or [PLAYER]), env=env, **options)

    return run


def hundred_ticks():
    tape = Tape()
    tape.ticks(100)
    tape.sync()
    return tape


@pytest.mark.parametrize("name", ["streams", "streams-cupti12", "graph", "conditional", "managed"])
def test_captured_tape(play, name):
    getattr(checks, f"check_{name.split('-')[0]}")(play(Tape.load(name)))


def test_launches_carry_their_stack_with_either_sampler(play, sampler):
    recording = play(hundred_ticks(), sampler=sampler)
    assert recording.result.stdout == "played\n"
    assert recording.share("main", "play_rest", "tick", metric="gpu") == 1
    checks.check_whole(recording)


def test_gpu_facts(play):
    recording = play(Tape.load("streams"), env={"CUDA_VISIBLE_DEVICES": "0"})
    facts = {key: rest for key, *rest in rows(recording, "select key, text, number from facts")}
    assert facts["gpu.0.name"][0] == "NVIDIA H100 80GB HBM3"
    assert facts["gpu.0.compute_capability"] == ["9.0", 90]
    assert facts["gpu.0.multiprocessors"][1] == 132
    assert facts["gpu.0.memory_bytes_per_s"][1] == pytest.approx(3.35e12, rel=0.01)
    assert facts["cuda.cupti_version"][1] == 130001


def test_several_gpus_are_numbered_as_on_the_host(play):
    tape = Tape()
    tape.device(0, "first")
    tape.device(1, "second")
    tape.ticks(2, device=0)
    tape.ticks(3, device=1, skew=-50 * US)
    tape.peer_copy(1, 0, 4096)
    recording = play(tape, env={"CUDA_VISIBLE_DEVICES": "5,2"})
    checks.check_whole(recording)
    assert rows(recording, "select device, count(*) from kernels group by 1") == [(2, 3), (5, 2)]
    assert rows(recording, "select name, device, bytes from copies") == [("Copy PtoP", 2, 4096)]
    assert recording.value("select text from facts where key = 'gpu.2.name'") == "second"


def test_debug_build_and_source_line(play):
    tape = Tape()
    tape.add(tapes.MODULE, Tape.load("edges-debug").payloads(tapes.MODULE)[0])
    tape.kernel(tape.launch(), tape.now, 50 * MS, "_Z5sobelPKfPhii")
    tape.sync(51 * MS)
    recording = play(tape)
    assert rows(recording, "select name, file, line from kernels") == [
        ("sobel", "/tmp/demo/edges.cu", 38)
    ]
    sobel = "select unoptimized, compiler from functions where name = 'sobel'"
    assert rows(recording, sobel) == [(1, "Cuda compilation tools, release 13.0, V13.0.88 -G")]


def test_damaged_cubins_cost_only_lines(play):
    cubin, tape, damage = Tape.load("streams").payloads(tapes.MODULE)[0], Tape(), random.Random(1)
    for _ in range(300):
        copy = bytearray(cubin)
        for _ in range(40):
            copy[damage.randrange(len(copy))] = damage.choice([0, 1, 0x80, 0xFF])
        tape.add(tapes.MODULE, bytes(copy[: damage.choice([len(copy)] * 3 + [60, 5000])]))
    tape.ticks(3)
    recording = play(tape)
    assert kernel_counts(recording) == {"tick": 3}
    checks.check_whole(recording)


@pytest.mark.parametrize("skews", [[-300], [-20, -400, 0, -100], [5000, 0, -5000]])
def test_a_wrong_gpu_clock_keeps_causes_order_and_durations(play, skews):
    tape = Tape()
    for skew in skews:
        tape.ticks(200, skew=skew * US)
        tape.sync()
        tape.add(tapes.BUFFER)
        tape.now += 120 * MS
    recording = play(tape)
    checks.check_whole(recording)
    spans = rows(recording, "select start_ns, end_ns from kernels order by launch_ns")
    assert {end - start for start, end in spans} == {2 * US} and len(spans) == 200 * len(skews)
    assert all(before[1] <= after[0] for before, after in zip(spans, spans[1:]))
    assert "moved" not in notes(recording)


def test_a_late_record_still_follows_its_launch(play):
    tape = Tape()
    tape.ticks(1)
    tape.now += 200 * MS
    early, correlation = tape.now - 150 * MS, tape.launch(stream=0x50)
    tape.now += 200 * MS
    tape.ticks(1)
    tape.add(tapes.BUFFER)
    tape.now += 500 * MS
    tape.kernel(correlation, early, US, "late", stream=13)
    recording = play(tape)
    assert kernel_counts(recording) == {"tick": 2, "late": 1}
    checks.check_whole(recording)


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_the_time_of_day_may_jump(play, step_s):
    tape = hundred_ticks()
    tape.add(tapes.BUFFER)
    tape.now += 300 * MS
    tape.add(tapes.BUFFER)
    tape.now += step_s * 1000 * MS
    tape.add(tapes.SET_CLOCK)
    tape.ticks(100)
    recording = play(tape)
    checks.check_whole(recording)
    assert recording.value("select max(start_ns - launch_ns) from kernels") < 60_000 * MS
    assert recording.value("select count(distinct start_ns) from kernels") == 200


@pytest.mark.parametrize(
    "way, statuses",
    [
        ("_exit", [7]),
        ("exec", [7]),
        ("fork", [0]),
        ("kill", [-signal.SIGKILL, 128 + signal.SIGKILL]),
        ("crash", [-signal.SIGSEGV, 128 + signal.SIGSEGV]),
    ],
)
def test_work_survives(play, way, statuses):
    tape = Tape()
    tape.ticks(100)
    if way in ("kill", "crash"):
        tape.sync()
    tape.act(way)
    recording = play(tape, status=None)
    assert recording.result.returncode in statuses
    assert kernel_counts(recording) == {"tick": 100}
    checks.check_whole(recording)


def test_a_kill_in_a_wait_keeps_the_wait_and_counts_the_work(play):
    tape = hundred_ticks()
    tape.kernel(tape.launch(), 0, 0)
    tape.correlation += 1
    tape.site("cuStreamSynchronize", 0, 0)
    tape.now += 100 * MS
    tape.act("kill")
    recording = play(tape, status=None)
    assert kernel_counts(recording) == {"tick": 100}
    assert losses(recording) == [
        ("GPU operations", "the process ended before CUPTI delivered them", 1)
    ]
    waited = "select end_ns - start_ns from calls where name = 'cuStreamSynchronize'"
    assert recording.value(waited) > 0


def test_unfinished_and_dropped_work_is_counted_once(play):
    tape = hundred_ticks()
    for _ in range(3):
        tape.launch()
    tape.add(tapes.BUFFER, value=3)
    tape.launch(result=1)
    tape.ticks(5)
    tape.kernel(tape.launch(), 0, 0)
    recording = play(tape)
    assert kernel_counts(recording) == {"tick": 105}
    assert losses(recording) == [
        ("GPU operations", "CUPTI ran out of buffers", 3),
        ("GPU operations", "they had not finished when the process ended", 1),
    ]


def test_records_taken_by_another_profiler_are_counted(play):
    tape = hundred_ticks()
    tape.add(tapes.STEAL)
    tape.ticks(7)
    recording = play(tape)
    assert losses(recording) == [("GPU operations", "CUPTI gave no record of them", 7)]
    assert "torch.profiler" in notes(recording)


@pytest.mark.parametrize(
    "env, version, words",
    [
        ({"STAND_IN_TAKEN": "1"}, 130001, "run without torch.profiler"),
        ({"WARPLINE_CUPTI": "/no/libcupti.so"}, 130001, "install the CUDA toolkit"),
        ({"WARPLINE_CUPTI": "libm.so.6"}, 130001, "install the CUDA toolkit"),
        ({}, 17, "not that of CUDA 12 or 13"),
        ({}, 140000, "not that of CUDA 12 or 13"),
    ],
)
def test_without_cupti_the_program_runs_and_the_page_says_why(play, env, version, words):
    tape = Tape(version)
    tape.ticks(3)
    recording = play(tape, env=env)
    assert recording.result.stdout == "played\n"
    assert kernel_counts(recording) == {} and words in notes(recording)


def test_missing_migrations_are_noted_only_if_memory_is_managed(play):
    env = {"STAND_IN_NO_MIGRATIONS": "1"}
    assert "UM_PROFILING_NOT_SUPPORTED" in notes(play(Tape.load("managed"), env=env))
    assert "migrations" not in notes(play(Tape.load("graph"), env=env))


@pytest.mark.parametrize(
    "variable, folder",
    [
        ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/cu13/lib"),
        ("CONDA_PREFIX", "lib/python3.11/site-packages/nvidia/cuda_cupti/lib"),
        ("CONDA_PREFIX", "lib"),
        (None, "own"),
    ],
)
def test_finds_the_cupti_of_the_program(work, play, variable, folder):
    prefix = work.path / "an [odd], {env}"
    (prefix / folder).mkdir(parents=True)
    library = shutil.copy(STAND_IN, prefix / folder)
    env = {"WARPLINE_CUPTI": "", "VIRTUAL_ENV": "", variable or "UNUSED": str(prefix)}
    recording = play(hundred_ticks(), PLAYER, *([] if variable else [library]), env=env)
    assert kernel_counts(recording) == {"tick": 100}


def test_gpu_off_loads_nothing(play):
    recording = play(hundred_ticks(), flags=["--gpu=off"])
    assert kernel_counts(recording) == {} and recording.value("select count(*) from calls") == 0


def test_every_worker_is_recorded(play):
    recording = play(hundred_ticks(), "sh", "-c", 'for i in 1 2 3 4; do "$0" & done; wait', PLAYER)
    assert rows(recording, "select count(*) from kernels group by pid") == [(100,)] * 4
    checks.check_whole(recording)


def test_an_event_joins_streams_of_two_threads(play):
    tape = Tape()
    tape.kernel(tape.launch(stream=0x50), tape.now, US, "first", stream=13)
    tape.call("cuEventRecord", 0x99, 0x50)
    tape.call("cuStreamDestroy_v2", 0x50)
    tape.act("thread")
    tape.call("cuStreamSynchronize", 0x50)
    tape.call("cuStreamWaitEvent", 0x60, 0x99)
    tape.kernel(tape.launch(stream=0x60), tape.now, US, "second", stream=14)
    tape.kernel(tape.launch(stream=0x60), tape.now, US, "third", stream=14)
    tape.sync()
    recording = play(tape)
    assert links(recording, "stream_wait") == [("first", "second")]
    assert links(recording, "sync") == [
        ("first", "cuCtxSynchronize"),
        ("third", "cuCtxSynchronize"),
    ]
    assert recording.value("select count(distinct tid) from calls") == 2


def test_a_device_wait_needs_no_driver_call(play):
    tape = Tape()
    tape.ticks(1)
    tape.call("cudaDeviceSynchronize_v3020")
    assert links(play(tape), "sync") == [("tick", "cudaDeviceSynchronize")]


def test_loop_bodies_go_to_the_launch_that_ran_them(play):
    tape = Tape()
    launches = [tape.call("cuGraphLaunch", 0x77, 0) for _ in range(3)]
    for turn, correlation in enumerate(launches):
        start = tape.now + (100 + turn) * MS
        tape.kernel(correlation, start, US, "head", graph=3)
        for round_ in range(turn + 1):
            tape.kernel(0, start + (round_ + 1) * 10 * US, US, "body", stream=14, graph=3)
    tape.sync(110 * MS)
    recording = play(tape)
    checks.check_whole(recording)
    bodies = "select count(*) from kernels where name = 'body' group by launch_ns"
    assert rows(recording, bodies) == [(1,), (2,), (3,)]


def test_many_launches_are_all_kept_in_few_bytes(play):
    tape, jitter = Tape(), random.Random(1)
    empty = play(tape).path.stat().st_size
    for _ in range(30000):
        tape.kernel(tape.launch(), tape.now + jitter.randrange(1000), 800 + jitter.randrange(64))
    recording = play(tape)
    assert kernel_counts(recording) == {"tick": 30000} and losses(recording) == []
    assert recording.value("select count(*) from kernels where start_ns < launch_ns") == 0
    assert (recording.path.stat().st_size - empty) / 30000 < 19


def test_nvtx(play):
    recording = play(Tape(), BUILD / "tests" / "nvtx_ranges")
    found = recording.query("select *, end_ns - start_ns as length from ranges order by start_ns")
    assert [(row["name"], row["depth"], row["domain"] or "") for row in found] == [
        ("outer", 0, ""),
        ("wide é€😀", 1, ""),
        ("régi", 0, "solver"),
        ("mark in domain", 1, "solver"),
        ("crossing", 2, ""),
        ("on another thread", 0, ""),
        ("€" * 341, 0, ""),
        ("never popped", 0, ""),
        ("in the child", 0, ""),
    ]
    outer, _, _, mark, crossing, elsewhere, _, unpopped, child = found
    assert outer["length"] >= 20 * MS and unpopped["length"] >= 20 * MS and mark["length"] == 0
    assert crossing["end_ns"] > outer["end_ns"] and crossing["tid"] == outer["tid"]
    assert child["pid"] != outer["pid"]
    assert recording.value(f"select name from threads where tid = {elsewhere['tid']}") == "ender"


@pytest.mark.parametrize(
    "name, check",
    [
        ("edges", checks.check_edges),
        ("edges-debug", checks.check_edges),
        ("graph", checks.check_graph),
        ("workers", checks.check_workers),
        ("training", lambda recording: checks.check_training(recording, steps=5)),
    ],
)
def test_recording_from_an_h100(work, name, check):
    recording = Recording(work, FIXTURES / "gpu" / f"{name}.wl")
    check(recording)
    checks.check_page(recording)
    assert "H100" in recording.read("report")
