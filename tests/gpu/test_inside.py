"""--gpu=sample, metrics and counters on a real GPU whose counters this user may use."""

import importlib.util
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("e2e", "gpu")]

from checks import notes, rows
from harness import ROOT, Workspace, need
from test_gpu import has_gpu

PROGRAMS = ROOT / "tests" / "gpu" / "programs"

# They time the GPU or hold its counters, which only one process can.
pytestmark = [
    pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU"),
    pytest.mark.alone,
]


@pytest.fixture(scope="module")
def gpu():
    """A workspace that holds the programs."""
    need("nvcc")
    with Workspace() as work, ThreadPoolExecutor() as pool:

        def build(name):
            source = PROGRAMS / f"{name}.cu"
            work.run("nvcc", "-arch=native", "-O2", "-lineinfo", source, "-lcublas", "-o", name)

        list(pool.map(build, ["replays", "gemm"]))
        yield work


def record_replays(gpu, *flags):
    recording = gpu.record("./replays", flags=list(flags), timeout=30)
    assert recording.result.stdout == "192 192 192 192 192\nsaid once\n32 12800\n32\n"
    assert recording.value("select count(*) from kernels") == 408
    replayed = "select name, count(*) from kernels where replayed group by 1"
    return recording, dict(rows(recording, replayed))


@pytest.mark.parametrize("mode", ["sample", "metrics"])
def test_results_never_change(gpu, mode):
    assert record_replays(gpu, f"--gpu={mode}")[1] == {}


def test_kernels_that_a_replay_would_harm_are_skipped(gpu):
    recording, replayed = record_replays(gpu, "--launches=2")
    assert replayed == {"count_in_thread<1>": 2, "count_in_thread<2>": 2, "count_in_thread<3>": 1}
    for words in "calls printf", "would hang", "wait for the CPU", "CUDA graph", "first context":
        assert words in notes(recording)


def test_every_kind_of_memory_is_restored(gpu):
    assert record_replays(gpu, "--kernel=everywhere", "--launches=2")[1] == {"count_everywhere": 2}


def test_throughput_follows_the_kernels(gpu):
    recording = gpu.record("./gemm", flags=["--gpu=metrics"], timeout=30)
    sql = "select min(start_ns), max(end_ns) from kernels where grid_x < 65536 group by name"
    _, (start_ns, end_ns) = sorted(rows(recording, sql))
    sql = "select time_ns from counters where name = 'tensor core throughput' and value > 20"
    busy = [time_ns for time_ns, in rows(recording, sql)]
    assert busy and start_ns - 1e6 < min(busy) and max(busy) < end_ns
    assert recording.value("select max(value) from counters where name = 'power'") > 10_000


@pytest.mark.skipif(
    not all(map(importlib.util.find_spec, ["torch", "triton", "cupy"])),
    reason="PyTorch, Triton or CuPy is not installed",
)
@pytest.mark.parametrize("mode", ["sample", "counters"])
def test_lines_of_triton_and_nvrtc(gpu, mode):
    script = PROGRAMS / "jit.py"
    recording = gpu.record(sys.executable, script, "double.cu", flags=[f"--gpu={mode}"], timeout=90)
    assert recording.result.stdout == "10240.0\n"
    metric = "stall.long_scoreboard" if mode == "sample" else "global_sectors"
    for kernel, text in ("triton_increment", "tl.load(places)"), ("nvrtc_double", "values[i] *= 2"):
        [(file, line)] = rows(
            recording,
            f"select file, line from costs where function = '{kernel}' and metric = '{metric}' "
            "group by 1, 2 order by sum(value) desc limit 1",
        )
        assert text in Path(file).read_text().splitlines()[line - 1]
        if shutil.which("nvdisasm"):
            assert "LDG" in recording.read("annotate", kernel)
