"""The labels of one file, and the slips of typing among them."""

import re
from collections import Counter
from collections.abc import Sequence

from streamclf.files.cells import as_text, is_number, several_labels
from streamclf.files.table import Table, listing
from streamclf.results import fold_label


class Labels:
    """Counts each spelling, and settles on one for each label once all are known."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._counts: Counter[str] = Counter()
        self._places: dict[str, int | str] = {}

    def add(self, labels: Sequence[str], places: Sequence[int | str]) -> None:
        known = len(self._counts)
        self._counts.update(labels)
        if len(self._counts) > known:
            for label, place in zip(labels, places, strict=True):
                self._places.setdefault(label, place)

    def settle(self) -> tuple[dict[str, str], Counter[str]]:
        """The label that each spelling stands for, and how many rows each label has."""
        # A column of whole numbers may have been saved as 1.0, 2.0 and so on.
        whole = all(is_number(spelling) and float(spelling).is_integer() for spelling in self._counts)
        first: dict[str, str] = {}
        for spelling in self._counts:
            plain = as_text(float(spelling)) if whole and not spelling.lstrip("+-").isdecimal() else spelling
            first.setdefault(fold_label(spelling), plain)
        meant: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for spelling, count in self._counts.items():
            key = fold_label(spelling)
            self._refuse_joined(spelling, key, first)
            meant[spelling] = first.get(key.removesuffix("."), first[key])
            counts[meant[spelling]] += count
        if slips := [f"{spelling!r} as {label!r}" for spelling, label in meant.items() if spelling != label]:
            self._table.notes.append(f"Read {listing(slips)}.")
        return meant, counts

    def _refuse_joined(self, spelling: str, key: str, known: dict[str, str]) -> None:
        """A cell like "billing; refund" holds two labels if each is also used alone."""
        parts = [part.strip() for part in re.split("[,;|\n]", key)]
        if len(parts) > 1 and all(part in known for part in parts):
            reason = several_labels([known[part] for part in parts])
            raise self._table.error(self._places[spelling], str(reason))
