"""The rows of a file that the model has already, so that teaching a file twice changes nothing."""

from array import array
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec

from streamclf.client.blocking import Client
from streamclf.core.text.items import encode_item
from streamclf.files.examples import Examples
from streamclf.files.table import Batch
from streamclf.messages import Update, decode
from streamclf.messages.summaries import is_summary
from streamclf.results import NONE, Example, fold_label
from streamclf.store.connection import scan
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import NoWorkerError
from streamclf.store.status import Status
from streamclf.store.training import log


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


def known_labels(status: Status) -> set[str]:
    allowed = status.settings.allowed_labels if status.settings else ()
    return set(map(fold_label, [*status.labels, *status.aliases, *allowed]))


class KnownRows:
    """A row is known if an example has its text and its labels, and also its id if it has one. A person's row is
    not known from a machine's example, since it confirms that.

    The examples are those that the model remembers or, if no worker answers, those at the end of the training log.
    """

    def __init__(self, client: Client, status: Status) -> None:
        self.could_ask = not (status.remembered or status.backlog["train"])  # An empty model knows no row.
        self.sources = Counter[str | None]()  # Of the examples that the rows so far have matched.
        self.labels = known_labels(status)
        self._aliases = status.aliases
        self._source_of: dict[int, str | None] = {}  # By key, which is the hash of a content and its labels.
        self._latest: dict[str | int, int] = {}  # The key of the newest example with an id, or with a content.
        self._copies = Counter[int]()
        if status.workers and not self.could_ask:
            with suppress(NoWorkerError):
                for example in _remembered(client):
                    self._add(example)
                self.could_ask = True
        if not self.could_ask:
            for example in _last_sent(client):
                self._add(example)
        # Where most examples are copies, as with a few fields of a few values, one more is no sign of a slip.
        are_usual = self._copies.total() > 2 * len(self._copies)
        self._recurring = {content for content, copies in self._copies.items() if are_usual and copies > 1}

    def __bool__(self) -> bool:
        return bool(self._source_of)

    def without(self, batch: Batch, *, correcting: bool = False, machine: bool = False) -> Batch:
        """The batch without its known rows. Give a file's batches in the order in which they are taught."""
        if not self:
            return batch
        contents, by_machine = map(_content, batch.texts, batch.vectors), (bool(machine or m) for m in batch.machines)
        keys = zip(contents, map(self._folded, batch.labels), by_machine, strict=True)
        new = [self._is_new(key[0], hash(key), id, correcting) for key, id in zip(keys, batch.ids, strict=True)]
        return Batch(*(list(compress(column, new)) for column in batch))

    def new_labels(self, examples: Examples) -> list[str]:
        return [label for label in examples.counts if fold_label(label) not in self.labels and label != NONE]

    def under_new_labels(self, examples: Examples) -> int:
        """How many rows give a known text a label that the model lacks, as the wrong column of a known sheet does."""
        new = set(map(fold_label, self.new_labels(examples)))
        return sum(
            content in self._copies and content not in self._recurring and not new.isdisjoint(self._folded(label))
            for batch in (examples.batches() if self and new else ())
            for content, label in zip(map(_content, batch.texts, batch.vectors), batch.labels, strict=True)
        )

    def _add(self, example: Example) -> None:
        """Give the newest first."""
        if example.id in self._latest:  # It has been replaced.
            return
        content, labels = _content(example.text, example.vector), self._folded(example.label)
        self._source_of[key := hash((content, labels, example.machine))] = example.source
        self._latest.setdefault(content, key)
        if example.id:
            self._latest[example.id] = key
        self.labels |= labels
        self._copies[content] += 1

    def _is_new(self, content: int, key: int, id: str | None, correcting: bool) -> bool:
        """A row with an id, or a correction, must overrule the newest example like it, whatever older ones say."""
        if (id or correcting) and self._latest.get(name := id or content) != key:
            self._latest.pop(name, None)  # A later row must in turn overrule this one.
            return True
        if is_known := key in self._source_of and bool(id or content not in self._recurring):
            self.sources[self._source_of[key]] += 1
        return not is_known

    def _folded(self, label: Any) -> frozenset[str]:
        given = map(fold_label, label if isinstance(label, list) else [label])
        return frozenset(fold_label(self._aliases.get(name) or name) for name in given)


def _content(text: Any, vector: Any) -> int:
    return hash(encode_item(text) if text else array("f", vector or ()).tobytes())


def _remembered(client: Client) -> Iterator[Example]:
    offset: int | None = 0
    while offset is not None:
        yield from (page := client.examples(offset=offset, limit=1000, newest=True))
        offset = page.next


def _last_sent(client: Client) -> Iterator[Example]:
    """Newest first, back to the last item that is no example. That one may have taken earlier ones back."""
    with BlockingLink(client._calls._session.server) as link:
        pages = map(log.extent(link).translated, scan.pages(link, "train", backwards=True))
        entries = (entry for page in pages for entry in page if not is_summary(entry))
        for item in (item for entry in entries for item in reversed(decode("train", entry).items)):
            if not isinstance(item, Update) or item.op != "learn":
                return
            given: dict[str, Any] = {"id": item.id, "vector": item.vector, "source": item.source}
            yield Example(item.item(), list(item.given_labels()), machine=item.machine, **given)
