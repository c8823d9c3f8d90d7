"""The learning loop: predict, watch, remember, then teach. It pauses between rows for whatever needs Python."""

from array import array
from typing import NamedTuple

from streamclf.core.compiled import (
    APPEND_AHEAD,
    MISSING,
    Bytes,
    Key,
    Records,
    clear_record,
    entry,
    inlined,
    kernel,
    prefetch,
    signed,
)
from streamclf.core.memory.eviction import CORRECTIONS, FIRST_LABEL, UNTAUGHT, enqueue
from streamclf.core.memory.examples import (
    AUDIT,
    OUTRANKED,
    SAMPLE,
    expect_copy,
    find,
    latest_copy,
    remember,
    same_bytes,
    text_of,
)
from streamclf.core.scorers.vectors import store
from streamclf.core.text.matching import admit
from streamclf.core.text.passages import is_search_due
from streamclf.core.text.reader import Reader
from streamclf.core.text.terms import WHOLE, kind_of
from streamclf.core.text.vocabulary import has_room
from streamclf.engine.evidence.audits import boost_if_drawn
from streamclf.engine.evidence.standing import (
    amend_audit,
    echoes_audited_answer,
    is_audited,
    is_by_a_person,
    outranks,
    weigh,
)
from streamclf.engine.guard.monitor import is_exact, watch
from streamclf.engine.head import Answers, AnyState, Comparison, Scored
from streamclf.engine.loops.items import Items, Strings, is_pending, string_at, vector_at
from streamclf.engine.loops.predicting import answer, find_terms, is_current, item_key, vector_for
from streamclf.engine.loops.read_ahead import Readings, terms_of
from streamclf.engine.loops.training import has_room_to_teach, note_arrival, train
from streamclf.engine.loops.updates import STEP_WEIGHT, evict, take_back, unlearn
from streamclf.engine.scoreboard import Scoreboard

# The chores: what the loop asks of Python before it goes on.
ADD_DIMENSIONS, MAKE_ROOM, PRUNE, REFIT, RELEASE_LABELS, REVIEW, REPLAY, ENCODE, SEARCH = (1 << bit for bit in range(9))

LEARNED, REPLACED, KEPT = range(3)  # What became of a row. KEPT means that a person's label for it stands.
BY_MACHINE = 4  # Added to a row's `via`.

_CONFIDENT = 0.9
_ENOUGH_VECTORS = 50  # Once a class has so many, a text that the words get right with ease adds nothing to them.
_REPLAY_SHARE = 0.01  # Of the memory. Once so much has been forgotten, the rest is learnt again.


class Batch(NamedTuple):
    items: Items
    ids: Strings
    sources: Strings
    bounds: "array[int]"  # A row's labels lie in `codes` from its bound to the next. Empty if each row has one.
    codes: "array[int]"  # To look up in `columns`.
    columns: "array[int]"  # MISSING for a label that the model does not have yet.
    origins: bytes  # Each row's `via`, and whether it is BY_MACHINE.
    outcomes: bytearray  # The loop sets each row's.


@inlined
def _codes_of(batch: Batch, row: int) -> tuple[int, int]:
    return (batch.bounds[row], batch.bounds[row + 1]) if len(batch.bounds) else (row, row + 1)


@inlined
def _has_columns(batch: Batch, row: int) -> bool:
    (first, stop), known = _codes_of(batch, row), True
    for at in range(first, stop):
        known &= batch.columns[batch.codes[at]] != MISSING
    return known


@inlined
def has_room_for_terms(state: AnyState, terms: int, tags: int) -> bool:
    return bool(
        has_room_to_teach(state, terms, tags)
        and has_room(state.vocabulary, terms)
        and state.vocabulary.header.size + terms <= len(state.head.counts.features)
    )


@inlined
def _has_room(state: AnyState, terms: int, size: int, tags: int) -> bool:
    memory = state.memory
    state.scratch.needs.bytes = size
    return bool(
        has_room_for_terms(state, terms, tags)
        and memory.header.slots < len(memory.examples)
        and memory.header.postings + terms <= len(memory.postings)
        and memory.header.bytes + size <= len(memory.data)
    )


