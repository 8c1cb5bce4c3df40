"""A seeded few of the ordeals that tests/field/test_ordeals_in_full.py runs."""

import gzip
import resource

import pytest

import ordeals
from harness import Workspace


@pytest.fixture(scope="module")
def job():
    with Workspace() as workspace:
        yield workspace.build("long/job.c", "-fno-ipa-icf")


@pytest.fixture(scope="module")
def shim():
    with Workspace() as workspace:
        yield workspace.build("long/failing.c", "-shared", "-fPIC")


@pytest.mark.once
def test_kills(work, job):
    """How long a flush may be held up on a crowded machine is not the recorder's doing."""
    ordeals.for_each(ordeals.kill_at_random, [(work, job, seed, 1) for seed in range(6)], 6)


def test_scribbles(work, job):
    ordeals.for_each(ordeals.scribble, [(work, job, seed) for seed in (4, 1, 10, 11)])


@pytest.mark.once
def test_failures_while_recording(work, job, shim):
    cases = []
    for kind in "malloc", "write":
        fixed = work, shim, ["--keep-last=1ms", job, "threads", 1], kind
        total = ordeals.record_failing(*fixed, 10**9, "once")
        cases += [(*fixed, total * i * i // 144, ("once", "always")[i % 2]) for i in range(12)]
    ordeals.for_each(ordeals.record_failing, cases)


@pytest.mark.once
def test_failures_while_reading(work, shim):
    cases = []
    for words in ordeals.READINGS:
        expected = work.warpline(*words).stdout
        total = ordeals.read_failing(work, shim, words, expected, 10**9, "once")
        cases += [(work, shim, words, expected, total * i // 5, "once") for i in range(1, 5)]
    ordeals.for_each(ordeals.read_failing, cases)


@pytest.mark.parametrize("mode, count", [("crowd", 200), ("processes", 100)])
def test_every_task_is_kept_or_counted(work, job, mode, count):
    ordeals.account(work, job, mode, count)


@pytest.mark.once
def test_the_rings_have_no_data_race(work):
    sources = "base/[emv]*.c", "format/ring_reader.c", "format/ring_writer.c"
    ordeals.under_tsan(work, "format/ring_test.c", sources, "each_ring_*")


@pytest.mark.once
@pytest.mark.parametrize(
    "start, piece, cause",
    [(b"", b"[", "256"), (b'[{"name":"', b"x" * 100, "32 MiB")],
    ids=["deep", "long"],
)
def test_an_endless_trace_is_refused_under_a_memory_cap(work, start, piece, cause):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (400 << 20, 400 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    head = gzip.compress(b'{"traceEvents":' + (start or b'[{"args":'))
    (work.path / "t.json.gz").write_bytes(head + gzip.compress(piece * 100_000) * 200)
    result = work.warpline("import", "t.json.gz", "-o", "t.wl", status=1, preexec_fn=cap)
    assert cause in result.stderr
