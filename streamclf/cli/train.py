"""`streamclf train`."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, get_args

import click

from streamclf.cli.names import note_if_new
from streamclf.cli.options import aimed, redis_options
from streamclf.cli.reading import file_options, labelled_file
from streamclf.cli.status import drift_notes, hold_notes
from streamclf.cli.terminal import note, printable, progress
from streamclf.client import NoWorkerError, transfer
from streamclf.client.known_rows import KnownRows, settled_status
from streamclf.errors import InputError, StreamclfError
from streamclf.files import Examples, Layout
from streamclf.files.table import counted, listing
from streamclf.results import Via
from streamclf.settings import Method

if TYPE_CHECKING:
    from streamclf.client import Client, Status

_WORKER_SECONDS = 3


@click.command(
    epilog="""\b
Examples:
  streamclf train tickets.xlsx
  streamclf train news.csv --text title --text body --label topic
  streamclf train tickets.csv --field subject --field body --field tier --source ana
  streamclf train posts.jsonl --method tags --model topics
  streamclf train mail/
  streamclf train fixes.csv --via correction
  streamclf train labelled-by-llm.csv --machine
"""
)
@click.argument("file")
@click.option(
    "--via",
    type=click.Choice(get_args(Via)),
    default="sample",
    help="How the rows came to be labelled. A sample, the default, is any part of the traffic.",
)
@click.option("--machine", is_flag=True, help="A machine gave these labels. They teach, and never overrule a person.")
@click.option("--source", metavar="NAME", help="Who gave these labels, so that they can be taken out together.")
@click.option("--source-column", metavar="COLUMN", help="Who gave each row's label.")
@click.option(
    "--method", type=click.Choice(get_args(Method)), help="For a new model. With tags, a row has any number of labels."
)
@click.option(
    "--shuffle/--no-shuffle", default=None, help="Send the rows in random order. By default, only a folder's."
)
@click.option("--force", is_flag=True, help="Teach every row, whatever the model has for its text already.")
@file_options(labelled=True)
@redis_options
def train(
    file: str,
    via: Via,
    machine: bool,
    source: str | None,
    method: Method | None,
    shuffle: bool | None,
    force: bool,
    layout: Layout,
    redis_url: str,
    model: str,
) -> None:
    """Teach the model the labelled rows of FILE, a folder, or - for standard input.

    The whole file is checked first. If any row is bad, none is sent. Rows that the model has already are left out.
    """
    from streamclf.client import Client

    with Client(redis_url, model) as client:
        client.ping()
        before = client.status()
        current = before.settings.method if before.settings else None
        if (
            method
            and current not in (None, method)
            and (before.learned or before.descriptions or before.backlog["train"])
        ):
            cure = f"Name a new one with --model, or retrain this one: streamclf rebuild method={method}"
            raise InputError(f"The model {model!r} has the method {current}, not {method}. {cure}")
        layout = transfer.layout_for(replace(layout, tags=method == "tags"), before)
        with labelled_file(file, layout) as examples:
            note_if_new(client)
            if method and current is None:
                client.configure(method=method)
            elif method and current != method:  # A worker made it with its own settings, and it is still empty.
                client.rebuild(method=method, switch=True)
                client.wait()
            before = _await_worker(client)
            settled = before if force else settled_status(client)
            before = settled if settled.workers else before
            transfer.check_fit(examples, before)
            known = None if force else KnownRows(client, settled)
            is_doubtful = known is not None and _check_labels(examples, known)
            shuffle = _should_shuffle(examples, shuffle)
            outcomes = _send(client, examples, known, before, via=via, machine=machine, source=source, shuffle=shuffle)
        if known is not None:
            _note_known_rows(known)
        if outcomes["kept"]:
            note(f"For {counted(outcomes['kept'], 'row')} the model kept the label that a person had given.")
        if not (sent := examples.rows - outcomes["skipped"] - outcomes["kept"]):
            click.echo("Nothing new to teach.")
            return
        after = None
        with suppress(NoWorkerError):  # All of the rows are in Redis, and a failure would invite sending them again.
            after = client.wait() if before.workers else None
        if after is None:
            click.echo(f"Queued {counted(sent, 'row')}.")
            if (status := client.status()).workers:
                note(aimed("The workers have yet to learn them. See their lag: streamclf status"))
            else:
                note(aimed("No worker is running. They will be learnt once you start one: streamclf worker"))
            if is_doubtful or not source:
                _note_way_back(before, status)
            return

    replaced = f", {outcomes['replaced']:,} of them in place of examples with the same id" * bool(outcomes["replaced"])
    rows = counted(sent, "row") + replaced
    holds = list(hold_notes(after)) if _has_held_more(before, after) else []
    click.echo(f"Sent {rows}. The model learnt those that it did not hold back." if holds else f"Learnt {rows}.")
    drifts = [drift for drift in after.drifts if drift not in before.drifts]
    for line in (_accuracy(after, examples.tags), *drift_notes(drifts), *holds):
        click.echo(printable(line))
    are_samples = via == "sample" and not machine and not holds and not outcomes["replaced"]
    if repeats := are_samples and after.age - before.age >= sent:
        note("No row counted as a new sample, as happens when a file is taught twice.")
    if is_doubtful or repeats or not source:
        _note_way_back(before, after)


def _await_worker(client: "Client") -> "Status":
    """A worker started by the line before takes a moment to show."""
    deadline = time.monotonic() + _WORKER_SECONDS
    while not (status := client.status()).workers and time.monotonic() < deadline:
        time.sleep(0.1)
    return status


def _should_shuffle(examples: Examples, asked: bool | None) -> bool:
    if asked is None and examples.grouped and examples.ordered:
        note("The rows are grouped by label, which flatters the reported accuracy. --shuffle mixes them.")
    return not examples.ordered if asked is None else asked


def _send(
    client: "Client", examples: Examples, known: KnownRows | None, before: "Status", **options: Any
) -> Counter[str]:
    """The `options` are those of `transfer.teach`."""
    outcomes: Counter[str] = Counter()
    with progress("Sending") as advance:
        try:
            if known:
                correcting = options["via"] != "sample"
                options["prepare"] = partial(known.without, correcting=correcting, machine=options["machine"])
            transfer.teach(client, examples, outcomes, wait=bool(before.workers), advance=advance, **options)
        except (StreamclfError, KeyboardInterrupt):
            if outcomes.total() < examples.rows:
                note(
                    f"Stopped after {outcomes.total():,} of {examples.rows:,} rows; one more batch may have been sent."
                )
                with suppress(StreamclfError):
                    _note_way_back(before, client.status())
            raise
    return outcomes


def _note_way_back(before: "Status", after: "Status") -> None:
    stretch = f"{int(1000 * before.time)}..{int(1000 * after.time) + 1}"
    note(aimed(f"To drop all that the model was sent meanwhile: streamclf rollback --drop {stretch}"))


def _check_labels(examples: Examples, known: KnownRows) -> bool:
    """Refuses what is most likely the wrong column, and returns whether it may be that."""
    if len(new := known.new_labels(examples)) < 2:  # A file of one new label is the usual way to add one.
        return False
    if 2 * (count := known.under_new_labels(examples)) > examples.rows:
        found = f"{examples.name} gives new labels ({listing(list(map(repr, new)))}) to {counted(count, 'text')}"
        cure = "If that is the wrong column, name the right one with --label. If it is meant, pass --force."
        raise InputError(f"{found} that the model has under others. {cure}", "bad_label")
    if all_are_new := len(known.labels) > 1 and len(new) == len(examples.counts):
        note("All of these labels are new to this model. Is the right column used? --label names it.")
    return all_are_new


def _note_known_rows(known: KnownRows) -> None:
    if count := known.sources.total():
        note(f"Left out {counted(count, 'row')} that the model has already. --force teaches them again.")
    elif not known.could_ask:
        note("No worker has answered, so the rows were compared only with the latest that were sent.")


def _accuracy(status: "Status", tags: bool) -> str:
    knows, measure = f"The model knows {counted(len(status.labels), 'label')}.", "micro F1" if tags else "accuracy"
    if len(status.labels) < 2 and not tags:
        return f"{knows} It needs two before it can answer."
    if status.holding and (status.accuracy is None or status.stale):
        return f"{knows} Its {measure} is not measured while labels are being held back."
    if status.accuracy is None and (status.traffic.changed or status.basis.echoing):
        return f"{knows} Its {measure} is unknown. {status.basis.explanation}"
    if status.accuracy is None:
        return f"{knows} Its {measure} is unknown: corrections and repeats are no fair test of it."
    if status.stale:
        since = f"it was {status.accuracy:.1%} before the last {counted(status.age, 'label')}"
        return f"{knows} Its {measure} is old: {since}, which were corrections, repeats or no fair sample."
    if status.basis.kind == "machine":
        return f"{knows} It agrees with the machine on {status.accuracy:.1%}. Its {measure} needs labels from people."
    return f"{knows} Its {measure} on its last {counted(status.samples, 'sample')} is {status.accuracy:.1%}."


def _has_held_more(before: "Status", after: "Status") -> bool:
    """The total does not tell, since held examples may also have been replaced, taught or evicted meanwhile."""
    sizes = {hold.number: hold.examples for hold in before.holds}
    return after.holding or any(hold.examples > sizes.get(hold.number, 0) for hold in after.holds)
