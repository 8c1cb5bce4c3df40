"""Exports of a made-up job whose names are all hostile. tests/field has those of real programs."""

import json
import os
import pty
import re
import resource
import signal
import subprocess
import time

import consumers
import pytest
from consumers import Case

from harness import BUILD, FIXTURES, WARPLINE, Recording

FORMATS = "folded perfetto chrome pprof speedscope firefox callgrind otf2 sqlite csv".split()
CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")
MS = 1_000_000


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.once
def test_perfetto_holds_every_span_sample_counter_and_arrow(hostile):
    arrows = consumers.check_in_perfetto(Case(hostile), "perfetto")
    assert arrows == hostile.value("SELECT count(*) FROM links") == 32


def test_speedscope_json_has_every_sample(hostile):
    """speedscope's own page takes too long to start here."""
    case = Case(hostile)
    document = json.loads(case.export("speedscope").read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    samples = [
        (names[stack[-1]], weight)
        for profile in document["profiles"]
        for stack, weight in zip(profile.get("samples", []), profile.get("weights", []))
    ]
    assert consumers.sums(samples) == case.weights()


@pytest.mark.once
def test_the_firefox_profiler_holds_every_sample_span_and_counter(hostile):
    consumers.check_in_firefox(Case(hostile, "--rank=1"))


def test_otf2_has_messages_and_collectives_inside_their_calls(hostile):
    counts = consumers.check_in_otf2_print(Case(hostile))
    assert counts["MPI_SEND"] == 8 and counts["MPI_COLLECTIVE_END"] == 16
    consumers.check_in_otf2_print(Case(hostile, "--rank=1", "--time=30ms..95ms"))


def test_callgrind_counts_a_recursive_function_once(hostile):
    case = Case(hostile)
    own, whole, of = consumers.check_in_callgrind_annotate(case)
    for rows, expected in (own, case.weights()), (whole, case.weights("true")):
        assert {name: sum(of(name, rows)) for name in expected} == expected


def test_tables_and_folded_stacks_hold_what_query_does(hostile):
    consumers.check_in_sqlite(Case(hostile, "--time=30ms..95ms"))
    consumers.check_as_csv(Case(hostile))
    consumers.check_as_csv(Case(hostile, "--range=-2+3"))
    consumers.check_in_flamegraph(Case(hostile, metric="gpu"))


def test_ranges_weigh_as_they_nest(work):
    events = [("outer", 0, 10), ("inner", 1, 3), ("inner", 5, 1), ("crossing", 9, 4)]
    trace = [dict(ph="X", pid=1, tid=1, name=n, ts=t * 1000, dur=d * 1000) for n, t, d in events]
    (work.path / "trace.json").write_text(json.dumps(trace))
    work.warpline("import", "trace.json", "-o", "trace.wl")
    stacks = Recording(work, "trace.wl").stacks("ranges")
    assert stacks == {("outer",): 6 * MS, ("outer", "inner"): 4 * MS, ("crossing",): 4 * MS}


def test_kernels_come_back_from_chrome_json_with_their_launches(work):
    edges = Recording(work, FIXTURES / "gpu" / "edges.wl")
    work.warpline("import", Case(edges, metric="gpu").export("chrome"), "-o", "back.wl")
    sql = "SELECT name, end_ns - start_ns, start_ns - launch_ns, stream FROM kernels ORDER BY 2, 3"
    assert Recording(work, "back.wl").query(sql) == edges.query(sql) != []


def test_no_name_steers_a_terminal_or_runs_in_a_spreadsheet(hostile):
    work = hostile.workspace
    refusal = work.warpline("report", hostile.path, "--by=?", status=2).stderr
    tables = re.findall(r"[a-z-]+(?=,| or)", refusal.split("--by")[1].split('"')[0]) + ["gap"]
    assert len(tables) > 20
    commands = [["report"], ["report", "--json"], ["annotate", "=cmd|' /C calc'!A0"]]
    commands += [["report", f"--by={by}", *csv] for by in tables for csv in ([], ["--csv"])]
    commands += [["kernel", "kernel"], ["whatif", "--speedup=+1+1=2"], ["diff", hostile.path]]
    commands += [["query", *how, "SELECT *, -5 FROM frames"] for how in ([], ["--json"])]
    commands += [["export", f"--format={f}"] for f in "folded chrome callgrind csv".split()]
    commands += [["annotate", "\033[2Jx"], ["report", "--range=\033[2Jx"]]
    for command, *options in commands:
        result = work.warpline(command, hostile.path, *options, status=None)
        assert result.returncode in (0, 1) and result.stdout + result.stderr, options
        assert not CONTROL.search(result.stdout + result.stderr), (command, options)
        if "--csv" in options:
            assert not re.search(r'(?m)(^|,)"?([=+@]|-2\+)', result.stdout), options
    rows = hostile.csv("SELECT name, -5, '-5' FROM functions WHERE name GLOB '[-@]*' ORDER BY 1")
    assert rows[1:] == [["'-2+3", "-5", "'-5"], ["'@SUM(A1)", "-5", "'-5"]]

    screen, terminal = pty.openpty()
    query = [WARPLINE, "query", hostile.path, "SELECT name FROM functions"]
    subprocess.run(query, stdout=terminal, env={"NO_COLOR": "1"}, check=True)
    text = os.read(screen, 1 << 16).decode().replace("\r\n", "\n")
    assert "\\x1b[2J" in text and not CONTROL.search(text)
    binary = [WARPLINE, "export", hostile.path, "--format=pprof"]
    assert subprocess.run(binary, stdout=terminal).returncode == 2
    os.close(screen)
    os.close(terminal)


@pytest.mark.parametrize("format", FORMATS)
def test_a_full_disk_leaves_the_old_export(hostile, format):
    work, path = hostile.workspace, Case(hostile, "--time=..9ms").export(format)
    before = files(work.path)
    # libotf2 does not free a writer whose last write failed.
    leaks = f"{os.environ.get('ASAN_OPTIONS', '')}:detect_leaks={int(format != 'otf2')}"
    result = work.warpline(
        *("export", hostile.path, f"--format={format}", "-o", path),
        env={"ASAN_OPTIONS": leaks},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)),
        status=1,
    )
    assert "cannot write" in result.stderr and files(work.path) == before
    Case(hostile).export(format)
    assert files(work.path) != before and not list(work.path.glob(".*"))


