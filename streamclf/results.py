"""The plain values that models and clients return."""

import unicodedata
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

Label = str | int
Via = Literal["sample", "correction", "review"]
Abstention = Literal["untrained", "unknown", "unsure"]


def fold_label(label: Label) -> str:
    """The key of a label. Spellings that differ in case, surrounding space or Unicode form share one."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", str(label)).casefold()).strip()


class Evidence(Struct, frozen=True):
    """A word as it was written, and how far it moved the log-odds of the answer against the runner-up."""

    text: str
    weight: float
    spans: list[tuple[int, int]]  # Where it stands in the text, in code points; for ready tokens, in tokens.


class Neighbour(Struct, frozen=True):
    """A remembered example near the query. `distance` is given when it was found by its vector."""

    id: str | None
    label: Label
    text: str
    similarity: float
    distance: float | None = None


class Explanation(Struct, frozen=True):
    """Why a model answered as it did, strongest reasons first."""

    supporting: list[Evidence]
    opposing: list[Evidence]
    unknown: list[str]
    neighbours: list[Neighbour]


@dataclass
class Prediction:
    """An answer. On abstention `label` is None and `abstain` says why. The last three fields come from a worker."""

    label: Label | None
    confidence: float
    scores: dict[Label, float]  # Best first.
    abstain: Abstention | None = None
    explanation: Explanation | None = None
    id: str | None = None
    request: str | None = None
    learned: int | None = None


class Example(Struct, frozen=True):
    """A labelled example. `text` is a string, ready tokens, or None for a vector alone."""

    text: str | list[str] | None
    label: Label
    id: str | None = None
    vector: list[float] | None = None


class LabelScore(Struct, frozen=True):
    """How one label fared. A rate is None when nothing defines it."""

    precision: float | None
    recall: float | None
    support: int


class Confusion(Struct, frozen=True):
    """How often examples of `label` were taken for `predicted`."""

    label: Label
    predicted: Label
    count: int


class Drift(Struct, frozen=True):
    """A change in what `labels` mean, acted on after `at` training messages. `undone` if the old meaning returned."""

    at: int
    labels: list[Label]
    undone: bool = False


class Report(Struct, frozen=True):
    """A model's size, and its predict-then-learn record over its most recent `samples`."""

    learned: int
    labels: dict[Label, int]
    features: int
    remembered: int
    samples: int
    accuracy: float | None
    per_label: dict[Label, LabelScore]
    confusions: list[Confusion]  # The most frequent first.
    curve: list[tuple[int, float]]  # Training messages applied, and the accuracy just before; spans the whole life.
    drifts: list[Drift]
    dimensions: int = 0  # Of the vectors that it takes. 0 until it has learnt one.
