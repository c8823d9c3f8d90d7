"""Whether one model's backlog is about to fill a Redis that all models share. Nothing can trim a backlog."""

from streamclf.store.errors import RefusedError
from streamclf.store.link import Link
from streamclf.store.requests import SHARED
from streamclf.store.scripts import Script

_BEHIND = Script("behind", "meta", "train", *SHARED)
_CROWDED = 0.8  # Of maxmemory. Workers keep what they can trim below this.
_MOST_ENTRIES = 10_000


async def must_wait(link: Link) -> bool:
    """Whether Redis is nearly full, while much of what this model was sent still waits for a worker."""
    try:
        [info] = await link.ask(("INFO", "memory"))
    except RefusedError:
        return False
    figures = dict(line.split(":", 1) for line in info.decode().splitlines() if ":" in line)
    if not int(figures.get("used_memory", 0)) > _CROWDED * int(figures.get("maxmemory", 0)) > 0:
        return False
    return bool((await link.ask(_BEHIND.command(link.keys, _MOST_ENTRIES)))[0])
