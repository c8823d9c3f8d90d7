"""Changing a served model from outside: its settings, an import, a rollback. Each becomes an entry in the log."""

from collections.abc import Callable, Mapping

from streamclf.errors import InputError, StreamclfError
from streamclf.models import Model, create
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import log, snapshots, status
from streamclf.store.keys import order
from streamclf.store.link import BlockingLink
from streamclf.store.log import Position
from streamclf.store.snapshots import Kind, Snapshot
from streamclf.worker import apply_log, recovery
from streamclf.worker.recovery import GapError
from streamclf.worker.replica import Replica

EntryRange = tuple[str, str]  # The first and last entry ids.

_PAGE_ENTRIES = 200
_RACED = "The model was changed by someone else meanwhile, so nothing was done. Try again."


def current(link: BlockingLink) -> Model:
    """The model as a worker would serve it now."""
    return _caught_up(link).model


def configure(link: BlockingLink, changes: Mapping[str, object]) -> Settings:
    """Change settings, or make the model with them if there is none."""
    if (stored := log.settings(link)) is None:
        model = create(Settings().changed(**changes))
        _begin(link, model, "new", "")
        return model.settings
    wanted = stored.changed(**changes)
    different = {name: getattr(wanted, name) for name in changes if getattr(wanted, name) != getattr(stored, name)}
    if fixed := [name for name in different if name not in ADJUSTABLE]:
        raise InputError(
            f"{' and '.join(fixed)} cannot change without retraining. Train a new model under another --model name; "
            "`streamclf export --examples` gives the examples that this one remembers.",
            "bad_setting",
        )
    if different:
        log.configure(link, different, wanted)
    return wanted


def import_model(link: BlockingLink, model: Model) -> Snapshot | None:
    """Replace the model. Like the next two, returns the snapshot of what was replaced."""
    return _replace(link, "import", lambda _: model)


def roll_back(link: BlockingLink, name: str) -> Snapshot | None:
    target = next((snapshot for snapshot in snapshots.listing(link) if snapshot.name == name), None)
    if target is None:
        raise InputError(f"There is no snapshot {name!r}. See them with: streamclf rollback --list")
    model = recovery.restore(link, target)
    return _replace(link, "rollback", lambda _: model)


def drop(link: BlockingLink, stretch: EntryRange) -> Snapshot | None:
    """Rebuild the model as if a stretch of the log had never been sent."""
    stretches, line = [stretch], snapshots.timeline(snapshots.listing(link))
    if not log.holds(link, *stretch):
        raise InputError(f"The training log has no entry from {stretch[0]} to {stretch[1]}.")
    for snapshot in reversed(line):
        if snapshot.switch and snapshot.place > _earliest(stretches) and not _within(snapshot.switch, stretches):
            if snapshot.kind != "drop":
                raise InputError(
                    f"The {snapshot.kind} at entry {snapshot.switch} replaced the model after that stretch. "
                    "Extend the stretch over it, or use --to."
                )
            stretches += [snapshot.dropped] if snapshot.dropped else []  # What was dropped stays dropped.
    earlier = [snapshot for snapshot in line if snapshot.place < _earliest(stretches) or snapshot.place == (0, 0)]
    if not earlier:
        raise InputError(f"No kept snapshot precedes that stretch. The log goes back to {line[0].position.entry}.")
    base, model, _ = recovery.newest_sound(link, earlier)
    return _replace(link, "drop", lambda end: _replay(link, model, base.position, end, stretches), stretch)


def accept_gap(link: BlockingLink) -> None:
    """Go on from the newest sound snapshot with whatever the log still holds."""
    try:
        _caught_up(link)
    except GapError:
        base, model, _ = recovery.newest_sound(link, snapshots.timeline(snapshots.listing(link)), accept_gap=True)
        _replace(link, "drop", lambda end: _replay(link, model, base.position, end, []))
    else:
        raise InputError("The training log has no gap.")


def _caught_up(link: BlockingLink) -> Replica:
    if not (log.settings(link) or snapshots.listing(link) or log.extent(link).added):
        raise InputError(f"Redis at {link.server.name} has no model {link.keys.model!r}. Check --model, or train it.")
    replica = Replica(link, Settings())
    replica.catch_up()
    return replica


def _replace(
    link: BlockingLink, kind: Kind, make: Callable[[Position], Model], dropped: EntryRange | None = None
) -> Snapshot | None:
    """Switch every replica to the model that `make` gives for the log's end. Later labels are applied on top."""
    if (extent := log.extent(link)).replaced:
        _begin(link, make(Position()), "base", extent.epoch)
        return None
    last_switch, before = snapshots.last_switch(link), None
    try:
        replica = _caught_up(link)
    except GapError:
        end = log.tail(link)
    else:
        end = replica.position
        before = recovery.upload(link, replica.model, recovery.describe(replica.model, "before", end))
        if not snapshots.keep(link, before, extent.epoch):
            raise StreamclfError(_RACED)
        del replica
    model = make(end)
    description = recovery.describe(model, kind, end, dropped=dropped)
    if not snapshots.switch(link, recovery.upload(link, model, description), extent.epoch, last_switch):
        raise StreamclfError(_RACED)
    status.announce(link, extent.epoch, end.count + 1, model.report())
    return before


def _begin(link: BlockingLink, model: Model, kind: Kind, epoch: str) -> None:
    base = recovery.upload(link, model, recovery.describe(model, kind, Position()))
    if not snapshots.begin_epoch(link, base, epoch, new_log=True):
        raise StreamclfError(_RACED)
    status.announce(link, base.name, 0, model.report())


def _replay(link: BlockingLink, model: Model, position: Position, end: Position, skipped: list[EntryRange]) -> Model:
    """Apply the log up to `end`, except the lessons in `skipped`. With nothing to skip, gaps are passed over."""
    while order(position.entry) < order(end.entry):
        page = log.read(link, position, _PAGE_ENTRIES)
        if page.broken and skipped:
            raise StreamclfError(_RACED)
        if not page.entries:
            break
        position = Position.at(page.entries[-1], position.count + len(page.entries))
        entries = [
            entry
            for entry in page.entries
            if order(name := entry[0].decode()) <= order(end.entry)
            and (apply_log.is_config(entry) or not _within(name, skipped))
        ]
        for segment in apply_log.segments(entries):
            for _ in apply_log.apply(model, segment):
                pass
    return model


def _earliest(stretches: list[EntryRange]) -> tuple[int, int]:
    return min(order(first) for first, _ in stretches)


def _within(entry: str, stretches: list[EntryRange]) -> bool:
    return any(order(first) <= order(entry) <= order(last) for first, last in stretches)
