"""The last point before a tool or code runs: it needs approval and an unpaused key, and never runs twice."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from autogen_agentchat.messages import ModelClientStreamingChunkEvent
from autogen_core import FunctionCall
from autogen_core.code_executor import CodeBlock, CodeResult
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import BaseTool
from pydantic import BaseModel

from ..core.message import CODE, Call
from ..core.reader import NOT_RUN
from ..runtime.frame import Entered
from ..runtime.scope import Halt
from .frame import TeamFrame
from .journal import ToolStep, key_of
from .turn import Stream, TeamTurn

Run = Callable[..., Awaitable[Any]]


class ToolRun(TeamFrame):
    """The frame of one tool call, or of one batch of code blocks."""

    step: ToolStep

    def __init__(self, outer: TeamFrame, calls: Sequence[Call]) -> None:
        key = key_of(calls[0].name, calls[0].id, *(call.arguments for call in calls))
        step = outer.step.next_step(ToolStep, key)
        super().__init__(
            live=outer.live, payer=outer.payer, outer=outer, running=outer.running, feed=outer.feed, step=step
        )
        self.calls = calls

    def earlier_result(self) -> CodeResult | None:
        """The result that the checkpoint has, if any. Work that was interrupted is not done again."""
        step = self.step
        if step.has_begun and not step.is_whole:
            self.keep(self.live.why_no_result(has_begun=True), int(self.calls[0].is_code))
        return CodeResult(step.exit_code, step.output) if step.is_whole else None

    async def refusals(self) -> list[str | None]:
        """For each call, the text that is its result if it may not run."""
        approvals = self.feed.approvals
        refusals: list[str | None] = [None] * len(self.calls)
        if self.step.has_begun:  # It was approved, and then stopped inside a chat of its own.
            await approvals.a_halt_if_paused()
        elif approvals:
            if len(self.calls) > 1:
                await approvals.a_ask_about(self.calls)
            refusals = [await approvals.a_take(call) for call in self.calls]
        if self.live.halted():
            self.cut_off()
            return [self.live.why_no_result(has_begun=False)] * len(self.calls)
        self.step.is_cut = False
        return refusals

    @contextmanager
    def under_way(self) -> Iterator[None]:
        self.step.has_begun = True
        self._spend_answers()
        try:
            with Entered(self):
                yield
        finally:
            if self.hosts_a_chat and self.live.halted():
                self.cut_off()

    def keep(self, output: str, exit_code: int) -> None:
        if not self.step.is_cut:
            self.step.output, self.step.exit_code = output, exit_code
            self.step.finish()
            self._spend_answers()

    def _spend_answers(self) -> None:
        """The step now says what became of the call, so its saved approval must not cover another like it."""
        self.live.bookmark.moved_on(has_open_calls=True)


class _Tee:
    """Stands in for the queue to which a tool streams its events, and keeps them in its step."""

    def __init__(self, queue: asyncio.Queue[Any], step: ToolStep) -> None:
        self._queue, self._said = queue, step.said
        self._said.clear()

    async def put(self, event: object) -> None:
        if not isinstance(event, ModelClientStreamingChunkEvent):
            self._said.append(event)
        await self._queue.put(event)


async def execute_tool_call(original: Run, /, tool_call: FunctionCall, *args: Any, **kwargs: Any) -> Any:
    """Around an AssistantAgent's running of one call, whichever workbench has the tool."""
    if (frame := TeamFrame.current()) is None:
        return await original(tool_call, *args, **kwargs)

    def result_of(text: str, is_error: bool) -> FunctionExecutionResult:
        return FunctionExecutionResult(content=text, name=tool_call.name, call_id=tool_call.id, is_error=is_error)

    speaker, queue = kwargs.get("agent_name", frame.payer), kwargs.get("stream")
    run = ToolRun(frame, [Call(tool_call.name, tool_call.arguments, tool_call.id, speaker=speaker)])
    if earlier := run.earlier_result():
        for event in run.step.said if queue else ():
            await kwargs["stream"].put(event)
        return tool_call, result_of(earlier.output, bool(earlier.exit_code))
    try:
        if refusal := (await run.refusals())[0]:
            result = result_of(refusal, not refusal.startswith(NOT_RUN))
        else:
            kwargs |= {"stream": _Tee(queue, run.step)} if queue else {}
            with run.under_way():
                _, result = await original(tool_call, *args, **kwargs)
    except Halt:  # AgentChat would wait for ever for this call.
        result = result_of(frame.live.why_no_result(run.step.has_begun), is_error=False)
        if not run.step.has_begun:
            run.cut_off()
    run.keep(result.content, int(bool(result.is_error)))
    return tool_call, result


