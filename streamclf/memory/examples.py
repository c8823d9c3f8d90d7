"""The bounded memory of examples, with its index of ids.

Examples are appended, oldest first, and one that leaves is only marked until `packed` drops it.
Which slot holds an example shows in no result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.compiled import (
    MISSING,
    Bytes,
    Ints,
    Record,
    Records,
    entry,
    extended,
    inlined,
    kernel,
    macro,
    recast,
    record,
    signed,
)
from streamclf.text.tokens import extend
from streamclf.text.vocabulary import place_of

RIVALS = 3

STORED_EXAMPLE = np.dtype(
    [
        ("serial", "<i8"),
        ("rank", "<i4"),  # Its place in the roster.
        ("postings", "<u4"),
        ("id_bytes", "<u4"),
        ("text_bytes", "<u4"),
        ("norm", "<f8"),  # Of its postings' weights.
        ("label", "<i2"),  # As given.
        ("teaches", "<i2"),  # The same label, or after drift another or MISSING.
        ("is_sample", "u1"),
        ("has_vector", "u1"),
        ("pull", "<f4"),  # The linear step that it took towards its label,
        ("rivals", "<i2", (RIVALS,)),  # and away from these.
        ("pushes", "<f4", (RIVALS,)),
    ]
)
_LINKS = [("first_posting", "i8"), ("first_byte", "i8"), ("next_of_label", "i4"), ("next_in_bucket", "i4")]
EXAMPLE = np.dtype([*STORED_EXAMPLE.descr, *_LINKS, ("present", "?")])
POSTING = np.dtype([("feature", "<u4"), ("weight", "<f4"), ("pushed", "u1")])  # A bit for each rival it lowered.
_HEAD = np.dtype(
    [(name, "i8") for name in ("slots", "postings", "bytes", "size", "cost", "longest", "vector_bytes")]
    + [("salt", "u8")]
)
_EXAMPLE_BYTES, _POSTING_BYTES = 128, 16


class Memory(NamedTuple):
    """`head.size` of the first `head.slots` examples are present. They cost `head.cost` bytes."""

    head: Record
    examples: Records
    postings: Records
    data: Bytes  # Each example's id, then its text.
    buckets: Ints  # By the hash of an id, the newest slot.
    roster: Ints  # The slots that are present, to draw from.


def new_memory(examples: Records, postings: Records, data: Bytes, slots: int, room: tuple[int, int]) -> Memory:
    """Holds packed examples, with `room` for more postings and bytes. `link_all` makes it ready."""
    head = record(_HEAD)
    head["slots"] = len(examples)
    return Memory(
        head,
        extended(recast(examples, EXAMPLE), slots),
        extended(postings, len(postings) + room[0]),
        extended(data, len(data) + room[1]),
        np.full(slots, MISSING, np.int32),
        np.zeros(slots, np.int32),
    )


def present_slots(memory: Memory) -> Ints:
    return np.flatnonzero(memory.examples["present"][: memory.head["slots"]]).astype(np.int32)


def packed(memory: Memory, slots: Ints) -> tuple[Records, Records, Bytes]:
    """The examples in `slots`, with their postings and bytes end to end."""
    examples = memory.examples.take(slots)
    text_bytes = examples["id_bytes"] + examples["text_bytes"]
    postings = _gathered(
        memory.postings.view(f"V{POSTING.itemsize}"), examples["first_posting"], examples["postings"]
    ).view(POSTING)
    return recast(examples, STORED_EXAMPLE), postings, _gathered(memory.data, examples["first_byte"], text_bytes)


def _gathered(array: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """Stretches of an array, end to end. Those that touch are copied as one."""
    ends = starts + lengths
    gaps = np.flatnonzero(starts[1:] != ends[:-1])
    bounds = zip([*starts[:1], *starts[gaps + 1]], [*ends[gaps], *ends[-1:]], strict=True)
    return np.concatenate([array[:0], *(array[start:end] for start, end in bounds)])


@macro
def postings_of(memory: Memory, example: Record) -> Records:
    return memory.postings[example.first_posting : example.first_posting + example.postings]


@inlined
def _cost(head: Record, example: Record) -> int:
    cost = _EXAMPLE_BYTES + _POSTING_BYTES * signed(example.postings) + example.id_bytes + example.text_bytes
    return int(cost + head.vector_bytes)


@inlined
def _bucket(memory: Memory, name: Bytes) -> int:
    key = memory.head.salt
    for byte in name:
        key = extend(key, byte)
    return place_of(key, memory.head.salt, len(memory.buckets))


@kernel
def holds(data: Bytes, start: int, length: int, value: Bytes) -> bool:
    same = length == len(value)
    for at in range(length if same else 0):
        same &= data[start + at] == value[at]
    return same


@kernel
def find(memory: Memory, name: Bytes) -> int:
    """The slot of the example with this id, or MISSING."""
    slot = int(memory.buckets[_bucket(memory, name)]) if len(name) else MISSING
    while slot != MISSING:
        example = memory.examples[slot]
        if holds(memory.data, example.first_byte, example.id_bytes, name):
            return slot if example.present else MISSING
        slot = example.next_in_bucket
    return MISSING


@kernel
def _link(memory: Memory, labels: Records, slot: int) -> None:
    """Enters an example, whose postings and bytes lie at the end, in the queues and tables."""
    head, example = memory.head, memory.examples[slot]
    example.first_posting, example.first_byte, example.present = head.postings, head.bytes, True
    if example.id_bytes:
        bucket = _bucket(memory, memory.data[head.bytes : head.bytes + example.id_bytes])
        example.next_in_bucket, memory.buckets[bucket] = memory.buckets[bucket], slot
    label = labels[example.label]
    if label.remembered:
        memory.examples[label.newest].next_of_label = slot
    else:
        label.oldest = slot
    label.newest = slot
    label.remembered += 1
    memory.roster[example.rank] = slot
    head.postings += example.postings
    head.bytes += example.id_bytes + example.text_bytes
    head.size += 1
    head.cost += _cost(head, example)
    head.longest = max(head.longest, example.postings)


@entry
def link_all(memory: Memory, labels: Records) -> None:
    for slot in range(memory.head.slots):
        _link(memory, labels, slot)


@kernel
def remember(memory: Memory, labels: Records, name: Bytes, text: Bytes, terms: int) -> int:
    """Enters the example in the next slot, whose label is already set, with room for the postings of its terms."""
    head = memory.head
    slot = head.slots
    example = memory.examples[slot]
    example.rank, example.postings, example.id_bytes, example.text_bytes = head.size, terms, len(name), len(text)
    data = memory.data[head.bytes :]
    for at in range(len(name)):
        data[at] = name[at]
    data = data[len(name) :]
    for at in range(len(text)):
        data[at] = text[at]
    head.slots += 1
    _link(memory, labels, slot)
    return int(slot)


@kernel
def release(memory: Memory, labels: Records, slot: int) -> None:
    head, example = memory.head, memory.examples[slot]
    example.present = False
    head.size -= 1
    head.cost -= _cost(head, example)
    moved = memory.roster[head.size]
    memory.roster[example.rank], memory.examples[moved].rank = moved, example.rank
    label = labels[example.label]
    label.remembered -= 1
    while label.remembered and not memory.examples[label.oldest].present:
        label.oldest = memory.examples[label.oldest].next_of_label


@kernel
def next_to_leave(memory: Memory, labels: Records) -> int:
    """The oldest example, passing over labels that hold less than half an even share of the memory."""
    held = 0
    for label in labels:
        held += label.remembered > 0
    slot = memory.head.slots
    for label in labels:
        if 2 * held * label.remembered > memory.head.size:
            slot = min(slot, label.oldest)
    return int(slot)


@entry
def renumber(memory: Memory, numbers: Ints) -> None:
    """Gives each posting its feature's new number, and drops it if that is MISSING."""
    for example in memory.examples[: memory.head.slots]:
        if example.present:
            postings, kept = postings_of(memory, example), 0
            for at in range(len(postings)):
                feature = numbers[postings[at].feature]
                postings[kept] = postings[at]
                postings[kept].feature = feature
                kept += feature != MISSING
            memory.head.cost -= _POSTING_BYTES * (len(postings) - kept)
            example.postings = kept
