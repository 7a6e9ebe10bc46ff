"""A run, from `run_stream` to its outcome."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import BaseChatMessage, TextMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken

from ..guarding.base import record_exception
from ..guarding.borrow import borrow
from ..guarding.live_run import Halt
from ..records.importers.agentchat_messages import from_agentchat
from . import frame as frames
from . import internals, model_calls, preflight, steering, turn
from .frame import Frame, Seat
from .relay import unless_abandoned
from .roster import Roster
from .session import Session

if TYPE_CHECKING:
    from .guard import TeamGuard

Stream = AsyncGenerator[Any, None]


class GuardedRunStream:
    """Stands in for an attached team's `run_stream`, on which its `run` is built."""

    def __init__(self, guard: TeamGuard, team: BaseGroupChat) -> None:
        self.guard = guard
        self.own = vars(team).get("run_stream")
        self._team = team
        self._original: Callable[..., Stream] = team.run_stream

    async def __call__(self, **options: Any) -> Stream:
        frame = frames.current()
        if frame and any(seat.session.guard is self.guard for seat in frame.seats):
            stream = self._run_nested(frame.session, **options)
        else:
            stream = self._run(frame.seats_inside() if frame else (), **options)
        async with aclosing(stream):
            async for item in stream:
                yield item

    async def _run_nested(self, session: Session, **options: Any) -> Stream:
        """Part of a run of the same guard, whose roster lacks this team if a function started it."""
        roster = Roster(self._team)
        with session.keeping_errors():
            await preflight.check_clients(session, roster)
        with ExitStack() as loans:
            _lend(roster, loans)
            async with aclosing(steering.run_nested(self._original, self._team, **options)) as stream:
                async for item in stream:
                    yield item

    async def _run(
        self, outer: tuple[Seat, ...], *, cancellation_token: CancellationToken | None = None, **options: Any
    ) -> Stream:
        with steering.claimed(self._team):
            roster = Roster(self._team)
            session = self._session(roster, outer[0].session if outer else None)
            self.guard._begin(session)
            # The team is never shown the token: cancelling it leaves calls unanswered and the manager confused.
            if token := steering.users_token(cancellation_token):
                token.add_callback(session.cancel)
            # A task of its own, because a cancelled `run_stream` runs the team to its end before it lets go.
            items: asyncio.Queue[Any] = asyncio.Queue()
            team = asyncio.create_task(self._drive(roster, (Seat(session, True), *outer), options, items))
            team.add_done_callback(lambda _: items.put_nowait(None))
            try:
                while (item := await items.get()) is not None:
                    yield item
                result = team.result()
                if session.cancelled:
                    raise asyncio.CancelledError
            except BaseException as error:
                await self._abort(session, team, error)
                raise
            # Before the result, at which many callers stop reading.
            self.guard._finish(session, result=result)
        yield result

    def _session(self, roster: Roster, parent: Session | None) -> Session:
        conditions = internals.conditions(self._team)
        return Session(
            self.guard,
            self._team,
            runs_code=any(isinstance(part, CodeExecutorAgent) for part in roster.parts),
            shares_decision=any(under_and for each, under_and in conditions if each is self.guard.condition),
            parent=parent,
        )

    async def _drive(
        self, roster: Roster, seats: tuple[Seat, ...], options: dict[str, Any], items: asyncio.Queue[Any]
    ) -> TaskResult:
        session, result = seats[0].session, TaskResult(messages=[])
        with ExitStack() as loans:
            try:
                with suppress(Halt):  # The team will stop before its first turn.
                    await unless_abandoned(partial(preflight.check, session, roster), Frame(seats, ""))
                _lend(roster, loans)
                _observe_task(session, options.get("task"))
                async with steering.steered(self._team, seats), aclosing(self._original(**options)) as stream:
                    async for item in stream:
                        if isinstance(item, TaskResult):
                            result = item
                        else:
                            items.put_nowait(item)
                result.stop_reason = session.conclude(result.stop_reason or "")
                return result
            except Exception as error:
                session.fail(error)
                raise
            finally:
                await session.wind_down()

    async def _abort(self, session: Session, team: asyncio.Task[TaskResult], error: BaseException) -> None:
        """Bring the team to rest, so that it can run again at once, and publish the outcome."""
        try:
            if not team.done() or team.cancelled():
                session.cancel()
                with suppress(Exception):
                    await asyncio.shield(team)
        finally:
            if session.run.verdict is None or isinstance(error, KeyboardInterrupt):
                record_exception(session, error)
            self.guard._finish(session, error=error)


def _lend(roster: Roster, loans: ExitStack) -> None:
    for client in roster.clients:
        loans.enter_context(model_calls.guarding(client))
    for agent in roster.turn_takers:
        loans.enter_context(turn.guarding(agent))
    for team in roster.inner_teams:
        if not isinstance(team.run_stream, GuardedRunStream):
            loans.enter_context(borrow(team, "run_stream", steering.run_nested))


def _observe_task(session: Session, task: object) -> None:
    """Of several messages, the last is the task. The others are history, and can be no one's reply."""
    given = [TextMessage(content=task, source="user")] if isinstance(task, str) else task
    messages = [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, BaseChatMessage)]
    raws = [raw for message in messages if (raw := from_agentchat(message.dump()))]
    for raw in raws[:-1]:
        session.run.record(raw)
    for raw in raws[-1:]:
        session.observe(raw, guarded=True)
