"""`autogen-policies pause`: stop every run on a shared budget, from any process."""

from __future__ import annotations

import click

from ..ledger.entries import WHOLE_STORE
from .stores import chosen_key, described, existing_ledger, print_pauses
from .terminal import json_option, say, warn


@click.command()
@click.argument("url")
@click.option("--key", help="The budget's key. With key_tag it is KEY:VALUE.")
@click.option("--all", "whole_store", is_flag=True, help="Every key, new ones included.")
@json_option
def pause(url: str, key: str | None, whole_store: bool, as_json: bool) -> None:
    """Stop every run on a shared budget, until `resume`.

    Each run ends before its next model call, and new runs make none. URL is the store that was given to SharedBudget.

    \b
    Example:
      autogen-policies pause sqlite:///spend.db --key support:acme
      autogen-policies pause redis://localhost:6379/0 --all
    """
    key = chosen_key(key, whole_store)
    with existing_ledger(url) as ledger:
        ledger.pause(key)
        if as_json:
            print_pauses(ledger)
        else:
            say(f"Paused {described(key)}.")
        if not any(key in (WHOLE_STORE, account.key) for account in ledger.accounts()):
            warn(f"no run has used {described(key)} yet; `autogen-policies spend` lists the keys in use", stderr=True)
