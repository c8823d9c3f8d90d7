"""Taking one model's requests and feedback, and committing what they cause.

Answers keep the order of their requests, except that a slow request is set aside so that the others can pass it.
"""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future
from functools import partial

from streamclf.common.turns import LONG_SECONDS
from streamclf.messages import Entry, Inbound, Request, decode, decode_in_chunks
from streamclf.messages.tables import entry_ids, item_count
from streamclf.results import Example
from streamclf.store.connection.link import BlockingLink
from streamclf.store.serving import commit, requests
from streamclf.store.serving.requests import Requests, Taken
from streamclf.worker.learning.replica import Replica
from streamclf.worker.options import Options
from streamclf.worker.pacing import PageSize
from streamclf.worker.serving import feedback
from streamclf.worker.serving.answers import Answerer
from streamclf.worker.serving.traffic import STRETCH, Allowance, Observer

_TURN_SECONDS = 0.8 * LONG_SECONDS  # After this a turn begins no page.
_CHUNK_ITEMS = 1000
_WORTH_A_THREAD = 400  # Items, whose answers are written while the next ones are computed.
_SLOW_BYTES, _SLOW_EXPLAINED_BYTES = 1 << 19, 1 << 14
_MOST_SLOW = 1000
_EXPLAIN = re.compile(rb"explain(?<=[\xa7\x07]explain)")


class RequestLoop:
    def __init__(
        self,
        link: BlockingLink,
        replica: Replica,
        options: Options,
        pool: Executor,
        stopping: threading.Event,
        allowance: Allowance,
    ) -> None:
        self.requests = Requests(link, options.name, options.claim_after)
        self.slow: dict[str, None] = {}  # Entries that were set aside, in order. They are read again in their turn.
        self.behind = False  # Whether the last page was full.
        self.taken_at = 0.0  # When the last page came.
        self._link, self._replica, self._pool, self._stopping = link, replica, pool, stopping
        self.observer = Observer(link, replica, allowance)
        self._answerer, self._page_size = Answerer(replica.borrow, self.observer), PageSize()
        self._unwritten: Callable[[], None] | None = None  # It writes a large chunk's answers.
        self._writing: Future[None] | None = None
        self._page: Taken = {}

    @property
    def holds_entries(self) -> bool:
        return bool(self._page or self.slow)

    def serve(self, may_stay: Callable[[], bool], *, expectant: bool) -> bool:
        """Deal with a page, and with more for as long as the turn `may_stay`. Returns whether there was any.

        It waits a little for each further page, and for the first too if it is `expectant`.
        """
        deadline = time.monotonic() + _TURN_SECONDS
        try:
            served = more = self._serve_page(block=expectant and may_stay())
            self.requests.flush()  # Alone, so that Redis knows the script before any wait is queued behind it.
            while more and not self.slow and time.monotonic() < deadline and may_stay():
                more = self._serve_page(block=True)
            self.requests.flush()
            self._finish_writing()
        except BaseException:
            self._unwritten = self._writing = None
            self.requests.reread()
            raise
        finally:
            self._page = {}
        return served

    def serve_slow(self) -> None:
        """Answer the oldest entry that was set aside. One other thread may call this while `serve` runs."""
        for name in list(self.slow)[:1]:
            if not (found := requests.look_up(self._link, [name])):
                self.requests.report_lost("predict", [name.encode()])
            envelope = decode("predict", found[0] if found else (name.encode(), []))
            commit.acknowledge(self._link, "predict", [name], self._answerer.answer([envelope]))
            del self.slow[name]
        if self.observer.unexamined >= STRETCH:
            self.observer.look()

    def renew_claims(self, older_than: float) -> None:
        """Keep what takes long from being claimed, and so computed again, by another worker. For any thread."""
        held: dict[Inbound, list[str]] = {"feedback": [], "predict": list(self.slow)}
        if time.monotonic() - self.taken_at > older_than:
            for stream, entries in self._page.items():
                held[stream] += (name.decode() for name, _ in entries)
        for stream, names in held.items():
            if names:
                self.requests.renew(stream, names)

    def _serve_page(self, *, block: bool) -> bool:
        replica, count = self._replica, self._page_size.count
        if not self.behind or self.requests.rereading:
            self._finish_writing()
        self._page = {}
        taken, log_moved = self.requests.take(count, replica.epoch, replica.position, block=block)
        self._start_writing()  # Only now, or the read would have waited in Redis behind it.
        if taken:
            self._page, self.taken_at = taken, time.monotonic()
        self.behind = max(map(len, taken.values()), default=0) >= count
        if "feedback" in taken:
            self._resolve(taken["feedback"])
        if "predict" in taken:
            if log_moved or "feedback" in taken:
                replica.catch_up(self._stopping)  # After taking, so an answer reflects every earlier label.
            self._answer(self._set_slow_aside(taken["predict"]))
        return bool(taken)

    def _resolve(self, entries: list[Entry]) -> None:
        for chunk in decode_in_chunks("feedback", entries, feedback.CHUNK_ITEMS):
            started = time.perf_counter()
            outbox = feedback.resolve(self._link, list(chunk), self._remembered)
            self.requests.acknowledge("feedback", entry_ids(chunk), outbox)
            self._page_size.note(len(chunk), time.perf_counter() - started)

    def _remembered(self, id: str) -> Example | None:
        self._replica.catch_up(self._stopping)
        with self._replica.borrow() as model:
            return next(model.examples(id=id), None)

    def _set_slow_aside(self, entries: list[Entry]) -> list[Entry]:
        for entry in [entry for entry in entries if len(b"".join(entry[1])) > _SLOW_EXPLAINED_BYTES]:
            if len(self.slow) < _MOST_SLOW and _is_slow(entry):
                self.slow[entry[0].decode()] = None
                self.behind |= len(self.slow) > 1
        return [entry for entry in entries if entry[0].decode() not in self.slow] if self.slow else entries

    def _answer(self, entries: list[Entry]) -> None:
        for chunk in decode_in_chunks("predict", entries, _CHUNK_ITEMS):
            self.requests.flush()
            self._start_writing()
            started = time.perf_counter()
            outbox = self._answerer.answer(chunk)
            self._page_size.note(len(chunk), time.perf_counter() - started)
            self._finish_writing()
            if item_count(chunk) >= _WORTH_A_THREAD:
                self._unwritten = partial(self.requests.acknowledge, "predict", entry_ids(chunk), outbox)
            else:
                self.requests.acknowledge_soon("predict", entry_ids(chunk), outbox)
            if self.observer.unexamined >= STRETCH:
                self.requests.flush()  # The answers need not wait for this.
                self.observer.look()

    def _start_writing(self) -> None:
        if self._unwritten:
            self._writing, self._unwritten = self._pool.submit(self._unwritten), None

    def _finish_writing(self) -> None:
        if self._writing:
            self._writing.result()
        elif self._unwritten:
            self._unwritten()
        self._unwritten = self._writing = None


def _is_slow(entry: Entry) -> bool:
    if sum(map(len, entry[1])) > _SLOW_BYTES:
        return True
    # Most entries are spared being decoded twice. In msgpack a name follows its length, which a text's words do not.
    mentioned = b"explain" in entry[1] or any(map(_EXPLAIN.search, entry[1]))
    return mentioned and any(isinstance(item, Request) and item.explain for item in decode("predict", entry).items)
