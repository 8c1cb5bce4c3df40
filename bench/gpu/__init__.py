"""The cost of CUDA tracing, beside Nsight Systems. Needs an NVIDIA GPU, nvcc and nsys."""

from typing import Iterator

from ..core import ROOT, Context, Failure, Row, need
from ..stats import interleave, mean, ratio
from . import inside, pytorch
from .tools import find_nsys, step_ms, training_command, under_nsys, under_warpline

WARM_UP_LAUNCHES = 1000  # as in launches.cu


def compare(
    measure: str, times: dict[str, list[float]], unit: str, limit: float, target: str
) -> Row:
    ours, nsys, alone = (mean(times[name]).show(unit) for name in ("warpline", "nsys", "alone"))
    factor = ratio(times["warpline"], times["nsys"])
    return Row(
        measure,
        f"{ours}; {factor.show(' times nsys', 3)}",
        f"`nsys -t cuda` {nsys}; alone {alone}",
        target,
        factor.at_most(limit),
        times,
    )


def launch(context: Context) -> Iterator[Row]:
    find_nsys()
    need("nvcc")
    context.run(
        "nvcc", "-arch=native", "-O2", "-g", ROOT / "bench/gpu/launches.cu", "-o", "launches"
    )
    count = 10_000 if context.quick else 100_000
    command, total = ["./launches", str(count)], count + WARM_UP_LAUNCHES
    sizes = []

    def ours() -> float:
        answer, recording = under_warpline(context, command)
        [row] = context.query(recording, "select count(*) as n from kernels where stack_id")
        if row["n"] != total:
            raise Failure(f"{row['n']} of {total} kernels have a stack")
        sizes.append(recording.stat().st_size / total)
        return float(answer) / 1000

    variants = {
        "alone": lambda: float(context.run(*command)) / 1000,
        "warpline": ours,
        "nsys": lambda: float(under_nsys(context, command)) / 1000,
    }
    times = interleave(variants, context.rounds(6))
    yield compare("Cost of a launch with its stack", times, " µs", 1.05, "at most 1.05 times nsys")

    answer = under_nsys(context, command, "--cudabacktrace=kernel:0")
    theirs = sum(path.stat().st_size for path in context.folder.glob("peer.*")) / total
    yield Row(
        "Bytes a launch, whole file",
        f"{mean(sizes).show('', 1)}; 1/{theirs / mean(sizes).value:.0f} of nsys",
        f"nsys with stacks {theirs:.0f}, at {float(answer) / 1000:.2f} µs a launch",
        "at most 1/20 of nsys",
        mean(sizes).at_most(theirs / 20),
        {"warpline": sizes, "nsys": theirs},
    )


def training(context: Context) -> Iterator[Row]:
    find_nsys()
    steps = 10 if context.quick else 80
    command = training_command("--warm-up=10", f"--steps={steps}")

    peaks_mb = []

    def ours() -> float:
        answer, recording = under_warpline(context, command)
        sql = "select number from facts where key = 'recorder.peak_bytes'"
        peaks_mb.append(context.query(recording, sql)[0]["number"] / 1e6)
        return step_ms(answer)

    variants = {
        "alone": lambda: step_ms(context.run(*command)),
        "warpline": ours,
        # The nsys of Nsight Compute 2025.3 does not always end after this program.
        "nsys": lambda: step_ms(under_nsys(context, command, "-s", "none", waits=False)),
    }
    times = interleave(variants, context.rounds(3))
    yield compare("A PyTorch training step", times, " ms", 1, "no slower than under nsys")
    peak = mean(peaks_mb)
    yield Row(
        "Recorder's memory, PyTorch", peak.show(" MB", 0), "", "under 200 MB", peak.at_most(200)
    )


BENCHMARKS = {
    "launch": launch,
    "training": training,
    "torch-stacks": pytorch.stacks,
    **inside.BENCHMARKS,
}
