"""What a run takes in: its threads, its pool tasks and the groups of its members, but not a forked child."""

import contextvars
import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from autogen_policies import Budget, BudgetExceededError, Guard, MaxTurns, Timeout
from autogen_policies.testing import tool_call
from tests.rig import Rig, ending, numbered


def asker(rig):
    wrapper = rig.autogen.OpenAIWrapper(**rig.model.llm_config("helper", "Noted."))
    return lambda text="Well?": wrapper.create(messages=[{"role": "user", "content": text}]).choices[0].message.content


def run_tool(rig, guard, work):
    def research() -> str:
        return str(work())

    user, assistant = rig.agent("user"), rig.agent("assistant", [tool_call("research"), "Done."])
    rig.tool(research, callers=[assistant], executor=user)
    guard.attach(user, assistant)
    return rig.chat(user, assistant, max_turns=2)


def on_a_pool(ask):
    with ThreadPoolExecutor(3) as pool:
        return list(pool.map(ask, "abcdefghi"))


def on_threads(ask):
    threads = [threading.Thread(target=ask) for _ in range(9)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def on_a_multiprocessing_thread_pool(ask):
    with ThreadPool(3) as pool:
        return pool.map_async(ask, "abcdefghi", chunksize=1).get(30)


def test_a_worker_survives_a_refused_call_so_that_nobody_waits_for_it(either):
    guard, ask, heard = Guard(Budget(calls=2)), asker(either), []

    def serve():
        for _ in range(3):
            try:
                heard.append(ask())
            except Exception as error:
                heard.append(str(error))

    worker = threading.Thread(target=serve)
    run_tool(either, guard, lambda: worker.start() or worker.join())
    assert heard == ["Noted.", *["the run has stopped, so this model call was refused"] * 2]


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize("fan_out", [on_a_pool, on_threads, on_a_multiprocessing_thread_pool])
@pytest.mark.parametrize(("cap", "code", "calls"), [(3, "budget", 3), (99, "autogen_max_turns", 11)])
def test_a_tool_that_fans_out_is_metered_and_capped(either, fan_out, cap, code, calls):
    guard, ask = Guard(Budget(calls=cap)), asker(either)
    run_tool(either, guard, lambda: fan_out(ask))
    assert (guard.outcome.reason.code, either.model.bill.calls) == (code, calls)
    either.assert_usage_is_the_bill(guard.outcome)


def test_a_pools_worker_does_not_stay_in_the_run_that_started_it(either):
    guard, ask, outsiders = Guard(Budget(calls=9)), asker(either), []
    with ThreadPoolExecutor(1) as pool:

        def work():
            pool.submit(ask).result()
            outsiders.append(contextvars.Context().run(pool.submit, ask).result())

        run_tool(either, guard, work)
    assert (outsiders, guard.outcome.usage.calls, either.model.bill.calls) == (["Noted."], 3, 4)


def test_a_thread_that_outlives_the_run_leaves_it_for_the_job(either):
    guard, ask, over, answers = Guard(MaxTurns(9)), asker(either), threading.Event(), []
    thread = threading.Thread(target=lambda: over.wait(30) and answers.append(ask()))
    with guard.job() as job:
        run_tool(either, guard, thread.start)
        over.set()
        thread.join()
    assert (answers, [outcome.usage.calls for outcome in job.outcomes]) == (["Noted."], [2, 1])


def test_a_pool_task_that_outlives_the_run_keeps_its_budget(either):
    guard, ask, over, tasks = Guard(Budget(calls=3)), asker(either), threading.Event(), []
    with ThreadPoolExecutor(1) as pool:
        run_tool(either, guard, lambda: tasks.extend(pool.submit(lambda: over.wait(30) and ask()) for _ in range(2)))
        over.set()
    assert (tasks[0].result(), type(tasks[1].exception())) == ("Noted.", BudgetExceededError)
    assert (either.model.bill.calls, guard.outcome.usage.calls) == (3, 2)


def test_the_threads_of_an_abandoned_tool_stay_refused(either):
    guard, ask = Guard(Timeout(None, per_tool=0.3)), asker(either)
    over, done = threading.Event(), threading.Event()
    run_tool(either, guard, lambda: (over.wait(30), on_threads(ask), done.set()))
    over.set()
    assert done.wait(30)
    assert (guard.outcome.reason.code, either.model.bill.calls) == ("timeout", 1)


def test_the_programs_own_context_variables_are_not_carried(either):
    variable, seen = contextvars.ContextVar("own", default="unset"), []
    variable.set("set")
    run_tool(either, Guard(MaxTurns(9)), lambda: on_a_pool(lambda _: seen.append(variable.get())))
    assert set(seen) == {"unset"}


def test_200_chats_on_one_pool_are_each_charged_to_their_own_job(model):
    rig, jobs, futures = Rig(model), {}, []
    ask, together = asker(rig), threading.Barrier(200, timeout=120)

    def chat(turns):
        user = rig.agent("user", default_auto_reply="Go on.")
        assistant = rig.agent("assistant")
        assistant.register_reply([user], lambda *_, **__: (True, ask()))
        together.wait()
        return len(rig.chat(user, assistant, max_turns=turns).chat_history)

    def submit(pool, turns):
        with Guard(Budget(calls=1000)).job() as jobs[turns]:
            for future in [pool.submit(chat, turns) for _ in range(50)]:
                future.result()

    with ThreadPoolExecutor(200) as pool, ThreadPoolExecutor(3) as owners:
        futures = [pool.submit(chat, 1) for _ in range(50)]
        for owner in [owners.submit(submit, pool, turns) for turns in (1, 2, 3)]:
            owner.result()
    assert {future.result() for future in futures} == {2}
    for turns, job in jobs.items():
        assert ([outcome.usage.calls for outcome in job.outcomes], job.usage.calls) == ([turns] * 50, turns * 50)
    assert model.bill.calls == 350


def unguarded_summary(config):
    import autogen

    user = autogen.ConversableAgent("user", llm_config=False, human_input_mode="NEVER")
    assistant = autogen.ConversableAgent("assistant", llm_config=config, human_input_mode="NEVER")
    return user.initiate_chat(assistant, message="The task.", max_turns=1, silent=True).summary


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.parametrize("policy", [MaxTurns(2), MaxTurns(2) | Timeout(600)], ids=["plain", "tool-on-a-thread"])
def test_a_forked_child_is_in_no_run_of_its_parents(either, policy):
    guard, config = Guard(policy), either.model.llm_config("child", "The answer.")
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        result = run_tool(either, guard, lambda: pool.submit(unguarded_summary, config).result())
        assert result.chat_history[2]["content"] == pool.submit(unguarded_summary, config).result() == "The answer."
    assert guard.outcome.usage.calls == 2


def members_and_manager(rig):
    members = [rig.agent(name, numbered(name)) for name in ("ann", "bob", "cat")]
    return members, rig.group(None, members, max_round=22)


def test_attaching_members_guards_a_group_that_has_them_all(either):
    (ann, bob, _), manager = members_and_manager(either)
    guard = Guard(Budget(calls=4)).attach(ann, bob)
    either.chat(either.agent("user"), manager)
    assert (ending(guard.outcome), either.model.bill.calls) == (("fuse", "budget", 4), 4)


def test_attaching_agents_leaves_a_group_that_has_only_some_of_them(either):
    (ann, *_), manager = members_and_manager(either)
    Guard(Budget(calls=4)).attach(ann, either.agent("outsider"))
    either.chat(either.agent("user"), manager)
    assert either.model.bill.calls == 21


def test_on_ag2_a_pattern_is_guarded_by_its_members_and_run_has_an_outcome(model):
    rig = Rig(model)
    ann, bob = rig.agent("ann", numbered("Ann")), rig.agent("bob", numbered("Bob"))
    guard = Guard(Budget(calls=4)).attach(ann, bob)
    if not hasattr(ann, "run"):  # AutoGen 0.2 has neither; what is not a result is still refused.
        with pytest.raises(LookupError):
            guard.outcome_of(object())
        return
    from autogen.agentchat import initiate_group_chat
    from autogen.agentchat.group.patterns import RoundRobinPattern

    result, *_ = initiate_group_chat(RoundRobinPattern(initial_agent=ann, agents=[ann, bob]), "Go.", max_rounds=22)
    assert (guard.outcome_of(result).reason.code, model.bill.calls) == ("budget", 4)
    response = ann.run(bob, message="Again.", max_turns=9)
    response.process()
    assert (guard.outcome_of(response).reason.code, model.bill.calls) == ("budget", 8)