@inlined
def admit_terms(state: AnyState, reader: Reader, text: Bytes, terms: Records, found: int) -> None:
    features, chains = state.head.counts.features, state.inverted.chains
    admit(state.vocabulary, features, reader, text, terms, found)
    for at in range(found, len(terms)):
        clear_record(features[terms[at].feature])
        clear_record(chains[terms[at].feature])
        prefetch(features, terms[at].feature + APPEND_AHEAD)
        prefetch(chains, terms[at].feature + APPEND_AHEAD)


@inlined
def _was_learnt(state: AnyState, terms: Records, found: int) -> bool:
    """Whether the whole text is a feature that the model has counted, as it stays when its example is evicted."""
    learnt = False
    for at in range(found if found == len(terms) and state.header.evicted else 0):
        learnt |= kind_of(terms[at].key) == WHOLE and state.head.counts.features[terms[at].feature].total > 0
    return learnt


@inlined
def _holds_item(state: AnyState, slot: int, key: Key, text: Bytes) -> bool:
    example = state.memory.examples[slot]
    return bool(example.key == key and same_bytes(text_of(state.memory, example), text))


@kernel
def _has_labels(state: AnyState, other: int, slot: int, as_given: bool) -> bool:
    """Whether the example `other` stands for the labels of `slot` and, if `as_given`, was also given those."""
    count, matched = state.head.tag_count(state, slot), 0
    if not is_current(state, other) or state.head.tag_count(state, other) != count:
        return False
    for at in range(count):
        tag = state.head.tag(state, other, at)
        meaning = state.labels[tag.column].meaning
        for each in range(count if tag.label == meaning or not as_given else 0):
            matched += state.head.tag(state, slot, each).label == meaning
    return matched == count


@inlined
def _describe(state: AnyState, slot: int, scored: Scored, has_vector: bool) -> Comparison:
    header, example = state.header, state.memory.examples[slot]
    for at in range(state.head.tag_count(state, slot)):
        tag = state.head.tag(state, slot, at)
        state.labels[tag.label].given, tag.own = state.labels[tag.label].given + 1, 0.0
    state.head.file(state, slot)
    compared = state.head.compare(state, scored, slot)
    example.serial = example.position = header.serial
    example.answer, example.teaches, example.trial = compared.answer, MISSING, MISSING
    example.judged = scored.verdict >= 0 and compared.top >= _CONFIDENT
    example.contradicts, example.held, example.has_vector = compared.rival >= _CONFIDENT, 0, has_vector
    example.own = 0.0
    header.serial += 1
    header.vectors_seen += has_vector
    return compared


@inlined
def chores_due(state: AnyState) -> int:
    size, counts, most = state.vocabulary.header.size, state.head.counts.header, state.rules.max_features
    unused = size > 2 * max(counts.known, state.header.pruned_size) + 50_000
    overgrown = size > most or counts.used > state.head.ROWS_A_FEATURE * most or unused
    return int(
        PRUNE * overgrown
        | REFIT * (state.header.vectors_seen > state.header.next_refit)
        | REPLAY * (state.header.unlearned > STEP_WEIGHT * _REPLAY_SHARE * state.memory.header.size)
    )


@entry
def pending_chores(state: AnyState) -> int:
    return chores_due(state)


