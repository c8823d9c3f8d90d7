"""Putting summaries of the requests into the log, where every replica observes them at one place.

Slow traffic is summarised whole. Of faster traffic a stretch is summarised now and then, and also whenever a CUSUM
over all the answers suspects a change. So the model sees a change as soon as if it had observed every request.
"""

import random
import threading
from collections import deque
from typing import Any, NamedTuple

from streamclf.messages.summaries import Summary
from streamclf.models import Model, Predictions
from streamclf.store.connection.link import BlockingLink
from streamclf.store.training import log
from streamclf.worker.learning.replica import Replica
from streamclf.worker.pacing import TokenBucket

STRETCH = 100  # Requests from one look to the next.
_LATEST = 400  # Requests that wait for a summary, and the most that one describes. A model compares this many.
_PER_SECOND, _ROUTINE_BURST, _SUSPECT_BURST = 1, 3000, 5000  # Observations. Each is about 40 bytes of the log.

# A request scores its familiarity and its confidence, which together deviate by about 0.4. With this slack and this
# limit, steady traffic is suspected about once in 30,000 requests.
_SLACK, _LIMIT = 0.05, 12.0
_USUAL_SPAN = 5000  # Requests.


class _Batch(NamedTuple):
    model: int  # The `id` of the one that answered.
    items: list[Any]
    predictions: Predictions


class _Cusum:
    """Whether the requests have lately scored lower or higher than usual (Page)."""

    def __init__(self) -> None:
        self._usual = self._lower = self._higher = 0.0
        self._span = 0

    def suspects(self, score: float, requests: int) -> bool:
        """Takes in the summed `score` of some more requests."""
        excess, slack = score - requests * self._usual, requests * _SLACK
        if self._span:
            self._lower = min(max(0, self._lower - excess - slack), 2 * _LIMIT)
            self._higher = min(max(0, self._higher + excess - slack), 2 * _LIMIT)
        self._span = max(min(self._span + requests, _USUAL_SPAN), requests)
        self._usual += excess / self._span
        return max(self._lower, self._higher) > _LIMIT


class Allowance:
    """A model's room for summaries. It outlasts the model's sleep, or one that often wakes would have no limit."""

    def __init__(self) -> None:
        self.routine, self.suspect = TokenBucket(_PER_SECOND, _ROUTINE_BURST), TokenBucket(_PER_SECOND, _SUSPECT_BURST)


class Observer:
    def __init__(self, link: BlockingLink, replica: Replica, allowance: Allowance) -> None:
        self.unexamined = 0  # Requests since the last look.
        self._link, self._replica, self._lock = link, replica, threading.Lock()
        self._score, self._unreported, self._batches = 0.0, 0, deque[_Batch]()
        self._cusum = _Cusum()
        self._routine, self._suspect = allowance.routine, allowance.suspect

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
        with self._lock:
            if not self.unexamined:
                return
            is_suspect = self._cusum.suspects(self._score, self.unexamined)
            self._unreported, self.unexamined, self._score = self._unreported + self.unexamined, 0, 0.0
            waiting = sum(len(batch.items) for batch in self._batches)
            while waiting - len(self._batches[0].items) >= _LATEST:
                waiting -= len(self._batches.popleft().items)
            buckets = [self._routine, self._suspect] if is_suspect else [self._routine]
            if not (bucket := next((each for each in buckets if each.tokens() >= min(waiting, _LATEST)), None)):
                return
            bucket.spend(min(waiting, _LATEST))
            batches, requests, self._batches, self._unreported = self._batches, self._unreported, deque(), 0
        self._log(batches, requests)

    def _log(self, batches: deque[_Batch], requests: int) -> None:
        with self._replica.borrow() as model:
            if not (own := [batch for batch in batches if batch.model == id(model)]):  # It has been replaced.
                return
            predictions = type(own[0].predictions).joined([batch.predictions for batch in own])
            observations = model.summarise([item for batch in own for item in batch.items], predictions)
            epoch = self._replica.epoch
        kept = sorted(random.sample(range(len(observations)), min(len(observations), _LATEST)))
        log.observe(self._link, epoch, Summary(requests, [observations[row] for row in kept]))
