"""What each sampler costs python3 and xz at its default rate."""

import sys
from typing import Callable, Iterator

from ..core import ROOT, Command, Context, Row
from ..stats import difference, interleave, ratio
from .overhead import SLOWDOWN_LIMIT, as_percent
from .tools import helper, timed
from .workloads import workload

# Calls spin.c's main() under 20 Python frames.
PYTHON_SPIN = """
import ctypes, sys
def descend(depth):
    if depth:
        return descend(depth - 1)
    ctypes.CDLL("./spin.so").main(3, (ctypes.c_char_p * 3)(b"", *map(str.encode, sys.argv[1:])))
descend(20)
"""


def under_each_sampler(
    context: Context, run: Callable[[Command], float], rounds: int
) -> dict[str, list[float]]:
    record: Command = [context.warpline, "record", "-o", "samplers.wl"]
    deny = context.folder / "deny_perf"
    if not deny.exists():
        context.run("gcc", "-D_GNU_SOURCE", ROOT / "tests/e2e/deny_perf.c", "-o", deny)
    variants = {
        "alone": lambda: run([]),
        "the default": lambda: run([*record, "--"]),
        "`--sampler=agent`": lambda: run([*record, "--sampler=agent", "--"]),
        "perf_event denied": lambda: run([deny, *record, "--"]),
    }
    return interleave(variants, context.rounds(rounds))


def pauses(context: Context, name: str, program: Command) -> Iterator[Row]:
    def paused_percent(tool: Command) -> float:
        output = context.run(*tool, *program, "1", "200" if context.quick else "700")
        paused_ns, watched_ns = map(int, output.split())
        return 100 * paused_ns / watched_ns

    runs = under_each_sampler(context, paused_percent, 6)
    for sampler in list(runs)[1:]:
        paused = difference(runs[sampler], runs["alone"])
        met = paused.at_most(100 * SLOWDOWN_LIMIT)
        yield Row(f"Time paused, {name}, {sampler}", paused.show("%"), "", "at most 2%", met, runs)


def slowdowns(context: Context, name: str) -> Iterator[Row]:
    program = workload(context, name)
    runs = under_each_sampler(context, lambda tool: timed(context, tool, program).program_s, 4)
    for sampler in list(runs)[1:]:
        factor = ratio(runs[sampler], runs["alone"])
        met = factor.at_most(1 + SLOWDOWN_LIMIT)
        yield Row(f"Slowdown, {name}, {sampler}", as_percent(factor), "", "at most 2%", met, runs)


def samplers(context: Context) -> Iterator[Row]:
    yield from pauses(context, "C", [helper(context, "spin")])
    flags: Command = ["-O2", "-D_GNU_SOURCE", "-shared", "-fPIC", "-I", ROOT / "src"]
    context.run("gcc", *flags, ROOT / "bench/cpu/spin.c", "-o", "spin.so")
    yield from pauses(context, "Python", [sys.executable, "-I", "-c", PYTHON_SPIN])
    for name in "python3", "xz":
        yield from slowdowns(context, name)
