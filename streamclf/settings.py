"""What shapes a model. Settings are stored with it, so that every replica learns the same thing."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta

from streamclf.common.limits import MAX_LABEL_LENGTH
from streamclf.errors import InputError
from streamclf.results import spelling_of

ALGORITHM = 3  # Covers the feature scheme, the arithmetic and the limits.

Method = Literal["blend", "bayes", "knn", "tags"]

# These can change on a trained model. The others need retraining.
ADJUSTABLE = (
    "min_confidence",
    "precision",
    "recall",
    "audit",
    "thresholds",
    "allowed_labels",
    "drift",
    "capacity",
    "memory_bytes",
    "max_features",
    "max_labels",
)
DERIVED = ("encoder_digest", "encoder_revision", "algorithm")  # No user sets these.

Share = Annotated[float, Meta(ge=0, le=1)]
Target = Annotated[float, Meta(gt=0, lt=1)]
LabelName = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH, pattern=r"\S")]


class Settings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings of one model. `changed` is the way to make them from users' input."""

    method: Annotated[Method, Meta(description="The blend, Naive Bayes or kNN alone, or several tags a text.")] = (
        "blend"
    )
    encoder: Annotated[str, Meta(description="A sentence encoder: a Hugging Face name or a folder.")] = ""
    min_confidence: Annotated[float, Meta(ge=0, le=1, description="Abstain below this confidence.")] = 0.0
    precision: Annotated[float, Meta(ge=0, lt=1, description="Abstain as needed to keep this share right.")] = 0.0
    recall: Annotated[dict[LabelName, Target], Meta(description="Find this share of a label's texts.")] = {}
    audit: Annotated[float, Meta(ge=0, le=1, description="Draw this share of the requests for a check.")] = 0.03
    thresholds: Annotated[dict[LabelName, Share], Meta(description="Labels' own least confidence.")] = {}
    allowed_labels: Annotated[tuple[LabelName, ...], Meta(description="Reject every other label.")] = ()
    drift: Annotated[Literal["follow", "report"], Meta(description="What to do when labels change meaning.")] = "follow"
    capacity: Annotated[int, Meta(ge=1, le=10_000_000, description="Examples that the memory holds.")] = 50_000
    memory_bytes: Annotated[int, Meta(ge=1 << 16, le=1 << 32, description="The memory's byte budget.")] = 128 << 20
    max_features: Annotated[int, Meta(ge=1000, le=100_000_000, description="Prune rare features past this.")] = (
        2_000_000
    )
    max_labels: Annotated[int, Meta(ge=2, le=10_000, description="Reject new labels past this.")] = 1000
    encoder_digest: Annotated[str, Meta(description="The encoder's fingerprint, set when it first loads.")] = ""
    encoder_revision: Annotated[str, Meta(description="The encoder's commit on the hub, set likewise.")] = ""
    algorithm: Annotated[int, Meta(description="The version of the learning algorithm.")] = ALGORITHM

    def changed(self, **changes: object) -> Self:
        """A checked copy with some values replaced. Numbers may be given as strings, and None is the default."""
        changes = {name: _plain(name, value) for name, value in changes.items()}
        try:
            changed = msgspec.convert(msgspec.structs.asdict(self) | changes, type(self), strict=False)
            msgspec.json.encode(changed)  # They must be storable.
        except UnicodeError:
            raise InputError("Bad setting: it holds a lone surrogate, which is not text.", "bad_setting") from None
        except (TypeError, ValueError) as error:
            raise InputError(f"Bad setting: {_explained(error)}.", "bad_setting") from None
        return changed


def _explained(error: Exception) -> str:
    """Every setting that is a float is a share, which people often give in percent."""
    pattern = r"Expected `float`(?: ([<>]=?) (\d)\.0|, got .*) - at `\$\.(\w+)(?:\[\.\.\.\])?`"
    if found := re.fullmatch(pattern, str(error)):
        relation, bound, name = found.groups()
        limit = f"between 0 and 1 (but not {bound})" if relation in ("<", ">") else "from 0 to 1"
        return f"{name} takes a share {limit}, such as 0.9 for 90%"
    return str(error).replace("$.", "")


def _plain(name: str, value: Any) -> object:
    """The value in built-in types. Labels may be given as integers, and a set of them in any order."""
    if value is None:
        return getattr(Settings(), name, None)
    value = (
        value.tolist() if hasattr(value, "tolist") else os.fspath(value) if isinstance(value, os.PathLike) else value
    )
    if isinstance(value, Mapping):
        return {_spelt(label): _plain("", each) for label, each in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(_spelt, value), key=str)
    return list(map(_spelt, value)) if isinstance(value, list | tuple) else value


def _spelt(label: Any) -> object:
    return spelling_of(label) if isinstance(label, str) or hasattr(label, "__index__") else label
