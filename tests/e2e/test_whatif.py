"""The critical path and whatif on real programs; tests/analysis/graph_test.c has exact times."""

import json

import pytest

from harness import FIXTURES, ROOT, Recording, Workspace
from mpi_harness import OPEN_MPI

GPU_PAIRS = FIXTURES / "gpu" / "pairs"


def whatif(recording, *arguments):
    return json.loads(recording.read("whatif", "--json", *arguments))


def on_path(report, name):
    return sum(row["time_ns"] for row in report["critical_path"] if row["name"] == name)


def cpu_ns(report, name):
    return sum(row["self_ns"] for row in report["functions"] if row["name"] == name)


@pytest.fixture(scope="module")
def threads():
    with Workspace() as work:
        yield work.build("pairs/threads.c")


@pytest.fixture(scope="module")
def side_thread(threads):
    with Workspace() as work:
        yield work.record(threads, "side_thread", "before", 0.3)


@pytest.mark.parametrize("scene", ["pipeline", "locked", "piped", "monitored"])
def test_the_path_follows_wake_ups(work, threads, sampler, scene):
    report = work.record(threads, scene, "before", 0.4, sampler=sampler).report()
    assert report["split_basis"] == "critical_path"
    assert sum(row["time_ns"] for row in report["critical_path"]) == report["wall_ns"]
    assert sum(part["time_ns"] for part in report["split"]) == report["wall_ns"]
    assert on_path(report, "checksum") > 0.6 * cpu_ns(report, "checksum")
    assert on_path(report, "render") < 0.4 * on_path(report, "checksum")


def test_a_wait_can_matter_more_than_the_hottest_function(work, threads):
    recording = work.record(threads, "latency", "before", 0.3)
    report = recording.report()
    assert report["functions"][0]["name"] == "render"
    if on_path(report, "render"):
        pytest.skip("the machine is so busy that rendering took longer than the naps")
    sleep = next(row for row in report["critical_path"] if row["kind"] == "wait")
    assert (sleep["name"], sleep["function"]) == ("sleep", "fetch")
    assert "bottleneck" in [finding["kind"] for finding in report["findings"]]
    assert whatif(recording, "--speedup=render=10")["gain_ns"] < sleep["time_ns"] / 20
    answer = whatif(recording, "--speedup=fetch=inf")
    assert answer["changes_path"] and 0 < answer["gain_ns"] < sleep["time_ns"]


def test_the_answer_adds_up(side_thread):
    answer = whatif(side_thread, "--speedup=checksum=2x", "--speedup", "function:encode=2")
    assert answer["wall_ns"] == side_thread.report()["wall_ns"]
    assert answer["wall_ns"] == sum(
        answer[f"{key}_ns"] for key in ("overhead", "gain", "predicted_wall")
    )
    assert 0 < answer["overhead_ns"] < answer["wall_ns"] / 10
    assert [change["name"] for change in answer["changes"]] == ["checksum", "encode"]
    assert whatif(side_thread, "--speedup=checksum=0.25")["gain_ns"] < 0
    assert whatif(side_thread, "--speedup=main=1")["gain_ns"] == 0


def test_a_line_can_be_named(side_thread):
    row = next(row for row in side_thread.report("--by=line")["lines"] if row["name"] == "encode")
    [change] = whatif(side_thread, f"--speedup=work.h:{row['line']}=2")["changes"]
    assert change["kind"] == "line"
    assert change["time_ns"] == pytest.approx(row["self_ns"], rel=0.3)


@pytest.mark.parametrize(
    "argument, status, words",
    [
        ("--speedup=chcksum=2", 1, "nearest: checksum"),
        ("--speedup=kernel:checksum=2", 1, 'no kernel named "checksum"'),
        ("--without-sync=nothing", 1, "no synchronisation"),
        ("--without-sync=", 1, "no synchronisation"),
        ("--balance-ranks", 1, "no MPI calls"),
        ("--speedup=checksum", 2, "NAME=FACTOR"),
        ("--json", 2, "say what to change"),
        *(
            (f"--speedup=checksum={factor}", 2, "factor is a number")
            for factor in ("0", "-2", "nan", "2%", "")
        ),
    ],
)
def test_bad_wishes_are_refused(work, side_thread, argument, status, words):
    assert words in work.warpline("whatif", side_thread.path, argument, status=status).stderr


