"""Putting summaries of the requests into the log, where every replica observes them at one place.

Slow traffic is summarised whole. Of faster traffic a stretch is summarised now and then, and more often while labels
come, or while a CUSUM over all the answers suspects a change. So the model sees a change about as soon as if it had
observed every request.
"""

import random
import threading
from collections import deque
from typing import Any, NamedTuple

from streamclf.messages.summaries import Summary
from streamclf.models import Model, Predictions
from streamclf.results import Observation
from streamclf.store.connection.link import BlockingLink
from streamclf.store.training import log
from streamclf.worker.learning.replica import Replica
from streamclf.worker.pacing import TokenBucket

STRETCH = 100  # Requests from one look to the next.
_LATEST = 400  # Requests that wait for a summary, and the most that one describes. A model compares this many.
# Observations a second, and at once. Each takes about 40 bytes of the log, and as long as three predictions.
_ROUTINE_RATE, _ROUTINE_BURST = 1, 600
_EXTRA_RATE, _EXTRA_BURST = 0.25, 5000
_LEAST_COUNT = 1000  # Requests that are worth an entry with no observations, since evidence ages by them.

# A request scores its familiarity and its confidence, which together deviate by about 0.4. With this slack and this
# limit, steady traffic is suspected about once in 50,000 requests.
_SLACK, _LIMIT = 0.05, 12.0
_USUAL_SPAN = 5000  # Requests.
_FOLLOWING = (
    600  # Requests after a suspect stretch. It was chosen for its scores, so the model must see fair ones next.
)


class _Batch(NamedTuple):
    model: int  # The `id` of the one that answered.
    items: list[Any]
    predictions: Predictions


class _Cusum:
    """Whether the requests have lately scored lower or higher than usual (Page)."""

    def __init__(self) -> None:
        self._usual = self._lower = self._higher = 0.0
        self._span = self._following = 0

    def suspects(self, score: float, requests: int) -> bool:
        """Takes in the summed `score` of some more requests."""
        excess, slack = score - requests * self._usual, requests * _SLACK
        if self._span:
            self._lower = min(max(0, self._lower - excess - slack), 2 * _LIMIT)
            self._higher = min(max(0, self._higher + excess - slack), 2 * _LIMIT)
        self._span = max(min(self._span + requests, _USUAL_SPAN), requests)
        self._usual += excess / self._span
        was_suspect, is_raised = self._following > 0, max(self._lower, self._higher) > _LIMIT
        self._following = _FOLLOWING if is_raised else self._following - requests
        return is_raised or was_suspect


class Allowance:
    """A model's room for summaries. It outlasts the model's sleep, or one that often wakes would have no limit."""

    def __init__(self) -> None:
        self.routine = TokenBucket(_ROUTINE_RATE, _ROUTINE_BURST)
        self.beside_labels, self.suspect = (TokenBucket(_EXTRA_RATE, _EXTRA_BURST) for _ in range(2))
        self.learned = 0  # What the model had learnt at its last summary.


class Observer:
    def __init__(self, link: BlockingLink, replica: Replica, allowance: Allowance) -> None:
        self.unexamined = 0  # Requests since the last look.
        self._link, self._replica, self._lock = link, replica, threading.Lock()
        self._score, self._unreported, self._batches = 0.0, 0, deque[_Batch]()
        self._cusum, self._allowance = _Cusum(), allowance
        self._reported = 0  # Requests in all the summaries so far.

    def note(self, model: Model, items: list[Any], predictions: Predictions, score: float) -> None:
        """Of every batch that is answered, so it does next to nothing. For any thread."""
        with self._lock:
            if len(items) >= _LATEST:
                self._batches.clear()
            self._batches.append(_Batch(id(model), items, predictions))
            self.unexamined += len(items)
            self._score += score

    def look(self) -> None:
        """Summarise the latest requests if there is room in the log, or reason to."""
        with self._replica.borrow() as model, self._lock:
            if not self.unexamined:
                return
            is_suspect = self._cusum.suspects(self._score, self.unexamined)
            self._unreported, self.unexamined, self._score = self._unreported + self.unexamined, 0, 0.0
            allowance, size = self._allowance, self._trim()
            has_learnt = model.learned != allowance.learned
            buckets = {allowance.routine: True, allowance.beside_labels: has_learnt, allowance.suspect: is_suspect}
            if bucket := next((each for each, applies in buckets.items() if applies and each.tokens() >= size), None):
                bucket.spend(size)
                observations, allowance.learned = self._summarise(model), model.learned
            elif self._unreported >= max(_LEAST_COUNT, self._reported // 2):  # Ever more rarely.
                observations = []
            else:
                return
            summary, epoch = Summary(self._unreported, observations), self._replica.epoch
            self._reported, self._unreported = self._reported + self._unreported, 0
        log.observe(self._link, epoch, summary)

    def _trim(self) -> int:
        """Drop the batches before the latest requests. Returns how many observations a summary would have."""
        waiting = sum(len(batch.items) for batch in self._batches)
        while waiting - len(self._batches[0].items) >= _LATEST:
            waiting -= len(self._batches.popleft().items)
        return min(waiting, _LATEST)

    def _summarise(self, model: Model) -> list[Observation]:
        batches, self._batches = [batch for batch in self._batches if batch.model == id(model)], deque()
        if not batches:  # The model has been replaced.
            return []
        predictions = type(batches[0].predictions).joined([batch.predictions for batch in batches])
        observations = model.summarise([item for batch in batches for item in batch.items], predictions)
        kept = sorted(random.sample(range(len(observations)), min(len(observations), _LATEST)))
        return [observations[row] for row in kept]
