"""The three places where AutoGen asks whether to go on: the predicate, the selector and the reply hook."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ..core.errors import WiringError
from ..core.text import text_of
from . import frame as frames
from . import internals
from .chat import OWN_PREDICATE, OWN_SELECTOR, Chat
from .frame import Frame
from .internals import Agent

if TYPE_CHECKING:
    from .guard import Guard

_METHODS = ("auto", "manual", "random", "round_robin")


def should_terminate(guard: Guard, message: Mapping[str, Any]) -> bool:
    """The predicate. Messages are observed as they are stored, so asking twice changes nothing."""
    frame = _frame_of(guard, "is_termination_msg=guard")
    if frame is None:
        return False  # `GroupChatManager.resume` asks before its chat begins.
    if frame.chat.role == "nested" and not frame.chat.session.halted():
        # Success policies do not see this chat, and the guard has displaced the predicate that would have ended it.
        return text_of(message.get("content")) == "TERMINATE"
    return _must_stop(frame, message)


def _must_stop(frame: Frame, message: Mapping[str, Any]) -> bool:
    chat, turn = frame.chat, frame.turn
    if turn is None:
        return False
    if turn.agent is not chat.team.manager:
        # True would make a member prompt on stdin. A member is stopped by its reply hook instead.
        return turn.is_asking_a_person
    chat.catch_up()
    if not chat.session.halted():
        return False
    chat.may_ask_a_person = False
    if turn.is_async:
        # An async manager asks before it passes the message on, so True alone would lose the last message.
        manager: Agent = turn.agent
        groupchat = internals.running_groupchat(manager)
        if isinstance(groupchat.speaker_selection_method, Selector):
            return False
        for agent in groupchat.agents:
            if agent is not turn.latest_sender:
                manager.send(message, agent, request_reply=False, silent=True)
    return True


class Selector:
    """A `speaker_selection_method` that ends the chat once the run must stop, and otherwise defers to `inner`."""

    def __init__(self, guard: Guard, inner: str | Callable[..., Any], *, attached: bool = False) -> None:
        if not (callable(inner) or (isinstance(inner, str) and inner.lower() in _METHODS)):
            raise ValueError(f"inner is {inner!r}; pass one of {', '.join(map(repr, _METHODS))}, or a function")
        self.guard = guard
        self.inner = inner
        self.attached = attached

    def __call__(self, last_speaker: Agent, groupchat: Any) -> Any:
        frame = _frame_of(self.guard, "speaker_selection_method=guard.speaker_selection(...)")
        if frame is None or frame.turn is None:
            raise WiringError(
                "a guarded GroupChat is choosing a speaker outside any run, where no limit could hold; "
                "start it with initiate_chat(manager, ...), not run_chat or select_speaker, or detach the guard"
            )
        chat = frame.chat
        chat.catch_up()
        if not chat.session.halted():
            choice = self._choose(last_speaker, groupchat, chat)
            if choice is not None:
                return choice
            chat.ending = ("ended", OWN_SELECTOR)
        chat.may_ask_a_person = False
        if not frame.turn.is_async:
            return None
        # Up to 0.2.35 an async manager crashes on None. An agent that gives no reply ends the chat as well.
        frame.turn.next_speaker_is_gated = True
        return groupchat.agents[0]

    def _choose(self, last_speaker: Agent, groupchat: Any, chat: Chat) -> Any:
        if callable(self.inner):
            return self.inner(last_speaker, groupchat)
        if self.inner.lower() != "manual":
            return self.inner  # The string, not an agent, so that AutoGen still routes calls to their executor.
        # AutoGen falls back on the next agent only if the attribute itself says "manual".
        manual = copy.copy(groupchat)
        manual.speaker_selection_method = "manual"
        with chat.session.waiting_for_a_person():
            return manual.select_speaker(last_speaker, chat.team.manager)

    def __repr__(self) -> str:
        return f"{self.guard!r}.speaker_selection({self.inner!r})"


@dataclass(frozen=True)
class Registration:
    """The `config` of a registered reply hook, by which a run finds its guard."""

    guard: Guard


def reply_hook(
    recipient: Agent, messages: object = None, sender: Agent | None = None, config: object = None
) -> tuple[bool, Any]:
    """Answers refused calls before they run, and gives no reply once the run must stop."""
    frame = frames.current()
    if frame is None or frame.turn is None or frame.turn.agent is not recipient:
        return False, None
    if (refusal := frame.chat.refusal_by(recipient)) is not None:
        return True, refusal
    if frame.chat.session.halted():
        return True, None
    frame.chat.running_calls = frame.turn.runs_calls
    return False, None


@dataclass(frozen=True, eq=False)
class AttachedPredicate:
    """The guard beside an agent's own predicate. `partners` are the agents with whom its chats are guarded."""

    guard: Guard
    own: Callable[[Mapping[str, Any]], object]
    partners: tuple[Agent, ...] | None

    def __call__(self, message: Mapping[str, Any]) -> object:
        frame = frames.current()
        if frame is None or not frame.chat.session.serves(self.guard):
            return self.own(message)
        try:
            own = self.own(message)
        except (AttributeError, TypeError):
            if message.get("content") is not None:
                raise
            own = self.own({**message, "content": ""})
        return _either(frame, message, own) if own else _must_stop(frame, message)


def beside_own_predicate(predicate: Callable[..., object], agent: Agent, message: Mapping[str, Any]) -> object:
    """Around a predicate of the user's, in a chat that is guarded through some other seam."""
    own, frame = predicate(message), frames.current()
    return _either(frame, message, own) if own and frame else own


def _either(frame: Frame, message: Mapping[str, Any], own: object) -> object:
    """The user's predicate has fired, which AutoGen does not report. Ours may have too."""
    chat = frame.chat
    chat.ending = chat.ending or ("ended", OWN_PREDICATE)
    if frame.turn and frame.turn.agent is chat.team.manager and chat.session.halted():
        return _must_stop(frame, message)
    return own


def _frame_of(guard: Guard, wiring: str) -> Frame | None:
    frame = frames.current()
    if frame is not None and frame.chat.session.serves(guard):
        return frame
    if frame is not None or frames.in_unguarded_reply.get():
        raise WiringError(
            "this chat calls a guard from inside another function, where the start of the run cannot be seen. "
            f"Pass {wiring} as it is, or keep your function and call guard.attach(...) on the finished team"
        )
    return None
