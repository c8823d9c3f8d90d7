"""The three methods. Other keywords are those of `Settings`, such as `capacity`, `min_confidence` and `encoder`."""

from typing import Literal

import msgspec

from streamclf.engine.rules import Metric, Variant
from streamclf.errors import InputError
from streamclf.models.base import Model
from streamclf.settings import Method, Settings


def _settings(method: Method, given: dict[str, object]) -> Settings:
    if given.get("method", method) != method:
        raise InputError("The class sets the method: choose Classifier, NaiveBayes or KNN.", "bad_setting")
    return Settings().changed(**given | {"method": method})


def _variant(**choices: object) -> Variant:
    try:
        return msgspec.convert(choices, Variant)
    except msgspec.ValidationError as error:
        raise InputError(f"Bad option: {str(error).replace('$.', '')}.", "bad_setting") from None


class Classifier(Model):
    """The blend: Naive Bayes, linear weights and nearest neighbours, stacked online. It needs no tuning."""

    method = "blend"

    def __init__(self, **settings: object) -> None:
        super().__init__(_settings(self.method, settings), Variant())


class NaiveBayes(Model):
    """Naive Bayes alone, calibrated. `variant="multinomial"` is the textbook model, smoothed by `alpha`."""

    method = "bayes"

    def __init__(
        self, *, variant: Literal["smoothed", "multinomial"] = "smoothed", alpha: float = 1.0, **settings: object
    ) -> None:
        choices = _variant(variant=variant, alpha=float(alpha))
        super().__init__(_settings(self.method, settings), choices)


class KNN(Model):
    """The nearest remembered examples alone. `weighting="tf"` with `vote="majority"` is the textbook model.

    Vectors are compared by `metric`. The default is the distance in standard deviations or, for a majority, the cosine.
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
        choices = _variant(k=k, weighting=weighting, vote=vote, metric=metric)
        super().__init__(_settings(self.method, settings), choices)


def create(settings: Settings) -> Model:
    """A new model of the method that the settings name."""
    kind = next(each for each in (Classifier, NaiveBayes, KNN) if each.method == settings.method)
    return kind(**msgspec.structs.asdict(settings))


def warm_up() -> None:
    """Loads every kernel from the cache, or compiles it, so that no later call has to wait."""
    model = Classifier(max_features=1000)
    enough_to_prune = " ".join(map(str, range(1000)))
    model.learn_many(["a", enough_to_prune], ["a", "b"], ids=["a", "b"], vectors=[[0.0], [1.0]])
    model.predict_many(["a"], vectors=[[0.0]], explain=True).top(1)
    model.forget("a")
