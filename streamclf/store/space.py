"""How much of Redis a model uses, and trimming the streams that carry traffic."""

from msgspec import Struct

from streamclf.errors import StreamclfError
from streamclf.store.connection.link import BlockingLink, Link, finish
from streamclf.store.errors import RefusedError
from streamclf.store.keys import STREAMS, seconds
from streamclf.store.scripts import Script
from streamclf.store.serving.requests import SHARED

CROWDED = 0.8  # Of maxmemory. Workers keep what they can trim below this.

_BEHIND = Script("behind", "meta", "train", *SHARED)
_LONG_BACKLOG = 10_000  # Entries.
_TRIM = Script("trim")
_AGE = Script("age", *SHARED, "predictions", "review", "rejected")
_NOTE = Script("note", "meta")
_FULL = Script("full", "full")
_MEASURE = Script("measure", "request_index", *STREAMS)
_PURGE = Script("purge", "expiring")
_IDLE_CONSUMER_MILLISECONDS = 30_000
_OLDEST_REDIS = 7


class Memory(Struct, frozen=True):
    """A whole server's memory. What it does not tell is 0 or empty."""

    used: int
    limit: int
    policy: str
    full: bool = False  # Whether it refuses writes now.
    caches: bool = False  # Whether it is kept full by other programs' keys, which it evicts to make room.


class Size(Struct, frozen=True):
    entries: int
    bytes: int


def check_server(link: BlockingLink) -> None:
    """Refuse a server on which the promises cannot be kept."""
    name, version = link.server.name, read_info(link, "server").get("redis_version", "")
    if version and int(version.partition(".")[0]) < _OLDEST_REDIS:
        raise StreamclfError(f"Redis at {name} is version {version}. streamclf needs Redis 7.0 or later, or Valkey.")
    if (policy := read_info(link, "memory").get("maxmemory_policy", "")).startswith("allkeys"):
        raise StreamclfError(
            f"Redis at {name} has maxmemory-policy {policy}, which would drop streams when it fills up. Choose "
            "noeviction or a volatile- policy: in the service's own settings if it is managed, or else with "
            "redis-cli CONFIG SET maxmemory-policy noeviction"
        )


def memory(link: BlockingLink) -> Memory:
    info = read_info(link, "memory")
    used = int(info.get("used_memory", 0)) - int(info.get("mem_not_counted_for_evict", 0))
    policy, full = info.get("maxmemory_policy", ""), bool(link.call(*_FULL.command(link.keys)))
    limit = int(info.get("maxmemory", 0))
    evicting = policy.startswith("volatile") and used > 0.95 * limit > 0 and not full
    databases = read_info(link, "keyspace").values() if evicting else ()
    expiring = sum(int(counts.partition("expires=")[2].partition(",")[0] or 0) for counts in databases)
    return Memory(used, limit, policy, full, caches=expiring > 100)


def read_info(link: BlockingLink, section: str) -> dict[str, str]:
    return finish(_ask_info(link, section))


async def _ask_info(link: Link, section: str) -> dict[str, str]:
    try:
        [text] = await link.ask(("INFO", section))
    except RefusedError:
        await link.ask(("PING",))  # Raises if it is the login that was refused.
        return {}
    return dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)


async def must_wait(link: Link) -> bool:
    """Whether Redis is nearly full, while much that this model was sent waits for a worker. Nothing can trim that."""
    info = await _ask_info(link, "memory")
    is_crowded = int(info.get("used_memory", 0)) > CROWDED * int(info.get("maxmemory", 0)) > 0
    return is_crowded and bool((await link.ask(_BEHIND.command(link.keys, _LONG_BACKLOG)))[0])


def sizes(link: BlockingLink) -> dict[str, Size]:
    return {stream: Size(*size) for stream, size in zip(STREAMS, link.call(*_MEASURE.command(link.keys)), strict=True)}


def trim(link: BlockingLink, excess: dict[str, int]) -> int:
    """Drop up to this many old entries of each stream, sparing what any consumer group needs. Returns how many went."""
    arguments = [part for stream, count in excess.items() for part in (count, int(stream in SHARED))]
    return int(link.call(*_TRIM.command(link.keys, _IDLE_CONSUMER_MILLISECONDS, *arguments, more_keys=list(excess))))


def drop_old(link: BlockingLink, seconds: float) -> bool:
    """Drop the traffic that is older, but none that the workers have yet to deal with. Returns whether more is due."""
    return bool(link.call(*_AGE.command(link.keys, round(1000 * seconds), len(SHARED))))


def purge(link: BlockingLink) -> float | None:
    """Delete the keys that have expired by the model's own index. Returns the seconds until the next one does."""
    wait: int = link.call(*_PURGE.command(link.keys))
    return wait if wait >= 0 else None


def note(link: BlockingLink, **fields: str | int) -> None:
    """Add to the model's description what `status` and the scripts need."""
    link.call(*_NOTE.command(link.keys, *(part for field in fields.items() for part in field)))


def clock(link: BlockingLink) -> float:
    return seconds(link.call("TIME"))
