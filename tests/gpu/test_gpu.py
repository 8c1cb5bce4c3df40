"""Runs real CUDA programs on a real GPU. WARPLINE_BUILD may name an unpacked dist tarball.

With KEEP_RECORDINGS naming a folder, each recording is copied there.
"""

import functools
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("e2e", "gpu")]

import checks
from harness import ROOT, Workspace, need

TRAIN = [sys.executable, ROOT / "tests" / "gpu" / "train.py"]


@functools.cache
def has_gpu():
    if not shutil.which("nvidia-smi"):
        return False
    return "GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout


# They time the GPU or hold its counters, which only one process can.
pytestmark = [
    pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU"),
    pytest.mark.alone,
]
needs_torch = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="PyTorch is not installed"
)


@pytest.fixture(scope="module")
def gpu():
    """A workspace that holds the programs."""
    need("nvcc")
    builds = {
        "scenes": ["tests/gpu/scenes.cu", "-lineinfo"],
        "edges": ["examples/edges.cu", "-lineinfo"],
        "edges-debug": ["examples/edges.cu", "-G"],
    }
    with Workspace() as work, ThreadPoolExecutor() as pool:

        def build(name):
            source, flag = builds[name]
            work.run("nvcc", "-arch=native", "-O2", "-g", flag, ROOT / source, "-o", name)

        list(pool.map(build, builds))
        yield work


@pytest.fixture
def record(gpu, request):
    def run(*command, **options):
        recording = gpu.record(*command, timeout=40, **options)
        if folder := os.environ.get("KEEP_RECORDINGS"):
            shutil.copy(recording.path, f"{folder}/{request.node.name}.wl")
        return recording

    return run


@pytest.mark.parametrize("program", ["edges", "edges-debug"])
def test_convolution(record, program):
    recording = record(f"./{program}")
    assert recording.result.stdout == "4096 x 4096 pixels, 12 passes, 0 wrong\n"
    checks.check_edges(recording)
    checks.check_page(recording)


def test_convolution_reads_and_writes_pgm(gpu):
    (gpu.path / "step.pgm").write_bytes(b"P5\n# a step\n4 2\n255\n" + bytes([0, 0, 9, 9] * 2))
    gpu.run("./edges", "step.pgm", "out.pgm")
    assert (gpu.path / "out.pgm").read_bytes() == b"P5\n4 2\n255\n" + bytes([0, 255, 255, 0] * 2)


@pytest.mark.parametrize("scene", ["streams", "graph", "conditional", "managed", "workers"])
def test_scene(record, scene):
    recording = record("./scenes", scene)
    getattr(checks, f"check_{scene}")(recording)
    assert recording.share(scene, metric="gpu") > 0.9 or scene == "managed"
    checks.check_page(recording)


def test_stacks_end_in_the_entry_point_and_ranges_precede_cuda(record):
    recording = record("./scenes", "streams")
    leaves = "select name, function from calls join frames using (stack_id) where depth = 0"
    for name, function in checks.rows(recording, f"{leaves} and kind in ('transfer', 'sync')"):
        assert name == function
    first_call = recording.value("select min(start_ns) from calls")
    assert recording.value("select start_ns from ranges where name = 'before CUDA'") < first_call


def test_durations_agree_with_cuda_events(record):
    recording = record("./scenes", "timed")
    checks.check_whole(recording)
    ours = recording.value("select sum(end_ns - start_ns) from kernels where grid_x = 2")
    print(f"ours {ours} ns, events {recording.result.stdout}")
    assert ours == pytest.approx(int(recording.result.stdout), rel=0.03)


@pytest.mark.parametrize(
    "scene, counts",
    [
        ("threads", {"tick": 20000}),
        ("forks", {"tick": 110, "spin": 10}),
        ("idle", {"tick": 300}),
        ("reset", {"tick": 200}),
    ],
)
def test_counts_are_exact(record, scene, counts):
    recording = record("./scenes", scene)
    assert checks.kernel_counts(recording) == counts
    checks.check_whole(recording)


