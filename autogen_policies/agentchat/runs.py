"""Where a run begins: at a team's `run_stream`, or at the turn of an agent that is in no team.

Inside a run, either is part of that run. Otherwise it is a run of the team's own guard, or else of the job or the
launcher around it. With none of these, AgentChat is left alone.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing, contextmanager, suppress
from functools import partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent
from autogen_agentchat.base import ChatAgent, Response, TaskResult
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken

from ..core.outcome import error_for
from ..core.stop import stop_for
from ..meter import wire
from ..runtime.background import Deadline, a_refresh
from ..runtime.chat_run import ChatRun
from ..runtime.checkpoint import Checkpoint
from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame, current_scope, guard_here
from ..runtime.scope import Halt
from . import internals, journal, preflight
from .frame import Running, TeamFrame, as_heard, history_of, recall
from .internals import Handlers, Roster
from .journal import Heard, TeamStep, TurnStep, key_of
from .team import GuardCondition, ManagedTeam, messages_of
from .turn import Stream, TeamTurn

ATTACHED = "autogen_policies_guard"
"""The attribute of a team that holds its guard."""

_GRACE_SECONDS = 2

resuming: weakref.WeakKeyDictionary[Any, tuple[Checkpoint, TeamStep]] = weakref.WeakKeyDictionary()
"""What a team's next run is to go on from."""
_running: weakref.WeakSet[Any] = weakref.WeakSet()
_threads: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
"""The thread that each guarded team had in its latest run."""


async def run_stream(unbound: Callable[..., Stream], team: BaseGroupChat, /, **options: Any) -> Stream:
    async with aclosing(_team_run(partial(unbound, team), team, options) or unbound(team, **options)) as stream:
        async for item in stream:
            yield item


async def on_messages_stream(original: Callable[..., Stream], agent: ChatAgent, /, *args: Any, **kwargs: Any) -> Stream:
    async with aclosing(_turn(original, agent, args, kwargs) or original(*args, **kwargs)) as stream:
        async for item in stream:
            yield item


async def on_messages(
    original: Callable[..., Awaitable[Response]], agent: ChatAgent, /, *args: Any, **kwargs: Any
) -> Any:
    async def as_stream(*args: Any, **kwargs: Any) -> Stream:
        response = await original(*args, **kwargs)
        for item in (*(response.inner_messages or ()), response):
            yield item

    reads_its_own_stream = isinstance(agent, AssistantAgent | CodeExecutorAgent | SocietyOfMindAgent)
    if reads_its_own_stream or (stream := _turn(as_stream, agent, args, kwargs)) is None:
        return await original(*args, **kwargs)
    return [item async for item in stream][-1]


def _team_run(original: Callable[..., Stream], team: BaseGroupChat, options: dict[str, Any]) -> Stream | None:
    """The guarded stream of a team's run, or None if nothing guards it."""
    outer = TeamFrame.here()
    guard = vars(team).get(ATTACHED) or (None if outer else guard_here())
    if not (guard or outer):
        return None
    roster, token = Roster(team), options.pop("cancellation_token", None)
    # An outer turn's token is cancelled when the run stops. This team sees that stop by itself, and ends cleanly.
    if outer and any(token is turn.token for turn in outer.outwards(TeamTurn)):
        token = None

    def own_run(step: TeamStep, saved: Checkpoint | None = None) -> Stream:
        # The team is never shown the token: cancelling it leaves calls unanswered and the manager confused.
        shares = any(under_and for each, under_and in internals.conditions(team) if isinstance(each, GuardCondition))
        chat = partial(_team_chat, original, roster, step, options)
        return _conduct(guard, roster, chat, token, shares_decision=shares, resumes=saved)

    saved, step = resuming.pop(team, (None, TeamStep()))
    if saved or outer is None:
        return own_run(step, saved)
    step = outer.step.next_step(TeamStep, _key(outer, team.name, messages_of(options.get("task"))))
    if step.is_whole:
        return _as_before(outer, step)
    if guard and not outer.live.serves(guard):
        return _nested(own_run(step), outer, roster, step)
    stream = ManagedTeam(roster, outer, step, on_messages_stream).run(original, options | {"cancellation_token": token})
    return _nested(stream, outer, roster, step, claims=team)


