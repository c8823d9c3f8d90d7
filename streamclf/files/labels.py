"""The labels of one file, and the different spellings among them."""

from collections import Counter
from collections.abc import Sequence

from streamclf.files.cells import TAG_SEPARATORS, as_text, is_number, several_labels
from streamclf.files.table import Layout, Place, Table, listing
from streamclf.results import NONE, fold_label


class Spellings:
    """Counts each spelling of a label, and settles on the commonest once all are known."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self._counts: Counter[str] = Counter()
        self._first_places: dict[str, Place] = {}

    def add(self, labels: Sequence[str], places: Sequence[Place]) -> None:
        known = len(self._counts)
        self._counts.update(labels)
        if len(self._counts) > known:
            for label, place in zip(labels, places, strict=True):
                self._first_places.setdefault(label, place)

    def settle(self) -> tuple[dict[str, str], Counter[str]]:
        """The label that each spelling stands for, and how many rows each label has."""
        # A column of whole numbers may have been saved as 1.0, 2.0 and so on.
        whole = all(is_number(spelling) and float(spelling).is_integer() for spelling in self._counts)
        plain = {
            spelling: as_text(float(spelling)) if whole and not spelling.lstrip("+-").isdecimal() else spelling
            for spelling in self._counts
        }
        keys = {spelling: fold_label(plain[spelling]) for spelling in self._counts}
        known = set(keys.values())
        commonest = {fold_label(self._layout.none or NONE): NONE, NONE: NONE}
        labels: dict[str, str] = {}
        for spelling, _ in self._counts.most_common():
            key = keys[spelling].removesuffix(".") if keys[spelling].removesuffix(".") in known else keys[spelling]
            labels[spelling] = commonest.setdefault(key, plain[spelling])
        counts: Counter[str] = Counter()
        for spelling, count in self._counts.items():
            self._refuse_joined(spelling, commonest)
            counts[labels[spelling]] += count
        if changed := [f"{spelling!r} as {label!r}" for spelling, label in labels.items() if spelling != label]:
            self._table.notes.append(f"Read {listing(changed)}.")
        if self._layout.none and NONE not in counts:
            self._table.notes.append(f"No row has the label {self._layout.none!r}, which --none names.")
        return labels, counts

    def _refuse_joined(self, spelling: str, known: dict[str, str]) -> None:
        """A cell like "billing; refund" holds two labels if each is also used alone."""
        parts = [part.strip() for part in TAG_SEPARATORS.split(fold_label(spelling))]
        if len(parts) > 1 and not self._layout.tags and all(part in known for part in parts):
            reason = several_labels([known[part] for part in parts])
            raise self._table.error(self._first_places[spelling], str(reason))
