"""From the candidates' probabilities to the labels that users get."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    MISSING,
    Flags,
    Ints,
    Record,
    Records,
    entry,
    fetch_add,
    inlined,
    kernel,
    signed,
    unsigned,
)
from streamclf.core.confidence.familiarity import share_less_typical, typicality
from streamclf.engine.head import Comparison, Scored
from streamclf.engine.predictions import UNSURE
from streamclf.heads.tags.scoring import ANSWERED
from streamclf.heads.tags.stacking import has_class, last_stage, learnt_threshold
from streamclf.heads.tags.state import UNTAGGED, TagState, tags_of

_FAINT = 0.001  # A lower probability is given as 0, so that an answer need not list every label.

ANSWER = np.dtype([("start", "i8"), ("size", "i8"), ("confidence", "f8"), ("margin", "f8"), ("familiarity", "f8")])
SCORE = np.dtype([("probability", "f4"), ("label", "i2"), ("is_given", "?")], align=True)


class TagAnswers(NamedTuple):
    """An item's scores lie together, the likeliest first. Threads take room for them by counting up `used`."""

    verdicts: Ints
    rows: Records  # ANSWER
    scores: Records  # SCORE. If `used` is past their end, some items have none.
    used: NDArray[np.int64]
    audits: Flags


def new_answers(rows: int, scores: int) -> TagAnswers:
    verdicts, audits = np.empty(rows, np.int32), np.zeros(rows, np.bool_)
    return TagAnswers(verdicts, np.empty(rows, ANSWER), np.empty(scores, SCORE), np.zeros(1, np.int64), audits)


@inlined
def has_room_to_answer(state: TagState, answers: TagAnswers) -> bool:
    return bool(not len(answers.verdicts) or answers.used[0] + 2 * len(state.labels) <= len(answers.scores))


@entry
def compare(state: TagState, scored: Scored, slot: int) -> Comparison:
    """At the learnt threshold."""
    stage, tags, threshold = last_stage(state), tags_of(state, slot), learnt_threshold(state)
    hits, given, best, suggested, top, rival, own, sureness = 0, 0, MISSING, MISSING, 0.0, 0.0, 1.0, 1.0
    for at in range(stage.header.size):
        column, probability = signed(stage.columns[at]), float(stage.probabilities[at])
        if column == UNTAGGED:
            continue
        if probability > top:
            best, top = column, probability
        if probability > rival and not has_class(tags, column):
            suggested, rival = signed(state.labels[column].meaning), probability
        if probability >= threshold:
            hits, given = hits + has_class(tags, column), given + 1
        sureness *= probability if probability >= threshold else 1 - probability
    true = len(tags) * (tags[0].column != UNTAGGED)
    for tag in tags[:true]:
        own = min(own, state.head.room.evidence[tag.column].probability)
    return Comparison(hits, given, true, best, top, own, rival, suggested, sureness)


@kernel
def _add_score(state: TagState, answers: TagAnswers, row: int, column: int, probability: float) -> None:
    """Enters a class's label in its place among an item's scores, and decides whether it is given."""
    answer, scores, rules, label = answers.rows[row], answers.scores, state.rules, state.labels[column].meaning
    if label <= UNTAGGED:
        return
    learnt, own = learnt_threshold(state), state.thresholds[label]
    usual = max(learnt, rules.min_confidence, state.routing.threshold if rules.precision else 0.0)
    usual = min(usual, state.labels[label].cut or usual)
    threshold, at = usual if own < 0 else own, signed(answer.start + answer.size)
    while at > answer.start and scores[unsigned(at - 1)].probability < probability:
        scores[unsigned(at)] = scores[unsigned(at - 1)]
        at -= 1
    scores[at].label, scores[at].probability, scores[at].is_given = label, probability, probability >= threshold
    answer.size += 1
    if learnt <= probability < threshold:
        answers.verdicts[row], answer.margin = UNSURE, 0.0
    else:
        side = 1 - threshold if probability >= threshold else threshold
        answer.margin = min(answer.margin, abs(probability - threshold) / max(side, 1e-9))


@inlined
def _conclude(verdict: int, answer: Record, scores: Records) -> int:
    """The confidence is that of the first label given. If none is, it is that the likeliest does not apply."""
    best = float(scores[0].probability) if len(scores) else 0.0
    answer.confidence = best if verdict == UNSURE else 1 - best
    for at in range(len(scores) - 1, -1, -1):
        if scores[at].is_given:
            verdict, answer.confidence = ANSWERED, scores[at].probability
    return verdict


@entry
def answer(state: TagState, scored: Scored, copy: int, trust: float, answers: TagAnswers, row: int) -> None:
    stage, result = last_stage(state), answers.rows[row]
    result.start = result.size = 0
    answers.verdicts[row], result.confidence, result.margin, result.familiarity = scored.verdict, 0.0, 0.0, 0.0
    if scored.verdict < 0 and not trust:
        return
    tags = tags_of(state, copy) if trust else state.head.given.rows[:0]
    most = len(tags)
    for at in range(stage.header.size):
        most += stage.probabilities[at] >= _FAINT
    start = fetch_add(answers.used, most)
    if start + most > len(answers.scores):
        return
    answers.verdicts[row], result.start, result.margin = ANSWERED, start, 1.0
    typical = typicality(state.familiarity, scored.coverage, scored.closeness)
    result.familiarity = 1.0 if trust else share_less_typical(state.familiarity, typical)
    for tag in tags:
        probability = trust + (1 - trust) * state.head.room.evidence[tag.column].probability
        _add_score(state, answers, row, signed(tag.column), probability)
    for at in range(stage.header.size):
        column, probability = signed(stage.columns[at]), (1 - trust) * stage.probabilities[at]
        if probability >= _FAINT and not has_class(tags, column):
            _add_score(state, answers, row, column, probability)
    answers.verdicts[row] = _conclude(
        signed(answers.verdicts[row]), result, answers.scores[start : start + result.size]
    )
