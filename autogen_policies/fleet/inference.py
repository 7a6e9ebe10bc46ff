"""Intervals and tests that hold for small samples, skewed costs and tied counts."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Sample = NDArray[np.float64]
"""Sorted, and with no NaN."""

CONFIDENCE = 0.95

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


class Share(NamedTuple):
    hits: int
    total: int

    @property
    def value(self) -> float:
        return self.hits / self.total

    def interval(self) -> tuple[float, float]:
        """Wilson's score interval, which unlike the normal one is still sound at 0% and 100%."""
        centre = self.hits + _Z**2 / 2
        spread = _Z * math.sqrt(self.hits * (1 - self.value) + _Z**2 / 4)
        low, high = ((centre + sign * spread) / (self.total + _Z**2) for sign in (-1, 1))
        return (low if self.hits else 0.0), (high if self.hits < self.total else 1.0)

    def to_data(self) -> dict[str, Any]:
        return {"runs": self.hits, "share": self.value, "interval": list(self.interval())}


def difference_interval(before: Share, after: Share) -> tuple[float, float]:
    """Newcombe's interval for after less before, made from the two Wilson intervals."""
    (before_low, before_high), (after_low, after_high) = before.interval(), after.interval()
    difference = after.value - before.value
    return (
        difference - math.hypot(after.value - after_low, before_high - before.value),
        difference + math.hypot(after_high - after.value, before.value - before_low),
    )


def fisher_p(first: Share, second: Share) -> float:
    """Fisher's exact test that two shares are equal: twice the nearer tail."""
    if first.hits * second.total > second.hits * first.total:
        first, second = second, first
    hits = first.hits + second.hits
    # Relative to the observed table's chance, so that nothing underflows. From there on the terms only shrink.
    tail = term = 1.0
    for k in range(first.hits, max(0, hits - second.total), -1):
        term *= k * (second.total - hits + k) / ((first.total - k + 1) * (hits - k + 1))
        tail += term
        if term < tail * 1e-15:
            break
    observed = (
        _log_choose(first.total, first.hits)
        + _log_choose(second.total, second.hits)
        - _log_choose(first.total + second.total, hits)
    )
    return min(1.0, 2 * tail * math.exp(observed))


def holm(p_values: Sequence[float]) -> list[float]:
    """Each p-value, adjusted by Holm's method for having looked at all of them."""
    adjusted = [1.0] * len(p_values)
    highest = 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def percentile(sample: Sample, percent: int) -> float:
    """By nearest rank, so it is always a value that some run had."""
    return float(sample[max(0, -(-len(sample) * percent // 100) - 1)])


def median_interval(sample: Sample) -> tuple[float, float] | None:
    """Two values that enclose the true median, whatever the distribution. None for fewer than six values."""
    size = len(sample)
    rank = max(0, int(size / 2 - 5 * math.sqrt(size)))  # Ten deviations out, the binomial has no mass to speak of.
    tail = 0.0
    while (tail := tail + math.exp(_log_choose(size, rank) - size * math.log(2))) <= (1 - CONFIDENCE) / 2:
        rank += 1
    return (sample[rank - 1], sample[size - rank]) if rank else None


def split_at_median(first: Sample, second: Sample) -> tuple[float, Share, Share]:
    """The value that best halves the two samples together, and the share of each that is above it (Mood's test)."""
    pooled = np.sort(np.concatenate([first, second]))
    threshold = percentile(pooled, 50)
    below, through = bisect_left(pooled, threshold), bisect_right(pooled, threshold)
    # Ties at the median go to the side that keeps the halves most even.
    if below > len(pooled) - through:
        threshold = pooled[below - 1]
    before, after = (Share(len(sample) - bisect_right(sample, threshold), len(sample)) for sample in (first, second))
    return threshold, before, after


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
