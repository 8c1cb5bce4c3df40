"""perf.data and `perf script` text, made by perf and held against its own totals."""

import collections
import gzip
import shutil
import struct

import pytest
from harness import FIXTURES, Recording, Workspace, need

CHAIN = FIXTURES / "import" / "chain.data"
SAMPLES = "SELECT count(*) AS n, sum(weight_ns) AS total FROM samples"
SAMPLE, LOST, LOST_SAMPLES, END_OF_ROUND = 9, 2, 13, 68


@pytest.fixture
def perf(work):
    """Runs perf with a build-id cache of its own."""
    need("perf")
    Workspace.need_perf_event()

    def run(*words):
        result = work.run("perf", "--buildid-dir", work.path / ".debug", *words, status=None)
        if result.returncode and "perf_event_paranoid" in result.stderr:
            pytest.skip("perf is denied these events with stacks, for this user")
        assert result.returncode == 0, result.stderr
        return result.stdout

    if work.run("perf", "--version", status=None).returncode:
        pytest.skip("perf does not suit this kernel")
    return run


def record(work, perf, name, *options):
    program = work.build("imported.c", "-fno-omit-frame-pointer", name="my prögram")
    perf("record", "-q", "-F", "1000", "-o", name, *options, program)
    return Recording(work, work.path / name)


def totals_by_perf(perf, recording):
    totals = collections.defaultdict(lambda: [0, 0])
    for line in perf("script", "-i", recording.path, "-G", "-F", "event,period").splitlines():
        period, event = line.split()
        totals[event[:-1]][0] += 1
        totals[event[:-1]][1] += int(period)
    return dict(totals)


def totals(recording):
    rows = recording.query(
        "SELECT metric, count(*) AS n, sum(value) AS total FROM totals GROUP BY 1"
    )
    rows += [{"metric": "cpu-clock:u", **row} for row in recording.query(SAMPLES) if row["n"]]
    return {row["metric"]: [row["n"], row["total"]] for row in rows}


@pytest.mark.once
def test_unwound_stacks_outlive_the_program_through_the_cache(work, perf):
    events = "-e", "cpu-clock:u,page-faults:u"
    recording = record(work, perf, "perf.data", *events, "--call-graph", "dwarf")
    assert totals(recording) == totals_by_perf(perf, recording)
    assert 0.6 < recording.share("start_thread", "work", "heavy", "spin") < 0.85
    assert 0.15 < recording.share("_start", "main", "light", "spin") < 0.35
    report = recording.report()
    assert (report["process_count"], report["thread_count"]) == (2, 3)
    assert "sink += i" in recording.read("annotate", "heavy")
    stacks = recording.stacks()

    work.build("imported.c", "-O0", name="my prögram")
    assert "heavy" not in recording.read("report", "--by", "caller", "--no-inline")
    cached = work.warpline("export", "perf.data", "--format=folded", env={"HOME": str(work.path)})
    assert sum(
        int(line.split()[-1]) for line in cached.stdout.splitlines() if "heavy;" in line
    ) == sum(weight for stack, weight in stacks.items() if "heavy" in stack)


@pytest.mark.once
def test_every_layout_of_text_gives_the_totals_of_its_file(work, perf):
    recording = record(work, perf, "perf.data", "-N", "-z", "-e", "cpu-clock:u,page-faults:u", "-g")
    expected = totals_by_perf(perf, recording)
    assert totals(recording) == expected
    text = Recording(work, work.path / "perf.txt")
    heavy = recording.share("heavy")
    for options in [], ["-G", "--header", "--ns", "-F", "+pid,+misc"], ["-F", "-comm,-dso"]:
        text.path.write_text(perf("script", "--no-inline", *options))
        assert totals(text) == expected
        assert text.share("heavy") == pytest.approx(heavy, abs=0.1 if "-G" in options else 0)
    text.path.write_text(perf("script", "--no-inline", "-F", "comm,tid,event,ip,sym"))
    report = text.report()
    assert report["wall_ns"] is None
    assert report["counts"]["events"] == {f"{e}-samples": n for e, (n, _) in expected.items()}


def test_a_pipe_and_gzip_and_standard_input_change_nothing(work):
    for name in "chain.data", "pipe.data", "packed.data":
        plain = Recording(work, FIXTURES / "import" / name)
        packed = work.path / "größer als.gz"
        packed.write_bytes(gzip.compress(plain.path.read_bytes()))
        with open(packed) as stream:
            piped = work.warpline("query", "-", SAMPLES, stdin=stream)
        assert piped.stdout == plain.read("query", SAMPLES)
        assert plain.query(SAMPLES)[0]["n"] > 0
    text = Recording(work, FIXTURES / "import" / "chain.txt")
    assert totals(text) == totals(Recording(work, CHAIN))


