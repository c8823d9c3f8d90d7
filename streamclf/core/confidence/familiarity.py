"""How like its label's examples a text is, measured against the recent samples that were in scope.

There are two measures: how often the label has seen the text's words, and how near the nearest remembered vector is.
Each becomes a standard score, so that no constant depends on the language, the length of texts or the encoder.
"""

import numpy as np

from streamclf.core.compiled import LANES, Record, Records, inlined, kernel, rough_log, unsigned
from streamclf.core.scorers.counts import Counts, find_tile
from streamclf.core.text.terms import PAIR, kind_of
from streamclf.core.text.tokens import REPLACED, WORDLESS

WORDS, VECTOR = range(2)  # The measures.

_MOST_TERMS = 64  # Of a longer text, an even sample is enough.
_HALF_KNOWN = 2  # Examples of a label that had a word.
_RECENT = 256  # Samples that a text is ranked among.
_SLOWEST = 1 / 500  # The least weight of a new sample in a measure's mean and variance.
_HASTE = 4  # Until then the weight is this over the count, since a young model grows familiar fast.
_DOUBT = 10  # Imagined samples that say that a measure tells nothing.
_LARGEST = 1e14  # Of a measure, so that its variance stays in range.
_FARTHEST = 6.0  # Standard deviations.
_WORDS_BESIDE_VECTOR = 0.4  # The weight of the words, where the vector's is 1.
_SPREAD_OF_BOTH = 1.25  # Of that weighted sum. The two measures are correlated by about a half.

FAMILIARITY = np.dtype(
    [
        ("counts", "<i8", (2,)),
        ("means", "<f8", (2,)),
        ("variances", "<f8", (2,)),
        ("samples", "<i8"),
        ("recent", "<f4", (_RECENT,)),  # The typicality of the latest samples, in a ring.
    ]
)


@kernel
def coverage(counts: Counts, terms: Records, found: int, column: int) -> float:
    """The logarithm of how well a class knows the text's words and their parts. The first `found` terms have counts."""
    known, words, group, lane = np.float32(0), 0, column // LANES, unsigned(column % LANES)
    for at in range(0, len(terms), 1 + len(terms) // (2 * _MOST_TERMS)):
        term = terms[unsigned(at)]
        is_word = (kind_of(term.key) < PAIR) & (term.flags & (REPLACED | WORDLESS) == 0)
        words += is_word
        if at < found:
            feature = counts.features[unsigned(term.feature)]
            rank, has_tile = find_tile(counts, feature, group)
            # Any tile will do if it has none, and saves a branch.
            seen = np.float32(counts.tiles[unsigned(feature.start + rank)].counts[lane] * (has_tile & is_word))
            known += seen / (seen + np.float32(_HALF_KNOWN))
    return float(rough_log(float(known) / words + 0.1)) if words else np.nan


@inlined
def _standard_score(familiarity: Record, measure: int, value: float) -> float:
    count = familiarity.counts[measure]
    score = (value - familiarity.means[measure]) / np.sqrt(familiarity.variances[measure] + 1e-12)
    return float(min(max(score, -_FARTHEST), _FARTHEST) * count / (count + _DOUBT))


@inlined
def typicality(familiarity: Record, words: float, vector: float) -> float:
    """By how many standard deviations the measures lie above the recent samples'. One that is missing is NaN."""
    if np.isnan(vector):
        return 0.0 if np.isnan(words) else _standard_score(familiarity, WORDS, words)
    score = _standard_score(familiarity, VECTOR, vector)
    if np.isnan(words):
        return score
    return (score + _WORDS_BESIDE_VECTOR * _standard_score(familiarity, WORDS, words)) / _SPREAD_OF_BOTH


@kernel
def share_less_typical(familiarity: Record, score: float) -> float:
    """Of the recent samples, counting equals as half, or a half while there are none. Only a remembered text has 1."""
    count, halves, mark = min(familiarity.samples, _RECENT), np.int32(0), np.float32(score)
    for at in range(count):
        other = familiarity.recent[at]
        halves = np.int32(halves + np.int32(other < mark) + np.int32(other <= mark))
    return float(min(halves / (2 * count), 0.999)) if count else 0.5


@inlined
def _track(familiarity: Record, measure: int, value: float) -> None:
    if np.isnan(value):
        return
    value = max(value, -_LARGEST)
    count, variance = familiarity.counts[measure], familiarity.variances[measure]
    weight, deviation = max(_HASTE / (count + _HASTE), _SLOWEST), value - familiarity.means[measure]
    if count >= _DOUBT and variance > 0:  # One outlier must not make everything else look typical.
        limit = _FARTHEST * np.sqrt(variance)
        deviation = min(max(deviation, -limit), limit)
    familiarity.counts[measure] += 1
    familiarity.means[measure] += weight * deviation
    familiarity.variances[measure] = (1 - weight) * (variance + weight * deviation * deviation)


@kernel
def note_in_scope(familiarity: Record, words: float, vector: float) -> None:
    """Adds a sample that had a label, measured before it was learnt."""
    familiarity.recent[familiarity.samples % _RECENT] = typicality(familiarity, words, vector)
    familiarity.samples += 1
    _track(familiarity, WORDS, words)
    _track(familiarity, VECTOR, vector)
