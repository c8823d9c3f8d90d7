"""Learning a batch: running the loop, and doing the chores that it pauses for."""

import sys
from collections.abc import Sequence

import numpy as np

from streamclf.core.compiled import MISSING, Singles
from streamclf.core.memory.examples import CORRECTION, SAMPLE
from streamclf.engine import boilerplate, maintenance
from streamclf.engine.core import Engine
from streamclf.engine.descriptions import wording_of
from streamclf.engine.evidence import targets
from streamclf.engine.guard import switch, trial
from streamclf.engine.loops import learning as loop
from streamclf.engine.loops.items import thread_reader
from streamclf.engine.loops.learning import Batch, learn_rows
from streamclf.engine.loops.read_ahead import ReadAhead
from streamclf.engine.predictions import NEEDS_VECTOR, Predictions
from streamclf.results import NONE, Label, fold_label

_LOOK_AHEAD = 64  # Rows.
_NEED_NO_RING = bytes([SAMPLE, CORRECTION])


def learn(
    engine: Engine,
    texts: Sequence[bytes],
    batch: Batch,
    labels: Sequence[Label],
    rehearsal: list[Predictions] | None = None,
) -> None:
    """Learns a `batch` with its distinct `labels`. `rehearsal` gets what was predicted before each row."""
    reader, vectors, answers = thread_reader()[1], batch.items.vectors, engine.head.new_answers(0, 0)
    row = looked = width = 0
    with engine.changing() as signals, ReadAhead(batch.items.texts) as ahead:
        if len(texts):
            make_room_for_names(engine)
        if batch.origins.translate(None, _NEED_NO_RING):
            engine.scoreboard = engine.scoreboard.with_all_rings()
        while (start := row) < len(texts):
            for code in batch.codes[slice(*batch.bounds[row : row + 2]) if batch.bounds else slice(row, row + 1)]:
                if batch.columns[code] == MISSING:
                    batch.columns[code] = _column_for(engine, labels[code])
            if rehearsal is not None and width != len(engine.state.labels):
                answers = engine.head.new_answers(len(texts), width := len(engine.state.labels))
            readings, stop = ahead.at(row, engine.state)
            due = _next_setting(engine, row, row if rehearsal is not None else len(texts))
            row, chores = learn_rows(
                engine.state.pinned, engine.scoreboard.pinned, reader, readings, batch, row, min(stop, due), answers
            )
            if rehearsal is not None and row > start:
                rehearsal.append(engine.head.predictions(engine.names.by_column(), answers, slice(start, row)))
            if chores & loop.PRUNE:
                ahead.discard()
            if chores & loop.SEARCH and (vocabulary := boilerplate.search(engine.state)) is not engine.state.vocabulary:
                ahead.discard()
                boilerplate.adopt(engine, vocabulary)
            if chores & loop.ADD_DIMENSIONS:
                _add_dimensions(engine, vectors.shape[1], 1)
            elif chores & loop.ENCODE:
                looked = _encode_ahead(engine, texts, vectors, row, looked)
            elif chores & loop.MAKE_ROOM:
                to_come = len(batch.items.texts.data) - batch.items.texts.offsets[row]
                engine.state = maintenance.with_room_to_learn(engine.state, len(texts) - row, to_come)
            elif chores & ~loop.SEARCH:
                do_chores(engine, chores)
            if chores & loop.RELEASE_LABELS:
                batch.columns[:] = engine.names.columns(labels)
            if row == due:
                targets.set_thresholds(engine)
            if row > start:
                with engine.sound():
                    signals.deliver()


def _next_setting(engine: Engine, row: int, unseen_until: int) -> int:
    """The row after which the thresholds are due. Of those that nobody will use, only the last need be set."""
    if not targets.has_targets(engine):
        return sys.maxsize
    first = row + targets.STRIDE - int(engine.scoreboard.header["learned"]) % targets.STRIDE
    return first + max(unseen_until - first, 0) // targets.STRIDE * targets.STRIDE


def do_chores(engine: Engine, chores: int) -> None:
    engine.mark_labels()
    if chores & loop.RELEASE_LABELS and _has_untaught_label(engine):
        chores |= loop.REPLAY
    if chores & loop.REPLAY:
        if engine.history.has_lost_its_evidence(engine.state.memory, engine.state.header["evicted"]):
            switch.undo(engine)
        engine.replay()
        trial.release_if_vindicated(engine)
    if chores & loop.REVIEW:
        trial.review(engine)
    if chores & loop.RELEASE_LABELS:
        engine.release_labels()
    if chores & loop.PRUNE:
        engine.state = maintenance.pruned(engine.state)
    if chores & loop.REFIT:
        maintenance.refit(engine.state)
    if chores & (loop.REFIT | loop.REPLAY | loop.REVIEW | loop.RELEASE_LABELS):
        engine.unlabelled.refit(engine.state)
    engine.mark_labels()


def take_unlabelled(engine: Engine, texts: Sequence[bytes]) -> None:
    """Keeps the vectors of observed texts, of which there are no more than `Unlabelled.wanted`."""
    assert engine.embedder
    kept = [text for text in engine.erased.without(texts) if text.strip()]
    vectors = np.zeros((len(kept), engine.views * engine.embedder.encoder.dimensions), np.float32)
    if kept:
        engine.embedder.fill(kept, vectors, range(len(kept)))
    with engine.changing():
        make_room_for_names(engine)
        if engine.unlabelled.add(vectors, len(texts)):
            engine.unlabelled.refit(engine.state)
            engine.mark_labels()


def make_room_for_names(engine: Engine) -> None:
    """With an encoder, the first label's name needs room before any vector has come."""
    if engine.embedder and not engine.state.space.dimensions:
        _add_dimensions(engine, engine.embedder.encoder.dimensions, engine.views)


def means_none(label: Label | None) -> bool:
    return isinstance(label, str) and fold_label(label) == NONE


def _has_untaught_label(engine: Engine) -> bool:
    """As when the one taught copy of a repeated example has been forgotten."""
    labels = engine.state.labels
    if not engine.state.header["unlearned"]:
        return False
    return not np.isin(np.flatnonzero(labels["given"]), labels["meaning"][labels["taught"] > 0]).all()


def _column_for(engine: Engine, label: Label) -> int:
    """Adds the label, unless an earlier row has done so in another spelling."""
    if (column := engine.names.column(label)) != MISSING:
        return column
    name = engine.names.resolve(label)
    if engine.head.NONE_COLUMN != MISSING and means_none(name):
        return engine.head.NONE_COLUMN
    with engine.sound():
        vector = engine.embedder.of_wordings([wording_of(name)])[0] if engine.embedder and name is not None else 0
    column = engine.add_class(None, name)
    engine.state.space.names[column] = vector
    return column


def _add_dimensions(engine: Engine, dimensions: int, views: int) -> None:
    engine.state = maintenance.with_dimensions(engine.state, dimensions, views)
    engine.mark_labels()


def _encode_ahead(engine: Engine, texts: Sequence[bytes], vectors: Singles, row: int, looked: int) -> int:
    """Encodes a row and, so that all cores have work, those after it that are likely to need it too.

    Each row is looked at once. Takes and returns the first that has not been.
    """
    assert engine.embedder
    likely = []
    if row >= looked:
        looked = row + _LOOK_AHEAD
        verdicts = engine.predict_as_is(texts[row:looked], vectors[row:looked]).verdicts
        likely = (row + np.flatnonzero(verdicts == NEEDS_VECTOR)).tolist()
    with engine.sound():
        engine.embedder.fill(texts, vectors, {row, *likely})
    return looked
