"""How the time and memory of each reading command grow when its recording is ten times as large.

Time is CPU time, so that it is the same on a busy machine.
"""

import os
import shutil
import subprocess
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Iterator

from ..core import Context, Failure, Row, Skip
from ..ranks.reading import REAL_RANKS, record
from ..viewer.tools import millions, synthetic

TIMES = 10
# Sorting takes a little more than its share, and a small recording stays in the model's cache.
NOISE = 1.25
FORMATS = "folded perfetto chrome pprof speedscope firefox callgrind otf2 sqlite csv".split()
EXPORTS = [f"export FILE --format={name} -o OUT.{name}" for name in FORMATS]
OF_GPU_JOB = [
    "report FILE",
    "report FILE --by=path",
    "report FILE --by=thread --range=forward",
    "report FILE --html OUT.html",
    "annotate FILE main",
    "kernel FILE gemm_kernel_0",
    "whatif FILE --speedup=gemm_kernel_0=2",
    "diff FILE FILE",
    "query FILE SELECT(count(*))FROM(kernels)",
    *EXPORTS,
]
OF_MPI_JOB = [
    "report FILE",
    "report FILE --by=wait",
    "query FILE SELECT(count(*))FROM(messages)",
    *(words for words in EXPORTS if "perfetto" in words or "otf2" in words or "pprof" in words),
]


@dataclass
class Cost:
    cpu_s: float
    peak_bytes: int


def measure(context: Context, words: str, recording: Path) -> Cost:
    folder = context.folder / "written"
    folder.mkdir()
    arguments = [str(recording) if word == "FILE" else word for word in words.split()]
    quiet = subprocess.DEVNULL
    command = [str(context.warpline), *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=quiet, stderr=quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    shutil.rmtree(folder)
    if status:
        raise Failure(f"warpline {' '.join(arguments)} ended with status {status}")
    return Cost(usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss)


def compare(context: Context, commands: list[str], files: list[Path], size: str) -> Iterator[Row]:
    for words in commands:
        small, large = (measure(context, words, file) for file in files)
        slower, larger = large.cpu_s / small.cpu_s, large.peak_bytes / small.peak_bytes
        worst = max(slower, larger)
        name = words.replace(" FILE", "").split(" -o ")[0].split(" SELECT")[0].split(" OUT")[0]
        yield Row(
            f"`{name}`, {size}",
            f"{large.cpu_s:.2f} s, {large.peak_bytes / 1e6:.0f} MB: "
            f"{slower:.1f}× the time, {larger:.1f}× the memory of a tenth",
            "",
            f"at most {TIMES}×",
            True if worst <= TIMES else None if worst <= TIMES * NOISE else False,
            {"small": asdict(small), "large": asdict(large)},
        )


def replicas(context: Context, real: Path, nodes: int) -> Path:
    replicate = context.warpline.parents[1] / "bench" / "replicate"
    if not replicate.is_file():
        raise Skip(f"there is no {replicate}")
    folder = context.folder / f"{nodes}-nodes"
    folder.mkdir()
    context.run(replicate, real, str(REAL_RANKS), str(nodes), folder)
    return folder


def growth(context: Context) -> Iterator[Row]:
    events = 20_000 if context.quick else 300_000
    files = [synthetic(context, count) for count in (events, events * TIMES)]
    yield from compare(context, OF_GPU_JOB, files, millions(events * TIMES))

    real, nodes = record(context), 1 if context.quick else 2
    files = [replicas(context, real, count) for count in (nodes, nodes * TIMES)]
    yield from compare(context, OF_MPI_JOB, files, f"{nodes * TIMES * REAL_RANKS} ranks")
