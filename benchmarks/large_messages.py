"""Whether a 10 MB message costs ten times a 1 MB one, whatever it holds: python benchmarks/large_messages.py"""

import sys
import time

from autogen_policies import JsonDone, Keyword, Loop, replay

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
    worst = 0
    for name, piece in SHAPES.items():
        text = piece * (1_000_000 // len(piece))
        small, large = min(seconds(text) for _ in range(2)), seconds(text * 10)
        worst = max(worst, large / small)
        print(f"{name:28} 1 MB {small:6.2f} s   10 MB {large:6.2f} s   {large / small:5.1f}x")
    return worst > MOST_RATIO


if __name__ == "__main__":
    sys.exit(main())
