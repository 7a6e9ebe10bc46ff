"""`guard.job()`: every chat of a block is guarded, and they share its money, its time and its stop button."""

import asyncio
import json
import multiprocessing
import re
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.pool import ThreadPool

import pytest

from autogen_policies import (
    Approve,
    Budget,
    BudgetExceededError,
    Guard,
    Incomplete,
    Keyword,
    MaxTurns,
    SharedBudget,
    Timeout,
    WiringError,
)
from autogen_policies.testing import Reply, tool_call
from tests.rig import numbered


def pair(rig, script=None):
    return rig.agent("user", default_auto_reply="Go on."), rig.agent("assistant", script or numbered("Step"))


def queue(rig, scripts):
    """Runs one chat for each script through `initiate_chats`, each after the one before."""
    chats = [
        {"recipient": rig.agent(f"worker{n}", script), "message": "Work.", "silent": True, "chat_id": n}
        | {"prerequisites": [n - 1] if n else []}
        for n, script in enumerate(scripts)
    ]
    return rig.call(rig.agent("user", default_auto_reply="Go on."), "initiate_chats", chats)


def ask(rig, text="Hello?"):
    wrapper = rig.autogen.OpenAIWrapper(**rig.model.llm_config("direct", "Hi."))
    return wrapper.create(messages=[{"role": "user", "content": text}])


def codes(job):
    return [outcome.reason.code for outcome in job.outcomes]


def test_each_chat_is_a_run_with_no_wiring_and_counts_afresh(either, tmp_path):
    guard = Guard(Keyword() | MaxTurns(3), log=tmp_path / "runs.jsonl")
    with guard.job() as job:
        queue(either, [numbered("Step"), "It is 4. TERMINATE", numbered("Try")])
    assert (codes(job), job.reason, job.outcomes[1].answer) == (["max_turns", "keyword", "max_turns"], None, "It is 4.")
    lines = [json.loads(line) for line in (tmp_path / "runs.jsonl").read_text().splitlines()]
    assert [line["job_id"] for line in lines] == [job.id] * 3
    assert sum(line["usage"]["tokens"] for line in lines) == job.usage.tokens == either.model.bill.tokens


def test_a_chat_after_the_block_is_not_guarded(either):
    with Guard(MaxTurns(1)).job() as job:
        pass
    assert (len(either.chat(*pair(either), max_turns=3).chat_history), job.outcomes) == (6, [])


@pytest.mark.parametrize("hard", [True, False], ids=["hard", "soft"])
def test_one_budget_covers_the_queue(either, hard):
    with Guard(MaxTurns(5) | Budget(calls=4, hard=hard)).job() as job:
        queue(either, [numbered("Step") for _ in range(4)])
    assert (codes(job), job.reason.code) == (["max_turns", "budget", "budget", "budget"], "budget")
    assert [outcome.usage.calls for outcome in job.outcomes] == [3, 1, 0, 0]
    assert (job.reason.details["spent"], either.model.bill.calls, job.outcomes[-1].status) == (4, 4, "fuse")


def test_a_first_chat_that_uses_up_the_budget_ends_the_job(either):
    with Guard(Budget(tokens=900)).job() as job:
        queue(either, [numbered("Step"), "Cheap."])
    assert (codes(job), job.reason.code, job.outcomes[1].usage.calls) == (["budget", "budget"], "budget", 0)
    assert job.usage.tokens == either.model.bill.tokens <= 900


@pytest.mark.parametrize("have_guards", [False, True], ids=["unwired", "own-guards"])
def test_a_watched_budget_warns_once_on_the_whole_blocks_total(either, have_guards):
    events = []
    with Guard(MaxTurns(3) | Budget(calls=3, hard=False).watch(), on_event=events.append).job() as job:
        for agents in (pair(either) for _ in range(4)):
            if have_guards:
                Guard(MaxTurns(3)).attach(*agents)
            either.chat(*agents)
    assert ([len(outcome.watched) for outcome in job.outcomes], job.reason) == ([0, 1, 0, 0], None)
    warnings = [(event.run_id, event.index, event.speaker) for event in events if event.kind == "watched"]
    assert warnings == [(job.outcomes[1].run_id, 1, "assistant")]


def test_the_stop_button_ends_the_rest_of_the_queue(either):
    guard = Guard(MaxTurns(9))
    with guard.job() as job:
        queue(either, [lambda request: guard.stop("enough") or "Last words.", "Unused.", "Unused."])
    assert [(outcome.status, outcome.reason.sentence) for outcome in job.outcomes] == [("stopped", "enough")] * 3
    assert (job.reason.code, either.model.bill.calls) == ("stop_requested", 1)
    with guard.job() as later:
        either.chat(*pair(either))
    assert (codes(later), later.reason) == (["max_turns"], None)


