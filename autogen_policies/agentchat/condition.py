"""`guard.condition`."""

from __future__ import annotations

from collections.abc import Sequence

from autogen_agentchat.base import TerminationCondition
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage, StopMessage
from autogen_core import MessageHandlerContext

from ..core.errors import WiringError
from . import frame as frames
from .session import Session


class GuardCondition(TerminationCondition):
    """Tells the team's manager of the verdict. It keeps no state, so any number of teams can share it."""

    def __init__(self, guard: object) -> None:
        self._guard = guard

    @property
    def terminated(self) -> bool:
        # A manager asks this first, which is before any model call even where it shows the condition no task.
        return _is_inside_a_team() and (session := self._own_run()) is not None and session.has_told_team

    async def __call__(self, messages: Sequence[BaseAgentEvent | BaseChatMessage]) -> StopMessage | None:
        session = self._session()
        is_own = self._own_run() is not None
        if not session.halted() and not (is_own and session.held):
            return None
        session.has_told_team |= is_own
        return StopMessage(content=session.stop_reason(), source="TeamGuard")

    async def reset(self) -> None:
        """Nothing to forget: each run has a state of its own."""

    def _own_run(self) -> Session | None:
        """None in a team that is nested in the guarded one."""
        session, frame = self._session(), frames.current()
        return session if frame and frame.manages is session.team else None

    def _session(self) -> Session:
        frame = frames.current()
        for session, _ in frame.seats if frame else ():
            if session.guard is self._guard:
                return session
        raise WiringError(
            "guard.condition cannot see by itself where a run begins and ends; call guard.attach(team) before team.run"
        )


def _is_inside_a_team() -> bool:
    try:
        MessageHandlerContext.agent_id()
    except RuntimeError:
        return False
    return True
