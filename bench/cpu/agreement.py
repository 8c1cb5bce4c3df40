"""Whether Warpline and perf, watching the same run, find the same hot functions.

A function is identified by its module and by the range that readelf finds for it in the unwind
tables. That serves stripped code, and symbols that have several names.
"""

import bisect
import math
import re
from collections import defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator

from ..core import Command, Context, Failure, Row, need
from .tools import perf_record, warpline_record
from .workloads import NAMES, workload

TOP = 10
# Shares no factor with Warpline's rate, so that the two timers do not fall in step.
PERF_RATE_HZ = 1709
PERF_LINE = re.compile(r"\s*\S+%\s+(\d+)\s+(/.*?)\s+0x([0-9a-f]+)\s+\S\s+\[\.\] (.*?)(?:  .*| ?)")

Key = tuple[str, int]  # a module's file name, and where a function starts in it


class Module:
    def __init__(self, context: Context, path: str):
        headers = context.run("readelf", "--wide", "--segments", path)
        loads = re.findall(r"LOAD\s+(\S+) (\S+) \S+ (\S+)", headers)
        self.segments = [[int(number, 16) for number in load] for load in loads]
        frames = context.run("readelf", "--debug-dump=frames,no-follow-links", path)
        ranges = re.findall(r"FDE .* pc=(\w+)\.\.(\w+)", frames)
        self.ranges = sorted((int(start, 16), int(end, 16)) for start, end in ranges)

    def vaddr(self, file_offset: int) -> int:
        for offset, vaddr, size_bytes in self.segments:
            if offset <= file_offset < offset + size_bytes:
                return file_offset - offset + vaddr
        raise Failure(f"perf gave the offset {file_offset:#x}, which is in no segment")

    def function_start(self, vaddr: int) -> int:
        index = bisect.bisect(self.ranges, (vaddr, math.inf)) - 1
        return self.ranges[index][0] if index >= 0 and vaddr < self.ranges[index][1] else vaddr


@dataclass
class Function:
    name: str = ""
    samples: float = 0


Profile = dict[Key, Function]


def perf_profile(context: Context, data: Path, command: str, modules: dict[str, Module]) -> Profile:
    """Fills `modules` with those that were sampled."""
    # Unless it sorts by command, perf drops a whole function that the recorder hit first.
    options = ["--stdio", "--no-children", "--verbose", "-n", "--sort", "dso,symbol,comm"]
    text = context.run("perf", "report", "-i", data, "--comms", command, *options)
    profile: Profile = defaultdict(Function)
    for match in filter(None, map(PERF_LINE.fullmatch, text.splitlines())):
        samples, path, offset, name = match.groups()
        file = Path(path).name
        if file not in modules:
            modules[file] = Module(context, path)
        function = profile[file, modules[file].function_start(modules[file].vaddr(int(offset, 16)))]
        function.samples += int(samples)
        if not name.startswith("0x"):
            function.name = name
    return profile


def warpline_profile(context: Context, recording: Path, modules: dict[str, Module]) -> Profile:
    sql = """select function, module, address from frames where not inlined
             group by function, module, address order by count(*)"""
    commonest_address = {
        (row["function"], Path(row["module"] or "").name): row["address"]
        for row in context.query(recording, sql)
    }
    report = context.report(recording, "--no-inline", "--limit", "100000")
    period_ns = report["cpu"]["cpu_ns"] / report["cpu"]["samples"]
    profile: Profile = defaultdict(Function)
    for entry in report["functions"]:
        file = Path(entry["module"] or "").name
        if entry["self_ns"] and file and not file.startswith("["):
            address = commonest_address[entry["name"], file]
            start = modules[file].function_start(address) if file in modules else address
            profile[file, start].name = entry["name"]
            profile[file, start].samples += entry["self_ns"] / period_ns
    return profile


@dataclass
class Comparison:
    module: str
    name: str
    perf_name: str  # empty where the code is stripped
    share: float  # of the samples in user code
    perf_share: float
    tolerance: float

    @property
    def gap(self) -> float:
        return abs(self.share - self.perf_share)

    @property
    def agrees(self) -> bool:
        return self.gap <= self.tolerance


def compare(ours: Profile, theirs: Profile) -> list[Comparison]:
    """Of the functions that either ranks at the top, from perf's hottest down."""
    totals = [sum(function.samples for function in side.values()) for side in (ours, theirs)]
    if not all(totals):
        raise Failure(f"Warpline has {totals[0]:.0f} samples in user code, and perf {totals[1]}")
    keys = {
        key
        for side in (ours, theirs)
        for key in sorted(side, key=lambda key: -side[key].samples)[:TOP]
    }
    comparisons = []
    for key in keys:
        a, b = ours.get(key, Function()), theirs.get(key, Function())
        pooled = (a.samples + b.samples) / sum(totals)
        error = math.sqrt(pooled * (1 - pooled) * (1 / totals[0] + 1 / totals[1]))
        shares = a.samples / totals[0], b.samples / totals[1]
        comparisons.append(Comparison(key[0], a.name, b.name, *shares, 4 * error))
    return sorted(comparisons, key=lambda comparison: -comparison.perf_share)


def compare_on(context: Context, program: Command) -> list[Comparison]:
    need("readelf")
    data, recording = context.folder / "both.data", context.folder / "both.wl"
    perf = perf_record(context, data, rate_hz=PERF_RATE_HZ)
    context.run(*perf, *warpline_record(context, recording), *program)
    modules: dict[str, Module] = {}
    theirs = perf_profile(context, data, Path(program[0]).name[:15], modules)
    return compare(warpline_profile(context, recording, modules), theirs)


def agreement(context: Context) -> Iterator[Row]:
    for name in NAMES:
        top = compare_on(context, workload(context, name))
        hottest = top[0]
        yield Row(
            f"Top functions, {name}",
            f"`{hottest.name}` {hottest.share:.1%}; {sum(f.agrees for f in top)} of {len(top)} "
            f"agree, at most {100 * max(f.gap for f in top):.1f} points apart",
            f"`{hottest.perf_name or hottest.module}` {hottest.perf_share:.1%}",
            "all within sampling error",
            all(function.agrees for function in top),
            {"functions": [asdict(function) for function in top]},
        )
