"""The learning loop: predict, watch, remember, then teach. It pauses between rows for whatever needs Python."""

from array import array
from typing import NamedTuple

from streamclf.compiled import MISSING, Bytes, Ints, Record, Records, entry, inlined, kernel, move, signed
from streamclf.engine.items import Strings, string_at
from streamclf.engine.learn_loop import MAKE_ROOM, PRUNE, RELEASE_LABELS, REPLAY, REVIEW
from streamclf.engine.monitor import CHOSEN, SAMPLES
from streamclf.memory.eviction import CORRECTIONS, FIRST_LABEL, UNTAUGHT, enqueue, next_to_leave
from streamclf.memory.examples import find, release, remember, same_bytes, text_of
from streamclf.memory.inverted_index import unindex
from streamclf.tagging.monitor import track_usual, weigh_labels
from streamclf.tagging.predict_loop import TagAnswers, answer, current_copy, find_terms, has_room_to_answer, text_key
from streamclf.tagging.scoreboard import TagScoreboard
from streamclf.tagging.scoring import has_label, score
from streamclf.tagging.state import UNTAGGED, TagState, tags_of
from streamclf.tagging.training import Comparison, compare, has_room_to_teach, is_exact, take_back, train
from streamclf.text.matching import admit
from streamclf.text.reader import Reader
from streamclf.text.terms import WHOLE, kind_of
from streamclf.text.vocabulary import has_room

CELLS_PER_FEATURE = 4
_CONFIDENT = 0.9
_REPLAY_SHARE = 0.01  # Of the memory. Once so much has been forgotten, the rest is learnt again.


class TagBatch(NamedTuple):
    texts: Strings
    ids: Strings
    sources: Strings
    bounds: "array[int]"  # A row's labels lie in `codes` from its bound to the next.
    codes: "array[int]"  # To look up in `columns`.
    columns: "array[int]"  # MISSING for a label whose column has not been looked up yet.
    samples: bytes  # Whether each row is said to be one.
    replaced: bytearray  # The loop sets it for each row that had a remembered id.


@inlined
def _has_columns(batch: TagBatch, row: int) -> bool:
    known = True
    for at in range(batch.bounds[row], batch.bounds[row + 1]):
        known &= batch.columns[batch.codes[at]] != MISSING
    return known


@inlined
def _has_room(state: TagState, terms: int, size: int, tags: int) -> bool:
    memory, needs = state.memory, state.scratch.head
    needs.bytes, needs.tags = size, tags
    return bool(
        has_room_to_teach(state, terms, tags)
        and has_room(state.vocabulary, terms)
        and state.vocabulary.head.size + terms <= len(state.cells.features)
        and memory.head.slots < len(memory.examples)
        and memory.head.postings + terms <= len(memory.postings)
        and memory.head.bytes + size <= len(memory.data)
        and state.tags.bounds[memory.head.slots] + tags <= len(state.tags.rows)
    )


@inlined
def _write_tags(state: TagState, batch: TagBatch, row: int) -> None:
    """Gives the next slot the row's distinct labels."""
    slot, rows = state.memory.head.slots, state.tags.rows
    start = end = state.tags.bounds[slot]
    rows[start].label = UNTAGGED
    for at in range(batch.bounds[row], batch.bounds[row + 1]):
        label = signed(batch.columns[batch.codes[at]])
        if label != UNTAGGED and not has_label(rows[start:end], label):
            rows[end].label = label
            end += 1
    state.tags.bounds[slot + 1] = max(end, start + 1)


@kernel
def _has_tags(state: TagState, slot: int, tags: Records) -> bool:
    """Whether an example, unless it is MISSING, has just these labels."""
    same = slot != MISSING and len(tags_of(state.tags, slot)) == len(tags)
    for tag in tags[: len(tags) * same]:
        same &= has_label(tags_of(state.tags, slot), signed(tag.label))
    return same


