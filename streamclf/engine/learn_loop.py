"""The learning loop: predict, keep score, then learn. It pauses between rows for whatever needs Python."""

from array import array
from typing import NamedTuple

from streamclf.compiled import (
    LANES,
    MISSING,
    Bytes,
    Record,
    Records,
    Singles,
    entry,
    inlined,
    kernel,
    macro,
    signed,
    unsigned,
)
from streamclf.drift.monitor import in_sorted_run, look_for_drift
from streamclf.engine.predict_loop import (
    Answers,
    Items,
    Scored,
    Strings,
    answer,
    find_terms,
    read_terms,
    score,
    string_at,
    vector_at,
)
from streamclf.engine.scoreboard import Scoreboard, note
from streamclf.engine.state import TEXT_ONLY, State
from streamclf.engine.updates import apply, evict, plan_step, remove, set_postings
from streamclf.memory.examples import find, holds, postings_of, remember
from streamclf.scorers.stacker import fit
from streamclf.scorers.vectors import store
from streamclf.text.features import fits
from streamclf.text.tokens import extend
from streamclf.text.vocabulary import admit, room

PRACTICE = 3  # Remembered examples for each row of a sorted run.
TILES_PER_FEATURE = 2
_RATE = 3.0
_CORRECTION_RATE = 1.5  # Lower, because corrections are nearly all mistakes, and so nearly all take a full step.

WIDEN_READER, ADD_DIMENSIONS, MAKE_ROOM, PRUNE, REFIT, REVIEW = (1 << bit for bit in range(6))  # The chores.


class Batch(NamedTuple):
    items: Items
    ids: Strings
    codes: "array[int]"  # Of each row's label, to look up in `columns`.
    columns: "array[int]"  # MISSING for a label that the model does not have yet.
    samples: bytes  # Whether each row is one.
    replaced: bytearray  # The kernel sets it for each row that had a remembered id.


