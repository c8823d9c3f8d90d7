"""The room that one thread needs to read an item of any size."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Ints, Record, Records, record, untouched
from streamclf.core.text import typos
from streamclf.core.text.alphabet import alphabet
from streamclf.core.text.boilerplate import PASSAGE
from streamclf.core.text.terms import MOST_GUESSES, MOST_TERMS, PLACES_PER_TERM, SPARE_PLACES, TERM
from streamclf.core.text.tokens import LETTER, LETTERS_PER_BYTE, MOST_TOKENS, TOKEN, WINDOW

CROWDED = MOST_TERMS + MOST_TERMS // 4  # Terms. Past this, repeats are merged before more is read.
_SPELLINGS = 4  # A window is read as it was written, then unaccented, unmasked and joined.
_TERMS_PER_TOKEN = 9  # At most, in each spelling.
_LETTERS = LETTERS_PER_BYTE * WINDOW + 1

# Where the reading of a field stands.
CURSOR = np.dtype(
    [
        ("salt", "u8"),  # Added to each key, above its kind. It is 0 for a text without a name.
        ("before", "u8"),  # The keys of the last two tokens of the windows so far.
        ("earlier", "u8"),
        ("tokens", "i8"),  # How many those have, since the last boilerplate.
        ("length", "i8"),  # How many the field had before that.
        ("next_before", "u8"),  # The same, past the window that is being read.
        ("next_earlier", "u8"),
        ("next_tokens", "i8"),
        ("whole", "u8"),  # The key of the item so far.
        ("stems", "i8"),  # How many a word gives. With none, the terms are the words alone.
        ("letters", "i8"),  # How many the window has so far.
        ("size", "i8"),  # How many terms the item has so far.
        ("found", "i8"),  # How many of them matching has found or guessed,
        ("guesses", "i8"),  # and how many it has guessed.
    ]
)


# The likeliest way to cut a spelling into words, up to one of its letters.
_CUT = np.dtype([("cost", "f4"), ("start", "i4")])


class Reader(NamedTuple):
    cursor: Record
    alphabet: Records
    letters: Records
    tokens: Records
    passages: Records  # The boilerplate among the tokens.
    points: Ints  # One word's plain spelling.
    hashes: NDArray[np.uint64]  # Of that spelling, for the index of typos.
    cuts: Records
    terms: Records
    sorted: Records  # The terms after matching, with those that the vocabulary has first.
    seen: NDArray[np.uint64]  # A hash table of the terms' keys,
    owners: Ints  # and of their places.
    salt: NDArray[np.uint64]  # Random, so that no sender can aim at one place of `seen`. It shows in no result.


def new_reader() -> Reader:
    terms = CROWDED + _SPELLINGS * _TERMS_PER_TOKEN * MOST_TOKENS
    places = PLACES_PER_TERM * terms + SPARE_PLACES
    return Reader(
        record(CURSOR),
        alphabet(),
        untouched(_SPELLINGS * _LETTERS, LETTER),
        untouched(MOST_TOKENS + 2, TOKEN),
        untouched(MOST_TOKENS, PASSAGE),
        untouched(_LETTERS, np.int32),
        np.zeros(typos.LONGEST + 2, np.uint64),
        untouched(_LETTERS + 1, _CUT),
        untouched(terms, TERM),
        untouched(MOST_TERMS + MOST_GUESSES + 1, TERM),
        untouched(places, np.uint64),
        untouched(places, np.int32),
        np.array([secrets.randbits(64) | 1], np.uint64),
    )