@pytest.mark.parametrize(
    "way, statuses, ticks, lost",
    [
        ("_exit", [7], 100, 0),
        ("exec", [7], 200, 0),
        ("kill", [-signal.SIGKILL, 128 + signal.SIGKILL], 100, 0),
        ("crash", [-signal.SIGSEGV, 128 + signal.SIGSEGV], 100, 0),
        ("kill_busy", [-signal.SIGKILL, 128 + signal.SIGKILL], 100, 1),
        ("exit_busy", [0], 100, 1),
    ],
)
def test_work_survives_a_sudden_end(record, way, statuses, ticks, lost):
    recording = record("./scenes", "end_by", way, status=None)
    assert recording.result.returncode in statuses
    assert checks.kernel_counts(recording) == {"tick": ticks}
    assert sum(count for *_, count in checks.losses(recording)) == lost
    checks.check_launches(recording)


@pytest.mark.parametrize("scene", ["streams", "graph", "managed"])
def test_another_cupti(record, scene):
    library = os.environ.get("OTHER_CUPTI") or pytest.skip("OTHER_CUPTI names no second libcupti")
    getattr(checks, f"check_{scene}")(record("./scenes", scene, env={"WARPLINE_CUPTI": library}))


@needs_torch
def test_short_training(record):
    recording = record(*TRAIN, "--layers=1", "--warm-up=1", "--steps=3")
    checks.check_training(recording, 3)
    checks.check_page(recording)


@needs_torch
def test_kernels_show_under_the_python_lines_that_launched_them(record):
    recording = record(*TRAIN, "--layers=1", "--warm-up=1", "--steps=3")
    lines = TRAIN[1].read_text().splitlines()
    places = [kernel["launched_from"] for kernel in recording.report()["kernels"]]
    texts = {lines[place["line"] - 1].strip() for place in places if place["function"] == "step"}
    assert {"model(batch).square().mean().backward()", "optimizer.step()"} <= texts
    assert recording.share("step", "TransformerEncoderLayer.forward", metric="gpu") > 0.1


@needs_torch
def test_training_agrees_with_torch_profiler(gpu, record):
    command = [*TRAIN, "--width=1024", "--layers=2", "--batch=64", "--steps=5"]
    recording = record(*command)
    checks.check_training(recording, 5)
    theirs = json.loads(gpu.run(*command, "--profile").stdout)["kernels"].values()
    ours = checks.step_durations(recording)
    count, total = sum(row[1] for row in ours), sum(row[2] for row in ours)
    print(f"ours {count}, {total} ns; theirs {sum(map(len, theirs))}, {sum(map(sum, theirs))} ns")
    assert count == sum(map(len, theirs))
    assert total == pytest.approx(sum(map(sum, theirs)), rel=0.03)


@needs_torch
def test_torch_profiler_started_later_takes_nothing(record):
    recording = record(*TRAIN, "--layers=1", "--steps=2", "--profile")
    checks.check_training(recording, 2)


@needs_torch
def test_torch_profiler_started_first_is_named(record):
    program = "with torch.profiler.profile(): print(torch.ones(3, device='cuda').sum().item())"
    recording = record(sys.executable, "-c", f"import torch\n{program}")
    assert recording.result.stdout == "3.0\n"
    refused = "another profiler" in checks.notes(recording)
    assert refused != bool(checks.kernel_counts(recording))


def test_the_profiler_calls_pause_the_recording(gpu):
    gpu.run("nvcc", "-arch=native", ROOT / "tests/gpu/programs/pauses.cu", "-o", "pauses")
    for flags, expected in (
        (["--start-paused"], {"inside": 5}),
        ([], {"before": 3, "inside": 5}),
        (["--ignore-pauses"], {"before": 3, "inside": 5, "after": 7}),
    ):
        report = gpu.record("./pauses", flags=flags).report()
        assert {row["name"]: row["count"] for row in report["kernels"]} == expected
        assert report["lost_events"] == 0
