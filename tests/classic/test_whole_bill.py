"""Calls that go round AutoGen, and purchases. tests/providers has the same through other SDKs and LangChain."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import openai
import pytest
import requests

from autogen_policies import Budget, Guard, Incomplete, MaxTurns, SharedBudget, Timeout, charge
from autogen_policies.testing import Fault, Reply, ScriptedModel, tool_call
from tests.rig import Rig, ending

ASK = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Tell me."}]}


def sdk(model, kind=openai.OpenAI, **options):
    return kind(base_url=model.base_url, api_key="dummy", **options).chat.completions


def with_tool(rig, guard, search):
    user, assistant = rig.pair(guard, tool_call("search", query="x"))
    rig.tool(search, callers=[assistant], executor=user)
    return rig.chat(user, assistant)


def test_a_tools_own_call_is_its_executors_and_a_refusal_ends_the_turn(either):
    guard, model = Guard(Budget(calls=3)), either.model
    model.llm_config(script="Found.")

    def search(query: str) -> str:
        try:
            return sdk(model).create(**ASK).choices[0].message.content
        except Exception:
            return "Swallowed."

    result = with_tool(either, guard, search)
    either.assert_usage_is_the_bill(guard.outcome)
    assert (guard.outcome.reason.code, guard.outcome.usage.by_agent["user"].calls) == ("budget", 1)
    assert "Swallowed." not in str(result.chat_history)


def test_a_purchase_counts_against_the_budget_and_is_refused_before_it_is_made(either):
    bought, guard = [], Guard(Budget(usd=0.10))

    def search(query: str) -> str:
        charge(0.04, "search API")
        bought.append(query)
        return "Found."

    with_tool(either, guard, search)
    usage, bill = guard.outcome.usage, either.model.bill
    assert (*ending(guard.outcome)[:2], len(bought)) == ("fuse", "budget", 2)
    assert (usage.usd, usage.calls, usage.estimated) == (pytest.approx(0.08 + bill.usd()), bill.calls, False)
    assert usage.by_agent["user"].usd == 0.08


def test_a_purchase_outside_any_chat_draws_on_a_shared_budget_and_raises_when_refused(tmp_path):
    guard = Guard(SharedBudget(f"sqlite:///{tmp_path}/spend.db", usd=1))
    charge(5)  # Nothing is guarded here.
    with guard.job() as job:
        charge(Decimal("0.75"))
    with guard.job():
        charge(0.25)
        with pytest.raises(Incomplete, match="shared_budget"):
            charge(0.01)
    assert (job.usage.usd, job.usage.calls) == (0.75, 0)


@pytest.mark.parametrize("usd", [-1, float("nan"), float("inf"), "0.5", None, True])
def test_a_purchase_needs_a_real_price(usd):
    with pytest.raises(ValueError, match="pass a finite number"):
        charge(usd)


def test_a_direct_call_is_a_run_and_its_retries_are_the_sdks_own(model):
    model.llm_config(script=[Fault(500), "Hello."])
    guard = Guard(Budget(calls=1))
    with guard.job() as job:
        assert sdk(model).create(**ASK).choices[0].message.content == "Hello."
        assert (guard.outcome.reason.code, guard.outcome.usage.tokens) == ("direct_call", model.bill.tokens)
        with pytest.raises(Incomplete):
            sdk(model).create(**ASK)
    assert (len(model.requests), job.usage.tokens) == (2, model.bill.tokens)


@pytest.mark.parametrize(
    "answer", [Reply("Late.", delay_seconds=60), Fault(429, retry_after="50")], ids=["hung", "told to wait"]
)
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_direct_call_ends_with_its_jobs_time(model, answer, is_async):
    model.llm_config(script=answer)
    client = sdk(model, openai.AsyncOpenAI if is_async else openai.OpenAI)
    began = time.monotonic()
    with Guard(Timeout(1)).job() as job, pytest.raises(Incomplete, match="timeout"):
        asyncio.run(client.create(**ASK)) if is_async else client.create(**ASK)
    assert (job.usage.calls, job.usage.estimated) == (model.bill.calls, bool(model.bill.calls))
    assert time.monotonic() - began < 45


def test_an_async_stream_that_is_dropped_is_on_the_jobs_bill(model):
    model.llm_config(script="A few words.")

    async def drop():
        async with Guard(Budget(usd=0.05)).job() as job:
            await anext(await sdk(model, openai.AsyncOpenAI).create(**ASK, stream=True))
        return job.usage

    usage = asyncio.run(drop())
    assert (usage.tokens, usage.estimated) == (model.bill.tokens, False)


class Endless(BaseHTTPRequestHandler):
    """Streams until its client hangs up. Any other request gets its own body back."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.end_headers()
        try:
            while b'"stream"' in body and not self.server.closing.wait(0.01):
                self.wfile.write(b'data: {"choices": [{"index": 0, "delta": {"content": "On."}}]}\n\n')
            self.wfile.write(body)
        except ConnectionError:
            self.server.hung_up.set()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Endless) as made:
        made.base_url = f"http://127.0.0.1:{made.server_port}/v1"
        made.hung_up, made.closing = threading.Event(), threading.Event()
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.closing.set()
        made.shutdown()


