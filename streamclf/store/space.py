"""How much of Redis a model uses, and trimming the streams that carry traffic."""

from msgspec import Struct

from streamclf.store.errors import RefusedError
from streamclf.store.keys import STREAMS, seconds
from streamclf.store.link import BlockingLink
from streamclf.store.requests import SHARED
from streamclf.store.scripts import Script

_TRIM = Script("trim")
_NOTE = Script("note", "meta")
_IDLE_CONSUMER_MILLISECONDS = 30_000


class Memory(Struct, frozen=True):
    """The whole server's memory. A limit of 0 is none."""

    used: int
    limit: int
    policy: str


class Size(Struct, frozen=True):
    entries: int
    bytes: int


def memory(link: BlockingLink) -> Memory:
    lines = link.call("INFO", "memory").decode().splitlines()
    info = dict(line.split(":", 1) for line in lines if ":" in line)
    used = int(info.get("used_memory", 0)) - int(info.get("mem_not_counted_for_evict", 0))
    return Memory(used, int(info.get("maxmemory", 0)), info.get("maxmemory_policy", "noeviction"))


def sizes(link: BlockingLink) -> dict[str, Size]:
    lengths = link.calls(*(("XLEN", link.keys[stream]) for stream in STREAMS))
    try:
        usage = link.calls(*(("MEMORY", "USAGE", link.keys[stream], "SAMPLES", 0) for stream in STREAMS))
    except RefusedError as error:
        if "unknown command" not in str(error).lower():  # fakeredis cannot measure.
            raise
        usage = [0] * len(STREAMS)
    return {stream: Size(length, used or 0) for stream, length, used in zip(STREAMS, lengths, usage, strict=True)}


def trim(link: BlockingLink, excess: dict[str, int]) -> None:
    """Drop up to this many old entries of each stream, sparing what any consumer group still needs."""
    for stream, count in excess.items():
        link.call(
            *_TRIM.command(link.keys, count, _IDLE_CONSUMER_MILLISECONDS, int(stream in SHARED), more_keys=[stream])
        )


def note_usage(link: BlockingLink, used: int) -> None:
    link.call(*_NOTE.command(link.keys, "bytes", used))


def clock(link: BlockingLink) -> float:
    return seconds(link.call("TIME"))
