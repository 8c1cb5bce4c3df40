"""OpenCL on PoCL, whose device is the CPU, and NCCL with a stand-in."""

import shutil
import sys

import pytest

from harness import Workspace
from marked import marked_line

SOURCE = "runtimes/opencl.c"
ITEMS, BYTES = 1 << 16, 4 << 16


@pytest.fixture(scope="module")
def opencl():
    """The programs, and an environment in which their kernel is built only once."""
    with Workspace() as workspace:
        env = {"POCL_CACHE_DIR": str(workspace.path), "POCL_MAX_PTHREAD_COUNT": "2"}
        env["OCL_ICD_VENDORS"] = "pocl.icd"
        linked = workspace.build(SOURCE, "-lOpenCL", name="linked")
        looks_up = workspace.build(SOURCE, "-DLOOKS_UP", "-ldl", name="looks_up")
        if workspace.run(linked, "plain", 1, 1, env=env, status=None).returncode:
            pytest.skip("PoCL is not installed")
        yield {"linked": linked, "looks_up": looks_up, "env": env}


def record(work, opencl, *arguments, program="linked", **options):
    return work.record(opencl[program], *arguments, env=opencl["env"], **options)


def links(recording, kind):
    return recording.query(
        "WITH spans AS MATERIALIZED (SELECT id, name, start_ns, end_ns FROM calls UNION ALL SELECT"
        " id, name, start_ns, end_ns FROM kernels UNION ALL SELECT id, name, start_ns, end_ns FROM"
        " copies) SELECT a.name || ' > ' || b.name AS pair, b.start_ns - a.start_ns AS after_start,"
        " b.start_ns - a.end_ns AS after_end, b.end_ns - a.end_ns AS end_after_end"
        " FROM links JOIN spans a ON a.id = from_id JOIN spans b ON b.id = to_id"
        f" WHERE kind = '{kind}' ORDER BY a.start_ns"
    )


@pytest.mark.parametrize("way", ["both", "layer", "preload"])
def test_a_program_that_never_asked_for_profiling(work, opencl, way):
    # A loader without layers is one that does not read the variable.
    without = (
        "import ctypes, os; del os.environ['OPENCL_LAYERS'];"
        "ctypes.CDLL('./plain.so').main(4, (ctypes.c_char_p * 4)(b'', b'plain', b'20', b'3'))"
    )
    if way == "preload":
        work.build(SOURCE, "-shared", "-fPIC", "-lOpenCL", name="plain.so")
        recording = work.record(sys.executable, "-c", without, env=opencl["env"])
    else:
        program = "looks_up" if way == "layer" else "linked"
        recording = record(work, opencl, "plain", 20, 3, program=program)
    alone = work.run(opencl["linked"], "plain", 20, 3, env=opencl["env"])
    assert recording.result.stdout == alone.stdout and "times -7" in alone.stdout

    report = recording.report()
    (kernel,) = report["kernels"]
    assert (kernel["name"], kernel["count"]) == ("brew", 20)
    assert kernel["launched_from"]["line"] == marked_line(SOURCE, "launch")
    copies = {row["name"]: (row["count"], row["bytes"]) for row in report["copies"]}
    assert copies == {
        "Copy HtoD": (1, BYTES // 2),
        "Copy DtoH": (1, BYTES),
        "Fill": (1, BYTES),
        "Map": (1, 0),
        "Unmap": (1, 0),
    }
    assert report["lost_events"] == 0
    shapes = recording.query("SELECT DISTINCT grid_x, block_x, stream FROM kernels")
    assert shapes == [{"grid_x": ITEMS // 64, "block_x": 64, "stream": 1}]
    launches = "SELECT count(*) FROM calls WHERE kind = 'launch' AND runtime = 'OpenCL'"
    assert recording.value(launches) == 20
    assert "brew > clFinish" in [link["pair"] for link in links(recording, "sync")]
    page = recording.read("report") + recording.read("kernel", "brew")
    assert "OpenCL kernels" in page and "CUDA" not in page and "--gpu" not in page


def test_device_times_are_exact_and_lie_between_launch_and_wait(work, opencl):
    recording = record(work, opencl, "timed", 8, 10)
    durations = recording.query("SELECT end_ns - start_ns AS ns FROM kernels ORDER BY start_ns")
    assert [row["ns"] for row in durations] == [int(ns) for ns in recording.result.stdout.split()]
    launches, waits = links(recording, "launch"), links(recording, "sync")
    assert len(launches) == len(waits) == 8
    assert all(link["after_start"] >= 0 for link in launches)
    assert all(link["end_after_end"] >= 0 for link in waits)


def test_out_of_order_queues_and_callbacks(work, opencl):
    recording = record(work, opencl, "tangled", 0, 3)
    alone = work.run(opencl["linked"], "tangled", 0, 3, env=opencl["env"])
    assert recording.result.stdout == alone.stdout
    copies = recording.query("SELECT bytes, stream FROM copies ORDER BY bytes")
    assert [tuple(row.values()) for row in copies] == [(1000, 2), (2000, 1), (3000, 1)]
    waits = links(recording, "stream_wait")
    assert [link["pair"] for link in waits] == ["Copy HtoD > brew"] * 2
    assert all(link["after_end"] >= 0 for link in waits)
    assert recording.report()["lost_events"] == 0


def test_work_that_never_ran_is_counted_as_lost(work, opencl):
    (loss,) = record(work, opencl, "abandoned", 0, 1).report()["losses"]
    assert (loss["what"], loss["count"]) == ("OpenCL commands", 1)


@pytest.mark.once
def test_gpu_off_leaves_opencl_alone(work, opencl):
    recording = record(work, opencl, "plain", 1, 1, flags=["--gpu=off"])
    assert recording.value("SELECT count(*) FROM calls") == 0


def test_nccl_calls_have_their_sizes(work):
    library = ["-shared", "-fPIC"]
    shutil.copy(work.build("runtimes/fake_nccl.c", *library), work.path / "libnccl.so.2")
    flags = ["-L.", "-l:libnccl.so.2", "-Wl,-rpath,$ORIGIN"]
    work.build("runtimes/collectives.c", *library, *flags, name="train.so")
    recording = work.record(
        sys.executable, "-c", "import ctypes as c; print(c.CDLL('./train.so').train())"
    )
    assert recording.result.stdout == "442\n"
    calls = recording.query(
        "SELECT name, bytes, nccl_rank, nccl_ranks, nccl_peer, nccl_type FROM calls"
        " WHERE runtime = 'NCCL' ORDER BY start_ns"
    )
    assert [tuple(call.values()) for call in calls] == [
        *[("ncclAllReduce", 4000, 3, 4, None, "float32")] * 3,
        ("ncclAllGather", 400, 3, 4, None, "bfloat16"),
        ("ncclBcast", 56, 3, 4, 2, "int64"),
        ("ncclSend", 20, 3, 4, 1, "float32"),
        ("ncclGroupEnd", None, None, None, None, None),
        ("ncclAllReduce", None, None, None, None, "float32"),
    ]
    line = marked_line("runtimes/collectives.c", "reduce")
    (row,) = [row for row in recording.report()["nccl_calls"] if row["line"] == line]
    assert (row["name"], row["count"], row["bytes"], row["ranks"]) == ("ncclAllReduce", 3, 12000, 4)
    assert "12.0 kB" in recording.read("report", "--by", "nccl")
