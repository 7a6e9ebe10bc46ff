"""Wraps the few AutoGen methods that show what the seams cannot: where a run begins, and the calls AutoGen hides.

Installed when the first `Guard` is built. Outside a guarded run every wrapper passes straight through.
"""

from __future__ import annotations

import functools
import inspect
import warnings
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from types import MethodType
from typing import Any

from ..meter import wire
from ..runtime import background, patching
from ..runtime.frame import Entered, current_scope
from ..runtime.patching import ClassPatch, Method, Patched
from ..runtime.scope import Halt
from . import internals, model_calls, seams, wiring
from .chat import Chat, ChatFrame, Entry
from .internals import Agent
from .resume import Resumption
from .runner import ChatRunner, refuse
from .team import Messages
from .turn import ClassicTurn

_OPTIONS = ("clear_history", "silent", "cache", "max_turns", "summary_method", "summary_args")
"""The arguments of `initiate_chat` after its recipient, in their order."""


def install() -> None:
    """Put the wrappers in place, or back, if another patcher has displaced them."""
    internals.autogen()  # Before any lock is taken: under the launcher this import builds a guard, which comes here.
    for patch in _patches().values():
        patch.install()
    wire.install()


@patching.once
def _patches() -> dict[str, ClassPatch]:
    autogen = internals.autogen()
    wrappers: dict[str, Method] = {
        **_openers("initiate_chat", _for_initiate_chat),
        **_openers(
            "send", lambda agent, message, recipient, *more, **named: _for_send(agent, recipient, *more, **named)
        ),
        **_openers("receive", lambda agent, message, sender, *more, **named: _for_send(sender, agent, *more, **named)),
        "generate_reply": _generate_reply,
        "a_generate_reply": _a_generate_reply,
        "a_generate_oai_reply": _a_generate_oai_reply,
        internals.RECEIVED: _received,
        internals.SUMMARIZE: _summarize,
    }
    internals.require(autogen.ConversableAgent, *wrappers)
    internals.require(autogen.OpenAIWrapper, "create")
    internals.warn_if_doubtful(autogen)
    patches = {"create": ClassPatch(autogen.OpenAIWrapper, "create", model_calls.create)}
    for name, around in wrappers.items():
        descriptor = _AtEntry if name.endswith(("send", "receive")) else None
        patches[name] = ClassPatch(autogen.ConversableAgent, name, around, descriptor)
    if event := internals.termination_event():
        patches["termination_event"] = ClassPatch(event, "__init__", _with_our_reason)
    return patches


class _AtEntry:
    """Hands out the wrapper only where a run could begin.

    Two agents talk by recursion through `send` and `receive`, so a plain wrapper would bring the recursion limit
    nearer for every long chat in the process.
    """

    def __init__(self, stock: Method, ours: Method) -> None:
        self._stock = stock
        self.__wrapped__ = ours

    def __get__(self, agent: Agent | None, owner: type | None = None) -> Method:
        if agent is None:
            return self.__wrapped__
        may_begin = ChatFrame.current() is None and (wiring.is_wired(agent) or current_scope())
        return MethodType(self.__wrapped__ if may_begin else self._stock, agent)


def _openers(name: str, runner_for: Callable[..., ChatRunner | None]) -> dict[str, Method]:
    """Wrappers for a method that may open a chat, and for its async twin."""

    def around(original: Method, /, *args: Any, **kwargs: Any) -> Any:
        return _within(runner_for(*args, **kwargs), functools.partial(original, *args, **kwargs))

    async def a_around(original: Method, /, *args: Any, **kwargs: Any) -> Any:
        return await _a_within(runner_for(*args, **kwargs), functools.partial(original, *args, **kwargs))

    return {name: around, f"a_{name}": a_around}


def _for_initiate_chat(agent: Agent, /, recipient: Agent, *args: Any, **kwargs: Any) -> ChatRunner | None:
    if isinstance(resumption := kwargs.get("message"), Resumption):
        return _runner(agent, recipient, "initiate_chat", {**resumption.options, "resumes": resumption.checkpoint})
    named = {name: kwargs[name] for name in _OPTIONS if name in kwargs}
    return _runner(agent, recipient, "initiate_chat", dict(zip(_OPTIONS, args, strict=False), **named))


