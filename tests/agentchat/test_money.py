import asyncio
import itertools
import threading

import pytest

from tests.agentchat.crew import until  # isort: split

from autogen_agentchat.teams import SelectorGroupChat
from autogen_core.models import CreateResult, RequestUsage, UserMessage
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel

from autogen_policies import Budget, JsonDone, Keyword, MaxTurns, Policy, SharedBudget
from autogen_policies.agentchat import TeamGuard
from autogen_policies.core.limits import Quote
from autogen_policies.core.usage import Amount
from autogen_policies.testing import Fault, Reply
from tests.rig import ending

LONG = Reply("Words. " * 100)


def selector_team(crew, guard):
    agents = [crew.agent(guard, name, LONG) for name in ("ann", "bob", "cy")]
    client = crew.client(guard, "selector", itertools.cycle(["nobody", "ann", "bob", "cy"]))
    return crew.team(guard, agents, SelectorGroupChat, model_client=client, model_client_streaming=crew.streams)


def test_usage_is_the_bill_with_selection_and_its_retries(either_crew):
    guard = TeamGuard(MaxTurns(4))
    either_crew.run(selector_team(either_crew, guard))
    either_crew.assert_usage_is_the_bill(guard.outcome)
    assert guard.outcome.usage.by_agent["SelectorGroupChatManager"].calls == 6


@pytest.mark.parametrize(
    ("unit", "limit"),
    [
        *(("tokens", n) for n in (50, 900, 1_300, 2_500, 4_000)),
        ("usd", 0.004),
        ("usd", 0.01),
        ("completion_tokens", 250),
    ],
)
def test_a_hard_cap_is_never_crossed_and_leaves_no_blank_message(either_crew, unit, limit):
    guard = TeamGuard(Budget(**{unit: limit}))
    result = either_crew.run(selector_team(either_crew, guard))
    assert ending(guard.outcome)[:2] == ("fuse", "budget")
    assert getattr(guard.outcome.usage, unit) <= limit
    either_crew.assert_usage_is_the_bill(guard.outcome)
    assert all(message.to_text() for message in result.messages)


def test_a_refused_turn_leaves_the_agent_each_message_once(crew):
    guard = TeamGuard(Budget(calls=1))
    team = crew.writer_and_critic(guard, termination_condition=None)
    crew.run(team, "One.")
    guard.detach()
    TeamGuard(MaxTurns(2)).attach(team)
    crew.run(team, "Two.")
    assert crew.model.requests[-1].agent == "critic"
    assert crew.model.requests[-1].text.split("\n") == ["One.", "Draft 1.", "Two.", "Draft 2."]


@pytest.mark.parametrize(("own", "expected"), [(30, 30), (5_000, 400), (None, 400)])
def test_the_users_output_limit_is_lowered_and_never_raised(either_crew, own, expected):
    guard = TeamGuard(Budget(completion_tokens=400) | MaxTurns(1))
    agent = either_crew.agent(guard, "ann", "Hi.", config={"max_tokens": own} if own else {})
    either_crew.run(either_crew.team(guard, [agent]))
    assert either_crew.model.requests[0].output_limit == expected


@pytest.mark.parametrize(("policy", "config"), [(Budget(completion_tokens=20), {}), (MaxTurns(1), {"max_tokens": 20})])
def test_a_reply_that_was_cut_short_is_no_success(either_crew, policy, config):
    guard = TeamGuard(Keyword(mode="substring") | policy)
    either_crew.run(either_crew.team(guard, [either_crew.agent(guard, "ann", "TERMINATE " * 50, config=config)]))
    assert (guard.outcome.status, guard.outcome.reason.index) == ("fuse", 1)


class Report(BaseModel):
    status: str


@pytest.mark.parametrize("limit", [5, 20], ids=["refused", "cut"])
def test_structured_output_that_the_budget_stops_is_the_fuse(either_crew, limit):
    guard = TeamGuard(JsonDone() | Budget(completion_tokens=limit))
    agent = either_crew.agent(guard, "ann", f'{{"status": "{"very " * 50}"}}', output_content_type=Report)
    assert either_crew.run(either_crew.team(guard, [agent])).stop_reason.startswith("fuse: budget")
    either_crew.assert_usage_is_the_bill(guard.outcome)


@pytest.mark.filterwarnings("ignore:Using response_format", "ignore:Pydantic serializer warnings")
def test_structured_output_that_is_set_on_the_client_is_metered(either_crew):
    guard = TeamGuard(JsonDone() | Budget(usd=1))
    agent = either_crew.agent(guard, "ann", '{"status": "complete"}', config={"response_format": Report})
    either_crew.run(either_crew.team(guard, [agent]))
    assert guard.outcome.usage.calls == 1
    either_crew.assert_usage_is_the_bill(guard.outcome)


def test_a_retry_after_a_refusal_by_the_provider_costs_nothing(either_crew):
    guard = TeamGuard(Keyword() | Budget(calls=1))
    agent = either_crew.agent(guard, "ann", [Fault(429), Fault(500), "Done. TERMINATE"])
    either_crew.run(either_crew.team(guard, [agent]))
    assert guard.outcome.answer == "Done."
    either_crew.assert_usage_is_the_bill(guard.outcome)


