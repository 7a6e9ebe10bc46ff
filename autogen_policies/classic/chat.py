"""One chat of a run: the guarded one, or one nested in it."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..core.message import SYSTEM_ROLES, Call, Message
from ..core.outcome import Status
from ..core.stop import Stop, stop_for
from ..runtime.approvals import by
from ..runtime.chat_run import ChatRun, Phase
from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame
from . import internals
from .internals import Agent
from .place import Journal, Place
from .team import Messages, Raw, Team, answer_to, as_spoken, asks_to_run, history_of, with_speakers

Role = Literal["guarded", "nested", "selection"]
Entry = Literal["initiate_chat", "send", "generate_reply"]

OWN_PREDICATE = stop_for("own_predicate")
OWN_SELECTOR = stop_for("own_selector")
NO_REPLY = stop_for("no_reply")
REPLIED = stop_for("replied")
_PLANNED = (OWN_PREDICATE.code, OWN_SELECTOR.code, REPLIED.code, "autogen_max_turns")


class Chat:
    """Follows AutoGen's side of one chat: its messages, its open calls, and why AutoGen would end it."""

    def __init__(self, live: ChatRun, team: Team, role: Role, entry: Entry, options: Mapping[str, Any]) -> None:
        """`options` are the arguments of `initiate_chat`. A "selection" is the chat that picks a group's speaker."""
        self.live = live
        self.team = team
        self.role = role
        self.entry = entry
        self.last: Message | None = None
        self.message_count = 0
        self.latest_sender: Agent | None = None
        self.undelivered: Raw | None = None
        """A reply that has been made but not yet sent, with our marks on it. Some are never sent."""
        self.calls_are_running = False
        self.is_async = False
        self.late_summary: Callable[[], Any] | None = None
        """Makes the summary of an async chat, once AutoGen has returned without one."""
        self.tool_order = asyncio.Lock()
        self._feed = ChatFeed(live, [live] if role == "guarded" else [], runs_code=bool(team.executors))
        self.approvals = self._feed.approvals
        self._reader = self._feed.readers[live]
        outer = ChatFrame.current()
        self.journal: Journal = outer.chat.journal if outer and outer.live is live else Journal()
        arguments = options if entry == "initiate_chat" else None
        self.place = Place(live, team, arguments, self.journal) if role == "guarded" else None
        self._max_turns = turns if isinstance(turns := options.get("max_turns"), int) else None
        self._caller = team.ends[0].name
        self._resumed_at = 1
        self._ending: tuple[Status, Stop] | None = None
        self._ended_by_itself = False

    @property
    def is_ending(self) -> bool:
        return self._ending is not None

    @property
    def has_a_reply(self) -> bool:
        """Whether anything but our own refusal has followed the task. An unfinished chat that is resumed needs more."""
        is_finished = self.live.verdict is not None and self.live.verdict.status in ("success", "ended")
        before = 1 if is_finished else self._resumed_at
        return self.message_count > before + bool(self.last and self.last.not_run)

    @property
    def unanswered(self) -> tuple[Call, ...]:
        return self._reader.unanswered

    def received(self, recipient: Agent, sender: Agent, in_a_turn: bool) -> None:
        """AutoGen has stored a message from `sender`. In a group, the manager gets each one exactly once."""
        manager = self.team.manager
        if self.team.links(recipient, sender) and (manager is None or recipient is manager or not self.message_count):
            history = recipient.chat_messages[sender]
            if self.place and not self.message_count:
                pairs_own = with_speakers(history[:-1], recipient.name, sender.name)
                self._record(history_of(manager, None) if manager else pairs_own)
            self.latest_sender = sender
            was_judged = self.live.verdict is None
            self.observe(as_spoken(history[-1], sender.name))
            if self.place and self.last:
                if self.last.not_run and self.live.verdict:
                    self.journal.turn_is_void = True
                self.place.delivered(sender, recipient, in_a_turn, was_judged)

    def take_up(self, transcript: list[Raw], count: int, was_judged: bool) -> None:
        """Go on from a checkpoint, the last `count` of whose messages are this chat's own.

        The policies see the last message if it is the task, or if the stopped run had not judged it.
        """
        is_news = count == 1 or not was_judged
        known = transcript[:-1] if is_news else transcript
        self._record(known)
        callers = (raw["name"] for raw in reversed(known) if "name" in raw and asks_to_run(raw))
        self._caller = next(callers, self._caller)
        if count > 1:
            self.live.resume()
        self.last, self.message_count, self._resumed_at = self.live.last, count - is_news, count
        if is_news:
            self.observe(transcript[-1])

    def begin_with(self, messages: Messages, agent: Agent, sender: Agent | None) -> None:
        """Catch up with the messages for which an agent has been asked, directly, for a reply."""
        spoken = with_speakers(messages, agent.name, sender.name if sender else "user")
        if self.team.manager is agent:
            self._record(history_of(agent, None) if self.place else ())
            spoken = spoken[-1:]
        elif self.role != "guarded":
            # The earlier turns of this exchange were seen one by one, so only calls that are about to run are new.
            self._reader.skip_task()
            runs_calls = agent in self.team.executors or getattr(agent, "function_map", None)
            spoken = [raw for raw in spoken[-1:] if runs_calls and asks_to_run(raw)]
        for position, raw in enumerate(spoken, start=1):
            if raw["role"] in SYSTEM_ROLES:
                if self.role == "guarded":
                    self.live.record(raw)
            elif position < len(spoken):
                self.live.observe(raw, self._reader)
                self.live.reopen()
            else:
                self.observe(raw)

    def asked_by(self, calls: Iterable[Call]) -> list[Call]:
        """The calls as they would run, with the agent that made them."""
        mended = (call if call.is_code else replace(call, arguments=internals.mended(call.arguments)) for call in calls)
        return by(self._caller, mended)

    def will_end(self, status: Status, stop: Stop) -> None:
        """AutoGen is about to end the chat by itself. The first cause stands, until another message comes."""
        self._ending = self._ending or (status, stop)

    def observe(self, raw: Mapping[str, Any]) -> None:
        made = self.undelivered or raw
        self.undelivered = self._ending = None
        self.calls_are_running = False
        self.message_count += 1
        if self.role != "selection":
            marks = {key: made[key] for key in ("typed", "finish_reason") if key in made}
            self.last = self._feed.observe({**raw, **marks}, canned=self._is_canned(made))
            self._caller = self.last.speaker if self.last.calls or not self.unanswered else self._caller

    def catch_up(self) -> None:
        """Observe a reply that AutoGen has gone past without sending it."""
        if self.undelivered is not None:
            self.observe(self.undelivered)

    def conclude(self) -> None:
        """The chat is over: fix the reason, and leave the histories valid for the summary. Safe to repeat."""
        if self.place and self.live.phase is Phase.RUNNING:
            if self.entry == "generate_reply" and self.undelivered:
                self.catch_up()
                self.will_end("ended", REPLIED)
            self.catch_up()
            self._ended_by_itself = self.live.end_chat(self._natural_ending, _PLANNED)
            self.tidy()
            self.place.keep()
        elif self.role == "nested":
            self.tidy()

    def refusal_by(self, agent: Agent) -> Raw | None:
        """The answer with which `agent` must turn down the calls that are waiting, if it must."""
        calls = self.unanswered
        if not calls or (calls[0].is_code and agent not in self.team.executors):
            return None
        if not self.live.halted():
            return answer_to(calls, refusal) if (refusal := self._feed.refusal) else None
        # `tidy` answers a group's calls, which saves a round, and the calls of an agent that is asked to speak again.
        if self.team.manager or (self.last and self.last.speaker == agent.name and self.entry != "generate_reply"):
            return None
        return answer_to(calls, self.live.why_no_result(self.calls_are_running)) if self._must_answer(calls) else None

    def _natural_ending(self) -> tuple[Status, Stop]:
        """Why the chat is over, given that no policy ended it."""
        if self._ending:
            return self._ending
        if self.team.manager:
            limit = internals.running_groupchat(self.team.manager).max_round
            if self.message_count < limit:
                return "ended", OWN_SELECTOR
            return "fuse", stop_for("max_round", {"limit": limit})
        if self._max_turns is None:
            return "ended", NO_REPLY
        if self.message_count >= 2 * self._max_turns:
            return "fuse", stop_for("autogen_max_turns", {"limit": self._max_turns})
        # AG2 checks the reply cap between turns, without asking for a reply.
        initiator, recipient = self.team.ends
        return reply_cap(recipient.name, internals.auto_replies(recipient, initiator)[1])

    def tidy(self) -> None:
        """Answer the calls that the chat ended on, so that it can be summed up, or go on, without a 400."""
        self.catch_up()
        status = self.live.verdict.status if self.live.verdict else None
        # A caller that steps through a pair's chat will run the calls itself.
        is_one_step = self.entry == "generate_reply" or (self.entry == "send" and status == "ended")
        if self.last is None or self.live.guard.state.only_watches or (is_one_step and not self.team.manager):
            return
        if (calls := self.unanswered) and self._must_answer(calls):
            answer = answer_to(calls, self.live.why_no_result(self.calls_are_running))
            self.observe(as_spoken(answer, self.team.executor_for(calls, self.last.speaker)))
            self.team.append(self.last.raw, only_after_calls=not calls[0].is_code)
        elif self.last.raw.get("role") in ("tool", "function"):
            self.team.append(self.last.raw, only_after_calls=True)  # The chat ended before everyone had this result.

    def _must_answer(self, calls: Sequence[Call]) -> bool:
        """A tool call always needs a result. Code needs one only where it was turned down, lest it run later."""
        verdict = self.live.verdict
        if not calls[0].is_code:
            return True
        return verdict is not None and verdict.status != "success" and not self._ended_by_itself

    def _record(self, earlier: Messages) -> None:
        for raw in earlier:
            self.live.record(raw, self._is_canned(raw))

    def _is_canned(self, raw: Mapping[str, Any]) -> bool:
        return any(internals.is_canned(raw, agent) for agent in self.team.agents if agent.name == raw.get("name"))


@dataclass(kw_only=True, slots=True, eq=False)
class ChatFrame(Frame):
    """A place in a classic chat."""

    chat: Chat


def reply_cap(agent: str, limit: int) -> tuple[Status, Stop]:
    """The ending by `max_consecutive_auto_reply`. A cap of 0 is how a program asks one question, so it is no fuse."""
    return ("fuse", stop_for("reply_cap", {"limit": limit, "agent": agent})) if limit else ("ended", REPLIED)
