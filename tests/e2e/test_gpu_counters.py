"""Recordings from an H100, beside what Nsight Compute measured there: see tests/gpu/ncu.py."""

import gzip
import json

import pytest

from harness import FIXTURES, Recording

FOLDER = FIXTURES / "gpu" / "ncu"
OF_PEAK = ".avg.pct_of_peak_sustained_elapsed"
THROUGHPUTS = [
    "sm__throughput",
    "gpu__compute_memory_throughput",
    "gpu__dram_throughput",
    "l1tex__throughput",
]
# It polls barriers, so no two runs of it count the same.
POLLING_KERNEL = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_NNT"


def load(work, program):
    recording = Recording(work, FOLDER / f"{program}.wl")
    theirs = json.loads(gzip.decompress((FOLDER / f"{program}.json.gz").read_bytes()))
    # The programs' own first step, which only writes, is not one of the kernels under test.
    return recording, {name: kernel for name, kernel in theirs.items() if "fill" not in name}


@pytest.mark.parametrize("program, kernels", [("faults", 20), ("gemm", 2)])
def test_counters_agree(work, program, kernels):
    recording, theirs = load(work, program)
    sql = "select kernel, metric, value from kernel_counters"
    ours = {(row["kernel"], row["metric"]): row["value"] for row in recording.query(sql)}
    assert len(theirs) == kernels
    for name, kernel in theirs.items():
        for metric, value in kernel["counters"].items():
            if metric.removesuffix(OF_PEAK) in THROUGHPUTS:
                assert ours[name, metric] == pytest.approx(value, rel=0.05, abs=0.5), (name, metric)
            elif metric == "lts__throughput" + OF_PEAK:
                assert ours[name, metric] == pytest.approx(value, rel=0.05, abs=3), name
            elif "_op_" in metric and "sass" in metric or "ops_path" in metric:
                assert ours[name, metric] == value, (name, metric)
            elif "inst_executed" in metric and name != POLLING_KERNEL:
                assert ours[name, metric] == value, (name, metric)


@pytest.mark.parametrize("program", ["faults", "gemm"])
def test_every_instruction_has_the_same_counts(work, program):
    recording, theirs = load(work, program)
    theirs.pop(POLLING_KERNEL, None)
    ours = {
        (row["function"], row["metric"], row["address"]): row["value"]
        for row in recording.query("select * from costs")
        if row["function"] in theirs
    }
    assert len(ours) > 5000
    assert ours == {
        (name, cost, 16 * position): value
        for name, kernel in theirs.items()
        for cost, values in kernel["costs"].items()
        for position, value in enumerate(values)
        if value
    }


def test_tensor_cores_are_busy_only_in_their_kernel(work):
    recording = Recording(work, FOLDER / "gemm-metrics.wl")
    sql = f"select min(start_ns) a, max(end_ns) b from kernels where name = '{POLLING_KERNEL}'"
    [kernel] = recording.query(sql)
    sql = "select time_ns from counters where name = 'tensor core throughput' and value > 20"
    busy = [row["time_ns"] for row in recording.query(sql)]
    assert busy and kernel["a"] - 500_000 < min(busy) and max(busy) < kernel["b"]


def test_replays_are_not_taken_for_idle_time(work):
    findings = Recording(work, FOLDER / "gemm.wl").report()["findings"]
    assert not [finding for finding in findings if "idle" in finding["title"]]


def test_replays_are_in_no_time_of_the_program(work):
    recording = Recording(work, FOLDER / "faults.wl")
    parts = {part["kind"]: part["time_ns"] for part in recording.report()["split"]}
    held_ns = recording.value("select sum(start_ns - launch_ns) from kernels where replayed")
    assert parts["replays"] == pytest.approx(held_ns, rel=0.01)
    measured_ns = recording.value(
        "select (select sum(value) from kernel_counters where metric = 'gpu__time_duration.sum')"
        " + (select sum(end_ns - start_ns) from kernels where not replayed)"
    )
    folded = recording.read("export", "--format=folded", "--metric=gpu").splitlines()
    kernels = [line for line in folded if ";Copy " not in line and ";Memset" not in line]
    assert sum(int(line.rsplit(" ", 1)[1]) for line in kernels) == measured_ns
