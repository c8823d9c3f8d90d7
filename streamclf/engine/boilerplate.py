"""Keeping a model's boilerplate up to date, and reading again the examples that were learnt before it was known.

Until then a passage's words were taught with whatever labels its texts had. Afterwards its one feature has those.
"""

from collections.abc import Iterator

import numpy as np

from streamclf.core.compiled import Ints, Records, entry, inlined, read_only, signed
from streamclf.core.memory.examples import data_bytes, in_use, postings_of, present_slots, shorten, text_of
from streamclf.core.memory.inverted_index import new_index
from streamclf.core.text.passages import SAMPLE, with_shared_passages, without_unshared
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.core.text.terms import MOST_GUESSES
from streamclf.core.text.tokens import BOILERPLATE
from streamclf.core.text.vocabulary import Vocabulary
from streamclf.engine import maintenance
from streamclf.engine.core import Engine
from streamclf.engine.head import AnyState
from streamclf.engine.loops.items import thread_reader
from streamclf.engine.loops.learning import admit_terms, has_room_for_terms
from streamclf.engine.loops.predicting import find_terms
from streamclf.engine.loops.updates import apply, set_postings, take_back


def search(state: AnyState) -> Vocabulary:
    """The vocabulary with the passages that the latest examples share, or else the state's own."""
    latest = in_use(state.memory)[-SAMPLE:]
    latest = latest[latest["present"] & (latest["serial"] >= state.header["serial"] - SAMPLE)]
    return with_shared_passages(state.vocabulary, thread_reader()[1], list(dict.fromkeys(_texts(state, latest))))


def erase(state: AnyState, slots: Ints) -> AnyState:
    """The state without the shingles that only these examples, or forgotten ones, had. It must be pruned next."""
    others = np.setdiff1d(present_slots(state.memory), slots)[::-1]
    erased, kept = (_texts(state, state.memory.examples[each]) for each in (slots, others))
    return state._replace(vocabulary=without_unshared(state.vocabulary, thread_reader()[1], erased, kept))


def _texts(state: AnyState, examples: Records) -> Iterator[bytes]:
    data, ends = state.memory.data.data, examples["first_byte"] + data_bytes(examples)
    for end, size in zip(ends.tolist(), examples["text_bytes"].tolist(), strict=True):
        yield bytes(data[end - size : end])


def adopt(engine: Engine, vocabulary: Vocabulary) -> None:
    """Takes over what a `search` gave. No example changes its slot."""
    engine.state = engine.state._replace(vocabulary=vocabulary)
    left = int(engine.state.memory.header["slots"])
    while left := _read_again(engine.state.pinned, thread_reader()[1], left):
        state = engine.state
        terms, most = int(state.scratch.needs["terms"]), state.rules["max_features"]
        vocabulary = maintenance.with_room_for_terms(state.vocabulary, terms, most, 0)
        engine.state = maintenance.with_room_to_teach(state._replace(vocabulary=vocabulary))
    state = engine.state
    index = new_index(state.vocabulary.header["size"], len(state.head.counts.features), state.memory)
    engine.state = state._replace(inverted=index)


@inlined
def _lacks_passage(state: AnyState, postings: Records, terms: Records) -> bool:
    passages = had = 0
    for term in terms:
        passages += term.flags & BOILERPLATE != 0
        for posting in postings[: len(postings) * (term.flags & BOILERPLATE != 0)]:
            had += state.vocabulary.keys[posting.feature] == term.key
    return had < passages


@entry
def _read_again(state: AnyState, reader: Reader, left: int) -> int:
    """Goes back through the first `left` slots, until a whole sample has needed no change.

    An example keeps the linear steps that it took. Returns how many slots are left, if it has run out of room.
    """
    memory, unchanged = state.memory, 0
    for slot in range(left - 1, -1, -1):
        example = memory.examples[slot]
        if not example.present:
            continue
        text, is_taught = read_only(text_of(memory, example)), example.teaches >= 0
        terms = reader.terms[: read(reader, state.vocabulary.boilerplate, text, state.rules.stems)]
        unchanged = 0 if _lacks_passage(state, postings_of(memory, example), terms) else unchanged + 1
        if unchanged == SAMPLE:
            break
        if unchanged:
            continue
        if not has_room_for_terms(state, len(terms) + MOST_GUESSES, signed(0)):
            return slot + 1
        take_back(state, slot)
        size, found = find_terms(state, reader, text, terms)
        size = min(size, signed(example.postings))  # It has no room for more, and seldom a need.
        terms, found = reader.sorted[:size], min(found, size)
        norm = state.head.score(state, terms, found, state.space.centre[:0], False).norm
        admit_terms(state, reader, text, terms, found)
        shorten(memory, example, size)
        set_postings(state, example, terms, norm)
        if is_taught:
            apply(state, slot, 1, True)
    return 0
