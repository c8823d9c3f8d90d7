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
from streamclf.messages import Rejected, decode
from streamclf.messages.decoding import may_mention
from streamclf.messages.erased import Erased, content_of, digests_of, opened
from streamclf.messages.jobs import Job
from streamclf.models import Model
from streamclf.store import log, request_index, snapshots, status
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink, finish
from streamclf.store.scan import entries, key_names
from streamclf.store.status import named
from streamclf.store.writing import write
from streamclf.worker import admin, recovery
from streamclf.worker.scrubbing import records_in, scrub

_ROUNDS = 3  # Of switching, while a sender keeps writing an erased text to the log.
_PATIENCE_SECONDS = 5
_PROGRESS = "erasure"  # The key that holds the job's entry and the digests found, until the job is done.
# Redis frees a stream's entries in nodes of 4 KB. An entry larger than that starts a new one.
_PADDING = ("op", "config", "settings", "{}" + " " * 8192)


def erase(link: BlockingLink, job: Job) -> None:
    _await_earlier_requests(link, job.entry)
    erased, items = _collect(link, job)
    for _ in range(_ROUNDS):
        write(link, "XADD", "train", "*", *_PADDING)
        admin.replace(link, "erase", lambda live, _: _without(live, erased, items), keep_replaced=False)
        scrub(link, erased)
        _discard_history(link)
        texts_alone = Erased(erased.digests)
        if not any(texts_alone.appears_in(records_in(entry)) for entry in entries(link, "train")):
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
    """What to remove, and the texts that were found."""
    id, source = (None if value is None else str(value) for value in (job.update.id, job.update.source))
    erased, items, found = Erased(job.digests, id, source), [], bool(job.digests)
    for item, vector in chain(
        _in_log(link, erased, job.entry), _in_snapshots(link, erased), _asked(link, erased, job), _refused(link, erased)
    ):
        items += [item] if item else []
        erased.digests.update(digests_of(item, vector))
        found = True
    if stored := link.call("GET", link.keys[_PROGRESS]):
        entry, earlier = msgspec.msgpack.decode(stored)
        if entry == job.entry:
            erased.digests, found = erased.digests | set(earlier), True
    if not found:  # A typing mistake must neither look like success nor cost the model its history.
        what = "id" if id else "source"
        raise InputError(f"Nothing that is kept has the {what} {id or source!r}.", f"unknown_{what}")
    write(link, "SET", _PROGRESS, msgspec.msgpack.encode([job.entry, erased.digests]))
    return erased, items


def _in_log(link: BlockingLink, erased: Erased, until: str) -> Iterator[tuple[Any, Any]]:
    for entry in entries(link, "train", until=until):
        if may_mention(entry, erased.id or erased.source or ""):
            for item in decode("train", entry).items:
                if isinstance(item, Rejected):
                    if item.id == erased.id is not None or _message_is_owned(item, erased):
                        yield _content_in(item)
                elif item.op == "learn" and erased.owns({"id": item.id, "source": item.source}):
                    yield item.item(), item.vector


def _in_snapshots(link: BlockingLink, erased: Erased) -> Iterator[tuple[Any, Any]]:
    """Any other snapshot holds only what these and the log hold."""
    for place, snapshot in enumerate(snapshots.listing(link)):
        if place == 0 or snapshot.kind in ("base", "import", "rescued"):
            try:
                model = recovery.restore(link, snapshot)
            except ModelFileError:
                continue
            yield from ((each.text, each.vector) for each in model.examples(id=erased.id, source=erased.source))


def _asked(link: BlockingLink, erased: Erased, job: Job) -> Iterator[tuple[Any, Any]]:
    """The requests with that id, of which the review queue may hold the only copy."""
    if erased.id is None:
        return
    for entry in entries(link, "predict", until=str(order(job.entry)[0])):
        if erased.id.startswith(entry[0].decode()) or may_mention(entry, erased.id):
            envelope = decode("predict", entry)
            for name, item in zip(envelope.names(), envelope.items, strict=True):
                if erased.id in (name, item.id):
                    yield _content_in(item) if isinstance(item, Rejected) else (item.item(), item.vector)
    for entry in entries(link, "review"):
        if erased.owns(named(entry[1])) and (request := request_index.request_in_review(entry)):
            yield request.item(), request.vector


def _refused(link: BlockingLink, erased: Erased) -> Iterator[tuple[Any, Any]]:
    """The list of rejections can outlive the entries that it quotes. It also quotes operations, which hold no text."""
    for entry in entries(link, "rejected"):
        fields = named(entry[1])
        item = Rejected(fields.get("code", ""), "", fields.get("message", ""))
        if erased.owns(fields) or _message_is_owned(item, erased):
            content = _content_in(item)
            if any(content) or (item.message and opened(item.message) is None):  # A message that was cut is no JSON.
                yield content


def _message_is_owned(item: Rejected, erased: Erased) -> bool:
    message = opened(item.message)
    return isinstance(message, dict) and erased.owns(message)


def _content_in(item: Rejected) -> tuple[Any, Any]:
    message = opened(item.message)
    return content_of(message) if isinstance(message, dict) and item.code != "too_large" else (None, None)


def _without(model: Model | None, erased: Erased, items: list[Any]) -> Model:
    """A rollback may have brought examples back since the log's entry. One that only shares a field stays."""
    assert model
    remembered = (example.text for example in model.examples() if example.text)
    model.erase(items=items + [item for item in remembered if erased.digests.intersection(digests_of(item)[:1])])
    return model


def _discard_history(link: BlockingLink) -> None:
    listed = snapshots.listing(link)
    newest = max(snapshot.place for snapshot in listed if snapshot.kind == "erase")
    older = [snapshot for snapshot in listed if snapshot.place < newest or snapshot.kind == "rescued"]
    if not snapshots.discard(link, log.extent(link).epoch, listed, older):
        raise admin.RacedError
    uploaded = key_names(link, "snapshot:*")  # Some may be a dead worker's, which would linger until they expire.
    for name in uploaded - {f"snapshot:{snapshot.name}" for snapshot in snapshots.listing(link)}:
        link.call("UNLINK", link.keys[name])
