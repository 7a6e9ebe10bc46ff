"""False stops and savings of the loop detectors on recorded runs, beside simple baselines, and how firm they are.

Run: python benchmarks/loop_corpus.py [CORPUS_DIR]

The corpus is other people's work and is not part of this repository; docs/loops.md names its sources. Each
*.jsonl.gz file holds one run to a line: source, task, success, messages, and llm (the messages that a model wrote).
"""

import gzip
import json
import random
import statistics
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from autogen_policies import ErrorLoop, Loop, Stall, ToolLoop, replay
from autogen_policies.core.reader import Reader
from autogen_policies.policies.loops.loop import THRESHOLDS, detector

DEFAULT_CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
RESAMPLES = 1000
NEVER = 10**6


@dataclass
class Run:
    source: str
    task: str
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
    messages = [as_in_a_group_chat(message) for message in record["messages"]]
    return Run(record["source"], str(record["task"]), record["success"], messages, billed[1:])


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


def by_thresholds(**changed):
    def stop_index(messages):
        check, reader = detector({**THRESHOLDS, **changed}), Reader()
        for index, message in enumerate(messages):
            if message["role"] != "system" and check(reader.read(message, index)):
                return index
        return len(messages) - 1

    return stop_index


def stops_of(runs, stop_index):
    return [(run, stop_index(run.messages)) for run in runs]


def score(stops):
    """The false stops, the successes, and the share saved: pooled, and as the mean of the sources."""
    successes = [index < len(run.messages) - 1 for run, index in stops if run.success]
    billed, saved = Counter(), Counter()
    for run, index in stops:
        if not run.success:
            billed[run.source] += run.billed[-1]
            saved[run.source] += run.billed[-1] - run.billed[index]
    mean = statistics.fmean(saved[source] / billed[source] for source in billed)
    return sum(successes), len(successes), saved.total() / billed.total(), mean


def row(label, stops):
    false, successes, pooled, mean = score(stops)
    return f"| {label} | {false / successes:.2%} ({false:,} of {successes:,}) | {pooled:.1%} | {mean:.1%} |"


def bootstrap_row(stops):
    """The 5th to 95th percentile, when each source's tasks are drawn anew with replacement."""
    tasks = defaultdict(lambda: defaultdict(list))
    for run, index in stops:
        tasks[run.source][run.task].append((run, index))
    sources, draw = [list(by_task.values()) for by_task in tasks.values()], random.Random(0).choices
    scores = [
        score([stop for source in sources for task in draw(source, k=len(source)) for stop in task])
        for _ in range(RESAMPLES)
    ]
    columns = zip(*((false / successes, pooled, mean) for false, successes, pooled, mean in scores), strict=True)
    cuts = [statistics.quantiles(column, n=20) for column in columns]
    spans = (f"{cut[0]:.{digits}%} to {cut[-1]:.{digits}%}" for cut, digits in zip(cuts, (2, 1, 1), strict=True))
    return f"| Tasks resampled, 5th to 95th percentile | {' | '.join(spans)} |"


def print_firmness(stops):
    sources = sorted({run.source for run, _ in stops})
    for source in sources:
        print(row(f"Only {source}", [(run, index) for run, index in stops if run.source == source]))
    for source in sources if len(sources) > 1 else ():
        print(row(f"All but {source}", [(run, index) for run, index in stops if run.source != source]))
    by_saving = sorted(stops, key=lambda stop: (not stop[0].success) * (stop[0].billed[stop[1]] - stop[0].billed[-1]))
    print(row("All but the 10 largest savings", by_saving[10:]))
    print(bootstrap_row(stops))


def print_worth_of_each_rule(runs, stops):
    false, _, pooled, mean = score(stops)
    print("| Rule | Runs it cuts shorter | False stops it adds | Pooled points | Mean points | Near misses |")
    print("|---|--:|--:|--:|--:|--:|")
    for rule, threshold in THRESHOLDS.items():
        without = stops_of(runs, by_thresholds(**{rule: NEVER}))
        cut = sum(index < later for (_, index), (_, later) in zip(stops, without, strict=True))
        other_false, _, other_pooled, other_mean = score(without)
        near = score(stops_of(runs, by_thresholds(**{rule: threshold - 1})))[0] - false
        points = f"{100 * (pooled - other_pooled):.1f} | {100 * (mean - other_mean):.1f}"
        print(f"| `{rule}` | {cut} | {false - other_false} | {points} | {near} |")


def main(folder):
    runs = load(folder)
    if not runs:
        sys.exit(f"no labelled runs in {folder}; pass the folder that holds the corpus's *.jsonl.gz files")
    columns = "False stops | Saved, pooled | Saved, mean |\n|---|--:|--:|--:|"
    stops = {label: stops_of(runs, stop_index) for label, stop_index in RULES.items()}
    print(f"| Rule | {columns}", *(row(label, found) for label, found in stops.items()), sep="\n")
    print(f"\n| `Loop()` on | {columns}")
    print_firmness(stops["`Loop()`"])
    print()
    print_worth_of_each_rule(runs, stops["`Loop()`"])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_CORPUS)
