"""`warpline import` of Chrome trace JSON."""

import gzip
import json
import os
import pty
import random
import resource
import signal
import subprocess
import time

import pytest
from harness import BUILD, ROOT, WARPLINE, Recording

SAMPLES = ROOT.parent / "shared" / "samples" / "speedscope" / "trace-event"
RANGES = "select name, start_ns, end_ns, depth from ranges order by start_ns, depth, name"


def event(phase, name, ts, **more):
    return {"ph": phase, "name": name, "ts": ts, "pid": 1, "tid": 2, **more}


def lines(events):
    return "[\n" + ",\n".join(json.dumps(e, ensure_ascii=False) for e in events) + "\n]\n"


def run_import(work, content, status=0, **options):
    """`content` is bytes, text or a list of events."""
    content = lines(content) if isinstance(content, list) else content
    (work.path / "in").write_bytes(content.encode() if isinstance(content, str) else content)
    result = work.warpline("import", "in", "-o", "out.wl", status=status, **options)
    return Recording(work, work.path / "out.wl", result)


def rows(recording, sql):
    return [tuple(row.values()) for row in recording.query(sql)]


def losses(recording):
    return dict(rows(recording, "select what, sum(count) from losses group by 1"))


def test_microseconds_since_1970_keep_every_nanosecond(work):
    recording = run_import(
        work,
        """[{"ph":"X","name":"a","ts":1712345678901234.567,"dur":0.001},
            {"ph":"X","name":"b","ts":1.712345678901234569e15,"dur":25E-3},
            {"ph":"X","name":"c","ts":"1712345678901235","dur":1.0005}]""",
    )
    assert rows(recording, RANGES) == [("a", 0, 1, 0), ("b", 2, 27, 0), ("c", 433, 1434, 0)]
    facts = dict(rows(recording, "select key, coalesce(text, number) from facts"))
    assert facts["run.date_ns"] == facts["import.start_ns"] == 1712345678901234567
    assert (facts["import.format"], facts["run.argument"]) == ("Chrome trace JSON", "in")
    assert recording.report()["wall_ns"] == 1434


def grow_tree(chance, start, end, depth, spans):
    """A child may share one of its parent's ends, and siblings may touch."""
    cuts = sorted(chance.randint(start, end) for _ in range(chance.randint(2, 5)))
    for a, b in zip(cuts, cuts[1:]):
        if a < b and (a, b) != (start, end):
            spans.append((f"s{len(spans)}", a, b, depth))
            grow_tree(chance, a, b, depth + 1, spans)


@pytest.mark.parametrize("seed", range(4))
def test_events_in_any_order_nest_as_they_did(work, seed):
    chance = random.Random(seed)
    spans, events = [("root", 0, 4000, 0)], []
    while len(spans) < 30:
        del spans[1:]
        grow_tree(chance, 0, 4000, 1, spans)
    for name, start, end, _ in spans:
        if chance.random() < 0.5:
            events.append(event("X", name, start, dur=end - start))
        else:
            events += [event("B", name, start), event("E", name, end)]
    chance.shuffle(events)
    recording = run_import(work, events)
    expected = {(name, 1000 * a, 1000 * b, depth) for name, a, b, depth in spans}
    assert set(rows(recording, RANGES)) == expected
    assert recording.report()["lost_events"] == 0


def test_unmatched_begins_and_ends_are_told(work):
    events = [event("E", "", 0), event("B", "a", 1), event("B", "b", 2), event("E", "", 3)]
    recording = run_import(work, [*events, event("i", "end", 9)])
    assert rows(recording, RANGES)[:2] == [("a", 1000, 9000, 0), ("b", 2000, 3000, 1)]
    assert losses(recording) == {"ends of ranges": 1}
    assert "the ends of some ranges (the trace lacks 1," in recording.result.stderr
    assert "the ends of some ranges" in recording.read("report")


