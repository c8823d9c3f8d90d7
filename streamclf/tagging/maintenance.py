"""The chores that change the size or the layout of a tagger's state. Each may use up the state that it is given."""

import numpy as np

from streamclf.compiled import MISSING, Flags, Ints, extended, pin, resized
from streamclf.engine.maintenance import most_frequent, with_room_for_terms
from streamclf.memory.compaction import close_gaps
from streamclf.memory.eviction import FIRST_LABEL
from streamclf.memory.examples import in_use, new_memory, packed, present_slots, renumber
from streamclf.memory.inverted_index import new_index
from streamclf.tagging.cells import PackedCells, kept_features, new_cells, packed_cells, padded_cells, reserve
from streamclf.tagging.learn_loop import CELLS_PER_FEATURE
from streamclf.tagging.state import UNTAGGED, TagState, new_scratch, packed_tags, with_memory
from streamclf.text.vocabulary import retain


def with_columns(state: TagState, count: int) -> TagState:
    memory = state.memory._replace(queues=resized(state.memory.queues, FIRST_LABEL + count))
    scratch = new_scratch(count, len(state.scratch.recalled))
    return state._replace(labels=resized(state.labels, count), memory=memory, scratch=scratch)


def with_cells(state: TagState, source: PackedCells) -> TagState:
    return state._replace(cells=new_cells(padded_cells(source, int(state.vocabulary.head["size"]))))


def with_room_to_teach(state: TagState) -> TagState:
    """Meets the needs in `scratch.head` in the cells. No example changes its slot."""
    terms, rows = state.scratch.head[["terms", "rows"]].item()
    size, index = int(state.vocabulary.head["size"]), state.inverted
    # Each pause costs as much as ten short texts, so the cells grow when the vocabulary does.
    features = max(terms, int(state.vocabulary.head["room"]) - size)
    cells = reserve(state.cells, size, features, rows + 2 * features)
    if len(index.chains) < len(cells.features):
        index = index._replace(chains=extended(index.chains, len(cells.features), size))
    if terms > len(state.scratch.recalled):
        state = state._replace(scratch=new_scratch(len(state.labels), 2 * terms))
    return state._replace(cells=cells, inverted=index)


def with_room_to_learn(state: TagState) -> TagState:
    """Meets the needs in `scratch.head` in the vocabulary, the cells and the memory."""
    terms, text, tags = state.scratch.head[["terms", "bytes", "tags"]].item()
    memory, vocabulary = state.memory, with_room_for_terms(state.vocabulary, terms, state.rules["max_features"])
    state = with_room_to_teach(state._replace(vocabulary=vocabulary))
    if (
        memory.head["slots"] == len(memory.examples)
        or memory.head["postings"] + terms > len(memory.postings)
        or memory.head["bytes"] + text > len(memory.data)
        or state.tags.bounds[memory.head["slots"]] + tags > len(state.tags.rows)
    ):
        kept = packed_tags(state.tags, present_slots(memory))
        close_gaps(pin(memory), np.zeros((len(memory.examples), 0), np.float32))
        state = with_memory(state, memory, *kept, (terms, text, tags))
    return state


def features_to_keep(state: TagState, former: PackedCells, share: float) -> Flags:
    """The most frequent features, the newer among equals, up to a `share` of the limits."""
    size, most = int(state.vocabulary.head["size"]), share * state.rules["max_features"]
    dormant = resized(former.features["total"], size) > 0
    return most_frequent(state.cells.features[:size], state.memory, most, CELLS_PER_FEATURE, dormant)


def pruned(state: TagState, keep: Flags) -> TagState:
    """Remembered examples lose the other features too."""
    cells = new_cells(kept_features(packed_cells(state.cells, len(keep)), keep))
    renumber(pin(state.memory), np.where(keep, np.cumsum(keep, dtype=np.int32) - 1, MISSING))
    retain(state.vocabulary, keep)
    state.head["pruned_size"] = size = len(cells.features)
    return state._replace(cells=cells, inverted=new_index(size, size, state.memory))


def with_tags_moved(state: TagState, target: Ints) -> TagState:
    """Each label of the remembered examples, which must be untaught, becomes `target[label]` or is dropped.

    It also counts the labels that were given anew, on top of those of the evicted examples.
    """
    slots, columns, given = present_slots(state.memory), len(target), state.labels["given"]
    (examples, postings, data), (tags, counts) = packed(state.memory, slots), packed_tags(state.tags, slots)
    given[:] = moved_totals(given - np.bincount(tags["label"], minlength=columns), target)

    owners, labels = np.repeat(np.arange(len(slots)), counts), target[tags["label"]]
    is_bare = np.bincount(owners, labels != MISSING)[owners] == 0
    labels[is_bare] = UNTAGGED
    kept = np.sort(np.unique(np.where(labels == MISSING, -1, owners * columns + labels), return_index=True)[1])
    kept = kept[labels[kept] != MISSING]
    tags, counts = tags[kept], np.bincount(owners[kept], minlength=len(slots)).astype(np.int32)
    tags["label"] = labels[kept]
    given += np.bincount(tags["label"], minlength=columns)

    own = target[examples["label"]]
    examples["label"] = np.where(own == MISSING, tags["label"][np.cumsum(counts) - counts], own)
    examples["queue"] = np.where(examples["queue"] < FIRST_LABEL, examples["queue"], FIRST_LABEL + examples["label"])
    examples["answer"] = np.append(target, MISSING)[examples["answer"]]
    return with_memory(state, new_memory(examples, postings, data), tags, counts, (0, 0, 0))


def moved_totals(totals: Ints, target: Ints) -> Ints:
    return np.bincount(target + 1, totals, len(target) + 1)[1:].astype(totals.dtype)


def clear_column(state: TagState, column: int) -> None:
    """Readies a column that no example has for a new label. Steps away from the old one must not count."""
    examples = in_use(state.memory)
    examples["pushes"][examples["rivals"] == column] = 0
    examples["answer"][examples["answer"] == column] = MISSING
    state.labels[column : column + 1].view(np.uint8).fill(0)
