"""The debugger on one process of the CPU."""

import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from debug_harness import Terminal, batch, eventually, line_of, printed, state_of
from harness import WARPLINE, need

DEPOSITS, CALLS = line_of("ledger.c", "deposits"), line_of("ledger.c", "calls")


@pytest.fixture
def ledger(work):
    need("gdb")
    return work.build("debug/ledger.c", "-O0")


def test_breakpoints_steps_and_values(work, ledger):
    commands = ["b deposit if day == 1", "r", "p amount", "bt", "up", "p account.history"]
    commands += ["down", "fin", "n", "s", "p day", "watch total", "c", "x/3dw account->history"]
    commands += ["d", "tb work", "r thread", "info breakpoints", "c"]
    out = batch(work, commands, ledger).stdout
    assert printed(out) == ["20", "{10, 0, 0}", "2"]
    assert re.search(rf"Breakpoint 1, deposit \(.*day=1, amount=20\) at .*:{DEPOSITS}\n", out)
    assert re.search(rf"#1 .* in main .*ledger.c:{CALLS}\n", out)
    for text in (
        "Value returned is 30\n",
        "Old value = 30\nNew value = 60\n",
        ":\t10\t20\t30\n",
        "[Switching to thread 2]\n\nTemporary breakpoint 3, work",
        "No breakpoints or watchpoints.\n[The program exited with code 9]\n",
    ):
        assert text in out


def test_steps_calls_and_counts_around_breakpoints(work, ledger):
    commands = ["b deposit", "ignore 1 2", f"b {CALLS} if day == 1", "r", "disable 1", "enable 1"]
    commands += ["i b", "c", "i b", "p deposit(account, 0, 0)", "d", f"tb {CALLS}", "r"]
    commands += ['dprintf deposit,"day %d\\n",day', "n", "p day"]
    out = batch(work, commands, ledger).stdout
    assert re.search(r"(?s)y +1 +deposit[^\n]*after 1 more hits.*day=2.*y +3 +deposit", out)
    assert out.count("amount=0)") == 1
    assert re.findall(r"^day \d", out, re.MULTILINE) == ["day 0"] and printed(out) == ["0"]


def test_a_parent_outlives_its_child_and_finish_names_a_recursive_frame(work):
    need("gdb")
    (work.path / "a.c").write_text(
        "#include <unistd.h>\nint down(int n) { return n ? down(n - 1) + 1 : 0; }\n"
        "int main(void) { return fork() ? down(5) : 3; }\n"
    )
    commands = ["set detach-on-fork off", "b down if n == 0", "r", "fin", "inferior 2", "c", "c"]
    out = batch(work, commands, work.build(work.path / "a.c", "-O0")).stdout
    assert "down (n=1)" in out and "[A process exited with code 3; another is stopped]" in out
    assert out.endswith("[The program exited with code 5]\n")


def test_a_file_of_commands_as_an_editor_on_windows_saves_it(work, ledger):
    lines = ["# sums", "break deposit", "commands", "  silent", "  print amount", "  continue"]
    lines += ["end", "", "define twice", "print 2 * $arg0", "end", "ignore 1 1"]
    lines += [f'dprintf {CALLS},"day %d\\n",day', "run", "twice 4", "nonsense", "print 0"]
    (work.path / "my script").write_text("\ufeff" + "\r\n".join(lines))
    result = batch(work, [], ledger, flags=["-x", "my script"], status=1)
    assert printed(result.stdout) == ["20", "30", "8"]
    assert re.findall(r"^day \d", result.stdout, re.MULTILINE) == ["day 0", "day 1", "day 2"]
    assert result.stderr.startswith('my script:16: Undefined command: "nonsense"')


def test_the_program_gets_its_arguments_streams_and_environment(work, ledger):
    program = shutil.copy(ledger, work.path / "it's a pröglam")
    words = ["a b", "", "'q' \"r\"", "$HOME *", "x\ny", "\\"]
    options = dict(input="typed\n", env={"SHELL": "/no/such/shell"})
    alone = work.run(program, "echo", *words, status=9, **options)
    result = batch(work, ["run"], program, "echo", *words, **options)
    assert result.stdout == alone.stdout + "[The program exited with code 9]\n"
    assert result.stderr == alone.stderr
    (work.path / "in").write_text("from a file\n")
    batch(work, ["run echo <in >out"], program)
    assert (work.path / "out").read_text().endswith("read from a file\n")


def test_a_crash_and_its_core_file(work, ledger):
    live = batch(work, ["run", "generate-core-file the core"], ledger, "crash").stdout
    assert "Program received signal SIGSEGV" in live
    dead = batch(work, ["p total", "up", "p mode"], ledger, flags=["-c", "the core"]).stdout
    assert "Program terminated with signal SIGSEGV" in dead and f"{DEPOSITS}\t\taccount->" in dead
    assert printed(dead)[0] == "60" and printed(dead)[1].endswith('"crash"')


