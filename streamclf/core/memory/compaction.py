"""Making room in a memory: closing the gaps that examples have left, and fitting its arrays to what remains."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import MISSING, Singles, entry, extended, move, record, signed
from streamclf.core.memory.eviction import FIRST_LABEL, QUEUE
from streamclf.core.memory.examples import MEMORY_HEADER, Memory

_SPARE_SLOTS = 64
_LARGE = 500  # Examples. A memory that has grown so far is likely to fill.


@entry
def close_gaps(memory: Memory, points: Singles) -> None:
    """Moves the examples that are present to the front, with their `points`. `with_spare_room` must follow."""
    header, count, postings, size = memory.header, 0, 0, 0
    for slot in range(header.slots):
        example = memory.examples[slot]
        if example.present:
            length = signed(example.id_bytes) + example.source_bytes + example.text_bytes
            move(memory.postings, postings, memory.postings, example.first_posting, signed(example.postings))
            move(memory.data, size, memory.data, example.first_byte, length)
            postings, size = postings + example.postings, size + length
            move(memory.examples, count, memory.examples, slot, signed(1))
            move(points[count], signed(0), points[slot], signed(0), points.shape[1])
            count += 1
    for slot in range(count, header.slots):  # An example without a vector does not write its row.
        for axis in range(points.shape[1]):
            points[slot, axis] = 0.0
    header.slots, header.postings, header.bytes = count, postings, size


def with_spare_room(
    state: Any, memory: Memory, needed: tuple[int, int], vector_bytes: int = 0, rows: int = 0
) -> Memory:
    """A memory without gaps, for the state of any engine, with room for more than `needed` postings and bytes.

    It has room for about so many more `rows` at least. `link_all` makes it ready.
    """
    count, postings, size = (int(memory.header[name]) for name in ("slots", "postings", "bytes"))
    spare = _spare_share(state, count, count * vector_bytes + postings * memory.postings.itemsize + size, any(needed))
    examples = _fitted(memory.examples, count, int(spare * count) + max(rows, _SPARE_SLOTS))
    header, slots = record(MEMORY_HEADER), len(examples)
    header["slots"], header["salt"], header["vector_bytes"] = count, state.vocabulary.header["salt"], vector_bytes
    return Memory(
        header,
        examples,
        _fitted(memory.postings, postings, int(spare * postings) + 2 * needed[0] + 4096),
        _fitted(memory.data, size, int(spare * size) + 2 * needed[1] + 8192),
        np.full(slots, MISSING, np.int32),
        np.full(2 * slots + 1, MISSING, np.int32),
        np.zeros(slots, np.int32),
        np.zeros(FIRST_LABEL + len(state.labels), QUEUE),
    )


def _spare_share(state: Any, count: int, size: int, is_learning: bool) -> float:
    """Room to spare makes compacting rare. A large memory that is still filling gets all that it is likely to need."""
    if count < _LARGE or not is_learning:
        return 0.25
    to_fill = min(state.rules["capacity"] / count, state.rules["memory_bytes"] / (size + 1), 64)
    return 0.5 if state.header["evicted"] else max(float(to_fill), 0.5)


def _fitted(array: NDArray[Any], used: int, room: int) -> Any:
    """The array itself if it has about that much room, since new memory is dear."""
    return array if 3 * room <= 4 * (len(array) - used) <= 6 * room else extended(array, used + room, used)
