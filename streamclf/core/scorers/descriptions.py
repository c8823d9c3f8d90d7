"""The words of the labels' descriptions. They are kept apart from the counts, since a description is no example."""

from collections.abc import Mapping

import numpy as np

from streamclf.core.compiled import Bytes, Floats, Records, entry, kernel, pin, signed, unsigned
from streamclf.core.text.boilerplate import NO_ENTRIES, Boilerplate, new_boilerplate
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.core.text.tokens import WORDLESS

CUE = np.dtype([("key", "u8"), ("label", "i4"), ("weight", "f4")])  # A feature of a label's description.
NO_CUES = np.zeros(0, CUE)

_STEMS = 2


@entry
def _read(reader: Reader, boilerplate: Boilerplate, text: Bytes) -> int:
    return read(reader, boilerplate, text, signed(_STEMS))


def cues_of(texts: Mapping[int, str], reader: Reader) -> Records:
    """Of each label's text, in the order of their keys. A feature weighs less if it is shared, or one of many."""
    boilerplate, pinned, parts = pin(new_boilerplate(NO_ENTRIES, np.uint64(1))), pin(reader), [NO_CUES]
    for label, text in texts.items():
        size = _read(pinned, boilerplate, np.frombuffer(text.encode(), np.uint8))
        terms = reader.terms[: max(size - 2, 0)]  # The last two are its length and the whole of it.
        keys = terms["key"][terms["flags"] & WORDLESS == 0]
        parts.append(np.zeros(len(keys), CUE))
        parts[-1]["key"], parts[-1]["label"] = keys, label
    cues = np.sort(np.concatenate(parts), order=["key", "label"])
    _, which, sharing = np.unique(cues["key"], return_inverse=True, return_counts=True)
    rarity = np.sqrt(1 - np.log(sharing[which]) / np.log(len(texts) + 1))
    gain = 0.5 + np.log(max(len(texts), 2))  # To stand out among more labels takes more evidence.
    cues["weight"] = gain * rarity / np.sqrt(np.bincount(cues["label"], rarity)[cues["label"]])
    return cues


@kernel
def match_cues(cues: Records, terms: Records, evidence: Floats) -> bool:
    """Fills in each label's `evidence`, as log-odds. Returns whether there is any."""
    is_matched = False
    for label in range(len(evidence)):
        evidence[label] = 0.0
    for term in terms:
        low, high = 0, len(cues)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if cues[middle].key < term.key else (low, middle)
        while low < len(cues) and cues[low].key == term.key:
            evidence[unsigned(cues[low].label)] += cues[low].weight
            low, is_matched = low + 1, True
    return is_matched
