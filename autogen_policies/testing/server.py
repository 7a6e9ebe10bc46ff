"""The loopback server behind `ScriptedModel`."""

from __future__ import annotations

import json
import socket
import struct
import threading
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import inf
from typing import Any, Literal

from .script import AGENT_HEADER, Answer, Bill, Fault, Reply, Request, Script, ToolCall, as_function

_STREAM_PIECES = 4


def _four_bytes_a_token(text: str) -> int:
    return -(-len(text.encode("utf-8", "replace")) // 4)


class ScriptedModel:
    """An OpenAI-compatible chat model on 127.0.0.1 that answers from scripts and keeps its own bill.

    Like OpenAI, it answers 400 to a tool call that has no result. `usage` says where it reports what it billed,
    `served` is the model name that it puts in responses, and `count` is its tokenizer.
    """

    def __init__(
        self,
        script: Script | None = None,
        *,
        usage: Literal["body", "headers"] | None = "body",
        served: str | None = None,
        count: Callable[[str], int] = _four_bytes_a_token,
    ) -> None:
        self.bill = Bill()
        self.requests: list[Request] = []
        self.rejected: list[str] = []
        """Why each request that broke the protocol got its 400."""
        self.usage = usage
        self.served = served
        self.count = count
        self._scripts = {} if script is None else {"": as_function(script)}
        self._cut: dict[tuple[str, str], tuple[int, Reply]] = {}
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._server = _Server(self)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True, name="scripted-model").start()

    @property
    def base_url(self) -> str:
        return f"http://127.0.0.1:{self._server.server_port}/v1"

    def client_config(self, agent: str = "", script: Script | None = None, **settings: Any) -> dict[str, Any]:
        """One entry of a `config_list`. Its requests are answered from `script`, or else from the model's own."""
        if script is not None:
            self._scripts[agent] = as_function(script)
        headers = {"default_headers": {AGENT_HEADER: agent}} if agent else {}
        # AutoGen warns about keys that do not look like OpenAI's.
        return {"model": "gpt-4o", "base_url": self.base_url, "api_key": "sk-" + "0" * 48, **headers, **settings}

    def llm_config(self, agent: str = "", script: Script | None = None, **settings: Any) -> dict[str, Any]:
        """An `llm_config` for one agent, with AutoGen's disk cache off."""
        return {"config_list": [self.client_config(agent, script, **settings)], "cache_seed": None}

    def close(self) -> None:
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> ScriptedModel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _answer(self, request: Request) -> Answer:
        self.requests.append(request)
        if problem := request.protocol_error():
            self.rejected.append(problem)
            return Fault(400, problem)
        script = self._scripts.get(request.agent) or self._scripts.get("")
        if script is None:
            return Fault(400, f"no script for {request.agent!r}; pass one to llm_config or to ScriptedModel")
        # A guard asks again for a reply that its own limit cut, and a model would write the same one.
        if (cut := self._cut.pop((request.agent, request.text), None)) and (request.output_limit or inf) > cut[0]:
            return cut[1]
        try:
            return script(request)
        except Exception as error:
            return Fault(400, f"the script for {request.agent!r} raised {error!r}")

    def _complete(self, request: Request, reply: Reply) -> _Completion:
        completion = _Completion(request, reply, self.count, self.served)
        # Billed before the wait: a provider charges for a reply that nobody stays to read.
        with self._lock:
            self.bill += completion.bill
            if completion.is_cut and request.output_limit:
                self._cut[request.agent, request.text] = request.output_limit, reply
        self._closed.wait(reply.delay_seconds)
        return completion


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, model: ScriptedModel) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with suppress(ConnectionError):  # A client may give up on a slow reply.
            super().handle()

    def do_POST(self) -> None:
        model = self.server.model
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))))
        except ValueError:
            self._fail(400, "the body is not JSON")
            return
        request = Request(self.headers.get(AGENT_HEADER, ""), body)
        answer = model._answer(request)
        if not isinstance(answer, Fault):
            self._reply(request, model._complete(request, Reply(answer) if isinstance(answer, str) else answer))
        elif isinstance(answer.kind, int):
            self._fail(answer.kind, answer.message, answer.retry_after)
        else:
            model._complete(request, Reply(answer.message))
            self._break_off(answer.kind)

    def _reply(self, request: Request, completion: _Completion) -> None:
        usage = self.server.model.usage
        headers = {}
        if usage == "headers":
            headers["x-usage-prompt-tokens"] = str(completion.bill.prompt_tokens)
            headers["x-usage-completion-tokens"] = str(completion.bill.completion_tokens)
        if request.body.get("stream"):
            events = [*map(json.dumps, completion.chunks(usage == "body")), "[DONE]"]
            self._send(200, "".join(f"data: {event}\n\n" for event in events), headers, "text/event-stream")
        else:
            self._send(200, json.dumps(completion.whole(usage == "body")), headers)

    def _fail(self, status: int, message: str, retry_after: str | None = None) -> None:
        error = {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}
        self._send(status, json.dumps(error), {"retry-after": retry_after} if retry_after else {"retry-after-ms": "1"})

    def _break_off(self, kind: str) -> None:
        if kind == "malformed":
            self._send(200, '{"choices": [{"mess', {})
            return
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.connection.close()

    def _send(self, status: int, text: str, headers: Mapping[str, str], kind: str = "application/json") -> None:
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": kind, "content-length": str(len(data)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep the terminal for the chat."""


class _Completion:
    """A scripted reply, cut to the request's limit and written as OpenAI would write it."""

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
