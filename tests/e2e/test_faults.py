"""The program is never harmed, and whatever goes wrong, what was measured is kept."""

import os
import resource
import signal
import time

import pytest

from harness import WARPLINE, Recording


def test_output_input_and_status_pass_through(work):
    script = "cat; echo 'to stderr' >&2; exit 42"
    result = work.warpline("sh", "-c", script, input="é\x1b\n", status=42)
    assert result.stdout == "é\x1b\n"
    assert result.stderr.startswith("to stderr\n")
    assert "exited with status 42" in result.stderr


def test_the_program_inherits_what_it_would_have(work):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        resource.setrlimit(resource.RLIMIT_NOFILE, (200, 400))
        os.close(0)

    for command in (
        ["grep", "-E", "^Sig(Blk|Ign)|Max open", "/proc/self/status", "/proc/self/limits"],
        ["ls", "/proc/self/fd"],
    ):
        alone = work.run(*command, preexec_fn=prepare).stdout
        assert work.record(*command, preexec_fn=prepare).result.stdout == alone


@pytest.mark.parametrize(
    "end, status", [("crash", -signal.SIGSEGV), ("kill", -signal.SIGKILL), ("_exit", 7)]
)
def test_what_a_program_did_is_kept_however_it_ends(work, scenes, sampler, end, status):
    report = work.record(scenes, "ends", end, sampler=sampler, status=status).report()
    assert report["complete"]
    assert (report["exit_code"], report["signal"]) == ((7, None) if status > 0 else (None, -status))
    assert report["functions"][0]["name"] == "thirty"
    assert report["functions"][0]["self_ns"] == pytest.approx(300e6, rel=0.15)


def test_ctrl_c_gives_a_report(work, scenes):
    process = work.start(scenes, "obeys")
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(timeout=60) == -signal.SIGINT
    page = process.communicate()[1]
    assert "ended by signal 2" in page and "thirty" in page


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_arrives_exactly_once(work, scenes, send):
    process = work.start("record", scenes, "counts_interrupts")
    for _ in range(2):
        send(process.pid, signal.SIGINT)
        time.sleep(0.4)
    assert process.communicate(timeout=60)[0] == "finished\n2\n"
    assert process.returncode == 0


def test_a_signal_to_the_parent_reaches_the_parent(work):
    server = "kill -USR1 $PPID; sleep 0.5; echo served"
    starter = 'trap "echo told" USR1; "$0" record sh -c "$1"; echo $?'
    output = work.run("sh", "-c", starter, WARPLINE, server).stdout
    assert output.split() == ["served", "told", "0"]


@pytest.mark.parametrize("flags", [[], ["--sampler=agent"]])
def test_the_program_outlives_a_killed_recorder(work, scenes, flags):
    process = work.start("record", "-o", "out.wl", *flags, scenes, "obeys", 1500)
    process.kill()
    process.wait()
    assert process.communicate(timeout=60)[0] == "finished\n"
    recording = Recording(work, "out.wl")
    report = recording.report()
    assert not report["complete"]
    assert report["functions"][0]["name"] == "thirty"
    assert report["cpu"]["cpu_ns"] > 500e6
    assert "incomplete" in recording.read("report")


def test_a_reader_adds_missing_symbols_only_from_the_same_build(work):
    program = work.build("cpu/plugin.c", "-DNAME=alpha")
    whole = work.record(program)
    end = whole.value("SELECT min(file_offset) FROM chunks WHERE table_name = 'instructions'")
    chunks = whole.query("SELECT * FROM chunks")
    (segment,) = {chunk["segment"] for chunk in chunks if chunk["file_offset"] == end}
    data = whole.path.read_bytes()
    kept = [data[c["file_offset"] :][: c["bytes"]] for c in chunks if c["segment"] != segment]
    (work.path / "bare.wl").write_bytes(data[:16] + b"".join(kept))

    bare = Recording(work, "bare.wl")
    assert bare.report()["functions"][0] == whole.report()["functions"][0]
    assert "cmp" in bare.read("annotate", "alpha")
    work.build("cpu/plugin.c", "-DNAME=bravo")
    assert bare.report()["functions"][0]["name"] == "[unknown in plugin]"
    assert whole.report()["functions"][0]["name"] == "alpha"


def test_the_program_runs_on_when_the_disk_fills(work, scenes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))

    result = work.warpline("-o", "out.wl", scenes, "obeys", input="", preexec_fn=limit)
    assert result.stdout == "ready\nfinished\n"
    assert "incomplete: out.wl: cannot write: File too large" in result.stderr
    assert not Recording(work, "out.wl").report()["complete"]


