"""A notebook player for any outcome or recorded chat, and its widgets, which the lab uses too."""

from __future__ import annotations

import importlib
import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import ModuleType
from typing import Any

from ..core.outcome import Outcome
from ..core.policy import Policy
from ..core.text import counted
from ..core.usage import Usage
from ..fleet.log_reader import Selection
from ..fleet.run_line import LoggedOutcome, outcome_of_run
from ..meter.prices import PriceList, Prices
from ..policies.counts import MaxMessages
from ..records.importers import Recording, read_chats, read_messages
from ..records.importers.chat import Chat, billed_chat
from ..records.replay import replay_chat, with_price
from ..records.savings import not_replayed
from .markup import BASE, CHAT, Content, Html, div, root, span, stylesheet
from .outcome import banner, curve, result, running_totals, verdict
from .story import Story
from .transcript import reel

Source = Outcome | Iterable[Mapping[str, Any]] | str | os.PathLike[str]

_MILLISECONDS = {"0.5×": 1600, "1×": 800, "2×": 400, "4×": 200, "8×": 100}


class Player:
    """Steps through an `Outcome`, a list of messages, or a file that `autogen-policies replay` reads.

    With `policy`, the messages are replayed under it. `chat` picks one of several chats, counting from 1, and `run_id`
    picks a run of a log by any unique start of its id. `model` and `prices` price the calls as on `replay`.
    """

    def __init__(
        self,
        source: Source,
        policy: Policy | None = None,
        *,
        chat: int | None = None,
        run_id: str | None = None,
        model: str | None = None,
        prices: Prices | None = None,
    ) -> None:
        self._deck = Deck()
        found = _opened(source, chat, run_id)
        if isinstance(found, Chat) or policy is not None:
            recorded = found if isinstance(found, Chat) else billed_chat(found.messages, found.charges)
            self.outcome, heading = _replayed(recorded, policy, model, prices)
        else:
            note = found.transcript_note if isinstance(found, LoggedOutcome) else None
            self.outcome, heading = _priced(found, model, prices), verdict(found, note and div("", note))
        self._deck.load(self.outcome, heading, result(self.outcome))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._deck.widget._repr_mimebundle_(**options), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Player {self.outcome}>"


def _opened(source: Source, number: int | None, run_id: str | None) -> Outcome | Chat:
    """A run whose ending is known, or else a chat that can only be replayed."""
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        if run_id is not None and number is not None:
            raise ValueError("chat= and run_id= each pick a chat; pass only one of them")
        if run_id is not None:
            return _logged(path, run_id)
        chat = _picked(read_chats(path), number, path)
        return _logged(path, chat.run_id) if chat.run_id else chat
    if run_id is not None:
        raise ValueError("run_id= picks one of the runs in a log; pass the log's path, or drop run_id=")
    if isinstance(source, Outcome):
        if number is not None:
            raise ValueError("chat= picks one of the chats in a file or a list; an Outcome has only one, so drop chat=")
        return source
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        cure = "pass an Outcome, a list of message dicts such as chat_history, or the path of a recorded chat"
        raise TypeError(f"source is a {type(source).__name__}; {cure}")
    return _picked(read_messages(source), number, "the list")


def _logged(path: str, run_id: str) -> Outcome:
    if not isinstance(run_id, str) or not run_id:
        raise ValueError(f"run_id is {run_id!r}; pass the start of an id as text, as `autogen-policies runs` lists it")
    outcome = outcome_of_run(Selection([path]).find(run_id))
    if outcome.run.fields.message_count and not outcome.messages:
        raise ValueError(f"the log holds no messages of this run ({outcome}); log with Guard(log_messages=True)")
    return outcome


def _picked(recording: Recording, number: int | None, what: str) -> Chat:
    count = len(recording.chats)
    if not count:
        raise ValueError(f"{what} holds no chat to play: {'; '.join(recording.problems) or 'no messages'}")
    for problem in recording.problems:
        warnings.warn(problem, stacklevel=4)
    if number is None and count == 1:
        number = 1
    if type(number) is not int or not 1 <= number <= count:
        by_id = ", or run_id= the start of an id" if recording.chats[0].run_id else ""
        raise ValueError(f"{what} holds {counted(count, 'chat')}; pass chat= a number from 1 to {count}{by_id}")
    return recording.chats[number - 1]


def _priced(outcome: Outcome, model: str | None, prices: Prices | None) -> Outcome:
    """A logged run, with a price on the calls that had none."""
    if model is None and prices is None:
        return outcome
    if not isinstance(outcome, LoggedOutcome):
        raise ValueError("an Outcome is shown with the costs that it has; pass a policy, or drop model= and prices=")
    price_list = PriceList(prices)
    charges = tuple(with_price(charge, model, price_list) for charge in outcome.charges)
    return replace(outcome, _charges=lambda: charges, usage=Usage.of(charges))


