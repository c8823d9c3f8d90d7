"""The distinct features of one text. Saved models hold their keys, so a change here is a new ALGORITHM."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import (
    Bytes,
    Ints,
    Key,
    Record,
    Records,
    choose,
    count_ones,
    inlined,
    kernel,
    record,
    rough_log,
    signed,
    unsigned,
)
from streamclf.text.alphabet import Alphabet, alphabet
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
_SIGHTING = np.dtype([("key", "u8"), ("text", "i8"), ("term", "u4")])

_SPARE_PLACES = 768  # So that the terms of a short text almost never collide.
_EDGE, _LENGTH = unsigned(1), unsigned(2)


class Reader(NamedTuple):
    """Room to read one text."""

    head: Record
    alphabet: Alphabet
    letters: Records
    bounds: Ints
    terms: Records
    sorted: Records  # The same terms, once the vocabulary has put those that it has first.
    seen: Records  # A hash table of the terms so far. Slots of earlier texts count as empty.


def new_reader(text_bytes: int) -> Reader:
    letters, tokens = LETTERS_PER_BYTE * text_bytes + 1, TOKENS_PER_BYTE * text_bytes + 1
    terms = 2 * tokens + 4 * OPENING + 8
    return Reader(
        record(np.dtype([("texts", "i8")])),
        alphabet(),
        np.zeros(letters, LETTER),
        np.zeros(tokens, np.int32),
        np.zeros(terms, TERM),
        np.zeros(terms, TERM),
        np.zeros(2 * terms + _SPARE_PLACES, _SIGHTING),
    )


@inlined
def fits(reader: Reader, text: Bytes) -> bool:
    return LETTERS_PER_BYTE * len(text) < len(reader.letters)


@inlined
def kind_of(key: Key) -> int:
    return signed(key) & (KINDS - 1)


@inlined
def _write(terms: Records, count: int, key: Key, kind: int, first: int, last: int) -> None:
    term = terms[unsigned(count)]
    term.key, term.first, term.last = key << unsigned(2) | unsigned(kind), first, last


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
        pair = _join(before, last.key)
        _write(terms, count, pair, PAIR, max(at - 1, 0), at)
        count += (at < OPENING) | last.unspaced
        if at < OPENING:
            _write(terms, count, _join(earlier, pair), PART, max(at - 2, 0), at)
            count += (at >= 1) & last.unspaced | (at == 1)
            _write(terms, count, unsigned(last.digits), PART, at, at)
            count += (count_ones(unsigned(last.digits)) > 1) & (end - start < 32)
            for length in range(_SHORTEST_STEM, _SHORTEST_STEM + stems):
                _write(terms, count, letters[unsigned(min(start + length, end) - 1)].key, PART, at, at)
                count += end - start >= length
        before, earlier, whole = last.key, before, extend(whole, last.key)
    _write(terms, count, _join(before, _EDGE), PAIR, tokens - 1, tokens - 1)
    _write(terms, count + 1, whole, WHOLE, 0, tokens - 1)
    _write(terms, count + 2, _join(_LENGTH, unsigned(3 * rough_log(tokens))), PAIR, 0, tokens - 1)
    return count + 3


@kernel
def _merge_repeats(reader: Reader, size: int, vocabulary: Vocabulary) -> int:
    terms, seen = reader.terms, reader.seen
    reader.head.texts += 1
    places, count, text, salt = 2 * size + _SPARE_PLACES, 0, reader.head.texts, vocabulary.head.salt
    for at in range(size):
        key, first, last = terms[at].key, terms[at].first, terms[at].last
        expect(vocabulary, key)
        place = place_of(key, salt, places)
        while (seen[place].text == text) & (seen[place].key != key):
            place = choose(place + 1 < places, place + 1, 0)
        sighting, term = seen[place], terms[unsigned(count)]
        if sighting.text == text:
            terms[sighting.term].count += 1
        else:
            sighting.key, sighting.text, sighting.term = key, text, count
            term.key, term.first, term.last, term.count = key, first, last, 1
            count += 1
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
