"""False stops and savings of the loop detectors on recorded runs, beside simple baselines, and how firm they are.

Run: python benchmarks/loop_corpus.py [CORPUS_DIR]

The corpus is other people's work and is not part of this repository; docs/loops.md names its sources. Each
*.jsonl.gz file holds one run to a line: source, task, success, messages, and llm (the messages that a model wrote).

For the held-out figures, each source is scored with thresholds that are chosen on the other sources alone. The choice
starts from the most lenient of `CANDIDATES`, and keeps making the one change that saves most while the false stops stay
within `FALSE_STOP_BUDGET`. The rules themselves were written with every source in view.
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
from autogen_policies.policies.loops import THRESHOLDS, detector
from autogen_policies.wording.progress import Progress

DEFAULT_CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
RESAMPLES = 1000
NEVER = 10**6
FALSE_STOP_BUDGET = 0.0027
STEPS = {"dead_end": 2, "ticking": 10}
CANDIDATES = {rule: [now + n * STEPS.get(rule, 1) for n in (-1, 0, 1, 2)] for rule, now in THRESHOLDS.items()}


@dataclass(eq=False)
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


def first_stop(run, thresholds):
    progress, reader = Progress(), Reader()
    check = detector(thresholds, progress)
    for index, raw in enumerate(run.messages):
        if raw["role"] != "system":
            progress.hear(message := reader.read(raw, index))
            if check(message):
                return index
    return None


def trace_rules(runs):
    """For each rule and threshold, the runs that it alone stops, and where. `Loop()` stops at the earliest."""
    lowest = {rule: candidates[0] for rule, candidates in CANDIDATES.items()}
    suspects = [run for run in runs if first_stop(run, lowest) is not None]
    traces = {}
    for rule, candidates in CANDIDATES.items():
        stopped = suspects
        for threshold in candidates:  # What a low threshold spares, a higher one spares too.
            found = {run: first_stop(run, dict.fromkeys(THRESHOLDS, NEVER) | {rule: threshold}) for run in stopped}
            stopped = traces[rule, threshold] = {run: index for run, index in found.items() if index is not None}
    return traces


def stops_with(thresholds, runs, traces):
    earliest = {}
    for setting in thresholds.items():
        for run, index in traces.get(setting, {}).items():
            earliest[run] = min(index, earliest.get(run, index))
    return [(run, earliest.get(run, len(run.messages) - 1)) for run in runs]


def choose_thresholds(runs, traces):
    def merit(thresholds):
        false, successes, pooled, mean = score(stops_with(thresholds, runs, traces))
        return -max(0, false - int(FALSE_STOP_BUDGET * successes)), pooled + mean

    chosen = {rule: candidates[-1] for rule, candidates in CANDIDATES.items()}
    while True:
        changes = (chosen | {rule: value} for rule, candidates in CANDIDATES.items() for value in reversed(candidates))
        best = max(changes, key=merit)
        if merit(best) <= merit(chosen):
            return chosen
        chosen = best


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
    by_saving = sorted(stops, key=lambda stop: (not stop[0].success) * (stop[0].billed[stop[1]] - stop[0].billed[-1]))
    print(row("All but the 10 largest savings", by_saving[10:]))
    print(bootstrap_row(stops))


def print_held_out(runs, traces):
    sources, stops = sorted({run.source for run in runs}), []
    if len(sources) < 2:
        return
    for source in sources:
        chosen = choose_thresholds([run for run in runs if run.source != source], traces)
        held_out = stops_with(chosen, [run for run in runs if run.source == source], traces)
        print(row(f"{source}, held out", held_out), " ".join(f"{rule}={value}" for rule, value in chosen.items()))
        stops += held_out
    print(row("Each source held out in turn", stops))


def print_worth_of_each_rule(runs, traces):
    stops = stops_with(THRESHOLDS, runs, traces)
    false, _, pooled, mean = score(stops)
    print("| Rule | Runs it cuts shorter | False stops it adds | Pooled points | Mean points | Near misses |")
    print("|---|--:|--:|--:|--:|--:|")
    for rule, candidates in CANDIDATES.items():
        without = stops_with({**THRESHOLDS, rule: NEVER}, runs, traces)
        cut = sum(index < later for (_, index), (_, later) in zip(stops, without, strict=True))
        other_false, _, other_pooled, other_mean = score(without)
        near = score(stops_with({**THRESHOLDS, rule: candidates[0]}, runs, traces))[0] - false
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
    traces = trace_rules(runs)
    assert stops_with(THRESHOLDS, runs, traces) == stops["`Loop()`"], "the rules are no longer independent"
    print_held_out(runs, traces)
    print()
    print_worth_of_each_rule(runs, traces)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else DEFAULT_CORPUS)
