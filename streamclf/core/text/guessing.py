"""Guessing what an unknown word stands for.

A guess adds features that the model already has: those of the word that was stretched or mistyped, of the word that
a compound ends with, or of the words that run together in a phrase that was spelt out.
"""

import numpy as np

from streamclf.core.compiled import Ints, Key, Record, Records, inlined, kernel, rough_log, signed
from streamclf.core.text import typos
from streamclf.core.text.features import SHORTEST_STEM, pair_of
from streamclf.core.text.reader import Reader
from streamclf.core.text.terms import MOST_GUESSES, PAIR, PART, WORD, key_of
from streamclf.core.text.tokens import GUESS, SEED, SPELT_OUT, TENTATIVE, with_point
from streamclf.core.text.vocabulary import Vocabulary, feature_of

_LONGEST_WORD = 20  # Letters, within a phrase or a compound.
_SHORTEST_COMPOUND = 8

# A guess is kept if the share of examples that have the word, times this for each letter, reaches `_LEAST_ODDS`.
# The longer and the commoner a word is, the less likely that another word is so near it by chance.
_ODDS_PER_LETTER, _LEAST_ODDS = 4, 20.0
_DISGUISE_ODDS = 16.0  # A word that is plainly odd is that much more likely to stand for another.

# What words cost when a phrase is cut into them, in nats. A known word also costs the logarithm of its rarity.
_KNOWN_COST, _UNKNOWN_COST, _LETTER_COST = 2.5, 4.0, 3.0


@kernel
def _key_of_points(points: Ints, start: int, end: int) -> Key:
    key = SEED
    for at in range(start, end):
        key = with_point(key, signed(points[at]))
    return key


@kernel
def count_of(vocabulary: Vocabulary, features: Records, key: Key) -> int:
    """How many examples have a feature."""
    feature = feature_of(vocabulary, key)
    return signed(features[feature].total) if feature >= 0 else 0


@kernel
def _offer(vocabulary: Vocabulary, features: Records, reader: Reader, word: Record, key: Key) -> None:
    """Adds a guess at a `word` to the terms that were found, if the model knows it and it is not among them."""
    cursor, terms = reader.cursor, reader.sorted
    if cursor.guesses == MOST_GUESSES or not count_of(vocabulary, features, key):
        return
    for at in range(cursor.found):
        if terms[at].key == key:
            return
    terms[cursor.found] = word
    guess = terms[cursor.found]
    guess.key, guess.feature = key, feature_of(vocabulary, key)
    guess.flags = TENTATIVE if word.flags & SPELT_OUT else GUESS
    cursor.found += 1
    cursor.guesses += 1


@kernel
def _offer_word(vocabulary: Vocabulary, features: Records, reader: Reader, word: Record, start: int, end: int) -> Key:
    """Offers the word of some of `reader.points`, and its stems. Returns its key."""
    for stop in range(start + SHORTEST_STEM, min(start + SHORTEST_STEM + 1, end) + 1):
        _offer(vocabulary, features, reader, word, key_of(_key_of_points(reader.points, start, stop), PART))
    key = _key_of_points(reader.points, start, end)
    _offer(vocabulary, features, reader, word, key_of(key, WORD))
    return key


@inlined
def _cut_phrase(
    vocabulary: Vocabulary, features: Records, examples: int, reader: Reader, word: Record, size: int
) -> None:
    """Offers the words of the likeliest cut (Viterbi), and their pairs."""
    points, cuts, everything = reader.points, reader.cuts, rough_log(examples + 1.0)
    for end in range(size + 1):
        cuts[end].cost = np.inf if end else 0.0
    for start in range(size):
        key = SEED
        for end in range(start + 1, min(start + _LONGEST_WORD, size) + 1):
            key = with_point(key, signed(points[end - 1]))
            seen = float(count_of(vocabulary, features, key_of(key, WORD)))
            cost = _KNOWN_COST + everything - rough_log(seen) if seen else _UNKNOWN_COST + _LETTER_COST * (end - start)
            if cuts[start].cost + cost < cuts[end].cost:
                cuts[end].cost, cuts[end].start = cuts[start].cost + cost, start
    end, following = size, SEED
    while end:
        start = signed(cuts[end].start)
        key = _offer_word(vocabulary, features, reader, word, start, end)
        _offer(vocabulary, features, reader, word, key_of(pair_of(key, following), PAIR))
        end, following = start, key


@kernel
def _unstretch(points: Ints, size: int) -> int:
    """Cuts each run of three or more of one letter down to one, and returns how many letters are left."""
    kept = at = 0
    while at < size:
        run = 1
        while at + run < size and points[at + run] == points[at]:
            run += 1
        for _ in range(1 if run > 2 else run):
            points[kept] = points[at]
            kept += 1
        at += run
    return kept


@inlined
def _is_stretched(points: Ints, size: int) -> bool:
    stretched = False
    for at in range(2, size):
        stretched |= (points[at] == points[at - 1]) & (points[at] == points[at - 2])
    return stretched


@inlined
def _is_likely(seen: int, letters: int, odds: float) -> bool:
    return bool(seen * odds * _ODDS_PER_LETTER**letters >= _LEAST_ODDS)


@kernel
def guess(vocabulary: Vocabulary, features: Records, examples: int, reader: Reader, word: Record, size: int) -> None:
    """Adds to `reader.sorted` what an unknown `word` may stand for. Its `size` letters are in `reader.points`."""
    points, is_odd = reader.points, word.flags & TENTATIVE != 0
    if word.flags & SPELT_OUT:
        _cut_phrase(vocabulary, features, examples, reader, word, size)
    length = typos.shorten(vocabulary.typos, points[:size], reader.hashes)
    if _is_stretched(points, size):  # Its letter stands for one, or else for two, as the index takes it.
        size, is_odd = _unstretch(points, size), True
        if count_of(vocabulary, features, key_of(_key_of_points(points, signed(0), size), WORD)) > 1:
            _offer_word(vocabulary, features, reader, word, signed(0), size)
    odds = (_DISGUISE_ODDS if is_odd else 1.0) / examples
    near, letters = typos.likeliest_word(vocabulary.typos, features, reader.hashes, length)
    if near >= 0 and _is_likely(signed(features[near].total), letters, odds):
        _offer(vocabulary, features, reader, word, vocabulary.keys[near])
        return
    for start in range(
        max(2, size - _LONGEST_WORD), 0 if is_odd or size < _SHORTEST_COMPOUND else size - typos.SHORTEST + 1
    ):
        seen = count_of(vocabulary, features, key_of(_key_of_points(points, start, size), WORD))
        if seen and _is_likely(seen, size - start, odds):
            _offer_word(vocabulary, features, reader, word, start, size)
            return