def test_each_retry_that_may_be_billed_needs_its_own_hold(either_crew):
    guard = TeamGuard(Budget(calls=2))
    either_crew.run(
        either_crew.team(guard, [either_crew.agent(guard, "ann", Fault("reset"), config={"max_retries": 5})])
    )
    assert (guard.outcome.reason.code, guard.outcome.usage.estimated) == ("budget", True)
    assert guard.outcome.usage.calls == either_crew.model.bill.calls == 2


def test_a_gateways_headers_are_read_and_no_usage_at_all_is_an_estimate(either_crew):
    guard = TeamGuard(MaxTurns(2))
    team = either_crew.writer_and_critic(guard)
    either_crew.model.usage = "headers"
    either_crew.run(team)
    either_crew.assert_usage_is_the_bill(guard.outcome)

    either_crew.model.usage, before = None, either_crew.model.bill.tokens
    either_crew.run(team)
    assert guard.outcome.usage.estimated
    assert guard.outcome.usage.tokens >= either_crew.model.bill.tokens - before


@pytest.mark.parametrize("outermost", ["guard", "cache"])
def test_a_cached_reply_costs_nothing_and_a_cut_one_is_not_cached(either_crew, outermost):
    cache = ChatCompletionCache(either_crew.client(None, "ann", LONG))

    def spent(policy):
        guard = TeamGuard(policy | MaxTurns(1))
        client = (
            guard.client(cache)
            if outermost == "guard"
            else ChatCompletionCache(guard.client(cache.client), cache.store)
        )
        either_crew.run(either_crew.team(guard, [either_crew.agent_on(client, "ann")]))
        return guard.outcome.usage.completion_tokens, guard.outcome.partial == LONG.text.strip()

    assert spent(Budget(completion_tokens=20)) == (20, False)
    assert spent(Budget(completion_tokens=500)) == (175, True)
    assert spent(Budget(completion_tokens=1)) == (0, True)


def test_a_client_that_is_wrapped_twice_or_shared_is_billed_once(either_crew):
    guard = TeamGuard(MaxTurns(3))
    plain = either_crew.client(None, "", "Hm.")
    clients = {"ann": plain, "bob": guard.client(plain), "cy": guard.client(guard.client(plain))}
    either_crew.run(either_crew.team(guard, [either_crew.agent_on(client, name) for name, client in clients.items()]))
    either_crew.assert_usage_is_the_bill(guard.outcome)
    assert clients["cy"].total_usage().completion_tokens == guard.outcome.usage.completion_tokens


def test_a_client_of_another_kind_is_metered_by_its_results(either_crew):
    usage = RequestUsage(prompt_tokens=10, completion_tokens=100)
    replies = [
        CreateResult(finish_reason="stop", content="Hm.", usage=usage, cached=cached) for cached in [True] + [False] * 9
    ]
    guard = TeamGuard(Budget(completion_tokens=350, max_output=100))
    agent = either_crew.agent_on(guard.client(ReplayChatCompletionClient(replies)), "ann")
    either_crew.run(either_crew.team(guard, [agent]))
    assert (*ending(guard.outcome), guard.outcome.usage.tokens) == ("fuse", "budget", 4, 330)


def test_with_no_budget_a_wrapped_client_works_outside_a_run(crew):
    client = crew.client(TeamGuard(Keyword()), "ann", "Hello there.")
    asked = [UserMessage(content="Hi.", source="user")]

    async def streamed():
        return [chunk async for chunk in client.create_stream(asked)]

    assert crew.wait(client.create(asked)).content == crew.wait(streamed())[-1].content == "Hello there."


def test_runs_draw_on_one_shared_budget(crew, tmp_path):
    guard = TeamGuard(SharedBudget(f"sqlite:///{tmp_path}/spend.db", key="team", tokens=2_000) | MaxTurns(2))
    codes = []
    while "shared_budget" not in codes:
        crew.run(crew.writer_and_critic(guard, LONG, LONG))
        codes.append(guard.outcome.reason.code)
    assert codes[0] == "max_turns"
    assert crew.model.bill.tokens <= 2_000


class SlowLedger(Policy):
    """Its holds block until `answer` is set."""

    needs_price, limits_output, max_output, output_tokens = False, False, None, 1

    def __init__(self):
        self.asked, self.answer, self.settled = threading.Event(), threading.Event(), []

    def start(self, run):
        run.limit_spending(self)
        return lambda message: None

    def hold(self, quote: Quote, pause):
        self.asked.set()
        assert self.answer.wait(20)
        return self

    def settle(self, spent):
        self.settled.append(spent)


def test_a_hold_does_not_block_the_loop_and_is_released_if_the_run_is_cancelled_meanwhile(crew):
    guard = TeamGuard(ledger := SlowLedger())
    team = crew.writer_and_critic(guard)

    async def cancelled_while_holding():
        run = asyncio.create_task(team.run(task="Go."))
        await until(ledger.asked.is_set)
        run.cancel()
        await asyncio.wait([run])
        ledger.answer.set()
        await until(lambda: ledger.settled)

    crew.wait(cancelled_while_holding())
    assert (guard.outcome.reason.code, ledger.settled, crew.model.requests) == ("cancelled", [Amount()], [])
