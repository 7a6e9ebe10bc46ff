"""Bars, tiles, tables and plots. A plot's labels are HTML, so that they stay legible when it is narrow."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence

from ..core.text import dollars
from .figures import RANKS, Cell, Gauge, Table
from .markup import Content, Html, div, element, join, span


def section(heading: str, aside: Content, *content: Content, classes: str = "section") -> Html:
    title = span("", heading, role="heading", aria_level="2")
    return div(classes, div("heading", title, div("soft", aside) if aside else None), *content)


def bar(parts: Iterable[tuple[str, float]]) -> Html:
    """Side by side, each part as a colour class and its share of the whole."""
    fills = (div(f"fill {hue}", style=f"width:max(2px,{min(share, 1):.2%})") for hue, share in parts if share > 0)
    return div("bar", fills)


def tile(label: str, value: str, aside: str | None = None, *below: Content) -> Html:
    return div(
        "tile", div("soft", label), div("row", span("value", value), span("soft", aside) if aside else None), below
    )


def table(data: Table) -> Html:
    """Where it is narrow, each row becomes a block, and each cell shows its own heading."""
    rows = [list(_cells(data, row)) for row in data.rows]
    head = element("tr", "", (element("th", f"soft {side}", heading) for heading, side, _ in rows[0]))
    body = (
        element("tr", "", (element("td", side, cell, data_heading=heading) for heading, side, cell in row))
        for row in rows
    )
    return div("scroll", element("table", "table", element("thead", "", head), element("tbody", "", body)))


def _cells(data: Table, row: Sequence[Cell | str]) -> Iterator[tuple[str, str, Content]]:
    """Each cell's heading, class and content. The labels share one cell, and a gauge gets one of its own."""
    cells = [Cell(cell) if isinstance(cell, str) else cell for cell in row]
    labels = (span(cell.look, cell.text) for cell in cells[: data.labels])
    yield _capitalised(data.headings[data.labels - 1]), "", div("label row", labels)
    for column, cell in list(enumerate(cells))[data.labels :]:
        note = cell.note.replace("-", "\N{EN DASH}")  # A narrow cell wraps after this dash, and not inside a figure.
        content = span(cell.look, cell.text), note and div("soft", note)
        yield _capitalised(data.headings[column]), "words" * (column in data.texts), content
        if cell.gauge:
            yield "", "", _gauge(cell.gauge)


def _capitalised(heading: str) -> str:
    return heading if heading in RANKS else heading[:1].upper() + heading[1:]


def _gauge(gauge: Gauge) -> Html:
    if gauge.interval is None:
        return div("gauge", bar([(gauge.colour, gauge.share)]))
    low, high = gauge.interval
    interval = div("interval", style=f"left:{low:.2%};width:{high - low:.2%}")
    return div(f"range {gauge.colour}", interval, div("point", style=f"left:{gauge.share:.2%}"))


def ticks(top: float, most: int, *, whole: bool) -> list[float]:
    """Round values from zero up to `top`, in at most `most` steps."""
    least = max(top / most, 1 if whole else 1e-9)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [step * number for number in range(int(top / step + 1e-9) + 1)]


def compact(measure: str, value: float) -> str:
    """A round value, as short as an axis needs it."""
    if measure == "usd":
        return dollars(value)
    if measure == "percent":
        return f"{value:g}%"
    size, suffix = (1e6, "M") if value >= 1e6 else (1e3, "k") if value >= 1e3 else (1, "")
    return f"{value / size:,g}{suffix}"


def levels(measure: str, height: float) -> Html:
    """A plot's grid lines, with their labels."""
    return join(
        (
            div("grid", style=f"bottom:{tick / height:.2%}"),
            span("y", compact(measure, tick), style=f"bottom:{tick / height:.2%}"),
        )
        for tick in ticks(height, 5, whole=_is_count(measure))
    )


def axis(labels: Iterable[tuple[str, float]]) -> Html:
    """Labels under a plot, each with its place from 0 to 1. A narrow plot hides every other one."""
    return join(
        span("x spare" if number % 2 else "x", text, style=f"left:{place:.2%}")
        for number, (text, place) in enumerate(labels)
    )


def plot(x: tuple[str, float], y: tuple[str, float], description: str, *content: Content) -> Html:
    """Axes around `content`. `x` and `y` are each a measure and the value at its far end."""
    x_measure, width = x
    values = ticks(width, 5 if x_measure == "usd" else 7, whole=_is_count(x_measure))
    marks = axis((compact(x_measure, value), value / width) for value in values)
    return div("plot", levels(*y), marks, *content, role="img", aria_label=description)


def _is_count(measure: str) -> bool:
    return measure not in ("usd", "seconds")
