"""Loads each export in the tool that it is meant for, and compares what that holds with `query`.

Each check takes a recording and the options that narrow it, and the weighing ones a measure too.
"""

import collections
import contextlib
import csv
import json
import os
import re
import shutil
import sqlite3
import sys
import time
import unicodedata
from pathlib import Path

import pytest

from harness import ROOT, need

sys.path.append(str(ROOT))

from bench.core import Skip  # noqa: E402
from bench.viewer.ready import perfetto_folder  # noqa: E402

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "warpline"
FLAME_GRAPH = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
SPAN_TABLES = "ranges kernels copies memsets migrations calls mpi_calls regions function_calls"


def shown(text):
    """A text of `query --json` as exports have it."""
    return "".join(
        "".join(f"\\x{byte:02x}" for byte in c.encode()) if unicodedata.category(c) == "Cc" else c
        for c in text or ""
    )


def sums(pairs):
    counter = collections.Counter()
    for key, value in pairs:
        counter[key] += value
    return {key: value for key, value in counter.items() if value}


class Case:
    """A recording, narrowed, with what `query` says about it."""

    def __init__(self, recording, *narrowing, metric=None, event=None):
        self.recording, self.work, self.narrowing = recording, recording.workspace, narrowing
        self.metric, self.event = metric, event

    def rows(self, sql):
        rows = json.loads(self.recording.read("query", "--json", *self.narrowing, sql))
        return [tuple(row.values()) for row in rows]

    def named(self, sql):
        return sums((shown(name), value) for name, value in self.rows(sql))

    def export(self, format):
        path = self.work.path / f"export.{format}"
        choice = [f"--metric={self.metric}"] if self.metric else []
        choice += [f"--event={self.event}"] if self.event else []
        self.recording.read("export", f"--format={format}", *choice, *self.narrowing, "-o", path)
        return path

    def weights(self, condition="depth = 0"):
        """Each function's own weight; or with "true", that of the stacks that hold it."""
        if self.metric == "gpu":
            parts = (f"SELECT name, end_ns - start_ns FROM {t}" for t in SPAN_TABLES.split()[1:5])
            return self.named(" UNION ALL ".join(parts))
        costs = (
            f"SELECT coalesce(inlined, function), value FROM costs WHERE metric = '{self.event}'"
        )
        if self.event and self.rows(costs):
            return self.named(costs)
        source = "SELECT stack_id, sum(weight_ns) AS n FROM samples GROUP BY 1"
        if self.event:
            source = f"""SELECT stack_id, sum(value) AS n FROM totals
                         WHERE metric = '{self.event}' GROUP BY 1"""
        return self.named(
            f"""SELECT coalesce(function, '[no stack]'), n FROM (
                SELECT DISTINCT stack_id, function, n FROM ({source})
                LEFT JOIN frames USING (stack_id) WHERE coalesce({condition}, 1))"""
        )

    def spans(self):
        """The time in the spans of each name, but for threads' time without a core."""
        parts = [f"SELECT name, end_ns - start_ns AS n FROM {t}" for t in SPAN_TABLES.split()]
        parts.append(
            """SELECT cause, end_ns - start_ns FROM waits WHERE NOT folded AND (pid, tid, start_ns)
               NOT IN (SELECT pid, tid, start_ns FROM calls WHERE kind = 'sync')"""
        )
        return self.named(f"SELECT name, sum(n) FROM ({' UNION ALL '.join(parts)}) GROUP BY 1")

    def counters(self):
        return self.rows("SELECT count(*), total(value) FROM counters")[0]


def without_runnable(pairs):
    return sums(pair for pair in pairs if pair[0] != "runnable")


def npm_package(work, name, version):
    need("node", "npm")
    folder = CACHE / "consumers" / f"{name.split('/')[-1]}-{version}"
    if not (folder / "node_modules" / name / "package.json").is_file():
        options = "--ignore-scripts", "--no-audit", "--no-fund", "--prefix", folder
        result = work.run("npm", "install", *options, f"{name}@{version}", status=None)
        if result.returncode:
            pytest.skip(f"npm cannot install {name}: {result.stderr}")
    return folder / "node_modules" / name


