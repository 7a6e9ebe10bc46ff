"""False stops and savings of the loop detectors on recorded runs, beside simple baselines.

Run: python benchmarks/loop_corpus.py [CORPUS_DIR]

The corpus is other people's work and is not part of this repository; docs/loops.md names its sources. Each
*.jsonl.gz file holds one run to a line: source, task, success, messages, and llm (the messages that a model wrote).
"""

import gzip
import json
import sys
import zlib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from autogen_policies import ErrorLoop, Loop, Stall, ToolLoop, replay

DEFAULT_CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"


@dataclass
class Run:
    source: str
    is_first_half: bool
    success: bool
    messages: list
    billed: list
    """Characters billed up to each message. A model's message is billed for itself and for all before it."""


def load(folder):
    """The labelled runs of the sources with both outcomes. Where none succeeded, stopping all would look perfect."""
    runs = []
    for path in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            labelled = [read(record) for record in map(json.loads, lines) if record["success"] is not None]
        if len({run.success for run in labelled}) == 2:
            runs += labelled
    return runs


def read(record):
    history, billed = 0, [0]
    for index, message in enumerate(record["messages"]):
        content = message.get("content") or ""
        history += len(content if isinstance(content, str) else json.dumps(content))
        history += sum(len(f" {name} {arguments}") for name, arguments in calls_of(message))
        billed.append(billed[-1] + history * (index in record["llm"]))
    # By task, so that no task is in both halves.
    is_first_half = zlib.crc32(f"{record['source']}/{record['task']}".encode()) % 2 == 0
    messages = [as_in_a_group_chat(message) for message in record["messages"]]
    return Run(record["source"], is_first_half, record["success"], messages, billed[1:])


def as_in_a_group_chat(message):
    if message["role"] in ("system", "tool"):
        return message
    role = "assistant" if message.get("tool_calls") else "user"
    return {**message, "name": message.get("name") or message["role"], "role": role}


def calls_of(message):
    return [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or []]


def by_policy(policy):
    return lambda messages: replay(messages, policy).reason.index


def cap(limit):
    def stop_index(messages):
        counted = [index for index, message in enumerate(messages) if message["role"] != "system"]
        return counted[:limit][-1]

    return stop_index


def three_laps(sign):
    """Stops when the latest signatures are one block of 1 to 8, three times over. `sign` may skip a message."""

    def stop_index(messages):
        seen = []
        for index, message in enumerate(messages):
            if message["role"] not in ("system", "tool") and (signature := sign(calls_of(message))):
                seen.append(signature)
                if any(seen[-3 * length :] == seen[-length:] * 3 for length in range(1, 9)):
                    return index
        return len(messages) - 1

    return stop_index


RULES = {
    "Cap of 50 messages": cap(50),
    "Cap of 100 messages": cap(100),
    "Tool name or `end_turn`, 3 laps": three_laps(lambda calls: [name for name, _ in calls] or "end_turn"),
    "Tool name and 64 characters of arguments, 3 laps": three_laps(lambda calls: [(n, a[:64]) for n, a in calls]),
    "Exact call, 3 laps": three_laps(lambda calls: calls),
    **{f"`{policy!r}`": by_policy(policy) for policy in (ToolLoop(), ErrorLoop(), Stall(), Loop())},
}


def row(label, stops):
    successes = [index < len(run.messages) - 1 for run, index in stops if run.success]
    billed, saved = Counter(), Counter()
    for run, index in stops:
        if not run.success:
            billed[run.source] += run.billed[-1]
            saved[run.source] += run.billed[-1] - run.billed[index]
    false = f"{sum(successes) / len(successes):.2%} ({sum(successes):,} of {len(successes):,})"
    mean = sum(saved[source] / billed[source] for source in billed) / len(billed)
    return f"| {label} | {false} | {saved.total() / billed.total():.1%} | {mean:.1%} |"


def main(folder):
    runs = load(folder)
    if not runs:
        sys.exit(f"no labelled runs in {folder}; pass the folder that holds the corpus's *.jsonl.gz files")
    columns = "False stops | Saved, pooled | Saved, mean |\n|---|--:|--:|--:|"
    stops = {label: [(run, stop_index(run.messages)) for run in runs] for label, stop_index in RULES.items()}
    print(f"| Rule | {columns}", *(row(label, found) for label, found in stops.items()), sep="\n")

    print(f"\n| `Loop()` on | {columns}")
    for label, half in (("First half", True), ("Second half", False)):
        print(row(label, [(run, index) for run, index in stops["`Loop()`"] if run.is_first_half is half]))
    for source in sorted({run.source for run in runs}):
        print(row(source, [(run, index) for run, index in stops["`Loop()`"] if run.source == source]))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_CORPUS)
