"""`warpline simulate`, against code whose counts are known, and the import of Callgrind files."""

import gzip
import json
import os
import random
import re
import signal

import pytest

from harness import ROOT, Recording, Workspace, need

pytestmark = pytest.mark.once

LINE, BYTES, PASSES = 64, 1 << 20, 2
LOADS = BYTES // LINE * PASSES * 4
# Without these, gcc would make copies of a function for the arguments that it sees.
FLAGS = ["-fno-ipa-cp", "-fno-ipa-icf"]


def simulate(work, *command, flags=(), name="simulated.wl", **options):
    need("valgrind")
    path = work.path / name
    return Recording(work, path, work.warpline("simulate", "-o", path, *flags, *command, **options))


def function(report, name):
    return next(row for row in report["functions"] if row["name"] == name)


def loop_of(recording, name):
    listing = json.loads(recording.read("annotate", "--json", name))
    (loop,) = listing["loops"]
    inside = range(loop["first_address"], loop["last_address"] + 1)
    return [row for row in listing["instructions"] if row["address"] in inside]


@pytest.fixture(scope="module")
def known():
    with Workspace() as work:
        yield work.build("simulate/known.c", *FLAGS)


@pytest.fixture(scope="module")
def walked(known):
    with Workspace() as work:
        yield simulate(work, known, "walk", BYTES, PASSES)


def test_counts_are_those_of_the_code(walked):
    load, step, branch = (row["events"] for row in loop_of(walked, "walk"))
    assert [row["instructions"] for row in (load, step, branch)] == [LOADS] * 3
    # The array is too large for the first level, and fits in the last.
    assert load["L1-dcache-loads"] == load["L1-dcache-load-misses"] == LOADS
    assert load["LLC-load-misses"] == BYTES // LINE
    assert (step["L1-dcache-loads"], step["branches"], branch["branches"]) == (0, 0, LOADS)
    assert PASSES * 4 <= branch["branch-misses"] < 100


def test_the_geometry_is_the_one_chosen(work, known):
    flags = ["--l1d", "2M,16", "--llc=4m,4,128"]
    recording = simulate(work, known, "walk", BYTES, PASSES, flags=flags)
    load = loop_of(recording, "walk")[0]["events"]
    assert load["L1-dcache-load-misses"] == BYTES // LINE
    assert load["LLC-load-misses"] == BYTES // 128
    assert recording.report()["counts"]["caches"]["l1d"] == "2097152 B, 64 B, 16-way associative"


def test_a_second_run_counts_the_same(walked, known):
    again = simulate(walked.workspace, known, "walk", BYTES, PASSES, name="again.wl")
    for name in "walk", "repeat", "main":
        assert function(again.report(), name) == function(walked.report(), name)


def test_callers_get_their_own_counts(walked):
    stacks = walked.stacks()
    once, thrice = (
        sum(count for stack, count in stacks.items() if stack[-4:] == tail)
        for tail in [("main", caller, "repeat", "walk") for caller in ("once", "thrice")]
    )
    assert thrice == 3 * once and once + thrice == function(walked.report(), "walk")["self_count"]
    assert sum(stacks.values()) == walked.report()["counts"]["events"]["instructions"]
    # Only the first caller meets a cold cache.
    folded = walked.read("export", "--format", "folded", "--event", "LLC-load-misses")
    assert f"main;once;repeat;walk {BYTES // LINE}\n" in folded
    assert "thrice;repeat;walk" not in folded


