"""Ctrl-C at each step of a run's model call and of its closing leaves one outcome, one log line and no hold."""

import itertools
import signal
import sys
import threading
from pathlib import Path

import pytest

import autogen_policies
from autogen_policies import Guard, MaxTurns, SharedBudget
from tests.ledger.servers import eventually
from tests.ledger.stores import nothing_is_kept
from tests.ledger.teams import agent

LIVE_RUN = tuple(str(Path(autogen_policies.__file__).parent / layer) for layer in ("runtime", "meter/wire", "classic"))


class Trial:
    """One chat of one call, under two shared budgets."""

    def __init__(self, store, model, folder):
        self.store, self.model, self.log = store, model, folder / "runs.jsonl"
        self.user, self.writer = agent("user"), agent("writer", model.llm_config("writer", "Hello."))
        self.outcomes = []
        policy = MaxTurns(1) | SharedBudget(store.url, key="a", usd=900) | SharedBudget(store.url, key="b", usd=900)
        self.guard = Guard(policy, log=self.log, on_event=self.hear).attach(self.user, self.writer)
        self.has_started = False

    def hear(self, event):
        self.has_started = True

    def run(self):
        """Whether it was interrupted."""
        self.has_started, interrupted = False, False
        try:
            self.user.initiate_chat(self.writer, message="Begin.", silent=True)
        except KeyboardInterrupt:
            interrupted = True
        finally:
            sys.setprofile(None)
        self.outcomes.append(self.guard.outcome)
        self.assert_all_is_settled()
        return interrupted

    def assert_all_is_settled(self):
        assert len({outcome.run_id for outcome in self.outcomes}) == len(self.outcomes)
        lines = self.log.read_text().splitlines()
        assert (len(lines), self.outcomes[-1].run_id in lines[-1]) == (len(self.outcomes), True)
        eventually(lambda: nothing_is_kept(self.store))
        for key in "ab":
            balance = self.store.balance(key)
            assert (balance.held.calls, balance.expired.calls, balance.waiting) == (0, 0, 0)
            assert balance.spent.tokens == sum(each.usage.tokens for each in self.outcomes) >= self.model.bill.tokens


def test_at_each_step_of_the_chats_own_thread(sqlite_store, model, tmp_path):
    trial = Trial(sqlite_store, model, tmp_path)
    for nth in itertools.count():
        steps = itertools.count()

        def interrupt(frame, event, argument, nth=nth, steps=steps):
            # Python delivers a signal as a function begins, and as a built-in returns.
            is_ours = event in ("call", "c_return") and frame.f_code.co_filename.startswith(LIVE_RUN)
            if is_ours and trial.has_started and next(steps) == nth:
                raise KeyboardInterrupt

        sys.setprofile(interrupt)
        if not trial.run() and next(steps) <= nth:
            break
    assert nth > 200
    assert {outcome.reason.code for outcome in trial.outcomes} == {"keyboard_interrupt", "max_turns"}


@pytest.mark.parametrize("way", ["signal", "raised"])
def test_before_and_after_each_hold_and_settlement(store, model, tmp_path, monkeypatch, way):
    trial, plan = Trial(store, model, tmp_path), {}

    def step():
        if next(plan["steps"]) == plan["nth"]:
            if way == "raised":
                raise KeyboardInterrupt
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            eventually(lambda: not trial.guard.state.active)

    def stepping(operation):
        return lambda *args, **named: (step(), operation(*args, **named), step())[1]

    for name in ("hold", "settle"):
        monkeypatch.setattr(store.ledger, name, stepping(getattr(store.ledger, name)))
    for nth in range(8):
        plan.update(nth=nth, steps=itertools.count())
        assert trial.run()
        assert trial.outcomes[-1].reason.code == "keyboard_interrupt"
