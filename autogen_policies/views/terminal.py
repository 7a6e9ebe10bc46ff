"""Drawing in a terminal: lines, tables, JSON and progress.

Names, tags and messages come from users and models, so nothing printed here is read as markup or as an escape code.
"""

from __future__ import annotations

import json
import os
import sys
import time
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from .tables import Table

if TYPE_CHECKING:
    from rich.console import Console

_QUIET_SECONDS = 0.5
# Persian, Indic scripts and emoji are spelled with these; the other invisible characters can disguise a line.
_JOINERS = "\u200c\u200d"


def print_json(data: object) -> None:
    """All ASCII, so that it is inert in a terminal and survives any encoding."""
    click.echo(json.dumps(data, indent=2, allow_nan=False))


def inert(text: object) -> str:
    """`text` on one line, with control characters, and any that stdout cannot encode, spelled out as escapes."""
    line = str(text)
    if not line.isprintable():
        line = "".join(char if _is_harmless(char) else ascii(char)[1:-1] for char in line)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


def say(text: object = "", style: str = "") -> None:
    """Print one line, never wrapped. `style` is a rich style, such as "bold", and only a terminal gets it."""
    from rich.text import Text

    _console().print(Text(inert(text), style=style), soft_wrap=True)


def say_indented(text: str) -> None:
    """Print an agent's words, indented so that none of them can pass for a heading or for the mark of a stop."""
    for line in text.splitlines():
        click.echo(f"    {inert(line.expandtabs(4))}".rstrip())


def warn(text: object, *, stderr: bool = False) -> None:
    from rich.text import Text

    _console(stderr=stderr).print(Text.assemble(("Warning: ", "yellow"), inert(text)), soft_wrap=True)


def print_table(table: Table, widths: Sequence[int] | None = None) -> None:
    """Text is aligned left and figures right. Cells wrap to fit `widths`, or else the terminal, and none is cut."""
    import rich.table
    from rich.text import Text

    out = _console()
    headings, *rows = cells = [list(map(inert, row)) for row in (table.headings, *table.rows)]
    gaps = 2 * (len(headings) - 1)
    # A pipe has no width, even where colours are forced on, as Jupyter and CI services do.
    has_width = out.is_terminal and (sys.stdout.isatty() or "COLUMNS" in os.environ)
    widths = widths or _widths(list(zip(*cells, strict=True)), out.width - gaps if has_width else sys.maxsize)
    drawn = rich.table.Table(box=None, pad_edge=False, header_style="bold")
    for number, (heading, width) in enumerate(zip(headings, widths, strict=True)):
        is_text = number < table.labels or number in table.texts
        drawn.add_column(Text(heading), justify="left" if is_text else "right", overflow="fold", width=width)
    for row in rows:
        drawn.add_row(*map(Text, row))
    out.width = sum(widths) + gaps
    with out.capture() as captured:
        out.print(drawn)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()), color=out.is_terminal)


def _console(*, stderr: bool = False) -> Console:
    """A rich console that reads no markup. Pass users' text through `inert` first."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`. A bar appears on stderr, if that is a terminal, once the work proves to be long."""
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    errors = _console(stderr=True)
    if not errors.is_terminal:
        yield lambda amount: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=errors, transient=True, redirect_stdout=False)
    task = bar.add_task(inert(description), total=total)
    show_at = time.monotonic() + _QUIET_SECONDS
    with ExitStack() as stack:

        def advance(amount: float) -> None:
            bar.advance(task, amount)
            if not bar.live.is_started and time.monotonic() >= show_at:
                stack.enter_context(bar)

        yield advance


def _widths(columns: Sequence[Sequence[str]], room: int) -> list[int]:
    """Cells wrap only at spaces, so that an id or a figure stays whole. If that is not enough, none wraps."""
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in columns]
    least = [max(cell_len(word) for cell in column for word in cell.split(" ")) for column in columns]
    for _ in range(sum(widths) - room if sum(least) <= room else 0):
        widths[max(range(len(widths)), key=lambda number: widths[number] - least[number])] -= 1
    return widths


def _is_harmless(char: str) -> bool:
    return char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs"
