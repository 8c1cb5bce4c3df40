"""The viewer and import, on synthetic events. The peer is Perfetto."""

from ..core import Benchmark
from . import importing, ready, zoom

BENCHMARKS: dict[str, Benchmark] = {
    "zoom": zoom.zoom,
    "ready": ready.ready,
    "import": importing.importing,
}
