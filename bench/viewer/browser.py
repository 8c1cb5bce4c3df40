"""The viewer in Chromium: its first paint, and the memory of the tab and of the server."""

import json
import shutil
from pathlib import Path
from typing import Any, Iterator

from ..core import ROOT, Context, Row, Skip, need
from ..stats import mean
from .tools import millions, scaled, synthetic

PAINT_LIMIT_S = 2
TAB_LIMIT_BYTES = 300e6
SERVER_LIMIT_BYTES = 1 << 30


def browser(context: Context) -> Iterator[Row]:
    need("node", "chromium")
    if not (ROOT / "node_modules" / "playwright-core").is_dir():
        raise Skip("Playwright is not installed; run `npm ci`")
    events = scaled(context, 50_000_000)
    recording, script = synthetic(context, events), Path(__file__).with_name("tab.mjs")

    def visit(*more: str) -> Any:
        chromium = str(shutil.which("chromium"))
        return json.loads(context.run("node", script, chromium, context.warpline, recording, *more))

    tour = visit("tour")
    paints_s = [tour["paint_s"], *(visit()["paint_s"] for _ in range(context.rounds(4)))]
    yield Row(
        f"From `warpline view` to the timeline's first paint, {millions(events)}",
        mean(paints_s).show(" s"),
        "",
        f"within {PAINT_LIMIT_S} s",
        mean(paints_s).at_most(PAINT_LIMIT_S),
        {"seconds": paints_s},
    )
    yield Row(
        "The summary, then the flame graph, of all those events",
        f"{tour['summary_s']:.1f} s, {tour['flame_s']:.1f} s",
        "",
        raw=tour,
    )
    yield Row(
        "Tab's memory",
        f"{tour['tab_bytes'] / 1e6:.0f} MB; "
        f"{tour['tab_resident_bytes'] / 1e6:.0f} MB with Chromium's code",
        "",
        "under 300 MB",
        0 < tour["tab_bytes"] < TAB_LIMIT_BYTES,
    )
    yield Row(
        "Server's memory, with its workers",
        f"{tour['server_bytes'] / 1e6:.0f} MB",
        "",
        "under 1 GiB",
        0 < tour["server_bytes"] < SERVER_LIMIT_BYTES,
    )