@pytest.mark.once
def test_an_interrupt_leaves_the_old_export(work):
    work.run(BUILD / "bench" / "synthesize", 500_000, "big.wl")
    (work.path / "out.json").write_text("old")
    before = files(work.path)
    command = [WARPLINE, "export", "big.wl", "--format=chrome", "-o", "out.json"]
    with subprocess.Popen(command, cwd=work.path) as process:
        while process.poll() is None and not list(work.path.glob(".*/out.json")):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
    assert process.returncode == -signal.SIGINT
    assert files(work.path) == before and not list(work.path.glob(".*"))


def test_what_cannot_be_done_is_refused(hostile):
    work = hostile.workspace
    (work.path / "mine").mkdir()
    (work.path / "mine" / "notes.txt").write_text("mine")
    (work.path / "other.wl").write_bytes(hostile.path.read_bytes())
    before = files(work.path)
    for options, status, words in [
        ("--format=otf2", 2, "several files"),
        ("--format=otf2 -o mine.otf2", 1, "something else has"),
        ("--format=csv -o other.wl", 2, "would overwrite a recording"),
        ("--format=csv -o nowhere/out.csv", 1, "cannot create nowhere/out.csv"),
        ("--format=sqlite --metric=gpu", 2, "every table"),
        ("--format=chrome --event=cycles", 2, "is a timeline"),
        ("--format=pprof --event=cycles -o out", 1, 'no event "cycles"'),
        ("--format=pprof --json", 2, "no form in JSON"),
    ]:
        result = work.warpline("export", hostile.path, *options.split(), status=status)
        assert words in result.stderr and files(work.path) == before
    piped = subprocess.check_output([WARPLINE, "export", hostile.path, "--format=sqlite"])
    assert piped == Case(hostile).export("sqlite").read_bytes()
