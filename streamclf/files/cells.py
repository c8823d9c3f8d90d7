"""What one cell says, whichever format it came in."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

from streamclf.common import indicators
from streamclf.common.limits import (
    MAX_DIMENSIONS,
    MAX_ID_LENGTH,
    MAX_LABEL_LENGTH,
    MAX_MAGNITUDE,
    MAX_TAGS,
    MAX_TEXT_BYTES,
)
from streamclf.common.vectors import checked_vector
from streamclf.core.text.items import encode_item
from streamclf.errors import InputError
from streamclf.files.table import excerpt, listing
from streamclf.frames import field_value

TAG_SEPARATORS = re.compile("[,;|\n，；、]")
FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "x"], True) | dict.fromkeys(["0", "0.0", "false", "no", ""], False)

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_PRINTED_LIST = re.compile(r"""\[\s*(['"].*['"]|\d[\d,\s]*)?\s*\]""", re.DOTALL)
_PRINTED_OBJECT = re.compile(r"""\{(\s*['"].*)?\}""", re.DOTALL)
_PRINTED_ELEMENT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\d+""")
_NO_VALUE = frozenset(["NaN", "#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"])


def as_text(cell: Any) -> str:
    """A cell as a person would type it, without surrounding space."""
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or cell != cell:  # NaN is how pandas writes an empty cell.
        return ""
    if isinstance(cell, bool | list | dict):
        return json.dumps(cell, ensure_ascii=False, default=as_text)
    if isinstance(cell, bytes):  # Some Parquet writers do not mark their strings as such.
        return cell.decode(errors="replace").strip()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def is_flag(text: str) -> bool:
    return text.lower() in FLAGS


def mostly(test: Callable[[str], object], values: Iterable[str]) -> bool:
    """Whether most of the values that are not blank pass the test."""
    passed = [bool(test(value)) for value in values if value]
    return 2 * sum(passed) > len(passed)


def repeats(values: Sequence[str]) -> bool:
    """Whether values are categories rather than one of a kind."""
    return 2 * len(set(values)) <= len(values)


def read_text(cell: Any) -> str | list[str] | None:
    """A text without its indent, or ready tokens. None if the cell is blank."""
    if type(cell) is str and 4 * len(cell) <= MAX_TEXT_BYTES:  # Nearly every cell.
        return cell.lstrip(" ") if cell.strip() and cell not in _NO_VALUE else None
    if isinstance(cell, dict) or (isinstance(cell, list) and not all(isinstance(token, str) for token in cell)):
        cure = "See --text, --field and --vector."
        raise InputError(f"the text {excerpt(cell)} is neither a string nor a list of tokens. {cure}")
    text = cell if isinstance(cell, str | list) else as_text(cell)
    whole = text if isinstance(text, str) else " ".join(text)
    if len(whole.encode()) > MAX_TEXT_BYTES:
        raise InputError(f"the text is over the limit of {MAX_TEXT_BYTES:,} bytes. Shorten it.")
    return text if whole.strip() else None


def read_joined_text(*cells: Any) -> str | list[str] | None:
    texts = [text for cell in cells if (text := read_text(cell))]
    if len(texts) == 1:
        return texts[0]
    return read_text("\n".join(text if isinstance(text, str) else " ".join(text) for text in texts))


def read_fields(cells: dict[str, Any]) -> dict[str, Any] | None:
    """The named fields that are not blank. None if all are."""
    fields = {}
    for name, cell in cells.items():
        value = as_text(cell) if isinstance(cell, str | bytes) else field_value(cell)
        if value is not None and not (isinstance(value, str) and (not value or value in _NO_VALUE)):
            fields[name] = value
    encode_item(fields)  # Refuses what the model would.
    return fields or None


def read_label(cell: Any) -> str | None:
    labels = _listed(cell)
    if labels is not None and len(labels) > 1:
        raise several_labels(labels)
    return _label(cell if labels is None else next(iter(labels), None))


def read_tags(cell: Any, separator: str | None) -> list[str] | None:
    """The labels in a list, or between separators. None if the cell is blank, which an empty list is not."""
    labels = _listed(cell)
    if labels is None:
        if not isinstance(cell, dict) and (not (text := as_text(cell)) or text in _NO_VALUE):
            return None
        labels = (cell.split(separator) if separator else TAG_SEPARATORS.split(cell)) if type(cell) is str else [cell]
    indicators.check_row(given := list(filter(None, map(_label, labels))))
    tags = list(dict.fromkeys(given))
    if len(tags) > MAX_TAGS:
        raise InputError(f"the row has {len(tags):,} tags, and the limit is {MAX_TAGS}. Is --label right?")
    return tags


def read_flags(names: Iterable[str], cells: Iterable[Any]) -> list[str]:
    """The names of the one-hot columns, or of an object's keys, that are set."""
    labels = []
    for name, cell in zip(names, cells, strict=True):
        if (flag := FLAGS.get(as_text(cell).lower())) is None:
            raise InputError(f"the label {excerpt(name)} has the value {excerpt(as_text(cell))}. It takes 1 or 0.")
        if flag:
            labels.append(name)
    return labels


def several_labels(labels: Sequence[object]) -> InputError:
    return InputError(f"several labels on one row ({listing(labels)}). Keep one, or pass --method tags.")


def _listed(cell: Any) -> list[Any] | None:
    """The labels in a list or an object, or in one that JSON, Python or numpy printed into the cell."""
    if isinstance(cell, str) and _PRINTED_OBJECT.fullmatch(cell.strip()):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError):
            cell = ast.literal_eval(cell.strip()) if cell.strip().startswith("{'") else json.loads(cell)
    if isinstance(cell, dict):
        return _in_object(cell)
    if not (isinstance(cell, str) and _PRINTED_LIST.fullmatch(cell.strip())):
        return cell if isinstance(cell, list) else None
    with suppress(ValueError):
        return list(json.loads(cell))
    try:
        return list(map(ast.literal_eval, _PRINTED_ELEMENT.findall(cell)))
    except (ValueError, SyntaxError):
        return None


def _in_object(cell: dict[Any, Any]) -> list[Any] | None:
    """Annotation tools write `{"choices": ["billing"]}`, or `{"billing": 1, "bug": 0}`."""
    values = list(cell.values())
    if len(values) == 1 and isinstance(values[0], list):
        return values[0]
    numbers = all(isinstance(value, int | float | None) for value in values)
    return read_flags(cell, values) if numbers or (len(values) > 1 and mostly(is_flag, map(as_text, values))) else None


def _label(cell: Any) -> str | None:
    label = as_text(cell).rstrip("\0").encode(errors="replace").decode()  # Fixed-width exports pad with NUL.
    if isinstance(cell, dict | list):
        raise InputError(f"the label {excerpt(label)} is not a name. Give --label another column, or a dotted name.")
    if len(label) > MAX_LABEL_LENGTH:
        raise InputError(f"the label {excerpt(label)} is over {MAX_LABEL_LENGTH} characters. Is --label right?")
    return label if label and label not in _NO_VALUE else None


def read_id(cell: Any, flag: str = "--id") -> str | None:
    """An id, or the name of a source."""
    if len(text := as_text(cell)) > MAX_ID_LENGTH:
        raise InputError(f"{excerpt(text)} is over {MAX_ID_LENGTH} characters. Is {flag} right?")
    return text if text and text not in _NO_VALUE else None


def read_vector(*cells: Any) -> list[float] | None:
    """A vector from one cell that lists its numbers, or from a cell for each. None if all are blank."""
    values: Sequence[Any] = cells
    if len(cells) == 1 and isinstance(cell := cells[0], str | list):
        listed = cell.strip().strip("[]()") if isinstance(cell, str) else ""
        values = cell if isinstance(cell, list) else listed.split("," if "," in listed else None)
    if not any(map(as_text, values)):
        return None
    if len(values) > MAX_DIMENSIONS:
        raise InputError(f"the vector has {len(values):,} values; the limit is {MAX_DIMENSIONS:,}.")
    try:
        return checked_vector(list(map(float, values)))
    except (ValueError, TypeError, OverflowError):
        bad = next(
            (text for text in map(as_text, values) if not is_number(text) or abs(float(text)) > MAX_MAGNITUDE), ""
        )
    kind = f"finite numbers up to {MAX_MAGNITUDE:.0e}, written like 1234.5"
    raise InputError(f"the vector holds {excerpt(bad) if bad else 'no number in one place'}. It takes {kind}.")
