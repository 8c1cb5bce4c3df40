"""The reading commands, each against itself on a tenth of the data."""

from ..core import Benchmark
from . import growth

BENCHMARKS: dict[str, Benchmark] = {"growth": growth.growth}
