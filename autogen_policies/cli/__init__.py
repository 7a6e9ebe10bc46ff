"""The `autogen-policies` command. A subcommand is imported only when it is needed."""

from __future__ import annotations

import importlib

import click

from .terminal import one_line_errors

# Each command, and the module that defines it.
_COMMANDS = {
    "demo": "demo",
    "run": "run",
    "replay": "replay",
    "check": "check",
    "report": "report",
    "runs": "runs",
    "show": "show",
    "suggest": "suggest",
    "spend": "spend",
    "pause": "pause",
    "resume": "resume",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        with one_line_errors():
            return super().invoke(ctx)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autogen_policies", prog_name="autogen-policies")
def main() -> None:
    """See why AutoGen chats stop, and choose the policies that stop them.

    \b
    Example:
      autogen-policies demo
      autogen-policies report runs.jsonl --by prompt
    """
