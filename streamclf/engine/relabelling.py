"""Renaming, merging and retiring labels. Each also reaches what evicted examples taught."""

import numpy as np

from streamclf.compiled import MISSING
from streamclf.engine import maintenance
from streamclf.engine.core import Engine
from streamclf.engine.updates import forget
from streamclf.memory.eviction import FIRST_LABEL
from streamclf.memory.examples import in_use, present_slots


def merge(engine: Engine, old: int, new: int) -> None:
    """The label `old` ends, and `new` gets its examples and all that they taught."""
    _settle_meanings(engine)
    labels, examples, recent = engine.state.labels, in_use(engine.state.memory), engine.scoreboard.recent
    target = np.arange(len(labels), dtype=np.int32)
    target[labels["meaning"] == old] = np.where(labels["meaning"] == new, labels["taught"], -1).argmax()
    labels["given"][[new, old]] = labels["given"][[new, old]].sum(), 0
    examples["queue"][examples["queue"] == FIRST_LABEL + old] = FIRST_LABEL + new
    for column in (examples["label"], recent["label"], recent["predicted"]):
        column[column == old] = new
    engine.state = maintenance.compacted(maintenance.with_classes_moved(engine.state, target))


def retire(engine: Engine, label: int) -> None:
    _settle_meanings(engine)
    memory, labels = engine.state.memory, engine.state.labels
    forget(engine.state.pinned, present_slots(memory, in_use(memory)["label"] == label))
    labels["given"][label] = 0
    target = np.where(labels["meaning"] == label, MISSING, np.arange(len(labels))).astype(np.int32)
    engine.state = maintenance.with_classes_moved(engine.state, target)


def _settle_meanings(engine: Engine) -> None:
    """Makes the last switch final: each remembered example gets the label that its class now answers."""
    labels, examples = engine.state.labels, engine.state.memory.examples
    labels["former"] = labels["meaning"]
    slots = present_slots(engine.state.memory)
    meaning = np.append(labels["meaning"], MISSING)[examples["column"][slots]]
    slots, meaning = slots[meaning != MISSING], meaning[meaning != MISSING]
    np.subtract.at(labels["given"], examples["label"][slots], 1)
    np.add.at(labels["given"], meaning, 1)
    examples["label"][slots] = meaning
