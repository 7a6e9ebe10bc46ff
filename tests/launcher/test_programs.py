"""Whole programs that have never heard of this package, under `autogen-policies run`."""

import http.client
import json
import re
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from autogen_policies import Approve, Budget, Finished, Keyword, MaxTurns, SharedBudget, Spoke, ToolDone, save_policy
from autogen_policies.testing import Bill

LEGACY = (sys.executable, "-m", "legacy")
UUID = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"


def assert_billed_once(runs, bill, summary):
    assert sum(run["usage"]["calls"] for run in runs) == bill.calls
    assert sum(run["usage"]["usd"] for run in runs) == pytest.approx(bill.usd(), abs=1e-12)
    shown = re.search(rf"bill: {bill.calls} calls?, {bill.tokens:,} tokens, \$([\d.]+)(;|\n)", summary)
    assert shown, summary
    assert float(shown[1]) == pytest.approx(bill.usd(), abs=0.00006)


def endings(runs):
    return [(run["status"], run["reason"]["code"]) for run in runs]


def test_one_cap_covers_every_shape_of_chat_in_every_process(launcher, model):
    options = ("--total-usd", "0.0168", "--log", "runs.jsonl", "--tag", "job=a=b", "--progress")
    done = launcher.run(*options, "--", *LEGACY)

    runs = launcher.log()
    assert done.returncode == 3, done.stderr
    assert endings(runs) == [
        ("fuse", "max_round"),
        *[("success", "finished")] * 4,
        ("fuse", "autogen_max_turns"),
        ("success", "finished"),
        ("fuse", "shared_budget"),
    ]
    assert 0.016 < model.bill.usd() <= 0.0168
    assert_billed_once(runs, model.bill, done.stderr)
    assert all(run["tags"] == {"job": "a=b"} for run in runs)
    assert "8 runs in 3 processes: 5 success (finished 5), 3 fuse (" in done.stderr
    progress = re.findall(r"run (\w{8}) \w+ \(\w+\): \d+ turns?, .*; total \$[\d.]+ of \$0.0168\n", done.stderr)
    assert progress == [run["run_id"][:8] for run in runs]
    assert "autogen-policies" not in done.stdout
    assert not list(launcher.temporary.glob("autogen-policies-*"))


def test_a_process_that_uses_only_an_sdk_is_under_the_total(launcher, model):
    program = """
import json, os, sys, openai
config = json.loads(os.environ["MODEL_CONFIG"])
client = openai.OpenAI(base_url=config["base_url"], api_key=config["api_key"])
try:
    for number in range(100):
        client.chat.completions.create(model=config["model"], messages=[{"role": "user", "content": f"Hi {number}"}])
except Exception as error:
    print(type(error).__name__, "autogen" in sys.modules)
"""
    done = launcher.run("--json", "--total-usd", "0.02", "sh", "-c", '"$0" -I -c "$1"', sys.executable, program)

    summary = json.loads(done.stderr.splitlines()[-1])
    assert (done.returncode, done.stdout) == (3, "BudgetExceededError False\n"), done.stderr
    assert [ending["code"] for ending in summary["endings"]] == ["direct_call", "shared_budget"]
    assert (summary["processes"], summary["unfinished"], summary["total_reached"]) == (1, 0, True)
    assert 0.018 < model.bill.usd() <= 0.02
    assert (summary["usage"]["usd"], summary["usage_is_whole"]) == (pytest.approx(model.bill.usd()), True)


def test_an_agentchat_team_is_under_the_total(launcher, model):
    pytest.importorskip("autogen_agentchat", reason="needs the agentchat extra")
    program = """
import asyncio, json, os
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient
config = json.loads(os.environ["MODEL_CONFIG"])
client = OpenAIChatCompletionClient(**{name: config[name] for name in ("model", "base_url", "api_key")})
team = RoundRobinGroupChat([AssistantAgent(name, client) for name in ("ann", "bob")], max_turns=100)
print(len(asyncio.run(team.run(task="Hi")).messages))
"""
    save_policy(Finished(), launcher.folder / "policy.toml")
    done = launcher.python(program, "--policy", "policy.toml", "--total-usd", "0.02", "--log", "runs.jsonl")

    assert (done.returncode, endings(launcher.log())) == (3, [("fuse", "shared_budget")]), done.stderr
    assert 0.015 < model.bill.usd() <= 0.02
    assert_billed_once(launcher.log(), model.bill, done.stderr)


