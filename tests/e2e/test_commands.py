"""The command line, and the output that scripts rely on."""

import json
import os
import pty
import shutil
import subprocess

import pytest

from harness import DENY_PERF, PROGRAMS, WARPLINE, Workspace


@pytest.fixture(scope="module")
def split(scenes):
    with Workspace() as workspace:
        yield workspace.record(scenes, "split")


def test_default_names_never_overwrite_and_the_newest_is_read(work):
    for number in 1, 2:
        assert f"saved as echo.{number}.wl" in work.warpline("echo", number).stderr
    assert json.loads(work.warpline("report", "--json").stdout)["command"] == ["echo", "2"]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("record", "command to run is missing"),
        ("record -F 0 true", "from 1 to"),
        ("record --gpu=on true", "--gpu takes off"),
        ("record -o", "needs a value"),
        ("report --bye line", "the nearest is --by"),
        ("report --by nothing", "--by takes function"),
        ("report --time 3..1", "A before B"),
        ("report --time 1", "A..B"),
        ("report --pid x", "whole number"),
        ("report --source-map x", "OLD=NEW"),
        ("report a.wl b.wl", "too many"),
        ("annotate a.wl", "name is missing"),
        ("query", "SQL is missing"),
        ("export", "--format is missing"),
        ("-x", "unknown option -x"),
    ],
)
def test_usage_errors(work, arguments, cause):
    result = work.warpline(*arguments.split(), status=2)
    assert cause in result.stderr and result.stderr.count("\n") == 1


def test_failures_name_their_cause(work, split):
    for arguments, cause in (
        (["report"], "no recording"),
        (["annotate", split.path, "sixtx"], "nearest: sixty"),
        (["query", split.path, "SELECT x FROM samples"], "no such column: x"),
        (["query", split.path, "ATTACH 'made.db' AS other"], "attached"),
        (["report", split.path, "--pid", 1], "no process 1"),
        (["report", split.path, "--range", "step"], 'no range named "step"'),
        (["report", split.path, "--time", "9000.."], "selects nothing"),
    ):
        assert cause in work.warpline(*arguments, status=1).stderr
    assert not list(work.path.iterdir())
    with open("/dev/full", "w") as full:
        assert (
            subprocess.run(
                [WARPLINE, "report", split.path], stdout=full, stderr=subprocess.PIPE
            ).returncode
            == 1
        )


def test_every_view_has_the_same_total(split):
    total = split.value("SELECT sum(weight_ns) FROM samples")
    assert split.report()["cpu"]["cpu_ns"] == sum(split.stacks().values()) == total
    for by, key, column in (
        ("function", "functions", "self_ns"),
        ("line", "lines", "self_ns"),
        ("caller", "callers", "self_ns"),
        ("thread", "threads", "cpu_ns"),
        ("process", "processes", "cpu_ns"),
    ):
        assert sum(row[column] for row in split.report("--by", by)[key]) == total
        assert len(split.read("report", "--by", by).splitlines()) > 1
    assert split.report("--by", "caller")["callers"][0]["caller"] == "split"


def test_sql_joins_samples_to_frames(split):
    rows = split.csv(
        "SELECT function, sum(weight_ns) AS ns FROM samples JOIN frames USING (stack_id) "
        "WHERE depth = 0 GROUP BY 1 ORDER BY 2 DESC LIMIT 1"
    )
    assert rows == [["function", "ns"], ["sixty", str(split.report()["functions"][0]["self_ns"])]]


@pytest.mark.parametrize(
    "bound", ["= 0", "= 2", "< 2", "<= 1", "= -1", "< 1.5", "= 1 OR depth = 3"]
)
def test_sql_stops_at_a_depth_and_loses_no_frame(split, bound):
    for rows in "frames", "samples JOIN frames USING (stack_id)":
        sql = f"SELECT count(*), sum(stack_id), sum(depth) FROM {rows} WHERE "
        assert split.csv(f"{sql} depth {bound}") == split.csv(f"{sql} +depth {bound}")


def test_time_narrows_every_command(split):
    sql = "SELECT min(time_ns) FROM samples JOIN frames USING (stack_id) WHERE function = 'thirty'"
    end = split.value(sql)
    window = ["--time", f"..{end}ns"]
    report = split.report(*window)
    assert report["wall_ns"] == end
    assert "thirty" not in [row["name"] for row in report["functions"]]
    assert "thirty" not in split.read("export", "--format", "folded", *window)
    assert split.read("query", sql, *window).splitlines()[1] == ""


