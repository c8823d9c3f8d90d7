"""The model that gives several labels a text. docs/tags.md describes it."""

from array import array
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import Any, Literal

import numpy as np

from streamclf.common import indicators
from streamclf.common.limits import MAX_TAGS
from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.frames import tags_from
from streamclf.heads.tags.head import TagHead
from streamclf.heads.tags.predictions import TagPredictions
from streamclf.models.base import Model
from streamclf.models.classifiers import settings_for
from streamclf.models.validation import Column, EncodedLabels, encode_labels
from streamclf.results import Label
from streamclf.settings import Settings

_DEFAULT = Settings()
_PLAIN_TYPES = {str, int}


class Tagger(Model):
    """Gives a text any number of labels, each with its own calibrated probability. It learns the threshold too.

    >>> model = Tagger()
    >>> texts = ["my card was declined", "the app crashes", "thanks, goodbye", "refund the card payment"]
    >>> model.learn_many(texts, [["card"], ["bug"], [], ["card", "refund"]])
    >>> model.predict("the app crashes and my card was declined").labels
    ['card', 'bug']
    >>> model.predict("goodbye").labels
    []

    A label is not given below `min_confidence`, nor below the threshold that keeps a share of `precision` of the
    given labels right. `thresholds` sets some labels' own, in place of all three.
    """

    method = "tags"
    _head = TagHead
    _predictions = TagPredictions

    def __init__(
        self,
        *,
        min_confidence: float = _DEFAULT.min_confidence,
        precision: float | None = None,
        thresholds: Mapping[str, float] | None = None,
        allowed_labels: Sequence[str] | None = None,
        drift: Literal["follow", "report"] = _DEFAULT.drift,
        **settings: object,
    ) -> None:
        named = {"precision": precision, "thresholds": thresholds, "allowed_labels": allowed_labels}
        settings |= {name: value for name, value in named.items() if value is not None}
        super().__init__(settings_for("tags", settings | {"min_confidence": min_confidence, "drift": drift}), Variant())

    def _plain_labels(self, label: Any) -> tuple[Label, ...] | None:
        is_plain = type(label) is list and len(label) <= MAX_TAGS and _PLAIN_TYPES.issuperset(map(type, label))
        return tuple(label) if is_plain and indicators.FLAGS.isdisjoint(label[1:]) else None

    def _label_column(self, labels: Column) -> Column:
        indicators.check_rows(labels)
        return labels if type(labels) is list else tags_from(labels)

    def _encode_labels(self, labels: Sequence[Any]) -> EncodedLabels:
        lists: list[Any] = [row if type(row) in (list, tuple) else _as_list(row) for row in labels]
        if lists and max(map(len, lists)) > MAX_TAGS:
            raise InputError(f"An example has more than {MAX_TAGS} labels.", "too_many_labels")
        encoded = encode_labels(list(chain.from_iterable(lists)))
        if not indicators.FLAGS.isdisjoint(encoded.distinct):
            for row in lists:
                indicators.check_row(row)
        return encoded._replace(bounds=array("q", [0, *accumulate(map(len, lists))]))


def _as_list(row: object) -> list[Label]:
    if isinstance(row, str | int | np.integer):
        if isinstance(row, str) and not {",", ";", "|"}.isdisjoint(row):
            cure = "Give a list, with one item if this is one label."
            raise InputError(f"{row!r:.60} looks like several labels in one string. {cure}", "bad_label")
        return [row]  # type: ignore[list-item]
    if isinstance(row, set | frozenset):  # Their order differs from one process to the next.
        return sorted(row, key=str)
    if isinstance(row, list | tuple) or (isinstance(row, np.ndarray) and row.ndim == 1):
        return list(row)
    raise InputError(f"An example's labels are a list, which is empty if none applies, not {row!r:.40}.", "bad_label")
