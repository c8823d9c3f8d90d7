"""The distinct features of one text. Saved models hold their keys, so a change here is a new ALGORITHM."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import Bytes, Ints, Key, Records, inlined, kernel, rough_log
from streamclf.text.alphabet import Alphabet, alphabet
from streamclf.text.tokens import LONG_STEM, READY, STEM, TOKEN, TOKENS_PER_BYTE, extend, split, split_ready
from streamclf.text.vocabulary import place_of

WORD, PART, PAIR, WHOLE = range(4)  # The kinds of feature. A key's two lowest bits hold its kind.
KINDS = 4
OPENING = 128  # Tokens. Further in, a text has words enough, and their parts and pairs add only time.

TERM = np.dtype(
    [
        ("key", "u8"),
        ("feature", "i4"),  # Its number in the vocabulary, or -1.
        ("count", "i4"),
        ("weight", "f4"),
        ("first", "i4"),  # The tokens that it first came from.
        ("last", "i4"),
        ("kind", "u4"),
    ]
)

_EDGE, _LENGTH = np.uint64(1), np.uint64(2)


class Reader(NamedTuple):
    """Room to read one text."""

    alphabet: Alphabet
    tokens: Records
    terms: Records
    seen: Ints  # A hash set of the terms so far.


def new_reader(text_bytes: int) -> Reader:
    tokens = TOKENS_PER_BYTE * text_bytes + 1
    terms = 2 * tokens + 4 * OPENING + 3
    return Reader(alphabet(), np.zeros(tokens, TOKEN), np.zeros(terms, TERM), np.zeros(4 * terms, np.int32))


@inlined
def fits(reader: Reader, text: Bytes) -> bool:
    return TOKENS_PER_BYTE * len(text) < len(reader.tokens)


@inlined
def _emit(terms: Records, count: int, key: Key, kind: int, first: int, last: int) -> int:
    term = terms[np.uint64(count)]
    term.key, term.kind, term.first, term.last = key << np.uint64(2) | np.uint64(kind), kind, first, last
    return count + 1


@inlined
def _join(left: Key, right: Key) -> Key:
    return extend(extend(left, _EDGE), right)


@kernel
def _derive(tokens: Records, terms: Records, count: int) -> int:
    """Appends the features beyond the words themselves."""
    before = whole = _EDGE
    for at in range(len(tokens)):
        token = tokens[at]
        whole = extend(whole, token.key)
        pair = _join(before, token.key)
        before = token.key
        if at < OPENING or token.unspaced:
            count = _emit(terms, count, pair, PAIR, max(at - 1, 0), at)
        if at >= OPENING:
            continue
        if token.has_digit:
            count = _emit(terms, count, token.shape, PART, at, at)
        elif token.length > STEM:
            count = _emit(terms, count, token.stem, PART, at, at)
            if token.length > LONG_STEM:
                count = _emit(terms, count, token.long_stem, PART, at, at)
        elif token.unspaced and at >= 2:
            count = _emit(terms, count, _join(tokens[at - 2].key, pair), PART, at - 2, at)
    last = len(tokens) - 1
    count = _emit(terms, count, _join(before, _EDGE), PAIR, last, last)
    count = _emit(terms, count, _join(_LENGTH, np.uint64(3 * rough_log(len(tokens)))), PAIR, 0, last)
    return _emit(terms, count, whole, WHOLE, 0, last)


@kernel
def _merge_repeats(terms: Records, seen: Ints, salt: Key) -> int:
    size = 4 * len(terms)
    for place in range(size):
        seen[place] = -1
    count = 0
    for term in terms:
        place = place_of(term.key, salt, size)
        while seen[place] >= 0 and terms[seen[place]].key != term.key:
            place = place + 1 if place + 1 < size else 0
        if seen[place] >= 0:
            terms[seen[place]].count += 1
        else:
            seen[place], term.count = count, 1
            terms[count] = term
            count += 1
    return count


@kernel
def read(reader: Reader, text: Bytes, words_only: bool, salt: Key) -> tuple[Records, Records]:
    """The tokens of a text and its distinct terms, as views that last until the next call."""
    ready = len(text) > 0 and text[0] == READY
    tokens = reader.tokens[: split_ready(text, reader.tokens) if ready else split(reader.alphabet, text, reader.tokens)]
    count = 0
    for at in range(len(tokens)):
        count = _emit(reader.terms, count, tokens[at].key, WORD, at, at)
    if count and not ready and not words_only:
        count = _derive(tokens, reader.terms, count)
    return tokens, reader.terms[: _merge_repeats(reader.terms[:count], reader.seen, salt)]
