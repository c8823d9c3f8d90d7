"""The chores that change the size or the layout of the state. Each may use up the state that it is given."""

import numpy as np

from streamclf.core.compiled import MISSING, Flags, Ints, Records, extended, pin, resized
from streamclf.core.memory.compaction import close_gaps
from streamclf.core.memory.eviction import FIRST_LABEL
from streamclf.core.memory.examples import FAIR, OUTRANKED, SELECTED, in_use, mark_features, present_slots, renumber
from streamclf.core.memory.inverted_index import new_index
from streamclf.core.scorers import vectors
from streamclf.core.text.vocabulary import Vocabulary, retained, with_more_keys, with_room_for_words
from streamclf.engine.head import AnyState
from streamclf.engine.labels import set_meaning
from streamclf.engine.loops.updates import forget
from streamclf.engine.packing import pack, relinked, unpack
from streamclf.engine.state import new_scratch

NO_SLOTS = np.zeros(0, np.int32)
_KEPT = 0.7  # Of the limits, by a pruning.
_IN_MEMORY = 4  # How many times as much a feature is worth while a remembered example has it.
_REFITS_APART = 4096  # Vectors at most, unless the memory is so large that a refit takes longer.
_MANY_ROWS = 500  # A model that gets so many is likely to get far more, so it has room for these at once:
_MORE_ROWS, _MANY_FEATURES = 16, 170_000  # times as many rows, and this many features.
_LARGE_VOCABULARY = 20_000  # Features. One of this size is likely to grow much further.


def with_columns(state: AnyState, count: int) -> AnyState:
    """The new columns have no meaning yet."""
    labels = resized(state.labels, count)
    labels["meaning"][len(state.labels) :] = labels["former"][len(state.labels) :] = MISSING
    return state._replace(
        labels=labels,
        thresholds=resized(state.thresholds, count),
        memory=state.memory._replace(queues=resized(state.memory.queues, FIRST_LABEL + count)),
        space=state.space.with_labels(count),
        head=state.head.with_scratch(count, state.rules),
    )


def clear_column(state: AnyState, column: int) -> None:
    """Readies a column that no example teaches for a new class. Steps away from the old one must not count."""
    examples = in_use(state.memory)
    state.head.clear_column(state, column)
    examples["pushes"][examples["rivals"] == column] = 0
    examples["answer"][examples["answer"] == column] = MISSING
    state.labels[column : column + 1].view(np.uint8).fill(0)
    state.labels["meaning"][column] = state.labels["former"][column] = MISSING
    state.space.sums[column] = state.space.whitened[column] = state.space.names[column] = 0


def with_dimensions(state: AnyState, dimensions: int, views: int) -> AnyState:
    header, width = state.memory.header, views * dimensions
    header["vector_bytes"] = 4 * width
    header["cost"] += header["size"] * header["vector_bytes"]
    forget(state.pinned, NO_SLOTS)  # Every slot is about to grow, so make way first.
    arrays = pack(state)
    arrays["header"]["dimensions"], arrays["header"]["inner_views"] = dimensions, views - 1
    arrays.update(
        points=np.zeros(len(arrays["examples"]) * width, np.float32),
        centre=np.zeros(width, np.float32),
        scale=np.ones(width, np.float32),
        factor=np.tile(np.eye(min(dimensions, vectors.MOST_AXES)).ravel(), views),
        sums=np.zeros(len(state.labels) * width),
    )
    return unpack(type(state.head), arrays, state.rules)


def with_classes_moved(state: AnyState, target: Ints) -> AnyState:
    """What each class has learnt is added to the class `target[column]`, or dropped if that is MISSING."""
    labels, kept, examples = state.labels, target != MISSING, in_use(state.memory)
    head = state.head.with_classes_moved(state, target)
    for totals in (labels["taught"], labels["vectors"], labels["recent"], state.space.sums):
        move_totals(totals, target)
    set_meaning(labels, labels["meaning"])
    if state.space.dimensions:
        vectors.whiten_labels(pin(state.space), labels["vectors"].copy())
    examples["answer"] = np.append(target, MISSING)[examples["answer"]]
    examples["pushes"][~kept[examples["rivals"]]] = 0
    examples["rivals"] = np.maximum(target[examples["rivals"]], 0)
    return state._replace(head=head)


def move_totals(totals: Records, target: Ints) -> None:
    """Adds each row to the row `target[row]`, or drops it if that is MISSING."""
    before, totals[:] = totals[target != MISSING], 0
    np.add.at(totals, target[target != MISSING], before)


def compacted(state: AnyState, needed: tuple[int, int] = (0, 0), rows: int = 0) -> AnyState:
    """The state without the examples that have left, and with its queues linked anew."""
    head = state.head.compacted(present_slots(state.memory))
    close_gaps(pin(state.memory), state.space.points)
    return relinked(state._replace(head=head), needed, rows)


def with_room_to_teach(state: AnyState) -> AnyState:
    """Meets `scratch.needs` in the head. No example changes its slot."""
    terms, rows = state.scratch.needs[["terms", "rows"]].item()
    head, index = state.head.with_room(state, terms, rows), state.inverted
    if len(index.chains) < len(head.counts.features):
        chains = extended(index.chains, len(head.counts.features), int(state.vocabulary.header["size"]))
        index = index._replace(chains=chains)
    if terms > len(state.scratch.recalled):
        state = state._replace(scratch=new_scratch(state.rules, 2 * terms)._replace(needs=state.scratch.needs))
    return state._replace(head=head, inverted=index)


