"""Hooks on a team's manager and containers, which last for one run. They enter its frame, and stop when it ends.

`guard.condition` cannot do this alone. It is not asked between a selection and a turn, nor in the middle of either.
"""

from __future__ import annotations

import asyncio
import re
import weakref
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack, aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from autogen_agentchat.base import ChatAgent, TaskResult, TerminationCondition
from autogen_agentchat.messages import BaseChatMessage, HandoffMessage, StopMessage, TextMessage
from autogen_agentchat.teams import BaseGroupChat, GraphFlow, RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_core import MessageHandlerContext
from autogen_core.tools import BaseTool

from ..core.errors import WiringError
from ..core.outcome import Status
from ..core.stop import Stop, stop_for
from ..core.text import shorten
from ..runtime.background import Deadline
from ..runtime.chat_run import ChatRun
from ..runtime.frame import Entered
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals
from .frame import Said, TeamFrame, TurnRecorder, recall
from .internals import Handlers, Roster, only_runs_code
from .journal import TeamStep, TurnStep
from .turn import NoReply, Stream

Handle = Callable[..., Awaitable[Any]]

_RESUMABLE = (RoundRobinGroupChat, SelectorGroupChat, Swarm, GraphFlow)

_CUT_OFF_BY: dict[str, tuple[Status, str]] = {
    "Maximum number of": ("fuse", "autogen_max_turns"),
    "Max rounds reached": ("fuse", "autogen_max_turns"),
    "Token usage limit reached": ("fuse", "own_limit"),
    "Timeout of": ("fuse", "own_limit"),
    "External termination requested": ("stopped", "stop_requested"),
}
"""How AgentChat's stop reasons begin when it has cut a team off, with the status and the code of each."""


class GuardCondition(TerminationCondition):
    """Tells the team's manager of the verdict. Its state is by run, so any number of teams can share it."""

    def __init__(self, guard: object) -> None:
        self._guard = guard
        self._told: weakref.WeakSet[ChatRun] = weakref.WeakSet()

    @property
    def terminated(self) -> bool:
        try:
            MessageHandlerContext.agent_id()
        except RuntimeError:  # No team is asking.
            return False
        # A manager reads this before its first model call, so a team that is not attached raises in time.
        live, is_own_team = self._run()
        return is_own_team and live in self._told

    async def __call__(self, messages: Sequence[Said]) -> StopMessage | None:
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
            if asker and self._guard in frame.live.audience.guards:
                return frame.live, asker.manages is frame.running.host
        raise WiringError(
            "guard.condition cannot see by itself where a run begins and ends; call guard.attach(team) before team.run"
        )


def stop_reason(live: ChatRun) -> str:
    """Our words for `TaskResult.stop_reason`; empty until there is a verdict."""
    verdict = live.verdict or live.held_verdict
    return f"{verdict.status}: {verdict.reason}" if verdict else ""


def messages_of(task: object) -> list[BaseChatMessage]:
    given = [TextMessage(content=task, source="user")] if isinstance(task, str) else task
    return [each for each in (given if isinstance(given, Sequence) else [given]) if isinstance(each, BaseChatMessage)]


