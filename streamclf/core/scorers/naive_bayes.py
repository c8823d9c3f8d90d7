"""How a text's features score each label: Naive Bayes and the linear weights, in one pass over their tiles."""

import numpy as np

from streamclf.core.compiled import (
    LANES,
    Floats,
    Lanes,
    Record,
    Records,
    Singles,
    add_to,
    at_least,
    inlined,
    kernel,
    lane_of,
    load,
    prefetch,
    roots,
    rough_log,
    rough_logs,
    signed,
    spread,
    store,
    total,
    unsigned,
    with_lane,
)
from streamclf.core.scorers.counts import Counts, group_of
from streamclf.core.text import trust
from streamclf.core.text.terms import KINDS, PAIR, WORD, kind_of
from streamclf.core.text.tokens import WORDLESS
from streamclf.core.text.weighting import needs_reweighing, reweigh

# Its rows of the table. Naive Bayes and its complement have one for each kind of feature.
LINEAR, BAYES, COMPLEMENT = 0, 1, 1 + KINDS

# Where the stacker starts. It moves far from here within a few hundred examples.
FIRST_WEIGHTS = (0.5, 0.7, 0.5, 0.3, 0.5, 1.0, 0.5, 0.5, 1.0)
FLOORS = (0.1, *[0.0] * (2 * KINDS))  # The linear one is above zero, so that a step always has an effect.

_SMOOTHING = 10.0  # Imagined occurrences of a pure feature, spread over the labels like the whole collection.
_LEAST_PURITY = 0.03
_NEGLIGIBLE = 0.005  # A probability.
_MANY_TERMS, _MANY_LABELS = 100, 8  # Past both, leaving out the faintest terms saves up to half the time of scoring.
_FAINTEST = 0.025  # Of the norm, but at most half of a typical weight.


@inlined
def _purities(seen: Lanes, squares: Lanes, even: float) -> Lanes:
    """How much more often than by `even` chance two of a feature's occurrences share a label. A rare one's is low."""
    return at_least(squares - even * seen * seen, 0.0) / ((seen + 3) * (seen + 3)) + _LEAST_PURITY


@inlined
def _weights(seen: Lanes, purities: Lanes, everything: float) -> Lanes:
    return roots(at_least((everything - rough_logs(seen + 0.5)) * purities, 1e-4))


