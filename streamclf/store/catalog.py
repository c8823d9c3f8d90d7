"""Which models there are, whether one has work waiting, and deleting one."""

import secrets

import msgspec
from msgspec import Struct

from streamclf.store.connection.link import BlockingLink, Link, finish
from streamclf.store.keys import Pattern, split
from streamclf.store.scripts import Script
from streamclf.store.training import vectors
from streamclf.store.training.layout import LAYOUT

_PROBE = Script("probe", "meta", "report", "jobs", "train", "predict", "feedback", "deleted")
_DELETE = Script("delete", "deleted", "meta", "snapshots", "train", "predict", "feedback", *vectors.KEYS)


class Work(Struct, frozen=True, array_like=True):
    """What a model holds for its workers. It `exists` once it has been made, or has been sent a message."""

    exists: bool
    deleted: bool  # Whether a model of this name ever was.
    entries: bool  # Entries of the log that no worker has applied and reported.
    requests: bool  # Requests or feedback, unread or unacknowledged.
    jobs: bool
    bytes: int  # Its use of Redis, when that was last measured.


def probe(link: BlockingLink) -> Work:
    *flags, used = link.call(*_PROBE.command(link.keys, LAYOUT))
    return msgspec.convert([*map(bool, flags), used], Work)


async def names(link: Link) -> list[str]:
    """The models that have been made, on every node."""
    return sorted({split(key)[0] for key in await _scan(await link.to_each_node(), "streamclf:{*}:meta")} - {""})


def discover(link: BlockingLink, pattern: Pattern) -> set[str]:
    """The matching models that have any key on the link's node, even if only a sender has made it."""
    models = {split(key)[0] for key in finish(_scan([link], pattern.prefix + "*"))}
    return {model for model in models if model and pattern.matches(model)}


async def delete(link: Link) -> bool:
    """Delete the link's model, if there is one. Workers drop their copies; a later message starts an empty model."""
    await link.ask(("EXISTS", link.keys["meta"]))  # Finds the node, if the slot has moved.
    found = [split(key)[1] for key in await _scan([link], link.keys.prefix + "*")]
    return bool((await link.ask(_DELETE.command(link.keys, secrets.token_hex(8), more_keys=found)))[0])


async def _scan(links: list[Link], match: str) -> set[bytes]:
    found: set[bytes] = set()
    for link in links:
        cursor = None
        while cursor != b"0":
            [[cursor, keys]] = await link.ask(("SCAN", cursor or 0, "MATCH", match, "COUNT", 5000))
            found.update(keys)
    return found
