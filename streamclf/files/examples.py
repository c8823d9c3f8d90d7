"""A file's labelled rows, all checked before the first is used, so that a bad file teaches nothing."""

import random
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import compress
from operator import ne
from typing import Any

from msgspec import msgpack

from streamclf.errors import InputError, StreamclfError
from streamclf.files.columns import Columns
from streamclf.files.labels import Labels
from streamclf.files.table import BATCH_ROWS, Batch, Layout, Table, counted, listing
from streamclf.results import Label, fold_label


class Examples:
    """The checked rows. They wait in a temporary database, so a file may be larger than memory."""

    def __init__(self, table: Table, layout: Layout, store: sqlite3.Connection) -> None:
        self.name = table.name
        self.notes = table.notes
        self.columns = Columns(table, layout)
        self.rows = 0
        self.skipped = 0
        self.dimensions: int | None = None
        self._table, self._layout, self._store = table, layout, store
        self._labels = Labels(table)
        self._empty, self._unlabelled = _Places(table), _Places(table)
        self._label_changes = 0

    def batches(self, size: int = BATCH_ROWS, *, shuffle: bool = False) -> Iterator[Batch]:
        """The rows in the file's order, or in a random one that is the same every time."""
        self._store.create_function("draw", 0, random.Random(0).random)
        found = self._store.execute(f"SELECT * FROM rows ORDER BY {'draw()' if shuffle else 'rowid'}")
        while rows := found.fetchmany(size):
            texts, labels, ids, vectors = zip(*rows, strict=True)
            yield Batch(
                _unpacked(texts),
                [self._meant[label] for label in labels],
                list(ids) if self._use_ids else [None] * len(rows),
                _unpacked(vectors),
            )

    @property
    def grouped(self) -> bool:
        """Whether rows of one label stand together, far more than chance would have it."""
        by_chance = self.rows - sum(count**2 for count in self.counts.values()) / self.rows
        return self._label_changes < by_chance / 2

    def check_labels(self, most: int, known: Iterable[Label] = ()) -> None:
        """Refuse a file that would take a model, which has the `known` labels, past its limit."""
        total = len(set(map(fold_label, [*self.counts, *known])))
        if total > most:
            cure = "Check --label, or raise the setting max_labels."
            reason = f"{self.name} would give the model {total:,} labels, and its limit is {most:,}"
            raise InputError(f"{reason} ({self.columns}). {cure}", "too_many_labels")

    def _load(self, advance: Callable[[float], None]) -> None:
        self._store.execute("CREATE TABLE rows (text, label, id, vector)")
        for rows in self._table.batches():
            self._add(self.columns.read(rows), [place for place, _ in rows])
            advance(self._table.progress())
        self._account_for_skipped()
        self._meant, self.counts = self._labels.settle()
        self._use_ids = self._layout.id is not None or self._ids_name_examples()

    def _add(self, batch: Batch, places: list[int | str]) -> None:
        if None in batch.texts or None in batch.labels:
            keep = list(map(self._is_complete, places, batch.texts, batch.labels, batch.vectors))
            batch, places = Batch(*(list(compress(column, keep)) for column in batch)), list(compress(places, keep))
        for place, vector in compress(zip(places, batch.vectors, strict=True), batch.vectors):
            self.dimensions = self.dimensions or len(vector)
            if len(vector) != self.dimensions:
                reason = f"the vector has {len(vector)} values, and those before it have {self.dimensions}."
                raise self._table.error(place, reason)
        self._labels.add(batch.labels, places)
        self._label_changes += sum(map(ne, batch.labels, batch.labels[1:]))
        self.rows += len(places)
        values = zip(_packed(batch.texts), batch.labels, batch.ids, _packed(batch.vectors), strict=True)
        self._store.executemany("INSERT INTO rows VALUES (?, ?, ?, ?)", values)

    def _is_complete(self, place: int | str, text: object, label: object, vector: object) -> bool:
        if text is None and vector is None:
            self._empty.add(place)
        elif label is None:
            self._unlabelled.add(place)
        else:
            return True
        return False

    def _account_for_skipped(self) -> None:
        if self._unlabelled.count and not self._layout.skip_unlabelled and self.rows:
            cure = "Label them, or pass --skip-unlabelled."
            raise InputError(f"{self.name} has {self._unlabelled.describe('no label')}. {cure}", "bad_file")
        if not self.rows:
            lacking, flag = ("label", "--label") if self._unlabelled.count else ("text", "--text")
            raise InputError(f"No row of {self.name} has a {lacking}. Name its column with {flag}.", "bad_file")
        for places, lack in ((self._empty, "no text"), (self._unlabelled, "no label")):
            if places.count:
                self.notes.append(f"Skipped {places.describe(lack)}.")
                self.skipped += places.count

    def _ids_name_examples(self) -> bool:
        """An id replaces any earlier example that has it, so a column that merely bears that name must earn it."""
        ids = "FROM rows WHERE id IS NOT NULL"
        if not self._exists(f"SELECT 1 {ids}"):
            return False
        numbers = not self._exists(f"SELECT 1 {ids} AND id GLOB '*[^0-9.]*'")
        if numbers and self._exists(f"SELECT 1 {ids} AND id + 0 <= {self.rows + self.skipped}"):
            doubt = "looks like row numbers that another file may use too"
        elif self._exists(f"SELECT 1 {ids} GROUP BY id HAVING count(DISTINCT coalesce(text, vector)) > 1"):
            doubt = "has the same value for different texts"
        else:
            return True
        self.notes.append(f"Left out the column 'id', which {doubt}. With --id id, a row replaces any with its id.")
        return False

    def _exists(self, query: str) -> bool:
        return self._store.execute(f"{query} LIMIT 1").fetchone() is not None


@contextmanager
def read_examples(
    table: Table, layout: Layout, advance: Callable[[float], None] = lambda _: None
) -> Iterator[Examples]:
    """Read the whole table, telling `advance` the share that is done."""
    with closing(sqlite3.connect("")) as store:  # Private, on disk, and deleted when closed.
        try:
            examples = Examples(table, layout, store)
            examples._load(advance)
            yield examples
        except sqlite3.OperationalError as error:
            cure = "Set TMPDIR to a folder with more room."
            raise StreamclfError(f"Cannot keep the rows of {table.name} aside ({error}). {cure}") from None


class _Places:
    """A count of rows, and where the first few stand."""

    def __init__(self, table: Table) -> None:
        self.count = 0
        self._unit = table.unit
        self._first: list[int | str] = []

    def add(self, place: int | str) -> None:
        self.count += 1
        if self.count <= 5:
            self._first.append(place)

    def describe(self, lack: str) -> str:
        more = ", ..." if self.count > len(self._first) else ""
        return f"{counted(self.count, 'row')} with {lack} ({self._unit} {listing(self._first)}{more})"


def _packed(values: list[Any]) -> list[Any]:
    return [msgpack.encode(value) if type(value) is list else value for value in values]


def _unpacked(values: tuple[Any, ...]) -> list[Any]:
    return [msgpack.decode(value) if type(value) is bytes else value for value in values]
