"""A report as one page that needs no other file: its tables, and charts of its trend and its distributions."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime

from ..core.text import counted, shorten
from ..fleet.log_reader import STATUSES
from ..fleet.report import PERIOD_SECONDS
from ..fleet.run_line import parse_time
from . import tables
from .markup import Content, Html, axis, bar, div, element, levels, page, plot, section, span, table, tile
from .tables import RANKS, Data, Difference, Groups, Table, figure, limit_text, minute, name, percent

_MOST_FILES = 3
_OPEN_ROWS, _OPEN_PERIODS = 12, 7
_MOST_DATES = 6
_ROOM_FOR_A_LABEL = 0.19
_DIRECTIONS = {"worse": ("error", "✕ worse"), "better": ("success", "✓ better"), None: ("plain", "")}
_SHIFT = "A shift is a difference that chance is unlikely to explain, allowing for all the comparisons made."


def report_page(report: Data) -> str:
    """`report` is what `build_report` returns."""
    cost = report["cost_measure"]
    cards = (
        [*map(_gate, report["gates"]), *(_notice("fuse", "Warning:", each["sentence"]) for each in report["warnings"])],
        [
            _statuses(report),
            _listing("Stop reasons", tables.reasons(report)),
            _listing("What lies behind them", tables.causes(report)),
        ],
        [report["comparison"] and _comparison(tables.by_tag(report["comparison"], cost))],
        [report["trend"] and _trend(report["trend"], cost)],
        [_listing("The dearest runs", tables.dearest_runs(report), "open one with: autogen-policies show ID LOG")],
        [_distributions(report)],
        [_listing("Fired without stopping the run", tables.firings(report))],
    )
    stack = div("stack", (div("card", parts) for parts in cards if any(parts)))
    return page(f"Why {counted(report['runs'], 'run')} stopped", _subtitle(report), stack)


def _subtitle(report: Data) -> Content:
    names = [os.path.basename(path) for path in report["files"]]
    source = ", ".join(names) if len(names) <= _MOST_FILES else counted(len(names), "log")
    filters = [f"{tag}={value}" for tag, value in report["where"].items()]
    filters += [f"{end} {minute(report[end])}" for end in ("since", "until") if report[end]]
    return (
        span("soft", f"{source} · {tables.period_covered(report)} · ranges are {report['confidence']:.0%} intervals"),
        (span("pill plain", shorten(text)) for text in filters),
    )


def _gate(gate: Data) -> Html:
    colour, verdict = ("success", "Gate passed:") if gate["passed"] else ("error", "Gate failed:")
    return _notice(colour, verdict, gate["sentence"])


def _notice(colour: str, label: str, sentence: str) -> Html:
    return div(f"verdict {colour}", div("", span("strong ink", label), sentence))


def _statuses(report: Data) -> Html:
    cost = report["cost_measure"]
    total, median = (figure(cost, report["measures"][cost][key]) for key in ("total", "p50"))
    shares = [(status, share.text, share.note) for status, share in tables.statuses(report).items()]
    tiles = (
        tile(label.capitalize(), value, None, div("soft", note))
        for label, value, note in [*shares, (f"{name(cost)} in all", total, f"median {median}")]
    )
    whole = bar((status, share["share"]) for status, share in report["statuses"].items())
    return div("section whole", div("tiles", tiles), whole)


def _listing(title: str, data: Table, aside: str | None = None) -> Html | None:
    if not data.rows:
        return None
    first, rest = (data._replace(rows=rows) for rows in (data.rows[:_OPEN_ROWS], data.rows[_OPEN_ROWS:]))
    return section(title, aside, table(first), _folded(rest, "more row"))


def _folded(data: Table, noun: str) -> Html | None:
    summary = element("summary", "gap soft", counted(len(data.rows), noun))
    return element("details", "", summary, table(data)) if data.rows else None


def _comparison(groups: Groups) -> Html:
    return section(f"By {groups.table.headings[0]}", groups.left_out, table(groups.table), _findings(groups))


def _findings(groups: Groups) -> Html:
    meaning = div("soft", _SHIFT) if groups.differences else None
    return div("findings", div("soft", groups.basis), map(_difference, groups.differences), meaning)


def _difference(difference: Difference) -> Html:
    colour, direction = _DIRECTIONS[difference.direction]
    return div(
        "difference",
        span(f"pill {colour}", "shift" if difference.is_shift else "no clear change"),
        span("strong", f"{difference.group}:"),
        span("", difference.change),
        span("soft", difference.points),
        span(f"direction strong ink {colour}", direction) if direction else None,
    )


def _trend(trend: Data, cost: str) -> Html:
    every, periods, groups = trend["every"], trend["periods"], tables.by_period(trend, cost)
    rows = groups.table.rows
    medians = [period["measures"][cost]["p50"] for period in periods]
    top = max(medians) * 1.04 or 1
    endings = (
        (
            f"{row[0]}: {percent(period['success']['share'])} success in {counted(period['runs'], 'run')}",
            _shares(period),
        )
        for row, period in zip(rows, periods, strict=True)
    )
    costs = (
        (f"{row[0]}: {figure(cost, median)}", {"median": median / top})
        for row, median in zip(rows, medians, strict=True)
    )
    legend = _legend({reason["status"] for period in periods for reason in period["reasons"]})
    panels = div(
        "panels",
        section("Endings", legend, _chart(trend, ("percent", 100), "share of runs", endings), classes="panel"),
        section(f"{name(cost).capitalize()} p50", None, _chart(trend, (cost, top), name(cost), costs), classes="panel"),
    )
    earlier, latest = (groups.table._replace(rows=part) for part in (rows[:-_OPEN_PERIODS], rows[-_OPEN_PERIODS:]))
    return section(
        f"By {every}", "in UTC", panels, _findings(groups), _folded(earlier, f"earlier {every}"), table(latest)
    )


def _legend(statuses: set[str]) -> Html:
    return div("row", (span(f"key {status}", status) for status in STATUSES if status in statuses))


def _shares(period: Data) -> dict[str, float]:
    runs: Counter[str] = Counter()
    for reason in period["reasons"]:
        runs[reason["status"]] += reason["runs"]
    return {status: runs[status] / period["runs"] for status in STATUSES if runs[status]}


def _chart(trend: Data, y: tuple[str, float], subject: str, bars: Iterable[tuple[str, Mapping[str, float]]]) -> Html:
    """Each bar is a tooltip, and a height for each colour. It stands at its time, so a period with no run is a gap."""
    every, starts = trend["every"], [period["start"] for period in trend["periods"]]
    places = [(parse_time(start) - parse_time(starts[0])) / PERIOD_SECONDS[every] for start in starts]
    width = places[-1] + 1
    drawn: list[Content] = [
        div(
            "period",
            (div(f"fill {colour}", style=f"height:{height:.2%}") for colour, height in heights.items()),
            title=tooltip,
            style=f"left:{(place + 0.08) / width:.3%};width:max(1px,{0.84 / width:.3%})",
        )
        for place, (tooltip, heights) in zip(places, bars, strict=True)
    ]
    dates = []
    for place in range(0, round(width), math.ceil(width / _MOST_DATES)):
        start = datetime.fromtimestamp(parse_time(starts[0]) + place * PERIOD_SECONDS[every], UTC)
        dates.append((f"{start:%H:%M}\n" * (every == "hour") + f"{start:%b} {start.day}", (place + 0.5) / width))
    drawn.append(axis(dates))
    return div("plot", levels(*y), drawn, role="img", aria_label=f"{subject} by {every}; the table has the figures")


def _distributions(report: Data) -> Html:
    panels = (_panel(measure, figures) for measure, figures in tables.shown_measures(report).items())
    legend = _legend({reason["status"] for reason in report["reasons"]})
    return section("What a run uses", legend, div("panels", panels), table(tables.measures(report)))


def _panel(measure: str, figures: Data) -> Html:
    histogram = figures["histogram"]
    edges, counts = histogram["edges"], histogram["counts"]
    columns = [dict(zip(counts, column, strict=True)) for column in zip(*counts.values(), strict=True)]
    width, height = edges[-1], max(sum(column.values()) for column in columns) * 1.04 or 1
    bins = (_bin(measure, edges[place : place + 2], column, height) for place, column in enumerate(columns))
    ranks = " · ".join(f"{rank} {figure(measure, figures[rank])}" for rank in RANKS)
    caps = _caps(measure, [cap["limit"] for cap in figures["caps"]], width)
    chart = plot((measure, width), ("runs", height), f"runs by {name(measure)}: {ranks}", div("bins", bins), caps)
    return section(name(measure).capitalize(), None, chart, div("soft", _notes(measure, figures)), classes="panel")


def _bin(measure: str, edges: list[float], runs: Mapping[str, int], height: float) -> Html:
    low, high = (limit_text(measure, edge) for edge in edges)
    found = {status: count for status, count in runs.items() if count}
    counts = ", ".join(f"{count:,} {status}" for status, count in found.items()) or "no runs"
    fills = (div(f"fill {status}", style=f"height:max(1px,{count / height:.2%})") for status, count in found.items())
    return div("bin", fills, title=f"over {low}, up to {high}: {counts}" if edges[0] else f"up to {high}: {counts}")


def _caps(measure: str, limits: list[float], width: float) -> Iterator[Html]:
    """A line for each cap that is on the chart, with a label where that covers no other."""
    labelled: list[float] = []
    for limit in limits:
        if (place := limit / width) <= 1:
            has_room = all(abs(place - other) > _ROOM_FOR_A_LABEL for other in labelled)
            labelled += [place] * has_room
            label = span("ink", f"cap {limit_text(measure, limit)}") if has_room else None
            yield div("cap limit", label, style=f"left:{place:.2%}")


def _notes(measure: str, figures: Data) -> str:
    width = figures["histogram"]["edges"][-1]
    notes = [
        f"Cap of {limit_text(measure, cap['limit'])} on {counted(cap['runs'], 'run')}"
        + (", off the chart." if cap["limit"] > width else ".")
        for cap in figures["caps"]
    ]
    if beyond := sum(figures["histogram"]["overflow"].values()):
        notes.append(f"{counted(beyond, 'run')} off the chart, up to {figure(measure, figures['max'])}.")
    return " ".join(notes if figures["caps"] else ["No cap.", *notes])
