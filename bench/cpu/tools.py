"""The command lines that are compared, and the helper programs that time them."""

import functools
import resource
import time
from dataclasses import dataclass
from pathlib import Path

from ..core import ROOT, Command, Context, Failure, Skip, need

RATE_HZ = 1000
DWARF = ("--call-graph", "dwarf")


@functools.cache
def need_perf(context: Context) -> None:
    need("perf")
    try:
        context.run("perf", "stat", "-e", "task-clock", "true")
    except Failure as failure:
        raise Skip(f"perf does not work here: {' '.join(str(failure).split())[:200]}") from None


def warpline_record(context: Context, output: Path) -> Command:
    output.unlink(missing_ok=True)
    # As with perf, so that python3 is one more native program.
    return [context.warpline, "record", "--python=off", "-F", str(RATE_HZ), "-o", output, "--"]


def perf_record(context: Context, output: Path, *options: str, rate_hz: int = RATE_HZ) -> Command:
    need_perf(context)
    output.unlink(missing_ok=True)
    # Without the cache, perf is quicker and copies no binaries into $HOME.
    options = ("--quiet", "--no-buildid-cache", *options)
    return ["perf", "record", "-F", str(rate_hz), "-o", output, *options, "--"]


@functools.cache
def helper(context: Context, name: str) -> Path:
    """Compiles a C file of this folder."""
    need("gcc")
    source, program = Path(__file__).with_name(f"{name}.c"), context.folder / name
    context.run("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-I", ROOT / "src", source, "-o", program)
    return program


@dataclass
class Timing:
    program_s: float
    after_exit_s: float  # from the program's exit to the tool's
    tool_cpu_s: float


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(context: Context, tool: Command, program: Command) -> Timing:
    stopwatch, readings = helper(context, "stopwatch"), context.folder / "stopwatch.txt"
    cpu_before_s = children_cpu_s()
    context.run(*tool, stopwatch, readings, *program)
    finish_s = time.monotonic()
    start_s, end_s, cpu_s = (int(word) / 1e9 for word in readings.read_text().split())
    return Timing(end_s - start_s, finish_s - end_s, children_cpu_s() - cpu_before_s - cpu_s)
