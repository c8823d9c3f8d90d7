"""`streamclf status`, `config`, `rebuild`, `import` and `rollback`."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from streamclf.cli.names import note_if_new, threshold_notes
from streamclf.cli.options import aimed, connect, redis_options
from streamclf.cli.status import print_snapshots, print_status
from streamclf.cli.terminal import note, percent, print_json, print_table, printable
from streamclf.client import Client, Snapshot
from streamclf.errors import InputError, StreamclfError
from streamclf.messages.settings import SETTABLE, differences, spelt
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import registry
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.store.keys import Pattern
from streamclf.store.training import configuration, log, snapshots

_STARTING_SECONDS = 120


@click.command()
@redis_options
@click.option("--json", "as_json", is_flag=True, help="Print everything as one JSON object.")
@click.option("--check", is_flag=True, help="Fail unless a worker on this host serves, or does once it has started.")
def status(redis_url: str, model: str, as_json: bool, check: bool) -> None:
    """Show what the model has learnt, its workers and its backlog."""
    if check:
        _check_serving(redis_url, model)
        return
    with Client(redis_url, model) as client:
        found = client.status()
    if as_json:
        print_json(found)
    else:
        print_status(found)


def _check_serving(url: str, model: str) -> None:
    """It succeeds only once a worker serves, since a deployment may then stop the old one."""
    host, deadline = socket.gethostname(), time.monotonic() + _STARTING_SECONDS
    if (states := _states_on(host, url, model)) == {"starting"}:
        note("The worker is starting. Waiting for it.")
    while states == {"starting"}:
        if time.monotonic() > deadline:
            raise StreamclfError(f"The worker on {host} is still starting. See its log.")
        time.sleep(0.25)
        states = _states_on(host, url, model)
    if not states:
        raise StreamclfError(f"No worker on {host} is serving model {model!r}.")


def _states_on(host: str, url: str, model: str) -> set[str]:
    """`model` may be a worker's pattern. One broken model among many does not make that worker unhealthy."""
    if Pattern(model).exact:
        with Client(url, model) as client:
            found = client.status()
        if found.problem:
            raise StreamclfError(found.problem)
        workers = [(worker.name, worker.state) for worker in found.workers]
    else:
        with connect(url, "default") as link:
            workers = [(each.name, each.state) for each in finish(registry.members(link)) if each.pattern == model]
    return {state for name, state in workers if name.startswith(f"{host}:")}


@click.command(
    epilog="""\b
Examples:
  streamclf config
  streamclf config precision=0.95 thresholds.spam=0.99
  streamclf config allowed_labels=billing,shipping thresholds.spam=
"""
)
@redis_options
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the settings as one JSON object.")
def config(redis_url: str, model: str, changes: tuple[str, ...], as_json: bool) -> None:
    """Show or change the model's settings. An empty VALUE restores the default.

    Every worker takes a change at the same place in the training log.
    """
    with connect(redis_url, model) as link, Client(redis_url, model) as client:
        if assignments := dict(map(_assignment, changes)):
            note_if_new(client)
            settings: Settings | None = configuration.configure(link, assignments, _completed)
            for line in threshold_notes(client.status(), settings):
                note(line)
        else:
            settings = log.settings(link)
    if settings is None:
        raise InputError(f"There is no model {model!r} yet. Start a worker, or give NAME=VALUE to make it.")
    if as_json:
        print_json(settings)
        return
    values = msgspec.structs.asdict(settings).items()
    rows = [(name, spelt(value), "any time" if name in ADJUSTABLE else "only by retraining") for name, value in values]
    print_table(["setting", "value", "can change"], rows)


