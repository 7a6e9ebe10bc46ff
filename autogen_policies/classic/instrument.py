"""Wraps the few AutoGen methods that show what the seams cannot: where a run begins, and the calls AutoGen hides.

Installed when the first `Guard` is built. Outside a guarded run every wrapper passes straight through.
"""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from types import MethodType
from typing import Any

from ..guarding import background
from ..guarding.borrow import borrow
from ..guarding.live_run import Halt
from . import frame as frames
from . import internals, model_calls, releases, wiring
from .chat import Chat
from .internals import Agent
from .span import Span, conclude
from .turn import Messages, Turn

Method = Callable[..., Any]

_lock = threading.Lock()
_stock: dict[str, Method] = {}
_ours: dict[str, Method] = {}


def install() -> None:
    with _lock:
        if _stock:
            return
        autogen = internals.autogen()
        wrappers: dict[str, Method] = {
            "initiate_chat": _initiate_chat,
            "a_initiate_chat": _a_initiate_chat,
            "send": _send,
            "a_send": _a_send,
            "receive": _receive,
            "a_receive": _a_receive,
            "generate_reply": _generate_reply,
            "a_generate_reply": _a_generate_reply,
            "a_generate_oai_reply": _a_generate_oai_reply,
            internals.RECEIVED: _received,
            internals.SUMMARIZE: _summarize,
        }
        internals.require(autogen.ConversableAgent, *wrappers)
        internals.require(autogen.OpenAIWrapper, "create")
        releases.warn_if_doubtful(autogen)
        for name, around in wrappers.items():
            _stock[name] = getattr(autogen.ConversableAgent, name)
            _ours[name] = _wrapped(_stock[name], around)
            recursive = name.endswith(("send", "receive"))
            setattr(autogen.ConversableAgent, name, _AtEntry(_stock[name], _ours[name]) if recursive else _ours[name])
        autogen.OpenAIWrapper.create = _wrapped(autogen.OpenAIWrapper.create, model_calls.create)


def _wrapped(original: Method, around: Method) -> Method:
    # AutoGen tells async functions by their kind, and AG2 pairs them with their sync twins by name.
    async def a_wrapper(*args: Any, **kwargs: Any) -> Any:
        return await around(original, *args, **kwargs)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    return functools.wraps(original)(a_wrapper if inspect.iscoroutinefunction(around) else wrapper)


class _AtEntry:
    """Hands out the wrapper only where a run could begin.

    Two agents talk by recursion through `send` and `receive`, so a plain wrapper would bring the recursion limit
    nearer for every long chat in the process.
    """

    def __init__(self, stock: Method, ours: Method) -> None:
        self._stock = stock
        self._ours = ours

    def __get__(self, agent: Agent | None, owner: type | None = None) -> Method:
        if agent is None:
            return self._ours
        return MethodType(self._ours if frames.current() is None and wiring.is_wired(agent) else self._stock, agent)


def _initiate_chat(original: Method, agent: Agent, /, recipient: Agent, *args: Any, **kwargs: Any) -> Any:
    span = Span.between(agent, recipient, "initiate_chat", _max_turns(args, kwargs))
    return _within(span, functools.partial(original, agent, recipient, *args, **kwargs))


async def _a_initiate_chat(original: Method, agent: Agent, /, recipient: Agent, *args: Any, **kwargs: Any) -> Any:
    span = Span.between(agent, recipient, "initiate_chat", _max_turns(args, kwargs))
    return await _a_within(span, functools.partial(original, agent, recipient, *args, **kwargs))


