"""The record of the guard's decisions: the changes in what labels mean, and the holds."""

from collections.abc import Set

import msgspec

from streamclf.core.memory.examples import Memory, in_use, present_slots
from streamclf.results import Drift, Hold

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
    holds: list[Hold] = []  # Without their examples, which the memory has.
    last_hold: int = 0

    def note_hold(self, hold: Hold, in_use: Set[int]) -> int:
        """Adds a hold and numbers it, or else renews the evidence of the one with its number. Returns that."""
        earlier = next((each for each in self.holds if each.number == hold.number), None)
        if earlier is None:
            self.last_hold += 1
        hold = msgspec.structs.replace(
            hold, number=earlier.number if earlier else self.last_hold, at=(earlier or hold).at
        )
        others = [each for each in self.holds if each.number in in_use and each is not earlier]
        self.holds = sorted([*others, hold], key=lambda each: each.number)
        return hold.number

    def note(self, drift: Drift) -> None:
        last = self.drifts[-1] if self.drifts else None
        if drift.followed or not last or last.followed or drift.at - last.at > _SAME_DRIFT:
            self.drifts = [*self.drifts[1 - _KEPT_DRIFTS :], drift]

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