def test_the_summary_as_json_gives_no_zero_for_what_was_not_seen(launcher):
    summary = json.loads(launcher.python("pass", "--json").stderr)
    assert (summary["usage"], summary["usage_is_whole"]) == (None, False)
    assert summary["notes"][0].startswith("no chat was guarded")


def test_watching_changes_no_request_and_no_output(launcher, model):
    def observed(done):
        assert done.returncode == 0, done.stderr
        requests = sorted(json.dumps(request.body) for request in model.requests)
        model.requests.clear()
        # The scripted model numbers its calls, and AG2 its runs.
        return [re.sub(rf"call_\w+|{UUID}", "ID", text) for text in (done.stdout, *requests)]

    policy = Finished() | MaxTurns(1).nudge() | Budget(usd=0.0001, max_output=20) | Spoke("ann") | ToolDone("survey")
    save_policy(policy | Keyword().answer_from("nobody"), launcher.folder / "policy.toml")
    alone = observed(launcher.run(*LEGACY, launched=False))
    model.bill = Bill()
    done = launcher.run("--watch", "--policy", "policy.toml", "--log", "runs.jsonl", "--", *LEGACY)

    assert observed(done) == alone
    runs = launcher.log()
    assert_billed_once(runs, model.bill, done.stderr)
    assert {reason["code"] for reason in runs[0]["watched"]} == {"max_turns", "budget", "spoke"}
    assert {"type": "Budget", "usd": 0.0001, "max_output": 20, "watch": True} in runs[0]["policy"]["any"]
    assert re.search(r"would have fired: .*budget 8", done.stderr)
    assert re.findall(r"no chat had the (\w+ '\w+')", done.stderr) == ["agent 'nobody'"]


def test_a_tool_is_gated_in_the_inner_chat_that_has_it_and_a_name_that_no_process_had_is_reported(launcher):
    program = """
import multiprocessing, team

def chat_with(tool):
    caller, executor = team.assistant(), team.user()
    team.autogen.register_function(tool, caller=caller, executor=executor, name=tool.__name__, description="A tool.")
    return executor.initiate_chat(caller, message=f"Use {tool.__name__}.", max_turns=2, silent=True).summary

def scrape(topic: str) -> str:
    print("scraped")
    return "A page."

def survey(topic: str) -> str:
    print("surveyed")
    return chat_with(scrape)

(child := multiprocessing.get_context("fork").Process(target=team.chat, args=["Hi"])).start()
child.join()
chat_with(survey)
"""
    save_policy(Finished() | Approve("scrape") | Approve("survy"), launcher.folder / "policy.toml")
    done = launcher.python(program, "--policy", "policy.toml", "--log", "runs.jsonl", "--fail-on-fuse")

    assert (done.returncode, "surveyed" in done.stdout, "scraped" in done.stdout) == (3, True, False), done.stderr
    assert endings(launcher.log()) == [("success", "finished"), ("fuse", "approval_needed")]
    assert re.findall("no chat had (.*)", done.stderr) == ["the tool 'survy'; did you mean 'survey'?"]


def test_with_raises_a_fuse_is_an_exception_in_the_program_and_an_ample_total_is_no_failure(launcher):
    program = """
import team
try:
    team.chat("Hi")
except Exception as error:
    print(type(error).__name__, error.outcome.reason.code)
"""
    save_policy(MaxTurns(1), launcher.folder / "policy.toml")
    done = launcher.python(program, "--policy", "policy.toml", "--raises", "--total-usd", "5")
    assert (done.returncode, done.stdout.split()[-2:]) == (0, ["Incomplete", "max_turns"]), done.stderr


def test_a_bill_that_is_unpriced_or_estimated_says_so_and_watching_it_raises_nothing(launcher, model):
    model.usage = None
    save_policy(Budget(usd=1) | SharedBudget("sqlite:///s.db", key_tag="tenant", tokens=9), launcher.folder / "p.toml")
    done = launcher.python("import team; team.chat('Hi', model='our-own')", "--watch", "--policy", "p.toml")

    assert (done.returncode, model.bill.calls) == (0, 2), done.stderr
    assert re.search(r"bill: 2 calls, \d+ tokens \(estimated\), cost unknown", done.stderr)
    assert "Budget(usd=1) cannot be kept: a model has no known price" in done.stderr
    assert "needs the tag 'tenant'" in done.stderr


