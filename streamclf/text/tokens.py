"""Splitting a text into tokens: words, symbols, and single characters of the scripts that use no spaces.

A token is a stretch of letters. Each letter carries the key of its token so far, so a word's last letter has the
word's key, and its fourth has the key of its stem.
"""

import numpy as np

from streamclf.compiled import Bytes, Ints, Key, Records, choose, inlined, kernel, signed, unsigned
from streamclf.text.alphabet import DIGIT, KIND_BITS, LAST, MARK, SPACE, UNSPACED, Alphabet

READY = 0xFF  # Never part of UTF-8. It precedes each token of a text that came already split.
LETTERS_PER_BYTE, TOKENS_PER_BYTE = 6, 2  # At most: one character can fold to a whole phrase.

LETTER = np.dtype(
    [
        ("key", "u8"),
        ("digits", "u4"),  # A 1, then a bit for each letter of the token so far: whether it is a digit.
        ("unspaced", "u4"),
        ("start", "u4"),  # In bytes.
        ("end", "u4"),
    ]
)

_SEED = unsigned(0x243F6A8885A308D3)
_ODD = unsigned(0x9E3779B97F4A7C15)


@inlined
def extend(key: Key, value: Key) -> Key:
    """The key of a sequence with one more value."""
    mixed = (key ^ unsigned(value)) * _ODD
    return mixed ^ (mixed >> unsigned(29))


@inlined
def _decode(text: Bytes, at: int) -> tuple[int, int]:
    """The code point at a byte, and where the next begins. It stays in bounds whatever the bytes."""
    point = signed(text[unsigned(at)])
    if point < 0x80:
        return point, at + 1
    width = 2 if point < 0xE0 else 3 if point < 0xF0 else 4
    if at + width > len(text):
        return LAST, len(text)
    point = (point & 0x7F >> width) << 6 | signed(text[unsigned(at + 1)]) & 0x3F
    if width > 2:
        point = point << 6 | signed(text[unsigned(at + 2)]) & 0x3F
    if width > 3:
        point = point << 6 | signed(text[unsigned(at + 3)]) & 0x3F
    return point, at + width


@kernel
def split(alphabet: Alphabet, text: Bytes, letters: Records, bounds: Ints) -> int:
    """Returns how many tokens there are. Token `t` is `letters[bounds[t]:bounds[t + 1]]`."""
    tokens = size = at = 0
    key, digits, previous = _SEED, 1, SPACE
    while at < len(text):
        point, end = _decode(text, at)
        point = min(point, LAST)
        for place in range(alphabet.starts[unsigned(point)], alphabet.starts[unsigned(point + 1)]):
            folded = signed(alphabet.letters[place])
            kind = folded & (1 << KIND_BITS) - 1
            if kind == MARK:
                if previous != SPACE:
                    key += extend(_SEED, folded >> KIND_BITS)  # A sum, because marks are typed in any order.
                    letters[size - 1].key, letters[size - 1].end = key, end
                continue
            # Where words end cannot be guessed, so everything is written, and only the counts depend on the kind.
            opens = max(kind, previous) > DIGIT
            key = extend(choose(opens, _SEED, key), folded >> KIND_BITS)
            digits = choose(opens, signed(1), digits) << 1 | (kind == DIGIT)
            letter = letters[unsigned(size)]
            letter.key, letter.digits, letter.unspaced, letter.start, letter.end = (
                key,
                digits,
                kind == UNSPACED,
                at,
                end,
            )
            bounds[unsigned(tokens)] = size
            tokens += opens & (kind != SPACE)
            size += kind != SPACE
            previous = kind
        at = end
    bounds[tokens] = size
    return tokens


@kernel
def split_ready(text: Bytes, letters: Records, bounds: Ints) -> int:
    """Like `split`, for a text that starts with READY. Nothing is folded, and a token counts as one letter."""
    tokens = at = bounds[0] = 0
    while at < len(text):
        if text[at] == READY:
            letters[tokens].key, letters[tokens].unspaced = _SEED, False
            tokens, at = tokens + 1, at + 1
            bounds[tokens] = tokens
        else:
            point, at = _decode(text, at)
            letters[tokens - 1].key = extend(letters[tokens - 1].key, point)
    return tokens
