"""Python frames among native ones, and names for generated code."""

import functools
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PROGRAMS, need

pytestmark = pytest.mark.once

SCENES = PROGRAMS / "python/scenes.py"
MS = 1_000_000


@functools.cache
def find_python(version):
    """On the PATH, among pyenv's, or in a folder of WARPLINE_PYTHONS, which comes first."""
    folders = [
        *filter(None, os.environ.get("WARPLINE_PYTHONS", "").split(":")),
        *Path.home().glob(f".pyenv/versions/{version}.*/bin"),
        *os.get_exec_path(),
    ]
    for folder in folders:
        path = shutil.which(f"python{version}", path=folder)
        if path and subprocess.run([path, "-V"], capture_output=True).returncode == 0:
            return path
    return None


def need_python(version):
    return find_python(version) or pytest.skip(f"Python {version} is not installed")


def line_of(text):
    lines = SCENES.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(text))


def time_ns(recording, where):
    stacks = f"SELECT stack_id FROM frames WHERE {where}"
    return recording.value(
        f"SELECT coalesce(sum(weight_ns), 0) FROM samples WHERE stack_id IN ({stacks})"
    )


def under(stacks, *names):
    """The time in stacks that have these frames one after another."""
    wanted = ";".join(["", *names, ""])
    return sum(weight for stack, weight in stacks.items() if wanted in ";".join(["", *stack, ""]))


def used_ns(recording):
    keys = "'run.user_ns', 'run.system_ns'"
    return recording.value(f"SELECT sum(number) FROM facts WHERE key IN ({keys})")


def test_a_known_split_reads_within_three_points_by_line(work, sampler):
    script = shutil.copy(SCENES, work.path)
    recording = work.record_as_user(sys.executable, script, "split", sampler=sampler)
    spent = json.loads(recording.result.stdout)
    heavy, light = (
        time_ns(recording, f"function = 'split' AND line = {line_of('# ' + name)}")
        for name in ("heavy", "light")
    )
    assert heavy / (heavy + light) == pytest.approx(spent["heavy"] / sum(spent.values()), abs=0.03)
    assert heavy + light == pytest.approx(sum(spent.values()), rel=0.05)


@pytest.mark.parametrize(
    "version, sampler",
    [("3.11", "perf"), ("3.11", "agent"), ("3.12", "perf"), ("3.13", "perf")],
    indirect=["sampler"],
)
def test_frames_are_exact_in_every_kind_of_code(work, version, sampler):
    recording = work.record(need_python(version), SCENES, "variety", sampler=sampler)
    stacks = recording.stacks()
    for milliseconds, *names in [
        (60, "Thread._bootstrap_inner", "Thread.run", "in_thread", "burn"),
        (60, "<module>", "variety", "in_child", "burn"),
        (40, "variety", "relay", "numbers", "burn"),
        (40, "outer", "inner", "burn"),
        (40, "variety", "Größe.__init__", "burn"),
        (40, "variety", "Größe.計算", "Größe.計算.<locals>.<lambda>", "burn"),
        (40, "variety", "Größe.𠀀", "burn"),
        (40, "variety", "by_key", "burn"),
        (100, "variety", *["descend"] * 5001, "burn"),
    ]:
        least_ns = 0.4 * milliseconds * MS if sampler == "perf" else 0  # ticks are few
        assert under(stacks, *names) > least_ns, names[:4]
    report = recording.report("--by", "line")
    made = {(row["name"], row["line"]) for row in report["lines"] if row["name"][:5] == "made_"}
    assert made <= {(f"made_{number}", number + 2) for number in range(10, 20)} and len(made) >= 5
    assert report["lost_events"] == 0
    assert under(stacks, "_PyEval_EvalFrameDefault") < 5 * MS