def test_a_disk_that_is_full_from_the_start(work):
    result = work.warpline("-o", "/dev/full", "echo", "ran", status=1)
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "No space left" in result.stderr


def test_samples_lost_while_the_recorder_is_stopped_are_counted(work, scenes):
    work.need_perf_event()
    process = work.start("record", "-o", "out.wl", "--sampler=clock", scenes, "obeys")
    process.send_signal(signal.SIGSTOP)
    time.sleep(1)
    process.send_signal(signal.SIGCONT)
    process.communicate(timeout=60)
    recording = Recording(work, "out.wl")
    report = recording.report()
    assert report["lost_events"] > 20
    assert report["cpu"]["not_sampled_ns"] == pytest.approx(report["lost_events"] * 1e6, rel=0.25)
    assert report["cpu"]["kernel_ns"] < 0.1 * report["cpu"]["cpu_ns"]
    assert "Lost: " in recording.read("report")


def test_children_that_outlive_the_command_are_named(work, sampler):
    script = "sleep 3 >&- 2>&- & sleep 0.3"
    page = work.record("sh", "-c", script, sampler=sampler).read("report")
    assert "sleep (pid " in page and "still running" in page


def test_a_program_that_cannot_start(work):
    kept = work.record("true").path
    before = kept.read_bytes()
    (work.path / "text").write_text("hello\n")
    (work.path / "script").write_text("#!/no/such/interpreter\n")
    (work.path / "script").chmod(0o755)
    for name, status, cause in (
        ("no-such-program", 127, "No such file"),
        ("./text", 126, "Permission denied"),
        ("/", 126, "Is a directory"),
        ("./script", 127, "interpreter"),
        ("reprot", 127, "did you mean `warpline report`"),
    ):
        for flags in [], ["-o", kept]:
            message = work.warpline(*flags, name, status=status).stderr
            assert cause in message and message.count("\n") == 1
    assert sorted(path.name for path in work.path.iterdir()) == ["1.wl", "script", "text"]
    assert kept.read_bytes() == before


def test_output_never_replaces_a_file_that_is_no_recording(work):
    (work.path / "main.c").write_text("int main;\n")
    assert "not a recording" in work.warpline("-o", "main.c", "true", status=1).stderr
    assert (work.path / "main.c").read_text() == "int main;\n"


def test_a_closed_standard_error_does_not_change_the_status(work):
    work.run("sh", "-c", '"$0" -o out.wl sh -c "exit 3" 2>&-', WARPLINE, status=3)
    assert Recording(work, "out.wl").report()["complete"]


def test_damaged_foreign_and_newer_files_get_one_line(work, scenes):
    recording = work.record(scenes, "once")
    data = recording.path.read_bytes()
    at = recording.value("SELECT file_offset + bytes - 3 FROM chunks WHERE table_name = 'samples'")
    cases = {
        "is empty": b"",
        "is not a Warpline recording": b"PERFILE2" + bytes(100),
        "ends inside its header": data[:10],
        "upgrade it": data[:8] + b"\x63" + data[9:],
        "copy it again as binary": data.replace(b"\n", b"\r\n"),
        "is damaged at byte": data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :],
    }
    commands = [
        ["report"],
        ["annotate", "sixty"],
        ["query", "SELECT sum(pid) FROM samples"],
        ["export", "--format=folded"],
    ]
    for cause, content in cases.items():
        (work.path / "bad.wl").write_bytes(content)
        for command, *rest in commands:
            result = work.warpline(command, "bad.wl", *rest, status=1)
            assert result.stderr.startswith("warpline: bad.wl ") and cause in result.stderr
            assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert "bad.wl" in work.warpline("report", ".", status=1).stderr


def test_a_real_recording_cut_anywhere_opens(work, scenes):
    """Every byte is tried in tests/analysis; this is the whole program, at chunk edges."""
    recording = work.record(scenes, "once", flags=["--no-source"])
    data = recording.path.read_bytes()
    edges = [row["file_offset"] for row in recording.query("SELECT file_offset FROM chunks")]
    for size in [*edges[::3], *(edge + 33 for edge in edges[1::5]), len(data) - 1]:
        (work.path / "cut.wl").write_bytes(data[:size])
        assert "incomplete" in Recording(work, "cut.wl").read("report")