def test_the_deadline_is_the_blocks(either):
    chats = [(either.agent("user"), either.agent("slow", Reply("Late.", delay_seconds=30))), pair(either)]
    with Guard(Timeout(1)).job() as job:
        for chat in chats:
            either.chat(*chat)
    assert (codes(job), job.reason.code, job.outcomes[1].usage.calls) == (["timeout", "timeout"], "timeout", 0)


def test_a_slow_call_ends_only_its_own_chat(either):
    with Guard(MaxTurns(1) | Timeout(600, per_call=2)).job() as job:
        queue(either, [Reply("Late.", delay_seconds=30), "Prompt."])
    assert (codes(job), job.reason) == (["timeout", "max_turns"], None)


def test_a_chat_with_another_guard_keeps_it_and_obeys_the_jobs_money(either, tmp_path):
    log = tmp_path / "runs.jsonl"
    guard, own = Guard(MaxTurns(1) | Budget(calls=3), log=log), Guard(MaxTurns(3), log=log)
    team = pair(either)
    own.attach(*team)
    with guard.job() as job:
        either.chat(*team)
        assert (own.outcome.reason.code, job.usage.calls) == ("max_turns", 2)
        either.chat(*team)
    assert (own.outcome.reason.code, own.outcome.job_id, codes(job)) == ("budget", job.id, ["max_turns", "budget"])
    assert sum(json.loads(line)["usage"]["calls"] for line in log.read_text().splitlines()) == 3


def test_a_chat_that_is_wired_to_the_jobs_own_guard_is_one_run(rig):
    guard = Guard(MaxTurns(3) | Budget(calls=3))
    with guard.job() as job:
        for _ in range(2):
            rig.writer_and_critic(guard)
    assert (codes(job), rig.model.bill.calls) == (["max_turns", "budget"], 3)


def test_a_shared_budget_is_charged_once(either, tmp_path):
    shared = SharedBudget(f"sqlite:///{tmp_path}/spend.db", tokens=100_000)
    with Guard(MaxTurns(1) | shared).job() as job:
        either.chat(*pair(either))
        ask(either)
    assert 100_000 - shared.remaining().tokens == job.usage.tokens == either.model.bill.tokens


def test_a_direct_call_is_metered_and_raises_when_it_is_refused(either):
    with Guard(Budget(calls=2)).job() as job:
        assert ask(either).choices[0].message.content == "Hi."
        either.chat(*pair(either), max_turns=1)
        with pytest.raises(BudgetExceededError):
            ask(either)
    assert (codes(job), job.usage.calls) == (["direct_call", "autogen_max_turns", "budget"], 2)


def test_a_direct_call_after_a_stop_raises(either):
    guard = Guard(MaxTurns(1))
    with guard.job():
        guard.stop()
        with pytest.raises(Incomplete):
            ask(either)
    assert either.model.requests == []


def test_the_wrap_up_is_paid_from_the_jobs_budget_and_later_chats_get_none(either):
    def script(request):
        return "My best answer." if "has to end now" in request.text else "Working."

    with Guard(MaxTurns(3) | Budget(calls=4), wrap_up="assistant").job() as job:
        for _ in range(3):
            either.chat(*pair(either, script))
    assert [outcome.usage.calls for outcome in job.outcomes] == [3, 0, 0]
    with Guard(Budget(calls=3), wrap_up="assistant").job() as job:
        either.chat(*pair(either, script))
    assert (job.outcomes[0].partial, job.usage.calls, job.reason.code) == ("My best answer.", 3, "budget")


def test_a_model_that_the_job_cannot_price_raises_before_any_call(either):
    user, assistant = either.agent("user"), either.agent("assistant", "Hi.", config={"model": "home-made"})
    Guard(MaxTurns(1)).attach(user, assistant)
    with Guard(Budget(usd=1)).job(), pytest.raises(WiringError, match="no known price"):
        either.chat(user, assistant)
    assert either.model.requests == []


def test_async_with_covers_chats_that_run_at_once(either):
    guard, teams = Guard(Budget(calls=7)), [pair(either) for _ in range(4)]

    async def main():
        async with guard.job() as job:
            await asyncio.gather(*(user.a_initiate_chat(other, message="Go.", silent=True) for user, other in teams))
        return job

    job = asyncio.run(main())
    assert (codes(job), job.usage.calls) == (["budget"] * 4, either.model.bill.calls)
    assert job.usage.calls <= 7


def test_a_chat_on_a_thread_of_the_block_belongs_to_it(either):
    with Guard(MaxTurns(1)).job() as job:
        thread = threading.Thread(target=either.chat, args=pair(either))
        thread.start()
        thread.join()
    assert codes(job) == ["max_turns"]


