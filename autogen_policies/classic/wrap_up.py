"""One agent's last turn after a fuse: tools off, and paid from what the budget kept back for it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..core.run import log
from ..core.text import text_of, without_reasoning
from ..core.usage import Amount
from ..guarding.live_run import Halt
from ..guarding.till import LEAST_USEFUL_OUTPUT
from . import frame as frames
from . import internals
from .chat import Chat
from .frame import Frame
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
    def __init__(self, chat: Chat, agent: Agent) -> None:
        self._chat = chat
        self._agent = agent
        chat.session.till.reserve = self._worst_case

    def take_turn(self) -> str | None:
        """The agent's text, or None if there is no time or money for it, or its model fails."""
        session = self._chat.session
        session.till.reserve = Amount
        session.wrapping_up = True
        try:
            with frames.entered(Frame(self._chat, self._agent.name)):
                text = self._ask()
        except Exception:
            log.exception("the wrap-up failed; the run keeps its outcome")
            return None
        finally:
            session.wrapping_up = False
        if text:
            spoken = as_spoken(text, self._agent.name)
            session.run.record(spoken)
            self._chat.team.append(spoken)
        return text and without_reasoning(text).strip()

    def _ask(self) -> str | None:
        session = self._chat.session
        for messages, least_output in self._requests():
            session.till.least_output = least_output
            calls_before = session.meter.total().calls
            try:
                _, reply = self._agent.generate_oai_reply([*messages, dict(_INSTRUCTION)])
            except Halt:
                if session.halted() or session.meter.total().calls > calls_before:
                    return None
                continue
            return text_of(reply.get("content") if isinstance(reply, Mapping) else reply)
        return None

    def _requests(self) -> Iterator[tuple[Sequence[Mapping[str, Any]], int]]:
        """The whole history, then ever shorter digests of it: the last reply or result can outgrow the reserve."""
        history = self._agent.process_all_messages_before_reply(self._history())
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
        till = self._chat.session.till
        client, config = next(internals.clients_of(self._agent.client))
        messages = [*internals.system_messages(self._agent), *self._history(), _INSTRUCTION]
        call = describe(self._agent.name, client, config, {**config, "tools": None, "messages": messages})
        output = min(_RESERVED_OUTPUT, call.own_limit or _RESERVED_OUTPUT)
        return till.quote(call, till.measure(call).bound, output).amount(output)
