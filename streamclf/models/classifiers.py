"""The three methods for one label a text. docs/models.md has the settings, and docs/architecture.md the formulas."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import msgspec

from streamclf.engine.rules import Metric, Variant
from streamclf.errors import InputError
from streamclf.heads.single.head import SingleHead
from streamclf.heads.single.one_text import predict_text
from streamclf.heads.single.predictions import LabelPredictions
from streamclf.models import validation
from streamclf.models.base import Model
from streamclf.models.validation import Item, Vector
from streamclf.results import Label, Prediction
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


class SingleLabelModel(Model):
    _head = SingleHead
    _predictions = LabelPredictions

    def predict(self, text: Item = None, *, vector: Vector | None = None, explain: bool = False) -> Prediction:
        if vector is None and not (explain or self.settings.encoder) and (encoded := validation.plain_bytes(text)):
            with self._lock:
                engine = self._engine
                return predict_text(engine.state, engine.classes, encoded)
        return super().predict(text, vector=vector, explain=explain)

    def _plain_labels(self, label: Any) -> tuple[Label] | None:
        return (label,) if type(label) in (str, int) else None

    def _encode_labels(self, labels: Sequence[Any]) -> validation.EncodedLabels:
        return validation.encode_labels(labels)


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
        recall: Mapping[str, float] | None = None,
        audit: float = _DEFAULT.audit,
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
