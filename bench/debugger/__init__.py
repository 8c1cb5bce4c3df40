"""The debugger: what it adds to gdb's commands, and the stacks of a job."""

from ..core import Benchmark
from . import answers

BENCHMARKS: dict[str, Benchmark] = {
    "debugger-commands": answers.commands,
    "debugger-stacks": answers.stacks,
}
