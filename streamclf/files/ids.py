"""Whether a column called `id` can be trusted. A row replaces any example with its id, so a wrong guess loses rows."""

from array import array
from itertools import compress
from math import inf

from streamclf.files.cells import is_number
from streamclf.files.table import Batch


class IdCheck:
    def __init__(self) -> None:
        self._ids, self._pairs = array("q"), array("q")  # Hashes, to keep a row's cost at 16 bytes.
        self._numbers, self._least = True, inf

    def add(self, batch: Batch) -> None:
        rows = list(compress(zip(batch.ids, batch.texts, batch.vectors, strict=True), batch.ids))
        ids = [id for id, _, _ in rows]
        self._ids.extend(map(hash, ids))
        self._pairs.extend(hash((id, str(text or vector))) for id, text, vector in rows)
        self._numbers = self._numbers and all(map(is_number, ids))
        if self._numbers:
            self._least = min([self._least, *map(float, ids)])

    def flaw(self, rows: int) -> str | None:
        """Why the ids of a file with this many rows should not be used, if there is a reason."""
        if not self._ids:
            return None
        if self._numbers and self._least <= rows:
            return "looks like row numbers that another file may use too"
        import numpy as np

        if len(np.unique(self._ids)) < len(np.unique(self._pairs)):
            return "has the same value for different texts"
        return None
