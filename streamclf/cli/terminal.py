"""Printing. Users' text passes through `printable`, so that it cannot move the cursor or pose as our output."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec

# Controls, line separators, overrides of the writing direction, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(value: object) -> str:
    """The value on one line, with whatever a terminal would obey spelt out as an escape."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def shorten(text: str, width: int) -> str:
    """The start of a text, on one line of at most `width` terminal cells."""
    from rich.text import Text

    line = Text(printable(" ".join(text[: 4 * width].split())))
    line.truncate(width, overflow="ellipsis")
    return line.plain


def percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.1%}"


def estimate(rate: float | None, interval: tuple[float, float] | None) -> str:
    return percent(rate) + (f" ({100 * interval[0]:.1f}–{100 * interval[1]:.1f})" if interval else "")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, wide scripts included. A heading that starts with `>` aligns its column right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, show_header=any(heading.lstrip(">") for heading in headings))
    for heading in headings:
        table.add_column(Text(heading.lstrip(">")), justify="right" if heading[:1] == ">" else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 10_000  # In a pipe, a row stays on one line.
    with console.capture() as captured:
        console.print(table)
    click.echo(re.sub(r" +$", "", captured.get(), flags=re.MULTILINE), nl=False)


class LogFormatter(logging.Formatter):
    """Log messages may quote users' text too."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return printable(super().formatMessage(record))


def print_json(value: object) -> None:
    """Print one line of JSON, which stays valid when escaped for the terminal."""
    click.echo(printable_json(msgspec.json.encode(value).decode()).encode())


def printable_json(line: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", line)


def note(text: str) -> None:
    """Tell the user something on standard error, so that standard output stays fit for a pipe."""
    click.echo(printable(text), err=True)


@contextmanager
def progress(activity: str) -> Iterator[Callable[[float], None]]:
    """Show a bar while standard error is a terminal. The block reports the share that is done."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(activity, total=1)
        yield lambda share: bar.update(task, completed=share)
