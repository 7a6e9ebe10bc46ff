"""How figures are written, and the shape of a table that both the terminal and a page can draw."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..core.text import dollars

RANKS = ("p50", "p90", "p99")

_NAMES = {"usd": "cost", "prompt_tokens": "prompt tokens", "completion_tokens": "completion tokens"}
_ID_WIDTH = 12


class Gauge(NamedTuple):
    """A share, to draw as a bar, or as a point within its interval."""

    colour: str
    share: float
    interval: Sequence[float] | None = None


class Cell(NamedTuple):
    """`note` is the interval around a figure. Only a page uses `look`, which names styles, and `gauge`."""

    text: str
    note: str = ""
    look: str = ""
    gauge: Gauge | None = None

    def __str__(self) -> str:
        return f"{self.text} ({self.note})" if self.note else self.text


class Table(NamedTuple):
    """The first `labels` columns name a row. Those numbered in `texts` hold words, and the rest hold figures."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    labels: int = 1
    texts: Collection[int] = ()


def name(measure: str) -> str:
    return _NAMES.get(measure, measure)


def figure(measure: str, value: float | None) -> str:
    if value is None:
        return "-"
    if measure == "usd":
        return dollars(value)
    return f"{value:,.1f}" if measure == "seconds" and value < 100 else f"{value:,.0f}"


def limit_text(measure: str, limit: float) -> str:
    """A limit as it was set, with no idle zeros."""
    return dollars(limit) if measure == "usd" else f"{limit:,.12g}"


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def minute(time: str) -> str:
    """A time as the log spells it, to the minute."""
    return time[:16].replace("T", " ")


def short_ids(run_ids: Sequence[str]) -> list[str]:
    """The start of each id, which `show` takes for the whole, unless two of them start alike."""
    starts = [run_id[:_ID_WIDTH] for run_id in run_ids]
    return starts if len(set(starts)) == len(set(run_ids)) else list(run_ids)


def clipped(text: str, width: int = 60) -> str:
    """Keeps both ends, since long values tend to share their beginning."""
    return text if len(text) <= width else f"{text[: width - 23]}...{text[-20:]}"
