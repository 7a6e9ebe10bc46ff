"""What is particular to some providers' bills, limits and errors."""

import pytest
from pydantic import BaseModel, Field

from autogen_policies import Budget, Guard, Keyword, MaxTurns, WiringError
from tests.providers.clients import on
from tests.providers.mock import Refuse, Say
from tests.providers.teams import AUTOGEN

ESSAY = "word " * 9000
LONG_TASK = "word " * 1500
CLAUDES = ("anthropic", "anthropic-v2", "anthropic-on-aws", "bedrock", "bedrock-v2")
RESPONSES = ("responses", "responses-v2")


@on("openai", "azure", "gemini", "vertex", "xai", *CLAUDES, *RESPONSES, streamed=True)
def test_what_a_cache_reads_and_writes_is_priced_as_billed(team, mock, name):
    mock.script = [Say("Hi.", cached=0.5, written=0.25 if name in CLAUDES else 0)]
    usage = team.run(MaxTurns(1), task=LONG_TASK).usage
    assert (usage.tokens, usage.usd, usage.estimated) == (mock.tokens, pytest.approx(mock.usd), False)


@on("openai", "anthropic", "responses")
def test_a_prompt_that_is_written_to_the_cache_stays_within_the_cap(team, mock, name):
    model = {} if name == "anthropic" else {"model": "gpt-5.6-sol"}
    if model:
        mock.dialect.rates, mock.dialect.ceiling = (5, 30, 0.5, 6.25), None
    mock.script = [Say("Hi.", written=1), Say(ESSAY, written=1)]
    outcome = team.run(Budget(usd=0.06), task=LONG_TASK, **model)
    assert (len(mock.billed), outcome.usage.usd) == (2, pytest.approx(mock.usd))
    assert mock.usd <= 0.06


@on("openai", streamed=True)
def test_the_priority_tier_is_held_and_charged_when_the_project_defaults_to_it(team, mock):
    mock.dialect.default_tier, mock.script = "priority", ["Hi.", ESSAY]
    assert team.run(Budget(usd=0.05)).usage.usd == pytest.approx(mock.usd)
    assert 0.045 < mock.usd <= 0.05


@on("openrouter", streamed=True)
def test_a_gateways_own_price_is_charged_and_scales_later_holds(team, mock):
    mock.dialect.rates, mock.script = (25, 100), ["Hi.", ESSAY]
    usage = team.run(Budget(usd=0.05)).usage
    assert (usage.usd, usage.estimated) == (pytest.approx(mock.usd), False)
    assert 0.04 < mock.usd <= 0.05


@on("openrouter")
def test_a_first_bill_at_a_dearer_price_that_passes_the_cap_says_so(team, mock):
    mock.dialect.rates, mock.script = (50, 200), ["It is Paris. TERMINATE " + "word " * 2000]
    outcome = team.run(Keyword(mode="substring") | Budget(usd=0.05))
    details = outcome.reason.details
    assert (outcome.status, details["event"], details["cause"]) == ("fuse", "overrun", "price")
    assert details["over"] == pytest.approx(mock.usd - 0.05, abs=1e-4)


@on("groq", "together", "cerebras", "bedrock", "xai")
def test_one_sellers_price_never_stands_in_for_anothers(team, mock):
    with pytest.raises(WiringError, match="'gpt-4o' has no known price"):
        team.run(Budget(usd=1, max_output=100), model="gpt-4o")
    assert mock.asks == []


@on("ollama", "ollama-v1")
def test_a_model_in_ollamas_cloud_is_not_taken_for_a_free_one(team):
    assert team.run(MaxTurns(1), model="deepseek-v3.1:671b-cloud").usage.usd is None


@on("ollama-v1", "llama-cpp", "mistral-v1")
@pytest.mark.parametrize("limit", [500, 5000])
def test_a_server_that_knows_only_max_tokens_is_capped(team, mock, limit):
    mock.script = [ESSAY]
    team.run(Budget(tokens=2000), max_completion_tokens=limit)
    assert 500 < mock.tokens <= 2000


