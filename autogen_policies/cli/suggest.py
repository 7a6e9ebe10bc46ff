"""`autogen-policies suggest`: limits drawn from the runs that succeed."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import click

from ..core.text import counted
from ..fleet.figures import figure, name, percent
from ..fleet.run_table import RunTable
from ..fleet.selection import Filters
from ..fleet.suggest import suggest_limits
from ..policies.policy_file import save_policy
from .logs import logs_argument, reading, where_option
from .terminal import json_option, print_json, print_table, say, warn


@click.command()
@logs_argument
@click.option(
    "--keep",
    type=click.FloatRange(50, 100, max_open=True),
    default=99,
    show_default=True,
    metavar="PERCENT",
    help="The share of successes that each limit must let through, before headroom.",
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
    """Suggest limits from the runs that succeed.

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
    if as_json:
        print_json({**data, "python": repr(policy)})
        return
    say(f"From {counted(data['successes'], 'successful run')} of {data['runs']:,}, with {headroom:g}% headroom:")
    say()
    say(f"    {policy!r}", "bold")
    say()
    _print_evidence(data)
    say("Add -o policy.toml to save it." if output is None else f"Saved to {output}.")
    if data["warnings"]:
        say()
    for warning in data["warnings"]:
        warn(warning["sentence"])


def _print_evidence(data: Mapping[str, Any]) -> None:
    rows = (
        [
            name(measure),
            *(figure(measure, limit[key]) for key in ("used", "needed", "limit", "current")),
            f"{limit['runs_over']:,}",
        ]
        for measure, limit in data["limits"].items()
    )
    print_table(["per run", f"success p{data['keep']:g}", "needs", "new limit", "old limit", "runs over"], rows)
    say()
    if any(limit["needed"] != limit["used"] for limit in data["limits"].values()):
        say("A run needs more than it spends, because a hard budget holds each call's worst case.")
    cut, successes = sum(data["cut"].values()), data["cut"]["success"]
    if not cut:
        say("It would have cut none of these runs, and saved nothing.")
        return
    say(f"It would have cut {counted(cut, 'run')}: {successes:,} that succeeded and {cut - successes:,} that did not.")
    savings = (
        f"{figure(measure, saved)}{unit} ({percent(saved / data['spent'][measure])})"
        for measure, unit in (("usd", ""), ("tokens", " tokens"), ("turns", " turns"))
        if (saved := data["saved"].get(measure))
    )
    say(f"It would have saved about {', '.join(savings) or 'nothing'}.")
