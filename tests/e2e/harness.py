"""Builds small programs, records them and reads the results, as a user would."""

import atexit
import csv
import functools
import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPLINE_BUILD", ROOT / "build")).resolve()
WARPLINE = BUILD / "bin" / "warpline"
PROGRAMS = ROOT / "tests" / "programs"
FIXTURES = ROOT / "tests" / "fixtures"
# Runs its arguments with perf_event_open failing, as Docker's default profile has it.
DENY_PERF = BUILD / "tests" / "deny_perf"
# Programs are compiled once, if their flags neither read nor write anything in the workspace.
# A run of CI keeps them in this folder, for all of its workers and both of its builds.
BUILT = os.environ.get("WARPLINE_TEST_PROGRAMS")
if not BUILT:
    BUILT = tempfile.mkdtemp(prefix="warpline-programs-")
    atexit.register(shutil.rmtree, BUILT, ignore_errors=True)
SELF_CONTAINED = re.compile(
    r"-(D|O|g\d|f(PIC|openmp|sanitize|no-|omit|instrument)"
    r"|no-pie|shared|static|l(dl|m|rt|OpenCL)$|m)"
)


def need(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


@functools.cache
def perf_event_works():
    return subprocess.run([DENY_PERF, "--probe"]).returncode == 0


@functools.cache
def commands():
    """The names of all commands, from the program's own list."""
    text = subprocess.run([WARPLINE, "--help"], capture_output=True, text=True).stdout
    return re.findall(r"^  ([a-z]+) ", text[text.index("\nCommands") :], re.MULTILINE)


class Recording:
    """A finished recording, with the result of the command that made it."""

    def __init__(self, workspace, path, result=None):
        self.workspace, self.path, self.result = workspace, path, result

    def read(self, command, *arguments):
        return self.workspace.warpline(command, self.path, *arguments).stdout

    def report(self, *arguments):
        return json.loads(self.read("report", "--json", *arguments))

    def query(self, sql):
        return json.loads(self.read("query", "--json", sql))

    def value(self, sql):
        return next(iter(self.query(sql)[0].values()))

    def lost_beside_samples(self):
        """Whether the recorder keeps up with the kernel's rings depends on the machine's load."""
        return self.query(
            "SELECT * FROM losses WHERE what != 'CPU samples' AND what NOT LIKE '%context switches'"
        )

    def csv(self, sql):
        return list(csv.reader(io.StringIO(self.read("query", sql))))

    def stacks(self, metric="cpu"):
        """Maps each stack, a tuple of names from the root, to its weight."""
        lines = self.read("export", "--format", "folded", "--metric", metric).splitlines()
        pairs = (line.rsplit(" ", 1) for line in lines)
        return {tuple(stack.split(";")): int(weight) for stack, weight in pairs}

    def share(self, *names, metric="cpu"):
        """The part of all time, 0 to 1, in stacks that hold these functions in this order."""
        stacks = self.stacks(metric)

        def holds(stack):
            frames = iter(stack)
            return all(name in frames for name in names)

        return sum(weight for s, weight in stacks.items() if holds(s)) / sum(stacks.values())


class Workspace:
    def __enter__(self):
        self.path = Path(tempfile.mkdtemp(prefix="warpline-test-")).resolve()
        self.path.chmod(0o777)
        self.recordings = 0
        return self

    def __exit__(self, *exception):
        shutil.rmtree(self.path)

    @staticmethod
    def need_perf_event():
        if not perf_event_works():
            pytest.skip("perf_event is denied on this machine")

    def run(self, *command, status=0, env=None, timeout=120, **options):
        """`env` adds to the environment. A `status` of None accepts any."""
        result = subprocess.run(
            [str(word) for word in command],
            cwd=self.path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=True,
            timeout=timeout,
            **options,
        )
        assert status in (None, result.returncode), f"{result.returncode}: {result.stderr}"
        return result

    def warpline(self, *arguments, **options):
        return self.run(WARPLINE, *arguments, **options)

    def build(self, source, *flags, compiler="gcc", name=None):
        """Compiles a file of tests/programs, or any absolute path, with -O2 -g and `flags`."""
        need(compiler)
        output = self.path / (name or Path(source).stem)
        shared = not Path(source).is_absolute() and all(SELF_CONTAINED.match(str(f)) for f in flags)
        return self.compile(
            [compiler, "-O2", "-g", "-pthread", PROGRAMS / source, *flags], output, shared
        )

    def compile(self, command, output, shared):
        """Runs `command` with -o `output`, unless it is `shared` and has been run before."""
        kept = Path(BUILT, hashlib.sha256(repr(command).encode()).hexdigest())
        if shared and kept.exists():
            output.unlink(missing_ok=True)
            shutil.copy(kept, output)
            return output
        self.run(*command, "-o", output, timeout=900)
        if shared:
            os.replace(shutil.copy(output, f"{kept}.{os.getpid()}"), kept)
        return output

    def record(self, *command, sampler="perf", flags=(), **options):
        self.recordings += 1
        path = self.path / f"{self.recordings}.wl"
        prefix = [DENY_PERF] if sampler == "agent" else []
        arguments = ["record", "-o", path, *flags, "--", *command]
        return Recording(self, path, self.run(*prefix, WARPLINE, *arguments, **options))

    def record_as_user(self, *command, sampler="perf", env=None):
        """Records without privilege, from a copy of the program that such a user can reach."""
        if os.geteuid() != 0:
            return self.record(*command, sampler=sampler, env=env)
        home = self.path / "installed"
        for folder in "bin", "lib":
            shutil.copytree(BUILD / folder, home / folder, dirs_exist_ok=True)
        deny = shutil.copy(DENY_PERF, home)
        nobody = {"user": 65534, "group": 65534, "extra_groups": []}
        if sampler == "perf" and self.run(deny, "--probe", status=None, **nobody).returncode:
            pytest.skip("perf_event is denied to ordinary users on this machine")
        path = self.path / "user.wl"
        start = [*([deny] if sampler == "agent" else []), home / "bin" / "warpline", "record"]
        return Recording(self, path, self.run(*start, "-o", path, *command, env=env, **nobody))

    def start(self, *arguments, **options):
        """Starts warpline in a session of its own, and waits for its command to say "ready"."""
        pipes = dict(stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        words = [str(word) for word in (WARPLINE, *arguments)]
        process = subprocess.Popen(
            words, cwd=self.path, text=True, start_new_session=True, **pipes, **options
        )
        assert process.stdout.readline() == "ready\n"
        return process
