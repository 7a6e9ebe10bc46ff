"""A guarded writer and critic on a real server: `pytest tests/test_real_model.py --real-model URL`.

docs/evidence.md says how to start one. Each chat and its bill are saved in the test's temporary folder.
"""

import json
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from autogen_policies import Budget, Guard, Loop, MaxTurns
from tests.rig import Rig

SEEDS = range(1, 6)
MAX_ROUND = 24
CAP = 600
OWN_NAME = "smollm2"
ROLES = {
    "writer": "You are a writer. Write what is asked, and revise it after each review.",
    "critic": "You are a critic. Review the writer's text and say what to improve.",
}
TASKS = {
    "prose": "Write a two-sentence description of a reusable water bottle.",
    # SmolLM2 spends a token on each digit, where OpenAI's tokenizers take three digits at once.
    "figures": "Write a long report on these sales: " + ", ".join(str(104_729 * month) for month in range(1, 25)),
}


class Recorder(HTTPServer):
    """A proxy on loopback that keeps the usage in each of the server's responses, using none of the package's code."""

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream = upstream.rstrip("/")
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usages = []

    def record(self, body, is_stream):
        events = [line.removeprefix(b"data:") for line in body.splitlines() if b"{" in line] if is_stream else [body]
        self.usages.append(json.loads(events[-1])["usage"])

    def total(self, unit):
        return sum(usage[unit] for usage in self.usages)


class Forwarder(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers["Content-Length"]))
        request = urllib.request.Request(self.server.upstream + self.path, sent, {"Content-Type": "application/json"})
        try:
            response = urllib.request.urlopen(request, timeout=600)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            body = response.read()
        if response.status == 200:
            self.server.record(body, json.loads(sent).get("stream"))
        self.send_response(response.status)
        self.send_header("Content-Type", response.headers["Content-Type"])
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(request):
    with Recorder(request.config.getoption("--real-model")) as recorder:
        threading.Thread(target=recorder.serve_forever, daemon=True).start()
        yield recorder
        recorder.shutdown()


@pytest.fixture
def chat(server, tmp_path, capsys):
    """Runs the writer and the critic under a policy, and returns the outcome."""

    def run(policy, task="prose", *, model=OWN_NAME, is_async=False, select="round_robin", **settings):
        endpoint = {"model": model, "base_url": server.url, "api_key": "none", "max_retries": 0, "seed": 1, **settings}
        config = {"config_list": [endpoint], "cache_seed": None}
        rig, guard = Rig(None, is_async=is_async), Guard(policy)
        agents = [rig.agent(name, llm_config=config, system_message=role) for name, role in ROLES.items()]
        group = rig.autogen.GroupChat(agents, [], max_round=MAX_ROUND, speaker_selection_method=select)
        manager = rig.autogen.GroupChatManager(group, llm_config=config)
        guard.attach(manager)
        rig.chat(rig.agent("user"), manager, TASKS[task])

        outcome = guard.outcome
        saved = {"outcome": outcome.to_dict(), "messages": outcome.messages, "server": server.usages}
        (tmp_path / "chat.json").write_text(json.dumps(saved, indent=1), encoding="utf-8")
        capsys.readouterr()  # AutoGen prints each turn, which would bury the next line under -rP.
        print(f"{outcome}; the server counted {server.total('total_tokens'):,} tokens; {outcome.seconds:.0f} s")
        return outcome

    return run


def assert_the_meter_is_the_servers_count(outcome, server):
    usage = outcome.usage
    assert usage.calls == len(server.usages) > 0
    assert usage.prompt_tokens == server.total("prompt_tokens")
    assert usage.completion_tokens == server.total("completion_tokens")
    assert not usage.estimated


@pytest.mark.parametrize("seed", SEEDS)
def test_loop_stops_a_model_that_repeats_itself(chat, server, seed):
    outcome = chat(Loop(), seed=seed, max_tokens=60)
    assert_the_meter_is_the_servers_count(outcome, server)
    assert (outcome.status, outcome.reason.code) == ("fuse", "stall")


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_the_meter_counts_speaker_selection(chat, server, is_async):
    outcome = chat(MaxTurns(2), select="auto", is_async=is_async, max_tokens=20)
    assert_the_meter_is_the_servers_count(outcome, server)
    assert outcome.usage.calls > outcome.turns == 2


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    ("model", "stream"),
    # AutoGen 0.2 counts a stream's prompt with tiktoken, so the server must answer under an OpenAI model's name.
    [(OWN_NAME, False), ("gpt-4o", False), ("gpt-4o", True)],
    ids=["own-name", "openai-name", "openai-name-streamed"],
)
def test_a_hard_cap_holds_with_a_tokenizer_that_is_not_openais(chat, server, request, model, stream, task):
    if model != OWN_NAME:
        request.getfixturevalue("encodings")
    outcome = chat(Budget(tokens=CAP), task, model=model, stream=stream)
    assert (outcome.status, outcome.reason.code) == ("fuse", "budget")
    assert server.total("total_tokens") <= CAP
    assert_the_meter_is_the_servers_count(outcome, server)
