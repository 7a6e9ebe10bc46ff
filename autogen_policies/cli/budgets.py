"""`autogen-policies spend`, `pause` and `resume`: look at shared budgets, and stop their runs, from any process."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any

import click

from ..ledger import ledger_at
from ..ledger.address import parse_address
from ..ledger.entries import WHOLE_STORE, Account, Balance, Cap, Tally, check_key, keys_over
from ..ledger.interface import Ledger, StoreUnavailable, with_retries
from ..views.printout import print_spending
from ..views.terminal import print_json, progress, say, warn
from . import json_option

_Data = dict[str, Any]

_REFRESH_SECONDS = 1.0


@click.command()
@click.argument("url")
@click.option("--key", help="Show only this key and its tenants.")
@click.option("--all", "every_period", is_flag=True, help="Show past periods too.")
@click.option("--follow", is_flag=True, help="Refresh every second, until Ctrl-C.")
@json_option
def spend(url: str, key: str | None, every_period: bool, follow: bool, as_json: bool) -> None:
    """Show each shared budget's limit, spend, holds and pause.

    URL is the store that was given to SharedBudget. Nothing is written to it.

    \b
    Example:
      autogen-policies spend sqlite:///spend.db
      autogen-policies spend redis://localhost:6379/0 --key support --all --json
    """
    with _existing_ledger(url) as ledger:
        read = partial(_read, ledger, key, every_period)
        show = print_json if as_json else partial(_show, key=key)
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(read, show, redraws=not as_json)
        else:
            show(read())


@click.command()
@click.argument("url")
@click.option("--key", help="The budget's key, which covers its tenants, or KEY:VALUE for one tenant.")
@click.option("--all", "whole_store", is_flag=True, help="Every key, new ones included.")
@json_option
def pause(url: str, key: str | None, whole_store: bool, as_json: bool) -> None:
    """Stop every run on a shared budget, until `resume`.

    Each run ends before its next model call, tool or code block, and new runs start none. URL is the store that was
    given to SharedBudget.

    \b
    Example:
      autogen-policies pause sqlite:///spend.db --key support:acme
      autogen-policies pause redis://localhost:6379/0 --all
    """
    chosen = _chosen_key(key, whole_store)
    with _existing_ledger(url) as ledger:
        with_retries(partial(ledger.pause, chosen))
        covered = {account.key for account in ledger.accounts() if chosen in keys_over(account.key)}
        if as_json:
            _print_pauses(ledger)
        else:
            say(f"Paused {_described(chosen, covered)}.")
        if not covered:
            warn(
                f"no run has used {_described(chosen)} yet; `autogen-policies spend` lists the keys in use", stderr=True
            )


@click.command()
@click.argument("url")
@click.option("--key", help="The key that was paused.")
@click.option("--all", "whole_store", is_flag=True, help="Lift every pause: the whole store's, and each key's.")
@json_option
def resume(url: str, key: str | None, whole_store: bool, as_json: bool) -> None:
    """Let runs on a paused shared budget make calls again.

    Runs that the pause ended stay ended. URL is the store that was given to SharedBudget.

    \b
    Example:
      autogen-policies resume sqlite:///spend.db --key support:acme
      autogen-policies resume redis://localhost:6379/0 --all
    """
    chosen = _chosen_key(key, whole_store)
    with _existing_ledger(url) as ledger:
        paused = ledger.pauses()
        if wider := paused.intersection(keys_over(chosen)) - {chosen}:
            widest = min(wider)
            cure = "pass --all" if widest == WHOLE_STORE else "resume that key"
            raise ValueError(f"{_described(widest)} is paused, so {_described(chosen)} cannot resume alone; {cure}")
        lifted = sorted(paused if whole_store else paused & {chosen})
        for each in lifted:
            with_retries(partial(ledger.resume, each))
        if as_json:
            _print_pauses(ledger)
            return
        for each in lifted:
            say(f"Resumed {_described(each)}.")
        if not lifted:
            say("Nothing is paused." if whole_store else f'Key "{chosen}" is not paused.')
        for each in sorted(paused.difference(lifted)):
            if chosen in keys_over(each):
                say(f"Still paused: {_described(each)}, which has a pause of its own.")


def _existing_ledger(url: str) -> closing[Ledger]:
    """A mistyped path must not look like a store that is idle, or that was paused."""
    address = parse_address(url)
    if address.kind == "sqlite" and not os.path.exists(address.location):
        raise ValueError(f"{address.location} does not exist; a SharedBudget creates it at its first model call")
    return closing(ledger_at(address))


def _chosen_key(key: str | None, whole_store: bool) -> str:
    if whole_store == (key is not None):
        raise click.UsageError("pass either --key KEY or --all")
    return WHOLE_STORE if key is None else check_key("--key", key)


def _described(key: str, keys_in_use: Iterable[str] = ()) -> str:
    if key == WHOLE_STORE:
        return "the whole store"
    has_tenants = any(each != key and key in keys_over(each) for each in keys_in_use)
    return f'key "{key}"' + " and its tenants" * has_tenants


def _print_pauses(ledger: Ledger) -> None:
    print_json({"store": ledger.address.shown, "paused": _pauses_as_data(ledger.pauses())})


def _follow(read: Callable[[], _Data], show: Callable[[_Data], None], redraws: bool) -> None:
    """Show each change. A terminal is redrawn, and a pipe gets one table after another."""
    shown: _Data | str | None = None
    latest: _Data | str = read()
    while True:
        if latest != shown:
            if redraws:
                click.clear()
            if isinstance(latest, str):
                warn(f"{latest}; trying again", stderr=True)
            else:
                show(latest)
            shown = latest
        time.sleep(_REFRESH_SECONDS)
        try:
            latest = read()
        except StoreUnavailable as error:
            latest = str(error)


def _show(data: _Data, key: str | None) -> None:
    if data["budgets"]:
        print_spending(data["budgets"])
    else:
        say(f"{data['store']} has no spending" + ("." if key is None else f' on key "{key}".'))
    for each in [WHOLE_STORE] * data["paused"]["all"] + data["paused"]["keys"]:
        say(f"Paused: {_described(each, [budget['key'] for budget in data['budgets']])}.", style="bold")


def _read(ledger: Ledger, key: str | None, every_period: bool) -> _Data:
    pauses = {each for each in ledger.pauses() if key is None or each in keys_over(key) or key in keys_over(each)}
    recorded = sorted(account for account in ledger.accounts() if key is None or key in keys_over(account.key))
    latest = {Account.current(account.key, account.per): account for account in recorded}
    known = set(recorded)
    shown = sorted({*latest, *(recorded if every_period else ())})
    budgets = []
    with progress("Reading the ledger", len(shown)) as advance:
        for account in shown:
            # A period with no call yet has only the limit of the period before it.
            balance = (
                ledger.balance(account) if account in known else Balance(limit=ledger.balance(latest[account]).limit)
            )
            budgets.append(_as_data(account, balance, pauses))
            advance(1)
    return {"store": ledger.address.shown, "budgets": budgets, "paused": _pauses_as_data(pauses)}


def _as_data(account: Account, balance: Balance, pauses: set[str]) -> _Data:
    return {
        "key": account.key,
        "per": account.per,
        "period": account.period,
        "limit": _pair(balance.limit),
        "spent": _tally(balance.spent),
        "held": _tally(balance.held),
        "expired": _tally(balance.expired),
        "left": _pair(balance.left(balance.limit)),
        "waiting": balance.waiting,
        "paused": not pauses.isdisjoint(keys_over(account.key)),
    }


def _pauses_as_data(pauses: set[str]) -> dict[str, object]:
    return {"all": WHOLE_STORE in pauses, "keys": sorted(pauses - {WHOLE_STORE})}


def _pair(amount: Cap | Tally) -> _Data:
    return {"usd": None if amount.usd is None else float(amount.usd), "tokens": amount.tokens}


def _tally(tally: Tally) -> _Data:
    return {**_pair(tally), "calls": tally.calls, "unpriced_calls": tally.unpriced_calls}
