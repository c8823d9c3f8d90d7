"""`streamclf predict`."""

import os
import re
import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from streamclf.cli.names import refuse_unknown
from streamclf.cli.options import aimed, redis_options
from streamclf.cli.reading import file_options
from streamclf.cli.teacher import chat_teacher, llm_options
from streamclf.cli.terminal import note, percent, print_json, print_table, printable, printable_json, progress, shorten
from streamclf.client import transfer
from streamclf.errors import StreamclfError
from streamclf.files import Columns, Layout, Table, open_table, writers
from streamclf.files.formats import SUFFIXES
from streamclf.files.table import Answered, counted
from streamclf.results import Evidence, Explanation, Prediction

if TYPE_CHECKING:
    from streamclf.cascade import Cascade
    from streamclf.client import Client

_REASONS = {
    "untrained": "the model has yet to learn enough labels (teach it with `streamclf train FILE`)",
    "unknown": "the model knows nothing in the text",
    "unsure": "the confidence is below what the model's settings ask for",
    "out_of_scope": "the text fits none of the labels",
    "no_tags": "no tag applies",
    "empty": "there is no text",
}


@click.command(
    epilog="""\b
Examples:
  streamclf predict "my card was declined" --explain
  streamclf predict "charged twice" --field tier=gold
  streamclf predict inbox.xlsx -o labelled.xlsx
  streamclf predict news.csv --text title --text body > labelled.csv
  streamclf predict inbox.xlsx -o labelled.xlsx --llm-url http://localhost:11434/v1 --llm llama3.2
  cat texts.txt | streamclf predict - --json
"""
)
@click.argument("subject", metavar="TEXT|FILE")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write a file's rows here: .csv, .tsv, .jsonl, .json, .xlsx or .parquet.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON, a line for each row.")
@click.option("--explain", is_flag=True, help="For a text, show the deciding words and the nearest examples.")
@click.option("--details", is_flag=True, help="Add the columns abstain and familiarity, which JSON always has.")
@click.option("--review/--no-review", default=True, help="Whether doubtful texts may join the review queue.")
@click.option("--id", metavar="COLUMN", help="Your own id of each row, by which its true label can be given later.")
@llm_options
@file_options(labelled=False)
@redis_options
def predict(
    subject: str,
    output: Path | None,
    as_json: bool,
    explain: bool,
    details: bool,
    review: bool,
    llm_url: str | None,
    llm: str | None,
    llm_timeout: float,
    at_once: int,
    layout: Layout,
    redis_url: str,
    model: str,
) -> None:
    """Label a TEXT, or every row of a FILE, a folder, or - for standard input.

    A file's rows are written out in order, with a label and a confidence added. The label is empty where the model
    abstains. Beside a TEXT, --field takes NAME=VALUE, and --id the id itself.

    With --llm-url and --llm, a language model labels what the model is unsure of, and the model learns from it.
    """
    from streamclf.cascade import Cascade
    from streamclf.client import Client

    is_file = output is not None or _names_file(subject)
    if is_file and explain:
        raise click.UsageError("--explain takes one text, not a file.")
    teacher = None if llm_url is llm is None else chat_teacher(llm_url, llm, llm_timeout, retries=4)
    with Client(redis_url, model) as client:
        refuse_unknown(client, unless_first=True)
        cascade = Cascade(client, teacher, at_once=at_once) if teacher else None
        if is_file:
            _predict_file(client, cascade, subject, layout, output, as_json, details, review)
        else:
            answer = (cascade or client).predict(_item(subject, layout), id=layout.id, explain=explain, review=review)
            if as_json:
                print_json(msgspec.to_builtins(answer))
            else:
                _print_prediction(answer)
    if cascade and cascade.failures:
        cure = "Run it again: the model has kept the other answers."
        raise StreamclfError(f"The language model failed for {counted(cascade.failures, 'text')}. {cure}")


def _names_file(subject: str) -> bool:
    """A mistyped file name must be an error, and not a text to label."""
    if subject == "-" or os.path.lexists(subject):
        return True
    looks_like_name = subject.lower().endswith(SUFFIXES) and len(subject.split()) < 5
    return looks_like_name or bool(re.fullmatch(r"[.~]*/\S*|\S+/", subject))


