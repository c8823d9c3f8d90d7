"""What copies of a text share, so that erasure can recognise them without holding the text."""

import hashlib
import re
import struct
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from streamclf.core.text.items import encode_item, readable
from streamclf.results import Example, fold_label

FINGERPRINT_BYTES = 16
NO_EXAMPLE = "none"

_DISTINCTIVE = 40  # Characters. A shorter value of a field, such as a product's name, is shared by many items.

# White space, controls, the soft hyphen, zero-width and direction marks, variation selectors and the byte-order mark.
_UNSEEN = re.compile(
    r"[\s\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufe0f\ufeff]+"
)
_UNSEEN_ASCII = bytes(code for code in range(128) if _UNSEEN.match(chr(code)))


def fingerprint(item: str | bytes) -> bytes:
    r"""Of a text or an encoded item, whatever its spacing, case and Unicode form. It is empty for a blank one.

    >>> fingerprint("Café DE44 5001\r\n") == fingerprint("cafe\u0301\xa0de445001".encode()) != fingerprint("Café")
    True
    """
    encoded = item.encode(errors="replace") if isinstance(item, str) else item
    if encoded.isascii():
        folded = encoded.lower().translate(None, _UNSEEN_ASCII)
    else:
        text = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", readable(encoded)).casefold())
        folded = _UNSEEN.sub("", text).encode()
    return digest(folded) if folded else b""


def identity(item: Any, vector: Iterable[float] | None = None) -> bytes:
    """The fingerprint of the whole item. A vector stands for it only if it is blank, since texts may share one."""
    if item and (found := fingerprint(item if isinstance(item, str | bytes) else encode_item(item))):
        return found
    values = [] if vector is None else list(vector)
    return digest(struct.pack(f"<{len(values)}f", *values)) if values else b""


def of_long_fields(item: Any) -> set[bytes]:
    values = item.values() if isinstance(item, Mapping) else ()
    return {fingerprint(value) for value in values if isinstance(value, str) and len(value) >= _DISTINCTIVE} - {b""}


def of_copies(item: Any, vector: Iterable[float] | None = None) -> set[bytes]:
    """The identities that go with an erased item: its own, and those of its vector or a long field sent alone."""
    return {identity(item), identity(None, vector), *of_long_fields(item)} - {b""}


def of_example(example: Example | None) -> str:
    """It changes with the example's content and with its labels."""
    if example is None:
        return NO_EXAMPLE
    labels = sorted(map(fold_label, example.label if isinstance(example.label, list) else [example.label]))
    return digest(identity(example.text, example.vector) + "\0".join(labels).encode()).hex()


def digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=FINGERPRINT_BYTES).digest()
