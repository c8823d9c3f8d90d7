"""What helps one label a text while examples are few: the words of descriptions, and the unlabelled traffic."""

import numpy as np

from streamclf.core.compiled import MISSING, Records, Singles, optional, signed, unsigned
from streamclf.core.scorers.descriptions import match_cues
from streamclf.core.scorers.self_training import MOST_EXAMPLES, regress
from streamclf.core.scorers.stacker import softmax
from streamclf.heads.single.state import SingleState

_HALVED = 20  # A description counts for half once its label has so many examples.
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
            table.logits[column] += evidence[unsigned(label.meaning)] * _HALVED / (_HALVED + label.taught)
    return softmax(table.logits, labels, table.probabilities)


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
    for each in range(len(probabilities)):
        best = each if probabilities[each] > probabilities[best] else best
    return signed(best)