def test_two_uvicorn_workers_share_the_cap_and_spend_most_of_it(launcher, model):
    pytest.importorskip("uvicorn", reason="needs the test extra")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def get(path):
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=200)
        try:
            connection.request("GET", path)
            return int(connection.getresponse().read())
        except ConnectionError:
            return None
        finally:
            connection.close()

    uvicorn = (sys.executable, "-m", "uvicorn", "service:app", "--lifespan=off", f"--port={port}", "--workers=2")
    server = launcher.start("--total-usd", "0.05", "--log", "runs.jsonl", *uvicorn, "--timeout-worker-healthcheck=200")
    ready = set()
    with ThreadPoolExecutor(8) as pool:
        launcher.wait_for(lambda: ready.update(filter(None, pool.map(get, ["/"] * 8))) or len(ready) == 2)
        workers = list(pool.map(get, ["/chat"] * 32))
        while set(workers) != ready:
            workers += pool.map(get, ["/chat"] * 8)
    server.terminate()
    done = launcher.finish(server)

    runs = launcher.log()
    assert f"{len(workers)} runs in 2 processes" in done.stderr
    assert 0.048 < model.bill.usd() <= 0.05
    assert_billed_once(runs, model.bill, done.stderr)
    assert set(endings(runs)) == {("success", "finished"), ("fuse", "shared_budget")}
    assert endings(runs).count(("success", "finished")) >= 15  # The cap pays for 23, and 8 are under way at the end.


def test_a_guard_of_the_programs_own_and_a_launcher_inside_obey_the_outer_limits(launcher, model):
    program = """
import os
os.chdir("tmp")
from autogen_policies import Guard, Incomplete, MaxTurns
guard = Guard(MaxTurns(3), log="own.jsonl")  # This is what imports AutoGen.
import team
user, assistant = team.user(), team.assistant()
guard.attach(user, assistant)
user.initiate_chat(assistant, message="Hi", silent=True)
team.ask("Hi")
user.initiate_chat(assistant, message="Hi", silent=True)
try:
    team.ask("Hi " * 200)
except Incomplete as refusal:
    print(refusal.outcome.reason.code)
"""
    shared = SharedBudget("sqlite:///spend.db", tokens=100_000, per=None)
    save_policy(shared, launcher.folder / "policy.toml")
    outer = ("--total-tokens", "550", "--log", "outer.jsonl", "--tag", "a=1", "--tag", "b=1")
    inner = ("--policy", "policy.toml", "--log", "runs.jsonl", "--log-messages", "--tag", "b=2")
    done = launcher.python(program, *outer, *launcher.command, *inner)

    runs = launcher.log()
    assert (done.returncode, done.stdout.split()[-1:]) == (3, ["shared_budget"]), done.stderr
    assert endings(runs) == [("fuse", "max_turns"), ("ended", "direct_call"), *[("fuse", "shared_budget")] * 2]
    assert [message["name"] for message in runs[0]["messages"]] == ["user", "assistant"] * 2
    assert runs[0]["tags"] == {"a": "1", "b": "2"}
    assert model.bill.tokens <= 550
    assert_billed_once(launcher.log("outer.jsonl"), model.bill, done.stderr)
    assert done.stderr.count("4 runs in 1 process") == 2
    assert "neither guarded" not in done.stderr
    assert len(launcher.log("tmp/own.jsonl")) == 2
    stored = SharedBudget(f"sqlite:///{launcher.folder}/spend.db", tokens=100_000, per=None)
    assert stored.remaining().tokens == 100_000 - model.bill.tokens


def test_otel_gives_spans_to_the_provider_that_the_program_sets_up_later(launcher):
    pytest.importorskip("opentelemetry.sdk", reason="needs the test extra")
    program = """
import team
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
trace.set_tracer_provider(provider)
team.chat("Hi")
"""
    done = launcher.python(program, "--otel")

    assert done.stdout.count('"span_id"') == 3, done.stderr
    assert '"autogen_policies.status": "success"' in done.stdout
