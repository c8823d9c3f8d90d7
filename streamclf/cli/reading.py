"""The options of the commands that read a file, and reading a labelled one."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any, get_args

import click

from streamclf.cli.options import Command
from streamclf.cli.terminal import note, progress
from streamclf.files import Examples, Layout, open_table, read_examples
from streamclf.files.table import Format, counted


def _encoding(context: click.Context, parameter: click.Parameter, name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, ValueError):
        raise click.BadParameter(f"{name!r} is no text encoding. Try cp1252, gb18030 or utf-16.") from None
    return name


def _separator(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    value = "\t" if value in ("tab", "\\t") else value
    if value is not None and (len(value) != 1 or value in '"\r\n '):
        raise click.BadParameter("give one character other than a space or a quote, or the word tab.")
    return value


_COLUMNS = [
    click.option(
        "--text", metavar="COLUMN", multiple=True, help="The text: a name, or a number from 1. Repeat to join."
    ),
    click.option(
        "--vector", metavar="COLUMN", multiple=True, help="A list of numbers. Or repeat, for one number each."
    ),
]
_LABELLED = [
    click.option("--label", metavar="COLUMN", help="The label."),
    click.option("--id", metavar="COLUMN", help="The id: a row replaces any example that has its id. '' for none."),
    click.option("--skip-unlabelled", is_flag=True, help="Leave out rows with no label, rather than refuse the file."),
]
_FORMAT = [
    click.option("--encoding", metavar="NAME", default=Layout.encoding, callback=_encoding, help="If it is not UTF-8."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, or the key of a JSON object, to read."),
    click.option("--format", type=click.Choice(get_args(Format)), help="The format, if it is not recognised."),
    click.option("--separator", metavar="CHARACTER", callback=_separator, help="What separates the cells."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--quotes/--no-quotes", default=None, help="Whether quotes can hold separators and line breaks."),
]


def file_options(*, labelled: bool) -> Callable[[Command], Command]:
    """Add the options that describe a file, and pass them as `layout`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_layout(**arguments: Any) -> Any:
            given = {field.name: arguments.pop(field.name) for field in fields(Layout) if field.name in arguments}
            return command(layout=Layout(labelled=labelled, **given), **arguments)

        for add in reversed(_COLUMNS + _LABELLED * labelled + _FORMAT):
            add(with_layout)
        return with_layout

    return decorate


@contextmanager
def labelled_file(path: str, layout: Layout, *, quiet: bool = False) -> Iterator[Examples]:
    """Check the whole file, and say how it was understood."""
    with ExitStack() as stack:
        with progress("Reading") as advance, open_table(path, layout) as table:
            examples = stack.enter_context(read_examples(table, layout, advance))
        size = f"{counted(examples.rows, 'row')}, {counted(len(examples.counts), 'label')}"
        for line in () if quiet else (f"{examples.name}: {size} ({examples.columns}).", *examples.notes):
            note(line)
        yield examples


def should_shuffle(examples: Examples, asked: bool | None) -> bool:
    """In a file grouped by label, the row before gives each answer away."""
    if asked is None and examples.grouped:
        note("The rows are grouped by label, which would flatter the model, so they are taken in random order.")
        return True
    return bool(asked)