def test_overlapping_and_asynchronous_spans_never_share_a_row(work):
    def part(phase, name, ts, id, tid):
        return event(phase, name, ts, id=id, cat="net", tid=tid)

    recording = run_import(
        work,
        [
            *(event("X", name, ts, dur=4) for name, ts in (("x", 0), ("y", 2), ("z", 5))),
            *(part("b", "get", 10, "0x1", 2), part("b", "get", 11, "0x2", 2)),
            *(part("b", "dns", 12, "0x1", 3), part("e", "dns", 13, "0x1", 4)),
            *(part("e", "get", 14, "0x1", 5), part("e", "get", 16, "0x2", 5)),
            event("S", "old", 20, id2={"global": 7}, cat="net"),
            event("F", "old", 21, id2={"global": 7}, cat="net", pid=9),
        ],
    )
    found = [(name, a // 1000, b // 1000, depth) for name, a, b, depth in rows(recording, RANGES)]
    assert found[:3] == [("x", 0, 4, 0), ("y", 2, 6, 1), ("z", 5, 9, 0)]
    assert found[3:] == [("get", 10, 14, 0), ("get", 11, 16, 1), ("dns", 12, 13, 2)] + [
        ("old", 20, 21, 0)
    ]


def test_ids_that_are_text_or_too_large_become_names(work):
    recording = run_import(
        work,
        [
            event("X", "a", 0, dur=1, pid="Zürich", tid="main"),
            event("X", "b", 0, dur=1, pid=7, tid=140737353971520),
            event("X", "c", 0, dur=1, pid=7.0, tid="8"),
            event("X", "d", 0, dur=1, pid=7, tid=0),
            event("M", "thread_name", 0, pid=7, tid=8, args={"name": "worker"}),
            event("M", "process_name", 0, pid=7, args={"name": "server"}),
            event("M", "process_name", 0, pid=3, args={"name": "has no events"}),
        ],
    )
    assert rows(
        recording,
        "select p.name, t.name thread from ranges r join processes p using (pid) "
        "join threads t using (pid, tid) order by r.name",
    ) == [("Zürich", "main"), ("server", "140737353971520"), ("server", "worker"), ("server", "0")]
    assert rows(recording, "select pid, tid from ranges where name = 'c'") == [(7, 8)]
    report = recording.report()
    assert (report["process_count"], report["thread_count"]) == (2, 4)


def test_counters_keep_their_fractions(work):
    recording = run_import(
        work,
        [
            event("C", "pets", 1, args={"cats": 3, "dogs": 0.25}),
            event("C", "pets", 0, args={"cats": 2**53 + 1, "dogs": 2}),
            event("C", "load", 2, args={"value": 1.5e-5}),
            event("C", "load", 3, args={"value": "high"}),
        ],
    )
    assert rows(recording, "select name, time_ns, value, unit from counters order by 1, 2") == [
        ("load", 2000, 15, "millionths"),
        ("pets cats", 0, 2**53 + 1, None),
        ("pets cats", 1000, 3, None),
        ("pets dogs", 0, 2000, "thousandths"),
        ("pets dogs", 1000, 250, "thousandths"),
    ]
    assert losses(recording) == {"counter values": 1}


def test_flows_join_the_spans_that_they_bind_to(work):
    def call(name, ts, tid):
        return event("X", name, ts, dur=5, tid=tid)

    events = [
        *(event("X", "outer", 0, dur=9), call("send", 1, 2), call("relay", 10, 3)),
        *(call("busy", 18, 4), call("next", 30, 4), call("alone", 40, 4)),
        *(event("s", "m", 2, id=1), event("t", "m", 11, id=1, tid=3)),
        *(event("f", "m", 20, id=1, tid=4), event("f", "m", 41, id=2, tid=4, bp="e")),
        event("X", "out", 50, dur=1, bind_id="0x5", flow_out=True),
        event("X", "in", 52, dur=1, bind_id="0x5", flow_in=True, tid=3),
    ]
    recording = run_import(work, events)
    assert rows(
        recording,
        "select a.name, b.name next from links join ranges a on a.id = from_id "
        "join ranges b on b.id = to_id where kind = 'flow' order by a.start_ns",
    ) == [("send", "relay"), ("relay", "next"), ("out", "in")]
    assert losses(recording) == {"ends of flow arrows": 1}


def torch_trace():
    """As PyTorch 2 writes it. By the GPU's clock, the second kernel starts before its launch."""

    def host(category, name, ts, dur, **args):
        return event("X", name, ts, dur=dur, cat=category, pid=500, tid=500, args=args)

    def device(category, name, ts, dur, correlation, **args):
        args = {"device": 1, "stream": 7, "correlation": correlation, **args}
        return event("X", name, ts, dur=dur, cat=category, pid=1, tid=7, args=args)

    shape = {"grid": [4, 2, 1], "block": [128, 1, 1], "registers per thread": 30}
    signature = "void at::(anonymous namespace)::add<float (*)(int), 4>(int, void (*)(int))"
    events = [
        device("kernel", signature, 30, 10.5, 11, **shape, **{"shared memory": 64}),
        host("cuda_runtime", "cudaLaunchKernel", 3, 5, correlation=11),
        event("f", "ac2g", 30, id=11, cat="ac2g", pid=1, tid=7, bp="e"),
        event("s", "ac2g", 3, id=11, cat="ac2g", pid=500, tid=500),
        device("kernel", "_Z4gemmPf", 49, 20, 12, **shape),
        host("cuda_driver", "cuLaunchKernel", 50, 2, correlation=12),
        device("gpu_memcpy", "Memcpy DtoH (Device -> Pinned)", 70, 2, 13, bytes=4096),
        host("cuda_runtime", "cudaMemcpyAsync", 60, 4, correlation=13),
        device("gpu_memset", "Memset (Device)", 73, 1, 99, bytes=16),
        host("cuda_runtime", "cudaStreamSynchronize", 65, 10, correlation=14),
        host("cpu_op", "aten::add", 2, 8),
        host("cpu_op", "aten::mm", 50, 2),
        host("cpu_op", "aten::linear", 1, 55),
        host("user_annotation", "ProfilerStep#3", 0, 80),
        event("X", "ProfilerStep#3", 30, dur=44, cat="gpu_user_annotation", pid=1, tid=7),
        event("X", "PyTorch Profiler (0)", 0, dur=100, cat="Trace", pid="Spans", tid="PyTorch"),
        event("i", "[memory]", 4, pid=500, args={"Device Id": 1, "Total Allocated": 512}),
    ]
    gpus = [{"id": 0, "name": "Unused"}, {"id": 1, "name": "Test GPU", "numSms": 132}]
    return {"deviceProperties": gpus, "traceEvents": events, "baseTimeNanoseconds": 17 * 10**17}


def test_a_torch_trace_has_kernels_under_their_operators(work):
    recording = run_import(work, json.dumps(torch_trace(), indent=2))
    add = "at::(anonymous namespace)::add<float (*)(int), 4>"
    assert rows(
        recording,
        "select name, start_ns, end_ns, launch_ns, pid, device, stream, grid_x, grid_y, block_x, "
        "registers, shared_bytes, static_shared_bytes from kernels order by 2",
    ) == [
        (add, 30000, 40500, 3000, 500, 1, 7, 4, 2, 128, 30, 64, None),
        ("gemm", 49000, 69000, 50000, 500, 1, 7, 4, 2, 128, 30, None, None),
    ]
    assert recording.stacks("gpu") == {
        ("ProfilerStep", "aten::linear", "aten::add", add): 10500,
        ("ProfilerStep", "aten::linear", "aten::mm", "gemm"): 20000,
        ("ProfilerStep", "Copy DtoH"): 2000,
        ("[no stack]", "Memset"): 1000,
    }
    assert rows(recording, "select bytes, direction, pinned from copies") == [(4096, "DtoH", 1)]
    assert rows(
        recording,
        "select c.kind, l.kind k from calls c left join links l on from_id = id order by start_ns",
    ) == [("launch", "launch"), ("launch", "launch"), ("transfer", "launch"), ("sync", None)]
    assert rows(recording, "select value, unit, device from counters") == [(512, "bytes", 1)]
    assert json.loads(recording.read("kernel", add, "--json"))["launch"]["shared_bytes"] == 64
    assert [k["name"] for k in recording.report("--range", "aten::add")["kernels"]] == [add]

    report = recording.report()
    assert (report["gpus"], report["process_count"], report["lost_events"]) == (["Test GPU"], 1, 0)
    subjects = {note["subject"] for note in report["notes"]}
    assert subjects == {"CPU time", "GPU times", "the launches of some GPU work"}


def test_nothing_is_said_of_cpu_time(work):
    recording = run_import(work, json.dumps(torch_trace()))
    report = recording.report("--by", "thread")
    assert report["cpu"]["cpu_ns"] is None and report["threads"][0]["cpu_ns"] is None
    parts = {part["kind"]: part["time_ns"] for part in report["split"]}
    assert parts == dict(gpu_kernels=30500, copies=3000, cuda_calls=8000, not_measured=58500)
    assert "Waiting" not in recording.read("report")
    export = work.warpline("export", "out.wl", "--format=folded", "--metric=wall", status=1)
    assert "without CPU samples" in export.stderr


def test_a_kernel_is_not_tied_to_a_call_that_two_processes_claim(work):
    def call(pid):
        shared = dict(cat="cuda_runtime", args={"correlation": 5})
        return event("X", "cudaLaunchKernel", pid, dur=1, pid=pid, **shared)

    kernel = event("X", "k", 30, dur=1, pid=0, cat="kernel", args={"correlation": 5})
    other = event("X", "not CUDA", 0, dur=1, cat="kernel")
    recording = run_import(work, [call(10), call(20), kernel, other])
    assert rows(recording, "select name, launch_ns from kernels") == [("k", None)]


CLEAN = lines([event("X", "café ☕ 😀", 1, dur=5, args={"v": [1]}), event("X", "b", 2, dur=1)])
OPEN = CLEAN.rstrip("]\n")
FORMS = {
    "object": '{"otherData": {"traceEvents": [{}]}, "traceEvents": ' + CLEAN + ', "z": [[]]}',
    "no bracket": OPEN,
    "comma and no bracket": OPEN + ",\n",
    "spare commas": '{"traceEvents":' + OPEN.replace("[1]}", "[1,] , }") + ",\n],}",
    "empty last event": OPEN + ",{}]",
    "crlf and blank lines": "\r\n\r\n" + CLEAN.replace("\n", "\r\n\r\n"),
    "escapes": json.dumps(json.loads(CLEAN)),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "gzip in two members": gzip.compress(CLEAN.encode()[:90]) + gzip.compress(CLEAN.encode()[90:]),
    "pair across two reads": ("[" + " " * (2**19 - 32) + CLEAN[1:]).encode("utf-16"),
    "comma ends a read": OPEN.encode().ljust(2**20 - 1) + b",]",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same(work, form):
    recording = run_import(work, FORMS[form])
    assert rows(recording, RANGES) == [("café ☕ 😀", 0, 5000, 0), ("b", 1000, 2000, 1)]
    assert recording.result.stderr == "warpline: imported 2 events as out.wl\n"


def test_standard_input_and_default_names(work):
    for number in (1, 2):
        work.warpline("import", "-", input=CLEAN)
        assert len(Recording(work, f"import.{number}.wl").query(RANGES)) == 2


@pytest.mark.parametrize("is_gzipped", [False, True])
def test_a_cut_file_keeps_its_whole_events_and_says_so(work, is_gzipped):
    text = lines([event("X", f"e{i}", i, dur=1) for i in range(100)]).encode()
    data = gzip.compress(text, compresslevel=0) if is_gzipped else text
    recording = run_import(work, data[: data.index(b'"e60"')])
    assert recording.value("select count(*) from ranges") == 60
    assert losses(recording) == {"events": 1}
    assert "cut short on line 62" in recording.result.stderr


def test_skipped_events_are_counted_with_a_line(work):
    bad = [event("X", "a", 1, dur=-1), event("X", "a", 1), event("B", "a", 1e30), {"name": "a"}]
    others = [event("P", "a", 1), event("O", "a", 1), event("b", "a", 1), 7, [event("i", "a", 1)]]
    recording = run_import(work, [event("i", "kept", 0), *bad, *others])
    assert recording.report()["lost_events"] == 9
    assert rows(recording, RANGES) == [("kept", 0, 0, 0)]
    assert "skipped complete events: 2 (" in recording.result.stderr
    assert "the first ends on line 3)" in recording.result.stderr


GOOD = '[\n{"ph":"i","ts":1},\n'
REFUSED = {
    "it is empty": b"",
    "no format that this version reads": b"main;work\n",
    "zip archive": b"PK\3\4....",
    'no "traceEvents" array': '{"nodes": []}',
    "line 3, column 16: not JSON near": GOOD + '{"ph":"i","ts":Infinity}]',
    "line 3, column 2: not JSON": GOOD + "{,}]",
    "line 4, column 1: not JSON": GOOD + '{"ph":"i","ts":1}\n{}]',
    "line 2, column 1: not JSON": "[]\n[]",
    "nested more than 256 deep": "[" * 100000,
    "line 3: a value is longer than 32 MiB": gzip.compress(GOOD.encode() + b'"')
    + gzip.compress(b"a" * 2**20) * 40,
    "gzip data is damaged": gzip.compress(CLEAN.encode())[:-8] + bytes(8),
    "cut short on line 2": '{"traceEvents": [\n{"ph"',
    "not a time in microseconds": '[{"ph":"i","ts":1712345678901234567}]',
    "does not go on so": "[ ".encode("utf-16") + b"\x00\xd8 \0 \0",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_its_cause_and_leaves_the_old_recording(work, message):
    (work.path / "out.wl").write_bytes(old := run_import(work, CLEAN).path.read_bytes())
    assert message in run_import(work, REFUSED[message], status=1).result.stderr
    assert sorted(os.listdir(work.path)) == ["in", "out.wl"]
    assert (work.path / "out.wl").read_bytes() == old


def test_only_recordings_are_replaced(work):
    old = run_import(work, CLEAN).path.read_bytes()
    assert "not overwrite" in work.warpline("import", "in", "-o", "in", status=1).stderr
    assert "already" in work.warpline("import", "out.wl", "-o", "out.wl", status=1).stderr
    assert "Is a directory" in work.warpline("import", ".", status=1).stderr
    assert "No space" in work.warpline("import", "in", "-o", "/dev/full", status=1).stderr
    (work.path / "link.wl").symlink_to("out.wl")
    work.warpline("import", "-", "-o", "link.wl", input="[}", status=1)
    assert (work.path / "out.wl").read_bytes() == old
    assert sorted(os.listdir(work.path)) == ["in", "link.wl", "out.wl"]


def test_a_terminal_shows_progress_and_an_interrupt_undoes_all(work):
    old = run_import(work, CLEAN).path.read_bytes()
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    command = [WARPLINE, "import", "-", "-o", "out.wl"]
    with subprocess.Popen(command, cwd=work.path, stdin=subprocess.PIPE, stderr=terminal) as run:
        shown, deadline = b"", time.monotonic() + 60
        run.stdin.write(b"[")
        while b"reading: " not in shown and time.monotonic() < deadline:
            run.stdin.write(b" " * 2**20 + b'{"ph":"i","ts":1},')
            time.sleep(0.05)
            try:
                shown += os.read(screen, 4096)
            except BlockingIOError:
                pass
        run.stdin.flush()
        run.terminate()
        assert run.wait() == -signal.SIGTERM and b"reading: " in shown
    os.close(screen)
    os.close(terminal)
    assert sorted(os.listdir(work.path)) == ["in", "out.wl"]
    assert (work.path / "out.wl").read_bytes() == old


def test_spans_past_the_limit_of_depth_are_counted(work):
    recording = run_import(work, [event("X", "a", i, dur=30000 - 2 * i) for i in range(10003)])
    assert recording.value("select max(depth) from ranges") == 9999
    assert losses(recording) == {"spans": 3}


def test_a_trace_larger_than_the_sorter_equals_the_recording_of_the_same_events(work):
    for name in ("in.json", "same.wl"):
        work.run(BUILD / "bench" / "synthesize", 250000, name)
    missing = work.warpline("import", "in.json", env={"TMPDIR": "/nonexistent"}, status=1)
    assert "temporary file in /nonexistent" in missing.stderr

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))

    full = work.warpline("import", "in.json", preexec_fn=small_disk, status=1)
    assert "File too large" in full.stderr
    assert sorted(os.listdir(work.path)) == ["in.json", "same.wl"]

    work.warpline("import", "in.json", "-o", "out.wl")
    sql = """select name, count(*), sum(end_ns - start_ns), sum(start_ns - launch_ns), sum(pid)
        from kernels group by 1 union all select name, count(*), sum(end_ns - start_ns),
        sum(depth), sum(tid) from ranges where name = 'decode' group by 1"""
    expected = Recording(work, "same.wl").query(sql)
    assert len(expected) > 100 and Recording(work, "out.wl").query(sql) == expected


def test_a_stack_outlives_many_distinct_names(work):
    names = (event("i", f"{i:04000}", 10 + i, tid=3) for i in range(17000))
    launch = event("X", "cudaLaunchKernel", 30000, dur=1, cat="Runtime", args={"correlation": 1})
    early = {**launch, "ts": 1, "args": {"correlation": 2}}
    kernels = [
        event("X", name, 30005, dur=1, pid=0, cat="Kernel", args={"correlation": id})
        for name, id in (("late", 1), ("early", 2))
    ]
    recording = run_import(work, [event("X", "all", 0, dur=40000), *names, launch, early, *kernels])
    assert recording.value("select max(segment) from chunks") >= 3
    assert recording.stacks("gpu") == {("all", "late"): 1000, ("all", "early"): 1000}


def test_speedscope_samples(work):
    if not SAMPLES.is_dir():
        pytest.skip(f"there is no {SAMPLES}")
    simple = [("alpha", 0, 14, 0), ("beta", 1, 13, 1), ("gamma", 2, 7, 2)]
    expected = {
        "simple": simple,
        "simple-partial": simple,
        "simple-object": simple[:2],
        "out-of-order": [("A", 0, 10, 0), ("B", 1, 9, 1), ("C", 2, 8, 2)],
        "not-enough-end-events": [("A", 0, 11, 0), ("A", 1, 11, 1), ("A", 10, 11, 2)],
        "zero-duration-events": [("A", 0, 10, 0), ("B", 1, 1, 1), ("C", 2, 2, 1), ("D", 3, 3, 1)],
    }
    for name, spans in expected.items():
        found = rows(run_import(work, (SAMPLES / f"{name}.json").read_bytes()), RANGES)
        assert found == [(n, 1000 * a, 1000 * b, depth) for n, a, b, depth in spans], name


def test_damaged_traces_import_or_are_refused(work):
    chance = random.Random(1)
    values = [
        None,
        "",
        "[",
        -1,
        0,
        2**62 // 1000,
        -(2**63),
        1e300,
        0.5,
        [],
        [[1]],
        {"local": {}},
    ]
    for _ in range(40):
        trace = torch_trace()
        for _ in range(30):
            changed = chance.choice(trace["traceEvents"])
            key = chance.choice([*changed, "id", "id2", "bind_id", "s"])
            if key == "args" and isinstance(changed[key], dict) and changed[key]:
                changed[key][chance.choice([*changed[key]])] = chance.choice(values)
            else:
                changed[key] = chance.choice("BEbeinstfCM" if key == "ph" else values)
        text = json.dumps(trace)
        cut = chance.randrange(2 * len(text))
        recording = run_import(work, text[:cut] + chance.choice(["", ",", "]"]), status=None)
        assert recording.result.returncode in (0, 1), recording.result.stderr
        if recording.result.returncode == 0:
            assert recording.report()["complete"]
        else:
            assert recording.result.stderr.startswith("warpline: cannot import in: ")
