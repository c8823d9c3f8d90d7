"""What helps one label a text while examples are few: the words of descriptions, and the unlabelled traffic."""

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Records, Singles, inlined, optional, signed, unsigned
from streamclf.core.scorers.descriptions import match_cues
from streamclf.core.scorers.self_training import MOST_EXAMPLES, regress
from streamclf.core.scorers.stacker import softmax
from streamclf.core.scorers.vectors import NAME, NAME_ALONE, name_share
from streamclf.heads.single.state import SingleState

_NEWCOMER = 3.0  # How many times its description's own odds a newcomer gets, where the model has no idea.
_SHARE = 0.7  # The regression's part in the answer, at first.
_FAINT = 1e-12  # A probability.


@optional
def add_descriptions(state: SingleState, terms: Records, best: int) -> int:
    """Adds their words to those just scored, if any were. Takes and returns the likeliest class, or an abstention."""
    labels, table, evidence = state.labels, state.head.tables.words, state.head.tables.doubted
    if not match_cues(state.cues, terms, evidence):
        return best
    for column in range(len(labels)):
        label = labels[column]
        table.logits[column] *= best >= 0
        if label.meaning != MISSING:
            table.logits[column] += evidence[unsigned(label.meaning)] * name_share(label.taught)
    return softmax(table.logits, labels, table.probabilities)


@optional
def favour_newcomers(state: SingleState, terms: Records, has_vector: bool, best: int) -> int:
    """Takes and returns the likeliest label.

    Among far larger classes, a young one never wins by its scores. If it is described, it gets at least what the
    descriptions alone give it, as far as the model is in doubt.
    """
    labels, tables, total = state.labels, state.head.tables, 0.0
    odds, probabilities, doubt = tables.doubted, tables.probabilities, 1 - tables.probabilities[best]
    match_cues(state.cues, terms, odds)
    for column in range(len(labels) if has_vector else 0):
        if labels[column].count > 0:
            evidence = NAME_ALONE * tables.vectors.scores[NAME, column] / name_share(labels[column].count)
            odds[unsigned(labels[column].meaning)] += evidence
    for each in range(len(labels)):
        odds[each] = np.exp(min(odds[each], 30.0))
        total += odds[each]
    for label in labels:
        if label.described > 0 and label.handicap > 0 and odds[unsigned(label.meaning)] > 1:
            own = unsigned(label.meaning)
            lead = _NEWCOMER * doubt * odds[own] / (total - odds[own] + _FAINT) / label.count
            least = lead / (1 + lead)
            if least > probabilities[own]:
                kept = (1 - least) / (1 - probabilities[own])
                for each in range(len(labels)):
                    probabilities[each] *= kept
                probabilities[own] = least
    return _likeliest(probabilities, best)


@optional
def add_regression(state: SingleState, vector: Singles, best: int) -> int:
    """Shares out anew the probability of the labels that it knows. Takes and returns the likeliest label.

    It comes last, so that the stackers and the linear weights learn as they would without it.
    """
    regression, probabilities, scores = state.regression, state.head.tables.probabilities, state.head.tables.doubted
    if not regress(regression, vector, state.space.query, scores):
        return best
    share, before, after = _SHARE * (1 - (regression.examples[0] / MOST_EXAMPLES) ** 2), 0.0, 0.0
    for at, label in enumerate(regression.labels):
        before += probabilities[label]
        scores[at] = (probabilities[label] + _FAINT) ** (1 - share) * np.exp(share * scores[at])
        after += scores[at]
    for at, label in enumerate(regression.labels):
        probabilities[label] = scores[at] * before / after
    return _likeliest(probabilities, best)


@inlined
def _likeliest(probabilities: Floats, best: int) -> int:
    for each in range(len(probabilities)):
        best = each if probabilities[each] > probabilities[best] else best
    return signed(best)
