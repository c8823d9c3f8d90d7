"""A file's labelled rows, all checked before the first is used, so that a bad file teaches nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import compress
from operator import ne

from streamclf.errors import InputError
from streamclf.files.columns import Columns
from streamclf.files.ids import Ids
from streamclf.files.labels import Labels
from streamclf.files.spool import Spool
from streamclf.files.table import Batch, Layout, Table, counted, listing
from streamclf.results import Label, fold_label


class Examples:
    """The checked rows, and what is known of them as a whole."""

    def __init__(self, table: Table, layout: Layout, spool: Spool) -> None:
        self.name = table.name
        self.notes = table.notes
        self.columns = Columns(table, layout)
        self.rows = 0
        self.skipped = 0
        self.dimensions: int | None = None
        self._table, self._layout, self._spool = table, layout, spool
        self._labels, self._ids = Labels(table), Ids()
        self._empty, self._unlabelled = _Places(table), _Places(table)
        self._label_changes = 0

    def batches(self, *, shuffle: bool = False) -> Iterator[Batch]:
        for texts, labels, ids, vectors in self._spool.shuffled() if shuffle else self._spool:
            meant = [self._meant[label] for label in labels]
            yield Batch(texts, meant, ids if self._use_ids else [None] * len(ids), vectors)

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
        for rows in self._table.batches():
            self._add(self.columns.read(rows), [place for place, _ in rows])
            advance(self._table.progress())
        self._account_for_skipped()
        self._meant, self.counts = self._labels.settle()
        doubt = self._ids.doubt(self.rows + self.skipped)
        self._use_ids = doubt is None
        if doubt:
            self.notes.append(f"Left out the column 'id', which {doubt}. With --id id, a row replaces any with its id.")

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
        if self._layout.id is None:
            self._ids.add(batch)
        if places:
            self._spool.add(batch)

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


@contextmanager
def read_examples(
    table: Table, layout: Layout, advance: Callable[[float], None] = lambda _: None
) -> Iterator[Examples]:
    """Read the whole table, telling `advance` the share that is done."""
    with closing(Spool()) as spool:
        examples = Examples(table, layout, spool)
        examples._load(advance)
        yield examples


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
