"""A run, from `run_stream` to its outcome."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import ExitStack, aclosing, suppress
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import BaseChatMessage, TextMessage
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken

from ..core.outcome import Status
from ..core.stop import Stop
from ..core.text import shorten
from ..meter import wire
from ..records.importers.agentchat_messages import from_agentchat
from ..runtime.base import BaseGuard
from ..runtime.chat_run import ChatRun
from ..runtime.deadline import Deadline, a_refresh
from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame, current_scope
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals, manager_hooks, model_calls, preflight, tools, turn
from .condition import stop_reason
from .frame import RunningTeam, TeamFrame
from .roster import Roster

Stream = AsyncGenerator[Any, None]

_GRACE_SECONDS = 2
_TURN_CAPS = ("Maximum number of turns", "Max rounds reached")


class GuardedRunStream:
    """Stands in for an attached team's `run_stream`, on which its `run` is built."""

    def __init__(self, guard: BaseGuard, condition: object, team: BaseGroupChat) -> None:
        self.guard = guard
        self.own = vars(team).get("run_stream")
        self._condition = condition
        self._team = team
        self._original: Callable[..., Stream] = team.run_stream

    async def __call__(self, **options: Any) -> Stream:
        frame = TeamFrame.current()
        is_nested = frame is not None and frame.live.serves(self.guard)
        stream = self._run_nested(frame.live, **options) if frame and is_nested else self._run(frame, **options)
        async with aclosing(stream):
            async for item in stream:
                yield item

    async def _run_nested(self, live: ChatRun, **options: Any) -> Stream:
        """Part of a run of the same guard, whose roster lacks this team if a function started it."""
        roster = Roster(self._team)
        with live.keeping_errors():
            await preflight.check_clients(live, roster)
        with _guarding(live, roster):
            async with aclosing(manager_hooks.run_nested(self._original, self._team, **options)) as stream:
                async for item in stream:
                    yield item

    async def _run(
        self, outer: TeamFrame | None, *, cancellation_token: CancellationToken | None = None, **options: Any
    ) -> Stream:
        with manager_hooks.claimed(self._team):
            roster = Roster(self._team)
            frame = self._frame(roster, outer)
            live = frame.live
            # The team is never shown the token: cancelling it leaves calls unanswered and the manager confused.
            if token := manager_hooks.users_token(cancellation_token):
                token.add_callback(live.cancel)
            # A task of its own, because a cancelled `run_stream` runs the team to its end before it lets go.
            items: asyncio.Queue[Any] = asyncio.Queue()
            team = asyncio.create_task(self._drive(roster, frame, options, items))
            team.add_done_callback(lambda _: items.put_nowait(None))
            try:
                while (item := await items.get()) is not None:
                    yield item
                result = team.result()
                if live.was_cancelled:
                    raise asyncio.CancelledError
            except BaseException as error:
                await _abort(live, team, error)
                raise
            # Before the result, at which many callers stop reading.
            await live.a_close(result)
            live.raise_if_due()
        yield result

    def _frame(self, roster: Roster, outer: TeamFrame | None) -> TeamFrame:
        runs_code = any(isinstance(part, CodeExecutorAgent) for part in roster.parts)
        shares = any(under_and for each, under_and in internals.conditions(self._team) if each is self._condition)
        around = Frame.current()
        live = ChatRun(self.guard, current_scope(), runs_code=runs_code, shares_decision=shares)
        feed = ChatFeed(live, [live, *(outer.feed_inside().owners if outer else ())], runs_code)
        return TeamFrame(live=live, payer="", outer=around, running=RunningTeam(self._team), feed=feed)

    async def _drive(
        self, roster: Roster, frame: TeamFrame, options: dict[str, Any], items: asyncio.Queue[Any]
    ) -> TaskResult:
        live, result = frame.live, TaskResult(messages=[])
        with ExitStack() as patches:
            try:
                live.begin()
                wire.install()
                with suppress(Halt):  # The team will stop before its first turn.
                    await Deadline(live, "run").wait_for(preflight.check(live, self._team, roster))
                await a_refresh(live)
                patches.enter_context(_guarding(live, roster))
                _observe_task(live, options.get("task"))
                async with manager_hooks.hooked(self._team, frame), aclosing(self._original(**options)) as stream:
                    async for item in stream:
                        if isinstance(item, TaskResult):
                            result = item
                        else:
                            items.put_nowait(item)
                result.stop_reason = _conclude(live, result.stop_reason or "")
                return result
            except Exception as error:
                live.fail(error)
                raise
            finally:
                live.abandon_work()
                if frame.running.unfinished:
                    await asyncio.wait(frame.running.unfinished, timeout=_GRACE_SECONDS)


def _conclude(live: ChatRun, team_said: str) -> str:
    """The team has stopped, for the reason `team_said`. Fix the verdict, and return the stop reason."""

    def natural_ending() -> tuple[Status, Stop]:
        if team_said.startswith(_TURN_CAPS):
            return "fuse", Stop("autogen_max_turns", "the team reached its max_turns")
        return "ended", Stop("own_condition", f"the team stopped by itself: {shorten(team_said, 200)}")

    if stop_reason(live) in team_said:
        live.agree()
    by_itself = live.end_chat(natural_ending, planned=("own_condition",))
    return team_said if by_itself or stop_reason(live) in team_said else stop_reason(live)


async def _abort(live: ChatRun, team: asyncio.Task[TaskResult], error: BaseException) -> None:
    """Bring the team to rest, so that it can run again at once, and publish the outcome."""
    try:
        if not team.done() or team.cancelled():
            live.cancel()
            with suppress(Exception):
                await asyncio.shield(team)
    finally:
        if live.verdict is None or isinstance(error, KeyboardInterrupt):
            live.fail(error)
        await live.a_close()


def _guarding(live: ChatRun, roster: Roster) -> ExitStack:
    patches = tools.gated(roster) if live.limits.gates or live.limits.shared else ExitStack()
    for client in roster.clients:
        patches.enter_context(model_calls.guarding(client))
    for agent in roster.turn_takers:
        patches.enter_context(Patched(agent, "on_messages_stream", turn.on_messages_stream))
        patches.enter_context(Patched(agent, "execute_code_block", turn.execute_code))
    for team in roster.inner_teams:
        if not isinstance(team.run_stream, GuardedRunStream):
            patches.enter_context(Patched(team, "run_stream", manager_hooks.run_nested))
    return patches


def _observe_task(live: ChatRun, task: object) -> None:
    """Of several messages, the last is the task. The others are history, and can be no one's reply."""
    given = [TextMessage(content=task, source="user")] if isinstance(task, str) else task
    messages = [each for each in (given if isinstance(given, list) else [given]) if isinstance(each, BaseChatMessage)]
    raws = [raw for message in messages if (raw := from_agentchat(message.dump()))]
    for raw in raws[:-1]:
        live.record(raw)
    for raw in raws[-1:]:
        live.observe(raw, live.reader)
