"""What a policy says when it fires, how a run records it, and the sentence for each built-in reason.

A log without messages holds no sentences, so one table words both a live stop and a logged one. A stop whose live
sentence quotes the chat words itself, and its row in the table says as much as the log can.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from .text import counted, dollars, shorten

_ALWAYS_QUOTING = ("pattern", "error", "text", "object")


@dataclass(frozen=True)
class Stop:
    """A policy's finding: a stable `code`, a `sentence` for people, and `details` as JSON-friendly data.

    `answer` is a success's result, where that is not the message's text. `refuses` says that the
    fault lies in the message's own calls, so that even a nudge must not let them run. `quotes` names the
    details that quote the chat, which a log leaves out; `pattern`, `error`, `text` and `object` always count as such.
    """

    code: str
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)
    answer: Any = None
    refuses: bool = False
    quotes: Collection[str] = ()

    def __post_init__(self) -> None:
        if isinstance(self.quotes, str):
            object.__setattr__(self, "quotes", (self.quotes,))
        for name in self.quotes:
            if name not in self.details:
                raise ValueError(f"quotes names {name!r}, which is not among the details {list(self.details)}")


@dataclass(frozen=True)
class Signal:
    """As a `Stop.answer`: the message gave the stop word `word`, and says `text` with the word taken out."""

    text: str
    word: str


@dataclass(frozen=True, repr=False)
class Reason:
    """Why a run stopped, and at which message. Branch on `code` and `details`; `sentence` may be reworded."""

    code: str
    index: int
    speaker: str | None
    sentence: str
    details: Mapping[str, Any] = field(default_factory=dict)
    quotes: Collection[str] = field(default=(), compare=False, repr=False)

    def to_dict(self, *, quotes: bool = True) -> dict[str, Any]:
        """With `quotes=False`, the sentence and the details that quote the chat are left out."""
        hidden = () if quotes else (*_ALWAYS_QUOTING, *self.quotes)
        return {
            "code": self.code,
            "index": self.index,
            "speaker": self.speaker,
            **({"sentence": self.sentence} if quotes else {}),
            "details": {name: value for name, value in self.details.items() if name not in hidden},
        }

    def without_quotes(self) -> str:
        """Like `str`, but worded from the details that do not quote the chat, since the sentence may."""
        details = self.to_dict(quotes=False)["details"]
        listed = ", ".join(f"{name}={value!r}" for name, value in details.items())
        told = rebuilt_sentence(self.code, details) or listed
        return f"{self.code} at message {self.index}" + (f": {shorten(told, 400)}" if told else "")

    def __repr__(self) -> str:
        return f"<Reason {self.without_quotes()}>"

    def __str__(self) -> str:
        return f"{self.code} at message {self.index}: {shorten(self.sentence, 400)}"


Details = Mapping[str, Any]

_BUDGET_EVENTS = {
    "reached": "spending reached",
    "refused": "the next model call could cross",
    "cut": "a reply was cut short to stay within",
}
_OVERRUN_CAUSES = {
    "output": "it wrote more than its output limit",
    "prompt": "it was billed for more input than the request showed",
    "price": "it charged more than its known price",
}
_TIMED = {"run": "the run", "call": "a model call", "tool": "a tool"}
_LOOP_RULES = {
    "cycle": "the same calls to {tools} were asked for {repeats} times",
    "rerun": "{tools} gave the same result {repeats} times, with nothing changed in between",
    "ticking": "{tools} was called {repeats} times in a row, and only numbers changed",
    "same_error": "{tools} failed the same way {repeats} times",
    "dead_end": "{repeats} attempts in a row drew only errors or earlier answers",
    "nothing_new": "{repeats} messages in a row added nothing",
    "blanks": "an agent sent {repeats} blank messages that drew no new work",
    "prods": "an agent sent the same message {repeats} times, and drew no new work",
    "waiting": "an agent asked {repeats} times, and got no answer",
    "winding_down": "{repeats} replies in a row only wound down",
}


def stop_for(code: str, details: Details | None = None, *, answer: Any = None, refuses: bool = False) -> Stop:
    """A built-in stop, with its sentence."""
    details = details or {}
    return Stop(code, _worded(code, details), details, answer, refuses)


def rebuilt_sentence(code: str, details: Details) -> str | None:
    """The sentence of a logged reason. None if it came from a user's own policy, which may keep any details."""
    try:
        sentence = _worded(code, details)
        others = [other for other in details.get("all_of", ()) if other != details.get("fired", code)]
        return f"{sentence}, and {' and '.join(others)} had fired too" if others else sentence
    except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, RecursionError):
        return None