async def execute_code(original: Run, owner: object, /, code_blocks: list[CodeBlock], *args: Any, **kwargs: Any) -> Any:
    """Around a CodeExecutorAgent's running of code, and around every executor's, however it was reached."""
    frame = TeamFrame.here()
    if frame is None or not code_blocks or (isinstance(frame, ToolRun) and frame.calls[0].is_code):
        return await original(code_blocks, *args, **kwargs)
    turn = frame if isinstance(frame, TeamTurn) and frame.agent is owner else None
    author = turn.before_code() if turn else frame.payer
    run = ToolRun(frame, [Call(CODE, block.code, is_code=True, speaker=author) for block in code_blocks])
    if (result := run.earlier_result()) is None:
        refusals = await run.refusals()
        if turn:
            turn.start_tools()
        result = CodeResult(1, "")
        if allowed := [block for block, refusal in zip(code_blocks, refusals, strict=True) if refusal is None]:
            with run.under_way():
                result = await original(allowed, *args, **kwargs)
        if any(refusals):
            result = replace(result, output="\n".join(filter(None, [result.output, *refusals])))
        run.keep(result.output, result.exit_code)
    if turn:
        turn.after_code(result)
    return result


async def run_tool(original: Run, tool: BaseTool[Any, Any], /, *args: Any, **kwargs: Any) -> Any:
    """Around a tool's own `run`, which an agent of the user's class, or another tool, may call directly."""
    if (run := _direct_run(tool, *args, *kwargs.values())) is None:
        return await original(*args, **kwargs)
    if refusal := await _direct_refusal(run):
        return refusal
    with run.under_way():
        return await original(*args, **kwargs)


async def stream_tool(
    original: Callable[..., Stream], tool: BaseTool[Any, Any], /, *args: Any, **kwargs: Any
) -> Stream:
    run = _direct_run(tool, *args, *kwargs.values())
    if run and (refusal := await _direct_refusal(run)):
        raise PermissionError(refusal)  # A stream may end only in the tool's own type. A workbench shows the text.
    async with aclosing(original(*args, **kwargs)) as items:
        while True:
            with run.under_way() if run else nullcontext():
                item = await anext(items, items)
            if item is items:
                return
            yield item


def _direct_run(tool: BaseTool[Any, Any], *given: object) -> ToolRun | None:
    """None outside a run, and for a call that has been through `execute_tool_call` already."""
    frame = TeamFrame.here()
    if frame is None or (isinstance(frame, ToolRun) and frame.calls[0].name == tool.name):
        return None
    arguments = next((each.model_dump_json(fallback=str) for each in given if isinstance(each, BaseModel)), "{}")
    return ToolRun(frame, [Call(tool.name, arguments, speaker=frame.payer)])


async def _direct_refusal(run: ToolRun) -> str | None:
    """The text that refuses a direct call, if any. Its result may be any object, so it cannot be saved."""
    run.step.has_begun = False
    if (refusal := (await run.refusals())[0]) is None and isinstance(run.outer, TeamTurn):
        run.outer.runs_a_tool_itself()
    return refusal
