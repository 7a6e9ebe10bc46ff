"""`autogen-policies report`: why the runs in a log stop, and what they cost."""

from __future__ import annotations

from pathlib import Path

import click

from ..records.report import build_report
from ..views.report import report_page
from .logs import logs_argument, read_logs, where_option
from .report_text import print_report
from .terminal import json_option, print_json, say, warn


@click.command()
@logs_argument
@click.option("--by", metavar="TAG", help="Compare the groups of runs that differ in this tag.")
@click.option("--baseline", metavar="VALUE", help="The group to compare the others with. [default: the earliest]")
@where_option
@click.option("--html", metavar="FILE", help="Write the report as one self-contained page, with charts.")
@json_option
def report(
    logs: tuple[str, ...], by: str | None, baseline: str | None, where: tuple[str, ...], html: str | None, as_json: bool
) -> None:
    """Say why logged runs stop, and what they cost.

    LOG is a file that Guard(log=...) wrote. Damaged lines are named and skipped.

    \b
    Example:
      autogen-policies report runs.jsonl
      autogen-policies report runs.jsonl --by prompt --baseline v1
      autogen-policies report runs.jsonl --html report.html
    """
    if baseline is not None and by is None:
        raise click.UsageError("--baseline is a value of the tag that --by names; add --by TAG")
    if html is not None:
        _check_page(html, logs)
    data = build_report(read_logs(logs, where, by), baseline=baseline)
    if html is not None:
        Path(html).write_text(report_page(data), encoding="utf-8")
    if as_json:
        print_json(data)
    elif html is None:
        print_report(data)
    else:
        say(f"Saved to {html}.")
        for warning in data["warnings"]:
            warn(warning["sentence"])


def _check_page(html: str, logs: tuple[str, ...]) -> None:
    """With its file name forgotten, `--html` takes the next log for one."""
    page = Path(html)
    if not html:
        raise click.UsageError("--html is empty; name a file, such as report.html")
    if page.is_file():
        is_log = any(Path(log).exists() and page.samefile(log) for log in logs)
        if is_log or page.suffix.lower() not in (".html", ".htm"):
            raise click.UsageError(
                f"--html would overwrite {html}, which is not a page; name a file such as report.html"
            )
