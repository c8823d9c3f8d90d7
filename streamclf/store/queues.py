"""The streams that people read: requests to review, and rejected messages."""

from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from streamclf.messages import Entry
from streamclf.store.keys import written_at
from streamclf.store.link import Link
from streamclf.store.status import named

T = TypeVar("T")


class ReviewItem(Struct, frozen=True, kw_only=True):
    """A request worth a label, with the answer it got. `via` is `sample` if it was drawn at random."""

    request: str
    id: str
    text: str = ""
    label: str | None
    confidence: float
    margin: float
    scores: dict[str, float]
    via: Literal["review", "sample"]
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


async def review_entries(link: Link) -> dict[str, Entry]:
    """The queue by request, oldest first."""
    [entries] = await link.ask(("XRANGE", link.keys["review"], "-", "+"))
    return {entry[1][1].decode(errors="replace"): entry for entry in entries if entry[1][0] == b"request"}


async def review(link: Link, limit: int) -> list[ReviewItem]:
    """The most doubtful first. The random ones are spread among them, so that any stretch holds its share."""
    items = [_review_item(entry) for entry in (await review_entries(link)).values()]
    doubtful = sorted((item for item in reversed(items) if item.via == "review"), key=lambda item: item.margin)
    drawn = [item for item in reversed(items) if item.via == "sample"]
    places = [(rank / len(doubtful), item) for rank, item in enumerate(doubtful)]
    places += [((rank + 0.5) / len(drawn), item) for rank, item in enumerate(drawn)]
    return [item for _, item in sorted(places, key=lambda place: place[0])[:limit]]


async def dismiss(link: Link, request: str) -> bool:
    entry = (await review_entries(link)).get(request)
    return bool(entry and (await link.ask(("XDEL", link.keys["review"], entry[0])))[0])


async def rejected(link: Link, limit: int) -> list[Rejection]:
    [entries] = await link.ask(("XREVRANGE", link.keys["rejected"], "+", "-", "COUNT", limit))
    return [_convert(entry, named(entry[1]), Rejection) for entry in entries or ()]


def _review_item(entry: Entry) -> ReviewItem:
    fields = named(entry[1])
    if "tokens" in fields:
        fields["text"] = " ".join(msgspec.json.decode(fields["tokens"]))
    fields |= {"label": fields["label"] or None, "scores": msgspec.json.decode(fields["scores"])}
    return _convert(entry, fields | {"entry": entry[0].decode()}, ReviewItem)


def _convert(entry: Entry, fields: dict[str, Any], kind: type[T]) -> T:
    return msgspec.convert(fields | {"time": written_at(entry[0].decode())}, kind, strict=False)