def test_numpy_and_python_frames_alternate_in_order(work, sampler):
    pytest.importorskip("numpy")
    recording = work.record(sys.executable, SCENES, "arrays", sampler=sampler)
    rows = recording.query(
        "SELECT stack_id, function, module, line FROM frames ORDER BY stack_id, depth DESC"
    )
    stacks = {}
    for row in rows:
        is_numpy = "_multiarray_umath" in (row["module"] or "")
        name = "NUMPY" if is_numpy else row["function"]
        name += f":{row['line']}" if name == "arrays" else ""
        if stacks.setdefault(row["stack_id"], ())[-1:] != (name,):
            stacks[row["stack_id"]] += (name,)
    weights = recording.query("SELECT stack_id, weight_ns FROM samples")

    def total(*names):
        return sum(under({stacks[row["stack_id"]]: row["weight_ns"]}, *names) for row in weights)

    caller = f"arrays:{line_of('(numpy.arange(5))')}"
    assert total("<module>", caller, "NUMPY", "arrays.<locals>.weigh", "burn") > 70 * MS
    assert total("<module>", f"arrays:{line_of('# sorts')}", "NUMPY") > 100 * MS
    lines = {row["line"]: row for row in recording.report("--by", "python")["python_lines"]}
    assert lines[line_of("# sorts")]["self_ns"] > 100 * MS
    assert "Hottest Python lines" in recording.read("report")


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_waits_with_one_native_stack_keep_their_own_lines(work, version):
    recording = work.record(need_python(version), SCENES, "naps")
    rows = recording.query(
        "SELECT line, count(*) AS n FROM waits JOIN frames USING (stack_id)"
        " WHERE function = 'naps' AND cause = 'sleep' GROUP BY line ORDER BY line"
    )
    assert rows == [{"line": line_of(f"# {which} nap"), "n": 20} for which in ("first", "second")]


@pytest.mark.parametrize("lines", [1, 2])
def test_the_backward_pass_goes_to_its_line_unless_that_is_in_doubt(work, lines):
    work.build("python/autograd.cpp", "-g0", "-shared", "-fPIC", compiler="g++")
    calls = "torch.backward()\n" * lines
    (work.path / "train.py").write_text(
        f"import ctypes\ntorch = ctypes.CDLL('./autograd')\n{calls}"
    )
    rows = work.record(sys.executable, "train.py").report("--by", "python")["python_lines"]
    hot = [row["line"] for row in rows if row["self_ns"] > 50 * MS and row["line"] > 2]
    assert hot == ([3] if lines == 1 else [])


@pytest.mark.parametrize("way", ["child", "exec"])
def test_each_program_has_one_sampler_and_no_time_counts_twice(work, way):
    work.need_perf_event()
    script = shutil.copy(SCENES, work.path)
    native = work.build("agent/signals.c")
    recording = work.record_as_user(sys.executable, script, "mixed", way, native, "block_all")
    spent_ns = json.loads(recording.result.stdout.splitlines()[0])["python"]
    assert time_ns(recording, "function = 'burn' AND file LIKE '%.py'") == pytest.approx(
        spent_ns, rel=0.05
    )
    assert recording.value("SELECT sum(weight_ns) FROM samples") < 1.1 * used_ns(recording)
    assert 150 * MS < time_ns(recording, "function = 'work'") < 400 * MS
    assert recording.report()["process_count"] == (2 if way == "child" else 1)


@pytest.mark.parametrize("flags", [[], ["--sampler=agent"]])
def test_work_with_a_rhythm_of_a_millisecond_is_judged_fairly(work, flags):
    """Samples in step with it, four a round, would give a multiple of 25%."""
    work.need_perf_event()
    recording = work.record(sys.executable, SCENES, "rhythm", flags=["-F", "4000", *flags])
    if not recording.query("SELECT 1 FROM facts WHERE key = 'cpu.agent_pulses'"):
        pytest.skip("the agent has no pulses under seccomp or before Linux 5.13")
    early, late = (time_ns(recording, f"function LIKE '%.{name}'") for name in ("early", "late"))
    assert early / (early + late) == pytest.approx(0.375, abs=0.08)


def test_time_in_the_kernel_goes_to_the_line_that_called_it(work):
    work.need_perf_event()
    recording = work.record(sys.executable, SCENES, "system")
    spent = json.loads(recording.result.stdout)
    reader, burn = (time_ns(recording, f"function = '{name}'") for name in ("reader", "burn"))
    assert reader / (reader + burn) == pytest.approx(spent["reader"] / sum(spent.values()), abs=0.1)
    assert recording.share("reader", "[kernel]") > 0.7 * recording.share("reader")

    # Time that waits for its stack must not move the samples of user code.
    burns = json.loads(recording.result.stderr.splitlines()[0])
    origin_ns = recording.value("SELECT number FROM facts WHERE key = 'run.start_ns'")
    rows = recording.query(
        "SELECT time_ns FROM samples WHERE stack_id IN (SELECT stack_id FROM frames"
        " WHERE function = 'burn' EXCEPT SELECT stack_id FROM frames WHERE function = '[kernel]')"
    )
    times = [origin_ns + row["time_ns"] for row in rows]
    inside = [time for time in times if any(start <= time <= end for start, end in burns)]
    assert len(inside) >= 0.95 * len(times) > 20


