"""The learning loop: predict, watch, remember, then teach. It pauses between rows for whatever needs Python."""

from array import array
from typing import NamedTuple

from streamclf.compiled import (
    APPEND_AHEAD,
    MISSING,
    Bytes,
    Key,
    Record,
    Records,
    entry,
    inlined,
    kernel,
    move,
    prefetch,
    signed,
)
from streamclf.engine.answers import Answers, Scored, answer, last_label
from streamclf.engine.items import Items, Strings, is_pending, string_at, vector_at
from streamclf.engine.monitor import (
    CHOSEN,
    ESTABLISHED,
    SAMPLES,
    THRESHOLD,
    track_error_rate,
    update_test,
    usual_error_rate,
)
from streamclf.engine.predict_loop import find_terms, score
from streamclf.engine.read_ahead import Readings, terms_of
from streamclf.engine.scoreboard import Scoreboard
from streamclf.engine.state import State
from streamclf.engine.training import class_for, has_room_to_teach, train
from streamclf.engine.updates import STEP_WEIGHT, evict, unlearn
from streamclf.engine.vector_scoring import item_key, vector_for
from streamclf.memory.eviction import CORRECTIONS, FIRST_LABEL, UNTAUGHT, enqueue
from streamclf.memory.examples import expect_copy, find, latest_copy, remember, same_bytes, text_of
from streamclf.scorers.vectors import store
from streamclf.text.matching import admit
from streamclf.text.reader import Reader
from streamclf.text.terms import WHOLE, kind_of
from streamclf.text.vocabulary import has_room

# The chores: what the loop asks of Python before it goes on.
ADD_DIMENSIONS, MAKE_ROOM, PRUNE, REFIT, RELEASE_LABELS, REVIEW, REPLAY, ENCODE = (1 << bit for bit in range(8))

TILES_PER_FEATURE = 2
_CONFIDENT = 0.9
_MEMORY, _CLASS_MEMORY = 300, 100  # Samples that the usual error rates are averaged over.
_ENOUGH_VECTORS = 50  # Once a class has so many, a text that the words get right with ease adds nothing to them.
_REPLAY_SHARE = 0.01  # Of the memory. Once so much has been forgotten, the rest is learnt again.


class Batch(NamedTuple):
    items: Items
    ids: Strings
    sources: Strings
    codes: "array[int]"  # Of each row's label, to look up in `columns`.
    columns: "array[int]"  # MISSING for a label that the model does not have yet.
    samples: bytes  # Whether each row is said to be one.
    replaced: bytearray  # The loop sets it for each row that had a remembered id.


@inlined
def _has_room(state: State, terms: int, size: int) -> bool:
    memory, vocabulary = state.memory, state.vocabulary
    state.scratch.needs.bytes = size
    return bool(
        has_room_to_teach(state, terms)
        and has_room(vocabulary, terms)
        and vocabulary.head.size + terms <= len(state.counts.features)
        and memory.head.slots < len(memory.examples)
        and memory.head.postings + terms <= len(memory.postings)
        and memory.head.bytes + size <= len(memory.data)
    )


@inlined
def _admit(state: State, reader: Reader, text: Bytes, terms: Records, found: int) -> None:
    admit(state.vocabulary, state.counts.features, reader, text, terms, found)
    for at in range(found, len(terms)):
        feature, chain = state.counts.features[terms[at].feature], state.inverted.chains[terms[at].feature]
        feature.squares = feature.total = feature.groups = feature.start = feature.size = 0
        chain.length = chain.newest = 0
        prefetch(state.counts.features, terms[at].feature + APPEND_AHEAD)
        prefetch(state.inverted.chains, terms[at].feature + APPEND_AHEAD)


@inlined
def _was_learnt(state: State, terms: Records, found: int) -> bool:
    """Whether the whole text is a feature that the model has counted, as it stays when its example is evicted."""
    learnt = False
    for at in range(found if found == len(terms) and state.head.evicted else 0):
        learnt |= kind_of(terms[at].key) == WHOLE and state.counts.features[terms[at].feature].total > 0
    return learnt


