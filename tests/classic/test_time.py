"""Deadlines, the stop button, Ctrl-C and cancellation. Hung work waits 30 s; the margins are far below that."""

import asyncio
import contextlib
import socket
import sqlite3
import subprocess
import sys
import threading
import time

import pytest
from freezegun import freeze_time

from autogen_policies import Budget, Guard, Keyword, MaxTurns, Timeout, ToolDone
from autogen_policies.testing import Reply, ToolCall, tool_call
from tests.rig import Rig, ending, numbered

HANG = 30


@pytest.fixture
def hang():
    over = threading.Event()
    yield lambda: over.wait(HANG)
    over.set()


def test_the_deadline_is_checked_after_each_message(rig):
    guard = Guard(Timeout(100))
    user, assistant = rig.pair(guard, None, assistant={"default_auto_reply": "Working."})
    with freeze_time(real_asyncio=True, ignore=["openai", "autogen."]) as clock:
        user.register_reply([assistant], lambda *_, **__: (clock.tick(40) and False, None))
        rig.chat(user, assistant)
    assert (*ending(guard.outcome), guard.outcome.seconds) == ("fuse", "timeout", 6, 120)


@pytest.mark.parametrize(("timeout", "scope"), [(Timeout(1), "run"), (Timeout(None, per_call=0.5), "call")], ids=repr)
def test_a_hung_model_call_is_abandoned_and_charged_its_hold(rig, timeout, scope):
    guard = Guard(timeout | Budget(tokens=9000, max_output=1000))
    result = rig.chat(*rig.pair(guard, Reply("Late.", delay_seconds=HANG)), summary_method="last_msg")
    assert (*ending(guard.outcome), guard.outcome.reason.details["scope"]) == ("fuse", "timeout", 0, scope)
    assert 0.5 <= guard.outcome.seconds < HANG / 3
    assert (guard.outcome.usage.completion_tokens, guard.outcome.usage.estimated) == (1000, True)
    assert len(result.chat_history) == 1


@pytest.mark.parametrize("kind", ["plain", "async"])
def test_a_hung_tool_is_abandoned_and_its_batch_keeps_earlier_results(rig, hang, kind):
    def quick() -> str:
        return "quick result"

    def plain() -> str:
        return str(hang())

    async def waits() -> str:
        return str(await asyncio.sleep(HANG))

    slow = plain if kind == "plain" else waits
    guard = Guard(ToolDone(slow.__name__) | Timeout(None, per_tool=0.5))
    user, assistant = rig.pair(guard, [Reply(calls=(ToolCall("quick"), ToolCall(slow.__name__))), "Fine."])
    for function in (quick, slow):
        rig.tool(function, callers=[assistant], executor=user)
    last = rig.chat(user, assistant).chat_history[-1]
    assert (guard.outcome.reason.code, guard.outcome.seconds < HANG / 3) == ("timeout", True)
    assert [response["content"][:19] for response in last["tool_responses"]] == ["quick result", "[guard] Interrupted"]
    rig.chat(user, assistant, clear_history=False, max_turns=1)
    assert rig.model.rejected == []


def test_hung_code_is_abandoned(rig, tmp_path):
    from autogen.coding import LocalCommandLineCodeExecutor

    guard = Guard(Timeout(None, per_tool=0.3))
    executor = {"code_execution_config": {"executor": LocalCommandLineCodeExecutor(work_dir=tmp_path, timeout=HANG)}}
    wait = "```sh\nwhile [ ! -e over ]; do sleep 0.1; done\n```"
    try:
        result = rig.chat(*rig.pair(guard, wait, user=executor))
    finally:
        (tmp_path / "over").touch()
    assert (guard.outcome.reason.code, guard.outcome.seconds < HANG / 3) == ("timeout", True)
    assert result.chat_history[-1]["content"].startswith("[guard] Interrupted")


@pytest.mark.parametrize(
    "fuse", [MaxTurns(9), Timeout(60, interrupt_tools=False), Timeout(None, per_call=60)], ids=repr
)
def test_a_tool_that_is_bound_to_its_thread_keeps_working(rig, fuse):
    connection = sqlite3.connect(":memory:")

    def search(query: str) -> str:
        return str(connection.execute("select 42").fetchone()[0])

    guard = Guard(ToolDone("search") | fuse)
    rig.chat(*rig.searchers(guard, search))
    connection.close()
    assert guard.outcome.answer == "42"


def test_a_tool_that_is_waited_for_still_blows_the_fuse_afterwards(rig):
    def search(query: str) -> str:
        time.sleep(0.3)
        return "found"

    guard = Guard(Timeout(None, per_tool=0.1, interrupt_tools=False))
    rig.chat(*rig.searchers(guard, search))
    assert (*ending(guard.outcome), guard.outcome.partial) == ("fuse", "timeout", 2, "found")


