"""The APIs that we know: how to recognise a request, where its output limit goes, and where a response has its bill.

A place in a JSON document is written as a path, such as "choices.*.finish_reason". Spaces separate alternatives.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import Any
from urllib.parse import unquote, urlsplit

import msgspec

from . import rates
from .rates import Fees, Params


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    """One API. A request is in it if its URL matches, it names a model, and it has one of the `prompt` keys."""

    url: str
    """A pattern for the end of the URL's path. It captures `model` where the body has none."""
    prompt: tuple[str, ...] = ("messages",)
    marker: str | None = None
    """A key that it must have too, where other APIs share the URL."""
    default_model: str | None = None
    operation: str = "chat"
    """As OpenTelemetry's `gen_ai.operation.name` has it."""
    seller: str | None = None
    """Its name in genai-prices, if the URL's path gives the seller away."""
    limits: tuple[str, ...] = ()
    """The places for an output limit. The first is for models that reason, and the last for the others."""
    streams: bool = False
    """What a request does unless its body says otherwise."""
    fees: Callable[[Params, str], Fees] = rates.chat_fees
    usage: str = "usage"
    extractor: tuple[str, str] | None = None
    """The provider and the flavour under which genai-prices reads `usage`."""
    counts: Mapping[str, str] = field(default_factory=dict)
    """By unit, the places in `usage` that we read ourselves."""
    has_running_usage: bool = False
    """A stream reports its usage so far, which is final only once the reply has ended."""
    endings: str = ""
    texts: str = ""
    hosted_tools: str = ""
    """Where a response records each use of a tool that the provider ran."""


_KEYS_ONLY = msgspec.json.Decoder(dict[str, msgspec.Raw])
_MESSAGES_FIRST = b'{"messages":'
_DEPLOYMENT = r"(/deployments/(?P<model>[^/]+))?"
_GOOGLE_MODEL = r"/(models|tunedModels|endpoints)/(?P<model>[^/:]+)"
_AWS_MODEL = r"/model/(?P<model>.+)"

CHAT = Dialect(
    url=_DEPLOYMENT + "/chat/completions",
    default_model="unnamed",
    limits=("max_completion_tokens", "max_tokens"),
    usage="usage x_groq.usage",
    extractor=("openai", "chat"),
    counts={
        "input_tokens": "prompt_tokens",
        "output_tokens": "completion_tokens",
        "total_tokens": "total_tokens",
        "cache_write_tokens": "prompt_tokens_details.cache_creation_tokens",
        "web_searches": "num_search_queries",
    },
    endings="choices.*.finish_reason",
    texts=" ".join(
        f"choices.*.{holder}.{part}"
        for holder in ("message", "delta")
        for part in ("content", "reasoning_content", "tool_calls.*.function.*", "function_call.*")
    ),
)
COMPLETIONS = replace(
    CHAT,
    url=_DEPLOYMENT + "/completions",
    prompt=("prompt",),
    default_model=None,
    operation="text_completion",
    limits=("max_tokens",),
    texts="choices.*.text",
)
RESPONSES = Dialect(
    url="/responses",
    prompt=("input", "prompt", "previous_response_id"),
    limits=("max_output_tokens",),
    usage="usage response.usage",
    extractor=("openai", "responses"),
    counts={"total_tokens": "total_tokens"},
    endings="incomplete_details.reason response.incomplete_details.reason",
    hosted_tools="output.* response.output.*",
)
_ANTHROPIC = Dialect(
    url="/v1/messages",
    limits=("max_tokens",),
    usage="usage message.usage",
    extractor=("anthropic", "default"),
    has_running_usage=True,
    endings="stop_reason delta.stop_reason",
)
GEMINI = Dialect(
    url=_GOOGLE_MODEL + ":(g|streamG)enerateContent",
    prompt=("contents",),
    operation="generate_content",
    seller="google",
    limits=("generation_config.max_output_tokens", "generationConfig.maxOutputTokens"),
    usage="usageMetadata",
    extractor=("google", "default"),
    counts={"total_tokens": "totalTokenCount"},
    has_running_usage=True,
    endings="candidates.*.finishReason promptFeedback.blockReason",
)
_OLLAMA = Dialect(
    url="/api/(chat|generate)",
    prompt=("messages", "prompt"),
    seller="ollama",
    limits=("options.num_predict",),
    streams=True,
    usage=".",
    counts={"input_tokens": "prompt_eval_count", "output_tokens": "eval_count"},
    endings="done_reason",
)
_EMBEDDINGS = Dialect(
    url=_DEPLOYMENT + "/embeddings",
    prompt=("input", "texts", "inputs", "inputText", "prompt", "requests", "content", "instances"),
    operation="embeddings",
    fees=lambda params, model: rates.NO_FEES,
    usage=".",
    counts={
        "input_tokens": "usage.total_tokens usage.prompt_tokens meta.billed_units.input_tokens prompt_eval_count "
        "inputTextTokenCount usageMetadata.promptTokenCount"
    },
)
PURCHASE = Dialect(url="", operation="purchase", fees=lambda params, what: Fees(params, params, is_the_bill=True))
"""What `charge` is told of. Its params are its counts."""

