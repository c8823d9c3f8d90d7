"""Which labels and texts a model takes. It refuses retired labels, labels that are not allowed, and erased texts."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import islice

from streamclf.compiled import MISSING
from streamclf.engine.labels import Names
from streamclf.errors import InputError
from streamclf.fingerprints import FINGERPRINT_BYTES, fingerprint
from streamclf.memory.examples import Memory, data_bytes, present_slots
from streamclf.results import NONE, Label, fold_label
from streamclf.settings import Settings
from streamclf.suggestions import by_key, nearest

_MOST_ERASED = 1_000_000


def check_labels(labels: Sequence[Label], names: Names, settings: Settings) -> None:
    """Refuses the distinct labels of a batch unless the model can learn all of them."""
    new = set()
    for label in labels:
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

    def add(self, texts: Iterable[bytes]) -> None:
        self._fingerprints |= dict.fromkeys(filter(None, map(fingerprint, texts)))
        for oldest in list(islice(self._fingerprints, max(len(self._fingerprints) - _MOST_ERASED, 0))):
            del self._fingerprints[oldest]

    def has_all(self, texts: Iterable[bytes]) -> bool:
        return all(each in self._fingerprints for each in map(fingerprint, texts) if each)

    def check(self, texts: Iterable[bytes]) -> None:
        if self._fingerprints and not self._fingerprints.keys().isdisjoint(map(fingerprint, texts)):
            raise InputError("This text was erased, so the model does not learn it again.", "erased")


def copies_of(memory: Memory, texts: Iterable[bytes]) -> list[int]:
    """The slots of the examples that have the fingerprint of one of the texts."""
    if not (wanted := set(filter(None, map(fingerprint, texts)))):
        return []
    slots, data = present_slots(memory), memory.data.data
    examples = memory.examples[slots]
    ends = examples["first_byte"] + data_bytes(examples)
    places = zip(slots.tolist(), (ends - examples["text_bytes"]).tolist(), ends.tolist(), strict=True)
    return [slot for slot, start, end in places if fingerprint(bytes(data[start:end])) in wanted]
