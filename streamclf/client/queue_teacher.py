"""A teacher as one more reviewer of the queue.

It claims a request as a person does, and its label is sent in the step that marks the claim as decided. So if it is
killed, the claim lapses and the request is labelled once, by someone else.
"""

import logging
import secrets
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from streamclf.client.blocking import Client
from streamclf.common.fingerprints import identity
from streamclf.errors import TeacherError
from streamclf.messages import Feedback
from streamclf.results import Label
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.store.connection.server import Server
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.serving import allowance, claims
from streamclf.store.serving.allowance import Limits
from streamclf.store.serving.queues import ReviewItem

POLL_SECONDS, LONGEST_PAUSE = 1.0, 300.0

logger = logging.getLogger("streamclf")


class _Erased(Exception):
    """The request has an erased text, which must not be sent anywhere."""


class QueueTeacher:
    """Labels a model's review queue with `teacher`'s answers, under the name `source`, until `stopping` is set."""

    def __init__(
        self,
        server: Server,
        client: Client,
        teacher: Callable[[Any], Label | None],
        source: str,
        limits: Limits,
        stopping: threading.Event,
    ) -> None:
        self._server, self._client, self._teacher, self._source = server, client, teacher, source
        self._limits, self._stopping = limits, stopping
        self._failed: deque[str] = deque(maxlen=100)  # These requests are tried last.
        self._pause, self._paused_until = 0.0, 0.0
        self._is_spent = False

    def run(self) -> None:
        with ThreadPoolExecutor(2 * self._limits.at_once) as self._threads:
            reviewers = [self._threads.submit(self._review, place) for place in range(self._limits.at_once)]
            try:
                wait(reviewers, return_when="FIRST_EXCEPTION")
            finally:
                self._stopping.set()
        for reviewer in reviewers:
            reviewer.result()

    def _review(self, place: int) -> None:
        name = f"teacher_{secrets.token_hex(8)}"
        with BlockingLink(self._server) as link:
            while not self._stopping.is_set():
                # After a failure only the first reviewer tries again, so that an outage uses up few calls.
                is_paused = self._pause and (place or time.monotonic() < self._paused_until)
                try:
                    if not is_paused and self._take_turn(link, name):
                        continue
                except UnavailableError as error:
                    self._wait_for_redis(error)
                self._stopping.wait(POLL_SECONDS)

    def _take_turn(self, link: BlockingLink, name: str) -> bool:
        """Whether there was a request, and room for a call."""
        without = allowance.asked(link)
        item = finish(claims.claim(link, name, machine=True, without=without, skipped=list(self._failed))).item
        if item is None:
            return False
        try:
            outcome = allowance.take(link, name, self._limits)
            was_spent, self._is_spent = self._is_spent, outcome == "spent"
            if self._is_spent and not was_spent:
                logger.warning("Today's %d calls are used up, until midnight UTC.", self._limits.per_day)
            if outcome == "granted":
                self._label(link, name, item)
            return outcome == "granted"
        finally:
            allowance.give_back(link, name)
            finish(claims.release(link, name))

    def _label(self, link: BlockingLink, name: str, item: ReviewItem) -> None:
        def renew() -> None:
            allowance.take(link, name, self._limits)
            finish(claims.claim(link, name, machine=True, holding=item.request))

        call: Future[Label | None] = self._threads.submit(self._ask, item.fields or item.text)
        while wait([call], claims.CLAIM_SECONDS / 3).not_done:
            self._persist(renew)
        try:
            label, self._pause = call.result(), 0.0
        except _Erased:
            allowance.refund(link, name)
            allowance.note_asked(link, item.request)
            return
        except (TeacherError, UnavailableError) as cause:
            if isinstance(cause, UnavailableError):  # What comes before a call needs a worker.
                self._persist(lambda: allowance.refund(link, name))
            error = cause if isinstance(cause, TeacherError) else TeacherError(str(cause))
            self._pause = min(LONGEST_PAUSE, 2 * self._pause or POLL_SECONDS)
            self._paused_until = time.monotonic() + max(self._pause, error.wait)
            logger.warning("%s Request %s is left for a person.", error, item.request)
            if error.refused:
                allowance.note_asked(link, item.request)
            else:
                self._failed.append(item.request)
            return
        if label is None:
            logger.warning("The answer to request %s named no label, so it is left for a person.", item.request)
        else:
            feedback = Feedback(request=item.request, label=label, via=item.via, source=self._source, machine=True)
            self._persist(lambda: finish(claims.decide(link, name, item.request, feedback)))
        allowance.note_asked(link, item.request)

    def _ask(self, content: Any) -> Label | None:
        if self._client.has_erased(identity(content)):
            raise _Erased
        return self._teacher(content)

    def _persist(self, step: Callable[[], object]) -> None:
        """An answer has been paid for, so it outwaits an outage of Redis."""
        while True:
            try:
                step()
                return
            except UnavailableError as error:
                self._wait_for_redis(error)
                if self._stopping.is_set():
                    raise

    def _wait_for_redis(self, error: UnavailableError) -> None:
        if isinstance(error, RefusedError):
            raise error
        logger.warning("%s Trying again.", error)
        self._stopping.wait(2 * POLL_SECONDS)
