"""Taking erased texts out of the streams that carry traffic, and nothing else with them."""

from functools import partial
from typing import Any

import msgspec

from streamclf.messages import Entry, Form, Rejected, Request, decode
from streamclf.messages.erased import Erased
from streamclf.messages.outgoing import split_name
from streamclf.store import queues, request_index, rewriting, status
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink, finish
from streamclf.store.scan import entries, key_names
from streamclf.store.status import named

# The fields of outcomes that can quote a text, and what is left of each. None removes the field.
_QUOTING: dict[str, Any] = {"explanation": None, "previous": None, "examples": [], "suspects": [], "message": ""}


def scrub(link: BlockingLink, erased: Erased) -> None:
    """Entries that the workers have yet to deal with came after the erasure, and are left alone."""
    rewriting.delete_unfinished(link)
    waiting = finish(status.oldest_waiting(link))

    def handled(stream: str, entry: Entry) -> bool:
        return stream not in waiting or order(entry[0].decode()) < order(waiting[stream])

    requests = {
        name for entry in entries(link, "predict") if handled("predict", entry) for name in _erased_in(entry, erased)
    }
    in_review = partial(_is_in_review, erased=erased, requests=requests)
    rewriting.rewrite(link, "review", lambda entry: [] if in_review(entry) else None, always=True)
    finish(queues.erase_claimed(link, in_review))
    for stream in ("rejected", "predictions", *key_names(link, "reply:*")):
        if link.call("TYPE", link.keys[stream]) == b"stream":
            rewriting.rewrite(link, stream, partial(_without_quotes, erased=erased, requests=requests))
    # Feedback needs no text, but senders do pass one on.
    rewriting.rewrite(
        link,
        "feedback",
        lambda entry: [] if handled("feedback", entry) and erased.appears_in(records_in(entry)) else None,
    )
    if requests:  # Last, since the steps above could not be repeated without these requests.
        holding = {split_name(name)[0] for name in requests}
        rewriting.rewrite(
            link,
            "predict",
            lambda entry: _without(entry, requests) if entry[0].decode() in holding else None,
            always=True,
        )
    if erased.id:
        request_index.remove(link, erased.id)


def records_in(entry: Entry) -> Any:
    """An entry's fields as a dict, or what its msgpack holds."""
    if entry[1][0] != b"msgpack":
        return named(entry[1])
    try:
        return msgspec.msgpack.decode(entry[1][1])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return []


def _erased_in(entry: Entry, erased: Erased) -> list[str]:
    def is_erased(name: str, item: Request | Rejected) -> bool:
        if erased.id is not None and erased.id in (name, item.id):
            return True
        if isinstance(item, Rejected):
            return erased.appears_in(item.message)
        if item.search:
            return bool(item.search.words)  # Whoever erases a text has often searched for it first.
        return erased.is_item(item.item(), item.vector)

    envelope = decode("predict", entry)
    return [name for name, item in zip(envelope.names(), envelope.items, strict=True) if is_erased(name, item)]


def _without(entry: Entry, requests: set[str]) -> list[bytes]:
    """The other requests of a batch keep their places, by which late labels name them."""
    envelope = decode("predict", entry)
    pairs = zip(envelope.names(), envelope.items, strict=True)
    kept = [None if name in requests or isinstance(item, Rejected) else item for name, item in pairs]
    return [b"msgpack", msgspec.msgpack.encode(kept)] if any(kept) and envelope.form is Form.BATCH else []


def _is_in_review(entry: Entry, erased: Erased, requests: set[str]) -> bool:
    fields = named(entry[1])
    return fields.get("request") in requests or erased.owns(fields) or erased.is_content(fields)


def _without_quotes(entry: Entry, erased: Erased, requests: set[str]) -> list[bytes] | None:
    packed = entry[1][0] == b"msgpack"
    if not any(name.encode() in (entry[1][1] if packed else entry[1]) for name in _QUOTING):
        return None
    records, changed = records_in(entry), False
    for record in records if isinstance(records, list) else [records]:
        own = erased.owns(record) or record.get("request") in requests
        for name, left in _QUOTING.items():
            if record.get(name) and (own or erased.appears_in(record[name])):
                changed, record[name] = True, left if packed else str(left)
                if left is None:
                    del record[name]
    if not changed:
        return None
    if packed:
        return [b"msgpack", msgspec.msgpack.encode(records)]
    return [part.encode() for pair in records.items() for part in pair]