@kernel
def _unlearn(state: TagState, slot: int) -> bool:
    """Forgets an example. Returns whether a label may have ended with it."""
    state.head.unlearned += state.memory.examples[slot].teaches != MISSING
    take_back(state, slot)
    unindex(state.inverted, state.memory, slot)
    release(state.memory, slot)
    ended = False
    for tag in tags_of(state.tags, slot):
        state.labels[tag.label].given -= 1
        ended |= state.labels[tag.label].count == 0
    return ended


@kernel
def _evict(state: TagState) -> None:
    memory, rules = state.memory, state.rules
    while memory.head.size > rules.capacity or (memory.head.cost > rules.memory_bytes and memory.head.size > 1):
        slot = next_to_leave(memory.queues, memory.head.size)
        state.head.evicted = max(state.head.evicted, memory.examples[slot].serial + 1)
        state.head.evictions += 1
        unindex(state.inverted, memory, slot)
        release(memory, slot)


@inlined
def _chores_due(state: TagState) -> int:
    size, cells, most = state.vocabulary.head.size, state.cells.head, state.rules.max_features
    unused = size > 2 * max(cells.known, state.head.pruned_size) + 50_000
    overgrown = size > most or cells.cells > CELLS_PER_FEATURE * most or unused
    return int(PRUNE * overgrown | REPLAY * (state.head.unlearned > _REPLAY_SHARE * state.memory.head.size))


@entry
def forget(state: TagState, slots: Ints) -> int:
    """Forgets examples, then brings the memory within its bounds. Returns the chores that this leaves."""
    for slot in slots:
        _unlearn(state, signed(slot))
    _evict(state)
    return _chores_due(state)


@inlined
def _describe(state: TagState, example: Record, tags: Records, comparison: Comparison) -> None:
    """The example's own `label` is its rarest, so that eviction spares the examples of rare labels."""
    head, labels = state.head, state.labels
    example.serial = example.position = head.serial
    example.label, example.answer = tags[0].label, comparison.best
    for tag in tags:
        labels[tag.label].given += 1
        if labels[tag.label].given < labels[example.label].given:
            example.label = tag.label
    example.column = example.teaches = example.trial = MISSING
    example.judged, example.contradicts = comparison.top >= _CONFIDENT, comparison.rival >= _CONFIDENT
    example.held = example.has_vector = example.pull = 0
    head.serial += 1
    head.most_tags = max(head.most_tags, len(tags))


@inlined
def _was_learnt(state: TagState, terms: Records) -> bool:
    """Whether the whole text is a feature that the model has counted, as it stays when its example is evicted."""
    learnt = False
    for at in range(len(terms) if state.head.evicted else 0):
        learnt |= kind_of(terms[at].key) == WHOLE and state.cells.features[terms[at].feature].total > 0
    return learnt


@inlined
def _f1(comparison: Comparison) -> float:
    labels = comparison.given + comparison.true
    return 2 * comparison.hits / labels if labels else 1.0


@kernel
def _watch(state: TagState, scoreboard: TagScoreboard, example: Record, comparison: Comparison) -> bool:
    """Weighs a new example, and puts it under its trial if that is open. Returns whether a review is due."""
    which, changed = SAMPLES if example.is_sample else CHOSEN, False
    trial = state.trials[which]
    if comparison.established and comparison.best != MISSING:
        was_calm, serial = trial.suspicion == 0, signed(example.serial)
        changed = weigh_labels(trial, which == SAMPLES, _f1(comparison), comparison.lift, comparison.true, serial)
        if was_calm and trial.suspicion > 0:
            trial.onset, trial.onset_sample = example.serial, scoreboard.head.samples
            if which == SAMPLES:
                state.calibrations[1] = state.calibrations[0]
                move(state.checkpoint, signed(0), state.stackers, signed(0), len(state.stackers))
    if trial.alarmed:
        example.trial, example.is_sample, example.held = which, False, trial.holding
        trial.rows += 1
    return bool(changed or (trial.alarmed and trial.rows >= trial.due))


@inlined
def _admit(state: TagState, reader: Reader, text: Bytes, terms: Records, found: int) -> None:
    admit(state.vocabulary, state.cells.features, reader, text, terms, found)
    for at in range(found, len(terms)):
        feature, chain = state.cells.features[terms[at].feature], state.inverted.chains[terms[at].feature]
        feature.squares = feature.total = feature.start = feature.size = feature.room = 0
        chain.length = chain.newest = 0