def _turn(original: Callable[..., Stream], agent: ChatAgent, args: Sequence[Any], kwargs: Any) -> Stream | None:
    """The guarded stream of a turn. None if nothing guards it, or if another agent has handed its own turn on."""
    outer = TeamFrame.here()
    if isinstance(outer, TeamTurn) and (outer.agent is agent or outer.tools is None):
        return None
    token = next((each for each in (*args, *kwargs.values()) if isinstance(each, CancellationToken)), None)
    messages = messages_of(args[0] if args else kwargs.get("messages"))

    def take(frame: TeamFrame) -> Stream:
        turn = TeamTurn(frame, agent, frame.step.next_step(TurnStep, _key(frame, agent.name, messages)))
        if token and outer:
            token.add_callback(turn.token.cancel)
        own_args = [turn.token if token and each is token else each for each in args]
        own_kwargs = {name: turn.token if token and each is token else each for name, each in kwargs.items()}
        return turn.take(original(*own_args, **own_kwargs))

    if outer:
        return take(outer) if outer.seats_participants else _nested(take(outer), outer, Roster(agent))
    guard = guard_here()
    return _conduct(guard, Roster(agent), partial(_lone_chat, take, messages), token) if guard else None


async def _team_chat(
    original: Callable[..., Stream], roster: Roster, step: TeamStep, options: dict[str, Any], frame: TeamFrame
) -> Stream:
    team, live, task = roster.host, frame.live, options.get("task")
    handlers = await Handlers.of(team)
    if step.state is None:
        # A new task begins a new chat, unless the thread was loaded or built while no guard saw it.
        goes_on = task is None or _threads.get(team) is not handlers.thread
        history = history_of(handlers.thread, roster) if goes_on else ()
        step.opening = [*history, *filter(None, map(as_heard, messages_of(task)))]
    _open(live, step.opening, has_task=step.state is None and task is not None)
    frame.feed.approvals.take_up_saved_calls()
    live.bookmark.save_with("agentchat", partial(journal.write, step))
    managed = ManagedTeam(roster, frame, step, on_messages_stream)
    try:
        async for item in managed.run(original, options):
            yield item
    finally:
        _threads[team] = handlers.thread
    await managed.conclude(item)


async def _lone_chat(take: Callable[[TeamFrame], Stream], messages: Sequence[Any], frame: TeamFrame) -> Stream:
    live, reason = frame.live, "a lone agent cannot be resumed; put it in a RoundRobinGroupChat"
    _open(live, list(filter(None, map(as_heard, messages))), has_task=True)
    live.bookmark.save_with("agentchat", partial(journal.write, TeamStep(obstacle=reason)))
    with suppress(Halt):
        async for item in take(frame):
            yield item
    live.end_chat(lambda: ("ended", stop_for("replied")), planned=("replied",))


async def _nested(
    stream: Stream, outer: TeamFrame, roster: Roster, step: TeamStep | None = None, claims: object = None
) -> Stream:
    """A team or an agent inside a run. Many callers stop reading at the result, so it is held until the end."""
    result, over = None, asyncio.get_running_loop().create_future()
    with _claimed(claims):
        await preflight.check_nested(outer.live, roster)
        outer.running.wait_for(over)
        try:
            async with aclosing(stream):
                async for item in stream:
                    if isinstance(item, TaskResult | Response):
                        result = item
                    else:
                        yield item
        finally:
            over.set_result(None)
            if step and outer.live.halted():
                outer.cut_off()
            elif step and isinstance(result, TaskResult):
                step.finish_with(result)
    if result is not None:
        yield result