def _max_turns(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    turns = args[3] if len(args) > 3 else kwargs.get("max_turns")
    return turns if isinstance(turns, int) else None


def _send(original: Method, agent: Agent, /, message: Any, recipient: Agent, *args: Any, **kwargs: Any) -> Any:
    span = _exchange(agent, recipient, *args, **kwargs)
    return _within(span, functools.partial(original, agent, message, recipient, *args, **kwargs))


async def _a_send(original: Method, agent: Agent, /, message: Any, recipient: Agent, *args: Any, **kwargs: Any) -> Any:
    span = _exchange(agent, recipient, *args, **kwargs)
    return await _a_within(span, functools.partial(original, agent, message, recipient, *args, **kwargs))


def _receive(original: Method, agent: Agent, /, message: Any, sender: Agent, *args: Any, **kwargs: Any) -> Any:
    span = _exchange(sender, agent, *args, **kwargs)
    return _within(span, functools.partial(original, agent, message, sender, *args, **kwargs))


async def _a_receive(original: Method, agent: Agent, /, message: Any, sender: Agent, *args: Any, **kwargs: Any) -> Any:
    span = _exchange(sender, agent, *args, **kwargs)
    return await _a_within(span, functools.partial(original, agent, message, sender, *args, **kwargs))


def _exchange(sender: Agent, recipient: Agent, request_reply: bool | None = None, *_: Any, **__: Any) -> Span | None:
    """A message that asks for no reply only fills a history, and is no run."""
    if request_reply is None:
        request_reply = getattr(recipient, "reply_at_receive", {}).get(sender, False)
    return Span.between(sender, recipient, "send") if request_reply and frames.current() is None else None


def _within(span: Span | None, body: Callable[[], Any]) -> Any:
    return body() if span is None else span.run(body, _overrides_wrapped(span.chat))


async def _a_within(span: Span | None, body: Callable[[], Awaitable[Any]]) -> Any:
    return await (body() if span is None else span.a_run(body, _overrides_wrapped(span.chat)))


@contextmanager
def _overrides_wrapped(chat: Chat) -> Iterator[None]:
    """A subclass may make its replies without ever reaching the method that is wrapped on the base class."""
    with ExitStack() as loans:
        for agent in chat.team.agents:
            for name, around in (("generate_reply", _generate_reply), ("a_generate_reply", _a_generate_reply)):
                if getattr(getattr(agent, name, None), "__func__", None) is not _ours[name]:
                    loans.enter_context(borrow(agent, name, functools.partial(_unbound, around)))
        yield


def _unbound(around: Method, bound: Method, agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    def original(_: Agent, messages: Messages | None, sender: Agent | None, *rest: Any, **options: Any) -> Any:
        return bound(*rest, **({} if messages is None else {"messages": messages}), sender=sender, **options)

    return around(original, agent, *args, **kwargs)


def _generate_reply(
    original: Method, agent: Agent, /, messages: Any = None, sender: Agent | None = None, *args: Any, **kwargs: Any
) -> Any:
    def generate(history: Messages | None) -> Any:
        return original(agent, history, sender, *args, **kwargs)

    span, begin = _place_turn(agent, messages, sender, is_async=False)
    if begin is None:
        with _outside_any_turn():
            return generate(messages)
    return _within(span, lambda: begin().take(generate, messages))


async def _a_generate_reply(
    original: Method, agent: Agent, /, messages: Any = None, sender: Agent | None = None, *args: Any, **kwargs: Any
) -> Any:
    def generate(history: Messages | None) -> Any:
        return original(agent, history, sender, *args, **kwargs)

    span, begin = _place_turn(agent, messages, sender, is_async=True)
    if begin is None:
        with _outside_any_turn():
            return await generate(messages)
    if internals.is_agent(agent):
        # An agent keeps the function that it was built with, which may be older than the wrapper.
        agent.replace_reply_func(_stock["a_generate_oai_reply"], _ours["a_generate_oai_reply"])
    return await _a_within(span, lambda: begin().a_take(generate, messages))


def _place_turn(
    agent: Agent, messages: Messages | None, sender: Agent | None, is_async: bool
) -> tuple[Span | None, Callable[[], Turn] | None]:
    """The chat to open for this reply, if it is not part of the current one, and how to begin the turn."""
    frame = frames.current()
    outer = frame.turn if frame else None
    if (outer and outer.agent is agent and outer.sender is sender) or (messages is None and sender is None):
        return None, None  # An override has called up to its base class, or AutoGen is about to complain.
    in_turn_of_member = outer is not None and outer.agent is not outer.chat.team.manager
    is_inner_manager = frame is not None and internals.is_manager(agent) and agent is not frame.chat.team.manager
    if frame and frame.chat.team.links(agent, sender) and not (in_turn_of_member or is_inner_manager):
        return None, functools.partial(Turn, frame.chat, agent, sender, is_async, outer)
    span = Span.between(sender, agent, "generate_reply")
    if span is None:
        return None, None

    def begin() -> Turn:
        span.chat.begin_with(agent.chat_messages[sender] if messages is None else messages, agent, sender)
        return Turn(span.chat, agent, sender, is_async, None)

    return span, begin


@contextmanager
def _outside_any_turn() -> Iterator[None]:
    token = frames.in_unguarded_reply.set(True)
    try:
        yield
    finally:
        frames.in_unguarded_reply.reset(token)


async def _a_generate_oai_reply(original: Method, agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    """AutoGen sends the request from an executor's thread, which would not know of the run."""
    if frames.current() is None or agent.client is None:
        return await original(agent, *args, **kwargs)
    return await background.off_loop(lambda: agent.generate_oai_reply(*args, **kwargs))


def _received(original: Method, agent: Agent, /, message: Any, sender: Agent, *args: Any, **kwargs: Any) -> Any:
    result = original(agent, message, sender, *args, **kwargs)
    if frame := frames.current():
        frame.chat.received(agent, sender)
    return result


def _summarize(original: Method, agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    frame = frames.current()
    if frame is None:
        return original(agent, *args, **kwargs)
    if frame.turn is None:
        conclude(frame.chat)
    # AutoGen asks the recipient's model, if it has one.
    recipient = frame.chat.team.ends[-1]
    payer = recipient if getattr(recipient, "client", None) else agent
    try:
        with frames.entered(replace(frame, payer=payer.name)):
            return original(agent, *args, **kwargs)
    except Halt:
        return ""
