"""The loop that predicts, and the answers that it writes."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import MISSING, Bytes, Key, Record, Records, entry, inlined, kernel, signed, unsigned
from streamclf.confidence.familiarity import share_less_typical, typicality
from streamclf.engine.answers import UNKNOWN, UNSURE, UNTRAINED
from streamclf.engine.items import Strings, string_at
from streamclf.memory.examples import key_of, latest_copy
from streamclf.tagging.scoring import Weighed, has_label, learnt_threshold, score
from streamclf.tagging.state import UNTAGGED, TagState, tags_of
from streamclf.text.matching import match
from streamclf.text.reader import Reader
from streamclf.text.reading import read

ANSWERED = 0  # A verdict is this or an abstention.
_STEMS = 2
_FAINT = 0.001  # A lower probability is given as 0, so that an answer need not list every label.
_CORRECTION_TRUST = 0.99

ANSWER = np.dtype([("end", "i8"), ("verdict", "i8"), ("confidence", "f8"), ("margin", "f8"), ("familiarity", "f8")])
SCORE = np.dtype([("probability", "f4"), ("label", "i2"), ("is_given", "?")], align=True)


class TagAnswers(NamedTuple):
    """An item's scores lie from the `end` of the row before up to its own, the likeliest first."""

    rows: Records  # ANSWER. Row 0 comes before the first item's.
    scores: Records  # SCORE


def new_tag_answers(rows: int, labels: int) -> TagAnswers:
    return TagAnswers(np.zeros(rows + 1, ANSWER), np.empty(16 * rows + labels, SCORE))


@inlined
def has_room_to_answer(state: TagState, answers: TagAnswers, row: int) -> bool:
    return bool(answers.rows[row].end + len(state.labels) <= len(answers.scores))


@kernel
def find_terms(state: TagState, reader: Reader, text: Bytes) -> tuple[int, int]:
    """Puts an item's terms in `reader.sorted`. Returns how many they are, and how many of them the vocabulary has."""
    terms = reader.terms[: read(reader, text, signed(_STEMS))]
    return match(state.vocabulary, state.cells.features, signed(state.head.examples), reader, text, terms)


@inlined
def text_key(state: TagState, text: Bytes) -> Key:
    no_vector: NDArray[np.float32] = state.scratch.inputs[0][:0]
    return key_of(text, no_vector)


@inlined
def current_copy(state: TagState, key: Key, text: Bytes) -> int:
    """The slot of the newest example of this very item, unless the labels have changed meaning since. Or MISSING."""
    slot = latest_copy(state.memory, key, text)
    return slot if slot != MISSING and state.memory.examples[slot].position >= state.head.since else MISSING


@inlined
def _trust_in(state: TagState, copy: int) -> float:
    """A sample's labels overrule the scorers only as long as that has proved right more often than not."""
    if copy == MISSING:
        return 0.0
    example, sampled = state.memory.examples[copy], (state.head.upheld + 9) / (state.head.disputes + 10)
    return _CORRECTION_TRUST if example.is_correction else float(sampled * (sampled > 0.5) * (not example.held))


@kernel
def _add_score(state: TagState, answers: TagAnswers, row: int, label: int, probability: float) -> None:
    """Enters a label in its place among an item's scores, and decides whether it is given."""
    answer, scores, rules = answers.rows[row + 1], answers.scores, state.rules
    learnt, own = learnt_threshold(state), state.labels[label].threshold
    usual = max(learnt, rules.min_confidence, state.routing.threshold if rules.precision else 0.0)
    threshold, at = usual if own < 0 else own, signed(answer.end)
    while at > answers.rows[row].end and scores[unsigned(at - 1)].probability < probability:
        scores[unsigned(at)] = scores[unsigned(at - 1)]
        at -= 1
    scores[at].label, scores[at].probability, scores[at].is_given = label, probability, probability >= threshold
    answer.end += 1
    if learnt <= probability < threshold:
        answer.verdict, answer.margin = UNSURE, 0.0
    else:
        side = 1 - threshold if probability >= threshold else threshold
        answer.margin = min(answer.margin, abs(probability - threshold) / max(side, 1e-9))


@inlined
def _conclude(answer: Record, scores: Records) -> None:
    """The confidence is that of the first label given. If none is, it is that the likeliest does not apply."""
    best = float(scores[0].probability) if len(scores) else 0.0
    answer.confidence = best if answer.verdict == UNSURE else 1 - best
    for at in range(len(scores) - 1, -1, -1):
        if scores[at].is_given:
            answer.verdict, answer.confidence = ANSWERED, scores[at].probability


@kernel
def answer(state: TagState, weighed: Weighed, copy: int, answers: TagAnswers, row: int) -> None:
    """Copies out what `score` found. `copy` is a remembered example of the same item, or MISSING."""
    scratch, result, start, trust = state.scratch, answers.rows[row + 1], answers.rows[row].end, _trust_in(state, copy)
    result.end, result.verdict, result.margin = start, ANSWERED, 1.0
    if not (weighed.is_known or trust):
        result.verdict = UNKNOWN if state.head.examples else UNTRAINED
        result.confidence = result.margin = result.familiarity = 0.0
        return
    result.familiarity = share_less_typical(state.familiarity, typicality(state.familiarity, weighed.coverage, np.nan))
    tags = tags_of(state.tags, copy) if trust else state.tags.rows[:0]
    for tag in tags:
        if tag.label != UNTAGGED:
            probability = trust + (1 - trust) * scratch.evidence[tag.label].probability
            _add_score(state, answers, row, signed(tag.label), probability)
    for label in scratch.touched[: scratch.head.touched]:
        probability = (1 - trust) * scratch.evidence[unsigned(label)].probability
        if probability >= _FAINT and label != UNTAGGED and not has_label(tags, signed(label)):
            _add_score(state, answers, row, signed(label), probability)
    _conclude(result, answers.scores[start : result.end])


@entry
def predict_rows(state: TagState, reader: Reader, texts: Strings, row: int, answers: TagAnswers) -> int:
    """Answers from `row` on. Returns the row reached: the end, or one for whose scores there is no room."""
    while row + 1 < len(answers.rows) and has_room_to_answer(state, answers, row):
        text = string_at(texts, row)
        size, found = find_terms(state, reader, text)
        weighed = score(state, reader.sorted[:size], found)
        answer(state, weighed, current_copy(state, text_key(state, text), text), answers, row)
        row += 1
    return row
