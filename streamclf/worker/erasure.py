"""Removing texts from every key of a model.

The log's `erase` entry has taken the remembered examples out of the model. This job finds the texts that the model no
longer held, switches to a snapshot without any of them, rewrites the streams, and then discards the log and the
snapshots before that one. Every step can be repeated, so a worker may die at any point.
"""

import time
from collections.abc import Iterator
from itertools import chain
from typing import Any

import msgspec

from streamclf.errors import InputError, ModelFileError
from streamclf.messages import Entry, Form, Rejected, Request, decode
from streamclf.messages.erased import Erased, digests_of, opened
from streamclf.messages.jobs import Job
from streamclf.store import log, queues, request_index, rewriting, snapshots, status
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink, finish
from streamclf.store.scan import key_names, pages
from streamclf.store.status import named
from streamclf.worker import admin, recovery, replay

_ROUNDS = 3  # Of switching, while a sender keeps writing an erased text to the log.
_PATIENCE_SECONDS = 5
_PROGRESS = "erasure"  # The key that holds the job's entry and the digests found, until the job is done.
# Redis frees a stream's entries in nodes of 4 KB. An entry larger than that starts a new one.
_PADDING = ("op", "config", "settings", "{}" + " " * 8192)


def erase(link: BlockingLink, job: Job) -> None:
    _await_earlier_requests(link, job.entry)
    erased, items = _collect(link, job)
    for _ in range(_ROUNDS):
        link.call("XADD", link.keys["train"], "*", *_PADDING)
        admin.replace(link, "erase", lambda live, _: _without(live, items), keep_replaced=False)
        _rewrite_streams(link, erased)
        _discard_history(link)
        texts_alone = Erased(erased.digests)
        if not any(texts_alone.appears_in(_records(entry)) for entry in chain.from_iterable(pages(link, "train"))):
            break
    link.call("DEL", link.keys[_PROGRESS])


