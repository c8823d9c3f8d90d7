"""The bounded memory of examples, with its indexes of ids and of texts.

Examples are appended, oldest first. One that leaves is only marked as absent, until `compaction` drops it.
No result depends on which slot holds an example.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import (
    MISSING,
    Bytes,
    Flags,
    Ints,
    Key,
    Record,
    Records,
    Singles,
    eight_bytes,
    entry,
    inlined,
    kernel,
    macro,
    move,
    prefetch,
    recast,
    record,
    signed,
    unsigned,
)
from streamclf.core.memory.eviction import QUEUE, dequeue, enqueue
from streamclf.core.text.terms import place_of
from streamclf.core.text.tokens import extend

RIVALS = 3
SAMPLE, AUDIT, REVIEW, CORRECTION = range(4)  # How an example came to be labelled, in the order of `results.Via`.
# What a sample turned out to be: chosen by the model's answer, that answer itself, or outranked by a later label.
FAIR, SELECTED, ECHOED, OUTRANKED = range(4)

STORED_EXAMPLE = np.dtype(
    [
        ("serial", "<i8"),  # How many examples came before it.
        ("position", "<i8"),  # Its turn in a replay: its serial, or that of the example whose label it corrected.
        ("source", "<u8"),  # A hash of its source's name, or 0.
        ("norm", "<f8"),  # Of its postings' weights.
        ("rank", "<i4"),  # Its place in the roster.
        ("postings", "<u4"),
        ("id_bytes", "<u4"),
        ("source_bytes", "<u4"),
        ("text_bytes", "<u4"),
        ("pull", "<f4"),  # The linear step that it took towards its class,
        ("pushes", "<f4", (RIVALS,)),  # and the steps away from
        ("rivals", "<i2", (RIVALS,)),  # these classes.
        ("label", "<i2"),  # As given.
        ("column", "<i2"),  # The class that it belongs to.
        ("teaches", "<i2"),  # That class while the example is taught, else MISSING.
        ("answer", "<i2"),  # The class that the model predicted for it, or MISSING.
        ("queue", "<i2"),  # See `eviction`.
        ("trial", "i1"),  # The trial that it is under, or MISSING.
        ("is_sample", "u1"),  # Whether it is taken to be a fair draw from the traffic.
        ("is_correction", "u1"),  # Whether its sender said that it is no sample, or it replaced an example.
        ("is_repeat", "u1"),  # Whether the model had met its text before.
        ("held", "<u4"),  # The number of the hold that leaves it untaught, or 0.
        ("judged", "u1"),  # Whether the model was confident of its own answer.
        ("contradicts", "u1"),  # Whether it lacks a label that the model was confident of.
        ("has_vector", "u1"),
        ("via", "u1"),
        ("is_machine", "u1"),
        ("bias", "u1"),  # FAIR, or why it is not.
        ("skips_fit", "u1"),  # Whether it leaves the calibration alone, because there is better evidence.
        ("own", "<f4"),  # The probability that its label had before it was learnt, or 0 if that is not known.
        ("boost", "<f4"),  # For an audit, how many times as likely as usual it was to be drawn, less 1.
    ]
)
_LINKS = [("first_posting", "i8"), ("first_byte", "i8"), ("key", "u8")]
_LINKS += [(name, "i4") for name in ("next_in_queue", "next_in_bucket", "older_copy")]
EXAMPLE = np.dtype([*STORED_EXAMPLE.descr, *_LINKS, ("present", "?")])
POSTING = np.dtype(
    [
        ("feature", "<u4"),
        ("weight", "<f4"),
        ("pushed", "u1"),  # A bit for each rival that it lowered.
        ("flags", "u1"),  # As its term had them.
        ("field", "u1"),
    ]
)
MEMORY_HEADER = np.dtype(
    [(name, "i8") for name in ("slots", "postings", "bytes", "size", "cost", "longest", "vector_bytes")]
    + [("salt", "u8")]
)
_EXAMPLE_BYTES, _POSTING_BYTES = 128, 16  # What the budget counts for each, with the indexes.
_LINE = 64  # Bytes of a cache line.
_SEED = unsigned(0x13198A2E03707344)


class Memory(NamedTuple):
    """`header.size` of the first `header.slots` examples are present. They cost `header.cost` bytes."""

    header: Record
    examples: Records  # EXAMPLE
    postings: Records  # POSTING
    data: Bytes  # Each example's id, then its source, then its text.
    buckets: Ints  # By the hash of an id, the newest slot.
    copies: Ints  # An open-addressing table: by the key of an item, its newest slot.
    roster: Ints  # The slots that are present, to draw from.
    queues: Records  # QUEUE


def new_memory(examples: Records, postings: Records, data: Bytes) -> Memory:
    """Holds packed examples. `compaction.with_spare_room` must follow."""
    header, table = record(MEMORY_HEADER), np.zeros(0, np.int32)
    header["slots"], header["postings"], header["bytes"] = len(examples), len(postings), len(data)
    return Memory(header, recast(examples, EXAMPLE), postings, data, table, table, table, np.zeros(0, QUEUE))


def in_use(memory: Memory) -> Records:
    """A view of the slots that have been filled. Some of their examples have left."""
    return memory.examples[: memory.header["slots"]]


def present_slots(memory: Memory, wanted: Any = True) -> Ints:
    """Oldest first. `wanted` is a flag for each row of `in_use`."""
    return np.flatnonzero(in_use(memory)["present"] & wanted).astype(np.int32)


def strings_of(memory: Memory, slot: int) -> tuple[bytes, bytes, bytes]:
    """An example's id, source and text."""
    example = memory.examples[slot]
    start, first, second = int(example["first_byte"]), int(example["id_bytes"]), int(example["source_bytes"])
    data = memory.data[start : start + first + second + int(example["text_bytes"])].tobytes()
    return data[:first], data[first : first + second], data[first + second :]


