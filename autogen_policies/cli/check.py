"""`autogen-policies check`: validate a policy file."""

from __future__ import annotations

import click

from ..fleet.policy_review import notes_on, review
from ..policies.policy_data import logged_leaf, to_data
from ..policies.policy_file import load_policy
from ..views.terminal import print_json, say, warn
from . import json_option


@click.command()
@click.argument("file", type=click.Path(readable=False))
@click.option("--strict", is_flag=True, help="Exit with status 1 on a warning too.")
@json_option
def check(file: str, strict: bool, as_json: bool) -> None:
    """Validate a policy file.

    Warns when it has no success policy, or no fuse that is sure to end a run. Notes when no limit bounds a nested
    chat. Exits with status 1 if it is not valid.

    \b
    Example:
      autogen-policies check policy.toml
    """
    try:
        policy = load_policy(file)
    except (ValueError, OSError) as error:
        if as_json:
            print_json({"version": 1, "file": file, "valid": False, "error": str(error)})
        raise
    cautions, notes = review(policy), notes_on(policy)
    if as_json:
        found = {"policy": to_data(policy, logged_leaf), "warnings": [caution._asdict() for caution in cautions]}
        print_json({"version": 1, "file": file, "valid": True, **found, "notes": [note._asdict() for note in notes]})
    else:
        say(f"{file} is valid: {policy!r}")
        for caution in cautions:
            warn(caution.sentence)
        for note in notes:
            say(f"Note: {note.sentence}")
    if strict and cautions:
        raise click.exceptions.Exit(1)
