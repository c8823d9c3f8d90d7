"""The vectors of recent labels, which the workers of one model compute for each other. Any may be missing."""

from collections.abc import Mapping, Sequence
from itertools import chain

from streamclf.store.connection.link import BlockingLink
from streamclf.store.scripts import Script

KEYS = ("vectors", "vectors:queue")

_EXCHANGE = Script("vectors", "meta", "workers", "expiring", *KEYS)
_MOST_BYTES, _MOST_VECTORS = 8 << 20, 4000
_SECONDS = 120


def exchange(
    link: BlockingLink, epoch: str, entry: str, given: Mapping[bytes, bytes], wanted: Sequence[bytes], size: int
) -> list[bytes | int] | None:
    """Stores the vectors `given`, and returns for each digest `wanted` its vector, 1 to compute it, or 0 to wait.

    None means that there is nobody to share with, or that a replica at this `entry` must not. `size` is a vector's.
    """
    header = epoch, entry, min(_MOST_BYTES // size, _MOST_VECTORS), _SECONDS, len(given)
    found: list[bytes | int] | None = link.call(*_EXCHANGE.command(link.keys, *header, *chain(*given.items()), *wanted))
    return found
