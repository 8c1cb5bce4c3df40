"""MPI and CUDA in one job, on a real GPU."""

import sys
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("e2e", "gpu")]

from harness import ROOT, Workspace, need
from mpi_harness import OPEN_MPI, assert_causal, calls
from test_gpu import has_gpu


@pytest.mark.skipif(not has_gpu(), reason="this machine has no NVIDIA GPU")
def test_each_rank_has_its_kernels_and_its_messages():
    need("nvcc", "mpicxx.openmpi")
    with Workspace() as work:
        source = ROOT / "tests" / "gpu" / "halo.cu"
        work.run("nvcc", "-ccbin=mpicxx.openmpi", "-arch=native", "-O2", "-g", source, "-o", "halo")
        recording = OPEN_MPI.record(work, 3, "./halo")
        assert recording.result.stdout == "20\n"
        assert recording.report()["lost_events"] == 0
        assert assert_causal(recording) == 60
        assert calls(recording)[2, "MPI_Sendrecv_replace"] == (20, 20 * 8192)
        # Each step's kernel ends before that step's exchange begins.
        for rank in range(3):
            of_rank = f"pid IN (SELECT pid FROM processes WHERE rank = {rank})"
            kernels = recording.query(f"SELECT end_ns FROM kernels WHERE {of_rank} ORDER BY 1")
            exchanges = recording.query(
                f"SELECT start_ns FROM mpi_calls WHERE {of_rank} AND bytes ORDER BY 1"
            )
            assert len(kernels) == len(exchanges) == 20
            assert all(k["end_ns"] < e["start_ns"] for k, e in zip(kernels, exchanges))
