"""The meter equals the server's bill, however AutoGen comes to call the model."""

import email.utils
import itertools
import json
import sqlite3
import subprocess
import sys
import time
from types import SimpleNamespace

import openai
import pytest

from autogen_policies import (
    Budget,
    Guard,
    Keyword,
    MaxToolCalls,
    MaxTurns,
    Price,
    Timeout,
    ToolDone,
    ToolLoop,
    WiringError,
)
from autogen_policies.meter.dialects import params_in, parsed
from autogen_policies.meter.prices import PriceList
from autogen_policies.testing import Fault, Reply, ScriptedModel, tool_call
from tests.rig import Rig, counting_search, ending, numbered


def test_selection_and_its_retries_are_billed(rig):
    guard = Guard(MaxTurns(2))
    rig.writer_and_critic(guard, select="auto", selector=["no idea", "writer", "writer or critic", "critic"])
    rig.assert_usage_is_the_bill(guard.outcome)
    by_agent = {agent: usage.calls for agent, usage in guard.outcome.usage.by_agent.items()}
    assert by_agent == {"speaker_selection_agent": 4, "writer": 1, "critic": 1}


def test_agents_built_before_the_guard_are_billed(model):
    program = f"""
import asyncio, autogen
config = {model.llm_config(script="Hello.")!r}
a, b = (autogen.ConversableAgent(name, llm_config=config, human_input_mode="NEVER") for name in "ab")
from autogen_policies import Guard, MaxTurns
guard = Guard(MaxTurns(3)).attach(a, b)
asyncio.run(a.a_initiate_chat(b, message="Hi.", silent=True))
print(guard.outcome.usage.tokens)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert int(printed.split()[-1]) == model.bill.tokens > 0


def test_nested_chats_and_summaries_are_billed_but_cannot_succeed(rig):
    guard = Guard(Keyword() | MaxTurns(3))
    user, assistant = rig.pair(guard, "Unused.")
    expert = rig.agent("expert", lambda request: "Summed up." if "Summarize" in request.text else "TERMINATE")
    nested = {"recipient": expert, "max_turns": 1, "summary_method": "reflection_with_llm", "silent": True}
    assistant.register_nested_chats([nested], trigger=user)
    rig.chat(user, assistant, summary_method="reflection_with_llm")
    assert ending(guard.outcome) == ("fuse", "max_turns", 3)
    rig.assert_usage_is_the_bill(guard.outcome)
    assert {agent: usage.calls for agent, usage in guard.outcome.usage.by_agent.items()} == {
        "expert": 4,
        "assistant": 1,
    }


def test_nested_chats_share_the_tool_checks(rig):
    search, queries = counting_search()
    guard = Guard(Keyword("papers", mode="substring") | MaxToolCalls(2, tool="search"))
    user, assistant = rig.pair(guard, "Unused.")
    runner, expert = rig.agent("runner"), rig.agent("expert", tool_call("search", query="x"))
    rig.tool(search, callers=[expert], executor=runner)
    assistant.register_nested_chats([{"sender": runner, "recipient": expert, "silent": True}], trigger=user)
    rig.chat(user, assistant)
    assert (*ending(guard.outcome), len(queries)) == ("fuse", "max_tool_calls", 0, 2)
    assert runner.last_message(expert)["role"] == "tool"


@pytest.mark.parametrize("calls", [2, 3, 100])
def test_a_society_of_mind_is_billed_and_capped(rig, calls):
    module = pytest.importorskip("autogen.agentchat.contrib.society_of_mind_agent", reason="this AutoGen has none")
    inner = rig.group(None, [rig.agent("a", "Idea."), rig.agent("b", "Reply.")], max_round=4)
    guard = Guard(MaxTurns(1) | Budget(calls=calls))
    society = module.SocietyOfMindAgent("society", inner, llm_config=rig.model.llm_config("society", "Answer."))
    user = rig.agent("user")
    rig.chat(user, rig.group(guard, [user, society]))
    rig.assert_usage_is_the_bill(guard.outcome)
    assert (guard.outcome.reason.code, rig.model.bill.calls) == (("budget", calls) if calls < 4 else ("max_turns", 4))


def test_an_inner_guard_has_its_own_outcome_and_the_outer_cap_holds(rig):
    outer, inner = Guard(Budget(calls=3)), Guard(MaxTurns(3))
    user, assistant = rig.pair(outer, "Unused.")
    runner, expert = rig.pair(inner, numbered("Thought"))
    assistant.register_nested_chats([{"sender": runner, "recipient": expert, "silent": True}], trigger=user)
    rig.chat(user, assistant)
    assert (outer.outcome.reason.code, rig.model.bill.calls) == ("budget", 3)
    assert (*ending(inner.outcome)[:2], inner.outcome.usage.calls) == ("stopped", "outer_run", 1)
    rig.assert_usage_is_the_bill(outer.outcome)


@pytest.mark.filterwarnings("ignore:Function .search. is being overridden")
def test_a_client_rebuilt_during_the_chat_is_billed(rig):
    guard = Guard(MaxTurns(5))
    user, assistant = rig.pair(guard, numbered("Answer"))

    def add_a_tool(*_, **__):
        assistant.register_for_llm(description="Search.")(counting_search()[0])
        return False, None

    user.register_reply([assistant], add_a_tool)
    rig.chat(user, assistant)
    assert "tools" in rig.model.requests[-1].body
    rig.assert_usage_is_the_bill(guard.outcome)


def test_fail_over_is_billed_at_the_price_of_the_model_that_answered(rig):
    guard = Guard(MaxTurns(1) | Budget(usd=1))
    configs = [rig.model.client_config("down", Fault(500)), rig.model.client_config("up", "Hi.", model="gpt-4o-mini")]
    rig.chat(*rig.pair(guard, None, assistant={"llm_config": {"config_list": configs, "cache_seed": None}}))
    assert [request.agent for request in rig.model.requests] == ["down"] * 3 + ["up"]
    assert (guard.outcome.usage.calls, guard.outcome.usage.usd) == (1, pytest.approx(rig.model.bill.usd(0.15, 0.6)))


def test_cached_and_reasoning_tokens_are_priced_as_billed(rig):
    guard = Guard(MaxTurns(1))
    rig.chat(*rig.pair(guard, Reply("Hi.", prompt_tokens=2000, cached_tokens=1024, reasoning_tokens=500)))
    rig.assert_usage_is_the_bill(guard.outcome)
    assert guard.outcome.usage.usd == 0.00873


@pytest.mark.usefixtures("encodings")
def test_a_stream_is_billed_from_its_last_chunk(rig):
    guard = Guard(Keyword() | Budget(usd=1))
    reply = Reply("All done. TERMINATE", prompt_tokens=777, completion_tokens=99)
    rig.chat(*rig.pair(guard, reply, assistant={"config": {"stream": True}}))
    assert guard.outcome.answer == "All done."
    rig.assert_usage_is_the_bill(guard.outcome)


def test_a_cache_hit_costs_nothing(rig, tmp_path):
    guard = Guard(MaxTurns(3) | Budget(usd=1))
    user, assistant = rig.pair(guard, numbered("Answer"))
    with rig.autogen.Cache.disk(cache_path_root=str(tmp_path)) as cache:
        for _ in range(2):
            # AutoGen would keep the cache in its default summary_args, for every later chat in the process.
            rig.chat(user, assistant, cache=cache, summary_args={})
    assert (guard.outcome.turns, guard.outcome.usage.calls, guard.outcome.usage.usd) == (3, 0, 0)
    assert rig.model.bill.calls == 2


def test_a_gateways_headers_are_read(rig):
    rig.model.usage = "headers"
    guard = Guard(MaxTurns(3))
    rig.writer_and_critic(guard)
    rig.assert_usage_is_the_bill(guard.outcome)


@pytest.mark.usefixtures("encodings")
def test_unreported_usage_is_estimated_closely_with_tiktoken(either):
    import tiktoken

    encoding = tiktoken.get_encoding("o200k_base")
    with ScriptedModel(usage=None, count=lambda text: len(encoding.encode(text))) as model:
        guard = Guard(MaxTurns(6))
        Rig(model, is_async=either.is_async).writer_and_critic(guard, "A long review of the draft. " * 30)
    assert guard.outcome.usage.estimated
    assert model.bill.tokens <= guard.outcome.usage.tokens <= 1.2 * model.bill.tokens


class HomeMade:
    """A custom model client that ignores any output limit."""

    def __init__(self, config, bill):
        self.bill = bill

    def create(self, params):
        self.bill.append(110)
        message = SimpleNamespace(content="Made at home.", function_call=None, tool_calls=None)
        return SimpleNamespace(choices=[SimpleNamespace(message=message)], model="home-made")

    def message_retrieval(self, response):
        return [choice.message.content for choice in response.choices]

    def cost(self, response):
        return 0

    @staticmethod
    def get_usage(response):
        return {"prompt_tokens": 10, "completion_tokens": 100, "total_tokens": 110, "cost": 0, "model": "home-made"}


def chat_with_home_made(rig, guard, bill):
    config = {"config_list": [{"model": "home-made", "model_client_cls": "HomeMade"}], "cache_seed": None}
    user, assistant = rig.pair(guard, None, assistant={"llm_config": config})
    assistant.register_model_client(HomeMade, bill=bill)
    rig.chat(user, assistant)


def test_a_custom_client_is_billed_and_has_no_price_unless_given_one(rig):
    guard = Guard(MaxTurns(3))
    chat_with_home_made(rig, guard, [])
    assert (guard.outcome.usage.tokens, guard.outcome.usage.usd, guard.outcome.usage.estimated) == (220, None, False)
    guard = Guard(MaxTurns(3), prices={"home-made": Price(usd_per_million_input=1, usd_per_million_output=2)})
    chat_with_home_made(rig, guard, [])
    assert guard.outcome.usage.usd == 0.00042


def test_a_custom_client_is_capped_only_once_its_output_is_stated(rig):
    bill = []
    with pytest.raises(WiringError, match="max_output"):
        chat_with_home_made(rig, Guard(Budget(tokens=1000)), bill)
    assert bill == []
    chat_with_home_made(rig, Guard(Budget(tokens=1000, max_output=100)), bill)
    assert 700 <= sum(bill) <= 1000


def priced(rig, config, prices=None, policy=None):
    guard = Guard(MaxTurns(1) | (Budget(usd=9) if policy is None else policy), prices=prices)
    rig.chat(*rig.pair(guard, Reply("Hi.", prompt_tokens=20, completion_tokens=10), assistant={"config": config}))
    return guard.outcome.usage.usd


def test_an_unpriced_model_under_a_usd_limit_raises_before_any_call(rig):
    with pytest.raises(WiringError, match=r"'mystery-7b' has no known price.*prices="):
        priced(rig, {"model": "mystery-7b"})
    assert rig.model.requests == []
    assert priced(rig, {"model": "mystery-7b"}, policy=Budget(tokens=1000)) is None


def test_an_unpriced_model_in_a_nested_chat_raises_before_any_call(rig):
    user, assistant = rig.pair(Guard(Budget(usd=1)), "Hi.")
    user.register_nested_chats([{"recipient": rig.agent("x", "Hi.", config={"model": "mystery-7b"})}], assistant)
    with pytest.raises(WiringError, match="mystery-7b"):
        rig.chat(user, assistant)
    assert rig.model.requests == []


def test_an_unpriced_model_that_a_tool_reaches_is_not_swallowed(rig):
    hidden = rig.agent("hidden", "Hi.", config={"model": "mystery-7b"})

    def search(query: str) -> str:
        return hidden.generate_reply([{"role": "user", "content": query}])

    guard = Guard(Budget(usd=1))
    with pytest.raises(WiringError, match="mystery-7b"):
        rig.chat(*rig.searchers(guard, search))
    assert (guard.outcome.status, rig.model.bill.calls) == ("error", 2)


def test_the_users_price_beats_autogens_which_beats_the_published_one(rig):
    own = {"gpt-4o": {"usd_per_million_input": 1, "usd_per_million_output": 3}}
    assert priced(rig, {}) == 0.00015
    assert priced(rig, {}, own) == 0.00005
    if "price" not in rig.autogen.OpenAIWrapper.extra_kwargs:
        return  # AutoGen 0.2.27 has no such key.
    assert priced(rig, {"price": [0.1, 0.2]}) == 0.004
    assert priced(rig, {"price": [0.1, 0.2]}, own) == 0.00005


def test_an_azure_deployment_is_priced_by_the_model_behind_it(rig):
    rig.model.served = "gpt-4o-mini-2024-07-18"
    azure = {"model": "prod-east", "api_type": "azure", "api_version": "2024-06-01"}
    assert priced(rig, azure, policy=Budget(tokens=9000)) == 0.000009
    assert priced(rig, azure, {"prod-east": "gpt-4o-mini"}) == 0.000009
    with pytest.raises(WiringError, match="prod-east"):
        priced(rig, azure)


def test_money_does_not_drift(either):
    guard = Guard(MaxTurns(30), prices={"gpt-4o": Price(usd_per_million_input=0, usd_per_million_output=100_000)})
    reply = Reply("Hi.", completion_tokens=1)
    either.writer_and_critic(guard, reply, reply)
    assert guard.outcome.usage.usd == 3.0


def test_a_refused_call_for_the_opening_message_still_gives_a_result(rig):
    guard = Guard(Budget(tokens=5))
    user, assistant = rig.pair(guard, "Hi.")
    result = rig.chat(user, assistant, lambda *_: assistant.client.create(messages=[{"role": "user", "content": "?"}]))
    assert (guard.outcome_of(result).reason.code, result.chat_history, rig.model.requests) == ("budget", [], [])


@pytest.mark.usefixtures("encodings")
def test_a_server_that_rejects_the_request_for_streamed_usage_is_estimated(either):
    guard = Guard(MaxTurns(3))

    def old_server(request):
        return Fault(400, "Unrecognized argument: stream_options") if "stream_options" in request.body else "Hi."

    either.chat(*either.pair(guard, old_server, assistant={"config": {"stream": True}}))
    assert (guard.outcome.usage.calls, guard.outcome.usage.estimated, len(either.model.requests)) == (2, True, 3)


def with_client(rig, guard, kind, **settings):
    config = {"config_list": [{"model": "gpt-4o", "model_client_cls": kind.__name__}], "cache_seed": None}
    user, assistant = rig.pair(guard, None, assistant={"llm_config": config})
    assistant.register_model_client(kind, **settings)
    rig.chat(user, assistant)


def test_a_custom_client_that_passes_its_call_on_is_billed_once(rig):
    inner = rig.agent("inner", "Routed.").client

    class Router(HomeMade):
        def create(self, params):
            return inner.create(messages=params["messages"])

    guard = Guard(MaxTurns(1) | Budget(tokens=1500, max_output=1000))
    with_client(rig, guard, Router, bill=[])
    assert guard.outcome.partial == "Routed."
    rig.assert_usage_is_the_bill(guard.outcome)


def test_a_custom_client_that_is_bound_to_its_thread_keeps_working(model):
    connection = sqlite3.connect(":memory:")

    class Logging(HomeMade):
        def create(self, params):
            connection.execute("select 1")
            return super().create(params)

    guard = Guard(MaxTurns(1))
    with_client(Rig(model), guard, Logging, bill=[])
    connection.close()
    assert guard.outcome.partial == "Made at home."


def test_a_success_on_a_tool_that_only_a_nested_chat_has_raises(rig):
    user, assistant = rig.pair(Guard(ToolDone("search")), "Unused.")
    runner, expert = rig.agent("runner"), rig.agent("expert", "Hi.")
    rig.tool(counting_search()[0], callers=[expert], executor=runner)
    assistant.register_nested_chats([{"sender": runner, "recipient": expert}], trigger=user)
    with pytest.raises(WiringError, match="no tool named 'search'"):
        rig.chat(user, assistant)


def test_a_nested_chat_still_ends_on_autogens_own_stop_word(rig):
    guard = Guard(MaxTurns(1))
    user, assistant = rig.pair(guard, "Thanks.")
    assistant.register_nested_chats([{"recipient": rig.agent("critic", "TERMINATE"), "silent": True}], trigger=user)
    rig.chat(user, assistant)
    assert (guard.outcome.reason.code, rig.model.bill.calls) == ("max_turns", 1)


@pytest.mark.parametrize(
    ("model", "url", "seller", "usd_per_million_output"),
    [
        ("gpt-oss-120b", None, "cerebras", 0.75),
        ("meta-llama/Llama-3.3-70B-Instruct-Turbo", None, "together", 0.88),
        ("llama-3.3-70b-versatile", "https://api.groq.com/openai/v1", None, 0.79),
        ("cerebras/gpt-oss-120b", "http://gateway.invalid", None, 0.75),
        ("gpt-4o", "https://openrouter.ai/api/v1", None, 10),
        ("deepseek-r1", "http://localhost:11434/v1", None, 0),
        ("deepseek-r1", None, "ollama", 0),
        ("deepseek-r1", "https://ollama.com", "ollama", None),
        ("gpt-4o", "https://api.groq.com/openai/v1", None, None),
    ],
)
def test_a_model_has_its_own_sellers_price_or_none(model, url, seller, usd_per_million_output):
    tariff = PriceList().find(model, url=url, seller=seller)
    assert (tariff and float(tariff.rates(1).output * 1_000_000)) == usd_per_million_output


def test_cache_writes_are_priced_and_held_at_their_own_rate(either):
    price = Price(usd_per_million_input=100, usd_per_million_output=10, usd_per_million_cache_write=125)
    guard = Guard(Budget(usd=0.2), prices={"gpt-4o": price})
    script = [Reply(text, prompt_tokens=400, cache_write_tokens=400) for text in ("Hi.", "word " * 90_000)]
    either.chat(*either.pair(guard, script), "word " * 200)
    billed = either.model.bill.usd(125, 10)
    assert (either.model.bill.calls, guard.outcome.usage.usd) == (2, pytest.approx(billed))
    assert billed <= 0.2


@pytest.mark.parametrize("as_date", [False, True])
def test_a_retry_waits_as_long_as_the_server_asks_within_the_timeout(model, as_date):
    # Releases of openai differ on waits of more than a minute.
    seconds = getattr(openai._constants, "MAX_RETRY_AFTER_DELAY", 60) * 0.75
    asked = email.utils.formatdate(time.time() + seconds, usegmt=True) if as_date else str(seconds)
    rig, guard = Rig(model), Guard(Keyword() | Timeout(2))
    rig.chat(*rig.pair(guard, [Fault(429, retry_after=asked), "Done. TERMINATE"]))
    assert (guard.outcome.reason.code, guard.outcome.usage.calls) == ("timeout", 0)


def test_a_custom_clients_wrapped_401_is_free(either):
    class Refused(HomeMade):
        def create(self, params):
            try:
                return openai.OpenAI(base_url=self.bill, api_key="wrong").chat.completions.create(
                    model="m", messages=[]
                )
            except openai.APIError as error:
                raise RuntimeError(f"The call failed: {error}")  # noqa: B904  As AutoGen's own clients do.

    guard = Guard(Budget(tokens=3000, max_output=500))
    with ScriptedModel(Fault(401)) as provider, pytest.raises(RuntimeError, match="401"):
        with_client(either, guard, Refused, bill=provider.base_url)
    assert (guard.outcome.usage.calls, guard.outcome.usage.tokens) == (0, 0)


def test_a_nudge_that_a_server_refuses_after_a_tool_result_is_sent_after_a_reply(either):
    def mistral(request):
        if ("tool", "user") in itertools.pairwise(message["role"] for message in request.messages):
            return Fault(400, "Unexpected role 'user' after role 'tool'")
        return "It is Paris. TERMINATE" if "Think again." in request.text else tool_call("search", query="x")

    guard = Guard(Keyword() | ToolLoop().nudge("Think again."))
    user, assistant = either.pair(guard, mistral)
    either.tool(counting_search()[0], callers=[assistant], executor=user)
    either.chat(user, assistant)
    assert guard.outcome.answer == "It is Paris."


@pytest.mark.parametrize(("budget", "calls"), [(Budget(tokens=9000), 3), (Budget(calls=1), 1)], ids=repr)
def test_a_client_that_is_patched_to_go_round_its_sdk_is_not_free(either, monkeypatch, budget, calls):
    def create(client, params):
        return openai.OpenAI(base_url=either.model.base_url, api_key="other").chat.completions.create(**params)

    monkeypatch.setattr(either.autogen.oai.client.OpenAIClient, "create", create)
    guard = Guard(MaxTurns(5) | budget)
    either.chat(*either.pair(guard, None, assistant={"llm_config": either.model.llm_config(script="Hi.")}))
    either.assert_usage_is_the_bill(guard.outcome)
    assert either.model.bill.calls == calls


@pytest.mark.parametrize("earlier", [b"", b"[]", b'[{"a":"]"}]', b'[{"a":"]"},{"b":2}]', b'[{"c":3}]'])
@pytest.mark.parametrize("messages", [b"[]", b'[{"a":"]"}]', b'[{"a":"]"} ,{"b":2} ]', rb'[{"a":"]"},{"b":"\ud83d"}]'])
def test_a_body_reads_the_same_whatever_request_came_before(messages, earlier):
    body = b'{"messages":%s,"model":"gpt-4o"}' % messages
    assert {key: parsed(value) for key, value in params_in(body, earlier).items()} == json.loads(body)
