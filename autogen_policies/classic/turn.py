"""One agent's turn in a run: what happens before AutoGen makes the reply, around it, and after."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from ..core.code import fenced_blocks
from ..core.reader import INTERRUPTED, NOT_RUN, tool_calls
from ..core.stop import Stop
from ..core.text import text_of
from ..guarding.borrow import borrow
from ..guarding.live_run import Halt
from . import frame as frames
from . import internals, people, tools, wiring
from .chat import NO_REPLY, Chat, reply_cap
from .frame import Frame
from .internals import Agent
from .seams import reply_hook
from .team import as_spoken

Messages = Sequence[Mapping[str, Any]]

_TELLING_LENGTH = 24
_HUMAN_EXIT = Stop("human_exit", "a person typed exit")


class Turn:
    def __init__(self, chat: Chat, agent: Agent, sender: Agent | None, is_async: bool, outer: Turn | None) -> None:
        self.chat = chat
        self.agent = agent
        self.sender = sender
        self.is_async = is_async
        self.reply: Any = None
        self.runs_calls = False
        self.is_asking_a_person = False
        self.typed: str | None = None
        self.latest_sender = sender
        """For a manager: who sent the message that it is about to pass on."""
        self.next_speaker_is_gated = False
        self.tool_order = asyncio.Lock()
        self._manages = agent is chat.team.manager
        self._manager_turn = outer if outer and outer.chat is chat else None

    def take(self, generate: Callable[[Messages | None], Any], messages: Messages | None) -> Any:
        with self._taken():
            if self.is_asking_a_person:
                self.reply = self.agent.check_termination_and_human_reply(messages, self.sender)[1]
            elif not self._answered_by_hook():
                self.reply = generate(self._defused(messages))
        return self.reply

    async def a_take(self, generate: Callable[[Messages | None], Any], messages: Messages | None) -> Any:
        with self._taken():
            if self.is_asking_a_person:
                self.reply = (await self.agent.a_check_termination_and_human_reply(messages, self.sender))[1]
            elif not self._answered_by_hook():
                self.reply = await generate(self._defused(messages))
        return self.reply

    @contextmanager
    def _taken(self) -> Iterator[None]:
        chat, agent = self.chat, self.agent
        with ExitStack() as stack:
            stack.enter_context(frames.entered(Frame(chat, agent.name, self)))
            if not self._manages:
                self._prepare(stack)
            was_running = not chat.session.halted()
            replies_before = self._auto_replies()
            try:
                yield
                chat.running_calls = False
            except Halt:
                self.reply = None
                if not chat.session.halted():  # Only the closing calls are refused without a stop.
                    raise
            except internals.no_eligible_speaker():
                # Up to 0.2.35, only the sync manager takes a dead end in the speaker transitions as an ending.
                if not self._manages or chat.role != "guarded":
                    raise
            if not self._manages:
                self._conclude(was_running, replies_before)

    def _prepare(self, stack: ExitStack) -> None:
        chat, agent, session = self.chat, self.agent, self.chat.session
        chat.catch_up()
        verdict = session.run.verdict
        asks_people = getattr(agent, "human_input_mode", "NEVER") != "NEVER"
        if chat.role == "guarded":
            succeeded = verdict is not None and verdict.status == "success"
            self.is_asking_a_person = succeeded and asks_people and chat.may_ask_a_person
            session.cut_texts.clear()
            if not self._is_gated():
                session.run.before_turn(agent.name)
        calls = chat.unanswered
        self.runs_calls = bool(calls) and (not calls[0].is_code or agent in chat.team.executors)
        if asks_people:
            stack.enter_context(borrow(agent, "get_human_input", people.ask))
            stack.enter_context(borrow(agent, "a_get_human_input", people.a_ask))
        if getattr(agent, "function_map", None):
            stack.enter_context(borrow(agent, "execute_function", tools.execute))
            stack.enter_context(borrow(agent, "a_execute_function", tools.a_execute))
        if agent in chat.team.executors:
            stack.enter_context(borrow(internals.code_runner(agent), "execute_code_blocks", tools.execute_code))

    def _is_gated(self) -> bool:
        return self._manager_turn is not None and self._manager_turn.next_speaker_is_gated

    def _answered_by_hook(self) -> bool:
        """Run the reply hook for an agent that does not have it first in its own list."""
        if self._is_gated():
            return True
        if self._manages or (wiring.has_hook_first(self.agent) and not self.chat.session.halted()):
            return False
        final, self.reply = reply_hook(self.agent)
        return final

    def _conclude(self, was_running: bool, replies_before: tuple[int, int]) -> None:
        chat, session = self.chat, self.chat.session
        if self.is_asking_a_person and (self.reply is not None or self.typed == "exit"):
            session.run.reopen()
        elif was_running and session.run.verdict and not session.closing and not self.runs_calls:
            self.reply = None  # What a nested chat leaves behind when it is stopped is no reply.
        if self.reply is None:
            self._note_ending(replies_before)
            return
        if self._manager_turn:
            self._manager_turn.latest_sender = self.agent
        spoken = as_spoken(self.reply, self.agent.name)
        # A lone nested reply is seen again as the message that the next one answers.
        if chat.role == "guarded" or chat.entry != "generate_reply" or chat.team.manager or self.runs_calls:
            chat.undelivered = spoken
        if chat.role == "guarded":
            chat.reply_was_cut = any(_repeats(spoken, cut) for cut in session.cut_texts)
            chat.reply_is_canned = self.reply == internals.canned_reply(self.agent)

    def _note_ending(self, replies_before: tuple[int, int]) -> None:
        chat = self.chat
        made, cap = replies_before
        if chat.session.run.verdict:
            chat.may_ask_a_person = False
        if self.typed == "exit" and chat.role == "guarded":
            chat.session.run.halt("stopped", _HUMAN_EXIT)
        # AutoGen zeroes the count when it refuses to reply. Async 0.2 counts twice, so it gets there one early.
        elif chat.ending is None and made + self.is_async >= cap and self._auto_replies()[0] == 0:
            chat.ending = ("fuse", reply_cap(self.agent.name, cap))
        chat.ending = chat.ending or ("ended", NO_REPLY)

    def _auto_replies(self) -> tuple[int, int]:
        return internals.auto_replies(self.agent, self.sender) if internals.is_agent(self.agent) else (0, 2)

    def _defused(self, messages: Messages | None) -> Messages | None:
        """Hide refused code from an executor, which looks back over several messages for something to run."""
        if self.agent not in self.chat.team.executors:
            return messages
        history = self.agent.chat_messages[self.sender] if messages is None else messages
        defused, refused = list(history), False
        for position in reversed(range(len(history))):
            text = text_of(history[position].get("content"))
            if text.startswith((NOT_RUN, INTERRUPTED)) and history[position].get("role") not in ("tool", "function"):
                refused = True
            elif refused and any(fenced_blocks(text)):
                defused[position], refused = {**history[position], "content": text.replace("```", "'''")}, False
                messages = defused
        return messages


def _repeats(spoken: Mapping[str, Any], cut: str) -> bool:
    """Whether a message is made of a reply that was cut short. A one-token verdict behind it does not count."""
    texts = [text_of(spoken.get("content")), *(call.arguments for call in tool_calls(spoken))]
    return any(
        text.strip() == cut or (len(cut) >= _TELLING_LENGTH and cut[-_TELLING_LENGTH:] in text) for text in texts
    )