def test_abandoned_work_delays_neither_asyncio_run_nor_the_exit(model):
    program = f"""
import asyncio, time, autogen
from autogen_policies import Guard, Timeout
def nap() -> str:
    time.sleep(600)
for config in {[model.llm_config("a", Reply("Late.", delay_seconds=600)), model.llm_config("b", tool_call("nap"))]!r}:
    user = autogen.ConversableAgent("user", llm_config=False, human_input_mode="NEVER", function_map={{"nap": nap}})
    assistant = autogen.ConversableAgent("assistant", llm_config=config, human_input_mode="NEVER")
    guard = Guard(Timeout(1)).attach(user, assistant)
    user.initiate_chat(assistant, message="Go.", silent=True)
    asyncio.run(user.a_initiate_chat(assistant, message="Go.", silent=True))
    assert guard.outcome.reason.code == "timeout"
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
    assert model.bill.calls >= 2


def test_a_stop_from_another_thread_keeps_the_reply_in_flight_and_makes_no_further_call(rig):
    guard = Guard(Keyword())

    def critic(request):
        guard.stop("the user left")  # On the server's thread.
        return "Needs work."

    agents = [rig.agent("writer", numbered("Draft")), rig.agent("critic", critic)]
    manager = rig.group(guard, agents, select="auto", selector=["writer", "critic"])
    result = rig.chat(agents[0], manager, summary_method="reflection_with_llm")
    assert (*ending(guard.outcome), guard.outcome.reason.sentence) == ("stopped", "stop_requested", 2, "the user left")
    assert (rig.model.bill.calls, result.summary, result.chat_history[-1]["content"]) == (4, "", "Needs work.")
    rig.assert_usage_is_the_bill(guard.outcome)


def test_stop_now_abandons_the_call_in_flight(rig):
    guard = Guard(Keyword())
    rig.chat(*rig.pair(guard, lambda request: guard.stop("now", now=True) or Reply("Late.", delay_seconds=HANG)))
    assert (*ending(guard.outcome), guard.outcome.seconds < HANG / 3) == ("stopped", "stop_requested", 0, True)
    assert (guard.outcome.usage.calls, guard.outcome.usage.estimated) == (1, True)


def test_a_stop_before_the_first_run_ends_that_run_only(rig):
    guard = Guard(Keyword())
    team = rig.pair(guard, "Done. TERMINATE")
    guard.stop("too early")
    rig.chat(*team)
    assert (*ending(guard.outcome), rig.model.requests) == ("stopped", "stop_requested", 0, [])
    guard.stop("too late")
    rig.chat(*team)
    assert guard.outcome.answer == "Done."


def test_ctrl_c_in_a_tool_leaves_an_outcome_and_a_valid_chat(model):
    def search(query: str) -> str:
        raise KeyboardInterrupt

    rig, guard = Rig(model), Guard(Keyword())
    user, manager = rig.searchers(guard, search)
    with pytest.raises(KeyboardInterrupt):
        rig.chat(user, manager)
    assert ending(guard.outcome) == ("stopped", "keyboard_interrupt", 1)
    assert manager.groupchat.messages[-1]["content"].startswith("[guard] Interrupted")


def test_ctrl_c_during_a_call_charges_its_hold(model):
    import _thread

    rig, guard = Rig(model), Guard(Budget(tokens=9000, max_output=500))
    with pytest.raises(KeyboardInterrupt):
        rig.chat(*rig.pair(guard, lambda request: _thread.interrupt_main() or Reply("Late.", delay_seconds=HANG)))
    assert (guard.outcome.status, guard.outcome.usage.completion_tokens) == ("stopped", 500)


def test_cancelling_the_task_leaves_an_outcome_and_charges_the_hold(model):
    stops = []
    guard = Guard(Budget(tokens=9000, max_output=500), on_stop=stops.append)
    user, assistant = Rig(model).pair(guard, Reply("Late.", delay_seconds=HANG))

    async def cancel_mid_call():
        task = asyncio.create_task(user.a_initiate_chat(assistant, message="Go.", silent=True))
        while not model.bill.calls:
            await asyncio.sleep(0.01)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel_mid_call())
    assert [(*ending(each), each.usage.completion_tokens) for each in stops] == [("stopped", "cancelled", 0, 500)]


def test_an_abandoned_executor_starts_no_further_block(either, tmp_path):
    from autogen.coding import LocalCommandLineCodeExecutor

    finished = threading.Event()

    class Executor(LocalCommandLineCodeExecutor):
        def execute_code_blocks(self, code_blocks):
            try:
                return super().execute_code_blocks(code_blocks)
            finally:
                finished.set()

    blocks = "```sh\nwhile [ ! -e over ]; do sleep 0.1; done\n```\n```sh\ntouch second\n```"
    executor = {"code_execution_config": {"executor": Executor(work_dir=tmp_path, timeout=HANG)}}
    either.chat(*either.pair(Guard(Timeout(None, per_tool=0.3)), blocks, user=executor))
    (tmp_path / "over").touch()
    assert finished.wait(HANG)
    assert not (tmp_path / "second").exists()


def test_a_hung_summary_is_abandoned_and_keeps_the_success(rig):
    guard = Guard(Keyword() | Timeout(None, per_call=2))
    team = rig.pair(guard, ["Done. TERMINATE", Reply("Late.", delay_seconds=HANG)])
    result = rig.chat(*team, summary_method="reflection_with_llm")
    assert (guard.outcome.answer, result.summary, guard.outcome.seconds < HANG / 2) == ("Done.", "", True)


def test_a_stream_that_trickles_does_not_outlast_the_deadline(either):
    chunk = b'data: {"id": "1", "model": "gpt-4o", "created": 0, "choices": [{"index": 0, "delta": {"content": "."}}]}'
    hung_up = threading.Event()

    def trickle(listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\n")
            for _ in range(HANG * 100):
                time.sleep(0.01)
                connection.sendall(chunk + b"\n\n")
        hung_up.set()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        guard = Guard(Timeout(None, per_call=1))
        config = {"stream": True, "base_url": f"http://127.0.0.1:{listener.getsockname()[1]}/v1"}
        team = either.pair(guard, "Unused.", assistant={"config": config})
        threading.Thread(target=trickle, args=(listener,), daemon=True).start()
        either.chat(*team)
    assert (guard.outcome.reason.code, guard.outcome.seconds < HANG / 3) == ("timeout", True)
    assert hung_up.wait(HANG / 3)
