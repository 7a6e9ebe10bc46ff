"""`autogen-policies spend`: what each key of a shared budget has spent and holds."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Any, NamedTuple

import click

from ..core.text import counted
from ..ledger.entries import WHOLE_STORE, Account, Balance, Cap, Tally
from ..ledger.interface import Ledger, StoreUnavailable
from ..meter.allowance import in_units
from .stores import described, existing_ledger, pauses_as_data
from .terminal import json_option, print_json, print_table, progress, say, warn

_HEADINGS = ("key", "period (UTC)", "limit", "spent", "held", "left", "calls", "holds", "waiting")
_REFRESH_SECONDS = 1.0


class _Snapshot(NamedTuple):
    """What one look at a store found."""

    balances: list[tuple[Account, Balance]]
    pauses: set[str]


@click.command()
@click.argument("url")
@click.option("--key", help="Show this key only.")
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
    with existing_ledger(url) as ledger:
        snapshot = _read(ledger, key, every_period)
        if follow:
            with suppress(KeyboardInterrupt):
                _follow(ledger, snapshot, key, every_period, as_json)
        else:
            _show(ledger, snapshot, key, as_json)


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
        paused = pauses_as_data(pauses)
        print_json({"store": store, "budgets": [_as_data(*entry, pauses) for entry in balances], "paused": paused})
        return
    if balances:
        print_table(_HEADINGS, [row for entry in balances for row in _rows(*entry)], left=(0, 1))
        for entry in balances:
            _explain(*entry)
    else:
        say(f"{store} has no spending" + ("." if key is None else f' on key "{key}".'))
    for each in sorted(pauses):
        say(f"Paused: {described(each)}.", style="bold")


def _read(ledger: Ledger, key: str | None, every_period: bool) -> _Snapshot:
    recorded = sorted(account for account in ledger.accounts() if key in (None, account.key))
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
    return _Snapshot(balances, {each for each in ledger.pauses() if key is None or each in (key, WHOLE_STORE)})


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
        "paused": not pauses.isdisjoint((account.key, WHOLE_STORE)),
    }


def _pair(amount: Cap | Tally) -> dict[str, Any]:
    return {"usd": None if amount.usd is None else float(amount.usd), "tokens": amount.tokens}


def _tally(tally: Tally) -> dict[str, Any]:
    return {**_pair(tally), "calls": tally.calls, "unpriced_calls": tally.unpriced_calls}
