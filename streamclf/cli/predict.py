"""`streamclf predict`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import compress
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from streamclf.cli.options import redis_options
from streamclf.cli.reading import file_options
from streamclf.cli.terminal import note, percent, print_json, print_table, printable, printable_json, progress, shorten
from streamclf.files import Columns, Layout, Table, open_table, writers
from streamclf.files.formats import SUFFIXES
from streamclf.files.table import Row, counted
from streamclf.results import Explanation, Prediction

if TYPE_CHECKING:
    from streamclf.client import Client

_ABSTENTIONS = {
    "untrained": "the model has yet to see two labels (teach it with streamclf train FILE)",
    "unknown": "the model knows nothing in the text",
    "unsure": "the confidence is below min_confidence",
    "empty": "there is no text",
}
_NO_TEXT: dict[str, Any] = {"label": "", "confidence": 0.0, "abstain": "empty"}


@click.command(
    epilog="""\b
Examples:
  streamclf predict "my card was declined" --explain
  streamclf predict inbox.xlsx -o labelled.xlsx
  streamclf predict news.csv --text title --text body > labelled.csv
  cat texts.txt | streamclf predict - --json
"""
)
@click.argument("subject", metavar="TEXT|FILE")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a file's rows here: .csv, .tsv, .jsonl, .json or .xlsx.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each row.")
@click.option("--explain", is_flag=True, help="For a text, show the deciding words and the nearest examples.")
@file_options(labelled=False)
@redis_options
def predict(
    subject: str, output: Path | None, as_json: bool, explain: bool, layout: Layout, redis_url: str, model: str
) -> None:
    """Label a TEXT, or every row of a FILE, a folder, or - for standard input.

    A file's rows are written out in order, with a label and a confidence added. The label is empty where the model
    abstains.
    """
    from streamclf.client import Client

    is_file = output is not None or _names_file(subject)
    if is_file and explain:
        raise click.UsageError("--explain takes one text, not a file.")
    with Client(redis_url, model) as client:
        if is_file:
            _predict_file(client, subject, layout, output, as_json)
            return
        prediction = client.predict(os.fsencode(subject).decode(errors="replace"), explain=explain)
    if as_json:
        print_json(msgspec.to_builtins(prediction))
    else:
        _print_prediction(prediction)


def _names_file(subject: str) -> bool:
    """A mistyped file name must be an error, and not a text to label."""
    if subject == "-" or os.path.lexists(subject):
        return True
    looks_like_name = subject.lower().endswith(SUFFIXES) and len(subject.split()) < 5
    return looks_like_name or bool(re.fullmatch(r"[.~]*/\S*|\S+/", subject))


def _predict_file(client: "Client", path: str, layout: Layout, output: Path | None, as_json: bool) -> None:
    on_screen = output is None and sys.stdout.isatty()
    outcomes: Counter[str] = Counter()
    bar = nullcontext(lambda share: None) if on_screen else progress("Predicting")
    with open_table(path, layout) as table, bar as advance:
        columns = Columns(table, layout)
        answered = _answer(client, table, columns, outcomes, advance)
        if output:
            writers.write_file(table, answered, output)
        else:
            _print_rows(table, answered, as_json or table.keyed, on_screen)

    written = f" into {output}" if output else ""
    note(f"Labelled {outcomes['labelled']:,} of {counted(outcomes.total(), 'row')}{written} ({columns}).")
    for reason in filter(outcomes.get, _ABSTENTIONS):
        note(f"No label for {counted(outcomes[reason], 'row')}: {_ABSTENTIONS[reason]}.")
    for line in table.notes:
        note(line)


def _answer(
    client: "Client", table: Table, columns: Columns, outcomes: Counter[str], advance: Callable[[float], None]
) -> Iterator[tuple[Row, str | None, float]]:
    def ask(requests: list[dict[str, Any]]) -> list[dict[str, Any]]:
        filled = [bool(request.get("text") or request.get("tokens") or request["vector"]) for request in requests]
        answers = iter(client.send("predict", list(compress(requests, filled))))
        return [next(answers) if asked else _NO_TEXT for asked in filled]

    with ThreadPool(1) as pool:
        asked = ((rows, pool.apply_async(ask, [columns.read(rows).messages()])) for rows in table.batches())
        following = next(asked, None)
        while following:  # One batch ahead, so that the worker answers it while the one before is written.
            (rows, answers), following = following, next(asked, None)
            for row, answer in zip(rows, answers.get(), strict=True):
                if "reason" in answer:
                    raise table.error(row[0], answer["reason"])
                outcomes[answer.get("abstain") or "labelled"] += 1
                yield row, answer["label"] or None, answer["confidence"]
            advance(table.progress())


def _print_rows(table: Table, answered: writers.Answered, as_json: bool, on_screen: bool) -> None:
    lines = writers.json_lines(table, answered) if as_json else writers.csv_lines(table, answered, table.separator)
    if not on_screen:
        sys.stdout.buffer.writelines(map(str.encode, lines))
        sys.stdout.buffer.flush()
        return
    for line in lines:
        click.echo(printable_json(line[:-1]) if as_json else "\t".join(map(printable, line[:-1].split("\t"))))


def _print_prediction(prediction: Prediction) -> None:
    if prediction.abstain:
        click.echo(f"No label: {_ABSTENTIONS[prediction.abstain]}.")
    if prediction.abstain in (None, "unsure"):
        print_table(["", ">"], [(label, percent(score)) for label, score in prediction.scores.items()])
    if prediction.explanation:
        _print_explanation(prediction.explanation)


def _print_explanation(explanation: Explanation) -> None:
    words = {
        "for": [f"{word.text} ({word.weight:+.2f})" for word in explanation.supporting],
        "against": [f"{word.text} ({word.weight:+.2f})" for word in explanation.opposing],
        "unknown": explanation.unknown,
    }
    if any(words.values()):
        click.echo()
        print_table(["", ""], [(heading, ", ".join(found)) for heading, found in words.items() if found])
    if explanation.neighbours:
        click.echo()
        rows = [
            (f"{near.similarity:.2f}", near.label, near.id or "-", shorten(near.text, 70))
            for near in explanation.neighbours
        ]
        print_table([">similarity", "label", "id", "nearest examples"], rows)
