"""What following OpenMP and OpenCL costs. The peer is the program alone."""

from ..core import Benchmark
from . import overhead

BENCHMARKS: dict[str, Benchmark] = {
    "regions": overhead.regions,
    "tasks": overhead.tasks,
    "opencl": overhead.opencl,
}
