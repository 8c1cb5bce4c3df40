"""How long the user waits for the tool itself."""

import math
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import Iterator

from ..core import Command, Context, Failure, Row
from ..stats import all_met, interleave, mean, ratio
from .recordings import perf_recording
from .tools import perf_record, timed, warpline_record
from .workloads import NAMES, workload


def perf_report_s(context: Context, data: Path, cap_s: float) -> float:
    """Infinity if it had to be stopped."""
    start = time.monotonic()
    with subprocess.Popen(
        ["perf", "report", "-i", str(data), "--stdio", "--inline"],
        env=context.environment(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as perf:
        try:
            status = perf.wait(cap_s)
        except subprocess.TimeoutExpired:
            return math.inf
        finally:
            if perf.returncode is None:
                os.killpg(perf.pid, signal.SIGKILL)  # with the addr2line that it started
    if status:
        raise Failure(f"perf report exited with {status}")
    return time.monotonic() - start


def report_row(context: Context, name: str) -> Row:
    cap_s = 2 if context.quick else 15
    program, data = workload(context, name), perf_recording(context, name)
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(context.rounds(4)):
        ours.append(timed(context, [context.warpline], program).after_exit_s)
        if math.inf not in theirs:
            theirs.append(perf_report_s(context, data, cap_s))

    seconds = mean(ours)
    if math.inf not in theirs:
        peer, met = mean(theirs).show(" s"), ratio(ours, theirs).at_most(1 / 5)
    else:
        # The cap bounds perf's time from below only, so it cannot show a miss.
        peer, met = f"stopped after {cap_s} s", seconds.at_most(cap_s / 5) or None
    target = "at most 1/5"
    if name == "gcc":
        target, met = f"{target}, under 2 s", all_met(met, seconds.at_most(2))
    raw = {"warpline": ours, "perf": [min(value, cap_s) for value in theirs], "cap_s": cap_s}
    return Row(f"Exit to finished page, {name}", seconds.show(" s", 3), peer, target, met, raw)


def report(context: Context) -> Iterator[Row]:
    return (report_row(context, name) for name in NAMES)


def true(context: Context) -> Iterator[Row]:
    def milliseconds(tool: Command) -> float:
        start = time.monotonic()
        context.run(*tool, "true")
        return 1000 * (time.monotonic() - start)

    output = context.folder / "true.out"
    variants = {
        "warpline": lambda: milliseconds(warpline_record(context, output)),
        "perf": lambda: milliseconds(perf_record(context, output)),
    }
    runs = interleave(variants, context.rounds(10))
    yield Row(
        "Recording `true`",
        mean(runs["warpline"]).show(" ms", 1),
        mean(runs["perf"]).show(" ms", 0),
        "at most 1/10",
        ratio(runs["warpline"], runs["perf"]).at_most(1 / 10),
        runs,
    )
