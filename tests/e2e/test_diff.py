"""`diff`, `record --repeat`, and the viewer's share of both."""

import json
import os
import re
import signal

import pytest
from harness import BUILD, FIXTURES, PROGRAMS, ROOT, Recording, need

GPU = FIXTURES / "gpu"
PLAIN, DEBUG = GPU / "ncu" / "faults.wl", GPU / "kernels" / "debug-counters.wl"
MS = 1_000_000


def diff(work, a, b, *options, **more):
    paths = [getattr(side, "path", side) for side in (a, b)]
    return json.loads(work.warpline("diff", *paths, "--json", *options, **more).stdout)


def kinds(result):
    """The machine that runs the tests may be busy."""
    return [cause["kind"] for cause in result["causes"] if cause["kind"] != "load"]


def cause(result, kind):
    return next(each["text"] for each in result["causes"] if each["kind"] == kind)


def row(result, table, name):
    return next(each for each in result[table] if each["name"] == name)


def test_a_kernel_built_with_G_is_named_before_its_narrow_stores(work):
    result = diff(work, PLAIN, DEBUG)
    assert result["causes"][0]["kind"] == "gpu_debug_build"
    assert re.match(r"B is a debug build: nvcc's -G .*store_uint4", result["causes"][0]["text"])
    accesses = row(result, "kernel_code", "store_uint4")["accesses"]
    assert accesses["before"] == {"gst_inst_128bit": 1}
    assert accesses["after"]["gst_inst_32bit"] == 4 and "gst_inst_128bit" not in accesses["after"]
    page = work.warpline("diff", PLAIN, DEBUG).stdout
    assert re.search(r"1\. B is .* -G[\s\S]*global stores a thread +1 × 128-bit +4 × 32-bit", page)
    assert diff(work, DEBUG, PLAIN)["causes"][0]["text"].startswith("A is a debug build")


def test_without_counters_the_code_itself_is_compared(work):
    result = diff(work, GPU / "kernels" / "faults-sample.wl", GPU / "kernels" / "debug-sample.wl")
    assert kinds(result)[0] == "gpu_debug_build"
    kernel = row(result, "kernel_code", "store_uint4")
    assert kernel["basis"] == "code" and kernel["accesses"]["before"] == {"gst_inst_128bit": 1}


@pytest.mark.once
def test_emulated_kernels(work):
    need("nvcc")
    if not (BUILD / "lib" / "warpline" / "emulate").exists():
        pytest.skip("the emulator was not built")
    for name, flag in ("a", "-lineinfo"), ("b", "-G"):
        work.run("nvcc", "-arch=sm_90", flag, PROGRAMS / "diff" / "store.cu", "-o", name)
        work.warpline("emulate", "-o", f"{name}.wl", f"./{name}")
    result = diff(work, "a.wl", "b.wl", "--fail-above", "5%", status=3)
    assert kinds(result)[0] == "gpu_debug_build" and result["gate"]["metric"] == "gpu_instructions"
    accesses = row(result, "kernel_code", "store")["accesses"]
    assert accesses["before"] == {"gst_inst_128bit": 1} and accesses["after"]["gst_inst_32bit"] == 4


def test_a_recording_is_identical_to_itself(work):
    result = diff(work, GPU / "training.wl", GPU / "training.wl", "--fail-above", "0%")
    assert result["identical_code"] and not result["causes"] and not result["gate"]["failed"]
    assert result["kernels"] and result["functions"]
    assert not any(each["change"] for key in ("kernels", "functions") for each in result[key])
    assert any("single run" in note for note in result["notes"])
    assert not result["gate"]["conclusive"]


def test_arguments_environment_and_threads(work):
    app = work.build("diff/app.c")
    a = work.record(app, 60, 30)
    b = work.record(app, 60, 90, 2, env={"OMP_NUM_THREADS": "2", "MY_TOKEN": "hunter2"})
    result = diff(work, a, b)
    assert result["identical_code"] is True
    assert kinds(result)[:3] == ["threads", "arguments", "environment"]
    assert "60 30 in A, 60 90 2 in B" in cause(result, "arguments")
    assert cause(result, "environment") == "OMP_NUM_THREADS is unset in A, 2 in B"
    assert "MY_TOKEN (B)" in str(result) and "hunter2" not in str(result)
    assert result["functions"][0]["name"] == "varying"
    assert result["functions"][0]["change"] == pytest.approx(150 * MS, rel=0.25)
    assert result["functions"][0]["verdict"] == "unknown"
    assert row(result, "functions", "steady")["verdict"] == "noise"


def test_debug_builds_and_flags(work):
    builds = [
        work.record(work.build("diff/app.c", *flags, name=f"app{i}"), 20, 40 + 40 * i)
        for i, flags in enumerate([[], ["-O0"], ["-O3", "-funroll-loops"]])
    ]
    debug, flags = diff(work, builds[0], builds[1]), diff(work, builds[0], builds[2])
    assert kinds(debug)[0] == "debug_build" and "-O0" in cause(debug, "debug_build")
    assert "executable" in kinds(debug) and debug["identical_code"] is False
    assert kinds(flags)[0] == "compiler_flags"
    assert cause(flags, "compiler_flags").endswith("-O3 -funroll-loops only in B")


