"""Samples of a measure, and the figures that a report gives for them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .inference import Sample, Share, percentile
from .run_table import Rows, RunTable

_MOST_BINS = 40
_FARTHEST_CAP = 5


def rows_by(places: ArrayLike, count: int) -> list[Rows]:
    """For each place below `count`, the rows that have it."""
    rows = np.argsort(places, kind="stable")
    return np.split(rows, np.cumsum(np.bincount(places, minlength=count)[:count]))[:count]


def sample_of(column: ArrayLike, rows: Rows) -> Sample:
    values = np.asarray(column)[rows]
    return np.sort(values[~np.isnan(values)])


def in_units(measure: str, value: float) -> float:
    """Counts are ints, though columns hold them as floats."""
    return float(value) if measure in ("usd", "seconds") else round(value)


def share_data(share: Share) -> dict[str, Any]:
    return {"runs": share.hits, "share": share.value, "interval": list(share.interval())}


def summary(table: RunTable, measure: str, rows: Rows) -> dict[str, Any] | None:
    """None when no run has a figure, as with usd when no model has a price."""
    sample = sample_of(table.columns[measure], rows)
    if not len(sample):
        return None
    addends = table.addends(measure, rows)
    total = each = math.fsum(sample.data)
    if len(addends) < len(rows):
        total = math.fsum(sample_of(table.columns[measure], addends).data)
    ranks = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    figures = {name: in_units(measure, percentile(sample, percent)) for name, percent in ranks.items()}
    return {"runs": len(sample), "total": in_units(measure, total), "mean": each / len(sample), **figures}


def histogram(measure: str, by_status: Mapping[str, Sample], p99: float, caps: Iterable[float]) -> dict[str, Any]:
    """Even bins from 0, each holding its upper edge, so that runs stopped at a cap fall just inside it.

    The bins reach the 99th percentile and any cap near it. `overflow` counts the rest, so that one huge run
    cannot squeeze all the others into one bar.
    """
    top = max([p99, *(cap for cap in caps if cap <= _FARTHEST_CAP * p99)]) or 1
    width = max(_round_width(top / _MOST_BINS), 1e-9 if measure in ("usd", "seconds") else 1)
    edges = [in_units(measure, float(f"{width * step:.12g}")) for step in range(math.ceil(top / width) + 1)]
    counts, overflow = {}, {}
    for status, sample in by_status.items():
        ranks = [0, *np.searchsorted(sample, edges[1:], side="right").tolist()]
        counts[status] = [high - low for low, high in pairwise(ranks)]
        overflow[status] = len(sample) - ranks[-1]
    return {"edges": edges, "counts": counts, "overflow": overflow}


def _round_width(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(least, 1e-9)))
    return next(power * step for step in (1, 2, 5, 10) if power * step >= least)
