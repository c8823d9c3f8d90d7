"""The inverted index over the memory, and the search for a text's nearest examples.

Each posting links to the one before it of the same feature. The links are made when a search first needs them, so
a model that is never asked for neighbours never pays for them.
"""

from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import (
    MISSING,
    Ints,
    Record,
    Records,
    extended,
    kernel,
    optional,
    prefetch,
    record,
    signed,
    unsigned,
)
from streamclf.core.memory.examples import Memory, postings_of
from streamclf.core.memory.knn import offer

_CHAIN = np.dtype([("length", "u4"), ("newest", "u4")])  # Its length counts only examples that are present.
_LINK = np.dtype([("slot", "u4"), ("older", "u4")])
_CANDIDATE = np.dtype([("present", "i8"), ("product", "f8")])
_WALK = np.dtype([("at", "u4"), ("left", "u4"), ("weight", "f8")])
_HEADER = np.dtype([("slots", "i8")])
_WALKS = 64


class Index(NamedTuple):
    """It covers the first `header.slots` slots of the memory."""

    header: Record
    chains: Records  # By feature.
    links: Records  # By posting.
    candidates: Records  # By slot. Products are zero between searches.
    walks: Records
    touched: Ints


def new_index(features: int, room: int, memory: Memory) -> Index:
    """For a vocabulary of `features`, which may grow to `room`."""
    slots, chains = len(memory.examples), extended(np.zeros(0, _CHAIN), room)
    chains[:features].view(np.uint8).fill(0)
    return Index(
        record(_HEADER),
        chains,
        np.empty(len(memory.postings), _LINK),
        np.empty(slots, _CANDIDATE),
        np.zeros(_WALKS, _WALK),
        np.empty(slots + 1, np.int32),
    )


@kernel
def _catch_up(index: Index, memory: Memory) -> None:
    for slot in range(index.header.slots, memory.header.slots):
        example = memory.examples[slot]
        index.candidates[slot].present, index.candidates[slot].product = example.present, 0.0
        for at in range(example.first_posting, example.first_posting + example.postings * example.present):
            chain, link = index.chains[memory.postings[at].feature], index.links[at]
            link.slot, link.older = slot, chain.newest
            chain.newest = at
            chain.length += 1
    index.header.slots = memory.header.slots


@kernel
def unindex(index: Index, memory: Memory, slot: int) -> None:
    if slot < index.header.slots:
        index.candidates[slot].present = 0
        for posting in postings_of(memory, memory.examples[slot]):
            index.chains[posting.feature].length -= 1


@kernel
def _walk(index: Index, memory: Memory, count: int, touched: int) -> int:
    """Follows the first `count` walks to their ends, a step of each in turn, so that their cache misses overlap."""
    walks = index.walks
    while count:
        going = 0
        for number in range(count):
            at, left, weight = walks[number].at, walks[number].left, walks[number].weight
            while not index.candidates[index.links[at].slot].present:  # Gaps must not reorder the sums.
                at = index.links[at].older
            link = index.links[at]
            candidate = index.candidates[link.slot]
            product = weight * memory.postings[at].weight
            index.touched[unsigned(touched)] = link.slot
            touched += (candidate.product == 0) & (product > 0)
            candidate.product += product
            walk = walks[unsigned(going)]
            walk.at, walk.left, walk.weight = link.older, left - 1, weight
            going += walk.left > 0
            prefetch(index.links, signed(link.older))
            prefetch(memory.postings, signed(link.older))
        count = going
    return touched


@kernel
def _accumulate(index: Index, memory: Memory, terms: Records, budget: int) -> int:
    """Adds up dot products, rarest features first, until `budget` postings are spent. Returns the slots touched."""
    touched = count = low = signed(0)
    while budget > 0 and low < memory.header.size:
        high = 3 * low + 2
        for term in terms:
            if budget and low < index.chains[term.feature].length <= high:
                chain, walk = index.chains[term.feature], index.walks[count]
                walk.at, walk.left, walk.weight = chain.newest, min(chain.length, budget), term.weight
                budget -= walk.left
                count += 1
                if count == _WALKS:
                    touched, count = _walk(index, memory, count, touched), signed(0)
        low = high
    return _walk(index, memory, count, touched)


@optional
def nearest_texts(index: Index, memory: Memory, terms: Records, norm: float, budget: int, nearest: Records) -> int:
    """Fills `nearest` by the cosine, and returns how many were found."""
    _catch_up(index, memory)
    found = signed(0)
    for slot in index.touched[: _accumulate(index, memory, terms, budget)]:
        example, candidate = memory.examples[slot], index.candidates[slot]
        if example.teaches != MISSING:
            found = offer(nearest, found, candidate.product / (example.norm * norm), slot, example.teaches)
        candidate.product = 0.0
    return found
