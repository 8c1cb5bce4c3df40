"""LAMMPS, GROMACS and HPCC from Debian give unchanged results and sensible reports."""

import os
import re
from pathlib import Path

import pytest
from harness import PROGRAMS, need
from mpi_harness import ENVIRONMENT, MPICH, OPEN_MPI, assert_causal, calls
from test_mpi_calls import assert_ring

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def need_file(path):
    if not Path(path).exists():
        pytest.skip(f"there is no {path}")
    return Path(path)


def run_twice(work, command, results):
    """Alone, then recorded. `results` is given the output, and returns what must not change."""
    alone = work.run(OPEN_MPI.launcher, "-n", 2, *command, env={**ENVIRONMENT, **ONE_THREAD})
    expected = results(alone.stdout)
    recording = OPEN_MPI.record(work, 2, *command, env=ONE_THREAD)
    assert expected and results(recording.result.stdout) == expected

    report = recording.report()
    assert (report["complete"], report["lost_events"]) == (True, 0)
    assert report["mpi"]["ranks"] == 2 and 0.3 < report["mpi"]["load_balance"] <= 1
    assert assert_causal(recording) > 100
    cut = sum(weight for stack, weight in recording.stacks().items() if "cut short" in stack[0])
    assert cut < 0.05 * sum(recording.stacks().values())
    return recording


def test_lammps(work):
    need("lmp")
    command = "lmp", "-in", need_file("/usr/share/lammps/examples/melt/in.melt"), "-log", "none"
    recording = run_twice(work, command, lambda text: re.findall(r"(?m)^ +\d+ +[-\d. ]+$", text))
    assert recording.share("LAMMPS_NS::PairLJCut::compute") > 0.1
    callers = recording.query(
        "SELECT function FROM mpi_calls JOIN frames USING (stack_id)"
        " WHERE name = 'MPI_Send' AND depth = 0 GROUP BY 1 ORDER BY count(*) DESC LIMIT 2"
    )
    assert {row["function"].split("::")[-1] for row in callers} == {"forward_comm", "reverse_comm"}


TOPOLOGY = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""


def test_gromacs(work):
    need("gmx", "gmx_mpi")
    (work.path / "topol.top").write_text(TOPOLOGY)
    (work.path / "grompp.mdp").write_text("nsteps = 200\ndt = 0.002\ncoulombtype = PME\n")
    work.run("gmx", "solvate", "-cs", "spc216.gro", "-box", 4, 4, 4, "-o", "conf.gro", "-p")
    work.run("gmx", "grompp", "-maxwarn", 2)
    command = "gmx_mpi", "-nobackup", "mdrun", "-reprod", "-ntomp", 1, "-pin", "off"
    recording = run_twice(work, command, lambda _: (work.path / "confout.gro").read_text())
    assert calls(recording)[0, "MPI_Sendrecv"][0] > 400


def test_hpcc(work):
    need("hpcc")
    text = need_file("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    (work.path / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ps)", r"1\1", text))

    def results(_):
        output = work.path / "hpccoutf.txt"
        lines = re.findall(
            r"(?m)^(?:Success|\w+_Errors|HPL_[ABX]norm\w|MPIFFT_maxErr)=.*", output.read_text()
        )
        output.unlink()
        assert "Success=1" in lines
        return [line for line in lines if "norm" in line or "Success" in line or "maxErr" in line]

    recording = run_twice(work, ["hpcc"], results)
    polls = recording.query(
        "SELECT count(*) AS n, count(DISTINCT id) AS rows FROM mpi_calls WHERE folded"
    )
    assert polls[0]["n"] > 20 * polls[0]["rows"] > 0


def test_a_static_mpi_is_named(work):
    program = MPICH.build(work, "mpi_job.c", "-static-mpi", "-lm")
    page = MPICH.record(work, 2, program, "fine").read("report")
    assert "MPI is linked into the program" in page and "never completed" not in page


def test_mpi4py_under_mpich(work):
    prefix = os.environ.get("WARPLINE_MPICH_PYTHON")
    if not prefix:
        pytest.skip("WARPLINE_MPICH_PYTHON names no conda environment with mpi4py and mpich")
    tools = Path(prefix) / "bin"
    recording = work.record(tools / "mpiexec", "-n", 2, tools / "python", PROGRAMS / "mpi_ring.py")
    assert_ring(recording)
    assert "MPICH" in recording.report()["mpi"]["library"]
