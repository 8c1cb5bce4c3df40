"""Builds and launches MPI programs, and checks that their messages and collectives fit together."""

import collections
import time
from dataclasses import dataclass

import pytest
from harness import WARPLINE, Recording, need

# Ranks outnumber cores here, and may run as root.
ENVIRONMENT = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_osc": "sm",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


@dataclass(frozen=True)
class Mpi:
    name: str

    def __str__(self):
        return self.name

    @property
    def launcher(self):
        need(f"mpirun.{self.name}")
        return f"mpirun.{self.name}"

    def build(self, work, source, *flags, wrapper="mpicc", **options):
        return work.build(source, *flags, compiler=f"{wrapper}.{self.name}", **options)

    def record(self, work, ranks, *command, env=None, **options):
        """`warpline record mpirun -n RANKS COMMAND`."""
        env = {**ENVIRONMENT, **(env or {})}
        return work.record(self.launcher, "-n", ranks, *command, env=env, **options)

    def record_inside(self, work, ranks, *command, flags=(), env=None, **options):
        """`mpirun -n RANKS warpline record COMMAND`."""
        path = work.path / "job.wl"
        words = [self.launcher, "-n", ranks, WARPLINE, "record", "-o", path, *flags, *command]
        result = work.run(*words, env={**ENVIRONMENT, **(env or {})}, **options)
        return Recording(work, path, result)


OPEN_MPI, MPICH = Mpi("openmpi"), Mpi("mpich")


def calls(recording):
    """Maps each rank and function to its calls and bytes."""
    sql = "SELECT rank, name, count(*) AS n, sum(bytes) AS bytes FROM mpi_calls GROUP BY 1, 2"
    return {(r["rank"], r["name"]): (r["n"], r["bytes"]) for r in recording.query(sql)}


def expected_calls(work, ranks):
    """The same, from the files that mpi_every_call.c writes."""
    sums = collections.defaultdict(lambda: (0, 0))
    for rank in range(ranks):
        for line in (work.path / f"expected.{rank}").read_text().splitlines():
            name, size = line.split()
            sums[rank, name] = sums[rank, name][0] + 1, sums[rank, name][1] + int(size)
    return dict(sums)


def messages(recording):
    """Pairs each send with its receive, and fails unless all pair up with equal sizes."""
    channels = collections.defaultdict(lambda: {"send": [], "receive": []})
    sql = "SELECT * FROM mpi_operations WHERE kind IN ('send', 'receive') ORDER BY sequence"
    for row in recording.query(sql):
        ends = row["rank"], row["peer"]
        ends = ends if row["kind"] == "send" else ends[::-1]
        channels[row["communicator"], row["tag"], ends][row["kind"]].append(row)
    pairs = []
    for channel, rows in channels.items():
        sizes = [[row["bytes"] for row in rows[kind]] for kind in ("send", "receive")]
        assert sizes[0] == sizes[1], channel
        pairs += zip(rows["send"], rows["receive"])
    # The reader's own matching must agree.
    matched = recording.query("SELECT sender, receiver, send_ns, bytes, receive_ns FROM messages")
    assert collections.Counter(tuple(row.values()) for row in matched) == collections.Counter(
        (s["rank"], r["rank"], s["start_ns"], s["bytes"], r["end_ns"]) for s, r in pairs
    )
    return pairs


def assert_causal(recording):
    """No message arrives before it was sent. Returns how many there are."""
    pairs = messages(recording)
    assert [(s, r) for s, r in pairs if r["end_ns"] < s["start_ns"]] == []
    return len(pairs)


def facts(recording, key):
    """Maps each rank to the number of its fact."""
    sql = (
        "SELECT DISTINCT rank, number FROM facts JOIN processes USING (pid)"
        f" WHERE key = '{key}' AND rank IS NOT NULL"
    )
    return {row["rank"]: row["number"] for row in recording.query(sql)}


def other_host(work, name):
    """A command that runs its arguments as on another host, whose clock is a day off and drifts."""
    need("unshare")
    flags = "-shared", "-fPIC", f"-DDRIFT_START={int(time.time())}"
    clock = work.build("other_clock.c", *flags)
    variables = f"LD_PRELOAD={clock} ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0"
    script = f'hostname {name}; export {variables}; exec "$@"'
    command = ["unshare", "--uts", "--time", "--monotonic=86400", "--fork", "sh", "-c", script, "-"]
    if work.run(*command, "true", status=None).returncode:
        pytest.skip("UTS and time namespaces cannot be made here")
    return command


def assert_true_times(recording):
    """For `mpi_job clocks`: the ranks' barriers are as far apart as their dates say, to 1 ms."""
    printed = sorted(
        [int(word) for word in line.split()] for line in recording.result.stdout.splitlines()
    )
    rows = recording.query(
        "SELECT start_ns FROM mpi_calls WHERE name = 'MPI_Barrier' ORDER BY rank, 1"
    )
    shifts = [
        (before - row["start_ns"], after - row["start_ns"])
        for (_, before, after), row in zip(printed, rows, strict=True)
    ]
    assert len(shifts) >= 12
    for same_round in (shifts[i::6] for i in range(6)):
        assert max(low for low, _ in same_round) - min(high for _, high in same_round) < 1e6
