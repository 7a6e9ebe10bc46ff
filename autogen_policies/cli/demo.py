"""`autogen-policies demo`: three GroupChats with faults that people have been billed for, without and with a guard."""

from __future__ import annotations

import contextlib
import io
import itertools
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import click

from ..classic import internals
from ..classic.guard import Guard
from ..core.policy import Policy
from ..core.text import dollars, shorten
from ..policies.budget import Budget
from ..policies.keyword import Keyword
from ..policies.loops import Loop
from ..testing import ScriptedModel, tool_call
from ..testing.script import Script
from ..views.tables import Table
from ..views.terminal import print_json, print_table, progress, say
from . import json_option

LlmConfig = Callable[[str, Script], dict[str, Any]]
"""An agent's `llm_config`, given its name and what the scripted model would say for it."""

_TASK = "Write a rollout plan."
_DRAFT = "The plan keeps each service small, measures it in production, and rolls back on the first bad signal. "


@dataclass(frozen=True)
class Scenario:
    title: str
    policy: Policy
    task: str
    build: Callable[[LlmConfig, bool], tuple[Any, Any]]
    """Gives the user's agent and the manager. The flag says that they will be guarded, and so need no predicate."""


def _agent(name: str, llm_config: dict[str, Any] | None = None, instructions: str = "") -> Any:
    from autogen import ConversableAgent

    return ConversableAgent(name, instructions, llm_config=llm_config or False, human_input_mode="NEVER")


def _manager(agents: list[Any], select: str = "round_robin", **options: Any) -> Any:
    from autogen import GroupChat, GroupChatManager

    chat = GroupChat(agents, [], max_round=30, speaker_selection_method=select)
    return GroupChatManager(chat, **{"llm_config": False, **options})


def _tool_loop(config: LlmConfig, guarded: bool) -> tuple[Any, Any]:
    def search(query: str) -> str:
        return "No results."

    user = _agent("user")
    instructions = "Use the search tool until you find a source. Then say TERMINATE."
    call = tool_call("search", query="AI safety")
    searchers = [_agent(name, config(name, call), instructions) for name in ("scout", "analyst")]
    for searcher in searchers:
        searcher.register_for_llm(description="Search the web.")(search)
    user.register_for_execution()(search)
    selector = config("selector", itertools.cycle(["scout", "analyst"]))
    return user, _manager([user, *searchers], "auto", llm_config=selector)


def _writer_and_critic(config: LlmConfig, reviews: Script, verdict: str, **options: Any) -> tuple[Any, Any]:
    drafts: Iterator[str] = (f"Draft {number}. {_DRAFT * 10}" for number in itertools.count(1))
    writer = _agent("writer", config("writer", drafts), "Write the plan, and revise it after each review.")
    critic = _agent("critic", config("critic", reviews), f"Review the plan. {verdict}")
    return _agent("user"), _manager([writer, critic], **options)


def _premature_keyword(config: LlmConfig, guarded: bool) -> tuple[Any, Any]:
    reviews = ["I cannot APPROVE this yet.", "Closer, but name an owner.", "That will do. APPROVE"]
    predicate = {} if guarded else {"is_termination_msg": lambda message: "APPROVE" in (message["content"] or "")}
    verdict = 'Until the third draft say "I cannot APPROVE this yet" and why. Then end your reply with APPROVE.'
    return _writer_and_critic(config, reviews, verdict, **predicate)


def _runaway_bill(config: LlmConfig, guarded: bool) -> tuple[Any, Any]:
    reviews = (f"Section {number} needs more detail." for number in itertools.count(1))
    return _writer_and_critic(config, reviews, "Always ask for one more change.")


SCENARIOS = (
    Scenario("A tool loop", Keyword() | Loop(), "Find a paper on AI safety.", _tool_loop),
    Scenario("A premature keyword", Keyword("APPROVE", by="critic").answer_from("writer"), _TASK, _premature_keyword),
    Scenario("A runaway bill", Keyword("APPROVE") | Budget(tokens=10_000), _TASK, _runaway_bill),
)


@dataclass(frozen=True)
class _Side:
    status: str | None
    reason: str
    messages: int
    calls: int
    tokens: int
    usd: float | None
    answer: str | None


