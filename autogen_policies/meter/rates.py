"""What one unit of each kind costs, and the fees that a request may run up beside its text.

Units have the names that genai-prices gives them. A fee that is known only as a sum is counted in the unit "usd".
"""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from typing import Any, NamedTuple

Counts = Mapping[str, Any]
Params = Mapping[str, Any]

_NONE: Counts = {}

MILLION = 1_000_000
OTHER_UNITS = {
    "input_audio_tokens": ("input_audio_mtok", MILLION),
    "input_image_tokens": ("input_image_mtok", MILLION),
    "input_video_tokens": ("input_video_mtok", MILLION),
    "output_audio_tokens": ("output_audio_mtok", MILLION),
    "output_image_tokens": ("output_image_mtok", MILLION),
    "output_reasoning_tokens": ("output_reasoning_mtok", MILLION),
    "web_searches": ("web_searches_kcount", 1000),
    "storage_searches": ("storage_searches_kcount", 1000),
    "audio_seconds": ("audio_hours", 3600),
    "input_characters": ("input_mchars", MILLION),
}
"""Each unit's price in genai-prices, and how many units that price is for."""

# What a unit is taken to cost where the model lists no price for it. For searches it is the dearest on the list.
_GUESSES = {"web_searches": Decimal("0.035"), "storage_searches": Decimal("0.0025"), "guessed_usd": Decimal(1)}
_NEVER_AS_TEXT = ("input_audio_tokens", "output_audio_tokens")

# By quality, the tokens and the price of a 1024 x 1024 image from gpt-image-1.
_SQUARE_IMAGE = {"low": (272, Decimal("0.011")), "medium": (1056, Decimal("0.042")), "high": (4160, Decimal("0.167"))}
_DALL_E_2 = {"256x256": Decimal("0.016"), "512x512": Decimal("0.018"), "1024x1024": Decimal("0.02")}
_DALL_E_3_STEP = Decimal("0.04")
_CODE_CONTAINER = Decimal("0.03")
_TOKENS_A_SEARCH = 10_000
_TOKENS_AN_INPUT_IMAGE = 6_500
_SPOKEN_TOKENS_A_CHARACTER = 3
_LEAST_AUDIO_BYTES_A_SECOND = 4_000


class Rates(NamedTuple):
    """USD for one token of each kind, and for one request. Like a `Listing`, it can be asked for its `rates`."""

    input: Decimal
    output: Decimal
    cached_input: Decimal
    cache_write: Decimal
    hour_cache_write: Decimal
    request: Decimal
    others: Mapping[str, Decimal] = _NONE
    is_guess: bool = False
    """The service tier has no listed price, so these are the standard rates."""

    @classmethod
    def of(
        cls,
        input: Decimal | None,
        output: Decimal | None,
        cached_input: Decimal | None = None,
        cache_write: Decimal | None = None,
        hour_cache_write: Decimal | None = None,
        request: Decimal | None = None,
    ) -> Rates:
        """A kind of input that has no rate of its own costs what the nearest kind does."""
        plain = input or Decimal(0)
        read = plain if cached_input is None else cached_input
        write = cache_write or plain
        return cls(plain, output or Decimal(0), read, write, hour_cache_write or write, request or Decimal(0))

    def cost(self, prompt_tokens: int, completion_tokens: int, counts: Counts | None = None) -> Decimal:
        """Tokens in `counts` are parts of the prompt or of the completion."""
        usd = self.request + prompt_tokens * self.input + completion_tokens * self.output
        if not counts:
            return usd
        cached = min(counts.get("cache_read_tokens", 0), prompt_tokens)
        written = min(counts.get("cache_write_tokens", 0), prompt_tokens - cached)
        usd += cached * (self.cached_input - self.input) + written * (self.cache_write - self.input)
        usd += min(counts.get("cache_write_1h_tokens", 0), written) * (self.hour_cache_write - self.cache_write)
        return Decimal(usd + self.beside_text(counts))

    def beside_text(self, counts: Counts) -> Decimal:
        """What `counts` cost on top of the same tokens as text."""
        usd = Decimal(0)
        for unit, count in counts.items():
            if (rate := Decimal(1) if unit == "usd" else self.others.get(unit, _GUESSES.get(unit))) is not None:
                as_text = (self.input if unit.startswith("input") else self.output) if unit.endswith("tokens") else 0
                usd += Decimal(str(count)) * (rate - as_text)
        return usd

    def knows(self, counts: Counts) -> bool:
        """Whether every unit that was counted has a price."""
        return not any(unit not in self.others and (unit in _GUESSES or unit in _NEVER_AS_TEXT) for unit in counts)

    def rates(self, prompt_tokens: int, tier: str | None = None) -> Rates:
        return self


FREE = Rates.of(None, None)


