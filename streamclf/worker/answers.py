"""Requests to predictions."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import repeat
from operator import attrgetter
from typing import Any

from streamclf.errors import InputError
from streamclf.messages import Envelope, Form, Refusal, Request
from streamclf.messages.outgoing import Answer, Outbox
from streamclf.models import Model
from streamclf.worker.review import Reviewer

# What one batch may ask for: a score counts 1 and an explanation 100.
MAX_BATCH_WEIGHT = 1_200_000

_ROWS = 2000  # At a time, since a model gives every label's probability for each.
_DETAILS = attrgetter("top", "explain", "review")


class Answerer:
    """`borrow` lends the model, which stays still meanwhile. It is held only to predict, so threads can overlap."""

    def __init__(self, borrow: Callable[[], AbstractContextManager[Model]]) -> None:
        self._borrow, self._reviewer = borrow, Reviewer()

    def answer(self, envelopes: list[Envelope[Request]]) -> Outbox:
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
        for indices in _alike(items):
            for start in range(0, len(indices), _ROWS):
                rows = indices[start : start + _ROWS]
                if len(rows) == len(items):
                    items = self._predict(items, names, outbox)
                    continue
                outcomes = self._predict([items[row] for row in rows], [names[row] for row in rows], outbox)
                for row, outcome in zip(rows, outcomes, strict=True):
                    items[row] = outcome
        outbox.answer(envelopes, items)
        return outbox

    def _predict(self, requests: list[Any], names: list[str], outbox: Outbox) -> list[Any]:
        """Answer requests that ask for the same details. One that the model refuses is found by halving."""
        first, vectors = requests[0], [request.vector for request in requests]
        texts = [request.text if request.tokens is None else request.tokens for request in requests]
        with self._borrow() as model:
            try:
                predictions = model.predict_many(
                    texts, vectors=vectors if any(vectors) else None, explain=first.explain
                )
            except Exception as error:  # Left pending, it would stop every worker in turn.
                if len(requests) == 1:
                    return [Refusal.of(first, _reason(error))]
                halves = slice(len(requests) // 2), slice(len(requests) // 2, None)
                return [found for half in halves for found in self._predict(requests[half], names[half], outbox)]
            learned = repeat(model.learned)
        scores: list[Any] = predictions.top(first.top)
        if int in map(type, predictions.classes):  # An imported model's. On the wire, labels are strings.
            scores = [{str(label): score for label, score in row.items()} for row in scores]
        labels = ["" if label is None else str(label) for label in predictions.labels]
        ids = [request.id or name for request, name in zip(requests, names, strict=True)]
        explanations = [prediction.explanation for prediction in predictions] if first.explain else repeat(None)
        columns = (ids, names, labels, predictions.confidences, scores, learned, predictions.abstentions, explanations)
        answers = list(map(Answer, *columns))
        outbox.count("answered", len(answers))
        outbox.count("abstained", labels.count(""))
        if first.review:
            self._reviewer.offer(requests, answers, predictions, outbox)
        return answers

    def _within_weight(self, items: list[Request | Refusal]) -> list[Request | Refusal]:
        asked = [item for item in items if isinstance(item, Request) and (item.explain or item.top > 10)]
        if sum(item.top + 100 * item.explain for item in asked) <= MAX_BATCH_WEIGHT:
            return items
        with self._borrow() as model:
            labels = len(model.report().labels)
        if sum(min(item.top, labels) + 100 * item.explain for item in asked) <= MAX_BATCH_WEIGHT:
            return items
        reason = f"The batch asks for over {MAX_BATCH_WEIGHT:,} scores (an explanation counts as 100). Split it."
        error = InputError(reason, "too_large")
        return [item if isinstance(item, Refusal) else Refusal.of(item, error) for item in items]


def _reason(error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    logging.getLogger("streamclf").error("The model failed on a request.", exc_info=error)
    return InputError(f"The model failed on this request ({type(error).__name__}). See the worker's log.", "internal")


def _alike(items: list[Request | Refusal]) -> list[list[int]]:
    """The places of the requests, grouped by the details that they ask for."""
    if Refusal not in map(type, items) and len(set(map(_DETAILS, items))) == 1:
        return [list(range(len(items)))]
    groups: dict[object, list[int]] = {}
    for index, item in enumerate(items):
        if isinstance(item, Request):
            groups.setdefault(_DETAILS(item), []).append(index)
    return list(groups.values())
