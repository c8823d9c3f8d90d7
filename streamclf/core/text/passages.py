"""Finding the passages that a model's latest texts share, to keep its boilerplate up to date."""

import sys
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Bytes, Flags, Ints, Key, Records, entry, inlined, kernel, signed, unsigned
from streamclf.core.text.alphabet import ALPHABETIC, UNSPACED
from streamclf.core.text.boilerplate import ENTRY, SHINGLE, new_boilerplate, roll
from streamclf.core.text.items import MAX_FIELDS, READY
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import next_field
from streamclf.core.text.terms import KINDS, WORD, key_of, place_of
from streamclf.core.text.tokens import TOKENS_PER_BYTE, WINDOW, split, window_end
from streamclf.core.text.vocabulary import Vocabulary

SAMPLE = 64  # Texts that a search looks at.
_SHARED = 4  # Different texts among them that have a passage.
_FIRST_SEARCHES, _APART = (8, 32, 128, 512), 2048  # Examples. So few searches take about 1% of the time.
_GROWTH = 1.5
_MOST_SHINGLES = 1 << 17  # Of one search, and of a model.

_TALLY = np.dtype([("shingle", "u8"), ("texts", "i2"), ("last_text", "i2"), ("is_fringe", "?")], align=True)


@kernel
def _have_grown(examples: Records, learnt: int) -> bool:
    """Whether the latest texts have far more terms than those before them, as when a header is new."""
    latest = earlier = 0
    for example in examples[-2 * SAMPLE :]:
        age = learnt - example.serial
        latest += example.postings * (example.present and age <= SAMPLE)
        earlier += example.postings * (example.present and SAMPLE < age <= 2 * SAMPLE)
    return bool(latest > _GROWTH * earlier > 0)


@inlined
def is_search_due(vocabulary: Vocabulary, examples: Records, learnt: int) -> bool:
    """Often while a model is young, and more often if it has met boilerplate. `examples` are the memory's."""
    if learnt in _FIRST_SEARCHES or (len(vocabulary.boilerplate.entries) and learnt & (learnt - 1) == 0):
        return True
    return learnt % SAMPLE == 0 and (learnt % _APART == 0 or _have_grown(examples, learnt))


def with_shared_passages(vocabulary: Vocabulary, reader: Reader, texts: Sequence[bytes]) -> Vocabulary:
    """The vocabulary with the passages that these different texts share, or itself if that changes nothing.

    It keeps the passages that they do not speak of, since a rare footer may miss a sample. `reader` is a pin.
    """
    old, (found, common) = vocabulary.boilerplate.entries, _search(reader, texts)
    if not len(found):
        return vocabulary
    _, again, before = np.intersect1d(found["shingle"], old["shingle"], assume_unique=True, return_indices=True)
    found["passage"][again] = old["passage"][before]
    kept = old[~np.isin(old["shingle"], common)]
    entries = np.concatenate([found, kept]) if len(found) + len(kept) <= _MOST_SHINGLES else found
    entries = entries[np.argsort(entries["shingle"])]
    if entries.tobytes() == old.tobytes():
        return vocabulary
    return vocabulary._replace(boilerplate=new_boilerplate(entries, vocabulary.header["salt"]))


def without_unshared(
    vocabulary: Vocabulary, reader: Reader, erased: Iterable[bytes], kept: Iterable[bytes]
) -> Vocabulary:
    """Cuts the passages of these texts down to what the `kept` ones have, as when a signature had joined a header.

    A passage that was keyed by a lost shingle gets another key, so the result must be `retained` to index that.
    """
    entries, keys = vocabulary.boilerplate.entries, vocabulary.keys[: vocabulary.header["size"]]
    if not len(entries):
        return vocabulary
    is_kept = _occur_in(reader, entries, kept)
    is_met = is_kept | _occur_in(reader, entries, erased)  # Other passages are those of evicted examples.
    is_lost = ~is_kept & np.isin(entries["passage"], entries["passage"][is_met])
    lost, entries = entries[is_lost], entries[~is_lost]
    for old in np.intersect1d(entries["passage"], lost["shingle"] * KINDS + WORD):
        is_its = entries["passage"] == old
        for new in np.setdiff1d(entries["shingle"][is_its] * KINDS + WORD, keys)[:1]:
            entries["passage"][is_its] = keys[keys == old] = new
    return vocabulary._replace(boilerplate=new_boilerplate(entries, vocabulary.header["salt"]))


def _occur_in(reader: Reader, entries: Records, texts: Iterable[bytes]) -> Flags:
    found, known, texts = np.zeros(len(entries), np.bool_), entries["shingle"].copy(), iter(texts)
    while not found.all() and (some := list(islice(texts, SAMPLE))):
        shingles = _shingles_of(reader, some, sys.maxsize)[0]
        places = np.searchsorted(known, shingles) % len(known)
        found[places[known[places] == shingles]] = True
    return found


