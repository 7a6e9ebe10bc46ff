"""The policy base class, the ways to combine policies, and checks on their settings, made before money is spent."""

from __future__ import annotations

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, ClassVar, NoReturn

from .context import Requirements, RunContext
from .errors import WiringError
from .message import Message
from .reader import Reader
from .stop import Stop
from .usage import LiveMeter

Check = Callable[[Message], Stop | None]
"""What `Policy.start` returns: it is shown each message, and fires by returning a `Stop`."""


class Policy(ABC):
    """A rule for ending a chat. It holds settings only; what it counts lives in the check that `start` returns."""

    is_success: ClassVar[bool] = False
    """Whether firing means that the work is done. Otherwise the policy is a fuse."""
    is_stateless: ClassVar[bool] = False
    """Whether one message is all it needs, so that it can be passed bare as `is_termination_msg`."""
    sees_nested_chats: ClassVar[bool] = False
    can_start_afresh: ClassVar[bool] = True
    """False for money and time, which a nudge cannot give back."""
    must_decide: ClassVar[bool] = False
    """Whether it is there to keep a call from running, which it cannot do under `&`."""

    @abstractmethod
    def start(self, run: RunContext) -> Check:
        """Return a fresh check for one run. It is called once for each message, the task included."""

    @property
    def is_hard_budget(self) -> bool:
        return False

    def at_end(self, ending: Stop, as_planned: bool) -> Stop | None:
        """What it fires with when the chat ends by itself. `as_planned` says that the team was built to end so."""
        return None

    def leaves(self) -> Iterator[Policy]:
        """The single policies that this one is made of, left to right."""
        yield self

    def watch(self) -> Policy:
        """Never stop the chat; list the first firing in `outcome.watched`."""
        return Watched(self)

    def nudge(self, text: str | None = None, times: int = 1) -> Policy:
        """Tell the team to plan anew and count afresh, `times` times, before stopping."""
        return Nudged(self, text, times)

    def answer_from(self, agent: object) -> Policy:
        """Have every success in this policy answer with the latest message with substance of `agent`, as text."""
        if not any(leaf.is_success for leaf in self.leaves()):
            raise WiringError(f"{self!r} has no success, so it gives no answer; call answer_from on one like Keyword()")
        return _answering_from(self, as_name("answer_from", agent))

    def __or__(self, other: Policy) -> Policy:
        return AnyOf((*_members(self, AnyOf), *_members(as_policy(other), AnyOf)))

    def __and__(self, other: Policy) -> Policy:
        return AllOf((*_members(self, AllOf), *_members(as_policy(other), AllOf)))

    def __bool__(self) -> NoReturn:
        raise TypeError("a policy has no truth value, and `or` or `and` would drop one; combine with | or & instead")

    def __call__(self, message: Mapping[str, Any]) -> bool:
        """Serve as a bare `is_termination_msg`."""
        if not _is_stateless(self):
            raise WiringError(f"{self!r} needs a run to keep its state; pass is_termination_msg=Guard({self!r})")
        if not isinstance(message, Mapping):
            raise TypeError(f"a policy is called with a message dict, not {type(message).__name__}")
        reader = Reader()
        reader.skip_task()
        reply = reader.read(message, 0)
        context = RunContext(self, Requirements(), LiveMeter(), lambda: 0.0, {}, live=False, decides=True)
        fired = [leaf for leaf in self.leaves() if as_stop(leaf.start(context)(reply), leaf)]
        return any(not (leaf.is_success and reply.cut_short) for leaf in fired)

    def __repr__(self) -> str:
        shown: list[str] = []
        for name, parameter in inspect.signature(type(self)).parameters.items():
            value = getattr(self, name, parameter.default)
            if value is parameter.empty:
                continue
            if parameter.kind is parameter.VAR_POSITIONAL:
                shown += map(repr, value)
            elif parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
                shown.append(_show(value))
            elif value != parameter.default:
                shown.append(f"{name}={_show(value)}")
        return f"{type(self).__name__}({', '.join(shown)})"


class Combination(Policy):
    """A policy made of others. The run unfolds it and starts each leaf by itself."""

    def start(self, run: RunContext) -> Check:
        raise TypeError(f"{self!r} is a combination; pass it to Guard(...) or replay(...), or start its leaves")


@dataclass(frozen=True, repr=False)
class AnyOf(Combination):
    """`a | b`: stops on either."""

    policies: tuple[Policy, ...]

    def leaves(self) -> Iterator[Policy]:
        return (leaf for policy in self.policies for leaf in policy.leaves())

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.policies))


@dataclass(frozen=True, repr=False)
class AllOf(Combination):
    """`a & b`: stops once both have fired at some time."""

    policies: tuple[Policy, ...]

    def __post_init__(self) -> None:
        for leaf in _deciding_leaves(self):
            if leaf.is_hard_budget:
                raise WiringError(
                    f"{leaf!r} cannot hold its cap under &, where a policy only observes; "
                    "join it with | instead, or use Budget(..., hard=False)"
                )
            if leaf.must_decide:
                raise WiringError(
                    f"{leaf!r} would let the call run under &, where a policy only observes; join it with |"
                )

    def leaves(self) -> Iterator[Policy]:
        return (leaf for policy in self.policies for leaf in policy.leaves())

    def __repr__(self) -> str:
        return " & ".join(map(_bracketed, self.policies))


