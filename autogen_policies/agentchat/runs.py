"""Where a run begins: at a team's `run_stream`, or at the turn of an agent that is in no team.

Inside a run, either is part of that run. Otherwise it is a run of the team's own guard, or else of the job or the
launcher around it. With none of these, AgentChat is left alone.
"""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, NoReturn

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent, SocietyOfMindAgent
from autogen_agentchat.base import ChatAgent, Response, TaskResult
from autogen_agentchat.teams import BaseGroupChat
from autogen_core import CancellationToken
from autogen_core.models import ChatCompletionClient

from ..core.errors import WiringError
from ..core.outcome import Status, error_for
from ..core.stop import Stop, stop_for
from ..core.text import shorten
from ..meter import wire
from ..runtime.background import Deadline, a_refresh
from ..runtime.base import BaseGuard
from ..runtime.chat_run import ChatRun
from ..runtime.checkpoint import Checkpoint
from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame, current_scope, guard_here
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals, journal, model_calls, preflight
from .frame import Running, TeamFrame, as_heard, history_of
from .journal import Heard, Step, TeamStep, TurnStep, key_of
from .roster import Roster, speakers_of
from .team import GuardCondition, ManagedTeam, messages_of, stop_reason
from .turn import Stream, TeamTurn

ATTACHED = "autogen_policies_guard"
"""The attribute of a team that holds its guard."""

_GRACE_SECONDS = 2
_TURN_CAPS = ("Maximum number of turns", "Max rounds reached")
_GRAPH_IS_DONE = "Digraph execution is complete"


class Resumption(NamedTuple):
    """A checkpoint that has been found to fit `team`."""

    team: BaseGroupChat
    checkpoint: Checkpoint
    step: TeamStep


resuming: ContextVar[Resumption | None] = ContextVar("autogen_policies_resuming", default=None)
_running: weakref.WeakSet[Any] = weakref.WeakSet()
_threads: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()
"""The thread that each guarded team had in its latest run."""


async def run_stream(unbound: Callable[..., Stream], team: BaseGroupChat, /, **options: Any) -> Stream:
    original, outer, guard = partial(unbound, team), TeamFrame.here(), vars(team).get(ATTACHED)
    saved = each if (each := resuming.get()) and each.team is team else None
    if outer and not saved and (guard is None or outer.live.serves(guard)):
        stream = _result_last(_nested_team(original, team, outer, options))
    elif guard := guard or guard_here():
        stream = _result_last(_guarded_team(original, team, guard, saved, options))
    else:
        stream = original(**options)
    async with aclosing(stream):
        async for item in stream:
            yield item


async def on_messages_stream(original: Callable[..., Stream], agent: ChatAgent, *args: Any, **kwargs: Any) -> Stream:
    async with aclosing(_turn(original, agent, args, kwargs) or original(*args, **kwargs)) as stream:
        async for item in stream:
            yield item


async def on_messages(original: Callable[..., Awaitable[Response]], agent: ChatAgent, *args: Any, **kwargs: Any) -> Any:
    async def as_stream(*args: Any, **kwargs: Any) -> Stream:
        response = await original(*args, **kwargs)
        for item in (*(response.inner_messages or ()), response):
            yield item

    reads_its_own_stream = isinstance(agent, AssistantAgent | CodeExecutorAgent | SocietyOfMindAgent)
    if reads_its_own_stream or (stream := _turn(as_stream, agent, args, kwargs)) is None:
        return await original(*args, **kwargs)
    return [item async for item in stream][-1]


def _turn(original: Callable[..., Stream], agent: ChatAgent, args: Sequence[Any], kwargs: Any) -> Stream | None:
    """None if it is not guarded, or works within the turn of an agent that has handed its messages on."""
    outer, given = TeamFrame.here(), (*args, *kwargs.values())
    if isinstance(outer, TeamTurn) and (outer.agent is agent or outer.tools is None):
        return None
    token = next((each for each in given if isinstance(each, CancellationToken)), None)
    messages = messages_of(args[0] if args else kwargs.get("messages"))

    def take(frame: TeamFrame, token_of_caller: CancellationToken | None) -> Stream:
        turn = TeamTurn(frame, agent, frame.step.next_step(TurnStep, _key(frame, agent.name, messages)))
        if token_of_caller:
            token_of_caller.add_callback(turn.token.cancel)
        own_args = [turn.token if token and each is token else each for each in args]
        own_kwargs = {name: turn.token if token and each is token else each for name, each in kwargs.items()}
        return turn.take(original(*own_args, **own_kwargs))

    if outer:
        stream = take(outer, token)
        return stream if outer.seats_participants else _result_last(_nested_agent(stream, agent, outer))
    guard = guard_here()
    return _lone_agent(take, agent, guard, messages, token) if guard else None


