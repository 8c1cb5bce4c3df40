"""`emulate` and `check`. The peers are the same algorithms in scalar C, and in Oclgrind."""

import time
from pathlib import Path
from typing import Callable, Iterator

from .. import stats
from ..core import Benchmark, Command, Context, Failure, Row, need

HERE = Path(__file__).parent
# The side of the input: beside scalar C, and beside Oclgrind.
SIDES = {"matmul": (768, 128), "convolution": (2048, 256), "reduction": (4096, 512)}


def build_kernels(context: Context) -> Path:
    need("nvcc")
    program = context.folder / "emulated-kernels"
    if not program.exists():
        context.run("nvcc", HERE / "kernels.cu", "-o", program)
    return program


def emulate(context: Context) -> Command:
    return [context.warpline, "emulate", "-o", "emulated.wl", build_kernels(context)]


def compare(
    context: Context, commands: dict[str, Command], name: str, side: int
) -> dict[str, list[float]]:
    """The seconds that each command took to compute, by its own clock."""
    sums = set()

    def timer(command: Command) -> Callable[[], float]:
        def run() -> float:
            seconds, checksum = context.run(*command, name, str(side)).split()
            sums.add(checksum)
            return float(seconds)

        return run

    variants = {label: timer(command) for label, command in commands.items()}
    times = stats.interleave(variants, context.rounds(5))
    if len(sums) > 1:
        raise Failure(f"the results of {name} differ: {sorted(sums)}")
    return times


def row(measure: str, times: dict[str, list[float]], ours: str, peer: str, most: int) -> Row:
    ratio = stats.ratio(times[ours], times[peer])
    base = stats.mean(times[peer]).show(" s", 3)
    return Row(measure, ratio.show("×"), base, f"at most {most}×", ratio.at_most(most), times)


def emulation(context: Context) -> Iterator[Row]:
    need("gcc")
    flags = "-O2", "-fno-tree-vectorize", "-fopenmp"
    context.run("gcc", *flags, HERE / "scalar.c", "-o", "scalar")
    commands: dict[str, Command] = {
        "scalar": ["./scalar"],
        "emulate": emulate(context),
        "check": [context.warpline, "check", build_kernels(context)],
    }
    for name, (side, _) in SIDES.items():
        times = compare(context, commands, name, side // 4 if context.quick else side)
        yield row(f"Emulated {name}, against scalar C", times, "emulate", "scalar", 3)
        yield row(f"Checked {name}, against emulated", times, "check", "emulate", 6)


def oclgrind(context: Context) -> Iterator[Row]:
    need("gcc", "oclgrind")
    context.run("gcc", "-O2", HERE / "opencl.c", "-o", "opencl", "-lOpenCL")
    commands: dict[str, Command] = {
        "emulate": emulate(context),
        "oclgrind": ["oclgrind", "./opencl"],
    }
    for name, (_, side) in SIDES.items():
        times = compare(context, commands, name, side // 4 if context.quick else side)
        faster = stats.ratio(times["oclgrind"], times["emulate"])
        is_slow = faster.at_most(50)
        yield Row(
            f"Emulated {name}, against Oclgrind",
            faster.show("× faster", 0),
            stats.mean(times["oclgrind"]).show(" s"),
            "at least 50×",
            None if is_slow is None else not is_slow,
            times,
        )


def start_up(context: Context) -> Iterator[Row]:
    """All of the command's time counts, as the program cannot run alone without a GPU."""
    command = emulate(context)

    def run() -> float:
        start = time.perf_counter()
        context.run(*command, "reduction", "16")
        return time.perf_counter() - start

    times = stats.interleave({"emulate": run}, context.rounds(10))
    mean = stats.mean(times["emulate"])
    measure = "Emulating a program with one small kernel, from start to end"
    yield Row(measure, mean.show(" s", 3), "", "at most 0.2 s", mean.at_most(0.2), times)


BENCHMARKS: dict[str, Benchmark] = {
    "emulation": emulation,
    "oclgrind": oclgrind,
    "emulator-start": start_up,
}
