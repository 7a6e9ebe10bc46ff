"""Fail the Nth operation of a reference chat, for every N. Whatever fails, the promises hold."""

import asyncio
import itertools
import signal
import threading
import warnings

import openai
import pytest

from autogen_policies import Budget, DoneWhen, Guard, Keyword, MaxTurns, StopWhen
from autogen_policies.runtime.chat_run import ChatRun
from autogen_policies.testing import Fault, Reply, Request, ScriptedModel, tool_call
from tests.rig import Rig, ending

CAP = 6000
MODEL_CALLS = 7
TOOL_CALLS = 2


class ReferenceChat:
    """Selection, two tools, a nested chat and a summary. `fail(kind, n)` is asked before operation n of each kind."""

    def __init__(self, model, is_async, fail, **guard_options):
        self.rig = rig = Rig(model, is_async=is_async, attaches=is_async)
        self.outcomes = []
        self.guard = Guard(
            Keyword() | MaxTurns(12) | Budget(tokens=CAP, max_output=300), on_stop=self.outcomes.append, **guard_options
        )
        calls, tools = itertools.count(), itertools.count()

        def scripted(*answers):
            remaining = list(answers)
            return lambda request: fail("model", next(calls)) or (remaining.pop(0) if remaining[1:] else remaining[0])

        def search(query: str) -> str:
            return fail("tool", next(tools)) or f"found {query}"

        self.user = rig.agent("user")
        scout = rig.agent("scout", scripted(tool_call("search", query="a"), tool_call("search", query="b")))
        rig.tool(search, callers=[scout], executor=self.user)
        expert = rig.agent("expert", scripted("All done. APPROVED\nTERMINATE"))
        lead = rig.agent("lead")
        self.agents = [self.user, scout, lead, expert]
        self.manager = rig.group(
            self.guard, self.agents[:3], select="auto", selector=scripted("scout", "scout", "lead")
        )
        # The default summary of a nested chat would drop the stop word.
        verbatim = lambda sender, recipient, options: recipient.last_message(sender)["content"]  # noqa: E731
        nested = {"recipient": expert, "max_turns": 1, "silent": True, "summary_method": verbatim}
        lead.register_nested_chats([nested], trigger=self.manager)

    def run(self):
        """The exception that the caller sees, if any."""
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self.rig.chat(self.user, self.manager, summary_method="reflection_with_llm")
        except BaseException as error:
            return error
        return None

    def assert_promises_hold(self, error, runs):
        (outcome,) = self.outcomes
        model = self.rig.model
        assert (outcome.status in ("error", "stopped")) == (error is not None)
        assert model.bill.tokens <= outcome.usage.tokens <= CAP
        assert outcome.usage.estimated or outcome.usage.tokens == model.bill.tokens
        assert not any(live.attempts or limit._holds for live in runs for _, limit in live.limits.spend)
        assert model.rejected == []
        histories = [history for agent in (*self.agents, self.manager) for history in agent.chat_messages.values()]
        for history in (*histories, self.manager.groupchat.messages, outcome.messages):
            flat = [part for message in history for part in message.get("tool_responses") or [message]]
            assert Request("", {"messages": flat}).protocol_error() is None


@pytest.fixture
def runs(monkeypatch):
    """Every run's holds, which no outcome shows."""
    made, build = [], ChatRun.__init__
    monkeypatch.setattr(
        ChatRun, "__init__", lambda live, *args, **more: made.append(live) or build(live, *args, **more)
    )
    return made


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def is_async(request):
    return request.param


def test_the_reference_chat_succeeds_when_nothing_fails(model, is_async, runs):
    chat = ReferenceChat(model, is_async, lambda kind, n: None)
    chat.assert_promises_hold(chat.run(), runs)
    assert (*ending(chat.outcomes[0]), model.bill.calls) == ("success", "keyword", 5, MODEL_CALLS)


