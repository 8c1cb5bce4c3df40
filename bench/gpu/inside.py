"""The cost of --gpu=sample and --gpu=counters, beside Nsight Systems and Nsight Compute."""

import json
import os
import signal
import subprocess
import time
from typing import Callable, Iterator

from ..core import ROOT, Command, Context, Failure, Row, Skip, need
from ..stats import interleave, mean, ratio
from .tools import find_nsys, need_gpu, training_command, under_nsys, under_warpline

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


def seconds_within(context: Context, command: Command, limit_s: float) -> float | None:
    """None if the command had to be stopped at the limit."""
    start = time.monotonic()
    with (context.folder / "peer.log").open("w+") as log:
        process = subprocess.Popen(
            command, cwd=context.folder, stdout=log, stderr=log, start_new_session=True
        )
        try:
            if process.wait(limit_s):
                log.seek(0)
                raise Failure(f"{command[0]} failed: {log.read()[-2000:]}")
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return None
    return time.monotonic() - start


def compare_answers(context: Context, mode: str, subject: str, command: Command) -> Row:
    """Nsight Compute runs once, and only until the target is met: it can take many minutes."""
    need("ncu")
    recording = context.folder / "answer.wl"

    def answer() -> None:
        context.run(context.warpline, "record", f"--gpu={mode}", "-o", recording, "--", *command)
        sql = "select name from kernels group by 1 order by sum(end_ns - start_ns) desc limit 1"
        [hottest] = context.query(recording, sql)
        listing = context.run(context.warpline, "annotate", "--json", recording, hottest["name"])
        if not any(row["share"] for row in json.loads(listing)["instructions"]):
            raise Failure(f"--gpu={mode} measured no instruction")

    alone = min(seconds(lambda: context.run(*command)) for _ in range(2))
    ncu = ["ncu", "--set", "full", "--clock-control", "none", "-f", "-o", "peer"]
    launches, share = "every launch", 20
    if mode == "counters":
        launches, share = "one launch of each kernel", 3
        # By default, all instances of a template would count as one kernel.
        ncu += ["--kernel-name-base", "mangled", "--kernel-id", ":::1"]
    ours = [seconds(answer) for _ in range(2)]
    limit_s = 1.05 * share * max(ours)
    theirs = seconds_within(context, [*ncu, *command], limit_s)
    measured = (context.folder / "peer.log").read_text().count("==PROF== Profiling")
    [ran] = context.query(recording, "select count(*) n, sum(replayed > 0) again from kernels")
    return Row(
        f"From start to annotated lines, {subject}, `--gpu={mode}`",
        f"{min(ours):.1f} and {max(ours):.1f} s for {ran['again'] or ran['n']} launches, "
        f"alone {alone:.1f}; "
        f"{'' if theirs else 'under '}1/{(theirs or limit_s) / max(ours):.1f} of ncu",
        f"`ncu --set full` on {launches} "
        f"{'' if theirs else 'was stopped at '}{theirs or limit_s:.1f} s, after {measured}",
        f"at most 1/{share} of ncu",
        not theirs or max(ours) <= theirs / share,
        {"alone": alone, "warpline": ours, "ncu": theirs},
    )


def tutorial(context: Context) -> Iterator[Row]:
    build(context, "examples/edges.cu", "edges")
    for mode in "sample", "counters":
        yield compare_answers(context, mode, "the tutorial", ["./edges"])


def train(context: Context, mode: str) -> Iterator[Row]:
    need_gpu()
    layers = "--layers=1" if context.quick else "--layers=6"
    script = training_command("--warm-up=0", "--steps=1", layers)
    yield compare_answers(context, mode, "a PyTorch step", script)


def step(context: Context) -> Iterator[Row]:
    return train(context, "sample")


def replay(context: Context) -> Iterator[Row]:
    return train(context, "counters")


BENCHMARKS = {"sampling": sampling, "tutorial": tutorial, "step": step, "replay": replay}
