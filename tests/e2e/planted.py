"""Records mpi_planted.c, and compares the report with what the program measured itself."""

import re

import pytest
from harness import PROGRAMS

SOURCE = "mpi_planted.c"
LATE = 1
# The finding, and the call that waits.
FAULTS = {
    "imbalance": ("mpi_imbalance", "MPI_Allreduce"),
    "serial": ("mpi_serial_section", "MPI_Bcast"),
    "sender": ("mpi_late_sender", "MPI_Recv"),
    "receiver": ("mpi_late_receiver", "MPI_Ssend"),
    "probe": ("mpi_late_sender", "MPI_Probe"),
    "chain": ("mpi_late_sender", "MPI_Recv"),
    "sleep": ("mpi_late_sender", "MPI_Recv"),
}


def planted_line(fault):
    lines = (PROGRAMS / SOURCE).read_text().splitlines()
    return next(i for i, text in enumerate(lines, 1) if re.search(f"planted: .*{fault}", text))


def truth(recording):
    """The waiting at the planted call, and all the waiting that the fault causes."""
    return [int(word) for word in recording.result.stdout.split()[:2]]


def load_balance(recording):
    """A rank that lost its core worked for longer than was planted."""
    mean_ns, longest_ns = map(int, recording.result.stdout.split()[2:])
    return mean_ns / longest_ns


def check(recording, fault, cause_tolerance):
    kind, call = FAULTS[fault]
    at_call_ns, all_ns = truth(recording)
    report = recording.report()
    job = report["mpi"]
    waited_ns = max(row["waited_ns"] for row in job["calls"] if row["name"] == call)
    assert waited_ns == pytest.approx(at_call_ns, rel=0.05)

    cause = job["waits"][0]
    assert (cause["rank"], cause["line"]) == (LATE, planted_line(fault))
    assert cause["waiting_in"]["name"] == call
    assert cause["waited_ns"] == pytest.approx(all_ns, rel=cause_tolerance)

    finding = next(row for row in report["findings"] if row["rank"] is not None)
    assert (finding["kind"], finding["rank"], finding["line"]) == (kind, LATE, cause["line"]), job[
        "waits"
    ]
    assert finding["gain_ns"] == pytest.approx(cause["waited_ns"] / job["ranks"], rel=0.01)
    return report
