"""A safe bound on the tokens of a request, before the provider has counted them.

With no tokenizer, a byte may be a token, which is about four times too many. So the bound leans on the bill:
a request costs at most what an earlier one was billed, plus a bound on whatever is new since.
tiktoken is used where its encodings are already on disk. Nothing is downloaded.
"""

from __future__ import annotations

import base64
import hashlib
import io
import json
import math
import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Raw

from .dialects import found, last, parsed
from .prices import facts_about, is_at_openai
from .rates import Params
from .requests import ModelRequest

# tiktoken names each cached file after the address it came from, and has no way to ask whether it has one.
_ENCODING_FILES = {
    "cl100k_base": "9b5ad71b2ce5302211f9c61530b329a4922fc6a4",
    "o200k_base": "fb374d419588a4632f3f557e76b4b70aebbca790",
}
_ENCODING_HASHES = {
    "cl100k_base": "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7",
    "o200k_base": "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d",
}
_O200K_MODELS = re.compile(r"(?:ft:)?(?:gpt-4o|chatgpt-4o|gpt-4\.?[15]\b|gpt-5|o[134]\b)")
_CL100K_MODELS = re.compile(r"(?:ft:)?(?:gpt-4\b|gpt-3\.?5|text-embedding-(?:3|ada))")
# tiktoken takes quadratic time over a long run of one character, or overflows its stack.
_SLICE = 4_000

_TOKENS_AROUND_A_PIECE = 2
_TOKENS_AROUND_A_CALL = 16
_MOST_BYTES_A_TOKEN = 10
_PATCH_PIXELS = 32
_TOKENS_A_PATCH = 1.2
# Characters of base64, at 8 kbit/s when compressed and 128 kbit/s as WAV, with 32 tokens to a second.
_LEAST_CHARACTERS_AN_AUDIO_TOKEN, _LEAST_CHARACTERS_A_WAV_TOKEN = 40, 640

# No two dialects use one of these keys differently, so one reading serves them all.
_SCHEMA_KEYS = {"tools", "functions", "tool_choice", "toolConfig", "prediction"}
_SCHEMA_KEYS |= {"response_format", "format", "text", "output_config", "output_format", "outputConfig"}
_TEXT_KEYS = {"system", "system_instruction", "systemInstruction", "instructions", "manual_tool_call_instruction"}
_TEXT_KEYS |= {"prompt", "suffix", "preamble", "message", "documents", "tool_results"}
_PLAIN_MESSAGE = {"role", "name", "content"}
_ID_KEYS = {"id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"}
_DATA_KEYS = {"input", "args", "arguments", "parameters", "response", "json", "outputs", "documents"}
_UNBILLED_KEYS = {"type", "tool_responses", "cache_control"}
_IMAGE_TYPES = ("image_url", "input_image", "image")


def byte_count(text: str) -> int:
    """A bound that cannot undercount: no tokenizer makes more than one token of a byte."""
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))


