"""The parts that pages are made of: elements, bars, tables and plots.

Every string is text, unless it was built here. A plot's labels are HTML, so that they stay legible when it is narrow.
"""

from __future__ import annotations

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from importlib.resources import files
from typing import TypeAlias

from ..core.text import dollars
from .tables import RANKS, Cell, Gauge, Table

# Control characters, the overrides that reverse a line, and lone surrogates, which no file or kernel can encode.
_UNSHOWABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e\ud800-\udfff]")

BASE, CHAT, REPORT = (
    files(__package__).joinpath(f"{name}.css").read_text(encoding="utf-8") for name in ("base", "chat", "report")
)

_PAGE = """<!doctype html>
<html lang="en" class="ap-page">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
{title}
{style}
</head>
<body>
{body}
</body>
</html>
"""


class Html(str):
    """Markup that is safe to insert as it is."""


Content: TypeAlias = "str | Iterable[Content] | None"


def join(*content: Content) -> Html:
    return Html("".join(map(_markup, content)))


def element(name: str, classes: str, *content: Content, **attributes: str | None) -> Html:
    """Each of `classes` gets the prefix "ap-", which keeps our styles and the notebook's apart."""
    attributes = {"class": " ".join(f"ap-{word}" for word in classes.split()) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items() if value is not None
    )
    return Html(f"<{name}{written}>{join(*content)}</{name}>")


def div(classes: str, *content: Content, **attributes: str | None) -> Html:
    return element("div", classes, *content, **attributes)


def span(classes: str, *content: Content, **attributes: str | None) -> Html:
    """Followed by a space, so that words stay apart where a viewer strips the styles."""
    return Html(element("span", classes, *content, **attributes) + " ")


def root(*content: Content) -> Html:
    """What every view stands in. MathJax must keep out, or it reads the text between two prices as a formula."""
    return Html(f'<div class="ap tex2jax_ignore mathjax_ignore">{join(*content)}</div>')


def stylesheet(*sheets: str) -> Html:
    return Html(f"<style>{''.join(sheets)}</style>")


def page(title: str, subtitle: Content, *content: Content) -> str:
    """A page that stands alone: it follows the reader's theme, and may load and run nothing."""
    masthead = div("masthead", div("title", title, role="heading", aria_level="1"), div("row", subtitle))
    return _PAGE.format(
        title=element("title", "", title), style=stylesheet(BASE, CHAT, REPORT), body=root(masthead, *content)
    )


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


def _ticks(measure: str, top: float, most: int) -> list[float]:
    """Round values from zero up to `top`, in at most `most` steps."""
    least = max(top / most, 1e-9 if measure in ("usd", "seconds") else 1)
    power = 10.0 ** math.floor(math.log10(least))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
    return [step * number for number in range(int(top / step + 1e-9) + 1)]


def _compact(measure: str, value: float) -> str:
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
            span("y", _compact(measure, tick), style=f"bottom:{tick / height:.2%}"),
        )
        for tick in _ticks(measure, height, 5)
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
    values = _ticks(x_measure, width, 5 if x_measure == "usd" else 7)
    marks = axis((_compact(x_measure, value), value / width) for value in values)
    return div("plot", levels(*y), marks, *content, role="img", aria_label=description)


def _markup(content: Content) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if isinstance(content, Html) else _escaped(content)
    return join(*content)


def _escaped(text: str) -> str:
    return html.escape(_UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n")))
