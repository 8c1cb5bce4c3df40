"""Synthetic traces, and a running `warpline view`."""

import contextlib
import functools
import http.client
import json
import re
import subprocess
import time
from pathlib import Path
from typing import Any, Iterator
from urllib.parse import urlencode, urlsplit

from ..core import Context, Failure, Skip

WIDTH = 1400
LANES_ON_SCREEN = 48


def scaled(context: Context, events: int) -> int:
    return events // 100 if context.quick else events


def millions(events: int) -> str:
    return f"{events / 1e6:g} million events"


@functools.cache
def synthetic(context: Context, events: int, ending: str = "wl") -> Path:
    """A recording, or with the ending "json" the same events as a Chrome trace."""
    generator = context.warpline.parents[1] / "bench" / "synthesize"
    if not generator.is_file():
        raise Skip(f"there is no {generator}")
    path = context.folder / f"synthetic-{events}.{ending}"
    context.run(generator, str(events), path)
    return path


def proc_bytes(pid: int, file: str, key: str) -> int:
    """0 for a process that has ended."""
    try:
        match = re.search(rf"^{key}:\s*(\d+) kB", Path(f"/proc/{pid}/{file}").read_text(), re.M)
    except OSError:
        return 0
    return 1024 * int(match[1]) if match else 0


class Server:
    def __init__(self, pid: int, url: str, start_s: float):
        self.pid, self.url, self.start_s = pid, url, start_s
        self.address = urlsplit(url)
        self.connection = http.client.HTTPConnection(self.address.netloc, timeout=300)

    def fetch(self, route: str, **parameters: object) -> bytes:
        self.connection.request("GET", f"{self.address.path}api/{route}?{urlencode(parameters)}")
        response = self.connection.getresponse()
        body = response.read()
        if response.status != 200:
            raise Failure(f"api/{route} gave {response.status}: {body!r}")
        return body

    def first_picture(self) -> tuple[Any, float]:
        """The tracks, and the seconds from the start until the whole run has come as pixels."""
        tracks = json.loads(self.fetch("tracks"))
        if not json.loads(self.fetch("timeline", width=WIDTH, activity=0))["lanes"]:
            raise Failure("the timeline is empty")
        return tracks, time.monotonic() - self.start_s


@contextlib.contextmanager
def serving(context: Context, recording: Path) -> Iterator[Server]:
    start_s = time.monotonic()
    with subprocess.Popen(
        [context.warpline, "view", "--no-open", recording],
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            url = process.stdout.readline().strip() if process.stdout else ""
            if not url:
                raise Failure(f"warpline view {recording} printed no address")
            yield Server(process.pid, url, start_s)
        finally:
            process.terminate()


def check_events(tracks: Any, expected: int) -> None:
    found = sum(lane["events"] for lane in tracks["lanes"])
    if found != expected:
        raise Failure(f"the viewer has {found} events of {expected}")
