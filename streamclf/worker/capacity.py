"""The memory of each Redis node, and how this worker's models share it."""

import threading
import time
from dataclasses import dataclass, field

import msgspec

from streamclf.store import space
from streamclf.store.connection.link import BlockingLink
from streamclf.store.space import Memory
from streamclf.worker import retention

_FRESH_SECONDS = 0.25
_RECHECK_SECONDS = 10


@dataclass
class _Node:
    memory: Memory = field(default_factory=lambda: Memory(0, 0, ""))
    read_at: float = -_FRESH_SECONDS
    full_at: int = 0  # What was in use when it last refused writes. This is the limit of a server that tells none.
    usage: dict[str, int] = field(default_factory=dict)  # By model.
    checked: dict[str, float] = field(default_factory=dict)  # When each model was last given a budget.


class Capacity:
    def __init__(self, wanted: int) -> None:
        """`wanted` is each model's budget where Redis has room for that."""
        self._wanted, self._lock = wanted, threading.Lock()
        self._nodes: dict[object, _Node] = {}

    def note(self, link: BlockingLink, used: int | None) -> None:
        """Record the bytes that the link's model uses. None if it is no longer this worker's."""
        with self._lock:
            for node in self._nodes.values():
                node.usage.pop(link.keys.model, None)
                node.checked.pop(link.keys.model, None)
            if used is not None:
                self._nodes.setdefault(link.node, _Node()).usage[link.keys.model] = used

    def budget(self, link: BlockingLink, used: int) -> tuple[int, Memory]:
        """The bytes that a model may use, and the memory of its node."""
        model, node = link.keys.model, self._nodes.setdefault(link.node, _Node())
        changed = abs(used - node.usage.get(model, 0)) > node.memory.limit / 100 > 0
        self.note(link, used)
        if changed or time.monotonic() - node.read_at > _FRESH_SECONDS:
            node.memory, node.read_at = _completed(space.memory(link), node), time.monotonic()
        with self._lock:
            node.checked[model] = time.monotonic()
            return retention.budget(self._wanted, used, node.memory, node.usage.values()), node.memory

    def crowding(self, count: int) -> list[str]:
        """The largest models on nodes that are filling up. An idle model gives up room only when it is asked to."""
        with self._lock:
            long_ago = time.monotonic() - _RECHECK_SECONDS
            found = [
                (used, model)
                for node in self._nodes.values()
                if node.memory.used > space.CROWDED * node.memory.limit > 0
                for model, used in node.usage.items()
                if node.checked.get(model, long_ago) <= long_ago
            ]
        return [model for _, model in sorted(found, reverse=True)[:count]]


def _completed(memory: Memory, node: _Node) -> Memory:
    """Fill in what a managed service does not tell, and leave out a cache that gives way to models."""
    used = memory.used if memory.used and not memory.caches else sum(list(node.usage.values()))
    if memory.full:
        node.full_at = min(used, node.full_at or used)
    elif used > 1.1 * node.full_at:  # The limit has been raised.
        node.full_at = 0
    return msgspec.structs.replace(memory, used=used, limit=memory.limit or node.full_at)
