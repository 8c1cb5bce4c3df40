"""The time that is added to the smallest regions, tasks and launches."""

import json
import os
from pathlib import Path
from typing import Callable, Iterator

from ..core import ROOT, Command, Context, Failure, Row, Skip, need
from ..stats import difference, interleave, mean

PROGRAMS = ROOT / "tests" / "programs" / "runtimes"
RUNTIMES = {"libgomp": "gcc", "libomp": "clang"}
FILE_LIMIT_BYTES = 1_000_000


def build(context: Context, compiler: str, source: str, flag: str) -> Path:
    need(compiler)
    program = context.folder / f"{Path(source).stem}-{compiler}"
    context.run(compiler, "-O2", "-g", PROGRAMS / source, "-o", program, flag)
    return program


def compare(context: Context, name: str, command: Command, read: Callable[[str], float]) -> Row:
    """`read` gives nanoseconds from the program's output. The last recording stays."""
    output = context.folder / "runtimes.wl"

    def recorded() -> float:
        output.unlink(missing_ok=True)
        return read(context.run(context.warpline, "record", "-o", output, "--", *command))

    variants = {"alone": lambda: read(context.run(*command)), "warpline": recorded}
    runs = interleave(variants, context.rounds(7))
    added = difference(runs["warpline"], runs["alone"]).show(" ns", 0)
    return Row(name, added, mean(runs["alone"]).show(" ns alone", 0), raw=runs)


def counted(context: Context, table: str, name: str, expected: int) -> None:
    report = context.report(context.folder / "runtimes.wl")
    count = sum(row["count"] for row in report[table] if row["name"] == name)
    if count != expected or report["lost_events"]:
        raise Failure(f"{count} of {expected} were counted, {report['lost_events']} events lost")


def wall_ns(output: str) -> float:
    return float(json.loads(output)["wall_ns"])


def threads() -> int:
    """Leaves a core to the recorder where there are enough."""
    return min(max(len(os.sched_getaffinity(0)) - 1, 2), 8)


def regions(context: Context) -> Iterator[Row]:
    count, team = (2000, 1) if context.quick else (1_000_000, threads())
    for runtime, compiler in RUNTIMES.items():
        program = build(context, compiler, "openmp.c", "-fopenmp")
        command: Command = ["env", f"OMP_NUM_THREADS={team}", program, "tiny", str(count)]
        name = f"Added to an empty region of {team} threads, {runtime}"
        yield compare(context, name, command, lambda text: wall_ns(text) / count)
        counted(context, "regions", "omp parallel", count)
        size_bytes = (context.folder / "runtimes.wl").stat().st_size
        yield Row(
            f"Recording of {count:,} regions, {runtime}",
            f"{size_bytes / 1e6:.2f} MB",
            "",
            "at most 1 MB",
            size_bytes <= FILE_LIMIT_BYTES,
        )


def tasks(context: Context) -> Iterator[Row]:
    count = 2000 if context.quick else 1_000_000
    for runtime, compiler in RUNTIMES.items():
        program = build(context, compiler, "openmp.c", "-fopenmp")
        command: Command = ["env", f"OMP_NUM_THREADS={threads()}", program, "swarm", str(count)]
        name = f"Added to an empty task, {runtime}"
        yield compare(context, name, command, lambda text: wall_ns(text) / count)
        counted(context, "regions", "omp task", count)


def opencl(context: Context) -> Iterator[Row]:
    count = 200 if context.quick else 20_000
    try:
        program = build(context, "gcc", "opencl.c", "-lOpenCL")
        context.run(program, "flood", "1", "1")
    except Failure:
        raise Skip("there is no OpenCL device") from None
    for name, setting in ("an OpenCL launch", "A=1"), ("one with its own event", "OWN_EVENTS=1"):
        command: Command = ["env", setting, program, "flood", str(count), "1"]
        yield compare(context, f"Added to {name}", command, float)
        counted(context, "kernels", "brew", count + 1)
