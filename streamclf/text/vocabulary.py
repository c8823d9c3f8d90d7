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
    pin,
    prefetch,
    record,
    signed,
    unsigned,
    with_room,
    zeroed,
)
from streamclf.text import typos
from streamclf.text.terms import place_of

_SLOT = np.dtype([("key", "u8"), ("number", "i4")])  # The feature's number plus one, so that zero is empty.
_HEAD = np.dtype([("size", "i8"), ("salt", "u8")])


class Vocabulary(NamedTuple):
    """`slots` is an open-addressing table, at most half full. Its layout is random and shows in no result."""

    head: Record
    keys: NDArray[np.uint64]
    slots: Records
    typos: typos.TypoIndex
    fields: Records  # TRUST


def new_vocabulary(keys: NDArray[np.uint64], spellings: typos.Entries, fields: Records) -> Vocabulary:
    """From the arrays that `packed_vocabulary` gives."""
    head = record(_HEAD)
    head["size"], head["salt"] = len(keys), secrets.randbits(64) | 1  # So that no sender can aim at one slot.
    index = typos.new_typo_index(spellings, head["salt"])
    return with_more_keys(Vocabulary(head, keys, np.zeros(0, _SLOT), index, fields), len(keys) // 4)


def packed_vocabulary(vocabulary: Vocabulary) -> tuple[NDArray[np.uint64], typos.Entries, Records]:
    keys = vocabulary.keys[: vocabulary.head["size"]]
    return keys.copy(), np.sort(typos.entries_of(vocabulary.typos)), vocabulary.fields.copy()


def with_more_keys(vocabulary: Vocabulary, extra: int) -> Vocabulary:
    """The vocabulary with room for `extra` more features."""
    size = int(vocabulary.head["size"])
    keys, slots = with_room(vocabulary.keys, size, extra), zeroed(2 * (size + extra) + 1, _SLOT)
    grown = vocabulary._replace(keys=keys, slots=slots)
    _index(pin(grown))
    return grown


def with_room_for_words(vocabulary: Vocabulary) -> Vocabulary:
    index = vocabulary.typos
    if index.head["size"] + typos.ENTRIES_PER_ITEM <= len(index.slots) // 2 or index.head["size"] >= typos.MOST_ENTRIES:
        return vocabulary
    return vocabulary._replace(typos=typos.new_typo_index(typos.entries_of(index), index.head["salt"]))


def retain(vocabulary: Vocabulary, keep: Flags) -> None:
    """Drops the other features, and numbers the rest anew."""
    keys = vocabulary.keys[: len(keep)][keep]
    vocabulary.head["size"], vocabulary.keys[: len(keys)] = len(keys), keys
    vocabulary.slots.view(np.uint8).fill(0)
    _index(pin(vocabulary))
    typos.renumber(vocabulary.typos, np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1))


@inlined
def has_room(vocabulary: Vocabulary, terms: int) -> bool:
    """Whether it can admit an item of so many terms."""
    most = min(len(vocabulary.slots) // 2, len(vocabulary.keys))
    return bool(vocabulary.head.size + terms <= most and typos.has_room(vocabulary.typos))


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


@inlined
def feature_of(vocabulary: Vocabulary, key: Key) -> int:
    """Or -1."""
    return signed(_slot_for(vocabulary.slots, vocabulary.head.salt, key).number) - 1


@inlined
def add(vocabulary: Vocabulary, key: Key) -> int:
    """Numbers a key that it does not have."""
    head, feature = vocabulary.head, signed(vocabulary.head.size)
    slot = _slot_for(vocabulary.slots, head.salt, key)
    slot.key, slot.number, vocabulary.keys[feature], head.size = key, feature + 1, key, feature + 1
    return feature
