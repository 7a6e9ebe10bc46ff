"""Which run the code in hand works for. Agents and clients may be shared, so nothing of a run is kept on them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from .exchange import Exchange
    from .session import Session
    from .turn import Turn


class Seat(NamedTuple):
    """A run that hears what is said here: as its own chat if `guarded`, or else as one nested in it."""

    session: Session
    guarded: bool


@dataclass(frozen=True)
class Frame:
    seats: tuple[Seat, ...]
    """Innermost first. There are several when one guard's team runs inside another's."""
    payer: str
    manages: object = None
    """The team, in its manager's frame."""
    turn: Turn | None = None
    exchange: Exchange | None = None

    @property
    def session(self) -> Session:
        return self.seats[0].session

    def seats_inside(self) -> tuple[Seat, ...]:
        """A team that is a participant speaks in the chat itself. What is begun within a turn is nested."""
        return self.seats if self.turn is None else tuple(Seat(seat.session, False) for seat in self.seats)

    def within(self, exchange: Exchange) -> Frame:
        return replace(self, exchange=exchange)


_current: ContextVar[Frame | None] = ContextVar("autogen_policies_team_frame", default=None)
current = _current.get


@contextmanager
def entered(frame: Frame) -> Iterator[None]:
    """Never yield from a generator inside this block: its consumer would see the frame."""
    token = _current.set(frame)
    try:
        yield
    finally:
        _current.reset(token)
