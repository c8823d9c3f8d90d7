"""The changes other than learning. Renaming, merging and retiring also reach what evicted examples taught."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from streamclf.common.limits import MAX_DESCRIPTION_LENGTH
from streamclf.core.compiled import MISSING, Ints, Singles
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine import boilerplate, maintenance
from streamclf.engine.admission import check_labels
from streamclf.engine.core import Engine
from streamclf.engine.descriptions import wording_of
from streamclf.engine.evidence.targets import set_thresholds
from streamclf.engine.guard import switch
from streamclf.engine.labels import checked_key
from streamclf.engine.learning import do_chores, make_room_for_names, means_none
from streamclf.engine.loops import updates
from streamclf.engine.loops.learning import RELEASE_LABELS, pending_chores
from streamclf.engine.rules import new_rules
from streamclf.engine.scoreboard import retract
from streamclf.engine.unlabelled import Unlabelled
from streamclf.errors import InputError
from streamclf.results import NONE, Hold, Label
from streamclf.settings import Settings


def forget(engine: Engine, slots: Ints, *, messages: int = 1) -> None:
    with _editing(engine, messages):
        _forget(engine, slots)


def erase(engine: Engine, slots: Ints, fingerprints: Collection[bytes]) -> None:
    engine.traffic.strange.clear()
    if not len(slots) and engine.erased.has_all(fingerprints):  # The service repeats an erasure to be sure of it.
        return
    with _editing(engine, messages=int(len(slots) > 0)):
        engine.erased.add(fingerprints)
        engine.unlabelled = Unlabelled()  # It does not know which texts its vectors came from.
        engine.state = boilerplate.erase(engine.state, slots)
        _forget(engine, slots)
        engine.state = maintenance.without_traces(engine.state)  # Also of a text that was forgotten earlier.


def reconfigure(engine: Engine, settings: Settings) -> None:
    if settings == engine.settings:
        return
    with _editing(engine, messages=0):
        had_targets, engine.settings = engine.recall_targets().keys(), settings
        engine.state = engine.state._replace(rules=new_rules(settings, engine.variant))
        updates.forget(engine.state.pinned, maintenance.NO_SLOTS)
        if engine.recall_targets().keys() - had_targets:  # The record notes the probability of such labels only.
            engine.mark_labels()
            engine.replay()


def rename(engine: Engine, old: Label, new: Label) -> None:
    """A tag that is renamed to NONE is dropped, and from then on passed over where `retire` would refuse it."""
    names = engine.names
    if engine.head.NONE_COLUMN != MISSING and means_none(names.resolve(new) or new):
        return retire(engine, old, NONE)
    if names.resolve(old) is None and checked_key(old) == checked_key(new):
        with _editing(engine):
            del names.aliases[checked_key(old)]
        return None
    # An old name is free to be taken, as in a swap of two labels by way of a third name.
    source, target = _column_of(engine, old), MISSING if checked_key(new) in names.aliases else names.column(new)
    heir, name = (source, new) if target in (MISSING, source) else (target, names.by_column()[target])
    texts = [names.descriptions[each] for each in (heir, source) if each in names.descriptions]
    description = "; ".join(dict.fromkeys(filter(None, texts)))[:MAX_DESCRIPTION_LENGTH]
    vectors = _vectors_of(engine, {name: description} if texts else {})
    with _editing(engine):
        names.redirect(names.by_column()[source], name)
        if texts:
            names.descriptions[heir], engine.state.space.names[heir] = description, vectors[0]
        return names.assign(source, name) if heir == source else _move_label(engine, source, target)


def describe(engine: Engine, descriptions: Mapping[Label, str]) -> None:
    """It counts as no training message, since it must enter no figure."""
    names, present = engine.names, {}
    check_labels(list(descriptions), names, engine.settings)
    for label, text in descriptions.items():
        column = names.column(label)
        name = names.resolve(label) if column == MISSING else names.spellings[column]
        if name is None or (engine.head.NONE_COLUMN != MISSING and means_none(name)):
            raise InputError(f"For tags, {label!r} is the lack of a label, so it takes no description.", "bad_label")
        present[name] = text
    vectors = _vectors_of(engine, present)
    described = {}  # They are entered together, since each new label has the cues worked out again.
    with _editing(engine, messages=0):
        make_room_for_names(engine)
        for (name, text), vector in zip(present.items(), vectors, strict=True):
            column = engine.add_class(None, name) if names.column(name) == MISSING else names.column(name)
            engine.state.space.names[column] = vector
            described[column] = text
        names.descriptions |= described


def _vectors_of(engine: Engine, descriptions: Mapping[Label, str]) -> Singles:
    if not engine.embedder:
        return np.zeros((len(descriptions), 1), np.float32)
    return engine.embedder.of_wordings([wording_of(name, text) for name, text in descriptions.items()])


def retire(engine: Engine, label: Label, successor: Label | None = None) -> None:
    column = _column_of(engine, label)
    with _editing(engine):
        engine.names.redirect(engine.names.by_column()[column], successor)
        _move_label(engine, column, MISSING)


def redirect(engine: Engine, old: Label, new: Label | None) -> None:
    if (present := engine.names.resolve(old)) is not None and engine.names.column(old) == MISSING:
        with _editing(engine):
            engine.names.redirect(present, new)


def undo_drift(engine: Engine) -> None:
    if not engine.history.switch:
        raise InputError("The model has made no switch that can be taken back.", "no_drift")
    with _editing(engine):
        switch.undo(engine)
        engine.replay()


def hold(engine: Engine, holds: Sequence[tuple[Hold, Ints]]) -> None:
    """Leaves examples in the memory, untaught, and learns the others again as if they had come alone."""
    with _editing(engine, messages=0):
        switch.reset_trials(engine)
        for record, slots in holds:
            engine.state.memory.examples["held"][slots] = record.number
        engine.history.holds = [record for record, _ in holds]
        engine.history.last_hold = max(engine.history.last_hold, *(record.number for record, _ in holds))
        engine.replay()


def teach_held(engine: Engine) -> int:
    memory = engine.state.memory
    slots = present_slots(memory, in_use(memory)["held"] > 0)
    with _editing(engine):
        memory.examples["held"][slots] = 0
        switch.reset_trials(engine)
        engine.relearn(slots, practise=True)
    return len(slots)


@contextmanager
def _editing(engine: Engine, messages: int = 1) -> Iterator[None]:
    """A change that counts as this many training messages."""
    with engine.changing():
        yield
        engine.scoreboard.header["learned"] += messages
        do_chores(engine, pending_chores(engine.state.pinned) | RELEASE_LABELS)
        set_thresholds(engine)


def _forget(engine: Engine, slots: Ints) -> None:
    """A label that is taken back is no evidence either."""
    serials = engine.state.memory.examples["serial"][slots]
    retract(engine.scoreboard, np.isin(engine.scoreboard.recent["serial"], serials))
    updates.forget(engine.state.pinned, slots)


def _column_of(engine: Engine, label: Label) -> int:
    if (column := engine.names.column(label)) == MISSING:
        raise InputError(f"The model has no label {label!r}.", "unknown_label")
    return column


def _move_label(engine: Engine, source: int, destination: int) -> None:
    """The label `source` ends. `destination`, unless it is MISSING, gets its examples and all that they taught."""
    _settle_meanings(engine)
    engine.names.descriptions.pop(source, None)
    labels, recent = engine.state.labels, engine.scoreboard.recent
    heir = np.where(labels["meaning"] == destination, labels["taught"], -1).argmax()
    target = np.arange(len(labels), dtype=np.int32)
    target[labels["meaning"] == source] = MISSING if destination == MISSING else heir
    engine.state = engine.head.with_label_moved(engine.state, source, destination, target)
    if destination == MISSING:
        retract(engine.scoreboard, recent["label"] == source)
    for field in ("label", "predicted"):
        recent[field][recent[field] == source] = destination
    engine.history.switch = None
    engine.mark_labels()
    switch.reset_trials(engine)
    if engine.state.rules["stacked"]:
        engine.replay()


def _settle_meanings(engine: Engine) -> None:
    """Makes the last switch final: each remembered example gets the labels that its classes now answer."""
    state, labels = engine.state, engine.state.labels
    labels["former"] = labels["meaning"]
    rows, places, _ = state.head.tags(state, present_slots(state.memory))
    meaning = np.append(labels["meaning"], MISSING)[rows["column"][places]]
    places, meaning = places[meaning != MISSING], meaning[meaning != MISSING]
    np.subtract.at(labels["given"], rows["label"][places], 1)
    np.add.at(labels["given"], meaning, 1)
    rows["label"][places] = meaning
