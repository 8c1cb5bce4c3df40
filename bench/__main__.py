"""Runs benchmarks, prints a Markdown table and saves every reading as JSON."""

import argparse
import dataclasses
import importlib
import json
import os
import pkgutil
import platform
import sys
import tempfile
import time
from pathlib import Path

from .core import ROOT, Benchmark, Context, Failure, Row, Skip

BUILD = Path(os.environ.get("WARPLINE_BUILD", ROOT / "build"))


def find_groups() -> dict[str, dict[str, Benchmark]]:
    """Each package in this folder is a group, and names its benchmarks in BENCHMARKS."""
    return {
        module.name: importlib.import_module(f"bench.{module.name}").BENCHMARKS
        for module in pkgutil.iter_modules([str(ROOT / "bench")])
        if module.ispkg
    }


def parse_arguments() -> tuple[argparse.Namespace, dict[str, Benchmark]]:
    groups = find_groups()
    names = "; ".join(f"{group}, or its {', '.join(members)}" for group, members in groups.items())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", metavar="NAME", nargs="*", help=f"{names} (default: all)")
    parser.add_argument("--quick", action="store_true", help="only show that they run")
    parser.add_argument("--warpline", type=Path, default=BUILD / "bin" / "warpline", metavar="PATH")
    parser.add_argument("--json", type=Path, default=BUILD / "bench.json", metavar="FILE")
    arguments = parser.parse_args()

    benchmarks = {name: run for members in groups.values() for name, run in members.items()}
    chosen: dict[str, Benchmark] = {}
    for name in arguments.names or groups:
        if name in groups:
            chosen |= groups[name]
        elif name in benchmarks:
            chosen[name] = benchmarks[name]
        else:
            parser.error(f"no benchmark is named {name}; there are {names}")
    if not arguments.warpline.is_file():
        parser.error(f"there is no {arguments.warpline}")
    return arguments, chosen


def describe_machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return (
        f"{next(models, platform.machine())}, {len(os.sched_getaffinity(0))} CPUs, "
        f"Linux {platform.release()}, load {os.getloadavg()[0]:.1f} at the start"
    )


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cell.replace("|", "\\|") for cell in cells), "|", flush=True)


def print_row(row: Row) -> None:
    verdict = {True: "met", False: "**missed**", None: "within noise"}[row.met]
    print_cells(row.measure, row.ours, row.peer, row.target, verdict if row.target else "")


def main() -> int:
    """A missed target is a result; only a benchmark that broke makes the status 1."""
    arguments, chosen = parse_arguments()
    machine = describe_machine()
    print(f"{machine}. Ranges are 95% confidence intervals.")
    if arguments.quick:
        print("This is a quick run: its figures mean little.")
    print("\n| Measure | Warpline | Peer | Target | |\n|---|---|---|---|---|")

    rows, skipped, failed = [], {}, {}
    start = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="warpline-bench-") as folder:
        context = Context(arguments.warpline.resolve(), Path(folder), arguments.quick)
        for name, benchmark in chosen.items():
            try:
                for row in benchmark(context):
                    print_row(row)
                    rows.append({"benchmark": name, **dataclasses.asdict(row)})
            except Skip as reason:
                skipped[name] = str(reason)
            except Failure as reason:
                failed[name] = str(reason)

    for word, reasons in (("Skipped", skipped), ("Failed", failed)):
        for name, text in reasons.items():
            print(f"\n{word} {name}: {text}")
    saved = dict(machine=machine, quick=arguments.quick, rows=rows, skipped=skipped, failed=failed)
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    arguments.json.write_text(json.dumps(saved, indent=1) + "\n")
    print(f"\nTook {time.monotonic() - start:.0f} s; saved {arguments.json}", file=sys.stderr)
    return 1 if failed else 0


sys.exit(main())
