"""Teaching a new model, with other settings, the examples that another remembers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from streamclf.core.compiled import MISSING
from streamclf.core.memory.examples import FAIR, in_use, present_slots
from streamclf.engine import editing
from streamclf.engine.admission import ErasedTexts
from streamclf.engine.core import Engine
from streamclf.engine.evidence.targets import set_thresholds
from streamclf.engine.inspection.examples import examples_in
from streamclf.engine.learning import means_none
from streamclf.results import Example, Hold, Via


class _Lesson(NamedTuple):
    example: Example
    label: Any  # That it stands for now.
    is_sample: bool
    hold: int

    @property
    def via(self) -> Via:
        return self.example.via if (self.is_sample or self.example.via == "review") and not self.hold else "correction"


class Legacy:
    """A copy of what a rebuilt model takes over. Examples get the labels that they stand for now."""

    def __init__(self, old: Engine) -> None:
        slots = present_slots(old.state.memory, in_use(old.state.memory)["column"] != MISSING)
        records = old.state.memory.examples[slots]
        samples, holds = ((records["is_sample"] > 0) & (records["bias"] == FAIR)).tolist(), records["held"].tolist()
        lessons = map(_Lesson, examples_in(old, slots), old.labels_of(slots, now=True), samples, holds)
        self._lessons, self._holds = [lesson for lesson in lessons if lesson.label is not None], old.history.holds
        self._aliases, self._erased, self._drifts = dict(old.names.aliases), bytes(old.erased), list(old.history.drifts)
        self._descriptions = old.names.described()
        self._traffic = old.traffic.renumbered(records["serial"][records["held"] == 0])

    def teach(self, new: Engine, learn_many: Callable[..., None]) -> None:
        """Held examples stay held, as far as there is room for them."""
        settings = new.settings
        # Labels that are no longer allowed may still be answered, so their examples are learnt too.
        new.settings = settings.changed(allowed_labels=())
        new.names.aliases = self._aliases  # A recall target may have a label's old name.
        if new.head.NONE_COLUMN != MISSING:
            self._descriptions = {name: text for name, text in self._descriptions.items() if not means_none(name)}
        if self._descriptions:
            editing.describe(new, self._descriptions)
        _learn(new, learn_many, [lesson for lesson in self._lessons if not lesson.hold])
        room = settings.capacity - int(new.state.memory.header["size"])
        if held := [lesson for lesson in self._lessons if lesson.hold][:room]:
            _hold(new, learn_many, held, self._holds)
        new.settings, new.erased = settings, ErasedTexts(self._erased)
        new.history.drifts[:0] = self._drifts  # They say why its examples have other labels than they were given.
        new.traffic = self._traffic  # Evidence that was old, or from before a change, stays so.
        new.mark_labels()
        set_thresholds(new)


def _learn(new: Engine, learn_many: Callable[..., None], lessons: list[_Lesson]) -> None:
    """The old encoder's vectors are left out."""
    examples = [lesson.example for lesson in lessons]
    learn_many(
        [example.text for example in examples],
        [lesson.label for lesson in lessons],
        ids=[example.id for example in examples],
        vectors=[None if new.settings.encoder and example.text else example.vector for example in examples],
        via=[lesson.via for lesson in lessons],
        machine=[example.machine for example in examples],
        source=[example.source for example in examples],
    )


def _hold(new: Engine, learn_many: Callable[..., None], lessons: list[_Lesson], holds: list[Hold]) -> None:
    """They were judged when they came, so they must neither switch the new model nor age its record."""
    serial, age, drifts = int(new.state.header["serial"]), new.scoreboard.header["age"].copy(), new.history.drifts
    new.settings = new.settings.changed(drift="report")
    _learn(new, learn_many, lessons)
    memory, numbers = new.state.memory, np.array([lesson.hold for lesson in lessons])
    slots = present_slots(memory, in_use(memory)["serial"] >= serial)
    theirs = numbers[np.minimum(memory.examples["serial"][slots] - serial, len(numbers) - 1)]
    others = [
        (hold, present_slots(memory, (in_use(memory)["held"] == hold.number) & (in_use(memory)["serial"] < serial)))
        for hold in new.history.holds
    ]
    renumbered = [
        (replace(hold, number=hold.number + new.history.last_hold), slots[theirs == hold.number]) for hold in holds
    ]
    editing.hold(new, others + renumbered)
    new.history.drifts, new.scoreboard.header["age"] = drifts, age
