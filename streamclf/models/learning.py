"""The learning loop: predict, keep score, then learn. It pauses between rows for whatever needs Python."""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import Bytes, Floats, Ints, Record, Records, Singles, entry, inlined, kernel
from streamclf.models.labels import NONE
from streamclf.models.memory import RIVALS, find, holds, postings_of, remember
from streamclf.models.record import Logbook, note
from streamclf.models.scoring import Items, Scored, Strings, answer, score, string_at, terms_of, vector_at
from streamclf.models.stacker import fit
from streamclf.models.state import TEXT_ONLY, State
from streamclf.models.teaching import apply, evict, plan_step, remove, set_weights
from streamclf.models.vectors import store
from streamclf.models.watch import in_sorted_run, look_for_drift
from streamclf.text.features import KINDS, fits
from streamclf.text.tokens import extend
from streamclf.text.vocabulary import admit, look_up, room

PRACTICE = 2  # Remembered examples for each row of a sorted run.
CELLS_PER_FEATURE = 4

WIDEN_READER, ADD_DIMENSIONS, MAKE_ROOM, PRUNE, REFIT, REVIEW = (1 << bit for bit in range(6))  # The chores.


class Lessons(NamedTuple):
    items: Items
    ids: Strings
    rows: Ints  # The columns of each row: see below.


LABEL, IS_SAMPLE, REPLACED, VERDICT = range(4)  # The kernel fills in the last two.


@inlined
def _has_room(state: State, terms: int, size: int) -> bool:
    counts, memory, needs = state.counts, state.memory, state.desk.needs
    needs.terms, needs.bytes = max(terms, memory.head.longest), size
    # At worst, every block of cells that the row and its practice touch has to move, twice.
    touched = (PRACTICE + 1) * needs.terms
    needs.cells = 4 * ((RIVALS + 1) * touched + min(touched * len(state.labels), counts.head.cells))
    return bool(
        terms <= room(state.vocabulary)
        and state.vocabulary.head.size + terms <= min(len(counts.features), len(state.vocabulary.keys))
        and counts.head.end + needs.cells <= len(counts.cells)
        and memory.head.slots < len(memory.examples)
        and memory.head.postings + terms <= len(memory.postings)
        and memory.head.bytes + size <= len(memory.data)
        and needs.terms <= len(state.desk.recalled)
    )


@inlined
def _is_resend(state: State, slot: int, label: int, text: Bytes, vector: Singles) -> bool:
    example = state.memory.examples[slot]
    same = example.label == label and example.has_vector == (len(vector) > 0)
    for axis in range(len(vector)):
        same &= state.space.points[slot, axis] == vector[axis]
    return bool(same and holds(state.memory.data, example.first_byte + example.id_bytes, example.text_bytes, text))


@kernel
def _keep_score(state: State, logbook: Logbook, scored: Scored, label: int) -> None:
    note(logbook, label, max(scored.verdict, NONE))
    if state.rules.stacked and scored.verdict >= 0 and state.labels[label].count > 0:
        if scored.known:
            fit(state.stackers, np.int64(TEXT_ONLY), state.desk.words, label, state.rules.t[6])
        if scored.stacker != TEXT_ONLY:
            fit(state.stackers, scored.stacker, state.desk.vectors, label, state.rules.t[7])


@inlined
def _teach(state: State, slot: int, terms: Records, scored: Scored, boost: float) -> None:
    example = state.memory.examples[slot]
    set_weights(state, example, terms, scored.norm)
    rate = state.rules.t[4] * boost if state.rules.linear and scored.known and scored.verdict >= 0 else 0.0
    plan_step(example, state.desk.words.probabilities, rate, state.rules.t[5])
    apply(state, slot, np.int64(1))


@kernel
def _practise(state: State, logbook: Logbook, draw: int) -> None:
    """Takes a random remembered example out, predicts it and learns it again: a sorted stream, seen shuffled."""
    memory = state.memory
    chance = extend(extend(np.uint64(state.head.serial), np.uint64(KINDS)), np.uint64(draw))
    slot = np.int64(memory.roster[chance % np.uint64(memory.head.size)])
    example = memory.examples[slot]
    label = np.int64(example.teaches)
    if label == NONE:
        return
    apply(state, slot, np.int64(-1))
    example.teaches = NONE
    terms = state.desk.recalled[: example.postings]
    for at, posting in enumerate(postings_of(memory, example)):
        terms[at].feature, terms[at].count = posting.feature, posting.weight
        terms[at].kind = state.vocabulary.keys[posting.feature] % np.uint64(KINDS)
    scored = score(state, terms, state.space.points[slot][: state.head.dimensions * (example.has_vector > 0)])
    if example.is_sample and draw == 0 and scored.verdict >= 0:
        _keep_score(state, logbook, scored, label)
    example.teaches = label
    _teach(state, slot, terms, scored, 1.0)


