"""The engine: one model's whole state, with the calls that run its loops."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, Self

import numpy as np

from streamclf.common.threads import helped_by
from streamclf.core.compiled import MISSING, Ints, Records, Singles, pin
from streamclf.core.memory.examples import present_slots
from streamclf.core.text import trust
from streamclf.engine import maintenance
from streamclf.engine.admission import ErasedTexts
from streamclf.engine.checks import ensure
from streamclf.engine.descriptions import mark_described
from streamclf.engine.embedding import Embedder
from streamclf.engine.evidence.traffic import Traffic
from streamclf.engine.head import Answers, AnyState, Head
from streamclf.engine.history import DriftHistory
from streamclf.engine.interrupts import DeferredSignals
from streamclf.engine.labels import Names, answerable
from streamclf.engine.loops.items import Items, helpers_for, strings, thread_reader
from streamclf.engine.loops.predicting import predict_rows
from streamclf.engine.loops.replaying import COMPARISON, PRACTISE, REFILE, WITH_SHARES, judge_slots, relearn_slots
from streamclf.engine.loops.updates import unteach
from streamclf.engine.packing import blank, pack, unpack
from streamclf.engine.predictions import NEEDS_VECTOR, Predictions
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import Scoreboard, adopt_entries, new_scoreboard, retract
from streamclf.engine.shares import first_shares, restart_spans
from streamclf.engine.state import new_scratch
from streamclf.engine.unlabelled import Unlabelled
from streamclf.errors import InputError
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Settings

_FAIR_RECORD = 500  # Samples.
_MORE_AUDITS = 3  # Times as many, while the traffic has changed.


class Engine:
    """Growing replaces `state`, so callers read it anew after each call. No call here moves an example's slot."""

    def __init__(
        self, settings: Settings, variant: Variant, state: AnyState, scoreboard: Scoreboard, names: Names
    ) -> None:
        self.settings, self.variant = settings, variant
        self._state, self.scoreboard, self.names = state, scoreboard, names
        self.history, self.erased, self.traffic = DriftHistory(), ErasedTexts(), Traffic()
        self.unlabelled = Unlabelled()
        self.fields: dict[str, None] = {}  # The names of the fields that it has learnt, in order of appearance.
        self.embedder: Embedder | None = None  # Once its encoder is open.
        self.checked_labels: set[Label] = set()  # They need no check, until a label or a setting is changed.
        self.is_sound = True  # Whether no change was left half done.
        self._classes: dict[int, Label] | None = None
        self.mark_labels()

    @classmethod
    def new(cls, head: type[Head], settings: Settings, variant: Variant) -> Self:
        rules = new_rules(settings, variant)
        state = unpack(head, blank(head, rules), rules)
        state.routing["threshold"] = settings.precision
        return cls(settings, variant, state, new_scoreboard(head.RECENT), Names([None] * len(state.labels)))

    def copy(self) -> Self:
        """A copy to experiment on. It has a blank record."""
        state = unpack(type(self.head), pack(self.state), self.state.rules.copy())
        return type(self)(self.settings, self.variant, state, self._blank_record(), self.names.copy())

    def _blank_record(self) -> Scoreboard:
        return new_scoreboard(self.head.RECENT, len(self.scoreboard.recent))

    @property
    def state(self) -> AnyState:
        return self._state

    @state.setter
    def state(self, state: AnyState) -> None:
        state.pinned = pin(state, like=self._state.pinned)  # Most of its parts are the same.
        self._state = state

    @property
    def head(self) -> Head:
        return self._state.head

    @property
    def classes(self) -> dict[int, Label]:
        """The labels that can be answered, by column."""
        if self._classes is None:
            self._classes = self.names.by_column(self.head.answerable(self.state.labels))
        return self._classes

    @contextmanager
    def changing(self) -> Iterator[DeferredSignals]:
        """Signals wait until the block ends, or until it delivers them while `sound`."""
        with DeferredSignals() as signals:
            self.is_sound = False
            yield signals
            self.is_sound, self._classes = True, None

    @contextmanager
    def sound(self) -> Iterator[None]:
        """A pause in a change. If the block fails, what came before it stays done."""
        self.is_sound, self._classes = True, None
        yield
        self.is_sound = False

    # The loops.

    def embedded(self, texts: Sequence[bytes], vectors: Singles) -> Singles:
        """The `vectors` that were given and, with an encoder, those of the other texts. These may be PENDING."""
        if not self.embedder:
            return vectors
        space, encoder = self.state.space, self.embedder.encoder
        ensure(space.dimensions in (0, encoder.dimensions), "its vectors do not have the encoder's length")
        return self.embedder.matrix(texts, vectors, self.views)

    @property
    def views(self) -> int:
        """A model keeps those that it began with. Only the discriminant has a use for more than one."""
        if self.state.space.dimensions or not self.embedder:
            return len(self.state.space.factor)
        return self.embedder.encoder.views if self.state.rules["bayes"] else 1

    def predict(self, texts: Sequence[bytes], vectors: Singles) -> Answers:
        """It fills in the PENDING vectors that it needs."""
        answers = self.predict_as_is(texts, vectors)
        if self.embedder and (rows := np.flatnonzero(answers.verdicts == NEEDS_VECTOR).tolist()):
            self.embedder.fill(texts, vectors, rows)
            return self.predict_as_is(texts, vectors)
        return answers

    def predict_as_is(self, texts: Sequence[bytes], vectors: Singles) -> Answers:
        state, items = self.state, Items(strings(texts), vectors)
        # A search for near texts has its scratch space in their index, which threads would share.
        helpers = helpers_for(items.texts, items.vectors) if state.rules["bayes"] else 0

        def fill(answers: Answers) -> None:
            taken = np.zeros(1, np.int64)

            def answer_rows(pinned: AnyState) -> None:
                predict_rows(pinned, thread_reader()[1], items, answers, taken)

            if not helpers:
                return answer_rows(state.pinned)
            with helped_by([partial(answer_rows, twin) for twin in _twins(state, helpers)]):
                return answer_rows(state.pinned)

        return state.head.answers(len(texts), len(state.labels), fill)

    def judge(self, slots: Ints, answers: Answers = None, column: int = MISSING) -> Records:
        """A COMPARISON of each example with the answer of the model without it. `answers` gets those answers."""
        comparisons, at, answers = np.empty(len(slots), COMPARISON), 0, answers or self.head.new_answers(0, 0)
        self.state.header["turn"] += 1  # They continue no run, or a long one would make its own label look new.
        while (at := judge_slots(self.state.pinned, slots, at, comparisons, column, answers)) < len(slots):
            self.state = maintenance.with_room_to_teach(self.state)
        self.state.header["turn"] -= 1
        return comparisons

    def answers_without(self, slots: Ints) -> Predictions:
        """What the model answers for each example while that is left out. No setting makes it abstain."""
        rules, (precision, least) = self.state.rules, (self.settings.precision, self.settings.min_confidence)
        rules["precision"], rules["min_confidence"], self.state.thresholds[:] = 0, 0, -1
        cuts, self.state.labels["cut"] = self.state.labels["cut"].copy(), 0
        answers = self.head.answers(len(slots), len(self.state.labels), partial(self.judge, slots))
        rules["precision"], rules["min_confidence"], self.state.labels["cut"] = precision, least, cuts
        self.mark_labels()
        return self.head.predictions(self.names.by_column(), answers)

    def unteach(self, slots: Ints) -> None:
        unteach(self.state.pinned, slots)

    def relearn(
        self, slots: Ints, *, refile: bool = False, practise: bool = False, replay_on: Scoreboard | None = None
    ) -> Records:
        """Takes examples out and teaches them again, in this order. Returns a COMPARISON of each from just before.

        Those that are samples fit the stackers, and are noted on the scoreboard. Given another to `replay_on`, they are
        taken for a stream in its own order.
        """
        header, labels, comparisons, at = self.state.header, self.state.labels, np.empty(len(slots), COMPARISON), 0
        turn, runs, record = header["turn"], labels[["run", "run_end"]].copy(), (replay_on or self.scoreboard).pinned
        options = REFILE * refile | PRACTISE * practise | WITH_SHARES * bool(replay_on)
        header["turn"] += 1  # They continue no run, and end none.
        self.unteach(slots)
        while (at := relearn_slots(self.state.pinned, record, slots, at, options, comparisons)) < len(slots):
            self.state = maintenance.with_room_to_teach(self.state)
        header["turn"], labels[["run", "run_end"]] = turn, runs
        return comparisons

    def replay(self) -> None:
        """Learns every remembered example again, on top of what the evicted ones taught.

        The result is nearly the model that never met the examples which have been forgotten or corrected since.
        """
        state, record, slots = self.state, self._blank_record(), present_slots(self.state.memory)
        is_whole = state.header["evicted"] <= state.header["since"]
        if is_whole:
            state.stackers[:] = self.head.blank(state.rules)["stackers"]
            for field in state.familiarity.dtype.names:
                state.familiarity[field] = 0
            trust.reset(state.vocabulary.fields)
            self.head.reset(state)
            state.shares[:] = first_shares()
        restart_spans(state)
        maintenance.reinstate_outranked(state)
        slots = slots[np.argsort(state.memory.examples["position"][slots], kind="stable")]
        self.relearn(slots, practise=True, replay_on=record)
        state.header["unlearned"] = 0
        if is_whole or record.header["samples"] >= _FAIR_RECORD:
            adopt_entries(self.scoreboard, record)

    # Labels and classes.

    def labels_of(self, slots: Ints, *, now: bool = False) -> list[Any]:
        """Each example's label or list of labels: as given, or those that it stands for `now`. That may be None."""
        (rows, places, owners), spellings = self.head.tags(self.state, slots), [*self.names.spellings, None]
        labels = (
            np.append(self.state.labels["meaning"], MISSING)[rows["column"][places]] if now else rows["label"][places]
        )
        return self.head.as_given([spellings[label] for label in labels.tolist()], owners, len(slots))

    def add_class(self, meaning: int | None, name: Label | None = None) -> int:
        """Takes a column for a class that answers the label `meaning`, or else the new label `name`."""
        column = self._free_column()
        if column == len(self.state.labels):
            self.state = maintenance.with_columns(self.state, self.head.columns_for(column + 1))
        elif column < len(self.names.spellings):  # It has been used before.
            maintenance.clear_column(self.state, column)
            recent = self.scoreboard.recent
            retract(self.scoreboard, recent["label"] == column)
            recent["predicted"][recent["predicted"] == column] = MISSING
        label = self.state.labels[column]
        label["meaning"] = label["former"] = column if meaning is None else meaning
        self.names.assign(column, name)
        self.mark_labels()
        return column

    def complete_classes(self) -> None:
        """Gives a class to each label that has none. The learning loop relies on that."""
        for label in sorted(self.names.by_column().keys() - set(self.state.labels["meaning"].tolist())):
            self.add_class(label)

    def release_labels(self) -> None:
        """Lets go of the labels that have no example left, and no description."""
        labels = self.state.labels
        used = (labels["given"] > 0) | answerable(labels) | answerable(labels, "former")
        used[list(self.names.descriptions)] = True
        for column in self.names.by_column(~used):
            self.names.assign(column, None)
            self.state.space.names[column] = 0
            for field in ("meaning", "former"):
                labels[field][labels[field] == column] = MISSING
        self.checked_labels.clear()

    def mark_labels(self) -> None:
        """Tells the kernels what follows from the settings: NONE, the thresholds, the audits and the hints."""
        state, names, settings = self.state, self.names, self.settings
        state.rules["none"] = MISSING if NONE in names.aliases else names.column(NONE)
        state.rules["audit"] = settings.audit * (_MORE_AUDITS if self.traffic.header["is_changed"] else 1)
        state.thresholds[:] = -1
        for column, threshold in self._by_column(settings.thresholds).items():
            state.thresholds[column] = threshold
        if state.labels["cut"].any() or settings.recall:
            cuts, targets = state.labels["cut"].copy(), list(self.recall_targets())
            state.labels["cut"] = 0
            state.labels["cut"][targets] = np.where(cuts[targets] > 0, cuts[targets], 0.5)
        self._mark_hints()

    def _mark_hints(self) -> None:
        state, regression = self.state, self.unlabelled.regression
        cues, state.rules["regresses"] = mark_described(state, self.names), len(regression.labels) > 0
        if state.rules["described"] or state.rules["regresses"]:
            self.head.require_kernels(state.rules, has_vectors=bool(state.space.dimensions))
        if cues is not state.cues or regression is not state.regression:
            self.state = state._replace(cues=cues, regression=regression)

    def recall_targets(self) -> dict[int, float]:
        return self._by_column(self.settings.recall)

    def _by_column(self, setting: Mapping[str, float]) -> dict[int, float]:
        values = {}
        # A label's old name comes first, so that its present one wins.
        for name in sorted(setting, key=lambda name: (fold_label(name) not in self.names.aliases, name)):
            with suppress(InputError):  # What can be no label's name sets nothing.
                if (column := self.names.column(name)) != MISSING:
                    values[column] = setting[name]
        return values

    def _free_column(self) -> int:
        """The first that has neither a label nor a class, which may lie past the last."""
        spellings = self.names.spellings
        if len(self.names) + (self.head.NONE_COLUMN != MISSING) == len(spellings):
            return len(spellings)
        labels = self.state.labels[: len(spellings)]
        unused = np.flatnonzero((labels["taught"] == 0) & (labels["meaning"] == MISSING)).tolist()
        return next((column for column in unused if spellings[column] is None), len(spellings))


def _twins(state: AnyState, count: int) -> list[AnyState]:
    while len(state.twins) < count:
        head, scratch = state.head.with_scratch(len(state.labels), state.rules), new_scratch(state.rules, 0)
        twin = state._replace(space=state.space.with_new_room(), scratch=scratch, head=head)
        state.twins.append(pin(twin, like=state.pinned))
    return state.twins[:count]
