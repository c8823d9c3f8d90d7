"""The growing vocabulary: it numbers features by their 64-bit keys, in order of first appearance."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    Flags,
    Key,
    Record,
    Records,
    choose,
    entry,
    inlined,
    kernel,
    pin,
    prefetch,
    record,
    signed,
    unsigned,
    with_room,
    zeroed,
)

_SLOT = np.dtype([("key", "u8"), ("number", "i4")])  # The feature's number plus one, so that zero is empty.
_HEAD = np.dtype([("size", "i8"), ("salt", "u8")])


class Vocabulary(NamedTuple):
    """`slots` is an open-addressing table, at most half full. Its layout is random and shows in no result."""

    head: Record
    keys: NDArray[np.uint64]
    slots: Records


def new_vocabulary(keys: NDArray[np.uint64], extra: int) -> Vocabulary:
    """A vocabulary of `keys` with room for `extra` more."""
    head = record(_HEAD)
    head["size"], head["salt"] = len(keys), secrets.randbits(64) | 1  # So that no sender can aim at one slot.
    slots = zeroed(2 * (len(keys) + extra) + 1, _SLOT)
    vocabulary = Vocabulary(head, with_room(keys, len(keys), extra), slots)
    _index(pin(vocabulary))
    return vocabulary


def retain(vocabulary: Vocabulary, keep: Flags) -> None:
    """Drops the other features, and numbers the rest anew."""
    keys = vocabulary.keys[: len(keep)][keep]
    vocabulary.head["size"], vocabulary.keys[: len(keys)] = len(keys), keys
    vocabulary.slots.view(np.uint8).fill(0)
    _index(pin(vocabulary))


@inlined
def room(vocabulary: Vocabulary) -> int:
    return int(len(vocabulary.slots) // 2 - vocabulary.head.size)


@inlined
def place_of(key: Key, salt: Key, size: int) -> int:
    """Where a table of `size` slots first looks for a key."""
    return signed((key * salt >> unsigned(32)) * unsigned(size) >> unsigned(32))


@inlined
def _slot_for(slots: Records, salt: Key, key: Key) -> Record:
    place = place_of(key, salt, len(slots))
    # One test for both ends of the search, since which it will be cannot be guessed.
    while min(unsigned(slots[unsigned(place)].number), slots[unsigned(place)].key ^ key):
        place = choose(place + 1 < len(slots), place + 1, 0)
    return slots[unsigned(place)]


@inlined
def expect(vocabulary: Vocabulary, key: Key) -> None:
    """Starts to fetch a key's slot, so that the cache miss is over by the time it is needed."""
    prefetch(vocabulary.slots, place_of(key, vocabulary.head.salt, len(vocabulary.slots)))


@entry
def _index(vocabulary: Vocabulary) -> None:
    slots, keys, salt, size = vocabulary.slots, vocabulary.keys, vocabulary.head.salt, vocabulary.head.size
    for feature in range(size):
        expect(vocabulary, keys[min(feature + 16, size - 1)])
        slot = _slot_for(slots, salt, keys[feature])
        slot.key, slot.number = keys[feature], feature + 1


@kernel
def look_up(vocabulary: Vocabulary, terms: Records, result: Records, soon: Records) -> int:
    """Copies the terms to `result` with their features, and returns how many have one. Those come first.

    It also starts to fetch each feature's row of `soon`.
    """
    slots, salt = vocabulary.slots, vocabulary.head.salt
    found = 0
    for at in range(len(terms)):
        feature = _slot_for(slots, salt, terms[at].key).number - 1
        prefetch(soon, feature)
        place = unsigned(choose(feature >= 0, found, len(terms) - 1 - at + found))
        result[place] = terms[at]
        result[place].feature = feature
        found += feature >= 0
    return found


@kernel
def admit(vocabulary: Vocabulary, terms: Records) -> None:
    """Numbers the terms that `look_up` did not find."""
    head = vocabulary.head
    for at in range(len(terms)):
        term = terms[at]
        slot = _slot_for(vocabulary.slots, head.salt, term.key)
        term.feature, vocabulary.keys[head.size] = head.size, term.key
        head.size += 1
        slot.key, slot.number = term.key, head.size
