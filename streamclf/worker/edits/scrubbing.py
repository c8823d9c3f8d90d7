"""Taking erased texts out of the streams that carry traffic, and nothing else with them."""

from functools import partial
from typing import Any

import msgspec

from streamclf.messages import Entry, Rejected, Request, decode
from streamclf.messages.blanking import blanked
from streamclf.messages.outgoing import split_name
from streamclf.store import status
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.store.connection.scan import entries, key_names, stream_names
from streamclf.store.keys import order
from streamclf.store.serving import queues
from streamclf.store.status import named
from streamclf.store.training.rewriting import rewrite
from streamclf.worker.edits.erased import Erased, around, cause_of, content_of

# The fields of outcomes that can quote a text, and what is left of each. None removes the field.
_QUOTING: dict[str, Any] = {"explanation": None, "previous": None, "examples": [], "suspects": [], "message": ""}


def scrub(link: BlockingLink, erased: Erased) -> None:
    """Entries that the workers have yet to deal with came after the erasure, and are left alone."""
    waiting = finish(status.oldest_waiting(link))

    def handled(stream: str, entry: Entry) -> bool:
        return stream not in waiting or order(entry[0].decode()) < order(waiting[stream])

    requests = {
        name for entry in entries(link, "predict") if handled("predict", entry) for name in _erased_in(entry, erased)
    }
    in_review = partial(_is_in_review, erased=erased, requests=requests)
    for name, _ in filter(in_review, entries(link, "review")):
        finish(queues.remove_from_review(link, name))
    rewrite(link, "review", lambda _: None)
    finish(queues.erase_claimed(link, in_review))
    for stream in stream_names(link, "rejected", "predictions", *key_names(link, "reply:*")):
        rewrite(link, stream, partial(_without_quotes, erased=erased, requests=requests))
    rewrite(link, "feedback", lambda entry: _without_texts(entry, erased) if handled("feedback", entry) else None)
    # Last, since the steps above could not be repeated without these requests.
    holding = {split_name(name)[0] for name in requests}
    rewrite(link, "predict", lambda entry: _without(entry, requests) if entry[0].decode() in holding else None)


def _records_in(entry: Entry) -> Any:
    """An entry's fields as a dict, or what its msgpack holds."""
    if entry[1][0] != b"msgpack":
        return named(entry[1])
    try:
        return msgspec.msgpack.decode(entry[1][1])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return []


def _erased_in(entry: Entry, erased: Erased) -> list[str]:
    def is_erased(name: str, item: Request | Rejected) -> bool:
        if erased.erasure_of({"id": item.id, "request": name}, around(name)):
            return True
        if isinstance(item, Rejected):
            return erased.appears_in(item.message, around(name))
        if item.search:
            return bool(item.search.words)  # Whoever erases a text has often searched for it first.
        return erased.is_item(item.item(), item.vector)

    envelope = decode("predict", entry)
    return [name for name, item in zip(envelope.names(), envelope.items, strict=True) if is_erased(name, item)]


def _without(entry: Entry, requests: set[str]) -> list[bytes]:
    envelope = decode("predict", entry)
    return blanked(entry, envelope.form, {at: None for at, name in enumerate(envelope.names()) if name in requests})


def _without_texts(entry: Entry, erased: Erased) -> list[bytes] | None:
    """Feedback needs no text, but senders do pass one on."""
    return [b"msgpack", b"\xc0"] if erased.appears_in(_records_in(entry), around(entry[0].decode())) else None


def _is_in_review(entry: Entry, erased: Erased, requests: set[str]) -> bool:
    fields = named(entry[1])
    is_owned = erased.erasure_of(fields, cause_of(fields, entry[0]))
    return bool(fields.get("request") in requests or is_owned or erased.is_item(*content_of(fields)))


def _without_quotes(entry: Entry, erased: Erased, requests: set[str]) -> list[bytes] | None:
    packed = entry[1][0] == b"msgpack"
    if not any(name.encode() in (entry[1][1] if packed else entry[1]) for name in _QUOTING):
        return None
    records, changed = _records_in(entry), False
    for record in records if isinstance(records, list) else [records]:
        sent = cause_of(record, entry[0])
        own = erased.erasure_of(record, sent) or record.get("request") in requests
        for name, left in _QUOTING.items():
            if record.get(name) and (own or erased.appears_in(record[name], sent)):
                changed, record[name] = True, left if packed else str(left)
                if left is None:
                    del record[name]
    if not changed:
        return None
    if packed:
        return [b"msgpack", msgspec.msgpack.encode(records)]
    return [part.encode() for pair in records.items() for part in pair]