class Fees(NamedTuple):
    """The most that a request can be billed for beside its text."""

    counts: Counts = _NONE
    certain: Counts = _NONE
    """The part of `counts` that is billed although the response does not report it."""
    prompt_tokens: int = 0
    """Tokens that the request does not show, such as the results of a search."""
    output_tokens: int = 0
    """Tokens that no output limit covers."""
    output_unit: str | None = None
    """What the output may be in place of text."""
    unbounded: str | None = None
    """If nothing bounds a fee, how the user could."""
    is_the_bill: bool = False
    """The model bills `certain` and no tokens."""


NO_FEES = Fees()


def chat_fees(params: Params, model: str) -> Fees:
    """Searches and other tools that the provider runs, and output that is not text."""
    searches = params.get("web_search_options") is not None or "-search-" in model
    kinds = params.get("modalities") or (params.get("generationConfig") or {}).get("responseModalities")
    if not (searches or kinds or params.get("tools") or "-image" in model):
        return NO_FEES
    certain, cure, results = {"web_searches": 1} if searches else {}, None, 0
    counts: Counter[str] = Counter(certain)
    for tool in filter(lambda tool: isinstance(tool, dict), params.get("tools") or ()):
        if (fee := fee_of_tool(tool)) is None:
            continue
        uses = 1 if _is_billed_once(tool, model) else tool.get("max_uses") or params.get("max_tool_calls")
        if not uses:
            setting = "max_uses on the tool" if "name" in tool else "max_tool_calls" if "type" in tool else None
            cure = f"Set {setting}, or use" if setting else "Use"
        counts.update({unit: count * (uses or 1) for unit, count in fee.items()})
        results += (uses or 1) * _TOKENS_A_SEARCH * ("type" in tool and "guessed_usd" not in fee)
    asked = f"{kinds} {model}".lower()
    unit = "output_audio_tokens" if "audio" in str(kinds).lower() else "output_image_tokens" * ("image" in asked)
    return Fees(counts, certain, results, output_unit=unit or None, unbounded=cure)


def fee_of_tool(tool: Params) -> Counts | None:
    """For one use of a tool that the provider runs. `tool` is its definition, or a response's record of the use."""
    kind = str(tool.get("type") or " ".join(tool))
    if re.search(r"\b(web_search|x_search|google_?[sS]earch)", kind):
        return {"web_searches": 1}
    if kind.startswith("file_search"):
        return {"storage_searches": 1}
    if kind.startswith("image_generation"):
        return {"guessed_usd": _SQUARE_IMAGE.get(tool.get("quality", ""), _SQUARE_IMAGE["high"])[1] * _area(tool)}
    return {"guessed_usd": _CODE_CONTAINER} if kind.startswith("code_interpreter") else None


def image_fees(params: Params, model: str) -> Fees:
    images, size = int(params.get("n") or 1), params.get("size") or "1024x1024"
    if model.startswith("dall-e"):
        steps = 1 + (params.get("quality") == "hd") + (size != "1024x1024")
        usd = images * (steps * _DALL_E_3_STEP if model == "dall-e-3" else _DALL_E_2.get(size, _DALL_E_2["1024x1024"]))
        return Fees({"usd": usd}, {"usd": usd}, is_the_bill=True)
    square = _SQUARE_IMAGE.get(params.get("quality", ""), _SQUARE_IMAGE["high"])[0]
    # Later models write more tokens for the same picture, and publish no table of them.
    tokens = math.ceil(images * square * _area(params)) * (1 if model.startswith("gpt-image-1") else 2)
    given = _TOKENS_AN_INPUT_IMAGE * (params.get("uploads") or len(params.get("images") or ()))
    return Fees({"input_image_tokens": given}, {}, given, tokens, "output_image_tokens")


def speech_fees(params: Params, model: str) -> Fees:
    counts = {"input_characters": len(str(params["input"]))}
    if model.startswith("tts-1"):
        return Fees(counts, counts, is_the_bill=True)
    return Fees(counts, counts, output_tokens=counts["input_characters"] * _SPOKEN_TOKENS_A_CHARACTER)


def transcription_fees(params: Params, model: str) -> Fees:
    seconds = math.ceil(params["upload_bytes"] / _LEAST_AUDIO_BYTES_A_SECOND)
    if "whisper" in model:
        return Fees({"audio_seconds": seconds})
    heard, written = 20 * seconds, 8 * seconds
    return Fees({"audio_seconds": seconds, "input_audio_tokens": heard}, {}, heard, written)


def _is_billed_once(tool: Params, model: str) -> bool:
    """A container serves a whole response. Before Gemini 3, a prompt was billed as one search however many it ran."""
    return tool.get("type") == "code_interpreter" or ("type" not in tool and bills_one_search(model))


def bills_one_search(model: str) -> bool:
    return "gemini-1" in model or "gemini-2" in model


def _area(params: Params) -> Decimal:
    """In squares of 1024 pixels. Left to itself, the model may choose 1024 x 1536."""
    size = re.fullmatch(r"(\d+)x(\d+)", str(params.get("size")))
    return max(Decimal(int(size[1]) * int(size[2])) / 1024**2, Decimal(1)) if size else Decimal("1.5")
