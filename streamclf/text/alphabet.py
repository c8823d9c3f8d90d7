"""What each code point stands for once case, width and other compatibility forms are folded away."""

import unicodedata
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

LETTER, DIGIT, MARK, UNSPACED, SYMBOL, SPACE = range(6)
KIND_BITS = 3
LAST = 0x33480  # Past the last ideographs come only tags, selectors and private use. All are read as this: nothing.

_KINDS = {  # A later pattern wins.
    LETTER: r"\p{L}",
    UNSPACED: r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Yi}\p{Tibetan}\p{Line_Break=Complex_Context}]",
    DIGIT: r"\p{Nd}",
    MARK: r"\p{M}",
    SPACE: r"[\p{White_Space}\p{Cc}]",
}


class Alphabet(NamedTuple):
    """Code point `p` folds to `letters[starts[p]:starts[p + 1]]`, each a code point shifted left over its kind."""

    starts: NDArray[np.uint32]
    letters: NDArray[np.uint32]


def _text(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def alphabet() -> Alphabet:
    """Folding one code point at a time keeps each token's place in the text as it was written."""
    points = np.arange(LAST, dtype="<u4")
    everything = _text(points)
    kinds = np.full(LAST, SYMBOL, np.uint32)
    for kind, pattern in _KINDS.items():
        for match in regex.finditer(f"{pattern}+", everything):
            kinds[match.start() : match.end()] = kind

    points[0] = ord(" ")  # NUL is needed to end each code point's folding.
    folded = _text(np.column_stack([points, np.zeros_like(points)]))
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", folded).casefold())
    folded = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", folded).replace("’", "'")
    letters = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), "<u4")
    ends = np.flatnonzero(letters == 0) - np.arange(LAST)
    letters = letters[letters != 0]
    return Alphabet(np.r_[0, ends, ends[-1]].astype(np.uint32), letters << np.uint32(KIND_BITS) | kinds[letters])
