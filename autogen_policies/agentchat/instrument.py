"""The wrappers on AgentChat's classes. They stay for good, and pass straight through where nothing is guarded."""

from __future__ import annotations

import functools
import inspect
import weakref
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CacheStore
from autogen_core.code_executor import CodeExecutor
from autogen_core.models import ChatCompletionClient
from autogen_core.tools import BaseTool

from ..meter import wire
from ..runtime import patching
from ..runtime.patching import ClassPatch, Method
from . import internals, model_calls, runs, tools

_wrappers: weakref.WeakSet[Method] = weakref.WeakSet()


def install() -> None:
    """Put the wrappers in place, or back, if another patcher has displaced them."""
    for patch in _patches():
        patch.install()
    wire.install()


@patching.once
def _patches() -> list[ClassPatch]:
    wrap_subclasses(ChatAgent, on_messages=runs.on_messages, on_messages_stream=runs.on_messages_stream)
    wrap_subclasses(BaseTool, run=tools.run_tool, run_stream=tools.stream_tool)
    wrap_subclasses(CodeExecutorAgent, execute_code_block=tools.execute_code)
    wrap_subclasses(CodeExecutor, execute_code_blocks=tools.execute_code)
    wrap_subclasses(ChatCompletionClient, create=model_calls.create, create_stream=model_calls.create_stream)
    wrap_subclasses(CacheStore, set=model_calls.cache_unless_cut)
    return [
        ClassPatch(BaseGroupChat, "run_stream", runs.run_stream),
        ClassPatch(AssistantAgent, internals.EXECUTE_TOOL_CALL, tools.execute_tool_call, lambda _, f: staticmethod(f)),
    ]


def wrap_subclasses(base: Any, **arounds: Method) -> None:
    """Have each named method call `around(original, self, ...)`, in every subclass of `base` that is or will be.

    An override that calls `super()` passes `around` twice.
    """
    own_hook = vars(base).get("__init_subclass__")

    def on_subclass(cls: Any, /, **options: Any) -> None:
        (own_hook.__get__(None, cls) if own_hook else super(base, cls).__init_subclass__)(**options)
        wrap(cls)

    def wrap(cls: Any) -> None:
        for name, around in arounds.items():
            method = inspect.getattr_static(cls, name, None)
            if inspect.isfunction(method) and method not in _wrappers and not hasattr(method, "__isabstractmethod__"):
                setattr(cls, name, _wrapped(method, around))
        for subclass in cls.__subclasses__():
            wrap(subclass)

    base.__init_subclass__ = classmethod(on_subclass)
    wrap(base)


def _wrapped(method: Method, around: Method) -> Method:
    def wrapper(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return around(functools.partial(method, self), self, *args, **kwargs)

    async def a_wrapper(self: object, /, *args: Any, **kwargs: Any) -> Any:
        return await around(functools.partial(method, self), self, *args, **kwargs)

    chosen = functools.wraps(method)(a_wrapper if inspect.iscoroutinefunction(around) else wrapper)
    _wrappers.add(chosen)
    return chosen
