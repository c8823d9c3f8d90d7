"""The history of changes in what labels mean, and taking the last one back."""

import msgspec
import numpy as np

from streamclf.compiled import MISSING, Ints
from streamclf.drift.challenger import point_classes
from streamclf.drift.harm import teach_if_agreeing
from streamclf.engine import maintenance
from streamclf.engine.core import Engine
from streamclf.memory.examples import Memory, in_use, present_slots
from streamclf.results import Drift, Label

_KEPT_DRIFTS = 20
_SAME_DRIFT = 5000  # Training messages. A change that is only reported is not reported again so soon.


class Switch(msgspec.Struct, frozen=True):
    """The last change that was followed rested on the `examples` that had serials from `start` up to `stop`."""

    start: int
    stop: int
    examples: int


class DriftHistory(msgspec.Struct):
    drifts: list[Drift] = []
    switch: Switch | None = None  # While it can be taken back.

    def report(self, engine: Engine, meaning: Ints, slots: Ints, *, followed: bool) -> None:
        labels = engine.state.labels[: len(meaning)]
        examples = engine.state.memory.examples[slots]
        changed = labels["meaning"][(meaning != labels["meaning"]) & (labels["taught"] > 0)]
        if not len(changed):  # The labels whose texts have changed.
            changed = labels["meaning"][examples["answer"][(examples["contradicts"] > 0) & (examples["answer"] >= 0)]]
        names = list(engine.names.by_column(np.isin(np.arange(len(engine.state.labels)), changed)).values())
        self.note(int(engine.scoreboard.head["learned"]), names, followed=followed)

    def note(self, at: int, names: list[Label], *, followed: bool) -> None:
        last = self.drifts[-1] if self.drifts else None
        if followed or not last or last.followed or at - last.at > _SAME_DRIFT:
            self.drifts = [*self.drifts[1 - _KEPT_DRIFTS :], Drift(at, names, followed=followed)]

    def follow(self, engine: Engine, meaning: Ints, slots: Ints) -> None:
        """Points the classes at their new meanings, on the evidence of the examples in `slots`."""
        labels, memory = engine.state.labels[: len(meaning)], engine.state.memory
        taught = labels["taught"] > 0
        if self.switch and (meaning != labels["meaning"])[taught].any() and (meaning == labels["former"])[taught].all():
            self.mark_undone()
            labels["former"] = meaning
        else:
            self.report(engine, meaning, slots, followed=True)
            start, stop = int(memory.examples["serial"][slots[0]]), int(engine.state.head["serial"])
            self.switch = Switch(start, stop, len(present_slots(memory, in_use(memory)["serial"] >= start)))
            _drop_silent_classes(engine)
            labels["former"] = labels["meaning"]
        point_classes(engine, meaning)

    def undo(self, engine: Engine) -> None:
        """Restores the former meanings. The labels since the change began are held, unless the model agrees."""
        assert self.switch
        memory = engine.state.memory
        slots = present_slots(memory, in_use(memory)["serial"] >= self.switch.start)
        engine.unteach(slots)
        point_classes(engine, engine.state.labels["former"])
        teach_if_agreeing(engine, slots)
        self.mark_undone()

    def has_lost_its_evidence(self, memory: Memory, evicted: int) -> bool:
        """Whether most of the examples that the last switch rested on have been forgotten or corrected."""
        if not self.switch or evicted > self.switch.start:
            return False
        serials = in_use(memory)["serial"]
        left = present_slots(memory, (self.switch.start <= serials) & (serials < self.switch.stop))
        return 2 * len(left) < self.switch.examples

    def mark_undone(self) -> None:
        self.switch = None
        for at in [at for at, drift in enumerate(self.drifts) if drift.followed][-1:]:
            self.drifts[at] = msgspec.structs.replace(self.drifts[at], undone=True)


def _drop_silent_classes(engine: Engine) -> None:
    """A class that answers no label was kept only so that the switch before this one could be taken back."""
    labels = engine.state.labels
    silent = (labels["meaning"] == MISSING) & (labels["taught"] > 0)
    if silent.any():
        target = np.where(silent, MISSING, np.arange(len(labels))).astype(np.int32)
        engine.state = maintenance.with_classes_moved(engine.state, target)
