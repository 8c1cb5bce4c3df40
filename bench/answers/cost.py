"""The time to build the graph, follow its path and replay it, on synthetic training jobs."""

import time
from pathlib import Path
from typing import Iterator

from ..core import Context, Row
from ..stats import interleave, mean, ratio
from ..viewer.tools import synthetic

EVENTS = "select sum(rows) n from chunks where table_name in ('samples', 'spans')"


def graph(context: Context) -> Iterator[Row]:
    def seconds_a_million(recording: Path) -> float:
        millions = context.query(recording, EVENTS)[0]["n"] / 1e6
        start = time.monotonic()
        context.run(context.warpline, "whatif", recording, "--speedup=copies=2")
        return float((time.monotonic() - start) / millions)

    events = 100_000 if context.quick else 1_000_000
    small, large = synthetic(context, events), synthetic(context, 10 * events)
    runs = interleave(
        {"small": lambda: seconds_a_million(small), "large": lambda: seconds_a_million(large)},
        context.rounds(3),
    )
    for name, count in ("small", events), ("large", 10 * events):
        cost = mean(runs[name])
        yield Row(
            f"`whatif` on {count:,} events",
            cost.show(" s a million", 2),
            "",
            "at most 1 s a million",
            cost.at_most(1),
            runs,
        )
    growth = ratio(runs["large"], runs["small"])
    yield Row(
        "The cost of an event, at ten times as many",
        growth.show(" times", 2),
        "",
        "at most 1.25 times",
        growth.at_most(1.25),
    )
