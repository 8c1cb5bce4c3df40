"""`stat` and `record -e`, on software events: alone, and standing in for hardware ones."""

import json
import os
import shutil
import subprocess

import pytest

from harness import BUILD, DENY_PERF, WARPLINE, Workspace, need

START_FAULTS = 400  # at most, in the loader and libc


@pytest.fixture(scope="module")
def faults():
    Workspace.need_perf_event()
    with Workspace() as workspace:
        yield workspace.build("counters/faults.c", "-fno-ipa-icf")


@pytest.fixture(scope="module")
def fake():
    with Workspace() as workspace:
        library = workspace.build("counters/fake_counters.c", "-D_GNU_SOURCE", "-shared", "-fPIC")
        yield {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}


def stat(work, *words, start=(WARPLINE,), **options):
    document = json.loads(work.run(*start, "stat", "--json", *words, **options).stdout)
    return document, {event["name"]: event for event in document["events"]}


def by_function(report, event):
    return {row["name"]: row["events"][event] for row in report["functions"]}


def test_stat_counts_all_threads_and_children(work, faults):
    document, events = stat(work, faults, 4000)
    assert 0 <= events["page-faults"]["value"] - 20_000 <= START_FAULTS
    assert events["context-switches"]["value"] >= 50
    cpu_ns = document["user_ns"] + document["system_ns"]
    assert events["task-clock"]["value"] == pytest.approx(cpu_ns, rel=0.2)
    assert document["wall_ns"] > 110e6 and document["exit_code"] == 0
    for event in events.values():
        assert (event["value"] is None) == bool(event["reason"] and event["remedy"])


@pytest.mark.once
def test_stat_agrees_with_perf_in_every_spelling(work, faults):
    need("perf")
    peer = work.run("perf", "stat", "-x,", "-e", "page-faults:u", faults, 2000, status=None)
    if peer.returncode:
        pytest.skip("perf does not run on this kernel")
    expected = int(peer.stderr.split(",")[0])
    names = ["page-faults:u", "faults/name=mine/u", "software/config=2/u", "{minor-faults}:u"]
    _, events = stat(work, "-e", ",".join(names), "-e", "PERF_COUNT_SW_PAGE_FAULTS:u", faults, 2000)
    assert len(events) == 5 and "mine" in events
    assert len({event["value"] for event in events.values()}) == 1
    assert events["mine"]["value"] == pytest.approx(expected, abs=20)
    assert events["mine"]["user_only"]


def test_stat_leaves_output_and_status_to_the_command(work):
    result = work.warpline("stat", "sh", "-c", "echo out; exit 3", status=3)
    assert result.stdout == "out\n" and "task-clock" in result.stderr
    work.warpline("stat", "--json", "-o", "a.json", "sh", "-c", "kill -TERM $$", status=-15)
    assert json.loads((work.path / "a.json").read_text())["signal"] == 15
    work.warpline("stat", "./absent", status=127)
    assert "cannot create" in work.warpline("stat", "-o", "no/a", "true", status=1).stderr


def test_stat_without_perf_event_uses_what_wait4_tells(work, faults):
    _, events = stat(work, faults, 1000, start=(DENY_PERF, WARPLINE))
    assert events["page-faults"]["source"] == "wait4"
    assert 0 <= events["page-faults"]["value"] - 5000 <= 4 * START_FAULTS
    assert events["cycles"]["value"] is None and "PERFMON" in events["cycles"]["remedy"]


@pytest.mark.skipif(os.geteuid() != 0, reason="it needs root to become another user")
def test_an_ordinary_user_gets_no_false_zero(work, faults):
    for folder in "bin", "lib":
        shutil.copytree(BUILD / folder, work.path / folder)
    nobody = {"user": 65534, "group": 65534, "extra_groups": []}
    _, events = stat(work, faults, 100, start=(work.path / "bin/warpline",), **nobody)
    assert events["context-switches"]["value"] >= 50
    migrations = events["cpu-migrations"]
    assert (migrations["value"] is None) == (events["context-switches"]["source"] == "wait4")


def test_stat_attaches(work, faults):
    pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    with subprocess.Popen([faults, "1000", "wait"], **pipes) as program:
        program.stdout.readline()
        words = [WARPLINE, "stat", "--json", "-e", "page-faults", "-p", str(program.pid)]
        with subprocess.Popen(words, **pipes) as counter:
            assert "measuring" in counter.stderr.readline()
            program.communicate("\n")
            document = json.loads(counter.stdout.read())
    assert 0 <= document["events"][0]["value"] - 5000 <= START_FAULTS


