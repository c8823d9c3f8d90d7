"""Readying the kernels ahead of time."""

from collections.abc import Callable
from functools import partial

from streamclf.core.compiled import helper
from streamclf.core.text.boilerplate import SHINGLE
from streamclf.engine.loops.read_ahead import warm_up_reading
from streamclf.engine.rules import Variant
from streamclf.models.base import Model
from streamclf.models.migrations import v0_1
from streamclf.settings import Method, Settings

_ENOUGH_TO_PRUNE = " ".join(map(str, range(1000)))
_ENOUGH_TO_COMPACT = _ENOUGH_TO_PRUNE * 3
_WITH_BOILERPLATE = [f"{letter} {'shared ' * 2 * SHINGLE}" for letter in "abcdef"]


def _use_vectors(model: Model) -> None:
    model.learn_many([_ENOUGH_TO_PRUNE, _ENOUGH_TO_COMPACT], ["a", "b"], vectors=[[0.0], [1.0]])
    model.predict_many(["a"], vectors=[[0.0]], explain=True).top(1)


_STEPS: list[Callable[[Model], object]] = [
    _use_vectors,
    lambda model: model.predict("1", explain=True),
    lambda model: model.handle_prefix("a"),
    lambda model: model.suspects(),
    lambda model: model.forget("a"),
    lambda model: model.reconfigure(model.settings.changed(capacity=1)),
    lambda model: warm_up_reading(model._engine.state),
    lambda model: model.learn_many(_WITH_BOILERPLATE, list("ababab")),
]
_STEPS_FOR_ONE_LABEL: list[Callable[[Model], object]] = [
    lambda _: Model.create(Settings(method="knn")),
    lambda _: Model.create(Settings(method="bayes"), Variant(variant="multinomial")),
    lambda _: v0_1.warm_up(),
]


def warm_up(method: Method = "blend") -> None:
    """Loads every kernel of a method from the cache, or compiles it, so that no later call has to wait.

    The three methods for one label a text are readied together.
    """
    steps = range(len(_steps(method)))
    _small_model(method)
    for step in reversed(steps):  # The helper works from the other end.
        helper.offer(partial(_take_step, method, step))
    for step in steps:
        _take_step(method, step)


def _steps(method: Method) -> list[Callable[[Model], object]]:
    return _STEPS if method == "tags" else _STEPS + _STEPS_FOR_ONE_LABEL


def _small_model(method: Method) -> Model:
    model = Model.create(Settings(method="tags" if method == "tags" else "blend", max_features=1000))
    model.learn_many(["1 2", "3 4"], ["a", "b"], ids=["a", "b"])
    return model


def _take_step(method: Method, step: int) -> None:
    _steps(method)[step](_small_model(method))
