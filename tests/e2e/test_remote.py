"""--host, against a real sshd on loopback."""

import json
import os
import pty
import select
import shutil
import signal
import subprocess
import termios
import urllib.request
from pathlib import Path

import pytest

from dap_sittings import sit
from harness import PROGRAMS, WARPLINE, Recording, Workspace, need
from sshd import Sshd, await_true, descendants, is_alive

AWKWARD = ["two words", "it's", '"$HOME" `id` !! \\', "one\ntwo", "", "*", "é", "--host"]


@pytest.fixture(scope="module")
def server():
    with Workspace() as workspace, Sshd(workspace.path) as sshd:
        yield sshd


@pytest.fixture
def far(server, monkeypatch):
    server.reset()
    monkeypatch.setenv("WARPLINE_SSH", server.env["WARPLINE_SSH"])
    return server


def test_copies_itself_once_and_brings_the_recording_back(far, work):
    need("tcsh")
    far.shell.write_text(shutil.which("tcsh"))
    shutil.rmtree(far.home / ".cache", ignore_errors=True)
    (far.home / "job").mkdir()
    before = far.logins()
    script = 'printf "%s\\0" "$PWD" "$@"; echo aside >&2; cat /proc/$PPID/maps >maps; exit 7'
    result = work.warpline("--host", "far:job", "sh", "-c", script, "sh", *AWKWARD, status=7)
    assert result.stdout.split("\0")[:-1] == [str(far.home / "job"), *AWKWARD]
    assert "copying Warpline to far" in result.stderr and "aside\n" in result.stderr
    assert "saved as sh.1.wl" in result.stderr
    assert far.logins() == before + 1
    assert Recording(work, work.path / "sh.1.wl").report()["complete"]
    assert [file.name for file in (far.home / "job").iterdir()] == ["maps"]

    # It runs on the libraries that came with it, down to those that only libraries need.
    (copy,) = (far.home / ".cache/warpline/copies").iterdir()
    mapped = {line[line.find("/") :] for line in (far.home / "job/maps").open() if ".so" in line}
    foreign = {Path(path).name.split(".so")[0] for path in mapped if str(copy) not in path}
    assert len(mapped) > 8 and not foreign & {"libzstd", "libjansson", "libdw", "libbz2"}

    (work.path / "libc.so.6").write_text("the current folder is not searched for libraries")
    work.warpline("--version")
    (work.path / "libc.so.6").unlink()

    data = "".join(f"{number}\n" for number in range(500000))
    result = work.warpline("record", "--host=far", "-o", "cat.wl", "cat", input=data)
    assert result.stdout == data and result.stderr == ""
    assert sorted(file.name for file in work.path.iterdir()) == ["cat.wl", "sh.1.wl"]


def test_signals_go_there_and_come_back(far, work):
    process = work.start("record", "--host", "far", "sh", "-c", "echo ready; exec sleep 600")
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == -signal.SIGTERM
    assert Recording(work, work.path / "sh.1.wl").report()["complete"]

    process = work.start("record", "--host", "far", "yes", "ready")
    process.stdout.close()
    assert process.wait(60) == -signal.SIGPIPE


def test_a_terminal_here_is_a_terminal_there(far, work):
    script = "test -t 0 && test -t 2 && stty size && read line && echo got-$line && exec sleep 600"
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (33, 111))
    modes = termios.tcgetattr(slave)
    process = subprocess.Popen(
        ["setsid", "--ctty", WARPLINE, "record", "--host", "far", "sh", "-c", script],
        cwd=work.path,
        **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
    )
    seen = b""
    for awaited, keys in (b"33 111", b"abx\x7fc\r"), (b"got-abc", b"\x03"), (b"saved as", b""):
        while awaited not in seen:
            assert select.select([master], [], [], 60)[0], seen
            seen += os.read(master, 4096)
        os.write(master, keys)
    assert process.wait(60) == -signal.SIGINT
    assert termios.tcgetattr(slave) == modes
    os.close(master)
    os.close(slave)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["closed", "silent"])
def test_a_lost_connection_ends_both_sides(far, work, fault, monkeypatch):
    if fault == signal.SIGSTOP:
        monkeypatch.setenv("WARPLINE_SSH_TIMEOUT", "3")
    script = "setsid sh -c 'kill -STOP $$' & echo ready; kill -STOP $$"
    process = work.start("record", "--host", "far", "sh", "-c", script)
    there = descendants(far.process.pid)
    assert list(there.values()).count("warpline") == 2
    (ssh,) = descendants(process.pid)
    os.kill(ssh, fault)
    assert process.wait(60) == 1
    await_true(lambda: not any(map(is_alive, [ssh, *there])))
    errors = process.stderr.read()
    assert "lost far: the connection has" in errors
    (left,) = work.path.iterdir()
    assert f"stays in far:{left}" in errors and Recording(work, left).report()["complete"]