async def _guarded_team(
    original: Callable[..., Stream],
    team: BaseGroupChat,
    guard: BaseGuard,
    saved: Resumption | None,
    options: dict[str, Any],
) -> Stream:
    async def chat() -> Stream:
        manager, _ = await internals.handlers(team)
        if step.state is None:
            step.opening = _opening(roster, internals.thread(manager), options.get("task"))
        _open(live, step.opening, has_task=step.state is None and options.get("task") is not None)
        if saved:
            frame.feed.approvals.take_up_saved_calls()
        live.bookmark.save_with("agentchat", partial(journal.write, step))
        try:
            async for item in ManagedTeam(roster, frame, step).run(original, options):
                yield item
        finally:
            _threads[team] = internals.thread(manager)
        item.stop_reason = _conclude(live, team, step, item)

    with _claimed(team):
        roster, outer = Roster(team), TeamFrame.here()
        step = saved.step if saved else _step_for(team, outer, options) if outer else TeamStep()
        shares = any(under_and for each, under_and in internals.conditions(team) if isinstance(each, GuardCondition))
        frame = _first_frame(guard, roster, shares_decision=shares, resumes=saved.checkpoint if saved else None)
        live = frame.live
        # The team is never shown the token: cancelling it leaves calls unanswered and the manager confused.
        token = _users_token(options.pop("cancellation_token", None))
        async with aclosing(_conduct(frame, roster, chat(), token)) as stream:
            async for item in stream:
                yield item


async def _lone_agent(
    take: Callable[..., Stream], agent: ChatAgent, guard: BaseGuard, messages: Any, token: CancellationToken | None
) -> Stream:
    def no_checkpoint() -> NoReturn:
        raise WiringError(f"a lone agent cannot be resumed; run it as RoundRobinGroupChat([{agent.name}])")

    async def chat() -> Stream:
        _open(live, [heard for message in messages if (heard := as_heard(message))], has_task=True)
        live.bookmark.save_with("agentchat", no_checkpoint)
        with suppress(Halt):
            async for item in take(replace(frame, step=TeamStep()), None):
                yield item
        live.end_chat(lambda: ("ended", stop_for("replied", {})), planned=("replied",))

    roster = Roster(agent)
    frame = _first_frame(guard, roster)
    live = frame.live
    async with aclosing(_conduct(frame, roster, chat(), token)) as stream:
        async for item in stream:
            yield item


async def _nested_team(
    original: Callable[..., Stream], team: BaseGroupChat, outer: TeamFrame, options: dict[str, Any]
) -> Stream:
    options["cancellation_token"] = _users_token(options.get("cancellation_token"))
    with _claimed(team):
        roster = Roster(team)
        stream = ManagedTeam(roster, outer, _step_for(team, outer, options)).run(original, options)
        async with _inside(outer, roster), aclosing(stream):
            async for item in stream:
                yield item


async def _nested_agent(turn: Stream, agent: ChatAgent, outer: TeamFrame) -> Stream:
    async with _inside(outer, Roster(agent)), aclosing(turn):
        async for item in turn:
            yield item


@asynccontextmanager
async def _inside(outer: TeamFrame, roster: Roster) -> AsyncIterator[None]:
    await preflight.check_nested(outer.live, roster)
    over: asyncio.Future[None] = asyncio.get_running_loop().create_future()
    outer.running.wait_for(over)
    try:
        with _guarding(roster):
            yield
    finally:
        over.set_result(None)


def _first_frame(guard: BaseGuard, roster: Roster, **options: Any) -> TeamFrame:
    runs_code, outer = bool(roster.all(CodeExecutorAgent)), TeamFrame.here()
    live = ChatRun(guard, current_scope(), runs_code=runs_code, **options)
    feed = ChatFeed(live, [live, *(outer.feed_inside().owners if outer else ())], runs_code)
    return TeamFrame(live=live, payer="", outer=Frame.current(), running=Running(roster.host), feed=feed, step=Step())


