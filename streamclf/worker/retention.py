"""What to keep in Redis, given a budget in bytes. These are decisions only; the housekeeper carries them out."""

import math
from collections.abc import Collection
from typing import NamedTuple

from streamclf.store.space import CROWDED, Memory, Size
from streamclf.store.training.snapshots import Snapshot, timeline


class Allowance(NamedTuple):
    entries: float
    share: float  # Of the budget.


TRAFFIC = {
    "predict": Allowance(math.inf, 0.1),  # And more: see `allowances`.
    "predictions": Allowance(100_000, 0.1),
    "feedback": Allowance(10_000, 0.01),
    "rejected": Allowance(10_000, 0.03),
    "review": Allowance(1000, 0.01),
}
HISTORY_SHARE = 0.75  # The log, the snapshots, and room for one more.

# Shares of Redis's limit. Budgets shrink past the first, and idle models are asked for room past CROWDED. Past the
# second a model gives up its fallback snapshot, and at the last its labels are refused.
_COMFORTABLE, _SHORT, _LAST = 0.75, 0.85, 0.92

_RECENT = 3
_SPARE = ("periodic", "erase")  # The kinds that nobody needs to return to.
_HOUR, _DAY = 3600, 86_400


def budget(wanted: int, used: int, memory: Memory, usage: Collection[int]) -> int:
    """What a model may use. `usage` has the bytes of each model on the server, this one among them.

    It may grow into whatever is spare. Where nothing is, models above an equal share shrink to make room for the rest.
    """
    if not memory.limit:
        return wanted
    spare = int(_COMFORTABLE * memory.limit) - memory.used
    equal_share = max(sum(usage) + spare, memory.limit // 20) // max(1, len(usage))
    return min(wanted, max(used + spare, equal_share, 1))


def allowances(listed: list[Snapshot], log: Size, budget: int) -> dict[str, Allowance]:
    """Late labels need their requests, which get half of what history leaves. An erasure copies them into the rest."""
    unused = max(0, HISTORY_SHARE - _history_needs(listed, log) / budget) / 2
    return TRAFFIC | {"predict": TRAFFIC["predict"]._replace(share=TRAFFIC["predict"].share + unused)}


def snapshot_room(listed: list[Snapshot], log: Size, used: int, memory: Memory) -> float:
    """The largest snapshot that leaves Redis usable, once the log and the snapshots before it have gone."""
    if not memory.limit:
        return math.inf
    others = max(0, memory.used - used)
    return max(CROWDED * memory.limit - others, log.bytes + sum(snapshot.size for snapshot in listed))


def label_room(used: int, memory: Memory, *, outgrown: bool) -> int | None:
    """The bytes of labels that clients may add before they must wait. None if there is no such limit."""
    if not memory.limit:
        return None
    # A model that is not itself the cause is not stopped early, however much the others use.
    return int(_LAST * memory.limit) - (memory.used if outgrown else min(memory.used, used + memory.limit // 4))


def outgrown(size: int, memory: Memory) -> str:
    limit, size = memory.limit >> 20, math.ceil(size / 2**20)
    return (
        f"Redis's maxmemory of {limit} MB is too small: a snapshot of {size} MB does not fit, so the log cannot be "
        f"trimmed. Raise maxmemory to {limit + 6 * size} MB, or lower the settings max_features and capacity"
    )


def excess(size: Size, allowance: Allowance, budget: int) -> int:
    """How many of a stream's oldest entries may go."""
    fitting = int(size.entries * allowance.share * budget / size.bytes) if size.bytes else size.entries
    return max(0, size.entries - int(min(allowance.entries, max(1, fitting))))


def thinned(listed: list[Snapshot], now: float, trimmed: int = 0) -> list[Snapshot]:
    """The snapshots that age makes needless: kept are the recent ones, one an hour for a day, one a day for a month.

    The oldest stays, since the log is kept from there on, and so does the oldest after the entries that someone else
    has `trimmed`. So does whatever an import or a rollback made or replaced.
    """
    needless, periods, line = [], set(), timeline(listed)
    start = next((snapshot for snapshot in line if snapshot.position.count >= trimmed), None)
    for snapshot in line[1:-_RECENT]:
        age = now - snapshot.time
        length = _HOUR if age < _DAY else _DAY if age < 30 * _DAY else 30 * _DAY
        period = (length, snapshot.time // length)
        if snapshot.kind in _SPARE and period in periods and snapshot is not start:
            needless.append(snapshot)
        periods.add(period)
    rescued = sorted((snapshot for snapshot in listed if snapshot.kind == "rescued"), key=lambda kept: kept.time)
    return needless + rescued[:-_RECENT]


def over_budget(listed: list[Snapshot], log: Size, budget: int) -> bool:
    return _history_needs(listed, log) > HISTORY_SHARE * budget


def _history_needs(listed: list[Snapshot], log: Size) -> int:
    return log.bytes + sum(snapshot.size for snapshot in listed + listed[-1:])


def next_to_evict(listed: list[Snapshot], log: Size, memory: Memory) -> Snapshot | None:
    """The snapshot to give up when over budget. Giving up the oldest also frees the log up to the next."""
    line = timeline(listed)
    between = [snapshot for snapshot in line[1:-2] if snapshot.kind in _SPARE]
    if between and sum(snapshot.size for snapshot in listed) > 2 * log.bytes:
        return between[len(between) // 2]
    if len(line) > 2:
        return line[0]
    if memory.limit and memory.used > _SHORT * memory.limit:  # Better to have no fallback than to block every sender.
        return line[0] if len(line) > 1 else next((kept for kept in listed if kept.kind == "rescued"), None)
    return None
