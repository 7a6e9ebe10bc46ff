"""Builds transcripts in AutoGen's shapes, a turn at a time."""

import itertools
import json

from autogen_policies import replay

_ids = itertools.count()

NAMES = ["alder", "birch", "cedar", "damson", "elder", "fig", "gorse", "hazel", "ivy", "juniper", "larch", "maple"]


def say(speaker, text):
    return [{"role": "user", "name": speaker, "content": text}]


def batch(*uses, speaker="assistant", text=None):
    """One message of (tool, arguments, result) calls, and the message that answers them."""
    calls, responses = [], []
    for name, arguments, result in uses:
        call_id = f"call_{next(_ids)}"
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        calls.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": written}})
        responses.append({"role": "tool", "tool_call_id": call_id, "content": result})
    joined = "\n\n".join(response["content"] for response in responses)
    return [
        {"role": "assistant", "name": speaker, "content": text, "tool_calls": calls},
        {"role": "tool", "name": "user", "content": joined, "tool_responses": responses},
    ]


def use(tool, result, /, **arguments):
    return batch((tool, arguments, result))


def block(code, language="python"):
    return say("coder", f"```{language}\n{code}\n```")


def run_code(code, output, exit_code=0, language="python"):
    how = "failed" if exit_code else "succeeded"
    return block(code, language) + say("user", f"exitcode: {exit_code} (execution {how})\nCode output: {output}")


def dialogue(*texts, speakers=("user", "assistant")):
    return [message for text, who in zip(texts, itertools.cycle(speakers)) for message in say(who, text)]


def chat(*turns):
    return [*say("user", "Do the task."), *itertools.chain.from_iterable(turns)]


def reason(policy, *turns):
    """Why `policy` stops a chat of these turns, or None if it lets it finish."""
    outcome = replay(chat(*turns), policy)
    return outcome.reason if outcome.status == "fuse" else None


def stop(policy, *turns):
    found = reason(policy, *turns)
    return found and (found.code, found.index)
