"""Applying entries of the training log to a model. What happens depends on the model and the entries alone."""

from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any, NamedTuple

import msgspec

from streamclf.errors import InputError
from streamclf.messages import Entry, Envelope, Form, Lesson, Refusal, decode_in_chunks
from streamclf.messages.outgoing import Outbox, address
from streamclf.models import Model

ItemResult = str | Refusal
Applied = list[tuple[Envelope[Lesson], list[ItemResult]]]

_CHUNK_ITEMS = 4000
_CONFIG, _SWITCH = [b"op", b"config"], [b"op", b"switch"]


def is_config(entry: Entry) -> bool:
    return entry[1][:2] == _CONFIG


def is_switch(entry: Entry) -> bool:
    return entry[1][:2] == _SWITCH


class Segment(NamedTuple):
    """Lessons, or the one entry that configures or switches the model."""

    entries: list[Entry]
    chunks: Iterator[list[Envelope[Any]]]


def segments(entries: list[Entry]) -> list[Segment]:
    """The first chunk is decoded now, and the others as they are needed."""
    alone = [at for at, entry in enumerate(entries) if entry[1][0] == b"op" and (is_config(entry) or is_switch(entry))]
    cuts = sorted({0, *alone, *(at + 1 for at in alone), len(entries)})
    parts = [entries[start:stop] for start, stop in pairwise(cuts)]
    chunks = [decode_in_chunks("train", part, _CHUNK_ITEMS) for part in parts]
    if chunks:
        chunks[0] = chain([next(chunks[0])], chunks[0])
    return list(map(Segment, parts, chunks))


def apply(model: Model, segment: Segment) -> Iterator[Applied]:
    """Apply a segment, chunk by chunk. A switch that comes this far has no snapshot, and is refused as a lesson."""
    if is_config(segment.entries[0]):
        yield _configure(model, segment.entries[0])
        return
    for envelopes in segment.chunks:
        outcomes = _teach(model, [item for envelope in envelopes for item in envelope.items])
        applied, start = [], 0
        for envelope in envelopes:
            applied.append((envelope, outcomes[start : (start := start + len(envelope.items))]))
        yield applied


def without_items(entry: str) -> Applied:
    """The result of an entry that holds no lessons."""
    return [(Envelope(entry, Form.PLAIN, []), [])]


def outbox_for(applied: Applied) -> Outbox:
    """The replies, rejections and counts that applying caused."""
    outbox, trained = Outbox(), 0
    for envelope, outcomes in applied:
        trained += len(outcomes)
        for item, outcome in zip(envelope.items, outcomes, strict=True):
            if item.reply or type(outcome) is Refusal:
                outbox.respond("train", envelope, _replies(envelope, outcomes))
                break
    outbox.count("trained", trained - outbox.counts.get("rejected", 0))
    return outbox


def _replies(envelope: Envelope[Lesson], outcomes: list[ItemResult]) -> list[object]:
    return [
        {"status": outcome, **address(envelope, index)} if isinstance(outcome, str) else outcome
        for index, outcome in enumerate(outcomes)
    ]


def _teach(model: Model, items: list[Any]) -> list[ItemResult]:
    outcomes: list[ItemResult] = []
    start = 0
    for stop in [index for index, item in enumerate(items) if type(item) is Refusal or item.op == "forget"]:
        outcomes += _learn(model, items[start:stop])
        outcomes.append(items[stop] if type(items[stop]) is Refusal else _forget(model, items[stop]))
        start = stop + 1
    return outcomes + _learn(model, items[start:])


def _learn(model: Model, lessons: list[Any]) -> list[ItemResult]:
    if not lessons:
        return []
    ids, vectors = [lesson.id for lesson in lessons], [lesson.vector for lesson in lessons]
    results = model.learn_each(
        [lesson.text if lesson.tokens is None else lesson.tokens for lesson in lessons],
        [lesson.label for lesson in lessons],
        ids=ids if any(ids) else None,
        vectors=vectors if any(vectors) else None,
        via=[lesson.via for lesson in lessons],
    )
    return [
        result if isinstance(result, str) else Refusal.of(lesson, result)
        for lesson, result in zip(lessons, results, strict=True)
    ]


def _forget(model: Model, lesson: Lesson) -> ItemResult:
    try:
        model.forget(str(lesson.id))
    except InputError as error:
        return Refusal.of(lesson, error)
    return "forgotten"


def _configure(model: Model, entry: Entry) -> Applied:
    name, content = entry[0].decode(), entry[1][-1][:4096]
    try:
        changes = msgspec.json.decode(content, type=dict[str, str | int | float])
        model.reconfigure(model.settings.changed(**changes))
    except (ValueError, TypeError, msgspec.DecodeError) as error:
        refusal = Refusal("bad_setting", str(error), content.decode(errors="backslashreplace"))
        return [(Envelope(name, Form.PLAIN, [refusal]), [refusal])]
    return without_items(name)
