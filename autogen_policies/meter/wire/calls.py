"""Who is asking: which run pays for a request, and what AutoGen's client knows of it that the wire cannot see."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from ...runtime.chat_run import ChatRun
from ...runtime.frame import Frame, current_scope
from ..dialects import CHAT, PURCHASE, dialects_at, params_in
from ..prices import listing
from ..rates import Params
from ..requests import ModelRequest
from ..tokens import byte_count
from .attempt import Attempt
from .flight import Answer, DirectRun, Flight

DIRECT_PAYER = "direct_call"

# AutoGen's own clients, whose requests the wire sees, by how their names begin. Each has its seller in genai-prices.
_STOCK_CLIENTS = {
    "OpenAI": None,
    "Anthropic": "anthropic",
    "AzureAI": "azure",
    "Bedrock": "aws",
    "Cerebras": "cerebras",
    "Cohere": "cohere",
    "Gemini": "google",
    "Groq": "groq",
    "Mistral": "mistral",
    "Ollama": "ollama",
    "Together": "together",
}
_RESELLING_SDKS = {"AzureOpenAI": "azure", "AnthropicBedrock": "aws", "AnthropicVertex": "google"}
_DEFAULT_LIMITS = {"Anthropic": 4_096, "Together": 512}


class Client:
    """One of AutoGen's model clients, or a user's own, with the config that it was built from."""

    def __init__(self, client: object, config: Params, is_seen: bool | None = None) -> None:
        self.family = _family_of(client)
        self.is_seen = self.family is not None if is_seen is None else is_seen
        """Whether its requests are sure to pass the wire. Any other client may send them anyhow."""
        self.model = str(config.get("model") or type(client).__name__)
        self.config = config
        self._client = client
        sdks = (getattr(client, name, None) for name in ("_oai_client", "_client", "client"))
        self._sdk = next(filter(None, sdks), None)

    @property
    def seller(self) -> str | None:
        reseller = _RESELLING_SDKS.get(type(self._sdk).__name__.removeprefix("Async"))
        return reseller or _STOCK_CLIENTS.get(self.family or "")

    @property
    def default_limit(self) -> int | None:
        return None if self.config.get("max_tokens") else _DEFAULT_LIMITS.get(self.family or "")

    def describe(self, agent: str, params: Params) -> ModelRequest:
        """The request that it will make of these params, which are in OpenAI's shapes."""
        holders = (self._sdk, getattr(self._sdk, "_client", None), self._client) if self.is_seen else ()
        urls = [*(getattr(holder, "base_url", None) for holder in holders), self.config.get("base_url")]
        urls += [self.config.get("client_host"), os.environ.get("OLLAMA_HOST")] if self.family == "Ollama" else []
        url = next(map(str, filter(None, urls)), None)
        seller, price = self.seller if self.is_seen else None, self.config.get("price")
        return ModelRequest(agent, self.model, params, CHAT, url, seller, price, obeys_limit=self.is_seen)


class ModelCall:
    """One call of a model client, which may make several requests. It is the `call` of the frame that they see."""

    def __init__(self, live: ChatRun, client: Client | None = None) -> None:
        self.client = client
        self.own: Attempt | None = None
        """The hold for a client that may not pass the wire."""
        self.was_passed_on = False
        self._live = live
        self._flights: list[Flight] = []

    @property
    def was_seen(self) -> bool:
        """Whether its reply has been metered."""
        return bool(self._flights) or self.was_passed_on

    @property
    def cut_short(self) -> bool:
        return any(attempt.receipt.cut_by for attempt in self._last_attempts())

    @property
    def cut_by_us(self) -> bool:
        """Whether a limit that we set cut the reply. A resumed chat asks for such a reply anew."""
        attempts = self._last_attempts()
        return any(each.receipt.cut_by == "limit" for each in attempts) and any(each.limit_is_ours for each in attempts)

    def hold(self, request: ModelRequest) -> Params:
        """For a client that may not pass the wire: the params to call it with. This may wait for a store."""
        self.own = Attempt(self._live, request)
        return self.own.hold()

    def add(self, flight: Flight) -> None:
        """A request has reached the wire, where it is metered, so the client's own hold would only be in its way."""
        self.let_go()
        if flight.request.dialect.limits:
            self._flights.append(flight)

    def let_go(self) -> None:
        if self.own and not self.own.is_over:
            self.own.withdraw()

    def pass_on(self) -> None:
        """The client hands its request to another client, which is metered."""
        self.was_passed_on = True
        self.let_go()

    def settle(self, request: ModelRequest, reply: Params) -> None:
        """Charge for a reply, in the shape of chat completions, unless the wire has. This may wait for a store."""
        if self.was_seen:
            return
        if self.own is None or self.own.is_over:  # It is too late to cap it.
            written = (reply.get("usage") or {}).get("completion_tokens") or byte_count(json.dumps(reply, default=str))
            late = replace(request, params={**request.params, "max_tokens": written}, obeys_limit=False)
            self.own = Attempt(self._live, late)
            self.own.hold_late()
        self.own.receipt.read(reply)
        self.own.settle()

    def abandon(self) -> None:
        """Charge whatever was begun and not seen through."""
        for flight in self._flights:
            flight.abandon()
        if self.own and not self.own.is_over:
            self.own.give_up()

    def _last_attempts(self) -> list[Attempt]:
        return [*(flight.answered for flight in self._flights[-1:]), *filter(None, [self.own])]


