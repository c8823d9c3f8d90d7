"""The rows of a file that the model already remembers, so that teaching a file twice changes nothing."""

from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec

from streamclf.client import Client, NoWorkerError, Status
from streamclf.core.text.items import encode_item
from streamclf.files.table import Batch
from streamclf.results import Example, fold_label


def settled_status(client: Client) -> Status:
    """The status once it shows all that was sent before. If the workers do not answer in time, it lists none."""
    status = client.status()
    if not (status.workers and status.backlog["train"]):
        return status
    try:
        client.examples(limit=0)  # Unlike `wait`, this gives up on a long backlog.
        return client.wait()
    except NoWorkerError:
        return msgspec.structs.replace(status, workers=[])


class KnownRows:
    """A row is known if an example has its text and its labels, and also its id if it has one."""

    def __init__(self, client: Client, status: Status) -> None:
        self.could_ask = not (status.remembered or status.backlog["train"])  # An empty model knows no row.
        self.sources = Counter[str | None]()  # Of the examples that the rows so far have matched.
        self._aliases = status.aliases
        self._source_of: dict[int, str | None] = {}
        self._key_of: dict[str, int] = {}
        if status.workers and not self.could_ask:
            with suppress(NoWorkerError):
                for example in _remembered(client):
                    self._add(example)
                self.could_ask = True

    def __bool__(self) -> bool:
        return bool(self._source_of)

    def without(self, batch: Batch) -> Batch:
        """The batch without its known rows. Give a file's batches in the order in which they are taught."""
        new = list(map(self._is_new, map(self._key, batch.texts, batch.vectors, batch.labels), batch.ids))
        return Batch(*(list(compress(column, new)) for column in batch))

    def _add(self, example: Example) -> None:
        self._source_of.setdefault(key := self._key(example.text, example.vector, example.label), example.source)
        if example.id:
            self._key_of[example.id] = key

    def _is_new(self, key: int, id: str | None) -> bool:
        if id and self._key_of.get(id) != key:
            self._key_of.pop(id, None)  # This row replaces that example, so a later row with the id must be taught too.
            return True
        if key in self._source_of:
            self.sources[self._source_of[key]] += 1
        return key not in self._source_of

    def _key(self, text: Any, vector: Any, label: Any) -> int:
        given = map(fold_label, label if isinstance(label, list) else [label])
        labels = frozenset(fold_label(self._aliases.get(name) or name) for name in given)
        return hash((encode_item(text) if text else array("f", vector or ()).tobytes(), labels))


def _remembered(client: Client) -> Iterator[Example]:
    offset: int | None = 0
    while offset is not None:
        yield from (page := client.examples(offset=offset, limit=1000))
        offset = page.next
