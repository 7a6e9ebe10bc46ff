"""Where a guarded chat stands, kept for its checkpoint. docs/formats.md describes the data; resume.py reads it.

The place is marked when a message has been delivered, and again when a group has chosen its next speaker. A mark holds
only the lengths of the histories, which AutoGen does nothing but add to. The marks cease once the stop has spoiled a
turn, so that our own refusals and a reply that was cut lie beyond the last one. The journal has what ran since then.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple, NoReturn

from ..core.errors import WiringError
from ..core.message import Call
from ..runtime.chat_run import ChatRun
from ..runtime.checkpoint import identity
from ..runtime.frame import Entered, Frame
from . import internals, patterns
from .internals import Agent
from .team import Team

HOST = "classic"
A_FUNCTION = "function"
"""Stands for a `summary_method` that is one."""

ToolResult = tuple[bool, dict[str, Any]]

_UNFINISHED = object()
_SWARM_EXECUTOR = "_Swarm_Tool_Executor"


class Heard(NamedTuple):
    """A message of the transcript, with what only a live run knows of it."""

    raw: Mapping[str, Any]
    is_cut: bool = False
    is_canned: bool = False


class Done(NamedTuple):
    """A tool call, or some code blocks that ran in one go, with the result. A tool's exit code is 0 or 1."""

    calls: Sequence[Call]
    exit_code: int
    content: Any

    @property
    def succeeded(self) -> bool:
        return not self.exit_code


@dataclass(kw_only=True, slots=True, eq=False)
class Work(Frame):
    """The frame of a tool or of code that is running."""

    calls: Sequence[Call]
    exit_code: int = 1
    content: Any = _UNFINISHED

    def returned(self, result: ToolResult) -> ToolResult:
        self.exit_code, self.content = int(not result[0]), result[1].get("content")
        return result


class Journal:
    """One for each run. The chats nested in a turn write in it too."""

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

    speaker: Agent
    listener: Agent
    chosen: Agent | None
    messages: int
    turns: int
    """The initiator's messages, as `max_turns` counts them."""
    rounds: int
    was_judged: bool


class _Mark(NamedTuple):
    position: Position
    heard: int
    lengths: list[int]
    reply_counts: list[int]
    open_calls: list[str]
    refusal: str | None
    contexts: list[tuple[int, dict[str, Any]]]
    targets: list[Any]


