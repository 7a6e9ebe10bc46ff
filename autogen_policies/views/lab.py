"""The termination lab: a writer and a critic replayed through the real engine, under controls, over a player."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any, Literal, NamedTuple

from ..core.outcome import Outcome
from ..core.policy import Policy, check_count, check_flag
from ..core.text import counted
from ..policies.budget import Budget
from ..policies.counts import MaxTurns
from ..policies.keyword import Keyword
from ..records.replay import replay
from .markup import div, root, span
from .outcome import banner, policy_line
from .player import Deck, ipywidgets, wrapping_row

CUT_OFF = 40
WRITER_TOKENS, CRITIC_TOKENS = 300, 120

_TASK = "Write a product description for a folding bicycle. The critic says APPROVE once it is ready."
_DRAFTS = (
    "A bicycle that folds. It is small, light and good for cities.",
    "Folds in ten seconds, weighs 11 kg and rides like a full-size bike.",
    "From train seat to bike lane in ten seconds: 11 kg, eight gears, and it fits under your desk.",
    "Your commute, folded: ten seconds, 11 kg, eight gears.",
    "Skip the bike rack. It folds in ten seconds and comes inside with you.",
)
_FAULTS = (
    "it gives no figures",
    "it does not say who it is for",
    "the sentence runs too long",
    "it reads like a list",
    "the weight has gone missing",
)

_CAPS = (2, 4, 6, 8, 10, 12, 16, 20, 30)
_BUDGETS = (500, 1000, 1500, 2000, 2500, 3000, 4000, 5000, 6000, 8000)
_NONE = "none"
"""Stands for None in a dropdown, which takes None itself to mean that nothing is chosen."""


class Trial(NamedTuple):
    """How an experiment ended, and what it teaches. `colour` is the status whose colour the verdict takes."""

    colour: str
    title: str
    lesson: str
    outcome: Outcome

    @property
    def cost(self) -> str:
        return f"{counted(self.outcome.turns, 'message')}, {counted(self.outcome.usage.tokens, 'token')}"


@dataclass(kw_only=True, eq=False)
class Experiment:
    """One setting of the lab's controls. `approves_at` counts reviews, and None is never."""

    stop_on_approve: bool = True
    matching: Literal["signal", "substring"] = "signal"
    objections_quote: bool = True
    approves_at: int | None = 3
    message_cap: int | None = None
    token_budget: int | None = None

    def __post_init__(self) -> None:
        for name in ("stop_on_approve", "objections_quote"):
            check_flag(name, getattr(self, name))
        for name in ("approves_at", "message_cap", "token_budget"):
            check_count(name, getattr(self, name))
        if self.matching not in ("signal", "substring"):
            raise ValueError(f"matching is {self.matching!r}; pass 'signal' or 'substring'")
        if self.approves_at is not None and self.approves_at > CUT_OFF // 2:
            raise ValueError(f"approves_at is {self.approves_at}; there are {CUT_OFF // 2} reviews, and None is never")

    @property
    def policy(self) -> Policy | None:
        parts: list[Policy] = []
        if self.stop_on_approve:
            parts.append(Keyword("APPROVE", by="critic", mode=self.matching))
        if self.message_cap is not None:
            parts.append(MaxTurns(self.message_cap))
        if self.token_budget is not None:
            parts.append(Budget(tokens=self.token_budget, hard=False))
        return reduce(or_, parts) if parts else None

    def messages(self) -> list[dict[str, Any]]:
        """The whole chat, as it goes if nothing stops it."""
        chat: list[dict[str, Any]] = [{"role": "user", "name": "user", "content": _TASK}]
        for number in range(1, CUT_OFF // 2 + 1):
            chat.append(_reply("writer", f"Draft {number}: {_DRAFTS[(number - 1) % len(_DRAFTS)]}", WRITER_TOKENS))
            chat.append(_reply("critic", self._review(number), CRITIC_TOKENS))
        return chat

    def run(self) -> Trial:
        policy = self.policy
        outcome = replay(self.messages(), MaxTurns(None) if policy is None else policy)
        colour, title, lesson = self._judge(outcome)
        return Trial(colour, title, lesson + self._overshoot(outcome), outcome)

    def _overshoot(self, outcome: Outcome) -> str:
        if self.token_budget is None or outcome.usage.tokens <= self.token_budget:
            return ""
        tie = " That message also gave the stop word, and a success beats a fuse." * (outcome.status == "success")
        return f" The budget is checked after each message, so the last one went past {self.token_budget:,}.{tie}"

    def _review(self, number: int) -> str:
        if self.approves_at is not None and number >= self.approves_at:
            return "Clear, specific and short. APPROVE" if number == self.approves_at else "Still good. APPROVE"
        fault = _FAULTS[(number - 1) % len(_FAULTS)]
        return f"I cannot APPROVE this yet: {fault}." if self.objections_quote else f"Please revise it: {fault}."

    def _judge(self, outcome: Outcome) -> tuple[str, str, str]:
        stop = outcome.reason.index
        approval = None if self.approves_at is None else 2 * self.approves_at
        if outcome.status == "success" and stop == approval:
            return "success", "Approved", "The chat stopped on the critic's approval, and spent nothing after it."
        if outcome.status == "success":
            lesson = "An objection held the word APPROVE, so a rejected draft passed for done. Try signal matching."
            return "error", "Premature stop", lesson
        if approval is not None and approval <= stop:
            wasted = outcome.usage.tokens - (WRITER_TOKENS + CRITIC_TOKENS) * approval // 2
            loss = f"{counted(wasted, 'more token')} bought nothing" if wasted else "good work counts as a failure"
            lesson = f"No policy was listening for APPROVE, so {loss}."
            return "error", f"The approval at message {approval} was ignored", lesson
        if outcome.status == "fuse":
            fuse = "token budget" if outcome.reason.code == "budget" else "message cap"
            why = "the critic was never going to approve" if approval is None else f"approval was due at {approval}"
            return "fuse", "Bounded failure", f"The {fuse} ended the chat with no answer; {why}."
        lesson = f"Only the lab's cut-off at {CUT_OFF} messages ended it. Add a message cap or a token budget."
        return "error", "Runaway", lesson


def _reply(speaker: str, text: str, tokens: int) -> dict[str, Any]:
    return {"role": "user", "name": speaker, "content": text, "usage": {"completion_tokens": tokens}}


@dataclass(kw_only=True, repr=False, eq=False)
class Lab(Experiment):
    """A writer and a critic, and the controls that decide how their chat ends. The arguments preset the controls.

    `approves_at` is the review that approves, or None for never.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._controls = _controls(self)
        groups = {
            "The critic": ("approves_at", "objections_quote"),
            "Success policy": ("stop_on_approve", "matching"),
            "Fuses": ("message_cap", "token_budget"),
        }
        columns = [_group(title, [self._controls[name] for name in names]) for title, names in groups.items()]
        self._deck = Deck(wrapping_row(columns, align_items="flex-start", grid_gap="8px 24px", margin="0 0 6px 0"))
        for control in self._controls.values():
            control.observe(lambda _: self._recompute(), "value")
        self._recompute()

    @property
    def outcome(self) -> Outcome:
        """The outcome under the controls as they now stand."""
        return self._trial.outcome

    def _recompute(self) -> None:
        for name, control in self._controls.items():
            setattr(self, name, None if control.value == _NONE else control.value)
        trial = self._trial = self.run()
        self._controls["matching"].disabled = not self.stop_on_approve
        policy = span("code soft", "no policy") if self.policy is None else policy_line(trial.outcome)
        lines = div("", trial.lesson), div("", policy)
        self._deck.load(trial.outcome, banner(trial.colour, trial.title, span("pill", trial.cost), lines))

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        return {**self._deck.widget._repr_mimebundle_(**options), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return f"<Lab {self._trial.title} ({self._trial.cost})>"


def _controls(preset: Experiment) -> dict[str, Any]:
    widgets = ipywidgets()

    def checkbox(label: str, value: bool) -> Any:
        return widgets.Checkbox(value, description=label, indent=False, layout={"width": "auto"})

    def dropdown(label: str, options: dict[str, Any], value: object) -> Any:
        chosen = next(text for text, option in options.items() if option == value)
        values = {text: _NONE if option is None else option for text, option in options.items()}
        look = {"style": {"description_width": "initial"}, "layout": {"width": "auto"}}
        return widgets.Dropdown(description=label, options=values, label=chosen, **look)

    def limits(usual: tuple[int, ...], value: int | None) -> dict[str, int | None]:
        return {"none": None, **{f"{limit:,}": limit for limit in sorted({*usual, value or usual[0]})}}

    reviews = {f"review {number}": number for number in range(1, CUT_OFF // 2 + 1)}
    return {
        "approves_at": dropdown("Approves", {"never": None, **reviews}, preset.approves_at),
        "objections_quote": checkbox("Objections quote the word", preset.objections_quote),
        "stop_on_approve": checkbox("Stop on APPROVE", preset.stop_on_approve),
        "matching": dropdown("Matching", {"signal": "signal", "substring": "substring"}, preset.matching),
        "message_cap": dropdown("Message cap", limits(_CAPS, preset.message_cap), preset.message_cap),
        "token_budget": dropdown("Token budget", limits(_BUDGETS, preset.token_budget), preset.token_budget),
    }


def _group(title: str, controls: list[Any]) -> Any:
    widgets = ipywidgets()
    return widgets.VBox([widgets.HTML(root(div("strong", title))), *controls], layout={"flex": "1 1 200px"})
