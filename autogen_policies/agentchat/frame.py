"""Where the code in hand stands in a team's run."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass, field
from typing import Any

from ..runtime.feed import ChatFeed
from ..runtime.frame import Frame


@dataclass(eq=False)
class RunningTeam:
    """AgentChat's side of a run: the guarded team, and its tasks that the outcome must wait for."""

    team: object
    unfinished: set[asyncio.Future[Any]] = field(default_factory=set)

    def wait_for(self, future: asyncio.Future[Any]) -> None:
        self.unfinished.add(future)
        future.add_done_callback(self.unfinished.discard)


@dataclass(kw_only=True, slots=True, eq=False)
class TeamFrame(Frame):
    """A place in a team's chat. `manages` is the team, in its manager's frame."""

    running: RunningTeam
    feed: ChatFeed
    manages: object = None

    def feed_inside(self) -> ChatFeed:
        """For a team or an agent that begins here. As a participant, it speaks in this same chat."""
        return self.feed
