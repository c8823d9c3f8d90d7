"""streamclf as a scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from streamclf import frames
from streamclf.common.limits import MAX_LABEL_LENGTH
from streamclf.core.text.items import MAIN_FIELD, encode_item
from streamclf.errors import InputError
from streamclf.evaluation.order import is_grouped
from streamclf.models import create
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Method, Settings

try:
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.utils import check_random_state, column_or_1d
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    cure = 'Install the extra streamclf[sklearn]: in a clone, pip install ".[sklearn]".'
    raise ImportError(f"streamclf.sklearn needs scikit-learn 1.6 or later. {cure}") from error

Form = Literal["label", "matrix", "lists"]  # Of `y`: a label a row, or tags in one of two ways.

_DEFAULTS = Settings()


class StreamClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classifies raw texts, dicts or frames of named fields, or vectors. It needs no vectoriser, and never abstains.

    `y` is a label for each row. For tags it is a matrix of 0 and 1 or a list of labels for each row, and `predict`
    answers in the same form. `fit` learns the rows in their order unless they are grouped by label; `shuffle` decides
    instead. The other parameters are the model's settings. Once fitted, `model_` is the model itself.

    >>> texts, labels = ["card declined", "app crashes", "card expired"], ["billing", "bug", "billing"]
    >>> StreamClassifier().fit(texts, labels).predict(["it crashes"]).tolist()
    ['bug']
    """

    model_: Any
    classes_: NDArray[Any]
    _form: Form
    _frame_columns: list[str] | None = None  # If it was fitted on a frame.
    _names: dict[Any, Label]  # The model's label for each class,
    _columns: dict[Label, int]  # its place in `classes_`,
    _taught: set[Label]  # and those that have had an example.

    def __init__(
        self,
        method: Method = _DEFAULTS.method,
        *,
        encoder: str = _DEFAULTS.encoder,
        drift: Literal["follow", "report"] = _DEFAULTS.drift,
        capacity: int = _DEFAULTS.capacity,
        memory_bytes: int = _DEFAULTS.memory_bytes,
        max_features: int = _DEFAULTS.max_features,
        max_labels: int = _DEFAULTS.max_labels,
        shuffle: bool | None = None,
        random_state: Any = 0,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.drift = drift
        self.capacity = capacity
        self.memory_bytes = memory_bytes
        self.max_features = max_features
        self.max_labels = max_labels
        self.shuffle = shuffle
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Learn the rows with a new model."""
        return self._learn(X, y, (), self.shuffle, first=True)

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn further rows, in order. New labels may come at any time; `classes` gives them their columns early."""
        return self._learn(
            X,
            y,
            () if classes is None else frames.column_from(classes, "classes"),
            False,
            first=not hasattr(self, "model_"),
        )

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._form == "label":
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        rows = self.model_.predict_many(self._items(X, self._form)).labels
        if self._form == "matrix":
            return self._indicators(rows)
        classes = self.classes_.tolist()
        return np.fromiter(([classes[self._columns[tag]] for tag in row] for row in rows), object, len(rows))

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A column for each of `classes_`. A row sums to 1, except for tags, each of which has its own probability."""
        check_is_fitted(self)
        answers = self.model_.predict_many(self._items(X, self._form))
        columns = {label: column for column, label in enumerate(answers.classes)}
        padded = np.zeros((len(answers), len(columns) + 1))  # The last column is for classes that the model lacks.
        padded[:, :-1] = answers.probabilities
        probabilities = padded.take([columns.get(label, -1) for label in self._columns], axis=1)
        if self._form != "label":
            return probabilities
        if NONE in self._columns and NONE not in columns:
            probabilities[:, self._columns[NONE]] = np.maximum(1 - probabilities.sum(axis=1), 0)
        totals = probabilities.sum(axis=1, keepdims=True)
        if not totals.all():  # The model has yet to see two labels.
            probabilities[totals[:, 0] == 0] = [label in self._taught for label in self._columns]
            totals = probabilities.sum(axis=1, keepdims=True)
        probabilities /= totals
        return probabilities

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. For tags, the share of rows that get exactly theirs."""
        check_is_fitted(self)
        if self._form != "lists":
            return float(super().score(X, y, sample_weight))
        rows = zip(self.predict(X), frames.tags_from(y), strict=True)
        return float(np.average([set(given) == set(true) for given, true in rows], weights=sample_weight))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.dict = tags.classifier_tags.multi_label = True
        return tags

    def _learn(self, X: Any, y: Any, classes: Iterable[Any], shuffle: bool | None, *, first: bool) -> Self:
        form, targets, found = _read_targets(y)
        if form == "label" and self.method == "tags":
            form, targets = "lists", [[target] for target in targets]
        items = self._items(X, form, reset=first)
        if not items or len(items) != len(targets):
            raise InputError(f"X has {len(items):,} samples and y has {len(targets):,}. Each needs one or more.")
        if not first and (form != self._form or (form == "matrix" and len(found) != len(self.classes_))):
            raise InputError("y has another form than in the first call.")

        names = self._model_labels({} if first else self._names, [*found, *(classes if form != "matrix" else ())])
        if any(name is not value for value, name in names.items()):
            targets = [names[y] if form == "label" else [names[tag] for tag in y] for y in targets]
        if shuffle or (shuffle is None and form == "label" and is_grouped(targets)):
            order = check_random_state(self.random_state).permutation(len(items)).tolist()
            items, targets = [items[row] for row in order], [targets[row] for row in order]
        model = create(self._settings(form)) if first else self.model_
        try:
            model.learn_many(items, targets)
        except InputError as error:
            if error.code != "empty":
                raise
            rows = [row for row, item in enumerate(items) if item is not None and encode_item(item).strip()]
            model.learn_many([items[row] for row in rows], [targets[row] for row in rows])  # As after a vectoriser.

        self.model_, self._form = model, form
        self._taught = {names[value] for value in found} | (set() if first else self._taught)
        if first or len(names) > len(self._names):
            self._names = names
            self.classes_ = np.array(
                sorted(names), object if isinstance(y, np.ndarray) and y.dtype.kind == "O" else None
            )
            self._columns = {names[value]: column for column, value in enumerate(sorted(names))}
        return self

    def _settings(self, form: Form) -> Settings:
        given = {name: value for name, value in self.get_params().items() if name in Settings.__struct_fields__}
        if form != "label" and self.method not in (_DEFAULTS.method, "tags"):
            raise InputError(f"y has several labels a row, which the method {self.method!r} cannot learn.")
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in given.items()}
        return _DEFAULTS.changed(**plain | ({} if form == "label" else {"method": "tags"}))

    def _items(self, X: Any, form: Form, *, reset: bool = False) -> list[Any]:
        """The rows in the form of those that it was fitted on, since the model relates no form to another."""
        columns, is_matrix = frames.column_names(X), _is_matrix(X)
        if reset:
            self._frame_columns = columns
            for name in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(name, None)
        elif not hasattr(self, "n_features_in_"):
            self._check_table_fits_items(columns, is_matrix)
        if self._frame_columns:
            return self._as_fields(X, self._frame_columns, reset=reset)
        if not (is_matrix or hasattr(self, "n_features_in_")):
            return frames.items_from(X)
        matrix = validate_data(self, X, reset=reset)
        if reset or form == "label" or self.model_.report().dimensions:
            return list(matrix)
        names = list(map(str, range(matrix.shape[1])))  # A tagger that 0.2.0 stored has learnt its numbers as fields.
        return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]

    def _as_fields(self, X: Any, names: list[str], *, reset: bool) -> list[Any]:
        """For a model that was fitted on a frame. An array's columns are taken to be that frame's, in order."""
        if frames.column_names(X):
            validate_data(self, X, reset=reset, skip_check_array=True)
            items = frames.items_from(X)
            if frames.column_names(X) == names:
                return items
            rows = [item.values() for item in items]
        elif all(isinstance(row, Mapping) for row in X):
            return list(X)
        else:
            rows = validate_data(self, np.asarray(X, object), reset=False, dtype=None, ensure_all_finite=False)
        return [dict(zip(names, map(frames.field_value, row), strict=True)) for row in rows]

    def _check_table_fits_items(self, columns: list[str] | None, is_matrix: bool) -> None:
        """A model that was fitted on texts or dicts could only guess at a table of other things."""
        if not (columns or is_matrix):
            return
        report = self.model_.report()
        if {*report.fields, MAIN_FIELD}.isdisjoint(columns) if columns else not report.dimensions:
            fitted = f"the fields {report.fields}" if report.fields else "a column of texts or vectors"
            raise InputError(f"X is a table, but the model was fitted on {fitted}. Give it X in that form.")

    def _indicators(self, rows: list[list[Label]]) -> NDArray[Any]:
        matrix = np.zeros((len(rows), len(self._columns)), np.int64)
        matrix[
            [at for at, row in enumerate(rows) for _ in row], [self._columns[tag] for row in rows for tag in row]
        ] = 1
        return matrix

    @staticmethod
    def _model_labels(known: dict[Any, Label], values: list[Any]) -> dict[Any, Label]:
        """The model's label for each class: the class itself, unless the model would refuse it or merge it."""
        if not (new := [value for value in dict.fromkeys(values) if value not in known]):
            return known
        if None in new or len({isinstance(value, str) for value in [*known, *new]}) > 1:
            raise InputError("Unknown label type: y mixes strings with other values, or has missing ones.")
        check_classification_targets(np.array(2 * [*known, *new]))  # Doubled, or it warns that all are distinct.
        names, keys = dict(known), set(map(fold_label, known.values()))
        for value in new:
            usable = isinstance(value, str | int) and 0 < len(fold_label(value)) <= len(str(value)) <= MAX_LABEL_LENGTH
            names[value] = value if usable and fold_label(value) not in keys else f"{value!s:.200} (class {len(names)})"
            keys.add(fold_label(names[value]))
        return names


