"""What a worker writes in response to some entries, gathered so that one script call can write it all."""

from collections.abc import Sequence
from types import NoneType
from typing import Any

import msgspec
from msgspec import Struct

from streamclf.messages.decoding import Envelope, Form, Refusal
from streamclf.messages.kinds import Inbound
from streamclf.results import Abstention, Explanation

Value = str | bytes | int | float

_json = msgspec.json.Encoder().encode


class Answer(Struct, omit_defaults=True, gc=False):
    """An item of the `predictions` stream."""

    id: str
    request: str
    label: str
    confidence: float
    scores: dict[str, float]
    learned: int
    abstain: Abstention | None = None
    explanation: Explanation | None = None


class Run(Struct, gc=False):
    """Consecutive entries for one stream that have the same field names. `values` holds them row after row."""

    names: tuple[str, ...]
    values: list[Value]


class Outbox:
    """Entries by destination, in order, and what they add to the model's counters."""

    def __init__(self) -> None:
        self.streams: dict[str, list[Run]] = {}
        self.counts: dict[str, int] = {}
        self.reviewed: list[str] = []  # Entries to take off the review queue.

    def count(self, name: str, amount: int = 1) -> None:
        if amount:
            self.counts[name] = self.counts.get(name, 0) + amount

    def add_rows(self, stream: str, names: tuple[str, ...], values: Sequence[Value]) -> None:
        if not values:
            return
        runs = self.streams.setdefault(stream, [])
        if runs and runs[-1].names == names:
            runs[-1].values += values
        else:
            runs.append(Run(names, list(values)))

    def add(self, stream: str, form: Form, records: list[Any]) -> None:
        """Write records (dicts or structs) in the form in which their causes came."""
        if form is not Form.PLAIN:
            self.add_rows(stream, ("msgpack",), [msgspec.msgpack.encode(records if form is Form.BATCH else records[0])])
            return
        for record in msgspec.to_builtins(records):
            values = [value if isinstance(value, str) else _json(value) for value in record.values()]
            self.add_rows(stream, tuple(record), values)

    def answer(self, envelopes: list[Envelope[Any]], outcomes: list[Any]) -> None:
        """Respond to requests, given an Answer or a Refusal for each of their items."""
        names, start, plain = Answer.__struct_fields__[:6], 0, Form.PLAIN
        usual: list[Value] = []  # Plain answers with nothing special are most of the traffic, and skip the routing.
        for envelope in envelopes:
            found = outcomes[start] if envelope.form is plain else None
            if type(found) is Answer and not (found.abstain or found.explanation or envelope.items[0].reply):
                confidence, scores = _json(found.confidence), _json(found.scores)
                usual += found.id, found.request, found.label, confidence, scores, found.learned
                start += 1
                continue
            self.add_rows("predictions", names, usual)
            usual.clear()
            self.respond("predict", envelope, outcomes[start : (start := start + len(envelope.items))], "predictions")
        self.add_rows("predictions", names, usual)

    def respond(
        self, source: Inbound, envelope: Envelope[Any], outcomes: list[Any], default: str | None = None
    ) -> None:
        """Send each item's outcome to its `reply`, else to `default`. None is no outcome; a Refusal is also listed."""
        replies = {item.reply for item in envelope.items}
        if len(replies) == 1 and not {Refusal, NoneType} & set(map(type, outcomes)):  # All go the same way.
            if stream := f"reply:{reply}" if (reply := replies.pop()) else default:
                self.add(stream, envelope.form, outcomes)
            return
        routes: dict[str, list[object]] = {}
        for index, (item, outcome) in enumerate(zip(envelope.items, outcomes, strict=True)):
            stream = default
            if isinstance(outcome, Refusal):
                stream, outcome = None, self._reject(source, envelope, index, outcome)
            if item.reply:
                stream = "reply:" + item.reply
            if stream and outcome is not None:
                routes.setdefault(stream, []).append(outcome)
        for stream, records in routes.items():
            self.add(stream, envelope.form, records)

    def _reject(self, source: Inbound, envelope: Envelope[Any], index: int, refusal: Refusal) -> dict[str, object]:
        cause = {**address(envelope, index), "code": refusal.code, "reason": refusal.reason}
        stream = "feedback" if getattr(envelope.items[index], "origin", None) else source
        self.add("rejected", Form.PLAIN, [{"stream": stream, **cause, "message": refusal.message}])
        self.count("rejected")
        self.count("rejected:" + refusal.code)
        return {"status": "rejected", **cause}


def address(envelope: Envelope[Any], index: int) -> dict[str, object]:
    """The fields that tell a sender which of their items an outcome is about."""
    item = envelope.items[index]
    origin = getattr(item, "origin", None)
    entry, number = split_name(origin) if origin else (envelope.entry, index if envelope.form is Form.BATCH else None)
    fields = {"entry": entry, "item": number, "id": getattr(item, "id", None)}
    return {name: value for name, value in fields.items() if value is not None}


def split_name(name: str) -> tuple[str, int | None]:
    """The entry id in an item's name, and the item's place if the entry is a batch."""
    entry, _, number = name.rpartition("-")
    return (entry, int(number)) if "-" in entry else (name, None)
