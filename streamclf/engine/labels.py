"""Labels and classes, which share one table of columns.

A label is a name that users give. A class is what the scorers have learnt in one column. At first each label has
the class in its own column. When labels change meaning, a class is pointed at another label, or at none, and nothing
that was learnt has to move. So a switch is cheap, and can be taken back whole.
"""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from functools import lru_cache
from typing import cast

import numpy as np

from streamclf.common.limits import MAX_LABEL_LENGTH
from streamclf.core.compiled import MISSING, Flags, Ints, Record, Records, inlined
from streamclf.errors import InputError
from streamclf.results import Label, fold_label, spelling_of

_MOST_FOUND = 20_000  # Spellings.

# A column's record. Kernels also see `count`, which `count_of` gives.
LABEL_FIELDS = [
    ("given", "<i8"),  # Examples that were given the label.
    ("taught", "<i8"),  # Examples that teach the class.
    ("vectors", "<i8"),  # Those of them that have a vector.
    ("described", "<i8"),  # Whether it stands for the description of the label that it answers.
    ("meaning", "<i4"),  # The label that the class answers, or MISSING.
    ("former", "<i4"),  # Its meaning before the last switch.
    ("established", "<i8"),  # The last serial at which the class had too few examples to be foretold.
    ("run", "<i8"),  # How many examples in a row had the class,
    ("run_end", "<i8"),  # up to this turn.
    ("run_hold", "<i8"),  # The number of the hold that this run is under, or 0.
    ("suspicion", "<f8"),  # The guard's test of its samples.
    ("excess", "<f8"),  # How far the inverse of their lift usually lies above 1.
    ("onset", "<i8"),
    ("alarmed", "<i8"),
    ("cut", "<f8"),  # With a recall target, the probability from which the label is given. Else 0.
]


@inlined
def can_score_vectors(labels: Records, rules: Record) -> bool:
    points = 0
    for label in labels:
        points += label.vectors
    return bool(points > 0 or (rules.described and rules.encoded))


@inlined
def count_of(label: Record) -> int:
    """Its examples, but 1 if it has only a description, and 0 if it answers no label."""
    return int(max(label.taught, label.described) * (label.meaning != MISSING))


def set_meaning(labels: Records, meaning: Ints) -> None:
    labels["meaning"] = meaning
    labels["count"] = np.maximum(labels["taught"], labels["described"]) * (meaning != MISSING)


def answerable(labels: Records, meaning: str = "meaning") -> Flags:
    """Which labels some class answers, from its examples or a description."""
    result = np.zeros(len(labels) + 1, np.bool_)  # The last place takes MISSING.
    result[labels[meaning][(labels["taught"] > 0) | (labels["described"] > 0)]] = True
    return result[:-1]


@lru_cache(4096, typed=True)
def checked_key(label: Label) -> str:
    if not isinstance(label, str | int | np.integer | np.bool_):
        raise InputError(f"A label is a string or an integer, not {type(label).__name__}.", "bad_label")
    if isinstance(label, int) and not -(1 << 63) <= label < 1 << 64:
        raise InputError("A model file cannot hold an integer label of over 64 bits. Give it as a string.", "bad_label")
    if len(text := spelling_of(label)) > MAX_LABEL_LENGTH:
        raise InputError(f"The label is over the limit of {MAX_LABEL_LENGTH} characters.", "bad_label")
    if not fold_label(text):
        raise InputError("The label is empty.", "bad_label")
    if text != text.encode(errors="replace").decode():
        raise InputError("The label holds a lone surrogate, which is not text.", "bad_label")
    return fold_label(label)


def storable(label: Label) -> Label:
    """Of the subclasses of `str` and `int`, a model file can hold only booleans and enums."""
    if isinstance(label, np.generic):
        return cast(Label, label.item())
    if isinstance(label, bool | Enum):
        return label
    return spelling_of(label) if isinstance(label, str) else int(label)


class Names:
    """The names of the columns, their descriptions, and the old names that lead to them."""

    def __init__(
        self,
        spellings: Iterable[Label | None] = (),
        aliases: Mapping[str, Label | None] = {},
        descriptions: Mapping[int, str] = {},
    ) -> None:
        self.descriptions = dict(descriptions)  # By column.
        self.spellings = list(spellings)  # By column, as first given. None if the column has no label.
        self.aliases = dict(aliases)  # By the key of an old name: the present one, or None if it is retired.
        self._columns = {fold_label(name): column for column, name in self.by_column().items()}
        self._found: dict[Label, int] = {}  # The columns of strings that have been looked up, as they were spelt.

    def __len__(self) -> int:
        return len(self._columns)

    def copy(self) -> "Names":
        return Names(self.spellings, self.aliases, self.descriptions)

    def by_column(self, wanted: Flags | None = None) -> dict[int, Label]:
        """All labels, or those wanted."""
        names = enumerate(self.spellings)
        return {column: name for column, name in names if name is not None and (wanted is None or wanted[column])}

    def described(self) -> dict[Label, str]:
        return {name: self.descriptions[at] for at, name in self.by_column().items() if at in self.descriptions}

    def resolve(self, label: Label) -> Label | None:
        """The name that a label now goes by, or None if it is retired. What is no label raises InputError."""
        return self.aliases.get(checked_key(label), storable(label))

    def column(self, label: Label) -> int:
        """The column of a label in any spelling or by an old name, or MISSING."""
        column = self._columns.get(key := checked_key(label), MISSING)
        if column == MISSING and (present := self.aliases.get(key)) is not None:
            return self._columns.get(fold_label(present), MISSING)
        if column != MISSING and type(label) is str and key not in self.aliases and len(self._found) < _MOST_FOUND:
            self._found[label] = column
        return column

    def are_found(self, labels: Iterable[Label]) -> bool:
        """Whether all are present names that have been looked up before. That is quick."""
        return all(map(self._found.__contains__, labels))

    def columns(self, labels: Sequence[Label]) -> "array[int]":
        return array("i", map(self._found.__getitem__ if self.are_found(labels) else self.column, labels))

    def assign(self, column: int, label: Label | None) -> None:
        """Names a column, which may be the one after the last that has been used, or takes its name away."""
        if column < len(self.spellings) and (old := self.spellings[column]) is not None:
            del self._columns[fold_label(old)]
            self._found.clear()
        self.spellings[column : column + 1] = [label]
        if label is not None:
            self._columns[fold_label(label)] = column

    def redirect(self, old: Label, new: Label | None) -> None:
        """From now on `old`, and every name that led to it, leads to `new`."""
        key = fold_label(old)
        self._found.clear()
        leading = [name for name, target in self.aliases.items() if target is not None and fold_label(target) == key]
        self.aliases |= dict.fromkeys([*leading, key], new)
        if new is not None:
            self.aliases.pop(fold_label(new), None)
