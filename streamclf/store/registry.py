"""The live workers of all models, and which of them serve which model.

Each worker works this out for itself from the same records. While two disagree, a model has an extra worker or waits a
moment for one, and nothing else follows: any number of workers may serve a model.
"""

import hashlib
from typing import Any, Literal

import msgspec
from msgspec import Struct

from streamclf.store.connection.link import BlockingLink, Link
from streamclf.store.keys import Keys, Pattern, seconds
from streamclf.store.scripts import Script

ALIVE_SECONDS = 8

_KEYS = Keys.shared("service")
_REGISTER = Script("register", "workers")

WorkerState = Literal["starting", "serving"]


class Member(Struct, frozen=True, kw_only=True):
    """What a worker says of itself."""

    name: str
    pattern: str
    state: WorkerState
    uptime: float
    memory: int  # Its peak, in bytes.
    models: int  # How many it knows that match the pattern.
    busy: tuple[str, ...] = ()  # Models whose requests it cannot keep up with.
    compiling: bool = False  # Its kernels, as it starts.


def serving(members: list[Member], model: str) -> list[Member]:
    """The workers that should serve a model.

    Those with one pattern are ranked by a hash of their name and the model's (rendezvous hashing), so that few models
    move when a worker comes or goes. The first serves. More do if workers outnumber models, and all if it is busy.
    """
    chosen: list[Member] = []
    for pattern in sorted({member.pattern for member in members}):
        if Pattern(pattern).matches(model):
            team = [member for member in members if member.pattern == pattern]
            ready = [member for member in team if member.state == "serving"]
            models = max(1, *(member.models for member in team))
            if models == 1 or not ready or any(model in member.busy for member in team):
                chosen += team
            else:
                ready.sort(key=lambda member: hashlib.blake2b(f"{member.name} {model}".encode()).digest())
                chosen += ready[: -(-len(ready) // models)]
    return chosen


def register(link: BlockingLink, member: Member, silence: float) -> list[Member]:
    """Say that a worker lives. Returns those that have said so within `silence` seconds."""
    command = _REGISTER.command(_KEYS, member.name, msgspec.json.encode(member), ALIVE_SECONDS)
    return _members(*link.to(_KEYS).call(*command), silence=silence)


def leave(link: BlockingLink, name: str) -> None:
    link.to(_KEYS).call("HDEL", _KEYS["workers"], name)


async def members(link: Link) -> list[Member]:
    return _members(*await link.to(_KEYS).ask(("HVALS", _KEYS["workers"]), ("TIME",)), silence=ALIVE_SECONDS)


async def are_compiling(link: Link) -> bool:
    """Whether the link's model has workers, but each of them has yet to compile its kernels."""
    workers = serving(await members(link), link.keys.model)
    return bool(workers) and all(worker.compiling for worker in workers)


def _members(*reply: Any, silence: float) -> list[Member]:
    records, clock = reply
    stamped = (record.split(b" ", 1) for record in records)
    live = [msgspec.json.decode(said, type=Member) for time, said in stamped if seconds(clock) - float(time) < silence]
    return sorted(live, key=lambda member: member.name)