def test_annotate_adds_up_and_finds_the_loop(split):
    listing = json.loads(split.read("annotate", "sixty", "--json"))
    with_inlined = split.report("--no-inline")["functions"][0]["self_ns"]
    assert sum(row["self_ns"] for row in listing["instructions"]) == with_inlined
    assert sum(row["self_ns"] for row in listing["lines"]) == listing["self_ns"]
    inner = max(listing["loops"], key=lambda loop: (loop["self_ns"], loop["depth"]))
    assert inner["self_ns"] > 0.95 * listing["self_ns"]
    assert inner["first_address"] <= listing["hottest_address"] <= inner["last_address"]
    page = split.read("annotate", "sixty")
    assert "SPINNER(sixty)" in page and "└" in page and "Skid:" in page


def test_a_debug_build_is_the_first_finding(work, split):
    report = work.record(work.build("cpu/plugin.c", "-O0")).report()
    (finding,) = report["findings"]
    assert (finding["kind"], finding["function"]) == ("debug_build", "hot")
    assert (
        finding["file"].endswith("plugin.c") and finding["line"] > 0 and "-O2" in finding["advice"]
    )
    # Code that runs for less time also waits less for a core.
    no_core_ns = sum(part["time_ns"] for part in report["waiting"] if part["kind"] == "runnable")
    assert 170e6 < finding["gain_ns"] < 230e6 + no_core_ns
    assert split.report()["findings"] == []


def test_source_map_finds_text_that_was_left_out(work):
    folder = shutil.copytree(PROGRAMS / "cpu", work.path / "old")
    recording = work.record(work.build(folder / "plugin.c"), flags=["--no-source"])
    folder.rename(work.path / "new é")
    assert "NAMED_SPINNER" not in recording.read("annotate", "hot")
    mapping = ["--source-map", f"{folder}={work.path}/new é"]
    assert "NAMED_SPINNER(NAME)" in recording.read("annotate", "hot", *mapping)
    assert recording.report(*mapping)["functions"][0]["file"] == f"{work.path}/new é/plugin.c"


def test_provenance_keeps_no_secret(work, scenes):
    env = {
        "OMP_NUM_THREADS": "3",
        "HOME_ADDRESS": "hidden1",
        "CUDA_API_KEY": "hidden2",
        "TORCH_HUB": "https://me:hidden3@x/",
    }
    recording = work.record(scenes, "once", env=env)
    facts = {row["key"]: row["text"] for row in recording.query("SELECT key, text FROM facts")}
    assert [facts["env." + name] for name in env] == ["3", None, None, None]
    assert facts["host.kernel"] == os.uname().release
    assert recording.value(
        "SELECT count(*) FROM facts WHERE key = 'loaded' AND module LIKE '%libc.so%'"
    )
    assert "-O2" in recording.value("SELECT compiler FROM functions WHERE name = 'sixty'")
    assert len(recording.value("SELECT build_id FROM modules WHERE path LIKE '%scenes'")) == 40


def test_users_text_stays_text(work):
    name = os.fsdecode(b'=a;"b,\x1b[2J\xc3\xa9\xff')
    program = work.build("cpu/plugin.c", "-s", name=name)
    recording = work.record(program)
    shown = '=a;"b,\\x1b[2Jé\\xff'
    for arguments in ["report"], ["report", "--by", "thread"], ["export", "--format=folded"]:
        assert "\x1b" not in recording.read(*arguments)
    assert shown in recording.read("report")
    assert recording.csv("SELECT name FROM processes") == [["name"], ["'" + shown]]
    assert recording.value("SELECT name FROM processes") == shown.replace("\\x1b", "\x1b")
    assert any(stack[-1].startswith('=a:"b,') for stack in recording.stacks())


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_only_on_a_terminal(split, no_color):
    leader, follower = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    subprocess.run([WARPLINE, "report", split.path], stdout=follower, env=env, check=True)
    assert (b"\x1b[" in os.read(leader, 4096)) == (not no_color)
    os.close(leader)
    os.close(follower)
    assert "\x1b" not in split.read("report")


def test_doctor_says_what_is_denied_and_the_remedy(work):
    checks = json.loads(work.run(DENY_PERF, WARPLINE, "doctor", "--json").stdout)["checks"]
    by_key = {check["key"]: check for check in checks}
    assert not by_key["perf_event"]["available"] and "PERFMON" in by_key["perf_event"]["remedy"]
    assert by_key["agent"]["available"]
    assert "to get it" in work.run(DENY_PERF, WARPLINE, "doctor").stdout


def test_json_keeps_columns_of_one_name(work):
    rows = work.record("true").query("SELECT 1 AS name, 2 AS name, 3 AS name")
    assert rows == [{"name": 1, "name:1": 2, "name:2": 3}]
