"""Splitting a text into tokens: words, symbols, and single characters of the scripts that use no spaces.

A token is a stretch of letters. Each letter carries the key of its token so far, so a word's last letter has the
word's key, and its fourth has the key of its stem.
"""

import numpy as np

from streamclf.core.compiled import Bytes, Key, Record, Records, choose, inlined, kernel, prefetch, signed, unsigned
from streamclf.core.text.alphabet import ALONE, DIGIT, IN_ADDRESS, LAST, MARK, PUNCTUATION, VISIBLE

WINDOW = 4096  # Bytes. A longer text is split a window at a time, so that the room for it is bounded.
LETTERS_PER_BYTE, TOKENS_PER_BYTE = 6, 2  # At most: one character can fold to a whole phrase.
MOST_TOKENS = TOKENS_PER_BYTE * WINDOW

# What a token's kind has beyond the kinds of its letters.
TOUCHING = 1 << 20  # No space parts it from the token before.
SINGLE = 1 << 21  # It has one letter.
IN_CODE = 1 << 22  # It is part of an address, so it is not looked at for typos.

# A token's flags, which pass to its terms. A remembered example keeps the lowest byte, which bears on scoring.
FRESH = 1 << 0  # Its features are still to be derived.
REPLACED = 1 << 1  # Another spelling of it gives features too.
PIECE = 1 << 2  # It is a piece of a word that was plainly broken up.
TENTATIVE = 1 << 3  # It may be a wrong reading, so only features that the model already has count.
WORDLESS = 1 << 4  # It is punctuation.
GUESS = 1 << 5  # Of a term only: it may help a prediction, but is too unsure to be taught.
UNACCENTED = 1 << 6  # It is the plain spelling of a token that has accents, or is in a variant script.
PLAIN_WORD = 1 << 8  # Of a term only: it is a word of letters, keyed as in a text without fields.
FIELD_NAME = 1 << 9  # Of a term only: it says that a named field is present.
CLAUSE = 1 << 10  # Of a term only: it is how a clause begins.
SPELT_OUT = 1 << 11  # It was joined from single letters, and may be several words.
SCRIPT_SHIFT = 12  # The two bits from here hold the script that a tentative token was read in.
BOILERPLATE = 1 << 14  # Of a term only: it stands for a whole passage.

LETTER = np.dtype([("key", "u8"), ("end", "u4"), ("kind", "u4")])  # All of `kind` but DIGIT is of the token so far.
TOKEN = np.dtype(
    [
        ("key", "u8"),
        ("start", "u4"),  # In bytes.
        ("end", "u4"),
        ("first", "u4"),  # Its letters are `letters[first:stop]`.
        ("stop", "u4"),
        ("kind", "u4"),
        ("flags", "u2"),
        ("plan", "u2"),  # How it is to be respelt.
    ]
)

_AHEAD = 12  # Bytes: four ideographs. There are too many of those for their foldings to stay cached.

SEED = unsigned(0x243F6A8885A308D3)
_ODD = unsigned(0x9E3779B97F4A7C15)


@inlined
def with_letter(key: Key, point: int) -> Key:
    """The key of a token with one more letter."""
    return (key ^ unsigned(point)) * _ODD


@inlined
def with_mark(key: Key, point: int) -> Key:
    """A sum, because marks are typed in any order."""
    return key + extend(SEED, point << 8 | MARK)


@inlined
def with_point(key: Key, point: int) -> Key:
    """For a point of a spelling, which is negative if it is a mark."""
    return with_letter(key, point) if point >= 0 else with_mark(key, -point)


@inlined
def extend(key: Key, value: Key) -> Key:
    """The key of a sequence with one more value, mixed well enough that the value may be a key too."""
    mixed = with_letter(key, value)
    return mixed ^ (mixed >> unsigned(29))