def test_a_library_found_through_the_search_path(work):
    for folder, rounds in ("old", 20_000_000), ("new", 60_000_000):
        (work.path / folder).mkdir()
        flags = ["-shared", "-fPIC", "-Dmain=enter", f"-DROUNDS={rounds}"]
        work.build("diff/rounds.c", *flags, name=f"{folder}/libwork.so")
    (work.path / "main.c").write_text("int enter(int, char **); int main() { enter(0, 0); }")
    app = work.build(work.path / "main.c", "-Lold", "-lwork")
    a = work.record(app, env={"LD_LIBRARY_PATH": "old"})
    result = diff(work, a, work.record(app, env={"LD_LIBRARY_PATH": f"/none:{work.path}/new/"}))
    assert kinds(result) == ["library", "environment"]
    assert cause(result, "library").count("libwork.so (found through LD_LIBRARY_PATH)") == 2


@pytest.mark.once
def test_counts_are_matched_across_a_rebuild_and_gated_exactly(work):
    need("valgrind")
    text = (PROGRAMS / "diff" / "rounds.c").read_text()
    moved = "\n" * 7 + text.replace("\tunsigned state = 1;", "\tunsigned state = 1;\n\n\tsink = 2;")
    for name, source, level, rounds in ("a", text, "-O1", 1000000), ("b", moved, "-O2", 2000000):
        (work.path / name).mkdir()
        (work.path / name / "rounds.c").write_text(source)
        app = work.build(work.path / name / "rounds.c", level, "-fipa-cp-clone", name=f"{name}/x")
        work.warpline("simulate", "-o", f"{name}.wl", app, rounds)
    result = diff(work, "a.wl", "b.wl", "--fail-above", "5%", status=3)
    assert result["gate"]["failed"] and result["gate"]["conclusive"]
    assert "grind was edited" in cause(result, "source")
    assert result["functions"][0]["name"] == "grind"
    line = result["lines"][0]
    assert line["place"]["after"]["line"] == line["place"]["before"]["line"] + 9
    assert line["verdict"] == "exact" and line["before"] % 1000000 == 0 < line["change"]
    assert result["instruction_kinds"]
    assert not diff(work, "b.wl", "a.wl", "--fail-above", "5%")["gate"]["failed"]

    timed = work.record(work.path / "a" / "x", 20_000_000)
    mixed = diff(work, "a.wl", timed)
    assert row(mixed, "functions", "grind")["unit"] == "share" and not mixed["totals"]
    refusal = work.warpline("diff", "a.wl", timed.path, "--fail-above", "5%", status=1)
    assert "cannot judge" in refusal.stderr


