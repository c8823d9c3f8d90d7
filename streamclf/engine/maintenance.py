"""The chores that change the size or the layout of the state. Each may use up the state that it is given."""

from typing import Any

import numpy as np

from streamclf.compiled import LANES, MISSING, Flags, Ints, Records, extended, pin, require, resized
from streamclf.engine.labels import set_meaning
from streamclf.engine.learn_loop import TILES_PER_FEATURE
from streamclf.engine.state import State, new_scratch, pack, relinked, unpack
from streamclf.engine.updates import forget
from streamclf.engine.vector_scoring import VECTOR_ENTRIES
from streamclf.memory.compaction import close_gaps
from streamclf.memory.eviction import FIRST_LABEL
from streamclf.memory.examples import Memory, in_use, mark_features, present_slots, renumber
from streamclf.memory.inverted_index import new_index
from streamclf.scorers import vectors
from streamclf.scorers.counts import reserve, retained, with_labels_moved
from streamclf.text.vocabulary import Vocabulary, retain, with_more_keys, with_room_for_words

NO_SLOTS = np.zeros(0, np.int32)
KEPT = 0.7  # Of the limits, by a pruning.
_IN_MEMORY = 4  # How many times as much a feature is worth while a remembered example has it.
_REFITS_APART = 4096  # Vectors at most, unless the memory is so large that a refit takes longer.
_MANY_ROWS = 500  # A model that gets so many is likely to get far more, so it has room for these at once:
_MORE_ROWS, _MANY_FEATURES = 16, 170_000  # times as many rows, and this many features.
_LARGE_VOCABULARY = 20_000  # Features. One of this size is likely to grow much further.


def with_column(state: State) -> State:
    """The state with one more column, which has no meaning yet."""
    count = len(state.labels) + 1
    space = state.space.with_labels(count)
    memory = state.memory._replace(queues=resized(state.memory.queues, FIRST_LABEL + count))
    scratch = new_scratch(count, state.rules, len(state.scratch.recalled))
    labels, thresholds = resized(state.labels, count), resized(state.thresholds, count)
    grown = state._replace(labels=labels, thresholds=thresholds, memory=memory, space=space, scratch=scratch)
    grown.labels["meaning"][-1] = grown.labels["former"][-1] = MISSING
    grown.pinned = pin(grown, like=state.pinned)
    return grown


