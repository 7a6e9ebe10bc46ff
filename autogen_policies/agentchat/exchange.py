"""One call of a model client, and the tickets of its attempts. A ledger may block, so it is used from threads."""

from __future__ import annotations

import asyncio
from contextlib import suppress

from ..guarding import background
from ..guarding.live_run import Halt
from ..guarding.ticket import Ticket
from ..spend.reports import Report
from ..spend.requests import ModelCall
from .session import Session


class Exchange:
    def __init__(self, session: Session) -> None:
        self.cut_short = False
        self.cut_by_us = False
        self._session = session
        self._open: set[Ticket] = set()

    async def hold(self, call: ModelCall) -> Ticket:
        holding = background.start(lambda: Ticket(self._session, call))

        def release() -> None:
            # A ticket that could not be built has released itself.
            with suppress(Halt, Exception):
                holding.result().release()

        try:
            ticket = await asyncio.wrap_future(holding)
        except asyncio.CancelledError:
            self._session.aside(release)
            raise
        self._open.add(ticket)
        return ticket

    async def settle(self, ticket: Ticket, report: Report | None) -> None:
        """With no report, the call cost nothing."""
        self._open.discard(ticket)
        self.cut_short = report is not None and report.cut_short
        self.cut_by_us = self.cut_short and ticket.limit_is_ours
        await self._session.aside(lambda: ticket.settle(report) if report else ticket.release())

    def close(self) -> None:
        """Charge whatever was begun and not seen through."""
        while self._open:
            self._session.aside(self._open.pop().forfeit)