def in_units(unit: str, quantity: float | Decimal) -> str:
    return dollars(quantity) if unit == "usd" else f"{quantity:,.0f} {unit.replace('_', ' ')}"


def _worded(code: str, details: Details) -> str:
    wording = _SENTENCES[code]
    return wording.format_map(details) if isinstance(wording, str) else wording(details)


def _budget(details: Details) -> str:
    unit = details["unit"]
    if details["event"] == "overrun":
        over, held = in_units(unit, details["over"]), in_units(unit, details["held"])
        why = _OVERRUN_CAUSES[details["cause"]]
        return f"{details['model']} billed {over} more than the {held} held for one call: {why}"
    return f"{_BUDGET_EVENTS[details['event']]} the limit of {in_units(unit, details['limit'])}"


def _shared_budget(details: Details) -> str:
    per = f" per {details['per']}" if details.get("per") else ""
    return _budget(details) + (f'{per} on key "{shorten(str(details["key"]))}"' if "key" in details else "")


def _loop(details: Details) -> str:
    tools = " and ".join(details.get("tools") or [details.get("tool") or "a tool"])
    return _LOOP_RULES[details["rule"]].format(tools=tools, repeats=details["repeats"])


def _max_turns(details: Details) -> str:
    return f"{' and '.join(details.get('by', ())) or 'agents'} took {counted(details['limit'], 'turn')}"


def _max_tool_calls(details: Details) -> str:
    calls = counted(details["observed"], f"{details['tool'] or 'tool'} call")
    return f"{calls} would pass the limit of {details['limit']:,}"


def _autogen_max_turns(details: Details) -> str:
    if "limit" in details:
        return f"initiate_chat reached max_turns={details['limit']}"
    return "the team reached its max_turns"


def _reply_cap(details: Details) -> str:
    return f"{details['agent']} reached its max_consecutive_auto_reply of {counted(details['limit'], 'message')}"


_SENTENCES: dict[str, str | Callable[[Details], str]] = {
    "keyword": "the stop word {word} was given",
    "json_done": "an agent sent a JSON object that matches",
    "tool_done": "{tool} returned",
    "handoff": "the turn passed to {target}",
    "spoke": "{name} replied",
    "settled": "the work was done, and the replies from message {since} on only wound down",
    "finished": "the team ended the chat as it was built to",
    "done_when": "the predicate {predicate} held",
    "stop_when": "the predicate {predicate} held",
    "max_messages": lambda details: f"the chat reached {counted(details['limit'], 'message')}",
    "max_turns": _max_turns,
    "max_tool_calls": _max_tool_calls,
    "budget": _budget,
    "shared_budget": _shared_budget,
    "timeout": lambda details: f"{_TIMED[details['scope']]} reached its limit of {details['limit']:g} s",
    "tool_loop": _loop,
    "error_loop": _loop,
    "stall": _loop,
    "tool_failed": lambda details: f"{details['tool'] or 'a tool'} failed",
    "approval_needed": "{tool} may not run without approval",
    "max_round": "the GroupChat reached max_round={limit}",
    "autogen_max_turns": _autogen_max_turns,
    "reply_cap": _reply_cap,
    "store_unavailable": "the store {store} could not be used",
    "cannot_watch": "the guard could not watch the chat as it is wired",
    "stop_requested": "{why}",
    "paused": lambda details: f'spending on key "{shorten(details["key"])}" is paused',
    "outer_run": "the run around this one stopped",
    "human_exit": "a person typed exit",
    "keyboard_interrupt": "interrupted from the keyboard",
    "cancelled": "the run was cancelled",
    "terminated": "the process was told to terminate",
    "killed": "its process died before the run ended",
    "exception": "{type} was raised",
    "no_answer": lambda details: f"{_worded(details['fired'], details)}, but no answer had been given",
    "own_predicate": "an is_termination_msg of the team's own ended the chat",
    "own_selector": "speaker selection chose no one",
    "own_limit": "the team reached its own limit on tokens or time",
    "own_condition": "the team stopped by itself",
    "replied": "the reply that was asked for was given",
    "no_edge": "no edge of the graph matched its first message",
    "no_reply": "no further reply was given",
    "direct_call": "a model call outside any chat returned",
    "end_of_messages": "no policy fired",
}
