"""The holds of a hard budget, and the output limit that it adds, do not get in the way of work that fits."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from autogen_policies import Budget, Guard, Keyword, MaxTurns, SharedBudget, Spoke
from autogen_policies.testing import Fault, Reply
from tests.rig import Rig, ending

DONE = "It is Paris. TERMINATE"
ESSAY = "word" * 6000


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def config(request):
    if request.param:
        request.getfixturevalue("encodings")
    return {"stream": True} if request.param else {}


@pytest.fixture(autouse=True)
def _new_hosts(monkeypatch):
    """An earlier test's model may have had the same port."""
    monkeypatch.setattr("autogen_policies.meter.pricer._billed_as_listed", [])


def limits(model):
    return [request.output_limit for request in model.requests]


def test_short_calls_fit_a_quota_that_counts_the_output_limit(either, config):
    counted = []

    def azure(request):
        tokens = request.prompt_tokens(either.model.count) + (request.output_limit or 0)
        if sum(counted) + tokens > 30_000:
            return Fault(429, "Requests have exceeded the token rate limit of your current pricing tier.")
        counted.append(tokens)
        return "Noted."

    guard = Guard(MaxTurns(8, by="assistant") | Budget(usd=0.50))
    either.chat(*either.pair(guard, azure, assistant={"config": {"model": "gpt-4.1", **config}}))
    assert (guard.outcome.reason.code, len(counted)) == ("max_turns", 8)
    assert len(either.model.requests) == 8 + bool(config)


def test_eight_calls_under_a_jobs_budget_run_side_by_side(model):
    together, rig = threading.Barrier(8), Rig(model)
    # Twice: before the host's first bill, and after it.
    agents = [rig.agent(f"a{n}", lambda request: together.wait(30) * "" or "Noted.") for n in range(8)]
    with Guard(Budget(usd=0.25)).job() as job, ThreadPoolExecutor(8) as pool:
        for _ in range(2):
            list(pool.map(lambda agent: agent.generate_reply([{"role": "user", "content": "Hi."}]), agents))
    assert (job.usage.calls, job.reason) == (16, None)


@pytest.mark.parametrize(("status", "is_lost"), [(408, True), (504, True), (524, True), (500, False), (503, False)])
def test_a_gateways_timeout_counts_as_a_lost_reply_and_the_retry_succeeds(either, status, is_lost):
    guard = Guard(Keyword() | Budget(usd=0.15))
    either.chat(*either.pair(guard, [Fault(status), DONE]))
    usage = guard.outcome.usage
    assert (guard.outcome.answer, usage.calls, usage.estimated) == ("It is Paris.", 1 + is_lost, is_lost)
    assert usage.completion_tokens == either.model.bill.completion_tokens + is_lost * limits(either.model)[0]


@pytest.mark.parametrize("words", [5, 1500])
def test_the_first_call_stays_within_the_cap_at_ten_times_the_list_price(model, words):
    rig = Rig(model)
    rig.chat(*rig.pair(Guard(MaxTurns(1) | Budget(usd=0.05)), ESSAY), "word " * words)
    first = model.requests[0]
    assert first.prompt_tokens(model.count) * 25e-6 + first.output_limit * 100e-6 <= 0.05
    assert 0.045 < model.bill.usd() <= 0.05  # The host charged the list price, so the reply was asked for again.


def test_a_host_that_has_billed_the_list_price_is_not_doubted_by_the_next_guard(model):
    rig = Rig(model)
    for _ in range(2):
        rig.chat(*rig.pair(Guard(MaxTurns(1) | Budget(usd=0.05)), "Hi.", assistant={"config": {"max_tokens": 2000}}))
    assert limits(model) == [pytest.approx(470, abs=30), 2000]


def test_a_prompt_that_would_not_fit_at_ten_times_the_price_is_still_sent(model):
    rig, guard = Rig(model), Guard(Keyword() | Budget(usd=0.05))
    rig.chat(*rig.pair(guard, DONE), "word " * 3000)
    assert (guard.outcome.answer, model.bill.calls) == ("It is Paris.", 1)


def test_a_long_reply_arrives_whole_and_the_next_is_asked_for_once(either, config):
    guard = Guard(MaxTurns(3) | Budget(usd=0.50))
    result = either.chat(*either.pair(guard, [ESSAY, "x" + ESSAY], assistant={"config": config}))
    assert [message["content"] for message in result.chat_history[1::2]] == [ESSAY, "x" + ESSAY]
    assert either.model.bill.completion_tokens == 12_001 + (0 if config else 2048)
    either.assert_usage_is_the_bill(guard.outcome)


def test_a_cut_reply_that_cannot_be_asked_for_again_is_kept_and_is_the_fuse(either):
    guard = Guard(Spoke("assistant") | Budget(usd=0.15, calls=1))
    result = either.chat(*either.pair(guard, ESSAY), "Go.")
    (limit,) = limits(either.model)
    assert (*ending(guard.outcome), guard.outcome.reason.details["event"]) == ("fuse", "budget", 1, "cut")
    assert len(result.chat_history[-1]["content"]) == 4 * limit


def test_a_reply_that_our_limit_made_fail_is_asked_for_again(model):
    ran_out = Fault(400, "Could not finish the message because max_tokens or model output limit was reached.")
    rig, guard = Rig(model), Guard(Keyword() | Budget(usd=9))
    rig.chat(*rig.pair(guard, [ran_out, DONE], assistant={"config": {"model": "o3-mini"}}))
    assert (guard.outcome.answer, guard.outcome.usage.estimated, limits(model)) == (
        "It is Paris.",
        True,
        [8192, 100_000],
    )


