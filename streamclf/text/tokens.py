"""Splitting a text into tokens: words, symbols, and single characters of the scripts that use no spaces.

A token is a stretch of letters. Each letter carries the key of its token so far, so a word's last letter has the
word's key, and its fourth has the key of its stem.
"""

import numpy as np

from streamclf.compiled import Bytes, Ints, Key, Records, choose, inlined, kernel, signed, unsigned
from streamclf.text.alphabet import ALONE, DIGIT, KIND_BITS, LAST, MARK, VISIBLE

READY = 0xFF  # Never part of UTF-8. It precedes each token of a text that came already split.
LETTERS_PER_BYTE, TOKENS_PER_BYTE = 6, 2  # At most: one character can fold to a whole phrase.

LETTER = np.dtype(
    [
        ("key", "u8"),
        ("digits", "u4"),  # A bit for each of the last letters, the lowest for this one: whether it is a digit.
        ("kind", "u1"),
        ("start", "u4"),  # In bytes.
        ("end", "u4"),
    ],
    align=True,
)

_SEED = unsigned(0x243F6A8885A308D3)
_ODD = unsigned(0x9E3779B97F4A7C15)


@inlined
def _spelt(key: Key, point: int) -> Key:
    """The key of a token with one more letter."""
    return (key ^ unsigned(point)) * _ODD


@inlined
def extend(key: Key, value: Key) -> Key:
    """The key of a sequence with one more value, mixed well enough that the value may be a key too."""
    mixed = _spelt(key, value)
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
def split(alphabet: Records, text: Bytes, letters: Records, bounds: Ints) -> int:
    """Returns how many tokens there are. Token `t` is `letters[bounds[t]:bounds[t + 1]]`."""
    tokens = size = start = end = entry = digits = 0
    key, previous = _SEED, ALONE
    while entry or end < len(text):
        if not entry:
            start = end
            point, end = _decode(text, start)
            entry = min(point, LAST)
        folding = alphabet[unsigned(entry)]
        folded, entry = signed(folding.letter), signed(folding.more)
        if folded & MARK:
            if previous & VISIBLE and folded != MARK:
                key += extend(_SEED, folded)  # A sum, because marks are typed in any order.
                letters[size - 1].key, letters[size - 1].end = key, end
            continue
        # Where words end cannot be guessed, so everything is written, and only the counts depend on the kind.
        opens = (folded | previous) & ALONE != 0
        key = _spelt(choose(opens, _SEED, key), folded >> KIND_BITS)
        digits = 2 * digits + (folded & DIGIT)
        letter = letters[unsigned(size)]
        letter.key, letter.digits, letter.kind, letter.start, letter.end = key, digits, folded, start, end
        bounds[unsigned(tokens)] = size
        visible = folded // VISIBLE & 1
        tokens += opens & visible
        size += visible
        previous = folded
    bounds[tokens] = size
    return tokens


@kernel
def split_ready(text: Bytes, letters: Records, bounds: Ints) -> int:
    """Like `split`, for a text that starts with READY. Nothing is folded, and a token counts as one letter."""
    tokens = at = bounds[0] = 0
    while at < len(text):
        if text[at] == READY:
            letters[tokens].key, letters[tokens].kind = _SEED, VISIBLE
            tokens, at = tokens + 1, at + 1
            bounds[tokens] = tokens
        else:
            point, at = _decode(text, at)
            letters[tokens - 1].key = _spelt(letters[tokens - 1].key, point)
    return tokens
