"""What one cell says, whichever format it came in."""

import json
import re
from collections.abc import Sequence
from typing import Any

from streamclf.errors import InputError
from streamclf.files.table import excerpt, listing
from streamclf.limits import MAX_DIMENSIONS, MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_MAGNITUDE, MAX_TEXT_BYTES

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PRINTED_LIST = re.compile(r"""\[\s*(['"]).*\1\s*,\s*['"].*\]""")
_NO_VALUE = frozenset(["NaN", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"])


def as_text(cell: Any) -> str:
    """A cell as a person would type it, without surrounding space."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:  # NaN is how pandas writes an empty cell.
        return ""
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False)
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def repeats(values: Sequence[str]) -> bool:
    """Whether values are categories rather than one of a kind."""
    return 2 * len(set(values)) <= len(values)


def read_text(cell: Any) -> str | list[str] | None:
    """A text as it stands, or ready tokens. None if the cell is blank."""
    if type(cell) is str and 4 * len(cell) <= MAX_TEXT_BYTES:  # Nearly every cell.
        return cell if cell.strip() else None
    if isinstance(cell, dict) or (isinstance(cell, list) and not all(isinstance(token, str) for token in cell)):
        raise InputError(f"the text {excerpt(cell)} is neither a string nor a list of tokens. See --text and --vector.")
    text = cell if isinstance(cell, str | list) else as_text(cell)
    whole = text if isinstance(text, str) else " ".join(text)
    if len(whole.encode()) > MAX_TEXT_BYTES:
        raise InputError(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes. Shorten it.")
    return text if whole.strip() else None


def read_label(cell: Any) -> str | None:
    if isinstance(cell, list) and len(cell) < 2:
        cell = cell[0] if cell else None
    label = as_text(cell)
    if isinstance(cell, list) or _PRINTED_LIST.fullmatch(label):
        raise several_labels(cell if isinstance(cell, list) else [label])
    if isinstance(cell, dict):
        raise InputError(f"the label {excerpt(label)} is an object. Name another column with --label.")
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"the label {excerpt(label)} is over {MAX_LABEL_LENGTH} characters. Is --label right?")
    return label if label and label not in _NO_VALUE else None


def several_labels(labels: Sequence[object]) -> InputError:
    return InputError(f"several labels on one row ({listing(labels)}). A model learns one label for each text.")


def read_id(cell: Any) -> str | None:
    if len(text := as_text(cell)) > MAX_ID_LENGTH:
        raise InputError(f"the id {excerpt(text)} is over {MAX_ID_LENGTH} characters. Is --id right?")
    return text or None


def read_vector(cells: Sequence[Any]) -> list[float] | None:
    """A vector from one cell that lists its numbers, or from a cell for each. None if all are blank."""
    values = cells
    if len(cells) == 1 and isinstance(cell := cells[0], str | list):
        listed = cell.strip().strip("[]()") if isinstance(cell, str) else ""
        values = cell if isinstance(cell, list) else listed.split("," if "," in listed else None)
    if not any(map(as_text, values)):
        return None
    if len(values) > MAX_DIMENSIONS:
        raise InputError(f"the vector has {len(values):,} values; the limit is {MAX_DIMENSIONS:,}.")
    try:
        vector = list(map(float, values))
        if sum(map(abs, vector)) <= MAX_MAGNITUDE:  # Settles nearly every vector at once; NaN fails it.
            return vector
    except (ValueError, TypeError, OverflowError):
        pass
    for text in map(as_text, values):
        if not is_number(text) or abs(float(text)) > MAX_MAGNITUDE:
            kind = f"finite numbers up to {MAX_MAGNITUDE:.0e}, written like 1234.5"
            raise InputError(
                f"the vector holds {excerpt(text) if text else 'no number in one place'}. It takes {kind}."
            )
    return vector
