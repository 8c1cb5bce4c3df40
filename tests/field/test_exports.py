"""Every export of every kind of recording, in the tool that it is meant for."""

import functools

import consumers
import emulation
import pytest
from consumers import Case
from harness import BUILD, FIXTURES, Recording, Workspace, need
from mpi_harness import OPEN_MPI

TIMELINES = {
    "perfetto": functools.partial(consumers.check_in_perfetto, format="perfetto"),
    "chrome": functools.partial(consumers.check_in_perfetto, format="chrome"),
    "otf2": consumers.check_in_otf2_print,
}
PROFILES = {
    "folded": consumers.check_in_flamegraph,
    "pprof": consumers.check_in_pprof,
    "callgrind": consumers.check_in_callgrind_annotate,
    "speedscope": consumers.check_in_speedscope,
    "firefox": consumers.check_in_firefox,
}
TABLES = {"sqlite": consumers.check_in_sqlite, "csv": consumers.check_as_csv}
EVERY = {**TIMELINES, **PROFILES, **TABLES}


def hostile(work):
    work.run(BUILD / "tests" / "hostile_recording", "hostile.wl")
    return Case(Recording(work, "hostile.wl"))


def cuda(work):
    return Case(Recording(work, FIXTURES / "gpu" / "graph.wl"))


def pytorch(work):
    return Case(Recording(work, FIXTURES / "gpu" / "training.wl"))


def mpi(work):
    return Case(OPEN_MPI.record(work, 3, OPEN_MPI.build(work, "mpi_every_call.c")))


def waits(work):
    return Case(work.record("sh", "-c", "seq 300000 | sort -R | xz -1 | (sleep 0.05; wc -c)"))


def gpu_time(work):
    return Case(Recording(work, FIXTURES / "gpu" / "edges.wl"), "--time=2..3", metric="gpu")


def imported(work):
    work.run(BUILD / "bench" / "synthesize", 5000, "trace.json")
    work.warpline("import", "trace.json", "-o", "trace.wl")
    return Case(Recording(work, "trace.wl"))


def simulated(work):
    need("valgrind")
    work.warpline("simulate", "-o", "simulated.wl", work.build("simulate/known.c"), "walk", 4096, 2)
    return Case(Recording(work, "simulated.wl"), event="instructions")


def emulated(work):
    program = emulation.build_faults(work, *emulation.PTX_ONLY)
    return Case(emulation.emulate(work, program, "uncoalesced"), event="warp_instructions")


@pytest.fixture(scope="module")
def made():
    with Workspace() as work:
        yield functools.cache(lambda maker: maker(work))


@pytest.mark.parametrize("format", EVERY)
@pytest.mark.parametrize("maker", [hostile, cuda, pytorch, mpi, waits])
def test_a_measured_run(made, maker, format):
    EVERY[format](made(maker))


@pytest.mark.parametrize("format", PROFILES)
@pytest.mark.parametrize("maker", [gpu_time, simulated, emulated])
def test_other_weights(made, maker, format):
    PROFILES[format](made(maker))


@pytest.mark.parametrize("format", [*TIMELINES, *TABLES])
def test_an_imported_trace(made, format):
    EVERY[format](made(imported))


@pytest.mark.parametrize("maker", [simulated, emulated])
def test_counts_are_the_default_weight_and_have_no_timeline(made, maker):
    case = made(maker)
    consumers.check_as_csv(case)
    plain = Case(case.recording)
    consumers.check_in_sqlite(plain)
    assert plain.export("folded").read_text() == case.export("folded").read_text() != ""
    assert f"({maker.__name__})" in plain.export("callgrind").read_text()
    for format in TIMELINES:
        words = "export", case.recording.path, f"--format={format}", "-o", "out"
        assert "counts and no times" in case.work.warpline(*words, status=1).stderr
