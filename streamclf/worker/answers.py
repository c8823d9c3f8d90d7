"""Requests to predictions."""

from itertools import repeat
from typing import Any

from streamclf.errors import InputError
from streamclf.messages import Envelope, Refusal, Request
from streamclf.messages.outgoing import Answer, Outbox
from streamclf.models import Model
from streamclf.worker.review import Reviewer

# What one batch may ask for: a score counts 1 and an explanation 100.
MAX_BATCH_WEIGHT = 1_200_000

_ROWS = 2000  # At a time, since a model gives every label's probability for each.


def answer(model: Model, envelopes: list[Envelope[Request]], reviewer: Reviewer) -> Outbox:
    outbox = Outbox()
    items: list[Any] = [item for envelope in envelopes for item in envelope.items]
    names = [name for envelope in envelopes for name in envelope.names()]
    if len(items) * max(map(_weight, items), default=0) > MAX_BATCH_WEIGHT:
        items = [item for envelope in envelopes for item in _within_weight(envelope, model)]

    alike: dict[tuple[int, bool, bool], list[int]] = {}
    for index, item in enumerate(items):
        if type(item) is Request:
            alike.setdefault((item.top, item.explain, item.review), []).append(index)
    for indices in alike.values():
        for start in range(0, len(indices), _ROWS):
            rows = indices[start : start + _ROWS]
            answers = _predict(model, [items[row] for row in rows], [names[row] for row in rows], reviewer, outbox)
            for row, found in zip(rows, answers, strict=True):
                items[row] = found

    outbox.answer(envelopes, items)
    return outbox


def _predict(model: Model, requests: list[Any], names: list[str], reviewer: Reviewer, outbox: Outbox) -> list[Any]:
    """Answer requests that all ask for the same details. One that the model refuses is found by halving."""
    first, vectors = requests[0], [request.vector for request in requests]
    texts = [request.text if request.tokens is None else request.tokens for request in requests]
    try:
        predictions = model.predict_many(texts, vectors=vectors if any(vectors) else None, explain=first.explain)
    except InputError as error:
        if len(requests) == 1:
            return [Refusal.of(first, error)]
        halves = slice(len(requests) // 2), slice(len(requests) // 2, None)
        return [found for half in halves for found in _predict(model, requests[half], names[half], reviewer, outbox)]
    scores: list[Any] = predictions.top(first.top)
    if int in map(type, predictions.classes):  # An imported model's. On the wire, labels are strings.
        scores = [{str(label): score for label, score in row.items()} for row in scores]
    labels = ["" if label is None else str(label) for label in predictions.labels]
    ids = [request.id or name for request, name in zip(requests, names, strict=True)]
    explanations = [prediction.explanation for prediction in predictions] if first.explain else repeat(None)
    columns = (ids, names, labels, predictions.confidences, scores, repeat(model.learned), predictions.abstentions)
    answers = list(map(Answer, *columns, explanations))
    outbox.counts["answered"] += len(answers)
    outbox.counts["abstained"] += labels.count("")
    if first.review and reviewer.room():
        reviewer.offer(requests, answers, predictions, outbox)
    return answers


def _weight(item: Any, labels: int = 10_000) -> int:
    return 0 if type(item) is Refusal else min(item.top, labels) + 100 * item.explain


def _within_weight(envelope: Envelope[Request], model: Model) -> list[Request | Refusal]:
    if sum(map(_weight, envelope.items)) <= MAX_BATCH_WEIGHT:
        return envelope.items
    labels = len(model.report().labels)
    if sum(_weight(item, labels) for item in envelope.items) <= MAX_BATCH_WEIGHT:
        return envelope.items
    reason = f"The batch asks for over {MAX_BATCH_WEIGHT:,} scores (an explanation counts as 100). Send smaller ones."
    error = InputError(reason, "too_large")
    return [item if isinstance(item, Refusal) else Refusal.of(item, error) for item in envelope.items]
