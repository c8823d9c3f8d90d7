"""From the scorers' probabilities to the answer that users get: doubted if unfamiliar, and withheld if unsure."""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import MISSING, Flags, Floats, Ints, Singles, entry, inlined, kernel, signed, unsigned
from streamclf.core.confidence.familiarity import note_in_scope, share_less_typical, typicality
from streamclf.core.confidence.scope import YOUNG, Signs, chance_of_unmet_label, fit_scope, out_of_scope, signs_of
from streamclf.engine.head import Comparison, Scored
from streamclf.engine.predictions import OUT_OF_SCOPE, UNSURE
from streamclf.engine.scoreboard import Scoreboard, end_sample, note_entry, ring_of
from streamclf.heads.single.state import SingleState

_NEGLIGIBLE = 1e-100  # A probability.


class Answers(NamedTuple):
    verdicts: Ints  # A label's column, unless the model abstains.
    probabilities: Floats
    familiarities: Singles
    audits: Flags


def new_answers(rows: int, labels: int) -> Answers:
    verdicts, audits = np.empty(rows, np.int32), np.zeros(rows, np.bool_)
    return Answers(verdicts, np.empty((rows, labels)), np.empty(rows, np.float32), audits)


class Doubted(NamedTuple):
    label: int  # The likeliest, which may be that of NONE.
    typicality: float
    signs: Signs
    knows_none: bool
    unmet: float  # The part of that label's probability which belongs to labels that the model has not met.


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
def _share_out(state: SingleState, shares: Floats, best: int) -> float:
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


@inlined
def _allow_for_unmet(state: SingleState, result: Floats) -> float:
    """Shares that chance evenly, so that the probabilities still add up to 1. Returns what each label got."""
    unmet, answerable = chance_of_unmet_label(state.labels, state.head.tables.vectors.probabilities), 0
    for each in range(len(result) if unmet else 0):
        answerable += result[each] > 0
    for each in range(len(result) if unmet else 0):
        result[each] = (1 - unmet) * result[each] + unmet / answerable * (result[each] > 0)
    return unmet / max(answerable, 1)


@kernel
def doubt(state: SingleState, scored: Scored, result: Floats) -> Doubted:
    """Fills `result` with each label's probability, allowing that the item which was just scored may fit none.

    That chance goes to NONE. Until NONE is taught the labels share it by their sizes, so that the probabilities still
    add up to 1. Even shares would make every odd text a candidate for a rare label.
    """
    raw, none, label = state.head.tables.probabilities, signed(state.rules.none), scored.verdict
    all_shares = _share_out(state, result, label)
    knows_none = none != MISSING and result[none] > 0
    best, inside = _labels_but_none(raw, none) if knows_none else (label, 1.0)
    typical = typicality(state.familiarity, scored.coverage, scored.closeness)
    is_textbook = not state.rules.stacked
    if is_textbook or inside < _NEGLIGIBLE:
        for each in range(len(raw)):
            result[each] = raw[each]
        return Doubted(label, typical, Signs(0.0, 0.0, 0.0, 0.0), False, 0.0)
    signs = signs_of(typical, scored.examples, raw[none] / inside if knows_none else 0.0, raw[best] / inside)
    outside = out_of_scope(state.head.scope, signs)
    kept, spread = (1 - outside) / inside, 0.0 if knows_none else outside / all_shares
    for each in range(len(raw)):
        result[each] = kept * raw[each] + spread * result[each]
    if knows_none:
        result[none] = outside
    label = none if knows_none and outside > result[best] else best
    return Doubted(
        label, typical, signs, knows_none, _allow_for_unmet(state, result) if scored.examples < YOUNG else 0.0
    )


@kernel
def most_wanted(state: SingleState, probabilities: Floats) -> int:
    """Of the labels that have a recall target, the likeliest for its share, or MISSING. So a rare one is not hidden."""
    wanted, most = MISSING, -1.0
    for label in range(len(probabilities) * state.rules.has_recall):
        lift = probabilities[label] / (state.labels[label].given + 1)
        if state.labels[label].cut and lift > most:
            wanted, most = label, lift
    return wanted