def test_every_reader_shows_counts_and_no_time(walked):
    report = walked.report()
    assert (report["wall_ns"], report["cpu"]["cpu_ns"], report["split"]) == (None, None, [])
    assert report["counts"]["simulator"].startswith("callgrind")
    assert function(report, "walk")["self_ns"] is None
    assert report["instruction_mix"]["functions"][0]["shares"]["memory"] == pytest.approx(
        1 / 3, 1e-3
    )
    tables = [["report", "--by", by] for by in ("line", "caller", "thread", "process")]
    for command in ["report"], ["annotate", "walk"], *tables:
        text = walked.read(*command)
        assert "simulated" in text.lower() and not re.search(r"\d (ns|µs|ms|s)\b", text), text
    assert f"{LOADS:,}" in walked.read("annotate", "walk")
    assert "__asm__" in walked.read("annotate", "walk")
    assert walked.report("--by", "caller")["callers"][0]["caller"] == "repeat"
    assert walked.report("--event", "L1-dcache-stores")["functions"][0]["name"] != "walk"
    total = walked.value("select sum(value) from totals where metric = 'instructions'")
    assert total == report["counts"]["events"]["instructions"]
    assert walked.value("select count(*) from samples") == 0
    walked.read("report", "--html", "page.html")
    assert '"flame:branch-misses"' in (walked.workspace.path / "page.html").read_text()
    whatif = walked.workspace.warpline("whatif", walked.path, "--speedup", "walk=2", status=1)
    assert "no times" in whatif.stderr
    unknown = walked.workspace.warpline("report", walked.path, "--event", "cycles", status=1)
    assert 'no event "cycles"; it has instructions, ' in unknown.stderr


def test_a_signed_division_by_8_costs_more_than_a_shift(work):
    recording = simulate(work, work.build("simulate/eighths.c", *FLAGS))
    marks = int(recording.result.stdout)
    divides, shifts = (loop_of(recording, name) for name in ("divides", "shifts"))
    assert {row["events"]["instructions"] for row in divides + shifts} == {marks}
    assert len(divides) >= len(shifts) + 2


def test_each_thread_and_process_counts_once(work, known):
    recording = simulate(work, known, "family", status=3)
    assert (recording.result.stdout, recording.result.stderr) == ("out\n", "err\n")
    assert loop_of(recording, "walk")[0]["events"]["instructions"] == 21111
    report = recording.report("--by", "thread")
    assert (report["process_count"], report["thread_count"]) == (4, 5)
    assert (report["exit_code"], report["lost_events"]) == (3, 0)
    parent = next(row["pid"] for row in report["threads"] if row["name"] == "thread 2")
    listing = json.loads(recording.read("annotate", "--json", "--pid", parent, "walk"))
    assert max(row["self_count"] for row in listing["instructions"]) == 11


def test_a_killed_process_is_a_loss_and_its_signal_is_passed_on(work):
    temporary = work.path / "temporary files"
    temporary.mkdir()
    need("valgrind")
    command = ["simulate", "-o", "killed.wl", "sh", "-c", "echo ready $$ >pid; echo ready; read x"]
    process = work.start(*command, env={**os.environ, "TMPDIR": str(temporary)})
    os.kill(int((work.path / "pid").read_text().split()[1]), signal.SIGKILL)
    assert "Valgrind wrote no counts" in process.communicate()[1]
    assert process.returncode == -signal.SIGKILL
    (loss,) = Recording(work, work.path / "killed.wl").report()["losses"]
    assert "SIGKILL" in loss["reason"] and not list(temporary.iterdir())


def test_a_missing_valgrind_gets_one_line(work, known):
    result = work.warpline("simulate", known, status=1, env={"PATH": str(work.path)})
    assert result.stderr.count("\n") == 1 and "apt install valgrind" in result.stderr
    assert not list(work.path.iterdir())
    work.warpline("simulate", "./absent", status=127)


@pytest.mark.parametrize(
    "geometry, message",
    [
        ("48K", "SIZE can be 32768 or 65536"),
        ("32K,8,48", "power of two"),
        ("64,1,64", "more than one line"),
        ("0", "from 1 to 1G"),
        ("99999999999999999999G", "from 1 to 1G"),
        ("32K,", "expected SIZE"),
        ("32K,8,64,1", "expected SIZE"),
        ("big", "expected SIZE"),
    ],
)
def test_a_bad_geometry_is_refused(work, geometry, message):
    assert message in work.warpline("simulate", "--l1d", geometry, "true", status=2).stderr


CALLS = """# callgrind format
events: Steps Bytes

fl=(1) top.c
fn=(1) main
3 10
cfn=(2) left
calls=1 10
+1 130 8
cfi=(2) é "x".c
cfn=(3) leaf
calls=3 20
+1 300

fn=(2)
11 30
fi=(3) inlined.h
7 . 3
cfi=(2)
cfn=(3)
calls=1 20
* 100 5

fl=(2)
fn=(3)
0x15 400 5
cfn=(3)
calls=9 20
* 350 4
"""


