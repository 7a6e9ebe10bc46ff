"""Fail the Nth ledger operation of a real guarded chat, for every N, until a run meets no fault."""

import itertools
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from autogen import GroupChat, GroupChatManager

from autogen_policies import Guard, SharedBudget, Spoke, Timeout
from autogen_policies.core.usage import Amount
from autogen_policies.ledger import interface, keeper
from autogen_policies.ledger.entries import Grant
from autogen_policies.ledger.interface import StoreUnavailable
from autogen_policies.testing import Request, ScriptedModel, tool_call
from tests.ledger.servers import eventually
from tests.ledger.stores import CALL, limit_of, never_wait, nothing_is_kept
from tests.ledger.teams import GPT_4O, agent, endless_group, talk

MODEL_CALLS = 7
"""Three selections, a tool call, a reply, the nested chat's reply, and the summary."""


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@contextmanager
def failing(ledger, nth, *, reply_is_lost, persistent):
    """The operation fails before it reaches the store, or takes effect and loses its reply."""
    numbers, seen = itertools.count(1), SimpleNamespace(faults=0, holds_granted=0)

    def faulty(operation):
        def run(*arguments, **options):
            number = next(numbers)
            if number < nth or (number > nth and not persistent):
                result = operation(*arguments, **options)
                seen.holds_granted += isinstance(result, Grant)
                return result
            seen.faults += 1
            if reply_is_lost:
                operation(*arguments, **options)
            raise StoreUnavailable(ledger.address, "a fault")

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("hold", "settle", "balance"):
            patch.setattr(ledger, name, faulty(getattr(ledger, name)))
        yield seen


class ReferenceChat:
    """A group with automatic selection, a tool, a nested chat and a summary. Built once, since that is slow."""

    def __init__(self, model):
        def select(request):
            return "reviewer" if "Found it" in request.text else "researcher"

        def research(request):
            return "Found it." if "the answer" in request.text else tool_call("search", query="x")

        def search(query: str) -> str:
            return "the answer"

        self.user = agent("user")
        researcher = agent("researcher", model.llm_config("researcher", research))
        researcher.register_for_llm(description="Search.")(search)
        self.user.register_for_execution()(search)
        expert, reviewer = agent("expert", model.llm_config("expert", "Correct.")), agent("reviewer")
        self.members = [self.user, researcher, reviewer]
        chat = GroupChat(self.members, [], max_round=20)
        self.manager = GroupChatManager(chat, llm_config=model.llm_config("manager", select))
        reviewer.register_nested_chats([{"recipient": expert, "max_turns": 1, "silent": True}], trigger=self.manager)

    def run(self, policy, is_async):
        outcomes = []
        guard = Guard(Spoke("reviewer") | policy, on_stop=outcomes.append)
        guard.attach(self.manager)
        talk(self.user, self.manager, is_async, summary_method="reflection_with_llm")
        guard.detach()
        return outcomes


@pytest.mark.parametrize(
    ("reply_is_lost", "persistent", "is_async"),
    [
        pytest.param(False, False, True, id="request-lost-once-async"),
        pytest.param(True, False, False, id="reply-lost-once-sync"),
        pytest.param(False, True, False, id="requests-lost-sync"),
        pytest.param(True, True, True, id="replies-lost-async"),
    ],
)
def test_every_ledger_fault_leaves_one_outcome_an_exact_ledger_and_a_valid_history(
    store, model, monkeypatch, reply_is_lost, persistent, is_async
):
    monkeypatch.setattr(interface, "_BACKOFF_SECONDS", (0.001,))
    monkeypatch.setattr(keeper, "LEASE_SECONDS", 0.1)
    chat = ReferenceChat(model)
    for nth in itertools.count(1):
        key, before = f"fault-{nth}", model.bill
        with failing(store.ledger, nth, reply_is_lost=reply_is_lost, persistent=persistent) as seen:
            [outcome] = chat.run(SharedBudget(store.url, key=key, usd=0.05), is_async)
        eventually(lambda: nothing_is_kept(store))
        calls, balance = model.bill.calls - before.calls, store.balance(key)
        assert balance.spent.calls == outcome.usage.calls == calls
        assert float(balance.spent.usd) == outcome.usage.usd == pytest.approx(model.bill.usd() - before.usd())
        assert balance.spent.usd <= 0.05
        assert (balance.held.calls, balance.expired.calls, balance.waiting) == (0, 0, 0)
        assert calls == seen.holds_granted
        assert persistent or calls == MODEL_CALLS
        assert outcome.reason.code == ("spoke" if calls >= MODEL_CALLS - 1 else "store_unavailable")
        for member in chat.members:
            assert Request("", {"messages": flattened(member.chat_messages[chat.manager])}).protocol_error() is None
        if not seen.faults:
            break
    assert nth > 2 * MODEL_CALLS
    assert not model.rejected


def flattened(history):
    return [part for message in history for part in message.get("tool_responses") or [message]]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_timeout_ends_the_wait_for_other_calls(store, model, is_async):
    policy = SharedBudget(store.url, usd=0.20)
    in_flight = limit_of(policy).hold(CALL, never_wait)
    guard = Guard(policy | Timeout(0.5))
    talk(*endless_group(model.llm_config("writer", "More.", max_tokens=16_384, price=GPT_4O), guard), is_async)
    assert (guard.outcome.reason.code, model.bill.calls, store.balance().waiting) == ("timeout", 0, 0)
    in_flight.settle(Amount())


def test_an_unreachable_store_costs_nothing_and_its_password_stays_out_of_every_log(
    redis_store, model, few_retries, tmp_path, caplog
):
    caplog.set_level("DEBUG", "autogen_policies")
    redis_store.kill()
    guard = Guard(SharedBudget(redis_store.url.replace("//", "//:hunter2@"), usd=1), log=tmp_path / "runs.jsonl")
    talk(*endless_group(model.llm_config("writer", "More."), guard), is_async=False)
    assert (guard.outcome.status, guard.outcome.reason.code, model.bill.calls) == ("fuse", "store_unavailable", 0)
    written = (tmp_path / "runs.jsonl").read_text() + caplog.text + repr(guard) + repr(guard.outcome)
    assert "SharedBudget('redis://:***@" in written
    assert "hunter2" not in written


def test_a_guarded_chat_inside_another_on_the_same_key_is_charged_once(store, model):
    def consult(*arguments, **options):
        inner = Guard(SharedBudget(store.url, usd=5) | Spoke("critic"))
        talk(*endless_group(model.llm_config("inner", "Yes."), inner), is_async=False)
        return True, inner.outcome.answer

    user, delegate = agent("user"), agent("delegate")
    delegate.register_reply(user, consult)
    outer = Guard(SharedBudget(store.url, usd=1) | Spoke("delegate"))
    outer.attach(user, delegate)
    talk(user, delegate, is_async=False)
    assert outer.outcome.answer == "Yes."
    assert (store.balance().spent.calls, store.balance().limit.usd) == (model.bill.calls, 1)