@inlined
def _learn_row(
    state: TagState,
    scoreboard: TagScoreboard,
    reader: Reader,
    batch: TagBatch,
    row: int,
    size: int,
    found: int,
    answers: TagAnswers,
) -> int:
    """Learns the row whose `size` terms were just matched. Returns the chores that it leaves."""
    memory, name, text, slot = (
        state.memory,
        string_at(batch.ids, row),
        string_at(batch.texts, row),
        signed(state.memory.head.slots),
    )
    _write_tags(state, batch, row)
    tags, terms, key, old = tags_of(state.tags, slot), reader.sorted[:size], text_key(state, text), find(memory, name)
    batch.replaced[row] = old != MISSING
    same_text = old != MISSING and same_bytes(text_of(memory, memory.examples[old]), text)
    relabelled = same_text and memory.examples[old].position >= state.head.since
    resent = relabelled and _has_tags(state, old, tags)
    chores = RELEASE_LABELS * (old != MISSING and not resent and _unlearn(state, old))
    weighed, copy = score(state, terms, found), current_copy(state, key, text)
    if len(answers.rows) > 1:
        answer(state, weighed, copy, answers, row)
    if resent:
        return chores

    example, comparison, confirms = memory.examples[slot], compare(state, tags), _has_tags(state, copy, tags)
    _describe(state, example, tags, comparison)
    example.is_correction = old != MISSING or not batch.samples[row]
    example.is_repeat = copy != MISSING or (found == size and _was_learnt(state, terms))
    example.is_sample = not (example.is_correction or example.is_repeat)
    if copy != MISSING and not example.is_correction and not is_exact(compare(state, tags_of(state.tags, copy))):
        state.head.disputes += 1
        state.head.upheld += confirms
    if old == MISSING and not confirms:
        chores |= REVIEW * _watch(state, scoreboard, example, comparison)

    _admit(state, reader, text, terms, found)
    remember(memory, key, name, string_at(batch.sources, row), text, size)
    scoreboard.head.age += 1
    looks_wrong = example.trial != MISSING and state.trials[example.trial].looks_wrong > 0
    pool = memory.roster[: 0 if looks_wrong else memory.head.size]
    is_fair = train(state, scoreboard, slot, terms, weighed, comparison, pool)
    if is_fair and comparison.established:
        track_usual(state.trials[SAMPLES], _f1(comparison), comparison.true)
    if relabelled:  # A replay will learn it as if it had had these labels from the start.
        example.position, example.is_sample = memory.examples[old].position, memory.examples[old].is_sample
    queue = UNTAUGHT if example.teaches == MISSING else FIRST_LABEL + example.label
    example.queue = CORRECTIONS if example.is_correction and example.teaches != MISSING else queue
    enqueue(memory.queues, memory.examples, slot)
    _evict(state)
    return int(chores)


@entry
def learn_rows(
    state: TagState,
    scoreboard: TagScoreboard,
    reader: Reader,
    batch: TagBatch,
    row: int,
    stop: int,
    answers: TagAnswers,
) -> tuple[int, int]:
    """Learns from `row` until `stop`, a label without a column or a chore. Returns the row reached and the chores.

    If `answers` has items, it gets what was predicted for each example before it was learnt.
    """
    chores = 0
    while not chores and row < stop and _has_columns(batch, row):
        text, tags = string_at(batch.texts, row), max(batch.bounds[row + 1] - batch.bounds[row], 1)
        size, found = find_terms(state, reader, text)
        strings = len(string_at(batch.ids, row)) + len(string_at(batch.sources, row)) + len(text)
        if not _has_room(state, size, strings, tags):
            return row, MAKE_ROOM
        if len(answers.rows) > 1 and not has_room_to_answer(state, answers, row):
            break
        chores = _learn_row(state, scoreboard, reader, batch, row, size, found, answers)
        chores |= _chores_due(state)
        scoreboard.head.learned += 1
        row += 1
    return row, chores
