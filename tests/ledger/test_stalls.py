"""A store or a log that stalls holds up neither the event loop nor a deadline. Shown by events, not by timing."""

import asyncio
import threading

import pytest

from autogen_policies import Guard, MaxTurns, SharedBudget, Timeout
from autogen_policies.fleet import run_log
from autogen_policies.testing import Reply
from tests.ledger.servers import eventually
from tests.ledger.stores import nothing_is_kept
from tests.ledger.teams import endless_group, talk


class Stall:
    """Makes the first use of `owner.name` wait until it is released. `gave_up` shows that nobody could."""

    def __init__(self, monkeypatch, owner, name):
        self.reached, self.released, self.gave_up = threading.Event(), threading.Event(), False
        operation = getattr(owner, name)

        def stalled(*args, **named):
            self.reached.set()
            if not self.released.wait(20):
                self.gave_up = True
                self.released.set()
            return operation(*args, **named)

        monkeypatch.setattr(owner, name, stalled)


def classic(policy, model, script, **options):
    guard = Guard(policy, **options)
    first, manager = endless_group(model.llm_config("writer", script), guard)
    return guard, lambda: first.a_initiate_chat(manager, message="Begin.", silent=True)


def agentchat(policy, model, script, **options):
    from autogen_policies.agentchat import TeamGuard
    from tests.agentchat.crew import AssistantAgent, OpenAIChatCompletionClient, RoundRobinGroupChat

    guard, model.served = TeamGuard(policy, **options), "gpt-4o-2024-08-06"
    client = OpenAIChatCompletionClient(**model.client_config("writer", script))
    team = RoundRobinGroupChat([AssistantAgent("writer", guard.client(client))])
    guard.attach(team)

    async def run():
        try:
            await team.run(task="Begin.")
        finally:
            await client.close()

    return guard, run


@pytest.fixture(params=[classic, agentchat])
def team(request):
    if request.param is agentchat:
        pytest.importorskip("autogen_agentchat", reason="needs the agentchat extra")
    return request.param


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


@pytest.mark.parametrize("what", ["hold", "settle", "settle when cancelled", "balance", "log", "log when cancelled"])
def test_another_task_runs_while_it_stalls(store, model, team, monkeypatch, tmp_path, what):
    name, is_cancelled = what.split()[0], what.endswith("cancelled")
    shared = SharedBudget(store.url, usd=5)
    policy = MaxTurns(2) | (shared.watch() if name == "balance" else shared)
    script = Reply("Late.", delay_seconds=30) if is_cancelled else "More."
    guard, chat = team(policy, model, script, log=tmp_path / "runs.jsonl")
    stall = Stall(monkeypatch, *((run_log, "append_line") if name == "log" else (store.ledger, name)))

    async def main():
        running = asyncio.ensure_future(chat())
        if is_cancelled:
            await until(lambda: model.requests)
            running.cancel()
        await until(stall.reached.is_set)
        await asyncio.sleep(0)
        stall.released.set()
        await asyncio.wait([running])

    asyncio.run(asyncio.wait_for(main(), 60))
    assert (stall.gave_up, guard.outcome.reason.code) == (False, "cancelled" if is_cancelled else "max_turns")
    assert len((tmp_path / "runs.jsonl").read_text().splitlines()) == 1
    eventually(lambda: nothing_is_kept(store))


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("name", ["hold", "settle", "balance"])
def test_a_timeout_does_not_wait_for_the_store_which_is_settled_afterwards(store, model, monkeypatch, name, is_async):
    shared = SharedBudget(store.url, usd=5)
    guard = Guard(Timeout(1) | (shared.watch() if name == "balance" else shared))
    stall = Stall(monkeypatch, store.ledger, name)
    talk(*endless_group(model.llm_config("writer", "More."), guard), is_async)
    assert (guard.outcome.reason.code, stall.released.is_set()) == ("timeout", False)
    stall.released.set()
    eventually(lambda: name == "balance" or (store.ledger.accounts() and nothing_is_kept(store)))
    eventually(lambda: (store.balance().held.calls, store.balance().spent.tokens) == (0, guard.outcome.usage.tokens))