def _for_send(sender: Agent, recipient: Agent, request_reply: object = None, *_: Any, **__: Any) -> ChatRunner | None:
    """A message that asks for no reply only fills a history, and is no run."""
    is_automatic = request_reply is None
    asks = getattr(recipient, "reply_at_receive", {}).get(sender, False) if is_automatic else request_reply
    if not asks or ChatFrame.current():
        return None
    return _runner(sender, recipient, "send", {}, is_whole=is_automatic)


def _runner(
    first: Agent | None, second: Agent, entry: Entry, options: Mapping[str, Any], is_whole: bool = False
) -> ChatRunner | None:
    """`is_whole` says that this `send` lasts as long as its chat does. Others may be only one turn of a chat."""
    runner = ChatRunner.between(first, second, entry, options)
    restored = patching.restore() if runner and runner.chat.role == "guarded" else set()
    if runner and entry != "initiate_chat" and restored & {"initiate_chat", "a_initiate_chat"}:
        # This may be inside an `initiate_chat` that we did not see, each of whose turns would get a budget of its own.
        if not is_whole:
            refuse([runner.chat.live.guard], seams.displaced())
        warnings.warn("another patcher unwrapped initiate_chat, so this chat's summary is not metered", stacklevel=2)
    return runner


def _within(runner: ChatRunner | None, body: Callable[[], Any]) -> Any:
    return body() if runner is None else runner.run(body, _overrides_wrapped(runner.chat))


async def _a_within(runner: ChatRunner | None, body: Callable[[], Awaitable[Any]]) -> Any:
    return await (body() if runner is None else runner.a_run(body, _overrides_wrapped(runner.chat)))


@contextmanager
def _overrides_wrapped(chat: Chat) -> Iterator[None]:
    """A subclass may make its replies without ever reaching the method that is wrapped on the base class."""
    with ExitStack() as patches:
        for agent in chat.team.agents:
            for name, around in (("generate_reply", _generate_reply), ("a_generate_reply", _a_generate_reply)):
                if not _is_stock(agent, name):
                    patches.enter_context(Patched(agent, name, functools.partial(_unbound, around)))
        yield


def _is_stock(agent: Agent, name: str) -> bool:
    return _patches()[name].is_wrapper(getattr(getattr(agent, name, None), "__func__", None))


