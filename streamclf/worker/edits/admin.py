"""Editing a served model's history.

An edit is resolved once, at its own place in the log, and recorded. The model that results is stored as a snapshot,
and every replica switches to it at one entry of the log. Labels that arrive meanwhile are applied on top.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from streamclf.common.suggestions import aimed_at
from streamclf.common.turns import give_way
from streamclf.errors import InputError, StreamclfError
from streamclf.messages import Update
from streamclf.messages.outcomes import Comparison
from streamclf.messages.settings import changed_settings, differences
from streamclf.models import Model
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import status
from streamclf.store.connection.link import BlockingLink
from streamclf.store.keys import order
from streamclf.store.training import layout, log, snapshots
from streamclf.store.training.edits import START, Edit, Place, after, end_of, erased_by, place_of
from streamclf.store.training.log import Position
from streamclf.store.training.snapshots import Kind, Snapshot
from streamclf.worker.edits import replay
from streamclf.worker.edits.history import History
from streamclf.worker.edits.stretches import LAST_SEQUENCE, parse_stretch, spelt
from streamclf.worker.learning import recovery
from streamclf.worker.learning.recovery import GapError
from streamclf.worker.learning.replica import Replica

# How the service is run, as against what the model has learnt.
_POLICY = ("min_confidence", "precision", "thresholds", "allowed_labels", "drift")


class RacedError(StreamclfError):
    def __init__(self) -> None:
        super().__init__("The model was changed by someone else meanwhile, so nothing was done. Try again.")


class Order(NamedTuple):
    """The item of the log that asks for an edit, and its job. The edit fails if it would change a setting to `keep`."""

    place: Place
    job: str
    keep: Collection[str] = ()


class Editor:
    """Makes one edit. Without an `order`, as from the command line, its place is the end of the log."""

    def __init__(self, link: BlockingLink, order: Order | None = None, *, mends: bool = False) -> None:
        """One that `mends` also works where the log has a gap or is gone. There is then no `live` model."""
        layout.upgrade(link)
        self._link, self._last_switch = link, snapshots.last_switch(link)
        self._begins = mends and not order and log.extent(link).replaced
        self.live: Model | None = None
        self.end = Position()
        try:
            if not self._begins:
                self.live, self.end = (replica := _caught_up(link)).model, replica.position
        except GapError:
            if order or not mends:
                raise
            self.end = log.tail(link)
        self._epoch, self.history = log.extent(link).epoch, History(link)
        self.place, self._job, self._keep = order or Order(after(self.end.entry), "")

    def replayed(self, edit: Edit) -> Model:
        """The model at the end of the log, under one more edit."""
        base, model = self.history.restore(self.history.bases(edit))
        model = self.history.replay(model, base, self.history.since(base, edit), base.position.entry, self.end.entry)
        if not self.history.continues(base):  # It was trimmed meanwhile.
            raise RacedError
        return model

    def switch(self, kind: Kind, edit: Edit, model: Model | None = None) -> Snapshot | None:
        """Record the edit and serve its model. Returns the snapshot of what was replaced, if one is kept.

        A job that is done again switches only once.
        """
        link, replaced = self._link, None
        if self._job and any(each.job == self._job for each in self.history.edits):
            return next(
                (each for each in self.history.listed[::-1] if (each.kind, each.job) == ("before", self._job)), None
            )
        model = model or self.replayed(edit)
        if kind != "erase":  # Without its encoder it could not answer. But nothing may stop an erasure.
            model.open_encoder()
        if self._begins:
            base = recovery.upload(link, model, recovery.describe(model, "base", self.end))
            if not snapshots.begin_epoch(link, base, self._epoch, new_log=True):
                raise RacedError
            status.announce(link, base.name, 0, model.report())
            return None
        if self.live and (kept := sorted(differences(self.live.settings, model.settings).keys() & set(self._keep))):
            raise InputError(f"That would change {' and '.join(kept)}, which this sender may not do.", "forbidden")
        if self.live and kind not in ("forget", "erase"):
            replaced = recovery.upload(link, self.live, recovery.describe(self.live, "before", self.end, job=self._job))
            if not snapshots.keep(link, replaced, self._epoch):
                raise RacedError
        snapshot = recovery.upload(link, model, recovery.describe(model, kind, self.end, job=self._job))
        if not snapshots.switch(
            link, snapshot, msgspec.structs.replace(edit, job=self._job), self._epoch, self._last_switch
        ):
            raise RacedError
        status.announce(link, self._epoch, self.end.count + 1, model.report())
        return replaced


def current(link: BlockingLink) -> Model:
    """The model as a worker would serve it now."""
    return _caught_up(link).model


def import_model(link: BlockingLink, model: Model) -> Snapshot | None:
    """Replace the model. Its policy stays, except where the new model has one of its own. So do erasures."""
    _keep_settings(link, model, set(_POLICY) - differences(Settings(), model.settings).keys())
    editor = Editor(link, mends=True)
    model.erase_fingerprints(erased_by(editor.history.edits))
    return editor.switch("import", Edit.replacing(editor.place), model)


def roll_back(link: BlockingLink, name: str, asked: Order | None = None) -> Snapshot | None:
    """Drop all that followed a snapshot. One that the log does not lead on from replaces the model instead."""
    if not any(each.name == name for each in snapshots.listing(link)):
        cure = aimed_at("See them with: streamclf rollback --list", link.keys.model)
        raise InputError(f"There is no snapshot {name!r}. {cure}", "bad_snapshot")
    editor = Editor(link, asked, mends=True)
    history, place = editor.history, editor.place
    if not (target := next((each for each in history.listed if each.name == name), None)):
        raise RacedError
    undone = frozenset(
        each.switch for each in history.edits if order(each.switch) > target.place and each.place < place
    )
    edit = Edit("drop", after(target.switch or target.position.entry), place, place, undone)
    if editor.live and target in history.bases(edit):
        return editor.switch("rollback", edit)
    model, edit = recovery.restore(link, target), Edit.replacing(place)
    _keep_settings(link, model, ADJUSTABLE)
    erasures = [each for each in history.edits if each.action == "erase"]
    start = f"{place[0] - 1}-{LAST_SEQUENCE}" if asked else editor.end.entry
    return editor.switch("rollback", edit, history.replay(model, target, [*erasures, edit], start, editor.end.entry))


def drop(link: BlockingLink, stretch: str, asked: Order | None = None) -> Snapshot | None:
    """Go on as if a stretch of the log had never been sent. It ends, at the latest, where it is asked for."""
    start, end = parse_stretch(stretch)
    editor, extent = Editor(link, asked), log.extent(link)
    if extent.added > extent.length and order(start) < order(extent.first):
        cure = aimed_at("Start the stretch after that entry, or see `streamclf rollback --list`.", link.keys.model)
        cause = f"The training log has been trimmed, and now begins at {spelt(extent.first)}."
        raise InputError(f"{cause} What came before it cannot be dropped. {cure}", "bad_drop")
    if not (held := log.first_between(link, start, end)) or place_of(held) >= editor.place:
        span = f" It runs from {spelt(extent.first)} to {spelt(extent.last)}." * bool(extent.length)
        raise InputError(f"The training log has no entry in {stretch[:200]}.{span}", "bad_drop")
    first, last = place_of(held), min(end_of(end), editor.place)
    undone = frozenset(each.switch for each in editor.history.edits if first <= each.named_at <= last)
    if not editor.history.bases(edit := Edit("drop", first, editor.place, last, undone)):
        oldest = editor.history.bases(Edit("forget", START, editor.place))[0]
        if oldest.switch and oldest != editor.history.continued()[0]:
            cause = f"The {oldest.kind} at {spelt(oldest.switch)} replaced the model after that stretch."
            raise InputError(f"{cause} Extend the stretch over it, or use --to.", "bad_drop")
        reason = f"No kept snapshot precedes that stretch. The oldest is at {spelt(oldest.position.entry)}."
        raise InputError(reason, "bad_drop")
    return editor.switch("drop", edit)


def forget_source(link: BlockingLink, source: str, asked: Order) -> tuple[int, int]:
    """Returns how many labels went, and how many examples, of any source, were evicted beyond the log's reach."""
    editor = Editor(link, asked)
    history, edit = editor.history, Edit("forget", START, asked.place, source=source)
    base, model = history.restore(history.bases(edit))
    if end_of(base.position.entry) > edit.place:  # The log has been trimmed since. The item itself did what it could.
        return 0, model.report().evicted
    earlier = [each for each in history.since(base) if each.job != asked.job]
    remembered = model.page_of_examples(slice(0), source=source)[1]
    count = 0 if any(each.source == source for each in earlier) else remembered
    # An import may yet be undone, or done again, and this edit must then hold for the other side of it too.
    first = START if remembered or any(each.replaces for each in history.edits) else None
    for place, item in history.items(base.position.entry, editor.end.entry, source):
        if isinstance(item, Update) and item.op != "forget" and edit.takes_out(place, item):
            first, count = first or place, count + (not any(each.takes_out(place, item) for each in earlier))
    if first:
        editor.switch("forget", msgspec.structs.replace(edit, first=first))
    return count, model.report().evicted


