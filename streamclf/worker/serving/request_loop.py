"""Taking one model's requests and feedback, and committing what they cause.

Answers keep the order of their requests, except that a slow request is set aside so that the others can pass it.
"""

import re
import threading
import time
from collections import deque
from concurrent.futures import Executor, Future

from streamclf.common import turns
from streamclf.messages import Chunk, Entry, Inbound, Request, decode, decode_in_chunks
from streamclf.messages.outgoing import Outbox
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

_OVERLAP = 2  # Chunks. While one is in the model's kernel, the other and the caller run Python or wait for Redis.
_CHUNK_ITEMS = 1000
_WORTH_A_THREAD = 400  # Items.
_SLOW_BYTES, _SLOW_EXPLAINED_BYTES = 1 << 19, 1 << 14
_MOST_SLOW = 1000
_EXPLAIN = re.compile(rb"explain(?<=[\xa7\x07]explain)")


class RequestLoop:
    def __init__(
        self, link: BlockingLink, replica: Replica, options: Options, pool: Executor, stopping: threading.Event
    ) -> None:
        self.requests = Requests(link, options.name, options.claim_after)
        self.slow: dict[str, None] = {}  # Entries that were set aside, in order. They are read again in their turn.
        self.behind = False  # Whether the last page was full.
        self._link, self._replica, self._pool, self._stopping = link, replica, pool, stopping
        self._answerer, self._page_size = Answerer(replica.borrow), PageSize()
        self._working: deque[tuple[Chunk, Future[Outbox]]] = deque()
        self._page: Taken = {}
        self._taken_at = 0.0

    @property
    def holds_entries(self) -> bool:
        return bool(self._page or self._working or self.slow)

    def serve(self, *, block: bool = False) -> bool:
        """Deal with one page. Returns whether there was one."""
        replica, count = self._replica, self._page_size.count
        try:
            block = block and not self._working
            taken, log_moved = self.requests.take(count, replica.epoch, replica.position, block=block)
            self._page, self._taken_at = taken, time.monotonic()
            self.behind = any(len(entries) >= count for entries in taken.values())
            self._resolve(taken.get("feedback", []))
            if "predict" in taken and (log_moved or "feedback" in taken):
                replica.catch_up(self._stopping)  # After taking, so an answer reflects every earlier label.
            self._answer_page(self._set_slow_aside(taken.get("predict", [])))
            if len(taken.get("predict", ())) <= count // 4 or self.requests.rereading:
                self.finish()
        except BaseException:
            self._working.clear()
            self.requests.reread()
            raise
        finally:
            self._page = {}
        return bool(taken)

    def serve_slow(self) -> None:
        """Answer the oldest entry that was set aside. One other thread may call this while `serve` runs."""
        for name in list(self.slow)[:1]:
            if not (found := requests.look_up(self._link, [name])):
                self.requests.report_lost("predict", [name.encode()])
            envelope = decode("predict", found[0] if found else (name.encode(), []))
            commit.acknowledge(self._link, "predict", [name], self._answerer.answer([envelope]))
            del self.slow[name]

    def finish(self, leaving: int = 0) -> None:
        """Commit the chunks that other threads are answering."""
        while len(self._working) > leaving:
            chunk, answered = self._working[0]
            self._commit("predict", chunk, answered.result())
            self._working.popleft()

    def renew_claims(self, older_than: float) -> None:
        """Keep what takes long from being claimed, and so computed again, by another worker. For any thread."""
        held: dict[Inbound, list[str]] = {"feedback": [], "predict": list(self.slow)}
        if time.monotonic() - self._taken_at > older_than:
            for stream, entries in self._page.items():
                held[stream] += (name.decode() for name, _ in entries)
            held["predict"] += (entry for chunk, _ in list(self._working) for entry in entry_ids(chunk))
        for stream, names in held.items():
            if names:
                self.requests.renew(stream, names)

    def _resolve(self, entries: list[Entry]) -> None:
        for chunk in decode_in_chunks("feedback", entries, feedback.CHUNK_ITEMS):
            started = time.perf_counter()
            self._commit("feedback", chunk, feedback.resolve(self._link, list(chunk), self._remembered))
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

    def _answer_page(self, entries: list[Entry]) -> None:
        for chunk in decode_in_chunks("predict", entries, _CHUNK_ITEMS):
            if self._working or item_count(chunk) >= _WORTH_A_THREAD:
                self._working.append((chunk, self._pool.submit(self._answer_aside, chunk)))
                self.finish(leaving=_OVERLAP)
            else:
                self._commit("predict", chunk, self._answer(chunk))

    def _answer_aside(self, chunk: Chunk) -> Outbox:
        with turns.turn(self._link.keys.model, self._stopping):
            return self._answer(chunk)

    def _answer(self, chunk: Chunk) -> Outbox:
        started = time.perf_counter()
        outbox = self._answerer.answer(chunk)
        self._page_size.note(len(chunk), time.perf_counter() - started)
        return outbox

    def _commit(self, source: Inbound, chunk: Chunk, outbox: Outbox) -> None:
        if not commit.acknowledge(self._link, source, entry_ids(chunk), outbox):
            self.requests.reread()  # Another worker has answered some.


def _is_slow(entry: Entry) -> bool:
    if sum(map(len, entry[1])) > _SLOW_BYTES:
        return True
    # Most entries are spared being decoded twice. In msgpack a name follows its length, which a text's words do not.
    mentioned = b"explain" in entry[1] or any(map(_EXPLAIN.search, entry[1]))
    return mentioned and any(isinstance(item, Request) and item.explain for item in decode("predict", entry).items)