def test_a_server_that_ignores_our_modest_limit_is_held_at_its_ceiling(model, monkeypatch):
    monkeypatch.setattr("autogen_policies.testing.Request.output_limit", None)
    rig, guard = Rig(model), Guard(MaxTurns(3) | Budget(tokens=90_000))
    monkeypatch.setattr("autogen_policies.testing.Request.protocol_error", lambda request: None)
    rig.chat(*rig.pair(guard, ESSAY))
    assert (guard.outcome.reason.code, [each.body["max_tokens"] for each in model.requests]) == (
        "max_turns",
        [2048, 16_384],
    )


@pytest.mark.usefixtures("encodings")
def test_a_small_shared_budget_admits_a_first_call_that_fits(model, tmp_path):
    rig, guard = Rig(model), Guard(Keyword() | SharedBudget(f"sqlite:///{tmp_path}/spend.db", usd=0.005))
    rig.chat(*rig.pair(guard, DONE), "The quick brown fox jumps over the lazy dog. " * 48)
    assert (guard.outcome.answer, model.bill.usd()) == ("It is Paris.", pytest.approx(0.0014, abs=1e-4))


def test_a_slow_call_under_a_shared_budget_keeps_no_other_chat_from_succeeding(model, tmp_path):
    rig, budget = Rig(model), SharedBudget(f"sqlite:///{tmp_path}/spend.db", usd=0.15)
    has_begun, others_are_done = threading.Event(), threading.Event()

    def slow(request):
        has_begun.set()
        return DONE if others_are_done.wait(30) else Fault(400, "the others waited for this call")

    def status_of(name, script):
        guard, user, agent = Guard(Keyword() | budget), rig.agent("user"), rig.agent(name, script)
        guard.attach(user, agent)
        rig.chat(user, agent)
        return guard.outcome.status

    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(status_of, "slow", slow)
        assert has_begun.wait(30)
        others = list(pool.map(status_of, "abcde", [DONE] * 5))
        others_are_done.set()
    assert [first.result(), *others] == ["success"] * 6


def test_a_prompt_that_only_seems_to_fill_the_window_leaves_room_for_a_long_reply(model, config):
    rig, guard = Rig(model), Guard(MaxTurns(1) | Budget(usd=50))
    result = rig.chat(*rig.pair(guard, ESSAY, assistant={"config": config}), "word " * 80_000)
    assert (result.chat_history[-1]["content"], model.bill.calls) == (ESSAY, 1)


def test_a_prompt_that_is_refused_only_for_its_bytes_says_so(model):
    rig, guard = Rig(model), Guard(Keyword() | Budget(usd=0.50))
    rig.chat(*rig.pair(guard, DONE), "word " * 50_000)
    assert "may be up to 250," in str(guard.outcome.reason)


def test_ten_pictures_for_claude_fit_half_a_dollar(model):
    rig, guard = Rig(model), Guard(Keyword() | Budget(usd=0.50))
    picture = {"type": "image_url", "image_url": {"url": "https://example.invalid/cat.png"}}
    team = rig.pair(guard, DONE, assistant={"config": {"model": "claude-sonnet-4-5"}})
    rig.chat(*team, {"content": [picture] * 10})
    assert guard.outcome.status == "success"


def test_a_summary_that_waits_for_another_chats_hold_leaves_the_event_loop_free(model):
    rig, is_free = Rig(model, is_async=True), threading.Event()
    slow = rig.agent(
        "slow",
        lambda request: "Slow." if is_free.wait(30) else Fault(400, "the loop stood still"),
        config={"max_tokens": 5000},
    )
    quick, user = rig.agent("quick", "Summed up."), rig.agent("user")
    quick.register_reply(user, lambda *_, **__: (True, "Quick."))

    async def both():
        first = asyncio.ensure_future(rig.agent("other").a_initiate_chat(slow, message="Go.", max_turns=1, silent=True))
        while not model.requests:
            await asyncio.sleep(0.005)
        asyncio.get_running_loop().call_later(0.3, is_free.set)
        result = await user.a_initiate_chat(quick, message="Go.", max_turns=1, summary_method="reflection_with_llm")
        await first
        return result.summary

    with Guard(Budget(completion_tokens=5000)).job():
        assert asyncio.run(both()) == "Summed up."
    assert [request.agent for request in model.requests] == ["slow", "quick"]


def test_a_call_made_beside_an_unread_stream_does_not_wait_for_ever(model):
    config = model.client_config(script="Hello.")
    client = openai.OpenAI(base_url=config["base_url"], api_key=config["api_key"])
    ask = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi."}]}
    with Guard(Budget(usd=0.05)).job() as job:
        stream = client.chat.completions.create(**ask, stream=True)
        client.chat.completions.create(**ask)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Hello."
    assert (job.usage.tokens, job.usage.estimated) == (model.bill.tokens, False)


def test_a_sync_call_on_an_event_loop_takes_what_an_async_call_there_leaves(model):
    config = model.client_config(script=[Reply("Slow.", delay_seconds=0.3), "Quick."])
    place = {"base_url": config["base_url"], "api_key": config["api_key"]}
    ask = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hi."}], "max_tokens": 3000}

    async def both():
        slow = asyncio.ensure_future(openai.AsyncOpenAI(**place).chat.completions.create(**ask))
        while not model.requests:
            await asyncio.sleep(0.005)
        openai.OpenAI(**place).chat.completions.create(**ask)
        await slow

    with Guard(Budget(completion_tokens=4000)).job():
        asyncio.run(both())
    assert limits(model) == [3000, 1000]