def test_a_job_inside_a_job_obeys_both(either):
    with Guard(Budget(calls=2)).job() as outer, Guard(Budget(calls=50)).job() as inner:
        either.chat(*pair(either))
    assert (codes(inner), codes(outer), inner.reason.code, outer.usage.calls) == (["budget"], ["budget"], "budget", 2)


def test_a_job_is_one_block():
    job = Guard(MaxTurns(1)).job()
    with pytest.raises(RuntimeError, match="has not begun"):
        _ = job.usage
    with job, pytest.raises(RuntimeError, match="one block"), job:
        pass


def test_a_soft_budget_stops_direct_calls(either):
    with Guard(Budget(calls=2, hard=False)).job() as job:
        ask(either), ask(either)
        with pytest.raises(BudgetExceededError):
            ask(either)
    assert (job.reason.code, either.model.bill.calls) == ("budget", 2)


def test_a_listener_of_both_the_job_and_the_chats_guard_hears_each_event_once(either):
    events, team = [], pair(either)
    Guard(MaxTurns(1), on_event=events.append).attach(*team)
    with Guard(Budget(calls=9), on_event=events.append).job():
        either.chat(*team)
    assert [event.kind for event in events] == ["started", "message", "call", "message", "ended"]


def test_a_job_that_guarded_nothing_says_so(either, caplog):
    with Guard(MaxTurns(1)).job():
        ask(either)
    assert "guarded nothing" not in caplog.text
    with Guard(MaxTurns(1)).job():
        pass
    assert "guarded nothing" in caplog.text


@pytest.mark.parametrize("has_a_guard", [False, True], ids=["unwired", "own-guard"])
@pytest.mark.parametrize(
    "policy", [Approve("refnud"), Budget(calls=1, by="asistant"), Budget(calls=3, by="asistant").watch()], ids=repr
)
def test_a_name_that_no_chat_had_is_reported_at_the_end(either, policy, has_a_guard, caplog):
    user, assistant = pair(either)
    user.register_function({"refund": print})
    if has_a_guard:
        Guard(MaxTurns(3)).attach(user, assistant)
    with Guard(policy).job():
        either.chat(user, assistant, max_turns=1)
        assert "never acted" not in caplog.text
    assert caplog.text.count("did you mean") == 1


def refunder(rig, refunds):
    def refund(amount: int) -> str:
        refunds.append(amount)
        return "Refunded."

    def script(request):
        return "Refund declined. TERMINATE" if "not approved" in request.text else tool_call("refund", amount=900)

    user, clerk = rig.agent("user"), rig.agent("clerk", script)
    rig.tool(refund, callers=[clerk], executor=user)
    return user, clerk


def test_a_name_applies_to_each_chat_that_has_it_even_one_that_a_tool_opens(either, caplog):
    refunds = []
    user, clerk = refunder(either, refunds)

    def delegate() -> str:
        return user.initiate_chat(clerk, message="Refund it.", silent=True, max_turns=2).summary

    boss, helper = pair(either, [tool_call("delegate"), "It was refused. TERMINATE"])
    either.tool(delegate, callers=[helper], executor=boss)
    with Guard(Keyword() | Approve("refund", ask=lambda call: False)).job() as job:
        either.chat(boss, helper)
    assert (codes(job), job.usage.calls, refunds, "never acted" in caplog.text) == (["keyword"], 4, [], False)


def start_on_a_pool(work):
    pool = ThreadPoolExecutor(1)
    pool.submit(work)
    return pool.shutdown


def start_on_a_thread(work):
    thread = threading.Thread(target=work)
    thread.start()
    return thread.join


@pytest.mark.parametrize("start", [start_on_a_pool, start_on_a_thread])
def test_work_that_was_given_out_in_the_block_stays_in_the_job(either, start, caplog):
    refunds, over = [], threading.Event()
    teams = [refunder(either, refunds) for _ in range(3)]
    with Guard(Keyword() | Budget(calls=3) | Approve("refund", ask=lambda call: False)).job() as job:
        join = start(lambda: over.wait(30) and [either.chat(*team) for team in teams])
    over.set()
    join()
    assert (codes(job), either.model.bill.calls, refunds) == (["keyword", "budget", "budget"], 3, [])
    assert (job.usage.calls, job.reason.code, "guarded nothing" in caplog.text) == (3, "budget", False)


@pytest.mark.parametrize("method", ["map", "imap_unordered"])
def test_a_multiprocessing_thread_pool_works_for_whichever_job_gives_it_a_task(either, method):
    def call(_):
        with suppress(BudgetExceededError):
            ask(either)

    with Guard(Budget(calls=1)).job() as maker:
        pool = ThreadPool(1)
    with pool:
        with Guard(Budget(calls=2)).job() as job:
            list(getattr(pool, method)(call, range(4)))
        pool.apply(call, [0])
    assert (maker.usage.calls, job.usage.calls, either.model.bill.calls) == (0, 2, 3)


