"""A report from a perf.data file, beside perf's own."""

import math
import time
from pathlib import Path
from typing import Iterator

from ..core import Context, Failure, Row
from ..stats import mean, ratio
from .tools import perf_record
from .waiting import perf_report_s
from .workloads import workload

TIMES_FASTER = 3
CASES = [("python3", "dwarf"), ("python3", "fp"), ("gcc", "dwarf"), ("xz", "dwarf")]


def check_totals(context: Context, data: Path) -> None:
    periods = context.run("perf", "script", "-i", data, "-G", "-F", "event,period").splitlines()
    theirs = sum(int(line.split()[0]) for line in periods)
    ours = context.query(data, "SELECT count(*) AS n, sum(weight_ns) AS ns FROM samples")[0]
    if (ours["n"], ours["ns"]) != (len(periods), theirs):
        raise Failure(f"perf has {len(periods)} samples of {theirs} ns, and Warpline {ours}")


def row(context: Context, name: str, stacks: str) -> Row:
    data, cap_s = context.folder / f"{name}-{stacks}.data", 2 if context.quick else 15
    options = "-e", "cpu-clock", "--call-graph", stacks
    context.run(*perf_record(context, data, *options), *workload(context, name))
    check_totals(context, data)
    ours: list[float] = []
    theirs: list[float] = []
    for _ in range(context.rounds(6)):
        start_s = time.monotonic()
        context.run(context.warpline, "report", data)
        ours.append(time.monotonic() - start_s)
        if math.inf not in theirs:
            theirs.append(perf_report_s(context, data, cap_s))
    if math.inf not in theirs:
        peer, met = mean(theirs).show(" s", 3), ratio(ours, theirs).at_most(1 / TIMES_FASTER)
    else:
        # The cap bounds perf's time from below only, so it cannot show a miss.
        peer, met = f"stopped after {cap_s} s", mean(ours).at_most(cap_s / TIMES_FASTER) or None
    return Row(
        f"Report from perf.data, {name}, {stacks} stacks, {data.stat().st_size / 1e6:.1f} MB",
        mean(ours).show(" s", 3),
        peer,
        f"at most 1/{TIMES_FASTER}, same totals",
        met,
        {"warpline": ours, "perf": [min(value, cap_s) for value in theirs], "cap_s": cap_s},
    )


def perf_data(context: Context) -> Iterator[Row]:
    return (row(context, name, stacks) for name, stacks in CASES)
