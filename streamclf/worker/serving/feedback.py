"""Late labels to whole entries of the training log, so that a replay never needs the request again."""

from collections.abc import Callable
from typing import Any

import msgspec

from streamclf.core.text.items import encode_item
from streamclf.errors import InputError
from streamclf.messages import Entry, Envelope, Feedback, Rejected, Update
from streamclf.messages.decoding import MAX_ENTRY_BYTES
from streamclf.messages.outgoing import Outbox
from streamclf.results import Example, Via
from streamclf.store.connection.link import BlockingLink, finish
from streamclf.store.serving import queues, request_index
from streamclf.store.serving.queues import Audit
from streamclf.store.status import named

Recall = Callable[[str], Example | None]  # The remembered example with an id.

CHUNK_ITEMS = 64  # Each small item can bring in a large text.

_PASSED_ON = ("label", "labels", "source", "machine", "reply")


def resolve(link: BlockingLink, envelopes: list[Envelope[Feedback]], recall: Recall) -> Outbox:
    items = [item for envelope in envelopes for item in envelope.items if isinstance(item, Feedback)]
    requests, outbox = _Requests(link, items, recall), Outbox()
    for envelope in envelopes:
        updates, rejections, room = [], list[Rejected | None](), MAX_ENTRY_BYTES - 8
        for item, name in zip(envelope.items, envelope.names(), strict=True):
            if isinstance(item, Rejected):
                rejections.append(item)
                continue
            try:
                update = requests.update_for(item, name)
                if (size := len(msgspec.msgpack.encode(update))) > room:
                    reason = f"The batch's texts come to over {MAX_ENTRY_BYTES:,} bytes. Send smaller ones."
                    raise InputError(reason, "too_large")
            except InputError as error:
                rejections.append(Rejected.of(item, error))
                continue
            room -= size
            updates.append(update)
            rejections.append(None)
        if updates:
            outbox.add("train", envelope.form, updates)
        outbox.respond("feedback", envelope, rejections)
        outbox.count("feedback", len(updates))
    outbox.count_unknown_fields(envelopes)
    return outbox


class _Requests:
    """The requests that some items of feedback are about."""

    def __init__(self, link: BlockingLink, items: list[Feedback], recall: Recall) -> None:
        self._recall = recall
        by_id = request_index.by_id(link, {str(item.id) for item in items if item.request is None})
        self._names = {id: name for id, (name, _) in by_id.items()}
        wanted = {item.request for item in items if item.request}
        self._queued: dict[str, Entry] = finish(queues.review_entries(link, [*wanted, *self._names.values()]))
        self._known = dict(by_id.values()) | request_index.by_name(link, wanted)
        for name in self._queued.keys() - self._known.keys():  # The review queue can outlive `predict`.
            if request := request_index.request_in_review(self._queued[name]):
                self._known[name] = request
        audits = [name for name, entry in self._queued.items() if named(entry[1]).get("via") == "audit"]
        self._audits = finish(queues.audits(link, audits))

    def update_for(self, feedback: Feedback, origin: str) -> Update:
        given: dict[str, Any] = {name: getattr(feedback, name) for name in _PASSED_ON}
        name = feedback.request or self._names.get(str(feedback.id))
        if name is None or self._means_the_example(feedback, name):
            return Update(op="relabel", id=feedback.id, origin=origin, **given)
        if (request := self._known.get(name)) is None:
            raise InputError(
                f"Request {name} is not retained: it is too old, was erased, or was never answered. "
                "Send its text and label to the train stream.",
                "unknown_request",
            )
        queued, audit = self._queued.get(name), self._audits.get(name)
        via, closes = _as_audit(feedback, audit) if audit else (feedback.via or "sample", True)
        if via == "sample" and self._amends_an_audit(feedback):
            via = "correction"
        given |= {"via": via, "review_entry": queued[0].decode() if queued and closes else None}
        return Update(**request.content(), id=request.id or name, origin=origin, **given)

    def _amends_an_audit(self, feedback: Feedback) -> bool:
        """Whoever relabels an example has looked at it, so the model must not take that for an unchecked answer."""
        example = None if feedback.request or feedback.prefer == "request" else self._recall(str(feedback.id))
        return example is not None and example.via == "audit"

    def _means_the_example(self, feedback: Feedback, name: str) -> bool:
        """If both have the same text, the label goes by way of the request, which then leaves the review queue."""
        if feedback.request or feedback.prefer == "request" or not (example := self._recall(str(feedback.id))):
            return False
        item = self._known[name].item()
        return not (item and example.text and encode_item(item) == encode_item(example.text))


def _as_audit(feedback: Feedback, audit: Audit) -> tuple[Via, bool]:
    """What a label for a queued audit counts as, and whether it takes the audit off the queue.

    Any other label may be the model's own answer come back unchecked, or may come only when that was wrong. If those
    closed audits, the ones that are left would be no fair draw.
    """
    via = feedback.via or "sample"
    if feedback.machine:
        return via, False
    if via == "audit" or audit.abstained:  # There was no answer to repeat.
        return "audit", True
    return via, audit.listed and feedback.request is not None  # It is from someone who works through the queue.
