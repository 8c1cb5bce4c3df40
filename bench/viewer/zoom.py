"""How soon the server answers a pan or zoom, at two sizes, and in how much memory."""

import json
import math
import random
import time
from dataclasses import dataclass, field
from typing import Iterator, Sequence

from ..core import Context, Row
from .tools import (
    LANES_ON_SCREEN,
    WIDTH,
    check_events,
    millions,
    proc_bytes,
    scaled,
    serving,
    synthetic,
)

LIMIT_MS = 50
LIMIT_BYTES = 1 << 30
SAME_COST = 2
NARROWEST_NS = 10_000
MOVES = 10
EXACT_PICTURES = 8


@dataclass
class Tour:
    quick_ms: list[float] = field(default_factory=list)
    exact_ms: list[float] = field(default_factory=list)  # where the quick answer was an estimate
    peak_bytes: int = 0


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def windows(chance: random.Random, wall_ns: int) -> Iterator[tuple[int, int]]:
    """A jump to any place and scale, then pans by half a screen and zooms by two."""
    length = math.exp(chance.uniform(math.log(NARROWEST_NS), math.log(wall_ns)))
    centre = chance.uniform(0, wall_ns)
    for _ in range(MOVES):
        length = min(max(length, NARROWEST_NS), wall_ns)
        centre = min(max(centre, length / 2), wall_ns - length / 2)
        yield int(centre - length / 2), int(centre + length / 2)
        if chance.random() < 0.5:
            centre += chance.choice((-0.5, 0.5)) * length
        else:
            length *= chance.choice((0.5, 2))


def take_tour(context: Context, events: int) -> Tour:
    tour, chance = Tour(), random.Random(1)
    with serving(context, synthetic(context, events)) as server:
        tracks, _ = server.first_picture()
        check_events(tracks, events)
        ids = [str(lane["id"]) for lane in tracks["lanes"]]
        for _ in range(context.rounds(60)):
            first = chance.randrange(max(len(ids) - LANES_ON_SCREEN, 1))
            screen = dict(width=WIDTH, activity=0, lanes=",".join(ids[first:][:LANES_ON_SCREEN]))
            for start_ns, end_ns in windows(chance, tracks["wall_ns"]):
                view: dict[str, object] = {**screen, "from": start_ns, "to": end_ns}
                start_s = time.monotonic()
                answer = server.fetch("timeline", **view)
                tour.quick_ms.append(1000 * (time.monotonic() - start_s))
            if not json.loads(answer)["exact"] and len(tour.exact_ms) < EXACT_PICTURES:
                start_s = time.monotonic()
                server.fetch("timeline", **view, exact=1)
                tour.exact_ms.append(1000 * (time.monotonic() - start_s))
        tour.peak_bytes = proc_bytes(server.pid, "status", "VmHWM")
    return tour


def describe(times_ms: Sequence[float]) -> str:
    return (
        f"{percentile(times_ms, 95):.0f} ms (median {percentile(times_ms, 50):.0f}, "
        f"most {max(times_ms):.0f}, of {len(times_ms)})"
    )


def zoom(context: Context) -> Iterator[Row]:
    sizes = scaled(context, 50_000_000), scaled(context, 5_000_000)
    large, small = tours = [take_tour(context, events) for events in sizes]
    for events, tour in zip(sizes, tours):
        yield Row(
            f"Pan or zoom, 95th percentile, {millions(events)}",
            describe(tour.quick_ms),
            "",
            f"at most {LIMIT_MS} ms",
            percentile(tour.quick_ms, 95) <= LIMIT_MS,
            {"ms": tour.quick_ms},
        )
    growth = percentile(large.quick_ms, 95) / percentile(small.quick_ms, 95)
    yield Row(
        "That percentile at ten times the events",
        f"{growth:.2f}×",
        "",
        f"at most {SAME_COST}×",
        growth <= SAME_COST,
    )
    if large.exact_ms:
        yield Row(
            f"The exact picture after an estimate, {millions(sizes[0])}",
            f"median {percentile(large.exact_ms, 50):.0f} ms, most {max(large.exact_ms):.0f}",
            "",
            raw={"ms": large.exact_ms},
        )
    yield Row(
        f"Server's memory, {millions(sizes[0])}",
        f"{large.peak_bytes / 1e6:.0f} MB",
        "",
        "under 1 GiB",
        large.peak_bytes < LIMIT_BYTES,
        {"bytes": large.peak_bytes, "bytes_at_a_tenth": small.peak_bytes},
    )
