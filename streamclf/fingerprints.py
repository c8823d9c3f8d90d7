"""What copies of a text share, so that erasure can recognise them without holding the text."""

import hashlib
import re
import unicodedata

from streamclf.text.items import readable

FINGERPRINT_BYTES = 16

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


def digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=FINGERPRINT_BYTES).digest()
