"""The engine: a state and its record, with the calls that run its loops and do their chores."""

from functools import partial
from typing import Self

import numpy as np

from streamclf.compiled import MISSING, Ints, Records, require
from streamclf.confidence.routing import retarget
from streamclf.engine import learn_loop, maintenance
from streamclf.engine.answers import Answers, new_answers
from streamclf.engine.items import Items, helpers_for, thread_reader
from streamclf.engine.labels import Names, answerable
from streamclf.engine.predict_loop import predict_rows
from streamclf.engine.replay_loop import JUDGEMENT, judge_slots, relearn_slots
from streamclf.engine.scoreboard import Scoreboard, adopt_samples, new_scoreboard
from streamclf.engine.state import State, first_stackers, pack, unpack
from streamclf.engine.updates import unteach
from streamclf.engine.vector_scoring import VECTOR_ENTRIES
from streamclf.memory.examples import present_slots
from streamclf.memory.inverted_index import nearest_texts
from streamclf.results import Label
from streamclf.scorers.naive_bayes import add_textbook_evidence
from streamclf.text import trust
from streamclf.threads import helped_by

_FAIR_RECORD = 500  # Samples.


class Engine:
    """Growing replaces `state`, so callers read it anew after each call. No call here moves an example's slot."""

    def __init__(self, state: State, scoreboard: Scoreboard, names: Names) -> None:
        self.state, self.scoreboard, self.names = state, scoreboard, names
        if not state.rules["bayes"]:
            require(nearest_texts)
        if state.rules["textbook"]:
            require(add_textbook_evidence)
        if state.space.dimensions:
            require(*VECTOR_ENTRIES)

    def copy(self) -> Self:
        """A copy to experiment on. It has a blank record."""
        return type(self)(unpack(pack(self.state), self.state.rules), new_scoreboard(), Names(self.names.spellings))

    def predict(self, items: Items, rows: int) -> Answers:
        state, taken = self.state, np.zeros(1, np.int64)
        answers = new_answers(rows, len(state.labels))

        def answer_rows(pinned: State) -> None:
            predict_rows(pinned, thread_reader()[1], items, answers, taken)

        # A search for near texts has its scratch space in their index, which threads would share.
        helpers = helpers_for(items.texts, items.vectors)
        if not helpers or not state.rules["bayes"]:
            answer_rows(state.pinned)
        else:
            with helped_by([partial(answer_rows, state.twin(number)) for number in range(helpers)]):
                answer_rows(state.pinned)
        return answers

    def judge(self, slots: Ints) -> Records:
        """A JUDGEMENT of each example by the model without it."""
        judgements = np.empty(len(slots), JUDGEMENT)
        judge_slots(self.state.pinned, slots, judgements)
        return judgements

    def unteach(self, slots: Ints) -> None:
        unteach(self.state.pinned, slots)

    def relearn(
        self, slots: Ints, *, refile: bool = False, practise: bool = False, scoreboard: Scoreboard | None = None
    ) -> Records:
        """Takes examples out and teaches them again, in this order. Returns a JUDGEMENT of each from just before.

        Those that are samples fit the stackers, and are noted on `scoreboard`.
        """
        head, judgements, at = self.state.head, np.empty(len(slots), JUDGEMENT), 0
        run, record = (head["run"], head["run_column"]), (scoreboard or self.scoreboard).pinned
        head["run_column"] = MISSING
        self.unteach(slots)
        while (at := relearn_slots(self.state.pinned, record, slots, at, refile, practise, judgements)) < len(slots):
            self.state = maintenance.with_room_to_teach(self.state)
        head["run"], head["run_column"] = run
        return judgements

    def replay(self) -> None:
        """Learns every remembered example again, on top of what the evicted ones taught.

        The result is the model that never met the examples which have been forgotten or corrected since.
        """
        state, record, slots = self.state, new_scoreboard(), present_slots(self.state.memory)
        is_whole = not state.head["evicted"]
        if is_whole:
            state.stackers[:] = first_stackers(state.rules)
            for statistics in (state.familiarity, state.scope, state.routing):
                for field in statistics.dtype.names:
                    statistics[field] = 0
            retarget(state.routing, float(state.rules["precision"]))
            trust.reset(state.vocabulary.fields)
        slots = slots[np.argsort(state.memory.examples["position"][slots], kind="stable")]
        self.relearn(slots, practise=True, scoreboard=record)
        state.checkpoint[:], state.head["unlearned"] = state.stackers, 0
        if is_whole or record.head["samples"] >= _FAIR_RECORD:
            adopt_samples(self.scoreboard, record)

    def add_class(self, meaning: int | None, name: Label | None = None) -> int:
        """Takes a column for a class that answers the label `meaning`, or else the new label `name`."""
        column = next(iter(self._free_columns()), len(self.state.labels))
        if column == len(self.state.labels):
            self.state = maintenance.with_column(self.state)
        else:
            maintenance.clear_column(self.state, column)
            for field in ("label", "predicted"):
                self.scoreboard.recent[field][self.scoreboard.recent[field] == column] = MISSING
        label = self.state.labels[column]
        label["meaning"] = label["former"] = column if meaning is None else meaning
        self.names.assign(column, name)
        return column

    def complete_classes(self) -> None:
        """Gives a class to each label that has none. The learning loop relies on that."""
        for label in sorted(self.names.by_column().keys() - set(self.state.labels["meaning"].tolist())):
            self.add_class(label)

    def release_labels(self) -> None:
        """Lets go of the labels that have no example left."""
        labels = self.state.labels
        used = (labels["given"] > 0) | answerable(labels) | answerable(labels, "former")
        for column in self.names.by_column(~used):
            self.names.assign(column, None)
            self.state.space.names[column] = 0
            for field in ("meaning", "former"):
                labels[field][labels[field] == column] = MISSING

    def maintain(self, chores: int) -> None:
        """Does the chores that keep the state within its bounds."""
        if chores & learn_loop.PRUNE:
            self.state = maintenance.pruned(self.state)
        if chores & learn_loop.REFIT:
            maintenance.refit(self.state)

    def _free_columns(self) -> list[int]:
        if len(self.names) == len(self.state.labels):
            return []
        labels, spellings = self.state.labels, self.names.spellings
        unused = np.flatnonzero((labels["taught"] == 0) & (labels["meaning"] == MISSING)).tolist()
        return [column for column in unused if spellings[column] is None]
