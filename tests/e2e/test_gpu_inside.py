"""--gpu=sample, metrics and counters without a GPU, against tests/gpu/stand_in_counters.c."""

import json
import os
import random
import shutil
import sys

import pytest

from harness import BUILD, FIXTURES, ROOT, WARPLINE

sys.path.insert(0, str(ROOT / "tests" / "gpu"))

import tapes
from checks import losses, rows
from tapes import MS, US, Tape

STAND_IN = BUILD / "tests" / "stand_in"
PLAYER = BUILD / "tests" / "play_tape"
NORMS, SPEAK = "_Z5normsPKfPfi", "_Z5speakPKf"
# The folder that it was built in becomes the current one.
CUBIN = (FIXTURES / "gpu" / "inlined.cubin").read_bytes().replace(b"/tmp/demo", b"././././.")
LOAD, SQUARE = 0xB0, 0xD0  # offsets in norms
SAMPLES = f"{NORMS} {LOAD} 7 {len(CUBIN)} {NORMS} {SQUARE} 90 {len(CUBIN)}"
NORMS_CODE = 0x1780  # in the file
PASSES = 3

pytestmark = pytest.mark.skipif(
    not (BUILD / "lib" / "warpline" / "gpu-probe").exists(),
    reason="this build has no GPU sampling and counters",
)


@pytest.fixture
def machine(work):
    """The environment of a machine with the stand-in GPU, and an nvdisasm that knows one cubin."""
    folder = work.path / "machine"
    folder.mkdir()
    for name in "libcupti.so.13", "libcuda.so.1", "libcheckpoint.so", "libnvidia-ml.so.1":
        (folder / name).symlink_to(STAND_IN / "libcupti.so.13")
    shutil.copy(FIXTURES / "gpu" / "inlined.cu", work.path)
    disassembler = folder / "nvdisasm"
    disassembler.write_text(f"#!/bin/sh\nexec cat '{FIXTURES}/gpu/inlined.sass'\n")
    disassembler.chmod(0o755)
    return {
        "WARPLINE_CUPTI": str(folder / "libcupti.so.13"),
        "LD_LIBRARY_PATH": str(folder),
        "PATH": f"{folder}:{os.environ['PATH']}",
        "STAND_IN_SAMPLES": SAMPLES,
    }


@pytest.fixture
def play(work, machine):
    def run(tape, *flags, **env):
        env = {**machine, "TAPE": str(tape.save(work.path / "tape")), **env}
        recording = work.record(PLAYER, flags=flags, env=env)
        assert recording.result.stdout == "played\n"
        return recording

    return run


def program(*symbols, cubins=(CUBIN,), linger=0):
    tape = Tape()
    tape.device(0, "GPU")
    tape.add(tapes.CONTEXT)
    for cubin in cubins:
        tape.add(tapes.MODULE, cubin)
    for symbol in symbols:
        launch(tape, symbol)
    tape.sync()
    tape.sync(duration=linger)
    return tape


def launch(tape, symbol):
    correlation = tape.call("cuLaunchKernel", tape.text(symbol), 0, 0, 0, 0, 0)
    tape.kernel(correlation, tape.now, 2 * US, name=symbol)
    tape.now += 5 * US


def reasons(recording):
    sql = "select subject, reason from notes where kind = 'not_measured'"
    return {
        (subject, reason)
        for subject, reason in rows(recording, sql)
        if "GPU" in subject or "kernel" in subject or "__" in subject
    }


def costs(recording):
    sql = "select function, address, metric, value, line, inlined from costs order by address"
    return [tuple(row) for row in rows(recording, sql)]


def replays(recording):
    sql = "select name, replayed from kernels order by start_ns"
    return [tuple(row) for row in rows(recording, sql)]


def instructions(recording, function="norms"):
    sql = f"select address, mnemonic, operands, line from instructions where function='{function}'"
    return {address: tuple(rest) for address, *rest in rows(recording, sql)}


def test_samples_land_on_inlined_lines(play):
    recording = play(program(NORMS), "--gpu=sample")
    assert costs(recording) == [
        ("norms", LOAD, "stall.long_scoreboard", 7, 11, "sum_squares"),
        ("norms", SQUARE, "stall.long_scoreboard", 90, 6, "square"),
    ]
    listing = instructions(recording)
    assert listing[LOAD] == ("LDG.E", "R4, desc[UR6][R2.64+0x4]", 11)
    assert listing[0x130] == ("@!P0 BRA", "0x90", 17)
    assert max(listing) == 0x150
    assert not instructions(recording, "speak")
    assert "return value * value;" in recording.read("annotate", "norms")
    assert not reasons(recording)


