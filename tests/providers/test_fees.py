"""Fees beside the tokens, and prices that depend on the host or the tier. The figures are the providers' own."""

import base64

import anthropic
import httpx
import openai
import pytest

from autogen_policies import Budget, Incomplete, MaxTurns, WiringError
from tests.providers.clients import CLAUDE, KEY
from tests.providers.teams import job

ASK = [{"role": "user", "content": "Tell me."}]
SPOKEN = {"modalities": ["text", "audio"], "audio": {"voice": "alloy", "format": "wav"}}
CLIP = {"type": "input_audio", "input_audio": {"format": "wav", "data": base64.b64encode(bytes(4_800_000)).decode()}}
CLAUDES_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def gpt(url=None):
    return openai.OpenAI(api_key=KEY, base_url=url)


def chat(model, url=None, messages=ASK, **options):
    return lambda: gpt(url).chat.completions.create(model=model, messages=messages, max_tokens=1000, **options)


def respond(tool, **options):
    return lambda: gpt().responses.create(model="gpt-4.1", input="Tell me.", tools=[tool], **options)


def claude(tool):
    return lambda: anthropic.Anthropic(api_key=KEY).messages.create(
        model=CLAUDE, messages=ASK, max_tokens=99, tools=[tool]
    )


def completion(prompt=10, tier=None, **details):
    return {
        "choices": [],
        "service_tier": tier,
        "usage": {"prompt_tokens": prompt, "completion_tokens": 1000, **details},
    }


def response(*output):
    return {"output": list(output), "usage": {"input_tokens": 20, "output_tokens": 10}}


def draw(**options):
    return lambda: gpt().images.generate(prompt="A cat.", **options)


