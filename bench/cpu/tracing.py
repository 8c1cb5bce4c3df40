"""What `stat` and `--trace` cost, and whether --trace knows its own cost."""

import json
import time
from pathlib import Path
from typing import Iterator

from ..core import ROOT, Command, Context, Row, need
from ..stats import difference, interleave, mean, ratio
from .tools import need_perf


def stat(context: Context) -> Iterator[Row]:
    need_perf(context)

    def took_ms(tool: str | Path) -> float:
        start_s = time.monotonic()
        context.run(tool, "stat", "true")
        return 1000 * (time.monotonic() - start_s)

    variants = {"warpline": lambda: took_ms(context.warpline), "perf": lambda: took_ms("perf")}
    runs = interleave(variants, context.rounds(20))
    ours, theirs = (mean(runs[tool]).show(" ms", 1) for tool in variants)
    met = ratio(runs["warpline"], runs["perf"]).at_most(1)
    yield Row("`stat true`", ours, theirs, "at most perf's", met, runs)


def trace_rows(context: Context, method: str, calls: int, *flags: str) -> Iterator[Row]:
    program, output = context.folder / f"calls-{method}", context.folder / "calls.wl"
    source = Path(__file__).with_name("calls.c")
    context.run("gcc", "-O2", "-D_GNU_SOURCE", "-I", ROOT / "src", *flags, source, "-o", program)
    claimed_ns: list[float] = []

    def each_ns(tool: Command) -> float:
        return float(context.run(*tool, program, str(calls // (10 if context.quick else 1))))

    def traced_ns() -> float:
        took_ns = each_ns([context.warpline, "record", "-o", output, "--trace", "tiny"])
        claimed_ns.append(context.report(output)["traced"][0]["overhead_per_call_ns"])
        return took_ns

    runs = interleave({"alone": lambda: each_ns([]), "traced": traced_ns}, context.rounds(6))
    added = difference(runs["traced"], runs["alone"])
    yield Row(f"CPU time added to a call, with {method}", added.show(" ns", 0), "", raw=runs)
    yield Row(f"What the page says of that, with {method}", mean(claimed_ns).show(" ns", 0), "")


def trace(context: Context) -> Iterator[Row]:
    need("gcc")
    yield from trace_rows(context, "hooks", 500_000, "-finstrument-functions")
    checks = json.loads(context.run(context.warpline, "doctor", "--json"))["checks"]
    if any(check["key"] == "uprobes" and check["available"] for check in checks):
        yield from trace_rows(context, "uprobes", 30_000)
