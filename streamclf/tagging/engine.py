"""A tagger's engine: its state and its record, with the calls that run its loops and do their chores."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np

from streamclf.compiled import MISSING, Ints, Records, extended, pin
from streamclf.confidence.routing import retarget
from streamclf.engine.items import Strings, thread_reader
from streamclf.engine.labels import Names
from streamclf.memory.examples import in_use, present_slots
from streamclf.results import Label
from streamclf.settings import Settings
from streamclf.tagging import maintenance
from streamclf.tagging.cells import PackedCells, blank_cells, kept_features, moved_labels, packed_cells
from streamclf.tagging.predict_loop import TagAnswers, new_tag_answers, predict_rows
from streamclf.tagging.replay_loop import COMPARISON, judge_slots, relearn_slots, unteach
from streamclf.tagging.scoreboard import TagScoreboard, adopt_decisions, new_tag_scoreboard, retract
from streamclf.tagging.state import TAG_RULES, UNTAGGED, TagState, blank, pack, packed_tags, unpack
from streamclf.text import trust

_FAIR_RECORD = 500  # Samples.


def with_room_to_answer(answers: TagAnswers, row: int, labels: int) -> TagAnswers:
    end = int(answers.rows["end"][row])
    if end + labels <= len(answers.scores):
        return answers
    return answers._replace(scores=extended(answers.scores, 2 * end + labels, end))


class TagEngine:
    """Growing replaces `state`, so callers read it anew after each call.

    `former` is what the evicted examples had taught when the labels last changed meaning.
    """

    def __init__(self, state: TagState, scoreboard: TagScoreboard, names: Names, former: PackedCells) -> None:
        self._state, self.scoreboard, self.names, self.former = state, scoreboard, names, former
        self._thresholds: dict[str, float] = {}
        self._classes: dict[int, Label] | None = None

    @property
    def state(self) -> TagState:
        return self._state

    @state.setter
    def state(self, state: TagState) -> None:
        state.pinned = pin(state, like=self._state.pinned)  # Most of its parts are the same.
        self._state = state

    @property
    def classes(self) -> dict[int, Label]:
        """The labels by column. It is kept until they change, so that no call takes time for each label."""
        if self._classes is None:
            self._classes = self.names.by_column()
        return self._classes

    @classmethod
    def new(cls) -> Self:
        return cls(unpack(blank()), new_tag_scoreboard(), Names([None]), blank_cells(0))

    def copy(self) -> Self:
        """A copy to experiment on. It has a blank record, and no threshold but the learnt one."""
        copy = type(self)(
            unpack(pack(self.state, self.former)), new_tag_scoreboard(), Names(self.names.spellings), self.former
        )
        copy.state.labels["threshold"] = -1
        return copy

    def configure(self, settings: Settings) -> None:
        rules = self.state.rules
        for name in TAG_RULES.names or ():
            rules[name] = getattr(settings, name)
        self._thresholds = settings.thresholds
        self._mark_labels()

    def retarget(self) -> None:
        retarget(self.state.routing, float(self.state.rules["precision"]))

    def predict(self, texts: Strings, rows: int) -> TagAnswers:
        state, reader = self.state.pinned, thread_reader()[1]
        return self._answering(rows, lambda row, answers: predict_rows(state, reader, texts, row, answers))

    def judge(self, slots: Ints) -> tuple[Records, TagAnswers]:
        """A COMPARISON of each example with the answer of the model without it, and those answers."""
        comparisons = np.empty(len(slots), COMPARISON)

        def advance(row: int, answers: TagAnswers) -> int:
            if (row := judge_slots(self.state.pinned, slots, row, comparisons, answers)) < len(slots):
                self.state = maintenance.with_room_to_teach(self.state)
            return row

        return comparisons, self._answering(len(slots), advance)

    def unteach(self, slots: Ints) -> None:
        unteach(self.state.pinned, slots)
        self.state.head["turn"] += 1  # No run goes on.

    def relearn(self, slots: Ints, scoreboard: TagScoreboard | None = None) -> Records:
        """Takes examples out and teaches them again, in this order. Returns a COMPARISON of each from just before.

        Those that are samples fit the stacker, and are noted on `scoreboard`.
        """
        comparisons, at, record = np.empty(len(slots), COMPARISON), 0, (scoreboard or self.scoreboard).pinned
        self.unteach(slots)
        while (at := relearn_slots(self.state.pinned, record, slots, at, comparisons)) < len(slots):
            self.state = maintenance.with_room_to_teach(self.state)
        return comparisons

    def current_slots(self) -> Ints:
        """Of the examples that are not outdated, in the order of a replay."""
        memory = self.state.memory
        slots = present_slots(memory, in_use(memory)["position"] >= self.state.head["since"])
        return slots[np.argsort(memory.examples["position"][slots], kind="stable")]

    def labels_of(self, slots: Ints) -> list[list[Label]]:
        (tags, counts), spellings = packed_tags(self.state.tags, slots), self.names.spellings
        names = [spellings[column] for column in tags["label"].tolist()]
        bounds = pairwise([0, *np.cumsum(counts).tolist()])
        return [[name for name in names[start:stop] if name is not None] for start, stop in bounds]

    def replay(self) -> None:
        """Learns every remembered example again, on top of what the evicted ones taught.

        The result is the model that never met the examples which have been forgotten or corrected since.
        """
        state, record, slots = self.state, new_tag_scoreboard(), self.current_slots()
        is_whole = state.head["evicted"] <= state.head["since"]
        if is_whole:
            start = blank()
            state.stackers[:], state.calibrations[:] = start.stackers, start.calibrations
            state.labels["offset"] = state.labels["curvature"] = 0
            trust.reset(state.vocabulary.fields)
            for statistics in (state.routing, state.familiarity):
                for field in statistics.dtype.names:
                    statistics[field] = 0
            self.retarget()
        self.relearn(slots, record)
        state.checkpoint[:], state.calibrations[1], state.head["unlearned"] = state.stackers, state.calibrations[0], 0
        if is_whole or record.head["samples"] >= _FAIR_RECORD:
            adopt_decisions(self.scoreboard, record)

    def add_label(self, name: Label) -> int:
        """Gives a label the first free column."""
        spellings = self.names.spellings
        column = len(spellings) if len(self.names) + 1 == len(spellings) else spellings.index(None, UNTAGGED + 1)
        if column == len(self.state.labels):
            self.state = maintenance.with_columns(self.state, 2 * column)
        self.names.assign(column, name)
        self._mark_labels()
        return column

    def release_labels(self) -> None:
        """Lets go of the labels that have no example left, and takes note of new names."""
        for column in self.names.by_column(self.state.labels["given"] == 0):
            self.names.assign(column, None)
            maintenance.clear_column(self.state, column)
            retract(self.scoreboard, self.scoreboard.recent["label"] == column)
        self._mark_labels()

    def move_label(self, source: int, destination: int) -> None:
        """Merges a label into another or, if `destination` is MISSING, drops it. A replay must follow."""
        state, target = self.state, np.arange(len(self.state.labels), dtype=np.int32)
        target[source] = destination
        self.unteach(present_slots(state.memory))
        for field in ("count", "former"):
            state.labels[field] = maintenance.moved_totals(state.labels[field], target)
        cells = moved_labels(packed_cells(state.cells, state.vocabulary.head["size"]), target)
        self.state = maintenance.with_tags_moved(maintenance.with_cells(state, cells), target)
        self.former = moved_labels(self.former, target)
        self.release_labels()

    def prune(self, share: float) -> None:
        keep = maintenance.features_to_keep(self.state, self.former, share)
        self.state, self.former = maintenance.pruned(self.state, keep), kept_features(self.former, keep)

    def restart(self, since: int) -> None:
        """Sets aside all that was learnt. Only the examples from position `since` on will be taught again."""
        state = self.state
        self.unteach(present_slots(state.memory))
        self.former = packed_cells(state.cells, state.vocabulary.head["size"])
        self.state = maintenance.with_cells(state, blank_cells(0))
        state.labels["former"], state.labels["count"] = state.labels["count"], 0
        state.head["former_since"], state.head["former_examples"] = state.head["since"], state.head["examples"]
        state.head["since"], state.head["examples"] = since, 0

    def undo_restart(self) -> None:
        """Brings back what `restart` set aside. A replay must follow."""
        state = self.state
        self.unteach(present_slots(state.memory))
        self.state, self.former = maintenance.with_cells(state, self.former), blank_cells(0)
        state.labels["count"], state.labels["former"] = state.labels["former"], 0
        state.head["since"], state.head["examples"] = state.head["former_since"], state.head["former_examples"]

    def _mark_labels(self) -> None:
        thresholds, self._classes = self.state.labels["threshold"], None
        thresholds[:] = -1
        for name, threshold in self._thresholds.items():
            if (column := self.names.column(name)) != MISSING:
                thresholds[column] = threshold

    def _answering(self, rows: int, advance: Callable[[int, TagAnswers], int]) -> TagAnswers:
        """Runs a loop that pauses whenever its answers need more room."""
        answers, row = new_tag_answers(rows, len(self.state.labels)), 0
        while (row := advance(row, answers)) < rows:
            answers = with_room_to_answer(answers, row, len(self.state.labels))
        return answers
