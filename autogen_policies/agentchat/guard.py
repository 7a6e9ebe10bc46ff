"""`TeamGuard`: a policy, wired into an AgentChat team."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.teams import BaseGroupChat
from autogen_core.models import ChatCompletionClient

from ..core.errors import WiringError
from ..core.event import Listener
from ..core.judge import Judge
from ..core.outcome import Outcome
from ..core.policy import Policy
from ..core.usage import LiveMeter
from ..meter import wire
from ..meter.prices import Prices
from ..runtime.base import BaseGuard
from ..runtime.frame import current_scope
from ..runtime.job import Job
from ..wording.answer import Progress
from . import internals
from .client import GuardedClient, guards_with_clients
from .condition import GuardCondition
from .run_stream import GuardedRunStream


class TeamGuard(BaseGuard):
    """Ends the runs of AgentChat teams by `policy`, and says why in `outcome`.

    Wrap each model client in `client(...)`, pass `condition` as `termination_condition`, and `attach` the team.
    The options are those of `Guard`, except `wrap_up`.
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
        wire.install()

    @property
    def condition(self) -> TerminationCondition:
        """For `termination_condition=`, alone or joined to AgentChat's own. The team must be attached too."""
        return self._condition

    def client(self, client: ChatCompletionClient) -> ChatCompletionClient:
        """`client`, with its calls metered and capped, and those of its tool calls that loop refused."""
        if not isinstance(client, ChatCompletionClient):
            raise TypeError(f"client takes a ChatCompletionClient, not {type(client).__name__}")
        guards_with_clients.add(self)
        return GuardedClient(client, self._check_call_outside_a_run)

    def attach(self, team: BaseGroupChat) -> TeamGuard:
        """Guard each `run` and `run_stream` of `team`. Its own conditions and `max_turns` still apply."""
        if not isinstance(team, BaseGroupChat):
            raise TypeError(
                f"attach takes an AgentChat team, not {type(team).__name__}; put a lone agent in a "
                "RoundRobinGroupChat([agent]), and use Guard for classic AutoGen"
            )
        internals.require(team, *internals.TEAM_STATE)
        for condition, _ in internals.conditions(team):
            if isinstance(condition, BaseGuard | Policy):
                raise WiringError(f"termination_condition is {condition!r}; pass guard.condition")
        with self.state.lock:
            attached = vars(team).get("run_stream")
            if not isinstance(attached, GuardedRunStream):
                vars(team)["run_stream"] = GuardedRunStream(self, self._condition, team)
                self.state.wired.add(team)
            elif attached.guard is not self:
                raise WiringError(f"this team has a guard, {attached.guard!r}; detach it, or join the policies with |")
        return self

    def job(self) -> Job:
        """A block in which `Budget`, `Timeout(seconds)` and `stop` cover all the runs of attached teams together."""
        return Job(self)

    def detach(self) -> None:
        """Undo every `attach`."""
        with self.state.lock:
            for team in list(self.state.wired):
                attached = vars(team).get("run_stream")
                if isinstance(attached, GuardedRunStream):
                    del vars(team)["run_stream"]
                    vars(team).update({"run_stream": attached.own} if attached.own else {})
            self.state.wired.clear()

    @cached_property
    def _has_a_budget(self) -> bool:
        return Judge(self.policy, progress=Progress(), meter=LiveMeter(), live=False).requirements.metering

    def _check_call_outside_a_run(self) -> None:
        around = current_scope()
        if any(leaf.must_decide for leaf in self.policy.leaves()) or (around and around.limits.gates):
            raise WiringError("Approve cannot hold back a tool outside a run; put the agent in an attached team")
        if self._has_a_budget or (around and around.limits.is_metered):
            raise WiringError(
                "a budget is in force, and this model call is part of no run that it could be charged to; "
                "call guard.attach(team) and run the team, or make the call with the client that you wrapped"
            )
