"""Each job times itself, under Open MPI, with a core for each of its two ranks."""

import os
import re
import shutil
import time
from pathlib import Path
from typing import Callable, Iterator

from ..core import Command, Context, Failure, Row, Skip, need
from ..stats import Estimate, all_met, difference, interleave, ratio

CALL_LIMIT_NS = 250
SLOWDOWN_LIMIT = 0.03
MPIRUN = [
    "mpirun.openmpi",
    "--allow-run-as-root",
    "--mca",
    "pml",
    "ob1",
    "--mca",
    "btl",
    "self,vader",
]
MELT = Path("/usr/share/lammps/examples/melt/in.melt")
HPCC_INPUT = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")


def build(context: Context, name: str) -> Path:
    need("mpicc.openmpi")
    program = context.folder / name
    context.run("mpicc.openmpi", "-O2", "-g", Path(__file__).with_name(f"{name}.c"), "-o", program)
    return program


def tools(context: Context) -> dict[str, Command]:
    """What goes between the launcher and the program."""
    need("mpirun.openmpi")
    if len(os.sched_getaffinity(0)) < 2:
        raise Skip("two ranks need two CPUs")
    record: Command = [context.warpline, "record", "-o", context.folder / "job.wl"]
    found: dict[str, Command] = {"alone": [], "warpline": record}
    if shutil.which("eztrace"):
        found["eztrace"] = ["eztrace", "-t", "openmpi"]
    return found


def compare(
    context: Context,
    variants: dict[str, Command],
    program: Command,
    read: Callable[[str], float],
    rounds: int,
) -> dict[str, list[float]]:
    def variant(tool: Command) -> Callable[[], float]:
        def run() -> float:
            for trace in context.folder.glob("*_trace"):
                shutil.rmtree(trace)
            return read(context.run(*MPIRUN, "--use-hwthread-cpus", "-n", "2", *tool, *program))

        return run

    runs = {name: variant(tool) for name, tool in variants.items()}
    return interleave(runs, context.rounds(rounds))


def find(pattern: str, text: str) -> float:
    match = re.search(pattern, text, re.MULTILINE)
    if not match:
        raise Failure(f"the output lacks {pattern}: {text[-200:]}")
    return float(match[1])


def ping_pong(context: Context) -> Iterator[Row]:
    """Long enough that the recorder must keep up, on the ranks' own cores if there are no more."""
    program: Command = [build(context, "ping_pong"), "20000" if context.quick else "500000"]
    variants = tools(context)
    variants["summary"] = [*variants["warpline"], "--mpi=summary"]
    runs = compare(context, variants, program, lambda text: find(r"^([\d.]+) ns", text), 6)
    peer = difference(runs["eztrace"], runs["alone"]).show(" ns", 0) if "eztrace" in runs else ""
    ours = difference(runs["warpline"], runs["alone"])
    is_less = difference(runs["warpline"], runs["eztrace"]).at_most(0) if peer else None
    yield Row(
        "Added to a call in a ping-pong",
        ours.show(" ns", 0),
        peer or "EZTrace is not installed",
        f"at most {CALL_LIMIT_NS} ns, and less than EZTrace",
        all_met(ours.at_most(CALL_LIMIT_NS), is_less),
        runs,
    )
    yield Row(
        "The same with --mpi=summary", difference(runs["summary"], runs["alone"]).show(" ns", 0), ""
    )


def as_percent(factor: Estimate) -> str:
    return factor.map(lambda value: 100 * (value - 1)).show("%", 1)


def slowdown(name: str, seconds: dict[str, list[float]]) -> Row:
    ours = ratio(seconds["warpline"], seconds["alone"])
    peer = as_percent(ratio(seconds["eztrace"], seconds["alone"])) if "eztrace" in seconds else ""
    met = ours.at_most(1 + SLOWDOWN_LIMIT)
    return Row(f"Slowdown, {name}", as_percent(ours), peer, "at most 3%", met, seconds)


def lammps(context: Context) -> Iterator[Row]:
    need("lmp")
    if not MELT.exists():
        raise Skip("lammps-examples is not installed")
    script = MELT.read_text().replace("0 10 0 10 0 10", "0 16 0 16 0 16")
    script = re.sub(r"(?m)^run\s.*", f"run {20 if context.quick else 250}", script)
    (context.folder / "in.melt").write_text(script)
    program = ["lmp", "-in", "in.melt", "-log", "none"]
    runs = compare(
        context, tools(context), program, lambda text: find(r"^Loop time of (\S+)", text), 6
    )
    yield slowdown("LAMMPS", runs)


def hpcc(context: Context) -> Iterator[Row]:
    """From the end of MPI_Init to MPI_Finalize. EZTrace is left out: it writes every poll."""
    need("hpcc")
    if not HPCC_INPUT.exists():
        raise Skip(f"there is no {HPCC_INPUT}")
    text = re.sub(
        r"(?m)^\d+(\s+Ns)", rf"{300 if context.quick else 1500}\1", HPCC_INPUT.read_text()
    )
    (context.folder / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ps)", r"1\1", text))
    output = context.folder / "hpccoutf.txt"
    stamps = context.folder / "stamps.so"
    context.run(
        "mpicc.openmpi",
        "-O2",
        "-shared",
        "-fPIC",
        Path(__file__).with_name("stamps.c"),
        "-o",
        stamps,
    )

    def read(text: str) -> float:
        find(r"^Success=(1)", output.read_text())
        output.unlink()
        return find(r"^([\d.]+) s in MPI's lifetime", text)

    variants = tools(context)
    variants.pop("eztrace", None)
    program = ["env", "OPENBLAS_NUM_THREADS=1", f"LD_PRELOAD={stamps}", "hpcc"]
    yield slowdown("HPCC", compare(context, variants, program, read, 6))


def many_ranks(context: Context) -> Iterator[Row]:
    ranks, rounds = 8 if context.quick else 64, 100
    job: Command = [
        *MPIRUN,
        "--oversubscribe",
        "-n",
        str(ranks),
        build(context, "ring"),
        str(rounds),
    ]
    path = context.folder / "ranks.wl"
    seconds = []
    recorded: Command = [context.warpline, "record", "-o", path, *job]
    for command in job, recorded:
        start_s = time.monotonic()
        context.run(*command)
        seconds.append(time.monotonic() - start_s)
    sql = "SELECT count(*) AS n FROM mpi_calls WHERE name = 'MPI_Allreduce' GROUP BY rank"
    whole = sum(row["n"] == rounds for row in context.query(path, sql))
    yield Row(
        f"{ranks} real ranks",
        f"{whole} recorded whole, in {seconds[1]:.1f} s and {path.stat().st_size // 1000} KB",
        f"{seconds[0]:.1f} s alone",
        "all",
        whole == ranks and context.report(path)["lost_events"] == 0,
    )