def check_in_perfetto(case, format):
    """Gives the number of arrows."""
    need("node")
    try:
        engine = perfetto_folder(case.work.run)
    except Skip as reason:
        pytest.skip(str(reason))
    questions = [
        "SELECT name, value FROM stats WHERE value AND severity != 'info'",
        "SELECT name, sum(dur) FROM slice WHERE category != 'sample' GROUP BY 1",
        "SELECT name, sum(dur) FROM slice WHERE category = 'sample' GROUP BY 1",
        """SELECT p.name, -sum(c.dur) FROM slice c JOIN slice p ON p.id = c.parent_id
           WHERE c.category = 'sample' GROUP BY 1""",
        """SELECT count(*), total(value) FROM counter c JOIN counter_track t ON t.id = track_id
           WHERE name NOT LIKE 'CPU time of%'""",
        """SELECT f.name, count(*) FROM perf_sample JOIN stack_profile_callsite c
           ON c.id = callsite_id JOIN stack_profile_frame f ON f.id = frame_id GROUP BY 1""",
        "SELECT count(*), 0 FROM flow",
    ]
    wrap = "WITH q(a, b) AS ({}) SELECT json_group_array(json_array(a, b)) FROM q".format
    script = ROOT / "bench" / "viewer" / "perfetto.mjs"
    result = case.work.run("node", script, engine, case.export(format), *map(wrap, questions))
    faults, spans, charted, callees, counters, samples, flows = map(
        json.loads, json.loads(result.stdout)["answers"]
    )
    assert faults == []
    assert without_runnable(spans) == case.spans()
    assert sums(charted + callees) == case.weights()
    assert tuple(counters[0]) == case.counters()
    if format == "perfetto":
        assert sums(samples) == case.named(
            """SELECT coalesce(function, '[no stack]'), count(*) FROM samples s LEFT JOIN frames f
               ON f.stack_id = s.stack_id AND depth = 0 WHERE weight_ns GROUP BY 1"""
        )
    return flows[0][0]


def check_in_pprof(case):
    need("go")
    options = "-top", "-unit=ns", "-nodefraction=0", "-nodecount=1000000", "-symbolize=none"
    text = case.work.run("go", "tool", "pprof", *options, case.export("pprof")).stdout
    line = (
        r"(?m)^ *(\d+)(?:ns)? +\S+% +\S+% +(\d+)(?:ns)? +\S+%  (.*?)(?: \((?:partial-)?inline\))?$"
    )
    rows = re.findall(line, text)
    assert sums((name, int(own)) for own, _, name in rows) == case.weights()


def check_in_callgrind_annotate(case):
    need("callgrind_annotate")
    path = case.export("callgrind")
    first = re.search(r"(?m)^events: (\S+)", path.read_text())[1]

    def functions(*options):
        options += "--auto=no", "--threshold=100", f"--show={first}", "--show-percs=no"
        result = case.work.run("callgrind_annotate", *options, path)
        assert result.stderr == ""
        table = result.stdout.split("file:function\n")[1]
        return [
            (name, int(n.replace(",", "")))
            for n, name in re.findall(r"(?m)^ *([\d,]+)  (.*)$", table)
        ]

    def of(name, rows):
        return [n for line, n in rows if re.search(f":{re.escape(name)}( \\[.*\\])?$", line)]

    own, expected = functions(), case.weights()
    assert sum(n for _, n in own) == sum(expected.values())
    whole = functions("--inclusive=yes")
    assert of("[all]", whole) == [sum(expected.values())]
    return own, whole, of


def check_in_speedscope(case):
    need("chromium")
    page = npm_package(case.work, "speedscope", "1.25.0") / "dist/release/index.html"
    script, browser = Path(__file__).with_name("speedscope.mjs"), shutil.which("chromium")
    path = case.export("speedscope")
    result = case.work.run("node", script, page, path, env={"CHROMIUM": browser})
    (saved,) = json.loads(result.stdout)
    own, spans = [], []
    for profile in saved["profiles"]:
        stack, last = [], 0
        for event in profile["events"]:
            if stack:
                own += (
                    []
                    if profile["name"].endswith("timeline")
                    else [(stack[-1][0], event["at"] - last)]
                )
            last = event["at"]
            if event["type"] == "O":
                stack.append((saved["shared"]["frames"][event["frame"]]["name"], last))
                continue
            name, start = stack.pop()
            spans += [(name, last - start)] if profile["name"].endswith("timeline") else []
    assert sums(own) == case.weights()
    if not case.metric and not case.event:
        assert without_runnable(spans) == case.spans()


def check_in_firefox(case):
    program = npm_package(case.work, "@firefox-devtools/profiler-cli", "0.10.0")
    env = {
        "PROFILER_CLI_SESSION_DIR": str(case.work.path / "pq"),
        "PROFILER_CLI_NO_SYMBOLICATE": "1",
    }

    def run(*words, status=0):
        return case.work.run(
            "node", program / "dist/profiler-cli.js", *words, env=env, status=status
        )

    def ask(*words):
        return json.loads(run(*words, "--json").stdout)

    # It gives its daemon only half a second to start.
    run("load", case.export("firefox"), status=None)
    own, spans = [], []
    try:
        deadline = time.monotonic() + 60
        while (loaded := run("profile", "info", "--all", "--json", status=None)).returncode:
            assert time.monotonic() < deadline, loaded.stdout + loaded.stderr
            time.sleep(0.5)
        for process in json.loads(loaded.stdout)["processes"]:
            for thread in process["threads"]:
                handle = "--thread", thread["threadHandle"]
                table = ask("thread", "functions", *handle, "--limit", "1000000")
                scale = 1e6 if table["weightType"] == "tracing-ms" else 1
                own += [(row["name"], row["selfSamples"] * scale) for row in table["functions"]]
                # It counts instants, such as wake-ups, but leaves them out of the mean.
                for kind in ask("thread", "markers", *handle, "--min-duration", "0")["byType"]:
                    mean_ms = kind.get("durationStats", {}).get("avg", 0)
                    spans.append((kind["markerName"], mean_ms * kind["count"] * 1e6))
        counters = ask("counter", "list")["counters"]
    finally:
        run("stop", "--all", status=None)
    assert sums(own) == pytest.approx(case.weights(), rel=1e-6, abs=1)
    if not case.metric and not case.event:
        assert without_runnable(spans) == pytest.approx(case.spans(), rel=1e-6, abs=1)
        assert sum(counter["rangeSampleCount"] - 1 for counter in counters) == case.counters()[0]


