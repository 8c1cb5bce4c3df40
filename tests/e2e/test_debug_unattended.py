"""One process under `debug --batch`, and its guarded heap."""

import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from debug_harness import Terminal, eventually, line_of, state_of
from harness import WARPLINE, need
from job_harness import at, converse, environment, incidents, report


@pytest.fixture
def faults(work):
    need("gdb")
    return work.build("debug/faults.c", "-O0")


def test_a_run_that_ends_by_itself_is_left_alone(work, faults):
    words = "debug", "--batch", "--memory", faults, "status"
    result = work.warpline(*words, env=environment(work), status=3)
    assert (result.stdout, result.stderr) == ("2 signals\n", "")
    found = report(work, faults, "real-time", status=128 + signal.SIGRTMIN + 1)
    assert found["incidents"][0]["name"] == f"SIG{signal.SIGRTMIN + 1}"


def test_warnings_stay_out_of_the_output(work):
    need("gdb")
    result = work.warpline("debug", "--batch", "echo", "own", env=environment(work))
    assert result.stdout == "own\n"


def test_ctrl_c_gets_a_report(work):
    need("gdb")
    program = "sh", "-c", "echo ready; read line"
    terminal = Terminal(work, "--batch", *program)
    terminal.expect("ready")
    terminal.type("\x03")
    terminal.expect("The program was interrupted")
    assert os.waitpid(terminal.pid, 0)[1] == 130 << 8
    os.close(terminal.fd)


def test_a_crash_as_text_and_as_a_page(work, faults):
    words = "debug", "--html", "a page.html", "--trace", f"{at('fills', 'faults.c')} <{{i}}>"
    out = work.warpline(*words, faults, "crash", env=environment(work), status=139).stdout
    assert out.startswith("".join(f"<{i}>\n" for i in range(10)))
    assert f"crashed: SIGSEGV (Segmentation fault) in main at {at('crashes', 'faults.c')}\n" in out
    assert "// crashes\n" in out and "grid = {{1, 2, 3, 4}, {5, 0, 7, 8}" in out
    page = (work.path / "a page.html").read_text()
    assert at("crashes", "faults.c") in page and "&#60;b&#62;&#38;" in page and "<b>" not in page


def test_a_deadlock_of_two_mutexes(work, faults):
    """The signal stands in for a timeout, which would have to guess how long the start takes."""
    command = [WARPLINE, "debug", "--timeout", "100", faults, "locks"]
    options = dict(cwd=work.path, stdout=subprocess.PIPE, text=True)
    with subprocess.Popen(command, env=os.environ | environment(work), **options) as run:
        pid = int(run.stdout.readline())
        threads = Path(f"/proc/{pid}/task")
        eventually(lambda: [state_of(task.name) for task in threads.iterdir()] == ["S"] * 3)
        run.terminate()
        out = run.stdout.read()
    assert run.returncode == 143 and state_of(pid) is None
    place = f"pthread_mutex_lock at {at('stuck', 'faults.c')}"
    assert (
        f"Deadlock: thread 2 ({place}) waits for mutex right, which thread 3 holds; "
        f"thread 3 ({place}) waits for mutex left, which thread 2 holds.\n"
    ) in out
    assert f"pthread_join at {at('joins', 'faults.c')} waits for thread 2 to end" in out


def test_a_timeout_is_no_deadlock(work):
    need("gdb")
    found = report(work, "sleep", "100", flags=["--timeout", "200ms"], status=124)
    assert (found["outcome"], found["deadlocks"], len(found["stacks"])) == ("timeout", [], 1)


@pytest.mark.parametrize(
    "fault, guard, name, remark, words",
    [
        ("overrun", "after", "heap overrun", "overruns", "just past the end of a block of 40"),
        ("underrun", "after", "heap underrun", "frees", "4 bytes before a block of 40"),
        ("underrun", "before", "heap underrun", "underruns", "4 bytes before a block of 40"),
        ("stale", "aligned", "use after free", "stale", "8 bytes into a freed block of 40"),
        (
            "twice",
            "after",
            "double free",
            "again",
            f"freed by\n    main at {at('frees', 'faults.c')}",
        ),
    ],
    ids=["overrun", "pattern", "underrun", "stale", "twice"],
)
def test_faults_of_the_heap(work, faults, fault, guard, name, remark, words):
    found = report(work, faults, fault, flags=[f"--memory={guard}"], status=1)
    assert incidents(found) == [([0], name, line_of("faults.c", remark))]
    text = found["incidents"][0]["text"]
    assert words in text and f"allocated by\n    main at {at('allocates', 'faults.c')}" in text


def test_leaks_and_slices_at_the_prompt(work, faults):
    commands = [f"break {at('frees', 'faults.c')}", "run", "heap", "slice grid"]
    commands += ["slice grid[0:3][1:4:2]", "slice numbers[2:2+3]", "continue", "continue"]
    out = converse(work, commands, faults, "leak", flags=["--memory"])
    assert re.search(r"\n +12 +-11 +\[2\]\[2\] +12 +\[2\]\[3\] +4.166667 +5.814255 +1\n", out)
    assert "{2, 4, 0, 8, 10, 12}\n" in out and "{4, 9, 16}\n" in out
    assert f"40 bytes in 1 block, allocated by\n    main at {at('allocates', 'faults.c')}" in out
    leaks = out[out.index("memory leak") :]
    assert "372 bytes in 6 blocks can no longer be reached" in leaks
    assert f"300 bytes in 3 blocks, allocated by\n    lose at {at('inner', 'faults.c')}" in leaks


def test_options_that_make_no_sense(work, faults):
    for words, message in (
        (["--timeout", "soon"], "--timeout takes seconds"),
        (["--timeout", "1", "-ex", "run"], "without commands"),
        (["--memory=much"], "after"),
        (["--html", faults], "would overwrite it"),
    ):
        assert message in work.warpline("debug", *words, faults, status=2).stderr
    static = work.build("debug/faults.c", "-static", name="static")
    assert "link it dynamically" in work.warpline("debug", "--memory", static, status=1).stderr
