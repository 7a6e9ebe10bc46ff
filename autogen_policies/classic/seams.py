"""The three places where AutoGen asks whether to go on: the predicate, the selector and the reply hook."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from ..core.errors import WiringError
from ..core.text import text_of
from ..runtime import patching
from ..runtime.base import BaseGuard
from . import internals
from .chat import OWN_PREDICATE, OWN_SELECTOR, Chat, ChatFrame
from .internals import Agent
from .turn import ClassicTurn

in_unguarded_reply: ContextVar[bool] = ContextVar("autogen_policies_in_unguarded_reply", default=False)
"""Lets a seam tell that it is being used in a chat that no guard knew of."""

_METHODS = ("auto", "manual", "random", "round_robin")


def should_terminate(guard: BaseGuard, message: Mapping[str, Any]) -> bool:
    """The predicate. Messages are observed as they are stored, so asking twice changes nothing."""
    frame = _frame_of(guard, "is_termination_msg=guard")
    if frame is None:
        return False  # `GroupChatManager.resume` asks before its chat begins.
    if frame.chat.role == "nested" and not frame.live.halted():
        # Success policies do not see this chat, and the guard has displaced the predicate that would have ended it.
        return text_of(message.get("content")) == "TERMINATE"
    return _must_stop(frame, message)


def _must_stop(turn: ChatFrame, message: Mapping[str, Any]) -> bool:
    if not isinstance(turn, ClassicTurn):
        return False
    if not turn.manages:
        return turn.is_asking_a_person or turn.stops_by_predicate
    chat = turn.chat
    chat.catch_up()
    if not chat.live.halted():
        return False
    if turn.is_async:
        # An async manager asks before it passes the message on, so True alone would lose the last message.
        if selector_of(turn.agent):
            return False
        for agent in internals.running_groupchat(turn.agent).agents:
            if agent is not (chat.latest_sender or turn.sender):
                turn.agent.send(message, agent, request_reply=False, silent=True)
    return True


class Selector:
    """A `speaker_selection_method` that ends the chat once the run must stop, and otherwise defers to `inner`."""

    def __init__(self, guard: BaseGuard, inner: str | Callable[..., Any], *, attached: bool = False) -> None:
        if not (callable(inner) or (isinstance(inner, str) and inner.lower() in _METHODS)):
            raise ValueError(f"inner is {inner!r}; pass one of {', '.join(map(repr, _METHODS))}, or a function")
        self.guard = guard
        self.inner = inner
        self.attached = attached

    def __call__(self, last_speaker: Agent, groupchat: Any) -> Any:
        frame = _frame_of(self.guard, "speaker_selection_method=guard.speaker_selection(...)")
        if not isinstance(frame, ClassicTurn):
            raise WiringError(
                "a guarded GroupChat is choosing a speaker outside any run, where no limit could hold; "
                "start it with initiate_chat(manager, ...), not run_chat or select_speaker, or detach the guard"
            )
        chat = frame.chat
        chat.catch_up()
        if chat.place and (chosen := chat.place.chosen_before_the_stop()):
            return chosen
        # AutoGen counts the rounds of a resumed chat from 0.
        if chat.live.halted() or (chat.place and chat.place.position.rounds >= groupchat.max_round):
            return None
        if (choice := self._choose(last_speaker, groupchat, chat)) is None:
            chat.will_end("ended", OWN_SELECTOR)
        return choice

    def _choose(self, last_speaker: Agent, groupchat: Any, chat: Chat) -> Any:
        if callable(self.inner):
            return self.inner(last_speaker, groupchat)
        if self.inner.lower() != "manual":
            return self.inner  # The string, not an agent, so that AutoGen still routes calls to their executor.
        # AutoGen falls back on the next agent only if the attribute itself says "manual".
        manual = copy.copy(groupchat)
        manual.speaker_selection_method = "manual"
        with chat.live.stopwatch.paused():
            return manual.select_speaker(last_speaker, chat.team.manager)

    def __repr__(self) -> str:
        return f"{self.guard!r}.speaker_selection({self.inner!r})"


@dataclass(frozen=True)
class Registration:
    """The `config` of a registered reply hook, by which a run finds its guard."""

    guard: BaseGuard


def reply_hook(
    recipient: Agent, messages: object = None, sender: Agent | None = None, config: object = None
) -> tuple[bool, Any]:
    """Answers refused calls before they run, and gives no reply once the run must stop."""
    turn = ClassicTurn.in_progress()
    return turn.hook() if turn and turn.agent is recipient else (False, None)


@dataclass(frozen=True, eq=False)
class AttachedPredicate:
    """The guard beside an agent's own predicate. Each of `circles` is the agents of one `attach`."""

    guard: BaseGuard
    own: Callable[[Mapping[str, Any]], object]
    circles: tuple[tuple[Agent, ...], ...]

    def __call__(self, message: Mapping[str, Any]) -> object:
        frame = _current_frame()
        if frame is None or not frame.live.serves(self.guard):
            return self.own(message)
        if isinstance(frame, ClassicTurn) and frame.stops_by_predicate:
            return True
        try:
            own = self.own(message)
        except (AttributeError, TypeError):
            if message.get("content") is not None:
                raise
            own = self.own({**message, "content": ""})
        return _either(frame, message, own) if own else _must_stop(frame, message)


def beside_own_predicate(predicate: Callable[..., object], agent: Agent, message: Mapping[str, Any]) -> object:
    """Around a predicate of the user's, in a chat that is guarded through some other seam."""
    own, frame = predicate(message), ChatFrame.current()
    if own and frame:
        return _either(frame, message, own)
    # A manager with no seam of ours must stop too, or it would choose a speaker for a chat that is over.
    if isinstance(frame, ClassicTurn) and frame.manages and frame.agent is agent and not selector_of(agent):
        return _must_stop(frame, message)
    return own


def selector_of(manager: Agent) -> Selector | None:
    method = internals.running_groupchat(manager).speaker_selection_method
    return method if isinstance(method, Selector) else None


def _either(frame: ChatFrame, message: Mapping[str, Any], own: object) -> object:
    """The user's predicate has fired, which AutoGen does not report. Ours may have too."""
    frame.chat.will_end("ended", OWN_PREDICATE)
    if isinstance(frame, ClassicTurn) and frame.manages and frame.live.halted():
        return _must_stop(frame, message)
    return own


def displaced() -> WiringError:
    return WiringError(
        "undoing another patch of AutoGen also removed the guard's wrappers, so this chat's start was not seen. "
        "They are back now: start the chat again, or build the Guard after the patch is undone"
    )


def _current_frame() -> ChatFrame | None:
    """A seam that is asked outside any run is the last chance to notice that the run's start was missed."""
    if (frame := ChatFrame.current()) is None and {"receive", "a_receive"} & patching.restore():
        raise displaced()
    return frame


def _frame_of(guard: BaseGuard, wiring: str) -> ChatFrame | None:
    frame = _current_frame()
    if frame is not None and frame.live.serves(guard):
        return frame
    if frame is not None or in_unguarded_reply.get():
        raise WiringError(
            "this chat calls a guard from inside another function, where the start of the run cannot be seen. "
            f"Pass {wiring} as it is, or keep your function and call guard.attach(...) on the finished team"
        )
    return None
