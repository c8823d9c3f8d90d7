"""Requests to predictions."""

import logging
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

from streamclf.common.batching import isolate_failures, stretches
from streamclf.common.turns import give_way
from streamclf.errors import InputError
from streamclf.messages import Chunk, Envelope, Form, Rejected, Request, Table
from streamclf.messages.outcomes import Answer
from streamclf.messages.outgoing import Outbox
from streamclf.models import Model
from streamclf.store.errors import UnavailableError
from streamclf.worker.serving.review import Reviewer
from streamclf.worker.serving.search import search
from streamclf.worker.serving.traffic import Observer

# What one batch may ask for: a score counts 1 and an explanation 100.
MAX_BATCH_WEIGHT = 1_200_000

_ROWS = 2000  # At a time, since a model gives every label's probability for each.
_TURN_CHARACTERS = 256 << 10  # Likewise, so that small requests get the model between large ones.
_turns = partial(stretches, size=_TURN_CHARACTERS, rows=_ROWS)
_SEARCH_WEIGHT = 200_000
_LIGHT_TOP = 10  # With no more scores than this, no batch is too heavy.
_DETAILS = attrgetter("top", "explain", "review", "counted", "search")


class _Batch(NamedTuple):
    """Requests that ask for the same details as the `first`."""

    first: Request
    items: list[Any]
    vectors: list[Any] | None
    ids: list[Any]
    names: list[str]

    @classmethod
    def of(cls, requests: list[Request], names: list[str]) -> "_Batch":
        items = [each.text if each.tokens is None and each.fields is None else each.item() for each in requests]
        vectors = [request.vector for request in requests]
        ids = [request.id or name for request, name in zip(requests, names, strict=True)]
        return cls(requests[0], items, vectors if any(vectors) else None, ids, names)