@on("gemini", "vertex", "openai", "anthropic", "ollama", *RESPONSES, streamed=True)
def test_thinking_that_takes_the_whole_limit_stays_within_the_cap(team, mock):
    mock.script = [Say("It is Paris. TERMINATE", thinking=13_000)]
    outcome = team.run(Keyword() | Budget(tokens=3000))
    assert (outcome.status, outcome.usage.tokens) == ("fuse", mock.tokens)
    assert 2500 < mock.tokens <= 3000


@on("gemini", "ollama", "groq", "llama-cpp", "cerebras")
def test_a_model_of_unknown_ceiling_gets_room_to_think(team, mock):
    mock.script = [Say("It is Paris. TERMINATE", thinking=20_000)]
    assert team.run(Keyword() | Budget(tokens=500_000)).answer == "It is Paris."
    assert len(mock.refused) <= 1


@on("llama-cpp", streamed=True)
def test_the_limit_keeps_to_a_quota_that_the_provider_states(team, mock, streams):
    busy = Refuse(429, "Rate limit reached.", headers={"x-ratelimit-limit-tokens": "24000", "retry-after-ms": "1"})
    mock.script = [busy, "word" * (7000 if streams else 9000) + " TERMINATE"]
    assert team.run(Keyword() | Budget(tokens=500_000)).status == "success"
    expected = [128_000, 8000] if streams else [2048, 1500, pytest.approx(24_000, abs=100)]
    assert [ask.limit for ask in mock.asks] == expected


@on("xai")
def test_reasoning_past_the_limit_is_held_at_the_context_window(team, mock):
    mock.script = [Say("It is Paris. TERMINATE", thinking=6000)]
    outcome = team.run(Keyword() | Budget(tokens=2000))
    assert (outcome.reason.code, mock.asks) == ("budget", [])
    assert "max_output=" in str(outcome.reason)
    assert team.run(Keyword() | Budget(usd=0.2)).answer == "It is Paris."


@on("xai")
def test_reasoning_that_nothing_bounds_is_refused_before_any_call(team, mock):
    with pytest.raises(WiringError, match="max_output="):
        team.run(Budget(tokens=900_000), model="grok-99")
    assert mock.asks == []
    assert team.run(MaxTurns(1) | Budget(tokens=2000), model="grok-4-fast-non-reasoning").usage.calls == 1


@on(
    "openai",
    "vertex",
    *["gemini"] * (AUTOGEN == "ag2"),
    "anthropic",
    "bedrock",
    "cohere",
    "azure-ai",
    *RESPONSES,
    streamed=True,
)
def test_a_reply_that_a_filter_stopped_is_no_success_and_no_fuse(team, mock):
    mock.script = [Say("Half. TERMINATE", filtered=True), "It is Rome. TERMINATE"]
    assert team.run(Keyword() | Budget(tokens=3000)).answer == "It is Rome."


@on("azure", "azure-ai", "openai")
def test_only_azure_bills_a_prompt_that_its_filter_refuses(team, mock, name):
    mock.script = [Refuse(400, "The prompt was filtered.", "content_filter", bills_prompt=name != "openai")]
    with pytest.raises(Exception, match="filtered"):
        team.run(Budget(usd=1))
    usage = team.guard.outcome.usage
    assert (usage.calls, usage.estimated, usage.completion_tokens) == (len(mock.billed), name != "openai", 0)
    assert usage.tokens >= mock.tokens


@on("anthropic", "gemini", "groq", "ollama", "bedrock", "cohere", "mistral", "together", "azure-ai", *RESPONSES)
def test_a_prompt_that_is_too_long_is_sent_once(team, mock):
    mock.dialect.ceiling = None
    mock.script = [Refuse(400, "prompt is too long: 210000 tokens > 200000 maximum context window")]
    with pytest.raises(Exception, match="too long"):
        team.run(Budget(tokens=90_000))
    assert len(mock.asks) == 1


