"""The bill never passes a hard cap, and most of the cap is usable."""

import base64
import itertools
import socket
import struct

import openai
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autogen_policies import Budget, Guard, Keyword, MaxTurns, Spoke, ToolDone
from autogen_policies.testing import Fault, Reply, ScriptedModel, tool_call
from tests.rig import Rig, counting_search, ending, numbered

PROSE = "The quick brown fox jumps over the lazy dog. "
LIMIT_KEYS = ("max_tokens", "max_completion_tokens")


def spent(bill, unit):
    return bill.usd() if unit == "usd" else getattr(bill, unit)


def run_to_the_cap(rig, budget, words=PROSE * 3, config=None, **group):
    guard = Guard(budget)
    user = rig.agent("user", "Summary.", config=config)
    agents = [rig.agent(name, numbered(words), config=config) for name in ("writer", "critic")]
    rig.chat(user, rig.group(guard, agents, max_round=1000, **group), summary_method="reflection_with_llm")
    return guard.outcome


@pytest.mark.parametrize(
    ("unit", "cap"),
    [
        *[("tokens", cap) for cap in (5, 100, 700, 6000)],
        *[("usd", cap) for cap in (0.00001, 0.001, 0.02)],
        ("calls", 1),
        ("calls", 7),
        ("prompt_tokens", 2000),
        ("completion_tokens", 200),
    ],
)
def test_the_bill_never_passes_the_cap(rig, unit, cap):
    selection = {"select": "auto", "selector": itertools.cycle(["writer", "critic"])}
    outcome = run_to_the_cap(rig, Budget(**{unit: cap}), **selection)
    assert (outcome.status, outcome.reason.code) == ("fuse", "budget")
    assert spent(rig.model.bill, unit) <= cap
    rig.assert_usage_is_the_bill(outcome)


@pytest.mark.parametrize(("unit", "cap"), [("tokens", 20_000), ("usd", 0.08)])
def test_a_long_chat_can_use_most_of_its_cap(rig, unit, cap):
    run_to_the_cap(rig, Budget(**{unit: cap}))
    assert 0.8 * cap <= spent(rig.model.bill, unit) <= cap


def test_a_cap_of_hundreds_of_calls_holds(model):
    rig, guard = Rig(model), Guard(Budget(tokens=6000))
    agents = [rig.agent(name, numbered("On"), max_consecutive_auto_reply=1000) for name in ("writer", "critic")]
    for agent in agents:  # A growing history would make the chat slow.
        agent.register_hook("process_all_messages_before_reply", lambda messages: messages[-1:])
    rig.chat(rig.agent("user"), rig.group(guard, agents, max_round=1000))
    assert model.bill.calls > 200
    assert 0.8 * 6000 <= model.bill.tokens <= 6000


