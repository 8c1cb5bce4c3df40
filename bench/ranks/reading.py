"""Merges and reports a job of 4,096 ranks, replicated from 8 real ones of LAMMPS."""

import json
import os
import shutil
import subprocess
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator

from ..core import Command, Context, Failure, Row, Skip, need
from ..mpi.overhead import MELT, MPIRUN

REAL_RANKS = 8
LIMIT_S = 60
LIMIT_BYTES = 2 << 30
STEP = 4
NOISE = 1.1


@dataclass
class Cost:
    seconds: float
    peak_bytes: int


@dataclass
class Reading:
    ranks: int
    calls: int
    file_bytes: int
    merge: Cost
    report: Cost

    @property
    def seconds(self) -> float:
        return self.merge.seconds + self.report.seconds

    @property
    def peak_bytes(self) -> int:
        return max(self.merge.peak_bytes, self.report.peak_bytes)


def measure(command: Command, output: Path) -> Cost:
    start_s = time.monotonic()
    with output.open("w") as out, subprocess.Popen(
        command, stdout=out, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise Failure(f"warpline {command[1]} ended with status {status}")
    return Cost(time.monotonic() - start_s, 1024 * usage.ru_maxrss)


def record(context: Context) -> Path:
    need("mpirun.openmpi", "lmp")
    if not MELT.exists():
        raise Skip(f"there is no {MELT}")
    path = context.folder / "real.wl"
    crowded = "--oversubscribe", "--mca", "mpi_yield_when_idle", "1", "-x", "OMP_NUM_THREADS=1"
    program: Command = "lmp", "-in", MELT, "-log", "none", "-screen", "none"
    tool: Command = context.warpline, "record", "-o", path
    context.run(*MPIRUN, *crowded, "-n", str(REAL_RANKS), *tool, *program)
    return path


def read(context: Context, real: Path, nodes: int) -> Reading:
    replicate = context.warpline.parents[1] / "bench" / "replicate"
    if not replicate.is_file():
        raise Skip(f"there is no {replicate}")
    folder, merged, page = (context.folder / name for name in ("nodes", "merged.wl", "page.json"))
    folder.mkdir()
    context.run(replicate, real, str(REAL_RANKS), str(nodes), folder)
    merge = measure([context.warpline, "merge", folder, "-o", merged], page)
    report = measure([context.warpline, "report", merged, "--json"], page)
    job, file_bytes = json.loads(page.read_text())["mpi"], merged.stat().st_size
    shutil.rmtree(folder)
    merged.unlink()

    messages = context.report(real)["mpi"]["messages"]
    expected = {**messages, "count": nodes * messages["count"], "bytes": nodes * messages["bytes"]}
    if job["ranks"] != nodes * REAL_RANKS or job["messages"] != expected:
        raise Failure(f"{job['ranks']} ranks have the messages {job['messages']}, not {expected}")
    calls = sum(row["calls"] for row in job["calls"])
    return Reading(job["ranks"], calls, file_bytes, merge, report)


def replicated(context: Context) -> Iterator[Row]:
    real, nodes = record(context), 8 if context.quick else 512
    small, large = read(context, real, nodes // STEP), read(context, real, nodes)
    yield Row(
        f"Merge and report of {large.ranks:,} ranks, replicated from {REAL_RANKS} of LAMMPS: "
        f"{large.calls / 1e6:.1f} million calls, {large.file_bytes / 1e6:.0f} MB",
        f"{large.merge.seconds:.1f} + {large.report.seconds:.1f} s, "
        f"{large.peak_bytes / 2**30:.2f} GiB",
        "",
        f"{LIMIT_S} s and 2 GiB",
        large.seconds < LIMIT_S and large.peak_bytes < LIMIT_BYTES,
        asdict(large),
    )
    slower, larger = large.seconds / small.seconds, large.peak_bytes / small.peak_bytes
    yield Row(
        f"The same against {small.ranks:,} ranks",
        f"{slower:.2f}× the time, {larger:.2f}× the memory",
        "",
        f"at most {STEP}×",
        True
        if max(slower, larger) <= STEP
        else None
        if max(slower, larger) <= STEP * NOISE
        else False,
        asdict(small),
    )
