"""Readying the kernels ahead of time."""

from collections.abc import Callable
from functools import partial

from streamclf.core.compiled import helper, require
from streamclf.core.text.boilerplate import SHINGLE
from streamclf.engine.loops.items import NO_VECTORS
from streamclf.engine.loops.read_ahead import warm_up_reading
from streamclf.engine.rules import Variant
from streamclf.heads.single import hints
from streamclf.models.base import Model
from streamclf.models.migrations import v0_1
from streamclf.settings import Method, Settings

Step = Callable[[Model], None]

_ENOUGH_TO_PRUNE = " ".join(map(str, range(1000)))
_ENOUGH_TO_COMPACT = _ENOUGH_TO_PRUNE * 3
_WITH_BOILERPLATE = [f"{letter} {'shared ' * 2 * SHINGLE}" for letter in "abcdef"]


def _use_vectors(model: Model) -> None:
    model.learn_many([_ENOUGH_TO_PRUNE, _ENOUGH_TO_COMPACT], ["a", "b"], vectors=[[0.0], [1.0]])
    model.predict_many(["a"], vectors=[[0.0]], explain=True).top(1)


def _explain(model: Model) -> None:
    model.predict("1", explain=True)


def _inspect(model: Model) -> None:
    model.handle_prefix("a")
    model.suspects()


def _forget(model: Model) -> None:
    model.forget("a")


def _shrink(model: Model) -> None:
    model.reconfigure(model.settings.changed(capacity=1))


def _describe(model: Model) -> None:
    model.describe({"a": "one"})


def _read_ahead(model: Model) -> None:
    warm_up_reading(model._engine.state)


def _find_boilerplate(model: Model) -> None:
    model.learn_many(_WITH_BOILERPLATE, list("ababab"))


def _make_other_methods(_: Model) -> None:
    Model.create(Settings(method="knn"))
    Model.create(Settings(method="bayes"), Variant(variant="multinomial"))


def _self_train(model: Model) -> None:
    """A model that has observed texts may be imported."""
    require(hints.add_regression)
    model._engine.head.score_vectors(model._engine.state, NO_VECTORS)


def _migrate(_: Model) -> None:
    v0_1.warm_up()


_STEPS: list[Step] = [_use_vectors, _explain, _inspect, _forget, _shrink, _describe, _read_ahead, _find_boilerplate]
_STEPS_FOR_ONE_LABEL: list[Step] = [_make_other_methods, _self_train, _migrate]


def warm_up(method: Method = "blend") -> None:
    """Loads every kernel of a method from the cache, or compiles it, so that no later call has to wait.

    The three methods for one label a text are readied together.
    """
    steps = _STEPS if method == "tags" else _STEPS + _STEPS_FOR_ONE_LABEL
    _small_model(method)
    for step in reversed(steps):  # The helper works from the other end.
        helper.offer(partial(_take_step, method, step))
    for step in steps:
        _take_step(method, step)


def _small_model(method: Method) -> Model:
    model = Model.create(Settings(method="tags" if method == "tags" else "blend", max_features=1000))
    model.learn_many(["1 2", "3 4"], ["a", "b"], ids=["a", "b"])
    return model


def _take_step(method: Method, step: Step) -> None:
    step(_small_model(method))
