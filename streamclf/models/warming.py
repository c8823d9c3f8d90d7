"""Readying the kernels ahead of time."""

from streamclf.core.text.boilerplate import SHINGLE
from streamclf.engine.loops.read_ahead import warm_up_reading
from streamclf.engine.rules import Variant
from streamclf.models.base import Model
from streamclf.models.migrations import v0_1
from streamclf.settings import Method, Settings


def warm_up(method: Method = "blend") -> None:
    """Loads every kernel of a method from the cache, or compiles it, so that no later call has to wait.

    The three methods for one label a text are readied together.
    """
    model = Model.create(Settings(method="tags" if method == "tags" else "blend", max_features=1000))
    enough_to_prune = " ".join(map(str, range(1000)))
    enough_to_compact = enough_to_prune * 3
    model.learn_many([enough_to_prune, enough_to_compact], ["a", "b"], ids=["a", "b"], vectors=[[0.0], [1.0]])
    model.predict_many(["a"], vectors=[[0.0]], explain=True).top(1)
    model.predict("1", explain=True)
    model.handle_prefix("a")
    model.suspects()
    model.forget("a")
    model.reconfigure(model.settings.changed(capacity=1))
    warm_up_reading(model._engine.state)
    model.reconfigure(model.settings.changed(capacity=8))
    model.learn_many([f"{letter} {'shared ' * 2 * SHINGLE}" for letter in "abcdef"], list("ababab"))
    if method != "tags":
        Model.create(Settings(method="knn"))
        Model.create(Settings(method="bayes"), Variant(variant="multinomial"))
        v0_1.warm_up()