@pytest.fixture
def spinner(ledger):
    with subprocess.Popen([ledger, "spin"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


def test_an_attached_program_runs_on(work, spinner):
    commands = ["p total", "b usleep", "c", "set var spinning = 0"]
    assert printed(batch(work, commands, flags=["-p", spinner.pid]).stdout) == ["60"]
    assert spinner.wait(30) == 9


@pytest.mark.parametrize("victim", ["gdb", "warpline"])
def test_a_death_leaves_an_attached_program_running(spinner, victim):
    command = [WARPLINE, "debug", "--nx", "-p", str(spinner.pid), "-ex", "echo held\\n"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as ours:
        assert "held\n" in iter(ours.stdout.readline, "")
        assert state_of(spinner.pid) == "t"
        engine = re.search(r"TracerPid:\s*(\d+)", Path(f"/proc/{spinner.pid}/status").read_text())
        os.kill(int(engine[1]) if victim == "gdb" else ours.pid, signal.SIGKILL)
        eventually(lambda: state_of(spinner.pid) in ("S", "R"))
        rest = ours.communicate("print 1\n", timeout=30)[0]
    assert victim == "warpline" or "[Lost: gdb has gone]" in rest


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_started_program_ends_with_the_debugger(ledger, number):
    command = [WARPLINE, "debug", "--nx", "--batch", "-ex", "run", ledger, "spin"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ours:
        pid = int(ours.stdout.readline().split()[1])
        ours.send_signal(number)
        assert ours.wait(30) in (128 + number, -signal.SIGKILL)
    eventually(lambda: state_of(pid) is None)


def test_a_terminal_has_completion_history_and_ctrl_c(work, ledger):
    with Terminal(work, ledger) as terminal:
        assert "(temporary): deposit" in terminal.ask("tbr\tdepo\t\n")
        assert "day=0" in terminal.ask("run echo\n")
        assert "total += amount" in terminal.ask("next\n")
        assert "return total" in terminal.ask("\n")
        terminal.type("continue\n")
        terminal.expect("LINES=")
        assert "read hello" in terminal.ask("hello\n")
        terminal.type("run spin\n")
        terminal.expect("ready")
        assert "Interrupted" in terminal.ask("\x03")
        terminal.type("half a li")
        terminal.expect("half a li")
        terminal.ask("\x03")
        assert "= 61" in terminal.ask("print total + 1\n")
        assert "= 3" in terminal.ask('print sizeof "é"\n')
    with Terminal(work, ledger) as terminal:
        assert "= 1" in terminal.ask("\x10\x10\x10\n")


def test_source_cannot_steer_the_terminal(work):
    need("gdb")
    (work.path / "a.c").write_text("int main(void) { return 0; /* \x1b[2J */ }\n")
    program = work.build(work.path / "a.c", "-O0")
    (work.path / "moved").mkdir()
    (work.path / "a.c").rename(work.path / "moved" / "a.c")
    flags = ["--source-map", f"{work.path}={work.path}/moved"]
    out = batch(work, ["start", "list"], program, flags=flags).stdout
    assert out.count("[2J") == 2 and "\x1b" not in out


def test_what_is_missing_has_its_remedy(work, ledger):
    def refusal(*command, status=1, **options):
        return batch(work, ["run"], *command, status=status, **options).stderr

    assert "install it" in refusal(ledger, env={"PATH": "/none", "CUDA_HOME": "/none"})
    assert "which --gdb names" in refusal(ledger, flags=["--gdb", "no-such-gdb"])
    assert "gdb has gone" in refusal(ledger, flags=["--gdb", "false"])
    assert "cannot attach to process 4194305" in refusal(flags=["-p", 4194305])
    assert "cannot read the core file" in refusal(ledger, flags=["-c", "none"])
    assert refusal("./absent", status=127)
    (work.path / "script").write_text("#!/bin/sh\n")
    (work.path / "script").chmod(0o755)
    assert "debug its interpreter" in refusal("./script")
    work.run("strip", ledger)
    result = batch(work, ["define open", "catch launch"], ledger, status=1)
    assert "build it with -g" in result.stdout
    assert "lacks its `end`" in result.stderr and "--emulate" in result.stderr


@pytest.mark.once
def test_an_opencl_kernel_is_stepped_through_pocl(work):
    need("gdb")
    if not Path("/etc/OpenCL/vendors/pocl.icd").exists():
        pytest.skip("PoCL is not installed")
    program = work.build("debug/scale.c", "-lOpenCL")
    commands = ["break kernel scale", "run", "next", "delete", "break 6", "continue 1"]
    commands += ["continue 7", "print id[0][0]", "print after[0][0]", "continue"]
    options = dict(flags=["--opencl"], env={"POCL_CACHE_DIR": str(work.path)})
    out = batch(work, commands, program, **options).stdout
    assert "4\t\tfloat before = values[id];" in out and "last 105" in out
    assert printed(out) == ["{4, 5, 6, 7}", "{60, 75, 90, 105}"]
