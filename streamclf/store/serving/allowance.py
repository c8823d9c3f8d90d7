"""What a model's teachers share: their calls today, their calls under way, and the requests that they asked about."""

import time
from typing import Literal, NamedTuple

from streamclf.store.connection.link import BlockingLink
from streamclf.store.scripts import Script
from streamclf.store.serving.claims import CLAIM_SECONDS

Outcome = Literal["granted", "busy", "spent"]

_LEASES, _SPENT, _ASKED = "teacher:leases", "teacher:spent", "teacher:asked"
_TAKE = Script("allowance", _LEASES, _SPENT)
_KEPT_REQUESTS = 5000  # Several times what the review queue holds.


class Limits(NamedTuple):
    at_once: int
    per_day: int  # From midnight UTC, by Redis's clock.


def take(link: BlockingLink, caller: str, limits: Limits) -> Outcome:
    """Count a call and give it a lease, or renew the caller's lease. That of a killed teacher lapses with its claim."""
    outcome: Outcome = link.call(*_TAKE.command(link.keys, caller, CLAIM_SECONDS, *limits)).decode()
    return outcome


def give_back(link: BlockingLink, caller: str) -> None:
    link.call("ZREM", link.keys[_LEASES], caller)


def refund(link: BlockingLink, caller: str) -> None:
    """The caller's latest call was not made after all."""
    if link.call("HDEL", link.keys[_SPENT], caller):
        link.call("HINCRBY", link.keys[_SPENT], "calls", -1)


def note_asked(link: BlockingLink, request: str) -> None:
    key = link.keys[_ASKED]
    link.calls(("ZADD", key, time.time(), request), ("ZREMRANGEBYRANK", key, 0, -_KEPT_REQUESTS - 1))


def asked(link: BlockingLink) -> set[str]:
    return {request.decode() for request in link.call("ZRANGE", link.keys[_ASKED], 0, -1)}