@click.command()
@click.option("--model", help="Use this real model, at your expense. The key is read from OPENAI_API_KEY.")
@click.option("--base-url", help="The address of an OpenAI-compatible server for --model.")
@json_option
def demo(model: str | None, base_url: str | None, as_json: bool) -> None:
    """Run three faulty GroupChats, without and with a guard.

    By default the model is a scripted one on loopback, so no key or network is needed.

    \b
    Example:
      autogen-policies demo
      autogen-policies demo --model smollm2 --base-url http://localhost:8080/v1
    """
    real = _real_config(model, base_url)
    with _autogen_silenced():
        internals.autogen()  # Its error says what is installed instead.
    results = []
    for scenario in SCENARIOS:
        sides = []
        with progress(scenario.title, 2) as advance:
            for is_guarded in (False, True):
                with _autogen_silenced():
                    sides.append(_run(scenario, is_guarded, real))
                advance(1)
        bare, guarded = sides
        heading = {"title": scenario.title, "policy": repr(scenario.policy)}
        results.append({**heading, "without": asdict(bare), "with": asdict(guarded)})
        if not as_json:
            _show(scenario, bare, guarded)
    if as_json:
        print_json(results)
        return
    say(f"The model was {model}." if real else "The model was scripted; its bill is at gpt-4o's prices.", "dim")


def _real_config(model: str | None, base_url: str | None) -> dict[str, Any] | None:
    if model is None:
        if base_url is not None:
            raise click.UsageError("--base-url needs --model, the name of the model to ask for")
        return None
    key = os.environ.get("OPENAI_API_KEY")
    if not key and base_url is None:
        raise click.UsageError("--model needs a key in OPENAI_API_KEY, or the --base-url of a server that needs none")
    config = {"model": model, "api_key": key or "none", "max_tokens": 300, "base_url": base_url}
    return {"config_list": [{name: value for name, value in config.items() if value}], "cache_seed": None}


def _run(scenario: Scenario, guarded: bool, real: dict[str, Any] | None) -> _Side:
    with ScriptedModel() as scripted:
        user, manager = scenario.build((lambda name, script: real) if real else scripted.llm_config, guarded)
        # A real provider does not show its bill, so a guard that only watches reads it off the responses.
        guard = Guard(scenario.policy if guarded else scenario.policy.watch()) if guarded or real else None
        if guard:
            guard.attach(manager)
        _chat(user, manager, scenario.task)
    chat = manager.groupchat
    answer = guard.outcome.answer if guard and guard.outcome.status == "success" else None
    if guard and guarded:
        status, reason = guard.outcome.status, str(guard.outcome.reason)
    elif len(chat.messages) >= chat.max_round:
        status, reason = None, f"ran to max_round={chat.max_round}"
    else:
        status, reason = None, f'stopped on "{shorten(chat.messages[-1]["content"], 60)}"'
    if guard and real:
        usage = guard.outcome.usage
        return _Side(status, reason, len(chat.messages), usage.calls, usage.tokens, usage.usd, answer)
    bill = scripted.bill
    return _Side(status, reason, len(chat.messages), bill.calls, bill.tokens, bill.usd(), answer)


def _chat(user: Any, manager: Any, task: str) -> None:
    import openai

    try:
        user.initiate_chat(manager, message=task, silent=True)
    except (openai.APIError, TimeoutError) as error:
        raise click.ClickException(f"the model call failed: {shorten(str(error), 300)}") from error


@contextlib.contextmanager
def _autogen_silenced() -> Iterator[None]:
    """AutoGen prints each speaker and tool, and warns about packages that it does not need here."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(logging.NOTSET)


def _show(scenario: Scenario, bare: _Side, guarded: _Side) -> None:
    sides = (bare, guarded)
    rows = [
        ["Ending", bare.reason, f"{guarded.status}: {guarded.reason}"],
        *([] if guarded.answer is None else [["Answer", "", shorten(guarded.answer, 40)]]),
        ["Messages", *(str(side.messages) for side in sides)],
        ["Calls", *(str(side.calls) for side in sides)],
        ["Bill", *(f"{s.tokens:,} tokens" + ("" if s.usd is None else f", {dollars(s.usd)}") for s in sides)],
    ]
    say(f"{scenario.title}: Guard({scenario.policy!r})", "bold")
    print_table(Table(["", "Without a guard", "With it"], rows, labels=3), widths=(8, 28, 40))
    say()
