"""What one agent says in one turn, passed on to the runs that hear it."""

from __future__ import annotations

from collections.abc import Sequence

from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseChatMessage,
    HandoffMessage,
    ModelClientStreamingChunkEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
)
from autogen_core import FunctionCall
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, LLMMessage

from ..core.message import Call
from ..core.reader import Reader
from ..records.importers.agentchat_messages import from_agentchat
from ..records.replay import is_transfer_notice
from ..runtime.feed import ChatFeed
from ..runtime.scope import Halt

Said = BaseAgentEvent | BaseChatMessage


class TurnRecorder:
    """Gives a turn's messages to its chat's feed, each once, whether the agent announces them or its client does."""

    def __init__(self, feed: ChatFeed, speaker: str) -> None:
        self.feed = feed
        self.waiting: list[FunctionCall] = []
        """The calls that have no result yet."""
        self.was_overheard = False
        self._speaker = speaker
        self._unanswered: dict[Reader, tuple[Call, ...]] = {}

    def note(self, said: Said, cut_short: bool = False) -> None:
        if isinstance(said, ModelClientStreamingChunkEvent) or (raw := from_agentchat(said.dump())) is None:
            return
        feed = self.feed
        for reader in feed.readers.values():
            reader.skip_task()
            # Another agent, whose turn runs beside this one, may have spoken since the calls.
            if isinstance(said, ToolCallExecutionEvent):
                reader.unanswered = self._unanswered.get(reader, ())
        feed.observe(raw, cut_short, canned=is_transfer_notice(raw, feed.live.last))
        self._unanswered = {reader: reader.unanswered for reader in feed.readers.values()}
        if isinstance(said, HandoffMessage):
            feed.before_turn(said.target)
        self.waiting = list(said.content) if isinstance(said, ToolCallRequestEvent) else []

    def is_news(self, said: Said) -> bool:
        """False for a nested chat's message on its way out, and for what the model client has told of already."""
        if isinstance(said, ToolCallExecutionEvent) and self.was_overheard:
            return self._are_waiting([result.call_id for result in said.content])
        if isinstance(said, ToolCallRequestEvent) and self.was_overheard:
            return False
        if self.waiting and isinstance(said, ToolCallExecutionEvent):
            return self._are_waiting([result.call_id for result in said.content])
        return said.source == self._speaker

    def overhear_request(self, messages: Sequence[LLMMessage]) -> None:
        """For an agent that may not announce its calls: their results are in its next request."""
        for message in reversed(messages if self.waiting else ()):
            if isinstance(message, FunctionExecutionResultMessage):
                if self._are_waiting([result.call_id for result in message.content]):
                    self.note(ToolCallExecutionEvent(content=message.content, source=self._speaker))
                return

    def overhear_reply(self, result: CreateResult, cut_short: bool) -> None:
        if not isinstance(result.content, str):
            self.was_overheard = True
            request = ToolCallRequestEvent(content=result.content, source=self._speaker, models_usage=result.usage)
            self.note(request, cut_short)
            self.permit_calls()

    def permit_calls(self) -> None:
        """Raise `Halt` if what was just asked for must not run."""
        if self.feed.live.halted() or self.feed.refusal:
            raise Halt

    def _are_waiting(self, call_ids: list[str]) -> bool:
        return any(call.id in call_ids for call in self.waiting)