@pytest.mark.parametrize("persistent", [False, True], ids=["once", "from-then-on"])
@pytest.mark.parametrize("fault", [429, 500, "reset", "malformed"])
def test_any_model_call_may_fail(is_async, runs, fault, persistent):
    for failing in range(MODEL_CALLS):
        failed = []

        def fail(kind, n, failing=failing, failed=failed):
            if kind == "model" and (n >= failing if persistent else n == failing):
                failed.append(n)
                return Fault(fault)
            return None

        with ScriptedModel() as model:
            chat = ReferenceChat(model, is_async, fail)
            error = chat.run()
            chat.assert_promises_hold(error, runs)
        assert failed
        if failing < MODEL_CALLS - 1:  # AG2 turns the failure of the last call, the summary, into a warning.
            assert (error is not None) == (persistent or fault == "malformed")


@pytest.mark.parametrize("exception", [RuntimeError, KeyboardInterrupt, asyncio.CancelledError])
@pytest.mark.parametrize("failing", range(TOOL_CALLS))
def test_any_tool_may_fail(model, is_async, runs, exception, failing):
    def fail(kind, n):
        if (kind, n) == ("tool", failing):
            raise exception

    chat = ReferenceChat(model, is_async, fail)
    error = chat.run()
    chat.assert_promises_hold(error, runs)
    # AutoGen turns a tool's ordinary exception into its result.
    assert chat.outcomes[0].status == ("success" if exception is RuntimeError else "stopped")


@pytest.mark.parametrize("failing", range(MODEL_CALLS))
def test_the_chat_may_be_interrupted_during_any_call(model, is_async, runs, failing):
    def fail(kind, n):
        if (kind, n) != ("model", failing):
            return None
        # asyncio.run turns this into a cancellation of its task, from Python 3.11.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return Reply("Late.", delay_seconds=0.3)

    chat = ReferenceChat(model, is_async, fail)
    error = chat.run()
    assert isinstance(error, KeyboardInterrupt)
    # A nested chat or a summary blocks the event loop, so the cancellation may come when the run is over.
    chat.assert_promises_hold(error if chat.outcomes[0].status != "success" else None, runs)


@pytest.mark.parametrize("problem", ["missing folder", "full disk"])
def test_a_log_that_cannot_be_written_warns_and_keeps_the_result(either, tmp_path, problem):
    if problem == "missing folder":
        (tmp_path / "file").touch()
    guard = Guard(Keyword(), log=tmp_path / "file" / "runs.jsonl" if problem == "missing folder" else "/dev/full")
    with pytest.warns(Warning, match="log"):
        result = either.chat(*either.pair(guard, "Done. TERMINATE"))
    assert guard.outcome_of(result).answer == "Done."


@pytest.mark.parametrize("policy", [DoneWhen, StopWhen])
def test_a_predicate_that_raises_is_reported(rig, policy):
    guard = Guard(policy(lambda message: message["name"] == "critic" and 1 / 0))
    with pytest.raises(ZeroDivisionError):
        rig.writer_and_critic(guard)
    assert (*ending(guard.outcome), guard.outcome.reason.details) == (
        "error", "exception", 2, {"type": "ZeroDivisionError"},
    )  # fmt: skip


def test_a_teams_own_predicate_that_raises_is_reported(either):
    guard = Guard(MaxTurns(9))
    team = either.pair(guard, "Hi.", user={"is_termination_msg": lambda message: message.nonsense})
    with pytest.raises(AttributeError):
        either.chat(*team)
    assert ending(guard.outcome) == ("error", "exception", 1)


def test_an_on_stop_that_raises_is_reported_and_the_outcome_kept(rig):
    guard = Guard(Keyword(), on_stop=lambda outcome: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        rig.chat(*rig.pair(guard, "Done. TERMINATE"))
    assert guard.outcome.answer == "Done."


def test_an_on_stop_that_raises_does_not_hide_the_runs_own_error(rig, caplog):
    guard = Guard(Keyword(), on_stop=lambda outcome: 1 / 0)
    with pytest.raises(openai.AuthenticationError):
        rig.chat(*rig.pair(guard, Fault(401)))
    assert "ZeroDivisionError" in caplog.text
