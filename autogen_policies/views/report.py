"""A report's data as one page that needs no other file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..core.text import counted, shorten
from ..fleet.figures import commonest, figure, minute, name, percent, percent_range, short_ids
from .charts import bar, section, table, tile
from .distributions import distributions
from .groups import comparison
from .markup import Content, Html, div, span
from .page import page
from .trend import trend_section

Data = Mapping[str, Any]

_MOST_FILES = 3
_MOST_REASONS = 30


def report_page(report: Data) -> str:
    """`report` is what `build_report` returns."""
    cost = report["cost_measure"]
    cards = (
        [*map(_gate, report["gates"]), *(_notice("fuse", "Warning:", each["sentence"]) for each in report["warnings"])],
        [_statuses(report), _reasons(report), _causes(report)],
        [comparison(report["comparison"], cost)] if report["comparison"] else [],
        [trend_section(report["trend"], cost)] if report["trend"] else [],
        [distributions(report)],
        [_firings(report)] if report["watched"] or report["nudges"] else [],
    )
    stack = div("stack", (div("card", parts) for parts in cards if parts))
    return page(f"Why {counted(report['runs'], 'run')} stopped", _subtitle(report), stack)


def _subtitle(report: Data) -> Content:
    first, last = minute(report["first_time"]), minute(report["last_time"])
    names = [os.path.basename(path) for path in report["files"]]
    source = ", ".join(names) if len(names) <= _MOST_FILES else counted(len(names), "log")
    filters = [f"{tag}={value}" for tag, value in report["where"].items()]
    filters += [f"{end} {minute(report[end])}" for end in ("since", "until") if report[end]]
    return (
        span("soft", f"{source} · {first} to {last} UTC · ranges are {report['confidence']:.0%} intervals"),
        (span("pill plain", shorten(text)) for text in filters),
    )


def _gate(gate: Data) -> Html:
    colour, verdict = ("success", "Gate passed:") if gate["passed"] else ("error", "Gate failed:")
    return _notice(colour, verdict, gate["sentence"])


def _notice(colour: str, label: str, sentence: str) -> Html:
    return div(f"verdict {colour}", div("", span("strong ink", label), sentence))


def _statuses(report: Data) -> Html:
    statuses = report["statuses"]
    tiles = [
        tile(status.capitalize(), percent(share["share"]), None, div("soft", percent_range(share["interval"])))
        for status, share in statuses.items()
        if share["runs"] or status in ("success", "fuse")
    ]
    cost = report["cost_measure"]
    figures = report["measures"][cost]
    total = tile(
        f"{name(cost).capitalize()} in all",
        figure(cost, figures["total"]),
        None,
        div("soft", f"median {figure(cost, figures['p50'])}"),
    )
    shares = bar((status, share["share"]) for status, share in statuses.items())
    return div("section whole", div("tiles", tiles, total), shares)


def _reasons(report: Data) -> Html:
    columns = [(measure, rank) for measure in (report["cost_measure"], "turns") for rank in ("p50", "p90")]
    largest = _largest_reasons(report)
    rows = (
        [
            div("label row", span("code", shorten(reason["code"])), span(f"pill {reason['status']}", reason["status"])),
            f"{reason['runs']:,}",
            percent(reason["share"]),
            div("gauge", bar([(reason["status"], reason["share"])])),
            *(figure(measure, reason["measures"][measure][rank]) for measure, rank in columns),
        ]
        for reason in largest
    )
    headings = ["Reason", "Runs", "Share", "", *(f"{name(measure).capitalize()} {rank}" for measure, rank in columns)]
    rarer = len(report["reasons"]) - len(largest)
    return section(
        "Stop reasons", f"{counted(rarer, 'rarer reason')} not shown" if rarer else None, table(headings, rows)
    )


def _causes(report: Data) -> Html:
    rows = (
        div(
            "cause",
            span("code", shorten(reason["code"])),
            div(
                "",
                div("row", (span("code id", shorten(run_id)) for run_id in short_ids(reason["run_ids"]))),
                (
                    div("", span("soft", kind), commonest(reason[kind]))
                    for kind in ("tools", "exceptions")
                    if reason[kind]
                ),
            ),
        )
        for reason in _largest_reasons(report)
    )
    return section("The dearest runs of each", "open one with: autogen-policies show ID LOG", rows)


def _largest_reasons(report: Data) -> list[Data]:
    return sorted(report["reasons"], key=lambda reason: -reason["runs"])[:_MOST_REASONS]


def _firings(report: Data) -> Html:
    rows = (
        [
            div("label row", span("code", shorten(firing["code"])), span("pill plain", effect)),
            f"{firing['runs']:,}",
            f"{firing['successes']:,}",
        ]
        for key, effect in (("watched", "watched"), ("nudges", "nudged"))
        for firing in report[key][:_MOST_REASONS]
    )
    return section("Fired without stopping the run", None, table(["Reason", "Runs", "Of which succeeded"], rows))
