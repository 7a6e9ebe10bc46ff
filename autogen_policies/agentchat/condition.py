"""`guard.condition`."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage, StopMessage
from autogen_core import MessageHandlerContext

from ..core.errors import WiringError
from ..runtime.chat_run import ChatRun
from .frame import TeamFrame


class GuardCondition(TerminationCondition):
    """Tells the team's manager of the verdict. Its state is by run, so any number of teams can share it."""

    def __init__(self, guard: object) -> None:
        self._guard = guard
        self._told: weakref.WeakSet[ChatRun] = weakref.WeakSet()

    @property
    def terminated(self) -> bool:
        if not _is_inside_a_team():
            return False
        # A manager asks this first, which is before any model call even where it shows the condition no task.
        live, is_own_team = self._run()
        return is_own_team and live in self._told

    async def __call__(self, messages: Sequence[BaseAgentEvent | BaseChatMessage]) -> StopMessage | None:
        live, is_own_team = self._run()
        if not live.halted() and not (is_own_team and live.held_verdict):
            return None
        if is_own_team:
            self._told.add(live)
        return StopMessage(content=stop_reason(live), source="TeamGuard")

    async def reset(self) -> None:
        """Nothing to forget: each run has a state of its own."""

    def _run(self) -> tuple[ChatRun, bool]:
        """The guard's run, and whether the team that asks is the guarded one and not one nested in it."""
        asker = TeamFrame.current()
        for frame in asker.outwards(TeamFrame) if asker else ():
            if asker and frame.live.guard is self._guard:
                return frame.live, asker.manages is frame.running.team
        raise WiringError(
            "guard.condition cannot see by itself where a run begins and ends; call guard.attach(team) before team.run"
        )


def stop_reason(live: ChatRun) -> str:
    """Our words for `TaskResult.stop_reason`; empty until there is a verdict."""
    verdict = live.verdict or live.held_verdict
    return f"{verdict.status}: {verdict.reason}" if verdict else ""


def _is_inside_a_team() -> bool:
    try:
        MessageHandlerContext.agent_id()
    except RuntimeError:
        return False
    return True
