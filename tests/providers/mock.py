"""A provider on loopback that keeps its own bill. What it accepts and how it answers is up to its dialect."""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


@dataclass(frozen=True)
class Say:
    """What the model would write with no limit. It thinks first."""

    text: str = ""
    calls_tool: bool = False
    thinking: int = 0
    cached: float = 0
    """The share of the prompt that is read from a cache, as `written` is the share that is written to one."""
    written: float = 0
    added_prompt: int = 0
    filtered: bool = False
    lost: bool = False
    """It is billed, and the connection is reset."""


@dataclass
class Refuse(Exception):
    status: int
    message: str = "refused"
    code: str | None = None
    headers: dict = field(default_factory=dict)
    bills_prompt: bool = False


@dataclass
class Ask:
    """A request, as its dialect reads it."""

    body: dict
    prompt: object
    limit: int | None
    streams: bool = False
    carried: int = 0


@dataclass
class Said:
    """A reply, cut to the request's limit. `ending` is "stop", "tool", "length" or "filter"."""

    text: str
    ending: str
    prompt: int
    visible: int
    thinking: int
    cached: int
    written: int
    usd: float = 0

    @property
    def output(self):
        return self.visible + self.thinking

    @property
    def pieces(self):
        half = len(self.text) // 2
        return [piece for piece in (self.text[:half], self.text[half:]) if piece]


def tokens_in(value):
    """Four bytes of text to a token."""
    if isinstance(value, dict):
        return 1 + tokens_in(list(value.values()))
    if isinstance(value, list):
        return sum(map(tokens_in, value))
    return -(-len(value.encode()) // 4) if isinstance(value, str) else 0


class Dialect:
    """One provider's API. `rates` are USD per million tokens: input, output, cache read and cache write."""

    ceiling = None
    """The highest output limit that it accepts."""
    too_high = "max_tokens is too large: {limit}. This model supports at most {ceiling} completion tokens."
    limits_thinking = True
    obeys_limit = True
    headers = ()
    stream_type = "text/event-stream"

    def __init__(self, *rates, **traits):
        self.rates = rates
        vars(self).update(traits)

    def check(self, ask):
        """Raise `Refuse` where the provider would."""

    def other(self, path, body):
        """The answer to a request that is not for a reply, or None."""

    def usd(self, ask, said):
        plain, output, read, write = (*self.rates, self.rates[0], self.rates[0])[:4]
        prompt = (said.prompt - said.cached - said.written) * plain + said.cached * read + said.written * write
        return (prompt + said.output * output) / 1e6

    def error(self, refusal):
        return {"error": {"message": refusal.message, "type": "invalid_request_error", "code": refusal.code}}

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n"


class MockProvider(ThreadingHTTPServer):
    """`script` is a list of answers whose last repeats. An answer may be a function of the `Ask`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.dialect = None
        self.script = ["Hello."]
        self.other_servers = []
        """The base URLs of the test's own other servers. Every other request is brought here."""
        self.services = {}
        """By the end of a path: a function of the request's bytes that gives a response, its tokens and its cost."""
        self.asks, self.billed, self.refused = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def tokens(self):
        return sum(said.prompt + said.output for said in self.billed)

    @property
    def usd(self):
        return sum(said.usd for said in self.billed)

    def answer(self, ask):
        dialect = self.dialect
        if dialect.ceiling and (ask.limit or 0) > dialect.ceiling:
            raise Refuse(400, dialect.too_high.format(limit=ask.limit, ceiling=dialect.ceiling))
        if self.billed and self.billed[-1].ending == "length" and self._answered[0] == ask.prompt:
            say = self._answered[1]  # It is asked again, with a higher limit.
        else:
            say = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        self._answered = ask.prompt, say
        say = say(ask) if callable(say) else say
        if isinstance(say, Refuse):
            if say.bills_prompt:
                self._bill(ask, Say())
            raise say
        say = Say(say) if isinstance(say, str) else say
        said = self._bill(ask, say)
        return None if say.lost else said

    def _bill(self, ask, say):
        room = ask.limit if ask.limit and self.dialect.obeys_limit else 10**9
        thinking = min(say.thinking, room) if self.dialect.limits_thinking else say.thinking
        room -= thinking * self.dialect.limits_thinking
        wanted = 12 if say.calls_tool else tokens_in(say.text)
        ending = "length" if wanted > room else "filter" if say.filtered else "tool" if say.calls_tool else "stop"
        prompt = tokens_in(ask.prompt) + ask.carried + say.added_prompt
        cached, written = int(prompt * say.cached), int(prompt * say.written)
        said = Said(say.text[: room * 4], ending, prompt, min(wanted, room), thinking, cached, written)
        said.usd = self.dialect.usd(ask, said)
        self.billed.append(said)
        return said


def _as_bytes(text):
    return text.encode() if isinstance(text, str) else text


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._send(200, json.dumps(self.server.dialect.other(self.path, None) or {}))

    def do_POST(self):
        mock, dialect = self.server, self.server.dialect
        raw = self.rfile.read(int(self.headers["content-length"]))
        mock.latest = self.path, self.headers, raw
        for end, service in mock.services.items():
            if self.path.partition("?")[0].endswith(end):
                response, tokens, usd = service(raw)
                mock.billed.append(Said("", "stop", tokens, 0, 0, 0, 0, usd))
                return self._send(200, json.dumps(response))
        body = json.loads(raw)
        if other := dialect.other(self.path, body):
            return self._send(200, json.dumps(other))
        mock.asks.append(ask := dialect.read(self.path, body))
        try:
            dialect.check(ask)
            said = mock.answer(ask)
        except Refuse as refusal:
            mock.refused.append(refusal.message)
            headers = refusal.headers or {"retry-after-ms": "1"}
            return self._send(refusal.status, json.dumps(dialect.error(refusal)), headers)
        if said is None:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.close_connection = True
            return self.connection.close()
        if ask.streams and "alt=json" in unquote(self.path):  # How Google's older SDKs stream.
            return self._send(200, json.dumps(list(dialect.events(ask, said))))
        if ask.streams:
            events = b"".join(map(_as_bytes, map(dialect.frame, dialect.events(ask, said))))
            return self._send(200, events, {"content-type": dialect.stream_type, **dict(dialect.headers)})
        return self._send(200, json.dumps(dialect.whole(ask, said)))

    def _send(self, status, text, headers=()):
        data = _as_bytes(text)
        self.send_response(status)
        standard = {"content-type": "application/json", "content-length": len(data), "x-amzn-requestid": "1"}
        for name, value in {**standard, **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
