"""The streams that people read: requests to review, and rejected messages."""

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Struct

from streamclf.messages import Entry
from streamclf.store.connection.link import Command, Link
from streamclf.store.keys import AUDITS, REPLY_SECONDS, written_at
from streamclf.store.scripts import Script
from streamclf.store.status import named

T = TypeVar("T")

CLAIMS, COPIES = "review:claims", "review:copies"  # Hashes by request: who has it, and its entry. See `claims`.
UNDO_SECONDS = REPLY_SECONDS  # To undo a label takes the worker's reply to it.

_LIST = Script("review_list", "review", CLAIMS, COPIES, "feedback")
_FIND = Script("review_find", "review", CLAIMS, COPIES)
_LISTED = Script("audits_listed", AUDITS)
_AUDIT_EVERY = 5  # Requests of the queue, at least, so that a team that does only the first few does some audits.


class ReviewItem(Struct, frozen=True, kw_only=True):
    """A request worth a label, with the answer it got. An audit shows no answer, and its numbers are zero.

    `labels` is the answer of a model of tags. `cut` marks a text of which version 0.1 queued only the beginning.
    """

    request: str
    id: str
    text: str = ""
    fields: dict[str, Any] | None = None
    cut: bool = False
    label: str | None
    labels: list[str] | None = None
    confidence: float
    margin: float
    scores: dict[str, float]
    via: Literal["review", "audit", "sample"]  # Earlier versions drew samples.
    time: float
    entry: str


class Rejection(Struct, frozen=True, kw_only=True):
    """An item that a worker refused: item number `item`, if a batch, of `entry` in `stream`."""

    stream: str
    entry: str
    code: str
    reason: str
    message: str
    id: str | None = None
    item: int | None = None
    time: float


class Waiting(NamedTuple):
    """A request in the review queue, without its text. `reviewer` has a claim on it, or is empty."""

    entry: str
    request: str
    margin: float
    via: str
    reviewer: str


class Audit(NamedTuple):
    """Whether the model gave a queued audit no answer, and whether `review` has handed it to anyone."""

    abstained: bool
    listed: bool


async def waiting(link: Link) -> tuple[list[Waiting], int]:
    """The review queue, and how many labels given from it still wait for a worker.

    The most doubtful come first. The audits are spread among them, newest first, whatever the model made of them.
    """
    [(rows, queued)] = await link.ask(_LIST.command(link.keys, UNDO_SECONDS))
    texts = [[part.decode(errors="replace") for part in row] for row in reversed(rows)]
    items = msgspec.convert(texts, list[Waiting], strict=False)
    doubtful = sorted((item for item in items if item.via == "review"), key=lambda item: item.margin)
    drawn = [item for item in items if item.via != "review"]
    step = min(_AUDIT_EVERY - 1, len(doubtful) / max(1, len(drawn)))
    places = [*enumerate(doubtful), *(((rank + 0.5) * step, item) for rank, item in enumerate(drawn))]
    return [item for _, item in sorted(places, key=lambda place: place[0])], queued


async def review_entries(link: Link, requests: Iterable[str]) -> dict[str, Entry]:
    """The entries of those requests that are in the review queue, or that a reviewer has claimed from it."""
    [entries] = await link.ask(_FIND.command(link.keys, *requests))
    return {entry[1][1].decode(errors="replace"): entry for entry in entries}


async def audits(link: Link, requests: list[str]) -> dict[str, Audit]:
    """For requests that are queued as audits. commit.lua notes them."""
    [notes] = await link.ask(("HMGET", link.keys[AUDITS], *requests)) if requests else [[]]
    marks = ((note or b"").split() for note in notes)
    return {name: Audit(b"abstained" in each, b"listed" in each) for name, each in zip(requests, marks, strict=True)}


async def review_items(link: Link, requests: list[str]) -> list[ReviewItem]:
    entries = await review_entries(link, requests)
    return [_review_item(entries[request]) for request in requests if request in entries]


async def review(link: Link, limit: int) -> list[ReviewItem]:
    items, _ = await waiting(link)
    if drawn := [item.request for item in items[:limit] if item.via == "audit"]:
        await link.ask(_LISTED.command(link.keys, *drawn))
    return await review_items(link, [item.request for item in items[:limit]])


async def dismiss(link: Link, request: str) -> bool:
    entry = (await review_entries(link, [request])).get(request)
    is_gone = bool(entry and (await link.ask(("XDEL", link.keys["review"], entry[0]), *_release(link, request)))[0])
    if entry and is_gone and named(entry[1]).get("via") == "audit":  # Hard ones may be dismissed, so `status` tells.
        await link.ask(("HINCRBY", link.keys["counters"], "audits_dismissed", 1))
    return is_gone


async def remove_from_review(link: Link, entry: bytes) -> None:
    await link.ask(("XDEL", link.keys["review"], entry))


async def erase_claimed(link: Link, matches: Callable[[Entry], bool]) -> None:
    """Delete the copies that claims keep of the matching review entries."""
    [requests] = await link.ask(("HKEYS", link.keys[COPIES]))
    for request, entry in (await review_entries(link, requests)).items():
        if matches(entry):
            await link.ask(*_release(link, request))


async def rejected(link: Link, limit: int) -> list[Rejection]:
    [entries] = await link.ask(("XREVRANGE", link.keys["rejected"], "+", "-", "COUNT", limit))
    return [_convert(entry, named(entry[1]), Rejection) for entry in entries or ()]


def _release(link: Link, request: str) -> list[Command]:
    return [("HDEL", link.keys[name], request) for name in (CLAIMS, COPIES)]


def _review_item(entry: Entry) -> ReviewItem:
    fields = named(entry[1])
    if "tokens" in fields:
        fields["text"] = " ".join(msgspec.json.decode(fields["tokens"]))
    fields |= {name: msgspec.json.decode(fields[name]) for name in fields.keys() & {"scores", "fields", "labels"}}
    return _convert(entry, fields | {"label": fields["label"] or None, "entry": entry[0].decode()}, ReviewItem)


def _convert(entry: Entry, fields: dict[str, Any], kind: type[T]) -> T:
    return msgspec.convert(fields | {"time": written_at(entry[0].decode())}, kind, strict=False)