@inlined
def _describe(state: State, example: Record, label: int, scored: Scored, has_vector: bool) -> None:
    head = state.head
    example.serial = example.position = head.serial
    example.label, example.column, example.answer = label, class_for(state, label), scored.column
    example.teaches = example.trial = MISSING
    example.judged = scored.verdict >= 0 and state.scratch.probabilities[scored.verdict] >= _CONFIDENT
    example.contradicts, example.held, example.has_vector = scored.verdict != label, False, has_vector
    head.serial += 1
    head.vectors_seen += has_vector
    state.labels[label].given += 1


@kernel
def _watch(state: State, example: Record, scored: Scored) -> bool:
    """Runs the tests on a new example, and puts it under a trial that covers it. Returns whether a review is due."""
    which, samples = SAMPLES if example.is_sample else CHOSEN, state.trials[SAMPLES]
    trial, labels, missed = state.trials[which], state.labels, example.contradicts > 0
    earlier = labels[example.column].count - state.head.run * (example.column == state.head.run_column)
    if scored.verdict < 0 or earlier < ESTABLISHED:
        example.is_sample &= not trial.alarmed
        return False
    answered, serial = labels[scored.column], signed(example.serial)
    chance, covered = answered.count / scored.examples, trial.alarmed > 0
    if missed and which == SAMPLES and trial.suspicion == 0:
        move(state.checkpoint, signed(0), state.stackers, signed(0), len(state.stackers))
    usual = samples.expected if samples.suspicion else usual_error_rate(samples, 0.9)
    changed = update_test(trial, missed, usual, 0.0, chance, serial)
    if which == SAMPLES:
        # Until a class has shown its usual error rate, a hard one would raise alarm after alarm.
        is_new = answered.seen < _CLASS_MEMORY and not answered.alarmed
        doubt = 1 - state.scratch.probabilities[scored.verdict] if is_new else 0.0
        changed |= update_test(answered, missed, usual_error_rate(answered, usual), doubt, chance, serial)
        covered |= answered.alarmed > 0
        if not covered:
            track_error_rate(trial, missed, signed(_MEMORY))
            track_error_rate(answered, missed, signed(_CLASS_MEMORY))
    if trial.suspicion == THRESHOLD or (which == SAMPLES and answered.suspicion == THRESHOLD):
        trial.peak = serial
    if covered:
        example.trial, example.is_sample, example.held = which, False, trial.holding
        trial.rows += 1
    return bool(changed or (covered and trial.rows >= trial.due))


@inlined
def chores_due(state: State) -> int:
    size, counts, most = state.vocabulary.head.size, state.counts.head, state.rules.max_features
    unused = size > 2 * max(counts.known, state.head.pruned_size) + 50_000
    overgrown = size > most or counts.tiles > TILES_PER_FEATURE * most or unused
    return int(
        PRUNE * overgrown
        | REFIT * (state.head.vectors_seen > state.head.next_refit)
        | REPLAY * (state.head.unlearned > STEP_WEIGHT * _REPLAY_SHARE * state.memory.head.size)
    )


@entry
def pending_chores(state: State) -> int:
    return chores_due(state)


@inlined
def _holds_item(state: State, slot: int, key: Key, text: Bytes) -> bool:
    example = state.memory.examples[slot]
    return bool(example.key == key and same_bytes(text_of(state.memory, example), text))


