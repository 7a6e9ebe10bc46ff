"""Scores the answer and `Settled()` on recorded chats, and fits the answer's weights.

Run from the project's root: python -m benchmarks.endings CORPUS_DIR

CORPUS_DIR holds the runs that docs/loops.md describes, with wild/chats.jsonl.gz and teams/negotiation.jsonl.gz. They
are other people's work and are not part of this repository. The wild chats are model-labelled with the messages that a
user would accept as the answer, and with the last useful message.

The weights maximise the chance, under a softmax over each chat's candidates, of choosing an accepted one. They are
fitted to the wild chats, to enciphered copies of them, and to the model-written cases of the tests. No cue matches an
enciphered chat, so it stands for a language that the cues do not cover. For the held-out figures, each repository is
scored with weights that were fitted without it. The features and the rules were chosen with every chat in view.
"""

import gzip
import json
import re
import string
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np

from autogen_policies import Finished, Keyword, Loop, Settled, replay
from autogen_policies.core.reader import Reader
from autogen_policies.wording.answer import WEIGHTS, Candidates
from tests.policies.answer_cases import ANSWERS
from tests.policies.test_cases import replayed

SHRINKAGE = 0.5
CIPHER = str.maketrans(string.ascii_letters, "ecdfighjoklmnpuqrstvawxyzb" + "ECDFIGHJOKLMNPUQRSTVAWXYZB")
MOST_CASES_OF_A_KIND = 4
"""A kind with more model-written cases counts for no more than this many chats."""


@dataclass
class Choice:
    """The candidates of one chat, latest first, and which of them would be right."""

    source: str
    features: np.ndarray
    is_right: np.ndarray
    has_no_answer: bool = False
    weight: float = 1

    def is_made_well(self, weights):
        return self.is_right[np.argmax(self.features @ weights)] if len(self.is_right) else self.has_no_answer


def runs(path):
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def choice(source, play, accepts, **rest):
    with mock.patch.object(Candidates, "best", autospec=True, side_effect=Candidates.best) as best:
        has_answer = play().status == "success"
    found = best.call_args.args[0] if has_answer else None
    places = found.places()[::-1] if found else []
    features = np.array([[found.features(at)[name] for name in WEIGHTS] for at in places], dtype=float)
    return Choice(source, features, np.array([accepts(found.answer_at(at).value) for at in places]), **rest)


def enciphered(chat):
    """The chat with other letters in its prose. Code, output, stop words and AutoGen's own notices stay."""
    word = re.escape(chat["labels"]["stop_word"] or "TERMINATE")
    kept_or_prose = re.compile(rf"(```.*?```|TERMINATE|{word}|UPDATE CONTEXT|^Transfer.*|^exitcode.*)|\w", re.DOTALL)

    def text_of(message):
        if message["role"] in ("tool", "function"):
            return message["content"]
        return kept_or_prose.sub(lambda found: found[1] or found[0].translate(CIPHER), message["content"])

    return {**chat, "messages": [{**message, "content": text_of(message)} for message in chat["messages"]]}


def recorded_choice(chat):
    word = chat["labels"]["stop_word"] or "TERMINATE"

    def bare(text):
        return re.sub(r"[\W_]+", "", re.sub(r"^exitcode: \d+ \(.*?\)\s*(Code output:)?", "", text).replace(word, ""))

    accepted = [bare(chat["messages"][index]["content"]) for index in chat["labels"]["answer"]]
    return choice(
        chat["source"],
        lambda: replay(chat["messages"], Keyword(word) | Settled() | Finished()),
        lambda answer: any(bare(answer) in text and 2 * len(bare(answer)) >= len(text) for text in accepted),
        has_no_answer=not accepted,
        weight=1 / 3,  # Each counts twice, and many are near copies of one notebook.
    )


def written_choice(play, held, weight=1):
    return choice("tests", play, lambda answer: all(text in answer for text in held), weight=weight)


def written_choices():
    for cases in ANSWERS.values():
        for messages, policy, held in cases:
            weight = min(1, MOST_CASES_OF_A_KIND / len(cases))
            yield written_choice(lambda chat=messages, policy=policy: replay(chat, policy), [held], weight)
    for name in ("answers", "endings"):
        for case in map(json.loads, Path(f"tests/{name}.jsonl").read_text("utf-8").splitlines()):
            if held := case.get("answer_has"):
                yield written_choice(lambda case=case: replayed(case), [held] if isinstance(held, str) else held)


def fit(choices):
    """Newton's method, with the softmax's own curvature."""
    choices = [each for each in choices if each.is_right.any() and not each.is_right.all()]
    weights = np.zeros(len(WEIGHTS))
    for _ in range(12):
        slope, curvature = SHRINKAGE * weights, SHRINKAGE * np.eye(len(weights))
        for each in choices:
            odds = np.exp(each.features @ weights)
            chances, if_right = odds / odds.sum(), odds * each.is_right / (odds @ each.is_right)
            centred = each.features - chances @ each.features
            slope = slope + each.weight * (chances - if_right) @ each.features
            curvature += each.weight * (centred.T * chances) @ centred
        weights = weights - np.linalg.solve(curvature, slope)
    return weights.round(1)


def stop_of(messages, policy):
    reason = replay(messages, policy).reason
    return len(messages) - 1 if reason.code == "end_of_messages" else reason.index


def last_work(run):
    """Where actions are plain text, as in ReAct, a run shows no calls, and the model's last message stands for one."""
    reader = Reader()
    calls = [index for index, raw in enumerate(run["messages"]) if reader.read(raw, index).calls]
    return max(calls or run["llm"], default=0)


def report(name, results):
    print(f"{name:62}{sum(results):5} of {len(results):5,} {sum(results) / len(results):7.1%}")


def main(folder):
    chats = runs(folder / "wild" / "chats.jsonl.gz")
    recorded = list(map(recorded_choice, chats))
    foreign = [recorded_choice(enciphered(chat)) for chat in chats if chat["labels"]["language"] == "en"]
    choices = [*recorded, *foreign, *written_choices()]
    print("WEIGHTS =", json.dumps(dict(zip(WEIGHTS, fit(choices), strict=True)), indent=4))
    sources = {each.source for each in recorded}
    without = {source: fit([each for each in choices if each.source != source]) for source in sources}
    report("Right answers, with the product's weights", [each.is_made_well([*WEIGHTS.values()]) for each in recorded])
    report("Right answers, each repository held out", [each.is_made_well(without[each.source]) for each in recorded])
    report("The same, enciphered", [each.is_made_well(without[each.source]) for each in foreign])

    stops = [(stop_of(chat["messages"], Settled() | Loop()), chat) for chat in chats]
    tails = [(stop, chat) for stop, chat in stops if chat["labels"]["ending"] in ("idle_tail", "loop")]
    caught = [chat["labels"]["last_useful"] <= stop < len(chat["messages"]) - 1 for stop, chat in tails]
    report("Tails stopped by Settled() | Loop()", caught)
    report("Chats stopped before their last useful message", [at < chat["labels"]["last_useful"] for at, chat in stops])
    talks = [run["messages"] for run in runs(folder / "teams" / "negotiation.jsonl.gz")]
    report("Negotiations ended early", [stop_of(talk, Settled() | Loop()) < len(talk) - 1 for talk in talks])
    successes = [run for path in sorted(folder.glob("*.jsonl.gz")) for run in runs(path) if run["success"]]
    cut = [stop_of(run["messages"], Settled()) < last_work(run) for run in successes]
    report("Successful runs that Settled() cuts before their last call", cut)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