@inlined
def _has_room(state: State, terms: int, size: int) -> bool:
    counts, memory, needs = state.counts, state.memory, state.scratch.needs
    needs.terms, needs.bytes = max(terms, memory.head.longest), size
    # At worst, every block of tiles that the row and its practice touch has to move.
    touched = (PRACTICE + 1) * needs.terms
    needs.tiles = 2 * (touched + min(touched * (len(state.labels) // LANES + 1), counts.head.tiles)) + 1
    return bool(
        terms <= room(state.vocabulary)
        and state.vocabulary.head.size + terms <= min(len(counts.features), len(state.vocabulary.keys))
        and counts.head.end + needs.tiles <= len(counts.tiles)
        and memory.head.slots < len(memory.examples)
        and memory.head.postings + terms <= len(memory.postings)
        and memory.head.bytes + size <= len(memory.data)
        and needs.terms <= len(state.scratch.recalled)
    )


@inlined
def _is_resend(state: State, slot: int, label: int, text: Bytes, vector: Singles) -> bool:
    example = state.memory.examples[slot]
    same = example.label == label and example.has_vector == (len(vector) > 0)
    for axis in range(len(vector)):
        same &= state.space.points[slot, axis] == vector[axis]
    return bool(same and holds(state.memory.data, example.first_byte + example.id_bytes, example.text_bytes, text))


@kernel
def _keep_score(state: State, scoreboard: Scoreboard, scored: Scored, label: int) -> None:
    note(scoreboard, label, max(scored.verdict, MISSING))
    if state.rules.stacked and scored.verdict >= 0 and state.labels[label].count > 0:
        if scored.known:
            fit(state.stackers, signed(TEXT_ONLY), state.scratch.words, label)
        if scored.stacker != TEXT_ONLY:
            fit(state.stackers, scored.stacker, state.scratch.vectors, label)


@kernel
def _teach(state: State, slot: int, terms: Records, scored: Scored, rate: float) -> None:
    example = state.memory.examples[slot]
    set_postings(state, example, terms, scored.norm)
    steps = state.rules.linear and scored.known and scored.verdict >= 0
    plan_step(example, state.scratch.words.probabilities, rate if steps else 0.0)
    apply(state, slot, signed(1))


@macro
def _practise(state: State, scoreboard: Scoreboard, draw: int) -> None:
    """Takes a random remembered example out, predicts it and learns it again: a sorted stream, seen shuffled."""
    memory = state.memory
    chance = extend(extend(unsigned(draw), state.head.serial << 8), state.head.serial)
    slot = signed(memory.roster[chance % unsigned(memory.head.size)])
    example = memory.examples[slot]
    label = signed(example.teaches)
    if label == MISSING:
        return
    apply(state, slot, signed(-1))
    example.teaches = MISSING
    terms = state.scratch.recalled[: example.postings]
    for at, posting in enumerate(postings_of(memory, example)):
        terms[at].feature, terms[at].count = posting.feature, posting.weight
        terms[at].key = state.vocabulary.keys[posting.feature]
    vector = state.space.points[slot][: state.head.dimensions * (example.has_vector > 0)]
    scored = score(state, terms, len(terms), vector)
    if example.is_sample and draw == 0 and scored.verdict >= 0:
        _keep_score(state, scoreboard, scored, label)
    example.teaches = label
    _teach(state, slot, terms, scored, _RATE)


@inlined
def _admit(state: State, terms: Records) -> None:
    admit(state.vocabulary, terms)
    for at in range(len(terms)):
        feature, chain = state.counts.features[terms[at].feature], state.inverted.chains[terms[at].feature]
        feature.squares = feature.total = feature.groups = feature.start = feature.size = 0
        chain.length = chain.newest = 0


@inlined
def _add(state: State, label: int, is_sample: bool, name: Bytes, text: Bytes, terms: int, vector: Singles) -> int:
    head, example = state.head, state.memory.examples[state.memory.head.slots]
    example.serial, example.label, example.teaches = head.serial, label, label
    example.is_sample, example.has_vector = is_sample, len(vector) > 0
    head.serial += 1
    head.vectors_seen += len(vector) > 0
    state.labels[label].given += 1
    slot = remember(state.memory, state.labels, name, text, terms)
    if len(vector):
        store(state.space, slot, vector)
    return slot


@macro
def _observe(state: State, scoreboard: Scoreboard, scored: Scored, label: int) -> bool:
    """Keeps score of a sample. Returns whether it is part of a sorted run, which says nothing of accuracy."""
    watch, labels = state.watch, state.labels
    in_run = state.rules.stacked and in_sorted_run(watch, labels, label, scored.examples)
    if not in_run:
        _keep_score(state, scoreboard, scored, label)
    if state.rules.stacked and scored.verdict >= 0:
        probabilities = state.scratch.vectors.probabilities
        look_for_drift(watch, labels, probabilities, scored.verdict, label, scored.examples, state.head.serial)
    return bool(in_run)


@inlined
def _chores(state: State, scoreboard: Record, label_ended: bool) -> int:
    size, counts, most = state.vocabulary.head.size, state.counts.head, state.rules.max_features
    overgrown = size > most or counts.tiles > TILES_PER_FEATURE * most or size > 2 * counts.known + 50_000
    return int(
        PRUNE * overgrown
        | REFIT * (state.head.vectors_seen > state.head.next_refit)
        | REVIEW * (label_ended or state.watch.alarm != MISSING or scoreboard.learned == scoreboard.due)
    )


@entry
def learn_rows(state: State, scoreboard: Scoreboard, batch: Batch, row: int, answers: Answers) -> tuple[int, int]:
    """Learns from `row` until the end, a new label or a chore. Returns the row reached and the chores.

    If `answers` has rows, it gets what was predicted for each lesson beforehand.
    """
    chores = 0
    while not chores and row < len(batch.codes) and batch.columns[batch.codes[row]] != MISSING:
        label, name = signed(batch.columns[batch.codes[row]]), string_at(batch.ids, row)
        text, vector = string_at(batch.items.texts, row), vector_at(batch.items, row, state.space.centre)
        if not fits(state.reader, text):
            return row, WIDEN_READER
        if len(vector) > state.head.dimensions:
            return row, ADD_DIMENSIONS
        size = read_terms(state, text)
        if not _has_room(state, size, len(name) + len(text)):
            return row, MAKE_ROOM
        old = find(state.memory, name)
        batch.replaced[row] = old != MISSING
        resend = old != MISSING and _is_resend(state, old, label, text, vector)
        label_ended = old != MISSING and not resend and remove(state, old, old != MISSING)
        terms, found = state.reader.sorted[:size], find_terms(state, size)
        scored = score(state, terms, found, vector)
        if len(answers.verdicts):
            answer(state, scored.verdict, answers, row)
        if not resend:
            is_sample = batch.samples[row] != 0 and old == MISSING
            in_run = is_sample and _observe(state, scoreboard, scored, label)
            _admit(state, terms[found:])
            slot = _add(state, label, is_sample, name, text, size, vector)
            _teach(state, slot, terms, scored, 0.0 if in_run else _RATE if is_sample else _CORRECTION_RATE)
            for draw in range(PRACTICE if in_run else 0):
                _practise(state, scoreboard, draw)
            label_ended |= evict(state)
        scoreboard.head.learned += 1
        row += 1
        chores = _chores(state, scoreboard.head, label_ended)
    return row, chores
