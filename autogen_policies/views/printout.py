"""A report, a suggestion, a list of runs and one run, as the commands print them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.message import Message
from ..core.text import counted, text_of
from ..core.usage import Usage
from ..fleet.run_line import LoggedOutcome, LoggedRun
from . import tables
from .story import Story, abridged, facts_of
from .tables import Data, Groups, Table, clipped, figure, minute, name, percent, short_ids
from .terminal import print_table, say, say_indented


def print_report(report: Data) -> None:
    where = "".join(f", {tag}={value}" for tag, value in report["where"].items())
    say(f"{counted(report['runs'], 'run')}{where}, {tables.period_covered(report)}", "bold")
    shares = ", ".join(f"{status} {share}" for status, share in tables.statuses(report).items())
    say(f"{shares}; ranges are {report['confidence']:.0%} intervals")
    for build in (tables.reasons, tables.causes, tables.dearest_runs, tables.measures, tables.firings):
        _print(build(report))
    if report["comparison"]:
        _print_groups(tables.by_tag(report["comparison"], report["cost_measure"]))
    if report["trend"]:
        _print_groups(tables.by_period(report["trend"], report["cost_measure"]))


def print_suggestion(data: Data) -> None:
    kind = "successful" if data["healthy"] == data["successes"] else "healthy"
    say(f"From {counted(data['healthy'], kind + ' run')} of {data['runs']:,}, with {data['headroom']:g}% headroom:")
    say()
    say(f"    {data['python']}", "bold")
    keys = ("used", "needed", "limit", "current")
    rows = [
        [name(measure), *(figure(measure, limit[key]) for key in keys), f"{limit['runs_over']:,}"]
        for measure, limit in data["limits"].items()
    ]
    _print(Table(["per run", f"used, p{data['keep']:g}", "needs", "new limit", "old limit", "runs over"], rows))
    say()
    if any(limit["needed"] != limit["used"] for limit in data["limits"].values()):
        say("A run needs more than it spends, because a hard budget holds each call's worst case.")
    cut, good = sum(data["cut"].values()), data["healthy_cut"]
    if not cut:
        say("It would have cut none of these runs, and saved nothing.")
        return
    verb = "succeeded" if kind == "successful" else "ended well"
    say(f"It would have cut {counted(cut, 'run')}: {good:,} that {verb} and {cut - good:,} that did not.")
    savings = (
        f"{figure(measure, saved)}{unit} ({percent(saved / data['spent'][measure])})"
        for measure, unit in (("usd", ""), ("tokens", " tokens"), ("turns", " turns"))
        if (saved := data["saved"].get(measure))
    )
    say(f"It would have saved about {', '.join(savings) or 'nothing'}.")


def print_runs(runs: Sequence[LoggedRun]) -> None:
    _print_listing(runs, ["ended (UTC)", "status", "reason"], _ending, "seconds")


def print_live_runs(runs: Sequence[LoggedRun]) -> None:
    _print_listing(runs, ["began (UTC)", "last speaker"], _progress, "age (s)")


def print_run(outcome: LoggedOutcome) -> None:
    story, reason, turns = Story(outcome), outcome.reason, counted(outcome.turns, "turn")
    speaker = f", from {clipped(reason.speaker)}" if reason.speaker else ""
    say(f"{outcome.status}: {reason.code} at message {reason.index:,}{speaker}", "bold")
    facts = [
        ("Why", clipped(reason.sentence, 1000)),
        *facts_of(outcome),
        ("Run", outcome.run_id),
        ("Ended", f"{minute(outcome.run.ended)} UTC, after {turns} and {outcome.seconds:,.1f} s"),
        ("Tags", " ".join(clipped(f"{tag}={text_of(value)}", 200) for tag, value in outcome.tags.items())),
        ("Policy", repr(outcome.policy)),
    ]
    for label, fact in facts:
        if fact:
            say(f"{label:<10} {fact}")
    _print(_spending(outcome.usage))
    for message in story.messages:
        _print_message(story, message)
    if outcome.status == "success" and not outcome.lacks_answer:
        say()
        say("Answer", "bold")
        say_indented(abridged(text_of(outcome.answer)))
    if note := outcome.transcript_note:
        say()
        say(note)


def _print(table: Table) -> None:
    if table.rows:
        say()
        print_table(table.headings, table.rows, left=[*range(table.labels), *table.texts])


def _print_groups(groups: Groups) -> None:
    _print(groups.table)
    if groups.left_out:
        say(groups.left_out)
    say()
    say(groups.basis)
    for group, is_shift, change, points, direction in groups.differences:
        verdict, way = "SHIFT" if is_shift else "no clear change", f", for the {direction}" if direction else ""
        say(f"  {group}: {verdict} in {change}, {points}{way}", "bold" * is_shift)


def _print_listing(
    runs: Sequence[LoggedRun], headings: list[str], cells: Callable[[LoggedRun], list[str]], age: str
) -> None:
    """`headings` and `cells` say where a run stands. Its id comes before them, and its usage and tags after."""
    rows = []
    for run_id, run in zip(short_ids([run.fields.run_id for run in runs]), runs, strict=True):
        fields, usage = run.fields, run.fields.usage
        cost = counted(round(usage.tokens), "token") if usage.usd is None else figure("usd", usage.usd)
        figures = "~" * usage.estimated + cost, figure("turns", fields.turns), figure("seconds", fields.seconds)
        tags = clipped(" ".join(f"{tag}={fields.tag(tag)}" for tag in fields.tags), 100)
        rows.append([run_id, *cells(run), *figures, tags])
    columns = ["run", *headings, "cost", "turns", age, "tags"]
    print_table(columns, rows, left=[*range(1 + len(headings)), len(columns) - 1])


def _ending(run: LoggedRun) -> list[str]:
    reason = run.fields.reason
    cause = reason.exception() or ", ".join(reason.tools())
    why = clipped(reason.code) + (f" ({clipped(cause)})" if cause else "")
    return [minute(run.ended), run.fields.status, why]


def _progress(run: LoggedRun) -> list[str]:
    return [minute(run.ended - run.fields.seconds), clipped(run.fields.reason.speaker or "-")]


def _spending(usage: Usage) -> Table:
    agents = sorted(usage.by_agent.items(), key=lambda item: (item[1].usd or 0, item[1].tokens), reverse=True)
    rows = [
        [clipped(agent), f"{own.calls:,}", f"{own.tokens:,}", "no price" if own.usd is None else figure("usd", own.usd)]
        for agent, own in [*agents, ("in all", usage)]
    ]
    return Table(["agent", "calls", "tokens", "cost, estimated" if usage.estimated else "cost"], rows)


def _print_message(story: Story, message: Message) -> None:
    marks = [*story.marks(message), story.cost_text(message.index)]
    say()
    say(f"[{message.index}] {clipped(message.speaker) or 'unnamed'}  {', '.join(filter(None, marks))}".rstrip(), "bold")
    calls = (f"{call.name}({call.arguments})" for call in message.calls)
    for text in (message.text.strip("\r\n"), "(an image or other media)" * message.has_media, *calls):
        say_indented(abridged(text))
    for finding in story.findings.get(message.index, []):
        say(f">>> {story.headline(finding)}: {clipped(finding.reason.sentence, 400)}", "bold")
