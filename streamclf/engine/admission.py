"""Which labels and texts a model takes. It refuses retired labels, labels that are not allowed, and erased texts."""

from collections.abc import Iterable, Sequence, Set
from functools import lru_cache
from itertools import islice, repeat

import numpy as np

from streamclf.common.fingerprints import FINGERPRINT_BYTES, fingerprint, identity, of_copies
from streamclf.common.suggestions import by_key, nearest
from streamclf.core.compiled import MISSING, Ints, Singles
from streamclf.core.memory.examples import data_bytes, present_slots
from streamclf.core.text.items import decode_item
from streamclf.engine.head import AnyState
from streamclf.engine.labels import Names
from streamclf.engine.loops.items import NO_VECTORS
from streamclf.errors import InputError
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Settings

_MOST_ERASED = 1_000_000


def check_labels(labels: Sequence[Label], names: Names, settings: Settings) -> None:
    """Refuses the distinct labels of a batch unless the model can learn all of them."""
    new = set()
    for label in () if names.are_found(labels) else labels:
        if not names.aliases and names.column(label) != MISSING:
            continue
        if (present := names.resolve(label)) is None:
            cure = "To bring it back, rename it to itself."
            raise InputError(f"The label {label!r} was retired. {cure}", "retired_label")
        if names.column(label) == MISSING:
            new.add(fold_label(present))
    if settings.method == "tags":
        new.discard(NONE)  # There it is no label, but the lack of one.
    if settings.allowed_labels:
        _check_allowed(labels, names, settings.allowed_labels)
    if new and len(names) + len(new) > settings.max_labels:
        raise InputError(
            f"A new label would pass the limit of {settings.max_labels:,} labels. Raise max_labels.", "too_many_labels"
        )


def _check_allowed(labels: Sequence[Label], names: Names, allowed: tuple[str, ...]) -> None:
    present = _present_names(allowed, tuple(names.aliases.items()))
    for label in labels:
        if fold_label(name := str(names.resolve(label))) not in present:
            cure = f"The nearest is {nearest(name, present, least=0)!r}."
            raise InputError(f"The label {label!r} is not among allowed_labels. {cure}", "bad_label")


@lru_cache(64)  # A batch with bad labels is checked again for each of them.
def _present_names(allowed: tuple[str, ...], aliases: tuple[tuple[str, Label | None], ...]) -> dict[str, str]:
    resolved = map(Names(aliases=dict(aliases)).resolve, (*allowed, NONE))
    return by_key(str(name) for name in resolved if name is not None)


class ErasedTexts:
    """Fingerprints of the texts that must never be learnt again. The newest million are kept."""

    def __init__(self, packed: bytes = b"") -> None:
        starts = range(0, len(packed), FINGERPRINT_BYTES)
        self._fingerprints = dict.fromkeys(packed[start : start + FINGERPRINT_BYTES] for start in starts)

    def __bytes__(self) -> bytes:
        return b"".join(self._fingerprints)

    def add(self, fingerprints: Iterable[bytes]) -> None:
        self._fingerprints |= dict.fromkeys(sorted(fingerprints))
        for oldest in list(islice(self._fingerprints, max(len(self._fingerprints) - _MOST_ERASED, 0))):
            del self._fingerprints[oldest]

    def has_all(self, fingerprints: Iterable[bytes]) -> bool:
        return all(each in self._fingerprints for each in fingerprints)

    def without(self, texts: Iterable[bytes]) -> list[bytes]:
        return [text for text in texts if not self._fingerprints or identity(text, None) not in self._fingerprints]

    def check(self, texts: Sequence[bytes], vectors: Singles = NO_VECTORS) -> None:
        if self._fingerprints and not self._fingerprints.keys().isdisjoint(map(identity, texts, _rows(vectors))):
            raise InputError("This text was erased, so the model does not learn it again.", "erased")


def _rows(vectors: Singles) -> Iterable[Singles | None]:
    return vectors if len(vectors) else repeat(None)


def fingerprints_of(texts: Sequence[bytes], vectors: Singles) -> set[bytes]:
    """Of all that goes with these items when they are erased. A row of NaN is no vector."""
    given = [None if vector is None or np.isnan(vector[0]) else vector for vector in islice(_rows(vectors), len(texts))]
    return set().union(*map(of_copies, map(decode_item, texts), given))


def copies_of(state: AnyState, fingerprints: Set[bytes]) -> Ints:
    """The slots of the examples that have one of the fingerprints."""
    memory, data = state.memory, state.memory.data.data
    slots = present_slots(memory)[: None if fingerprints else 0]
    examples = memory.examples[slots]
    ends = examples["first_byte"] + data_bytes(examples)
    starts, has_vectors = ends - examples["text_bytes"], examples["has_vector"].tolist()
    places = zip(slots.tolist(), starts.tolist(), ends.tolist(), has_vectors, strict=True)
    return slots[
        [
            (fingerprint(bytes(data[start:end])) or (has_vector and identity(None, _vector_in(state, slot))))
            in fingerprints
            for slot, start, end, has_vector in places
        ]
    ]


def _vector_in(state: AnyState, slot: int) -> Singles:
    vector: Singles = state.space.points[slot, : state.space.dimensions]
    return vector
