"""Reading a large MPI job. There is no peer: the targets are absolute."""

from ..core import Benchmark
from . import reading

BENCHMARKS: dict[str, Benchmark] = {"replicated-ranks": reading.replicated}
