"""Runs by the hour, day or week in which they ended, and whether the latest of those differs from the rest."""

from __future__ import annotations

from typing import Any

import numpy as np

from .comparison import Group, compare
from .run_line import time_text
from .run_table import RunTable
from .summaries import rows_by

PERIOD_SECONDS = {"hour": 3600, "day": 86_400, "week": 7 * 86_400}

_MONDAY = 4 * 86_400  # 1970 began on a Thursday.


def trend(table: RunTable, cost: str, every: str) -> dict[str, Any]:
    """The periods that hold a run, oldest first. They begin at midnight in UTC, and weeks on Monday."""
    length = PERIOD_SECONDS[every]
    numbers, places = np.unique((np.asarray(table.times) - _MONDAY) // length, return_inverse=True)
    starts = (numbers * length + _MONDAY).tolist()
    rows = rows_by(places, len(starts))
    periods = [Group(table, own, cost) for own in rows]
    tests = []
    if len(periods) > 1:
        # Against all the earlier runs, so that a fall is still found on its second day.
        earlier = Group(table, np.concatenate(rows[:-1]), cost)
        [tests] = compare(earlier, periods[-1:], cost)
    return {
        "every": every,
        "periods": [
            {"start": time_text(start), **period.to_data()} for start, period in zip(starts, periods, strict=True)
        ],
        "tests": tests,
    }