# The call, its response, its cost, and whether the meter can know that exactly.
CASES = {
    "audio out": (
        chat("gpt-audio", **SPOKEN),
        completion(completion_tokens_details={"audio_tokens": 1000}),
        0.064025,
        True,
    ),
    "audio in": (
        chat("gpt-audio", messages=[{"role": "user", "content": [CLIP]}]),
        completion(1010, prompt_tokens_details={"audio_tokens": 1000}),
        0.042025,
        True,
    ),
    "web search": (
        respond({"type": "web_search"}, max_tool_calls=2),
        response(*[{"type": "web_search_call"}] * 2),
        0.02012,
        True,
    ),
    "file search": (
        respond({"type": "file_search", "vector_store_ids": ["1"]}, max_tool_calls=1),
        response({"type": "file_search_call"}),
        0.00262,
        True,
    ),
    "claude's search": (
        claude(CLAUDES_SEARCH | {"max_uses": 3}),
        {
            "stop_reason": "end_turn",
            "usage": {"input_tokens": 9000, "output_tokens": 10, "server_tool_use": {"web_search_requests": 3}},
        },
        0.05715,
        True,
    ),
    "a model that searches": (chat("gpt-4o-search-preview"), completion(), 0.045025, False),
    "image tool": (
        respond({"type": "image_generation"}, max_tool_calls=1),
        response({"type": "image_generation_call", "quality": "high", "size": "1024x1024"}),
        0.16712,
        False,
    ),
    "image": (
        draw(model="gpt-image-1", quality="high", size="1024x1024"),
        {
            "usage": {
                "input_tokens": 10,
                "output_tokens": 4160,
                "input_tokens_details": {"text_tokens": 10, "image_tokens": 0},
            }
        },
        0.16645,
        True,
    ),
    "dall-e": (draw(model="dall-e-3", quality="hd", size="1792x1024"), {"data": []}, 0.12, True),
    "speech": (lambda: gpt().audio.speech.create(model="tts-1", voice="alloy", input="x" * 2000), "sound", 0.03, True),
    "transcription": (
        lambda: gpt().audio.transcriptions.create(model="whisper-1", file=("talk.mp3", bytes(960_000))),
        {"text": "Hello.", "usage": {"type": "duration", "seconds": 60}},
        0.006,
        True,
    ),
    "a regional host": (chat("gpt-5.4", "https://eu.api.openai.com/v1"), completion(), 0.015025 * 1.1, True),
    "an older model there": (chat("gpt-4o", "https://eu.api.openai.com/v1"), completion(), 0.010025, True),
    "the fast tier": (chat("gpt-6.1-sol-healthcare", service_tier="fast"), completion(tier="priority"), 0.02004, True),
    "an unlisted tier": (chat("gpt-4o"), completion(tier="scale"), 0.010025, False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fee_is_charged_and_is_held_before_the_call(mock, case):
    call, answer, usd, is_exact = CASES[case]
    mock.services = {"": lambda raw: (answer, 0, usd)}
    with job(Budget(usd=5)) as block:
        call()
    assert (block.usage.usd, block.usage.estimated, block.reason) == (pytest.approx(usd), not is_exact, None)
    if "completion_tokens" not in str(answer):  # Those calls would be cut to fit, which this mock cannot do.
        with job(Budget(usd=usd * 0.9)), pytest.raises(Incomplete):
            call()
        assert len(mock.billed) == 1


@pytest.mark.parametrize("case", ["audio out", "a regional host", "the fast tier"])
def test_the_output_limit_is_sized_at_the_dearer_rate(mock, case):
    call, answer, usd, _ = CASES[case]
    mock.services = {"": lambda raw: ({**answer, "usage": None}, 0, 0)}
    with job(Budget(usd=usd / 2)):
        call()
    assert 450 < int(mock.latest[2].partition(b'"max_tokens": ')[2][:3]) <= 500


@pytest.mark.parametrize(
    ("call", "cure"),
    [
        (respond({"type": "web_search"}), "max_tool_calls"),
        (claude(CLAUDES_SEARCH), "max_uses"),
        (chat("gpt-4o-audio-preview", **SPOKEN), "prices="),
    ],
)
def test_a_fee_with_no_bound_is_refused_only_under_a_hard_cap_in_usd(mock, call, cure):
    mock.services = {"": lambda raw: (completion(), 0, 0)}
    with job(Budget(usd=5)), pytest.raises(WiringError, match=cure):
        call()
    assert mock.billed == []
    with job(MaxTurns(1) | Budget(usd=5, hard=False) | Budget(tokens=900_000)):
        call()
    assert len(mock.billed) == 1


def post(url, **body):
    return lambda: httpx.post(url, json=body).raise_for_status()


GOOGLE = "https://generativelanguage.googleapis.com/v1beta/models"
VERTEX = "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5/publishers/anthropic/models"
GROUNDED = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "b"]}}
BY_HAND = {
    "cohere's embeddings": (
        post("https://api.cohere.com/v2/embed", model="embed-v4.0", texts=["word " * 999]),
        {"meta": {"billed_units": {"input_tokens": 1000}}},
        0.00012,
    ),
    "ollama's embeddings": (
        post("http://localhost:11434/api/embed", model="nomic-embed-text", input="word " * 999),
        {"prompt_eval_count": 1000},
        0,
    ),
    "bedrock's embeddings": (
        post(
            "https://bedrock-runtime.us-east-1.amazonaws.com/model/amazon.titan-embed-text-v1/invoke",
            inputText="word " * 999,
        ),
        {"inputTextTokenCount": 1000},
        0.0001,
    ),
    "gemini's embeddings": (
        post(f"{GOOGLE}/gemini-embedding-001:embedContent", content={"parts": [{"text": "word " * 999}]}),
        {"usageMetadata": {"promptTokenCount": 1000}},
        0.00015,
    ),
    "gemini's search": (
        post(f"{GOOGLE}/gemini-2.5-flash:generateContent", contents=[], tools=[{"googleSearch": {}}]),
        {
            "modelVersion": "gemini-2.5-flash",
            "candidates": [GROUNDED],
            "usageMetadata": {"promptTokenCount": 10, "totalTokenCount": 10},
        },
        0.035003,
    ),
    "claude in a region of vertex": (
        post(f"{VERTEX}/claude-opus-4-6:rawPredict", messages=ASK, max_tokens=1000),
        {"stop_reason": "end_turn", "usage": {"input_tokens": 10, "output_tokens": 1000}},
        0.02505 * 1.1,
    ),
    "grok in a region": (
        post("https://us.api.x.ai/v1/chat/completions", model="grok-4-0709", messages=ASK, max_tokens=1000),
        completion(),
        0.01503 * 1.1,
    ),
}


@pytest.mark.parametrize("case", BY_HAND)
def test_other_apis_are_read_and_priced(mock, case):
    call, answer, usd = BY_HAND[case]
    mock.services = {"": lambda raw: (answer, 0, usd)}
    with job(Budget(usd=9)) as block:
        call()
    assert (block.usage.calls, block.usage.usd, block.usage.estimated) == (1, pytest.approx(usd), False)
