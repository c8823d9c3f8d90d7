"""Checking what labels are said to mean, alike for a model and for a client."""

from collections.abc import Iterable, Mapping
from typing import Any

from streamclf.common.limits import MAX_DESCRIPTION_LENGTH
from streamclf.errors import InputError
from streamclf.results import Label


def checked_descriptions(given: Mapping[Label, str] | Iterable[Label]) -> dict[Label, str]:
    """Of labels with their texts, or of labels alone. The labels themselves are not checked."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise InputError('Give the descriptions as {"label": "what it means"}, or a list of labels.', "bad_text")
    pairs: Any = given.items() if hasattr(given, "items") else ((label, "") for label in given)
    descriptions = {}
    for label, text in pairs:
        if isinstance(label, list | dict | set):
            raise InputError(f"A label is a string or an integer, not {type(label).__name__}.", "bad_label")
        if not isinstance(text, str | None):
            raise InputError(f"The description of {label!r} is {type(text).__name__}, and not a text.", "bad_text")
        if len(text := (text or "").strip()) > MAX_DESCRIPTION_LENGTH:
            limit = f"the limit of {MAX_DESCRIPTION_LENGTH:,} characters"
            raise InputError(f"The description of {label!r} is over {limit}.", "too_large")
        descriptions[label] = text.encode(errors="replace").decode()
    return descriptions