class Place:
    """Follows one run's chat. `options` are the arguments of its `initiate_chat`, if it began with one."""

    def __init__(self, live: ChatRun, team: Team, options: Mapping[str, Any] | None, journal: Journal) -> None:
        self.heard: list[Heard] = []
        self._live, self._team, self._options, self._journal = live, team, options, journal
        # Each history, with its length when it was first seen. A group's own is under (manager, None).
        self._sides: dict[tuple[Agent, Agent | None], int] = dict.fromkeys(team.sides(), 0)
        self._sides.update({(team.manager, None): 0} if team.manager else {})
        self._contexts = patterns.contexts_of(team.agents)
        self._targets = internals.next_targets(team.manager) if team.manager else []
        self._first_prompts = self._prompts()
        self._mark: _Mark | None = None
        self._is_resuming = False
        self._kept: dict[str, Any] | None = None
        live.bookmark.save_with(HOST, self._state_now)

    @property
    def rounds(self) -> int:
        return self._mark.position.rounds if self._mark else 0

    def include(self, sides: Iterable[tuple[Agent, Agent]]) -> None:
        """Follow these histories too: a nested chat adds to them from one turn to the next."""
        new = {side: len(history_of(*side)) for side in sides if side not in self._sides}
        self._sides = self._sides | new

    def delivered(self, speaker: Agent, listener: Agent, in_a_round: bool, was_judged: bool) -> None:
        if self._journal.turn_is_void or self._options is None:
            return
        last = self._mark.position if self._mark else Position(None, None, None, 0, 0, 0, True)
        turns = last.turns + (speaker is self._team.ends[0] and not in_a_round)
        rounds = last.rounds + 1 if in_a_round else 1
        # A success that never became the outcome must be found again.
        was_judged = was_judged and not self._live.thinks_it_is_done
        if self._mark:
            self._journal.clear()
            self._live.bookmark.moved_on(has_open_calls=bool(self._live.reader.unanswered))
        self._move_to(Position(speaker, listener, None, last.messages + 1, turns, rounds, was_judged))

    def turn_begins(self, agent: Agent) -> None:
        mark = self._mark
        if mark and mark.position.listener is self._team.manager and not self._journal.turn_is_void:
            self._move_to(mark.position._replace(chosen=agent))

    def go_on_from(self, position: Position) -> None:
        """The team has been put back as a checkpoint had it."""
        self._move_to(position)
        self._is_resuming = position.chosen is not None

    def chosen_before_the_stop(self) -> Agent | None:
        """For a resumed group's first selection. The manager has just passed the last message round a second time."""
        if not self._is_resuming or self._mark is None:
            return None
        self._is_resuming = False
        for side, length in zip(self._sides, self._mark.lengths, strict=False):
            del history_of(*side)[length:]
        return self._mark.position.chosen

    def keep(self) -> None:
        """The chat is over. Take what a checkpoint needs, since the team may go on to other chats. Safe to repeat."""
        if self._kept is None:
            try:
                self._kept = self._state()
                self._live.bookmark.save_with(HOST, partial(_as_data, self._kept))
            except WiringError as error:
                self._kept = {}
                self._live.bookmark.save_with(HOST, partial(_refuse, str(error)))

    def summed_up(self, summary: object) -> None:
        if self._kept and self._kept["ending"] and not self._live.bookmark.ran_out and patterns.survives_json(summary):
            self._kept["ending"]["summary"] = summary

    def _move_to(self, position: Position) -> None:
        self._mark = _Mark(
            position,
            len(self.heard),
            [len(history_of(owner, peer)) for owner, peer in self._sides],
            [internals.reply_counts(owner).get(peer, 0) for owner, peer in self._sides],
            [call.name for call in self._live.reader.unanswered],
            self._live.notices.refusal(self._live.reader),
            patterns.copied(self._contexts),
            [getattr(owner, name, None) for owner, name in self._targets],
        )

    def _prompts(self) -> list[object]:
        """The texts that a chat may rewrite as it goes: each agent's system message, then the group's own prompt."""
        group = internals.running_groupchat(self._team.manager) if self._team.manager else None
        prompts = [getattr(agent, "system_message", None) for agent in self._team.agents]
        return [*prompts, getattr(group, "select_speaker_prompt_template", None)]

    def _state_now(self) -> dict[str, Any]:
        """For a run that was closed from outside, as by SIGTERM, or that failed before its chat began."""
        return _as_data(self._state())

    def _state(self) -> dict[str, Any]:
        team, options = self._team, self._options
        if options is None:
            raise WiringError(
                "only a chat that initiate_chat began has a checkpoint, not a lone send or generate_reply"
            )
        if self._mark is None:
            raise WiringError("this run ended before its chat had begun, so it has no checkpoint; start it again")
        if team.named(_SWARM_EXECUTOR):
            raise WiringError("a chat of initiate_swarm_chat has no checkpoint; use initiate_group_chat and a pattern")
        if ending := self._ending():
            self._move_to(self._mark.position)
        mark, done = self._mark, self._journal.done(self._live.why_no_result(has_begun=True))
        agents = list(dict.fromkeys([*team.agents, *(owner for owner, _ in self._sides)]))
        places = {agent: place for place, agent in enumerate(agents)}
        speaker, listener, chosen = (places.get(agent) for agent in mark.position[:3])
        lengths = [*mark.lengths, *list(self._sides.values())[len(mark.lengths) :]]
        counts = [*mark.reply_counts, *[0] * len(self._sides)]
        prompts = zip(self._prompts(), self._first_prompts, strict=True)
        return {
            "team": described(team),
            "others": [agent.name for agent in agents[len(team.agents) :]],
            "options": _saved_options(options),
            "position": mark.position._replace(speaker=speaker, listener=listener, chosen=chosen)._asdict(),
            "transcript": self.heard[: mark.heard],
            "histories": [
                (places[owner], places.get(peer), history_of(owner, peer)[:length], count)
                for (owner, peer), length, count in zip(self._sides, lengths, counts, strict=False)
                if peer is None or peer in places
            ],
            "tools_due": [name for name in mark.open_calls if team.can_run(name)],
            "refusal": mark.refusal,
            "done": [
                {"calls": [asdict(call) for call in calls], "exit_code": code, **patterns.saved_result(result, agents)}
                for calls, code, result in done
            ],
            "prompts": [(place, now) for place, (now, first) in enumerate(prompts) if now != first],
            # What has run is not run again, so its changes must stay.
            "contexts": patterns.copied(self._contexts) if done else mark.contexts,
            "targets": [patterns.saved_target(target, agents) for target in mark.targets],
            "human_input": list(internals.human_input(team.ends[0])),
            "ending": ending,
        }

    def _ending(self) -> dict[str, Any] | None:
        """How the chat came to its own end, if it did. Only its summary can then be left to do."""
        verdict = self._live.verdict
        if verdict is None or verdict.status not in ("success", "ended"):
            return None
        reason = verdict.reason
        stop = {"code": reason.code, "sentence": reason.sentence, "details": dict(reason.details)}
        stop["quotes"] = list(reason.quotes)
        is_plain = isinstance(verdict.answer, str) or patterns.survives_json(verdict.answer)
        return {"status": verdict.status, "stop": stop, "answer": verdict.answer} if is_plain else None


def history_of(owner: Agent, peer: Agent | None) -> list[dict[str, Any]]:
    history: list[dict[str, Any]] = (
        internals.groupchat_of(owner).messages if peer is None else owner.chat_messages[peer]
    )
    return history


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


def _saved_options(options: Mapping[str, Any]) -> dict[str, Any]:
    saved = {name: options[name] for name in ("silent", "max_turns", "summary_method") if name in options}
    if callable(saved.get("summary_method")):
        return saved | {"summary_method": A_FUNCTION}
    arguments = options.get("summary_args") or {}
    return saved | {"summary_args": {name: arguments[name] for name in arguments if name.startswith("summary_")}}


def _as_data(kept: Mapping[str, Any]) -> dict[str, Any]:
    """Most messages stand in many histories, so each is stored once and referred to by its number."""
    numbers: dict[str, int] = {}

    def number(message: Mapping[str, Any]) -> int:
        return numbers.setdefault(json.dumps(message), len(numbers))

    for _, variables in kept["contexts"]:
        patterns.check_context(variables)
    transcript = [
        {"message": number(each.raw), "is_cut": each.is_cut, "is_canned": each.is_canned} for each in kept["transcript"]
    ]
    histories = [
        {"owner": owner, "peer": peer, "messages": list(map(number, messages)), "auto_replies": count}
        for owner, peer, messages, count in kept["histories"]
    ]
    return {**kept, "messages": list(map(json.loads, numbers)), "transcript": transcript, "histories": histories}


def _refuse(why: str) -> NoReturn:
    raise WiringError(why)
