"""Prints where each recorded chat is stopped, and with what answer: `python benchmarks/decisions.py CORPUS_FOLDER`.

Run it before and after a change that should alter no decision, and compare the two outputs with `diff`.
"""

import gzip
import hashlib
import json
import sys
from pathlib import Path

from autogen_policies import Finished, JsonDone, Keyword, Loop, Settled, replay

POLICY = Keyword() | JsonDone() | Settled() | Finished() | Loop()


def decision(messages):
    outcome = replay(messages, POLICY)
    text = outcome.answer if outcome.status == "success" else outcome.partial
    return (
        outcome.status,
        outcome.reason.code,
        outcome.reason.index,
        hashlib.sha256(repr(text).encode()).hexdigest()[:12],
    )


if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).rglob("*.jsonl.gz")):
        with gzip.open(path) as lines:
            for chat in map(json.loads, lines):
                print(chat["id"], *decision(chat["messages"]))
