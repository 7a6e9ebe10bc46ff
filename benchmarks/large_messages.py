"""Whether a 10 MB message costs ten times a 1 MB one, whatever it holds, and how much memory `replay` needs for the
hardest files: python benchmarks/large_messages.py"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from autogen_policies import JsonDone, Keyword, Loop, replay
from autogen_policies.records.importers.documents import MAX_REPR_CHARS

MOST_RATIO = 20
SHAPES = {
    "prose": "The draft needs 3 more examples. ",
    "the stop word, negated": "Do not TERMINATE yet. ",
    "nesting that never closes": '{"status": [',
    "small objects": '{"status": "working"} ',
    "code fences": "```python\nx = 1\n```\n",
    "reasoning tags": "<think>hm</think> ",
    "one endless word": "a",
    "digits and ids": "2026-01-02T03:04:05 7f3a9c1e ",
}
MOST_MB_FOR_PRINTED_PYTHON = 500
PRINTED = {
    "numbers": "0,",
    "empty lists": "[],",
    "objects": "a(b=0),",
    "short messages": "{'role':'user','content':'a'},",
}


def peak_mb(text):
    """Of the whole command, which must read the file."""
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "chat")).write_text(text)
        command = [sys.executable, "-m", "autogen_policies", "replay", path]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit("replay refused the file")
    return usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def files_fit():
    printed = {name: f"[{piece * (MAX_REPR_CHARS // len(piece) - 50)}]" for name, piece in PRINTED.items()}
    printed["escapes"] = repr("\n" * 2_000_000)
    task = "{'role': 'user', 'content': 'Go.'}"
    peaks = {name: peak_mb(f"{{'chat': [{task}], 'more': {value}}}") for name, value in printed.items()}
    for name, peak in peaks.items():
        print(f"4 MiB of printed Python, {name:16} {peak:6,.0f} MB")
    messages = [{"role": "user", "name": "ab"[n % 2], "content": f"Step {n}. " * 100} for n in range(58_000)]
    line = json.dumps(messages)
    print(f"{len(line) / 2**20:.0f} MiB of JSON on one line {'':14} {peak_mb(line):6,.0f} MB")
    return max(peaks.values()) < MOST_MB_FOR_PRINTED_PYTHON


def seconds(text):
    call = {"id": "1", "type": "function", "function": {"name": "read", "arguments": text}}
    chat = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": text},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": text},
    ]
    began = time.process_time()
    replay(chat, (Keyword() | JsonDone() | Loop()).watch())
    return time.process_time() - began


def main():
    fit, worst = files_fit(), 0
    for name, piece in SHAPES.items():
        text = piece * (1_000_000 // len(piece))
        small, large = min(seconds(text) for _ in range(2)), seconds(text * 10)
        worst = max(worst, large / small)
        print(f"{name:28} 1 MB {small:6.2f} s   10 MB {large:6.2f} s   {large / small:5.1f}x")
    return worst > MOST_RATIO or not fit


if __name__ == "__main__":
    sys.exit(main())
