"""What a benchmark is given, and what it gives back.

A benchmark is a function from a Context to Rows, listed by name in the BENCHMARKS of bench.cpu or
bench.gpu. It raises Skip where it cannot run.
"""

import json
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable, Iterable, Mapping, Sequence

ROOT = Path(__file__).resolve().parents[1]

Command = Sequence[str | Path]


class Skip(Exception):
    """The benchmark cannot run on this machine; the message says why."""


class Failure(Exception):
    """A command failed, or two ways to get one figure disagree."""


@dataclass
class Row:
    measure: str
    ours: str
    peer: str
    target: str = ""  # empty for a figure that only informs
    met: bool | None = None  # None when the noise is too large to tell
    raw: Mapping[str, object] = field(default_factory=dict)  # saved in the JSON file


@dataclass(eq=False)
class Context:
    warpline: Path
    folder: Path  # scratch space, and where commands run
    quick: bool  # small inputs and few rounds: shows that it runs, and no more

    def rounds(self, full: int) -> int:
        return 2 if self.quick else full

    def environment(self) -> dict[str, str]:
        """Keeps downloads out of the timings."""
        return {**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"}

    def run(self, *command: str | Path) -> str:
        """Returns the standard output."""
        result = subprocess.run(
            command,
            cwd=self.folder,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
        )
        if result.returncode:
            words = shlex.join(map(str, command))
            raise Failure(f"{words} exited with {result.returncode}: {result.stderr.strip()}")
        return result.stdout

    def report(self, recording: Path, *options: str) -> Any:
        return json.loads(self.run(self.warpline, "report", recording, "--json", *options))

    def query(self, recording: Path, sql: str) -> Any:
        return json.loads(self.run(self.warpline, "query", recording, "--json", sql))


Benchmark = Callable[[Context], Iterable[Row]]


def need(*tools: str) -> None:
    for tool in tools:
        if not shutil.which(tool):
            raise Skip(f"{tool} is not installed")
