"""Taking requests and feedback, and committing what they cause, in the order in which they were taken."""

import threading
import time
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from streamclf.messages import Envelope, Inbound, Request, decode_in_chunks
from streamclf.messages.outgoing import Outbox
from streamclf.store import commit
from streamclf.store.link import BlockingLink
from streamclf.store.requests import Requests
from streamclf.worker import feedback
from streamclf.worker.answers import Answerer
from streamclf.worker.pacing import PageSize
from streamclf.worker.replica import Replica

_CHUNK_ITEMS = 1000
_THREADS = 2  # While one is in the model's kernel, the other and the main thread run Python or wait for Redis.
_WORTH_A_THREAD = 400  # Items.


class RequestLoop:
    def __init__(
        self, link: BlockingLink, replica: Replica, name: str, claim_after: float, stopping: threading.Event
    ) -> None:
        self._link, self._replica, self._stopping = link, replica, stopping
        self._requests, self._page_size = Requests(link, name, claim_after), PageSize()
        self._answerer, self._pool = Answerer(replica.borrow), ThreadPoolExecutor(_THREADS)
        self._working: deque[tuple[list[Envelope[Request]], Future[Outbox]]] = deque()

    def serve(self, *, block: bool = True) -> None:
        """Deal with one page."""
        try:
            block = block and not self._working
            taken, behind = self._requests.take(self._page_size.count, self._replica.position, block=block)
            for late in decode_in_chunks("feedback", taken.get("feedback", []), feedback.CHUNK_ITEMS):
                started = time.perf_counter()
                self._commit("feedback", late, feedback.resolve(self._link, late))
                self._page_size.note(len(late), time.perf_counter() - started)
                behind = True
            if behind and "predict" in taken:
                self._replica.catch_up(self._stopping)  # After taking, so an answer reflects every earlier label.
            for chunk in decode_in_chunks("predict", taken.get("predict", []), _CHUNK_ITEMS):
                if self._working or len(chunk) * len(chunk[0].items) >= _WORTH_A_THREAD:
                    self._working.append((chunk, self._pool.submit(self._answer, chunk)))
                    self._finish(leaving=_THREADS)
                else:
                    self._commit("predict", chunk, self._answer(chunk))
            if len(taken.get("predict", ())) < self._page_size.count // 4 + 1 or self._requests.unsure:
                self._finish(leaving=0)
        except BaseException:
            self._working.clear()
            self._requests.unsure = True
            raise

    def close(self) -> None:
        try:
            self._finish(leaving=0)
        finally:
            self._pool.shutdown()

    def _answer(self, chunk: list[Envelope[Request]]) -> Outbox:
        started = time.perf_counter()
        outbox = self._answerer.answer(chunk)
        self._page_size.note(len(chunk), time.perf_counter() - started)
        return outbox

    def _finish(self, leaving: int) -> None:
        while len(self._working) > leaving:
            chunk, answered = self._working.popleft()
            self._commit("predict", chunk, answered.result())

    def _commit(self, source: Inbound, chunk: list[Envelope[Any]], outbox: Outbox) -> None:
        if not commit.acknowledge(self._link, source, [envelope.entry for envelope in chunk], outbox):
            self._requests.unsure = True  # Another worker has answered some. The rest are read again.
