"""Folded stacks, pprof, OTF2 and Nsight Systems; and what all importers have in common."""

import gzip
import os
import resource
import shutil
import sqlite3
from pathlib import Path

import pytest
from harness import FIXTURES, ROOT, Recording

FILES = FIXTURES / "import"
SAMPLES = Path(os.environ.get("WARPLINE_SAMPLES", ROOT.parent / "shared" / "samples"))


def given(work, content, name="in"):
    (work.path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Recording(work, work.path / name)


def rows(recording, sql):
    return [tuple(row.values()) for row in recording.query(sql)]


def stacks_of(recording, event):
    lines = recording.read("export", "--format=folded", "--event", event).splitlines()
    return {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines}


def database(work, more=""):
    (work.path / "nsys.sqlite").unlink(missing_ok=True)
    connection = sqlite3.connect(work.path / "nsys.sqlite")
    connection.executescript("PRAGMA synchronous = 0;" + (FILES / "nsys.sql").read_text() + more)
    connection.close()
    return Recording(work, work.path / "nsys.sqlite")


def test_folded_stacks_have_weights_and_no_seconds(work):
    recording = given(work, "[unknown];a b;c (x.py:1) 3\nmain 4\n[unknown];a b;c (x.py:1)\t2")
    assert recording.stacks() == {("[unknown]", "a b", "c (x.py:1)"): 5, ("main",): 4}
    report = recording.report()
    assert (report["wall_ns"], report["counts"]["events"]) == (None, {"weight": 9})
    assert "no times" in work.warpline("whatif", "in", "--speedup=main=2", status=1).stderr
    fractions = Recording(work, FILES / "stacks.folded").report()
    assert fractions["counts"]["events"] == {"weight-thousandths": 18500}


@pytest.mark.parametrize("name", ["stacks.folded", "chain.txt", "calls.callgrind"])
def test_text_as_people_save_it_gives_the_same(work, name):
    text = (FILES / name).read_text(encoding="utf-8")
    windows = "\ufeff" + text.replace("\n", "\r\n")
    expected = given(work, text).stacks()
    assert expected
    for content in windows, windows.encode("utf-16-le"), gzip.compress(f"\n\n{text}\n \n".encode()):
        assert given(work, content, "à la fin.txt").stacks() == expected


def test_perf_script_of_other_versions_and_programs(work):
    recording = given(
        work,
        "Warning: something on standard error\n"
        "Web Content 2 12/13 [001] 5.000100:  250000 cpu-clock:pppH: \n"
        "\tffffffff81000010 do_it+0x1 ([kernel.kallsyms])\n"
        "\t  1a _ZN1a1bEv+0x10 (inlined)\n"
        "\t  1a operator()(int)+0x10 (/opt/my app (deleted))\n\n"
        "Web Content 2 12/13 [001] 5.000200: PERF_RECORD_LOST lost 5\n"
        "             dd 14/14 [000] 5.000300: sched:sched_switch: prev_comm=dd prev_pid=14\n"
        "             dd 14/14 [000] 5.000400:  250000 cpu-clock:pppH:  400 main+0x0 (/bin/dd)\n",
    )
    one_line = given(work, "a 1 1.5: 7 task-clock: 1f f::{lambda()#1}::operator() (a)", "other")
    assert one_line.stacks() == {("f::{lambda()#1}::operator()",): 7}
    stack = "operator()(int)", "a::b", "[kernel]", "do_it"
    assert recording.stacks() == {stack: 250000, ("main",): 250000}
    threads = rows(recording, "SELECT pid, tid, name FROM threads ORDER BY 1")
    assert threads == [(12, 13, "Web Content 2"), (14, 14, "dd")]
    assert rows(recording, "SELECT metric, value FROM totals") == [
        ("sched:sched_switch-samples", 1)
    ]
    losses = rows(recording, "SELECT count, reason FROM losses ORDER BY 1")
    assert [count for count, _ in losses] == [1, 5] and "line 1" in losses[0][1]


def test_text_that_is_cut_within_a_line_keeps_what_is_whole_and_says_so(work):
    sample = "a 1 1.5: 7 cpu-clock:\n\t1f leaf (/bin/a)\n\t2f root (/bin/a)\n\n"
    callgrind = "creator: callgrind-3.19.0\nevents: Ir\nfn=f\n1 7\n+1 25\ntotals: 32\n"
    cachegrind = "cmd: a\nevents: Ir\nfn=f\n1 7\n2 25\nsummary: 32\n"
    for text, cut_before, whole in (
        (sample * 2, "ot (", 14),
        (callgrind, "5\n", 32),
        (callgrind, "1 25", 32),
        (cachegrind, "5\n", 32),
    ):
        for end, total in (len(text.rstrip()), whole), (text.rindex(cut_before), 7):
            (work.path / "in").write_text(text[:end])
            said = work.warpline("export", "in", "--format=folded")
            assert [int(line.split()[-1]) for line in said.stdout.splitlines()] == [total]
            assert ("cut short" in said.stderr) == (total != whole) == bool(said.stderr)
    unsummed = given(work, cachegrind[: cachegrind.index("summary")])
    assert "cut short" in unsummed.read("report")


def test_go_profiles_have_the_totals_that_pprof_shows(work):
    """The figures are those of `go tool pprof -top`, on files from tests/programs/imported.go."""
    cpu, heap = Recording(work, FILES / "cpu.pprof"), Recording(work, FILES / "heap.pprof")
    start = "runtime.main", "main.main", "main.spin", "main.step"
    assert cpu.stacks() == {start: 10**7, (*start, "runtime.asyncPreempt"): 7 * 10**7}
    assert cpu.report()["wall_ns"] is None and "80.0 ms" in cpu.read("report")
    assert "main.step (inlined)" in cpu.read("report")
    counts = heap.report()["counts"]
    assert (counts["event"], counts["events"]["inuse_space"]) == ("inuse_space", 8585680)
    assert stacks_of(heap, "inuse_space")["runtime.main;main.main;main.hoard"] == 8 << 20


def test_nsight_systems_ties_work_to_calls_and_samples_to_cpu_time(work):
    recording = database(work)
    kernels = "SELECT name, pid, start_ns, end_ns, launch_ns, grid_x FROM kernels ORDER BY 3"
    assert rows(recording, kernels) == [
        ("net::scale<float>", 7, 500, 1000, 100, 4),
        ("net::scale<float>", 8, 1700, 1800, 150, 4),
    ]
    copies = rows(recording, "SELECT direction, bytes, destination, launch_ns FROM copies")
    assert copies == [("DtoH", 4096, "pinned", 300)]
    assert recording.stacks("gpu")["main", "étape", "net::scale<float>"] == 500
    assert [name for name, in rows(recording, "SELECT DISTINCT name FROM calls ORDER BY 1")] == [
        "cudaDeviceSynchronize",
        "cudaLaunchKernel",
        "cudaMemcpyAsync",
    ]
    assert rows(recording, "SELECT name, depth FROM ranges ORDER BY start_ns") == [
        ("step 1", 0),
        ("registered", 1),
        ("poll", 0),
        ("mark", 0),
    ]
    cut = "[stack cut short: not taken]"
    assert recording.stacks() == {("main", "étape"): 200, (cut, "étape"): 250}
    page = recording.read("report")
    assert "GPU_METRICS" in page and "Lost: 1 events" in page and "A GPU" in page
    assert "2 launches" in recording.read("kernel", "net::scale<float>")
    assert "overhead" not in recording.read("whatif", "--speedup", "net::scale<float>=2")

    unscheduled = database(work, "DROP TABLE SCHED_EVENTS; PRAGMA journal_mode = WAL;")
    assert rows(unscheduled, "SELECT count(*) FROM samples") == [(0,)]
    assert rows(unscheduled, "SELECT sum(value) FROM totals") == [(2,)]


def test_otf2_from_eztrace_gives_the_parallel_report(work):
    """Rank 0 sleeps, then sends. The times are those of otf2-print."""
    recording = Recording(work, FILES / "eztrace")
    received = "SELECT rank, end_ns - start_ns, bytes FROM mpi_calls WHERE name = 'MPI_Recv'"
    assert rows(recording, received) == [(1, 87599842 - 123582, 400)]
    assert rows(recording, "SELECT count(*) FROM mpi_calls") == [(18,)]
    assert rows(recording, "SELECT sender, receiver, tag FROM messages WHERE matched") == [
        (0, 1, 7)
    ]
    report = recording.report()
    assert report["mpi"]["ranks"] == 2 and "Rank 0 sends late" in report["findings"][0]["title"]
    waits = {row["name"]: row["waited_ns"] for row in report["mpi"]["calls"]}
    assert waits["MPI_Recv"] > 8e7 and waits["MPI_Irecv"] == 0
    page = recording.read("report")
    assert "Outside MPI" in page and "Off the CPU" not in page and "ranks' clocks" in page

    shutil.copytree(FILES / "eztrace", work.path / "cut")
    os.truncate(work.path / "cut" / "eztrace_log" / "0.evt", 100)
    assert "location 0" in work.warpline("report", "cut/eztrace_log.otf2").stdout
    (work.path / "cut" / "eztrace_log.def").unlink()
    assert "definitions cannot be read" in work.warpline("report", "cut", status=1).stderr


def test_our_own_otf2_comes_back_whole(work):
    original = Recording(work, FIXTURES / "format" / "0.1-mpi.wl")
    original.read("export", "--format=otf2", "-o", "job")
    back = Recording(work, work.path / "job")
    for sql in (
        "SELECT rank, name, count(*), sum(end_ns - start_ns) FROM mpi_calls GROUP BY 1, 2",
        "SELECT sender, receiver, tag, sum(matched), sum(bytes) FROM messages GROUP BY 1, 2, 3",
    ):
        assert rows(back, sql) == rows(original, sql) != []


def test_our_own_pprof_and_callgrind_come_back_whole(work):
    original = Recording(work, FIXTURES / "format" / "version-1-cpu.wl")
    original.read("export", "--format=pprof", "-o", "back")
    assert Recording(work, work.path / "back").stacks() == original.stacks()
    original.read("export", "--format=callgrind", "-o", "back")
    assert sum(Recording(work, work.path / "back").stacks().values()) == sum(
        original.stacks().values()
    )


def test_diff_merge_and_the_page_take_a_foreign_file(work):
    given(work, "main;a 10\nmain;b 5\n", "before")
    given(work, "main;a 30\nmain;b 5\n", "after")
    assert "weight 15 → 35" in work.warpline("diff", "before", "after").stdout
    work.warpline("merge", "before", "after", "-o", "both.wl")
    assert Recording(work, work.path / "both.wl").stacks() == {("main", "a"): 40, ("main", "b"): 10}
    work.warpline("report", "after", "--html", "page.html")
    shutil.copy(FILES / "pipe.data", work.path / "perf.data")
    for words in (
        "report after --html after",
        "report after --html both.wl",
        "report after --html perf.data",
        "export - --format=csv -o after",
    ):
        with open(work.path / "after") as stream:
            assert "would overwrite" in work.warpline(*words.split(), stdin=stream, status=2).stderr
    (work.path / "perf.data").unlink()
    assert sorted(os.listdir(work.path)) == ["after", "before", "both.wl", "page.html"]


def bomb(start, unit, mebibytes):
    """A real file's start lets it pass for one."""
    return gzip.compress(start) + gzip.compress(unit * (2**20 // len(unit))) * mebibytes


PPROF = gzip.decompress((FILES / "cpu.pprof").read_bytes())
HEAD = b"a 1 1.0: 1 cpu-clock:\n"
REFUSED = {
    'line 2: "b;c" does not end in a blank and a weight': lambda: b"a 1\nb;c\nd 1\n",
    "line 2: its weight is negative": lambda: b"a 1\nb -1\n",
    "line 2: the values add up to more than": lambda: b"a 4000000000000000000\n" * 2,
    "line 2: it holds a zero byte": lambda: b"a 1\nb\0 1\n",
    "line 2: its stack is more than 100000 deep": lambda: b"a 1\n" + b"b;" * 100000 + b"b 1\n",
    "line 100002: a stack is more than 100000 deep": lambda: HEAD + b"\t1 f (m)\n" * 100001,
    "line 2: it is longer than 16 MiB": lambda: bomb(b"a 1\n", b"a", 4000),
    "line 3: it is longer than 16 MiB": lambda: bomb(b"events: Ir\nfn=f\n", b"1", 4000),
    "unpacks to over 500 times": lambda: bomb(PPROF, b"\0", 4000),
    "it unpacks to over 500 times its": lambda: bomb(b"SQLite format 3\0", b"\0", 4000),
    "pprof profile that is cut short": lambda: PPROF[:-3],
    "names location 99, which the profile lacks": lambda: PPROF + b"\x12\6\x08\x63\x10\1\x10\1",
    "it is in pprof's text format": lambda: b"heap profile: 6: 64 [9: 96] @ heap/1048576\n",
    "text format; convert it": lambda: b"goroutine profile: total 1\n1 @ 0x42d836\n",
    "it is in no format": lambda: b"found 2 errors: see the log\n",
    "if it is a Perfetto trace": lambda: b"\n\2\x50\1" * 3,
    "SQLite cannot read it": lambda: b"SQLite format 3\0" + bytes(1000),
    "`nsys export --type sqlite`": lambda: b"NVIDIA Tegra Profiler Report 2025@1@3",
    "anchor of an OTF2 archive": lambda: (FILES / "eztrace" / "eztrace_log.otf2").read_bytes(),
}


def refusal(work, cause, **options):
    given(work, REFUSED[cause]())
    said = work.warpline("report", "in", status=None, **options)
    assert cause in said.stderr and (said.returncode, said.stderr.count("\n")) == (1, 1)


def is_large(cause):
    return "MiB" in cause or "unpacks" in cause


def test_a_refusal_names_its_cause(work):
    for cause in REFUSED:
        if not is_large(cause):
            refusal(work, cause)


@pytest.mark.once
def test_gzip_bombs_are_refused_in_little_memory_and_time(work):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (200 << 20, 200 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (5, 5))

    for cause in filter(is_large, REFUSED):
        refusal(work, cause, preexec_fn=cap)


@pytest.mark.once
def test_sample_files_of_other_projects(work):
    if not SAMPLES.is_dir():
        pytest.skip(f"there is no {SAMPLES}")
    for path in (SAMPLES / "speedscope" / "stackcollapse").iterdir():
        weight = sum(int(line.split()[-1]) for line in path.read_text().splitlines())
        assert sum(Recording(work, path).stacks().values()) == weight
    for path in (SAMPLES / "speedscope" / "linux-perf").iterdir():
        count = path.read_text().count(" 1001001 cpu-clock:")
        assert sum(Recording(work, path).stacks().values()) == count * 1001001
    for path in (SAMPLES / "speedscope" / "callgrind").iterdir():
        assert Recording(work, path).stacks()
    assert sum(Recording(work, SAMPLES / "speedscope/pprof/simple.prof").stacks().values()) == 15e8

    job = Recording(work, SAMPLES / "pipit" / "ping-pong-otf2")
    sent = rows(job, "SELECT count(*), sum(bytes), min(matched) FROM messages")
    assert sent == [(16, 2 * sum(16384 << n for n in range(8)), 1)]

    path = SAMPLES / "pipit" / "saxpy-nsys.sqlite"
    theirs, ours = sqlite3.connect(f"file:{path}?immutable=1", uri=True), Recording(work, path)
    for table, kind in ("kernels", "KERNEL"), ("copies", "MEMCPY"):
        sql = f"SELECT count(*), sum(end - start) FROM CUPTI_ACTIVITY_KIND_{kind}"
        linked = f"SELECT count(launch_ns), sum(end_ns - start_ns) FROM {table}"
        assert rows(ours, linked) == theirs.execute(sql).fetchall()
