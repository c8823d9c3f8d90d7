"""`streamclf export`."""

import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import msgspec

from streamclf.cli.options import connect, redis_options
from streamclf.cli.terminal import note
from streamclf.common.atomic import replacing
from streamclf.files import Table, writers
from streamclf.files.table import Answered
from streamclf.results import Example

_TABLES = (".csv", ".tsv", ".xlsx", ".parquet")


@click.command(
    epilog="""\b
Examples:
  streamclf export model.sclf
  streamclf export --examples examples.jsonl
  streamclf export --examples examples.xlsx
"""
)
@redis_options
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option(
    "--examples/--no-examples",
    default=None,
    help="Write only the remembered examples, in the format that FILE names or else as JSON Lines; or the model "
    "without them. By default it holds them.",
)
def export(redis_url: str, model: str, file: Path, examples: bool | None) -> None:
    """Write the model, as Classifier.load reads it, or its remembered examples. Needs no worker."""
    from streamclf.worker.edits import admin

    suffix = writers.suffix_of(file)
    if suffix in _TABLES and not examples:
        raise click.UsageError(f"A model is no {suffix} file. For its examples, add --examples.")
    with connect(redis_url, model) as link:
        current = admin.current(link)
    messages = list(map(_as_message, current.examples())) if examples else []
    if examples and (suffix in (*_TABLES, ".json") or file.suffix.lower() == ".gz"):
        _write_table(messages if writers.is_json(file) else _as_rows(messages), file)
    else:
        with nullcontext(sys.stdout.buffer) if str(file) == "-" else replacing(file) as output:
            if examples:
                output.write(msgspec.json.Encoder().encode_lines(messages))
            else:
                current.write(output, examples=examples is None)
    what = f"{len(messages):,} examples" if examples else f"the model ({current.learned:,} learnt)"
    note(f"Wrote {what}{' without its examples' * (examples is False)} to {file}.")


def _as_message(example: Example) -> dict[str, Any]:
    """An example with the train stream's field names. Each has the key `id`, so that `train --id id` finds it."""
    names: dict[type, dict[str, str]] = {list: {"text": "tokens", "label": "labels"}, dict: {"text": "fields"}}
    return {
        names.get(type(value), {}).get(name, name): value
        for name, value in msgspec.structs.asdict(example).items()
        if name in ("id", "label") or (value is not None and value is not False and name != "handle")
    }


def _as_rows(messages: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """All with the same columns. A named field has one of its own, which `train --field fields.NAME` reads."""
    rows = []
    for message in messages:
        fields = {f"fields.{name}": value for name, value in message.pop("fields", {}).items()}
        tags = {"labels": writers.joined_tags(list(map(str, message["labels"])))} if "labels" in message else {}
        rows.append(fields | message | tags)
    blank = dict.fromkeys(name for row in rows for name in row)
    return [blank | row for row in rows]


def _write_table(records: list[dict[str, Any]], file: Path) -> None:
    table = Table("the model's memory", [], enumerate(records, 1), lambda: 0.0, "example", keyed=True)
    table.from_spreadsheet = True  # Whoever asks for a table will most likely open it in one.
    writers.write_file(table, Answered({}, ((row, []) for rows in table.batches() for row in rows)), file)
    for line in table.notes:
        note(line)
