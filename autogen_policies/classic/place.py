"""Where a guarded chat stands, kept for its checkpoint. docs/formats.md describes the data, and resume.py reads it.

The place is marked when a message has been delivered, and again when a group has chosen its next speaker. AutoGen only
adds to its histories, so a mark holds just their lengths. Once a stop has spoiled a turn there are no more marks, which
leaves our own "Not run" results and a reply that was cut out of the checkpoint. A resumed run takes that turn again,
and the journal gives it the results of the tools and code that had already run in it.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

from ..core.errors import WiringError
from ..core.message import Call
from ..runtime.chat_run import ChatRun
from ..runtime.checkpoint import identity
from ..runtime.frame import Entered, Frame
from . import internals, patterns
from .internals import Agent
from .team import Side, Team, history_of

HOST = "classic"
A_FUNCTION = "function"
"""Stands for a `summary_method` that is a function."""

_UNFINISHED = object()


class Done(NamedTuple):
    """A tool call, or code blocks that ran in one go, with the result. A tool's exit code is 0 or 1."""

    calls: Sequence[Call]
    exit_code: int
    content: Any


@dataclass(kw_only=True, slots=True, eq=False)
class Work(Frame):
    """The frame of a tool or of code while it runs, and afterwards its result."""

    calls: Sequence[Call]
    exit_code: int = 1
    content: Any = _UNFINISHED


class Journal:
    """The tools and code that have begun since the last delivered message, in a run's own chat or a nested one."""

    def __init__(self) -> None:
        self.turn_is_void = False
        """The stop has spoiled the turn, so a resumed run takes it again, whatever message it still gives."""
        self.earlier: list[Done] = []
        """What ran before the stop that this run goes on from."""
        self._entries: list[Work | Done] = []

    def recall(self, calls: Sequence[Call]) -> Done | None:
        """What the first of these calls gave before the stop, if they ran. Each result is given once."""
        for done in self.earlier:
            if list(map(identity, done.calls)) == list(map(identity, calls[: len(done.calls)])):
                self.earlier.remove(done)
                self._entries.append(done)
                return done
        return None

    @contextmanager
    def doing(self, frame: Frame, calls: Sequence[Call]) -> Iterator[Work]:
        work = Work(live=frame.live, payer=frame.payer, outer=frame, calls=calls)
        self._entries.append(work)
        try:
            with Entered(work):
                yield work
        finally:
            work.hosts_a_chat &= work.live.verdict is not None
            self.turn_is_void |= work.hosts_a_chat

    def done(self, interrupted: str) -> list[Done]:
        """All but the tools that were stopped inside a chat of their own. `interrupted` stands for a lost result."""
        begun = [
            Done(each.calls, each.exit_code, interrupted if each.content is _UNFINISHED else each.content)
            for each in self._entries
            if (isinstance(each, Done) or not each.hosts_a_chat) and each.calls
        ]
        return [*begun, *self.earlier]

    def clear(self) -> None:
        self._entries, self.earlier = [], []


class Position(NamedTuple):
    """`speaker` gave the latest message to `listener`, and `chosen` is the next speaker of a group, if known."""

    speaker: Agent = None
    listener: Agent = None
    chosen: Agent = None
    messages: int = 0
    turns: int = 0
    """The initiator's messages, as `max_turns` counts them."""
    rounds: int = 0
    """The group's messages, as `max_round` counts them."""
    was_judged: bool = True
    """Whether the policies are done with the latest message. If not, those of a resumed run see it."""


class _Mark(NamedTuple):
    heard: int
    sizes: dict[Side, tuple[int, int]]
    open_calls: list[str]
    refusal: str | None
    contexts: list[tuple[int, dict[str, Any]]]
    targets: list[Any]


