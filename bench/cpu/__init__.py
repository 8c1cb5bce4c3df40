"""The CPU benchmarks. The peer is perf."""

from ..core import Benchmark
from . import agreement, memory, overhead, recordings, samplers, waiting

BENCHMARKS: dict[str, Benchmark] = {
    "stacks": recordings.stacks,
    "slowdown": overhead.slowdown,
    "pause": overhead.pause,
    "samplers": samplers.samplers,
    "size": recordings.size,
    "report": waiting.report,
    "true": waiting.true,
    "memory": memory.memory,
    "agreement": agreement.agreement,
}
