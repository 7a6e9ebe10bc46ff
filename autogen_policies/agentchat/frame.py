"""The calling task's place in an AgentChat run, and how the messages of that place reach the policies."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseChatMessage,
    CodeExecutionEvent,
    ThoughtEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
    UserInputRequestedEvent,
)
from autogen_core import FunctionCall
from autogen_core.code_executor import CodeResult
from autogen_core.models import CreateResult, FunctionExecutionResultMessage, LLMMessage

from ..core.message import Call
from ..core.reader import Reader
from ..records.importers.agentchat_messages import from_agentchat
from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame
from ..runtime.scope import Halt
from .internals import Roster, only_runs_code, speakers_of
from .journal import Heard, Step, TeamStep, TurnStep

Said = BaseAgentEvent | BaseChatMessage

_CODE_FAILED = "The script ran, then exited with an error"


@dataclass(eq=False)
class Running:
    """AgentChat's side of a run: the guarded team or agent, and the tasks that the outcome must wait for."""

    host: object
    unfinished: set[asyncio.Future[Any]] = field(default_factory=set)

    def wait_for(self, future: asyncio.Future[Any]) -> None:
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)


@dataclass(kw_only=True, slots=True, eq=False)
class TeamFrame(Frame):
    """A place in an AgentChat chat. Work that begins here is part of `step`. A manager's frame `manages` its team."""

    running: Running
    feed: ChatFeed
    step: Step
    manages: object = None

    @staticmethod
    def here() -> TeamFrame | None:
        """Like `current`, but inside a tool of a classic chat it gives a new frame in that chat's run."""
        frame, ours = Frame.current(), TeamFrame.current()
        if frame is None or (ours and ours.live is frame.live):
            return ours
        live, feed = frame.live, ChatFeed(frame.live, (), runs_code=False)
        return TeamFrame(live=live, payer=frame.payer, outer=frame, running=Running(None), feed=feed, step=Step())

    @property
    def seats_participants(self) -> bool:
        """Whether a team or an agent that begins here speaks in this same chat, and not in a nested one."""
        return isinstance(self.step, TeamStep)

    def feed_inside(self) -> ChatFeed:
        return self.feed if self.seats_participants else ChatFeed(self.live, (), self.feed.runs_code)

    def cut_off(self) -> None:
        """Mark this step and those around it as unfinished, so that a resumed run takes them again."""
        for frame in (each for each in self.outwards(Frame) if each.live is self.live or each.live.halted()):
            if isinstance(frame, TeamFrame):
                frame.step.is_cut = True
            else:
                frame.hosts_a_chat = True


