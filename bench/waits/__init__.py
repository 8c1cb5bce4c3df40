"""What the tracking of waits, I/O and the heap adds to a call. The peer is libc's own call."""

from pathlib import Path
from typing import Iterator

from ..core import Benchmark, Context, Row, need
from ..stats import difference, interleave, mean, ratio

# The program's word: what it measures, the options of `record`, and the most that may be added.
CALLS: dict[str, tuple[str, list[str], int | None]] = {
    "lock": ("an uncontended lock and unlock", [], 15),
    "read": ("a read of one byte", [], 60),
    "write": ("a write of one byte", [], 60),
    "malloc": ("a malloc and free, with --heap", ["--heap"], None),
}


def build(context: Context) -> Path:
    need("gcc")
    program = context.folder / "calls"
    context.run(
        "gcc", "-O2", "-pthread", Path(__file__).with_name("calls.c"), "-o", program, "-ldl"
    )
    return program


def recorded(context: Context, *words: str | Path) -> list[float]:
    output = context.run(context.warpline, "record", "-o", "calls.wl", *words)
    return [float(number) for number in output.split()]


def wrappers(context: Context) -> Iterator[Row]:
    program = build(context)
    for word, (what, options, most_ns) in CALLS.items():
        runs = [recorded(context, *options, program, word) for _ in range(context.rounds(6))]
        ours, theirs = [run[0] for run in runs], [run[1] for run in runs]
        added = difference(ours, theirs)
        yield Row(
            f"Added to {what}",
            added.show(" ns", 1),
            f"the call takes {mean(theirs).show(' ns', 0)}",
            f"at most {most_ns} ns" if most_ns else "",
            added.at_most(most_ns) if most_ns else None,
            {"warpline": ours, "libc": theirs},
        )


def flood(context: Context) -> Iterator[Row]:
    program = build(context)
    variants = {
        "without": lambda: recorded(context, "--no-waits", program, "turns")[0],
        "with": lambda: recorded(context, program, "turns")[0],
    }
    runs = interleave(variants, context.rounds(6))
    yield Row(
        "CPU time of two threads that do nothing but wake each other",
        ratio(runs["with"], runs["without"]).show("x"),
        f"{mean(runs['without']).show(' ns', 0)} a turn with --no-waits",
        raw=runs,
    )
    recorded(context, program, "turns")
    recording = context.folder / "calls.wl"
    (facts,) = context.query(
        recording,
        "SELECT (SELECT sum(count) FROM waits) AS waits, number AS peak FROM facts "
        "WHERE key = 'recorder.peak_bytes'",
    )
    size = f"{recording.stat().st_size / 1e3:.0f} kB, recorder {facts['peak'] / 1e6:.0f} MB"
    yield Row(f"Their recording, with {facts['waits']:,} waits", size, "", raw=facts)


BENCHMARKS: dict[str, Benchmark] = {"wrappers": wrappers, "flood": flood}
