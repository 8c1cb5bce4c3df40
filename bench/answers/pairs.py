"""Programs before and after a fix: the prediction from the first against the time of the second."""

import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Iterator, Sequence

from ..core import ROOT, Command, Context, Row, need
from ..gpu.tools import need_gpu
from ..mpi.overhead import MPIRUN
from ..stats import interleave, mean, ratio

SOURCES = ROOT / "tests/programs/pairs"
MEDIAN_LIMIT, WORST_LIMIT = 0.05, 0.15
MEAN_KERNEL = "select avg(end_ns - start_ns) value from kernels where grid_x > 1024"
MEAN_COPY = (
    "select avg(end_ns - start_ns) value from copies "
    "where start_ns > (select start_ns from ranges)"
)


@dataclass
class Pair:
    program: str
    scene: str
    finding: str  # the kind that must come first
    function: str  # where it must point
    change: str = "--speedup=checksum={factor}"  # "" to take the finding's own gain
    factor_sql: str = ""  # a time whose ratio is the factor; else the program measures it
    flags: Sequence[str] = ()


CPU_PAIRS = [
    Pair("threads", "serial", "serial_phase", "checksum"),
    Pair("threads", "side_thread", "bottleneck", "checksum"),
    Pair("threads", "pipeline", "bottleneck", "checksum"),
    Pair("threads", "locked", "lock_contention", "take_turns"),
    Pair("threads", "rounds", "bottleneck", "checksum"),
    Pair("threads", "latency", "bottleneck", "fetch", "--speedup=fetch=4"),
    Pair("threads", "piped", "bottleneck", "checksum"),
    Pair("threads", "children", "bottleneck", "checksum"),
    Pair("openmp", "serial", "openmp_serial", "checksum"),
    Pair("openmp", "boundary", "openmp_imbalance", "boundary._omp_fn.0"),
    Pair("mpi", "uneven", "mpi_imbalance", "render", "--balance-ranks"),
    Pair("mpi", "late_sender", "mpi_late_sender", "checksum"),
    Pair("mpi", "root_only", "mpi_serial_section", "checksum"),
]
GPU_PAIRS = [
    Pair("cuda", "idle", "idle_gpu", "checksum"),
    Pair("cuda", "waiting", "needless_sync", "waiting", "--without-sync=waiting"),
    Pair(
        "cuda",
        "stride",
        "uncoalesced",
        "by_columns",
        "--speedup=by_columns={factor}",
        MEAN_KERNEL,
        ["--gpu=sample"],
    ),
    Pair(
        "cuda", "unpinned", "pageable_copies", "unpinned", "--speedup=pageable={factor}", MEAN_COPY
    ),
    Pair("cuda", "allocations", "gpu_allocation_loop", "allocations", ""),
    Pair("cuda", "launches", "launch_bound", "launch_steps", ""),
    Pair("cuda", "rows", "small_copies", "rows", ""),
    Pair("cuda", "turns", "serial_copies", "turns", ""),
    Pair("cuda", "shared_stream", "default_stream", "shared_stream", ""),
]


@dataclass
class Forecast:
    before_s: float
    predicted_s: float
    naive_s: float | None
    first: str  # the first finding
    is_hottest_off_path: bool


def command_of(pair: Pair, version: str) -> Command:
    launcher = [*MPIRUN, "--use-hwthread-cpus", "-n", "2"] if pair.program == "mpi" else []
    return [*launcher, f"./{pair.program}", pair.scene, version]


def record(context: Context, pair: Pair, version: str) -> Path:
    path = context.folder / f"{pair.scene}-{version}.wl"
    context.run(
        context.warpline, "record", "-o", path, *pair.flags, "--", *command_of(pair, version)
    )
    return path


def timed_part(context: Context, pair: Pair, recording: Path) -> list[str]:
    """The options that narrow a reading to what the program itself times."""
    if pair.program != "mpi":
        return ["--range=scene"] if pair.program == "cuda" else []
    sql = "select min(end_ns) a, max(end_ns) b from mpi_calls where name = 'MPI_Barrier'"
    [row] = context.query(recording, sql)
    return [f"--time={row['a'] / 1e9:.6f}..{row['b'] / 1e9:.6f}"]


def find_factor(context: Context, pair: Pair, checksum_factor: float) -> float:
    if not pair.factor_sql:
        return checksum_factor
    before, after = (
        context.query(record(context, pair, version), pair.factor_sql)[0]["value"]
        for version in ("before", "after")
    )
    return float(before / after)