@kernel
def record_answer(state: SingleState, scoreboard: Scoreboard, slot: int, scored: Scored) -> None:
    """Notes the likeliest label of the example that was just scored. An answer of NONE has no confidence."""
    example, truth, none = state.memory.examples[slot], label_of(state, slot), signed(state.rules.none)
    first, probabilities = scoreboard.header.entries[ring_of(scoreboard, example)], state.head.tables.doubted
    noted = note_entry(scoreboard, example, truth, signed(MISSING), 0.0)
    noted.weight, noted.familiarity = 2, 0.0
    if scored.verdict >= 0:
        doubted = doubt(state, scored, probabilities)
        noted.predicted, noted.confidence = doubted.label, probabilities[doubted.label] * (doubted.label != none)
        noted.familiarity, example.own = share_less_typical(state.familiarity, doubted.typicality), probabilities[truth]
        wanted = most_wanted(state, probabilities)
        if wanted != MISSING:
            noted.wanted, noted.wanted_probability = wanted, probabilities[wanted]
        if doubted.knows_none and not example.skips_fit:
            fit_scope(state.head.scope, doubted.signs, truth == none)
        if truth != none and not example.skips_fit and example.is_sample:
            note_in_scope(state.familiarity, scored.coverage, scored.closeness)
    end_sample(scoreboard, example, first)


@inlined
def label_of(state: SingleState, slot: int) -> int:
    """The label that a remembered example stands for now, or MISSING."""
    column = state.memory.examples[slot].column
    return MISSING if column == MISSING else signed(state.labels[column].meaning)


@kernel
def compare(state: SingleState, scored: Scored, slot: int) -> Comparison:
    probabilities, label, rival, suggested = state.head.tables.probabilities, label_of(state, slot), 0.0, MISSING
    for each in range(len(probabilities)):
        if probabilities[each] > rival and each != label:
            rival, suggested = probabilities[each], each
    own = probabilities[label] if label != MISSING else 0.0
    hits = signed(scored.verdict == label and label != MISSING)
    return Comparison(hits, 1, 1, scored.column, max(own, rival), own, rival, suggested, max(own, rival))


@inlined
def has_room_to_answer(state: SingleState, answers: Answers) -> bool:
    return True


@inlined
def _route(state: SingleState, label: int, confidence: float) -> int:
    own = state.thresholds[label]
    if confidence < (state.rules.min_confidence if own < 0 else own):
        return UNSURE
    if label == state.rules.none:
        return OUT_OF_SCOPE
    return UNSURE if state.rules.precision and confidence < state.routing.threshold else label


@entry
def answer(state: SingleState, scored: Scored, copy: int, trust: float, answers: Answers, row: int) -> None:
    probabilities, verdict, unmet = answers.probabilities[row], scored.verdict, 0.0
    if verdict >= 0 and not trust:
        doubted = doubt(state, scored, probabilities)
        unmet = doubted.unmet  # Of two labels one always has a half, so a threshold must not count this part.
        verdict, familiarity = doubted.label, share_less_typical(state.familiarity, doubted.typicality)
    else:
        familiarity = 0.0
        for each in range(len(probabilities)):
            probabilities[each] = (1 - trust) * state.head.tables.probabilities[each]
    if trust:
        verdict, familiarity = label_of(state, copy), 1.0
        probabilities[verdict] += trust
    answers.verdicts[row] = _route(state, verdict, probabilities[verdict] - unmet) if verdict >= 0 else verdict
    answers.familiarities[row] = familiarity
    if state.rules.has_recall and verdict >= 0 and not trust:
        wanted = most_wanted(state, probabilities)
        if wanted != MISSING and probabilities[wanted] >= max(state.labels[wanted].cut, state.thresholds[wanted]):
            answers.verdicts[row] = OUT_OF_SCOPE if wanted == state.rules.none else wanted
