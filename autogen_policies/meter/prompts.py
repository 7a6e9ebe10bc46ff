"""A safe bound on the tokens of a request, before the provider has counted them.

With no tokenizer, a byte may be a token, which is about four times too many. So the bound leans on the bill:
a request costs at most what an earlier one was billed, plus a bound on whatever is new since.
"""

from __future__ import annotations

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.reader import tool_calls
from ..core.text import text_of
from ..core.transcript import snapshot
from .catalog import is_at_openai
from .images import image_tokens
from .models import facts_about
from .tokens import byte_count, exact_counter

_TOKENS_AROUND_A_PIECE = 2
_TOKENS_AROUND_A_CALL = 12
_MOST_BYTES_A_TOKEN = 10
_SCHEMA_KEYS = ("tools", "functions", "response_format", "tool_choice", "prediction")
_TEXT_KEYS = ("prompt", "system", "system_instruction", "manual_tool_call_instruction")


class _Fixed(NamedTuple):
    """A piece of a request whose cost does not come from its text."""

    identity: str
    tokens: int


_Piece = str | _Fixed


@dataclass(eq=False)
class Prompt:
    """A request as it was measured. `whole` is the bound from its text alone; `tightest` also uses the bill."""

    messages: list[dict[str, Any]]
    frame: list[_Piece]
    whole: int = 0
    tightest: int = 0
    bound: int = 0
    likely: int = 0
    """A guess at the real size, for where too high a figure does harm."""


class PromptSizer:
    """Sizes one run's requests to one model. Each text is counted once, however many requests repeat it.

    Local servers often serve another model under an OpenAI name, so away from OpenAI the name is not trusted.
    """

    def __init__(self, model: str, url: str | None) -> None:
        self._facts = facts_about(model)
        self._tokenizer = exact_counter(model)
        self._at_openai = is_at_openai(url)
        self._trusts_name = self._facts.is_openai and self._at_openai
        self._sizes: dict[_Piece, int] = {}
        self._latest: dict[str, Prompt] = {}
        self._latest_billed: Prompt | None = None
        self._surplus = 0
        self._smallest_billed = math.inf
        self._hidden = 0

    def count(self, text: str) -> int:
        return self._tokenizer(text) if self._tokenizer and self._trusts_name else byte_count(text)

    def trust_name(self) -> bool:
        """Take the model for what its name says, for want of a bill to go by. False if that changes nothing."""
        if self._trusts_name or self._latest_billed or not self._facts.is_openai:
            return False
        self._trusts_name, self._sizes, self._latest = True, {}, {}
        return True

    def measure(self, agent: str, request: Mapping[str, Any]) -> Prompt:
        messages, frame = list(request.get("messages") or ()), list(self._frame(request))
        earlier = self._latest.get(agent)
        if earlier and earlier.frame == frame and earlier.messages == messages[: len(earlier.messages)]:
            # The usual case: the agent's last request, and a message or two more.
            added = list(map(snapshot, messages[len(earlier.messages) :]))
            size = sum(map(self._size, self._pieces(added)))
            prompt = Prompt(earlier.messages + added, frame, earlier.whole + size, earlier.tightest + size)
        else:
            prompt = self._measure_anew(Prompt(list(map(snapshot, messages)), frame), earlier or self._latest_billed)
        prompt.bound = prompt.tightest + self._surplus
        is_close = (self._tokenizer and self._trusts_name) or prompt.tightest < prompt.whole
        prompt.likely = prompt.tightest if is_close else prompt.whole // 3
        self._latest[agent] = prompt
        return prompt

    def learn(self, prompt: Prompt, billed: int) -> None:
        prompt.tightest = billed
        self._latest_billed = prompt
        # Some gateways add text of their own. That may show as a bill above the bound, or hide in the bound's
        # slack until a shorter request comes; the shortest so far tells best how much it can be.
        self._surplus += max(0, billed - prompt.bound)
        if not self._at_openai and prompt.whole < self._smallest_billed:
            self._smallest_billed, self._hidden = prompt.whole, max(0, billed - prompt.whole // _MOST_BYTES_A_TOKEN)
        if self._trusts_name and (billed > prompt.bound or not self._at_openai):
            self._trusts_name, self._sizes, self._latest = False, {}, {}

    def _measure_anew(self, prompt: Prompt, earlier: Prompt | None) -> Prompt:
        pieces = self._all_pieces(prompt)
        prompt.whole = prompt.tightest = sum(map(self._size, pieces.elements()))
        if earlier:
            added = pieces - self._all_pieces(earlier)
            leaning = earlier.tightest + sum(map(self._size, added.elements()))
            prompt.tightest = min(prompt.whole + self._hidden, leaning)
        return prompt

    def _size(self, piece: _Piece) -> int:
        if not isinstance(piece, str):
            return piece.tokens
        size = self._sizes.get(piece)
        if size is None:
            size = self._sizes[piece] = self.count(piece) + _TOKENS_AROUND_A_PIECE
        return size

    def _all_pieces(self, prompt: Prompt) -> Counter[_Piece]:
        return Counter([*prompt.frame, *self._pieces(prompt.messages)])

    def _frame(self, request: Mapping[str, Any]) -> Iterator[_Piece]:
        # Other models' chat templates add a default system prompt, and a long preamble for tools.
        yield _Fixed("template", 8 if self._trusts_name else 96)
        for key in _SCHEMA_KEYS:
            if schema := request.get(key):
                yield _Fixed(key, 24 if self._trusts_name else 400)
                yield json.dumps(
                    schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema, default=str
                )
        for key in _TEXT_KEYS:
            if key in request:
                yield text_of(request[key])

    def _pieces(self, messages: list[dict[str, Any]]) -> Iterator[_Piece]:
        for message in messages:
            yield str(message.get("role"))
            if name := message.get("name"):
                yield str(name)
            content = message.get("content")
            if isinstance(content, list):
                yield from map(self._part, content)
            else:
                yield text_of(content)
            if message.get("tool_calls") or message.get("function_call"):
                for call in tool_calls(message):
                    yield from (call.name, call.arguments, _Fixed("call", _TOKENS_AROUND_A_CALL))
            if "tool_call_id" in message:
                yield _Fixed("result", _TOKENS_AROUND_A_CALL)

    def _part(self, part: object) -> _Piece:
        if isinstance(part, Mapping) and part.get("type") in ("image_url", "input_image"):
            image = part.get("image_url")
            return _Fixed(str(hash(str(image or part))), image_tokens(image, self._facts))
        if isinstance(part, Mapping) and "text" not in part:
            return json.dumps(part, default=str)
        return text_of([part])
