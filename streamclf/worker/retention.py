"""What to keep in Redis, given a budget in bytes. These are decisions only; the housekeeper carries them out."""

from typing import NamedTuple

from streamclf.store.snapshots import Snapshot, timeline
from streamclf.store.space import Memory, Size

DEFAULT_BUDGET = 1500 << 20


class Allowance(NamedTuple):
    entries: int
    share: float  # Of the budget.


TRAFFIC = {
    "predict": Allowance(100_000, 0.1),
    "predictions": Allowance(100_000, 0.1),
    "feedback": Allowance(10_000, 0.01),
    "rejected": Allowance(10_000, 0.03),
    "review": Allowance(1000, 0.01),
}
HISTORY_SHARE = 0.75  # The log, the snapshots, and room for one more.

_RECENT = 3
_HOUR, _DAY = 3600, 86_400


def budget(wanted: int, used: int, memory: Memory) -> int:
    """What the model may use. Less than wanted once Redis is three quarters full, but at least 5% of Redis."""
    if not memory.limit:
        return wanted
    return min(wanted, max(used + 3 * memory.limit // 4 - memory.used, memory.limit // 20))


def excess(size: Size, allowance: Allowance, budget: int) -> int:
    """How many of a stream's oldest entries may go."""
    fitting = int(size.entries * allowance.share * budget / size.bytes) if size.bytes else size.entries
    return max(0, size.entries - min(allowance.entries, max(1, fitting)))


def thinned(listed: list[Snapshot], now: float) -> list[Snapshot]:
    """The snapshots that age makes needless: kept are the recent ones, one an hour for a day, one a day for a month.

    The oldest stays, since the log is kept from there on. So does whatever an import or a rollback made or replaced.
    """
    needless, periods = [], set()
    for snapshot in timeline(listed)[1:-_RECENT]:
        age = now - snapshot.time
        length = _HOUR if age < _DAY else _DAY if age < 30 * _DAY else 30 * _DAY
        period = (length, snapshot.time // length)
        if snapshot.kind == "periodic" and period in periods:
            needless.append(snapshot)
        periods.add(period)
    rescued = sorted((snapshot for snapshot in listed if snapshot.kind == "rescued"), key=lambda kept: kept.time)
    return needless + rescued[:-_RECENT]


def over_budget(listed: list[Snapshot], log: Size, budget: int) -> bool:
    sizes = [snapshot.size for snapshot in listed]
    return log.bytes + sum(sizes) + sizes[-1] > HISTORY_SHARE * budget


def next_to_evict(listed: list[Snapshot], log: Size, memory: Memory) -> Snapshot | None:
    """The snapshot to give up when over budget. Giving up the oldest also frees the log up to the next."""
    line = timeline(listed)
    between = [snapshot for snapshot in line[1:-2] if snapshot.kind == "periodic"]
    if between and sum(snapshot.size for snapshot in listed) > 2 * log.bytes:
        return between[len(between) // 2]
    if len(line) > 2:
        return line[0]
    if memory.limit and memory.used > 0.9 * memory.limit:  # Better to have no fallback than to block every sender.
        return line[0] if len(line) > 1 else next((kept for kept in listed if kept.kind == "rescued"), None)
    return None