@inlined
def _learn_row(
    state: AnyState,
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
    memory, name, slot = state.memory, string_at(batch.ids, row), signed(state.memory.header.slots)
    text, vector = string_at(batch.items.texts, row), vector_for(state, batch.items, row)
    old, example = find(memory, name), memory.examples[slot]
    lacks_vector = is_pending(batch.items, row) and not len(vector)
    if lacks_vector and old != MISSING:
        return ENCODE
    via, is_machine = batch.origins[row] % BY_MACHINE, batch.origins[row] >= BY_MACHINE
    is_kept = is_machine and (is_by_a_person(state, old) or is_by_a_person(state, latest_copy(memory, key, text)))
    relabelled = old != MISSING and _holds_item(state, old, key, text)
    amends = relabelled and is_audited(state, old)
    is_kept |= amends and via == SAMPLE and echoes_audited_answer(state, scoreboard, slot, old)
    batch.outcomes[row] = KEPT if is_kept else REPLACED if old != MISSING else LEARNED
    resent = relabelled and _has_labels(state, old, slot, relabelled)
    if resent and via > AUDIT:  # A correction still has work to do if a later copy has other labels.
        resent = _has_labels(state, latest_copy(memory, key, text), slot, not resent)
    is_checked = relabelled and outranks(state, via, is_machine, old)
    resent = is_kept or (resent and not is_checked)
    chores = RELEASE_LABELS * (old != MISSING and not resent and unlearn(state, old))
    terms, copy = reader.sorted[:size], latest_copy(memory, key, text)
    if not resent and outranks(state, via, is_machine, copy):  # An audit must be predicted as if the text were new.
        take_back(state, copy)
        memory.examples[copy].bias, copy = OUTRANKED, MISSING if via == AUDIT else copy
    scored = state.head.score(state, terms, found, vector, True)
    is_easy = scored.words_suffice and scored.verdict == example.label and old == MISSING
    if is_easy and state.labels[scored.column].vectors >= _ENOUGH_VECTORS:
        vector = vector[:0]  # Even if it was encoded ahead, so that batches make no difference.
    elif lacks_vector:
        return ENCODE
    if len(answers.verdicts):
        answer(state, scored, key, copy, answers, row)
    if resent:
        return chores

    compared, confirms = _describe(state, slot, scored, len(vector) > 0), _has_labels(state, copy, slot, resent)
    example.via, example.is_machine = via, is_machine
    example.boost = max(boost_if_drawn(state, scored, key) - 1, 0.0) if via == AUDIT else 0.0
    example.is_correction = via > AUDIT or (old != MISSING and not (is_checked and via == AUDIT))
    example.is_repeat = copy != MISSING or _was_learnt(state, terms, found)
    example.is_sample = not (example.is_correction or example.is_repeat)
    if is_current(state, copy) and not example.is_correction and not is_exact(state.head.compare(state, scored, copy)):
        state.header.disputes += 1
        state.header.upheld += confirms
    weigh(state, scoreboard, slot, compared)
    if state.rules.stacked and old == MISSING:
        chores |= REVIEW * watch(state, slot, scored, compared)

    admit_terms(state, reader, text, terms, found)
    remember(memory, key, name, string_at(batch.sources, row), text, size)
    if len(vector):
        store(state.space, slot, vector)
    if amends:
        amend_audit(state, scoreboard, slot, old, terms, scored)
    note_arrival(state, scoreboard, slot, terms, scored)
    train(state, scoreboard, slot, terms, scored, compared, memory.roster[: memory.header.size])
    if relabelled and not example.is_sample:  # A replay will learn it as if it had had these labels from the start.
        example.position, example.is_sample = memory.examples[old].position, memory.examples[old].is_sample or amends
        example.via = memory.examples[old].via if example.is_sample else via
    corrects = state.rules.stacked and (example.is_correction or (is_current(state, copy) and not confirms))
    example.queue = UNTAUGHT if example.teaches == MISSING else CORRECTIONS if corrects else FIRST_LABEL + example.label
    enqueue(memory.queues, memory.examples, slot)
    if state.rules.stems and is_search_due(state.vocabulary, memory.examples[: slot + 1], state.header.serial):
        chores |= SEARCH
    return int(chores | RELEASE_LABELS * evict(state))


@entry
def learn_rows(
    state: AnyState,
    scoreboard: Scoreboard,
    reader: Reader,
    readings: Readings,
    batch: Batch,
    row: int,
    stop: int,
    answers: Answers,
) -> tuple[int, int]:
    """Learns from `row` until `stop`, a new label, a chore or full `answers`. Returns the row reached and the chores.

    If `answers` has rows, it gets what was predicted for each example before it was learnt.
    """
    chores = 0
    while not chores and row < stop and _has_columns(batch, row) and state.head.has_room_to_answer(state, answers):
        text, vector = string_at(batch.items.texts, row), vector_at(batch.items, row, state.space.centre)
        if len(vector) > len(state.space.centre):
            return row, ADD_DIMENSIONS
        key, (first, last) = item_key(state, text, vector), _codes_of(batch, row)
        expect_copy(state.memory, key)
        terms = terms_of(readings, reader, batch.items.texts, row, state)
        size, found = find_terms(state, reader, text, terms)
        strings = len(string_at(batch.ids, row)) + len(string_at(batch.sources, row)) + len(text)
        if not _has_room(state, size, strings, max(last - first, 1)):
            return row, MAKE_ROOM
        state.head.write_tags(state, batch.columns, batch.codes, first, last)
        chores = _learn_row(state, scoreboard, reader, batch, row, key, size, found, answers)
        if chores == ENCODE:
            break
        chores |= chores_due(state)
        scoreboard.header.learned += 1
        row += 1
    return row, chores
