"""Many chats at once, and many one after another."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from autogen_policies import Budget, Guard, Keyword, MaxTurns
from autogen_policies.testing import Reply
from tests.rig import Rig

CHATS = 200


def new_guard():
    return Guard(Keyword() | MaxTurns(9) | Budget(tokens=5000))


@pytest.fixture(params=["one guard", "a guard each"])
def teams(request, model):
    """Chat n answers with its own number and bills n + 1 tokens. No chat gets its answer until all have asked."""
    everyone = threading.Barrier(CHATS, timeout=120)

    def echo(request):
        everyone.wait()
        number = int(request.messages[-1]["content"])
        return Reply(f"{number} TERMINATE", prompt_tokens=1, completion_tokens=number)

    shared, rig = new_guard(), Rig(model, attaches=False)
    guards = [shared if request.param == "one guard" else new_guard() for _ in range(CHATS)]
    return [(guard, *rig.pair(guard, echo)) for guard in guards]


def own_figures(guard, result):
    assert guard.outcome is guard.outcome_of(result)
    return guard.outcome.answer, guard.outcome.usage.tokens


EXPECTED = [(str(number), number + 1) for number in range(CHATS)]


def test_chats_on_threads_do_not_cross(teams):
    def chat(number):
        guard, user, assistant = teams[number]
        return own_figures(guard, user.initiate_chat(assistant, message=str(number), silent=True))

    with ThreadPoolExecutor(CHATS) as pool:
        assert list(pool.map(chat, range(CHATS))) == EXPECTED


def test_chats_on_asyncio_do_not_cross(teams):
    async def chat(number):
        guard, user, assistant = teams[number]
        return own_figures(guard, await user.a_initiate_chat(assistant, message=str(number), silent=True))

    async def all_of_them():
        return await asyncio.gather(*map(chat, range(CHATS)))

    assert asyncio.run(all_of_them()) == EXPECTED
    guard = teams[0][0]
    if guard is teams[1][0]:
        with pytest.raises(LookupError, match="outcome_of"):
            guard.outcome  # noqa: B018


def test_a_guard_keeps_only_its_last_outcome_and_no_team(either):
    outcomes, agents = [], weakref.WeakSet()
    guard = Guard(Keyword() | Budget(usd=1), on_stop=lambda outcome: outcomes.append(weakref.ref(outcome)))
    for _ in range(5):
        team = either.pair(guard, "TERMINATE")
        agents.update(team)
        either.chat(*team)
    del team
    for thread in threading.enumerate():
        if thread.name == "autogen-policies":  # It has handed over its result, but may not have let go of it.
            thread.join(timeout=10)
    gc.collect()
    assert [outcome() is not None for outcome in outcomes] == [False] * 4 + [True]
    assert not agents


def test_a_result_of_another_guard_is_refused(either):
    guard = Guard(Keyword())
    result = either.chat(*either.pair(Guard(Keyword()), "TERMINATE"))
    with pytest.raises(LookupError, match="not the result of a run of this guard"):
        guard.outcome_of(result)


def test_a_chat_handed_to_a_task_does_not_leave_its_caller_the_previous_outcome(model):
    guard = Guard(Keyword() | MaxTurns(1))
    user, assistant = Rig(model).pair(guard, ["First. TERMINATE", "Working."])

    async def two_questions():
        await user.a_initiate_chat(assistant, message="One?", silent=True)
        await asyncio.create_task(user.a_initiate_chat(assistant, message="Two?", silent=True))
        return guard.outcome.status

    assert asyncio.run(two_questions()) == "fuse"


def test_a_task_that_outlives_a_failed_run_is_not_silenced(model):
    rig, tasks = Rig(model), []

    async def scenario():
        failed = asyncio.Event()

        async def later():
            await failed.wait()
            return await rig.agent("free", "Hello.").a_generate_reply([{"role": "user", "content": "Hi."}])

        user, assistant = rig.pair(new_guard(), "Unused.")
        assistant.register_reply(user, lambda *_, **__: tasks.append(asyncio.create_task(later())) or 1 / 0)
        with pytest.raises(ZeroDivisionError):
            await user.a_initiate_chat(assistant, message="Go.", silent=True)
        failed.set()
        return await tasks[0]

    assert asyncio.run(scenario()) == "Hello."
