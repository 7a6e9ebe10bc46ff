"""`autogen-policies show`: one logged run, from why it ended to what was said."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import click

from ..core.message import Message
from ..core.text import counted, text_of
from ..core.usage import Usage
from ..fleet.figures import figure, minute
from ..fleet.logged_outcome import LoggedOutcome, find_run, outcome_of_run
from ..fleet.selection import Filters
from ..views.logged_run import run_page
from ..views.story import Story, abridged
from .logs import html_option, logs_argument, reading, save_page
from .terminal import clipped, inert, json_option, print_json, print_table, say, warn

VERSION = 1


@click.command()
@click.argument("run_id")
@logs_argument
@html_option
@json_option
def show(run_id: str, logs: tuple[str, ...], html: Path | None, as_json: bool) -> None:
    """Show why one logged run ended, what it cost, and its transcript.

    RUN_ID is any unique start of an id, as `runs` and `report` print them. The transcript needs
    Guard(log_messages=True).

    \b
    Example:
      autogen-policies show 3f2a9c runs.jsonl
      autogen-policies show 3f2a9c runs.jsonl --html run.html
    """
    if not run_id:
        raise click.UsageError("RUN_ID is empty; `runs` lists the ids")
    with reading(logs, Filters()) as selection:
        run = find_run(selection, run_id)
    if html is not None:
        save_page(html, run_page(outcome_of_run(run)), logs)
    if as_json:
        print_json({"version": VERSION, "run": run.record})
    elif html is None:
        _print_run(outcome_of_run(run))
    else:
        say(f"Saved to {html}.")
    for problem in selection.problems():
        warn(problem, stderr=True)


def _print_run(outcome: LoggedOutcome) -> None:
    story, reason = Story(outcome), outcome.reason
    speaker = f", from {clipped(reason.speaker)}" if reason.speaker else ""
    say(f"{outcome.status}: {reason.code} at message {reason.index:,}{speaker}", "bold")
    facts = [
        ("Why", clipped(reason.sentence, 1000)),
        *((label, ", ".join(names)) for label, names in outcome.causes.items()),
        *(("Watched", watched) for watched in outcome.watched),
        *(("Nudged", nudge) for nudge in outcome.nudges),
        ("Run", outcome.run_id),
        ("Job", outcome.job_id),
        ("Inside", outcome.nested_in),
        ("Ended", f"{minute(outcome.time)} UTC, after {counted(outcome.turns, 'turn')} and {outcome.seconds:,.1f} s"),
        ("Tags", " ".join(clipped(f"{tag}={text_of(value)}", 200) for tag, value in outcome.tags.items())),
        ("Policy", repr(outcome.policy)),
    ]
    for label, fact in facts:
        if fact:
            say(f"{label:<10} {fact}")
    say()
    _print_spending(outcome.usage)
    for message in story.messages:
        _print_message(story, message)
    if note := outcome.transcript_note:
        say()
        say(note)


def _print_spending(usage: Usage) -> None:
    agents = sorted(usage.by_agent.items(), key=lambda item: (item[1].usd or 0, item[1].tokens), reverse=True)
    rows = (
        [clipped(agent), f"{own.calls:,}", f"{own.tokens:,}", "no price" if own.usd is None else figure("usd", own.usd)]
        for agent, own in [*agents, ("in all", usage)]
    )
    print_table(["agent", "calls", "tokens", "cost, estimated" if usage.estimated else "cost"], rows)


def _print_message(story: Story, message: Message) -> None:
    marks = [*story.marks(message), story.cost_text(message.index)]
    say()
    say(f"[{message.index}] {clipped(message.speaker) or 'unnamed'}  {', '.join(filter(None, marks))}".rstrip(), "bold")
    # Indented, so that nothing an agent says can pass for a heading or for the mark of the stop.
    for line in _lines(message):
        click.echo(f"    {inert(line.expandtabs(4))}".rstrip())
    for finding in story.findings.get(message.index, []):
        say(f">>> {story.headline(finding)}: {clipped(finding.reason.sentence, 400)}", "bold")


def _lines(message: Message) -> Iterator[str]:
    calls = (f"{call.name}({call.arguments})" for call in message.calls)
    for text in (message.text.strip("\r\n"), "(an image or other media)" * message.has_media, *calls):
        yield from abridged(text).splitlines()
