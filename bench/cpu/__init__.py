"""The CPU benchmarks. The peer is perf."""

from ..core import Benchmark
from . import agreement, memory, overhead, recordings, waiting

BENCHMARKS: dict[str, Benchmark] = {
    "stacks": recordings.stacks,
    "slowdown": overhead.slowdown,
    "pause": overhead.pause,
    "size": recordings.size,
    "report": waiting.report,
    "true": waiting.true,
    "memory": memory.memory,
    "agreement": agreement.agreement,
}
