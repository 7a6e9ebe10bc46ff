"""`autogen-policies report`: why the runs in a log stop, and what they cost."""

from __future__ import annotations

from pathlib import Path

import click

from ..fleet.gates import regression_gate, success_gate
from ..fleet.report import build_report
from ..fleet.run_table import RunTable
from ..fleet.selection import Filters
from ..fleet.trend import PERIOD_SECONDS
from ..views.report import report_page
from .logs import html_option, logs_argument, reading, save_page, since_option, until_option, where_option
from .report_text import print_report
from .terminal import inert, json_option, print_json, say, warn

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
        gates.append(success_gate(data, min_success))
    if fail_on_regression:
        gates.append(regression_gate(data))
    if html is not None:
        save_page(html, report_page(data), logs)
    if as_json:
        print_json(data)
    else:
        if html is None:
            print_report(data)
        else:
            say(f"Saved to {html}.")
        if data["warnings"] or gates:
            say()
        for warning in data["warnings"]:
            warn(warning["sentence"])
    for gate in gates:  # On stderr, so that a CI job shows why it failed wherever the report went.
        click.echo(inert(f"Gate {'passed' if gate['passed'] else 'FAILED'}: {gate['sentence']}."), err=True)
    if not all(gate["passed"] for gate in gates):
        raise SystemExit(_GATE_FAILED)
