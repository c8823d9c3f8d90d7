"""Refusing a 0 or 1 for each label, as scikit-learn writes them, where it would be read as the tags 0 and 1."""

from collections.abc import Sequence
from typing import Any

from streamclf.errors import InputError

FLAGS = frozenset([0, 1, "0", "1"])


def check_row(tags: Sequence[Any]) -> None:
    """For labels that are checked already. Tags are distinct, so flags are known by a repeat."""
    if FLAGS.issuperset(tags) and len(set(tags)) < len(tags):
        raise _error()


def check_rows(rows: Any) -> None:
    """For a caller's whole column of labels. Two columns of flags need have no repeat, but they come in both orders.

    Strings are let pass. The training log holds only those, and how it is cut into batches must not matter.
    """
    if getattr(rows, "ndim", 1) == 2 and not hasattr(rows, "columns"):
        is_matrix = rows.shape[1] > 1 and (hasattr(rows, "tocsr") or _are_flags(rows.flat))
    else:
        is_matrix = (
            isinstance(rows, list | tuple) and all(map(_is_row_of_flags, rows)) and len(set(map(tuple, rows))) > 1
        )
    if is_matrix:
        raise _error()


def _is_row_of_flags(row: Any) -> bool:
    return (isinstance(row, list | tuple) or getattr(row, "ndim", 0) == 1) and len(row) > 1 and _are_flags(row)


def _are_flags(values: Any) -> bool:
    return all(getattr(value, "ndim", 0) == 0 and value in (0, 1) for value in values)


def _error() -> InputError:
    cure = "Give the names of each row's labels, or a table with a named column of 0 and 1 for each label."
    return InputError(f"The labels look like an indicator matrix, with a 0 or 1 for each label. {cure}", "bad_label")
