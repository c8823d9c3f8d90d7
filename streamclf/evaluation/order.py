"""Whether labels come grouped, as in a sorted file. An online model should then meet them in random order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from operator import ne


def label_changes(labels: Sequence[object]) -> int:
    """How many rows have another label than the row before."""
    return sum(map(ne, labels, islice(labels, 1, None)))


def too_few_changes(changes: int, counts: Iterable[int]) -> bool:
    """Whether labels with these counts change less than half as often as they would in random order."""
    counts = list(counts)
    return changes < (sum(counts) - sum(count**2 for count in counts) / sum(counts)) / 2


def is_grouped(labels: Sequence[object]) -> bool:
    return too_few_changes(label_changes(labels), Counter(labels).values())