def clear_column(state: State, column: int) -> None:
    """Readies a column that no example teaches for a new class. Steps away from the old one must not count."""
    tiles, examples = state.counts.tiles[: state.counts.head["end"]], in_use(state.memory)
    tiles["weights"][tiles["group"] == column // LANES, column % LANES] = 0
    examples["pushes"][examples["rivals"] == column] = 0
    for field in ("column", "answer"):
        examples[field][examples[field] == column] = MISSING
    state.trials["alarms"][0] -= state.labels["alarmed"][column]
    state.labels[column : column + 1].view(np.uint8).fill(0)
    state.labels["meaning"][column] = state.labels["former"][column] = MISSING
    state.space.sums[column] = state.space.whitened[column] = state.space.names[column] = 0


def with_dimensions(state: State, dimensions: int, views: int) -> State:
    require(*VECTOR_ENTRIES)
    head, width = state.memory.head, views * dimensions
    head["vector_bytes"] = 4 * width
    head["cost"] += head["size"] * head["vector_bytes"]
    forget(state.pinned, NO_SLOTS)  # Every slot is about to grow, so make way first.
    source = pack(state)
    source.head["dimensions"], source.head["inner_views"] = dimensions, views - 1
    source = source._replace(
        points=np.zeros(len(source.examples) * width, np.float32),
        centre=np.zeros(width, np.float32),
        scale=np.ones(width, np.float32),
        factor=np.tile(np.eye(min(dimensions, vectors.MOST_AXES)).ravel(), views),
        sums=np.zeros(len(source.labels) * width),
    )
    return unpack(source, state.rules)


def with_classes_moved(state: State, target: Ints) -> State:
    """What each class has learnt is added to the class `target[column]`, or dropped if that is MISSING."""
    labels, kept, examples = state.labels, target != MISSING, in_use(state.memory)
    for totals in (labels["taught"], labels["vectors"], state.space.sums):
        before, totals[:] = totals[kept], 0
        np.add.at(totals, target[kept], before)
    set_meaning(labels, labels["meaning"])
    vectors.whiten_labels(pin(state.space), labels)
    for field in ("column", "teaches", "answer"):
        examples[field] = np.append(target, MISSING)[examples[field]]
    examples["pushes"][~kept[examples["rivals"]]] = 0
    examples["rivals"] = np.maximum(target[examples["rivals"]], 0)
    return state._replace(counts=with_labels_moved(state.counts, int(state.vocabulary.head["size"]), target, labels))


def compacted(state: State, needed: tuple[int, int] = (0, 0), rows: int = 0) -> State:
    """The state without the examples that have left, and with its queues linked anew."""
    close_gaps(pin(state.memory), state.space.points)
    return relinked(state, needed, rows)


def with_room_to_teach(state: State) -> State:
    """Meets `scratch.needs` in the counts. No example changes its slot."""
    terms, tiles, _ = state.scratch.needs.item()
    size, index = int(state.vocabulary.head["size"]), state.inverted
    counts = reserve(state.counts, size, terms, tiles)
    if len(index.chains) < len(counts.features):
        index = index._replace(chains=extended(index.chains, len(counts.features), size))
    if terms > len(state.scratch.recalled):
        state = state._replace(scratch=new_scratch(len(state.labels), state.rules, 2 * terms))
    return state._replace(counts=counts, inverted=index)


def with_room_for_terms(vocabulary: Vocabulary, terms: int, max_features: int, words: int = 0) -> Vocabulary:
    size = int(vocabulary.head["size"])
    if size + terms > vocabulary.head["room"]:
        growth = size if size > _LARGE_VOCABULARY else size // 4 + 1024
        vocabulary = with_more_keys(vocabulary, terms + min(growth, max(max_features - size, 0)))
    return with_room_for_words(vocabulary, words)


def with_room_to_learn(state: State, rows_to_come: int, bytes_to_come: int) -> State:
    """Meets `scratch.needs` in the vocabulary, the counts and the memory.

    A small model grows in small steps, unless so many rows are to come that it will not stay small.
    """
    (terms, _, text), before = state.scratch.needs.item(), state.pinned
    memory, most, size = state.memory, state.rules["max_features"], int(state.vocabulary.head["size"])
    rows, features, is_small = 0, 0, len(memory.examples) < min(_MORE_ROWS * _MANY_ROWS, state.rules["capacity"])
    if is_small and memory.head["size"] < _MANY_ROWS <= memory.head["size"] + rows_to_come:
        rows = min(_MORE_ROWS * int(memory.head["size"] + rows_to_come), int(state.rules["capacity"]))
        features = max(min(_MANY_FEATURES, most) - size, 0)
    vocabulary = with_room_for_terms(state.vocabulary, max(terms, features), most, features // 16)
    counts = reserve(state.counts, size, features, features)
    state = with_room_to_teach(state._replace(vocabulary=vocabulary, counts=counts))
    if (
        rows
        or memory.head["slots"] == len(memory.examples)
        or memory.head["postings"] + terms > len(memory.postings)
        or memory.head["bytes"] + text > len(memory.data)
    ):
        # Each byte of text gives about a posting, and takes over a tenth of the budget with it.
        expected = min(rows * bytes_to_come // rows_to_come, int(state.rules["memory_bytes"]) // 10) // 2
        state = compacted(state, (terms + expected, text + 1 + expected), rows)
    state.pinned = pin(state, like=before)
    return state


def most_frequent(features: Records, memory: Memory, most: float, mean_size: int, dormant: Any = False) -> Flags:
    """Flags at `most` so many features, the newer among equals, and fewer if they are larger than `mean_size`.

    One that only untaught examples have, or that is flagged as `dormant`, is worth least, but may yet be taught.
    """
    in_memory, keep = np.zeros((2, len(features)), np.bool_)
    mark_features(pin(memory), in_memory)
    worth = np.minimum(features["total"], 0xFFFF // (2 * _IN_MEMORY)) * np.where(in_memory, 2 * _IN_MEMORY, 2)
    worth = np.maximum(worth, in_memory | dormant).astype(np.uint16)
    order = np.argsort(worth, kind="stable")[::-1][: min(int(most), np.count_nonzero(worth))]
    keep[order[np.cumsum(features["size"][order]) <= mean_size * most]] = True
    return keep


def pruned(state: State, share: float = KEPT) -> State:
    """Keeps the most frequent features, the newer among equals, up to a `share` of the limits.

    Remembered examples lose the other features too.
    """
    memory, most = state.memory, share * state.rules["max_features"]
    keep = most_frequent(state.counts.features[: state.vocabulary.head["size"]], memory, most, TILES_PER_FEATURE)
    renumber(pin(memory), np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, MISSING))
    retain(state.vocabulary, keep)
    counts = retained(state.counts, keep, state.labels)
    state.head["pruned_size"] = keep.sum()
    return state._replace(counts=counts, inverted=new_index(keep.sum(), len(counts.features), memory))


def without_traces(state: State) -> State:
    """Drops what could be tested against a guess at a forgotten item: its words' hashes, and its part in the space."""
    state = pruned(state, share=1.0)
    space, has_vectors = state.space, state.labels["vectors"] > 0
    if len(space.centre):
        space.sums[~has_vectors] = space.vector_index.pivots[:] = 0
        if not has_vectors.any():
            space.centre[:], space.scale[:], space.factor[:] = 0, 1, np.eye(space.factor.shape[1])
        refit(state)
    return state


def refit(state: State) -> None:
    seen = state.head["vectors_seen"]
    state.head["next_refit"] = seen + min(seen // 4, max(state.memory.head["size"] // 4, _REFITS_APART))
    vectors.refit(state.space, state.memory.examples, present_slots(state.memory))
    vectors.derive(state.space, state.memory, state.labels)