@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    texts=st.lists(st.tuples(st.sampled_from([PROSE, "漢字", "🙂", "x"]), st.integers(1, 400)), min_size=2, max_size=4),
    cap=st.integers(1, 8000),
    bytes_per_token=st.integers(1, 5),
    usage=st.sampled_from(["body", "headers", None]),
    name=st.sampled_from(["gpt-4o", "local-7b"]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_any_team_stays_within_any_cap(texts, cap, bytes_per_token, usage, name, flags):
    is_async, attaches, selects = flags
    with ScriptedModel(usage=usage, count=lambda text: -(-len(text.encode()) // bytes_per_token)) as model:
        rig, guard = Rig(model, is_async=is_async, attaches=attaches), Guard(Budget(tokens=cap))
        agents = [rig.agent(f"a{n}", word * size, config={"model": name}) for n, (word, size) in enumerate(texts)]
        selection = {"select": "auto", "selector": itertools.cycle(["a0", "a1"])} if selects else {}
        manager = rig.group(guard, agents, max_round=500, **selection)
        rig.chat(agents[0], manager, summary_method="reflection_with_llm")
    assert model.bill.tokens <= guard.outcome.usage.tokens <= cap
    assert guard.outcome.reason.code == "budget"


@pytest.mark.parametrize("stream", [False, True])
def test_a_cut_reply_is_a_fuse_and_stays_out_of_the_disk_cache(rig, tmp_path, monkeypatch, request, stream):
    if stream:
        request.getfixturevalue("encodings")
    monkeypatch.chdir(tmp_path)
    essay = "TERMINATE\n" + "word " * 9000
    config = {**rig.model.llm_config("assistant", essay, **({"stream": True} if stream else {})), "cache_seed": 41}
    guard = Guard(Keyword(mode="substring") | Spoke("assistant") | Budget(tokens=1500))

    result = rig.chat(*rig.pair(guard, None, assistant={"llm_config": config}))

    assert ending(guard.outcome) == ("fuse", "budget", 1)
    assert 1200 <= rig.model.bill.tokens <= 1500
    assert essay.startswith(result.chat_history[-1]["content"])
    later = rig.chat(rig.agent("user"), rig.agent("assistant", llm_config=config), max_turns=1)
    assert later.chat_history[-1]["content"] == essay


def test_a_reply_cut_by_the_users_own_limit_is_no_success_and_no_fuse(rig):
    guard = Guard(Keyword(mode="substring") | Budget(tokens=9000))
    script = ["TERMINATE " + "word " * 500, "Short. TERMINATE"]
    rig.chat(*rig.pair(guard, script, assistant={"config": {"max_tokens": 50}}))
    assert ending(guard.outcome) == ("success", "keyword", 3)


@pytest.mark.parametrize("on_disk", [False, True])
def test_the_cap_holds_with_no_usage_and_nothing_is_downloaded(rig, request, monkeypatch, on_disk):
    if on_disk:
        request.getfixturevalue("encodings")
        import tiktoken

        rig.model.count = lambda text: len(tiktoken.get_encoding("o200k_base").encode(text))
    hosts, resolve = set(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *rest: hosts.add(host) or resolve("127.0.0.1", *rest))
    rig.model.usage = None
    outcome = run_to_the_cap(rig, Budget(tokens=12_000))
    assert (9000 if on_disk else 2000) <= rig.model.bill.tokens <= 12_000
    assert (outcome.usage.estimated, hosts) == (True, {"127.0.0.1"})


def limits_sent(rig, budget, script="Hi.", **config):
    rig.chat(*rig.pair(Guard(MaxTurns(1) | budget), script, assistant={"config": config}))
    return [{key: request.body[key] for key in LIMIT_KEYS if key in request.body} for request in rig.model.requests]


@pytest.mark.parametrize(
    ("budget", "config", "sent"),
    [
        (Budget(usd=99), {}, {"max_tokens": 2048}),
        (Budget(usd=99), {"model": "o3-mini"}, dict.fromkeys(LIMIT_KEYS, 8192)),
        (Budget(tokens=999_000), {"model": "local-7b"}, {"max_tokens": 2048}),
        (Budget(completion_tokens=3000), {}, {"max_tokens": 3000}),
        (Budget(prompt_tokens=3000), {}, {}),
        (Budget(usd=99, max_output=700), {}, {"max_tokens": 700}),
        (Budget(usd=99, max_output=99_000), {}, {"max_tokens": 16_384}),
        (Budget(usd=99, max_output=700), {"max_tokens": 900}, {"max_tokens": 900}),
        (Budget(completion_tokens=40), {"max_tokens": 900}, {"max_tokens": 40}),
        (Budget(completion_tokens=40), {"max_completion_tokens": 900}, dict.fromkeys(LIMIT_KEYS, 40)),
        (Budget(usd=99), {"max_completion_tokens": 900}, dict.fromkeys(LIMIT_KEYS, 900)),
        (Budget(completion_tokens=40), {"extra_body": {"max_tokens": 900}}, {"max_tokens": 40}),
        (Budget(calls=5), {}, {}),
        (Budget(tokens=100, hard=False), {}, {}),
        (Budget(tokens=100).watch(), {}, {}),
    ],
    ids=repr,
)
def test_the_output_limit_that_is_sent(either, budget, config, sent):
    assert limits_sent(either, budget, **config) == [sent]


def test_the_limit_leaves_room_for_the_prompt_in_a_small_context_window(either):
    (sent,) = limits_sent(either, Budget(usd=99, max_output=99_000), model="gpt-4")
    assert 8000 < sent["max_tokens"] <= 8192 - either.model.bill.prompt_tokens


def test_a_limit_that_the_provider_rejects_is_corrected(either):
    def picky(request):
        if "max_tokens" in request.body:
            return Fault(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        return Fault(400, "max_completion_tokens is too large") if request.output_limit > 2048 else "Hi."

    assert limits_sent(either, Budget(tokens=99_000, max_output=4096), picky, model="deployment") == [
        {"max_tokens": 4096},
        {"max_completion_tokens": 4096},
        {"max_completion_tokens": 2048},
    ]


@pytest.mark.parametrize(
    ("rejection", "second"),
    [
        ("max_tokens is too large: 128000. This model supports at most 16384 completion tokens.", 16_384),
        ("max_tokens: 128000 > 64000, which is the maximum allowed for claude-sonnet-4-5-20250929", 64_000),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", 8192),
        ("a maxOutputTokens value of 128000 but the supported range is from 1 (inclusive) to 8193 (exclusive)", 8192),
        ("input length and `max_tokens` exceed context limit: 150000 + 128000 > 200000", 50_000),
        ("`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 93 `inputs` tokens and 128000", 8100),
        ("Request too large for model on tokens per minute (TPM): Limit 6000, Requested 128050", 5950),
        ("This requires more credits, or fewer max_tokens. You requested up to 128000, but can only afford 4000", 4000),
        (
            "This model's maximum context length is 4096 tokens. However, you requested 128020 tokens "
            "(20 in the messages, 128000 in the completion).",
            4076,
        ),
        ("max_tokens is too large for gpt-4o-2024-08-06", 64_000),
    ],
)
def test_a_rejected_limit_comes_down_to_what_the_provider_states(model, rejection, second):
    budget = Budget(tokens=900_000, max_output=128_000)
    sent = limits_sent(Rig(model), budget, [Fault(400, rejection), "Hi."], model="deployment")
    assert sent == [{"max_tokens": 128_000}, {"max_tokens": second}]


@pytest.mark.parametrize(
    "rejection",
    [
        "This model's maximum context length is 128000 tokens. However, your messages resulted in 130000 tokens.",
        "This model's maximum context length is 128000 tokens. However, you requested 146384 tokens "
        "(130000 in the messages, 16384 in the completion). Please reduce the length of the messages or completion.",
        "Your input exceeds the context window of this model.",
        "the request exceeds the available context size, try increasing it",
        "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 90000.",
        "Unsupported value: 'temperature' does not support 0.2 with this model.",
    ],
)
def test_a_400_that_is_not_about_our_limit_reaches_the_caller_after_one_request(model, rejection):
    with pytest.raises(openai.BadRequestError):
        limits_sent(Rig(model), Budget(usd=1), Fault(400, rejection))
    assert len(model.requests) == 1


def test_a_rate_limit_is_waited_out_and_does_not_lower_the_limit(model):
    busy = Fault(429, "This would exceed 8000 output tokens per minute. Reduce the maximum tokens requested.")
    assert limits_sent(Rig(model), Budget(usd=9), [busy, "Hi."]) == [{"max_tokens": 2048}] * 2


def test_a_gateway_that_refuses_both_keys_gets_the_newer_one(model):
    def as_openai(request):
        both = "Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported."
        return Fault(400, both) if "max_tokens" in request.body else "Hi."

    sent = limits_sent(Rig(model), Budget(usd=1, max_output=700), as_openai, model="o3-mini")
    assert sent == [dict.fromkeys(LIMIT_KEYS, 700), {"max_completion_tokens": 700}]


@pytest.mark.parametrize(("cap", "limits"), [(900_000, [500, 128_000]), (1500, [500, 1300])])
def test_a_limit_below_a_gateways_thinking_budget_goes_up_as_far_as_the_budget_allows(model, cap, limits):
    def claude(request):
        too_low = Fault(400, "`max_tokens` must be greater than `thinking.budget_tokens`.")
        return too_low if request.output_limit <= 2000 else "Done. TERMINATE"

    rig, guard = Rig(model), Guard(Keyword() | Budget(tokens=cap, max_output=500))
    rig.chat(*rig.pair(guard, claude, assistant={"config": {"model": "team-model"}}))
    assert [request.output_limit for request in model.requests] == pytest.approx(limits, abs=50)
    assert guard.outcome.reason.code == ("keyword" if cap > 2000 else "budget")


@pytest.mark.parametrize(
    ("size", "cap", "is_sent"),
    [((64, 64), 500, True), ((5120, 5120), 20_000, False), ((5120, 5120), 32_000, True), (None, 32_000, False)],
)
def test_an_image_that_is_not_shrunk_is_bounded_by_its_size_or_else_by_the_largest(model, size, cap, is_sent):
    url = "https://example.invalid/cat.png"
    if size:
        png = b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII5BI", 13, b"IHDR", *size, 8, 2, 0, 0, 0, 0)
        url = "data:image/png;base64," + base64.b64encode(png).decode()
    rig, reply = Rig(model), Reply("A cat.", prompt_tokens=30)
    team = rig.pair(Guard(MaxTurns(1) | Budget(tokens=cap)), reply, assistant={"config": {"model": "gpt-5.6"}})
    rig.chat(*team, {"content": [{"type": "image_url", "image_url": {"url": url}}]})
    assert len(model.requests) == is_sent


def test_a_bill_past_the_cap_ends_the_run_and_says_by_how_much_and_why(rig):
    guard = Guard(Keyword() | Budget(tokens=2000))
    rig.chat(*rig.pair(guard, ["Hi.", Reply("Done. TERMINATE", prompt_tokens=4998, completion_tokens=2)]))
    reason = guard.outcome.reason
    assert (guard.outcome.status, reason.details["event"], reason.details["cause"]) == ("fuse", "overrun", "prompt")
    assert reason.details["over"] == rig.model.bill.tokens - 2000
    assert f"gpt-4o billed {reason.details['over']:,} tokens more than the" in str(reason)


def test_only_a_models_first_bill_past_a_hold_is_learned_from(either):
    guard = Guard(Budget(tokens=90_000, max_output=20))
    script = [Reply("Hi.", prompt_tokens=tokens) for tokens in (900, 910, 920, 5000, 5010)]
    either.chat(*either.pair(guard, script))
    assert (guard.outcome.reason.details["event"], either.model.bill.calls) == ("overrun", 4)


def test_a_tool_call_that_was_billed_past_its_hold_is_not_run(rig):
    search, queries = counting_search()
    guard = Guard(Budget(tokens=4000))
    user, assistant = rig.pair(guard, Reply(calls=tool_call("search", query="x").calls, prompt_tokens=9000))
    rig.tool(search, callers=[assistant], executor=user)
    result = rig.chat(user, assistant)
    assert (guard.outcome.reason.details["event"], queries) == ("overrun", [])
    assert result.chat_history[-1]["role"] == "tool"


def test_every_choice_is_held(rig):
    run_to_the_cap(rig, Budget(tokens=3000), words=PROSE * 200, config={"n": 3})
    assert 2400 <= rig.model.bill.tokens <= 3000


@pytest.mark.parametrize("cap", [600, 3000, 9000])
def test_tool_schemas_and_images_are_in_the_bound(rig, cap):
    guard = Guard(Budget(tokens=cap))
    user, assistant = rig.pair(guard, [tool_call("search", query="x"), PROSE * 900])
    search = counting_search()[0]
    assistant.register_for_llm(description="Searches. " * 90)(search)
    user.register_for_execution()(search)
    picture = {"type": "image_url", "image_url": {"url": "https://example.invalid/cat.png"}}
    rig.chat(user, assistant, {"content": [{"type": "text", "text": "Look."}, picture]})
    assert (guard.outcome.reason.code, rig.model.bill.calls > 0) == ("budget", cap > 600)
    assert rig.model.bill.tokens <= cap


def test_each_retry_of_a_lost_reply_has_its_own_hold(rig):
    guard = Guard(Budget(tokens=1800, max_output=1000))
    rig.chat(*rig.pair(guard, Fault("reset", "x" * 9000)))
    assert (guard.outcome.reason.code, guard.outcome.usage.estimated) == ("budget", True)
    assert 1200 < rig.model.bill.tokens <= guard.outcome.usage.tokens <= 1800


def test_a_refused_summary_is_empty_and_keeps_the_success(rig):
    for budget in (Budget(calls=1), Budget(calls=1, hard=False)):
        guard = Guard(Keyword() | budget)
        result = rig.chat(*rig.pair(guard, "Done. TERMINATE"), summary_method="reflection_with_llm")
        assert (result.summary, guard.outcome.answer, guard.outcome.usage.calls) == ("", "Done.", 1)


def test_a_gateway_that_adds_text_is_learned(either):
    def padded(request):
        return Reply(PROSE, prompt_tokens=request.prompt_tokens(either.model.count) + 900)

    either.writer_and_critic(Guard(Budget(tokens=10_000)), padded, padded)
    assert 8000 <= either.model.bill.tokens <= 10_000


@pytest.mark.usefixtures("encodings")
@pytest.mark.parametrize("cap", [700, 3000])
def test_another_model_under_an_openai_name_stays_within_the_cap(rig, cap):
    rig.model.count = len
    figures = "1234567890 " * 30
    rig.writer_and_critic(Guard(Budget(tokens=cap)), figures, figures, task=figures)
    assert 0 < rig.model.bill.tokens <= cap


@pytest.mark.usefixtures("encodings")
def test_a_first_prompt_that_fits_only_by_the_named_tokenizer_is_sent(rig):
    guard = Guard(Spoke("assistant") | Budget(tokens=1000))
    rig.chat(*rig.pair(guard, "Hi."), PROSE * 50)
    assert guard.outcome.answer == "Hi."


def test_a_tool_that_returns_a_reply_cut_by_the_budget_is_no_success(rig):
    author = rig.agent("author", "word " * 9000)

    def search(query: str) -> str:
        return "Summary: " + author.generate_reply([{"role": "user", "content": query}]).upper()

    guard = Guard(ToolDone("search") | Budget(tokens=3000))
    rig.chat(*rig.searchers(guard, search))
    assert ending(guard.outcome) == ("fuse", "budget", 2)


def test_a_one_token_verdict_behind_a_reply_does_not_make_it_a_cut_one(rig):
    judge = rig.agent("judge", "A fine draft.", config={"max_tokens": 1})
    guard = Guard(Keyword("APPROVE") | MaxTurns(3))
    user, critic = rig.pair(guard, None)
    critic.register_reply(
        user, lambda _, messages, **__: (bool(judge.generate_reply(messages)), "Short and warm. APPROVE")
    )
    rig.chat(user, critic)
    assert ending(guard.outcome) == ("success", "keyword", 1)


@pytest.mark.parametrize("rejection", [Fault(400, "max_tokens is too large"), Fault(429, "Request too large on TPM")])
def test_a_corrected_limit_is_remembered(either, rejection):
    guard = Guard(MaxTurns(3) | Budget(usd=9))
    either.chat(*either.pair(guard, lambda request: rejection if request.output_limit > 600 else "Hi."))
    assert [request.output_limit for request in either.model.requests] == [2048, 1024, 512, 512]


@pytest.mark.parametrize("cap", [2500, 2800, 3100])
def test_a_gateways_text_that_hid_in_a_long_request_is_allowed_for_in_a_short_one(either, cap):
    def padded(request):
        return Reply("Yes. " * (1 if len(request.text) > 2000 else 900), prompt_tokens=len(request.text) // 5 + 900)

    wordy = either.agent("wordy", padded, system_message=PROSE * 50)
    manager = either.group(Guard(Budget(tokens=cap)), [wordy, either.agent("terse", padded)])
    either.chat(either.agent("user"), manager)
    assert 0 < either.model.bill.tokens <= cap


def test_a_request_that_never_left_is_not_charged(either):
    with ScriptedModel() as gone:
        config = gone.llm_config()
    guard = Guard(Budget(tokens=2000))
    with pytest.raises(openai.APIConnectionError):
        either.chat(*either.pair(guard, None, assistant={"llm_config": config}))
    assert (guard.outcome.status, guard.outcome.usage.calls) == ("error", 0)
