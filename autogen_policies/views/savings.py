"""What a policy would have done to recorded chats, as `replay` prints it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from ..core.policy import Policy
from ..core.stop import Reason
from ..core.text import counted, dollars, shorten, text_of
from ..policies.counts import Timeout
from ..policies.triggers import Settled
from ..records.importers import Chat, Recording
from ..records.replay import Cost, Saving, saving
from .terminal import say, warn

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
NO_PRICE = "the policy limits USD, and this chat's model is not recorded or has no known price; pass --model"


@dataclass(frozen=True)
class ReplayedFile:
    """A file's chats, and what the policy would have saved of them."""

    path: str
    recording: Recording
    savings: list[Saving | None]
    """One for each chat; None where a limit in USD met a call with no price."""


def outermost_chats(files: list[ReplayedFile]) -> list[Saving]:
    """What the totals cover: a nested chat's calls are already among those of the chat around it."""
    pairs = (pair for file in files for pair in zip(file.recording.chats, file.savings, strict=True))
    return [found for chat, found in pairs if found and chat.nested_in is None]


def not_replayed(policy: Policy) -> list[str]:
    """A sentence for each way in which a replay of `policy` differs from a live run."""
    leaves, sentences = list(policy.leaves()), []
    if any(leaf.is_hard_budget for leaf in leaves):
        sentences.append("A hard budget is replayed as a soft one; live, it stops before a call could cross its limit")
    if any(isinstance(leaf, Timeout) for leaf in leaves):
        sentences.append("Timeout is not replayed: the recorded times are not used")
    return sentences


def print_savings(policy: Policy, files: list[ReplayedFile], model: str | None) -> None:
    say(f"Policy: {policy!r}")
    for warning in not_replayed(policy):
        warn(warning)
    would_settle: list[Saving] = []
    for file in files:
        recording = file.recording
        say()
        say(f"{file.path}: {_FORMATS[recording.format]}, {counted(len(recording.chats), 'chat')}", "bold")
        for problem in recording.problems:
            warn(problem)
        for number, (chat, found) in enumerate(zip(recording.chats, file.savings, strict=True), 1):
            inside = "" if chat.nested_in is None else f" (inside chat {chat.nested_in + 1})"
            say(f'Chat {number}{inside}: "{shorten(task_of(chat), 60)}"')
            if found is None:
                say(f"  not replayed: {NO_PRICE}", "yellow")
                continue
            _print_saving(found)
            for note in found.notes:
                warn(note)
            if settled := _with_settled(chat, policy, model):
                where, saves = _where(settled.outcome.reason), _saves(settled.saved, settled.recorded)
                say(f"  Settled() would end it as a success {where}, which {saves}", "cyan")
                would_settle += [settled] * (chat.nested_in is None)
    if len(outermost := outermost_chats(files)) > 1:
        statuses = Counter(found.outcome.status for found in outermost)
        unanswered = sum(found.outcome.reason.code == "no_answer" for found in outermost)
        say()
        say(
            f"Total of {len(outermost):,} outermost chats: {statuses['success']:,} success, {statuses['fuse']:,} fuse, "
            f"{statuses['ended'] - unanswered:,} not stopped"
            + (f", {unanswered:,} with no answer" if unanswered else ""),
            "bold",
        )
        recorded = Cost.total(found.recorded for found in outermost)
        say("  " + _saves(Cost.total(found.saved for found in outermost), recorded))
        if would_settle:
            saves = _saves(Cost.total(settled.saved for settled in would_settle), recorded)
            say(f"  Settled() would end {counted(len(would_settle), 'chat')}, which {saves}", "cyan")


def _print_saving(found: Saving) -> None:
    outcome, reason = found.outcome, found.outcome.reason
    if reason.code == "end_of_messages":
        say("  not stopped: no policy fired")
    else:
        say(
            f"  {outcome.status}: {reason.code} {_where(reason)}: {shorten(reason.sentence, 400)}",
            _STYLES[outcome.status],
        )
    for label, reasons in (("watched", outcome.watched), ("would nudge", outcome.nudges)):
        for other in reasons:
            say(f"  {label}: {other}")
    say("  " + _saves(found.saved, found.recorded))


def _where(reason: Reason) -> str:
    return f"at message {reason.index} ({shorten(reason.speaker or '', 60)})"


def _with_settled(chat: Chat, policy: Policy, model: str | None) -> Saving | None:
    """The saving if `Settled()` were added, where it would end the chat before its end and its other policies."""
    if any(isinstance(leaf, Settled) for leaf in policy.leaves()):
        return None
    settled = saving(chat, policy | Settled(), model)
    return settled if settled.outcome.reason.code == "settled" and settled.saved.messages else None


def _saves(saved: Cost, recorded: Cost) -> str:
    part, whole = saved.usage, recorded.usage
    if not saved.messages:
        return f"saves nothing of {counted(recorded.messages, 'message')}, {whole}"
    figures = [
        f"{saved.messages:,} of {counted(recorded.messages, 'message')}",
        f"{part.calls:,} of {counted(whole.calls, 'call')}",
        f"{part.tokens:,} of {whole.tokens:,} tokens",
    ]
    if whole.usd and part.usd is not None:
        figures.append(f"{dollars(part.usd)} of {dollars(whole.usd)}")
    return "saves " + ", ".join(figures) + (" (estimated)" if whole.estimated else "")


def task_of(chat: Chat) -> str:
    said = (message for message in chat.messages if message.get("role") not in ("system", "developer"))
    return text_of(next(said, {}).get("content"))
