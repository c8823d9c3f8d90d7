"""A worker's copies of its sleeping models, so that it can put them back into a Redis that has lost them.

They lie in one temporary file without a name, which goes with the process however that ends. A copy is overwritten
once the log has moved past it, since that may have been an erasure.
"""

import io
import logging
import sqlite3
import threading
from contextlib import suppress
from typing import NamedTuple

import msgspec

from streamclf.errors import ModelFileError
from streamclf.models import load
from streamclf.store.connection.link import BlockingLink
from streamclf.store.training import log, snapshots
from streamclf.store.training.log import Extent
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker.learning import recovery
from streamclf.worker.learning.capture import capture
from streamclf.worker.learning.replica import Replica

logger = logging.getLogger("streamclf")


class _Copy(NamedTuple):
    description: Snapshot
    extent: Extent  # Of the log, when it was made.


class Reserve:
    def __init__(self) -> None:
        self._copies: dict[str, _Copy] = {}
        self._lock, self._has_warned = threading.RLock(), False
        self._file = sqlite3.connect("", isolation_level=None, check_same_thread=False)
        self._file.executescript(
            "PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON;"
            "CREATE TABLE chunks (model, content); CREATE INDEX by_model ON chunks (model)"
        )

    def keep(self, name: str, replica: Replica) -> None:
        """Copy the model, unless that has been done. A disk that fails costs the copy and nothing else."""
        with replica.lock:
            self.discard_if_behind(name, replica)
            if name in self._copies or not replica.saveable:
                return
            extent = msgspec.structs.replace(replica.extent, epoch=replica.epoch)
            copy = _Copy(recovery.describe(replica.model, "periodic", replica.position), extent)
            with capture(replica.model) as chunks:
                rows = [(name, snapshots.compress(chunk)) for chunk in chunks]
            with self._lock:
                try:
                    self._file.executemany("INSERT INTO chunks VALUES (?, ?)", rows)
                    self._copies[name] = copy
                except sqlite3.Error as error:
                    self._delete(name)
                    if not self._has_warned:
                        logger.warning("Sleeping models have no copy outside Redis (%s). Check TMPDIR.", error)
                    self._has_warned = True

    def resume(self, name: str, replica: Replica) -> None:
        """Start a new replica from the copy, if there is one. It then acts like one that never slept."""
        with suppress(sqlite3.Error, ModelFileError):  # It starts from Redis instead.
            with self._lock:
                if not (copy := self._copies.get(name)):
                    return
                rows = self._file.execute(
                    "SELECT content FROM chunks WHERE model = ? ORDER BY rowid", [name]
                ).fetchall()
            model = load(io.BytesIO(b"".join(snapshots.decompress(content) for (content,) in rows)))
            replica.adopt(copy.description, model, copy.extent)

    def is_needed(self, link: BlockingLink) -> bool:
        """Whether Redis has lost what the copy holds. One that the log has left behind is discarded."""
        if not (copy := self._copies.get(link.keys.model)):
            return False
        extent, count = log.extent(link), copy.description.position.count
        is_continued = extent.epoch == copy.extent.epoch and not extent.replaced
        if extent.deletion not in ("", copy.extent.deletion) or (is_continued and extent.added > count):
            self.discard(link.keys.model)
            return False
        return not is_continued or extent.added < count

    def discard_if_behind(self, name: str, replica: Replica) -> None:
        copy = self._copies.get(name)
        if copy and (copy.extent.epoch, copy.description.position) != (replica.epoch, replica.position):
            self.discard(name)

    def discard(self, name: str) -> None:
        with self._lock:
            if self._copies.pop(name, None):
                self._delete(name)

    def close(self) -> None:
        with self._lock:
            self._copies.clear()
            self._file.close()

    def _delete(self, name: str) -> None:
        with suppress(sqlite3.Error):
            self._file.execute("DELETE FROM chunks WHERE model = ?", [name])