def rough_counter(model: str | None = None) -> Callable[[str], int]:
    """A best guess for reports, where nothing is capped: an encoding on disk, else four bytes to a token."""
    return _tokenizer_of(model or "") or _tokenizer_of("gpt-4o") or (lambda text: -(-byte_count(text) // 4))


class _Fixed(NamedTuple):
    """A piece of a request whose cost does not come from its text."""

    identity: str
    tokens: int
    is_audio: bool = False


_Piece = str | _Fixed


@dataclass(eq=False)
class Prompt:
    """A request as it was measured. `whole` is the bound from its text alone; `tightest` also uses the bill."""

    messages: list[Any]
    frame: list[_Piece]
    text: bytes
    """The messages as they were sent, if we saw that."""
    whole: int = 0
    tightest: int = 0
    audio: int = 0
    """The part of it that is sound, which has a price of its own."""
    bound: int = 0
    likely: int = 0
    """A guess at the real size, for where too high a figure does harm."""


class PromptSizer:
    """Sizes one run's requests to one model. Each text is counted once, however many requests repeat it.

    Local servers often serve another model under an OpenAI name, so away from OpenAI the name is not trusted.
    """

    def __init__(self, model: str, url: str | None) -> None:
        self._facts = facts_about(model)
        self._tokenizer = _tokenizer_of(model)
        self._at_openai = is_at_openai(url)
        self._trusts_name = self._facts.is_openai and self._at_openai
        self._sizes: dict[str, int] = {}
        self.latest: dict[str, Prompt] = {}
        """By agent."""
        self._latest_billed: Prompt | None = None
        # Some gateways add text of their own. It may show as a bill above the bound, which makes a surplus. Or it may
        # hide in the bound's slack until a shorter request comes, so the smallest one so far says how much it can be.
        self._surplus = self._hidden = 0
        self._smallest_billed = math.inf

    @property
    def has_a_bill(self) -> bool:
        return self._latest_billed is not None

    def count(self, text: str) -> int:
        return self._tokenizer(text) if self._tokenizer and self._trusts_name else byte_count(text)

    def trust_name(self) -> bool:
        """Take the model for what its name says, for want of a bill to go by. False if that changes nothing."""
        if self._trusts_name or self._latest_billed or not self._facts.is_openai:
            return False
        self._trusts_name, self._sizes, self.latest = True, {}, {}
        return True

    def measure(self, request: ModelRequest) -> Prompt:
        params, keys = request.params, request.dialect.prompt
        key = next((key for key in keys if key in params), "")
        given, earlier = params.get(key) or [], self.latest.get(request.agent)
        frame, text = list(self._frame(params, key)), bytes(given) if isinstance(given, Raw) else b""
        if earlier and earlier.frame == frame and (added := _added_since(earlier, given, text)) is not None:
            # The usual case: the agent's last request, and a message or two more.
            pieces = list(self._pieces(added))
            size, audio = sum(map(self._size, pieces)), earlier.audio + _audio_in(pieces)
            prompt = Prompt(earlier.messages + added, frame, text, earlier.whole + size, earlier.tightest + size, audio)
        else:
            prompt = self._measure_anew(Prompt(_messages_in(given), frame, text), earlier or self._latest_billed)
        prompt.bound = prompt.tightest + self._surplus
        is_close = (self._tokenizer and self._trusts_name) or prompt.tightest < prompt.whole
        prompt.likely = prompt.tightest if is_close else prompt.whole // 3
        self.latest[request.agent] = prompt
        return prompt

    def learn(self, prompt: Prompt, billed: int) -> None:
        prompt.tightest = billed
        self._latest_billed = prompt
        self._surplus += max(0, billed - prompt.bound)
        if not self._at_openai and prompt.whole < self._smallest_billed:
            self._smallest_billed, self._hidden = prompt.whole, max(0, billed - prompt.whole // _MOST_BYTES_A_TOKEN)
        if self._trusts_name and (billed > prompt.bound or not self._at_openai):
            self._trusts_name, self._sizes, self.latest = False, {}, {}

    def _measure_anew(self, prompt: Prompt, earlier: Prompt | None) -> Prompt:
        pieces = self._all_pieces(prompt)
        prompt.whole = prompt.tightest = sum(map(self._size, pieces.elements()))
        prompt.audio = _audio_in(pieces.elements())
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

    def _frame(self, params: Params, messages_key: str) -> Iterator[_Piece]:
        # Other models' chat templates add a default system prompt, and a long preamble for tools.
        yield _Fixed("template", 8 if self._trusts_name else 96)
        for key, value in params.items():
            if key == "generationConfig":
                key, value = "response_format", found(value, "responseSchema responseJsonSchema")
            if value and key in _SCHEMA_KEYS:
                yield _Fixed(key, 24 if self._trusts_name else 400)
                yield _as_json(value.model_json_schema() if hasattr(value, "model_json_schema") else value)
            elif key in _TEXT_KEYS and key != messages_key:
                yield from self._pieces(value)
            elif key == "images":
                yield from map(self._image, value or ())

    def _pieces(self, value: Any) -> Iterator[_Piece]:
        if isinstance(value, list | tuple) and value and isinstance(value[0], int):  # The caller has tokenized it.
            yield _Fixed("tokens", len(value))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._pieces(item)
        elif isinstance(value, dict):
            yield from self._pieces_of_part(value)
        elif value is not None:
            yield str(value)

    def _pieces_of_part(self, part: dict[str, Any]) -> Iterator[_Piece]:
        if part.keys() <= _PLAIN_MESSAGE and isinstance(part.get("content"), str):
            yield from map(str, part.values())
            return
        kind = str(part.get("mimeType") or part.get("mime_type") or "")
        if part.get("type") in _IMAGE_TYPES or kind.startswith("image/") or isinstance(part.get("image"), dict):
            yield self._image(last(part, ". image_url image_url.url"))
            return
        for key, value in part.items():
            if isinstance(value, str) and key in _ID_KEYS:
                yield _Fixed("call", _TOKENS_AROUND_A_CALL)
            elif key == "input_audio" or (key == "data" and kind.startswith("audio/")):
                yield _Fixed(str(hash(str(value))), _audio_tokens(value if key == "input_audio" else part), True)
            elif key == "images":
                yield from map(self._image, value or ())
            elif key in _DATA_KEYS and not isinstance(value, str):
                yield from (_as_json(value), _Fixed("call", _TOKENS_AROUND_A_CALL))
            elif key not in _UNBILLED_KEYS:
                yield from self._pieces(value)

    def _image(self, image: object) -> _Fixed:
        """Only an image that is in the request has a known size."""
        tokens = self._facts.image_tokens
        if self._facts.bills_every_patch and isinstance(image, str) and image.startswith("data:"):
            tokens = min(_patch_tokens(image.partition(",")[2]) or tokens, tokens)
        return _Fixed(str(hash(str(image))), tokens)


def _tokenizer_of(model: str) -> Callable[[str], int] | None:
    """The model's own, if it is one of OpenAI's and is on disk."""
    encoding = "o200k_base" if _O200K_MODELS.match(model) else "cl100k_base" if _CL100K_MODELS.match(model) else None
    default = os.environ.get("DATA_GYM_CACHE_DIR", os.path.join(tempfile.gettempdir(), "data-gym-cache"))
    folder = os.environ.get("TIKTOKEN_CACHE_DIR", default)
    if encoding and folder and os.access(path := Path(folder, _ENCODING_FILES[encoding]), os.R_OK):
        return _load(encoding, path)
    return None


@lru_cache(maxsize=8)
def _load(encoding: str, path: Path) -> Callable[[str], int] | None:
    if hashlib.sha256(path.read_bytes()).hexdigest() != _ENCODING_HASHES[encoding]:
        return None  # tiktoken would replace a damaged file with a download.
    import tiktoken

    encode = tiktoken.get_encoding(encoding).encode_ordinary
    return lambda text: sum(len(encode(text[start : start + _SLICE])) for start in range(0, len(text), _SLICE))


def _messages_in(given: Any) -> list[Any]:
    """Copies, since a caller may change its own. One text, or one list of tokens, is one message."""
    given = parsed(given)
    return list(map(copy, given)) if isinstance(given, list) and given and not isinstance(given[0], int) else [given]


def _added_since(earlier: Prompt, given: Any, text: bytes) -> list[Any] | None:
    """The messages that follow those of `earlier`, or None if these do not begin with them."""
    if text and earlier.text:
        end = len(earlier.text) - 1  # Where the earlier array closed, this one must go on.
        is_longer = text.startswith(memoryview(earlier.text)[:end]) and text.startswith(b",", end)
        return parsed(b"[" + text[end + 1 :]) if is_longer else None
    messages, known = _messages_in(given), len(earlier.messages)
    return messages[known:] if messages[:known] == earlier.messages else None


def _audio_in(pieces: Iterable[_Piece]) -> int:
    return sum(piece.tokens for piece in pieces if not isinstance(piece, str) and piece.is_audio)


def _audio_tokens(audio: Any) -> int:
    """The most that a clip in a request can cost."""
    is_wav = "wav" in str(last(audio, "format mimeType mime_type"))
    least = _LEAST_CHARACTERS_A_WAV_TOKEN if is_wav else _LEAST_CHARACTERS_AN_AUDIO_TOKEN
    return len(last(audio, "data") or "") // least + 1


def _patch_tokens(encoded: str) -> int | None:
    import imagesize  # type: ignore[import-untyped]

    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(encoded)))
    except ValueError:
        return None
    patches = math.ceil(width / _PATCH_PIXELS) * math.ceil(height / _PATCH_PIXELS)
    return math.ceil(patches * _TOKENS_A_PATCH) if min(width, height) > 0 else None


def _as_json(value: object) -> str:
    return json.dumps(value, default=str, ensure_ascii=False)