def flight_for(
    url: str, read_body: Callable[[], Any], *, is_signed: bool = False, look_up: Callable[[str], Any] | None = None
) -> Flight | None:
    """The flight for a POST, if it is to a model. `read_body` gives its bytes, or its params."""
    url = url.partition("?")[0]
    if not (candidates := dialects_at(url)):
        return None
    frame = Frame.current()
    call: ModelCall | None = frame.call if frame else None
    try:
        if isinstance(body := read_body(), bytes | str):
            body = params_in(body, frame.live.pricer.latest_messages(frame.payer) if frame else b"")
        request = _recognised(url, body, candidates, frame)
    except (ValueError, TypeError, AttributeError, RecursionError):  # No provider would take it.
        return None
    if request is None:
        return None
    request.can_be_changed = request.obeys_limit = not is_signed
    request.look_up = look_up
    flight = Flight(frame.live if frame else DirectRun(), request, bool(call and call.client and call.client.is_seen))
    if call:
        call.add(flight)
    return flight


def charge(usd: float | Decimal, what: str = "") -> None:
    """Count a purchase that the guard cannot see, such as a paid API, against every budget around the caller.

    Call it before the purchase. If a hard budget cannot afford it, it is refused as a model call would be: the turn
    ends, or outside any chat `Incomplete` is raised. It does nothing where nothing is guarded.
    """
    if isinstance(usd, bool) or not isinstance(usd, int | float | Decimal) or not 0 <= float(usd) < float("inf"):
        raise ValueError(f"usd is {usd!r}; pass a finite number of 0 or more")
    if not isinstance(what, str):
        raise TypeError(f"what is {what!r}; pass a short text, such as 'web search'")
    if current_scope() is None:
        return
    frame = Frame.current()
    request = ModelRequest(frame.payer if frame else DIRECT_PAYER, "charge", {"usd": usd}, PURCHASE, per_thousand=0)
    flight = Flight(frame.live if frame else DirectRun(), request, is_autogens=False)
    if frame and frame.call:
        frame.call.add(flight)
    flight.fetch(lambda params: Answer(None, body={"model": what}))


def _recognised(url: str, params: Any, candidates: Any, frame: Frame | None) -> ModelRequest | None:
    client: Client | None = frame.call.client if frame and frame.call else None
    for dialect, in_path in candidates if isinstance(params, Mapping) else ():
        if not any(key in params for key in dialect.prompt) or (dialect.marker and dialect.marker not in params):
            continue
        model = params.get("model") or in_path or dialect.default_model
        seller = dialect.seller or ("azure" if "/openai/deployments/" in url else None)
        price = default_limit = None
        if frame and client and dialect.limits and _names_the_model(client, model, frame.live):
            model, price, default_limit = client.model, client.config.get("price"), client.default_limit
            seller = client.seller or seller
        if isinstance(model, str):
            streams = bool(params.get("stream", dialect.streams)) or "stream" in url.rpartition("/")[2].lower()
            payer, model = frame.payer if frame else DIRECT_PAYER, model.removeprefix("models/")
            return ModelRequest(payer, model, params, dialect, url, seller, price, default_limit, streams=streams)
    return None


def _names_the_model(client: Client, on_the_wire: str | None, live: ChatRun) -> bool:
    """Whether to go by the client's config. A user's own client may call any model, whatever its config says."""
    is_priced = "price" in client.config or any(client.model in scope.pricer.prices for scope in live.chain)
    return client.is_seen or is_priced or listing(on_the_wire or "") is None


def _family_of(client: object) -> str | None:
    """Which of AutoGen's own clients it has its `create` from."""
    kind = next((kind for kind in type(client).__mro__ if "create" in vars(kind)), object)
    name = kind.__name__.removeprefix("Base") if kind.__module__.startswith(("autogen.", "autogen_ext.")) else ""
    return next((family for family in _STOCK_CLIENTS if name.startswith(family)), None)
