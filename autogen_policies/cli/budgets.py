"""`autogen-policies spend`, `pause` and `resume`: look at shared budgets, and stop their runs, from any process."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from typing import Any, NamedTuple

import click

from ..core.stop import in_units
from ..core.text import counted
from ..ledger import ledger_at
from ..ledger.address import parse_address
from ..ledger.entries import WHOLE_STORE, Account, Balance, Cap, Tally, check_key, keys_over
from ..ledger.interface import Ledger, StoreUnavailable, with_retries
from ..views.terminal import print_json, print_table, progress, say, warn
from . import json_option

_HEADINGS = ("key", "period (UTC)", "limit", "spent", "held", "left", "calls", "holds", "waiting")
_REFRESH_SECONDS = 1.0


class _Snapshot(NamedTuple):
    """What one look at a store found."""

    balances: list[tuple[Account, Balance]]
    pauses: set[str]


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
        snapshot = _read(ledger, key, every_period)
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(ledger, snapshot, key, every_period, as_json)
        else:
            _show(ledger, snapshot, key, as_json)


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


def _follow(ledger: Ledger, first: _Snapshot, key: str | None, every_period: bool, as_json: bool) -> None:
    """Show each change. A terminal is redrawn, and a pipe gets one table after another."""
    shown: _Snapshot | str | None = None
    latest: _Snapshot | str = first
    while True:
        if latest != shown:
            if not as_json:
                click.clear()
            if isinstance(latest, str):
                warn(f"{latest}; trying again", stderr=True)
            else:
                _show(ledger, latest, key, as_json)
            shown = latest
        time.sleep(_REFRESH_SECONDS)
        try:
            latest = _read(ledger, key, every_period)
        except StoreUnavailable as error:
            latest = str(error)


def _show(ledger: Ledger, snapshot: _Snapshot, key: str | None, as_json: bool) -> None:
    store, (balances, pauses) = ledger.address.shown, snapshot
    if as_json:
        paused = _pauses_as_data(pauses)
        print_json({"store": store, "budgets": [_as_data(*entry, pauses) for entry in balances], "paused": paused})
        return
    if balances:
        print_table(_HEADINGS, [row for entry in balances for row in _rows(*entry)], left=(0, 1))
        for entry in balances:
            _explain(*entry)
    else:
        say(f"{store} has no spending" + ("." if key is None else f' on key "{key}".'))
    for each in sorted(pauses):
        say(f"Paused: {_described(each, [account.key for account, _ in balances])}.", style="bold")


def _read(ledger: Ledger, key: str | None, every_period: bool) -> _Snapshot:
    recorded = sorted(account for account in ledger.accounts() if key is None or key in keys_over(account.key))
    latest = {Account.current(account.key, account.per): account for account in recorded}
    known = set(recorded)
    shown = sorted({*latest, *(recorded if every_period else ())})
    balances = []
    with progress("Reading the ledger", len(shown)) as advance:
        for account in shown:
            if account in known:
                balances.append((account, ledger.balance(account)))
            else:  # No call yet in this period.
                balances.append((account, Balance(limit=ledger.balance(latest[account]).limit)))
            advance(1)
    pauses = {each for each in ledger.pauses() if key is None or each in keys_over(key) or key in keys_over(each)}
    return _Snapshot(balances, pauses)


def _rows(account: Account, balance: Balance) -> list[list[object]]:
    """A row for each unit that has a limit."""
    rows: list[list[object]] = []
    for unit in [unit for unit in ("usd", "tokens") if getattr(balance.limit, unit) is not None] or ["usd"]:
        parts = (balance.limit, balance.spent, balance.held, balance.left(balance.limit))
        figures = [getattr(part, unit) for part in parts]
        amounts = ["-" if figure is None else in_units(unit, figure) for figure in figures]
        counts = [f"{count:,}" for count in (balance.spent.calls, balance.held.calls, balance.waiting)]
        rows.append([account.key, account.period, *amounts, *counts])
    return rows


def _explain(account: Account, balance: Balance) -> None:
    where, expired, unpriced = f"{account.key}, {account.period}", balance.expired, balance.spent.unpriced_calls
    if expired.calls:
        size = f"{in_units('usd', expired.usd)} and " * bool(expired.usd) + in_units("tokens", expired.tokens)
        say(f"{where}: spent includes {size} from {counted(expired.calls, 'hold')} that expired unsettled.")
    if unpriced and balance.limit.usd is not None:
        say(f"{where}: spent lacks the cost of {counted(unpriced, 'call')} with no price.")


def _as_data(account: Account, balance: Balance, pauses: set[str]) -> dict[str, Any]:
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


def _pair(amount: Cap | Tally) -> dict[str, Any]:
    return {"usd": None if amount.usd is None else float(amount.usd), "tokens": amount.tokens}


def _tally(tally: Tally) -> dict[str, Any]:
    return {**_pair(tally), "calls": tally.calls, "unpriced_calls": tally.unpriced_calls}
