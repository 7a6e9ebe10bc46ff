"""What the commands print: a report, a suggestion, runs, a replay's savings and a store's spending."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..core.message import Message
from ..core.stop import in_units
from ..core.text import counted, dollars, shorten, text_of
from ..core.usage import Usage
from ..fleet.run_line import LoggedOutcome, LoggedRun
from . import tables
from .story import Story, abridged, facts_of
from .tables import Data, Groups, Table, clipped, figure, minute, name, percent, short_ids
from .terminal import print_table, say, say_indented, warn

_FORMATS = {
    "console": "console transcript",
    "history": "message history",
    "notebook": "notebook output",
    "run_log": "run log",
    "runtime_database": "runtime_logging database",
    "runtime_file": "runtime_logging file",
    "studio_database": "AutoGen Studio database",
    "task_result": "AgentChat result",
}
_STYLES = {"success": "green", "fuse": "yellow", "ended": "yellow"}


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
    _print(_by_agent(outcome.usage))
    for message in story.messages:
        _print_message(story, message)
    if outcome.status == "success" and not outcome.lacks_answer:
        say()
        say("Answer", "bold")
        say_indented(abridged(text_of(outcome.answer)))
    if note := outcome.transcript_note:
        say()
        say(note)


def print_savings(data: Data) -> None:
    say(f"Policy: {data['policy']}")
    for warning in data["warnings"]:
        warn(warning)
    for file in data["files"]:
        say()
        say(f"{file['path']}: {_FORMATS[file['format']]}, {counted(len(file['chats']), 'chat')}", "bold")
        for problem in file["problems"]:
            warn(problem)
        for chat in file["chats"]:
            _print_chat(chat)
    if data["total"]["chats"] > 1:
        _print_total(data["total"])


def print_spending(budgets: Sequence[Data]) -> None:
    """A row for each unit of each shared budget that has a limit, and a note where `spent` is not the whole bill."""
    rows, notes = [], []
    for budget in budgets:
        limit, spent, expired = budget["limit"], budget["spent"], budget["expired"]
        counts = [f"{count:,}" for count in (spent["calls"], budget["held"]["calls"], budget["waiting"])]
        for unit in [unit for unit in limit if limit[unit] is not None] or ["usd"]:
            figures = (budget[part][unit] for part in ("limit", "spent", "held", "left"))
            amounts = ("-" if each is None else in_units(unit, each) for each in figures)
            rows.append([budget["key"], budget["period"], *amounts, *counts])
        where = f"{budget['key']}, {budget['period']}"
        if holds := expired["calls"]:
            size = f"{dollars(expired['usd'])} and " * bool(expired["usd"]) + in_units("tokens", expired["tokens"])
            notes.append(f"{where}: spent includes {size} from {counted(holds, 'hold')} that expired unsettled.")
        if spent["unpriced_calls"] and limit["usd"] is not None:
            notes.append(f"{where}: spent lacks the cost of {counted(spent['unpriced_calls'], 'call')} with no price.")
    headings = ["key", "period (UTC)", "limit", "spent", "held", "left", "calls", "holds", "waiting"]
    print_table(Table(headings, rows, labels=2))
    for note in notes:
        say(note)


def _print(table: Table) -> None:
    if table.rows:
        say()
        print_table(table)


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
    print_table(Table(columns, rows, labels=1 + len(headings), texts=[len(columns) - 1]))


def _ending(run: LoggedRun) -> list[str]:
    reason = run.fields.reason
    cause = reason.exception() or ", ".join(reason.tools())
    why = clipped(reason.code) + (f" ({clipped(cause)})" if cause else "")
    return [minute(run.ended), run.fields.status, why]


def _progress(run: LoggedRun) -> list[str]:
    return [minute(run.ended - run.fields.seconds), clipped(run.fields.reason.speaker or "-")]


def _by_agent(usage: Usage) -> Table:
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


def _print_chat(chat: Data) -> None:
    inside = f" (inside chat {chat['nested_in']})" if chat["nested_in"] else ""
    say(f'Chat {chat["number"]}{inside}: "{shorten(chat["task"], 60)}"')
    if chat["status"] is None:
        say(f"  not replayed: {chat['error']}", "yellow")
        return
    if chat["reason"]["code"] == "end_of_messages":
        say("  not stopped: no policy fired")
    else:
        say(f"  {chat['status']}: {_told(chat['reason'])}", _STYLES[chat["status"]])
    for label, key in (("watched", "watched"), ("would nudge", "nudges")):
        for reason in chat[key]:
            say(f"  {label}: {_told(reason)}")
    say("  " + _saves(chat["saved"], chat["recorded"]))
    for warning in chat["warnings"]:
        warn(warning)
    if settled := chat["settled"]:
        saves = _saves(settled["saved"], chat["recorded"])
        say(f"  Settled() would end it as a success {_where(settled['reason'])}, which {saves}", "cyan")


def _print_total(total: Data) -> None:
    statuses, unanswered, settled = total["statuses"], total["no_answer"], total["settled"]
    say()
    say(
        f"Total of {total['chats']:,} outermost chats: {statuses['success']:,} success, {statuses['fuse']:,} fuse, "
        f"{statuses['ended'] - unanswered:,} not stopped" + (f", {unanswered:,} with no answer" if unanswered else ""),
        "bold",
    )
    say("  " + _saves(total["saved"], total["recorded"]))
    if settled["chats"]:
        saves = _saves(settled["saved"], total["recorded"])
        say(f"  Settled() would end {counted(settled['chats'], 'chat')}, which {saves}", "cyan")


def _told(reason: Data) -> str:
    return f"{reason['code']} {_where(reason)}: {shorten(reason['sentence'], 400)}"


def _where(reason: Data) -> str:
    return f"at message {reason['index']} ({shorten(reason['speaker'] or '', 60)})"


def _saves(part: Data, whole: Data) -> str:
    if not part["messages"]:
        usage = Usage(**{unit: figure for unit, figure in whole.items() if unit not in ("messages", "tokens")})
        return f"saves nothing of {counted(whole['messages'], 'message')}, {usage}"
    figures = [f"{part[f'{noun}s']:,} of {counted(whole[f'{noun}s'], noun)}" for noun in ("message", "call", "token")]
    if whole["usd"] and part["usd"] is not None:
        figures.append(f"{dollars(part['usd'])} of {dollars(whole['usd'])}")
    return "saves " + ", ".join(figures) + (" (estimated)" if whole["estimated"] else "")
