"""How true the predictions are, and what finding them costs. The peer is the naive estimate."""

from ..core import Benchmark
from . import cost, gate, pairs

BENCHMARKS: dict[str, Benchmark] = {
    "pairs": pairs.on_cpu,
    "gpu-pairs": pairs.on_gpu,
    "graph": cost.graph,
    "gate": gate.gate,
}
