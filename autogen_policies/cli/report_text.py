"""A report's data, drawn for a terminal."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..core.text import counted
from ..fleet.figures import (
    change,
    commonest,
    figure,
    minute,
    name,
    percent,
    percent_range,
    period_name,
    points,
    short_ids,
)
from .terminal import clipped, print_table, say

Data = Mapping[str, Any]


def print_report(report: Data) -> None:
    first, last = (minute(report[key]) for key in ("first_time", "last_time"))
    where = "".join(f", {tag}={value}" for tag, value in report["where"].items())
    say(f"{counted(report['runs'], 'run')}{where}, from {first} to {last} UTC", "bold")
    shares = (
        f"{status} {percent(share['share'])} ({percent_range(share['interval'])})"
        for status, share in report["statuses"].items()
        if share["runs"] or status in ("success", "fuse")
    )
    say(", ".join(shares) + "; ranges are 95% intervals")
    _print_reasons(report)
    _print_causes(report["reasons"])
    _print_measures(report["measures"])
    if report["watched"] or report["nudges"]:
        say()
    for key, verb in (("watched", "Watched"), ("nudges", "Nudged for")):
        for firing in report[key]:
            runs = counted(firing["runs"], "run")
            say(f"{verb} {clipped(firing['code'])}: in {runs}, of which {firing['successes']:,} succeeded")
    if report["comparison"]:
        _print_comparison(report["comparison"], report["cost_measure"])
    if report["trend"]:
        _print_trend(report["trend"], report["cost_measure"])


def _print_reasons(report: Data) -> None:
    columns = [(measure, rank) for measure in (report["cost_measure"], "turns") for rank in ("p50", "p90")]
    rows = (
        [reason["status"], clipped(reason["code"]), f"{reason['runs']:,}", percent(reason["share"])]
        + [figure(measure, reason["measures"][measure][rank]) for measure, rank in columns]
        for reason in report["reasons"]
    )
    say()
    headings = [f"{name(measure)} {rank}" if rank == "p50" else rank for measure, rank in columns]
    print_table(["status", "reason", "runs", "share", *headings], rows, left=(0, 1))


def _print_causes(reasons: list[Data]) -> None:
    causes = [", ".join(filter(None, map(commonest, (each["tools"], each["exceptions"])))) for each in reasons]
    headings = ["reason", "dearest runs", *(["tools and exceptions"] if any(causes) else [])]
    rows = (
        [clipped(reason["code"]), " ".join(short_ids(reason["run_ids"])), cause][: len(headings)]
        for reason, cause in zip(reasons, causes, strict=True)
    )
    say()
    print_table(headings, rows, left=(0, 1, 2))


def _print_measures(measures: Data) -> None:
    ranks = ("p50", "p90", "p99", "max", "total")
    rows = []
    for measure, figures in measures.items():
        if figures and (figures["caps"] or measure in ("usd", "tokens", "turns", "messages", "seconds")):
            caps = ", ".join(figure(measure, cap["limit"]) for cap in figures["caps"]) or "-"
            rows.append([name(measure), *(figure(measure, figures[rank]) for rank in ranks), caps])
    say()
    print_table(["per run", *ranks, "caps"], rows)


def _print_comparison(comparison: Data, cost: str) -> None:
    _print_groups(comparison["tag"], [(_label(group), group) for group in comparison["groups"]], cost)
    if comparison["other_groups"]:
        groups, runs = counted(comparison["other_groups"], "smaller group"), counted(comparison["other_runs"], "run")
        say(f"Not shown: {groups}, with {runs}.")
    say()
    baseline, *others = comparison["groups"]
    say(f"Compared with {_label(baseline)}:" if others else "There is only one group.")
    for group in others:
        _print_findings(_label(group), group["tests"])


def _print_trend(trend: Data, cost: str) -> None:
    every = trend["every"]
    periods = [(period_name(period["start"], every), period) for period in trend["periods"]]
    _print_groups(every, periods, cost)
    say()
    say(f"Compared with all earlier {every}s:" if trend["tests"] else f"There is only one {every}.")
    _print_findings(periods[-1][0], trend["tests"])


def _print_groups(heading: str, groups: list[tuple[str, Data]], cost: str) -> None:
    rows = (
        [
            label,
            f"{group['runs']:,}",
            f"{percent(group['success']['share'])} ({percent_range(group['success']['interval'])})",
            percent(group["fuse"]["share"]),
            _median(cost, group),
            _median("turns", group),
            figure(cost, group["measures"][cost]["total"]),
        ]
        for label, group in groups
    )
    say()
    print_table([heading, "runs", "success", "fuse", f"{name(cost)} p50", "turns p50", f"{name(cost)} in all"], rows)


def _print_findings(label: str, tests: list[Data]) -> None:
    for test in tests:
        if test["shift"]:
            direction = f", for the {test['direction']}" if test["direction"] else ""
            say(f"  {label}: SHIFT in {change(test)}, {points(test)}{direction}", "bold")
        elif test["subject"] == "success":
            say(f"  {label}: no clear change in {change(test)}, {points(test)}")


def _median(measure: str, group: Data) -> str:
    figures = group["measures"][measure]
    interval = "-".join(figure(measure, end).lstrip("$") for end in figures["p50_interval"] or ())
    return figure(measure, figures["p50"]) + (f" ({interval})" if interval else "")


def _label(group: Data) -> str:
    return "(no tag)" if group["value"] is None else clipped(group["value"]) or '""'
