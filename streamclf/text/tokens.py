"""Splitting a text into tokens: words, symbols, and single characters of the scripts that use no spaces."""

import numpy as np

from streamclf.compiled import Bytes, Key, Records, inlined, kernel
from streamclf.text.alphabet import DIGIT, KIND_BITS, LAST, LETTER, MARK, SPACE, UNSPACED, Alphabet

READY = 0xFF  # Never part of UTF-8. It precedes each token of a text that came already split.
TOKENS_PER_BYTE = 2  # At most: one character can fold to several.
STEM, LONG_STEM = 4, 5

TOKEN = np.dtype(
    [
        ("key", "u8"),
        ("stem", "u8"),  # The key of the first letters, if the word is longer.
        ("long_stem", "u8"),
        ("shape", "u8"),  # The key of which characters are digits.
        ("start", "u4"),  # In bytes.
        ("end", "u4"),
        ("length", "u4"),
        ("has_digit", "?"),
        ("unspaced", "?"),
    ],
    align=True,
)

_SEED = np.uint64(0x243F6A8885A308D3)
_ODD = np.uint64(0x9E3779B97F4A7C15)


@inlined
def extend(key: Key, value: Key) -> Key:
    """The key of a sequence with one more value."""
    mixed = (key ^ np.uint64(value)) * _ODD
    return mixed ^ (mixed >> np.uint64(29))


@inlined
def _decode(text: Bytes, at: int) -> tuple[int, int]:
    """The code point at a byte, and where the next begins. It stays in bounds whatever the bytes."""
    point = int(np.int64(text[np.uint64(at)]))
    if point < 0x80:
        return point, at + 1
    width = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    point &= 0x7F >> width
    end = min(at + width, len(text))
    for following in range(at + 1, end):
        point = point << 6 | text[np.uint64(following)] & 0x3F
    return point, end


@kernel
def split(alphabet: Alphabet, text: Bytes, tokens: Records) -> int:
    """Fills `tokens` and returns how many there are."""
    count = at = length = 0
    key = shape = _SEED
    token = tokens[0]
    previous = SPACE
    while at < len(text):
        point, end = _decode(text, at)
        point = min(point, LAST)
        for place in range(alphabet.starts[point], alphabet.starts[point + 1]):
            letter, kind = alphabet.letters[place] >> KIND_BITS, alphabet.letters[place] & (1 << KIND_BITS) - 1
            if kind == SPACE:
                previous = SPACE
                continue
            if kind == MARK and previous != SPACE:
                key += extend(_SEED, letter)  # A sum, because marks are typed in any order.
            else:
                if kind > DIGIT or previous > DIGIT:
                    token = tokens[count]
                    count += 1
                    key, shape, length = _SEED, _SEED, 0
                    token.start, token.has_digit, token.unspaced = at, False, kind == UNSPACED
                elif length == STEM:
                    token.stem = key
                elif length == LONG_STEM:
                    token.long_stem = key
                key, length = extend(key, letter), length + 1
                shape = shape * _ODD + np.uint64(kind)
                previous = LETTER if kind == MARK else kind
                token.has_digit |= kind == DIGIT
            token.key, token.shape, token.length, token.end = key, shape, length, end
        at = end
    return count


@kernel
def split_ready(text: Bytes, tokens: Records) -> int:
    """Like `split`, for a text that starts with READY. Nothing is folded."""
    count = at = 0
    while at < len(text):
        if text[at] == READY:
            tokens[count].key, tokens[count].unspaced = _SEED, False
            count, at = count + 1, at + 1
        else:
            point, at = _decode(text, at)
            tokens[count - 1].key = extend(tokens[count - 1].key, point)
    return count
