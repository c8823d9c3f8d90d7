"""An index of the words that a model has met, to find those that are one slip away from another spelling.

Two spellings are that near if leaving out at most one letter of each makes them equal (Garbe's SymSpell). So each
word is entered under its spelling and each such shortening. Only hashes are kept, and never the letters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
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
from streamclf.core.text.terms import place_of

SHORTEST, LONGEST = 4, 15  # Letters of a word that is entered.
MOST_ENTRIES = 1 << 20  # Common words come early, so little is lost past this, and pruning makes room again.
ENTRIES_PER_ITEM = 1024  # At most.
ENTRIES_PER_WORD = 8  # On average.
_LARGE = 8192  # Entries.
_MOST_ALIKE = 8  # Words under one spelling.

# An entry is the spelling's hash, then the letter left out (from 1; 0 for none), then the word's feature plus 1.
_HASH_SHIFT, _GAP_SHIFT = unsigned(32), unsigned(28)
_GAPS, _FEATURES = unsigned(15), unsigned((1 << 28) - 1)
_BASE = unsigned(0xD6E8FEB86659FD93)
_INVERSE = unsigned(pow(int(_BASE), -1, 1 << 64))
_HEADER = np.dtype([("size", "i8"), ("room", "i8"), ("salt", "u8")])

Entries = NDArray[np.uint64]


class TypoIndex(NamedTuple):
    """A hash table of entries. Its layout is random and shows in no result."""

    header: Record
    slots: Table  # The upper half of each entry,
    words: Table  # and the lower.


def new_typo_index(entries: Entries, salt: int, extra: int = 0) -> TypoIndex:
    """A large one has room to grow threefold, and a small one little, since there may be thousands of small models."""
    room = 3 * len(entries) if len(entries) > _LARGE else len(entries) + len(entries) // 2 + 2 * ENTRIES_PER_ITEM
    room = min(room + extra, max(MOST_ENTRIES, len(entries)) + ENTRIES_PER_ITEM)
    index = TypoIndex(record(_HEADER), slots := new_table(room), np.empty_like(slots))
    index.header["room"], index.header["salt"] = room, salt
    _fill(pin(index), entries)
    return index


def entries_of(index: TypoIndex) -> Entries:
    taken = np.flatnonzero(index.slots)
    return np.asarray(index.slots[taken].astype(np.uint64) << _HASH_SHIFT | index.words[taken])


def words_of(entries: Entries) -> NDArray[np.int64]:
    return np.array(entries & _FEATURES, np.int64) - 1


def renumber(index: TypoIndex, numbers: Ints) -> None:
    """Gives each word its new number, and drops the words whose number is negative."""
    entries = entries_of(index)
    words = numbers[words_of(entries)]
    index.header["size"], index.slots[:] = 0, 0
    _fill(pin(index), (entries & ~_FEATURES | (words + 1).astype(np.uint64))[words >= 0])


@inlined
def has_room(index: TypoIndex) -> bool:
    """Whether it has room for one more item's words, or takes no more."""
    return bool(index.header.size + ENTRIES_PER_ITEM <= index.header.room or index.header.size >= MOST_ENTRIES)


@inlined
def limit_for_item(index: TypoIndex) -> int:
    """The size from which no more of an item's words are entered."""
    return signed(min(index.header.size + ENTRIES_PER_ITEM - LONGEST, MOST_ENTRIES))


@inlined
def _bucket_and_hash(index: TypoIndex, spelling: Key) -> tuple[int, int]:
    upper = signed(spelling >> _HASH_SHIFT) | TAKEN
    return BUCKET * place_of(unsigned(upper), index.header.salt, bucket_count(index.slots)), upper


@inlined
def _add(index: TypoIndex, added: Key, most_alike: int) -> bool:
    """Returns whether the entry was there already."""
    (start, upper), alike = _bucket_and_hash(index, added), 0
    while True:
        for place in range(start, start + BUCKET * (least_xor(index.slots, start, upper) == 0)):
            if index.slots[place] == upper:
                if index.words[place] == np.uint32(added):
                    return True
                alike += 1
        if not is_full(index.slots, start):
            break
        start = next_bucket(index.slots, start)
    if alike < most_alike:
        place = free_slot(index.slots, start)
        index.slots[unsigned(place)], index.words[unsigned(place)] = upper, added
        index.header.size += 1
    return False


@entry
def _fill(index: TypoIndex, entries: Entries) -> None:
    for at in range(len(entries)):
        prefetch(index.slots, _bucket_and_hash(index, entries[min(at + 16, len(entries) - 1)])[0])
        _add(index, entries[at], len(entries))


@kernel
def shorten(index: TypoIndex, points: Ints, hashes: Entries) -> int:
    """Hashes a spelling, then each shortening of it. Returns its length, or 0 if that is over LONGEST.

    A letter is taken at most twice running (sooo), and l is taken for i, since a 1 or a | stands for either.
    """
    length, power, whole, last, before = 0, _BASE, unsigned(0), 0, 0
    for at in range(len(points)):
        point = signed(choose(points[at] == ord("l"), ord("i"), points[at]))
        if point != last or point != before:
            if length == LONGEST:
                return 0
            length += 1
            hashes[length] = whole
            whole, power, last, before = whole + unsigned(point) * power, power * _BASE, point, last
    hashes[0] = hashes[length + 1] = whole
    for gap in range(1, length + 1):
        hashes[gap] += (whole - hashes[gap + 1]) * _INVERSE  # The letters after the gap move up by one place.
    for gap in range(length + 1):
        prefetch(index.slots, _bucket_and_hash(index, hashes[gap])[0])
    return length


@kernel
def enter(index: TypoIndex, hashes: Entries, length: int, feature: int) -> None:
    """Enters a word that was just shortened, unless it has been."""
    for gap in range(length + 1 if length >= SHORTEST else 0):
        if gap == 0 or hashes[gap] != hashes[gap - 1]:
            added = (hashes[gap] >> _HASH_SHIFT << _HASH_SHIFT) | unsigned(gap) << _GAP_SHIFT | unsigned(feature + 1)
            if _add(index, added, signed(_MOST_ALIKE)) and gap == 0:
                return


@inlined
def _match(features: Records, found: Key, gap: int, length: int) -> tuple[int, int, int]:
    """How many examples have an entry's word, or 0 if it is not near. Then the longer length, and the word."""
    theirs, word = signed(found >> _GAP_SHIFT & _GAPS), signed(found & _FEATURES) - 1
    # Gaps at one place are a wrong letter, and next to each other a swap. Further apart they are two slips.
    is_near = min(gap, theirs) == 0 or abs(gap - theirs) <= 1
    return signed(features[word].total) * is_near, length + (gap == 0 and theirs > 0), word


@kernel
def likeliest_word(index: TypoIndex, features: Records, hashes: Entries, length: int) -> tuple[int, int]:
    """Of the words near a spelling that was just shortened, the most frequent, and the longer length of the two.

    The word is -1 if there is none.
    """
    best = (signed(0), signed(0), signed(-1))
    for gap in range(length + 1 if length else 0):
        start, upper = _bucket_and_hash(index, hashes[gap])
        while True:
            for place in range(start, start + BUCKET * (least_xor(index.slots, start, upper) == 0)):
                if index.slots[place] == upper:
                    this = _match(features, unsigned(index.words[place]), gap, length)
                    best = this if this > best else best
            if not is_full(index.slots, start):
                break
            start = next_bucket(index.slots, start)
    return best[2] if best[0] else -1, best[1]
