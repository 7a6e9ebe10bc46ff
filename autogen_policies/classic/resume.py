"""Going on from a checkpoint, exactly where the chat stood, or from a saved transcript with a new message.

A resumed chat is an ordinary `initiate_chat`, so AutoGen's own code counts its turns, sums it up and makes its result.
Only the first `send` is ours: in place of a message, it puts the histories back and asks for the reply that was due.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

from ..core.errors import WiringError
from ..core.judge import Verdict
from ..core.message import SYSTEM_ROLES, Call
from ..core.reader import NOT_RUN, tool_calls
from ..core.stop import Stop
from ..runtime.base import BaseGuard
from ..runtime.checkpoint import Checkpoint
from ..runtime.frame import Frame
from ..runtime.patching import Method, Patched
from . import internals, patterns, wiring
from .chat import Chat, ChatFrame
from .internals import Agent
from .place import A_FUNCTION, Done, Position, described
from .seams import selector_of
from .team import Raw, Side, Team, answer_to, as_spoken, history_of, with_speakers

_OPTIONS = ("cache", "max_turns", "silent", "summary_args", "summary_method")


class Resumption:
    """A checkpoint, and a team that has been found to fit it. It is also the `message` of the chat that goes on."""

    def __init__(self, guard: BaseGuard, checkpoint: Checkpoint, given: Sequence[Any], options: dict[str, Any]) -> None:
        self.checkpoint = checkpoint
        self._state = state = checkpoint.state
        self._pattern = given[0] if len(given) == 1 and hasattr(given[0], "prepare_group_chat") else None
        allowed = (*_OPTIONS, "max_rounds") if self._pattern else _OPTIONS
        if unknown := [name for name in options if name not in allowed]:
            raise TypeError(f"resume() takes no {unknown[0]}; beside approve it takes {', '.join(allowed)}")
        if (frame := Frame.current()) and frame.live.serves(guard):
            raise WiringError("resume() was called inside a run of the same guard; make a guard for the resumed chat")
        if self._pattern:
            given = [patterns.manager_of(self._pattern, state["team"], options.pop("max_rounds", None))]
        self._team = team = _fitted(wiring.checked_agents("resume", given), state)
        nested = {agent.name: agent for agent in internals.reachable(team.agents) if agent not in team.agents}
        # In the checkpoint's order. An agent that a tool built for a chat of its own is None.
        self._agents = [*team.agents, *map(nested.get, state["others"])]
        self._targets = [patterns.loaded_target(target, team.agents) for target in state["targets"]]
        self._done = [
            Done([Call(**call) for call in each["calls"]], each["exit_code"], patterns.loaded_result(each, team.agents))
            for each in state["done"]
        ]
        self.options = {**state["options"], **options}
        self.options["summary_method"] = self._summary_method()
        self._patches = ExitStack()
        wiring.take_over(guard, team)

    def __call__(self, *_: object) -> Resumption:
        """AutoGen passes on, as it is, what a callable `message` returns."""
        return self

    def run(self) -> Any:
        with self._patches:
            self._patches.enter_context(Patched(self._team.ends[0], "send", _send))
            kind = internals.autogen().ConversableAgent
            return self._finished(kind.initiate_chat(*self._team.ends, **self._arguments()))

    async def a_run(self) -> Any:
        with self._patches:
            self._patches.enter_context(Patched(self._team.ends[0], "a_send", _a_send))
            kind = internals.autogen().ConversableAgent
            return self._finished(await kind.a_initiate_chat(*self._team.ends, **self._arguments()))

    @contextmanager
    def reply_that_was_due(self) -> Iterator[tuple[Agent, Agent] | None]:
        """Put the chat back, and give the agent that must now reply and the one whom it answers, if any must."""
        self._patches.close()
        frame, team, saved = ChatFrame.current(), self._team, self._state["position"]
        assert frame is not None
        named = {key: self._agents[saved[key]] for key in ("speaker", "listener", "chosen") if saved[key] is not None}
        position = Position(**{**saved, **named})
        sides = self._put_back_histories()
        self._put_back_settings()
        self._take_up(frame.chat, position, sides)
        # The manager has passed the last message round before. Only the selector takes its second broadcast back.
        would_repeat_it = position.chosen is not None and frame.live.halted()
        is_left_to_autogen = position.listener is team.ends[0] and self.options.get("max_turns") is not None
        is_due = not (self._state["ending"] or would_repeat_it or is_left_to_autogen)
        with ExitStack() as undo:
            if position.rounds > 1 or position.chosen:  # A group is past its introductions and its first selection.
                internals.pass_initial_agent(getattr(selector_of(team.manager), "inner", None))
                for group in internals.groupchat_copies(team.manager):
                    undo.callback(setattr, group, "send_introductions", group.send_introductions)
                    group.send_introductions = False
            yield (position.listener, position.speaker) if is_due else None

    def _summary_method(self) -> object:
        ending, method = self._state["ending"] or {}, self.options.get("summary_method", "last_msg")
        if "summary" in ending:
            return lambda *_: ending["summary"]
        if method == A_FUNCTION and self._pattern:
            return self._pattern.summary_method
        if method == A_FUNCTION:
            raise WiringError(
                "this chat's summary_method was a function, which a checkpoint cannot hold; "
                "pass it to resume as summary_method=, with its summary_args"
            )
        if method == "reflection_with_llm" and not any(end.client for end in self._team.ends):
            raise WiringError(f"this chat's summary needs the model of {self._team.ends[0].name}; pass that agent too")
        return method

    def _arguments(self) -> dict[str, Any]:
        arguments = {**self.options, "clear_history": False, "message": self}
        # AutoGen writes in this dict, and its default one is shared by every chat of the process.
        arguments["summary_args"] = dict(arguments.get("summary_args") or {})
        if (limit := arguments.get("max_turns")) is not None:
            # AutoGen counts the turn in which the chat stopped once more, as its first.
            turns_left = max(limit - self._state["position"]["turns"], 0) + 1
            arguments["max_turns"] = None if self._state["ending"] else turns_left
        return arguments

    def _put_back_histories(self) -> list[Side]:
        sides = []
        for saved in self._state["histories"]:
            owner, peer = self._agents[saved["owner"]], None if saved["peer"] is None else self._agents[saved["peer"]]
            if owner is not None and (peer is not None or saved["peer"] is None):
                history_of(owner, peer)[:] = self._messages(saved["messages"])
                internals.reply_counts(owner)[peer] = saved["auto_replies"]
                sides.append((owner, peer))
        internals.human_input(self._team.ends[0])[:] = self._state["human_input"]
        return sides

    def _put_back_settings(self) -> None:
        """The prompts, context variables and hand-offs that the chat had changed."""
        team = self._team
        for place, prompt in self._state["prompts"]:
            if place < len(team.agents):
                team.agents[place].update_system_message(prompt)
            else:
                for group in internals.groupchat_copies(team.manager):
                    group.select_speaker_prompt_template = prompt
        for place, variables in self._state["contexts"]:
            if (context := getattr(team.agents[place], "context_variables", None)) is not None:
                context.clear()
                context.update(variables)
        for (owner, name), target in zip(internals.next_targets(team.manager), self._targets, strict=False):
            setattr(owner, name, target)

    def _take_up(self, chat: Chat, position: Position, sides: list[Side]) -> None:
        """Bring the new run to where the stopped one was."""
        state, live, ending = self._state, chat.live, self._state["ending"]
        assert chat.place is not None
        chat.journal.earlier = self._done
        live.bookmark.vouch_for(chat.asked_by(call for done in self._done for call in done.calls))
        is_judged = position.was_judged or live.verdict is None
        chat.take_up(self._messages(state["transcript"]), position.messages, position.was_judged or bool(ending))
        chat.latest_sender = position.speaker
        if ending:
            reason = live.ruling.reason_for(Stop(**ending["stop"]))
            live.ruling.give(Verdict(ending["status"], reason, ending["answer"]), overrule=True)
        elif state["refusal"]:
            live.notices.go_on_refusing(live.reader, state["refusal"])
        chat.place.include(sides)
        chat.place.go_on_from(position._replace(was_judged=is_judged and not live.thinks_it_is_done))
        chat.approvals.take_up_saved_calls()

    def _messages(self, numbers: Iterable[int]) -> list[Raw]:
        return [deepcopy(self._state["messages"][number]) for number in numbers]

    def _finished(self, result: Any) -> Any:
        if self._pattern:
            patterns.finish(result, self._team.manager)
        return result


def _fitted(given: Sequence[Agent], state: Mapping[str, Any]) -> Team:
    """The team in the roles that the checkpoint gives it. Raises unless it is built as the stopped one was."""
    saved = state["team"]
    names, manager = saved["ends"], next(filter(internals.is_manager, reversed(given)), None)
    if saved["manager"] is None:
        ends = list(given if [agent.name for agent in given] == names else reversed(given))
        if [agent.name for agent in ends] != names or manager:
            found = " and ".join(agent.name for agent in given)
            raise WiringError(f"this checkpoint is of the pair {' and '.join(names)}, not of {found}; pass those two")
    elif manager is None or len(given) > 2:
        raise WiringError(f"this checkpoint is of the group {', '.join(saved['members'])}; pass its manager or pattern")
    else:
        name, known = names[1 - saved["manager"]], [*given, *internals.groupchat_of(manager).agents]
        # An initiator from outside the group only gave the task, and need not be built again.
        other = next((agent for agent in known if agent.name == name and agent is not manager), None)
        other = other or internals.autogen().ConversableAgent(name, llm_config=False, human_input_mode="NEVER")
        ends = [other, manager] if saved["manager"] else [manager, other]
    team = Team(*ends)
    if (members := described(team)["members"]) != saved["members"]:
        raise WiringError(
            f"this checkpoint is of the group {', '.join(saved['members'])}, not of {', '.join(members)}; "
            "build the team as before, with its agents in the same order"
        )
    if unsafe := [name for name in saved["safeguarded"] if name not in described(team)["safeguarded"]]:
        raise WiringError(f"{unsafe[0]} had AG2 safeguards and now has none; apply them, and pass the manager itself")
    if lacking := [name for name in state["tools_due"] if not team.can_run(name)]:
        raise WiringError(f"this chat stopped before it ran {lacking[0]}, which nobody in this team can run")
    return team


def _send(original: Method, agent: Agent, /, message: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(message, Resumption):
        return original(message, *args, **kwargs)
    with message.reply_that_was_due() as due:
        reply = due and due[0].generate_reply(messages=due[0].chat_messages[due[1]], sender=due[1])
    return due[0].send(reply, due[1], silent=kwargs.get("silent")) if due and reply is not None else None


async def _a_send(original: Method, agent: Agent, /, message: Any, *args: Any, **kwargs: Any) -> Any:
    if not isinstance(message, Resumption):
        return await original(message, *args, **kwargs)
    with message.reply_that_was_due() as due:
        reply = due and await due[0].a_generate_reply(messages=due[0].chat_messages[due[1]], sender=due[1])
    return await due[0].a_send(reply, due[1], silent=kwargs.get("silent")) if due and reply is not None else None


def restore(messages: Iterable[Mapping[str, Any]], *agents: Agent) -> None:
    """Replace the histories of a manager's group, or of a pair (initiator first), with saved `outcome.messages`.

    Then go on with `initiate_chat(..., clear_history=False)`. Nothing is run or sent. Unlike AutoGen's `resume`,
    this keeps each tool call with its result.
    """
    given = wiring.checked_agents("restore", agents)
    team = Team(*(None, *given)[-2:])
    if len(given) > 2 or (team.manager is None and len(given) == 1):
        raise WiringError("restore() takes a GroupChatManager, or the two agents of a pair")
    saved = None if isinstance(messages, str | Mapping) else list(messages)
    if saved is None or not all(isinstance(message, Mapping) for message in saved):
        raise TypeError("restore() takes a list of message dicts, such as outcome.messages; load JSON text first")
    spoken = with_speakers(deepcopy(saved), team.ends[0].name, team.ends[-1].name)
    team.clear()
    for position, raw in enumerate(spoken):
        if raw["role"] in SYSTEM_ROLES:
            continue
        calls = tool_calls(raw)
        team.append(raw if calls else {**raw, "content": raw.get("content") or ""})
        following = spoken[position + 1] if position + 1 < len(spoken) else {}
        if calls and following.get("role") not in ("tool", "function") and not following.get("tool_responses"):
            answer = answer_to(calls, f"{NOT_RUN}the chat ended.")
            team.append(as_spoken(answer, team.executor_for(calls, raw["name"])))
