"""Runs a tool or a code block once it is approved. It leaves its caller's thread only if a deadline may end it."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import SimpleNamespace
from typing import Any, TypeVar

from ..core.message import CODE, Call
from ..core.reader import tool_calls
from ..runtime import background
from ..runtime.background import Deadline, interrupts_tools, waits_for_tools
from ..runtime.chat_run import ChatRun
from ..runtime.frame import Entered, Frame
from ..runtime.scope import Halt
from . import internals
from .chat import Chat, ChatFrame
from .internals import Agent
from .place import Work

T = TypeVar("T")
ToolResult = tuple[bool, dict[str, Any]]


def execute(original: Callable[..., ToolResult], agent: Agent, func_call: Any, *args: Any, **kwargs: Any) -> ToolResult:
    frame, run = ChatFrame.current(), partial(original, func_call, *args, **kwargs)
    if frame is None:
        return run()
    live, chat, calls = frame.live, frame.chat, tool_calls({"function_call": func_call})
    if chat.approvals and (refusal := chat.approvals.take(chat.asked_by(calls)[0])):
        return _result(func_call, refusal)
    if known := _result_without_running(chat, func_call):
        return known
    # A stop gives a result, not an exception, so that the batch keeps the results that it already has.
    with suppress(Halt), chat.journal.doing(frame, calls) as work:
        return _noted(work, _run(live, run))
    return _result(func_call, live.why_no_result(has_begun=True))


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
    # The older executor, which is the agent itself, takes (language, code) and returns (exit code, output).
    is_agent, given, journal = internals.is_agent(runner), list(code_blocks), frame.chat.journal
    calls = [Call(CODE, block[1] if is_agent else block.code, is_code=True) for block in given]
    refusals = _refusals_of_code(frame, calls)
    left = [(block, call) for block, call, refusal in zip(given, calls, refusals, strict=True) if not refusal]
    exit_code, output = int(bool(given) and not left), ""
    # Blocks that ran before the stop which this run goes on from give their saved output.
    while not exit_code and (done := journal.recall([call for _, call in left])):
        exit_code, output, left = done.exit_code, output + done.content, left[len(done.calls) :]
    if not exit_code and (left or not given):
        blocks = _Blocks((block for block, _ in left), frame.live)
        with journal.doing(frame, [call for _, call in left]) as work:
            result = _run(frame.live, partial(original, blocks, *args, **kwargs))
            work.exit_code, work.content = result if is_agent else (result.exit_code, result.output)
            work.calls = work.calls[: blocks.cut_at]
        if blocks.cut_at is not None:
            raise Halt
        if len(left) == len(given):
            return result
        exit_code, output = work.exit_code, output + work.content
    output = "\n".join(filter(None, [output, *refusals]))
    return (exit_code, output) if is_agent else SimpleNamespace(exit_code=exit_code, output=output)


def run_code(original: Callable[..., Any], agent: Agent, code: str, *args: Any, **kwargs: Any) -> Any:
    """For code that a reply function finds where a guard sees none. `execute_code` has checked its own blocks."""
    frame, work = ChatFrame.current(), Frame.current()
    if frame is not None and not (isinstance(work, Work) and work.calls[0].is_code):
        [refusal] = _refusals_of_code(frame, [Call(CODE, code, is_code=True)])
        if refusal:
            return 1, refusal, None
    return original(code, *args, **kwargs)


def _refusals_of_code(frame: ChatFrame, calls: list[Call]) -> list[str | None]:
    chat, live = frame.chat, frame.live
    refusals = [chat.approvals.take(call) if chat.approvals else None for call in chat.asked_by(calls)]
    if live.halted():
        if live.bookmark.pending and (caller := Frame.current()):
            caller.hosts_a_chat = True  # A tool that runs code must run again, for the approval to have any effect.
        raise Halt
    return refusals


class _Blocks(list[Any]):
    """Code blocks that give out once the run has stopped, so that an abandoned executor starts no more of them."""

    def __init__(self, blocks: Iterable[Any], live: ChatRun) -> None:
        super().__init__(blocks)
        self.cut_at: int | None = None
        self._live = live

    def __iter__(self) -> Iterator[Any]:
        for position, block in enumerate(super().__iter__()):
            if position and self._live.halted():
                self.cut_at = position
                return
            yield block


async def _a_execute(
    frame: ChatFrame, run: Callable[[], Coroutine[Any, Any, ToolResult]], agent: Agent, func_call: Any
) -> ToolResult:
    live, chat, calls = frame.live, frame.chat, tool_calls({"function_call": func_call})
    is_async = inspect.iscoroutinefunction(agent.function_map.get(func_call.get("name")))
    with Entered(frame):
        if chat.approvals and (refusal := await chat.approvals.a_take(chat.asked_by(calls)[0])):
            return _result(func_call, refusal)
        if is_async or not interrupts_tools(live):
            return await _a_run(frame, run, func_call, abandon=is_async and not waits_for_tools(live))
        # On the loop, plain tools run one after another. They must on threads too.
        async with chat.tool_order:
            return await _a_run(frame, partial(background.off_loop, lambda: asyncio.run(run())), func_call, True)


async def _a_run(
    frame: ChatFrame, run: Callable[[], Awaitable[ToolResult]], func_call: Any, abandon: bool
) -> ToolResult:
    live, journal, calls = frame.live, frame.chat.journal, tool_calls({"function_call": func_call})
    if known := _result_without_running(frame.chat, func_call):
        return known
    deadline = Deadline(live, "tool")
    with suppress(Halt), journal.doing(frame, calls) as work:
        result = await (deadline.wait_for(run()) if abandon else run())
        deadline.overran()
        return _noted(work, result)
    return _result(func_call, live.why_no_result(has_begun=True))


def _run(live: ChatRun, work: Callable[[], T]) -> T:
    deadline = Deadline(live, "tool")
    result = deadline.call(work) if interrupts_tools(live) else work()
    deadline.overran()
    return result


def _result_without_running(chat: Chat, func_call: Any) -> ToolResult | None:
    """If the run has stopped, or if this call already ran in the turn that a resumed run is taking again."""
    if chat.live.halted():
        return _result(func_call, chat.live.why_no_result(has_begun=False))
    done = chat.journal.recall(tool_calls({"function_call": func_call}))
    return _result(func_call, done.content, succeeded=not done.exit_code) if done else None


def _noted(work: Work, result: ToolResult) -> ToolResult:
    work.exit_code, work.content = int(not result[0]), result[1].get("content")
    return result


def _result(func_call: Mapping[str, Any], content: object, succeeded: bool = False) -> ToolResult:
    return succeeded, {"name": func_call.get("name", ""), "role": "function", "content": content}