def is_off_path(report: Any) -> bool:
    hottest = report["functions"][0]
    on_path = sum(
        row["time_ns"] for row in report["critical_path"] if row["name"] == hottest["name"]
    )
    return bool(hottest["file"] and on_path < hottest["self_ns"] / 10)


def forecast(context: Context, pair: Pair, factor: float) -> Forecast:
    recording = record(context, pair, "before")
    part = timed_part(context, pair, recording)
    report = context.report(recording, *part)
    first = (report["findings"] or [{"kind": "none", "function": "", "gain_ns": 0}])[0]
    change = pair.change.format(factor=factor) or "--speedup=main=1"
    answer = json.loads(context.run(context.warpline, "whatif", recording, "--json", change, *part))
    [what] = answer["changes"]
    naive_s = None
    if pair.change and what["factor"]:
        all_ns = report["cpu"]["cpu_ns"] + sum(
            row["total_ns"] for row in report["kernels"] + report["copies"]
        )
        rows = [row for row in report["functions"] if row["name"] == what["name"]]
        share = (
            rows[0]["total_ns"]
            if what["kind"] == "function" and rows
            else what["time_ns"] * (what["kind"] != "function")
        ) / all_ns
        naive_s = answer["wall_ns"] * (1 - share * (1 - 1 / what["factor"])) / 1e9
    return Forecast(
        answer["wall_ns"] / 1e9,
        (answer["predicted_wall_ns"] - (0 if pair.change else first["gain_ns"])) / 1e9,
        naive_s,
        f"{first['kind']} in {first['function']}",
        is_off_path(report),
    )


def run_after(context: Context, pair: Pair) -> float:
    start = time.monotonic()
    printed = context.run(*command_of(pair, "after"))
    return float(printed) if printed else time.monotonic() - start


def compare(context: Context, pair: Pair, factor: float, rounds: int) -> tuple[Row, float]:
    variants = {
        "before": lambda: forecast(context, pair, factor),
        "after": lambda: run_after(context, pair),
    }
    runs: dict[str, list[Any]] = interleave(variants, context.rounds(rounds))
    before, after = runs["before"], runs["after"]
    predicted = [run.predicted_s for run in before]
    error = ratio(predicted, after).map(lambda value: 100 * (value - 1))
    naive = "no naive estimate"
    if before[0].naive_s is not None:
        naive = f"naive {100 * (ratio([run.naive_s for run in before], after).value - 1):+.0f}%"
    wanted = f"{pair.finding} in {pair.function}"
    others = {run.first for run in before} - {wanted}
    off_path = (
        ", hottest function off the path" if all(run.is_hottest_off_path for run in before) else ""
    )
    row = Row(
        f"{pair.program} {pair.scene}{off_path}",
        f"{1000 * mean([run.before_s for run in before]).value:.0f} ms "
        f"to {1000 * mean(predicted).value:.0f}; error {error.show('%', 1)}"
        + ("" if pair.change else ", by the finding's gain")
        + "".join(f"; first was {other}" for other in others),
        f"measured {1000 * mean(after).value:.0f} ms; {naive}",
        f"first finding {wanted}",
        not others,
        {"factor": factor, "predicted": predicted, "after": after},
    )
    return row, abs(error.value) / 100


def compare_all(context: Context, pairs: list[Pair], rounds: int) -> Iterator[Row]:
    checksum_factor = float(context.run(f"./{pairs[0].program}", "factor"))
    errors = []
    for pair in pairs:
        row, error = compare(context, pair, find_factor(context, pair, checksum_factor), rounds)
        errors += [error] if pair.change else []
        yield row
    median, worst = statistics.median(errors), max(errors)
    yield Row(
        f"Error of `whatif` over {len(errors)} pairs",
        f"{median:.1%} at the median, {worst:.1%} at worst",
        "",
        f"at most {MEDIAN_LIMIT:.0%} and {WORST_LIMIT:.0%}",
        median <= MEDIAN_LIMIT and worst <= WORST_LIMIT,
    )


def on_cpu(context: Context) -> Iterator[Row]:
    need("gcc", "mpicc.openmpi")
    for name, *compiler in (
        ("threads", "gcc"),
        ("openmp", "gcc", "-fopenmp"),
        ("mpi", "mpicc.openmpi"),
    ):
        context.run(*compiler, "-O2", "-g", "-pthread", SOURCES / f"{name}.c", "-o", name)
    return compare_all(context, CPU_PAIRS, 5)


def on_gpu(context: Context) -> Iterator[Row]:
    need_gpu()
    need("nvcc")
    context.run("nvcc", "-arch=native", "-O2", "-g", "-lineinfo", SOURCES / "cuda.cu", "-o", "cuda")
    return compare_all(context, GPU_PAIRS, 3)
