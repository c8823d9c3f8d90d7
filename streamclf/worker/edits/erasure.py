"""Removing texts from every key of a model.

The log's `erase` item has taken the remembered examples out of the model. This job finds all the texts that it names,
and records their digests. It blanks them in the snapshots and the log, switches to the model that never met them, and
then blanks them in the other streams. Every step can be repeated, so a worker may die at any point.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from streamclf.common.fingerprints import identity
from streamclf.common.turns import give_way
from streamclf.errors import InputError, ModelFileError
from streamclf.messages import Entry, Feedback, Rejected, Request, Update, decode
from streamclf.messages.blanking import Blank, blank_in, blanked, without_content
from streamclf.messages.jobs import Job
from streamclf.messages.operations import CONTENT
from streamclf.models import Model
from streamclf.store import space, status
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.store.connection.scan import entries
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.serving import request_index
from streamclf.store.status import named
from streamclf.store.training import layout, log, rewriting, snapshots
from streamclf.store.training.edits import START, Edit, Place, end_of, place_of
from streamclf.store.training.jobs import note_progress, progress_of_erasure
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker.edits import admin
from streamclf.worker.edits.erased import Erased, around, cause_of, content_of, opened
from streamclf.worker.edits.history import History
from streamclf.worker.edits.replay import name_of
from streamclf.worker.edits.scrubbing import scrub
from streamclf.worker.learning import recovery
from streamclf.worker.learning.apply_log import is_config, is_switch

logger = logging.getLogger("streamclf")

_PATIENCE_SECONDS = 5
# Any other field of a rejected item may hold a text: it can be malformed, or have a misspelt name.
_TEXTLESS = {name for kind in (Update, Request, Feedback, Blank) for name in kind.__struct_encode_fields__} - {*CONTENT}


class _Progress(Struct):
    digests: dict[bytes, Place]
    wholes: set[bytes]
    found: set[Place]


def erase(link: BlockingLink, jobs: list[Job]) -> set[Place]:
    """Do several erasures at the cost of one. Returns the places of those that named something."""
    _await_earlier_requests(link, jobs[-1].entry)
    erased = _collect(link, jobs, admin.current(link))
    is_resumed = _resume(link, erased, jobs)
    if not erased.found:
        return set()
    note_progress(link, msgspec.msgpack.encode(_Progress(erased.digests, erased.wholes, erased.found)))
    rewriting.delete_unfinished(link)
    listed = snapshots.listing(link)
    holding = _blank_snapshots(link, erased, listed)
    first = min(_blank_log(link, erased), *erased.found)
    may_precede_the_log = is_resumed or any(end_of(each.position.entry) < first for each in holding)
    _switch(link, erased, START if may_precede_the_log else first)
    seen = {each.name for each in listed}
    taken_meanwhile = [each for each in snapshots.listing(link) if each.name not in seen and each.kind != "erase"]
    _blank_snapshots(link, erased, taken_meanwhile)
    scrub(link, erased)
    snapshots.delete_unlisted(link)  # Some may be a dead worker's, which would linger until they expire.
    return erased.found - {job.place for job in jobs if not is_resumed and _is_unmet_text(job, erased)}


def _is_unmet_text(job: Job, erased: Erased) -> bool:
    is_by_text = job.update.id is None and job.update.source is None
    return is_by_text and not job.receipt.count and erased.met.isdisjoint(job.digests)


def _await_earlier_requests(link: BlockingLink, entry: str) -> None:
    """A request that was sent before the erasure is still answered, and so is feedback."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while any(order(oldest)[0] <= order(entry)[0] for oldest in finish(status.oldest_waiting(link)).values()):
        if time.monotonic() > deadline:
            raise UnavailableError("An erasure is waiting for earlier requests to be answered.")
        time.sleep(0.02)
        give_way()


