"""What a worker sends back for an item: an answer, a page of examples, or a receipt."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from streamclf.messages.operations import Done
from streamclf.results import Abstention, Example, Explanation, Label, RecallPoint, Suspect

Aof = Literal["rewritten", "kept", "off"]


class Answer(Struct, omit_defaults=True, gc=False):
    """A prediction. On abstention `label` is empty and `abstain` says why. A model of tags adds `labels`."""

    id: str
    request: str
    label: str
    confidence: float
    scores: dict[str, float]
    learned: Annotated[int, Meta(description="Training messages applied so far.")]
    familiarity: Annotated[float, Meta(description="The share of recent samples that were less familiar.")]
    abstain: Abstention | None = None
    explanation: Explanation | None = None
    labels: list[str] | None = None
    audit: Annotated[bool, Meta(description="Drawn at random for a check. Send its true label with `via` audit.")] = (
        False
    )


class Found(Struct):
    """The outcome of a search: some of `total` matches. `next` is the offset of the following page, if there is one."""

    request: str
    examples: list[Example]
    suspects: list[Suspect]
    total: int
    next: int | None
    curve: list[RecallPoint] = []


class Comparison(Struct, frozen=True):
    """The settings in use and the new ones, scored on the same recent `samples`.

    The new model learns the remembered `examples` alone. It lacks the `lost` ones, which were evicted or are held
    back, and the `lost_labels` of which no example is remembered.
    """

    samples: int
    live_accuracy: float | None
    rebuilt_accuracy: float | None
    examples: int
    lost: int
    lost_labels: list[Label]


class Receipt(Struct, omit_defaults=True, gc=False):
    """What became of an item that changes the model, or of any item that was rejected."""

    status: Done | Literal["rejected"]
    entry: Annotated[str, Meta(description="The stream entry that carried it.")] = ""
    item: Annotated[int | None, Meta(description="Its place in that entry, if that is a batch.")] = None
    id: str | int | None = None
    code: str | None = None
    reason: str | None = None
    count: Annotated[int | None, Meta(description="How many examples were forgotten, erased or taught.")] = None
    merged: Annotated[bool, Meta(description="Whether a rename joined two labels.")] = False
    beyond: Annotated[int | None, Meta(description="Examples, of any source, that are too old to take out.")] = None
    undo: Annotated[str | None, Meta(description="The snapshot of the model that was replaced.")] = None
    aof: Annotated[Aof | None, Meta(description="What an erasure did to Redis's append-only file.")] = None
    comparison: Comparison | None = None
    previous: Annotated[Example | None, Meta(description="What a label from the review queue replaced.")] = None


class Change(Struct, frozen=True, omit_defaults=True):
    """An operation on more than one example, as it was carried out. `entry` is where the training log holds it."""

    op: str
    entry: str
    label: str | int | None = None
    to: str | int | None = None
    merged: bool = False
    source: str | int | None = None
    drop: str | None = None
    job: str = ""  # The snapshots that it made have this too.
    count: int | None = None
