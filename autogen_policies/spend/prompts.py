"""A safe bound on the tokens of a request, before the provider has counted them.

With no tokenizer, a byte may be a token, which is about four times too many. So the bound leans on the bill:
a request costs at most what an earlier one was billed, plus a bound on whatever is new since.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..core.reader import tool_calls
from ..core.text import text_of
from .models import facts_about
from .tokens import byte_count, exact_counter

_TOKENS_AROUND_A_PIECE = 2
_TOKENS_AROUND_A_CALL = 12
_SCHEMA_KEYS = ("tools", "functions", "response_format", "tool_choice", "prediction")


class _Fixed(NamedTuple):
    """A piece of a request whose cost does not come from its text."""

    identity: str
    tokens: int


_Piece = str | _Fixed


@dataclass(frozen=True)
class Prompt:
    bound: int
    likely: int
    """A guess at the real size, for where too high a figure does harm."""
    pieces: Mapping[_Piece, int]


class PromptSizer:
    """Sizes one run's requests to one model. Each text is counted once, however many requests repeat it."""

    def __init__(self, model: str) -> None:
        self._facts = facts_about(model)
        self._exact = exact_counter(model)
        self._sizes: dict[_Piece, int] = {}
        self._billed: dict[str | None, tuple[Mapping[_Piece, int], int]] = {}
        self._surplus = 0

    def count(self, text: str) -> int:
        return (self._exact or byte_count)(text)

    def measure(self, agent: str, request: Mapping[str, Any]) -> Prompt:
        pieces = Counter(self._pieces(request))
        whole = self._size_beyond(pieces, {})
        earlier = filter(None, (self._billed.get(agent) or self._billed.get(None),))
        bound = min([whole, *(billed + self._size_beyond(pieces, known) for known, billed in earlier)])
        likely = bound if self._exact or bound < whole else whole // 3
        return Prompt(bound + self._surplus, likely, pieces)

    def learn(self, agent: str, prompt: Prompt, billed: int) -> None:
        self._billed[agent] = self._billed[None] = (prompt.pieces, billed)
        if billed > prompt.bound:
            # A gateway adds text of its own, or the model is not the one that its name says.
            self._surplus += billed - prompt.bound
            self._exact, self._sizes = None, {}

    def _size_beyond(self, pieces: Mapping[_Piece, int], known: Mapping[_Piece, int]) -> int:
        sizes, total = self._sizes, 0
        for piece, times in pieces.items():
            if (new := times - known.get(piece, 0)) > 0:
                if piece not in sizes:
                    sizes[piece] = (
                        self.count(piece) + _TOKENS_AROUND_A_PIECE if isinstance(piece, str) else piece.tokens
                    )
                total += new * sizes[piece]
        return total

    def _pieces(self, request: Mapping[str, Any]) -> Iterator[_Piece]:
        # Other models' chat templates add a default system prompt, and a long preamble for tools.
        yield _Fixed("template", 8 if self._facts.is_openai else 96)
        for key in _SCHEMA_KEYS:
            if schema := request.get(key):
                yield _Fixed(key, 24 if self._facts.is_openai else 400)
                yield json.dumps(schema, default=str)
        if "prompt" in request:
            yield text_of(request["prompt"])
        for message in request.get("messages") or ():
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
        if isinstance(part, Mapping) and part.get("type") == "image_url":
            return _Fixed(str(hash(str(part.get("image_url")))), self._facts.image_tokens)
        if isinstance(part, Mapping) and "text" not in part:
            return json.dumps(part, default=str)
        return text_of([part])
