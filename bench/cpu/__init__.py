"""The CPU benchmarks. The peer is perf."""

from ..core import Benchmark
from . import (
    agreement,
    importing,
    long_jobs,
    memory,
    overhead,
    recordings,
    samplers,
    tracing,
    waiting,
)

BENCHMARKS: dict[str, Benchmark] = {
    "stacks": recordings.stacks,
    "slowdown": overhead.slowdown,
    "pause": overhead.pause,
    "samplers": samplers.samplers,
    "size": recordings.size,
    "report": waiting.report,
    "perf-data": importing.perf_data,
    "true": waiting.true,
    "stat": tracing.stat,
    "trace": tracing.trace,
    "memory": memory.memory,
    "long-jobs": long_jobs.long_jobs,
    "agreement": agreement.agreement,
}
