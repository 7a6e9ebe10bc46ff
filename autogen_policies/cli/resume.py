"""`autogen-policies resume`: lift a pause."""

from __future__ import annotations

import click

from ..ledger.entries import WHOLE_STORE
from .stores import chosen_key, described, existing_ledger, print_pauses
from .terminal import json_option, say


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
    key = chosen_key(key, whole_store)
    with existing_ledger(url) as ledger:
        paused = ledger.pauses()
        if WHOLE_STORE in paused and not whole_store:
            raise ValueError(f"the whole store is paused, so {described(key)} cannot resume alone; pass --all")
        lifted = sorted(paused if whole_store else paused & {key})
        for each in lifted:
            ledger.resume(each)
            if not as_json:
                say(f"Resumed {described(each)}.")
        if as_json:
            print_pauses(ledger)
        elif not lifted:
            say("Nothing is paused." if whole_store else f'Key "{key}" is not paused.')