def _item(text: str, layout: Layout) -> str | dict[str, str]:
    text, *pairs = (os.fsencode(argument).decode(errors="replace") for argument in (text, *layout.field))
    if not all("=" in pair for pair in pairs):
        raise click.UsageError("Beside a text, --field takes NAME=VALUE.")
    return {"text": text, **dict(pair.split("=", 1) for pair in pairs)} if pairs else text


def _predict_file(
    client: "Client",
    cascade: "Cascade | None",
    path: str,
    layout: Layout,
    output: Path | None,
    as_json: bool,
    details: bool,
    review: bool,
) -> None:
    on_screen = output is None and sys.stdout.isatty()
    outcomes: Counter[str] = Counter()
    bar = nullcontext(lambda share: None) if on_screen else progress("Predicting")
    with open_table(path, layout) as table, bar as advance:
        if output:
            writers.check_path(output)
        client.ping()
        columns = Columns(table, transfer.layout_for(layout, client.status()))
        as_json = writers.is_json(output) if output else as_json or table.keyed
        answered = transfer.answer(
            client, columns, outcomes, details=details or as_json, review=review, cascade=cascade, advance=advance
        )
        if output:
            writers.write_file(table, answered, output)
        else:
            _print_rows(table, answered, as_json, on_screen)

    written = f" into {output}" if output else ""
    note(f"Labelled {outcomes['labelled']:,} of {counted(outcomes.total(), 'row')}{written} ({columns}).")
    for reason in filter(outcomes.get, _REASONS):
        why = "the language model gave none" if cascade and reason == "unsure" else aimed(_REASONS[reason])
        note(f"No label for {counted(outcomes[reason], 'row')}: {why}.")
    for line in table.notes:
        note(line)
    if cascade:
        saved = "" if cascade.failures else f" The model saved {cascade.saved:.0%} of the calls."
        note(f"Made {counted(cascade.calls, 'call')} to the language model.{saved}")
        if cascade.calls and not cascade.failures and outcomes["unsure"] == outcomes.total() - outcomes["empty"]:
            raise StreamclfError("The language model named no label. Check that it can answer by a JSON schema.")


def _print_rows(table: Table, answered: Answered, as_json: bool, on_screen: bool) -> None:
    lines = writers.json_lines(table, answered) if as_json else writers.csv_lines(table, answered, table.separator)
    if not on_screen:
        sys.stdout.buffer.writelines(map(str.encode, lines))
        sys.stdout.buffer.flush()
        return
    for line in lines:
        click.echo(printable_json(line[:-1]) if as_json else "\t".join(map(printable, line[:-1].split("\t"))))


def _print_prediction(prediction: Prediction) -> None:
    if prediction.abstain or prediction.labels == []:
        click.echo(f"No label: {aimed(_REASONS[prediction.abstain or 'no_tags'])}.")
    elif prediction.by == "teacher":
        click.echo(printable(f"The language model says: {prediction.label}"))
    elif prediction.labels:
        click.echo(printable(f"Tags: {_listed(prediction.labels)}"))
    if prediction.abstain not in ("untrained", "unknown"):
        print_table(["", ">"], [(label, percent(score)) for label, score in prediction.scores.items()])
        if prediction.familiarity is not None:
            click.echo(f"Familiarity: {prediction.familiarity:.0%} (a typical text has 50%, and a strange one less).")
    if prediction.explanation:
        _print_explanation(prediction.explanation)


def _listed(labels: object) -> str:
    return ", ".join(map(str, labels)) if isinstance(labels, list) else str(labels)


def _print_explanation(explanation: Explanation) -> None:
    def described(word: Evidence) -> str:
        field, tag = f"{word.field}: " if word.field else "", "" if word.label is None else f" {word.label}"
        return f"{field}{word.text} ({word.weight:+.2f}{tag})"

    words = {
        "for": list(map(described, explanation.supporting)),
        "against": list(map(described, explanation.opposing)),
        "unknown": explanation.unknown,
        "scorers": [f"{name} ({push:+.2f})" for name, push in explanation.scorers.items()],
    }
    if any(words.values()):
        click.echo()
        print_table(["", ""], [(heading, ", ".join(found)) for heading, found in words.items() if found])
    if explanation.neighbours:
        click.echo()
        rows = [
            (f"{near.similarity:.2f}", _listed(near.label), near.id or "-", shorten(near.text, 70))
            for near in explanation.neighbours
        ]
        print_table([">similarity", "label", "id", "nearest examples"], rows)