def test_a_file_cut_short_keeps_its_whole_records(work):
    data, cut = CHAIN.read_bytes(), Recording(work, work.path / "cut.data")
    start, size = struct.unpack_from("QQ", data, 40)
    whole = Recording(work, CHAIN).query(SAMPLES)[0]["n"]
    killed = data[:48] + bytes(8) + data[56 : start + size]
    for content, is_whole in (killed, True), (data[: start + size - 300], False):
        cut.path.write_bytes(content)
        assert 0 < cut.query(SAMPLES)[0]["n"] <= whole
        assert (cut.query(SAMPLES)[0]["n"] == whole) == is_whole
        assert "cut short" in work.warpline("query", cut.path, "SELECT 1").stderr
    for length, cause in (60, "cut short in its header"), (
        start + 9,
        "no samples: the file is cut",
    ):
        cut.path.write_bytes(data[:length])
        assert cause in work.warpline("report", cut.path, status=1).stderr


def piped(*records):
    """A file for pipes whose event is cycles, with IP, TID, TIME and PERIOD."""
    attr = struct.pack("IIQQQQQ", 0, 64, 0, 4000, 0x107, 0, 1 << 10 | 1 << 18).ljust(64, b"\0")
    parts = (
        struct.pack("IHH", kind, 2, 8 + len(body)) + body for kind, body in [(64, attr), *records]
    )
    return b"PERFILE2" + struct.pack("Q", 16) + b"".join(parts)


def sample(time_ns, period):
    return SAMPLE, struct.pack("QIIQQ", 0x1000, 5, 5, time_ns, period)


def test_cycles_are_not_seconds_and_losses_count_once(work):
    recording = Recording(work, work.path / "cycles")
    lost = LOST, struct.pack("QQIIQ", 0, 7, 5, 5, 1500)
    summed_up = LOST_SAMPLES, struct.pack("QIIQ", 7, 0, 0, 0)
    recording.path.write_bytes(piped(sample(2000, 30), lost, sample(1000, 12), summed_up))
    report = recording.report()
    assert (report["wall_ns"], report["lost_events"]) == (None, 7)
    assert report["counts"]["events"] == {"cycles": 42}
    assert recording.report("--time", "500ns..")["counts"]["events"] == {"cycles": 30}
    assert "Where the time went" not in recording.read("report")


def test_records_are_put_in_order_across_rounds(work):
    """The second CPU's buffer comes a round late, with the name that its samples need."""
    name = 3, struct.pack("II8sIIQ", 5, 5, b"early", 5, 5, 1)
    rename = 3, struct.pack("II8sIIQ", 5, 5, b"late", 5, 5, 2)
    many = [sample(10 + n, 1) for n in range(30000)]
    recording = Recording(work, work.path / "rounds")
    recording.path.write_bytes(piped(rename, *many, (END_OF_ROUND, b""), name, (END_OF_ROUND, b"")))
    assert recording.query("SELECT name FROM processes") == [{"name": "late"}]


@pytest.mark.once
def test_a_folder_of_threads_and_the_kernel(work, perf):
    program = work.build("imported.c", "-fno-omit-frame-pointer")
    options = "-q", "-N", "--threads", "-e", "page-faults", "-c", "1", "-g", "-o", "folder"
    if work.run("perf", "record", *options, program, "0", status=None).returncode:
        pytest.skip("this perf has no --threads")
    recording = Recording(work, work.path / "folder")
    assert totals(recording) == totals_by_perf(perf, recording)
    text = Recording(work, work.path / "text")
    text.path.write_text(perf("script", "-i", "folder", "--no-inline"))

    def in_kernel(source):
        """How many frames each sample has there. Aliases may differ in name."""
        depths = collections.Counter()
        for stack, weight in source.stacks().items():
            if "[kernel]" in stack and "[unknown in [kernel]]" not in stack:
                depths[len(stack) - stack.index("[kernel]")] += weight
        return depths

    assert in_kernel(recording) == in_kernel(text)
    shutil.copy(work.path / "folder" / "data", work.path / "alone")
    assert "name the whole folder" in work.warpline("report", "alone", status=1).stderr
