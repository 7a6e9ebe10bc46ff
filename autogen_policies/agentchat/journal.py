"""What a run keeps so that another can go on from it. Written as JSON, it is the `state` of a checkpoint.

AgentChat cannot begin in the middle of a turn. So a team's state is noted each time that it has chosen who speaks
next, and all that is done from then on is noted as a tree of steps: turns, their model calls and tools, and the chats
inside those. A resumed run loads that state and lets AgentChat take the same path again. A step that was finished
hands back its saved result, and the first that was not is really done.

A run keeps only references to the messages. They are written out when a checkpoint is asked for.
"""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import BaseChatMessage
from autogen_core.models import CreateResult, LLMMessage
from pydantic import Field, PlainSerializer, PlainValidator, TypeAdapter, ValidationError

from ..core.errors import WiringError

S = TypeVar("S", bound="Step")

Message = Annotated[
    Any,
    PlainSerializer(lambda message: message.dump()),
    PlainValidator(lambda dumped, info: info.context(dumped)),
]
"""Any message or event. It is read only as a type that the team has registered."""


@dataclass(eq=False)
class Heard:
    """A message as the policies were given it."""

    raw: dict[str, Any]
    is_canned: bool = False
    cut_short: bool = False
    refusal: str = ""
    """The text with which a nudge refused the calls that were open after this message."""
    was_judged: bool = True
    """False if it came after the verdict, so that the next run must judge it."""
    is_void: bool = False
    """True if it exists only because the run was stopped."""


@dataclass(eq=False)
class TeamState:
    """A team's manager, and the messages that wait for each participant."""

    manager: dict[str, Any]
    thread: list[Message]
    selector_context: list[LLMMessage]
    inboxes: dict[str, list[Message]]


@dataclass(eq=False)
class PartState:
    """One team, agent or model context. `own` is what a class of the user's saves for itself."""

    label: str
    team: TeamState | None = None
    context: list[LLMMessage] | None = None
    own: dict[str, Any] | None = None


@dataclass(eq=False)
class Step:
    """A piece of work, and the pieces that it is made of."""

    key: str = ""
    steps: list[AnyStep] = field(default_factory=list)
    said: list[Message] = field(default_factory=list)
    """The messages and events that it has added to its chat."""
    is_whole: bool = False
    is_cut: bool = False
    """Whether the run ended before all of it was done."""
    obstacle: str = ""
    """Why a checkpoint cannot resume this step. It is empty if one can."""

    def __post_init__(self) -> None:
        self.saved: list[Step] = list(self.steps)
        """The steps of an earlier run that this one has not come to yet."""

    def next_step(self, kind: type[S], key: str) -> S:
        """The step that an earlier run saved under `key`, or else a new one."""
        for step in self.saved:
            if isinstance(step, kind) and step.key == key:
                self.saved.remove(step)
                return step
        fresh: Any = kind(key)
        self.steps.append(fresh)
        return fresh  # type: ignore[no-any-return]

    def forget_steps(self) -> None:
        self.steps, self.saved = [], []

    def finish(self) -> None:
        """It will not be done again, so how it was done no longer matters."""
        self.is_whole, self.obstacle = True, ""
        self.forget_steps()

    def obstacles(self) -> Iterator[str]:
        yield from filter(None, [self.obstacle])
        for step in self.steps:
            yield from step.obstacles()


@dataclass(eq=False)
class ModelStep(Step):
    """One call of a model client."""

    kind: Literal["model"] = "model"
    reply: CreateResult | None = None


@dataclass(eq=False)
class ToolStep(Step):
    """One call of a tool, or one batch of code blocks."""

    kind: Literal["tool"] = "tool"
    has_begun: bool = False
    output: str = ""
    exit_code: int = 0


@dataclass(eq=False)
class TurnStep(Step):
    """One agent's turn. `said` ends with its reply."""

    kind: Literal["turn"] = "turn"
    was_announced: bool = False
    """Whether the policies have been told whose turn it is."""
    before: list[PartState] | None = None
    """The agent's state at the start of the turn, until the turn is whole."""
    heard: list[Heard] = field(default_factory=list)
    inner_messages: list[Message] = field(default_factory=list)

    def passed_on(self) -> list[Message]:
        return self.said[-1:]


