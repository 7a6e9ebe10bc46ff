"""What guarding costs, as ratios within one run: python benchmarks/speed.py [--chat-only | --instructions]

The comparison with the peer needs the agentchat extra.

Every figure is CPU time. Each pair is timed in turn, several times over. On a busy machine use
--instructions, which counts those of one whole chat instead, and needs valgrind.
"""

import asyncio
import contextlib
import gc
import io
import itertools
import json
import multiprocessing
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from autogen_policies import Budget, Guard, JsonDone, Keyword, Loop, MaxMessages, Settled, replay
from autogen_policies.testing import ScriptedModel

CHAT_TARGET = 1.10
NEVER = 10**12
THREE_CHECKS = Keyword() | MaxMessages(NEVER) | Budget(tokens=NEVER, hard=False)
ALL_CHECKS = THREE_CHECKS | JsonDone() | Loop() | Settled()
USAGE = {"prompt_tokens": 500, "completion_tokens": 250}

random.seed(1)
VOCABULARY = ["".join(random.choices("etaoinshrdlucmfw", k=random.randint(2, 9))) for _ in range(5000)]


def prose(size=1000):
    sentences = (" ".join(random.choices(VOCABULARY, k=12)).capitalize() + "." for _ in range(size // 40 + 1))
    return " ".join(sentences)[:size]


def talk(count, text=prose):
    return [{"role": "user", "name": "ab"[n % 2], "content": text(), "usage": USAGE} for n in range(count)]


def json_text():
    return json.dumps({"status": "working", "steps": [{"id": n, "note": prose(70)} for n in range(10)]})


def tool_use(count):
    messages = talk(1)
    for number in range(count // 2):
        function = {"name": "search", "arguments": json.dumps({"query": prose(60)})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "name": "a", "content": None, "tool_calls": [call], "usage": USAGE})
        result = {"role": "tool", "tool_call_id": call["id"], "content": prose()}
        messages.append({"role": "tool", "name": "b", "content": result["content"], "tool_responses": [result]})
    return messages


def ours(messages, policy):
    def work():
        assert replay(messages, policy).status == "ended"

    return work, len(messages)


def peer(messages):
    from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination, TokenUsageTermination
    from autogen_agentchat.messages import TextMessage
    from autogen_core.models import RequestUsage

    theirs = [TextMessage(source=m["name"], content=m["content"], models_usage=RequestUsage(**USAGE)) for m in messages]

    async def check_all():
        condition = TextMentionTermination("TERMINATE") | MaxMessageTermination(NEVER) | TokenUsageTermination(NEVER)
        for message in theirs:
            assert await condition([message]) is None

    return lambda: asyncio.run(check_all()), len(messages)


def microseconds_a_message(jobs, rounds=15):
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, (work, count) in jobs.items():
            gc.collect()
            began = time.process_time()
            work()
            best[name] = min(best[name], (time.process_time() - began) / count * 1e6)
    return best


def serve(connection):
    """In a process of its own, as a provider is, so that it does not share the chat's interpreter lock."""
    with ScriptedModel(itertools.cycle([prose() for _ in range(200)])) as model:
        connection.send(model.llm_config())
        connection.recv()


def chat_seconds(config, guarded, rounds=100, clock=time.process_time):
    import autogen

    agents = [autogen.ConversableAgent(name, llm_config=config, human_input_mode="NEVER") for name in "ab"]
    chat = autogen.GroupChat(agents, [], max_round=rounds, speaker_selection_method="round_robin")
    manager = autogen.GroupChatManager(chat, llm_config=False)
    if guarded:
        Guard(Keyword() | Loop() | Budget(usd=100)).attach(manager)
    gc.collect()
    with contextlib.redirect_stdout(io.StringIO()):
        began = clock()
        agents[0].initiate_chat(manager, message="Begin.", silent=True)
        seconds = clock() - began
    assert len(chat.messages) == rounds
    return seconds


@contextlib.contextmanager
def instant_model():
    near, far = multiprocessing.Pipe()
    server = multiprocessing.Process(target=serve, args=(far,))
    server.start()
    try:
        yield near.recv()
    finally:
        near.send("stop")
        server.join()


def whole_chat(pairs=41):
    """Neighbouring runs share the machine's mood, so the median of their ratios is steadier than two bests."""
    with instant_model() as config:
        chat_seconds(config, guarded=True)
        times = [(chat_seconds(config, False), chat_seconds(config, True)) for _ in range(pairs)]
    return statistics.median(bare for bare, _ in times), statistics.median(guarded / bare for bare, guarded in times)


def count_instructions():
    callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--instr-atstart=no"]
    with instant_model() as config, tempfile.TemporaryDirectory() as folder:
        command = [*callgrind, sys.executable, __file__, "--under-callgrind", json.dumps(config)]
        return subprocess.run(command, cwd=folder, check=False).returncode


def under_callgrind(config):
    readings = []

    def control(option):
        subprocess.run(["callgrind_control", option, str(os.getpid())], capture_output=True, check=True)

    def instructions():
        """Since the last reading. Reading a dump takes many, so those are dropped."""
        control("--dump")
        latest = max(Path().glob("callgrind.out.*.*"))
        count = int(re.search(rb"totals: (\d+)", latest.read_bytes())[1])
        control("--zero")
        return count

    def clock():
        readings.append(instructions())
        return sum(readings)

    chat_seconds(config, guarded=True, rounds=12)
    control("--instr=on")
    bare, guarded = (chat_seconds(config, is_guarded, clock=clock) for is_guarded in (False, True))
    print(f"A guarded chat's instructions, against {bare:,} unguarded: {guarded / bare:.3f}x, target {CHAT_TARGET}")
    return guarded / bare > CHAT_TARGET


def imports_autogen(*arguments):
    traced = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True, check=True
    )
    return any(line.rpartition("|")[2].strip() == "autogen" for line in traced.stderr.splitlines())


def chat_row():
    import openai

    bare, slowdown = whole_chat()
    name = f"A guarded chat's CPU, against {bare:.2f} s unguarded (openai {openai.__version__})"
    return name, bare * (slowdown - 1) * 1e4, slowdown, CHAT_TARGET


def report(rows):
    for name, microseconds, ratio, target in rows:
        verdict = "" if target is None else f"target {target}: {'holds' if ratio <= target else 'MISSED'}"
        print(f"{name:60}{microseconds:7.1f} us {ratio:7.3f}x  {verdict}")
    return any(target is not None and ratio > target for _, _, ratio, target in rows)


def main():
    if sys.argv[1:] == ["--chat-only"]:
        return report([chat_row()])
    if sys.argv[1:] == ["--instructions"]:
        return count_instructions()
    if sys.argv[1:2] == ["--under-callgrind"]:
        return under_callgrind(json.loads(sys.argv[2]))
    messages = talk(10_000)
    cost = microseconds_a_message(
        {
            "peer": peer(messages[:1000]),
            "three": ours(messages[:1000], THREE_CHECKS),
            "all": ours(messages[:1000], ALL_CHECKS),
            "long": ours(messages, ALL_CHECKS),
            "tools": ours(tool_use(1000), ALL_CHECKS),
            "json": ours(talk(1000, json_text), ALL_CHECKS),
        }
    )
    rows = [
        ("The same three checks, against the peer", cost["three"], cost["three"] / cost["peer"], 0.15),
        ("Those plus JsonDone, Loop and Settled, against the peer", cost["all"], cost["all"] / cost["peer"], 0.6),
        ("10,000 messages against 1,000", cost["long"], cost["long"] / cost["all"], 1.3),
        ("All six on a tool-heavy chat, against the peer", cost["tools"], cost["tools"] / cost["peer"], None),
        ("All six on a JSON-heavy chat, against the peer", cost["json"], cost["json"] / cost["peer"], None),
        chat_row(),
    ]
    print(f"The peer takes {cost['peer']:.1f} us a message.")
    missed = report(rows)
    imported = imports_autogen("-c", "import autogen_policies") or imports_autogen("-m", "autogen_policies", "--help")
    print(f"The import or --help imports AutoGen: {imported}")
    return imported or missed


if __name__ == "__main__":
    sys.exit(main())
