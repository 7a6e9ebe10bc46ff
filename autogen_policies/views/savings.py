"""What a policy would have done to recorded chats, as `replay` prints it."""

from __future__ import annotations

from collections.abc import Sequence

from ..core.text import counted, dollars, shorten
from ..core.usage import Usage
from ..records.savings import outermost, sum_of
from .tables import Data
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
    if len(chats := outermost(data["files"])) > 1:
        _print_total(data["total"], chats)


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


def _print_total(total: Data, chats: Sequence[Data]) -> None:
    statuses, unanswered = total["statuses"], sum(chat["reason"]["code"] == "no_answer" for chat in chats)
    say()
    say(
        f"Total of {len(chats):,} outermost chats: {statuses['success']:,} success, {statuses['fuse']:,} fuse, "
        f"{statuses['ended'] - unanswered:,} not stopped" + (f", {unanswered:,} with no answer" if unanswered else ""),
        "bold",
    )
    say("  " + _saves(total["saved"], total["recorded"]))
    if settled := [chat["settled"]["saved"] for chat in chats if chat["settled"]]:
        saves = _saves(sum_of(settled), total["recorded"])
        say(f"  Settled() would end {counted(len(settled), 'chat')}, which {saves}", "cyan")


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
