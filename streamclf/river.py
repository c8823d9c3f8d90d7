"""streamclf as River estimators."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from streamclf import frames
from streamclf.errors import InputError
from streamclf.models import create
from streamclf.results import Label
from streamclf.settings import Method, Settings

try:
    from river import base
except ImportError as error:
    cure = 'Install the extra streamclf[river]: in a clone, pip install ".[river]".'
    raise ImportError(f"streamclf.river needs River. {cure}") from error

_DEFAULTS = Settings()
_PLAIN_TYPES = frozenset([str, int, float, bool, type(None)])


class _Estimator(base.Estimator):  # type: ignore[misc]
    def __init__(
        self,
        method: Method = _DEFAULTS.method,
        encoder: str = _DEFAULTS.encoder,
        drift: Literal["follow", "report"] = _DEFAULTS.drift,
        capacity: int = _DEFAULTS.capacity,
        memory_bytes: int = _DEFAULTS.memory_bytes,
        max_features: int = _DEFAULTS.max_features,
        max_labels: int = _DEFAULTS.max_labels,
    ) -> None:
        self.method = "tags" if isinstance(self, StreamTagger) else method
        self.encoder = encoder
        self.drift = drift
        self.capacity = capacity
        self.memory_bytes = memory_bytes
        self.max_features = max_features
        self.max_labels = max_labels
        self.model: Any = create(_DEFAULTS.changed(**self._get_params()))

    def _learn(self, x: Any, labels: Any) -> None:
        try:
            self.model.learn(x if type(x) is str else _item(x), labels)
        except InputError as error:
            if error.code != "empty":  # River's estimators all take a row with no features.
                raise

    def _more_tags(self) -> set[str]:
        return {base.tags.TEXT_INPUT}


class StreamClassifier(_Estimator, base.Classifier):  # type: ignore[misc]
    """Classifies a raw text or a dict of named fields. It needs no vectoriser, and always gives its likeliest label.

    The parameters are the model's settings, and `model` is the model itself. `method="tags"` makes a `StreamTagger`,
    since River tells the two kinds apart by their class.

    >>> model = StreamClassifier()
    >>> model.learn_one("card declined", "billing")
    >>> model.learn_one({"text": "app crashes", "tier": "gold"}, "bug")
    >>> model.predict_one("it crashes")
    'bug'
    """

    _multiclass = True
    _last_label: Label | None = None

    def __new__(cls, method: Method = _DEFAULTS.method, *others: Any, **settings: Any) -> Any:
        return StreamTagger(method, *others, **settings) if method == "tags" else super().__new__(cls)

    def learn_one(self, x: Any, y: Any) -> None:
        label = y if type(y) is str or not hasattr(y, "item") else y.item()
        self._learn(x, label)
        self._last_label = label

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        scores = self.model.predict(x if type(x) is str else _item(x)).scores
        if not (total := sum(scores.values())):  # The model has yet to see two labels.
            return {} if self._last_label is None else {self._last_label: 1.0}
        return {label: score / total for label, score in scores.items()}

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        label = self.model.predict(x if type(x) is str else _item(x)).label
        return super().predict_one(x) if label is None else label


class StreamTagger(_Estimator, base.MultiLabelClassifier):  # type: ignore[misc]
    """Gives a text or a dict of named fields any number of labels. `y` is a list of them, or maps each to a boolean.

    >>> model = StreamTagger()
    >>> for _ in range(20):
    ...     model.learn_one("card declined", {"billing": True, "bug": False})
    ...     model.learn_one("app crashes", ["bug"])
    >>> model.predict_one("card declined")
    {'billing': True, 'bug': False}
    """

    _labels: Mapping[Label, bool] = {}  # Every label that was named, also if it never applied. Replaced, never changed.

    def learn_one(self, x: Any, y: Mapping[Any, bool] | Iterable[Any]) -> None:
        named = y if isinstance(y, Mapping) else dict.fromkeys(frames.column_from(y, "labels"), True)
        self._learn(x, [label for label, applies in named.items() if applies])
        if not named.keys() <= self._labels.keys():
            self._labels = dict.fromkeys([*self._labels, *named], False)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, dict[bool, float]]:
        scores = {**dict.fromkeys(self._labels, 0.0), **self.model.predict(_item(x)).scores}
        return {label: {False: 1 - score, True: score} for label, score in scores.items()}

    def predict_one(self, x: Any, **kwargs: Any) -> dict[Any, bool]:
        return {**self._labels, **dict.fromkeys(self.model.predict(_item(x)).labels, True)}


def _item(x: Any) -> Any:
    """River lets a feature have any name, and its data sets hold dates."""
    if not isinstance(x, Mapping) or (set(map(type, x)) <= {str} and _PLAIN_TYPES.issuperset(map(type, x.values()))):
        return x
    return {str(name): frames.field_value(value) for name, value in x.items()}
