"""Sharing the review queue between people.

A reviewer has a claim on one request at a time, which lapses unless it is renewed. Labelling or dismissing the request
marks the claim as decided: the request is then hidden from everyone, and for a while its reviewer can reopen it. Each
claim has a copy of its entry, so that neither trimming nor a decision loses the text. Every call can be repeated.
"""

import secrets
from collections.abc import Collection, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from streamclf.messages import Entry, Feedback
from streamclf.store.connection.link import Link
from streamclf.store.scripts import Script
from streamclf.store.serving import queues
from streamclf.store.serving.queues import CLAIMS, COPIES, UNDO_SECONDS, ReviewItem

CLAIM_SECONDS = 60

_CLAIM = Script("review_claim", "review", CLAIMS, COPIES, "meta", "expiring")
_DECIDE = Script("review_decide", "review", CLAIMS, "feedback")
_REOPEN = Script("review_reopen", "review", CLAIMS, COPIES, "feedback")
_KEY_SECONDS = 86_400  # So that the copies go when nobody reviews any more.


class Turn(Struct, frozen=True):
    """What a reviewer has claimed. `item` is None if nothing is free, and also if they hold it already."""

    request: str | None
    item: ReviewItem | None
    waiting: int  # Requests in the queue.
    with_others: int  # Those of them that other reviewers have claimed.
    queued: int  # Labels that have been given, and wait for a worker.


class Decision(Struct, frozen=True):
    """The labels that the request in a review `entry` was given. `outcome` is the worker's reply, once there is one."""

    entry: Entry
    labels: list[str]
    outcome: dict[str, Any] | None


async def claim(
    link: Link,
    reviewer: str,
    *,
    holding: str | None = None,
    first: str | None = None,
    skipped: Sequence[str] = (),
    audit: bool = False,
    machine: bool = False,
    without: Collection[str] = (),
) -> Turn:
    """Renew the claim on `holding`, or else claim the best free request: `first` if it can, and `skipped` last.

    The head of the queue is always a doubtful request, so a reviewer must now and then ask for an `audit`.
    The queue is taken `without` some requests, and for a `machine` without the audits, which are for people.
    """
    waiting, queued = await queues.waiting(link)
    waiting = [item for item in waiting if item.request not in without and not (machine and item.via == "audit")]
    entries = {item.request: item.entry for item in waiting if item.reviewer in ("", reviewer)}
    places = {request: place for place, request in enumerate(skipped, 1)} | {first: -1}
    due = {item.request for item in waiting if audit and item.via == "audit"}
    candidates = [holding] if holding else sorted(entries, key=lambda name: (places.get(name, 0), name not in due))
    pairs = [part for request in candidates for part in (request, entries.get(request, ""))]
    [taken] = await link.ask(_CLAIM.command(link.keys, reviewer, CLAIM_SECONDS, _KEY_SECONDS, *pairs))
    request = taken.decode() if taken else None
    items = await queues.review_items(link, [request]) if request and not holding else []
    count = len({item.request for item in waiting} | {request} - {None})
    return Turn(request, items[0] if items else None, count, len(waiting) - len(entries), queued)


async def release(link: Link, reviewer: str) -> None:
    await link.ask(_CLAIM.command(link.keys, reviewer, CLAIM_SECONDS, _KEY_SECONDS))


async def decide(link: Link, reviewer: str, request: str, feedback: Feedback | None) -> bool:
    """Send the feedback, or with None dismiss the request. Returns False if it is not this reviewer's to decide."""
    sent: tuple[object, ...] = ()
    if feedback:
        feedback.reply = f"review-{secrets.token_hex(8)}"
        labels = [feedback.label] if feedback.labels is None else feedback.labels
        sent = msgspec.msgpack.encode(feedback), feedback.reply, msgspec.json.encode(labels)
    command = _DECIDE.command(link.keys, reviewer, request, UNDO_SECONDS, *sent)
    if (await link.ask(command))[0]:
        return True
    await claim(link, reviewer, holding=request)  # The claim may only have lapsed.
    return bool((await link.ask(command))[0])


async def decision(link: Link, reviewer: str, request: str) -> Decision | None:
    """What this reviewer has labelled the request, if that is still on record."""
    [content] = await link.ask(("HGET", link.keys[CLAIMS], request))
    held = msgspec.json.decode(content or b"{}")
    entries = await queues.review_entries(link, [request]) if held.get("reviewer") == reviewer else {}
    if not entries or "reply" not in held:
        return None
    [replies] = await link.ask(("XRANGE", link.keys[f"reply:{held['reply']}"], "-", "+"))
    outcome = msgspec.msgpack.decode(replies[0][1][1]) if replies else None
    return Decision(entries[request], msgspec.json.decode(held["labels"]), outcome)


async def reopen(link: Link, reviewer: str, request: str, *, unlearnt: bool = False) -> str:
    """Take back a decision: `reopened`, `unknown`, or `resolved` for a label that must be `unlearnt` first."""
    [result] = await link.ask(_REOPEN.command(link.keys, reviewer, request, CLAIM_SECONDS, int(unlearnt)))
    return str(result.decode())
