"""The recorder's memory and file, over many short processes and threads and ten times as many."""

from pathlib import Path
from typing import Iterator

from ..core import Context, Row
from .memory import FLAT

JOB = Path(__file__).resolve().parents[2] / "tests" / "programs" / "long" / "job.c"
PEAK = "select number from facts where key = 'recorder.peak_bytes'"


def long_jobs(context: Context) -> Iterator[Row]:
    context.run("gcc", "-O2", "-g", "-pthread", JOB, "-o", "job")
    output = context.folder / "long.wl"
    for mode, count in ("processes", 5000), ("threads", 30000):
        count //= 200 if context.quick else 1
        peaks, sizes = [], []
        for times in 1, 10:
            command = "./job", mode, str(count * times)
            context.run(context.warpline, "record", "--keep-last=2", "-o", output, *command)
            peaks.append(context.query(output, PEAK)[0]["number"])
            sizes.append(output.stat().st_size)
        yield Row(
            f"Recorder's memory with --keep-last 2, {count:,} and {10 * count:,} {mode}",
            f"{peaks[0] / 1e6:.0f} and {peaks[1] / 1e6:.0f} MB; "
            f"files of {sizes[0] / 1e6:.1f} and {sizes[1] / 1e6:.1f} MB",
            "",
            f"at most {FLAT}×",
            peaks[1] <= FLAT * peaks[0],
            {"peak_bytes": peaks, "file_bytes": sizes},
        )
