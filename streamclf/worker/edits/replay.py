"""Learning the log again without the items that edits take out, but with what others did to them.

A relabelling, a renaming or a retirement may name what only such an item had brought. If it came before the edit, it
stays all the same. So examples and labels are set aside as they are taken out, each until the place of that edit.
"""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any

import msgspec

from streamclf.messages import Entry, Rejected, Update
from streamclf.messages.blanking import blank_in
from streamclf.messages.settings import changed_settings, differences
from streamclf.messages.summaries import is_summary
from streamclf.models import Model
from streamclf.results import Example, fold_label
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store.training.edits import START, Edit, Place, end_of, erased_by, place_of
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker.learning import apply_log

_HANDLE = re.compile(r"(#[0-9a-f]{16})[0-9a-f]{4}")


def name_of(id: object) -> str:
    """An id; or of a handle, the part that stands for the content."""
    return handle[1] if (handle := _HANDLE.fullmatch(str(id))) else str(id)


class Replay:
    def __init__(self, model: Model, base: Snapshot, edits: list[Edit], relabelled: set[str]) -> None:
        """`model` is that of `base`, and reflects none of the `edits`. Only `relabelled` examples are set aside."""
        self._model, self._relabelled = model, relabelled
        self._has_handles = any(name.startswith("#") for name in relabelled)
        self._drops = [edit for edit in edits if edit.action == "drop"]
        self._rebuilds = sorted((edit for edit in edits if edit.action == "rebuild"), key=lambda edit: edit.place)
        self._forgotten: dict[Any, list[Edit]] = defaultdict(list)
        self._examples: dict[str, tuple[Place, Update | None]] = {}  # None for one that was erased.
        self._labels: dict[str, Place] = {}
        self._queue: list[Update] = []
        self._settings: Settings | None = None  # As a dropped stretch has left them.
        self._configured_at = START

        model.erase_fingerprints(erased_by(edits))
        for label, until in base.erased_labels.items():
            self._set_labels_aside([label], until)
        for edit in sorted((edit for edit in edits if edit.action == "forget"), key=lambda edit: edit.place):
            self._forgotten[edit.source].append(edit)
            if end_of(base.position.entry) < edit.place and (examples := list(model.examples(source=edit.source))):
                for example in examples:
                    self._set_aside(_as_update(example), edit.place)
                model.forget_source(edit.source)

    def learn(self, entries: list[Entry]) -> None:
        start, end = (place_of(entry[0].decode()) for entry in (entries[0], entries[-1]))
        drops = [edit for edit in self._drops if start <= edit.last and edit.first[:2] <= end[:2]]
        for segment in apply_log.segments(entries):
            if apply_log.is_config(segment.entries[0]):
                self._configure(segment, drops)
                continue
            if is_summary(segment.entries[0]):
                self._observe(segment, drops)
                continue
            for envelope in (envelope for chunk in segment.chunks for envelope in chunk):
                milliseconds, sequence, _ = place_of(envelope.entry)
                for index, item in enumerate(envelope.items):
                    self._take(item, (milliseconds, sequence, index), drops)
        self._apply()

    def finish(self) -> Model:
        self._reach(None)
        return self._model

    def _take(self, item: Update | Rejected, place: Place, drops: list[Edit]) -> None:
        if isinstance(item, Rejected):
            if blank := blank_in(item):
                self._set_labels_aside(blank.labels, blank.erased_at)
                if blank.id in self._relabelled:
                    self._examples[str(blank.id)] = blank.erased_at, None
        elif edits := [edit for edit in (*drops, *self._forgotten.get(item.source, ())) if edit.takes_out(place, item)]:
            self._set_aside(item, min(edit.place for edit in edits))
        else:
            if self._settings or self._rebuilds:
                self._reach(place)
            self._keep(item, place)

    def _keep(self, update: Update, place: Place) -> None:
        if update.op in ("rename", "retire") and place < self._labels.get(fold_label(str(update.label)), START):
            if isinstance(result := self._apply(update), Rejected) and result.code == "unknown_label":
                self._model.redirect(str(update.label), str(update.to) if update.op == "rename" else None)
            self._set_labels_aside(
                [str(update.to)] * (update.op == "rename"), self._labels[fold_label(str(update.label))]
            )
        elif update.op == "relabel" and place < self._examples.get(name_of(update.id), (START,))[0]:
            self._relabel(update)
        else:
            self._queue.append(update)
            if self._examples and update.op in ("learn", "forget"):
                self._examples.pop(name_of(update.id), None)

    def _relabel(self, update: Update) -> None:
        """The example that was set aside comes back under its new label."""
        name, (_, example) = name_of(update.id), self._examples[name_of(update.id)]
        if name != update.id and not isinstance(self._apply(update), Rejected):  # A copy has the same handle.
            return
        if example and (example.machine or not update.machine):  # Or the relabelling had changed nothing.
            learn = msgspec.structs.replace(update, op="learn", via="correction", id=example.id, **example.content())
            if not isinstance(self._apply(learn), Rejected):
                del self._examples[name]

    def _set_aside(self, update: Update, until: Place) -> None:
        if update.op in ("learn", "relabel", "describe"):
            self._set_labels_aside(update.given_labels(), until)
        if update.op == "learn" and (update.id is not None or self._has_handles):
            name = update.id or self._model.handle_prefix(update.item(), update.vector)
            if name in self._relabelled:
                self._examples[str(name)] = until, update

    def _set_labels_aside(self, labels: list[str], until: Place) -> None:
        for key in map(fold_label, labels):
            self._labels[key] = max(until, self._labels.get(key, START))

    def _observe(self, segment: apply_log.Segment, drops: list[Edit]) -> None:
        """The summaries of a dropped stretch go with it, since they tell of the model that it had made."""
        place = place_of(segment.entries[0][0].decode())
        if not any(edit.first <= place <= edit.last for edit in drops):
            self._apply_alone(segment, place)

    def _apply_alone(self, segment: apply_log.Segment, place: Place) -> None:
        self._reach(place)
        self._apply()
        list(apply_log.apply(self._model, segment))

    def _configure(self, segment: apply_log.Segment, drops: list[Edit]) -> None:
        """No edit takes a setting back. Those of a dropped stretch come as one, so that a low limit can be undone."""
        place = place_of((entry := segment.entries[0])[0].decode())
        if not any(edit.first <= place <= edit.last for edit in drops):
            self._apply_alone(segment, place)
            return
        if any(self._configured_at < edit.place < place for edit in (*self._drops, *self._rebuilds)):
            self._reach(place)
        self._configured_at = place
        settings = self._settings or self._model.settings
        with suppress(ValueError, msgspec.DecodeError):  # It was rejected.
            changed = apply_log.configured(settings, entry)
            self._settings = changed if differences(settings, changed).keys() <= set(ADJUSTABLE) else settings

    def _reach(self, place: Place | None) -> None:
        """Do what is due before a place, or before the end."""
        if self._settings:
            self._apply()
            self._model.reconfigure(self._settings)
            self._settings = None
        while self._rebuilds and (place is None or self._rebuilds[0].place < place):
            self._apply()
            self._model = rebuilt(self._model, self._rebuilds.pop(0).settings)

    def _apply(self, *updates: Update) -> apply_log.ItemResult | None:
        """Apply what is queued, and then these. Returns the last one's result."""
        queue, self._queue = [*self._queue, *updates], []
        return apply_log.apply_items(self._model, queue)[-1] if queue else None


def rebuilt(model: Model, changes: dict[str, Any]) -> Model:
    return model.rebuilt(**differences(model.settings, changed_settings(model.settings, changes)))


def _as_update(example: Example) -> Update:
    name = "tokens" if isinstance(example.text, list) else "fields" if isinstance(example.text, dict) else "text"
    content: dict[str, Any] = {name: example.text, "vector": example.vector}
    labels = example.label if isinstance(example.label, list) else [example.label]
    return Update(**content, id=example.id, labels=list(map(str, labels)), machine=example.machine)
