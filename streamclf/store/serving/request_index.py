"""Finding a retained request by its name, or by the id that its sender gave it.

The index is a sorted set from a sender's id to the millisecond of its newest request. It is built from the `predict`
stream, a slice at a time, once a label has come by id; so a model that gets none pays nothing. Entries that it has not
reached are searched. It is trimmed as the stream is.
"""

import time
from collections.abc import Collection

from streamclf.messages import Entry, Request, decode
from streamclf.messages.decoding import may_mention
from streamclf.messages.outgoing import split_name
from streamclf.store.connection.link import BlockingLink
from streamclf.store.connection.scan import pages
from streamclf.store.connection.writing import write
from streamclf.store.keys import order
from streamclf.store.serving import requests

_INDEX, _CURSOR = "request_index", "request_index:cursor"
_SECONDS_FOR_A_LABEL, _SECONDS_IN_HOUSEKEEPING = 0.02, 0.5
_ARGUMENTS = 4000  # Lua unpacks fewer than 8,000.
_CONTENT = (b"id", b"text", b"tokens", b"fields", b"vector")


def by_name(link: BlockingLink, names: Collection[str]) -> dict[str, Request]:
    """Those of the requests that are retained."""
    entries = requests.look_up(link, list({split_name(name)[0] for name in names}))
    return {name: request for entry in entries for name, request in _requests_in(entry) if name in names}


def by_id(link: BlockingLink, ids: Collection[str]) -> dict[str, tuple[str, Request]]:
    """The name and the content of the newest retained request with each of the ids."""
    found: dict[str, tuple[str, Request]] = {}

    def look_in(entries: list[Entry]) -> None:
        for entry in entries:  # Newest first.
            if any(may_mention(entry, id) for id in ids):
                for name, request in reversed(_requests_in(entry)):
                    if request.id in ids:
                        found.setdefault(str(request.id), (name, request))

    if not ids:
        return found
    for page in pages(link, "predict", after=_update(link, _SECONDS_FOR_A_LABEL), backwards=True):
        look_in(page)
        if len(found) == len(ids):
            return found
    scores = link.call("ZMSCORE", link.keys[_INDEX], *ids)
    for millisecond in sorted({int(float(score)) for score in scores if score}, reverse=True):
        look_in(link.call("XREVRANGE", link.keys["predict"], millisecond, millisecond))
    return found


def request_in_review(entry: Entry) -> Request | None:
    """The request that an entry of the review queue holds, unless it holds only the text's beginning."""
    fields = dict(zip(entry[1][::2], entry[1][1::2], strict=True))
    flat = [part for name in _CONTENT if name in fields for part in (name, fields[name])]
    [request] = decode("predict", (entry[0], flat)).items
    return request if isinstance(request, Request) and b"cut" not in fields else None


def refresh(link: BlockingLink) -> None:
    """Keep the index up to date, if there is one, so that no label has to wait for it."""
    if link.call("EXISTS", link.keys[_CURSOR]):
        _update(link, _SECONDS_IN_HOUSEKEEPING)


def _update(link: BlockingLink, seconds: float) -> str:
    """Index new entries for a while, and drop those that were trimmed. Returns the last entry that is indexed."""
    index, deadline = link.keys[_INDEX], time.monotonic() + seconds
    cursor: str = (link.call("GET", link.keys[_CURSOR]) or b"0-0").decode()
    for page in pages(link, "predict", after=cursor):
        members = [part for entry in page for id in _ids(entry) for part in (_time(entry), id)]
        for start in range(0, len(members), _ARGUMENTS):
            write(link, "ZADD", _INDEX, "GT", *members[start : start + _ARGUMENTS])
        write(link, "SET", _CURSOR, cursor := page[-1][0].decode())
        if time.monotonic() > deadline:
            break
    if link.call("EXISTS", index):
        oldest = link.call("XRANGE", link.keys["predict"], "-", "+", "COUNT", 1)
        link.call("ZREMRANGEBYSCORE", index, "-inf", f"({_time(oldest[0])}" if oldest else "+inf")
    return cursor


def _requests_in(entry: Entry) -> list[tuple[str, Request]]:
    envelope = decode("predict", entry)
    pairs = zip(envelope.names(), envelope.items, strict=True)
    return [(name, item) for name, item in pairs if type(item) is Request and item.search is None]


def _ids(entry: Entry) -> list[str]:
    flat = entry[1]
    if b"id" in flat or (b"msgpack" in flat and any(b"id" in part for part in flat)):  # Most can skip the decoding.
        return [str(request.id) for _, request in _requests_in(entry) if request.id]
    return []


def _time(entry: Entry) -> int:
    return order(entry[0].decode())[0]