def test_view_fetches_the_newest_and_maps_its_sources(far, work):
    there = far.home / "viewed"
    there.mkdir()
    (there / "spin.c").write_text("int main(void)\n{ for (volatile int i = 0; i < 3e7; i++); }\n")
    program = work.build(there / "spin.c")
    (there / "old.wl").write_text("not this one")
    work.warpline("record", "-o", there / "new one.wl", program)
    process = subprocess.Popen(
        [WARPLINE, "view", "--no-open", "--host", "far:~/viewed"],
        cwd=work.path,
        env={**os.environ, "TMPDIR": str(work.path)},
        stdout=subprocess.PIPE,
        text=True,
    )
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    summary = json.dumps(json.load(opener.open(process.stdout.readline().strip() + "api/summary")))
    process.terminate()
    assert process.wait(60) == 0
    assert "new one.wl" in summary and f"{work.path}/spin.c" in summary
    assert list(work.path.iterdir()) == [program]


@pytest.mark.once
def test_each_fault_names_its_remedy(far, work):
    def fails(*arguments, status=1, **env):
        return work.warpline("record", "--host", *arguments, status=status, env=env).stderr

    assert "[USER@]HOST" in fails("-oProxyCommand=id", "true", status=2)
    assert "--append" in fails("far", "--append", "-o", "x.wl", "true", status=2)
    assert "on far: cannot enter nowhere" in fails("far:nowhere", "true")
    assert "absent" in fails("far", "./absent", status=127)
    assert "does `ssh far` work" in fails("far", "true", WARPLINE_SSH="false")

    far.profile.write_text("PATH=$HOME:$PATH")
    (far.home / "uname").write_text("#!/bin/sh\necho Linux ppc64le\n")
    (far.home / "uname").chmod(0o755)
    errors = fails("far", "true")
    assert "far is Linux ppc64le" in errors and "WARPLINE_REMOTE" in errors
    assert "is not this version" in fails("far", "true", WARPLINE_REMOTE="/bin/echo")
    assert list(work.path.iterdir()) == []
    assert "saved as true.1.wl" in fails("far", "true", status=0, WARPLINE_REMOTE=str(WARPLINE))

    far.profile.write_text("export XDG_CACHE_HOME=/dev/null")
    assert "cannot copy Warpline to the cache on far (mkdir" in fails("far", "true")

    far.reset()
    (copy,) = (far.home / ".cache/warpline/copies").iterdir()
    program, kept = copy / "bin/warpline", copy / "bin/kept"
    program.rename(kept)
    program.write_bytes(kept.read_bytes().replace(b"GLIBC_2.17\0", b"GLIBC_9.17\0"))
    program.chmod(0o755)
    errors = fails("far", "true")
    kept.replace(program)
    assert "needs glibc 9.17, and far has an older one" in errors


@pytest.mark.once
def test_the_debugger_works_there_and_ends_with_the_connection(far, work):
    need("gdb")
    program = work.build("dap/shapes.c", "-O0")
    commands = ["-ex", "tbreak perimeter", "-ex", "run", "-ex", "print shape->sides"]
    script = [*commands, "-ex", "continue", "--host", "far", "--", program, "a 'b'"]
    result = work.warpline("debug", "--batch", *script)
    assert "a 'b'|" in result.stdout and "= {30, 40, 50}" in result.stdout

    work.warpline("debug", "--host", "far", "--html=crash.html", program, "crash", status=139)
    assert "SIGSEGV" in (work.path / "crash.html").read_text()
    assert not list(work.path.glob("warpline-*"))

    process = work.start("debug", "--host=far", "-ex", "echo ready\\n", *commands, "--", program)
    assert any("{30, 40, 50}" in line for line in process.stdout)
    there = descendants(far.process.pid)
    assert "shapes" in there.values()
    process.kill()
    process.wait()
    await_true(lambda: not any(map(is_alive, there)))


@pytest.mark.once
def test_an_editor_debugs_there(far, work):
    there = far.home / "edited"
    there.mkdir()
    source = shutil.copy(PROGRAMS / "dap" / "shapes.c", work.path)
    work.build(shutil.copy(source, there), "-O0").rename(there / "app")
    unmapped = work.build("dap/shapes.c", "-O0").rename(far.home / "unmapped")
    adapter = work.path / "adapter"
    adapter.write_text(f'#!/bin/sh\nexec "{WARPLINE}" "$1" --host far:edited\n')
    adapter.chmod(0o755)
    sit(
        work, "remote", adapter=adapter, program=work.path / "app", source=source, unmapped=unmapped
    )