class Place:
    """Follows one run's chat. `options` are the arguments of its `initiate_chat`, if it began with one."""

    def __init__(self, live: ChatRun, team: Team, options: Mapping[str, Any] | None, journal: Journal) -> None:
        self.position = Position()
        self._live, self._team, self._options, self._journal = live, team, options, journal
        # The histories to save, each with the size that it has in a checkpoint until a mark has measured it.
        self._sides = _sizes([*team.sides(), *([(team.manager, None)] if team.manager else [])])
        self._targets = internals.next_targets(team.manager)
        self._first_prompts = self._prompts()
        self._mark: _Mark | None = None
        self._is_resuming = False
        self._kept: dict[str, Any] | None = None
        # Until `keep`, for a run that is closed from outside, as by SIGTERM.
        live.bookmark.save_with(HOST, lambda: _as_data(self._state()))

    def include(self, sides: Iterable[Side]) -> None:
        """Save these histories too, which a nested chat adds to from one turn to the next."""
        self._sides = self._sides | _sizes(side for side in sides if side not in self._sides)

    def delivered(self, speaker: Agent, listener: Agent, in_a_round: bool, was_judged: bool) -> None:
        if self._journal.turn_is_void or self._options is None:
            return
        last = self.position
        turns = last.turns + (speaker is self._team.ends[0] and not in_a_round)
        rounds = last.rounds + 1 if in_a_round else 1
        # If an error or a stop now takes the place of a success, a resumed run must find that success again.
        was_judged = was_judged and not self._live.thinks_it_is_done
        if self._mark:
            self._journal.clear()
            self._live.bookmark.moved_on(has_open_calls=bool(self._live.reader.unanswered))
        self._move_to(Position(speaker, listener, None, last.messages + 1, turns, rounds, was_judged))

    def chose(self, agent: Agent) -> None:
        """The group's manager has given `agent` the turn."""
        if self._mark and not self._journal.turn_is_void:
            self._move_to(self.position._replace(chosen=agent))

    def go_on_from(self, position: Position) -> None:
        """The team has been put back as a checkpoint had it."""
        self._move_to(position)
        self._is_resuming = position.chosen is not None

    def chosen_before_the_stop(self) -> Agent | None:
        """For a resumed group's first selection. It undoes the manager's second broadcast of the last message."""
        if not self._is_resuming or self._mark is None:
            return None
        self._is_resuming = False
        for side, (length, _) in self._mark.sizes.items():
            del history_of(*side)[length:]
        return self.position.chosen

    def keep(self) -> None:
        """The chat is over. Take what a checkpoint needs, since the team may go on to other chats. Safe to repeat."""
        if self._kept is None:
            try:
                self._kept = self._state()
            except WiringError as error:
                self._kept = {"obstacle": str(error)}
            self._live.bookmark.save_with(HOST, partial(_as_data, self._kept))

    def summed_up(self, summary: object) -> None:
        ending = self._kept and self._kept.get("ending")
        if ending and not self._live.bookmark.ran_out and patterns.survives_json(summary):
            ending["summary"] = summary

    def _move_to(self, position: Position) -> None:
        live, self.position = self._live, position
        self._mark = _Mark(
            len(live.messages),
            _sizes(self._sides),
            [call.name for call in live.reader.unanswered],
            live.notices.refusal(live.reader),
            patterns.contexts_of(self._team.agents),
            [getattr(owner, name, None) for owner, name in self._targets],
        )

    def _prompts(self) -> list[object]:
        """The texts that a chat may rewrite as it goes: each agent's system message, then the group's own prompt."""
        group = internals.running_groupchat(self._team.manager) if self._team.manager else None
        prompts = [getattr(agent, "system_message", None) for agent in self._team.agents]
        return [*prompts, getattr(group, "select_speaker_prompt_template", None)]

    def _state(self) -> dict[str, Any]:
        team, options = self._team, self._options
        if options is None:
            raise WiringError(
                "only a chat that initiate_chat began has a checkpoint, not a lone send or generate_reply"
            )
        if self._mark is None:
            raise WiringError("this run ended before its chat had begun, so it has no checkpoint; start it again")
        if team.named("_Swarm_Tool_Executor"):
            raise WiringError("a chat of initiate_swarm_chat has no checkpoint; use initiate_group_chat and a pattern")
        if ending := self._ending():
            self._move_to(self.position)
        mark, done = self._mark, self._journal.done(self._live.why_no_result(has_begun=True))
        agents = list(dict.fromkeys([*team.agents, *(owner for owner, _ in self._sides)]))
        places = {agent: place for place, agent in enumerate(agents)}
        speaker, listener, chosen = map(places.get, self.position[:3])
        prompts = zip(self._prompts(), self._first_prompts, strict=True)
        return {
            "team": described(team),
            "others": [agent.name for agent in agents[len(team.agents) :]],
            "options": _saved_options(options),
            "position": self.position._replace(speaker=speaker, listener=listener, chosen=chosen)._asdict(),
            "transcript": self._live.messages[: mark.heard],
            "histories": [
                (places[owner], places.get(peer), history_of(owner, peer)[:length], auto_replies)
                for (owner, peer), (length, auto_replies) in (self._sides | mark.sizes).items()
                if peer is None or peer in places
            ],
            "tools_due": [name for name in mark.open_calls if team.can_run(name)],
            "refusal": mark.refusal,
            "done": [
                {"calls": [asdict(call) for call in calls], "exit_code": code, **patterns.saved_result(result, agents)}
                for calls, code, result in done
            ],
            "prompts": [(place, now) for place, (now, first) in enumerate(prompts) if now != first],
            # A tool that has run is not run again, so its changes to the context variables must stay.
            "contexts": patterns.contexts_of(team.agents) if done else mark.contexts,
            "targets": [patterns.saved_target(target, agents) for target in mark.targets],
            "human_input": list(internals.human_input(team.ends[0])),
            "ending": ending,
        }

    def _ending(self) -> dict[str, Any] | None:
        """How the chat came to its own end, if it did. Only its summary can then be left to do."""
        verdict = self._live.verdict
        if verdict is None or verdict.status not in ("success", "ended") or not patterns.survives_json(verdict.answer):
            return None
        why = verdict.reason
        stop = {"code": why.code, "sentence": why.sentence, "details": dict(why.details), "quotes": list(why.quotes)}
        return {"status": verdict.status, "stop": stop, "answer": verdict.answer}