@dataclass(frozen=True, repr=False)
class Watched(Combination):
    """`a.watch()`: records, and never stops."""

    policy: Policy

    def leaves(self) -> Iterator[Policy]:
        return self.policy.leaves()

    def __repr__(self) -> str:
        return f"{_bracketed(self.policy)}.watch()"


@dataclass(frozen=True, repr=False)
class Nudged(Combination):
    """`fuse.nudge()`: warns the team `times` times before it stops."""

    policy: Policy
    text: str | None = None
    times: int = 1

    def __post_init__(self) -> None:
        check_count("times", self.times, optional=False)
        if self.text is not None and not (isinstance(self.text, str) and self.text.strip()):
            raise ValueError(f"text is {self.text!r}; pass the words to tell the team, or None for the default")
        if isinstance(self.policy, Watched):
            raise WiringError(f"{self.policy!r} never fires, so it would never nudge; drop .watch()")
        for leaf in self.leaves():
            if leaf.is_success or not leaf.can_start_afresh:
                raise WiringError(f"{leaf!r} cannot count afresh after a nudge; nudge a fuse such as Loop() instead")

    def leaves(self) -> Iterator[Policy]:
        return self.policy.leaves()

    def __repr__(self) -> str:
        settings = [repr(self.text)] * (self.text is not None) + [f"times={self.times}"] * (self.times != 1)
        return f"{_bracketed(self.policy)}.nudge({', '.join(settings)})"


@dataclass(frozen=True, repr=False)
class Authored(Combination):
    """`success.answer_from(author)`, for one success."""

    policy: Policy
    author: str

    def leaves(self) -> Iterator[Policy]:
        return self.policy.leaves()

    def __repr__(self) -> str:
        return f"{self.policy!r}.answer_from({self.author!r})"


def as_policy(value: object) -> Policy:
    if isinstance(value, Policy):
        return value
    if isinstance(value, type) and issubclass(value, Policy):
        raise TypeError(f"{value.__name__} is a class; call it to make a policy: {value.__name__}(...)")
    if isinstance(value, list | tuple):
        raise TypeError(f"expected a policy, not a {type(value).__name__}; combine policies with | or &")
    cure = "wrap a function in DoneWhen(...) or StopWhen(...)" if callable(value) else "pass one such as Keyword()"
    raise TypeError(f"expected a policy, not {value!r}; {cure}")


def as_stop(found: object, policy: Policy) -> Stop | None:
    if found is None or isinstance(found, Stop):
        return found
    raise TypeError(f"the check of {policy!r} returned a {type(found).__name__}; return a Stop or None")


def _members(policy: Policy, kind: type[AnyOf] | type[AllOf]) -> tuple[Policy, ...]:
    return policy.policies if isinstance(policy, AnyOf | AllOf) and isinstance(policy, kind) else (policy,)


def _answering_from(policy: Policy, author: str) -> Policy:
    if isinstance(policy, AnyOf | AllOf):
        return replace(policy, policies=tuple(_answering_from(member, author) for member in policy.policies))
    if isinstance(policy, Watched):
        return Watched(_answering_from(policy.policy, author))
    if isinstance(policy, Authored):
        return replace(policy, author=author)
    return Authored(policy, author) if policy.is_success else policy


def _deciding_leaves(policy: Policy) -> Iterator[Policy]:
    if isinstance(policy, AnyOf | AllOf):
        for member in policy.policies:
            yield from _deciding_leaves(member)
    elif not isinstance(policy, Watched):
        yield from policy.leaves()


def _is_stateless(policy: Policy) -> bool:
    return all(map(_is_stateless, policy.policies)) if isinstance(policy, AnyOf) else policy.is_stateless


def _bracketed(policy: Policy) -> str:
    return f"({policy!r})" if isinstance(policy, AnyOf | AllOf) else repr(policy)


def _show(value: object) -> str:
    if isinstance(value, tuple) and len(value) == 1:
        return repr(value[0])
    return getattr(value, "__name__", None) or repr(value)


Names = str | Iterable[str]


def check_count(name: str, value: object, *, least: int = 1, optional: bool = True) -> None:
    # Not isinstance: True is an int, and would pass as a limit of 1.
    if not ((value is None and optional) or (type(value) is int and value >= least)):
        cure = f"an int of {least} or more" + (", or None for no limit" if optional else "")
        raise ValueError(f"{name} is {value!r}; pass {cure}")


def check_quantity(name: str, value: object) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} is {value!r}; pass a finite number above 0, or None for no limit")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise ValueError(f"{name} is {value!r}; pass True or False")


def as_name(name: str, value: object) -> str:
    """A name, given as a string or as the agent or function that bears it."""
    text = value if isinstance(value, str) else getattr(value, "name", getattr(value, "__name__", None))
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"{name} is {value!r}; pass a name, as a string that is not empty")
    return text


def as_names(name: str, value: object, *, may_be_empty: bool = False) -> tuple[str, ...]:
    """One name or several, as a tuple."""
    several = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    names = [as_name(name, item) for item in (value if several else [value])]  # type: ignore[attr-defined]
    if not names and not may_be_empty:
        raise ValueError(f"{name} is empty, so nothing could match; pass at least one name")
    return tuple(sorted(names) if isinstance(value, set | frozenset) else dict.fromkeys(names))


def store(policy: object, **settings: object) -> None:
    """Set normalised settings on a frozen policy while it is being built."""
    for name, value in settings.items():
        object.__setattr__(policy, name, value)
