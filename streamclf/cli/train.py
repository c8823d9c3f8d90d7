"""`streamclf train`."""

import time
from collections import Counter
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args

import click

from streamclf.cli.options import redis_options
from streamclf.cli.reading import file_options, labelled_file
from streamclf.cli.terminal import note, progress
from streamclf.errors import InputError, StreamclfError
from streamclf.files import Examples, Layout
from streamclf.files.table import counted
from streamclf.results import Via
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.client import Client, Status

_WORKER_SECONDS = 3


@click.command(
    epilog="""\b
Examples:
  streamclf train tickets.xlsx
  streamclf train news.csv --text title --text body --label topic
  streamclf train mail/ --encoding cp1252
  streamclf train fixes.csv --via correction
"""
)
@click.argument("file")
@click.option(
    "--via",
    type=click.Choice(get_args(Via)),
    default="sample",
    help="How the rows came to be labelled. Only samples, the default, count toward the reported accuracy.",
)
@click.option("--shuffle", is_flag=True, help="Send the rows in random order.")
@file_options(labelled=True)
@redis_options
def train(file: str, via: Via, shuffle: bool, layout: Layout, redis_url: str, model: str) -> None:
    """Teach the model the labelled rows of FILE, a folder, or - for standard input.

    The whole file is checked first. If any row is bad, none is sent.
    """
    from streamclf.client import Client

    with Client(redis_url, model) as client:
        client.ping()
        with labelled_file(file, layout) as examples:
            status = _await_worker(client)
            _check_fit(examples, status)
            outcomes = _send(client, examples, via, shuffle, status)
        if not status.workers:
            click.echo(f"Queued {counted(examples.rows, 'row')}.")
            note(f"No worker is running. They will be learnt once you start one: streamclf worker{_option(client)}")
            return
        status = client.wait()

    replaced = f", {outcomes['replaced']:,} of them in place of examples with the same id" * bool(outcomes["replaced"])
    click.echo(f"Learnt {counted(outcomes['learned'] + outcomes['replaced'], 'row')}{replaced}.")
    if status.accuracy is not None:
        labels, samples = counted(len(status.labels), "label"), counted(status.samples, "sample")
        click.echo(f"The model knows {labels}. Its accuracy on its last {samples} is {status.accuracy:.1%}.")


def _option(client: "Client") -> str:
    return "" if client.model == "default" else f" --model {client.model}"


def _await_worker(client: "Client") -> "Status":
    """A worker started by the line before takes a moment to show."""
    deadline = time.monotonic() + _WORKER_SECONDS
    while not (status := client.status()).workers and time.monotonic() < deadline:
        time.sleep(0.1)
    return status


def _check_fit(examples: Examples, status: "Status") -> None:
    """Refuse a file of which the model would learn some rows and reject others."""
    examples.check_labels((status.settings or Settings()).max_labels, status.labels)
    if examples.dimensions and status.dimensions and examples.dimensions != status.dimensions:
        sizes = f"have {examples.dimensions} values, and the model's have {status.dimensions}"
        raise InputError(f"The vectors of {examples.name} {sizes}. Use another --model.", "bad_vector")


def _send(client: "Client", examples: Examples, via: Via, shuffle: bool, status: "Status") -> Counter[str]:
    outcomes: Counter[str] = Counter()
    refusal: dict[str, Any] = {}
    with progress("Sending") as advance:
        try:
            for batch in examples.batches(shuffle=shuffle):
                answers = client.send("train", batch.messages(via=via), wait=bool(status.workers))
                outcomes.update(answer["status"] for answer in answers)
                refusal = refusal or next((answer for answer in answers if answer["status"] == "rejected"), {})
                advance(outcomes.total() / examples.rows)
        except (StreamclfError, KeyboardInterrupt):
            note(f"Stopped after {outcomes.total():,} of {examples.rows:,} rows; one more batch may have been sent.")
            with suppress(StreamclfError):
                stretch = f"{int(1000 * status.time)}..{int(1000 * client.status().time) + 1}{_option(client)}"
                note(f"To drop all that the model was sent meanwhile: streamclf rollback --drop {stretch}")
            raise
    if refusal:
        count = f"{outcomes['rejected']:,} of {counted(examples.rows, 'row')}"
        raise StreamclfError(f"The model rejected {count} and learnt the rest. The first reason: {refusal['reason']}")
    return outcomes