def test_a_futures_callback_stays_in_the_job(either):
    future, team = Future(), pair(either)
    with Guard(Budget(calls=2)).job() as job:
        future.add_done_callback(lambda _: either.chat(*team, max_turns=5))
    future.set_result(None)
    assert (codes(job), either.model.bill.calls) == (["budget"], 2)


def test_the_stop_button_reaches_the_tasks_that_a_stopped_chat_had_queued(either):
    guard, over, team = Guard(Budget(calls=20)), threading.Event(), pair(either)
    user, assistant = either.pair(guard, tool_call("fan_out"))
    with ThreadPoolExecutor(1) as pool:

        def fan_out() -> str:
            pool.submit(lambda: over.wait(30) and either.chat(*team, max_turns=5))
            guard.stop()
            return "queued"

        either.tool(fan_out, callers=[assistant], executor=user)
        either.chat(user, assistant)
        over.set()
    assert (guard.outcome.reason.code, either.model.bill.calls) == ("stop_requested", 1)


def test_an_asyncio_task_that_outlives_the_block_stays_in_the_job(either):
    user, assistant = pair(either)

    async def main():
        async with Guard(Budget(calls=2)).job() as job:
            task = asyncio.create_task(user.a_initiate_chat(assistant, message="Go.", silent=True))
        await task
        return job

    assert (codes(asyncio.run(main())), either.model.bill.calls) == (["budget"], 2)


def test_the_stop_button_reaches_a_task_after_the_block(either):
    guard, over, team = Guard(MaxTurns(9)), threading.Event(), pair(either)
    with ThreadPoolExecutor(1) as pool:
        with guard.job() as job:
            pool.submit(lambda: over.wait(30) and either.chat(*team))
        guard.stop()
        over.set()
    assert (codes(job), either.model.bill.calls) == (["stop_requested"], 0)


def test_a_daemon_thread_leaves_the_job_with_its_block(either):
    over = threading.Event()
    service = threading.Thread(target=lambda: over.wait(30) and (ask(either), ask(either)), daemon=True)
    with Guard(Budget(calls=1)).job() as job:
        service.start()
    over.set()
    service.join()
    assert (job.outcomes, either.model.bill.calls) == ([], 2)


def test_one_chats_wait_for_approval_does_not_stop_the_clock_of_the_others(either):
    asked, worked = threading.Event(), threading.Event()
    waiter, worker = refunder(either, []), pair(either, Reply("Late.", delay_seconds=60))
    approve = Approve("refund", ask=lambda call: asked.set() or worked.wait(90))
    with ThreadPoolExecutor(1) as pool, Guard(Timeout(4) | approve).job() as job:
        pool.submit(either.chat, *waiter)
        assert asked.wait(30)
        Guard(MaxTurns(1)).attach(*worker)
        either.chat(*worker)
        worked.set()
    assert (codes(job), job.reason.code) == (["timeout", "timeout"], "timeout")


def in_a_fork(work):
    ours, theirs = multiprocessing.Pipe()

    def report():
        try:
            theirs.send(work())
        except Exception as error:
            theirs.send(f"{type(error).__name__}: {error}")

    child = multiprocessing.get_context("fork").Process(target=report)
    child.start()
    assert ours.poll(60)
    child.join()
    return ours.recv()


needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")


@needs_fork
def test_a_forked_child_obeys_the_jobs_shared_budget(either, tmp_path):
    shared = SharedBudget(f"sqlite:///{tmp_path}/spend.db", tokens=900)
    team = pair(either)
    with Guard(shared).job() as job:
        assert in_a_fork(lambda: either.chat(*team) and codes(job)) == ["shared_budget"]
    assert 0 < either.model.bill.tokens == 900 - shared.remaining().tokens


@needs_fork
def test_a_forked_child_cannot_spend_a_budget_that_only_its_parent_keeps(either):
    either.model.llm_config("direct", "Hi.")
    with Guard(Budget(calls=5)).job():
        said = in_a_fork(lambda: bool(ask(either)))
    assert re.match("WiringError: .*SharedBudget.*autogen-policies run", said)
    assert either.model.requests == []


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_job_says_once_that_a_process_which_is_not_forked_is_outside_it(method, caplog):
    with Guard(Budget(calls=5)).job():
        processes = [multiprocessing.get_context(method).Process(target=int) for _ in range(2)]
        for process in processes:
            process.start()
    for process in processes:
        process.join()
    assert caplog.text.count("outside the job") == caplog.text.count("guarded nothing") == (method != "fork")