async def _conduct(frame: TeamFrame, roster: Roster, chat: Stream, token: CancellationToken | None) -> Stream:
    """Give `chat` one outcome however it ends. Its result comes once the outcome is there."""
    live = frame.live
    if token:
        token.add_callback(live.cancel)
    # A task of its own, because a cancelled `run_stream` runs the team to its end before it lets go.
    items: asyncio.Queue[Any] = asyncio.Queue()
    task = asyncio.create_task(_drive(frame, roster, chat, items))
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
    live, result = frame.live, None
    with ExitStack() as patches:
        try:
            live.begin()
            wire.install()
            with suppress(Halt):  # The chat will stop before its first turn.
                await Deadline(live, "run").wait_for(preflight.check(live, roster))
            await a_refresh(live)
            patches.enter_context(_guarding(roster))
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


def _opening(roster: Roster, thread: list[Any], task: object) -> list[Heard]:
    """The task, after the history that it goes on from. A new task for a team that has just run begins a new chat."""
    goes_on = task is None or _threads.get(roster.host) is not thread
    return [*history_of(thread if goes_on else (), roster), *filter(None, map(as_heard, messages_of(task)))]


def _open(live: ChatRun, opening: Sequence[Heard], has_task: bool) -> None:
    """Of several messages, the last is the task. The others are history, and can be no one's reply."""
    for heard in opening[:-1] if has_task else opening:
        live.record(heard.raw, heard.is_canned)
    if has_task and opening:
        live.observe(opening[-1].raw, live.reader)
    else:
        live.resume()


def _conclude(live: ChatRun, team: BaseGroupChat, step: TeamStep, result: TaskResult) -> str:
    """The team has stopped. Fix the verdict, and return the stop reason."""
    team_said = result.stop_reason or ""

    def natural_ending() -> tuple[Status, Stop]:
        if team_said.startswith(_TURN_CAPS):
            if step.state is not None:  # A resumed run counts afresh, once it has gone through this round again.
                step.state.manager["current_turn"] = -1
            return "fuse", stop_for("autogen_max_turns", {})
        if team_said == _GRAPH_IS_DONE and (graph := internals.graph(team)):
            spoke = {message.source for message in result.messages} & graph.nodes.keys()
            if spoke <= graph.get_start_nodes() - graph.get_leaf_nodes():
                return "ended", stop_for("no_edge", {})
        return "ended", Stop("own_condition", f"the team stopped by itself: {shorten(team_said, 200)}")

    if stop_reason(live) in team_said:
        live.agree()
    by_itself = live.end_chat(natural_ending, planned=("own_condition",))
    return team_said if by_itself or stop_reason(live) in team_said else stop_reason(live)


async def _result_last(stream: Stream) -> Stream:
    """Many callers stop reading at the result, so it comes only when all else is over."""
    result = None
    async with aclosing(stream):
        async for item in stream:
            if isinstance(item, TaskResult | Response):
                result = item
            else:
                yield item
    if result is not None:
        yield result


@contextmanager
def _claimed(team: object) -> Iterator[None]:
    """AgentChat's own check comes too late: a second run would by then have been mixed up with the first."""
    if team in _running:
        raise ValueError("The team is already running, it cannot run again until it is stopped.")
    _running.add(team)
    try:
        yield
    finally:
        _running.discard(team)


def _guarding(roster: Roster) -> ExitStack:
    patches = ExitStack()
    clients: list[ChatCompletionClient] = roster.all(ChatCompletionClient)
    for client in clients:
        patches.enter_context(model_calls.guarding(client))
    for agent in speakers_of(roster.host):
        if "on_messages_stream" in vars(agent):  # The program or a tracer has put its own in front of the class's.
            patches.enter_context(Patched(agent, "on_messages_stream", on_messages_stream))
    return patches


def _step_for(team: BaseGroupChat, outer: TeamFrame, options: dict[str, Any]) -> TeamStep:
    return outer.step.next_step(TeamStep, _key(outer, team.name, messages_of(options.get("task"))))


def _key(outer: TeamFrame, name: str, messages: Sequence[Any]) -> str:
    return name if outer.seats_participants else key_of(name, *(getattr(each, "content", "") for each in messages))


def _users_token(token: CancellationToken | None) -> CancellationToken | None:
    """Not the token of the turn around: it is cancelled when the run stops, which this team will see by itself."""
    turn = TeamTurn.in_progress()
    return None if turn and token is turn.token else token