@pytest.mark.parametrize("policy", [MaxTurns(9), Budget(completion_tokens=5000)], ids=repr)
def test_a_stream_that_is_closed_early_is_hung_up_and_estimated(server, policy):
    with Guard(policy).job() as job, sdk(server).create(**ASK, stream=True) as stream:
        next(stream)
    assert server.hung_up.wait(30)
    assert (job.usage.calls, job.usage.estimated) == (1, True)
    assert job.usage.completion_tokens == 5000 if isinstance(policy, Budget) else job.usage.completion_tokens < 5000


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/orders", json.dumps(ASK)),
        ("/messages", '{"to": "ann",  "messages": []}'),
        ("/responses", '{"input": "A survey."}'),
        ("/chat/completions", "not JSON"),
        ("/chat/completions", "[]"),
    ],
)
def test_a_request_that_is_not_to_a_model_passes_untouched(server, path, body):
    with Guard(Budget(tokens=1)).job() as job:
        assert requests.post(server.base_url + path, data=body).text == body
    assert job.outcomes == []


def test_a_call_outside_every_guard_passes_untouched(model):
    Guard(Budget(tokens=1))
    model.llm_config(script="Hello.")
    list(sdk(model).create(**ASK, stream=True))
    assert model.requests[0].body == ASK | {"stream": True}


def test_libraries_that_are_imported_or_wrapped_later_are_metered_once(model):
    model.llm_config(script="Hello.")
    program = f"""
import sys, wrapt
from autogen_policies import Budget, Guard
from autogen_policies.meter import wire
wire.install()
assert not {{"httpx", "httpx2", "openai", "autogen", "genai_prices"}} & sys.modules.keys()
import openai
client, traced = openai.OpenAI(base_url={model.base_url!r}, api_key="dummy"), []
library = sys.modules["httpx2" if "httpx2" in str(type(client._client).__mro__) else "httpx"]
wrapt.wrap_function_wrapper(library.Client, "send", lambda send, _, a, k: traced.append(1) or send(*a, **k))
with Guard(Budget(usd=1)).job() as job:
    client.chat.completions.create(**{ASK!r})
print(job.usage.tokens, len(traced))
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(model.bill.tokens), "1"]


def test_a_pools_calls_are_metered_and_capped(model):
    model.llm_config(script="word " * 100)
    client = sdk(model)
    with Guard(Budget(tokens=2000)).job() as job, ThreadPoolExecutor(6) as pool:
        errors = [future.exception() for future in [pool.submit(client.create, **ASK) for _ in range(30)]]
    assert {type(error).__name__ for error in errors} == {"NoneType", "BudgetExceededError"}
    assert 1500 < job.usage.tokens == model.bill.tokens <= 2000


def test_a_price_list_that_is_replaced_is_used_from_the_next_call():
    from genai_prices import data_snapshot, types

    shipped = data_snapshot.get_snapshot()
    dearer = types.ModelInfo("gpt-4o", types.ClauseEquals("gpt-4o"), prices=types.ModelPrice(output_mtok=Decimal(1000)))
    providers = [replace(each, models=[dearer]) if each.id == "openai" else each for each in shipped.providers]

    def reply(request):
        if len(model.requests) == 2:
            data_snapshot.set_custom_snapshot(data_snapshot.DataSnapshot(providers, from_auto_update=True))
        return Reply("Hi.", prompt_tokens=0, completion_tokens=1)

    guard = Guard(MaxTurns(3))
    try:
        with ScriptedModel() as model:
            Rig(model).chat(*Rig(model).pair(guard, reply))
    finally:
        data_snapshot.set_custom_snapshot(None)
    assert guard.outcome.usage.usd == 0.00001 + 0.001
