"""The recorder's peak memory, on a run and on one ten times longer."""

import re
import subprocess
import time
from pathlib import Path
from typing import Iterator

from ..core import Command, Context, Failure, Row
from .tools import DWARF, perf_record, warpline_record
from .workloads import workload

LIMIT_BYTES = 200e6
FLAT = 1.25
REPEAT = 'n=$1; shift; while [ "$n" -gt 0 ]; do "$@" || exit; n=$((n - 1)); done'


def watch_peak_bytes(context: Context, command: Command) -> int:
    """Of that process alone: what wait4 reports would include the program's."""
    peak_bytes = 0
    with subprocess.Popen(
        command, cwd=context.folder, env=context.environment(), stderr=subprocess.DEVNULL
    ) as process:
        status = Path(f"/proc/{process.pid}/status")
        while process.poll() is None:
            if match := re.search(r"VmHWM:\s*(\d+) kB", status.read_text()):
                peak_bytes = 1024 * int(match[1])
            time.sleep(0.005)
    if process.returncode:
        raise Failure(f"{command[0]} exited with {process.returncode}")
    return peak_bytes


def peaks(context: Context, times: int) -> dict[str, int]:
    program: Command = ["sh", "-c", REPEAT, "sh", str(times), *workload(context, "gcc")]
    output = context.folder / "memory.out"
    watched = watch_peak_bytes(context, [*warpline_record(context, output), *program])
    sql = "select number from facts where key = 'recorder.peak_bytes'"
    stated = context.query(output, sql)[0]["number"]
    if abs(stated - watched) > 0.1 * watched + 2e6:
        raise Failure(f"the recorder states a peak of {stated} bytes, and /proc {watched}")
    perf = watch_peak_bytes(context, [*perf_record(context, output, *DWARF), *program])
    output.unlink()
    return {"warpline": max(stated, watched), "stated": stated, "watched": watched, "perf": perf}


def memory(context: Context) -> Iterator[Row]:
    short, long = peaks(context, 1), peaks(context, 10)
    growth = long["warpline"] / short["warpline"]
    yield Row(
        "Recorder's memory, gcc",
        f"{short['warpline'] / 1e6:.0f} MB",
        f"{short['perf'] / 1e6:.0f} MB",
        "under 200 MB",
        short["warpline"] < LIMIT_BYTES,
        short,
    )
    yield Row(
        "Recorder's memory, gcc ten times",
        f"{long['warpline'] / 1e6:.0f} MB, {growth:.2f}×",
        f"{long['perf'] / 1e6:.0f} MB",
        f"under 200 MB, at most {FLAT}×",
        long["warpline"] < LIMIT_BYTES and growth <= FLAT,
        long,
    )
