"""One agent's last turn after a fuse: tools off, and paid from what the budget kept back for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from ..core.errors import log
from ..core.text import text_of, without_reasoning
from ..core.usage import Amount
from ..meter.pricer import LEAST_USEFUL_OUTPUT
from ..runtime.frame import Entered, Frame
from ..runtime.scope import Halt
from . import internals
from .chat import Chat, ChatFrame
from .internals import Agent
from .model_calls import describe
from .team import Raw, as_spoken

_RESERVED_OUTPUT = 400
_FAIR_OUTPUT = 128
_SHORTEST_DIGEST = 200
_INSTRUCTION = {
    "role": "user",
    "content": "The chat has to end now. Without tools or code, give your best answer so far, and say what is undone.",
}


class WrapUp:
    """The last turn that one run owes to `agent`. Building it makes the run's calls leave room for that turn."""

    def __init__(self, chat: Chat, agent: Agent) -> None:
        self._chat = chat
        self._agent = agent
        chat.live.reserve_for_wrap_up(self._worst_case)

    @property
    def is_due(self) -> bool:
        """After a fuse, unless a resumed run has got no further than the run whose wrap-up it would repeat."""
        live = self._chat.live
        has_moved = self._chat.has_a_reply or live.bookmark.resumed_from is None
        return live.verdict is not None and live.verdict.status == "fuse" and has_moved

    def take_turn(self) -> None:
        """Adds nothing if there is no time or money for it, or the agent's model fails."""
        chat, name = self._chat, self._agent.name
        try:
            with Entered(ChatFrame(live=chat.live, payer=name, outer=Frame.current(), chat=chat)):
                text = self._ask()
        except Halt:
            return
        except Exception:
            log.exception("the wrap-up failed; the run keeps its outcome")
            return
        if text:
            spoken = as_spoken(text, name)
            chat.live.wrapped_up(spoken, without_reasoning(text).strip())
            chat.team.append(spoken)

    def _ask(self) -> str | None:
        live = self._chat.live
        with live.wrapping_up(_FAIR_OUTPUT):  # The agent's hooks may call a model too.
            history = self._agent.process_all_messages_before_reply(self._history())
        for messages, least_output in self._requests(history):
            calls_before = live.meter.total().calls
            with live.wrapping_up(least_output), suppress(Halt):
                _, reply = self._agent.generate_oai_reply([*messages, dict(_INSTRUCTION)])
                return text_of(reply.get("content") if isinstance(reply, Mapping) else reply)
            if live.meter.total().calls > calls_before:
                break
        return None

    def _requests(self, history: Sequence[Mapping[str, Any]]) -> Iterator[tuple[Sequence[Mapping[str, Any]], int]]:
        """The whole history, then ever shorter digests of it: the last reply or result can outgrow the reserve."""
        yield history, _FAIR_OUTPUT
        task, *rest = [f"{raw.get('name', raw.get('role'))}: {text_of(raw.get('content'))}" for raw in history] or [""]
        later = "\n\n".join(rest)
        size = len(task) + len(later)
        while size > _SHORTEST_DIGEST:
            size = size * 2 // 3
            opening = task[: size // 2]
            history = [{"role": "user", "content": f"{opening}\n\n[...]\n\n{later[len(opening) - size :]}"}]
            yield history, _FAIR_OUTPUT
        yield history, LEAST_USEFUL_OUTPUT

    def _history(self) -> list[Raw]:
        return list(self._agent.chat_messages[self._chat.team.peer_of(self._agent)])

    def _worst_case(self) -> Amount:
        client, config = next(internals.clients_of(self._agent.client))
        messages = [*internals.system_messages(self._agent), *self._history(), _INSTRUCTION]
        request = describe(self._agent.name, client, config, {**config, "tools": None, "messages": messages})
        output = min(_RESERVED_OUTPUT, request.own_limit or _RESERVED_OUTPUT)
        return self._chat.live.pricer.worst_case(request, output)