_DIALECTS = (
    CHAT,
    COMPLETIONS,
    RESPONSES,
    _ANTHROPIC,
    replace(_ANTHROPIC, url=_AWS_MODEL + "/invoke(-with-response-stream)?", marker="anthropic_version", seller="aws"),
    replace(_ANTHROPIC, url="/anthropic" + _GOOGLE_MODEL + ":(r|streamR)awPredict", seller="google"),
    GEMINI,
    Dialect(
        url=_AWS_MODEL + "/converse(-stream)?",
        seller="aws",
        limits=("inferenceConfig.maxTokens",),
        usage="usage metadata.usage",
        extractor=("aws", "default"),
        endings="stopReason messageStop.stopReason",
    ),
    Dialect(  # Cohere bills `billed_units`, which is less than the `tokens` that it also reports.
        url="/v[12]/chat",
        prompt=("messages", "chat_history", "message"),
        limits=("max_tokens",),
        usage="usage meta delta.usage response.meta",
        counts={"input_tokens": "billed_units.input_tokens", "output_tokens": "billed_units.output_tokens"},
        endings="finish_reason delta.finish_reason",
    ),
    _OLLAMA,
    replace(_EMBEDDINGS, url="/api/embed(dings)?", seller="ollama"),
    _EMBEDDINGS,
    replace(_EMBEDDINGS, url="/v[12]/embed"),
    replace(_EMBEDDINGS, url=r"/models/(?P<model>[^/:]*embed[^/:]*):(embedContent|batchEmbedContents|predict)"),
    replace(_EMBEDDINGS, url="/model/(?P<model>.*embed.*)/invoke", seller="aws"),
    Dialect(
        url=_DEPLOYMENT + "/images/(generations|edits)",
        prompt=("prompt",),
        default_model="dall-e-2",
        operation="generate_content",
        fees=rates.image_fees,
        extractor=("openai", "images"),
    ),
    Dialect(url=_DEPLOYMENT + "/audio/speech", prompt=("input",), operation="speech", fees=rates.speech_fees),
    Dialect(
        url=_DEPLOYMENT + "/audio/(transcriptions|translations)",
        prompt=("upload_bytes",),
        operation="transcription",
        fees=rates.transcription_fees,
        usage=".",
        counts={
            "input_tokens": "usage.input_tokens",
            "input_audio_tokens": "usage.input_token_details.audio_tokens",
            "output_tokens": "usage.output_tokens",
            "audio_seconds": "duration usage.seconds",
        },
    ),
)


@lru_cache(maxsize=1024)
def dialects_at(url: str) -> tuple[tuple[Dialect, str | None], ...]:
    """Each dialect that a request to this URL may be in, with the model that its path names."""
    path = unquote(urlsplit(url).path)
    matches = ((dialect, re.search(f"{dialect.url}/?$", path)) for dialect in _DIALECTS)
    return tuple((dialect, match.groupdict().get("model")) for dialect, match in matches if match)


def parsed(value: Any) -> Any:
    """The document in these bytes, or any other value as it is. Raises ValueError if they are not JSON."""
    if not isinstance(value, bytes | msgspec.Raw):
        return value
    try:
        return msgspec.json.decode(value)
    except msgspec.DecodeError:  # It refuses half of a surrogate pair, which providers take.
        return json.loads(bytes(value))


def params_in(body: bytes | str, earlier: bytes = b"") -> Params:
    """A request's body. Its "messages" are left to be `parsed`, since most of them were in the last request too.

    `earlier` is that request's array of messages. Where the body begins with it, that part is not even scanned.
    """
    start, known = len(_MESSAGES_FIRST), memoryview(earlier)[:-1]
    if known and isinstance(body, bytes) and body.startswith(_MESSAGES_FIRST) and body.startswith(known, start):
        with suppress(msgspec.DecodeError):
            rest = _shallow(_MESSAGES_FIRST + b"[0" + body[start + len(known) :])
            end = start + len(known) + len(rest["messages"]) - len(b"[0")
            return rest | {"messages": msgspec.Raw(memoryview(body)[start:end])}
    try:
        return _shallow(body)
    except msgspec.DecodeError:
        return {**json.loads(body)}


def _shallow(body: bytes | str) -> dict[str, Any]:
    return {key: raw if key == "messages" else parsed(raw) for key, raw in _KEYS_ONLY.decode(body).items()}


def found(document: Any, paths: str) -> list[Any]:
    """Everything at these paths but nulls. The path "." is the document itself."""
    results: list[Any] = []
    for path in _steps(paths):
        _collect(document, path, results)
    return results


def last(document: Any, paths: str) -> Any:
    values = found(document, paths)
    return values[-1] if values else None


def _collect(value: Any, path: tuple[str, ...], results: list[Any]) -> None:
    for depth, step in enumerate(path, start=1):
        if step == "*":
            for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
                _collect(item, path[depth:], results)
            return
        if not isinstance(value, dict) or (value := value.get(step)) is None:
            return
    if value is not None:
        results.append(value)


@cache
def _steps(paths: str) -> list[tuple[str, ...]]:
    return [tuple(filter(None, path.split("."))) for path in paths.split()]
