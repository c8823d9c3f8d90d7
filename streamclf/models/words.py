"""How a text's features score each label: Naive Bayes and the linear weights, in one pass over their cells."""

import numpy as np

from streamclf.compiled import Floats, Record, Records, inlined, kernel, prefetch, rough_log
from streamclf.models.counts import Counts
from streamclf.models.labels import NONE
from streamclf.text.features import KINDS, PAIR

# The rows of the sheet. Naive Bayes and its complement have one for each kind of feature.
BAYES, COMPLEMENT = 0, KINDS
LINEAR, VOTE, NEAREST, PRIOR = range(2 * KINDS, 2 * KINDS + 4)
ROWS = PRIOR + 1


@kernel
def weigh(counts: Counts, terms: Records, examples: int, labels: int, rules: Record) -> tuple[float, int]:
    """Weighs each term by how rare it is and how much it says about the label.

    Returns the norm of the weights, and how many terms are known: none, unless a word or part of one is.
    """
    features = counts.features
    for term in terms:
        prefetch(features, max(term.feature, 0))
    squares, known, familiar = 0.0, 0, False
    everything, even = rough_log(examples + 2.0), 1 / labels
    for term in terms:
        total = purity = 0.0
        if term.feature != NONE:
            feature = features[term.feature]
            prefetch(counts.cells, np.int64(feature.start))
            total = feature.total
            purity = max(feature.squares - total * total * even, 0.0) / (total + rules.t[0]) ** 2
            known += total > 0
            familiar |= total > 0 and term.kind < PAIR
        rarity = max(everything - rough_log(total + 0.5), 0.01)
        term.weight = term.count if rules.counted else np.sqrt(rarity * (purity + rules.t[1]))
        squares += np.float64(term.weight) ** 2
    return np.sqrt(squares), known if familiar else 0


@kernel
def add_evidence(
    counts: Counts, terms: Records, norm: float, known: int, lifts: Floats, scores: Floats, rules: Record
) -> None:
    """`lifts` holds, for each label, what one count adds to a feature's odds over the whole collection's."""
    cells, linear = counts.cells, scores[LINEAR]
    damping = 1 / np.sqrt(known)
    for term in terms:
        if term.feature == NONE or counts.features[term.feature].total == 0:
            continue
        feature = counts.features[term.feature]
        bayes, complement = scores[BAYES + term.kind], scores[COMPLEMENT + term.kind]
        strength = term.weight / norm
        share = strength / (feature.total + rules.t[3])
        for at in range(feature.start, feature.start + feature.size):
            label, count, weight = cells[at].label, np.float64(cells[at].count), cells[at].weight
            bayes[label] += damping * rough_log(1 + count * lifts[label])
            complement[label] += share * count
            linear[label] += strength * weight


@kernel
def set_lifts(labels: Records, lifts: Floats, rules: Record) -> None:
    """Smoothing towards the whole collection. Laplace's would let the smallest label win on rare words."""
    mass = 0.0
    for label in labels:
        mass += label.mass
    for column in range(len(labels)):
        lifts[column] = mass / (rules.t[2] * max(labels[column].mass, 1))


@kernel
def add_textbook_evidence(counts: Counts, terms: Records, labels: Records, alpha: float, logits: Floats) -> None:
    """Multinomial Naive Bayes with Laplace smoothing, less a constant that all labels share."""
    length = 0
    for term in terms:
        if term.feature == NONE or counts.features[term.feature].total == 0:
            continue
        feature = counts.features[term.feature]
        length += term.count
        for cell in counts.cells[feature.start : feature.start + feature.size]:
            logits[cell.label] += term.count * np.log1p(cell.count / alpha)
    for column in range(len(labels) if length else 0):
        logits[column] -= length * np.log(labels[column].mass + alpha * counts.head.known)


@inlined
def add_prior(labels: Records, scores: Floats) -> None:
    for column in range(len(labels)):
        scores[column] = rough_log(labels[column].count + 1.0)
