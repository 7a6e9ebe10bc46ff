"""From real guarded chats to a log, a report, a suggested policy, and the same chats under that policy."""

import asyncio
import itertools
import warnings

import pytest
from autogen import ConversableAgent

from autogen_policies import Guard, Keyword, MaxTurns, load_policy
from autogen_policies.testing import Fault, ScriptedModel
from tests.fleet.logs import cli_json, lines_of, run_cli

SECRET = "hunter2"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def log(tmp_path):
    return tmp_path / "runs.jsonl"


def chat(model, guard, script, is_async=False, details=200):
    config = model.llm_config("writer", script, max_retries=0)
    writer = ConversableAgent("writer", llm_config=config, human_input_mode="NEVER", is_termination_msg=guard)
    user = ConversableAgent("user", human_input_mode="NEVER", default_auto_reply="Go on.", is_termination_msg=guard)
    task = {"message": f"Write about {SECRET}. " + "Mind the details. " * details, "silent": True}
    asyncio.run(user.a_initiate_chat(writer, **task)) if is_async else user.initiate_chat(writer, **task)
    return guard.outcome


def drafts(count=None):
    """A writer that is done after `count` drafts, or never."""
    texts = (f"Draft {n} about {SECRET}. " + "Some more words. " * 20 for n in itertools.count())
    return itertools.chain(itertools.islice(texts, count), ["Here it is.\n\nTERMINATE"])


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_each_run_is_one_line_and_the_report_adds_up_to_the_bill(model, log, is_async):
    guard = Guard(Keyword() | MaxTurns(5), log=log, tags={"prompt": "v1"})
    run_ids = [chat(model, guard, script, is_async).run_id for script in (drafts(1), drafts())]
    with pytest.raises(Exception, match=SECRET):
        chat(model, guard, Fault(400, f"cannot say {SECRET}"), is_async)
    assert [line["run_id"] for line in lines_of(log)] == [*run_ids, guard.outcome.run_id]
    assert SECRET not in log.read_text()
    report = cli_json("report", log)
    assert [reason["status"] for reason in report["reasons"]] == ["success", "fuse", "error"]
    assert report["measures"]["usd"]["total"] == pytest.approx(model.bill.usd())
    failed = report["reasons"][2]
    assert failed["exceptions"] == [{"name": "BadRequestError", "runs": 1}]
    assert "Exception  BadRequestError" in run_cli("show", failed["run_ids"][0][:8], log).stdout


def test_a_log_that_cannot_be_written_does_not_cost_the_answer(model, log):
    guard = Guard(Keyword(), log=log)
    log.mkdir()
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        assert chat(model, guard, drafts(0)).answer == "Here it is."


@pytest.mark.parametrize("details", [0, 200], ids=["short task", "long task"])
@pytest.mark.parametrize("lengths", [(0,), (0, 1, 3)], ids=["one call", "several"])
def test_the_suggested_policy_keeps_the_successes_and_saves_what_it_said(model, log, monkeypatch, lengths, details):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(log.parent))  # With no tokenizer, a hard budget holds the most.

    def fleet(guard):
        before = model.bill.usd()
        statuses = [chat(model, guard, drafts(count), details=details).status for count in (*lengths, None)]
        return statuses, model.bill.usd() - before

    statuses, old_bill = fleet(Guard(Keyword() | MaxTurns(40), log=log))
    data = cli_json("suggest", log, "-o", log.with_name("policy.toml"))
    new_statuses, new_bill = fleet(Guard(load_policy(log.with_name("policy.toml"))))
    assert new_statuses == statuses == ["success"] * len(lengths) + ["fuse"]
    assert data["saved"]["usd"] <= old_bill - new_bill <= 1.3 * data["saved"]["usd"]
