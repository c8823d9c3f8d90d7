"""How a text's features score each label: Naive Bayes and the linear weights, in one pass over their tiles."""

import numpy as np

from streamclf.compiled import (
    LANES,
    Floats,
    Records,
    Singles,
    add_to,
    choose,
    inlined,
    kernel,
    load,
    prefetch,
    rough_log,
    rough_logs,
    signed,
    store,
    total,
    unsigned,
)
from streamclf.scorers.counts import Counts
from streamclf.scorers.stacker import NO_FLOOR
from streamclf.text.features import KINDS, PAIR, kind_of

# The rows of the table. Naive Bayes and its complement have one for each kind of feature.
PRIOR, LINEAR, BAYES, COMPLEMENT = 0, 1, 2, 2 + KINDS
VOTE, NEAREST = 1, 2  # What a kNN model has after the prior.

# Where the stacker starts. It moves far from here within a few hundred examples.
FIRST_WEIGHTS = (0.5, 0.5, 0.7, 0.5, 0.3, 0.5, 1.0, 0.5, 0.5, 1.0)
FIRST_VOTING_WEIGHTS = (0.3, 4.0, 1.0)
FLOORS = (NO_FLOOR, 0.1, *[0.0] * (2 * KINDS))  # The linear one is above zero, so that a step always has an effect.
VOTING_FLOORS = (NO_FLOOR, 0.0, 0.0)

_SMOOTHING = 6.0  # Imagined occurrences of each feature, spread over the labels like the whole collection.
_LEAST_PURITY = 0.03


@inlined
def _weight(seen: float, squares: float, everything: float, even: float) -> np.float32:
    rarity = everything - rough_log(seen + 0.5)
    purity = (squares - even * seen * seen) / ((seen + 2) * (seen + 2))
    return np.float32(np.sqrt(np.float32(max(rarity * (purity + _LEAST_PURITY), 1e-4))))


@kernel
def weigh(counts: Counts, terms: Records, found: int, examples: int, labels: int, counted: bool) -> tuple[float, int]:
    """Weighs each term by how rare it is and how much it says about the label, unless terms are just `counted`.

    The first `found` terms are in the vocabulary. Returns the norm of the weights, and how many terms are known:
    none, unless a word or part of one is.
    """
    squares, known, familiar = 0.0, 0, False
    everything, even = rough_log(examples + 2.0), 1 / labels
    unseen = _weight(0.0, 0.0, everything, even)
    for at in range(len(terms)):
        term, weight = terms[at], unseen
        if at < found:
            feature = counts.features[unsigned(term.feature)]
            prefetch(counts.tiles, signed(feature.start))
            known += feature.total > 0
            familiar |= (feature.total > 0) & (kind_of(term.key) < PAIR)
            weight = _weight(float(feature.total), float(feature.squares), everything, even)
        term.weight = weight = choose(counted, np.float32(term.count), weight)
        squares += np.float64(weight) * weight
    return np.sqrt(squares), known if familiar else 0


@kernel
def add_evidence(
    counts: Counts, terms: Records, norm: float, known: int, labels: Records, scores: Singles, lifts: Singles
) -> None:
    """Smooths towards the whole collection. Laplace's smoothing would let the smallest label win on rare words."""
    mass, active = 1, 0
    for label in labels:
        mass += label.mass
        active += (label.count > 0) & (label.handicap == 0)
    for column in range(len(labels)):
        lifts[column] = np.float32(mass / _SMOOTHING) / np.float32(max(labels[column].mass, 1))
    damping, scale = np.float32(1 / np.sqrt(known)), np.float32(1 / norm)
    for at in range(len(terms)):
        term = terms[at]
        feature, kind = counts.features[unsigned(term.feature)], kind_of(term.key)
        bayes, complement, strength = scores[BAYES + kind], scores[COMPLEMENT + kind], term.weight * scale
        share = strength / (np.float32(feature.total) + np.float32(0.5))
        for place in range(feature.start, feature.start + feature.size):
            tile = counts.tiles[place]
            first, seen = LANES * tile.group, load(tile.counts, 0)
            add_to(bayes, first, damping * rough_logs(1 + seen * load(lifts, first)))
            add_to(complement, first, share * seen)
            add_to(scores[LINEAR], first, strength * load(tile.weights, 0))
    # The complement is how far a label's share of each feature exceeds its share of all, in standard deviations.
    for column in range(len(labels)):
        lifts[column] = np.sqrt(np.float32(_SMOOTHING) * lifts[column])
    even = np.float32(1 / np.sqrt(active))
    for kind in range(KINDS):
        complement = scores[COMPLEMENT + kind]
        centre = total(complement)
        for first in range(0, len(labels), LANES):
            lift = load(lifts, first)
            store(complement, first, even * (load(complement, first) * lift - centre / lift))


@kernel
def add_textbook_evidence(counts: Counts, terms: Records, labels: Records, alpha: float, logits: Floats) -> None:
    """Multinomial Naive Bayes with Laplace smoothing, less a constant that all labels share."""
    length = 0
    for term in terms:
        if counts.features[term.feature].total == 0:
            continue
        feature = counts.features[term.feature]
        length += term.count
        for tile in counts.tiles[feature.start : feature.start + feature.size]:
            for lane in range(LANES):
                if tile.counts[lane]:
                    logits[LANES * tile.group + lane] += term.count * np.log1p(tile.counts[lane] / alpha)
    for column in range(len(labels) if length else 0):
        logits[column] -= length * np.log(labels[column].mass + alpha * counts.head.known)


@kernel
def add_prior(labels: Records, scores: Singles) -> None:
    for column in range(len(labels)):
        scores[column] = rough_log(labels[column].count + 1.0)
