"""A team's manager and its containers, for the length of one run: they learn their run, and stop when it must.

A condition cannot do this alone. It is not asked between a selection and a turn, nor in the middle of either.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from autogen_agentchat.agents import CodeExecutorAgent
from autogen_agentchat.messages import StopMessage
from autogen_core import CancellationToken

from ..guarding.borrow import borrow
from ..guarding.live_run import Halt
from . import frame as frames
from . import internals
from .frame import Frame, Seat
from .minutes import Minutes, Said
from .relay import unless_abandoned
from .turn import NoReply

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
async def steered(team: Any, seats: tuple[Seat, ...]) -> AsyncIterator[None]:
    manager, containers = await internals.handlers(team)
    frame = Frame(seats, internals.manager_name(team))
    session = frame.session

    async def on_message(frame: Frame, original: Handle, handler: Any, *args: Any, **kwargs: Any) -> Any:
        if task := asyncio.current_task():  # After an error, the runtime does not wait for the other handlers.
            session.awaiting(task)
        # Set here, not inherited: a runtime of the user's was started before the run.
        with frames.entered(frame):
            try:
                return await original(*args, **kwargs)
            except Halt as halt:
                if isinstance(halt, NoReply) and handler is not manager:
                    internals.inbox(handler).clear()
                await internals.let_stop(team, manager, StopMessage(content=session.stop_reason(), source="guard"))
            except Exception as error:
                if team is session.team:  # The caller gets only its text, in a RuntimeError.
                    session.fail(error)
                raise

    with ExitStack() as loans:
        loans.enter_context(borrow(manager, "on_message", partial(on_message, Frame(seats, frame.payer, team))))
        loans.enter_context(borrow(manager, "update_message_thread", partial(_update_thread, frame)))
        for step in internals.STEPS:
            loans.enter_context(borrow(manager, step, _choose_speaker))
        for container in containers:
            loans.enter_context(borrow(container, "on_message", partial(on_message, frame)))
        try:
            yield
        finally:
            await internals.forget_run(team, manager)
            if team is session.team:
                _withdraw_refused_code(frame, containers)


async def run_nested(
    original: Callable[..., AsyncGenerator[Any, None]],
    team: Any,
    *,
    cancellation_token: CancellationToken | None = None,
    **options: Any,
) -> AsyncGenerator[Any, None]:
    """Around `run_stream` of a team inside the guarded one."""
    frame = frames.current()
    if frame is None:
        async with aclosing(original(cancellation_token=cancellation_token, **options)) as items:
            async for item in items:
                yield item
        return
    with claimed(team):
        over: asyncio.Future[None] = frame.session.awaiting(asyncio.get_running_loop().create_future())
        try:
            stream = original(cancellation_token=users_token(cancellation_token), **options)
            async with steered(team, frame.seats_inside()), aclosing(stream):
                async for item in stream:
                    yield item
        finally:
            over.set_result(None)


def users_token(token: CancellationToken | None) -> CancellationToken | None:
    """Not the token of the turn around: it is cancelled when the run stops, which this team will see by itself."""
    frame = frames.current()
    return None if frame and frame.turn and token is frame.turn.token else token


async def _choose_speaker(original: Handle, manager: object, *args: Any, **kwargs: Any) -> None:
    frame = frames.current()
    assert frame is not None
    if frame.session.halted():
        raise Halt
    # A selector function may hang as a model may.
    await unless_abandoned(partial(original, *args, **kwargs), frame)


async def _update_thread(frame: Frame, original: Handle, manager: object, messages: Sequence[Said]) -> None:
    """MagenticOne's manager speaks too."""
    for message in messages:
        if message.source == frame.payer:
            Minutes(frame.seats, frame.payer).note(message)
    await original(messages)


def _withdraw_refused_code(frame: Frame, containers: Sequence[Any]) -> None:
    """An executor runs all the code that it has been sent since its last turn, in whichever run its next one is."""
    run = frame.session.run
    if run.verdict and run.verdict.status != "success" and run.last and any(call.is_code for call in run.last.calls):
        for agent, container in zip(internals.participants(frame.session.team), containers, strict=True):
            if isinstance(agent, CodeExecutorAgent) and not internals.has_model(agent):
                inbox = internals.inbox(container)
                inbox[:] = [message for message in inbox if message.to_text() != run.last.text]
