"""Predicting one text a call. Making a batch's arrays for it would take twice as long as the kernel does."""

import threading
from array import array
from functools import cached_property

import numpy as np

from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.core.compiled import Floats, untouched
from streamclf.engine.head import AnyState
from streamclf.engine.loops.items import NO_VECTORS, Items, Strings, thread_reader
from streamclf.engine.loops.predicting import predict_rows
from streamclf.heads.single.answers import Answers, new_answers
from streamclf.heads.single.predictions import LabelPredictions, OneLabel
from streamclf.results import Label, Prediction

_thread = threading.local()


class _BatchOfOne:
    """A thread's arguments for the kernel, which each call overwrites."""

    def __init__(self) -> None:
        self.text, self.offsets = memoryview(untouched(MAX_TEXT_BYTES, np.uint8)), array("q", [0, 0])
        self.items = Items(Strings(np.frombuffer(self.text.toreadonly(), np.uint8), self.offsets), NO_VECTORS)
        self.reader, self.taken = thread_reader()[1], np.zeros(1, np.int64)
        self.verdicts, _, self.familiarities, self.audits = new_answers(1, 0)


class _Answered(OneLabel):
    _row = 0

    def __init__(
        self, classes: dict[int, Label], verdict: int, probabilities: Floats, familiarity: float, audit: bool
    ) -> None:
        self._found, self.familiarity, self.audit = (classes, verdict, probabilities), familiarity, audit
        self._decide(classes, verdict, probabilities)

    @cached_property
    def _batch(self) -> LabelPredictions:  # type: ignore[override]
        classes, verdict, probabilities = self._found
        answers = new_answers(1, 0)._replace(verdicts=np.array([verdict], np.int32), probabilities=probabilities)
        return LabelPredictions.of(classes, answers)


def predict_text(state: AnyState, classes: dict[int, Label], text: bytes) -> Prediction:
    """The caller has checked the text, and holds the model's lock."""
    # Taken away while in use, since a signal's handler may predict too.
    batch = vars(_thread).pop("batch", None) or _BatchOfOne()
    batch.offsets[1], batch.taken[0] = len(text), 0
    batch.text[: len(text)] = text
    answers = Answers(batch.verdicts, np.empty((1, len(state.labels))), batch.familiarities, batch.audits)
    predict_rows(state.pinned, batch.reader, batch.items, answers, batch.taken)
    found = batch.verdicts.item(), answers.probabilities, batch.familiarities.item(), batch.audits.item()
    _thread.batch = batch
    return _Answered(classes, *found)