def rebuild(
    link: BlockingLink, changes: Mapping[str, Any], switch: bool, asked: Order | None = None
) -> tuple[Comparison, Snapshot | None]:
    """Teach the remembered examples to a model of other settings, and compare the two."""
    changed_settings(log.settings(link) or Settings(), changes)  # A mistake should cost nothing.
    if not switch:
        return _compare(served := current(link), replay.rebuilt(served, dict(changes))), None
    editor = Editor(link, asked)
    edit, live = Edit("rebuild", editor.place, editor.place, settings=dict(changes)), editor.live
    assert live
    if asked and any(each.job == asked.job for each in editor.history.edits):  # A worker that has died made it.
        replaced = editor.switch("rebuild", edit)
        return _compare(recovery.restore(link, replaced) if replaced else live, live), replaced
    model = editor.replayed(edit)
    return _compare(live, model), editor.switch("rebuild", edit, model)


def accept_gap(link: BlockingLink) -> None:
    """Go on from the newest sound snapshot with whatever the log still holds."""
    with suppress(GapError):
        current(link)
        raise InputError("The training log has no gap.")
    history = (editor := Editor(link, mends=True)).history
    base, model = history.restore(snapshots.timeline(history.listed)[::-1])
    model = history.replay(model, base, history.since(base), base.position.entry, editor.end.entry)
    editor.switch("drop", Edit.replacing(editor.place), model)


def _keep_settings(link: BlockingLink, model: Model, names: Collection[str]) -> None:
    if served := log.settings(link):
        model.reconfigure(model.settings.changed(**{name: getattr(served, name) for name in names}))


def _compare(live: Model, rebuilt: Model) -> Comparison:
    give_way()
    old, new = live.report(), rebuilt.report()
    # If the memory lacks some of the live model's samples, its settings are scored on those that it has.
    accuracy = old.accuracy if old.samples == new.samples else live.rebuilt().report().accuracy
    lost_labels = [label for label in old.labels if label not in new.labels]
    lost = old.evicted + max(0, old.held - new.held)
    return Comparison(new.samples, accuracy, new.accuracy, old.remembered - old.held, lost, lost_labels)


def _caught_up(link: BlockingLink) -> Replica:
    if not (log.settings(link) or snapshots.listing(link) or log.extent(link).added):
        reason = f"Redis at {link.server.name} has no model {link.keys.model!r}. Check --model, or train it."
        raise InputError(reason, "unknown_model")
    replica = Replica(link, Settings())
    replica.catch_up()
    return replica