def imported(work, content, status=0):
    (work.path / "in").write_bytes(content if isinstance(content, bytes) else content.encode())
    result = work.warpline("import", "in", "-o", "in.wl", status=status)
    return Recording(work, work.path / "in.wl", result)


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig"))]
)
def test_an_import_shares_costs_among_calls(work, save):
    recording = imported(work, save(CALLS))
    assert recording.stacks() == {
        ("main",): 10,
        ("main", "left"): 30,
        ("main", "left", "leaf"): 100,
        ("main", "leaf"): 300,
    }
    lines = recording.report("--by", "line", "--event", "Bytes")["lines"]
    places = [(row["name"], row["file"], row["line"], row["self_count"]) for row in lines[:2]]
    assert places == [("leaf", 'é "x".c', 21, 5), ("left", "inlined.h", 7, 3)]
    assert "simulated" not in recording.read("report").lower()


@pytest.mark.parametrize(
    "body, message",
    [
        ("", "without any costs"),
        ("1 2\n", 'line 2: costs come before any "fn="'),
        ("fn=(9)\n", "(9) was never defined"),
        ("fn=f\n1 2 3\n", "more costs than the 1 events"),
        ("fn=f\n1 2x\n", '"2x" is not a number'),
        ("fn=f\n1 99999999999999999999\n", "not a number of 64 bits"),
        ("fn=f\n" + "1 9000000000000000000\n" * 2, "add up past"),
        ("fn=f\ncalls=1 2\nfn=g\n", "cost of the call before it is missing"),
        ("what\n", "not of the Callgrind format"),
    ],
)
def test_a_bad_file_is_refused(work, body, message):
    assert message in imported(work, "events: A\n" + body, status=1).result.stderr
    assert not (work.path / "in.wl").exists()


def test_any_graph_of_calls_keeps_every_count(work):
    """With cycles, and with calls whose costs contradict those of their callees."""
    chance = random.Random(5)
    for _ in range(10):
        text, expected = "events: A B\n", {}
        for name in range(12):
            costs = [chance.choice([1, 7, 10**6, 10**17]) for _ in range(3)]
            expected[f"f{name}"] = sum(costs)
            text += f"fn=f{name}\n" + "".join(f"{i} {c} -{c}\n" for i, c in enumerate(costs, 1))
            for _ in range(chance.randrange(4)):
                cost = chance.choice([0, -3, 5, 10**9, 9 * 10**18])
                text += f"cfn=f{chance.randrange(14)}\ncalls=1 1\n{chance.randrange(9)} {cost} 1\n"
        rows = imported(work, text).report()["functions"]
        assert {row["name"]: row["self_count"] for row in rows} == expected
        assert all(row["events"]["B"] == -row["events"]["A"] for row in rows)


def test_an_import_agrees_with_callgrind_annotate(work, known):
    need("valgrind", "callgrind_annotate")
    options = ["--tool=callgrind", "--callgrind-out-file=out", "--dump-instr=yes"]
    work.run("valgrind", *options, "--collect-jumps=yes", known, "walk", BYTES, PASSES)
    text = (work.path / "out").read_text()
    report = imported(work, text).report()
    assert report["lost_events"] == 0 and report["counts"]["simulator"]
    for flag, key in ("no", "self_count"), ("yes", "total_count"):
        peer = work.run(
            "callgrind_annotate", "--threshold=100", f"--inclusive={flag}", "out"
        ).stdout
        for name in "walk", "repeat", "thrice", "once":
            count = re.search(rf"^ *([\d,]+) .*known.c:{name} ", peer, re.M)[1].replace(",", "")
            assert function(report, name)[key] == pytest.approx(int(count), abs=2 * (flag == "yes"))
    assert imported(work, text[: text.index("\n\n", len(text) // 2)]).report()["lost_events"] == 1


def test_samples_from_other_tools(work):
    folder = ROOT.parent / "shared" / "samples" / "speedscope" / "callgrind"
    if not folder.is_dir():
        pytest.skip(f"there is no {folder}")
    for sample in folder.iterdir():
        stacks = imported(work, sample.read_bytes()).stacks()
        assert (stacks["main", "func2"], stacks["main", "func1", "func2"]) == (400, 300)
