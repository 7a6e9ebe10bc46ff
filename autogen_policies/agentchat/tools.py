"""Puts `Approve` in front of AgentChat's tools, at the last point before each one runs."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import ExitStack, aclosing
from contextvars import ContextVar
from functools import partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_core import FunctionCall
from autogen_core.models import FunctionExecutionResult
from autogen_core.tools import BaseTool
from pydantic import BaseModel

from ..core.message import Call
from ..runtime.patching import ClassPatch, Patched
from . import internals
from .frame import TeamFrame
from .roster import Roster
from .turn import execute_code

Run = Callable[..., Awaitable[Any]]

_approved: ContextVar[str | None] = ContextVar("autogen_policies_approved_tool", default=None)


def gated(roster: Roster) -> ExitStack:
    """AgentChat's own agents are gated through their class, even those that a tool builds; others at their tools."""
    internals.require(AssistantAgent, internals.EXECUTE_TOOL_CALL)
    _CALLS.install()
    _CODE.install()
    patches = ExitStack()
    for tool in roster.parts:
        if isinstance(tool, BaseTool):
            patches.enter_context(Patched(tool, "run", _run))
            patches.enter_context(Patched(tool, "run_stream", _run_stream))
    return patches


async def _execute(original: Run, /, tool_call: FunctionCall, *args: Any, **kwargs: Any) -> Any:
    if (frame := TeamFrame.current()) and frame.feed.approvals:
        call = Call(tool_call.name, tool_call.arguments, tool_call.id, speaker=kwargs.get("agent_name"))
        if refusal := await frame.feed.approvals.a_take(call):
            result = FunctionExecutionResult(content=refusal, name=call.name, call_id=tool_call.id, is_error=True)
            return tool_call, result
        _approved.set(call.name)  # Each call has a task, and so a context, of its own.
    return await original(tool_call, *args, **kwargs)


async def _run(original: Run, tool: BaseTool[Any, Any], args: BaseModel, *more: Any, **named: Any) -> Any:
    return await _refusal(tool, args) or await original(args, *more, **named)


async def _run_stream(original: Any, tool: BaseTool[Any, Any], args: BaseModel, *more: Any, **named: Any) -> Any:
    if refusal := await _refusal(tool, args):
        raise PermissionError(refusal)  # A stream may end only in the tool's own type. A workbench shows the text.
    async with aclosing(original(args, *more, **named)) as items:
        async for item in items:
            yield item


async def _refusal(tool: BaseTool[Any, Any], args: BaseModel) -> str | None:
    if (frame := TeamFrame.current()) is None or _approved.get() == tool.name:
        return None
    return await frame.feed.approvals.a_take(Call(tool.name, args.model_dump_json(), speaker=frame.payer))


async def _execute_code(original: Run, agent: CodeExecutorAgent, /, *args: Any, **kwargs: Any) -> Any:
    if "execute_code_block" in vars(agent):  # An agent that takes turns has been asked about already.
        return await original(agent, *args, **kwargs)
    return await execute_code(partial(original, agent), agent, *args, **kwargs)


_CODE = ClassPatch(CodeExecutorAgent, "execute_code_block", _execute_code)
_CALLS = ClassPatch(AssistantAgent, internals.EXECUTE_TOOL_CALL, _execute, lambda _, wrapper: staticmethod(wrapper))
