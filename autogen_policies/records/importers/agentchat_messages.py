"""AgentChat's messages (AutoGen 0.4 and later), dumped to dicts, in the classic shapes that policies read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ...core.reader import is_error
from ...core.text import text_of
from ...core.usage import Charge
from .chat import Chat, MessageDict, Problems, amount_of, billed_chat, mapping, mappings, string, tool_results

Dumped = Mapping[str, Any]

# What the previews of 0.4, and a single agent's saved state, call these two.
_RENAMED = {
    "ToolCallMessage": "ToolCallRequestEvent",
    "ToolCallResultMessage": "ToolCallExecutionEvent",
    "FunctionExecutionResultMessage": "ToolCallExecutionEvent",
}
_WORK_AND_HANDOFF = ["ThoughtEvent", "ToolCallRequestEvent", "ToolCallExecutionEvent", "HandoffMessage"]
_OLD_SUMMARY = re.compile(r"Tool calls:\n[\w-]{1,100}\(.*\) = ")


def chats_of_runs(runs: Iterable[list[Dumped]], problems: Problems) -> list[Chat]:
    """A chat for each run that has any conversation in it."""
    chats = []
    for run in runs:
        if not all("content" in item or "result" in item for item in run):
            raise ValueError("its AgentChat messages were saved without their content; save message.dump() of each")
        messages = list(_conversation(list(_up_to_date(run))))
        amounts = (amount_of(message.get("usage")) for message in messages)
        charges = [Charge(index, messages[index]["name"], "", spent) for index, spent in enumerate(amounts) if spent]
        if charges and len(charges) < sum(bool(item.get("models_usage")) for item in run):
            problems.add("some model calls have no token counts, so the usage is too low")
        if messages:
            chats.append(billed_chat(messages, charges or None))
    return chats


def from_agentchat(dumped: Dumped) -> MessageDict | None:
    """One `message.dump()` as a message dict, or None for what is no part of the conversation, such as a thought."""
    kind, speaker, content = string(dumped.get("type")), string(dumped.get("source")), dumped.get("content")
    message: MessageDict = {"role": "user" if speaker == "user" else "assistant", "name": speaker}
    if kind == "ToolCallRequestEvent":
        message |= {"content": None, "tool_calls": [_call(call) for call in mappings(content)]}
    elif kind == "ToolCallExecutionEvent":
        message = tool_results(speaker, [_response(result) for result in mappings(content)])
    elif kind == "CodeExecutionEvent":
        message["content"] = _code_output(mapping(dumped.get("result")))
    elif kind == "MultiModalMessage" and isinstance(content, list):
        message["content"] = [
            {"type": "text", "text": part} if isinstance(part, str) else {"type": "image_url"} for part in content
        ]
    # A summary repeats the tool results before it, and would pass for the agent's own words.
    elif kind == "ToolCallSummaryMessage" or (kind.endswith("Event") and kind != "CodeGenerationEvent"):
        return None
    else:
        message["content"] = text_of(content)
        if kind == "HandoffMessage":
            message["handoff"] = string(dumped.get("target"))
    if spent := amount_of(dumped.get("models_usage")):
        message["usage"] = {"prompt_tokens": spent.prompt_tokens, "completion_tokens": spent.completion_tokens}
    return message


def _conversation(run: list[Dumped]) -> Iterator[MessageDict]:
    """As a live guard hears it: the text beside a hand-off is the agent's work, and a person's words are marked."""
    kinds = ["", *(item.get("type") for item in run)]
    for place, item in enumerate(run):
        if message := from_agentchat(item):
            if kinds[place : place + 4] == _WORK_AND_HANDOFF:
                message["content"] = text_of(run[place - 1].get("content"))
            yield {**message, "typed": True} if kinds[place] == "UserInputRequestedEvent" else message


def _call(call: Mapping[str, Any]) -> MessageDict:
    function = {"name": string(call.get("name")), "arguments": text_of(call.get("arguments"))}
    return {"id": string(call.get("id")), "type": "function", "function": function}


def _response(result: Mapping[str, Any]) -> MessageDict:
    output = text_of(result.get("content"))
    if result.get("is_error") and not is_error(output):
        output = f"Error: {output}"  # How classic AutoGen marks a failure.
    name, call_id = string(result.get("name")), string(result.get("call_id"))
    return {"role": "tool", "tool_call_id": call_id, "name": name, "content": output}


def _code_output(result: Mapping[str, Any]) -> str:
    code = result.get("exit_code")
    verdict = "succeeded" if code == 0 else "failed"
    return f"exitcode: {code} (execution {verdict})\nCode output: {text_of(result.get('output'))}"


def _up_to_date(run: list[Dumped]) -> Iterator[Dumped]:
    source = None
    for item in run:
        kind, source = string(item.get("type")), item.get("source", source)
        if kind == "TextMessage" and not item.get("models_usage") and _OLD_SUMMARY.match(string(item.get("content"))):
            kind = "ToolCallSummaryMessage"
        elif kind == "AssistantMessage" and isinstance(item.get("content"), list):
            kind = "ToolCallRequestEvent"
        yield {**item, "source": source, "type": _RENAMED.get(kind, kind)}
