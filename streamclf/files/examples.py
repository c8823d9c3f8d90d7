"""A file's labelled rows, all checked before the first is used, so that a bad file teaches nothing."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import compress
from typing import Any

from streamclf.errors import InputError
from streamclf.evaluation.order import label_changes, too_few_changes
from streamclf.files.batches import BatchReader
from streamclf.files.columns import Columns
from streamclf.files.ids import IdCheck
from streamclf.files.labels import Spellings
from streamclf.files.spool import Spool
from streamclf.files.table import Batch, Layout, Place, Row, Table, counted, listing
from streamclf.results import NONE, Label, fold_label

_VERDICTS = ("accept", "reject", "ignore")  # What Prodigy writes under `answer`.
_HELD = (True, "true", "True", "TRUE")


class Examples:
    """The checked rows, and what is known of them as a whole."""

    def __init__(self, table: Table, layout: Layout, spool: Spool) -> None:
        self.name = table.name
        self.notes = table.notes
        self.columns = Columns(table, layout)
        self.tags = layout.tags
        self.rows = 0
        self.skipped = 0
        self.dimensions: int | None = None
        self._table, self._layout, self._spool = table, layout, spool
        self._spellings, self._ids = Spellings(table, layout), IdCheck()
        self._empty, self._unlabelled, self._unaccepted = _Places(table), _Places(table), _Places(table)
        self._held, self._label_changes = _Places(table), 0
        # What a row with no label stands for. For tags, a blank usually means that none applies.
        self._blank: Any = [] if layout.tags and not layout.skip_unlabelled else NONE if layout.none == "" else None

    def batches(self, *, shuffle: bool = False) -> Iterator[Batch]:
        meant = self._labels
        label_of = {spelling: labels[0] for spelling, labels in meant.items() if labels}.__getitem__
        for batch in self._spool.shuffled() if shuffle else self._spool:
            if self.tags:
                rows = ({tag: None for spelling in row for tag in meant[spelling]} for row in batch.labels)
                batch = batch._replace(labels=[[tag for tag in row if tag != NONE] for row in rows])
            else:
                batch = batch._replace(labels=list(map(label_of, batch.labels)))
            yield batch if self.uses_ids else batch._replace(ids=[None] * len(batch.ids))

    @property
    def grouped(self) -> bool:
        """Whether rows of one label stand together, far more than chance would have it."""
        return not self.tags and too_few_changes(self._label_changes, self.counts.values())

    @property
    def ordered(self) -> bool:
        """Whether the rows have an order of their own, which the files of a folder lack."""
        return self._table.unit != "file"

    def check_labels(self, most: int, known: Iterable[Label] = ()) -> None:
        """Refuse a file that would take a model, which has the `known` labels, past its limit."""
        total = len(set(map(fold_label, [*self.counts, *known])))
        if total > most:
            cure = "Check --label, or raise the setting max_labels."
            reason = f"{self.name} would give the model {total:,} labels, and its limit is {most:,}"
            raise InputError(f"{reason} ({self.columns}). {cure}", "too_many_labels")

    def _load(self, advance: Callable[[float], None]) -> None:
        reader, verdicts = BatchReader(self.columns), self._verdict_column()
        for rows in self._table.batches():
            rows = rows if verdicts is None else self._without(rows, verdicts, _VERDICTS[1:], self._unaccepted)
            for column in self.columns.held:
                rows = self._without(rows, column, _HELD, self._held)
            self._add(reader.read(rows), [place for place, _ in rows])
            advance(self._table.progress())
        self._account_for_skipped()
        self._labels, self.counts = self._spellings.settle()
        if self.tags:
            del self.counts[NONE]
        flaw = self._ids.flaw(self.rows + self.skipped)
        self.uses_ids = flaw is None
        if flaw:
            self.notes.append(f"Left out the column 'id', which {flaw}. With --id id, a row replaces any with its id.")

    def _verdict_column(self) -> int | None:
        """The column in which an annotation tool says whether a row's label was accepted."""
        for column in self.columns.unused():
            values = set(self.columns.sample(column)) if self._table.columns[column] == "answer" else set()
            if values - {""} and values <= {*_VERDICTS, ""}:
                return column
        return None

    def _without(self, rows: list[Row], column: int, marks: tuple[object, ...], skipped: "_Places") -> list[Row]:
        keep = [cell not in marks for cell in self._table.cells(rows, column)]
        for (place, _), kept in zip(rows, keep, strict=True):
            if not kept:
                skipped.add(place)
        return list(compress(rows, keep))

    def _add(self, batch: Batch, places: list[Place]) -> None:
        if None in batch.texts or None in batch.labels:
            keep = list(map(self._is_usable, places, batch.texts, batch.labels, batch.vectors))
            batch = batch._replace(labels=[self._blank if label is None else label for label in batch.labels])
            batch, places = Batch(*(list(compress(column, keep)) for column in batch)), list(compress(places, keep))
        for place, vector in compress(zip(places, batch.vectors, strict=True), batch.vectors):
            self.dimensions = self.dimensions or len(vector)
            if len(vector) != self.dimensions:
                reason = f"the vector has {len(vector)} values, and those before it have {self.dimensions}."
                raise self._table.error(place, reason)
        self._spellings.add(batch.labels, places)
        self._label_changes += label_changes(batch.labels)
        self.rows += len(places)
        if self._layout.id is None:
            self._ids.add(batch)
        if places:
            self._spool.add(batch)

    def _is_usable(self, place: Place, text: object, label: object, vector: object) -> bool:
        if text is None and vector is None:
            self._empty.add(place)
            return False
        if label is None:
            self._unlabelled.add(place)
        return label is not None or self._blank is not None

    def _account_for_skipped(self) -> None:
        unlabelled, taught = self._unlabelled, self._blank is not None
        if unlabelled.count and not taught and not self._layout.skip_unlabelled and self.rows:
            cure = "Label them, or pass --skip-unlabelled, or --none '' if they fit no label."
            raise InputError(f"{self.name} has {unlabelled.describe('no label')}. {cure}", "bad_file")
        if self._unaccepted.count and not self.rows:
            raise InputError(f"No row of {self.name} has the answer 'accept'.", "bad_file")
        if self._held.count and not self.rows:
            raise InputError(f"Every row of {self.name} is marked 'held'. Remove that to teach them.", "bad_file")
        if not self.rows or (self.tags and unlabelled.count == self.rows and taught):
            lacking, flag = ("label", "--label") if unlabelled.count else ("text", "--text")
            raise InputError(f"No row of {self.name} has a {lacking}. Name its column with {flag}.", "bad_file")
        skipped = {"no text": self._empty, "an answer other than 'accept'": self._unaccepted}
        skipped["the mark 'held', which the exported model had not been taught"] = self._held
        if not taught:
            skipped["no label"] = unlabelled
        elif unlabelled.count:
            cure = " If they are yet to be labelled, pass --skip-unlabelled." * self.tags
            self.notes.append(f"Took it that no label applies to {unlabelled.describe('a blank')}.{cure}")
        for reason, places in skipped.items():
            if places.count:
                self.notes.append(f"Skipped {places.describe(reason)}.")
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
        self._first: list[Place] = []

    def add(self, place: Place) -> None:
        self.count += 1
        if self.count <= 5:
            self._first.append(place)

    def describe(self, trait: str) -> str:
        more = ", ..." if self.count > len(self._first) else ""
        return f"{counted(self.count, 'row')} with {trait} ({self._unit} {listing(self._first)}{more})"