@pytest.mark.once
def test_stat_counts_only_its_window(work):
    Workspace.need_perf_event()
    command = ["sh", "-c", "sleep 0.8; exit 4"]
    document, events = stat(work, "--delay", "0.4", "--duration", "50ms", *command, status=4)
    assert events["page-faults"]["value"] < 20 and document["user_ns"] is None
    assert document["wall_ns"] >= 50e6


def test_shared_counters_are_scaled_and_labelled(work, faults, fake):
    words = ["-e", "hardware,page-faults", faults, 1000]
    document, events = stat(work, *words, env={**fake, "SHARE": "4"})
    misses = events["cache-misses"]
    assert misses["estimated"] and misses["coverage"] == pytest.approx(0.25)
    assert misses["raw"] == events["page-faults"]["value"]
    assert misses["value"] == pytest.approx(4 * misses["raw"], abs=1)
    assert not events["page-faults"]["estimated"]
    assert document["metrics"]["ipc"] == pytest.approx(1, abs=0.02)
    text = work.warpline("stat", *words, env={**fake, "SHARE": "4"}).stderr
    assert "estimated from 25% of the time" in text and "~1.00 per cycle" in text


def test_sampled_events_go_to_their_functions_lines_and_instructions(work, faults):
    recording = work.record(
        faults, 10_000, flags=["-e", "page-faults,faults/period=50,name=fixed/"]
    )
    report = recording.report("--by", "line")
    for event, tolerance in ("page-faults", 0.1), ("fixed", 0.02):
        counts = by_function(report, event)
        for name, expected in ("most", 30_000), ("in_thread", 10_000), ("in_child", 10_000):
            assert counts[name] == pytest.approx(expected, rel=tolerance)
        assert counts["computes"] < 500
    totals = {event["name"]: event["value"] for event in report["events"]}
    assert 0 <= totals["fixed"] - 50_000 <= 2 * START_FAULTS
    assert totals["page-faults"] == pytest.approx(totals["fixed"], rel=0.005)
    assert totals["fixed"] == sum(row["events"]["fixed"] for row in report["lines"])
    assert totals["fixed"] == recording.value("SELECT sum(value) FROM totals WHERE metric='fixed'")
    assert recording.report("--event", "fixed")["functions"][0]["name"] == "most"
    assert "Sampled events" in recording.read("report")
    busiest = "SELECT count(DISTINCT address) FROM totals JOIN frames USING (stack_id)"
    assert recording.value(busiest + " WHERE depth = 0 AND function = 'most' AND value > 49") <= 3


def test_switches_go_to_the_code_that_slept(work, faults):
    recording = work.record(faults, 0, flags=["-e", "cs/period=1,name=cs/"])
    if not recording.value("SELECT number FROM facts WHERE key = 'cpu.kernel_sampled'"):
        assert "not measured: cs" in recording.result.stderr
        return
    naps = "SELECT sum(value) FROM totals JOIN frames USING (stack_id) WHERE function = 'naps'"
    assert 50 <= recording.value(naps + " AND metric = 'cs'") <= 70


def test_hardware_events_give_ipc_and_are_scaled(work, faults, fake):
    flags = ["--sampler=clock", "-e", "hardware"]
    recording = work.record(faults, 4000, flags=flags, env={**fake, "SHARE": "2"})
    report = recording.report()
    assert all(event["estimated"] and event["precise"] for event in report["events"])
    assert by_function(report, "cache-misses")["most"] == pytest.approx(24_000, rel=0.15)
    assert by_function(report, "cycles")["computes"] == pytest.approx(120e6, rel=0.2)
    lines = recording.read("report", "--by", "function").splitlines()
    ipc = next(line for line in lines if line.startswith("computes")).split()[-1]
    assert lines[0].endswith("IPC") and float(ipc.removeprefix("~")) == pytest.approx(1, abs=0.2)


def test_an_event_that_cannot_be_had_is_said_and_the_run_goes_on(work):
    recording = work.record("true", sampler="agent", flags=["-e", "cycles,branches"])
    assert "not measured: cycles, branches (" in recording.result.stderr
    assert "Not measured: cycles" in recording.read("report")


@pytest.mark.parametrize("command", ["stat", "record"])
def test_an_unknown_event_gets_the_nearest_names(work, command):
    result = work.warpline(command, "-e", "page-fualts", "echo", "ran", status=2)
    assert "nearest: page-faults" in result.stderr and result.stderr.count("\n") == 1
    assert not result.stdout and not list(work.path.iterdir())