@dataclass(eq=False)
class TeamStep(Step):
    """One run of a team. Its `steps` are the turns of the latest round, in the order in which they ended."""

    kind: Literal["team"] = "team"
    state: TeamState | None = None
    """As it was when `speakers` had been chosen. If they are None, the run goes on with `task` and a new choice."""
    speakers: list[str] | None = None
    selection: Step = field(default_factory=Step)
    """The model calls that choose the next round's speakers."""
    task: list[Message] = field(default_factory=list)
    shows_task: bool = True
    opening: list[Heard] = field(default_factory=list)
    """The task and the history before it, for the team that a run guards."""
    heard: list[Heard] = field(default_factory=list)
    deltas: list[tuple[int, int]] = field(default_factory=list)
    """The stretches of the thread that the team's own termination condition has been shown."""
    parts: list[PartState] = field(default_factory=list)
    """As they were when the run ended. A turn that is taken again puts its agent back to its own `before`."""
    tools: list[str] = field(default_factory=list)
    stop_reason: str | None = None

    def begin_round(self, speakers: list[str] | None, state: TeamState) -> None:
        """Close the latest round. Its messages may not have been delivered yet, so the inboxes are computed here."""
        assert self.state is not None
        inboxes = {name: [] if name in (self.speakers or ()) else box for name, box in self.state.inboxes.items()}
        spoken = [("", self.task), *((turn.key, turn.passed_on()) for turn in self._turns())]
        state.inboxes = {
            name: [*box, *(message for speaker, messages in spoken if speaker != name for message in messages)]
            for name, box in inboxes.items()
        }
        self.said += self.task if self.shows_task else []
        for turn in self._turns():
            self.said += turn.said
            self.heard += turn.heard
        self.state, self.speakers, self.task = state, speakers, []
        self.forget_steps()
        self.selection.forget_steps()

    def speakers_in_order(self) -> list[str]:
        """Agents that work side by side must end in the same order as they did in the saved run."""
        ended = {turn.key: place for place, turn in enumerate(self.steps)}
        return sorted(self.speakers or (), key=lambda name: ended.get(name, len(ended)))

    def finish_with(self, result: TaskResult) -> None:
        self.heard += [heard for turn in self._turns() for heard in turn.heard]
        self.said, self.stop_reason, self.state, self.parts = list(result.messages), result.stop_reason, None, []
        self.finish()

    def passed_on(self) -> list[Message]:
        return [message for message in self.said if isinstance(message, BaseChatMessage)]

    def _turns(self) -> list[TurnStep | TeamStep]:
        return [step for step in self.steps if isinstance(step, TurnStep | TeamStep)]


AnyStep = Annotated[ModelStep | ToolStep | TurnStep | TeamStep, Field(discriminator="kind")]


def key_of(name: str, *inputs: object) -> str:
    """A saved step stands in only for work that is given the same text."""
    text = "\n".join(each for each in inputs if isinstance(each, str))
    return f"{name} {zlib.crc32(text.encode(errors='replace')):08x}"


def write(root: TeamStep) -> Mapping[str, Any]:
    for obstacle in root.obstacles():
        raise WiringError(f"this run cannot be resumed: {obstacle}")
    state: Mapping[str, Any] = _schema().dump_python(root, mode="json", warnings=False)
    return state


def read(state: object, as_message: Callable[[Any], object]) -> TeamStep:
    try:
        return _schema().validate_python(state, context=as_message)
    except ValidationError as error:
        first = error.errors()[0]  # Its whole text would quote the chat.
        where = ".".join(map(str, first["loc"]))
        raise WiringError(f"this team cannot load the checkpoint's {where}; build it as before") from None


@functools.cache
def _schema() -> TypeAdapter[TeamStep]:
    return TypeAdapter(TeamStep)
