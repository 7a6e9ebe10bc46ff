"""One agent's turn in a run. It is read as it is taken, so that a call can be refused before it runs."""

from __future__ import annotations

import asyncio
import json
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from contextlib import aclosing, nullcontext, suppress
from typing import Any

from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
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
from autogen_core.code_executor import CodeResult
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
from ..runtime.background import Deadline, cancel_quietly, waits_for_tools
from ..runtime.frame import Entered, Frame
from ..runtime.scope import POLL_SECONDS, Halt
from .frame import Said, TeamFrame, TurnRecorder
from .internals import OWN_PARTS, Roster, only_runs_code
from .journal import ToolStep, TurnStep, key_of

Stream = AsyncGenerator[Any, None]


class NoReply(Halt):
    """The agent took in its messages, and was stopped before it had anything to say."""


class TeamTurn(TeamFrame):
    """The frame of one `on_messages_stream`, which it relays."""

    step: TurnStep

    def __init__(self, outer: TeamFrame, agent: ChatAgent, step: TurnStep) -> None:
        super().__init__(
            live=outer.live, payer=agent.name, outer=outer, running=outer.running, feed=outer.feed_inside(), step=step
        )
        self.agent = agent
        self.token = CancellationToken()
        """The turn's own, for its tools. Cancelling the team's would spoil its next run."""
        self.announces_calls = isinstance(agent, AssistantAgent)
        """Only an AssistantAgent is known to announce each call before it runs it."""
        self.tools: Deadline | None = None
        """Set while tools or code are running."""
        self._own = Roster(agent, OWN_PARTS)
        self._recorder = TurnRecorder(self.feed, agent.name, step, self._own.handoffs())
        self._said: list[Said] = []
        self._summary: ToolCallSummaryMessage | None = None
        self._calls_before = self.live.meter.total().calls
        self._was_cut = self._replies_with_output = False

    async def take(self, stream: Stream) -> Stream:
        """The items of the agent's `stream`, of which the last is its `Response`."""
        live, step, response, has_begun = self.live, self.step, None, False
        if step.is_whole:
            for item in self._as_before():
                yield item
            return
        try:
            step.is_cut = False
            if not step.was_announced:
                step.was_announced = live.verdict is None
                self.feed.before_turn(self.agent.name)
            if live.halted():
                raise Halt
            has_begun = True
            with live.stopwatch.paused() if isinstance(self.agent, UserProxyAgent) else nullcontext():
                async with aclosing(relay(self._from_its_start(stream), self, self._check)) as items:
                    async for item in items:
                        self._hear(item)
                        if isinstance(item, Response):
                            response = item
                            continue
                        yield item
                        if self.announces_calls and self._recorder.waiting and not self.tools:
                            await self._ask_about(self._recorder.waiting)
                            self.start_tools()
        except BaseException as error:
            answer = await self._break_off(has_replied=response is not None)
            # A failure of ours is raised when the run is over, as itself: AgentChat would flatten it to text.
            if not (isinstance(error, Halt) or live.keeps(error)):
                raise
            if response is None:
                *events, response = self._last_words(answer, has_begun)
                for event in events:
                    yield event
        if isinstance(response, Response):
            self._finish(response)
            yield response

    def before_call(self, messages: Sequence[LLMMessage]) -> None:
        if not self.announces_calls:
            self._recorder.overhear_request(messages)
            if not self._recorder.waiting:
                self._end_tools()

    async def after_call(self, result: CreateResult, cut_short: bool) -> None:
        self._was_cut = cut_short
        if not self.announces_calls and not isinstance(result.content, str):
            self._end_tools()
            self._recorder.overhear_reply(result, cut_short)
            self._check_can_refuse(result.content)
            await self.feed.approvals.a_halt_if_paused()
            self.start_tools()
            if not self._own.all(AssistantAgent):
                self.runs_a_tool_itself()

    def runs_a_tool_itself(self) -> None:
        self.step.obstacle = f"{self.agent.name} was stopped in a turn in which its own code ran a tool"

    def before_code(self) -> str:
        """Return the author of the code that the agent is about to run. Raises `Halt` if it must not run."""
        self._recorder.permit_calls()
        last = self.live.last
        return last.speaker if last and last.calls and self.feed.owners else self.agent.name

    def after_code(self, result: CodeResult) -> None:
        self._end_tools()
        if only_runs_code(self.agent):
            self._recorder.note(CodeExecutionEvent(retry_attempt=0, result=result, source=self.agent.name))
            self._replies_with_output = True

    def start_tools(self) -> None:
        self._recorder.permit_calls()
        self.tools = Deadline(self.live, "tool")

    async def _from_its_start(self, stream: Stream) -> Stream:
        """A turn that is taken again begins with the agent as it was the first time."""
        if self.step.before is None:
            self.step.before = await self._own.save(self.step)
        else:
            await self._own.load(self.step.before)
        async with aclosing(stream):
            async for item in stream:
                yield item

    def _check(self) -> None:
        live = self.live
        if self.tools and waits_for_tools(live) and not live.was_cancelled:
            return
        try:
            self.tools.check() if self.tools else live.check()
        except Halt:
            live.abandon_work()  # A tool may have a team of its own at work.
            raise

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
                    self._sum_up(item.content)
                self._note(item)

    def _note(self, said: Said) -> None:
        live, usage = self.live, said.models_usage
        is_unseen = not self.step.steps and live.meter.total().calls == self._calls_before
        if usage and usage.completion_tokens and is_unseen and live.limits.is_metered:
            with live.keeping_errors():
                raise WiringError(
                    f"{self.agent.name} called a model that the budget cannot see; call it by a ChatCompletionClient"
                )
        self._recorder.note(said, self._was_cut)

    async def _ask_about(self, batch: list[FunctionCall]) -> None:
        self._recorder.permit_calls()
        if not self.feed.approvals:
            return
        saved = (step for step in self.step.saved if isinstance(step, ToolStep))
        begun = {step.key for step in saved if step.has_begun or step.is_whole}
        calls = [Call(call.name, call.arguments, call.id, speaker=self.agent.name) for call in batch]
        if calls := [call for call in calls if key_of(call.name, call.id, call.arguments) not in begun]:
            await self.feed.approvals.a_ask_about([*calls, *self._code_in(calls)])

    def _code_in(self, calls: list[Call]) -> Iterator[Call]:
        """The code that calls of AgentChat's own code tool will run. Any other route is met at the executor."""
        tools: list[BaseTool[Any, Any]] = Roster(self.agent).all(BaseTool)
        names = {tool.name for tool in tools if type(tool).__name__ == "PythonCodeExecutionTool"}
        for call in (call for call in calls if call.name in names):
            with suppress(ValueError, LookupError, TypeError):
                if isinstance(code := json.loads(call.arguments)["code"], str):
                    yield Call(CODE, code, call.id, is_code=True, speaker=call.speaker)

    def _check_can_refuse(self, batch: list[FunctionCall]) -> None:
        """An agent of the user's own class may run a call with a plain function, where the guard cannot step in."""
        for name in (call.name for call in batch if self.feed.approvals.covers(Call(call.name, call.arguments))):
            if name not in Roster(self.agent).names(BaseTool):
                with self.live.keeping_errors():
                    raise WiringError(
                        f"{self.agent.name} could run {name} unasked; make it a FunctionTool that it holds"
                    )

    def _end_tools(self) -> None:
        if self.tools:
            self.tools.overran()
        self.tools = None

    def _sum_up(self, results: list[FunctionExecutionResult]) -> None:
        text, calls = "\n".join(result.content for result in results), self._recorder.waiting
        self._summary = ToolCallSummaryMessage(content=text, source=self.agent.name, tool_calls=calls, results=results)

    async def _break_off(self, has_replied: bool) -> str:
        """Answer the agent's open calls, and return the text. Providers refuse a history with an unanswered call."""
        live = self.live
        self.token.cancel()
        if live.halted() and not has_replied:
            self.cut_off()
        answer = (None if live.halted() else self.feed.refusal) or live.why_no_result(self.tools is not None)
        agents: list[AssistantAgent] = [] if live.guard.state.only_watches else self._own.all(AssistantAgent)
        for agent in agents:
            for last in (await agent.model_context.get_messages())[-1:]:
                if isinstance(last, AssistantMessage) and not isinstance(last.content, str):
                    results = FunctionExecutionResultMessage(content=_answered(last.content, answer))
                    await agent.model_context.add_message(results)
        return answer

    def _last_words(self, answer: str, has_begun: bool) -> Iterator[Any]:
        """The last items of a turn that was cut off: those that AgentChat gives for a turn that only ran tools."""
        name = self.agent.name
        if calls := self._recorder.waiting:
            self._sum_up(results := _answered(calls, answer))
            events: list[Said] = [ToolCallExecutionEvent(content=results, source=name)]
            self._recorder.note(events[0])
            if not any(isinstance(said, ToolCallRequestEvent) and said.content == calls for said in self._said):
                events.insert(0, ToolCallRequestEvent(content=calls, source=name))
            self._said += events
            yield from events
        if self._summary:
            reply: BaseChatMessage = self._summary
        elif self.tools or not self.live.halted():  # Code that was interrupted, or refused by a nudge.
            self._recorder.note(reply := TextMessage(content=answer, source=name))
        else:
            raise NoReply if has_begun else Halt
        yield Response(chat_message=reply, inner_messages=self._said)

    def _finish(self, response: Response) -> None:
        step = self.step
        step.said, step.inner_messages = [*self._said, response.chat_message], list(response.inner_messages or ())
        if not step.is_cut:
            step.before = None
            step.finish()
            if isinstance(self.outer, TeamFrame):  # Keep a round's turns in the order in which they ended.
                self.outer.step.steps.sort(key=lambda each: each is step)

    def _as_before(self) -> Iterator[Said | Response]:
        """Repeat the items of a turn that an earlier run finished. The agent's loaded state includes them."""
        for heard in self.step.heard:
            self._recorder.pass_on(heard)
        *events, reply = self.step.said
        yield from events
        yield Response(chat_message=reply, inner_messages=self.step.inner_messages)


async def relay(stream: Stream, frame: Frame, check: Callable[[], None]) -> Stream:
    """The items of `stream`, which is paused while each is dealt with. `check` raises to abandon it.

    One task runs the whole stream, because tracing spans and cancel scopes stay open across its yields.
    """
    loop, wanted = asyncio.get_running_loop(), asyncio.Event()
    slot: asyncio.Future[Any] = loop.create_future()

    async def pump() -> None:
        with Entered(frame):
            async with aclosing(stream):
                async for item in stream:
                    wanted.clear()
                    slot.set_result(item)
                    await wanted.wait()

    task = asyncio.create_task(pump())
    try:
        while True:
            await asyncio.wait([task, slot], timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            if slot.done():
                yield slot.result()
                slot = loop.create_future()
            elif task.done():
                task.result()
                return
            check()
            wanted.set()
    finally:
        cancel_quietly(task)
        if not task.done():
            await asyncio.wait([task], timeout=POLL_SECONDS)


def _answered(calls: Sequence[FunctionCall], answer: str) -> list[FunctionExecutionResult]:
    # Not `is_error`: a replay would take the call for one that ran and failed.
    return [FunctionExecutionResult(content=answer, name=call.name, call_id=call.id, is_error=False) for call in calls]