def _is_matrix(X: Any) -> bool:
    """Whether X is numbers without names, which scikit-learn checks in its own way."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "biufc" or (X.ndim == 2 and X.size > len(X) and isinstance(X[0, 0], Number))
    if isinstance(X, list):
        return bool(X) and isinstance(X[0], list) and bool(X[0]) and isinstance(X[0][0], Number)
    return hasattr(X, "__array__") and not hasattr(X, "__len__")


def _read_targets(y: Any) -> tuple[Form, list[Any], list[Any]]:
    """The form of `y`, each row's label or labels, and the distinct labels. A matrix's are its column numbers."""
    if y is None:
        raise InputError("StreamClassifier requires y to be passed, but the target y is None.")
    is_table = len(getattr(y, "shape", ())) == 2
    if not is_table:
        targets = frames.column_from(np.asarray(y) if not isinstance(y, Iterable) else y, "labels")
        if not targets or not isinstance(targets[0], list | tuple | set | np.ndarray):
            return "label", targets, list(dict.fromkeys(targets))
        targets = [list(row) for row in frames.tags_from(targets)]
        found = list(dict.fromkeys(tag for row in targets for tag in row))
        if len(set(map(len, targets))) > 1 or not set(found) <= {0, 1}:
            return "lists", targets, found
    matrix = y.toarray() if hasattr(y, "toarray") else np.asarray(y)
    if matrix.shape[1] == 1:
        return _read_targets(column_or_1d(matrix, warn=True))
    if not np.isin(matrix, (0, 1)).all():
        raise InputError("Unknown label type: y is a matrix of something other than 0 and 1.")
    targets = [[] for _ in matrix]
    for row, column in np.argwhere(matrix).tolist():
        targets[row].append(column)
    return "matrix", targets, list(range(matrix.shape[1]))
