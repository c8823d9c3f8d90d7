"""The three methods for one label a text. docs/models.md has the settings, and docs/architecture.md the formulas."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from streamclf.compiled import require
from streamclf.engine.read_ahead import warm_up_reading
from streamclf.engine.rules import Metric, Variant
from streamclf.errors import InputError
from streamclf.models.base import Model
from streamclf.models.container import class_of
from streamclf.models.single_label import SingleLabelModel
from streamclf.scorers.naive_bayes import add_textbook_evidence
from streamclf.settings import Method, Settings

_DEFAULT = Settings()


def settings_for(method: Method, given: Mapping[str, object]) -> Settings:
    if given.get("method", method) != method:
        raise InputError("The class sets the method: choose Classifier, NaiveBayes, KNN or Tagger.", "bad_setting")
    return _DEFAULT.changed(**{**given, "method": method})


def _variant(**choices: Any) -> Variant:
    try:
        return msgspec.convert(
            {name: getattr(value, "item", lambda v=value: v)() for name, value in choices.items()}, Variant
        )
    except ValueError as error:
        raise InputError(f"Bad option: {str(error).replace('$.', '')}.", "bad_setting") from None


class Classifier(SingleLabelModel):
    """The blend: Naive Bayes, linear weights and nearest neighbours, stacked online. It needs no tuning.

    >>> model = Classifier()
    >>> model.learn_many(["my card was declined", "the app crashes"], ["billing", "bug"])
    >>> model.predict("card declined again").label
    'billing'
    """

    method = "blend"

    def __init__(
        self,
        *,
        encoder: str = _DEFAULT.encoder,
        min_confidence: float = _DEFAULT.min_confidence,
        precision: float | None = None,
        thresholds: Mapping[str, float] | None = None,
        allowed_labels: Sequence[str] | None = None,
        drift: Literal["follow", "report"] = _DEFAULT.drift,
        capacity: int = _DEFAULT.capacity,
        memory_bytes: int = _DEFAULT.memory_bytes,
        max_features: int = _DEFAULT.max_features,
        max_labels: int = _DEFAULT.max_labels,
        **others: object,
    ) -> None:
        named = {name: value for name, value in locals().items() if name in Settings.__struct_fields__}
        super().__init__(settings_for(self.method, named | others), Variant())


class NaiveBayes(SingleLabelModel):
    """Naive Bayes alone, calibrated. `variant="multinomial"` is the textbook model, smoothed by `alpha`.

    The other keywords are those of `Classifier`. Here each label has one word of two, so the odds are (1 + 1) : 1.

    >>> model = NaiveBayes(variant="multinomial", alpha=1.0)
    >>> model.learn_many(["card", "app"], ["billing", "bug"])
    >>> round(model.predict("card").confidence, 3)
    0.667
    """

    method = "bayes"

    def __init__(
        self, *, variant: Literal["smoothed", "multinomial"] = "smoothed", alpha: float = 1.0, **settings: object
    ) -> None:
        super().__init__(settings_for(self.method, settings), _variant(variant=variant, alpha=alpha))


class KNN(SingleLabelModel):
    """The `k` nearest remembered examples alone. `weighting="tf"` with `vote="majority"` is the textbook model.

    Vectors are compared by `metric`. The default is the distance in standard deviations or, for a majority, the cosine.
    The other keywords are those of `Classifier`.

    >>> model = KNN(k=3, vote="majority", metric="euclidean")
    >>> model.learn_many([(1, 1.1), (1, 1), (0, 0), (0, 0.1)], ["A", "A", "B", "B"])
    >>> model.predict((0.2, 0.2)).label
    'B'
    """

    method = "knn"

    def __init__(
        self,
        *,
        k: int = Variant().k,
        weighting: Literal["idf", "tf"] = "idf",
        vote: Literal["similarity", "majority"] = "similarity",
        metric: Metric | None = None,
        **settings: object,
    ) -> None:
        metric = metric or ("cosine" if vote == "majority" else "standardised")
        super().__init__(
            settings_for(self.method, settings), _variant(k=k, weighting=weighting, vote=vote, metric=metric)
        )


def create(settings: Settings, variant: Variant = Variant()) -> Model:  # noqa: B008
    """A new model of the method that the settings name."""
    model = object.__new__(class_of(settings.method))
    Model.__init__(model, settings.changed(), variant)
    return model


def warm_up(method: Method = "blend") -> None:
    """Loads every kernel of a method from the cache, or compiles it, so that no later call has to wait.

    The three methods for one label a text have the same kernels.
    """
    has_vectors = method != "tags"
    require(add_textbook_evidence)
    model = create(Settings(method="blend" if has_vectors else method, max_features=1000))
    enough_to_prune = " ".join(map(str, range(1000)))
    enough_to_compact = enough_to_prune * 3
    vectors = [[0.0], [1.0]] if has_vectors else None
    model.learn_many([enough_to_prune, enough_to_compact], ["a", "b"], ids=["a", "b"], vectors=vectors)
    model.predict_many(["a"], vectors=[[0.0]] if has_vectors else None, explain=True).top(1)
    model.suspects()
    model.forget("a")
    model.reconfigure(model.settings.changed(capacity=1))
    if method != "tags":  # A tagger does not read ahead.
        warm_up_reading(model._learner.engine.state)
