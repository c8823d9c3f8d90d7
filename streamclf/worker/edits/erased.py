"""Recognising what some erasures remove. Texts are known by their digests, so that none has to be kept."""

import struct
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.common.fingerprints import fingerprint, identity, of_copies, of_long_fields
from streamclf.core.text.items import MAIN_FIELD
from streamclf.errors import InputError
from streamclf.store.training.edits import Place
from streamclf.worker.edits.replay import name_of

Owner = tuple[str, str]  # "id" or "source", and its value.


class Erased:
    """What had an id or a source before its erasure was asked for, and every copy of those texts.

    An erasure is known by its place in the log.
    """

    def __init__(self) -> None:
        self.digests: dict[bytes, Place] = {}  # With the first erasure that names each.
        self.wholes: set[bytes] = set()  # Those of whole items, which are erased as a field of a request too.
        self.found: set[Place] = set()  # The erasures that have named something.
        self.met: set[bytes] = set()  # The digests of which a copy has turned up.
        self.owners: dict[Owner, list[tuple[Place, Place]]] = defaultdict(list)  # Until where, and for which erasure.

    def add(self, item: Any, vector: Iterable[float] | None, erasure: Place) -> None:
        self.add_digests(of_copies(item, vector), erasure)
        self.wholes.add(identity(item))
        self.found.add(erasure)

    def add_digests(self, digests: Iterable[bytes], erasure: Place) -> None:
        for digest in digests:
            self.digests[digest] = min(erasure, self.digests.get(digest, erasure))
            self.found.add(erasure)

    def erasure_of(self, record: dict[str, Any], sent: Place) -> Place | None:
        """The first that names a message, an outcome or an example by its id or its source."""
        names = [
            ("id", name_of(record[field])) for field in ("id", "request", "handle") if record.get(field) is not None
        ]
        names += [("source", str(record["source"]))] if record.get("source") is not None else []
        return min((by for name in names for until, by in self.owners.get(name, ()) if sent < until), default=None)

    def is_item(self, item: Any, vector: Iterable[float] | None = None) -> bool:
        """A field that two items share is no sign of a copy: it may be a browser's name."""
        return self.meets({identity(item, vector)} | (self.wholes & of_long_fields(item)))

    def meets(self, digests: set[bytes]) -> bool:
        """Whether any of a kept text's digests is erased."""
        self.met |= (erased := self.digests.keys() & digests)
        return bool(erased)

    def appears_in(self, value: object, sent: Place) -> bool:
        """Whether any part of a decoded message or outcome is erased. JSON inside a string is opened too."""
        if isinstance(value, list):
            return any(self.appears_in(each, sent) for each in value)
        if isinstance(value, dict):
            if self.erasure_of(value, sent) or self.is_item(*content_of(value)):
                return True
            return any(self.appears_in(each, sent) for name, each in value.items() if not _are_fields(name, value))
        if not isinstance(value, str):
            return False
        return self.meets({fingerprint(value)}) or (value.lstrip()[:1] in "[{" and self.appears_in(opened(value), sent))


def _are_fields(name: str, record: dict[str, Any]) -> bool:
    """Whether a value is an item's named fields, which have been judged together."""
    return name in ("fields", "text") and isinstance(content_of(record)[0], dict)


def content_of(record: dict[str, Any]) -> tuple[Any, Any]:
    """A message's item and vector. One that was rejected may hold junk, and then counts for its text alone."""
    text, *parts = map(record.get, ("text", "tokens", "fields", "vector"))
    tokens, fields, vector = (opened(part) if isinstance(part, str) else part for part in parts)
    with suppress(InputError, TypeError, AttributeError, OverflowError, struct.error):
        item = (fields if text is None else {**fields, MAIN_FIELD: text}) if fields else tokens or text
        of_copies(item, vector)
        return item, vector
    return text if isinstance(text, str) else None, None


def opened(text: str) -> Any:
    """The JSON value, or None if it is not JSON."""
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def around(entry: str) -> Place:
    """An entry of another stream, as a place in the log. In the same millisecond, it counts as the earlier."""
    milliseconds = entry.partition("-")[0]
    return int(milliseconds) if milliseconds.isdecimal() else 0, 0, -1


def cause_of(record: dict[str, Any], entry: bytes) -> Place:
    """When the item was sent that an outcome is about."""
    cause = str(record.get("request") or record.get("entry") or entry.decode())
    if record.get("stream") == "train":
        with suppress(ValueError):
            milliseconds, sequence = map(int, cause.split("-"))
            return milliseconds, sequence, int(record.get("item") or 0)
    return around(cause)
