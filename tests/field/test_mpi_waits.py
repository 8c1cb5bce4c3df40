"""With a core for each rank, a planted fault gets the right rank, line and size within 5%."""

import os

import planted
import pytest
from mpi_harness import MPICH, OPEN_MPI


@pytest.mark.parametrize("fault", planted.FAULTS)
@pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH], ids=str)
def test_a_planted_fault(work, mpi, fault):
    ranks = min(len(os.sched_getaffinity(0)) - 1, 16)
    if ranks < 3:
        pytest.skip("three ranks and the recorder need four CPUs")
    recording = mpi.record(work, ranks, mpi.build(work, planted.SOURCE), fault, 10, 25)
    planted.check(recording, fault, cause_tolerance=0.05)
