"""A scripted reply, cut to the request's limit and written as OpenAI would write it."""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from .script import Bill, Reply, Request, ToolCall

_STREAM_PIECES = 4


class Completion:
    def __init__(self, request: Request, reply: Reply, count: Callable[[str], int], served: str | None) -> None:
        self._request = request
        self._reasoning = reply.reasoning_tokens
        self._cache_writes = reply.cache_write_tokens
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": 0, "model": served or request.body.get("model")}
        self._choices = int(request.body.get("n") or 1)
        calls = [_call(call) for call in reply.calls]
        written = reply.completion_tokens
        if written is None:
            pieces = [reply.text or "", *(part for call in calls for part in call["function"].values())]
            written = sum(map(count, pieces)) + reply.reasoning_tokens
        self._finish = "tool_calls" if calls else "stop"
        text = reply.text
        limit = request.output_limit
        if limit is not None and written > limit:
            text = text and text[: len(text) * limit // written]
            for call in calls:
                arguments = call["function"]["arguments"]
                call["function"]["arguments"] = arguments[: len(arguments) * limit // written]
            written, self._finish = limit, "length"
        self._message: dict[str, Any] = {"role": "assistant", "content": text}
        if calls and "functions" in request.body:
            self._message["function_call"] = calls[0]["function"]
        elif calls:
            self._message["tool_calls"] = calls
        prompt = request.prompt_tokens(count) if reply.prompt_tokens is None else reply.prompt_tokens
        self.bill = Bill(1, prompt, written * self._choices, min(reply.cached_tokens, prompt))

    @property
    def is_cut(self) -> bool:
        return self._finish == "length"

    def whole(self, with_usage: bool) -> dict[str, Any]:
        choices = [{"index": n, "message": self._message, "finish_reason": self._finish} for n in range(self._choices)]
        usage = {"usage": self._usage()} if with_usage else {}
        return {**self._head, "object": "chat.completion", "choices": choices, **usage}

    def chunks(self, with_usage: bool) -> Iterator[dict[str, Any]]:
        head = {**self._head, "object": "chat.completion.chunk"}
        for index in range(self._choices):
            for delta in self._deltas():
                yield {**head, "choices": [{"index": index, "delta": delta, "finish_reason": None}]}
            yield {**head, "choices": [{"index": index, "delta": {}, "finish_reason": self._finish}]}
        if with_usage and (self._request.body.get("stream_options") or {}).get("include_usage"):
            yield {**head, "choices": [], "usage": self._usage()}

    def _deltas(self) -> Iterator[dict[str, Any]]:
        text = self._message["content"] or ""
        step = len(text) // _STREAM_PIECES + 1
        for start in range(0, len(text), step):
            yield {"role": "assistant", "content": text[start : start + step]}
        for index, call in enumerate(self._message.get("tool_calls", [])):
            yield {"role": "assistant", "tool_calls": [{"index": index, **call}]}
        if "function_call" in self._message:
            yield {"role": "assistant", "function_call": self._message["function_call"]}

    def _usage(self) -> dict[str, Any]:
        return {
            "prompt_tokens": self.bill.prompt_tokens,
            "completion_tokens": self.bill.completion_tokens,
            "total_tokens": self.bill.tokens,
            "prompt_tokens_details": {
                "cached_tokens": self.bill.cached_tokens,
                "cache_write_tokens": self._cache_writes,
            },
            "completion_tokens_details": {"reasoning_tokens": min(self._reasoning, self.bill.completion_tokens)},
        }


def _call(call: ToolCall) -> dict[str, Any]:
    arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(dict(call.arguments))
    function = {"name": call.name, "arguments": arguments}
    return {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
