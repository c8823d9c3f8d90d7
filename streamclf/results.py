"""The plain values that models and clients return."""

import unicodedata
from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct

Label = str | int | bool  # Decoders do not take a boolean for an integer.
Fields = dict[str, str | bool | int | float | None]
Via = Literal["sample", "audit", "review", "correction"]
Interval = tuple[float, float]  # It holds the truth 19 times in 20.
Abstention = Literal["untrained", "unknown", "unsure", "out_of_scope"]
HoldReason = Literal["contradicted", "omitted", "indistinct", "outdated", "undone", "unrecorded"]

NONE = "__none__"  # The label of a text that fits none of the others.


def spelling_of(name: object) -> str:
    """A label, an id or a source as it is stored. A subclass, such as an enum, may print as something else."""
    if isinstance(name, str):
        return str.__str__(name)
    return int.__repr__(name) if isinstance(name, int) and not isinstance(name, bool) else str(name)


def fold_label(label: Label) -> str:
    """The key of a label. Spellings that differ in case, surrounding space or Unicode form share one."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", spelling_of(label)).casefold()).strip()


class Evidence(Struct, frozen=True):
    """A word as it was written, and how far it moved the log-odds of the answer against the runner-up."""

    text: str
    weight: float
    spans: list[tuple[int, int]]  # Where it stands in the text, in code points; for ready tokens, in tokens.
    field: str | None = None  # For an item of named fields, the one that holds it.
    label: Label | None = None  # From a `Tagger`, the label whose own log-odds it moved.


class Neighbour(Struct, frozen=True):
    """A remembered example near the query. `distance` is given when it was found by its vector."""

    id: str | None
    label: Label | list[Label]
    text: str
    similarity: float
    distance: float | None = None


class Explanation(Struct, frozen=True):
    """Why a model answered as it did, strongest reasons first."""

    supporting: list[Evidence]
    opposing: list[Evidence]
    unknown: list[str]
    neighbours: list[Neighbour]
    scorers: dict[str, float] = {}  # How far each scorer of the text moved the log-odds against the runner-up.


@dataclass
class Prediction:
    """An answer. On abstention `label` is None and `abstain` says why.

    `id`, `request` and `learned` come from a worker, and `labels` from a `Tagger`.
    """

    label: Label | None
    confidence: float
    scores: dict[Label, float]  # Best first.
    abstain: Abstention | None = None
    explanation: Explanation | None = None
    id: str | None = None
    request: str | None = None
    learned: int | None = None
    familiarity: float | None = None  # The share of recent samples that were less like what the model knew.
    labels: list[Label] | None = None
    # Whether it was drawn at random for a check. Send its true label with `via="audit"`.
    audit: bool = field(default=False, compare=False)
    by: Literal["model", "teacher"] = "model"  # Who answered, in a `Cascade`.


class Example(Struct, frozen=True):
    """A labelled example. `text` is a string, ready tokens, named fields, or None for a vector alone."""

    text: str | list[str] | Fields | None
    label: Label | list[Label]
    id: str | None = None
    vector: list[float] | None = None
    source: str | None = None
    held: bool = False  # Remembered but not taught, for a reason that the report's `holds` give.
    handle: str | None = None  # If it has no id, this stands in for one.
    via: Via = "sample"  # A sample that replaced another example counts as a correction.
    machine: bool = False  # Whether a machine gave the label, and no person.


class Suspect(Struct, frozen=True):
    """A remembered example that the others contradict. They give the label `suggested` this `confidence`."""

    id: str | None
    text: str | list[str] | Fields | None
    label: Label | list[Label]
    suggested: Label | list[Label]
    confidence: float
    source: str | None = None
    handle: str | None = None


class SourceScore(Struct, frozen=True):
    """A source's remembered examples. The model was confident of `judged`, and the source `contradicted` it on some."""

    examples: int
    judged: int
    contradicted: int


class OperatingPoint(Struct, frozen=True):
    """Answers at `threshold` or more were right at `precision`, and were this `share` of the recent samples."""

    precision: float
    threshold: float | None  # None if no threshold reaches that precision.
    share: float


class RecallPoint(Struct, frozen=True):
    """What giving a label from the probability `threshold` on would have done."""

    threshold: float
    precision: float
    recall: float


class Routing(Struct, frozen=True):
    """How the setting `precision` is kept. It is `promised` while enough fair labels of today's traffic bear it out."""

    threshold: float | None
    promised: bool
    samples: int


