"""The learner of the methods that give one label a text."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

import numpy as np

from streamclf.compiled import MISSING, Ints, Singles
from streamclf.confidence.routing import retarget
from streamclf.drift import trial
from streamclf.engine import learn_loop, maintenance, relabelling
from streamclf.engine.answers import NEEDS_VECTOR, NO_ANSWERS, Answers, new_answers
from streamclf.engine.core import Engine
from streamclf.engine.embedding import encode_name, encode_rows
from streamclf.engine.items import NO_STRINGS, NO_VECTORS, Items, strings, thread_reader
from streamclf.engine.labels import Names, answerable
from streamclf.engine.learn_loop import Batch, learn_rows, pending_chores
from streamclf.engine.read_ahead import ReadAhead
from streamclf.engine.rules import Variant, new_rules
from streamclf.engine.scoreboard import new_scoreboard
from streamclf.engine.state import blank, unpack
from streamclf.engine.updates import forget
from streamclf.errors import InputError
from streamclf.models.learner import Learner
from streamclf.models.predictions import Predictions
from streamclf.models.validation import encode_labels, sample_flags
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.encoders.encoder import Encoder

_LOOK_AHEAD = 64  # Rows.


class ClassifierLearner(Learner):
    engine: Engine
    encoder: "Encoder | None" = None  # For the rows of a batch that are PENDING.

    def __init__(self, settings: Settings, variant: Variant, engine: Engine | None = None) -> None:
        rules = new_rules(settings, variant)
        super().__init__(settings, variant, engine or Engine(unpack(blank(rules), rules), new_scoreboard(), Names()))
        self._mark_labels()
        if engine is None:
            retarget(self.engine.state.routing, float(settings.precision))

    def batch(self, texts: Sequence[bytes], labels: Sequence[Label]) -> tuple[Batch, list[Label]]:
        distinct, codes = encode_labels(labels)
        rest = codes, self.engine.names.columns(distinct), sample_flags("sample", len(texts)), bytearray(len(texts))
        return Batch(Items(strings(texts), NO_VECTORS), NO_STRINGS, NO_STRINGS, *rest), distinct

    def predict(self, texts: Sequence[bytes], vectors: Singles) -> Answers:
        """It fills in the PENDING vectors that it needs."""
        answers = self._predict(texts, vectors)
        if self.encoder and (rows := np.flatnonzero(answers.verdicts == NEEDS_VECTOR).tolist()):
            encode_rows(self.encoder, texts, vectors, rows)
            return self._predict(texts, vectors)
        return answers

    def _predict(self, texts: Sequence[bytes], vectors: Singles) -> Answers:
        return self.engine.predict(Items(strings(texts), vectors), len(texts))

    def _encode_ahead(self, texts: Sequence[bytes], vectors: Singles, row: int, looked: int) -> int:
        """Encodes a row and, so that all cores have work, those after it that are likely to need it too.

        Each row is looked at once. Takes and returns the first that has not been.
        """
        assert self.encoder
        likely = []
        if row >= looked:
            looked = row + _LOOK_AHEAD
            verdicts = self._predict(texts[row:looked], vectors[row:looked]).verdicts
            likely = (row + np.flatnonzero(verdicts == NEEDS_VECTOR)).tolist()
        with self._encoding():
            encode_rows(self.encoder, texts, vectors, {row, *likely})
        return looked

    @contextmanager
    def _encoding(self) -> Iterator[None]:
        """If the encoder fails, the rows before this one stay learnt."""
        self._is_sound, self._classes = True, None
        yield
        self._is_sound = False

    def _mark_labels(self) -> None:
        """Tells the kernels what follows from the labels' names: which is NONE, and each one's threshold."""
        state, names, settings = self.engine.state, self.engine.names, self.settings
        state.rules["none"] = MISSING if NONE in names.aliases else names.column(NONE)
        state.thresholds[:] = settings.min_confidence
        # A label's old name comes first, so that its present one wins.
        for name in sorted(settings.thresholds, key=lambda name: (fold_label(name) not in names.aliases, name)):
            with suppress(InputError):  # What can be no label's name sets no threshold.
                if (column := names.column(name)) != MISSING:
                    state.thresholds[column] = settings.thresholds[name]

    def given_labels(self, slots: Ints) -> list[Label]:
        names = self.engine.names.by_column()
        return [names[label] for label in self.engine.state.memory.examples["label"][slots].tolist()]

    def _answerable(self) -> dict[int, Label]:
        return self.engine.names.by_column(answerable(self.engine.state.labels))

    def _learn(
        self,
        texts: Sequence[bytes],
        batch: Batch,
        labels: Sequence[Label],
        rehearsal: list[Predictions] | None,
        allow_interrupt: Callable[[], None],
    ) -> None:
        engine, reader, answers = self.engine, thread_reader()[1], NO_ANSWERS
        row = looked = 0
        if self.encoder and len(texts) and not engine.state.space.dimensions:  # The first label's name needs room.
            self._add_dimensions(self.encoder.dimensions, batch.items.vectors.shape[1] // self.encoder.dimensions)
        with ReadAhead(batch.items.texts) as ahead:
            while (start := row) < len(texts):
                if batch.columns[code := batch.codes[row]] == MISSING:
                    batch.columns[code] = self._column_for(labels[code])
                if rehearsal is not None and answers.probabilities.shape[1] != len(engine.state.labels):
                    answers = new_answers(len(texts), len(engine.state.labels))
                readings, stop = ahead.at(row, engine.state)
                row, chores = learn_rows(
                    engine.state.pinned, engine.scoreboard.pinned, reader, readings, batch, row, stop, answers
                )
                if rehearsal is not None:
                    part = Answers(
                        answers.verdicts[start:row],
                        answers.probabilities[start:row].copy(),
                        answers.familiarities[start:row],
                    )
                    rehearsal.append(Predictions.of(engine.names.by_column(), part))
                if chores & learn_loop.PRUNE:
                    ahead.discard()
                if chores & learn_loop.ADD_DIMENSIONS:
                    self._add_dimensions(batch.items.vectors.shape[1], 1)
                elif chores & learn_loop.ENCODE:
                    looked = self._encode_ahead(texts, batch.items.vectors, row, looked)
                elif chores & learn_loop.MAKE_ROOM:
                    to_come = len(batch.items.texts.data) - batch.items.texts.offsets[row]
                    engine.state = maintenance.with_room_to_learn(engine.state, len(texts) - row, to_come)
                elif chores:
                    self._do_chores(chores)
                if chores & ~(learn_loop.MAKE_ROOM | learn_loop.ENCODE):
                    batch.columns[:] = engine.names.columns(labels)
                if row > start:
                    allow_interrupt()

    def _add_dimensions(self, dimensions: int, views: int) -> None:
        self.engine.state = maintenance.with_dimensions(self.engine.state, dimensions, views)
        self._mark_labels()

    def _column_for(self, label: Label) -> int:
        """Adds the label, unless an earlier row has done so in another spelling."""
        names = self.engine.names
        if names.column(label) == MISSING:
            name = names.resolve(label)
            with self._encoding():
                vector = encode_name(self.encoder, name) if self.encoder and name is not None else 0
            column = self.engine.add_class(None, name)
            self.engine.state.space.names[column] = vector
            self._mark_labels()
        return names.column(label)

    def _do_chores(self, chores: int) -> None:
        engine = self.engine
        self._mark_labels()
        if chores & learn_loop.RELEASE_LABELS and self._has_untaught_label():
            chores |= learn_loop.REPLAY
        if chores & learn_loop.REPLAY:
            if self.history.has_lost_its_evidence(engine.state.memory, engine.state.head["evicted"]):
                self._undo_drift()
            engine.replay()
            trial.release_if_vindicated(engine)
        if chores & learn_loop.REVIEW:
            trial.review(engine, self.history, follow=self.settings.drift == "follow")
        if chores & learn_loop.RELEASE_LABELS:
            self.deferrable.clear()
            engine.release_labels()
        engine.maintain(chores)
        self._mark_labels()

    def _has_untaught_label(self) -> bool:
        """As when the one taught copy of a repeated example has been forgotten."""
        state = self.engine.state
        untaught = (state.labels["given"] > 0) & ~answerable(state.labels)
        return bool(state.head["unlearned"] and untaught.any())

    def _undo_drift(self) -> None:
        trial.reset_trials(self.engine)
        self.history.undo(self.engine)

    def _pending_chores(self) -> int:
        return pending_chores(self.engine.state.pinned)

    def _forget(self, slots: Ints) -> None:
        forget(self.engine.state.pinned, slots)

    def _drop_traces(self) -> None:
        self.engine.state = maintenance.without_traces(self.engine.state)

    def _apply_settings(self) -> None:
        self.engine.state = self.engine.state._replace(rules=new_rules(self.settings, self.variant))
        retarget(self.engine.state.routing, float(self.settings.precision))

    def _move_label(self, source: int, target: int) -> None:
        if target == MISSING:
            relabelling.retire(self.engine, source)
        else:
            relabelling.merge(self.engine, source, target)
        self.history.switch = None
        self._mark_labels()
        trial.reset_trials(self.engine)
        if self.engine.state.rules["stacked"]:
            self.engine.replay()

    def _teach(self, slots: Ints) -> None:
        trial.reset_trials(self.engine)
        self.engine.relearn(slots, practise=True)
