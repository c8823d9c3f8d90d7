"""Reading the next page of a backlog while the kernel, which needs no GIL, learns this one."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

from streamclf.messages import Entry
from streamclf.store import log
from streamclf.store.link import BlockingLink
from streamclf.store.log import Page, Position
from streamclf.worker.apply_log import Segment, segments


class Prefetcher:
    def __init__(self, link: BlockingLink) -> None:
        self._link, self._thread = link, ThreadPoolExecutor(1)
        self._reading: Future[tuple[list[Entry], list[Segment]]] | None = None

    def start(self, after: Entry, count: int) -> None:
        self._reading = self._thread.submit(self._read, after[0].decode(), count)

    def take(self, link: BlockingLink, position: Position) -> tuple[Page, list[Segment]] | None:
        """The page that it read, if that follows the position and is still in the log."""
        reading, self._reading = self._reading, None
        entries, decoded = reading.result() if reading else ([], [])
        page = log.confirm(link, position, entries)
        return (page, decoded) if page else None

    def _read(self, start: str, count: int) -> tuple[list[Entry], list[Segment]]:
        entries = self._link.call(*log.reading(self._link, start, count))
        return entries, segments(entries[1:])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.shutdown()
