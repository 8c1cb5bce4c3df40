"""The speed of `warpline import`, and its memory at ten times the size."""

import os
import subprocess
import time
from pathlib import Path
from typing import Iterator

from ..core import Context, Failure, Row
from ..stats import mean
from .tools import millions, scaled, synthetic

LEAST_MB_PER_S = 100
FLAT = 1.25


def measure(context: Context, trace: Path) -> tuple[float, int]:
    """Gives seconds and peak bytes."""
    start_s = time.monotonic()
    with subprocess.Popen(
        [context.warpline, "import", trace, "-o", context.folder / "imported.wl"],
        stderr=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise Failure(f"warpline import {trace} ended with status {status}")
    return time.monotonic() - start_s, 1024 * usage.ru_maxrss


def importing(context: Context) -> Iterator[Row]:
    events = scaled(context, 2_000_000)
    trace = synthetic(context, events, "json")
    size_mb = trace.stat().st_size / 1e6
    runs = [measure(context, trace) for _ in range(context.rounds(4))]
    seconds = mean([run[0] for run in runs])
    yield Row(
        f"Import of Chrome JSON, {size_mb:.0f} MB",
        mean([size_mb / run[0] for run in runs]).show(" MB/s", 0),
        "",
        f"{LEAST_MB_PER_S} MB/s",
        seconds.at_most(size_mb / LEAST_MB_PER_S),
        {"seconds": [run[0] for run in runs], "mb": size_mb},
    )
    larger = synthetic(context, 10 * events, "json")
    small_bytes, (large_s, large_bytes) = runs[0][1], measure(context, larger)
    larger.unlink()
    yield Row(
        f"Import's memory, {millions(events)} and ten times as many",
        f"{small_bytes / 1e6:.0f} and {large_bytes / 1e6:.0f} MB",
        "",
        f"at most {FLAT}×",
        large_bytes <= FLAT * small_bytes,
        {"bytes": small_bytes, "bytes_at_ten_times": large_bytes, "seconds_at_ten_times": large_s},
    )
