"""What `spend`, `pause` and `resume` share: the store that a URL names, and the choice of what to pause."""

from __future__ import annotations

import os
from contextlib import closing

import click

from ..ledger import ledger_at
from ..ledger.address import parse_address
from ..ledger.entries import WHOLE_STORE, check_key
from ..ledger.interface import Ledger
from .terminal import print_json


def existing_ledger(url: str) -> closing[Ledger]:
    """A mistyped path must not look like a store that is idle, or that was paused."""
    address = parse_address(url)
    if address.kind == "sqlite" and not os.path.exists(address.location):
        raise ValueError(f"{address.location} does not exist; a SharedBudget creates it at its first model call")
    return closing(ledger_at(address))


def chosen_key(key: str | None, whole_store: bool) -> str:
    if whole_store == (key is not None):
        raise click.UsageError("pass either --key KEY or --all")
    return WHOLE_STORE if key is None else check_key("--key", key)


def pauses_as_data(pauses: set[str]) -> dict[str, object]:
    return {"all": WHOLE_STORE in pauses, "keys": sorted(pauses - {WHOLE_STORE})}


def print_pauses(ledger: Ledger) -> None:
    print_json({"store": ledger.address.shown, "paused": pauses_as_data(ledger.pauses())})


def described(key: str) -> str:
    return "the whole store" if key == WHOLE_STORE else f'key "{key}"'