def _await_earlier_requests(link: BlockingLink, entry: str) -> None:
    """A request that was sent before the erasure is still answered, and so is feedback."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(order(oldest)[0] <= order(entry)[0] for oldest in finish(status.oldest_waiting(link)).values()):
        if time.monotonic() > deadline:
            raise UnavailableError("An erasure is waiting for earlier requests to be answered.")
        time.sleep(0.02)


def _collect(link: BlockingLink, job: Job) -> tuple[Erased, list[Any]]:
    """What to remove, and those of the texts that the model has to be told of."""
    id, source = (None if value is None else str(value) for value in (job.update.id, job.update.source))
    erased, items, found = Erased(job.digests, id, source), [], bool(job.digests)
    for item, vector in chain(_in_log(link, erased, job.entry), _in_snapshots(link, erased), _asked(link, erased, job)):
        digests, found = digests_of(item, vector), True
        if item and not digests <= erased.digests:
            items.append(item)
        erased.digests |= digests
    if stored := link.call("GET", link.keys[_PROGRESS]):
        entry, earlier = msgspec.msgpack.decode(stored)
        if entry == job.entry:
            erased.digests, found = erased.digests | set(earlier), True
    if not found:  # A typing mistake must neither look like success nor cost the model its history.
        what = "id" if id else "source"
        raise InputError(f"Nothing that is kept has the {what} {id or source!r}.", f"unknown_{what}")
    link.call("SET", link.keys[_PROGRESS], msgspec.msgpack.encode([job.entry, erased.digests]))
    return erased, items


def _in_log(link: BlockingLink, erased: Erased, until: str) -> Iterator[tuple[Any, Any]]:
    for entry in chain.from_iterable(pages(link, "train", until=until)):
        if replay.may_mention(entry, erased.id or erased.source or ""):
            for item in decode("train", entry).items:
                if isinstance(item, Rejected):
                    if item.id == erased.id is not None or _message_is_owned(item, erased):
                        yield _text_in(item), None
                elif item.op == "learn" and erased.owns({"id": item.id, "source": item.source}):
                    yield item.item(), item.vector


def _in_snapshots(link: BlockingLink, erased: Erased) -> Iterator[tuple[Any, Any]]:
    """Any other snapshot holds only what these and the log hold."""
    for place, snapshot in enumerate(snapshots.listing(link)):
        if place == 0 or snapshot.kind in ("base", "import", "rescued"):
            try:
                model: Any = recovery.restore(link, snapshot)
            except ModelFileError:
                continue
            yield from ((each.text, each.vector) for each in model.examples(id=erased.id, source=erased.source))


def _asked(link: BlockingLink, erased: Erased, job: Job) -> Iterator[tuple[Any, Any]]:
    """The requests with that id, of which the review queue may hold the only copy."""
    if erased.id is None:
        return
    for entry in chain.from_iterable(pages(link, "predict", until=str(order(job.entry)[0]))):
        if erased.id.startswith(entry[0].decode()) or replay.may_mention(entry, erased.id):
            envelope = decode("predict", entry)
            for name, item in zip(envelope.names(), envelope.items, strict=True):
                if erased.id in (name, item.id):
                    yield (_text_in(item), None) if isinstance(item, Rejected) else (item.item(), item.vector)
    for entry in chain.from_iterable(pages(link, "review")):
        if erased.owns(named(entry[1])) and (request := request_index.request_in_review(entry)):
            yield request.item(), request.vector
    for entry in chain.from_iterable(pages(link, "rejected")):
        fields = named(entry[1])
        if erased.owns(fields) and (text := _text_in(Rejected("", "", fields.get("message", "")))):
            yield text, None


def _message_is_owned(item: Rejected, erased: Erased) -> bool:
    message = opened(item.message)
    return isinstance(message, dict) and erased.owns(message)


def _text_in(item: Rejected) -> str | None:
    message = opened(item.message)
    text = message.get("text") if isinstance(message, dict) else None
    return text if isinstance(text, str) and text.strip() and item.code != "too_large" else None


def _without(model: Any, items: list[Any]) -> Any:
    if items:
        model.erase(items=items)
    return model


def _rewrite_streams(link: BlockingLink, erased: Erased) -> None:
    rewriting.delete_unfinished(link)
    unanswered = finish(status.oldest_waiting(link)).get("predict")
    names: set[str] = set()  # Of the erased requests.

    def request_change(entry: Entry) -> list[bytes] | None:
        if unanswered and order(entry[0].decode()) >= order(unanswered):
            return None
        envelope = decode("predict", entry)
        gone = [_is_erased(item, name, erased) for name, item in zip(envelope.names(), envelope.items, strict=True)]
        if not any(gone):
            return None
        names.update(name for name, erase in zip(envelope.names(), gone, strict=True) if erase)
        if all(gone) or envelope.form is not Form.BATCH:
            return []
        # The others keep their places, by which late labels name them.
        kept = [
            None if erase or type(item) is Rejected else item for item, erase in zip(envelope.items, gone, strict=True)
        ]
        return [b"msgpack", msgspec.msgpack.encode(kept)]

    def in_review(entry: Entry) -> bool:
        fields = named(entry[1])
        request = request_index.request_in_review(entry)
        same_text = request is not None and erased.is_item(request.item(), request.vector)
        return same_text or erased.owns(fields) or fields.get("request") in names

    rewriting.rewrite(link, "predict", request_change)
    rewriting.rewrite(link, "review", lambda entry: [] if in_review(entry) else None, always=True)
    finish(queues.erase_claimed(link, in_review))
    for stream in ("rejected", "predictions", *key_names(link, "reply:*")):
        if link.call("TYPE", link.keys[stream]) in (b"stream", "stream"):
            rewriting.rewrite(link, stream, lambda entry: _outcome_change(entry, erased, names))
    if erased.id:
        request_index.remove(link, erased.id)


def _is_erased(item: Request | Rejected, name: str, erased: Erased) -> bool:
    if erased.id is not None and erased.id in (name, item.id):
        return True
    if isinstance(item, Rejected):
        return erased.appears_in(item.message)
    if item.search:
        return bool(item.search.words)  # Whoever erases a text has often searched for it first.
    return erased.is_item(item.item(), item.vector)


# The fields of outcomes that can quote a text, and what is left of each. None removes the field.
_QUOTING: dict[str, Any] = {"explanation": None, "previous": None, "examples": [], "suspects": [], "message": ""}


def _outcome_change(entry: Entry, erased: Erased, requests: set[str]) -> list[bytes] | None:
    packed = entry[1][0] == b"msgpack"
    if not any(name.encode() in (entry[1][1] if packed else entry[1]) for name in _QUOTING):
        return None
    records, changed = _records(entry), False
    for record in records if isinstance(records, list) else [records]:
        own = erased.owns(record) or record.get("request") in requests
        for name in [name for name in _QUOTING if record.get(name) and (own or erased.appears_in(record[name]))]:
            changed, left = True, _QUOTING[name]
            if left is None:
                del record[name]
            else:
                record[name] = left if packed else str(left)
    if not changed:
        return None
    if packed:
        return [b"msgpack", msgspec.msgpack.encode(records)]
    return [part.encode() for pair in records.items() for part in pair]


def _records(entry: Entry) -> Any:
    if entry[1][0] != b"msgpack":
        return named(entry[1])
    try:
        return msgspec.msgpack.decode(entry[1][1])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return []


def _discard_history(link: BlockingLink) -> None:
    listed = snapshots.listing(link)
    newest = max(snapshot.place for snapshot in listed if snapshot.kind == "erase")
    older = [snapshot for snapshot in listed if snapshot.place < newest or snapshot.kind == "rescued"]
    if not snapshots.discard(link, log.extent(link).epoch, listed, older):
        raise admin.RacedError
    uploaded = key_names(link, "snapshot:*")  # Some may be a dead worker's, which would linger until they expire.
    for name in uploaded - {f"snapshot:{snapshot.name}" for snapshot in snapshots.listing(link)}:
        link.call("UNLINK", link.keys[name])