def test_no_source_is_kept_on_request(play):
    recording = play(program(NORMS), "--gpu=sample", "--no-source")
    assert costs(recording)
    assert "value * value" not in recording.read("annotate", "norms")


def test_lines_survive_a_failing_nvdisasm(play, work):
    (work.path / "machine" / "nvdisasm").write_text("#!/bin/sh\nexit 3\n")
    recording = play(program(NORMS), "--gpu=sample")
    assert [row[4] for row in costs(recording)] == [11, 6]
    [(subject, reason)] = reasons(recording)
    assert subject == "GPU instructions" and "exited with 3" in reason


def test_dropped_samples_are_counted(play):
    recording = play(program(NORMS), "--gpu=sample", STAND_IN_DROPS="1")
    assert recording.value("select sum(count) from losses where what like 'samples in GPU%'") == 10


@pytest.mark.parametrize("is_same", [True, False])
def test_two_cubins_with_one_symbol(play, is_same):
    other = bytearray(CUBIN + bytes(8))
    if not is_same:
        other[NORMS_CODE + LOAD] ^= 1
    samples = f"{SAMPLES} {NORMS} {LOAD} 50 {len(other)}"
    tape = program(NORMS, cubins=(CUBIN, bytes(other), CUBIN))
    recording = play(tape, "--gpu=sample", STAND_IN_SAMPLES=samples)
    assert [row[3] for row in costs(recording)] == [57 if is_same else 7, 90]
    assert any("several versions" in reason for _, reason in reasons(recording)) != is_same


def test_damaged_cubins_cost_only_their_lines(play):
    generator = random.Random(1)
    cubins = []
    for padding in range(1, 120):
        cubin = bytearray(CUBIN + bytes(padding))
        cubin = cubin.replace(b"norms", b"n%04d" % padding)
        for _ in range(40):
            cubin[generator.randrange(4, len(CUBIN))] = generator.randrange(256)
        cubins.append(bytes(cubin))
    symbols = [NORMS.replace("norms", f"n{padding:04}") for padding in range(1, 120)]
    recording = play(program(NORMS, *symbols, cubins=(CUBIN, *cubins)), "--gpu=sample")
    assert [row[4] for row in costs(recording)] == [11, 6]
    assert recording.value("select count(*) from kernels") == 120


@pytest.mark.parametrize(
    "mode, subject",
    [
        ("sample", "stall reasons in GPU kernels"),
        ("metrics", "GPU throughput over time"),
        ("counters", "GPU hardware counters"),
    ],
)
def test_the_trace_survives_without_permission(play, mode, subject):
    recording = play(program(NORMS, NORMS, SPEAK), f"--gpu={mode}", STAND_IN_DENIED="1")
    assert replays(recording) == [("norms", 0), ("norms", 0), ("speak", 0)]
    assert reasons(recording) == {
        (subject, "the driver lets only administrators use the GPU's counters")
    }
    assert "NVreg_RestrictProfilingToAdminUsers=0" in recording.read("report")
    assert bool(instructions(recording)) == (mode != "metrics")
    assert recording.value("select number from facts where key = 'gpu.0.multiprocessors'") == 132
    assert not costs(recording) and not losses(recording)


def test_throughput_and_sensors_are_tracks(play):
    recording = play(program(NORMS, linger=400 * MS), "--gpu=metrics")
    tracks = {}
    sql = "select name, unit, value, time_ns from counters where device = 0 order by time_ns"
    for name, unit, *rest in rows(recording, sql):
        tracks.setdefault((name, unit), []).append(rest)
    active = tracks.pop(("SMs active", "%"))
    assert [value for value, _ in active] == [51, 52, 53]
    assert active[2][1] - active[1][1] == pytest.approx(5 * MS, rel=0.5)
    assert {key: [value for value, _ in row] for key, row in tracks.items() if key[1] != "%"} == {
        ("memory in use", "bytes"): [5 << 30],
        ("SM clock", "MHz"): [1980],
        ("memory clock", "MHz"): [2619],
        ("power", "mW"): [350000],
        ("temperature", "C"): [61],
        ("throttling", "reasons"): [4],
    }


def test_the_first_launch_is_replayed(play):
    metrics = "lts__t_requests.sum,lts__t_requests.avg,smsp__sass_inst_executed.sum"
    recording = play(program(NORMS, NORMS), "--metric", metrics)
    assert replays(recording) == [("norms", PASSES + 1), ("norms", 0)]
    counters = dict(rows(recording, "select metric, value from kernel_counters"))
    assert counters["lts__t_requests.sum"] == 19
    assert counters["lts__t_requests.avg"] == 19.25
    assert counters["l1tex__t_sector_hit_rate.pct"] == 28.25
    assert counters["smsp__sass_inst_executed.sum"] == 7 + 90
    assert [row[2:4] for row in costs(recording)] == [
        ("warp_instructions", 7),
        ("warp_instructions", 90),
    ]
    assert not reasons(recording) and not losses(recording)