@inlined
def decode(text: Bytes, at: int) -> tuple[int, int]:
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
def key_as_written(text: Bytes) -> Key:
    """The key of a ready token or a field's name. Nothing is folded."""
    key, at = SEED, 0
    while at < len(text):
        point, at = decode(text, at)
        key = with_letter(key, point)
    return key


@kernel
def window_end(text: Bytes, start: int, limit: int) -> int:
    """Where the window from `start` ends: at a space if there is one near, and never inside a character."""
    end = start + WINDOW
    if end >= limit:
        return limit
    for at in range(end, end - WINDOW // 2, -1):
        if text[at] <= 0x20:
            return at
    for _ in range(3):
        end -= text[end] & 0xC0 == 0x80
    return end


@inlined
def _add_letter(
    letters: Records, tokens: Records, folding: Record, start: int, end: int, so_far: tuple[int, int, Key, int]
) -> tuple[int, int, Key, int]:
    """`so_far` is how many letters and tokens there are, and the key and kind of the last letter.

    Where words end cannot be guessed, so everything is written, and only the counts depend on the kind.
    """
    size, count, key, before = so_far
    kind = signed(folding.kind)
    opens = (kind | before) & ALONE != 0
    key = with_letter(choose(opens, SEED, key), folding.point)
    letter, token = letters[unsigned(size)], tokens[unsigned(count)]
    visible = kind // VISIBLE & 1
    kind |= choose(opens, 0, before & ~DIGIT)
    letter.key, letter.end, letter.kind, token.first, token.start = key, end, kind, size, start
    return size + visible, count + (opens & visible), key, kind


@kernel
def split(alphabet: Records, text: Bytes, start: int, letters: Records, tokens: Records) -> tuple[int, int]:
    """Splits `text[start:]`, which is at most a window. Returns how many tokens there are, and all their kinds."""
    so_far, at = (signed(0), signed(0), SEED, signed(ALONE)), start
    while at < len(text):
        while at < len(text) and text[unsigned(at)] < 0x80:  # These fold to one letter each, and none is a mark.
            so_far = _add_letter(letters, tokens, alphabet[text[unsigned(at)]], at, at + 1, so_far)
            at += 1
        if at == len(text):
            break
        point, end = decode(text, at)
        folding = alphabet[unsigned(min(point, LAST))]
        if at + _AHEAD < len(text):
            prefetch(alphabet, decode(text, at + _AHEAD)[0] & 0xFFFF)
        while True:
            if not folding.kind & MARK:
                so_far = _add_letter(letters, tokens, folding, at, end, so_far)
            elif folding.point and so_far[3] & VISIBLE:
                letter = letters[unsigned(so_far[0] - 1)]
                key, kind = with_mark(so_far[2], folding.point), so_far[3] | folding.kind
                letter.key, letter.end, letter.kind = key, end, kind
                so_far = so_far[0], so_far[1], key, kind
            if not folding.more:
                break
            folding = alphabet[folding.more]
        at = end
    return so_far[1], _complete(letters, tokens, so_far[0], so_far[1])


@inlined
def _complete(letters: Records, tokens: Records, size: int, count: int) -> int:
    """Two blank tokens follow the last, so that a look ahead needs no test."""
    tokens[unsigned(count)].first, kinds, end, before = size, 0, -1, 0
    for at in range(count):
        token, stop = tokens[at], signed(tokens[at + 1].first)
        last = letters[unsigned(stop - 1)]
        kind = signed(last.kind) | TOUCHING * (token.start <= end) | SINGLE * (stop - token.first == 1)
        kind |= IN_CODE * ((before & IN_ADDRESS != 0) & (token.start <= end))
        token.key, token.end, token.stop, token.kind = last.key, last.end, stop, kind
        token.flags, token.plan = FRESH | WORDLESS * (kind & PUNCTUATION != 0), 0
        kinds, end, before = kinds | kind, signed(last.end), kind
    tokens[unsigned(count)].kind = tokens[unsigned(count + 1)].kind = 0
    return kinds
