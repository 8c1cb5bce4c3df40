"""Runs the debugger, in batch or on a terminal."""

import os
import pty
import re
import select
import signal
import time

from harness import PROGRAMS, WARPLINE


def line_of(source, remark):
    """The number of the line of tests/programs/debug/SOURCE that ends with `// remark`."""
    lines = (PROGRAMS / "debug" / source).read_text().splitlines()
    (number,) = [n for n, text in enumerate(lines, 1) if text.endswith(f"// {remark}")]
    return number


def batch(work, commands, *command, flags=(), **options):
    words = [word for line in commands for word in ("-ex", line)]
    return work.warpline("debug", "--nx", "--batch", *flags, *words, "--", *command, **options)


def printed(text):
    """What `print` gave, in order."""
    return re.findall(r"^\$\d+ = (.*)$", text, re.MULTILINE)


def state_of(pid):
    """The kernel's letter for a process; None once it has ended."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            state = file.read().rsplit(")", 1)[1].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return None
    return None if state in "ZX" else state


def eventually(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "it never came true"
        time.sleep(0.01)


class Terminal:
    """The debugger in the foreground of a terminal of its own."""

    def __init__(self, work, *arguments):
        self.unread = ""
        self.pid, self.fd = pty.fork()
        if not self.pid:
            os.chdir(work.path)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            environment = dict(os.environ, XDG_STATE_HOME=str(work.path), TERM="dumb")
            os.execve(WARPLINE, [WARPLINE, "debug", "--nx", *map(str, arguments)], environment)

    def __enter__(self):
        self.expect(r"\(warpline\) ")
        return self

    def __exit__(self, kind, *details):
        os.kill(self.pid, signal.SIGKILL) if kind else self.type("quit\n")
        status = os.waitpid(self.pid, 0)[1]
        os.close(self.fd)
        assert kind or status == 0

    def type(self, keys):
        os.write(self.fd, keys.encode())

    def expect(self, pattern):
        while not (found := re.search(pattern, self.unread)):
            assert select.select([self.fd], [], [], 60)[0], f"no {pattern} in {self.unread}"
            self.unread += os.read(self.fd, 4096).decode()
        self.unread = self.unread[found.end() :]
        return found

    def ask(self, keys):
        """Types, and returns what came before the next prompt."""
        self.type(keys)
        return self.expect(r"(?s)(.*?)\n\(warpline\) ")[1]