class Basis(Struct, frozen=True):
    """What a report's figures rest on. With `machine` they measure agreement, and with None they are unknown."""

    kind: Literal["audits", "samples", "machine"] | None = None
    audits: int = 0
    samples: int = 0
    reviews: int = 0  # Labels that were chosen by the model's answers. They count as far as the traffic is like them.
    requests_since: int = 0  # Requests served since the last audit or sample.
    echoing: bool = False  # Whether the samples that arrive merely repeat the model's answers.
    explanation: str = ""


class Observation(Struct, frozen=True, array_like=True):
    """What a model keeps of a request that nobody has labelled. `label` is the likeliest, even if it abstained."""

    label: Label | None
    confidence: float
    familiarity: float
    checksum: int = 0  # 16 bits of its text, to tell a repeat by. It is 0 if the text is not at hand.


class Traffic(Struct, frozen=True):
    """Whether the requests have `changed` from those on which the figures were measured.

    If so, `words` are the commonest that the model does not know, and `examples` are requests that have them.
    """

    requests: int = 0
    changed: bool = False
    words: list[str] = []
    examples: list[str] = []
    explanation: str = ""


class LabelScore(Struct, frozen=True):
    """How one label fared. A rate is None when nothing defines it."""

    precision: float | None
    recall: float | None
    support: int
    precision_interval: Interval | None = None
    recall_interval: Interval | None = None


class Confusion(Struct, frozen=True):
    """How often examples of `label` were taken for `predicted`."""

    label: Label
    predicted: Label
    count: int


class Drift(Struct, frozen=True):
    """A change in what `labels` mean, found after `at` training messages.

    It was `followed` unless the setting `drift` is `report`, and is `undone` once the old meaning is back.
    """

    at: int
    labels: list[Label]
    undone: bool = False
    followed: bool = True
    became: dict[str, Label | None] = {}  # For each label, the one that its texts have now. None means that none fits.


_HOLD_REASONS: dict[HoldReason, str] = {
    "contradicted": "Their texts speak against them",
    "omitted": "They leave out tags that their texts call for",
    "indistinct": "They came in a run under a new or rare label, and their texts are like those of any other",
    "outdated": "They may have been given before the labels changed their meaning, and they contradict the new one",
    "undone": "They follow a change of meaning that was taken back",
    "unrecorded": "They were held by an earlier version, which did not record why",
}


class Hold(Struct, frozen=True):
    """Labels that are remembered but not taught, since about `at` training messages.

    `examples(hold=number)` gives their examples.
    """

    number: int
    reason: HoldReason
    at: int
    agreement: float | None = None  # The share of them that the model agreed with,
    usual: float | None = None  # and that share of the samples before them.
    harm: float | None = None  # The accuracy that teaching them cost on other examples, when it was last measured.
    examples: int = 0
    labels: list[Label] = []  # Their commonest.
    ongoing: bool = False  # Whether the labels that arrive now are held too.
    explanation: str = ""  # What `why` says, for those who read JSON.

    def why(self) -> str:
        """The reason and its evidence, in a sentence or two."""
        words = f"{_HOLD_REASONS[self.reason]}."
        if self.agreement is not None:
            usually = "" if self.usual is None else f", where {self.usual:.0%} is usual"
            words += f" The model agreed with {self.agreement:.0%} of them{usually}."
        if self.harm is not None and self.harm > 0:
            words += f" Teaching them cost {100 * self.harm:.1f} points of accuracy on other examples."
        return words


class Report(Struct, frozen=True):
    """A model's size, and its predict-then-learn record over its most recent `samples`, which `basis` describes."""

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
    evicted: int = 0  # Examples that have left the memory to make room.
    age: int = 0  # Examples since the last audit or fair sample.
    stale: bool = False  # Whether so many examples or requests have come since that the accuracy is old.
    held: int = 0  # Remembered examples that are not taught.
    holding: bool = False  # Whether such labels are still arriving.
    holds: list[Hold] = []  # Why they are held, oldest first.
    sources: dict[str, SourceScore] = {}
    aliases: dict[str, Label | None] = {}  # Old names of labels, and what they lead to. None is retired.
    descriptions: dict[Label, str] = {}
    fields: list[str] = []  # The names of the fields that it has learnt.
    routing: Routing | None = None
    automation: list[OperatingPoint] = []
    accuracy_interval: Interval | None = None
    basis: Basis = Basis()
    traffic: Traffic = Traffic()
    notes: list[str] = []  # On targets that cannot be met, and on thresholds that can have no effect.
