"""The viewer and import, on synthetic events. The peer is Perfetto."""

from ..core import Benchmark
from . import browser, importing, ready, zoom

BENCHMARKS: dict[str, Benchmark] = {
    "browser": browser.browser,
    "zoom": zoom.zoom,
    "ready": ready.ready,
    "import": importing.importing,
}
