"""A model's boilerplate: passages that many of its texts share, such as a form's header or a legal footer.

A passage is known by its shingles, which are the keys of each `SHINGLE` tokens in a row. So it is found wherever it
stands, and on both sides of a word that varies. `passages` finds new ones, and `reading` reads each as one word.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Key, Records, entry, inlined, kernel, pin, signed, unsigned
from streamclf.core.text.terms import place_of

SHINGLE = 12  # Tokens. Fewer in a row are often a mere phrase.
_LEAST_PART = 4  # A text with less than a quarter of a passage merely says something that the passage says too.
_ENOUGH = 1 << 32  # Shingles, for any passage.
_BASE = unsigned(0xD1342543DE82EF95)
_OLDEST = unsigned(pow(int(_BASE), SHINGLE, 1 << 64))
_PLACES_PER_ENTRY = 8  # So that nearly every search of an ordinary text ends at its first place.

ENTRY = np.dtype(
    [
        ("shingle", "<u8"),
        ("passage", "<u8"),  # The key of the feature that stands for its passage,
        ("length", "<u4"),  # and how many shingles that has.
    ]
)
PASSAGE = np.dtype([("key", "u8"), ("start", "u4"), ("end", "u4")])  # As it occurs in a text.
NO_ENTRIES = np.zeros(0, ENTRY)


class Boilerplate(NamedTuple):
    """It is replaced and never changed, since other threads read with it."""

    entries: Records  # ENTRY, in the order of their shingles.
    places: NDArray[np.int32]  # A hash table of one more than their numbers.
    salt: NDArray[np.uint64]


def new_boilerplate(entries: Records, salt: Key) -> Boilerplate:
    places = np.zeros(_PLACES_PER_ENTRY * len(entries), np.int32)
    boilerplate = Boilerplate(entries, places, np.array([salt], np.uint64))
    _index(pin(boilerplate))
    return boilerplate


@inlined
def _place_for(boilerplate: Boilerplate, shingle: Key) -> int:
    """The place that has a shingle, or else the free one where it belongs."""
    places = boilerplate.places
    place = place_of(shingle, boilerplate.salt[0], len(places))
    while places[unsigned(place)] and boilerplate.entries[unsigned(places[unsigned(place)] - 1)].shingle != shingle:
        place = place + 1 if place + 1 < len(places) else 0
    return place


@entry
def _index(boilerplate: Boilerplate) -> None:
    for number in range(len(boilerplate.entries)):
        boilerplate.places[_place_for(boilerplate, boilerplate.entries[number].shingle)] = number + 1


@inlined
def roll(shingle: Key, tokens: Records, at: int) -> Key:
    """The shingle that ends with a token, from the one before it. The first few are of fewer tokens."""
    leaving = tokens[unsigned(at - SHINGLE)].key if at >= SHINGLE else unsigned(0)
    return shingle * _BASE + tokens[unsigned(at)].key - leaving * _OLDEST


@kernel
def find_passages(boilerplate: Boilerplate, tokens: Records, count: int, passages: Records) -> int:
    """Writes the passages among the tokens, in order, and returns how many they are.

    Passages that touch form a stretch, which is kept as a whole once it has enough of any of them.
    """
    shingle, size, kept, matched, last = unsigned(0), 0, 0, 0, -SHINGLE
    for at in range(count):
        shingle = roll(shingle, tokens, at)
        number = signed(boilerplate.places[unsigned(_place_for(boilerplate, shingle))])
        if number and at >= SHINGLE - 1:
            known = boilerplate.entries[number - 1]
            if at > last + SHINGLE:
                size, matched = kept, 0
            if at != last + 1 or passages[size - 1].key != known.passage:
                passages[size].key, passages[size].start = known.passage, tokens[at - SHINGLE + 1].start
                size += 1
            passages[size - 1].end, last, matched = tokens[at].end, at, matched + 1
            if _LEAST_PART * matched >= known.length:
                kept, matched = size, _ENOUGH
    return kept
