"""What a recording holds, and its size. Both come from one run of each workload under each tool."""

import functools
from pathlib import Path
from typing import Iterator

from ..core import Context, Failure, Row
from .tools import DWARF, perf_record, warpline_record
from .workloads import NAMES, workload


@functools.cache
def recording(context: Context, name: str) -> Path:
    path = context.folder / f"{name}.wl"
    context.run(*warpline_record(context, path), *workload(context, name))
    return path


@functools.cache
def perf_recording(context: Context, name: str, *options: str) -> Path:
    path = context.folder / f"{name}{''.join(options)}.data"
    context.run(*perf_record(context, path, *DWARF, *options), *workload(context, name))
    return path


def folded_roots(context: Context, path: Path) -> dict[str, float]:
    """Each outermost frame's share of the sampled time."""
    weights: dict[str, int] = {}
    for line in context.run(context.warpline, "export", path, "--format", "folded").splitlines():
        stack, weight = line.rsplit(" ", 1)
        root = stack.split(";")[0]
        weights[root] = weights.get(root, 0) + int(weight)
    weights.pop("[not sampled]", None)
    return {root: weight / sum(weights.values()) for root, weight in weights.items()}


def perf_complete_share(context: Context, path: Path) -> float:
    """A stack is complete if it has the frame that libc starts the program or a thread from."""
    text = context.run("perf", "script", "-i", path, "--no-inline", "-F", "tid,ip,sym")
    samples = [sample for sample in text.split("\n\n") if sample.strip()]
    entries = ("__libc_start_main", "start_thread", "_dl_start")
    return sum(any(name in sample for name in entries) for sample in samples) / len(samples)


def stacks(context: Context) -> Iterator[Row]:
    for name in NAMES:
        path = recording(context, name)
        cpu = context.report(path)["cpu"]
        counted = 1 - cpu["cut_stacks"] / cpu["samples"]
        roots = folded_roots(context, path)
        exported = sum(s for root, s in roots.items() if not root.startswith("[stack cut short"))
        # One is by count and the other by weight, so they need not be equal.
        if abs(counted - exported) > 0.01:
            raise Failure(f"{name}: {counted:.2%} complete by report, {exported:.2%} by export")
        theirs = perf_complete_share(context, perf_recording(context, name))
        yield Row(
            f"Complete stacks, {name}",
            f"{counted:.2%} of {cpu['samples']}",
            f"{theirs:.2%}",
            "at least 99.5%",
            min(counted, exported) >= 0.995,
            {"cpu": cpu, "roots": roots, "perf": theirs},
        )


def size_row(measure: str, ours_bytes: int, theirs: Path, divisor: int) -> Row:
    theirs_bytes = theirs.stat().st_size
    return Row(
        measure,
        f"{ours_bytes / 1e3:.1f} kB, 1/{theirs_bytes / ours_bytes:.1f}",
        f"{theirs_bytes / 1e3:.0f} kB",
        f"at most 1/{divisor}",
        ours_bytes * divisor <= theirs_bytes,
        {"warpline": ours_bytes, "perf": theirs_bytes},
    )


def size(context: Context) -> Iterator[Row]:
    sql = "select sum(bytes) as bytes from chunks where table_name in ('samples','stacks','frames')"
    for name in NAMES:
        path = recording(context, name)
        yield size_row(f"File, {name}", path.stat().st_size, perf_recording(context, name), 50)
        sample_bytes = context.query(path, sql)[0]["bytes"]
        compressed = perf_recording(context, name, "-z")
        yield size_row(f"Sample data against `-z`, {name}", sample_bytes, compressed, 10)
