"""How a guard is wired into AgentChat: `TeamGuard`, and the wrappers on AgentChat's classes.

The wrappers stay for good, and pass straight through where nothing is guarded.
"""

from __future__ import annotations

import functools
import inspect
import os
import weakref
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.base import ChatAgent, TaskResult, TerminationCondition
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CacheStore
from autogen_core.code_executor import CodeExecutor
from autogen_core.models import ChatCompletionClient, CreateResult, LLMMessage, ModelInfo, RequestUsage
from autogen_core.tools import BaseTool

from ..core.errors import WiringError
from ..core.judge import Judge
from ..core.outcome import Listener, Outcome
from ..core.policy import Policy
from ..core.usage import LiveMeter
from ..meter import wire
from ..meter.prices import Prices
from ..runtime.base import BaseGuard
from ..runtime.checkpoint import Checkpoint
from ..runtime.frame import Frame, current_scope
from ..runtime.job import Job
from ..runtime.patching import ClassPatch, Method, once
from ..wording.progress import Progress
from . import internals, journal, model_calls, runs, tools
from .internals import Roster
from .team import GuardCondition

_wrappers: weakref.WeakSet[Method] = weakref.WeakSet()


class TeamGuard(BaseGuard):
    """Ends the runs of AgentChat teams by `policy`, and says why in `outcome`.

    `attach` a team, or run it inside `job()`. The options are those of `Guard`, except `wrap_up`.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        tags: Mapping[str, Any] | None = None,
        log: str | os.PathLike[str] | None = None,
        log_messages: bool = False,
        on_stop: Callable[[Outcome], object] | None = None,
        raises: bool = False,
        prices: Prices | None = None,
        on_event: Listener | Sequence[Listener] | None = None,
        wrap_up: None = None,
    ) -> None:
        if wrap_up is not None:
            raise TypeError(
                "TeamGuard has no wrap_up=, because a team gives no turn after it has stopped; "
                "after a fuse, read outcome.partial or run an agent on result.messages"
            )
        super().__init__(policy, tags, log, log_messages, on_stop, raises, prices, on_event)
        self._condition = GuardCondition(self)
        install()

    @property
    def condition(self) -> TerminationCondition:
        """For `termination_condition=`, alone or joined to AgentChat's own, of a team that is attached or in a job."""
        return self._condition

    def client(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """`client`, which raises if it is called where this guard's budget or `Approve` cannot hold. It is optional."""
        if not isinstance(client, ChatCompletionClient):
            raise TypeError(f"client takes a ChatCompletionClient, not {type(client).__name__}")
        return GuardedClient(client, self._check_call_outside_a_run)

    def attach(self, team: BaseGroupChat) -> TeamGuard:
        """Guard each `run` and `run_stream` of `team`. Its own conditions and `max_turns` still apply."""
        if not isinstance(team, BaseGroupChat):
            raise TypeError(
                f"attach takes an AgentChat team, not {type(team).__name__}; put a lone agent in a "
                "RoundRobinGroupChat([agent]), and use Guard for classic AutoGen"
            )
        for condition, _ in internals.conditions(team):
            if isinstance(condition, BaseGuard | Policy):
                raise WiringError(f"termination_condition is {condition!r}; pass guard.condition")
        install()
        with self.state.lock:
            if (guard := vars(team).setdefault(runs.ATTACHED, self)) != self:
                raise WiringError(f"this team has a guard, {guard!r}; detach it, or join the policies with |")
            self.state.wired.add(team)
        return self

    def detach(self) -> None:
        """Undo every `attach`."""
        with self.state.lock:
            for team in list(self.state.wired):
                vars(team).pop(runs.ATTACHED, None)
            self.state.wired.clear()

    def job(self) -> Job:
        """A block in which every chat is a run, and `Budget`, `Timeout(seconds)` and `stop` cover them all together."""
        return Job(self)

    async def resume(
        self, checkpoint: Mapping[str, Any], *team: BaseGroupChat, approve: Mapping[str, bool | str] | None = None
    ) -> TaskResult:
        """Go on from `outcome.checkpoint()` in a new run, on a team that is built as before. It is attached.

        `approve` answers the pending calls by their ids. The result has the messages of the whole chat.
        """
        saved = Checkpoint.read(checkpoint, "agentchat", approve)
        if len(team) != 1 or not isinstance(team[0], BaseGroupChat):
            given = ", ".join(type(each).__name__ for each in team) or "nothing"
            raise TypeError(f"resume takes one AgentChat team after the checkpoint, not {given}")
        roster = Roster(team[0])
        step = journal.read(saved.state, roster.as_message)
        roster.check_fits(step.parts)
        for name in sorted(set(step.tools) - roster.names(BaseTool)):
            raise WiringError(f"the checkpoint's team had the tool {name}, which this team lacks; build it as before")
        self.attach(team[0])
        runs.resuming[team[0]] = saved, step
        try:
            return await team[0].run()
        finally:
            runs.resuming.pop(team[0], None)

    a_resume = resume

    @functools.cached_property
    def _has_a_budget(self) -> bool:
        return Judge(self.policy, progress=Progress(), meter=LiveMeter(), live=False).requirements.metering

    def _check_call_outside_a_run(self) -> None:
        if Frame.current():
            return
        around = current_scope()
        if any(leaf.must_decide for leaf in self.policy.leaves()) or (around and around.limits.gates):
            raise WiringError("Approve cannot hold back a tool outside a run; put the agent in an attached team")
        if self._has_a_budget and not (around and any(scope.guard is self for scope in around.chain)):
            raise WiringError(
                "a budget is in force, and this model call is part of no run that it could be charged to; "
                "call guard.attach(team) and run the team, or make the call with the client that you wrapped"
            )


class GuardedClient(ChatCompletionClient):
    """Passes everything on to `client`, once `check` has let the call through."""

    def __init__(self, client: ChatCompletionClient, check: Callable[[], None]) -> None:
        self._inner = client
        self._check = check

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        self._check()
        return await self._inner.create(messages, **options)

    def create_stream(self, messages: Sequence[LLMMessage], **options: Any) -> AsyncGenerator[str | CreateResult, None]:
        self._check()
        return self._inner.create_stream(messages, **options)

    async def close(self) -> None:
        await self._inner.close()

    def actual_usage(self) -> RequestUsage:
        return self._inner.actual_usage()

    def total_usage(self) -> RequestUsage:
        return self._inner.total_usage()

    def count_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._inner.count_tokens(messages, **options)

    def remaining_tokens(self, messages: Sequence[LLMMessage], **options: Any) -> int:
        return self._inner.remaining_tokens(messages, **options)

    @property
    def capabilities(self) -> Any:
        return self._inner.capabilities

    @property
    def model_info(self) -> ModelInfo:
        return self._inner.model_info


def install() -> None:
    """Put the wrappers in place, or back, if another patcher has displaced them."""
    for patch in _patches():
        patch.install()
    wire.install()


@once
def _patches() -> list[ClassPatch]:
    _wrap_subclasses(ChatAgent, on_messages=runs.on_messages, on_messages_stream=runs.on_messages_stream)
    _wrap_subclasses(BaseTool, run=tools.run_tool, run_stream=tools.stream_tool)
    _wrap_subclasses(CodeExecutorAgent, execute_code_block=tools.execute_code)
    _wrap_subclasses(CodeExecutor, execute_code_blocks=tools.execute_code)
    _wrap_subclasses(ChatCompletionClient, create=model_calls.create, create_stream=model_calls.create_stream)
    _wrap_subclasses(CacheStore, set=model_calls.cache_unless_cut)
    return [
        ClassPatch(BaseGroupChat, "run_stream", runs.run_stream),
        ClassPatch(AssistantAgent, internals.EXECUTE_TOOL_CALL, tools.execute_tool_call, lambda _, f: staticmethod(f)),
    ]


def _wrap_subclasses(base: Any, **arounds: Method) -> None:
    """Have each named method call `around(original, self, ...)`, in every present and future subclass of `base`.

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
