"""What is recorded of an edit of a model's history. The model is the log less what the edits in force take out."""

from typing import Any, Literal

from msgspec import Struct

from streamclf.messages import Update
from streamclf.messages.decoding import MAX_BATCH_ITEMS
from streamclf.store.keys import order

Place = tuple[int, int, int]  # In the log: the two numbers of an entry's id, and an item's place in that entry.

START: Place = (0, 0, 0)  # Before every snapshot.


def place_of(entry: str, item: int | None = 0) -> Place:
    return *order(entry), item or 0


def end_of(entry: str) -> Place:
    """Where a snapshot lies that has learnt all of the entry."""
    return place_of(entry, MAX_BATCH_ITEMS)


def after(entry: str) -> Place:
    """Between such a snapshot and the next entry."""
    return place_of(entry, MAX_BATCH_ITEMS + 1)


class Edit(Struct, frozen=True, omit_defaults=True):
    """It was asked for at `place`, and changes nothing before `first`.

    drop     takes out the items from `first` to `last`, and the edits that are `undone`. One from START leaves
             nothing of the history: the snapshot of its switch is a new beginning, as after an import.
    forget   takes out the labels that `source` gave before `place`.
    erase    takes out the texts with these `digests`. They are blanked where they lie, so it cannot be undone.
    rebuild  makes a new model with other `settings` at `place`.
    """

    action: Literal["drop", "forget", "erase", "rebuild"]
    first: Place
    place: Place
    last: Place = START
    undone: frozenset[str] = frozenset()  # By their switches.
    source: str = ""
    digests: frozenset[bytes] = frozenset()
    settings: dict[str, Any] = {}
    job: str = ""  # Empty if a command made it, and so no item of the log.
    switch: str = ""  # The entry at which the replicas took it on, once it is recorded.

    @classmethod
    def replacing(cls, place: Place) -> "Edit":
        return cls("drop", START, place, last=place)

    @property
    def replaces(self) -> bool:
        return self.action == "drop" and self.first == START

    @property
    def named_at(self) -> Place:
        """The entry to drop in order to undo it."""
        return self.place if self.job else place_of(self.switch)

    def takes_out(self, place: Place, update: Update) -> bool:
        if self.action == "drop":
            return self.first <= place <= self.last
        is_label = update.op in ("learn", "relabel") or (update.op == "forget" and update.id is None)
        return self.action == "forget" and update.source == self.source and is_label and place <= self.place


def in_force(edits: list[Edit]) -> list[Edit]:
    """Those that no later one in force has undone. Both lists have the oldest first."""
    kept, undone = [], set[str]()
    for edit in reversed(edits):
        if edit.action == "erase" or edit.switch not in undone:
            kept.append(edit)
            undone |= edit.undone
    return kept[::-1]


def erased_by(edits: list[Edit]) -> frozenset[bytes]:
    return frozenset().union(*(edit.digests for edit in edits))