def test_ranges_of_an_imported_trace_are_exact(work, tmp_path):
    spans = [("a b=c", 0, 10000), ("é", 10000, 30000), ("inner", 20000, 6000)]
    events = [
        {"name": name, "ph": "X", "ts": start, "dur": length, "pid": 1, "tid": 1}
        for name, start, length in spans
    ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    work.warpline("import", tmp_path / "trace.json", "-o", tmp_path / "trace.wl")
    answer = whatif(
        Recording(work, tmp_path / "trace.wl"),
        *("--speedup=a b=c=2", "--speedup=é=3", "--speedup=inner=2"),
    )
    assert answer["predicted_wall_ns"] == pytest.approx(14e6, rel=1e-3)
    assert not answer["weak"]


def test_a_crowded_machine_makes_a_prediction_weak(work, threads):
    recording = work.record("taskset", "-c", 0, threads, "rounds", "before", 0.2)
    assert "oversubscribed" in [
        doubt["kind"] for doubt in whatif(recording, "--speedup=checksum=2")["doubts"]
    ]


@pytest.mark.alone
def test_a_healthy_program_has_nothing_to_fix(work, threads):
    assert "nothing significant" in work.record(threads, "monitored", "before", 0.2).read("report")


@pytest.mark.once
def test_the_path_passes_openmp_barriers(work):
    program = work.build("pairs/openmp.c", "-fopenmp")
    report = work.record(
        program, "boundary", "before", 0.3, env={"OMP_WAIT_POLICY": "passive"}
    ).report()
    assert on_path(report, "checksum") > 0.6 * cpu_ns(report, "checksum")


def test_balanced_ranks_take_the_mean_time(work):
    recording = OPEN_MPI.record(
        work, 2, OPEN_MPI.build(work, "pairs/mpi.c"), "uneven", "before", 0.3
    )
    report = recording.report()
    assert next(row for row in report["critical_path"] if row["name"] == "render")["rank"] == 1
    # The ranks work for 10 and 40 parts, and would for 25 each.
    saved = whatif(recording, "--balance-ranks")["gain_ns"]
    assert saved > 0.25 * on_path(report, "render")
    assert 0 <= whatif(recording, "--ideal-network")["gain_ns"]
    assert saved < whatif(recording, "--speedup=render=inf")["gain_ns"]


# What each scene of pairs/cuda.cu took on the H100 after its fix, in milliseconds.
@pytest.mark.parametrize(
    "scene, kind, function, after_ms",
    [
        ("idle", "idle_gpu", "checksum", None),
        ("stride", "uncoalesced", "by_columns", None),
        ("launches", "launch_bound", "launch_steps", None),
        ("waiting", "needless_sync", "waiting", 312),
        ("unpinned", "pageable_copies", "unpinned", 131),
        ("allocations", "gpu_allocation_loop", "allocations", 154),
        ("rows", "small_copies", "rows", 22.5),
        ("turns", "serial_copies", "turns", 149),
        ("shared_stream", "default_stream", "shared_stream", 91),
    ],
)
def test_a_planted_gpu_fault_comes_first(work, scene, kind, function, after_ms):
    recording = Recording(work, GPU_PAIRS / f"{scene}.wl")
    first = recording.report("--range=scene")["findings"][0]
    assert (first["kind"], first["function"]) == (kind, function)
    before_ns = whatif(recording, "--range=scene", "--speedup=main=1")["predicted_wall_ns"]
    if after_ms:
        assert (before_ns - first["gain_ns"]) / 1e6 == pytest.approx(after_ms, rel=0.15, abs=8)


def test_without_its_sync_the_cpu_runs_beside_the_gpu(work):
    answer = whatif(
        Recording(work, GPU_PAIRS / "waiting.wl"), "--range=scene", "--without-sync=waiting"
    )
    assert answer["predicted_wall_ns"] == pytest.approx(313e6, rel=0.02)


def test_a_busy_gpu_has_nothing_to_fix(work):
    recording = Recording(work, GPU_PAIRS / "healthy.wl")
    assert recording.report("--range=scene")["findings"] == recording.report()["findings"] == []


def test_the_order_of_changes_does_not_matter(work):
    recording = Recording(work, GPU_PAIRS / "starved-item.wl")
    changes = ["--without-sync=starved.py:40", "--speedup=DtoH=0.01"]
    assert whatif(recording, *changes)["gain_ns"] == whatif(recording, *changes[::-1])["gain_ns"]


def test_kernels_with_long_and_like_names(work):
    recording = Recording(work, GPU_PAIRS / "starved-item.wl")
    table = recording.read("report").partition("On the critical path")[2].partition("\n\n")[0]
    assert "[GPU]" in table and max(map(len, table.splitlines())) <= 110
    refusal = work.warpline("whatif", recording.path, "--speedup=gemm_=2", status=1).stderr
    assert 'kernels with "gemm_" in their names' in refusal


@pytest.mark.parametrize("fault, kind", [("loader", "idle_gpu"), ("item", "needless_sync")])
def test_a_starved_training_loop_is_blamed_on_its_line(work, fault, kind):
    report = Recording(work, GPU_PAIRS / f"starved-{fault}.wl").report()
    lines = (ROOT / "tests/gpu/programs/starved.py").read_text().splitlines()
    first = report["findings"][0]
    assert first["kind"] == kind and lines[first["line"] - 1].endswith(f"planted: {fault}")
    if fault == "loader":
        assert report["gpu_gaps"][0]["line"] == first["line"]


def test_every_gpu_gap_is_charged(work):
    report = Recording(work, GPU_PAIRS / "waiting.wl").report("--range=scene")
    busy_ns = sum(kernel["total_ns"] for kernel in report["kernels"])
    gaps = report["gpu_gaps"]
    assert sum(gap["time_ns"] for gap in gaps) == pytest.approx(
        report["wall_ns"] - busy_ns, rel=0.01
    )
    assert gaps[0]["name"] == "render"