class ManagedTeam:
    """One `run_stream` of a team, the guarded one or one inside it. If `step` is a saved one, it goes on from there."""

    def __init__(self, roster: Roster, outer: TeamFrame, step: TeamStep, take_turn: Callable[..., Stream]) -> None:
        self._take_turn = take_turn
        self._team = roster.host
        self._roster, self._step, self._live = roster, step, outer.live
        self._frame = TeamFrame(
            live=outer.live,
            payer=internals.manager_name(self._team),
            outer=outer,
            running=outer.running,
            feed=outer.feed_inside(),
            step=step,
        )
        self._managers_frame = replace(self._frame, manages=self._team, step=step.selection)
        self._chosen_before = step.speakers_in_order() if step.speakers is not None else None
        self._latest_delta: tuple[int, int] | None = None

    async def run(self, original: Callable[..., Stream], options: dict[str, Any]) -> Stream:
        step = self._step
        self._handlers = await Handlers.of(self._team)
        options = await (self._begin(options) if step.state is None else self._go_on(options))
        earlier, unsaved = list(step.said), self._roster.unsaved()
        with self._hooks():
            try:
                for item in earlier:
                    yield item
                async with aclosing(original(**options)) as stream:
                    async for item in stream:
                        if isinstance(item, TaskResult):
                            item.messages = [*earlier, *item.messages]
                        yield item
            finally:
                await self._end(unsaved)

    async def conclude(self, result: TaskResult) -> None:
        """The guarded team has stopped. Fix the run's verdict, and put our reason in the result if it was ours."""
        live, step, team_said = self._live, self._step, result.stop_reason or ""
        status, stop = _own_ending(self._team, result)
        if stop_reason(live) in team_said:
            live.agree()
        if not live.end_chat(lambda: (status, stop), planned=("own_condition",)):
            result.stop_reason = team_said if stop_reason(live) in team_said else stop_reason(live)
        elif status == "fuse" and step.state is not None and len(live.runs) == 1:
            # The team's own limits count afresh in a resumed run, as they would in the team's next run.
            step.deltas = []
            step.begin_round(None, await self._handlers.save())

    async def _begin(self, options: dict[str, Any]) -> dict[str, Any]:
        step, team = self._step, self._team
        step.task, step.shows_task = messages_of(options.get("task")), options.get("output_task_messages", True)
        step.tools = sorted(self._roster.names(BaseTool))
        for each in (team, *internals.participants(team)):
            if not isinstance(each, _RESUMABLE if each is team else ChatAgent | BaseGroupChat):
                step.obstacle = f"a {type(each).__name__} cannot go on from where it stopped"
        if not step.obstacle:
            step.state = await self._handlers.save()
        return options

    async def _go_on(self, options: dict[str, Any]) -> dict[str, Any]:
        step = self._step
        assert step.state is not None
        await self._roster.load(step.parts)
        await self._handlers.load(step.state)
        recall(self._frame.feed, step.heard)
        # A condition cannot be saved, so it is shown the same messages again.
        if condition := internals.condition(self._team):
            await condition.reset()
            with Entered(self._managers_frame):
                for start, end in step.deltas:
                    if await condition(step.state.thread[start:end]):
                        break
        return options | {"task": list(step.task) or None, "output_task_messages": step.shows_task}

    async def _end(self, unsaved: dict[str, list[object]]) -> None:
        live, step, team = self._live, self._step, self._team
        is_guarded = team is self._frame.running.host
        if not live.guard.state.only_watches:
            await self._handlers.forget_run()
        if is_guarded:
            self._withdraw_refused_code()
        step.parts = await self._roster.save(step)
        for agent, now in self._roster.unsaved().items():
            if now != unsaved.get(agent):
                step.obstacle = f"{agent} keeps state of its own; give it save_state and load_state"
        for turn in step.steps if is_guarded and isinstance(team, Swarm) else ():
            last = turn.said[-1] if isinstance(turn, TurnStep) and turn.is_whole else None
            if isinstance(last, HandoffMessage) and last.target not in self._handlers.containers:
                step.obstacle = f"the swarm waits for {last.target}; run it with their reply as a HandoffMessage"

    def _hooks(self) -> ExitStack:
        hooks, manager = ExitStack(), self._handlers.manager
        hooks.enter_context(Patched(manager, "on_message", partial(self._on_message, None)))
        hooks.enter_context(Patched(manager, "update_message_thread", self._update_thread))
        hooks.enter_context(Patched(manager, "select_speaker", self._select_speaker))
        for name in internals.CHOOSE_SPEAKERS:
            hooks.enter_context(Patched(manager, name, self._take_step))
        for name, container in self._handlers.containers.items():
            hooks.enter_context(Patched(container, "on_message", partial(self._on_message, name)))
        for agent in internals.participants(self._team):
            if "on_messages_stream" in vars(agent):  # The program or a tracer has hidden the class's wrapper.
                hooks.enter_context(Patched(agent, "on_messages_stream", self._take_turn))
        return hooks

    async def _on_message(self, name: str | None, original: Handle, handler: object, *args: Any, **kwargs: Any) -> Any:
        """Around each message to the container of the participant of that `name`, or with None to the manager."""
        frame = self._frame if name else self._managers_frame
        if task := asyncio.current_task():  # After an error, the runtime does not wait for the other handlers.
            frame.running.wait_for(task)
        # The frame cannot be inherited, because the user may have started the runtime before the run.
        with Entered(frame):
            try:
                return await original(*args, **kwargs)
            except Halt as halt:
                if isinstance(halt, NoReply) and name:
                    self._handlers.inbox(name).clear()
                await self._handlers.let_stop(StopMessage(content=stop_reason(self._live), source="guard"))
            except Exception as error:
                if self._team is frame.running.host:  # The caller gets only its text, in a RuntimeError.
                    self._live.fail(error)
                raise

    async def _take_step(self, original: Handle, manager: object, *args: Any, **kwargs: Any) -> None:
        if self._live.halted():
            raise Halt
        # A selector function may hang as a model may.
        await Deadline(self._live, "run").wait_for(original(*args, **kwargs))

    async def _select_speaker(self, original: Handle, manager: object, *args: Any, **kwargs: Any) -> Any:
        step = self._step
        if self._chosen_before is not None:
            speakers, self._chosen_before = self._chosen_before, None
            return speakers
        step.selection.is_cut = False
        chosen = await original(*args, **kwargs)
        if step.selection.is_cut and self._live.halted():
            raise Halt
        if step.state is not None:
            step.deltas += filter(None, [self._latest_delta])
            step.begin_round([chosen] if isinstance(chosen, str) else list(chosen), await self._handlers.save())
        return chosen

    async def _update_thread(self, original: Handle, manager: object, messages: Sequence[Said]) -> None:
        frame, start = self._frame, len(self._handlers.thread)
        self._latest_delta = start, start + len(messages)
        for message in messages:
            if message.source == frame.payer:  # MagenticOne's manager speaks too.
                TurnRecorder(frame.feed, frame.payer, TurnStep()).note(message)
        await original(messages)

    def _withdraw_refused_code(self) -> None:
        """Take refused code out of each executor's inbox, or its next turn would run it, even in a later run."""
        verdict, last = self._live.verdict, self._live.last
        if verdict and verdict.status != "success" and last and any(call.is_code for call in last.calls):
            for agent in filter(only_runs_code, internals.participants(self._team)):
                inbox = self._handlers.inbox(agent.name)
                inbox[:] = [message for message in inbox if message.to_text() != last.text]


def _own_ending(team: BaseGroupChat, result: TaskResult) -> tuple[Status, Stop]:
    """What it means if the team has stopped by itself. AgentChat gives only text, with commas between its reasons."""
    said = result.stop_reason or ""
    sentence = f"the team stopped by itself: {shorten(said, 200)}"
    endings = [
        next((ending for words, ending in _CUT_OFF_BY.items() if reason.startswith(words)), None)
        for reason in re.split(", (?=[A-Z'])", said)
    ]
    if endings[0] and all(endings):  # A team that finishes with its last allowed message has finished.
        status, code = endings[0]
        return status, Stop(code, sentence, {"why": sentence, "now": False} if status == "stopped" else {})
    if said == "Digraph execution is complete" and (graph := internals.graph(team)):
        spoke = {message.source for message in result.messages} & graph.nodes.keys()
        if spoke <= graph.get_start_nodes() - graph.get_leaf_nodes():
            return "ended", stop_for("no_edge")
    return "ended", Stop("own_condition", sentence)
