"""The cost of --gpu=sample and --gpu=counters, beside Nsight Systems and Nsight Compute."""

import importlib.util
import sys
import time
from typing import Callable, Iterator

from ..core import ROOT, Command, Context, Failure, Row, Skip, need
from ..stats import interleave, mean, ratio
from .tools import find_nsys, need_gpu, under_nsys, under_warpline

KERNELS = ("a copy", "arithmetic", "262,144 short blocks")  # as busy.cu prints them


def build(context: Context, source: str, name: str) -> None:
    need_gpu()
    need("nvcc")
    context.run("nvcc", "-arch=native", "-O2", "-g", "-lineinfo", ROOT / source, "-o", name)


def sampled(context: Context, command: Command) -> str:
    answer, recording = under_warpline(context, command, "--gpu=sample")
    if not context.query(recording, "select * from facts where key = 'gpu.sample_cycles'"):
        raise Skip("this user may not sample the GPU")
    return answer


def sampling(context: Context) -> Iterator[Row]:
    build(context, "bench/gpu/busy.cu", "busy")
    variants = {
        "alone": lambda: context.run("./busy"),
        "traced": lambda: under_warpline(context, ["./busy"])[0],
        "sampled": lambda: sampled(context, ["./busy"]),
    }
    answers = interleave(variants, context.rounds(3))
    for column, kernel in enumerate(KERNELS):
        times = {name: [float(line.split()[column]) for line in answers[name]] for name in answers}
        factor = ratio(times["sampled"], times["alone"])
        yield Row(
            f"A sampled kernel: {kernel}",
            factor.show(" times as long", 3),
            f"alone {mean(times['alone']).show(' µs', 1)}; "
            f"only traced {ratio(times['traced'], times['alone']).show(' times', 3)}",
            "at most 2% slower",
            factor.at_most(1.02),
            times,
        )

    find_nsys()
    build(context, "bench/gpu/launches.cu", "launches")
    command = ["./launches", "10000" if context.quick else "100000"]
    launchers = {
        "warpline": lambda: float(sampled(context, command)) / 1000,
        "nsys": lambda: float(under_nsys(context, command)) / 1000,
    }
    times = interleave(launchers, context.rounds(3))
    factor = ratio(times["warpline"], times["nsys"])
    yield Row(
        "Cost of a launch while sampling",
        f"{mean(times['warpline']).show(' µs')}; {factor.show(' times nsys', 3)}",
        f"`nsys -t cuda` {mean(times['nsys']).show(' µs')}",
        "at most 1.15 times nsys",
        factor.at_most(1.15),
        times,
    )


def seconds(action: Callable[[], object]) -> float:
    start = time.monotonic()
    action()
    return time.monotonic() - start


def compare_answers(context: Context, subject: str, command: Command) -> Iterator[Row]:
    """Nsight Compute runs once: it takes long, and varies little."""
    need("ncu")
    recording = context.folder / "answer.wl"

    def answer(mode: str) -> None:
        context.run(context.warpline, "record", f"--gpu={mode}", "-o", recording, "--", *command)
        sql = "select function from costs group by 1 order by sum(value) desc limit 1"
        if not (hottest := context.query(recording, sql)):
            raise Failure(f"--gpu={mode} measured no instruction")
        context.run(context.warpline, "annotate", recording, hottest[0]["function"])

    ncu = ["ncu", "--set", "full", "--clock-control", "none", "-f", "-o", "peer"]
    cases: list[tuple[str, str, list[str], int]] = [
        ("sample", "every launch", [], 20),
        ("counters", "one launch of each kernel", ["--kernel-id", ":::1"], 3),
    ]
    for mode, launches, options, share in cases:
        ours = [seconds(lambda: answer(mode)) for _ in range(2)]
        theirs = seconds(lambda: context.run(*ncu, *options, *command))
        yield Row(
            f"From start to annotated lines, {subject}, `--gpu={mode}`",
            f"{max(ours):.1f} s; 1/{theirs / max(ours):.1f} of ncu",
            f"`ncu --set full` on {launches} {theirs:.1f} s",
            f"at most 1/{share} of ncu",
            max(ours) <= theirs / share,
            {"warpline": ours, "ncu": theirs},
        )


def tutorial(context: Context) -> Iterator[Row]:
    build(context, "examples/edges.cu", "edges")
    yield from compare_answers(context, "the tutorial", ["./edges"])


def step(context: Context) -> Iterator[Row]:
    """Nsight Compute takes minutes here."""
    need_gpu()
    if not importlib.util.find_spec("torch"):
        raise Skip("PyTorch is not installed")
    layers = "--layers=1" if context.quick else "--layers=6"
    train = [sys.executable, str(ROOT / "tests/gpu/train.py"), "--warm-up=0", "--steps=1", layers]
    yield from compare_answers(context, "a PyTorch step", train)


BENCHMARKS = {"sampling": sampling, "tutorial": tutorial, "step": step}