@pytest.mark.parametrize(
    "flags, replayed",
    [
        (["--launches=2"], [1, 1, 0, 1]),
        (["--kernel=orm"], [1, 0, 0, 0]),
        (["--kernel=n?r*s"], [1, 0, 0, 0]),
        (["--kernel=scale<float>"], [0, 0, 0, 1]),
        ([f"--kernel={NORMS}"], [1, 0, 0, 0]),
    ],
)
def test_launches_are_chosen(play, flags, replayed):
    recording = play(program(NORMS, NORMS, NORMS, "_Z5scaleIfEvPT_"), "--gpu=counters", *flags)
    assert [int(runs > 0) for _, runs in replays(recording)] == replayed
    assert not recording.result.stderr


@pytest.mark.parametrize("pattern", ["nroms", "const"])
def test_a_pattern_without_a_match_gets_the_nearest_names(play, pattern):
    recording = play(program(NORMS), f"--kernel={pattern}")
    message = f'--kernel "{pattern}" matched no launch of a kernel; nearest: norms'
    assert message in recording.result.stderr
    assert reasons(recording) == {("GPU hardware counters", message)}


def test_kernels_that_a_replay_would_harm_are_skipped(play):
    tape = program(SPEAK, "ncclDevKernel_AllReduce", "ncclDevKernel_Broadcast")
    tape.call("cuStreamBeginCapture_v2", 5)
    tape.call("cuLaunchKernel", tape.text(NORMS), 0, 0, 0, 0, 0, result=1)
    tape.call("cuStreamEndCapture", 5)
    launch(tape, NORMS)
    recording = play(tape, "--gpu=counters")
    assert [runs for _, runs in replays(recording)] == [0, 0, 0, PASSES + 1]
    assert {reason for _, reason in reasons(recording) if "replay" in reason} == {
        "speak calls printf, so a replay would repeat its output",
        "ncclDevKernel_AllReduce waits for other GPUs, so a replay would hang",
    }


def test_nothing_is_replayed_without_a_checkpoint(play):
    recording = play(program(NORMS), "--gpu=counters", STAND_IN_NO_ROOM="1")
    assert replays(recording) == [("norms", 0)]
    assert [subject for subject, _ in reasons(recording)] == ["GPU hardware counters"]


@pytest.mark.parametrize(
    "flags, message",
    [
        (["--gpu=sample,metrics"], "--gpu=sample and --gpu=metrics cannot run together"),
        (["--gpu=counters", "--gpu=sample"], "--gpu=counters and --gpu=sample cannot run together"),
        (["--gpu=sample", "--kernel=a"], "--kernel is for --gpu=counters, not --gpu=sample"),
        (["--gpu=samples"], "off, trace, sample, metrics or counters"),
        (["--launches=0"], "--launches"),
        (["--kernel="], "a part of a kernel's name"),
        (["--kernel=a", "--kernel=b"], "only once"),
        (["--metric=a,"], "commas between them"),
        (["--metric=" + ",".join("a" * 65)], "at most 64"),
        (["--metric=dram__bytes_raed.sum"], "nearest: dram__bytes_read.sum"),
        (["--metric=dram__bytes_read"], "nearest: dram__bytes_read.avg, dram__bytes_read.sum"),
    ],
)
def test_bad_options_are_refused_before_the_program_starts(work, machine, flags, message):
    result = work.run(WARPLINE, "record", *flags, "touch", "ran", env=machine, status=2)
    assert message in result.stderr
    assert not (work.path / "ran").exists() and not list(work.path.glob("*.wl"))


def test_doctor_checks_and_lists_counters(work, machine):
    def check(**env):
        answer = json.loads(work.run(WARPLINE, "doctor", "--json", env={**machine, **env}).stdout)
        return next(check for check in answer["checks"] if check["key"] == "gpu_counters")

    assert check()["available"]
    assert "NVreg_RestrictProfilingToAdminUsers=0" in check(STAND_IN_DENIED="1")["remedy"]
    listing = work.run(WARPLINE, "doctor", "--metrics", env=machine).stdout
    assert [line.split()[0] for line in listing.splitlines()] == [
        "dram__bytes_read",
        "lts__t_requests",
    ]
    unknown = work.run(WARPLINE, "doctor", "--metrics=H100", env=machine, status=1)
    assert "such as GA100" in unknown.stderr
