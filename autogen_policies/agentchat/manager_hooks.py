"""A team's manager and its containers, for the length of one run: they learn their run, and stop when it must.

A condition cannot do this alone. It is not asked between a selection and a turn, nor in the middle of either.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.messages import StopMessage
from autogen_core import CancellationToken

from ..runtime.chat_run import ChatRun
from ..runtime.deadline import Deadline
from ..runtime.frame import Entered
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals
from .condition import stop_reason
from .frame import TeamFrame
from .recorder import Said, TurnRecorder
from .turn import NoReply, TeamTurn

Handle = Callable[..., Awaitable[Any]]

_running: weakref.WeakSet[Any] = weakref.WeakSet()


@contextmanager
def claimed(team: object) -> Iterator[None]:
    """AgentChat's own check comes too late: a second run would by then have been mixed up with the first."""
    if team in _running:
        raise ValueError("The team is already running, it cannot run again until it is stopped.")
    _running.add(team)
    try:
        yield
    finally:
        _running.discard(team)


@asynccontextmanager
async def hooked(team: Any, outer: TeamFrame) -> AsyncIterator[None]:
    manager, containers = await internals.handlers(team)
    live, running, name = outer.live, outer.running, internals.manager_name(team)
    frame = TeamFrame(live=live, payer=name, outer=outer, running=running, feed=outer.feed_inside())

    async def on_message(frame: TeamFrame, original: Handle, handler: Any, *args: Any, **kwargs: Any) -> Any:
        if task := asyncio.current_task():  # After an error, the runtime does not wait for the other handlers.
            running.wait_for(task)
        # Set here, not inherited: a runtime of the user's was started before the run.
        with Entered(frame):
            try:
                return await original(*args, **kwargs)
            except Halt as halt:
                if isinstance(halt, NoReply) and handler is not manager:
                    internals.inbox(handler).clear()
                await internals.let_stop(team, manager, StopMessage(content=stop_reason(live), source="guard"))
            except Exception as error:
                if team is running.team:  # The caller gets only its text, in a RuntimeError.
                    live.fail(error)
                raise

    with ExitStack() as patches:
        patches.enter_context(Patched(manager, "on_message", partial(on_message, replace(frame, manages=team))))
        patches.enter_context(Patched(manager, "update_message_thread", partial(_update_thread, frame)))
        for step in internals.STEPS:
            patches.enter_context(Patched(manager, step, _choose_speaker))
        for container in containers:
            patches.enter_context(Patched(container, "on_message", partial(on_message, frame)))
        try:
            yield
        finally:
            await internals.forget_run(team, manager)
            if team is running.team:
                _withdraw_refused_code(live, team, containers)


async def run_nested(
    original: Callable[..., AsyncGenerator[Any, None]],
    team: Any,
    *,
    cancellation_token: CancellationToken | None = None,
    **options: Any,
) -> AsyncGenerator[Any, None]:
    """Around `run_stream` of a team inside the guarded one."""
    frame = TeamFrame.current()
    if frame is None:
        async with aclosing(original(cancellation_token=cancellation_token, **options)) as items:
            async for item in items:
                yield item
        return
    with claimed(team):
        over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        frame.running.wait_for(over)
        try:
            stream = original(cancellation_token=users_token(cancellation_token), **options)
            async with hooked(team, frame), aclosing(stream):
                async for item in stream:
                    yield item
        finally:
            over.set_result(None)


def users_token(token: CancellationToken | None) -> CancellationToken | None:
    """Not the token of the turn around: it is cancelled when the run stops, which this team will see by itself."""
    turn = TeamTurn.in_progress()
    return None if turn and token is turn.token else token


async def _choose_speaker(original: Handle, manager: object, *args: Any, **kwargs: Any) -> None:
    frame = TeamFrame.current()
    assert frame is not None
    if frame.live.halted():
        raise Halt
    # A selector function may hang as a model may.
    await Deadline(frame.live, "run").wait_for(original(*args, **kwargs))


async def _update_thread(frame: TeamFrame, original: Handle, manager: object, messages: Sequence[Said]) -> None:
    """MagenticOne's manager speaks too."""
    for message in messages:
        if message.source == frame.payer:
            TurnRecorder(frame.feed, frame.payer).note(message)
    await original(messages)


def _withdraw_refused_code(live: ChatRun, team: Any, containers: Sequence[Any]) -> None:
    """An executor runs all the code that it has been sent since its last turn, in whichever run its next one is."""
    if (
        live.verdict
        and live.verdict.status != "success"
        and live.last
        and any(call.is_code for call in live.last.calls)
    ):
        for agent, container in zip(internals.participants(team), containers, strict=True):
            if isinstance(agent, CodeExecutorAgent) and not internals.has_model(agent):
                inbox = internals.inbox(container)
                inbox[:] = [message for message in inbox if message.to_text() != live.last.text]
