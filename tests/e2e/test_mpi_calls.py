"""What is recorded of MPI calls, against programs that know what they did."""

import collections

import pytest
from harness import PROGRAMS
from mpi_harness import MPICH, OPEN_MPI, assert_causal, calls, expected_calls, facts

RANKS = 3
BOTH = [
    pytest.param(OPEN_MPI, id="openmpi"),
    pytest.param(MPICH, id="mpich", marks=pytest.mark.once),
]


def planted_line(source):
    lines = (PROGRAMS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if "planted" in line)


def places(recording, name):
    """The innermost lines of the program's own that call a function."""
    rows = recording.query(
        "SELECT DISTINCT line, min(depth) FROM mpi_calls JOIN frames USING (stack_id)"
        f" WHERE name = '{name}' AND file LIKE '%/programs/mpi_%' GROUP BY stack_id"
    )
    return {row["line"] for row in rows}


@pytest.mark.alone
@pytest.mark.parametrize("mpi", BOTH)
def test_every_family_of_calls_is_exact(work, mpi):
    recording = mpi.record(work, RANKS, mpi.build(work, "mpi_every_call.c"))
    assert calls(recording) == expected_calls(work, RANKS)
    assert assert_causal(recording) > 280 * RANKS
    assert places(recording, "MPI_Ssend") == {planted_line("mpi_every_call.c")}
    assert recording.value("SELECT count(*) FROM mpi_calls WHERE stack_id IS NULL") == 0
    assert not recording.lost_beside_samples()
    assert facts(recording, "mpi.size") == dict.fromkeys(range(RANKS), RANKS)

    peers = "SELECT rank, peer FROM mpi_calls WHERE name IN ('MPI_Isend', 'MPI_Put', 'MPI_Bsend')"
    assert all(row["peer"] == (row["rank"] + 1) % RANKS for row in recording.query(peers))
    instances = recording.query(
        "SELECT min(name) AS name, count(DISTINCT name) AS names, count(*) AS n FROM mpi_operations"
        " WHERE kind LIKE '%all%' OR kind = 'partial' GROUP BY communicator, sequence"
    )
    assert {row["names"] for row in instances} == {1}
    partial = sorted((row["name"], row["n"]) for row in instances if row["n"] != RANKS)
    assert partial == [("MPI_Allreduce", 1), ("MPI_Allreduce", 2)] + [("MPI_Barrier", 1)] * RANKS

    # The 120,000 polls that find nothing take few rows.
    assert recording.value("SELECT count(DISTINCT id) FROM mpi_calls WHERE folded") < 12000
    overlaps = recording.value(
        "SELECT count(*) FROM (SELECT start_ns - lag(end_ns) OVER"
        " (PARTITION BY tid ORDER BY start_ns, end_ns) AS gap FROM mpi_calls) WHERE gap < 0"
    )
    assert overlaps == 0


def test_a_summary_has_the_same_counts_and_no_calls(work):
    program = OPEN_MPI.build(work, "mpi_every_call.c")
    recording = OPEN_MPI.record(work, RANKS, program, flags=["--mpi=summary"])
    rows = recording.query(
        "SELECT rank, metric, subject, sum(value) AS value FROM totals JOIN"
        " (SELECT DISTINCT pid, rank FROM processes WHERE rank IS NOT NULL) USING (pid)"
        " WHERE metric LIKE 'mpi.%' GROUP BY 1, 2, 3"
    )
    sums = collections.defaultdict(collections.Counter)
    for row in rows:
        sums[row["metric"].split(".")[1]][row["rank"], row["subject"]] += row["value"]
    counted = {key: (count, sums["bytes"][key]) for key, count in sums["calls"].items()}
    assert counted == expected_calls(work, RANKS)
    assert sum(sums["sent_bytes"].values()) == sum(sums["size_bytes"].values()) > 0
    assert sums["written_bytes"] == {(rank, None): 1100 for rank in range(RANKS)}
    assert recording.value("SELECT count(*) FROM mpi_calls") == 0
    assert recording.value("SELECT count(*) FROM totals WHERE metric LIKE 'mpi.%'") < 5000


def assert_ring(recording):
    expected = {(0, "MPI_Send"): (1, 400), (1, "MPI_Recv"): (1, 400)}
    for rank in 0, 1:
        for name in "Init", "Comm_dup", "Comm_free", "Finalize":
            expected[rank, f"MPI_{name}"] = 1, 0
        expected[rank, "MPI_Irecv"] = expected[rank, "MPI_Isend"] = 10, 440
        expected[rank, "MPI_Waitall"] = 10, 0
        expected[rank, "MPI_Bcast"] = 1, 56
        expected[rank, "MPI_Allreduce"] = 1, 24
    found = {
        (rank, name.removesuffix("_thread")): v for (rank, name), v in calls(recording).items()
    }
    assert found == expected
    assert assert_causal(recording) == 21
    assert recording.result.stdout == "2\n"