def _replayed(chat: Chat, policy: Policy | None, model: str | None, prices: Prices | None) -> tuple[Outcome, Html]:
    played = MaxMessages(None) if policy is None else policy
    outcome, notes = replay_chat(chat.messages, played, model=model, prices=prices)
    outcome = _with_summary(outcome, chat, model, PriceList(prices))
    if policy is None:
        hint = div("", "Pass a policy as well, to see where it would have stopped.")
        return outcome, banner("plain", "A recorded chat", span("pill", counted(len(chat.messages), "message")), hint)
    if later := len(chat.messages) - len(outcome.messages):
        notes.append(f"The recording goes on for {counted(later, 'more message')}")
    return outcome, verdict(outcome, (div("", f"{note}.") for note in [*notes, *not_replayed(outcome.policy)]))


def _with_summary(outcome: Outcome, chat: Chat, model: str | None, prices: PriceList) -> Outcome:
    """The calls after the last message are paid for wherever the chat stops, and no message carries them."""
    closing = [charge for charge in chat.charges or () if charge.message_index >= len(chat.messages)]
    charges = (
        *outcome.charges,
        *(with_price(c, model, prices)._replace(message_index=len(outcome.messages)) for c in closing),
    )
    return replace(outcome, _charges=lambda: charges)


def ipywidgets() -> ModuleType:
    try:
        return importlib.import_module("ipywidgets")
    except ImportError as error:
        cure = 'install the notebook extra, with pip install ".[notebook]" in a clone of autogen_policies'
        raise ImportError(f"the lab and the player need ipywidgets; {cure}") from error


def wrapping_row(children: list[Any], **layout: str) -> Any:
    return ipywidgets().Box(children, layout={"flex_flow": "row wrap", "align_items": "center", **layout})


class Deck:
    """A verdict, the buttons, and the chat as far as the scrubber has come. `load` gives it something to show."""

    def __init__(self, *above: Any) -> None:
        widgets = ipywidgets()
        self._story: Story | None = None
        self._verdict, self._screen = widgets.HTML(), widgets.HTML()
        narrow = {"width": "92px"}
        self._play = widgets.Button(description="Play", icon="play", button_style="primary", layout=narrow)
        self._next = widgets.Button(description="Next", icon="step-forward", layout=narrow)
        restart = widgets.Button(description="Restart", icon="undo", layout=narrow)
        labelled = {"description_width": "initial"}
        speed = widgets.Dropdown(
            description="Speed", options=_MILLISECONDS, label="1×", style=labelled, layout={"width": "124px"}
        )
        self._scrubber = widgets.IntSlider(description="Message", style=labelled, layout={"flex": "1 1 240px"})
        # The browser keeps time, so the kernel needs no thread. Only its ticks are used, and never its count:
        # a tick that was on its way during a rewind must not undo it.
        self._clock = widgets.Play(max=2**31 - 1, interval=speed.value, layout={"display": "none"})
        controls = wrapping_row([self._play, self._next, restart, speed, self._scrubber, self._clock], grid_gap="4px")
        styles = widgets.HTML(stylesheet(BASE, CHAT), layout={"display": "none"})
        self.widget = widgets.VBox(
            [styles, *above, self._verdict, controls, self._screen], layout={"max_width": "924px"}
        )
        self._is_playing = False
        self._play.on_click(lambda _: self._toggle())
        self._next.on_click(lambda _: self._pause_at(self._scrubber.value + 1))
        restart.on_click(lambda _: self._pause_at(0))
        widgets.dlink((speed, "value"), (self._clock, "interval"))
        self._clock.observe(lambda _: self._tick(), "value")
        # A reloaded page draws the clock anew but does not start it. Counting its views shows when that happens.
        self._clock.set_trait("_view_count", 0)
        self._clock.observe(lambda _: self._set_playing(False), "_view_count")
        self._scrubber.observe(lambda _: self._draw(), "value")

    def load(self, outcome: Outcome, *heading: Content) -> None:
        """Show `outcome` from its start, without playing."""
        story = Story(outcome)
        self._pause_at(0)
        self._story = story
        self._scrubber.max = story.last
        self._verdict.value = root(div("card", heading))
        self._draw()

    def _toggle(self) -> None:
        if not self._is_playing and self._scrubber.value == self._scrubber.max:
            self._scrubber.value = 0
        self._set_playing(not self._is_playing and self._scrubber.max > 0)

    def _set_playing(self, playing: bool) -> None:
        self._is_playing = self._clock.playing = playing
        self._play.description, self._play.icon = ("Pause", "pause") if playing else ("Play", "play")

    def _pause_at(self, index: int) -> None:
        self._set_playing(False)
        self._scrubber.value = index

    def _tick(self) -> None:
        if self._is_playing:
            self._scrubber.value += 1

    def _draw(self) -> None:
        if self._story is None:
            return
        story, index = self._story, self._scrubber.value
        self._next.disabled = index == story.last
        if index == story.last:
            self._set_playing(False)
        figures = div("figures", div("section", running_totals(story, index)), curve(story, index))
        self._screen.value = root(div("card", div("columns", reel(story, index), figures)))
