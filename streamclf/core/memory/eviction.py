"""Which example leaves a full memory. Each waits in one first-in, first-out queue.

Most wait in their label's queue, so that a rare label keeps some examples. Those that taught nothing have a queue of
their own, so that a flood of them cannot empty the memory. So do corrections, which must outlast the samples.
"""

import numpy as np

from streamclf.core.compiled import Records, inlined, kernel

UNTAUGHT, CORRECTIONS, FIRST_LABEL = range(3)  # Label `n` has the queue `FIRST_LABEL + n`.

QUEUE = np.dtype([("length", "i4"), ("oldest", "i4"), ("newest", "i4")])


@inlined
def enqueue(queues: Records, examples: Records, slot: int) -> None:
    queue = queues[examples[slot].queue]
    if queue.length:
        examples[queue.newest].next_in_queue = slot
    else:
        queue.oldest = slot
    queue.newest = slot
    queue.length += 1


@inlined
def dequeue(queues: Records, examples: Records, slot: int) -> None:
    """For an example that has just been marked as absent."""
    queue = queues[examples[slot].queue]
    queue.length -= 1
    while queue.length and not examples[queue.oldest].present:
        queue.oldest = examples[queue.oldest].next_in_queue


@kernel
def next_to_leave(queues: Records, size: int) -> int:
    """The oldest untaught example if those fill half of the memory, and otherwise the oldest example of all.

    It passes over corrections while they fill under a quarter, and labels that have under half an even share.
    """
    if 2 * queues[UNTAUGHT].length > size:
        return int(queues[UNTAUGHT].oldest)
    labels, labelled = 0, size - queues[UNTAUGHT].length - queues[CORRECTIONS].length
    for queue in queues[FIRST_LABEL:]:
        labels += queue.length > 0
    slot = int(queues[UNTAUGHT].oldest) if queues[UNTAUGHT].length else 1 << 62
    if 4 * queues[CORRECTIONS].length > size:
        slot = min(slot, queues[CORRECTIONS].oldest)
    for queue in queues[FIRST_LABEL:]:
        if 2 * labels * queue.length > labelled:
            slot = min(slot, queue.oldest)
    return slot