@pytest.mark.parametrize("version", ["3.11", "3.12", "3.13"])
def test_frames_that_change_under_fast_sampling_do_no_harm(work, version):
    recording = work.record(need_python(version), SCENES, "hostile", flags=["-F", "10000"])
    assert recording.result.stdout == "{}\n"
    assert recording.share("hostile", "<lambda>") > 0


def test_annotate_shows_source_that_the_recording_holds(work):
    script = work.path / "my größe.py"
    script.write_bytes(b"\xef\xbb\xbf" + SCENES.read_bytes().replace(b"\n", b"\r\n"))
    recording = work.record(sys.executable, script.name, "split")
    script.unlink()
    text = recording.read("annotate", "split")
    shown = [line for line in text.splitlines() if line.strip()[:1].isdigit()]
    assert [int(line.split()[0]) for line in shown] == list(
        range(line_of("def split():"), line_of("# light") + 1)
    )
    assert "%" in shown[2] and shown[2].endswith('burn("heavy", 140)  # heavy')
    assert "my größe.py" in text and "instructions" not in text
    listing = json.loads(
        recording.read("annotate", "<listcomp>" if sys.version_info < (3, 12) else "burn", "--json")
    )
    assert listing["python"] and "number * number" in listing["lines"][0]["text"]


def test_modes_keep_or_leave_out_each_kind_of_frame(work):
    def record(*flags):
        source = "def work():\n for _ in range(3_000_000): pass\nwork()"
        return work.record(sys.executable, "-c", source, flags=flags)

    assert record("--python=full").share("_PyEval_EvalFrameDefault", "<module>", "work") > 0.3
    off = record("--python=off")
    assert off.share("work") == 0 and off.share("_PyEval_EvalFrameDefault") > 0.3
    assert "Python frames" not in off.read("report")
    bare = work.record(sys.executable, SCENES, "split", flags=["--no-source"])
    assert b"# heavy" not in bare.read("annotate", "split").encode()
    assert "on, full or off" in work.warpline("record", "--python=x", "true", status=2).stderr


def test_an_unknown_version_has_native_frames_and_says_so(work, sampler):
    python = find_python("3.14") or need_python("3.10")
    recording = work.record(python, SCENES, "split", sampler=sampler)
    [note] = [note for note in recording.report()["notes"] if note["subject"] == "Python frames"]
    assert "is not supported" in note["reason"] and python[-4:] in note["reason"]
    assert recording.share("split") == 0 and recording.share("_PyEval_EvalFrameDefault") > 0.5


def test_an_interpreter_that_is_loaded_late_is_found(work, sampler):
    ask = "import sysconfig as s; print('/'.join(s.get_config_vars('LIBDIR', 'INSTSONAME')))"
    library = Path(work.run(sys.executable, "-c", ask).stdout.strip())
    if not library.exists() or ".so" not in library.name:
        pytest.skip("libpython is not installed")
    recording = work.record(work.build("python/embeds.c", "-ldl"), library, sampler=sampler)
    assert recording.share("main", "host", "<module>", "guest", "called_back") > 0.2
    assert recording.share("main") > 0.8


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the generated code is x86-64's")
def test_perf_maps_name_generated_code_over_time(work, sampler):
    recording = work.record(work.build("python/jit.c"), sampler=sampler)
    for pid in recording.result.stdout.split():
        Path(f"/tmp/perf-{pid}.map").unlink()
    for where in (
        "function = 'first' AND file = '/a b/größe.js' AND line = 3",
        "function = 'Type.second'",
        "function = 'at exit'",
        "function = 'in child'",
    ):
        assert time_ns(recording, where) == pytest.approx(100 * MS, rel=0.4), where
    assert "generated code" not in " ".join(n["subject"] for n in recording.report()["notes"])


def test_node_functions_have_names_and_files(work):
    need("node")
    (work.path / "fib.js").write_text(
        "\nfunction fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
        "fib(36); console.log(process.pid);\n"
    )
    recording = work.record("node", "--perf-basic-prof", "fib.js")
    Path(f"/tmp/perf-{int(recording.result.stdout)}.map").unlink()
    [fib] = [row for row in recording.report()["functions"] if row["name"] == "fib"]
    assert (fib["file"], fib["line"]) == (str(work.path / "fib.js"), 2)
    assert fib["self_ns"] > 20 * MS
