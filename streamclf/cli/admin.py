"""`streamclf status`, `config`, `export`, `import` and `rollback`."""

import re
import socket
import sys
from datetime import datetime
from pathlib import Path

import click
import msgspec

from streamclf.cli.options import redis_options
from streamclf.cli.status import print_snapshots, print_status
from streamclf.cli.terminal import print_table
from streamclf.client import Client, Snapshot
from streamclf.errors import InputError, StreamclfError
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import log, snapshots
from streamclf.store.link import BlockingLink

_LAST_SEQUENCE = 2**64 - 1


@click.command()
@redis_options
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--check", is_flag=True, help="Print nothing; fail unless a worker on this host is serving.")
def status(redis_url: str, model: str, as_json: bool, check: bool) -> None:
    """Show what the model has learnt, its workers and its backlog."""
    with Client(redis_url, model) as client:
        found = client.status()
    if check:
        host = socket.gethostname()
        if not any(worker.state == "serving" and worker.name.startswith(f"{host}:") for worker in found.workers):
            raise StreamclfError(f"No worker on {host} is serving model {model!r}.")
    elif as_json:
        click.echo(msgspec.json.encode(found))
    else:
        print_status(found)


@click.command(epilog="\b\nExamples:\n  streamclf config\n  streamclf config min_confidence=0.6 capacity=100000")
@redis_options
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the settings as one JSON object.")
def config(redis_url: str, model: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Show or change the model's settings. Every worker takes a change at the same place in the training log."""
    with _connect(redis_url, model) as link:
        if changes:
            from streamclf.worker import admin

            settings: Settings | None = admin.configure(link, dict(map(_assignment, changes)))
        else:
            settings = log.settings(link)
    if settings is None:
        raise InputError(f"There is no model {model!r} yet. Start a worker, or give NAME=VALUE to make it.")
    if as_json:
        click.echo(msgspec.json.encode(settings))
        return
    values = msgspec.structs.asdict(settings).items()
    rows = [(name, str(value), "any time" if name in ADJUSTABLE else "only by retraining") for name, value in values]
    print_table(["setting", "value", "can change"], rows)


@click.command(epilog="\b\nExamples:\n  streamclf export model.sclf\n  streamclf export --examples examples.jsonl")
@redis_options
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path))
@click.option("--examples", is_flag=True, help="Write the remembered examples as JSON Lines, not the model.")
def export(redis_url: str, model: str, file: Path, examples: bool) -> None:
    """Write the model, as Classifier.load reads it, or its remembered examples. Needs no worker."""
    from streamclf.worker import admin

    with _connect(redis_url, model) as link:
        current = admin.current(link)
    if examples:
        lines = [_without_nulls(example) for example in current.examples()]
        with click.open_file(file, "wb", atomic=True) as output:
            output.write(msgspec.json.Encoder().encode_lines(lines))
    elif str(file) == "-":
        current.write(sys.stdout.buffer)
    else:
        current.save(file)
    what = f"{len(lines):,} examples" if examples else f"the model ({current.learned:,} learnt)"
    click.echo(f"Wrote {what} to {file}.", err=True)


@click.command("import", epilog="\b\nExamples:\n  streamclf import model.sclf")
@redis_options
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def import_(redis_url: str, model: str, file: Path) -> None:
    """Replace the model with one that `export` or Classifier.save wrote. What it replaces stays recoverable."""
    from streamclf.models import load
    from streamclf.worker import admin

    imported = load(file)
    with _connect(redis_url, model) as link:
        _done(f"Imported {file} ({imported.learned:,} learnt).", admin.import_model(link, imported))


@click.command(
    epilog="""\b
Examples:
  streamclf rollback --list
  streamclf rollback --to 9f3c01ab
  streamclf rollback --drop 1767261600000-0..1767265200000-41
  streamclf rollback --drop 2026-01-01T10:00..2026-01-01T11:00
"""
)
@redis_options
@click.option("--list", "show", is_flag=True, help="List the kept snapshots.")
@click.option("--to", metavar="SNAPSHOT", help="Return to a snapshot.")
@click.option("--drop", metavar="FROM..TO", help="Rebuild without these entries (ids or local times, both included).")
@click.option("--accept-gap", is_flag=True, help="Go on without entries that the log has lost.")
def rollback(redis_url: str, model: str, show: bool, to: str | None, drop: str | None, accept_gap: bool) -> None:
    """Return to a snapshot, or drop a stretch of the training log. What is replaced stays recoverable."""
    if sum(map(bool, (show, to, drop, accept_gap))) != 1:
        raise click.UsageError("Give one of --list, --to, --drop and --accept-gap.")
    with _connect(redis_url, model) as link:
        if show:
            print_snapshots(snapshots.listing(link))
            return
        from streamclf.worker import admin

        if to:
            _done(f"Returned to snapshot {to}.", admin.roll_back(link, to))
        elif drop:
            _done(f"Rebuilt the model without {drop}.", admin.drop(link, _stretch(drop)))
        else:
            admin.accept_gap(link)
            _done("Rebuilt the model from what is left. Workers can start.", None)


def _connect(url: str, model: str) -> BlockingLink:
    from streamclf.store.server import Server

    return BlockingLink(Server(url, model))


def _done(message: str, replaced: Snapshot | None) -> None:
    click.echo(message + (f" To undo: streamclf rollback --to {replaced.name}" if replaced else ""))


def _assignment(change: str) -> tuple[str, str]:
    name, equals, value = change.partition("=")
    name = name.strip().replace("-", "_")
    known = [field for field in Settings.__struct_fields__ if field not in ("algorithm", "encoder_digest")]
    if not equals or name not in known:
        raise InputError(f"{change!r} is not NAME=VALUE with a NAME among {', '.join(known)}.", "bad_setting")
    return name, value.strip()


def _without_nulls(example: msgspec.Struct) -> dict[str, object]:
    """An example with the train stream's field names."""
    fields = {name: value for name, value in msgspec.structs.asdict(example).items() if value is not None}
    return {"tokens" if name == "text" and isinstance(value, list) else name: value for name, value in fields.items()}


def _stretch(given: str) -> tuple[str, str]:
    first, dots, last = given.partition("..")
    if not dots:
        raise InputError(f"{given!r} is not FROM..TO.")
    return _entry_id(first, 0), _entry_id(last, _LAST_SEQUENCE)


def _entry_id(given: str, sequence: int) -> str:
    if re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", given):
        return given if "-" in given else f"{given}-{sequence}"
    try:
        return f"{max(0, int(1000 * datetime.fromisoformat(given).timestamp()))}-{sequence}"
    except ValueError:
        raise InputError(f"{given!r} is neither an entry id nor a time such as 2026-01-31T14:00.") from None