class TurnRecorder:
    """Gives a turn's messages to its chat's feed, each once, whether the agent announces them or its client does."""

    def __init__(self, feed: ChatFeed, speaker: str, step: TurnStep, handoffs: Collection[str] = ()) -> None:
        self.waiting: list[FunctionCall] = []
        """The calls that have no result yet."""
        self._feed, self._speaker, self._step, self._handoffs = feed, speaker, step, handoffs
        step.heard = [heard for heard in step.heard if not heard.is_void]
        self._saved = list(step.heard)
        self._previous: Said | None = None
        self._was_overheard = False
        self._unanswered: dict[Reader, tuple[Call, ...]] = {}

    def note(self, said: Said, cut_short: bool = False) -> None:
        heard, self._previous = as_heard(said, self._previous, self._handoffs), said
        if heard is None:
            return
        if saved := next((each for each in self._saved if each.raw == heard.raw), None):
            self._saved.remove(saved)
        else:
            heard.cut_short, heard.was_judged, heard.is_void = cut_short, False, self._step.is_cut
            self._step.heard.append(heard)
        self.pass_on(saved or heard)
        self.waiting = list(said.content) if isinstance(said, ToolCallRequestEvent) else []

    def pass_on(self, heard: Heard) -> None:
        """Show the message to the policies, unless an earlier run has done so."""
        feed = self._feed
        for reader in feed.readers.values():
            reader.skip_task()
            # Another agent, whose turn runs beside this one, may have spoken since the calls.
            if heard.raw["role"] == "tool":
                reader.unanswered = self._unanswered.get(reader, ())
        if heard.was_judged:
            recall(feed, [heard])
        else:
            heard.was_judged = feed.live.verdict is None
            feed.observe(heard.raw, heard.cut_short, heard.is_canned)
            heard.refusal = feed.refusal or ""
            if "handoff" in heard.raw:
                feed.before_turn(heard.raw["handoff"])
        self._unanswered = {reader: reader.unanswered for reader in feed.readers.values()}

    def is_news(self, said: Said) -> bool:
        """False for a message of a nested chat, and for a call or a result that was overheard at the client."""
        if isinstance(said, ToolCallExecutionEvent) and (self.waiting or self._was_overheard):
            return self._are_waiting([result.call_id for result in said.content])
        return said.source == self._speaker and not (isinstance(said, ToolCallRequestEvent) and self._was_overheard)

    def overhear_request(self, messages: Sequence[LLMMessage]) -> None:
        """An agent of the user's class may not announce its tools' results, but they are in its next request."""
        for message in reversed(messages if self.waiting else ()):
            if isinstance(message, FunctionExecutionResultMessage):
                if self._are_waiting([result.call_id for result in message.content]):
                    self.note(ToolCallExecutionEvent(content=message.content, source=self._speaker))
                return

    def overhear_reply(self, result: CreateResult, cut_short: bool) -> None:
        if not isinstance(result.content, str):
            self._was_overheard = True
            self._previous = ThoughtEvent(content=result.thought, source=self._speaker) if result.thought else None
            request = ToolCallRequestEvent(content=result.content, source=self._speaker, models_usage=result.usage)
            self.note(request, cut_short)
            self.permit_calls()

    def permit_calls(self) -> None:
        """Raise `Halt` if the calls in the latest message must not run."""
        if self._feed.live.halted() or self._feed.refusal:
            raise Halt

    def _are_waiting(self, call_ids: list[str]) -> bool:
        return any(call.id in call_ids for call in self.waiting)


def as_heard(said: Said, previous: Said | None = None, handoffs: Collection[str] = ()) -> Heard | None:
    """None for what is no part of the conversation. `handoffs` are the tools that hand the turn on."""
    if (raw := from_agentchat(said.dump())) is None:
        return None
    # To AgentChat, the text beside a call is a thought. Beside a hand-off it is the agent's work.
    if isinstance(previous, ThoughtEvent) and isinstance(said, ToolCallRequestEvent):
        raw["content"] = previous.content if any(call.name in handoffs for call in said.content) else None
    if isinstance(previous, UserInputRequestedEvent):
        raw["typed"] = True
    return Heard(dict(raw), is_canned=raw.get("content") == CodeExecutorAgent.NO_CODE_BLOCKS_FOUND_MESSAGE)


def history_of(thread: Sequence[Said], roster: Roster) -> Iterator[Heard]:
    """A team's earlier messages, as a run would have heard them."""
    executors = {agent.name for agent in speakers_of(roster.host) if only_runs_code(agent)}
    handoffs, previous = roster.handoffs(), None
    for said in thread:
        if isinstance(previous, ToolCallRequestEvent) and not (
            isinstance(said, ToolCallExecutionEvent) and said.source == previous.source
        ):
            continue  # This message is from a chat inside the tool.
        heard = as_heard(said, previous, handoffs)
        if heard and said.source in executors and not heard.is_canned:
            result = CodeResult(int(said.to_text().startswith(_CODE_FAILED)), said.to_text())
            heard = as_heard(CodeExecutionEvent(retry_attempt=0, result=result, source=said.source))
        previous = said
        yield from filter(None, [heard])


def recall(feed: ChatFeed, earlier: Sequence[Heard]) -> None:
    """Messages that an earlier run has judged count for nothing, but the answer may be among them."""
    for live, reader in feed.readers.items():
        for heard in earlier:
            live.record(heard.raw, heard.is_canned) if live in feed.owners else reader.read(heard.raw, 0)
        if earlier and live in feed.owners:
            live.resume()
    for heard in earlier[-1:]:
        feed.live.notices.go_on_refusing(feed.readers[feed.live], heard.refusal)