@inlined
def _weigh_found(counts: Counts, terms: Records, everything: float, even: float) -> None:
    """Several at a time, since roots and quotients are slow. It also starts to fetch their tiles."""
    for first in range(0, len(terms), LANES):
        seen = squares = spread(0.0)
        for lane in range(LANES):
            feature = counts.features[unsigned(terms[unsigned(min(first + lane, len(terms) - 1))].feature)]
            seen, squares = with_lane(seen, lane, feature.total), with_lane(squares, lane, feature.squares)
            for half in range(3):
                prefetch(counts.tiles, signed(feature.start) + half * signed(feature.size) // 2)
        purities = _purities(seen, squares, even)
        weights, sharpnesses = _weights(seen, purities, everything), roots(purities)
        for lane in range(LANES):
            term = terms[unsigned(min(first + lane, len(terms) - 1))]
            term.weight, term.sharpness = lane_of(weights, lane), lane_of(sharpnesses, lane)


@inlined
def _is_known(counts: Counts, terms: Records, found: int) -> bool:
    """Whether a word or part of one has been learnt. Punctuation is not enough, unless there is nothing else."""
    has_words = knows_punctuation = False
    for at in range(len(terms)):
        kind, is_worded = kind_of(terms[at].key), terms[at].flags & WORDLESS == 0
        has_words |= is_worded and kind == WORD
        if at < found and kind < PAIR and counts.features[unsigned(terms[at].feature)].total > 0:
            if is_worded:
                return True
            knows_punctuation = True
    return knows_punctuation and not has_words


@kernel
def weigh(
    counts: Counts, fields: Records, terms: Records, found: int, examples: int, labels: int, counted: bool
) -> tuple[float, bool]:
    """Weighs each term by its rarity, its purity and the trust in its field, unless terms are just `counted`.

    The first `found` terms are in the vocabulary. Returns the norm of the weights, and whether the item is known.
    """
    if not counted:
        everything = rough_log(examples + 2.0)
        _weigh_found(counts, terms[:found], everything, 1 / labels)
        unseen = lane_of(_weights(spread(0.0), spread(_LEAST_PURITY), everything), 0)
        for at in range(found, len(terms)):
            terms[unsigned(at)].weight = unseen
    squares, flags, named = 0.0, 0, 0
    for at in range(len(terms)):
        term = terms[at]
        squares, flags, named = squares + term.weight * term.weight, flags | term.flags, named | term.field
    if needs_reweighing(flags, named):
        squares = reweigh(fields, counts.features, terms, found)
    if found > _MANY_TERMS and labels > _MANY_LABELS and not counted:
        least = np.sqrt(squares * min(_FAINTEST**2, 0.25 / len(terms)))
        for at in range(found):
            terms[at].weight *= terms[at].weight >= least
    return np.sqrt(squares), _is_known(counts, terms, found)


@inlined
def _totals(labels: Records) -> tuple[int, int]:
    """The mass of all labels, and how many of them have examples."""
    mass, active = 1, 0
    for label in labels:
        mass += label.mass
        active += (label.count > 0) & (label.handicap == 0)
    return mass, active


@inlined
def _lift(mass: int, label: Record) -> np.float32:
    """What one occurrence with a label adds to the ratio of a pure feature's likelihood to its overall one.

    A young class counts as larger than it is, since a few examples make every feature look typical of it.
    """
    own = max(label.mass, 1) * (np.sqrt(np.sqrt(label.prior_count / label.count)) if label.handicap else 1.0)
    return np.float32(np.float32(mass / _SMOOTHING) / np.float32(own))


@kernel
def add_evidence(counts: Counts, terms: Records, norm: float, labels: Records, scores: Singles, lifts: Singles) -> None:
    """Smooths towards the whole collection, and an impure feature more, so that stray words say little.

    Laplace's smoothing would let the smallest label win on rare words.
    """
    mass, active = _totals(labels)
    for column in range(len(labels)):
        lifts[column] = _lift(mass, labels[column])
    scale = np.float32(1 / norm)
    for at in range(len(terms)):
        term = terms[at]
        if not term.weight:
            continue
        feature, kind = counts.features[unsigned(term.feature)], kind_of(term.key)
        bayes, complement, strength = scores[BAYES + kind], scores[COMPLEMENT + kind], term.weight * scale
        share, sharpness = strength / (np.float32(feature.total) + np.float32(0.5)), term.sharpness
        groups = feature.groups
        for place in range(feature.start, feature.start + feature.size):
            tile = counts.tiles[unsigned(place)]
            first, seen = LANES * group_of(tile, groups), load(tile.counts, 0)
            groups &= groups - unsigned(1)
            add_to(bayes, first, strength * rough_logs(1 + sharpness * seen * load(lifts, first)))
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
def fit_trust(
    counts: Counts,
    fields: Records,
    terms: Records,
    norm: float,
    labels: Records,
    weights: Floats,
    probabilities: Floats,
    truth: int,
) -> None:
    """Trusts each field more or less, by what its terms did to the `probabilities` that the stacker's `weights` gave.

    The complement's rows are left out: they cost a pass over all labels, and made no difference.
    """
    mass, pushes = _totals(labels)[0], 0.0
    for term in terms:
        feature, strength, push = counts.features[term.feature], term.weight / norm, 0.0
        sharpness, bayes = term.sharpness, weights[BAYES + kind_of(term.key)]
        for tile in counts.tiles[feature.start : feature.start + feature.size]:
            for column in range(LANES * tile.group, min(LANES * (tile.group + 1), len(labels))):
                error, lane = (column == truth) - probabilities[column], column % LANES
                if abs(error) > _NEGLIGIBLE:
                    evidence = rough_log(1 + sharpness * tile.counts[lane] * _lift(mass, labels[column]))
                    push += strength * error * (bayes * evidence + weights[LINEAR] * tile.weights[lane])
        fields[term.field].push += push
        fields[term.field].share += strength * strength
        pushes += push
    trust.step(fields, pushes)


@kernel
def add_textbook_evidence(counts: Counts, terms: Records, labels: Records, alpha: float, logits: Floats) -> None:
    """Multinomial Naive Bayes with Laplace smoothing, less a constant that all labels share."""
    length = 0
    for term in terms:
        if counts.features[term.feature].total == 0:
            continue
        feature = counts.features[term.feature]
        length += int(term.weight)
        for tile in counts.tiles[feature.start : feature.start + feature.size]:
            for lane in range(LANES):
                if tile.counts[lane]:
                    logits[LANES * tile.group + lane] += term.weight * np.log1p(tile.counts[lane] / alpha)
    for column in range(len(labels) if length else 0):
        logits[column] -= length * np.log(labels[column].mass + alpha * counts.header.known)
