"""Reading the next page of a backlog while the kernel, which needs no GIL, learns this one."""

from concurrent.futures import Executor, Future

from streamclf.store.connection.link import ThreadedLink
from streamclf.store.training import log
from streamclf.store.training.log import Page, Position
from streamclf.worker.learning.apply_log import Segment, segments


class Prefetcher:
    def __init__(self, link: ThreadedLink, pool: Executor) -> None:
        self._link, self._pool = link, pool
        self._position = Position()
        self._reading: Future[tuple[Page, list[Segment]]] | None = None

    def start(self, position: Position, count: int) -> None:
        self._position, self._reading = position, self._pool.submit(self._read, position, count)

    def take(self, position: Position) -> tuple[Page, list[Segment]] | None:
        """The page that was read, if it follows the position and is still in the log."""
        reading, self._reading = self._reading, None
        if not reading or position != self._position:
            return None
        early, decoded = reading.result()
        page = log.confirm(self._link, position, early)
        return (page, decoded) if page else None

    def _read(self, position: Position, count: int) -> tuple[Page, list[Segment]]:
        page = log.read(self._link, position, count, backlog=True)
        return page, segments(page.entries)