@inlined
def _add(state: State, lesson: Ints, name: Bytes, text: Bytes, terms: Records, vector: Singles) -> int:
    head, example = state.head, state.memory.examples[state.memory.head.slots]
    example.serial, example.label, example.teaches = head.serial, lesson[LABEL], lesson[LABEL]
    example.is_sample, example.has_vector = lesson[IS_SAMPLE] and not lesson[REPLACED], len(vector) > 0
    head.serial += 1
    head.vectors_seen += len(vector) > 0
    state.labels[lesson[LABEL]].given += 1
    admit(state.vocabulary, terms)
    slot = remember(state.memory, state.counts.features, state.labels, name, text, terms)
    if len(vector):
        store(state.space, slot, vector)
    return slot


@inlined
def _observe(state: State, logbook: Logbook, scored: Scored, label: int) -> bool:
    """Keeps score of a sample. Returns whether it is part of a sorted run, which says nothing of accuracy."""
    watch, labels = state.watch, state.labels
    in_run = state.rules.stacked and in_sorted_run(watch, labels, label, scored.examples)
    if not in_run:
        _keep_score(state, logbook, scored, label)
    if state.rules.stacked and scored.verdict >= 0:
        probabilities = state.desk.vectors.probabilities
        look_for_drift(watch, labels, probabilities, scored.verdict, label, scored.examples, state.head.serial)
    return bool(in_run)


@inlined
def _chores(state: State, logbook: Record, label_ended: bool) -> int:
    size, counts, most = state.vocabulary.head.size, state.counts.head, state.rules.max_features
    overgrown = size > most or counts.cells > CELLS_PER_FEATURE * most or size > 2 * counts.known + 50_000
    return int(
        PRUNE * overgrown
        | REFIT * (state.head.vectors_seen > state.head.next_refit)
        | REVIEW * (label_ended or state.watch.alarm != NONE or logbook.learned == logbook.due)
    )


@entry
def learn_rows(state: State, logbook: Logbook, lessons: Lessons, row: int, answers: Floats) -> tuple[int, int]:
    """Learns from `row` until the end, a new label or a chore. Returns the row reached and the chores.

    If `answers` has rows, it gets what was predicted for each lesson beforehand.
    """
    chores = 0
    while not chores and row < len(lessons.rows) and lessons.rows[row, LABEL] != NONE:
        lesson, name, text = lessons.rows[row], string_at(lessons.ids, row), string_at(lessons.items.texts, row)
        label, vector = np.int64(lesson[LABEL]), vector_at(lessons.items, row, state.space.centre)
        if not fits(state.reader, text):
            return row, WIDEN_READER
        if len(vector) > state.head.dimensions:
            return row, ADD_DIMENSIONS
        terms = terms_of(state, text)
        if not _has_room(state, len(terms), len(name) + len(text)):
            return row, MAKE_ROOM
        old = find(state.memory, name)
        lesson[REPLACED] = old != NONE
        resend = old != NONE and _is_resend(state, old, label, text, vector)
        label_ended = old != NONE and not resend and remove(state, old, old != NONE)
        look_up(state.vocabulary, terms)
        scored = score(state, terms, vector)
        if len(answers):
            lesson[VERDICT] = answer(state, scored.verdict, answers[row])
        if not resend:
            in_run = lesson[IS_SAMPLE] and old == NONE and _observe(state, logbook, scored, label)
            boost = state.rules.t[9] if in_run else 1.0 if lesson[IS_SAMPLE] and old == NONE else state.rules.t[10]
            _teach(state, _add(state, lesson, name, text, terms, vector), terms, scored, boost)
            for draw in range(int(state.rules.t[8]) if in_run else 0):
                _practise(state, logbook, draw)
            label_ended |= evict(state)
        logbook.head.learned += 1
        row += 1
        chores = _chores(state, logbook.head, label_ended)
    return row, chores