def _unbound(around: Method, bound: Method, agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    def original(_: Agent, messages: Messages | None, sender: Agent | None, *rest: Any, **options: Any) -> Any:
        return bound(*rest, **({} if messages is None else {"messages": messages}), sender=sender, **options)

    return around(original, agent, *args, **kwargs)


def _generate_reply(
    original: Method, agent: Agent, /, messages: Any = None, sender: Agent | None = None, *args: Any, **kwargs: Any
) -> Any:
    def generate(history: Messages | None) -> Any:
        return original(agent, history, sender, *args, **kwargs)

    runner, begin = _place_turn(agent, messages, sender, is_async=False)
    if begin is None:
        with _outside_any_turn():
            return generate(messages)
    return _within(runner, lambda: begin().take(generate, messages))


async def _a_generate_reply(
    original: Method, agent: Agent, /, messages: Any = None, sender: Agent | None = None, *args: Any, **kwargs: Any
) -> Any:
    def generate(history: Messages | None) -> Any:
        return original(agent, history, sender, *args, **kwargs)

    runner, begin = _place_turn(agent, messages, sender, is_async=True)
    if begin is None:
        with _outside_any_turn():
            return await generate(messages)
    # An agent keeps the function that it was built with, which may be older than the wrapper.
    wrapper = internals.autogen().ConversableAgent.a_generate_oai_reply
    for entry in internals.reply_entries(agent):
        if entry["reply_func"] is inspect.unwrap(wrapper):
            entry["reply_func"] = wrapper
    return await _a_within(runner, lambda: begin().a_take(generate, messages))


def _place_turn(
    agent: Agent, messages: Messages | None, sender: Agent | None, is_async: bool
) -> tuple[ChatRunner | None, Callable[[], ClassicTurn] | None]:
    """The chat to open for this reply, if it is not part of the current one, and how to begin the turn."""
    frame = ChatFrame.current()
    outer = frame if isinstance(frame, ClassicTurn) else None
    if (outer and outer.agent is agent and outer.sender is sender) or (messages is None and sender is None):
        return None, None  # An override has called up to its base class, or AutoGen is about to complain.

    def turn_in(chat: Chat) -> ClassicTurn:
        is_stock = _is_stock(agent, "a_generate_reply" if is_async else "generate_reply")
        seam = wiring.first_seam(agent, chat.live)
        return ClassicTurn(chat, agent, sender, is_async=is_async, is_stock=is_stock, seam=seam)

    is_inner_manager = frame is not None and internals.is_manager(agent) and agent is not frame.chat.team.manager
    if frame and frame.chat.team.links(agent, sender) and (outer is None or outer.manages) and not is_inner_manager:
        return None, functools.partial(turn_in, frame.chat)
    runner = _runner(sender, agent, "generate_reply", {})
    if runner is None:
        return None, None

    def begin() -> ClassicTurn:
        runner.chat.begin_with(agent.chat_messages[sender] if messages is None else messages, agent, sender)
        return turn_in(runner.chat)

    return runner, begin


@contextmanager
def _outside_any_turn() -> Iterator[None]:
    token = seams.in_unguarded_reply.set(True)
    try:
        yield
    finally:
        seams.in_unguarded_reply.reset(token)


async def _a_generate_oai_reply(original: Method, agent: Agent, /, *args: Any, **kwargs: Any) -> Any:
    """AutoGen sends the request from an executor's thread, which would not know of the run."""
    if ChatFrame.current() is None or agent.client is None:
        return await original(agent, *args, **kwargs)
    return await background.off_loop(lambda: agent.generate_oai_reply(*args, **kwargs))


def _received(original: Method, agent: Agent, /, message: Any, sender: Agent, *args: Any, **kwargs: Any) -> Any:
    result = original(agent, message, sender, *args, **kwargs)
    if frame := ChatFrame.current():
        frame.chat.received(agent, sender, in_a_turn=isinstance(frame, ClassicTurn))
    return result


def _summarize(original: Method, agent: Agent, /, summary_method: object, *args: Any, **kwargs: Any) -> Any:
    frame, work = ChatFrame.current(), functools.partial(original, agent, summary_method, *args, **kwargs)
    if frame is None or isinstance(frame, ClassicTurn):
        return work()
    chat = frame.chat
    was_refused = not chat.has_a_reply and frame.live.halted()
    chat.conclude()
    if was_refused:
        return ""  # AutoGen would give the task as its summary, or pay to sum up a chat that has not moved.
    # AutoGen asks the recipient's model, if it has one.
    recipient = chat.team.ends[-1]
    payer = recipient if getattr(recipient, "client", None) else agent

    def sum_up() -> Any:
        with suppress(Halt), Entered(ChatFrame(live=frame.live, payer=payer.name, outer=frame, chat=chat)):
            summary = work()
            if chat.place:
                chat.place.summed_up(summary)
            return summary
        return ""

    # AutoGen would make this model call on the event loop, where a wait for money would stall every task.
    if chat.is_async and summary_method == "reflection_with_llm" and _is_stock(agent, internals.SUMMARIZE):
        chat.late_summary = sum_up
        return ""
    return sum_up()


def _with_our_reason(original: Method, event: object, /, *args: Any, **fields: Any) -> None:
    """AG2's termination event names the seam through which a run was stopped, not the cause."""
    frame = ChatFrame.current()
    if frame and frame.live.verdict and frame.chat.role != "selection" and "termination_reason" in fields:
        fields["termination_reason"] = str(frame.live.verdict.reason)
    original(event, *args, **fields)
