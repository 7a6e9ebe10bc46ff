"""Money that stands in two lines of a log, or in two logs, is added up once."""

import asyncio
import gzip

import pytest
from autogen import ConversableAgent

from autogen_policies import Guard, Keyword
from autogen_policies.testing import ScriptedModel, tool_call
from tests.fleet.logs import cli_json, group, lines_of, run_cli, write_log


def three_deep(model, logs, is_async=False):
    """Each level's tool starts the next level's chat, under a guard of its own."""

    def pair(level):
        script = [tool_call("delegate")] * (level < 2) + ["Done. TERMINATE"]
        tools = {"delegate": lambda: ask(*pair(level + 1))}
        user = ConversableAgent("user", human_input_mode="NEVER", function_map=tools)
        bot = ConversableAgent("bot", llm_config=model.llm_config(f"bot{level}", script), human_input_mode="NEVER")
        Guard(Keyword(), log=logs[level], log_messages=bool(logs[level]), tags={"level": level}).attach(user, bot)
        return user, bot

    def ask(user, bot):
        return user.initiate_chat(bot, message="Go.", silent=True).summary

    user, bot = pair(0)
    asyncio.run(user.a_initiate_chat(bot, message="Go.", silent=True)) if is_async else ask(user, bot)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("middle_is_logged", [True, False])
def test_totals_equal_the_bill_when_nested_runs_share_a_log(log, middle_is_logged, is_async):
    with ScriptedModel() as model:
        three_deep(model, [log, log if middle_is_logged else None, log], is_async)
    report, lines = cli_json("report", log, "--by", "level", "--every", "week"), lines_of(log)

    assert report["runs"] == 2 + middle_is_logged
    assert report["measures"]["calls"]["total"] == model.bill.calls == 5
    for figures in (report, report["reasons"][0], report["trend"]["periods"][-1]):
        assert figures["measures"]["usd"]["total"] == pytest.approx(model.bill.usd())
    assert cli_json("suggest", log)["spent"]["tokens"] == model.bill.tokens
    assert cli_json("replay", log)["total"]["recorded"]["tokens"] == model.bill.tokens
    by_level = [each["measures"]["usd"]["total"] for each in report["comparison"]["groups"]]
    assert sorted(by_level) == [line["usage"]["usd"] for line in lines]
    assert f"Inside     {lines[0]['nested_in'][0]}" in run_cli("show", lines[0]["run_id"], log).output


def test_a_nested_run_counts_unless_a_run_around_it_is_read_too(tmp_path):
    logs = [tmp_path / f"{level}.jsonl" for level in range(3)]
    with ScriptedModel() as model:
        three_deep(model, logs)

    def calls(*arguments):
        return cli_json("report", *arguments)["measures"]["calls"]["total"]

    assert [calls(*logs), calls(*logs[1:]), calls(logs[2]), calls(*logs, "--where", "level=2")] == [5, 3, 1, 1]


def test_a_log_and_its_archived_copy_are_read_once(log):
    archive = log.with_suffix(".gz")
    archive.write_bytes(gzip.compress(write_log(log, group("v1", 3)).read_bytes()))
    write_log(log, group("v1", 1))
    report = cli_json("report", log, archive)

    assert (report["runs"], report["measures"]["usd"]["total"]) == (4, 0.04)
    assert [each["sentence"] for each in report["warnings"]] == [f"{archive}: skipped 3 runs seen in an earlier log"]
    assert len(cli_json("runs", archive, log)["runs"]) == 4
