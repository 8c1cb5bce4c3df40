"""What sampling costs the program while it runs."""

from dataclasses import asdict
from typing import Callable, Iterator, TypeVar

from ..core import Command, Context, Row
from ..stats import Estimate, all_met, difference, interleave, mean, ratio
from .tools import DWARF, RATE_HZ, helper, perf_record, timed, warpline_record
from .workloads import NAMES, workload

T = TypeVar("T")

SLOWDOWN_LIMIT = 0.02


def under_each_tool(
    context: Context, run: Callable[[Command], T], rounds: int
) -> dict[str, list[T]]:
    output = context.folder / "overhead.out"
    variants = {
        "alone": lambda: run([]),
        "warpline": lambda: run(warpline_record(context, output)),
        "perf": lambda: run(perf_record(context, output, *DWARF)),
    }
    return interleave(variants, context.rounds(rounds))


def as_percent(factor: Estimate) -> str:
    return factor.map(lambda value: 100 * (value - 1)).show("%", 1)


def slowdown_row(name: str, seconds: dict[str, list[float]]) -> Row:
    ours = ratio(seconds["warpline"], seconds["alone"])
    against_perf = ratio(seconds["warpline"], seconds["perf"])
    return Row(
        f"Slowdown, {name}",
        as_percent(ours),
        as_percent(ratio(seconds["perf"], seconds["alone"])),
        "at most 2%, and perf's",
        all_met(ours.at_most(1 + SLOWDOWN_LIMIT), against_perf.at_most(1)),
        seconds,
    )


def slowdown(context: Context) -> Iterator[Row]:
    pooled: dict[str, list[float]] = {}
    for name in NAMES:
        program = workload(context, name)
        runs = under_each_tool(context, lambda tool: timed(context, tool, program), 5)
        seconds = {tool: [run.program_s for run in runs[tool]] for tool in runs}
        for tool, values in seconds.items():
            pooled.setdefault(tool, []).extend(values)
        yield slowdown_row(name, seconds)

        ours, theirs = (
            mean([1000 * run.tool_cpu_s for run in runs[tool]]).show(" ms", 0)
            for tool in ("warpline", "perf")
        )
        raw = {tool: [asdict(run) for run in runs[tool]] for tool in runs}
        yield Row(f"Recorder's CPU time, {name}", ours, theirs, raw=raw)
    yield slowdown_row("all four", pooled)


def pause(context: Context) -> Iterator[Row]:
    spin = helper(context, "spin")
    limit_us = SLOWDOWN_LIMIT * 1e6 / RATE_HZ
    for stack_kb in (1, 128):

        def paused_us(tool: Command) -> float:
            output = context.run(*tool, spin, str(stack_kb), "200" if context.quick else "500")
            paused_ns, watched_ns = map(int, output.split())
            return paused_ns / watched_ns * 1e6 / RATE_HZ

        runs = under_each_tool(context, paused_us, 8)
        ours = difference(runs["warpline"], runs["alone"])
        against_perf = difference(runs["warpline"], runs["perf"])
        yield Row(
            f"Pause a sample, {stack_kb} KB of stack",
            ours.show(" µs", 1),
            difference(runs["perf"], runs["alone"]).show(" µs", 1),
            f"at most {limit_us:.0f} µs (2%), and perf's",
            all_met(ours.at_most(limit_us), against_perf.at_most(0)),
            runs,
        )