class Answerer:
    """`borrow` lends the model, which does not change meanwhile. It is held only to predict, so threads can overlap."""

    def __init__(self, borrow: Callable[[], AbstractContextManager[Model]], observer: Observer) -> None:
        self._borrow, self._observer, self._reviewer = borrow, observer, Reviewer()

    def answer(self, chunk: Chunk) -> Outbox:
        if isinstance(chunk, Table) and chunk.common.top <= _LIGHT_TOP:
            with suppress(Exception):  # The other way finds the request at fault.
                return self._answer_table(chunk)
        return self._answer_envelopes(list(chunk))

    def _answer_table(self, table: Table) -> Outbox:
        outbox, texts, names = Outbox(), table.columns["text"], table.names()
        ids = table.columns.get("id", names)
        answers: list[Answer] = []
        for rows in _turns(map(len, texts)):
            batch = _Batch(table.common, texts[rows], None, ids[rows], names[rows])
            answers += self._predict(batch, partial(_request_for, batch.items), outbox)
        outbox.answer(table, answers)
        outbox.count_unknown_fields(table)
        return outbox

    def _answer_envelopes(self, envelopes: list[Envelope[Request]]) -> Outbox:
        outbox, batch = Outbox(), Form.BATCH
        items: list[Any] = []  # Each request is replaced by its outcome.
        names: list[str] = []
        for envelope in envelopes:
            if envelope.form is batch:
                items += self._within_weight(envelope.items)
                names += envelope.names()
            else:
                items += envelope.items
                names.append(envelope.entry)
        for rows in _batches(items):
            if len(rows) == len(items):
                items = self._respond(items, names, outbox)
                continue
            outcomes = self._respond([items[row] for row in rows], [names[row] for row in rows], outbox)
            for row, outcome in zip(rows, outcomes, strict=True):
                items[row] = outcome
        outbox.answer(envelopes, items)
        outbox.count_unknown_fields(envelopes)
        return outbox

    def _respond(self, requests: list[Request], names: list[str], outbox: Outbox) -> list[Any]:
        """Outcomes for requests that ask for the same details. Any that fails is rejected, or it would stay pending."""

        def attempt(part: slice) -> list[Any]:
            if (wanted := requests[0].search) is None:
                return self._predict(_Batch.of(requests[part], names[part]), requests[part].__getitem__, outbox)
            return [search(self._borrow, wanted, name) for name in names[part]]

        return isolate_failures(len(requests), attempt, lambda row, error: Rejected.of(requests[row], _reason(error)))

    def _predict(self, batch: _Batch, request: Callable[[int], Request], outbox: Outbox) -> list[Answer]:
        give_way()
        first = batch.first
        with self._borrow() as model:
            predictions = model.predict_many(batch.items, vectors=batch.vectors, explain=first.explain)
            learned, tagged = model.learned, model.settings.method == "tags"
        scores: list[Any] = predictions.top(first.top)
        if {int, bool} & set(map(type, predictions.classes)):  # An imported model's. On the wire, labels are strings.
            scores = [{str(label): score for label, score in row.items()} for row in scores]
        if tagged:
            rows: list[Any] = predictions.labels
            tags: Iterable[Any] = [list(map(str, row)) for row in rows]
            labels = [row[0] if row else "" for row in tags]
        else:
            tags, labels = repeat(None), ["" if label is None else str(label) for label in predictions.labels]
        explanations = [prediction.explanation for prediction in predictions] if first.explain else repeat(None)
        confidences, familiarities = predictions.confidences, predictions.familiarities
        abstentions = predictions.abstentions
        columns = (batch.ids, batch.names, labels, confidences, scores, repeat(learned), familiarities)
        answers = list(map(Answer, *columns, abstentions, explanations, tags, predictions.audits))
        if first.review:
            self._reviewer.offer(request, answers, predictions, outbox)
        if first.counted:
            shown = batch.items if first.review else [""] * len(answers)  # The status may quote some.
            self._observer.note(model, shown, predictions, sum(familiarities) + sum(confidences))
            outbox.count("answered", len(answers))
            outbox.count("abstained", len(answers) - abstentions.count(None))
        return answers

    def _within_weight(self, items: list[Request | Rejected]) -> list[Request | Rejected]:
        asked = [
            item
            for item in items
            if isinstance(item, Request) and (item.explain or item.top > _LIGHT_TOP or item.search)
        ]
        extra = sum(100 * item.explain + (_SEARCH_WEIGHT if item.search else 0) for item in asked)
        if extra + sum(item.top for item in asked) <= MAX_BATCH_WEIGHT:
            return items
        with self._borrow() as model:
            labels = len(model.report().labels)
        if extra + sum(min(item.top, labels) for item in asked) <= MAX_BATCH_WEIGHT:
            return items
        reason = (
            f"The batch asks for over {MAX_BATCH_WEIGHT:,} scores "
            f"(an explanation counts as 100, and a search as {_SEARCH_WEIGHT:,}). Split it."
        )
        error = InputError(reason, "too_large")
        return [item if isinstance(item, Rejected) else Rejected.of(item, error) for item in items]


def _reason(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    if isinstance(error, UnavailableError):  # The request stays pending, and is answered after the outage.
        raise error
    logging.getLogger("streamclf").error("The model failed on a request.", exc_info=error)
    return InputError(f"The model failed on this request ({type(error).__name__}). See the worker's log.", "internal")


def _request_for(texts: list[str], row: int) -> Request:
    return Request(text=texts[row])


def _sizes(requests: Iterable[Request]) -> list[int]:
    return [len(each.text) if each.text and not each.fields else _size(each) for each in requests]


def _size(request: Request) -> int:
    values = [request.text, *(request.tokens or ()), *(request.fields or {}).values()]
    return sum(len(value) for value in values if isinstance(value, str))


def _batches(items: list[Any]) -> list[list[int]]:
    """The places of the requests, in groups that are predicted together."""
    if len(items) == 1 and type(items[0]) is Request:
        return [[0]]
    return [alike[part] for alike in _alike(items) for part in _turns(_sizes(map(items.__getitem__, alike)))]


def _alike(items: list[Request | Rejected]) -> list[list[int]]:
    """The places of the requests, grouped by the details that they ask for."""
    if Rejected not in map(type, items) and len(set(map(_DETAILS, items))) == 1:
        return [list(range(len(items)))]
    groups: dict[object, list[int]] = {}
    for index, item in enumerate(items):
        if isinstance(item, Request):
            groups.setdefault(_DETAILS(item), []).append(index)
    return list(groups.values())
