"""From the scorers' probabilities to the answer that users get: doubted if unfamiliar, and withheld if unsure."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import MISSING, Floats, Ints, Singles, entry, inlined, kernel, signed, unsigned
from streamclf.confidence.familiarity import note_in_scope, share_less_typical, typicality
from streamclf.confidence.routing import note_answer
from streamclf.confidence.scope import Signs, fit_scope, out_of_scope, signs_of
from streamclf.engine.state import State

# A verdict is one of these, or a label's column. The last asks Python to encode the text, and users never see it.
UNTRAINED, UNKNOWN, UNSURE, OUT_OF_SCOPE, NEEDS_VECTOR = -1, -2, -3, -4, -5

_CORRECTION_TRUST = 0.99
_NEGLIGIBLE = 1e-100  # A probability.


class Scored(NamedTuple):
    """What `score` found. The probabilities of the classes and of the labels are in the state's scratch space."""

    verdict: int
    column: int  # The likeliest class, or MISSING if the verdict is no label.
    stacker: int  # The stacker that gave the probabilities, or MISSING.
    known: bool  # Whether any of the text's words has been learnt.
    norm: float  # Of the terms' weights.
    examples: int  # How many the model has learnt.
    coverage: float  # The two measures of familiarity. One that could not be taken is NaN.
    closeness: float
    words_suffice: bool  # Whether the words are so sure that an encoder's vector is not used.


class Answers(NamedTuple):
    verdicts: Ints
    probabilities: Floats
    familiarities: Singles


def new_answers(rows: int, labels: int) -> Answers:
    return Answers(np.empty(rows, np.int32), np.empty((rows, labels)), np.empty(rows, np.float32))


NO_ANSWERS = new_answers(0, 0)


class Doubted(NamedTuple):
    label: int  # The likeliest, which may be that of NONE.
    typicality: float
    signs: Signs
    knows_none: bool


@inlined
def _labels_but_none(probabilities: Floats, none: int) -> tuple[int, float]:
    """The likeliest of the other labels, and their total."""
    best, top, total = none, -1.0, 0.0
    for label in range(len(probabilities)):
        if label != none:
            total += probabilities[label]
            if probabilities[label] > top:
                best, top = label, float(probabilities[label])
    return best, total


@inlined
def _share_out(state: State, shares: Floats, best: int) -> float:
    """Gives each label its examples, but no more than the `best` has, so that it stays ahead. Returns the total."""
    for label in range(len(shares)):
        shares[label] = 0.0
    for each in state.labels:
        if each.count > 0:
            shares[unsigned(each.meaning)] += each.count
    most, total = shares[best], 0.0
    for label in range(len(shares)):
        shares[label] = min(shares[label], most)
        total += shares[label]
    return total


@kernel
def doubt(state: State, scored: Scored, result: Floats) -> Doubted:
    """Fills `result` with each label's probability, allowing that the item which was just scored may fit none.

    That chance goes to NONE. Until NONE is taught the labels share it by their sizes, so that the probabilities still
    add up to 1. Even shares would make every odd text a candidate for a rare label.
    """
    raw, none, label = state.scratch.probabilities, signed(state.rules.none), scored.verdict
    all_shares = _share_out(state, result, label)
    knows_none = none != MISSING and result[none] > 0
    best, inside = _labels_but_none(raw, none) if knows_none else (label, 1.0)
    typical = typicality(state.familiarity, scored.coverage, scored.closeness)
    is_textbook = not state.rules.stacked
    if is_textbook or inside < _NEGLIGIBLE:
        for each in range(len(raw)):
            result[each] = raw[each]
        return Doubted(label, typical, Signs(0.0, 0.0, 0.0, 0.0), False)
    signs = signs_of(typical, scored.examples, raw[none] / inside if knows_none else 0.0, raw[best] / inside)
    outside = out_of_scope(state.scope, signs)
    kept, spread = (1 - outside) / inside, 0.0 if knows_none else outside / all_shares
    for each in range(len(raw)):
        result[each] = kept * raw[each] + spread * result[each]
    if knows_none:
        result[none] = outside
    return Doubted(none if knows_none and outside > result[best] else best, typical, signs, knows_none)


@kernel
def calibrate(state: State, scored: Scored, truth: int) -> tuple[int, float]:
    """Learns from the sample that was just scored. Returns its likeliest label, and the confidence of an answer."""
    if scored.verdict < 0:
        return MISSING, 0.0
    doubted, none = doubt(state, scored, state.scratch.doubted), signed(state.rules.none)
    if doubted.knows_none:
        fit_scope(state.scope, doubted.signs, truth == none)
    if truth != none:
        note_in_scope(state.familiarity, scored.coverage, scored.closeness)
    if doubted.label == none:
        return none, 0.0
    confidence = state.scratch.doubted[doubted.label]
    note_answer(state.routing, confidence, doubted.label == truth, state.rules.precision)
    return doubted.label, confidence


@inlined
def last_label(state: State, copy: int) -> int:
    """The label that a remembered example stands for now, or MISSING."""
    if copy == MISSING or state.memory.examples[copy].column == MISSING:
        return MISSING
    return signed(state.labels[state.memory.examples[copy].column].meaning)


@inlined
def _trust_in(state: State, copy: int) -> float:
    """A sample's label overrules the scorers only as long as that has proved right more often than not."""
    if last_label(state, copy) == MISSING or not state.rules.stacked:
        return 0.0
    example, sampled = state.memory.examples[copy], (state.head.upheld + 9) / (state.head.disputes + 10)
    trust = _CORRECTION_TRUST if example.is_correction else sampled * (sampled > 0.5)
    is_held_sample = example.held and not example.is_correction
    return 0.0 if is_held_sample or state.labels[example.column].count == 0 else float(trust)


@inlined
def _route(state: State, label: int, confidence: float) -> int:
    if confidence < state.thresholds[label]:
        return UNSURE
    if label == state.rules.none:
        return OUT_OF_SCOPE
    return UNSURE if state.rules.precision and confidence < state.routing.threshold else label


@entry
def answer(state: State, scored: Scored, copy: int, answers: Answers, row: int) -> None:
    """Answers the item that was just scored. If `copy` is a remembered example of it, its label leads."""
    probabilities, verdict = answers.probabilities[row], scored.verdict
    trust = _trust_in(state, copy) if verdict != UNTRAINED else 0.0
    if verdict >= 0 and not trust:
        doubted = doubt(state, scored, probabilities)
        verdict, familiarity = doubted.label, share_less_typical(state.familiarity, doubted.typicality)
    else:
        familiarity = 0.0
        for each in range(len(probabilities)):
            probabilities[each] = (1 - trust) * state.scratch.probabilities[each]
    if trust:
        verdict, familiarity = last_label(state, copy), 1.0
        probabilities[verdict] += trust
    answers.verdicts[row] = _route(state, verdict, probabilities[verdict]) if verdict >= 0 else verdict
    answers.familiarities[row] = familiarity
