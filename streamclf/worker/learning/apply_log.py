"""Applying entries of the training log to a model. What happens depends on the model and the entries alone."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import chain, pairwise, repeat
from operator import countOf
from typing import Any, NamedTuple

import msgspec

from streamclf.common.fingerprints import of_example
from streamclf.common.turns import give_way
from streamclf.errors import InputError
from streamclf.messages import Chunk, Entry, Envelope, Form, Rejected, Table, Update, decode_in_chunks
from streamclf.messages.jobs import Job
from streamclf.messages.kinds import SettingChanges
from streamclf.messages.operations import OPERATIONS, Done
from streamclf.messages.outcomes import Receipt
from streamclf.messages.outgoing import Outbox, addressed
from streamclf.messages.settings import changed_settings
from streamclf.messages.summaries import Summary, is_summary
from streamclf.messages.tables import entry_ids, item_count
from streamclf.models import Model
from streamclf.settings import Settings
from streamclf.store.keys import order
from streamclf.worker.learning import operations
from streamclf.worker.learning.operations import label_for, takes_tags

ItemResult = Done | Receipt | Job | Rejected  # A bare status stands for a receipt that says no more.

# An operation without a function fails here, as the worker starts.
_FUNCTIONS: dict[str, Callable[[Model, Update], Receipt | Job]] = {op: getattr(operations, op) for op in OPERATIONS}
_CHUNK_ITEMS = 4000
_CONFIG, _SWITCH = [b"op", b"config"], [b"op", b"switch"]


def is_config(entry: Entry) -> bool:
    return entry[1][:2] == _CONFIG


def is_switch(entry: Entry) -> bool:
    return entry[1][:2] == _SWITCH


def _stands_alone(entry: Entry) -> bool:
    return is_config(entry) or is_switch(entry) or is_summary(entry)


class Applied(NamedTuple):
    """Entries, and the result of each of their items."""

    chunk: Chunk
    results: list[ItemResult]

    def after(self, entry: str) -> "Applied":
        rest = self.chunk[bisect_right(entry_ids(self.chunk), order(entry), key=order) :]
        return Applied(rest, self.results[len(self.results) - item_count(rest) :])


class Segment(NamedTuple):
    """Entries of updates, or one entry that configures or switches the model, or summarises requests."""

    entries: list[Entry]
    chunks: Iterator[Chunk]


def segments(entries: list[Entry]) -> list[Segment]:
    """The first chunk is decoded now, and the others as they are needed."""
    alone = [at for at, entry in enumerate(entries) if entry[1][0] == b"op" and _stands_alone(entry)]
    cuts = sorted({0, *alone, *(at + 1 for at in alone), len(entries)})
    parts = [entries[start:stop] for start, stop in pairwise(cuts)]
    chunks = [decode_in_chunks("train", part, _CHUNK_ITEMS) for part in parts]
    if chunks:
        chunks[0] = chain([next(chunks[0])], chunks[0])
    return list(map(Segment, parts, chunks))


def apply(model: Model, segment: Segment) -> Iterator[Applied]:
    """Apply a segment, chunk by chunk. A switch that comes this far has no snapshot, and is rejected as an update."""
    if is_config(segment.entries[0]):
        yield _configure(model, segment.entries[0])
        return
    if is_summary(segment.entries[0]):
        yield _observe(model, segment.entries[0])
        return
    for chunk in segment.chunks:
        if isinstance(chunk, Table):
            yield _learn_table(model, chunk)
        else:
            yield Applied(chunk, apply_items(model, _items_of(chunk)))


def _items_of(envelopes: list[Envelope[Any]]) -> list[Any]:
    return [item for envelope in envelopes for item in envelope.items]


def without_items(entry: str) -> Applied:
    """The result of an entry that holds no updates."""
    return Applied([Envelope(entry, Form.PLAIN, [])], [])


def outbox_for(applied: Applied) -> Outbox:
    """The replies, rejections, jobs and counts that applying caused."""
    outbox, (chunk, results), start = Outbox(), applied, 0
    if isinstance(chunk, Table):
        _add_receipts(chunk, results, outbox)
    else:
        for envelope in chunk:
            own = results[start : (start := start + len(envelope.items))]
            for item, result in zip(envelope.items, own, strict=True):
                if item.reply or type(result) is not str:
                    _respond(envelope, own, outbox)
                    break
    outbox.count("trained", len(results) - countOf(map(type, results), Rejected))
    outbox.count_unknown_fields(chunk)
    return outbox


def refusal(item: Update | Rejected, result: Rejected) -> Receipt | None:
    """The receipt of a rejected operation whose sender awaits it. No label is lost, so it is not listed or counted."""
    if type(item) is Update and item.reply and not item.is_new_label:
        return Receipt("rejected", code=result.code, reason=result.reason)
    return None


def _add_receipts(table: Table, results: list[Any], outbox: Outbox) -> None:
    """Only a table of batches can have a `reply`."""
    for entry, rows in table.spans() if table.common.reply else ():
        ids = table.columns["id"][rows] if "id" in table.columns else repeat(None)
        receipts = map(Receipt, results[rows], repeat(entry), range(rows.stop - rows.start), ids)
        outbox.add(f"reply:{table.common.reply}", Form.BATCH, list(receipts))


def _respond(envelope: Envelope[Update], results: list[ItemResult], outbox: Outbox) -> None:
    outcomes: list[Receipt | Rejected | None] = []
    for index, (item, result) in enumerate(zip(envelope.items, results, strict=True)):
        if isinstance(result, Rejected):
            outcomes.append(addressed(told, envelope, index) if (told := refusal(item, result)) else result)
            continue
        if isinstance(result, Job):  # It sends the receipt once it is done.
            addressed(result.receipt, envelope, index)
            result.entry, result.form = envelope.entry, envelope.form
            outbox.add("jobs", Form.MAP, [result])
            outcomes.append(None)
            continue
        if isinstance(item, Update) and item.review_entry:
            outbox.reviewed.append(item.review_entry)
        outcomes.append(receipt := addressed(Receipt(result) if isinstance(result, str) else result, envelope, index))
        if isinstance(item, Update):
            outbox.record(item, receipt)
    outbox.respond("train", envelope, outcomes)


def apply_items(model: Model, items: list[Any]) -> list[ItemResult]:
    """Examples are learnt in batches, between the items that need a call of their own."""
    results: list[ItemResult] = []
    start = 0
    for stop in [
        at
        for at, item in enumerate(items)
        if type(item) is Rejected or item.op != "learn" or item.review_entry or item.expect
    ]:
        results += _learn(model, items[start:stop])
        results.append(items[stop] if type(items[stop]) is Rejected else _apply_alone(model, items[stop]))
        start = stop + 1
    return results + _learn(model, items[start:])


def _learn_table(model: Model, table: Table) -> Applied:
    columns = table.columns
    results: list[Any] = model.learn_each(
        columns["text"],
        [[label] for label in columns["label"]] if takes_tags(model) else columns["label"],
        ids=columns.get("id"),
        via=table.common.via,
        source=columns.get("source"),
        machine=table.common.machine,
    )
    if {str}.issuperset(map(type, results)):
        return Applied(table, results)
    envelopes = list(table)  # A rejection quotes its message.
    return Applied(envelopes, _with_rejections(_items_of(envelopes), results))


def _learn(model: Model, updates: list[Update]) -> list[ItemResult]:
    if not updates:
        return []
    labels = [update.label for update in updates]
    if None in labels or takes_tags(model):
        try:
            labels = [label_for(model, update) for update in updates]
        except InputError:
            return [_apply_alone(model, update) for update in updates]
    ids, vectors = [update.id for update in updates], [update.vector for update in updates]
    sources = [update.source for update in updates]
    results = model.learn_each(
        [update.text if update.tokens is None and update.fields is None else update.item() for update in updates],
        labels,
        ids=ids if any(ids) else None,
        vectors=vectors if any(vectors) else None,
        via=[update.via for update in updates],
        source=sources if any(sources) else None,
        machine=[update.machine for update in updates],
    )
    return _with_rejections(updates, results)


def _with_rejections(updates: list[Update], results: list[Any]) -> list[ItemResult]:
    return [
        Rejected.of(update, result) if isinstance(result, InputError) else result
        for update, result in zip(updates, results, strict=True)
    ]


def _apply_alone(model: Model, update: Update) -> ItemResult:
    give_way()
    if update.op in ("learn", "relabel", "describe") or (update.op == "rename" and model.descriptions):
        model.open_encoder()  # Failing at that is this replica's fault, and must not reject the item.
    try:
        if update.expect and update.expect != of_example(next(model.examples(id=update.id or ""), None)):
            raise InputError("The example has been changed or forgotten meanwhile, and that stays.", "changed")
        return _learn_alone(model, update) if update.op == "learn" else _FUNCTIONS[update.op](model, update)
    except InputError as error:
        return Rejected.of(update, error)


def _learn_alone(model: Model, update: Update) -> ItemResult:
    label_for(model, update)
    previous = next(model.examples(id=update.id), None) if update.id else None
    [result] = _learn(model, [update])
    return Receipt(result, previous=None if result == "kept" else previous) if isinstance(result, str) else result


def configured(settings: Settings, entry: Entry) -> Settings:
    return changed_settings(settings, msgspec.json.decode(entry[1][-1], type=SettingChanges))


def _configure(model: Model, entry: Entry) -> Applied:
    name, content = entry[0].decode(), entry[1][-1]
    try:
        model.reconfigure(configured(model.settings, entry))
    except (ValueError, msgspec.DecodeError) as error:
        rejected = Rejected("bad_setting", str(error), content[:4096].decode(errors="backslashreplace"))
        return Applied([Envelope(name, Form.PLAIN, [rejected])], [rejected])
    return without_items(name)


def _observe(model: Model, entry: Entry) -> Applied:
    try:
        summary = Summary.of(entry)
        model.observe_summary(summary.observations, summary.requests)
    except (ValueError, msgspec.DecodeError) as error:
        rejected = Rejected("bad_op", f"Only workers write the operation observe ({error}).", "")
        return Applied([Envelope(entry[0].decode(), Form.PLAIN, [rejected])], [rejected])
    return without_items(entry[0].decode())
