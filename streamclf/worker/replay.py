"""Taking labels back by learning the log again without them, from a snapshot that precedes them."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from streamclf.errors import InputError
from streamclf.messages import Entry, Update, decode
from streamclf.messages.decoding import may_mention
from streamclf.messages.jobs import Job
from streamclf.messages.settings import differences
from streamclf.models import Model
from streamclf.store import log, scan, snapshots
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink
from streamclf.store.log import Position
from streamclf.store.snapshots import Snapshot
from streamclf.worker import admin, apply_log, recovery
from streamclf.worker.admin import EntryRange
from streamclf.worker.forgetting import DEPENDENT, Original
from streamclf.worker.recovery import GapError

_PAGE_ENTRIES = 200
_LAST_SEQUENCE = 2**64 - 1


def drop(link: BlockingLink, stretch: EntryRange, job: str = "") -> Snapshot | None:
    """Rebuild the model as if a stretch of the log had never been sent. Returns the snapshot of what it replaced."""
    line, extent = snapshots.timeline(snapshots.listing(link)), log.extent(link)
    if extent.added > extent.length and order(stretch[0]) < order(extent.first):
        raise InputError(
            f"The training log has been trimmed, and now begins at entry {extent.first}. What came before it cannot "
            f"be dropped. Start the stretch after that entry, or see `{link.keys.command('rollback --list')}`.",
            "bad_drop",
        )
    if not log.holds(link, *stretch):
        raise InputError(f"The training log has no entry from {stretch[0]} to {stretch[1]}.", "bad_drop")
    bases, dropped = _plan(line, stretch[0], [stretch])
    if bases[-1].place >= order(stretch[0]) and bases[-1].place != (0, 0):
        if bases[-1].switch and bases[-1] != line[0]:
            cause = f"The {bases[-1].kind} at entry {bases[-1].switch} replaced the model after that stretch."
            raise InputError(f"{cause} Extend the stretch over it, or use --to.", "bad_drop")
        reason = f"No kept snapshot precedes that stretch. The oldest is at entry {line[0].position.entry}."
        raise InputError(reason, "bad_drop")
    base, model, _ = recovery.newest_sound(link, bases)
    return admin.replace(
        link, "drop", lambda _, end: _replay(link, model, base, end, dropped), dropped=stretch, job=job
    )


def forget_source(link: BlockingLink, source: str, entry: str, job: str) -> tuple[int, int]:
    """Replay without what a source sent before `entry`.

    Returns how many of its labels went, and how many examples had been evicted before the replay's reach. Nothing
    records whose those were.
    """
    line = snapshots.timeline(snapshots.listing(link))
    if done := admin.switched_by(link, job):
        line = [snapshot for snapshot in line if snapshot.place < done.place]
    if not line:
        return 0, 0
    base, oldest, _ = recovery.newest_sound(link, _plan(line, "0-0", [])[0])
    remembered = sum(1 for _ in oldest.examples(source=source))
    beyond = oldest.report().evicted
    first, sent = _sent_by(link, source, base.position, entry)
    if base.place > order(entry) or not (remembered or sent):
        return 0, beyond
    since = base.position.entry if remembered else first
    bases, dropped = _plan(line, since, [])

    def replayed(_: object, end: Position) -> Model:
        start, model, _ = recovery.newest_sound(link, bases)
        return _replay(link, model, start, end, dropped)

    admin.replace(link, "forget", replayed, keep_replaced=False, dropped=(since, entry), job=job)
    return remembered + sent, beyond


def apply_later(link: BlockingLink, job: Job, model: Model, end: Position) -> None:
    """Apply what followed a job's item in the log. It was learnt while the job waited, and is not the job's to undo."""
    for entry in link.call("XRANGE", link.keys["train"], job.entry, job.entry):
        apply_log.apply_items(model, decode("train", entry).items[(job.receipt.item or 0) + 1 :])
    for entries in scan.pages(link, "train", job.entry, end.entry):
        for segment in apply_log.segments(entries):
            list(apply_log.apply(model, segment))


def accept_gap(link: BlockingLink) -> None:
    """Go on from the newest sound snapshot with whatever the log still holds."""
    try:
        admin.current(link)
    except GapError:
        base, model, _ = recovery.newest_sound(link, snapshots.timeline(snapshots.listing(link)), accept_gap=True)
        admin.replace(link, "drop", lambda _, end: _replay(link, model, base, end, [], gaps=True))
    else:
        raise InputError("The training log has no gap.")


def parse_range(given: str) -> EntryRange:
    """FROM..TO as entry ids or local times, or one entry id."""
    first, dots, last = given.partition("..")
    if not dots and not re.fullmatch(r"[0-9]+-[0-9]+", given):
        raise InputError(f"{given[:80]!r} is neither FROM..TO nor an entry id.", "bad_drop")
    return _entry_id(first, 0), _entry_id(last if dots else first, _LAST_SEQUENCE)


def _plan(line: list[Snapshot], since: str, dropped: list[EntryRange]) -> tuple[list[Snapshot], list[EntryRange]]:
    """The snapshots from which a replay could cover `since`, best last, and all the stretches that it must skip.

    A replay repeats the rebuilds that it passes. It also repeats drops and forgotten sources, and so starts before
    those too. It cannot pass a switch to any other model, and then starts there.
    """
    start, dropped = order(since), dropped.copy()
    for place in reversed(range(len(line))):
        snapshot = line[place]
        if snapshot.place < start:
            break
        if snapshot.switch and snapshot.kind != "rebuild" and not _within(snapshot.switch, dropped):
            if not snapshot.dropped:
                break
            if snapshot.kind == "drop":
                dropped.append(snapshot.dropped)
            start = min(start, order(snapshot.dropped[0]))
    else:
        # The log no longer reaches back to a stretch that was dropped, so the replay starts after that drop.
        drops = [at for at, each in enumerate(line) if each.kind == "drop" and each.dropped in dropped]
        lost = [at for at in drops if (0, 0) != line[0].place >= order((line[at].dropped or (since,))[0])]
        place = max(lost, default=0)
    earliest = max((at for at in range(place + 1) if line[at].switch), default=0)
    return line[earliest : place + 1], dropped


def _entries(link: BlockingLink, position: Position, end: str, *, gaps: bool = False) -> Iterator[list[Entry]]:
    while order(position.entry) < order(end):
        page = log.read(link, position, _PAGE_ENTRIES)
        if page.broken and not gaps:
            raise admin.RacedError
        if not page.entries:
            return
        position = Position.at(page.entries[-1], position.count + len(page.entries))
        yield [entry for entry in page.entries if order(entry[0].decode()) <= order(end)]


def _updates(entries: list[Entry], mentioning: str) -> Iterator[tuple[str, int, Update]]:
    for entry in entries:
        if may_mention(entry, mentioning):
            items = enumerate(decode("train", entry).items)
            yield from ((entry[0].decode(), index, item) for index, item in items if isinstance(item, Update))


def _sent_by(link: BlockingLink, source: str, position: Position, end: str) -> tuple[str, int]:
    """The first entry that holds a label from the source, and how many it has sent since it was last forgotten."""
    first, count = "", 0
    for entries in _entries(link, position, end):
        for entry, _, update in _updates(entries, source):
            if update.source == source and update.op in ("learn", "relabel"):
                first, count = first or entry, count + 1
            elif update.source == source and _forgets_source(update) and entry != end:
                first, count = "", 0
    return first, count


def _replay(
    link: BlockingLink, model: Model, base: Snapshot, end: Position, dropped: list[EntryRange], *, gaps: bool = False
) -> Model:
    """Apply the log from `base` to `end`, except the dropped stretches and the labels of sources forgotten later."""

    def kept(start: Position = base.position, stop: Position = end) -> Iterator[list[Entry]]:
        for entries in _entries(link, start, stop.entry, gaps=gaps):
            yield [entry for entry in entries if apply_log.is_config(entry) or not _within(entry[0].decode(), dropped)]

    forgotten = {
        str(update.source): (order(entry), index)
        for entries in kept()
        for entry, index, update in _updates(entries, "forget")
        if _forgets_source(update)
    }
    operations = (update.op for entries in kept() for op in DEPENDENT for *_, update in _updates(entries, op))
    original = Original(model) if forgotten and any(op in DEPENDENT for op in operations) else None
    for source in forgotten:
        if next(model.examples(source=source), None):
            model.forget_source(source)

    def is_forgotten(item: Any, entry: str, index: int) -> bool:
        until = forgotten.get(getattr(item, "source", ""))
        if until is None or (order(entry), index) > until:
            return False
        return item.op in ("learn", "relabel") or _forgets_source(item)

    def learn(entries: list[Entry]) -> None:
        for segment in apply_log.segments(entries):
            if apply_log.is_config(segment.entries[0]):
                for target in (model, original.model) if original else (model,):
                    list(apply_log.apply(target, segment))
                continue
            for envelopes in segment.chunks:
                items = [(item, each.entry, index) for each in envelopes for index, item in enumerate(each.items)]
                if original:
                    original.apply(model, [found[0] for found in items], [is_forgotten(*found) for found in items])
                else:
                    apply_log.apply_items(model, [found[0] for found in items if not is_forgotten(*found)])

    position = base.position
    for rebuild in _rebuilds(link, base, dropped):
        for entries in kept(position, rebuild.position):
            learn(entries)
        position = max(position, rebuild.position, key=lambda each: order(each.entry))
        model = _rebuilt_like(rebuild, model)
        if original:
            original.model = _rebuilt_like(rebuild, original.model)
    for entries in kept(position):
        learn(entries)
    return model


def _rebuilds(link: BlockingLink, base: Snapshot, dropped: list[EntryRange]) -> list[Snapshot]:
    later = (each for each in snapshots.listing(link) if each.kind == "rebuild" and each.place > base.place)
    return [each for each in later if each.switch and not _within(each.switch, dropped)]


def _rebuilt_like(rebuild: Snapshot, model: Model) -> Model:
    return model.rebuilt(**differences(model.settings, rebuild.settings))


def _forgets_source(update: Update) -> bool:
    return update.op == "forget" and update.id is None


def _within(entry: str, stretches: list[EntryRange]) -> bool:
    return any(order(first) <= order(entry) <= order(last) for first, last in stretches)


def _entry_id(given: str, sequence: int) -> str:
    if re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", given):
        return given if "-" in given else f"{given}-{sequence}"
    try:
        return f"{max(0, int(1000 * datetime.fromisoformat(given).timestamp()))}-{sequence}"
    except ValueError:
        reason = f"{given[:80]!r} is neither an entry id nor a time such as 2026-01-31T14:00."
        raise InputError(reason, "bad_drop") from None
