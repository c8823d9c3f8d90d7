"""The words that some texts have far more often than others do."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streamclf.core.text.alphabet import DIGIT, UNSPACED
from streamclf.core.text.items import parts_of
from streamclf.core.text.tokens import SINGLE, TOUCHING, WORDLESS
from streamclf.engine.inspection.spans import tokens_of
from streamclf.engine.loops.items import thread_reader

_FEWEST_TEXTS, _LEAST_RATIO = 3, 5.0
_WORD = np.dtype([("key", "u8"), ("text", "i8"), ("start", "i8"), ("end", "i8")])


def new_words(texts: Sequence[str], usual: Sequence[str], count: int) -> list[tuple[str, int]]:
    """The most telling first, each with the place of the last of the `texts` that has it."""
    (words, data), (others, _) = _words_in(texts), _words_in(usual)
    keys, lasts, ours = np.unique(words["key"][::-1], return_index=True, return_counts=True)
    theirs = others["key"].searchsorted(keys, "right") - others["key"].searchsorted(keys)
    ratios = ours / max(len(texts), 1) * len(usual) / (theirs + 0.5)
    telling = np.flatnonzero((ours >= _FEWEST_TEXTS) & (ratios >= _LEAST_RATIO))
    telling = telling[np.argsort(-ours[telling] * np.log(ratios[telling]), kind="stable")[:count]]
    found = words[::-1][lasts[telling]].tolist()
    return [(data[start:end].decode(errors="replace").lower(), text) for _, text, start, end in found]


def _words_in(texts: Sequence[str]) -> tuple[NDArray[np.void], bytes]:
    """Each text's distinct words, by key, and the bytes that they lie in. In an unspaced script a word is a pair."""
    lines = [b" " + text.encode(errors="replace") for text in texts]
    tokens, _ = tokens_of(data := b"".join(lines), thread_reader()[1], parts_of(data))
    kinds, words = tokens["kind"], np.zeros(len(tokens), _WORD)
    words["key"], words["start"], words["end"] = tokens["key"], tokens["start"], tokens["end"]
    words["text"] = np.cumsum([len(line) for line in lines]).searchsorted(tokens["start"], "right")
    pairs = np.flatnonzero((kinds[:-1] & kinds[1:] & UNSPACED > 0) & (kinds[1:] & TOUCHING > 0))
    words["key"][pairs] += np.uint64(3) * tokens["key"][pairs + 1]
    words["end"][pairs] = tokens["end"][pairs + 1]
    is_word = (kinds & (UNSPACED | SINGLE | DIGIT) == 0) & (tokens["flags"] & WORDLESS == 0)
    is_word[pairs] = True
    words = words.compress(is_word)
    words = words.take(np.argsort(words["key"], kind="stable"))
    is_first = (np.diff(words["key"], prepend=np.uint64(0)) != 0) | (np.diff(words["text"], prepend=-1) != 0)
    return words.compress(is_first), data
