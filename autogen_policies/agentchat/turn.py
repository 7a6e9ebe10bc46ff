"""One agent's turn in a run. It is read as it is taken, so that a call can be refused before it runs."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, UserProxyAgent
from autogen_agentchat.base import ChatAgent, Response
from autogen_agentchat.messages import (
    BaseChatMessage,
    CodeExecutionEvent,
    ModelClientStreamingChunkEvent,
    TextMessage,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
    ToolCallSummaryMessage,
)
from autogen_core import CancellationToken, FunctionCall
from autogen_core.code_executor import CodeBlock, CodeResult
from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
)
from autogen_core.tools import BaseTool

from ..core.errors import WiringError
from ..core.message import CODE, Call
from ..runtime.approvals import by
from ..runtime.deadline import Deadline, waits_for_tools
from ..runtime.feed import ChatFeed
from ..runtime.scope import Halt
from . import internals
from .frame import TeamFrame
from .recorder import Said, TurnRecorder
from .relay import relay
from .roster import Roster, held_by

Stream = AsyncGenerator[Said | Response, None]


class NoReply(Halt):
    """The agent took in its messages, and was stopped before it had anything to say."""


def on_messages_stream(
    original: Callable[..., Stream], agent: ChatAgent, messages: Any, cancellation_token: CancellationToken
) -> Stream:
    frame = TeamFrame.current()
    if frame is None or (isinstance(frame, TeamTurn) and frame.agent is agent):
        return original(messages, cancellation_token)
    turn = TeamTurn(frame, agent)
    cancellation_token.add_callback(turn.token.cancel)
    return turn.take(original(messages, turn.token))


async def execute_code(
    original: Callable[..., Awaitable[CodeResult]], agent: Any, code_blocks: list[CodeBlock], *args: Any, **kwargs: Any
) -> CodeResult:
    if (turn := TeamTurn.in_progress()) is None:
        return await original(code_blocks, *args, **kwargs)
    calls = [Call(CODE, block.code, is_code=True) for block in code_blocks]
    refusals = await (turn.before_code(calls) if turn.agent is agent else turn.take_answers(agent.name, calls))
    allowed = [block for block, refusal in zip(code_blocks, refusals, strict=True) if refusal is None]
    result = await original(allowed, *args, **kwargs) if allowed or not code_blocks else CodeResult(1, "")
    result.output = "\n".join(filter(None, [result.output, *refusals]))
    if turn.agent is agent:
        turn.after_code(result)
    return result


class TeamTurn(TeamFrame):
    """The frame of one `on_messages_stream`, which it relays."""

    def __init__(self, outer: TeamFrame, agent: ChatAgent) -> None:
        super().__init__(
            live=outer.live, payer=agent.name, outer=outer, running=outer.running, feed=outer.feed_inside()
        )
        self.agent = agent
        self.token = CancellationToken()
        """The turn's own, for its tools. Cancelling the team's would spoil its next run."""
        self._recorder = TurnRecorder(self.feed, agent.name)
        self._recorder_of_tools = TurnRecorder(self.feed_inside(), agent.name)
        # Only an AssistantAgent is known to announce each call before it runs it.
        self._announces_calls = isinstance(agent, AssistantAgent)
        self._tools: Deadline | None = None
        self._said: list[Said] = []
        self._results: list[FunctionExecutionResult] = []
        self._calls: list[FunctionCall] = []
        self._was_cut = self._has_called_a_model = self._replies_with_output = False
        self._has_replied = self._is_over = False

    @staticmethod
    def in_progress() -> TeamTurn | None:
        frame = TeamFrame.current()
        return frame if isinstance(frame, TeamTurn) else None

    def feed_inside(self) -> ChatFeed:
        """What is begun within a turn is a nested chat."""
        return ChatFeed(self.live, (), self.feed.runs_code)

    async def take(self, stream: Stream) -> Stream:
        live, has_begun = self.live, False
        try:
            self.feed.before_turn(self.agent.name)
            if live.halted():
                raise Halt
            has_begun = True
            with ExitStack() as stack:
                if isinstance(self.agent, UserProxyAgent):
                    stack.enter_context(live.stopwatch.paused())
                async with aclosing(relay(stream, self, self._check)) as items:
                    async for item in items:
                        self._hear(item)
                        yield item
                        self._has_replied |= isinstance(item, Response)
                        if self._announces_calls and self._recorder.waiting and not self._tools:
                            await self._ask_about(self._recorder.waiting)
                            self._start_tools()
        except BaseException as error:
            self.token.cancel()
            answer = self.feed.refusal if not live.halted() else None
            await self._answer_in_contexts(answer := answer or live.why_no_result(self._tools is not None))
            # A failure of ours is raised when the run is over, as itself: AgentChat would flatten it to text.
            if not (isinstance(error, Halt) or live.keeps(error)):
                raise
            if not self._has_replied:
                for item in self._last_words(answer, has_begun):
                    yield item

    def before_call(self, messages: Sequence[LLMMessage]) -> None:
        self._has_called_a_model = True
        if self._is_running_tools:
            self._recorder_of_tools.overhear_request(messages)
        elif not self._announces_calls:
            self._recorder.overhear_request(messages)
            if not self._recorder.waiting:
                self._end_tools()

    def after_call(self, result: CreateResult, cut_short: bool) -> None:
        if self._is_running_tools:
            self._recorder_of_tools.overhear_reply(result, cut_short)
            return
        self._was_cut = cut_short
        if not self._announces_calls and not isinstance(result.content, str):
            self._end_tools()
            self._recorder.overhear_reply(result, cut_short)
            self._check_can_refuse(result.content)
            self._start_tools()

    async def before_code(self, blocks: list[Call]) -> list[str | None]:
        """For each block, the text that refuses it, if any."""
        self._recorder.permit_calls()
        last = self.live.last
        author = last.speaker if last and last.calls and self.feed.owners else self.agent.name
        refusals = await self.take_answers(author, blocks)
        self._start_tools()
        return refusals

    async def take_answers(self, author: str, calls: list[Call]) -> list[str | None]:
        return [await self.feed.approvals.a_take(call) for call in by(author, calls)]

    def after_code(self, result: CodeResult) -> None:
        self._end_tools()
        if isinstance(self.agent, CodeExecutorAgent) and not internals.has_model(self.agent):
            # Its reply will be the bare output, which would pass for an agent's own words.
            self._recorder.note(CodeExecutionEvent(retry_attempt=0, result=result, source=self.agent.name))
            self._replies_with_output = True

    def interruption(self) -> BaseException:
        """What to raise from work within this turn that may not go on."""
        # AgentChat waits for ever for a tool that raises anything but an Exception.
        if self._is_running_tools:
            return RuntimeError(self.live.why_no_result(has_begun=True))
        self._is_over = True  # In case the work is a tool that we do not know of.
        return Halt()

    @property
    def _is_running_tools(self) -> bool:
        return self._tools is not None and self._announces_calls

    def _hear(self, item: Said | Response) -> None:
        if isinstance(item, Response):
            self._end_tools()
            if not self._replies_with_output:
                self._note(item.chat_message)
        elif not isinstance(item, ModelClientStreamingChunkEvent):
            self._said.append(item)
            if self._recorder.is_news(item):
                if isinstance(item, ToolCallExecutionEvent):
                    self._end_tools()
                    self._calls, self._results = self._recorder.waiting, item.content
                self._note(item)

    def _note(self, said: Said) -> None:
        live, usage = self.live, said.models_usage
        if usage and usage.completion_tokens and not self._has_called_a_model and live.limits.is_metered:
            with live.keeping_errors():
                raise WiringError(
                    f"{self.agent.name} called a model that the budget cannot see; wrap its client in guard.client(...)"
                )
        self._recorder.note(said, self._was_cut)

    async def _ask_about(self, batch: list[FunctionCall]) -> None:
        self._recorder.permit_calls()
        await self.feed.approvals.a_ask_about(by(self.agent.name, (Call(c.name, c.arguments, c.id) for c in batch)))

    def _check_can_refuse(self, batch: list[FunctionCall]) -> None:
        """An agent of the user's own class may run a call with a plain function, where the guard cannot step in."""
        for name in (call.name for call in batch if self.feed.approvals.covers(Call(call.name, call.arguments))):
            if not any(isinstance(part, BaseTool) and part.name == name for part in Roster(self.agent).parts):
                with self.live.keeping_errors():
                    raise WiringError(
                        f"{self.agent.name} could run {name} unasked; make it a FunctionTool that it holds"
                    )

    def _start_tools(self) -> None:
        self._recorder.permit_calls()
        self._tools = Deadline(self.live, "tool")

    def _end_tools(self) -> None:
        if self._tools:
            self._tools.overran()
        self._tools = None

    def _check(self) -> None:
        live = self.live
        if self._is_over:
            raise Halt
        if self._tools and waits_for_tools(live) and not live.was_cancelled:
            return
        try:
            self._tools.check() if self._tools else live.check()
        except Halt:
            live.abandon_work()  # A tool may have a team of its own at work.
            raise

    async def _answer_in_contexts(self, answer: str) -> None:
        """A call with no result would get a 400 in the agent's next turn."""
        for agent in (self.agent, *held_by(self.agent)):
            if isinstance(agent, AssistantAgent):
                for last in (await agent.model_context.get_messages())[-1:]:
                    if isinstance(last, AssistantMessage) and not isinstance(last.content, str):
                        results = FunctionExecutionResultMessage(content=_answered(last.content, answer))
                        await agent.model_context.add_message(results)

    def _last_words(self, answer: str, has_begun: bool) -> Iterator[Said | Response]:
        """End a turn that was cut off as AgentChat ends one that has only run tools."""
        name = self.agent.name
        if calls := self._recorder.waiting:
            self._calls, self._results = calls, _answered(calls, answer)
            events: list[Said] = [ToolCallExecutionEvent(content=self._results, source=name)]
            self._recorder.note(events[0])
            if not any(isinstance(said, ToolCallRequestEvent) and said.content == calls for said in self._said):
                events.insert(0, ToolCallRequestEvent(content=calls, source=name))
            self._said += events
            yield from events
        if self._results:
            text = "\n".join(result.content for result in self._results)
            reply: BaseChatMessage = ToolCallSummaryMessage(
                content=text, source=name, tool_calls=self._calls, results=self._results
            )
        elif self._tools or not self.live.halted():  # Code that was interrupted, or refused by a nudge.
            self._recorder.note(reply := TextMessage(content=answer, source=name))
        elif isinstance(self.outer, TeamTurn):
            raise self.outer.interruption()
        else:
            raise NoReply if has_begun else Halt
        yield Response(chat_message=reply, inner_messages=self._said)


def _answered(calls: Sequence[FunctionCall], answer: str) -> list[FunctionExecutionResult]:
    # Not `is_error`: a replay would take the call for one that ran and failed.
    return [FunctionExecutionResult(content=answer, name=call.name, call_id=call.id, is_error=False) for call in calls]
