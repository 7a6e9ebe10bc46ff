"""The `autogen-policies` command. A subcommand is imported only when it is needed."""

from __future__ import annotations

import importlib

import click

from ..views.terminal import inert

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")

# Each command, and the module that defines it.
_COMMANDS = {
    "demo": "demo",
    "run": "run",
    "replay": "replay",
    "check": "replay",
    "report": "report",
    "runs": "logs",
    "show": "logs",
    "stop": "run",
    "suggest": "report",
    "spend": "budgets",
    "pause": "budgets",
    "resume": "budgets",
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
        """Turn bad input (ValueError, OSError) into "Error: ..." and exit status 1."""
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects.
        except click.ClickException as error:
            if error.message.isprintable():
                raise
            kind = click.UsageError if isinstance(error, click.UsageError) else click.ClickException
            raise kind(inert(error.format_message())) from error
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename and error.strerror else error
            raise click.ClickException(inert(cause)) from error
        except ValueError as error:
            raise click.ClickException(inert(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="autogen_policies", prog_name="autogen-policies")
def main() -> None:
    """See why AutoGen chats stop, and choose the policies that stop them.

    \b
    Example:
      autogen-policies demo
      autogen-policies report runs.jsonl --by prompt
    """
