"""What follows for the kernels from the labels' descriptions.

A described label is answered before it has an example, because one of its classes then has a `count` of 1.
"""

import re
from functools import lru_cache

import numpy as np

from streamclf.core.compiled import Records
from streamclf.core.scorers.descriptions import NO_CUES, cues_of
from streamclf.engine.head import AnyState
from streamclf.engine.labels import Names, set_meaning
from streamclf.engine.loops.items import thread_reader
from streamclf.results import NONE, Label, spelling_of

_WORD = re.compile(r"[^\s\d_]{2,}")


def wording_of(label: Label, description: str = "") -> str:
    """The words of a label's name, and its description. A number has none."""
    name = " ".join(_WORD.findall("" if label == NONE else spelling_of(label)))
    return ": ".join(filter(None, (name, description)))


def mark_described(state: AnyState, names: Names) -> Records:
    """Flags the first class of each described label, and returns the cues. The textbook methods use neither."""
    labels, described = state.labels, sorted(names.descriptions) if state.rules["stacked"] else []
    state.rules["described"] = bool(described)
    if not (described or labels["described"].any()):
        return NO_CUES
    meanings, firsts = np.unique(labels["meaning"], return_index=True)
    labels["described"] = 0
    labels["described"][firsts[np.isin(meanings, described)]] = 1
    set_meaning(labels, labels["meaning"])
    if state.rules["encoded"]:  # The encoder reads them better.
        return NO_CUES
    spellings = names.by_column()
    return _cues(tuple((label, wording_of(spellings[label], names.descriptions[label])) for label in described))


@lru_cache(64)
def _cues(wordings: tuple[tuple[int, str], ...]) -> Records:
    return cues_of(dict(wordings), thread_reader()[0])
