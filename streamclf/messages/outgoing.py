"""What a worker writes in response to some entries, gathered so that one script call can write it all."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter
from types import NoneType
from typing import Any

import msgspec
from msgspec import Struct

from streamclf.messages.decoding import Envelope, Form, Rejected
from streamclf.messages.kinds import Inbound, Update
from streamclf.messages.outcomes import Answer, Change, Receipt
from streamclf.messages.tables import Chunk, Table

Value = str | bytes | int | float

_json = msgspec.json.Encoder().encode
_USUAL_ANSWER = ("id", "request", "label", "confidence", "scores", "learned", "familiarity")
_MOST_UNKNOWN_NAMES = 50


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
        self.audits: dict[str, str] = {}  # Requests that enter it as audits: `answered` or `abstained`.

    def count(self, name: str, amount: int = 1) -> None:
        if amount:
            self.counts[name] = self.counts.get(name, 0) + amount

    def count_unknown_fields(self, chunk: Chunk) -> None:
        if isinstance(chunk, Table):
            names = list(chunk.first.unknown) * len(chunk)
        else:
            names = list(chain.from_iterable(map(attrgetter("unknown"), chunk)))
        for name, amount in Counter(names).most_common(_MOST_UNKNOWN_NAMES) if names else ():
            self.count("unknown:" + name[:64], amount)

    def add_rows(self, stream: str, names: tuple[str, ...], values: Sequence[Value]) -> None:
        if not values:
            return
        runs = self.streams.setdefault(stream, [])
        if runs and runs[-1].names == names:
            runs[-1].values += values
        else:
            runs.append(Run(names, list(values)))

    def add(self, stream: str, form: Form, records: list[Any]) -> None:
        """Write records (dicts or structs) in the form of the entry that they respond to."""
        if form is not Form.PLAIN:
            self.add_rows(stream, ("msgpack",), [msgspec.msgpack.encode(records if form is Form.BATCH else records[0])])
            return
        for record in msgspec.to_builtins(records):
            values = [value if isinstance(value, str) else _json(value) for value in record.values()]
            self.add_rows(stream, tuple(record), values)

    def answer(self, chunk: Chunk, outcomes: list[Any]) -> None:
        """Respond to requests, given an outcome for each of their items."""
        if isinstance(chunk, Table) and chunk.form is Form.PLAIN:
            return self._add_plain_answers(outcomes)
        if isinstance(chunk, Table):
            for _, rows in chunk.spans():
                self.add(
                    f"reply:{chunk.common.reply}" if chunk.common.reply else "predictions", Form.BATCH, outcomes[rows]
                )
            return None
        written = start = 0
        for envelope in chunk:
            stop = start + len(envelope.items)
            if envelope.form is not Form.PLAIN or type(outcomes[start]) is not Answer or envelope.items[0].reply:
                self._add_plain_answers(outcomes[written:start])
                self.respond("predict", envelope, outcomes[start:stop], "predictions")
                written = stop
            start = stop
        return self._add_plain_answers(outcomes[written:])

    def _add_plain_answers(self, answers: list[Answer]) -> None:
        """Those with nothing special are most of the traffic, so their fields are written by hand."""
        values: list[Value] = []
        for each in answers:
            if each.abstain or each.explanation or each.labels is not None or each.audit:
                self.add_rows("predictions", _USUAL_ANSWER, values)
                self.add("predictions", Form.PLAIN, [each])
                values = []
            else:
                values += each.id, each.request, each.label, _json(each.confidence), _json(each.scores)
                values += _json(each.learned), _json(each.familiarity)
        self.add_rows("predictions", _USUAL_ANSWER, values)

    def respond(
        self, source: Inbound, envelope: Envelope[Any], outcomes: list[Any], default: str | None = None
    ) -> None:
        """Send each item's outcome to its `reply`, else to `default`. None is no outcome. Rejections are listed too."""
        replies = {item.reply for item in envelope.items}
        if len(replies) == 1 and not {Rejected, NoneType} & set(map(type, outcomes)):  # All go the same way.
            if stream := f"reply:{reply}" if (reply := replies.pop()) else default:
                self.add(stream, envelope.form, outcomes)
            return
        routes: dict[str, list[object]] = {}
        for index, (item, outcome) in enumerate(zip(envelope.items, outcomes, strict=True)):
            stream = default
            if isinstance(outcome, Rejected):
                receipt = addressed(Receipt("rejected"), envelope, index)
                first_sent_to = "feedback" if getattr(item, "origin", None) else source
                stream, outcome = None, self.reject(first_sent_to, receipt, outcome)
            if item.reply:
                stream = "reply:" + item.reply
            if stream and outcome is not None:
                routes.setdefault(stream, []).append(outcome)
        for stream, records in routes.items():
            self.add(stream, envelope.form, records)

    def record(self, update: Update, receipt: Receipt, job: str = "") -> None:
        """List an operation among the model's changes, unless it was one example or description, or no change."""
        is_about_one = update.op in ("learn", "describe") or (update.id is not None and update.op != "erase")
        if not is_about_one and receipt.status not in ("rejected", "compared"):
            given: dict[str, Any] = {name: getattr(update, name) for name in ("label", "to", "source", "drop")}
            change = Change(update.op, receipt.entry, merged=receipt.merged, job=job, count=receipt.count, **given)
            self.add("changes", Form.MAP, [change])

    def reject(self, source: Inbound, receipt: Receipt, rejected: Rejected) -> Receipt:
        """List and count the item that `receipt` is addressed to. Returns its rejection."""
        receipt = Receipt("rejected", receipt.entry, receipt.item, receipt.id, rejected.code, rejected.reason)
        cause = {name: value for name, value in msgspec.to_builtins(receipt).items() if name != "status"}
        self.add("rejected", Form.PLAIN, [{"stream": source, **cause, "message": rejected.message}])
        self.count("rejected")
        self.count("rejected:" + rejected.code)
        return receipt


def addressed(receipt: Receipt, envelope: Envelope[Any], index: int) -> Receipt:
    """The receipt, with the fields filled in that tell a sender which of their items it is about."""
    item = envelope.items[index]
    if origin := getattr(item, "origin", None):
        receipt.entry, receipt.item = split_name(origin)
    else:
        receipt.entry, receipt.item = envelope.entry, index if envelope.form is Form.BATCH else None
    receipt.id = item.id
    return receipt


def split_name(name: str) -> tuple[str, int | None]:
    """The entry id in an item's name, and the item's place if the entry is a batch."""
    entry, _, number = name.rpartition("-")
    return (entry, int(number)) if "-" in entry else (name, None)