def with_room_for_terms(vocabulary: Vocabulary, terms: int, max_features: int, words: int) -> Vocabulary:
    size = int(vocabulary.header["size"])
    if size + terms > vocabulary.header["room"]:
        growth = size if size > _LARGE_VOCABULARY else size // 4 + 1024
        vocabulary = with_more_keys(vocabulary, terms + min(growth, max(max_features - size, 0)))
    return with_room_for_words(vocabulary, words)


def with_room_to_learn(state: AnyState, rows_to_come: int, bytes_to_come: int) -> AnyState:
    """Meets `scratch.needs` in the vocabulary, the head and the memory.

    A small model grows in small steps, unless so many rows are to come that it will not stay small.
    """
    terms, text = state.scratch.needs[["terms", "bytes"]].item()
    memory, most, size = state.memory, state.rules["max_features"], int(state.vocabulary.header["size"])
    rows, features, is_small = 0, 0, len(memory.examples) < min(_MORE_ROWS * _MANY_ROWS, state.rules["capacity"])
    if is_small and memory.header["size"] < _MANY_ROWS <= memory.header["size"] + rows_to_come:
        rows = min(_MORE_ROWS * int(memory.header["size"] + rows_to_come), int(state.rules["capacity"]))
        features = max(min(_MANY_FEATURES, most) - size, 0)
        state = state._replace(head=state.head.with_room(state, features, features))
    vocabulary = with_room_for_terms(state.vocabulary, max(terms, features), most, features // 16)
    state = with_room_to_teach(state._replace(vocabulary=vocabulary))
    if (
        rows
        or memory.header["slots"] == len(memory.examples)
        or memory.header["postings"] + terms > len(memory.postings)
        or memory.header["bytes"] + text > len(memory.data)
    ):
        # Each byte of text gives about a posting, and takes over a tenth of the budget with it.
        expected = min(rows * bytes_to_come // rows_to_come, int(state.rules["memory_bytes"]) // 10) // 2
        state = compacted(state, (terms + expected, text + 1 + expected), rows)
    return state


def reinstate_outranked(state: AnyState) -> None:
    """An example may teach again once no person's later label for its item is left, unless that may be evicted."""
    examples, slots = state.memory.examples, present_slots(state.memory)
    outranked = slots[(examples["bias"][slots] == OUTRANKED) & (examples["serial"][slots] >= state.header["evicted"])]
    rivals = slots[np.isin(examples["key"][slots], examples["key"][outranked]) & (examples["is_machine"][slots] == 0)]
    latest = dict(zip(examples["key"][rivals].tolist(), rivals.tolist(), strict=True))
    for slot in outranked.tolist():
        if latest.get(int(examples["key"][slot]), MISSING) <= slot:
            # Whether a person's sample was a fair one is no longer known.
            examples["bias"][slot] = FAIR if examples["is_machine"][slot] else SELECTED


def _most_frequent(state: AnyState, most: float) -> Flags:
    """Flags at `most` so many features, the newer among equals, and fewer if they take many rows of the counts.

    One that only untaught examples have, or that is dormant, is worth least, but may yet be taught.
    """
    features = state.head.counts.features[: state.vocabulary.header["size"]]
    in_memory, keep = np.zeros((2, len(features)), np.bool_)
    mark_features(pin(state.memory), in_memory)
    worth = np.minimum(features["total"], 0xFFFF // (2 * _IN_MEMORY)) * np.where(in_memory, 2 * _IN_MEMORY, 2)
    worth = np.maximum(worth, in_memory | state.head.dormant_features(len(features))).astype(np.uint16)
    order = np.argsort(worth, kind="stable")[::-1][: min(int(most), np.count_nonzero(worth))]
    keep[order[np.cumsum(features["size"][order]) <= state.head.ROWS_A_FEATURE * most]] = True
    return keep


def pruned(state: AnyState, share: float = _KEPT) -> AnyState:
    """Keeps the most frequent features, up to a `share` of the limits. Remembered examples lose the others too."""
    keep = _most_frequent(state, share * state.rules["max_features"])
    renumber(pin(state.memory), np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, MISSING))
    state = state._replace(vocabulary=retained(state.vocabulary, keep))
    head = state.head.with_features(keep, state.labels)
    state.header["pruned_size"] = keep.sum()
    return state._replace(head=head, inverted=new_index(keep.sum(), len(head.counts.features), state.memory))


def without_traces(state: AnyState) -> AnyState:
    """Drops what could be tested against a guess at a forgotten item: its words' hashes, and its part in the space."""
    state = pruned(state, share=1.0)
    space, has_vectors = state.space, state.labels["vectors"] > 0
    if len(space.centre):
        space.sums[~has_vectors] = space.vector_index.pivots[:] = 0
        if not has_vectors.any():
            space.centre[:], space.scale[:], space.factor[:] = 0, 1, np.eye(space.factor.shape[1])
        refit(state)
    return state


def taught_points(state: AnyState) -> vectors.Lessons:
    examples = in_use(state.memory)
    slots = present_slots(state.memory, (examples["has_vector"] > 0) & (examples["teaches"] != MISSING))
    rows, places, owners = state.head.tags(state, slots)
    return vectors.Lessons(slots[owners], rows["column"][places].astype(np.int32))


def refit(state: AnyState) -> None:
    seen = state.header["vectors_seen"]
    state.header["next_refit"] = seen + min(seen // 4, max(state.memory.header["size"] // 4, _REFITS_APART))
    vectors.refit(state.space, taught_points(state))
    vectors.derive(state.space, state.memory, state.labels)
