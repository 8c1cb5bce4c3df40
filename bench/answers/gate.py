"""How often `diff --fail-above 5%` fails: a program against itself, and against 15% more work.

The peer is the naive gate, which compares one run of each with the limit.
"""

import json
import subprocess
from typing import Any, Iterator

from ..core import ROOT, Context, Failure, Row, need

ROUNDS = 30_000_000
REPEATS = 10
GATE_FAILED = 3


def _judge(context: Context, before: str, after: str) -> tuple[bool, bool]:
    """Whether the gate fails, and whether the naive one does."""
    command = [str(context.warpline), "diff", before, after, "--json", "--fail-above", "5%"]
    result = subprocess.run(command, cwd=context.folder, capture_output=True, text=True)
    if result.returncode not in (0, GATE_FAILED):
        raise Failure(result.stderr)
    wall: Any = json.loads(result.stdout)["totals"][0]["runs"]
    return result.returncode == GATE_FAILED, wall["after"][0] > 1.05 * wall["before"][0]


def gate(context: Context) -> Iterator[Row]:
    need("gcc")
    context.run("gcc", "-O2", "-g", ROOT / "tests/programs/diff/rounds.c", "-o", "rounds")
    sides = {"base.wl": ROUNDS, "same.wl": ROUNDS, "slow.wl": ROUNDS * 115 // 100}
    trials = context.rounds(20)

    def record(name: str, *options: str) -> None:
        context.run(context.warpline, "record", *options, "-o", name, "./rounds", str(sides[name]))

    for in_turns in False, True:
        verdicts: dict[str, list[tuple[bool, bool]]] = {"same.wl": [], "slow.wl": []}
        for _ in range(trials):
            for name in sides:
                record(name, f"--repeat={1 if in_turns else REPEATS}")
            for name in list(sides) * (REPEATS - 1) * in_turns:
                record(name, "--append")
            for name, results in verdicts.items():
                results.append(_judge(context, "base.wl", name))

        how = f"{REPEATS} runs a side, {'in turns' if in_turns else 'one side after the other'}"
        for name, results in verdicts.items():
            ours, naive = (sum(column) for column in zip(*results))
            is_same = name == "same.wl"
            yield Row(
                f"The gate on {'the same program' if is_same else '15% more work'}, {how}",
                f"fails {ours} of {trials}",
                f"one run of each: fails {naive}",
                "at most 1 of 20" if is_same else "at least 19 of 20",
                (ours if is_same else trials - ours) <= trials // 20,
                {"verdicts": results},
            )
