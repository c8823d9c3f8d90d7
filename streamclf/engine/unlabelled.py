"""The vectors of the first texts that a young model has observed, and the regression that is fitted to them."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from streamclf.core.compiled import MISSING, Singles
from streamclf.core.scorers.self_training import MOST_EXAMPLES, NO_REGRESSION, Regression, fit_regression
from streamclf.engine.checks import ensure, within
from streamclf.engine.head import AnyState, Arrays
from streamclf.engine.labels import answerable
from streamclf.engine.maintenance import taught_points

_STAGES = (200, 400, 800, 1200, 1600, 2000)  # Texts. Their vectors come into use when so many have been observed.
_HEADER = np.dtype([("observed", "<i8"), ("in_use", "<i8")])


class Unlabelled:
    def __init__(self) -> None:
        self.header = np.zeros(1, _HEADER)[0]
        self.vectors: NDArray[np.float16] = np.zeros(0, np.float16)  # The distinct ones, end to end.
        self.regression = NO_REGRESSION

    def wanted(self, state: AnyState) -> int:
        """How many texts it takes until the next stage. Only a young blend with an encoder takes any."""
        is_blend = state.rules["encoded"] and state.rules["linear"] and state.head.LEARNS_UNLABELLED
        if not is_blend or _is_mature(state):
            return 0
        observed = int(self.header["observed"])
        return next((stage - observed for stage in _STAGES if stage > observed), 0)

    def add(self, vectors: Singles, texts: int) -> bool:
        """Takes the `vectors` that came of so many texts, at most those `wanted`. Returns whether a stage is full."""
        rows = np.vstack([self.vectors.reshape(-1, vectors.shape[1]), vectors.astype(np.float16)])
        distinct = dict.fromkeys(row.tobytes() for row in rows if np.isfinite(row).all())
        self.vectors = np.frombuffer(b"".join(distinct), np.float16)
        self.header["observed"] += texts
        if is_full := int(self.header["observed"]) in _STAGES:
            self.header["in_use"] = len(distinct)
        return is_full

    def refit(self, state: AnyState) -> None:
        self.regression, space = NO_REGRESSION, state.space
        if _is_mature(state):
            self.vectors, self.header["in_use"] = self.vectors[:0].copy(), 0
        if self.header["in_use"] < _STAGES[0] // 2 or not space.dimensions:
            return
        labels = np.flatnonzero(answerable(state.labels)).astype(np.int32)
        lessons = taught_points(state)
        given = state.labels["meaning"][lessons.columns]
        points, given = space.points[lessons.slots[given != MISSING]], given[given != MISSING]
        unlabelled = self.vectors.reshape(-1, len(space.centre))[: self.header["in_use"]].astype(np.float32)
        is_whole = not state.header["evictions"] and np.abs(points).max(initial=0) <= 1
        if len(labels) > 1 and is_whole and space.dimensions >= len(space.factor):
            by_class = state.head.score_vectors(state, unlabelled)
            with threadpool_limits(1):  # The last bits of a product depend on how many threads share it.
                probabilities = by_class @ (state.labels["meaning"][:, None] == labels)
                self.regression = fit_regression(points, given, unlabelled, probabilities, space.names[labels], labels)

    def arrays(self) -> Arrays:
        parts = {name: part.ravel() for name, part in self.regression._asdict().items()}
        return {"header": np.array([self.header]), "vectors": self.vectors.view("<u2"), **parts}

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]], state: AnyState) -> Self:
        unlabelled, fault = cls(), "a bad record of unlabelled vectors"
        header, vectors, width = arrays["header"], arrays["vectors"].view(np.float16), len(state.space.centre)
        ensure(len(header) == 1 and within(header.view("<i8"), 0, _STAGES[-1] + 1) and within(vectors, -2, 2), fault)
        ensure(not width or (len(vectors) % width == 0 and len(vectors) >= header["in_use"][0] * width), fault)
        unlabelled.header, unlabelled.vectors = header[0], vectors
        centre, landmarks, coefficients, labels, examples = (arrays[name] for name in Regression._fields)
        if len(labels):
            shape, count = (len(state.space.factor), state.space.dimensions), len(landmarks) // max(width, 1)
            ensure(0 < width == len(centre) and len(landmarks) == count * width and shape[0] <= shape[1], fault)
            ensure(len(coefficients) == (count + 1) * len(labels) and within(np.diff(labels), 1, np.inf), fault)
            ensure(within(labels, 0, len(state.labels)) and len(examples) == 1, fault)
            ensure(within(examples, 0, MOST_EXAMPLES) and within(coefficients, -1e6, 1e6), fault)
            ensure(within(centre, -2, 2) and within(landmarks, -2, 2), fault)
            parts = centre.reshape(shape), landmarks.reshape(count, *shape), coefficients.reshape(count + 1, -1)
            unlabelled.regression = Regression(*parts, labels, examples)
        return unlabelled


def _is_mature(state: AnyState) -> bool:
    return bool(state.labels["taught"].sum() >= MOST_EXAMPLES)
