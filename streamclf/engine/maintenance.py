"""The chores between rows: making room, adding labels and dimensions, pruning, relabelling."""

import numpy as np

from streamclf.compiled import MISSING, Ints, extended, pin, resized
from streamclf.engine import learn_loop
from streamclf.engine.learn_loop import Batch, learn_rows
from streamclf.engine.predict_loop import Answers, Items, new_answers, predict_rows
from streamclf.engine.scoreboard import Scoreboard
from streamclf.engine.state import State, new_scratch, pack, unpack, with_memory
from streamclf.engine.updates import forget
from streamclf.memory.examples import packed, present_slots, renumber
from streamclf.memory.inverted_index import new_index
from streamclf.scorers import vectors
from streamclf.scorers.counts import reserve, sifted
from streamclf.text.features import new_reader
from streamclf.text.vocabulary import new_vocabulary, retain

NO_SLOTS = np.zeros(0, np.int32)
_KEPT = 0.7  # Of the limits, by a pruning.
_IN_MEMORY = 4  # How many times as much a feature is worth while a remembered example has it.
_REFITS_APART = 4096  # Vectors, at most.


def predict(state: State, items: Items, rows: int) -> tuple[State, Answers]:
    answers, row = new_answers(rows, len(state.labels)), 0
    while (row := predict_rows(state.pinned, items, row, answers)) < rows:
        state = _widen_reader(state, items)
    return state, answers


def learn(state: State, scoreboard: Scoreboard, batch: Batch, row: int, answers: Answers) -> tuple[State, int, bool]:
    """Runs the learning loop to its next pause and does its chores. Also returns whether a review is due."""
    row, chores = learn_rows(state.pinned, scoreboard.pinned, batch, row, answers)
    if not chores:
        return state, row, False
    state.spent = bool(chores & (learn_loop.ADD_DIMENSIONS | learn_loop.MAKE_ROOM | learn_loop.PRUNE))
    if chores & learn_loop.WIDEN_READER:
        state = _widen_reader(state, batch.items)
    if chores & learn_loop.ADD_DIMENSIONS:
        state = with_dimensions(state, batch.items.vectors.shape[1])
    if chores & learn_loop.MAKE_ROOM:
        state = _make_room(state)
    if chores & learn_loop.PRUNE:
        state = _pruned(state)
    if chores & learn_loop.REFIT:
        _refit(state)
    return state, row, bool(chores & learn_loop.REVIEW)


def with_labels(state: State, count: int) -> State:
    space = state.space._replace(sums=resized(state.space.sums, count), whitened=resized(state.space.whitened, count))
    scratch = new_scratch(count, state.rules, len(state.scratch.recalled))
    grown = state._replace(labels=resized(state.labels, count), space=space, scratch=scratch)
    grown.pinned = pin(grown, like=state.pinned)
    return grown


def with_dimensions(state: State, dimensions: int) -> State:
    head = state.memory.head
    head["vector_bytes"] = 4 * dimensions
    head["cost"] += head["size"] * head["vector_bytes"]
    forget(state.pinned, NO_SLOTS)  # Every slot is about to grow, so make way first.
    source = pack(state)
    source.head["dimensions"] = dimensions
    source = source._replace(
        points=np.zeros(len(source.examples) * dimensions, np.float32),
        centre=np.zeros(dimensions, np.float32),
        scale=np.ones(dimensions, np.float32),
        factor=np.eye(min(dimensions, vectors.MOST_AXES)).ravel(),
        sums=np.zeros(len(source.labels) * dimensions),
    )
    return unpack(source, state.rules)


def relabelled(state: State, meaning: Ints) -> State:
    """Spends the state. What each label learnt now teaches `meaning[label]`, or nothing if that is MISSING."""
    state.spent, labels, kept = True, state.labels, meaning != MISSING
    for totals in (labels["count"], labels["vectors"], state.space.sums):
        before, totals[:] = totals[kept], 0
        np.add.at(totals, meaning[kept], before)
    vectors.derive(pin(state.space), 0, labels)
    examples = state.memory.examples[: state.memory.head["slots"]]
    examples["teaches"] = np.append(meaning, MISSING)[examples["teaches"]]
    examples["pushes"][~kept[examples["rivals"]]] = 0
    examples["rivals"] = np.maximum(meaning[examples["rivals"]], 0)
    everything = np.ones(state.vocabulary.head["size"], np.bool_)
    return state._replace(counts=sifted(state.counts, everything, meaning, labels))


def _widen_reader(state: State, items: Items) -> State:
    return state._replace(reader=new_reader(2 * int(np.diff(items.texts.offsets).max())))


def _make_room(state: State) -> State:
    terms, tiles, text = state.scratch.needs.item()
    vocabulary, memory, size = state.vocabulary, state.memory, int(state.vocabulary.head["size"])
    if size + terms > min(len(vocabulary.slots) // 2, len(vocabulary.keys)):
        extra = terms + min(3 * size + 8192, max(state.rules["max_features"] - size, 0))
        vocabulary = new_vocabulary(vocabulary.keys[:size], extra)
    counts, index = reserve(state.counts, size, terms, tiles), state.inverted
    if len(index.chains) < len(counts.features):
        index = index._replace(chains=extended(index.chains, len(counts.features), size))
    state = state._replace(vocabulary=vocabulary, counts=counts, inverted=index)
    if terms > len(state.scratch.recalled):
        state = state._replace(scratch=new_scratch(len(state.labels), state.rules, 2 * terms))
    if (
        memory.head["slots"] == len(memory.examples)
        or memory.head["postings"] + terms > len(memory.postings)
        or memory.head["bytes"] + text > len(memory.data)
    ):
        slots = present_slots(memory)
        state = with_memory(state, *packed(memory, slots), state.space.points[slots], (terms, text))
    return state


def _pruned(state: State) -> State:
    """Keeps the most frequent features, the newer among equals. Remembered examples lose the others too."""
    size, most, memory = state.vocabulary.head["size"], state.rules["max_features"], state.memory
    features, worth = state.counts.features[:size], np.ones(size, np.uint16)
    worth[packed(memory, present_slots(memory))[1]["feature"]] = _IN_MEMORY
    worth *= np.minimum(features["total"], 0xFFFF // _IN_MEMORY).astype(np.uint16)
    order = np.argsort(worth, kind="stable")[::-1][: min(int(_KEPT * most), np.count_nonzero(worth))]
    keep = np.zeros(size, np.bool_)
    keep[order[np.cumsum(features["size"][order]) <= _KEPT * learn_loop.TILES_PER_FEATURE * most]] = True
    renumber(pin(memory), np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, MISSING))
    retain(state.vocabulary, keep)
    counts = sifted(state.counts, keep, np.arange(len(state.labels), dtype=np.int32), state.labels)
    return state._replace(counts=counts, inverted=new_index(keep.sum(), len(counts.features), memory))


def _refit(state: State) -> None:
    seen = state.head["vectors_seen"]
    state.head["next_refit"] = seen + min(seen // 6, _REFITS_APART)
    vectors.refit(state.space, state.memory.examples, present_slots(state.memory), state.labels)
    vectors.derive(pin(state.space), int(state.memory.head["slots"]), state.labels)