@on("anthropic", streamed=True)
def test_claudes_limit_goes_above_its_thinking_budget_or_the_fuse_blows(team, mock):
    mock.dialect.thinking_budget, mock.script = 2000, ["It is Paris. TERMINATE"]
    assert team.run(Keyword() | Budget(tokens=9000, max_output=500)).answer == "It is Paris."
    asked = len(mock.asks)
    assert (team.run(Keyword() | Budget(tokens=1500)).reason.code, len(mock.asks)) == ("budget", asked + 1)


@on(*RESPONSES)
def test_a_history_that_the_provider_keeps_is_held_too(team, mock):
    mock.script = ["Some words. " * 100]
    outcome = team.run(Budget(tokens=12_000))
    assert (outcome.reason.code, outcome.usage.tokens) == ("budget", mock.tokens)
    assert mock.asks[-1].carried > 1000
    assert mock.tokens <= 12_000


@on(*RESPONSES)
def test_a_history_from_before_the_guard_is_held_too(team, mock):
    mock.script = ["word " * 2000, ESSAY]
    outcome = team.run(Budget(tokens=4000), chats_first=True)
    assert (outcome.reason.details["event"], mock.asks[-1].carried > 2500) == ("cut", True)
    assert outcome.usage.tokens == mock.billed[-1].prompt + mock.billed[-1].output <= 4000


@on("openai", streamed=True)
def test_a_stream_whose_cost_litellm_does_not_state_is_an_estimate(team, mock, streams):
    mock.dialect.headers = {"x-litellm-call-id": "1"} if streams else {}
    assert team.run(MaxTurns(1)).usage.estimated == streams


@on("openai", "anthropic", "gemini", "ollama", streamed=True)
def test_a_provider_that_ignores_the_limit_ends_the_run_at_once(team, mock, client):
    mock.dialect.obeys_limit, mock.script = False, ["word " * 2400 + "TERMINATE"]
    outcome = team.run(Keyword() | Budget(completion_tokens=90_000), **client.own_limit(500))
    details = outcome.reason.details
    assert (outcome.status, details["cause"], details["over"], len(mock.asks)) == ("fuse", "output", 2503, 1)
    assert "2,503 completion tokens" in str(outcome.reason)


if AUTOGEN != "ag2":  # Whose configs take no service_tier.

    @on("openai")
    def test_a_requested_tier_is_held_from_the_first_call(team, mock):
        mock.script = [ESSAY]
        assert team.run(Budget(usd=0.05), service_tier="priority").usage.usd == pytest.approx(mock.usd)
        assert 0.045 < mock.usd <= 0.05


if AUTOGEN != "agentchat":

    @on("openrouter")
    def test_a_guards_next_run_holds_at_the_price_that_it_has_seen(team, mock):
        mock.dialect.rates, mock.script = (25, 100), ["Hi.", ESSAY]
        guard = Guard(MaxTurns(1) | Budget(usd=0.05))
        team.run(guard)
        team.run(guard)
        assert 0.04 < mock.billed[-1].usd <= 0.05

    @on("anthropic")
    def test_the_hours_cache_is_held_and_charged_at_its_own_rate(team, mock):
        mock.script = [Say("Hi.", written=1), Say(ESSAY, written=1)]
        part = {"type": "text", "text": LONG_TASK, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
        outcome = team.run(Budget(usd=0.06), task={"content": [part]})
        assert (len(mock.billed), outcome.usage.usd) == (2, pytest.approx(mock.usd))
        assert mock.usd <= 0.06


if AUTOGEN == "ag2":

    class Answer(BaseModel):
        city: str = Field(description="The name of a city. " * 300)

    @on("openai", "openai-v2", "anthropic", "gemini", "ollama", "cohere", "bedrock", *RESPONSES)
    def test_structured_output_that_the_budget_cuts_is_the_fuse(team, mock):
        mock.script = [f'{{"city": "{ESSAY}"}}']
        outcome = team.run(Budget(completion_tokens=300), response_format=Answer)
        assert (outcome.status, outcome.reason.code) == ("fuse", "budget")
        assert mock.tokens <= outcome.usage.tokens
        assert sum(said.output for said in mock.billed) == 300
