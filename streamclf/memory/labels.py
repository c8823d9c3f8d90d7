"""Labels: the record that kernels keep for each, and the names that users gave them. A label's number is its column."""

from array import array
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from streamclf.compiled import MISSING, Flags, Records
from streamclf.errors import InputError
from streamclf.limits import MAX_LABEL_LENGTH
from streamclf.results import Label, fold_label

STORED_LABEL = np.dtype(
    [
        ("given", "<i8"),  # Examples that were given this label.
        ("count", "<i8"),  # Examples that teach it. The two differ only after drift.
        ("vectors", "<i8"),
        ("suspicion", "<f8"),  # The evidence that what it used to mean now has another label,
        ("heir", "<i4"),  # namely this one,
        ("onset", "<i8"),  # since this example.
    ]
)
LABEL = np.dtype(
    [*STORED_LABEL.descr, ("mass", "i8"), ("remembered", "i4"), ("oldest", "i4"), ("newest", "i4")], align=True
)


def in_use(labels: Records) -> Flags:
    return np.asarray((labels["given"] > 0) | (labels["count"] > 0))


@lru_cache(4096, typed=True)
def _checked_key(label: Label) -> str:
    if not isinstance(label, str | int | np.integer):
        raise InputError(f"A label is a string or an integer, not {type(label).__name__}.", "bad_label")
    if len(str(label)) > MAX_LABEL_LENGTH:
        raise InputError(f"The label is over the limit of {MAX_LABEL_LENGTH} characters.", "bad_label")
    if not fold_label(str(label)):
        raise InputError("The label is empty.", "bad_label")
    if str(label) != str(label).encode(errors="replace").decode():
        raise InputError("The label holds a lone surrogate, which is not text.", "bad_label")
    return fold_label(label)


class Names(dict[Label, int]):
    """Maps any spelling of a label to its column, or to MISSING. Looking up what is no label raises InputError."""

    def __init__(self, spellings: Iterable[Label | None] = ()) -> None:
        self.spellings = list(spellings)  # By column, as first given. None marks a free column.
        super().__init__({name: column for column, name in enumerate(self.spellings) if name is not None})
        self._folded = {fold_label(name): column for name, column in self.items()}

    def __missing__(self, label: Label) -> int:
        return self._folded.get(_checked_key(label), MISSING)

    def columns(self, labels: Iterable[Label]) -> "array[int]":
        return array("i", [self[label] for label in labels])

    def add(self, label: Label) -> int:
        """Gives the label the first free column."""
        label = label.item() if isinstance(label, np.generic) else label
        column = [*self.spellings, None].index(None)
        self.spellings[column : column + 1] = [label]
        self[label] = self._folded[fold_label(label)] = column
        return column
