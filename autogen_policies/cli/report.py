"""`autogen-policies report` and `suggest`: what a log says of its runs, and the gates that a CI job can fail on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from ..core.text import counted, shorten
from ..fleet.log_reader import Filters
from ..fleet.report import PERIOD_SECONDS, build_report
from ..fleet.run_table import RunTable
from ..fleet.suggest import suggest_limits
from ..policies.policy_file import save_policy
from ..views.printout import print_report, print_suggestion
from ..views.report import report_page
from ..views.tables import Data, change, percent
from ..views.terminal import inert, print_json, say, warn
from . import json_option
from .logs import html_option, logs_argument, reading, save_page, since_option, until_option, where_option

_GATE_FAILED = 3


def _percentage(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    number: float = click.FLOAT(text.removesuffix("%"))
    if not 0 <= number <= 100:
        raise click.BadParameter(f"{text} is not a percentage from 0 to 100")
    if 0 < number < 1 and not text.endswith("%"):  # A gate at 0.9% would pass where 90% was meant.
        raise click.BadParameter(f"it is a percentage; write {number * 100:g}, or {text}% if that is meant")
    return number


@click.command()
@logs_argument
@click.option("--by", metavar="TAG", help="Compare the groups of runs that differ in this tag, or in job_id.")
@click.option("--baseline", metavar="VALUE", help="The group to compare the others with. [default: the earliest]")
@click.option("--every", type=click.Choice(list(PERIOD_SECONDS)), help="Add a trend, and test its latest period.")
@where_option
@since_option
@until_option
@click.option("--min-success", metavar="PERCENT", callback=_percentage, help="Exit with 3 if fewer runs succeeded.")
@click.option("--fail-on-regression", is_flag=True, help="Exit with 3 if --by or --every finds a shift for the worse.")
@html_option
@json_option
def report(
    logs: tuple[str, ...],
    by: str | None,
    baseline: str | None,
    every: str | None,
    where: dict[str, str],
    since: float | None,
    until: float | None,
    min_success: float | None,
    fail_on_regression: bool,
    html: Path | None,
    as_json: bool,
) -> None:
    """Say why logged runs stop, and what they cost.

    LOG is a file that Guard(log=...) wrote, or its .gz. Damaged lines are named and skipped.

    \b
    Example:
      autogen-policies report runs.jsonl
      autogen-policies report runs.jsonl --by prompt --baseline v1 --fail-on-regression
      autogen-policies report runs.jsonl* --since 14d --every day --html report.html
    """
    if baseline is not None and by is None:
        raise click.UsageError("--baseline is a value of the tag that --by names; add --by TAG")
    if fail_on_regression and by is None and every is None:
        raise click.UsageError("--fail-on-regression needs something to compare; add --by TAG or --every day")
    with reading(logs, Filters(where, since, until)) as selection:
        table = RunTable(selection, by)
    data = build_report(table, baseline=baseline, every=every)
    gates = data["gates"]
    if min_success is not None:
        gates.append(_success_gate(data, min_success))
    if fail_on_regression:
        gates.append(_regression_gate(data))
    if html is not None:
        save_page(html, report_page(data), logs)
    if as_json:
        print_json(data)
    else:
        if html is None:
            print_report(data)
        else:
            say(f"Saved to {html}.")
        _print_warnings(data)
    for gate in gates:  # On stderr, so that a CI job shows why it failed wherever the report went.
        click.echo(inert(f"Gate {'passed' if gate['passed'] else 'FAILED'}: {gate['sentence']}."), err=True)
    if not all(gate["passed"] for gate in gates):
        raise SystemExit(_GATE_FAILED)


@click.command()
@logs_argument
@click.option(
    "--keep",
    type=click.FloatRange(50, 100, max_open=True),
    default=99,
    show_default=True,
    metavar="PERCENT",
    help="The share of healthy runs that each limit must let through, before headroom.",
)
@click.option(
    "--headroom",
    type=click.FloatRange(0, 10_000),
    default=25,
    show_default=True,
    metavar="PERCENT",
    help="How much to add to each limit.",
)
@where_option
@click.option("--output", "-o", metavar="FILE", help="Save the policy as a .toml or .json file.")
@json_option
def suggest(
    logs: tuple[str, ...], keep: float, headroom: float, where: dict[str, str], output: str | None, as_json: bool
) -> None:
    """Suggest limits from the runs that end well.

    Prints the log's latest policy with new limits, and what they would have cut and saved.

    \b
    Example:
      autogen-policies suggest runs.jsonl --where prompt=v2 -o policy.toml
    """
    if output and os.path.realpath(output) in map(os.path.realpath, logs):
        raise click.UsageError(f"--output would overwrite the log {output}; name another file")
    with reading(logs, Filters(where)) as selection:
        table = RunTable(selection)
    policy, data = suggest_limits(table, keep=keep, headroom=headroom)
    if output is not None:
        save_policy(policy, output)
    data["python"] = repr(policy)
    if as_json:
        print_json(data)
        return
    print_suggestion(data)
    say("Add -o policy.toml to save it." if output is None else f"Saved to {output}.")
    _print_warnings(data)


def _print_warnings(data: Data) -> None:
    if data["warnings"] or data.get("gates"):
        say()
    for warning in data["warnings"]:
        warn(warning["sentence"])


def _success_gate(report: Data, least_percent: float) -> dict[str, Any]:
    successes, runs = report["statuses"]["success"]["runs"], report["runs"]
    passed = successes * 100 >= Decimal(str(least_percent)) * runs
    share = f"{successes:,} of {counted(runs, 'run')} succeeded ({percent(successes / runs)})"
    return _gate("min_success", passed, f"{share}, and the least allowed is {least_percent:g}%")


def _regression_gate(report: Data) -> dict[str, Any]:
    compared = list(_compared(report))
    shifts = ((label, [change(test) for test in tests if test["direction"] == "worse"]) for label, tests in compared)
    worse = [f"{label}: {'; '.join(changes)}" for label, changes in shifts if changes]
    if worse:
        sentence = "a shift for the worse in " + ", and in ".join(worse)
    else:
        sentence = "no shift for the worse" if compared else "nothing was compared, as there is one group or period"
    if report["comparison"] and (others := report["comparison"]["other_groups"]):
        sentence += f" ({counted(others, 'smaller group')} not compared)"
    return _gate("regression", not worse, sentence)


def _compared(report: Data) -> Iterator[tuple[str, list[Data]]]:
    if comparison := report["comparison"]:
        for group in comparison["groups"][1:]:
            if group["value"] is not None:  # Runs from before the tag was added are no new version.
                yield shorten(f"{comparison['tag']}={group['value']}"), group["tests"]
    if (trend := report["trend"]) and trend["tests"]:
        yield f"the latest {trend['every']}", trend["tests"]


def _gate(name: str, passed: bool, sentence: str) -> dict[str, Any]:
    return {"gate": name, "passed": passed, "sentence": sentence}
