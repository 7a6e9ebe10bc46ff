"""Running a tool or a code block, once approved, under the run's deadline. With none, it stays on its thread."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

from ..core.message import CODE, Call
from ..core.reader import tool_calls
from ..runtime import background
from ..runtime.chat_run import ChatRun
from ..runtime.deadline import Deadline, interrupts_tools, waits_for_tools
from ..runtime.frame import Entered
from ..runtime.scope import Halt
from . import internals
from .chat import ChatFrame
from .internals import Agent

T = TypeVar("T")
ToolResult = tuple[bool, dict[str, Any]]


def execute(original: Callable[..., ToolResult], agent: Agent, func_call: Any, *args: Any, **kwargs: Any) -> ToolResult:
    frame, work = ChatFrame.current(), partial(original, func_call, *args, **kwargs)
    if frame is None:
        return work()
    if frame.live.halted():
        return _result(func_call, frame.live.why_no_result(has_begun=False))
    if frame.chat.approvals and (refusal := frame.chat.approvals.take(_as_call(frame, func_call))):
        return _result(func_call, refusal)
    try:
        return _run(frame.live, work)
    except Halt:
        # A result, not an exception, so that the batch keeps the results that it already has.
        return _result(func_call, frame.live.why_no_result(has_begun=True))


def a_execute(
    original: Callable[..., Coroutine[Any, Any, ToolResult]], agent: Agent, func_call: Any, *args: Any, **kwargs: Any
) -> Awaitable[ToolResult]:
    # Not async itself: AG2 awaits the result on another thread, where the frame is out of reach.
    frame, work = ChatFrame.current(), partial(original, func_call, *args, **kwargs)
    return work() if frame is None else _a_execute(frame, work, agent, func_call)


def execute_code(original: Callable[..., Any], runner: object, code_blocks: Any, *args: Any, **kwargs: Any) -> Any:
    frame = ChatFrame.current()
    if frame is None:
        return original(code_blocks, *args, **kwargs)
    live = frame.live
    if live.halted():
        raise Halt
    if not frame.chat.approvals:
        return _run(live, partial(original, _Blocks(code_blocks, live), *args, **kwargs))
    # The older executor, which is the agent itself, takes (language, code) and returns (exit code, output).
    is_agent, blocks, approvals = internals.is_agent(runner), list(code_blocks), frame.chat.approvals
    calls = frame.chat.asked_by(Call(CODE, block[1] if is_agent else block.code, is_code=True) for block in blocks)
    refusals = [approvals.take(call) for call in calls]
    allowed = [block for block, refusal in zip(blocks, refusals, strict=True) if refusal is None]
    result: Any = _run(live, partial(original, _Blocks(allowed, live), *args, **kwargs)) if allowed else None
    if not any(refusals):
        return result
    exit_code, output = (1, "") if result is None else result if is_agent else (result.exit_code, result.output)
    output = "\n".join(filter(None, [output, *refusals]))
    return (exit_code, output) if is_agent else SimpleNamespace(exit_code=exit_code, output=output)


class _Blocks(list[Any]):
    """Code blocks that give out once the run has stopped, so that an abandoned executor starts no more of them."""

    def __init__(self, blocks: Iterable[Any], live: ChatRun) -> None:
        super().__init__(blocks)
        self._live = live

    def __iter__(self) -> Iterator[Any]:
        for block in super().__iter__():
            if self._live.halted():
                raise Halt
            yield block


async def _a_execute(
    frame: ChatFrame, work: Callable[[], Coroutine[Any, Any, ToolResult]], agent: Agent, func_call: Any
) -> ToolResult:
    live = frame.live
    is_async = inspect.iscoroutinefunction(agent.function_map.get(func_call.get("name")))
    with Entered(frame):
        if frame.chat.approvals and (refusal := await frame.chat.approvals.a_take(_as_call(frame, func_call))):
            return _result(func_call, refusal)
        if is_async or not interrupts_tools(live):
            return await _a_run(live, work, func_call, abandon=is_async and not waits_for_tools(live))
        # On the loop, plain tools run one after another. They must on threads too.
        async with frame.chat.tool_order:
            return await _a_run(live, partial(background.off_loop, lambda: asyncio.run(work())), func_call, True)


async def _a_run(live: ChatRun, work: Callable[[], Awaitable[ToolResult]], func_call: Any, abandon: bool) -> ToolResult:
    if live.halted():
        return _result(func_call, live.why_no_result(has_begun=False))
    deadline = Deadline(live, "tool")
    try:
        result = await (deadline.wait_for(work()) if abandon else work())
    except Halt:
        return _result(func_call, live.why_no_result(has_begun=True))
    deadline.overran()
    return result


def _run(live: ChatRun, work: Callable[[], T]) -> T:
    deadline = Deadline(live, "tool")
    result = deadline.call(work) if interrupts_tools(live) else work()
    deadline.overran()
    return result


def _as_call(frame: ChatFrame, func_call: Mapping[str, Any]) -> Call:
    return frame.chat.asked_by(tool_calls({"function_call": func_call}))[0]


def _result(func_call: Mapping[str, Any], text: str) -> ToolResult:
    return False, {"name": func_call.get("name", ""), "role": "function", "content": text}
