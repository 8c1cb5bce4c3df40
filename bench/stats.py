"""Means with 95% confidence intervals, and the interleaving that makes pairs comparable."""

import math
import random
import statistics
from dataclasses import dataclass
from typing import Callable, Mapping, Sequence, TypeVar

T = TypeVar("T")

# Student's t at 97.5%, by degrees of freedom. One that is not listed takes the next lower.
STUDENT_T = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 9: 2.26, 19: 2.09}


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float

    @staticmethod
    def exact(value: float) -> "Estimate":
        return Estimate(value, value, value)

    def map(self, increasing: Callable[[float], float]) -> "Estimate":
        return Estimate(increasing(self.value), increasing(self.low), increasing(self.high))

    def at_most(self, limit: float) -> bool | None:
        """None when the limit lies inside the interval."""
        if self.high <= limit:
            return True
        return False if self.low > limit else None

    def show(self, unit: str = "", digits: int = 2) -> str:
        text = f"{self.value:.{digits}f}{unit}"
        if self.low == self.high:
            return text
        return f"{text} ({self.low:.{digits}f} to {self.high:.{digits}f})"


def mean(values: Sequence[float]) -> Estimate:
    """Needs two values or more."""
    t = STUDENT_T[max(freedom for freedom in STUDENT_T if freedom < len(values))]
    centre = statistics.fmean(values)
    margin = t * statistics.stdev(values) / math.sqrt(len(values))
    return Estimate(centre, centre - margin, centre + margin)


def ratio(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    """The geometric mean of the ratios of values from the same round."""
    return mean([math.log(a / b) for a, b in zip(ours, theirs, strict=True)]).map(math.exp)


def difference(ours: Sequence[float], theirs: Sequence[float]) -> Estimate:
    return mean([a - b for a, b in zip(ours, theirs, strict=True)])


def all_met(*verdicts: bool | None) -> bool | None:
    if False in verdicts:
        return False
    return None if None in verdicts else True


def interleave(variants: Mapping[str, Callable[[], T]], rounds: int) -> dict[str, list[T]]:
    """Runs each variant once a round, in a shuffled order, so that drift hits them all alike."""
    results: dict[str, list[T]] = {name: [] for name in variants}
    shuffler = random.Random(1)
    for _ in range(rounds):
        for name in shuffler.sample(list(variants), len(variants)):
            results[name].append(variants[name]())
    return results
