"""One chat's messages, on their way to the runs that hear them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from ..core.message import Message
from ..core.reader import Reader
from .approvals import Approvals
from .chat_run import ChatRun


class ChatFeed:
    """Shows a chat to `live` and to each run around it: as their own chat if they are `owners`, or else as nested."""

    def __init__(self, live: ChatRun, owners: Collection[ChatRun], runs_code: bool) -> None:
        self.live = live
        self.owners = owners
        self.approvals = Approvals(live)
        self.runs_code = runs_code
        self.readers = {
            each: each.reader if each in owners else Reader(runs_code=runs_code, nested=True) for each in live.runs
        }

    def observe(self, raw: Mapping[str, Any], cut_short: bool = False, canned: bool = False) -> Message:
        """The message, as the innermost run reads it."""
        if (refusals := self.approvals.refusals) and raw.get("role") in ("tool", "function"):
            # A refusal is a failed result whatever its text, so that no policy takes it for the tool's own.
            responses = raw.get("tool_responses") or [raw]
            if refused := [each.get("tool_call_id") for each in responses if str(each.get("content")) in refusals]:
                raw = {**raw, "not_approved": refused}
        messages = [live.observe(raw, reader, cut_short, canned) for live, reader in self.readers.items()]
        return messages[0]

    def before_turn(self, speaker: str) -> None:
        for live in self.owners:
            live.before_turn(speaker)

    @property
    def refusal(self) -> str | None:
        """A nudge's answer to the calls that are waiting."""
        return next(filter(None, (live.notices.refusal(reader) for live, reader in self.readers.items())), None)
