"""Applying entries of the training log to a model. What happens depends on the model and the entries alone."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import chain, pairwise, repeat
from typing import Any, NamedTuple

import msgspec

from streamclf.errors import InputError
from streamclf.fingerprints import identity, of_copies
from streamclf.messages import Chunk, Entry, Envelope, Form, Rejected, Table, Update, decode_in_chunks
from streamclf.messages.jobs import Job
from streamclf.messages.kinds import SettingChanges
from streamclf.messages.outcomes import Done, Receipt
from streamclf.messages.outgoing import Outbox, addressed
from streamclf.messages.settings import changed_settings
from streamclf.messages.tables import entry_ids, item_count
from streamclf.models import Model
from streamclf.results import fold_label
from streamclf.settings import Settings
from streamclf.store.keys import order
from streamclf.turns import give_way

ItemResult = Done | Receipt | Job | Rejected  # A bare status stands for a receipt that says no more.

_CHUNK_ITEMS = 4000
_CONFIG, _SWITCH = [b"op", b"config"], [b"op", b"switch"]


def is_config(entry: Entry) -> bool:
    return entry[1][:2] == _CONFIG


def is_switch(entry: Entry) -> bool:
    return entry[1][:2] == _SWITCH


class Applied(NamedTuple):
    """Entries, and the result of each of their items."""

    chunk: Chunk
    results: list[ItemResult]

    def after(self, entry: str) -> "Applied":
        rest = self.chunk[bisect_right(entry_ids(self.chunk), order(entry), key=order) :]
        return Applied(rest, self.results[len(self.results) - item_count(rest) :])


class Segment(NamedTuple):
    """Entries of updates, or the one entry that configures or switches the model."""

    entries: list[Entry]
    chunks: Iterator[Chunk]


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
    """Apply a segment, chunk by chunk. A switch that comes this far has no snapshot, and is rejected as an update."""
    if is_config(segment.entries[0]):
        yield _configure(model, segment.entries[0])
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
    outbox.count("trained", len(results) - outbox.counts.get("rejected", 0))
    outbox.count_unknown_fields(chunk)
    return outbox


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
            outcomes.append(result)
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
        at for at, item in enumerate(items) if type(item) is Rejected or item.op != "learn" or item.review_entry
    ]:
        results += _learn(model, items[start:stop])
        results.append(items[stop] if type(items[stop]) is Rejected else _apply_alone(model, items[stop]))
        start = stop + 1
    return results + _learn(model, items[start:])


def _learn_table(model: Model, table: Table) -> Applied:
    columns = table.columns
    results: list[Any] = model.learn_each(
        columns["text"],
        [[label] for label in columns["label"]] if _takes_tags(model) else columns["label"],
        ids=columns.get("id"),
        via=table.common.via,
        source=columns.get("source"),
    )
    if {str}.issuperset(map(type, results)):
        return Applied(table, results)
    envelopes = list(table)  # A rejection quotes its message.
    return Applied(envelopes, _with_rejections(_items_of(envelopes), results))


def _learn(model: Model, updates: list[Update]) -> list[ItemResult]:
    if not updates:
        return []
    labels = [update.label for update in updates]
    if None in labels or _takes_tags(model):
        try:
            labels = [_label(model, update) for update in updates]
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
    )
    return _with_rejections(updates, results)


def _with_rejections(updates: list[Update], results: list[Any]) -> list[ItemResult]:
    return [
        Rejected.of(update, result) if isinstance(result, InputError) else result
        for update, result in zip(updates, results, strict=True)
    ]


def _takes_tags(model: Model) -> bool:
    return model.settings.method == "tags"


def _label(model: Model, update: Update) -> Any:
    """A list for a model of tags, and one label for the others."""
    labels = update.given_labels()
    if _takes_tags(model):
        return labels
    if len(labels) != 1:
        reason = f"This model gives a text one label, not {len(labels)}. For several, make one with method=tags."
        raise InputError(reason, "bad_labels")
    return labels[0]


def _apply_alone(model: Model, update: Update) -> ItemResult:
    give_way()
    if update.op in ("learn", "relabel"):
        model.open_encoder()  # Failing at that is this replica's fault, and must not reject the item.
    try:
        return _operate(model, update)
    except InputError as error:
        return Rejected.of(update, error)


def _operate(model: Model, update: Update) -> ItemResult:
    source = None if update.source is None else str(update.source)
    match update.op:
        case "learn":
            _label(model, update)
            previous = next(model.examples(id=update.id), None) if update.id else None
            [result] = _learn(model, [update])
            return Receipt(result, previous=previous) if isinstance(result, str) else result
        case "relabel":
            model.relabel(str(update.id), _label(model, update), source=source)
            return "replaced"
        case "forget" if update.id is not None:
            model.forget(update.id)
            return "forgotten"
        case "forget":
            return Job(update, Receipt("forgotten", count=model.forget_source(str(source))))
        case "erase":
            return _erase(model, update)
        case "rename":
            return _rename(model, str(update.label), str(update.to), merge=update.merge)
        case "retire":
            model.retire(str(update.label))
            return Receipt("retired")
        case "undo_drift":
            model.undo_drift()
            return Receipt("undone")
        case "teach_held":
            return Receipt("taught", count=model.teach_held())
        case "rebuild" | "rollback":  # The job does it all, and changes the model by a switch.
            return Job(update, Receipt("switched"))


def _erase(model: Model, update: Update) -> Job:
    """Takes out what is remembered. The job finds the rest."""
    digests = of_copies(update.item(), update.vector)
    if update.id is not None or update.source is not None:
        for example in model.examples(id=update.id, source=None if update.source is None else str(update.source)):
            digests |= of_copies(example.text, example.vector)
    receipt, given = (
        Receipt("erased", count=len(model.erase_fingerprints(digests))),
        identity(update.item(), update.vector),
    )
    named = Update(
        op="erase", id=update.id, source=update.source, reply=update.reply, text="" if update.content() else None
    )
    return Job(named, receipt, sorted(digests, key=lambda digest: (digest != given, digest)))


def _rename(model: Model, old: str, new: str, *, merge: bool) -> Receipt:
    report = model.report()
    others = set(map(fold_label, report.labels)) - {fold_label(report.aliases.get(fold_label(old)) or old)}
    if (merged := fold_label(new) in others) and not merge:
        raise InputError(f"There is a label {new!r} already, so this would merge the two.", "label_exists")
    model.rename(old, new)
    return Receipt("renamed", merged=merged)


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
