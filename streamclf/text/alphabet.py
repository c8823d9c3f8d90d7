"""What each code point stands for once case, width and other compatibility forms are folded away."""

import unicodedata
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

from streamclf.compiled import Records

# What a letter is, in its lowest bits.
DIGIT, VISIBLE, ALONE, UNSPACED, MARK = (1 << bit for bit in range(5))  # One that is ALONE joins no other in a token.
KIND_BITS = 8
LAST = 0x33480  # Past the last ideographs come only tags, selectors and private use. All are read as this: nothing.

# Entry `p` is the first letter that code point `p` folds to: a code point shifted left over its kind, or a bare MARK
# if it folds to nothing. `more` is the entry of the letter after that, or 0.
FOLDING = np.dtype([("letter", "u4"), ("more", "u4")])

_SYMBOL = VISIBLE | ALONE
_KINDS = {  # A later pattern wins.
    r"\p{L}": VISIBLE,
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Yi}\p{Tibetan}\p{Line_Break=Complex_Context}]": _SYMBOL | UNSPACED,
    r"\p{Nd}": VISIBLE | DIGIT,
    r"\p{M}": MARK,
    r"[\p{White_Space}\p{Cc}]": ALONE,
}


def _text(points: NDArray[np.uint32]) -> str:
    return points.tobytes().decode("utf-32-le", "surrogatepass")


@cache
def alphabet() -> Records:
    """Folding one code point at a time keeps each token's place in the text as it was written."""
    points = np.arange(LAST, dtype="<u4")
    everything = _text(points)
    kinds = np.full(LAST, _SYMBOL, np.uint32)
    for pattern, kind in _KINDS.items():
        for match in regex.finditer(f"{pattern}+", everything):
            kinds[match.start() : match.end()] = kind

    points[0] = ord(" ")  # NUL is needed to end each code point's folding.
    folded = _text(np.column_stack([points, np.zeros_like(points)]))
    folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", folded).casefold())
    folded = regex.sub(r"\p{Default_Ignorable_Code_Point}", "", folded).replace("’", "'")
    letters = np.frombuffer(folded.encode("utf-32-le", "surrogatepass"), "<u4")
    ends = letters == 0
    firsts = np.r_[True, ends[:-1]]
    entries = np.where(firsts, np.cumsum(firsts) - 1, LAST + np.cumsum(~firsts & ~ends))
    table = np.zeros(entries.max() + 1, FOLDING)
    table["letter"] = MARK
    table["letter"][entries[~ends]] = letters[~ends] << np.uint32(KIND_BITS) | kinds[letters[~ends]]
    followed = np.flatnonzero(~ends[:-1] & ~ends[1:])
    table["more"][entries[followed]] = entries[followed + 1]
    return table
