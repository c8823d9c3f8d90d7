"""`streamclf demo`."""

import random
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from streamclf.cli.options import settings_options
from streamclf.cli.reading import file_options, labelled_file, should_shuffle
from streamclf.cli.terminal import percent, print_table, shorten
from streamclf.demo import DOUBTFUL, SAMPLE
from streamclf.errors import InputError, StreamclfError
from streamclf.files import Examples, Layout
from streamclf.files.table import counted
from streamclf.results import NONE
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.client import Client

Message = dict[str, Any]

_MOST_HELD_OUT = 1000
_ROUNDS = 6
_CONTENT = ("text", "tokens", "fields", "vector")


@click.command(
    epilog="""\b
Examples:
  streamclf demo
  streamclf demo tickets.xlsx --serve
"""
)
@click.argument("file", required=False)
@click.option("--serve", is_flag=True, help="Then open the dashboard, with doubtful answers to review.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="For --serve. By default, any free one.")
@file_options(labelled=True)
@settings_options
def demo(file: str | None, serve: bool, port: int, layout: Layout, settings: dict[str, Any]) -> None:
    """Watch a model learn FILE, or a built-in sample, through a real worker and a throwaway Redis."""
    from streamclf.client import Client
    from streamclf.demo.server import throwaway_redis
    from streamclf.worker import Worker

    for ending in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))  # Unwind, so that Redis is stopped too.
    if not file:
        click.echo("The sample: support tickets in English and Chinese, model-written and model-labelled.")
    layout = replace(layout, tags=settings.get("method") == "tags")
    with labelled_file(file or str(SAMPLE), layout, quiet=not file) as examples:
        examples.check_labels(Settings().changed(**settings).max_labels)
        if examples.rows < 3:
            raise InputError(f"{examples.name} has too few rows to learn some and test on the others.")
        with throwaway_redis() as server, Client(server.url) as client:
            click.echo(f"Starting a worker on {server.description}.")
            method = {"method": settings.get("method", Settings().method)}  # A worker then compiles no other.
            with Worker(server.url, settings=settings | method).running():
                tests = _learn_in_rounds(client, examples)
            click.echo("\nStopped that worker. A new one takes the model up from Redis, and answers:\n")
            with Worker(server.url, settings=method).running():
                _show_answers(client, tests)
                if serve:
                    client.predict_many(() if file else DOUBTFUL)
                    with _traffic(client, tests):
                        _serve(server.url, port)
                    return
    click.echo("\nNext: streamclf demo --serve opens the dashboard, and streamclf demo FILE reads your own data.")


def _learn_in_rounds(client: "Client", examples: Examples) -> list[Message]:
    """Teach twice as many rows each round, and test on the same held-out ones. Return those."""
    held_out = min(_MOST_HELD_OUT, max(1, examples.rows // 5))
    total = examples.rows - held_out
    batches = examples.batches(shuffle=should_shuffle(examples, None))
    messages = chain.from_iterable(batch.messages() for batch in batches)
    tests = list(islice(messages, held_out))
    click.echo(
        f"Sending {counted(total, 'row')} to the train stream, and testing on {held_out:,} more through predict.\n"
    )
    click.echo(f"{'learnt':>9}  {'right':>6}")
    sent = 0
    for goal in sorted({max(2, total >> halvings) for halvings in range(_ROUNDS)}):
        while lessons := list(islice(messages, min(10_000, goal - sent))):
            sent += len(lessons)
            for outcome in client.send("train", lessons):
                if outcome["status"] == "rejected":
                    raise InputError(outcome["reason"], outcome["code"])
        answers = _ask(client, tests, review=False)  # The queue should hold only the finished model's doubts.
        right = sum(_label(answer) == _label(test) for test, answer in zip(tests, answers, strict=True)) / held_out
        click.echo(f"{sent:>9,}  {percent(right):>6}  {'#' * round(40 * right)}")
    return tests


def _ask(client: "Client", tests: list[Message], *, review: bool) -> list[Message]:
    return client.send("predict", [{name: test.get(name) for name in _CONTENT} | {"review": review} for test in tests])


def _label(message: Message) -> str:
    """What a row or an answer says, in a form that can be compared and shown."""
    if message.get("labels") is not None:
        return ", ".join(sorted(message["labels"])) or "(none)"
    return NONE if message.get("abstain") == "out_of_scope" else message["label"] or f"({message['abstain']})"


def _show_answers(client: "Client", tests: list[Message]) -> None:
    rows = [
        (
            shorten(str(next(test[name] for name in _CONTENT if test.get(name))), 48),
            _label(answer),
            percent(answer["confidence"]),
            "right" if _label(answer) == _label(test) else f"wrong: {_label(test)}",
        )
        for test, answer in zip(tests[:8], _ask(client, tests, review=True), strict=False)
    ]
    print_table(["held-out text", "answer", ">confidence", ""], rows)


@contextmanager
def _traffic(client: "Client", tests: list[Message]) -> Iterator[None]:
    """Ask again for a few held-out rows each second, so that the dashboard has something to show."""
    done = threading.Event()

    def ask() -> None:
        with suppress(StreamclfError):
            while not done.wait(0.5):
                _ask(client, random.choices(tests, k=random.randint(1, 4)), review=False)

    (thread := threading.Thread(target=ask, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def _serve(url: str, port: int) -> None:
    import webbrowser

    from streamclf.web import serve

    def announce(link: str) -> None:
        click.echo(f"\nThe dashboard: {link}\nPress Ctrl-C to stop. Nothing is kept.")
        if sys.stdout.isatty():
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()

    serve(url, "default", port=port, on_ready=announce)
