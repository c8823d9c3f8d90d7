"""From an item to its answer. Predicting and learning both take these steps."""

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import MISSING, Bytes, Key, Records, Singles, entry, fetch_add, inlined, macro
from streamclf.core.memory.examples import expect_copy, key_of, latest_copy
from streamclf.core.text.matching import match
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.engine.evidence.audits import boost_if_drawn
from streamclf.engine.head import Answers, AnyState, Scored
from streamclf.engine.loops.items import ROWS_AT_A_TIME, Items, is_pending, string_at, vector_at
from streamclf.engine.predictions import NEEDS_VECTOR, UNTRAINED

_CORRECTION_TRUST = 0.99


@inlined
def item_key(state: AnyState, text: Bytes, vector: Singles) -> Key:
    return key_of(text, vector[: len(vector) * (not (state.rules.encoded and len(text) > 0))])


@macro
def vector_for(state: AnyState, items: Items, row: int) -> Singles:
    """The row's vector. With an encoder, a text that is remembered keeps the one that it has."""
    text, vector = string_at(items.texts, row), vector_at(items, row, state.space.centre)
    if state.rules.encoded and len(text):
        copy = latest_copy(state.memory, item_key(state, text, vector), text)
        if copy != MISSING and state.memory.examples[copy].has_vector:
            vector = state.space.points[copy]
    return vector


@inlined
def find_terms(state: AnyState, reader: Reader, text: Bytes, terms: Records) -> tuple[int, int]:
    """Matches the `terms` read from a text. Returns how many `reader.sorted` then has, and how many have a feature."""
    return match(state.vocabulary, state.head.counts.features, state.head.examples(state), reader, text, terms)


@inlined
def is_current(state: AnyState, slot: int) -> bool:
    """Whether an example, which may be MISSING, still stands for some label."""
    if slot == MISSING or state.memory.examples[slot].column == MISSING:
        return False
    return bool(state.labels[state.memory.examples[slot].column].meaning != MISSING)


@inlined
def _trust_in(state: AnyState, copy: int) -> float:
    """A sample's labels overrule the scorers only as long as that has proved right more often than not."""
    if not is_current(state, copy) or not state.rules.stacked:
        return 0.0
    example, sampled = state.memory.examples[copy], (state.header.upheld + 9) / (state.header.disputes + 10)
    trust = _CORRECTION_TRUST if example.is_correction else sampled * (sampled > 0.5)
    is_held_sample = example.held > 0 and not example.is_correction
    return 0.0 if is_held_sample or state.labels[example.column].count == 0 else float(trust)


@inlined
def answer(state: AnyState, scored: Scored, key: Key, copy: int, answers: Answers, row: int) -> None:
    """Answers the item that was just scored. If `copy` is a remembered example of it, its labels lead."""
    trust = _trust_in(state, copy) if scored.verdict != UNTRAINED else 0.0
    state.head.answer(state, scored, copy, trust, answers, row)
    answers.audits[row] = copy == MISSING and scored.verdict != UNTRAINED and boost_if_drawn(state, scored, key) > 0


@entry
def predict_rows(state: AnyState, reader: Reader, items: Items, answers: Answers, taken: NDArray[np.int64]) -> None:
    """Answers the rows that no other thread has `taken`, which is a shared counter."""
    row = stop = 0
    while True:
        if row == stop:
            row = fetch_add(taken, ROWS_AT_A_TIME)
            stop = row + ROWS_AT_A_TIME
        if row >= len(answers.verdicts):
            return
        text, vector = string_at(items.texts, row), vector_for(state, items, row)
        key = item_key(state, text, vector)
        expect_copy(state.memory, key)
        terms = reader.terms[: read(reader, state.vocabulary.boilerplate, text, state.rules.stems)]
        size, found = find_terms(state, reader, text, terms)
        copy = latest_copy(state.memory, key, text)
        scored = state.head.score(state, reader.sorted[:size], found, vector, True)
        answer(state, scored, key, copy, answers, row)
        if is_pending(items, row) and not (len(vector) or scored.words_suffice):
            answers.verdicts[row] = NEEDS_VECTOR
        row += 1
