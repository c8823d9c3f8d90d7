"""`streamclf operate`, which has a command for each row of the table of operations."""

from typing import Any

import click
import msgspec

from streamclf.cli.examples import existing
from streamclf.cli.options import redis_options
from streamclf.cli.terminal import print_json
from streamclf.messages import Update
from streamclf.messages.decoding import JSON_FIELDS, json_value
from streamclf.messages.operations import OPERATIONS, Operation

_FIELDS = {field.name: field for field in msgspec.structs.fields(Update)}


def _command(op: str, operation: Operation) -> click.Command:
    @redis_options
    def run(redis_url: str, model: str, **given: Any) -> None:
        fields = {
            name: json_value(name, value.encode()) if name in JSON_FIELDS else value
            for name, value in given.items()
            if value is not None
        }
        with existing(redis_url, model) as client:
            print_json(client.operate(op, **fields))

    options = [_option(name, required=name in operation.needs) for name in operation.fields]
    return click.command(op, help=operation.summary, short_help=operation.summary, params=options)(run)


def _option(name: str, *, required: bool) -> click.Parameter:
    flag, field = name.replace("_", "-"), _FIELDS[name]
    description = msgspec.json.schema(field.type).get("description")
    if isinstance(field.default, bool):
        return click.Option([f"--{flag}/--no-{flag}"], default=field.default, help=description)
    metavar = "JSON" if name in JSON_FIELDS else "TEXT"
    return click.Option([f"--{flag}"], metavar=metavar, required=required, help=description)


operate = click.Group(
    "operate",
    [_command(op, operation) for op, operation in OPERATIONS.items()],
    help="Do any operation of the train stream by its own name and fields, and print its outcome as JSON.",
    epilog="""\b
Examples:
  streamclf operate rename --label bills --to billing --no-merge
  streamclf operate rebuild --settings '{"method": "bayes"}'
""",
)
