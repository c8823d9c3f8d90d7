"""The distinct features of one text. Saved models hold their keys, so a change here is a new ALGORITHM."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    Bytes,
    Ints,
    Key,
    Record,
    Records,
    choose,
    inlined,
    kernel,
    record,
    rough_log,
    signed,
    unsigned,
)
from streamclf.text.alphabet import UNSPACED, alphabet
from streamclf.text.tokens import LETTER, LETTERS_PER_BYTE, READY, TOKENS_PER_BYTE, extend, split, split_ready
from streamclf.text.vocabulary import Vocabulary, expect, place_of

WORD, PART, PAIR, WHOLE = range(4)  # The kinds of feature. A key's two lowest bits hold its kind.
KINDS = 4
OPENING = 128  # Tokens. Further in, a text has words enough, and their parts and pairs add only time.
_SHORTEST_STEM = 4  # Letters.

TERM = np.dtype(
    [
        ("key", "u8"),
        ("first", "u4"),  # The tokens that it first came from.
        ("last", "u4"),
        ("count", "i4"),
        ("feature", "i4"),  # Its number in the vocabulary, or -1.
        ("weight", "f4"),
    ],
    align=True,
)

_PLACES_PER_TERM, _SPARE_PLACES = 4, 1024  # So that the terms of a short text almost never collide.
_EDGE, _LENGTH = unsigned(1), unsigned(2)


class Reader(NamedTuple):
    """Room to read one text."""

    head: Record
    alphabet: Records
    letters: Records
    bounds: Ints
    terms: Records
    sorted: Records  # The same terms, once the vocabulary has put those that it has first.
    seen: NDArray[np.int64]  # A hash table of the terms' places, plus `head.terms`. Any less counts as empty.


def new_reader(text_bytes: int) -> Reader:
    letters, tokens = LETTERS_PER_BYTE * text_bytes + 1, TOKENS_PER_BYTE * text_bytes + 1
    terms = 2 * tokens + 4 * OPENING + 8
    return Reader(
        record(np.dtype([("terms", "i8")])),
        alphabet(),
        np.zeros(letters, LETTER),
        np.zeros(tokens, np.int32),
        np.zeros(terms, TERM),
        np.zeros(terms, TERM),
        np.full(_PLACES_PER_TERM * terms + _SPARE_PLACES, -1),
    )


@inlined
def fits(reader: Reader, text: Bytes) -> bool:
    return LETTERS_PER_BYTE * len(text) < len(reader.letters)


@inlined
def kind_of(key: Key) -> int:
    return signed(key) & (KINDS - 1)


@inlined
def _write(terms: Records, count: int, key: Key, kind: int, first: int, last: int) -> int:
    term = terms[unsigned(count)]
    term.key, term.first, term.last = key << unsigned(2) | unsigned(kind), first, last
    return count + 1


@inlined
def _join(left: Key, right: Key) -> Key:
    return extend(extend(left, _EDGE), right)


@kernel
def _derive(reader: Reader, tokens: int, stems: int) -> int:
    """Writes the features beyond the words after them, and returns how many there are in all."""
    letters, terms, count = reader.letters, reader.terms, tokens
    before = earlier = whole = _EDGE
    for at in range(tokens):
        start, end = signed(reader.bounds[at]), signed(reader.bounds[at + 1])
        last = letters[unsigned(end - 1)]
        pair, unspaced = _join(before, last.key), last.kind & UNSPACED != 0
        if unspaced or at < OPENING:
            count = _write(terms, count, pair, PAIR, max(at - 1, 0), at)
        if at < OPENING:
            if at == 1 or (unspaced and at > 1):
                count = _write(terms, count, _join(earlier, pair), PART, max(at - 2, 0), at)
            top = 1 << min(end - start, 32)
            if last.digits & (top - 1):
                count = _write(terms, count, unsigned(top | last.digits & (top - 1)), PART, at, at)
            for length in range(_SHORTEST_STEM, _SHORTEST_STEM + stems):
                _write(terms, count, letters[unsigned(min(start + length, end) - 1)].key, PART, at, at)
                count += end - start >= length  # Written in any case, to save a branch.
        before, earlier, whole = last.key, before, extend(whole, last.key)
    count = _write(terms, count, _join(before, _EDGE), PAIR, tokens - 1, tokens - 1)
    count = _write(terms, count, whole, WHOLE, 0, tokens - 1)
    return _write(terms, count, _join(_LENGTH, unsigned(3 * rough_log(tokens))), PAIR, 0, tokens - 1)


@kernel
def _merge_repeats(reader: Reader, size: int, vocabulary: Vocabulary) -> int:
    """Each term is copied to the end of the distinct ones, and stays there only if it is new."""
    terms, seen, base, salt = reader.terms, reader.seen, reader.head.terms, vocabulary.head.salt
    places, count = _PLACES_PER_TERM * size + _SPARE_PLACES, 0
    for at in range(size):
        key, term = terms[at].key, terms[unsigned(count)]
        expect(vocabulary, key)
        term.key, term.first, term.last, term.count = key, terms[at].first, terms[at].last, 0
        place = place_of(key, salt, places)
        while True:
            earlier = seen[unsigned(place)] - base
            match = choose(earlier < 0, count, earlier)
            if terms[unsigned(match)].key == key:
                break
            place = choose(place + 1 < places, place + 1, 0)
        seen[unsigned(place)] = base + match
        terms[unsigned(match)].count += 1
        count += earlier < 0
    reader.head.terms += count
    return count


@kernel
def read(reader: Reader, text: Bytes, stems: int, vocabulary: Vocabulary) -> tuple[int, int]:
    """Fills the reader, and returns how many tokens and distinct terms the text has.

    A word gives up to `stems` stems. With none, the terms are the words alone.
    """
    letters, bounds = reader.letters, reader.bounds
    ready = len(text) > 0 and text[0] == READY
    size = tokens = split_ready(text, letters, bounds) if ready else split(reader.alphabet, text, letters, bounds)
    for at in range(tokens):
        _write(reader.terms, at, letters[unsigned(bounds[at + 1] - 1)].key, WORD, at, at)
    if tokens and not ready and stems:
        size = _derive(reader, tokens, stems)
    return tokens, _merge_repeats(reader, size, vocabulary)
