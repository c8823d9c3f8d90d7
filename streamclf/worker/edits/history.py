"""A model's history: its snapshots, its log, and the edits that are in force.

A snapshot is the model under the edits that came before it. To make a new edit, the log is learnt again from the newest
snapshot that the later edits leave true.
"""

from collections.abc import Iterator
from typing import Any

from streamclf.errors import ModelFileError
from streamclf.messages import Entry, decode
from streamclf.messages.decoding import may_mention
from streamclf.models import Model
from streamclf.store.connection import scan
from streamclf.store.connection.link import BlockingLink
from streamclf.store.keys import order
from streamclf.store.training import log, snapshots
from streamclf.store.training.edits import Edit, Place, end_of, in_force, place_of
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker.edits.replay import Replay, name_of
from streamclf.worker.learning import recovery


class History:
    def __init__(self, link: BlockingLink) -> None:
        self._link = link
        self.listed = snapshots.listing(link)
        self.edits = snapshots.edits(link, self.listed)

    def continued(self) -> list[Snapshot]:
        """The snapshots that the log goes on from without a gap, oldest first."""
        return [each for each in snapshots.timeline(self.listed) if self.continues(each)]

    def continues(self, snapshot: Snapshot) -> bool:
        return not log.read(self._link, snapshot.position, 0).broken

    def since(self, snapshot: Snapshot, *new: Edit) -> list[Edit]:
        """The edits in force that the snapshot does not reflect."""
        edits = in_force([*self.edits, *new])
        return [edit for edit in edits if not edit.switch or order(edit.switch) > snapshot.place]

    def bases(self, edit: Edit) -> list[Snapshot]:
        """The snapshots from which the log can be learnt again under a new edit, best first.

        One that has learnt what is dropped is of no use. One that has learnt what is forgotten or erased is a last
        resort, since only its remembered examples can be taken out. The older it is, the fewer it has evicted.
        """
        true, last_resorts = [], []
        for snapshot in self.continued():
            end = end_of(snapshot.switch or snapshot.position.entry)
            if not (reaching := {each.action for each in self.since(snapshot, edit) if each.first <= end}):
                true.append(snapshot)
            elif "drop" not in reaching:
                last_resorts.append(snapshot)
        return true[::-1] + last_resorts

    def restore(self, bases: list[Snapshot]) -> tuple[Snapshot, Model]:
        """The first that loads."""
        for base in bases:
            try:
                return base, recovery.restore(self._link, base)
            except ModelFileError:
                continue
        raise ModelFileError("Every snapshot that the log could be learnt again from is damaged.")

    def replay(self, model: Model, base: Snapshot, edits: list[Edit], after: str, until: str) -> Model:
        """Take a snapshot's model through the entries in between, under these edits."""
        items = self.items(after, until, "relabel")
        relabelled = {name_of(item.id) for _, item in items if getattr(item, "op", "") == "relabel"}
        replay = Replay(model, base, edits, relabelled)
        for entries in self.pages(after, until):
            replay.learn(entries)
        return replay.finish()

    def pages(self, after: str, until: str | None, *, backwards: bool = False) -> Iterator[list[Entry]]:
        extent = log.extent(self._link)
        return map(extent.translated, scan.pages(self._link, "train", after, until, backwards=backwards))

    def items(self, after: str, until: str, mentioning: str) -> Iterator[tuple[Place, Any]]:
        """Those of the entries that may have a value, such as a source."""
        for entries in self.pages(after, until):
            for envelope in (decode("train", entry) for entry in entries if may_mention(entry, mentioning)):
                yield from ((place_of(envelope.entry, index), item) for index, item in enumerate(envelope.items))
