"""A term is one feature as it occurs in an item. Saved models hold the keys, so a feature's key never changes."""

import numpy as np

from streamclf.core.compiled import (
    MISSING,
    Key,
    Record,
    Records,
    choose,
    copy_record,
    inlined,
    kernel,
    signed,
    unsigned,
)

WORD, PART, PAIR, WHOLE = range(4)  # The kinds of feature. A key's two lowest bits hold its kind.
KINDS = 4
MOST_TERMS = 1 << 18  # Of one item. A megabyte of any language has fewer.
MOST_GUESSES = 512  # Terms that matching may add to those.

TERM = np.dtype(
    [
        ("key", "u8"),
        ("start", "u4"),  # The bytes that it first came from.
        ("end", "u4"),
        ("weight", "f4"),  # Until it is weighed, how often it occurs. That is kept only for models that count words.
        ("flags", "u2"),  # Those of its tokens.
        ("field", "u2"),  # Its row in the table of trust, which matching finds.
        ("feature", "i4"),  # Its number in the vocabulary, or MISSING.
        ("sharpness", "f4"),  # The root of its purity.
    ]
)

PLACES_PER_TERM, SPARE_PLACES = 3, 128
_TAKEN = unsigned(1 << 63)


@inlined
def kind_of(key: Key) -> int:
    return signed(key) & (KINDS - 1)


@inlined
def key_of(spelling: Key, kind: int) -> Key:
    return spelling << unsigned(2) | unsigned(kind)


@inlined
def write(term: Record, key: Key, start: int, end: int, flags: int) -> None:
    term.key, term.start, term.end, term.weight, term.flags, term.field = key, start, end, 1, flags, 0


@inlined
def place_of(key: Key, salt: Key, size: int) -> int:
    """Where a table of `size` slots first looks for a key."""
    return signed((key * salt >> unsigned(32)) * unsigned(size) >> unsigned(32))


@kernel
def merge_repeats(terms: Records, size: int, seen: Records, owners: Records, salt: Key, counted: bool) -> int:
    """Keeps the first of each key, in order, and returns how many that is. `seen` and `owners` are a hash table."""
    places, count = PLACES_PER_TERM * size + SPARE_PLACES, 0
    for place in range(places):
        seen[place] = 0
    for at in range(size):
        key = terms[at].key | _TAKEN
        place = place_of(key, salt, places)
        # One test for both ends of the search, since which it will be cannot be guessed.
        while min(seen[unsigned(place)], seen[unsigned(place)] ^ key):
            place = choose(place + 1 < places, place + 1, 0)
        is_new = seen[unsigned(place)] == 0
        seen[unsigned(place)], terms[at].feature = key, is_new
        if counted:
            owners[place] = owner = at if is_new else signed(owners[place])
            terms[owner].weight += terms[at].weight * (not is_new)
    for at in range(size):
        is_new = terms[at].feature
        copy_record(terms[unsigned(count)], terms[at])
        terms[unsigned(count)].feature = MISSING
        count += is_new
    return min(count, MOST_TERMS)