@click.command(
    epilog="""\b
Examples:
  streamclf rebuild encoder=sentence-transformers/all-MiniLM-L6-v2
  streamclf rebuild encoder=sentence-transformers/all-MiniLM-L6-v2 --switch
"""
)
@redis_options
@click.argument("changes", metavar="[NAME=VALUE]...", nargs=-1)
@click.option("--switch", is_flag=True, help="Serve the new model. Without this, the two are only compared.")
@click.option("--json", "as_json", is_flag=True, help="Print the comparison as one JSON object.")
def rebuild(redis_url: str, model: str, changes: tuple[str, ...], switch: bool, as_json: bool) -> None:
    """Teach the remembered examples to a model of other settings, and compare it with the live one. Needs no worker."""
    from streamclf.worker.edits import admin

    with connect(redis_url, model) as link:
        found, replaced = admin.rebuild(link, dict(map(_assignment, changes)), switch)
    if as_json:
        print_json(msgspec.structs.asdict(found) | {"undo": replaced and replaced.name})
        return
    click.echo(f"Built a model from the {found.examples:,} remembered examples.")
    if found.samples:
        scores = f"live {percent(found.live_accuracy)}, rebuilt {percent(found.rebuilt_accuracy)}"
        click.echo(f"Accuracy on the last {found.samples:,} samples: {scores}.")
    else:
        click.echo("There are no recent samples on which to compare the two.")
    click.echo(
        f"It lacks {found.lost:,} examples that were evicted or are held back." if found.lost else "No example is lost."
    )
    if found.lost_labels:
        click.echo(printable("It loses these labels: " + ", ".join(map(str, found.lost_labels))))
    _done("Switched to it." if switch else "Nothing has changed. To serve it, add --switch.", replaced)


@click.command("import", epilog="\b\nExamples:\n  streamclf import model.sclf")
@redis_options
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--encoder", metavar="NAME", help="Where the model's encoder now lies, if it has moved.")
def import_(redis_url: str, model: str, file: Path, encoder: str | None) -> None:
    """Replace the model with one that `export` or Classifier.save wrote. What it replaces stays recoverable.

    Settings such as min_confidence stay, unless the saved model has its own.
    """
    from streamclf.models import Model
    from streamclf.worker.edits import admin

    imported = Model.load(file, encoder=encoder)
    try:
        imported.open_encoder()
    except InputError as error:
        raise InputError(f"{error} If it has moved, give its place with --encoder.", error.code) from None
    saved = imported.settings
    with Client(redis_url, model) as client:
        note_if_new(client)
    with connect(redis_url, model) as link, _noting_settings(link):
        replaced = admin.import_model(link, imported)
    for name, value in differences(saved, imported.settings).items():
        click.echo(printable(f"Kept {name}={spelt(value)}."))
    _done(f"Imported {file} ({imported.learned:,} learnt).", replaced)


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
    with connect(redis_url, model) as link:
        if show:
            print_snapshots(snapshots.listing(link))
            return
        from streamclf.worker.edits import admin

        with _noting_settings(link):
            if to:
                message, replaced = f"Returned to snapshot {to}.", admin.roll_back(link, to)
            elif drop:
                message, replaced = f"Rebuilt the model without {drop}.", admin.drop(link, drop)
            else:
                admin.accept_gap(link)
                message, replaced = "Rebuilt the model from what is left. Workers can start.", None
    _done(message, replaced)


@contextmanager
def _noting_settings(link: BlockingLink) -> Iterator[None]:
    """Say which settings the block changed."""
    before = log.settings(link)
    yield
    if before and (after := log.settings(link)):
        for name, value in differences(before, after).items():
            was = spelt(getattr(before, name))
            click.echo(printable(f"{name} is now {spelt(value) or 'empty'}; it was {was or 'empty'}."))


def _done(message: str, replaced: Snapshot | None) -> None:
    click.echo(message + (aimed(f" To undo: streamclf rollback --to {replaced.name}") if replaced else ""))


def _completed(settings: Settings) -> Settings:
    """Making the model shows now whether its settings work, and records which encoder is meant."""
    from streamclf.models import create

    return create(settings).settings


def _assignment(change: str) -> tuple[str, str]:
    key, equals, value = change.partition("=")
    name, dot, label = key.strip().partition(".")
    name = name.replace("-", "_")
    if not equals or name not in SETTABLE:
        raise InputError(f"{change!r} is not NAME=VALUE with a NAME among {', '.join(SETTABLE)}.", "bad_setting")
    return name + dot + label, value.strip()
