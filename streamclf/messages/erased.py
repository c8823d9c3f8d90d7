"""Recognising erased texts by their digests, so that a job can name them without holding them."""

import struct
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.fingerprints import digest, fingerprint
from streamclf.text.items import MAIN_FIELD, encode_item

_DISTINCTIVE = 40  # Characters. A shorter value of a field, such as a product's name, is shared by many items.


def digests_of(item: Any, vector: Iterable[float] | None = None) -> list[bytes]:
    """Of an item as explanations show it, then of its longest field. Without an item, of the vector."""
    if not item:
        values = list(vector or ())
        return [digest(struct.pack(f"<{len(values)}f", *values))] if values else []
    texts = [item if isinstance(item, str) else encode_item(item)]
    if isinstance(item, dict):
        longest = max((value for value in item.values() if isinstance(value, str)), key=len, default="")
        texts += [longest] if len(longest) >= _DISTINCTIVE else []
    return list(filter(None, map(fingerprint, texts)))  # A blank one would match every empty value.


class Erased:
    """What one erasure removes: the texts with these `digests`, and whatever has this `id` or `source`."""

    def __init__(self, digests: Iterable[bytes], id: str | None = None, source: str | None = None) -> None:
        self.digests, self.id, self.source = set(digests), id, source

    def is_item(self, item: Any, vector: Iterable[float] | None = None) -> bool:
        return not self.digests.isdisjoint(digests_of(item, vector))

    def appears_in(self, value: object) -> bool:
        """Whether any part of a decoded message or outcome is erased. JSON inside a string is opened too."""
        if isinstance(value, list):
            return any(map(self.appears_in, value))
        if isinstance(value, dict):
            return self.owns(value) or self.is_content(value) or any(map(self.appears_in, value.values()))
        if not isinstance(value, str):
            return False
        return fingerprint(value) in self.digests or (value.lstrip()[:1] in "[{" and self.appears_in(opened(value)))

    def owns(self, record: dict[str, Any]) -> bool:
        if self.id is not None:
            return self.id in (str(record.get("id") or ""), record.get("request"))
        return self.source is not None and self.source == str(record.get("source") or "")

    def is_content(self, record: dict[str, Any]) -> bool:
        return self.is_item(*content_of(record))


def content_of(record: dict[str, Any]) -> tuple[Any, Any]:
    """A message's item and vector. One that was rejected may hold junk, and then counts for its text alone."""
    text, *parts = map(record.get, ("text", "tokens", "fields", "vector"))
    tokens, fields, vector = (opened(part) if isinstance(part, str) else part for part in parts)
    with suppress(InputError, TypeError, AttributeError, OverflowError, struct.error):
        item = (fields if text is None else {**fields, MAIN_FIELD: text}) if fields else tokens or text
        digests_of(item, vector)
        return item, None if item else vector
    return text if isinstance(text, str) else None, None


def opened(text: str) -> Any:
    """The JSON value, or None if it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