@inlined
def _learn_row(
    state: State,
    scoreboard: Scoreboard,
    reader: Reader,
    batch: Batch,
    row: int,
    key: Key,
    size: int,
    found: int,
    answers: Answers,
) -> int:
    """Learns the row whose `size` terms were just matched. Returns the chores that it leaves, or ENCODE instead."""
    memory, label, name = state.memory, signed(batch.columns[batch.codes[row]]), string_at(batch.ids, row)
    text, vector = string_at(batch.items.texts, row), vector_for(state, batch.items, row)
    old = find(memory, name)
    lacks_vector = is_pending(batch.items, row) and not len(vector)
    if lacks_vector and old != MISSING:
        return ENCODE
    batch.replaced[row] = old != MISSING
    relabelled = old != MISSING and _holds_item(state, old, key, text)
    resent = relabelled and memory.examples[old].label == label and last_label(state, old) == label
    if resent and not batch.samples[row]:  # A correction still has work to do if a later copy has another label.
        resent = last_label(state, latest_copy(memory, key, text)) == label
    chores = RELEASE_LABELS * (old != MISSING and not resent and unlearn(state, old))
    terms, copy = reader.sorted[:size], latest_copy(memory, key, text)
    scored = score(state, terms, found, vector)
    is_easy = scored.words_suffice and scored.verdict == label and old == MISSING
    if is_easy and state.labels[scored.column].vectors >= _ENOUGH_VECTORS:
        vector = vector[:0]  # Even if it was encoded ahead, so that batches make no difference.
    elif lacks_vector:
        return ENCODE
    if len(answers.verdicts):
        answer(state, scored, copy, answers, row)
    if resent:
        return chores

    example, previous = memory.examples[memory.head.slots], last_label(state, copy)
    _describe(state, example, label, scored, len(vector) > 0)
    example.is_correction = old != MISSING or not batch.samples[row]
    example.is_repeat = copy != MISSING or _was_learnt(state, terms, found)
    example.is_sample = not (example.is_correction or example.is_repeat)
    if previous != MISSING and previous != scored.verdict and not example.is_correction:
        state.head.disputes += 1
        state.head.upheld += previous == label
    if state.rules.stacked and old == MISSING:
        chores |= REVIEW * _watch(state, example, scored)

    _admit(state, reader, text, terms, found)
    slot = remember(memory, key, name, string_at(batch.sources, row), text, size)
    if len(vector):
        store(state.space, slot, vector)
    scoreboard.head.age += 1
    train(state, scoreboard, slot, terms, scored, example.is_sample > 0, memory.roster[: memory.head.size])
    if relabelled:  # A replay will learn it as if it had had this label from the start.
        example.position, example.is_sample = memory.examples[old].position, memory.examples[old].is_sample
    corrects = state.rules.stacked and (example.is_correction or previous not in (MISSING, label))
    example.queue = UNTAUGHT if example.teaches == MISSING else CORRECTIONS if corrects else FIRST_LABEL + label
    enqueue(memory.queues, memory.examples, slot)
    return int(chores | RELEASE_LABELS * evict(state))


@entry
def learn_rows(
    state: State,
    scoreboard: Scoreboard,
    reader: Reader,
    readings: Readings,
    batch: Batch,
    row: int,
    stop: int,
    answers: Answers,
) -> tuple[int, int]:
    """Learns from `row` until `stop`, a new label or a chore. Returns the row reached and the chores.

    If `answers` has rows, it gets what was predicted for each example before it was learnt.
    """
    chores = 0
    while not chores and row < stop and batch.columns[batch.codes[row]] != MISSING:
        text = string_at(batch.items.texts, row)
        if len(vector_at(batch.items, row, state.space.centre)) > len(state.space.centre):
            return row, ADD_DIMENSIONS
        key = item_key(state, text, vector_at(batch.items, row, state.space.centre))
        expect_copy(state.memory, key)
        size, found = find_terms(
            state, reader, text, terms_of(readings, reader, batch.items.texts, row, state.rules.stems)
        )
        if not _has_room(state, size, len(string_at(batch.ids, row)) + len(string_at(batch.sources, row)) + len(text)):
            return row, MAKE_ROOM
        chores = _learn_row(state, scoreboard, reader, batch, row, key, size, found, answers)
        if chores == ENCODE:
            break
        chores |= chores_due(state)
        scoreboard.head.learned += 1
        row += 1
    return row, chores
