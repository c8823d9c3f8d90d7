"""A file's rows to a served model, and its answers back. The command line and the dashboard share this."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from multiprocessing.pool import ThreadPool
from typing import TYPE_CHECKING, Any

from streamclf.client.blocking import Client
from streamclf.common.suggestions import by_key, nearest
from streamclf.errors import InputError, StreamclfError
from streamclf.files.batches import BatchReader
from streamclf.files.columns import Columns
from streamclf.files.examples import Examples
from streamclf.files.table import Answered, Batch, Layout, Row, counted, listing
from streamclf.results import NONE, Via, fold_label
from streamclf.settings import Settings
from streamclf.store.errors import NoWorkerError
from streamclf.store.status import Status

if TYPE_CHECKING:
    from streamclf.cascade import Cascade

_CASCADE_ROWS = 64  # From one step of the progress bar to the next.
_NO_TEXT: dict[str, Any] = {"label": "", "confidence": 0.0, "abstain": "empty"}


def layout_for(layout: Layout, status: Status) -> Layout:
    """The layout, with what the served model settles: whether rows have tags, and which fields to look for."""
    tags = layout.tags or (status.settings is not None and status.settings.method == "tags")
    return replace(layout, tags=tags, model_fields=list(status.fields))


def check_fit(examples: Examples, status: Status) -> None:
    """Refuse a file of which the model would learn some rows and reject others."""
    settings = status.settings or Settings()
    renamed = [old for old, new in status.aliases.items() if new is not None]
    examples.check_labels(settings.max_labels + len(renamed), [*status.labels, *renamed])
    retired = {fold_label(old) for old, new in status.aliases.items() if new is None}
    if used := [repr(label) for label in examples.counts if fold_label(label) in retired]:
        cure = "Relabel those rows, or remove them."
        raise InputError(f"{examples.name} has labels that were retired: {listing(used)}. {cure}", "retired_label")
    allowed = by_key((*settings.allowed_labels, *renamed, NONE))
    if settings.allowed_labels and (wrong := [label for label in examples.counts if fold_label(label) not in allowed]):
        meant = nearest(wrong[0], allowed)
        cure = f"Is {wrong[0]!r} meant to be {meant!r}?" if meant else "Correct them, or the setting."
        found = listing(list(map(repr, wrong)))
        raise InputError(f"{examples.name} has labels that allowed_labels lacks: {found}. {cure}", "bad_label")
    if examples.dimensions and status.dimensions and examples.dimensions != status.dimensions:
        sizes = f"have {examples.dimensions} values, and the model's have {status.dimensions}"
        raise InputError(f"The vectors of {examples.name} {sizes}. Use another --model.", "bad_vector")


def teach(
    client: Client,
    examples: Examples,
    outcomes: Counter[str],
    *,
    via: Via = "sample",
    source: str | None = None,
    machine: bool = False,
    shuffle: bool = False,
    wait: bool = True,
    prepare: Callable[[Batch], Batch] = lambda batch: batch,
    advance: Callable[[float], None] = lambda share: None,
) -> None:
    """Send every row, counting the statuses in `outcomes`, which so tells how far an interrupted call came.

    If the workers stop answering, the rest is `queued`. The rows that `prepare` takes out of a batch are `skipped`.
    """
    rejection: dict[str, Any] = {}
    for batch in examples.batches(shuffle=shuffle):
        messages = prepare(batch).messages(source, machine, via=via)
        try:
            answers = client.send("train", messages, wait=wait)
        except NoWorkerError:
            answers, wait = [{"status": "queued"}] * len(messages), False
        outcomes["skipped"] += len(batch.texts) - len(messages)
        outcomes.update(answer["status"] for answer in answers)
        rejection = rejection or next((answer for answer in answers if answer["status"] == "rejected"), {})
        advance(outcomes.total() / examples.rows)
    if rejection:
        count = f"{outcomes['rejected']:,} of {counted(examples.rows, 'row')}"
        raise StreamclfError(f"The model rejected {count} and learnt the rest. The first reason: {rejection['reason']}")


def answer(
    client: Client,
    columns: Columns,
    outcomes: Counter[str],
    *,
    details: bool = False,
    review: bool = True,
    cascade: "Cascade | None" = None,
    advance: Callable[[float], None] = lambda share: None,
) -> Answered:
    """The table's rows with their answers, asked for as they are consumed. `details` adds two columns.

    `outcomes` counts the rows that were `labelled`, and each reason for which others were not. With a `cascade`, that
    answers, and a column says who did.
    """
    tags = columns.layout.tags
    replies = _cascaded(cascade, columns, review, advance) if cascade else _replies(client, columns, review, advance)

    def rows() -> Iterator[tuple[Row, list[Any]]]:
        for row, reply in replies:
            if "reason" in reply:
                raise columns.table.error(row[0], reply["reason"])
            label, abstain = reply.get("labels") or [] if tags else reply["label"] or None, reply.get("abstain") or None
            outcomes[abstain or ("labelled" if label else "no_tags")] += 1
            values = [label, None if reply.get("by") == "teacher" else round(reply["confidence"], 4)]
            if cascade:
                values.append(reply.get("by"))
            if details:
                familiarity = reply.get("familiarity")
                values += [abstain, None if familiarity is None else round(familiarity, 4)]
            yield row, values

    added: dict[str, type] = {"labels": list, "confidence": float} if tags else {"label": str, "confidence": float}
    added |= {"by": str} if cascade else {}
    return Answered(added | ({"abstain": str, "familiarity": float} if details else {}), rows())


def _replies(
    client: Client, columns: Columns, review: bool, advance: Callable[[float], None]
) -> Iterator[tuple[Row, dict[str, Any]]]:
    def ask(batch: Batch) -> list[dict[str, Any]]:
        filled = [bool(text or vector) for text, vector in zip(batch.texts, batch.vectors, strict=True)]
        replies = iter(client.send("predict", list(compress(batch.messages(review=review), filled))))
        return [next(replies) if asked else _NO_TEXT for asked in filled]

    reader = BatchReader(columns)
    with ThreadPool(1) as pool:
        asked = ((rows, pool.apply_async(ask, [reader.read(rows)])) for rows in columns.table.batches())
        following = next(asked, None)
        while following:  # One batch ahead, so that the worker answers it while the one before is written.
            (rows, replies), following = following, next(asked, None)
            yield from zip(rows, replies.get(), strict=True)
            advance(columns.table.progress())


def _cascaded(
    cascade: "Cascade", columns: Columns, review: bool, advance: Callable[[float], None]
) -> Iterator[tuple[Row, dict[str, Any]]]:
    reader, before = BatchReader(columns), 0.0
    for rows in columns.table.batches():
        after, left = columns.table.progress(), iter(rows)
        for number, piece in enumerate(reader.read(rows).pieces(_CASCADE_ROWS)):
            advance(before + (after - before) * number * _CASCADE_ROWS / len(rows))
            filled = [bool(text or vector) for text, vector in zip(piece.texts, piece.vectors, strict=True)]
            texts, ids, vectors = (list(compress(each, filled)) for each in (piece.texts, piece.ids, piece.vectors))
            answers = iter(cascade.predict_many(texts, ids=ids, vectors=vectors, review=review))
            yield from ((next(left), vars(next(answers)) if asked else _NO_TEXT) for asked in filled)
        before = after
