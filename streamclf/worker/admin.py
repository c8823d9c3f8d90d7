"""Replacing a served model. The new one is stored as a snapshot, and every replica switches at one entry of the log."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from streamclf.errors import InputError, StreamclfError
from streamclf.messages.outcomes import Comparison
from streamclf.messages.settings import changed_settings, differences
from streamclf.models import Model
from streamclf.settings import Settings
from streamclf.store import layout, log, snapshots, status
from streamclf.store.link import BlockingLink
from streamclf.store.log import Position
from streamclf.store.snapshots import Kind, Snapshot
from streamclf.worker import recovery
from streamclf.worker.recovery import GapError
from streamclf.worker.replica import Replica

EntryRange = tuple[str, str]  # The first and last entry ids.

# How the service is run, as against what the model has learnt.
_POLICY = ("min_confidence", "precision", "thresholds", "allowed_labels", "drift")


class RacedError(StreamclfError):
    def __init__(self) -> None:
        super().__init__("The model was changed by someone else meanwhile, so nothing was done. Try again.")


def current(link: BlockingLink) -> Model:
    """The model as a worker would serve it now."""
    return _caught_up(link).model


def import_model(link: BlockingLink, model: Model) -> Snapshot | None:
    """Replace the model. Its policy stays, except where the new model has one of its own."""
    if served := log.settings(link):
        own = differences(Settings(), model.settings)
        kept = {name: getattr(served, name) for name in _POLICY if name not in own}
        model.reconfigure(msgspec.structs.replace(model.settings, **kept))
    return replace(link, "import", lambda *_: model)


def roll_back(
    link: BlockingLink, name: str, job: str = "", then: Callable[[Model, Position], None] = lambda *_: None
) -> Snapshot | None:
    """`then` is given the restored model and the log's end, before the switch."""

    def restored(_: object, end: Position) -> Model:
        then(model := recovery.restore(link, target), end)
        return model

    if done := switched_by(link, job):
        return _replaced_by(link, done)
    found = [snapshot for snapshot in snapshots.listing(link) if snapshot.name == name]
    if not found:
        cure = f"See them with: {link.keys.command('rollback --list')}"
        raise InputError(f"There is no snapshot {name!r}. {cure}", "bad_snapshot")
    [target] = found
    return replace(link, "rollback", restored, job=job)


def rebuild(
    link: BlockingLink, changes: Mapping[str, Any], switch: bool, job: str = ""
) -> tuple[Comparison, Snapshot | None]:
    """Teach the remembered examples to a model of other settings, and compare the two."""
    compared = []

    def rebuilt(live: Model | None, *_: object) -> Model:
        assert live
        model = live.rebuilt(**differences(live.settings, changed_settings(live.settings, changes)))
        compared.append(_compare(live, model))
        return model

    changed_settings(log.settings(link) or Settings(), changes)  # A mistake should cost nothing.
    replaced = replace(link, "rebuild", rebuilt, job=job) if switch else None
    if not compared:  # There is to be no switch, or a worker that has died made it.
        rebuilt(recovery.restore(link, replaced) if replaced else current(link))
    return compared[0], replaced


def replace(
    link: BlockingLink,
    kind: Kind,
    make: Callable[[Model | None, Position], Model],
    *,
    keep_replaced: bool = True,
    dropped: EntryRange | None = None,
    job: str = "",
) -> Snapshot | None:
    """Switch every replica to the model that `make` gives, from the served one and the log's end.

    Labels that arrive meanwhile are applied on top. A `job` switches only once. Returns the snapshot of what was
    replaced. If the log has a gap, there is no served model and no such snapshot.
    """
    layout.upgrade(link)
    if (extent := log.extent(link)).replaced and kind in ("import", "rollback", "drop"):
        _begin(link, make(None, Position()), extent.epoch)
        return None
    last_switch, live, replaced = snapshots.last_switch(link), None, None
    if done := switched_by(link, job):
        return _replaced_by(link, done)
    try:
        replica = _caught_up(link)
        live, end = replica.model, replica.position
    except GapError:
        if kind not in ("import", "rollback", "drop"):
            raise
        end = log.tail(link)
    if live and keep_replaced:
        replaced = recovery.upload(link, live, recovery.describe(live, "before", end, job=job))
        if not snapshots.keep(link, replaced, extent.epoch):
            raise RacedError
    model = make(live, end)
    description = recovery.describe(model, kind, end, dropped=dropped, job=job)
    if not snapshots.switch(link, recovery.upload(link, model, description), extent.epoch, last_switch):
        raise RacedError
    status.announce(link, extent.epoch, end.count + 1, model.report())
    return replaced


def switched_by(link: BlockingLink, job: str) -> Snapshot | None:
    return next((each for each in snapshots.listing(link) if job and each.job == job and each.switch), None)


def _replaced_by(link: BlockingLink, switch: Snapshot) -> Snapshot | None:
    found = (each for each in snapshots.listing(link) if each.kind == "before" and each.position == switch.position)
    return next(found, None)


def _compare(live: Model, rebuilt: Model) -> Comparison:
    old, new = live.report(), rebuilt.report()
    # If the memory lacks some of the live model's samples, its settings are scored on those that it has.
    accuracy = old.accuracy if old.samples == new.samples else live.rebuilt().report().accuracy
    lost_labels = [label for label in old.labels if label not in new.labels]
    lost = old.evicted + old.held
    return Comparison(new.samples, accuracy, new.accuracy, old.remembered - old.held, lost, lost_labels)


def _caught_up(link: BlockingLink) -> Replica:
    if not (log.settings(link) or snapshots.listing(link) or log.extent(link).added):
        reason = f"Redis at {link.server.name} has no model {link.keys.model!r}. Check --model, or train it."
        raise InputError(reason, "unknown_model")
    replica = Replica(link, Settings())
    replica.catch_up()
    return replica


def _begin(link: BlockingLink, model: Model, epoch: str) -> None:
    base = recovery.upload(link, model, recovery.describe(model, "base", Position()))
    if not snapshots.begin_epoch(link, base, epoch, new_log=True):
        raise RacedError
    status.announce(link, base.name, 0, model.report())