def test_repeated_runs_are_never_mixed(work):
    app = work.build("diff/app.c")
    (work.path / "input").write_text("abc\n")
    with open(work.path / "input") as stdin:
        recording = work.record("sh", "-c", f"cat; {app} 30 10", flags=["--rep", 3], stdin=stdin)
    assert recording.result.stdout == "abc\n" * 3
    assert sorted(os.listdir(work.path)) == ["1.wl", "app", "input"]
    report = recording.report()
    runs = report["runs"]
    assert runs["count"] == 3 and report["wall_ns"] == sorted(runs["wall_ns"])[1]
    assert report["complete"] and report["cpu"]["cpu_ns"] < 80 * MS
    assert [recording.report("--run", n)["wall_ns"] for n in (1, 2, 3)] == runs["wall_ns"]
    assert re.search(r"3 runs: .* ± ", recording.read("report"))
    query = work.warpline("query", recording.path, "select sum(weight_ns) from samples")
    assert int(query.stdout.split()[1]) == report["cpu"]["cpu_ns"] and "3 runs" in query.stderr
    assert "no run 4" in work.warpline("report", recording.path, "--run=4", status=1).stderr
    assert "several runs" in work.warpline("merge", "1.wl", "1.wl", "-o", "m.wl", status=1).stderr

    data = recording.path.read_bytes()
    (work.path / "cut.wl").write_bytes(data[: len(data) // 2])
    cut = Recording(work, "cut.wl")
    assert cut.report()["runs"]["wall_ns"] == runs["wall_ns"][:1]
    assert "Only 1 of 3 runs" in cut.read("report")


def test_appending_in_turns(work):
    app = work.build("diff/app.c")
    for _ in range(4):
        for name, ms in ("a.wl", 20), ("b.wl", 120):
            work.warpline("record", "--append", "-o", name, app, 10, ms)
    gate = ["--fail-above", "5%", "--metric", "cpu"]
    result = diff(work, "a.wl", "b.wl", *gate, status=3)
    assert result["interleaved"] and result["after"]["runs"] == 4
    assert row(result, "functions", "varying")["verdict"] == "real"
    assert row(result, "functions", "steady")["verdict"] == "noise"
    assert row(result, "totals", "cpu")["change"] == pytest.approx(100 * MS, rel=0.15)
    summary = work.warpline("diff", "a.wl", "b.wl", *gate, "--markdown", status=3).stdout
    assert "**Gate failed: CPU time" in summary and "| varying | app.c:" in summary
    before = (work.path / "a.wl").read_bytes()
    other = work.warpline("record", "--append", "-o", "a.wl", app, 1, 1, status=2)
    assert "not a recording of this command" in other.stderr
    assert (work.path / "a.wl").read_bytes() == before


def test_repeating_stops_at_a_run_that_ends_otherwise(work):
    script = "echo >>runs; test $(wc -l <runs) -lt 3 || exit 7"
    recording = work.record("sh", "-c", script, flags=["--repeat=5"], status=7)
    assert "run 3 did not end as the others did" in recording.result.stderr
    assert recording.report()["runs"]["count"] == 2


def test_ctrl_c_ends_the_repeating_of_a_command_that_catches_it(work):
    script = "trap 'exit 0' INT; echo ready; read line"
    process = work.start("record", "--repeat", 9, "-o", "a.wl", "sh", "-c", script)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(60) == 0 and process.communicate()[0] == ""
    assert Recording(work, "a.wl").report()["runs"]["count"] == 1


@pytest.mark.once
def test_mpi_jobs(work):
    need("mpirun.openmpi")
    app = work.build("mpi_job.c", compiler="mpicc.openmpi")
    launch = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n"]
    env = {"OMPI_MCA_mpi_yield_when_idle": "1"}
    a = work.record(*launch, 2, app, "finish", flags=["--repeat", 2], env=env)
    result = diff(work, a, work.record(*launch, 3, app, "finish", env=env))
    assert a.report()["mpi"]["ranks"] == 2 and result["before"]["runs"] == 2
    assert cause(result, "ranks").endswith("2 in A, 3 in B") and kinds(result)[0] == "ranks"
    assert result["identical_code"] and result["mpi_calls"]
    assert not kinds(diff(work, a, work.record(*launch, 2, app, "finish", env=env)))


def test_unrelated_incomplete_and_imported_recordings_get_notes(work):
    assert "unrelated" in str(diff(work, GPU / "edges.wl", GPU / "training.wl")["notes"])
    data = (GPU / "training.wl").read_bytes()
    (work.path / "cut.wl").write_bytes(data[: len(data) // 2])
    assert "B is incomplete" in str(diff(work, GPU / "training.wl", "cut.wl")["notes"])
    gate = work.warpline("diff", GPU / "training.wl", "cut.wl", "--fail-above=5%", status=1)
    assert "cut.wl is incomplete" in gate.stderr

    name = "<b>|*x*"
    for file, length in ("a", 100), ("b", 300):
        event = dict(ph="X", cat="kernel", name=name, pid=0, tid=7, ts=0, dur=length)
        trace = {"traceEvents": [{**event, "args": {"stream": 7, "correlation": 1}}]}
        trace["traceEvents"].append(dict(ph="X", name="step", pid=1, tid=1, ts=0, dur=2 * length))
        (work.path / f"{file}.json").write_text(json.dumps(trace))
        work.warpline("import", f"{file}.json", "-o", f"{file}.wl")
    result = diff(work, "a.wl", "b.wl")
    assert result["identical_code"] is None and "imported" in str(result["notes"])
    assert row(result, "kernels", name)["change"] == 200_000
    assert row(result, "ranges", "step")["change"] == 400_000
    assert r"| \<b\>\|\*x\* |" in work.warpline("diff", "a.wl", "b.wl", "--markdown").stdout
    assert not diff(work, GPU / "edges.wl", "b.wl")["functions"]


@pytest.mark.parametrize(
    "words, status, message",
    [
        (["diff", PLAIN], 2, "two recordings"),
        (["diff", PLAIN, "none.wl"], 1, "none.wl"),
        (["diff", PLAIN, PLAIN, "--fail-above", "0.05"], 2, "such as 5%"),
        (["diff", PLAIN, PLAIN, "--fail-above", "nan%"], 2, "such as 5%"),
        (["diff", PLAIN, PLAIN, "--fail-above", "5%", "--metric", "x"], 1, "wall, cpu, gpu"),
        (["diff", PLAIN, PLAIN, "--markdown", "--json"], 2, "does not go"),
        (["record", "--repeat", "0", "true"], 2, "from 1 to 1000"),
        (["record", "--append", "true"], 2, "needs -o"),
        (["record", "--repeat", "2", "./none"], 127, "cannot run"),
    ],
)
def test_bad_requests(work, words, status, message):
    assert message in work.warpline(*words, status=status).stderr
    assert not os.listdir(work.path)


@pytest.mark.once
def test_the_viewer_in_chromium(work):
    need("node", os.environ.get("CHROMIUM", "chromium"))
    if not (ROOT / "node_modules" / "playwright-core").exists():
        pytest.skip("playwright-core is not installed; run `npm ci`")
    script = ROOT / "tests" / "web" / "diff.test.js"
    result = work.run("node", script, status=None, env={"WARPLINE_BUILD": str(BUILD)}, timeout=400)
    assert result.returncode == 0, result.stdout + result.stderr