def check_in_otf2_print(case):
    need("otf2-print")
    result = case.work.run("otf2-print", "-Werror", case.export("otf2"))
    assert result.stderr == ""
    stacks, spans, counts = collections.defaultdict(list), [], collections.Counter()
    for kind, location, now, rest in re.findall(
        r"(?m)^([A-Z_]+) +(\d+) +(\d+)(.*)$", result.stdout
    ):
        counts[kind] += 1
        stack = stacks[location]
        if kind == "ENTER":
            stack.append((rest, int(now)))
        elif kind == "LEAVE":
            region, start = stack.pop()
            assert region == rest
            spans.append((re.search(r'"(.*)"', rest)[1], int(now) - start))
        elif kind.startswith(("MPI_", "NON_BLOCKING")) and not case.narrowing:
            counts["outside"] += not any('"MPI_' in region for region, _ in stack)
            counts[kind, "bytes"] += sum(map(int, re.findall(r"Length: (\d+)", rest)))
    assert not any(stacks.values())
    ((handed_over,),) = case.rows(
        """WITH c AS MATERIALIZED (SELECT id, tid FROM mpi_calls GROUP BY id)
           SELECT count(*) FROM mpi_operations JOIN c a ON a.id = start_call_id
           JOIN c b ON b.id = end_call_id WHERE a.tid != b.tid"""
    )
    assert counts["outside"] <= handed_over
    assert without_runnable(spans) == case.spans()
    weights = re.findall(r'"weight_ns" <\d+>; INT64; (\d+)', result.stdout)
    assert sum(map(int, weights)) == sum(case.weights().values())
    assert counts["METRIC"] == case.counters()[0]
    for kind, words in ("send", ("MPI_SEND", "MPI_ISEND")), ("receive", ("MPI_RECV", "MPI_IRECV")):
        sql = f"""SELECT count(*), total(bytes) FROM mpi_operations
                  WHERE kind = '{kind}' AND (end_ns OR kind = 'send')"""
        ((number, size),) = case.rows(sql)
        assert sum(counts[word] for word in words) == number
        assert case.narrowing or sum(counts[word, "bytes"] for word in words) == size
    return counts


def check_in_sqlite(case):
    with contextlib.closing(sqlite3.connect(case.export("sqlite"))) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        tables = [name for (name,) in case.rows("SELECT name FROM sqlite_master")]
        assert len(tables) > 25
        for table in tables:
            sql = f"SELECT *, (SELECT count(*) FROM {table}) FROM {table} LIMIT 20000"
            assert database.execute(sql).fetchall() == case.rows(sql), table


def check_as_csv(case):
    with open(case.export("csv"), newline="") as file:
        rows = list(csv.DictReader(file, strict=True))
    for row in rows:
        for key in "name", "unit", "host", "function", "file":
            assert not row[key].startswith(tuple("=+-@\t\r"))
            row[key] = shown(row[key].removeprefix("'"))

    def total(key, value, kinds):
        return without_runnable((r[key], int(r[value] or 0)) for r in rows if r["kind"] in kinds)

    if case.event:
        assert total("function", "value", ["count"]) == case.weights()
        return
    assert total("name", "duration_ns", ["sample"]) == case.weights()
    kinds = {row["kind"] for row in rows} - {"sample", "count", "counter"}
    assert total("name", "duration_ns", kinds) == case.spans()
    values = [int(row["value"]) for row in rows if row["kind"] == "counter"]
    assert (len(values), sum(values)) == case.counters()


def check_in_flamegraph(case):
    if not FLAME_GRAPH.is_file():
        pytest.skip("libdevel-nytprof-perl, which holds flamegraph.pl, is not installed")
    result = case.work.run("perl", FLAME_GRAPH, case.export("folded"))
    assert "Ignored" not in result.stderr
    total = re.search(r"<title>all \(([\d,]+) samples", result.stdout)[1]
    assert int(total.replace(",", "")) == sum(case.weights().values())
