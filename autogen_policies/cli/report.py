"""`autogen-policies report`: why the runs in a log stop, and what they cost."""

from __future__ import annotations

import click

from ..records.report import build_report
from .logs import logs_argument, read_logs, where_option
from .report_text import print_report
from .terminal import json_option, print_json


@click.command()
@logs_argument
@click.option("--by", metavar="TAG", help="Compare the groups of runs that differ in this tag.")
@click.option("--baseline", metavar="VALUE", help="The group to compare the others with. [default: the earliest]")
@where_option
@json_option
def report(logs: tuple[str, ...], by: str | None, baseline: str | None, where: tuple[str, ...], as_json: bool) -> None:
    """Say why logged runs stop, and what they cost.

    LOG is a file that Guard(log=...) wrote. Damaged lines are named and skipped.

    \b
    Example:
      autogen-policies report runs.jsonl
      autogen-policies report runs.jsonl --by prompt --baseline v1
    """
    if baseline is not None and by is None:
        raise click.UsageError("--baseline is a value of the tag that --by names; add --by TAG")
    data = build_report(read_logs(logs, where, by), baseline=baseline)
    if as_json:
        print_json(data)
    else:
        print_report(data)