def _shingles_of(reader: Reader, texts: Sequence[bytes], most: int) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
    """Also returns where those of each text end."""
    ends = np.cumsum([0, *map(len, texts)])
    shingles = np.empty(min(TOKENS_PER_BYTE * ends[-1], most), np.uint64)
    return shingles[: _list_shingles(reader, np.frombuffer(b"".join(texts), np.uint8), ends, shingles)], ends


def _search(reader: Reader, texts: Sequence[bytes]) -> tuple[Records, NDArray[np.uint64]]:
    """An ENTRY for each shingle of a shared passage, and all shingles that are shared."""
    shingles, ends = _shingles_of(reader, texts, _MOST_SHINGLES)
    size = len(shingles)
    tallies, places = np.zeros(2 * size + 1, _TALLY), np.empty(size, np.int32)
    if not _count(reader, shingles, ends, tallies, places):
        return np.zeros(0, ENTRY), shingles[:0]
    entries = np.zeros(size, ENTRY)
    entries = entries[: _name_passages(tallies, places, entries)]
    if len(entries) < len(texts):  # So little does no harm, and is not worth looking for in every text.
        return entries[:0], shingles[:0]
    common = tallies["shingle"][tallies["texts"] >= _SHARED]
    return entries[np.unique(entries["shingle"], return_index=True)[1]], common


@inlined
def _is_word(tokens: Records, at: int) -> int:
    return int(at >= 0 and tokens[at].kind & (ALPHABETIC | UNSPACED) != 0)


@inlined
def _add_window(reader: Reader, text: Bytes, start: int, shingles: NDArray[np.uint64], size: int) -> int:
    """A token at which no whole shingle ends gets 0, so those of two windows are never neighbours.

    So does one with few words: a ruled line is in many texts that have nothing else in common.
    """
    count, shingle = split(reader.alphabet, text, start, reader.letters, reader.tokens)[0], unsigned(0)
    count = min(count, len(shingles) - size) if count >= SHINGLE else 0
    words = 0
    for at in range(count):
        shingle = roll(shingle, reader.tokens, at)
        words += _is_word(reader.tokens, at) - _is_word(reader.tokens, at - SHINGLE)
        shingles[unsigned(size + at)] = shingle if at >= SHINGLE - 1 and 3 * words >= SHINGLE else unsigned(0)
    return size + count


@entry
def _list_shingles(reader: Reader, data: Bytes, ends: NDArray[np.int64], shingles: NDArray[np.uint64]) -> int:
    """Lists those of each field's first and last window. `ends` are of the texts' bytes, and then of their shingles."""
    size, first = 0, 0
    for number in range(1, len(ends)):
        text, at, field = data[first : ends[number]], signed(0), 0
        while at < len(text) and text[at] != READY and field < MAX_FIELDS:
            _, _, start, at = next_field(text, at)
            stop = window_end(text, start, at)
            size = _add_window(reader, text[:stop], start, shingles, size)
            if stop < at:
                size = _add_window(reader, text[:at], max(stop, at - WINDOW), shingles, size)
            field += 1
        first, ends[number] = ends[number], size
    return size


@entry
def _count(
    reader: Reader, shingles: NDArray[np.uint64], ends: NDArray[np.int64], tallies: Records, places: Ints
) -> bool:
    """Counts each shingle's texts in the hash table `tallies`, and notes its place. Returns whether any is shared."""
    most = 0
    for number in range(1, len(ends)):
        for at in range(ends[number - 1], ends[number]):
            shingle = shingles[at]
            place = place_of(shingle, reader.salt[0], len(tallies))
            while tallies[place].last_text and tallies[place].shingle != shingle:
                place = place + 1 if place + 1 < len(tallies) else 0
            tally = tallies[place]
            tally.texts += (tally.last_text != number) & (shingle != 0)
            tally.shingle, tally.last_text, places[at], most = shingle, number, place, max(most, tally.texts)
    return most >= _SHARED


@kernel
def _is_in_passage(tallies: Records, places: Ints, at: int) -> bool:
    return bool(at < len(places) and tallies[places[at]].texts >= _SHARED and not tallies[places[at]].is_fringe)


@entry
def _name_passages(tallies: Records, places: Ints, entries: Records) -> int:
    """Writes an entry for each shingle in a passage, and returns how many. A passage is keyed by its least shingle.

    A shingle that overlaps a commoner one is left out. It is the end of a header with a usual first word after it.
    """
    for at in range(len(places)):
        tally = tallies[places[at]]
        if tally.texts >= _SHARED:
            for other in places[max(at - SHINGLE + 1, 0) : at + SHINGLE]:
                tally.is_fringe |= tallies[other].texts > tally.texts
    size = first = 0
    for at in range(len(places) + 1):
        if _is_in_passage(tallies, places, at):
            entries[size].shingle = tallies[places[at]].shingle
            size += 1
        elif size > first:
            least: Key = entries[first].shingle
            for each in range(first, size):
                least = min(least, entries[each].shingle)
            for each in range(first, size):
                entries[each].passage, entries[each].length = key_of(least, WORD), size - first
            first = size
    return size