def _resume(link: BlockingLink, erased: Erased, jobs: list[Job]) -> bool:
    if not (stored := progress_of_erasure(link)):
        return False
    if earlier := layout.unfinished_erasure(stored):
        erased.add_digests(earlier[1], jobs[0].place if jobs[0].entry == earlier[0] else place_of(earlier[0]))
        return True
    progress = msgspec.msgpack.decode(stored, type=_Progress)
    erased.digests |= progress.digests
    erased.wholes |= progress.wholes
    erased.found |= progress.found
    return True


# Finding the texts.


def _collect(link: BlockingLink, jobs: list[Job], live: Model) -> Erased:
    erased = Erased()
    for job in jobs:
        erased.add_digests(job.digests, job.place)
        for field in ("id", "source"):
            if (value := getattr(job.update, field)) is not None:
                erased.owners[field, name_of(value) if field == "id" else value].append((job.place, job.place))
        if job.update.content():
            erased.wholes.update(job.digests[:1])
    _find_in_log(link, erased, live)
    for snapshot, model in _restored(link, snapshots.listing(link)):
        sent = START if snapshot.kind == "rescued" else end_of(snapshot.position.entry)
        for example in model.examples():
            if erasure := erased.erasure_of({"id": example.id or example.handle, "source": example.source}, sent):
                erased.add(example.text, example.vector, erasure)
    if any(field == "id" for field, _ in erased.owners):
        _find_in_requests(link, erased, jobs[-1].entry)
    for entry in entries(link, "rejected"):  # The list can outlive the entries that it quotes.
        fields = named(entry[1])
        rejected = Rejected(fields.get("code", ""), "", fields.get("message", ""), fields.get("id"))
        _find_in_rejected(erased, rejected, cause_of(fields, entry[0]))
    return erased


def _find_in_log(link: BlockingLink, erased: Erased, live: Model) -> None:
    """It goes backwards, since a source that relabels an example takes over what that id had before."""
    has_handles = any(name.startswith("#") for _, name in erased.owners)
    for page in History(link).pages("0-0", None, backwards=True):
        for envelope in (decode("train", entry) for entry in page):
            for index, item in reversed(list(enumerate(envelope.items))):
                place = place_of(envelope.entry, index)
                if isinstance(item, Rejected):
                    _find_in_rejected(erased, item, place)
                    continue
                sent = around(item.origin) if item.origin else place
                if item.op == "relabel" and (erasure := erased.erasure_of({"source": item.source}, sent)):
                    erased.owners["id", name_of(item.id)].append((place, erasure))
                    has_handles |= str(item.id).startswith("#")
                if item.op == "learn" or (
                    item.op not in ("erase", "describe") and item.content()
                ):  # Senders do pass a text on.
                    id = item.id or (live.handle_prefix(item.item(), item.vector) if has_handles else None)
                    if erasure := erased.erasure_of({"id": id, "source": item.source}, sent):
                        erased.add(item.item(), item.vector, erasure)


def _find_in_requests(link: BlockingLink, erased: Erased, until: str) -> None:
    """The review queue may hold the only copy of one."""
    for entry in entries(link, "predict", until=str(order(until)[0])):
        envelope = decode("predict", entry)
        for name, item in zip(envelope.names(), envelope.items, strict=True):
            if isinstance(item, Rejected):
                _find_in_rejected(erased, item, around(name))
            elif erasure := erased.erasure_of({"id": item.id, "request": name}, around(name)):
                erased.add(item.item(), item.vector, erasure)
    for entry in entries(link, "review"):
        fields = named(entry[1])
        erasure = erased.erasure_of(fields, cause_of(fields, entry[0]))
        if erasure and (request := request_index.request_in_review(entry)):
            erased.add(request.item(), request.vector, erasure)


def _find_in_rejected(erased: Erased, item: Rejected, sent: Place) -> None:
    """One with nothing but names and options, as most operations are, is not what an erasure was looking for."""
    message = opened(item.message)  # One that was cut is no JSON.
    fields = message if isinstance(message, dict) else {}
    if erasure := erased.erasure_of(fields | {"id": item.id}, sent):
        content, vector = (None, None) if item.code == "too_large" else content_of(fields)
        if any(value for name, value in fields.items() if name not in _TEXTLESS) or (item.message and message is None):
            erased.add(content, vector, erasure)


