"""The calls that read a model and change nothing: its report, its examples and its doubts."""

from collections.abc import Iterator

import numpy as np

from streamclf.core.compiled import Ints, used_bytes
from streamclf.core.memory.examples import present_slots
from streamclf.engine.inspection import examples as remembered
from streamclf.engine.inspection import figures
from streamclf.engine.inspection.report import is_holding, report
from streamclf.errors import InputError
from streamclf.models import validation
from streamclf.models.container import ModelContainer
from streamclf.models.validation import Id, Item, Vector
from streamclf.results import Drift, Example, Label, RecallPoint, Report, Suspect


class InspectableModel(ModelContainer):
    @property
    def descriptions(self) -> dict[Label, str]:
        with self._lock:
            return self._engine.names.described()

    @property
    def drifts(self) -> list[Drift]:
        with self._lock:
            return list(self._engine.history.drifts)

    @property
    def holding(self) -> bool:
        """Whether labels that are arriving are held. `report().holds` says why."""
        with self._lock:
            return is_holding(self._engine)

    @property
    def nbytes(self) -> int:
        """About how much memory it takes, without its encoder."""
        with self._lock:
            return used_bytes(self._engine.state) + used_bytes(self._engine.scoreboard)

    def report(self) -> Report:
        with self._lock:
            return report(self._engine)

    def examples(
        self,
        *,
        id: Id = None,
        label: Label | None = None,
        predicted: Label | None = None,
        source: str | None = None,
        words: str = "",
        recent: bool = False,
        hold: int | None = None,
        machine: bool | None = None,
    ) -> Iterator[Example]:
        """The remembered examples that meet all the conditions given, oldest first, with the labels they were given.

        `predicted` is what the model answered before it learnt the example. With `recent`, they are those of the
        recent samples that the report counts for `label` and `predicted`. `hold` is the number of one of its holds.
        """
        with self._lock:
            return remembered.examples_in(
                self._engine, self._slots_where(id, label, predicted, source, recent, hold, machine), words
            )

    def page_of_examples(
        self,
        places: slice,
        *,
        newest: bool = False,
        id: Id = None,
        label: Label | None = None,
        predicted: Label | None = None,
        source: str | None = None,
        recent: bool = False,
        hold: int | None = None,
        machine: bool | None = None,
    ) -> tuple[list[Example], int]:
        """Some of `examples`, counted from the oldest or the newest, and how many there are. It reads no others."""
        with self._lock:
            slots = self._slots_where(id, label, predicted, source, recent, hold, machine)
            return list(remembered.examples_in(self._engine, slots[:: -1 if newest else 1][places].copy())), len(slots)

    def handle_prefix(self, text: Item, vector: Vector | None = None) -> str:
        """How an item's handles begin, whether or not it is remembered. The rest of a handle stands for a label."""
        [encoded], matrix = validation.encode_items([text], [vector], 0)
        has_own_vector = len(matrix) and not (encoded and self.settings.encoder)
        return remembered.handle_prefix(encoded, matrix[0] if has_own_vector else np.zeros(0, np.float32))

    def has_erased(self, fingerprint: bytes) -> bool:
        """Whether it refuses an item as erased. See `streamclf.common.fingerprints.identity`."""
        with self._lock:
            return self._engine.erased.has_all([fingerprint])

    def recall_curve(self, label: Label) -> list[RecallPoint]:
        """A label's precision against its recall, on the latest audits and samples, as its threshold falls."""
        with self._lock:
            slots = figures.curve_examples(self._engine, label)
            ranks, copy = present_slots(self._engine.state.memory).searchsorted(slots), self._engine.copy()
        return figures.recall_curve(copy, ranks.astype(np.int32), label)

    def suspects(self, n: int = 50) -> list[Suspect]:
        """Up to `n` remembered examples that the others contradict, the likeliest to be mislabelled first."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise InputError("The number of suspects is a whole number, zero or more.")
        with self._lock:
            copy = self._engine.copy()
        return remembered.suspects(copy, n)

    def _slots_where(
        self,
        id: Id,
        label: Label | None,
        predicted: Label | None,
        source: str | None,
        recent: bool,
        hold: int | None,
        machine: bool | None,
    ) -> Ints:
        engine = self._engine
        slots = (remembered.among_recent if recent else remembered.labelled)(engine, label, predicted)
        if hold is not None:
            slots = slots[engine.state.memory.examples["held"][slots] == hold] if hold else slots[:0]
        if machine is not None:
            slots = slots[engine.state.memory.examples["is_machine"][slots] == machine]
        if source is not None:
            slots = np.intersect1d(
                slots, remembered.of_source(engine.state.memory, validation.encode_name(source, "source"))
            )
        return slots if id is None else slots[slots == remembered.slot_of(engine, validation.encode_name(id))]