@pytest.mark.once
@pytest.mark.parametrize("mpi", BOTH)
@pytest.mark.parametrize("binding", [77, 90, 8], ids=["mpif.h", "mpi", "mpi_f08"])
def test_fortran(work, mpi, binding):
    program = mpi.build(work, "mpi_ring.F90", f"-DBINDING={binding}", wrapper="mpif90")
    recording = mpi.record(work, 2, program)
    assert_ring(recording)
    assert places(recording, "MPI_Allreduce") == {planted_line("mpi_ring.F90")}
    callers = "SELECT DISTINCT module FROM mpi_calls JOIN frames USING (stack_id) WHERE depth = 0"
    assert [row["module"] for row in recording.query(callers)] == [str(program)]


@pytest.mark.once
@pytest.mark.parametrize("mpi", BOTH)
def test_cpp_bound_at_once_and_not_relocatable(work, mpi):
    flags = "-no-pie", "-fno-plt", "-Wl,-z,now,-z,relro", "-w"
    program = mpi.build(work, "mpi_ring.cpp", *flags, wrapper="mpicxx")
    recording = mpi.record(work, 2, program, sampler="agent")
    assert_ring(recording)
    assert places(recording, "MPI_Allreduce") == {planted_line("mpi_ring.cpp")}


@pytest.mark.once
def test_mpi4py(work):
    python = "/usr/bin/python3"
    if work.run(python, "-c", "import mpi4py", status=None).returncode:
        pytest.skip("mpi4py is not installed")
    assert_ring(OPEN_MPI.record(work, 2, python, PROGRAMS / "mpi_ring.py"))


@pytest.mark.once
def test_programs_without_a_known_mpi_are_left_alone(work):
    def library(name, *flags):
        return work.build("mpi_absent.c", "-shared", "-fPIC", *flags, name=name)

    def notes(recording):
        return [
            row["reason"]
            for row in recording.query("SELECT * FROM notes WHERE subject LIKE '%MPI%'")
        ]

    recording = work.record(work.build("mpi_absent.c", "-ldl"))
    assert (recording.result.stdout, notes(recording)) == ("no MPI\n", [])

    stubs = library("libstubs.so", "-DSTUBS")
    recording = work.record(work.build("mpi_absent.c", "-Wl,--no-as-needed", stubs))
    assert (recording.result.stdout, notes(recording)) == ("MPI_Init gave 42\n", [])

    unknown = library("libothermpi.so", "-DSTUBS", "-DPROFILING")
    recording = work.record(work.build("mpi_absent.c", "-Wl,--no-as-needed", unknown))
    assert recording.result.stdout == "MPI_Init gave 42\n"
    assert "libothermpi.so is an unknown MPI" in notes(recording)[0]
    assert recording.share("main", "MPI_Init") + recording.share("main", "PMPI_Init") > 0.5
    assert calls(recording) == {}


@pytest.mark.once
def test_another_pmpi_tool_and_returned_errors_still_work(work):
    recording = MPICH.record(work, 2, MPICH.build(work, "mpi_own_tool.c"))
    assert recording.result.stdout == "the tool saw 3 sends, 2 failed\n"
    assert calls(recording)[0, "MPI_Send"] == (3, 8)
    assert assert_causal(recording) == 1


@pytest.mark.once
@pytest.mark.parametrize("mpi", [OPEN_MPI, MPICH], ids=str)
def test_a_truncated_message_keeps_its_place_in_the_order(work, mpi):
    recording = mpi.record(work, 2, mpi.build(work, "mpi_truncated.c"))
    assert recording.result.stdout == "3 failed\n"
    rows = recording.query("SELECT matched FROM messages")
    assert [row["matched"] for row in rows] == [1] * 6


def test_a_flood_of_calls_is_written_whole(work):
    rounds = 10000  # more rows than a chunk holds
    recording = OPEN_MPI.record(work, 2, OPEN_MPI.build(work, "mpi_job.c"), "fine", rounds)
    found = calls(recording)
    for rank in 0, 1:
        assert found[rank, "MPI_Send"] == found[rank, "MPI_Recv"] == (rounds, 4 * rounds)
    assert recording.value("SELECT count(*) FROM messages") == 2 * rounds


@pytest.mark.once
@pytest.mark.parametrize("steps, least, most", [(0, 0.6, None), (20, 0.02, 0.5)])
def test_work_between_rapid_polls_is_not_polling(work, steps, least, most):
    recording = MPICH.record(work, 1, MPICH.build(work, "mpi_polling.c"), steps)
    assert calls(recording)[0, "MPI_Iprobe"] == (500000, 0)
    polled_ns = recording.value("SELECT sum(end_ns - start_ns) FROM mpi_calls WHERE folded")
    share = polled_ns / int(recording.result.stdout)
    assert share > least and (most is None or share < most)