def packed(memory: Memory, slots: Ints) -> tuple[Records, Records, Bytes]:
    """The examples in `slots`, with their postings and bytes end to end."""
    examples = memory.examples.take(slots)
    postings = _gathered(memory.postings.view(f"V{POSTING.itemsize}"), examples["first_posting"], examples["postings"])
    data = _gathered(memory.data, examples["first_byte"], data_bytes(examples))
    return recast(examples, STORED_EXAMPLE), postings.view(POSTING), data


def data_bytes(examples: Records) -> NDArray[np.int64]:
    return np.asarray(examples["id_bytes"].astype(np.int64) + examples["source_bytes"] + examples["text_bytes"])


def _gathered(array: NDArray[Any], starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """Stretches of an array, end to end. Those that touch are copied as one."""
    ends = starts + lengths
    gaps = np.flatnonzero(starts[1:] != ends[:-1])
    bounds = zip([*starts[:1], *starts[gaps + 1]], [*ends[gaps], *ends[-1:]], strict=True)
    return np.concatenate([array[:0], *(array[start:end] for start, end in bounds)])


@macro
def postings_of(memory: Memory, example: Record) -> Records:
    return memory.postings[example.first_posting : example.first_posting + example.postings]


@macro
def text_of(memory: Memory, example: Record) -> Bytes:
    start = example.first_byte + example.id_bytes + example.source_bytes
    return memory.data[start : start + example.text_bytes]


@inlined
def _cost(header: Record, example: Record) -> int:
    data = signed(example.id_bytes) + example.source_bytes + example.text_bytes
    return int(_EXAMPLE_BYTES + _POSTING_BYTES * signed(example.postings) + data + header.vector_bytes)


@kernel
def hash_bytes(data: Bytes, seed: Key) -> Key:
    key = seed ^ unsigned(len(data))
    for at in range(0, len(data) - 7, 8):
        key = extend(key, eight_bytes(data, at))
    for at in range(len(data) & ~7, len(data)):
        key = extend(key, unsigned(data[at]))
    return key


@inlined
def key_of(text: Bytes, vector: Singles) -> Key:
    """What identical items share."""
    key = hash_bytes(text, _SEED)
    for value in vector:
        key = extend(key, unsigned(np.float32(value).view(np.uint32)))
    return key


@inlined
def _bucket(memory: Memory, name: Bytes) -> int:
    return place_of(hash_bytes(name, memory.header.salt), memory.header.salt, len(memory.buckets))


@kernel
def same_bytes(left: Bytes, right: Bytes) -> bool:
    same = len(left) == len(right)
    for at in range(len(left) if same else 0):
        same &= left[at] == right[at]
    return same


@kernel
def find(memory: Memory, name: Bytes) -> int:
    """The slot of the example with this id, or MISSING."""
    slot = int(memory.buckets[_bucket(memory, name)]) if len(name) else MISSING
    while slot != MISSING:
        example = memory.examples[slot]
        if same_bytes(memory.data[example.first_byte : example.first_byte + example.id_bytes], name):
            return slot if example.present else MISSING
        slot = example.next_in_bucket
    return MISSING


@inlined
def _place_of_copies(memory: Memory, key: Key) -> int:
    place = place_of(key, memory.header.salt, len(memory.copies))
    while memory.copies[place] != MISSING and memory.examples[memory.copies[place]].key != key:
        place = place + 1 if place + 1 < len(memory.copies) else 0
    return place


@inlined
def expect_copy(memory: Memory, key: Key) -> None:
    """Starts to fetch what `latest_copy` will look at."""
    prefetch(memory.copies, place_of(key, memory.header.salt, len(memory.copies)))


@kernel
def latest_copy(memory: Memory, key: Key, text: Bytes) -> int:
    """The slot of the newest example of this very item, or MISSING."""
    slot = signed(memory.copies[_place_of_copies(memory, key)])
    if slot == MISSING or not memory.examples[slot].present:
        return MISSING
    return slot if same_bytes(text_of(memory, memory.examples[slot]), text) else MISSING


@kernel
def _link(memory: Memory, slot: int) -> None:
    """Enters an example, whose postings and bytes lie at the end, in the tables."""
    header, example = memory.header, memory.examples[slot]
    example.present = True
    if example.id_bytes:
        bucket = _bucket(memory, memory.data[header.bytes : header.bytes + example.id_bytes])
        example.next_in_bucket, memory.buckets[bucket] = memory.buckets[bucket], slot
    place = _place_of_copies(memory, example.key)
    example.older_copy, memory.copies[place] = memory.copies[place], slot
    memory.roster[example.rank] = slot
    header.postings += example.postings
    header.bytes += signed(example.id_bytes) + example.source_bytes + example.text_bytes
    header.size += 1
    header.cost += _cost(header, example)
    header.longest = max(header.longest, example.postings)


@entry
def link_all(memory: Memory, points: Singles, encoded: bool) -> None:
    """If vectors are `encoded` from the texts, they do not tell items apart."""
    for slot in range(memory.header.slots):
        example = memory.examples[slot]
        example.first_posting, example.first_byte = memory.header.postings, memory.header.bytes
        keyed = example.has_vector > 0 and not (encoded and example.text_bytes > 0)
        example.key = key_of(text_of(memory, example), points[slot][: points.shape[1] * keyed])
        _link(memory, slot)
        enqueue(memory.queues, memory.examples, slot)


@inlined
def _append(data: Bytes, start: int, value: Bytes) -> int:
    move(data, start, value, signed(0), len(value))
    return start + len(value)


@kernel
def remember(memory: Memory, key: Key, name: Bytes, source: Bytes, text: Bytes, terms: int) -> int:
    """Enters an example in the next slot, with room for the postings of its terms. The caller then enqueues it."""
    header = memory.header
    slot = signed(header.slots)
    example = memory.examples[slot]
    example.key, example.rank, example.postings = key, header.size, terms
    example.id_bytes, example.source_bytes, example.text_bytes = len(name), len(source), len(text)
    example.first_posting, example.first_byte = header.postings, header.bytes
    example.source = hash_bytes(source, _SEED) if len(source) else unsigned(0)
    _append(memory.data, _append(memory.data, _append(memory.data, header.bytes, name), source), text)
    header.slots += 1
    for ahead in range(0, len(text) + _LINE, _LINE):  # The next example will be written to memory that is not cached.
        prefetch(memory.data, header.bytes + len(text) + _LINE + ahead)
    prefetch(memory.examples, slot + 2)
    _link(memory, slot)
    return slot


@kernel
def release(memory: Memory, slot: int) -> None:
    header, examples = memory.header, memory.examples
    example = examples[slot]
    example.present = False
    header.size -= 1
    header.cost -= _cost(header, example)
    moved = memory.roster[header.size]
    memory.roster[example.rank], examples[moved].rank = moved, example.rank
    dequeue(memory.queues, examples, slot)
    place = _place_of_copies(memory, example.key)
    while not examples[memory.copies[place]].present and examples[memory.copies[place]].older_copy != MISSING:
        memory.copies[place] = examples[memory.copies[place]].older_copy


@entry
def mark_features(memory: Memory, marks: Flags) -> None:
    """Marks those that the examples have."""
    for example in memory.examples[: memory.header.slots]:
        if example.present:
            for posting in postings_of(memory, example):
                marks[posting.feature] = True


@inlined
def shorten(memory: Memory, example: Record, postings: int) -> None:
    """Keeps an example's first so many postings."""
    memory.header.cost -= _POSTING_BYTES * (signed(example.postings) - postings)
    example.postings = postings


@entry
def renumber(memory: Memory, numbers: Ints) -> None:
    """Gives each posting its feature's new number, and drops it if that is MISSING."""
    for example in memory.examples[: memory.header.slots]:
        if example.present:
            postings, kept = postings_of(memory, example), 0
            for at in range(len(postings)):
                feature = numbers[postings[at].feature]
                postings[kept] = postings[at]
                postings[kept].feature = feature
                kept += feature != MISSING
            shorten(memory, example, kept)
