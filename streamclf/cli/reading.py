"""The options of the commands that read a file, and reading a labelled one."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any, get_args

import click

from streamclf.cli.options import Command
from streamclf.cli.terminal import note, printable, progress
from streamclf.errors import InputError
from streamclf.files import Examples, Layout, open_table, read_examples
from streamclf.files.table import Format, counted

_COLUMNS = [
    click.option(
        "--text", metavar="COLUMN", multiple=True, help="The text: a name, or a number from 1. Repeat to join."
    ),
    click.option(
        "--field", metavar="COLUMN", multiple=True, help="A named field, such as a subject or a tier. Repeat."
    ),
    click.option(
        "--vector", metavar="COLUMN", multiple=True, help="A list of numbers. Or repeat, for one number each."
    ),
]
_LABELLED = [
    click.option("--label", metavar="COLUMN", multiple=True, help="The label. Or repeat, for columns of 0 and 1."),
    click.option("--label-all", metavar="LABEL", help="Give every row this label."),
    click.option("--none", metavar="LABEL", help="The file's label for texts that fit no other. '' for a blank."),
    click.option("--tag-separator", metavar="TEXT", help="What separates tags in a cell, if not , ; or |."),
    click.option("--id", metavar="COLUMN", help="The id: a row replaces any example that has its id. '' for none."),
    click.option("--skip-unlabelled", is_flag=True, help="Leave out rows with no label, rather than refuse the file."),
]
_FORMAT = [
    click.option("--encoding", metavar="NAME", default=Layout.encoding, help="If it is not UTF-8."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook, or the key of a JSON object, to read."),
    click.option("--format", type=click.Choice(get_args(Format)), help="The format, if it is not recognised."),
    click.option("--separator", metavar="CHARACTER", help="What separates the cells."),
    click.option("--header/--no-header", default=None, help="Whether the first row names the columns."),
    click.option("--quotes/--no-quotes", default=None, help="Whether quotes can hold separators and line breaks."),
    click.option("--quote", metavar="CHARACTER", help='The quotation mark, if it is not ".'),
]


def file_options(*, labelled: bool) -> Callable[[Command], Command]:
    """Add the options that describe a file, and pass them as `layout`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_layout(**arguments: Any) -> Any:
            given = {field.name: arguments.pop(field.name) for field in fields(Layout) if field.name in arguments}
            try:
                layout = Layout(labelled=labelled, **given)
            except InputError as error:
                raise click.UsageError(printable(error)) from None
            return command(layout=layout, **arguments)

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