# Removing them.


def _restored(link: BlockingLink, listed: list[Snapshot]) -> Iterator[tuple[Snapshot, Model]]:
    for snapshot in listed:
        give_way()
        with suppress(ModelFileError):
            if snapshot.kind != "new":
                yield snapshot, recovery.restore(link, snapshot)


def _blank_snapshots(link: BlockingLink, erased: Erased, listed: list[Snapshot]) -> list[Snapshot]:
    """Returns those that held a text. One that does not load may hold one too, and loses its content."""
    holding, damaged = [], {each.name for each in listed}
    for snapshot, model in _restored(link, listed):
        damaged.remove(snapshot.name)
        labels = set(model.report().labels)
        if gone := model.erase_fingerprints(erased.digests.keys()):
            erased.meets({identity(example.text, example.vector) for example in gone})
            lost = dict.fromkeys(map(str, labels - set(model.report().labels)), max(erased.found))
            description = msgspec.structs.replace(snapshot, erased_labels=snapshot.erased_labels | lost)
            snapshots.overwrite(link, snapshot, recovery.upload(link, model, description), log.extent(link).epoch)
            holding.append(snapshot)
    snapshots.delete_chunks(link, damaged)
    return holding


def _blank_log(link: BlockingLink, erased: Erased) -> Place:
    """Returns the place of the first item that held a text. What no replica has applied yet is left alone."""
    extent, holding = log.extent(link), set[bytes]()
    first = end_of(extent.mark)
    for page in History(link).pages("0-0", extent.mark):
        for entry in page:
            if remains := _remains(entry, erased)[1]:
                holding.add(entry[0])
                first = min(first, place_of(entry[0].decode(), min(remains)))

    def change(entry: Entry) -> list[bytes] | None:
        if entry[0] not in holding:
            return None
        [entry] = extent.translated([entry])
        return blanked(entry, *_remains(entry, erased))

    if holding or extent.added > extent.length:  # Trimmed entries may have left their bytes.
        _make_room_for_a_copy(link)
        rewriting.rewrite(link, "train", change, until=extent.mark)
    return first


def _remains(entry: Entry, erased: Erased) -> tuple[Any, dict[int, Any]]:
    """An entry's form, and what is left of those of its items that are erased."""
    envelope, remains = decode("train", entry), dict[int, Any]()
    for index, item in enumerate(envelope.items):
        if isinstance(item, Update):
            digest = identity(item.item(), item.vector)
            if item.op != "describe" and (erasure := erased.digests.get(digest)):  # The model keeps its descriptions.
                if item.op != "erase":
                    erased.met.add(digest)
                remains[index] = without_content(item, erasure)
        elif not (blank_in(item) or is_config(entry) or is_switch(entry)):
            place = place_of(envelope.entry, index)
            if erased.erasure_of({"id": item.id}, place) or erased.appears_in(item.message, place):
                remains[index] = None
    return envelope.form, remains


def _make_room_for_a_copy(link: BlockingLink) -> None:
    """If a second log would not fit in Redis, the oldest history goes."""
    while (memory := space.memory(link)).limit and memory.used + space.sizes(link)["train"].bytes > memory.limit:
        line = snapshots.timeline(listed := snapshots.listing(link))
        if len(line) < 2 or not snapshots.discard(link, log.extent(link).epoch, listed, line[:1]):
            return
        logger.warning("Redis had no room to copy the log of %r, so its oldest snapshot went.", link.keys.model)


def _switch(link: BlockingLink, erased: Erased, first: Place) -> None:
    editor = admin.Editor(link)
    edit = Edit("erase", first, max(erased.found), digests=frozenset(erased.digests))
    try:
        model = editor.replayed(edit)
    except (InputError, ModelFileError) as error:  # As when an earlier encoder is gone. Nothing may stop an erasure.
        logger.warning("The log of %r cannot be learnt again, so evicted texts stay taught. %s", link.keys.model, error)
        assert editor.live
        (model := editor.live).erase_fingerprints(edit.digests)
    editor.switch("erase", edit, model)
