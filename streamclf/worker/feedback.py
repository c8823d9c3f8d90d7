"""Late labels to whole entries of the training log, so that a replay never needs the request again."""

from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.messages import Entry, Envelope, Feedback, Lesson, Refusal, Request, decode
from streamclf.messages.decoding import MAX_ENTRY_BYTES
from streamclf.messages.outgoing import Outbox, split_name
from streamclf.store import queues, requests
from streamclf.store.link import BlockingLink, finish

CHUNK_ITEMS = 64  # Each small item can bring in a large text.


def resolve(link: BlockingLink, envelopes: list[Envelope[Feedback]]) -> Outbox:
    wanted = {item.request for envelope in envelopes for item in envelope.items if isinstance(item, Feedback)}
    queued = finish(queues.review_entries(link, wanted))
    known = {name: _from_review(queued[name]) for name in wanted if name in queued} | _retained(link, wanted)
    outbox = Outbox()
    for envelope in envelopes:
        lessons, refusals, room = [], list[Refusal | None](), MAX_ENTRY_BYTES - 8
        for item, name in zip(envelope.items, envelope.names(), strict=True):
            if isinstance(item, Refusal):
                refusals.append(item)
                continue
            try:
                lesson = _lesson(item, name, known.get(item.request), room)
            except InputError as error:
                refusals.append(Refusal.of(item, error))
                continue
            room -= len(msgspec.msgpack.encode(lesson))
            lessons.append(lesson)
            refusals.append(None)
            if item.request in queued:
                outbox.reviewed.append(queued[item.request][0].decode())
        if lessons:
            outbox.add("train", envelope.form, lessons)
        outbox.respond("feedback", envelope, refusals)
        outbox.count("feedback", len(lessons))
    return outbox


def _retained(link: BlockingLink, wanted: set[str]) -> dict[str, Request]:
    found: dict[str, Request] = {}
    for entry in requests.look_up(link, list({split_name(name)[0] for name in wanted})):
        envelope = decode("predict", entry)
        pairs = zip(envelope.names(), envelope.items, strict=True)
        found |= {name: item for name, item in pairs if name in wanted and isinstance(item, Request)}
    return found


def _from_review(entry: Entry) -> Request | None:
    """The review queue outlives `predict` under load, and holds all but the longest requests whole."""
    fields = dict(zip(entry[1][::2], entry[1][1::2], strict=True))
    flat = [part for name in (b"id", b"text", b"tokens", b"vector") if name in fields for part in (name, fields[name])]
    [request] = decode("predict", (entry[0], flat)).items
    return request if isinstance(request, Request) and b"cut" not in fields else None


def _lesson(feedback: Feedback, name: str, request: Request | None, room: int) -> Lesson:
    if request is None:
        raise InputError(
            f"Request {feedback.request} is not retained: it is too old, or was never answered. "
            "Send its text and label to the train stream.",
            "unknown_request",
        )
    content: dict[str, Any] = {"text": request.text, "tokens": request.tokens, "vector": request.vector}
    example = request.id or feedback.request
    lesson = Lesson(**content, id=example, label=feedback.label, via=feedback.via, reply=feedback.reply, origin=name)
    if len(msgspec.msgpack.encode(lesson)) > room:
        raise InputError(f"The batch's texts come to over {MAX_ENTRY_BYTES:,} bytes. Send smaller ones.", "too_large")
    return lesson