def described(team: Team) -> dict[str, Any]:
    """What a team must have in common with this one, to go on in its place."""
    group = internals.groupchat_of(team.manager) if team.manager else None
    return {
        "ends": [agent.name for agent in team.ends],
        "manager": team.ends.index(team.manager) if group else None,
        "members": [agent.name for agent in group.agents] if group else [],
        "max_round": internals.running_groupchat(team.manager).max_round if group else None,
        "safeguarded": [agent.name for agent in team.agents if internals.has_safeguards(agent)],
    }


def _sizes(sides: Iterable[Side]) -> dict[Side, tuple[int, int]]:
    """Each history's length, and how many replies in a row its owner has made there."""
    return {side: (len(history_of(*side)), internals.reply_counts(side[0]).get(side[1], 0)) for side in sides}


def _saved_options(options: Mapping[str, Any]) -> dict[str, Any]:
    saved = {name: options[name] for name in ("silent", "max_turns", "summary_method") if name in options}
    if callable(saved.get("summary_method")):
        return saved | {"summary_method": A_FUNCTION}
    arguments = options.get("summary_args") or {}
    return saved | {"summary_args": {name: arguments[name] for name in arguments if name.startswith("summary_")}}


def _as_data(kept: Mapping[str, Any]) -> dict[str, Any]:
    """Most messages stand in many histories, so each is stored once and referred to by its number."""
    if "obstacle" in kept:
        raise WiringError(kept["obstacle"])
    for _, variables in kept["contexts"]:
        patterns.check_context(variables)
    numbers: dict[str, int] = {}

    def numbered(messages: Iterable[Mapping[str, Any]]) -> list[int]:
        return [numbers.setdefault(json.dumps(message), len(numbers)) for message in messages]

    transcript = numbered(kept["transcript"])
    histories = [
        {"owner": owner, "peer": peer, "messages": numbered(messages), "auto_replies": auto_replies}
        for owner, peer, messages, auto_replies in kept["histories"]
    ]
    return {**kept, "messages": list(map(json.loads, numbers)), "transcript": transcript, "histories": histories}
