"""The growing vocabulary: it numbers features by their 64-bit keys, in order of first appearance."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    Flags,
    Ints,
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
)
from streamclf.core.compiled.buckets import (
    BUCKET,
    TAKEN,
    Table,
    bucket_count,
    free_slot,
    is_full,
    least_xor,
    new_table,
    next_bucket,
)
from streamclf.core.text import typos
from streamclf.core.text.boilerplate import NO_ENTRIES, Boilerplate, new_boilerplate
from streamclf.core.text.terms import place_of

_HEADER = np.dtype([("size", "i8"), ("room", "i8"), ("salt", "u8"), ("tag_bits", "i8")])
_AHEAD = 24  # Keys whose buckets are being fetched.


class Vocabulary(NamedTuple):
    """`slots` is a hash table of buckets, dense enough to stay cached. Its layout is random and shows in no result.

    A slot holds a feature's number and, in the `tag_bits` above that, a tag from its key.
    """

    header: Record
    keys: NDArray[np.uint64]
    slots: Table
    typos: typos.TypoIndex
    fields: Records  # TRUST
    boilerplate: Boilerplate


def new_vocabulary(
    keys: NDArray[np.uint64], spellings: typos.Entries, fields: Records, shingles: Records = NO_ENTRIES
) -> Vocabulary:
    """From the arrays that `packed_vocabulary` gives."""
    header = record(_HEADER)
    header["size"], header["salt"] = len(keys), secrets.randbits(64) | 1  # So that no sender can aim at one slot.
    index = typos.new_typo_index(spellings, header["salt"])
    boilerplate = new_boilerplate(shingles, header["salt"])
    return with_more_keys(Vocabulary(header, keys, np.zeros(0, np.uint32), index, fields, boilerplate), len(keys) // 4)


def packed_vocabulary(vocabulary: Vocabulary) -> tuple[NDArray[np.uint64], typos.Entries, Records, Records]:
    keys = vocabulary.keys[: vocabulary.header["size"]]
    spellings = np.sort(typos.entries_of(vocabulary.typos))
    return keys.copy(), spellings, vocabulary.fields.copy(), vocabulary.boilerplate.entries.copy()


def with_more_keys(vocabulary: Vocabulary, extra: int) -> Vocabulary:
    """The vocabulary with room for `extra` more features. The old one still knows the features that it had."""
    header, size = record(_HEADER), int(vocabulary.header["size"])
    header["size"], header["room"], header["salt"] = size, size + extra, vocabulary.header["salt"]
    header["tag_bits"] = 2 * TAKEN - (1 << int(size + extra).bit_length())
    keys = with_room(vocabulary.keys, size, extra + 1)  # Even an empty vocabulary has a first key to look at.
    grown = vocabulary._replace(header=header, keys=keys, slots=new_table(size + extra))
    _index(pin(grown))
    return grown


def with_room_for_words(vocabulary: Vocabulary, words: int = 0) -> Vocabulary:
    """With room in the index of typos for one more item, and for about so many `words`."""
    index, entries = vocabulary.typos, words * typos.ENTRIES_PER_WORD
    needed = index.header["size"] + max(typos.ENTRIES_PER_ITEM, entries)
    if needed <= index.header["room"] or index.header["size"] >= typos.MOST_ENTRIES:
        return vocabulary
    return vocabulary._replace(typos=typos.new_typo_index(typos.entries_of(index), index.header["salt"], entries))


def retained(vocabulary: Vocabulary, keep: Flags) -> Vocabulary:
    """Without the other features and their boilerplate, and with the rest numbered anew. It uses up `vocabulary`."""
    keys = vocabulary.keys[: len(keep)][keep]
    vocabulary.header["size"], vocabulary.keys[: len(keys)] = len(keys), keys
    vocabulary.slots.view(np.uint8).fill(0)
    _index(pin(vocabulary))
    typos.renumber(vocabulary.typos, np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, -1))
    if not len(entries := vocabulary.boilerplate.entries):
        return vocabulary
    entries = entries[np.isin(entries["passage"], keys)]
    return vocabulary._replace(boilerplate=new_boilerplate(entries, vocabulary.header["salt"]))


@inlined
def has_room(vocabulary: Vocabulary, terms: int) -> bool:
    """Whether it can admit an item of so many terms."""
    return bool(vocabulary.header.size + terms <= vocabulary.header.room and typos.has_room(vocabulary.typos))


@inlined
def _hashing(vocabulary: Vocabulary) -> tuple[Key, int, int]:
    """Loops take these once, since the header changes while another thread looks up."""
    return vocabulary.header.salt, bucket_count(vocabulary.slots), vocabulary.header.tag_bits


@inlined
def _bucket_and_tag(hashing: tuple[Key, int, int], key: Key) -> tuple[int, int]:
    salt, buckets, tag_bits = hashing
    return BUCKET * place_of(key, salt, buckets), (signed(key * salt) | TAKEN) & tag_bits


@inlined
def _enter(vocabulary: Vocabulary, key: Key, feature: int) -> None:
    start, tag = _bucket_and_tag(_hashing(vocabulary), key)
    vocabulary.slots[unsigned(free_slot(vocabulary.slots, start))] = tag | feature


@entry
def _index(vocabulary: Vocabulary) -> None:
    keys, size, hashing = vocabulary.keys, vocabulary.header.size, _hashing(vocabulary)
    for feature in range(size):
        prefetch(vocabulary.slots, _bucket_and_tag(hashing, keys[min(feature + _AHEAD, size - 1)])[0])
        _enter(vocabulary, keys[feature], feature)


@kernel
def feature_of(vocabulary: Vocabulary, key: Key) -> int:
    """Or -1."""
    (start, tag), slots, size = _bucket_and_tag(_hashing(vocabulary), key), vocabulary.slots, vocabulary.header.size
    while True:
        for at in range(BUCKET if least_xor(slots, start, tag) < size else 0):
            feature = signed(slots[unsigned(start + at)]) ^ tag
            if feature < size and vocabulary.keys[unsigned(feature)] == key:
                return feature
        if not is_full(slots, start):
            return -1
        start = next_bucket(slots, start)


@kernel
def look_up(vocabulary: Vocabulary, features: Records, terms: Records, scratch: Ints) -> None:
    """Gives each term that has no feature its `feature_of`, and starts to fetch their rows of `features`, if any.

    It goes by the tags before it checks the keys, so that no branch is hard to guess and the cache misses overlap.
    While another thread adds keys it may miss some of those, but it gives no wrong feature.
    """
    slots, keys, size, hashing, count = (
        vocabulary.slots,
        vocabulary.keys,
        vocabulary.header.size,
        _hashing(vocabulary),
        0,
    )
    for at in range(len(terms)):
        feature, scratch[unsigned(count)] = signed(terms[at].feature), at
        prefetch(slots, choose(feature < 0, _bucket_and_tag(hashing, terms[at].key)[0], 0))
        prefetch(features, max(feature, 0))
        count += feature < 0
    for at in scratch[:count]:
        term = terms[unsigned(at)]
        start, tag = _bucket_and_tag(hashing, term.key)
        likely = least_xor(slots, start, tag)
        # Past a full bucket any feature will do, since a wrong key leads to a full search.
        term.feature = feature = choose(likely < size, likely, signed(is_full(slots, start)) - 1)
        prefetch(keys, feature)
        prefetch(features, feature)
    for at in scratch[:count]:
        term = terms[unsigned(at)]
        if min(unsigned(term.feature + 1), keys[unsigned(max(term.feature, 0))] ^ term.key):
            term.feature = feature_of(vocabulary, term.key)


@inlined
def add(vocabulary: Vocabulary, key: Key) -> int:
    """Numbers a key that it does not have."""
    feature = signed(vocabulary.header.size)
    vocabulary.keys[unsigned(feature)], vocabulary.header.size = key, feature + 1
    _enter(vocabulary, key, feature)
    return feature