async def _as_before(outer: TeamFrame, step: TeamStep) -> Stream:
    """Repeat the messages of a nested team that had finished before the checkpoint."""
    recall(outer.feed_inside(), step.heard)
    for item in (*step.said, TaskResult(messages=step.said, stop_reason=step.stop_reason)):
        yield item


async def _conduct(
    guard: Any, roster: Roster, chat: Callable[[TeamFrame], Stream], token: CancellationToken | None, **options: Any
) -> Stream:
    """Make a run of `chat`, with one outcome however it ends. Its result comes once the outcome is there."""
    host, runs_code, outer = roster.host, bool(roster.all(CodeExecutorAgent)), TeamFrame.here()
    with _claimed(host if isinstance(host, BaseGroupChat) else None):
        live = ChatRun(guard, current_scope(), runs_code=runs_code, **options)
        feed = ChatFeed(live, [live, *(outer.feed_inside().owners if outer else ())], runs_code)
        frame = TeamFrame(live=live, payer="", outer=Frame.current(), running=Running(host), feed=feed, step=TeamStep())
        if token:
            token.add_callback(live.cancel)
        # The chat gets a task of its own, because a cancelled `run_stream` would still run the team to its end.
        items: asyncio.Queue[Any] = asyncio.Queue()
        task = asyncio.create_task(_drive(frame, roster, chat(frame), items))
        task.add_done_callback(lambda _: items.put_nowait(None))
        try:
            while (item := await items.get()) is not None:
                yield item
            result = task.result()
            if live.was_cancelled:
                raise asyncio.CancelledError
        except BaseException as error:
            await _abort(live, task, error)
            raise
        await live.a_close(result)
    live.raise_if_due()
    if result is None:  # A lone agent was stopped before it had anything to say.
        raise error_for(live.outcome)
    yield result


async def _drive(frame: TeamFrame, roster: Roster, chat: Stream, items: asyncio.Queue[Any]) -> Any:
    """Check the wiring, run the chat, and return its result. Its other items go in the queue."""
    live, result = frame.live, None
    try:
        live.begin()
        wire.install()
        with suppress(Halt):  # The chat will stop before its first turn.
            await Deadline(live, "run").wait_for(preflight.check(live, roster))
        await a_refresh(live)
        async for item in chat:
            if isinstance(item, TaskResult | Response):
                result = item
            else:
                items.put_nowait(item)
        return result
    except Exception as error:
        live.fail(error)
        raise
    finally:
        live.abandon_work()
        if frame.running.unfinished:
            await asyncio.wait(frame.running.unfinished, timeout=_GRACE_SECONDS)


async def _abort(live: ChatRun, task: asyncio.Task[Any], error: BaseException) -> None:
    """Bring the chat to rest, so that its team can run again at once, and publish the outcome."""
    try:
        if not task.done() or task.cancelled():
            live.cancel()
            with suppress(Exception):
                await asyncio.shield(task)
    finally:
        if live.verdict is None or isinstance(error, KeyboardInterrupt):
            live.fail(error)
        await live.a_close()


def _open(live: ChatRun, opening: Sequence[Heard], has_task: bool) -> None:
    """Of several messages, the last is the task. The others are history, and can be no one's reply."""
    for heard in opening[:-1] if has_task else opening:
        live.record(heard.raw, heard.is_canned)
    if has_task and opening:
        live.observe(opening[-1].raw, live.reader)
    else:
        live.resume()


@contextmanager
def _claimed(team: object) -> Iterator[None]:
    """AgentChat's own check comes too late: a second run would by then have been mixed up with the first."""
    if team in _running:
        raise ValueError("The team is already running, it cannot run again until it is stopped.")
    _running.update([team] if team else ())
    try:
        yield
    finally:
        _running.difference_update([team] if team else ())


def _key(outer: TeamFrame, name: str, messages: Sequence[Any]) -> str:
    return name if outer.seats_participants else key_of(name, *(getattr(each, "content", "") for each in messages))
