"""One agent's turn in a run: what happens before AutoGen makes the reply, around it, and after."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, Literal

from ..core.message import Call
from ..core.reader import code_calls, tool_calls
from ..core.stop import stop_for
from ..core.text import text_of
from ..runtime.approvals import Answer
from ..runtime.chat_run import Phase
from ..runtime.frame import Entered, Frame
from ..runtime.patching import Patched
from ..runtime.scope import Halt
from . import internals, tools
from .chat import NO_REPLY, Chat, ChatFrame, reply_cap
from .internals import Agent
from .team import Messages, answers, as_spoken, asks_to_run, defused, merged, without_calls

Seam = Literal["hook", "predicate"]

_TELLING_LENGTH = 24


class ClassicTurn(ChatFrame):
    """The frame of one `generate_reply`.

    `is_stock` says that no subclass overrides that method. `seam` is the guard's seam that AutoGen's own reaches first.
    """

    def __init__(
        self, chat: Chat, agent: Agent, sender: Agent | None, *, is_async: bool, is_stock: bool, seam: Seam | None
    ) -> None:
        super().__init__(live=chat.live, payer=agent.name, outer=Frame.current(), chat=chat)
        self.agent = agent
        self.sender = sender
        self.is_async = is_async
        self.manages = agent is chat.team.manager
        self.is_asking_a_person = False
        self.stops_by_predicate = False
        self.typed: str | None = None
        self._is_stock = is_stock
        self._seam = seam if is_stock else None
        self._reply: Any = None
        self._runs_calls = False
        self._cut_texts: list[str] = []
        self._batch: list[Call] = []
        self._refused: list[tuple[Call, str]] = []

    @staticmethod
    def in_progress() -> ClassicTurn | None:
        frame = ChatFrame.current()
        return frame if isinstance(frame, ClassicTurn) else None

    @property
    def asks_people(self) -> bool:
        return getattr(self.agent, "human_input_mode", "NEVER") != "NEVER"

    def take(self, generate: Callable[[Messages | None], Any], messages: Messages | None) -> Any:
        with self._taken():
            if self.is_asking_a_person:
                self._reply = self.agent.check_termination_and_human_reply(messages, self.sender)[1]
            elif calls := self._calls_to_approve():
                self._hear_answers(self.chat.approvals.ask_about(calls))
            if not self.is_asking_a_person and not self._answered_in_place_of_a_seam():
                self._reply = self._with_refusals(generate(self._runnable(messages)))
        return self._reply

    async def a_take(self, generate: Callable[[Messages | None], Any], messages: Messages | None) -> Any:
        with self._taken():
            if self.is_asking_a_person:
                self._reply = (await self.agent.a_check_termination_and_human_reply(messages, self.sender))[1]
            elif calls := self._calls_to_approve():
                self._hear_answers(await self.chat.approvals.a_ask_about(calls))
            if not self.is_asking_a_person and not self._answered_in_place_of_a_seam():
                self._reply = self._with_refusals(await generate(self._runnable(messages)))
        return self._reply

    def hook(self) -> tuple[bool, Any]:
        """As a reply function: answer refused calls before they run, and give no reply once the run must stop."""
        if (refusal := self.chat.refusal_by(self.agent)) is not None:
            return True, refusal
        if self.chat.role == "selection":
            return False, None  # Let AutoGen read a choice that was paid for. Another model call raises `Halt`.
        if self.live.halted():
            return True, None
        if self._refused and len(self._refused) == len(self._batch):
            return True, answers(self._refused) if self._count_as_auto_reply() else None
        self.chat.calls_are_running = self._runs_calls
        return False, None

    def model_was_cut(self, texts: list[str]) -> None:
        self._cut_texts += texts
        if self.live.bookmark.ran_out:
            self.chat.journal.turn_is_void = True

    @contextmanager
    def _taken(self) -> Iterator[None]:
        chat = self.chat
        with Entered(self), ExitStack() as patches:
            if not self.manages:
                self._prepare(patches)
            was_running = not self.live.halted()
            replies_before = self._auto_replies()
            try:
                yield
                chat.calls_are_running = False
            except Halt:
                self._reply = None
                # Let it go on up from a summary or a wrap-up, and from a selection, which would else pick anyone.
                if not self.live.halted() or chat.role == "selection":
                    raise
                if self.manages:
                    internals.give_back_caches(self.agent)
            except internals.no_eligible_speaker():
                # Up to 0.2.35 an async manager, unlike a sync one, lets this out when no speaker is chosen.
                if not self.manages or not (chat.role == "guarded" or chat.is_ending or self.live.halted()):
                    raise
                internals.give_back_caches(self.agent)
            if not self.manages:
                self._conclude(was_running, replies_before)

    def _prepare(self, patches: ExitStack) -> None:
        chat, agent = self.chat, self.agent
        chat.catch_up()
        if chat.place:
            self.is_asking_a_person = self.live.thinks_it_is_done and self.asks_people and not chat.is_ending
            # Under `max_turns`, the initiator also takes turns of its own, between the manager's rounds.
            if isinstance(self.outer, ClassicTurn) and self.outer.manages:
                chat.place.chose(agent)
            self.live.before_turn(agent.name)
            if self.live.halted() and not self.is_asking_a_person:
                chat.journal.turn_is_void = True
        calls = chat.unanswered
        self._runs_calls = bool(calls) and (not calls[0].is_code or agent in chat.team.executors)
        if self.asks_people:
            patches.enter_context(Patched(agent, "get_human_input", _ask_a_person))
            patches.enter_context(Patched(agent, "a_get_human_input", _a_ask_a_person))
        if getattr(agent, "function_map", None):
            patches.enter_context(Patched(agent, "execute_function", tools.execute))
            patches.enter_context(Patched(agent, "a_execute_function", tools.a_execute))
        if agent in chat.team.executors:
            patches.enter_context(Patched(internals.code_runner(agent), "execute_code_blocks", tools.execute_code))
        if chat.approvals:
            patches.enter_context(Patched(agent, "run_code", tools.run_code))

    def _calls_to_approve(self) -> list[Call]:
        chat, last = self.chat, self.chat.last
        if not chat.approvals or self.live.halted() or chat.refusal_by(self.agent):
            return []
        if last and last.kind == "task" and last.speaker != self.agent.name and self.agent in chat.team.executors:
            return chat.asked_by(chat.unanswered or code_calls(last.text))
        return chat.asked_by(chat.unanswered) if self._runs_calls else []

    def _hear_answers(self, heard: list[Answer]) -> None:
        self._batch = [call for call, _ in heard]
        self._refused = [(call, text) for call, text in heard if text]
        if self._batch[0].is_code and 0 < len(self._refused) < len(self._batch):
            # A message of code cannot be split as a batch of tools can. AutoGen's own executors run it block by
            # block, each of which is checked. Any other kind is shown none of it.
            is_checked = self._is_stock and internals.has_only_stock_replies(self.agent)
            self._refused = [] if is_checked else [(call, self._refused[0][1]) for call in self._batch]

    def _count_as_auto_reply(self) -> bool:
        """Count a refusal, which AutoGen never sees, towards `max_consecutive_auto_reply`. False at the cap."""
        made, cap = self._auto_replies()
        if self.asks_people or not internals.is_agent(self.agent):
            return True
        internals.reply_counts(self.agent)[self.sender] = made + 1 if made < cap else 0
        return made < cap

    def _runnable(self, messages: Messages | None) -> Messages | None:
        """The history less what was refused, so that not even a reply function of the user's own can run it."""
        if not self._refused and self.agent not in self.chat.team.executors:
            return messages
        history = self.agent.chat_messages[self.sender] if messages is None else messages
        shown = without_calls(history, [call for call, _ in self._refused]) if self._refused else defused(history)
        return messages if shown is history else shown

    def _with_refusals(self, reply: Any) -> Any:
        return merged(reply, self._refused, self._batch) if 0 < len(self._refused) < len(self._batch) else reply

    def _answered_in_place_of_a_seam(self) -> bool:
        """Do the reply hook's work here, if the agent has no such hook or the user's code would run before it."""
        if self.manages or self._seam == "hook":
            return False
        final, self._reply = self.hook()
        # True from the predicate makes an agent that asks people prompt on stdin, which a fuse must not do.
        self.stops_by_predicate = final and self._seam == "predicate" and self._reply is None and not self.asks_people
        return final and not self.stops_by_predicate

    def _conclude(self, was_running: bool, replies_before: tuple[int, int]) -> None:
        chat, live = self.chat, self.live
        if chat.role == "selection":
            return
        if self.hosts_a_chat and live.verdict:
            chat.journal.turn_is_void = True
        if self.is_asking_a_person and (self._reply is not None or self.typed == "exit"):
            live.reopen()
        elif was_running and live.verdict and live.phase is Phase.RUNNING and not self._runs_calls:
            self._reply = None  # A chat nested in this turn was stopped, and its summary must not pass for a reply.
        if self._reply is None:
            self._note_ending(replies_before)
            return
        spoken = as_spoken(self._reply, self.agent.name)
        # The calls of a lone nested reply are seen later, as the message that their executor is asked to answer.
        if chat.role == "guarded" or chat.entry != "generate_reply" or chat.team.manager or not asks_to_run(spoken):
            if any(_repeats(spoken, cut) for cut in self._cut_texts):
                spoken["finish_reason"] = "length"
            if self.typed and self.typed == spoken.get("content"):
                spoken["typed"] = True
            chat.undelivered = spoken

    def _note_ending(self, replies_before: tuple[int, int]) -> None:
        made, cap = replies_before
        if self.typed == "exit" and self.chat.role == "guarded":
            self.live.halt("stopped", stop_for("human_exit"))
        # AutoGen zeroes the count when it refuses to reply. Async 0.2 counts twice, so it gets there one early.
        elif made + self.is_async >= cap and self._auto_replies()[0] == 0:
            self.chat.will_end(*reply_cap(self.agent.name, cap))
        self.chat.will_end("ended", NO_REPLY)

    def _auto_replies(self) -> tuple[int, int]:
        return internals.auto_replies(self.agent, self.sender) if internals.is_agent(self.agent) else (0, 2)


def _ask_a_person(original: Callable[..., str], agent: Agent, *args: Any, **kwargs: Any) -> str:
    """The wait is outside any Timeout, and what was typed may say why the chat ended."""
    if (turn := ClassicTurn.in_progress()) is None:
        return original(*args, **kwargs)
    with turn.live.stopwatch.paused():
        turn.typed = original(*args, **kwargs)
    return turn.typed


async def _a_ask_a_person(original: Callable[..., Awaitable[str]], agent: Agent, *args: Any, **kwargs: Any) -> str:
    if (turn := ClassicTurn.in_progress()) is None:
        return await original(*args, **kwargs)
    with turn.live.stopwatch.paused():
        turn.typed = await original(*args, **kwargs)
    return turn.typed


def _repeats(spoken: Mapping[str, Any], cut: str) -> bool:
    """Whether the message holds the text of that cut reply. A turn may make other calls, such as a one-token vote."""
    texts = [text_of(spoken.get("content")), *(call.arguments for call in tool_calls(spoken))]
    return any(
        text.strip() == cut or (len(cut) >= _TELLING_LENGTH and cut[-_TELLING_LENGTH:] in text) for text in texts
    )
