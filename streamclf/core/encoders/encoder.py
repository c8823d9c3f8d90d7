"""What the two kinds of encoder share: the tokenizer and the interface."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

from streamclf.core.encoders.files import Files

Vectors = NDArray[np.float32]

_CHARACTERS_PER_TOKEN = 32  # Far above any real text's, so that a megabyte is not tokenised for its first page.


class Encoder(ABC):
    """Turns texts into unit vectors. It may be shared between threads."""

    dimensions: int
    views = 1  # Unit vectors of that length in a row: the sentence's, and then any of a network's inner states.
    digest: str
    is_slow: bool  # Whether a text costs far more to encode than to classify, so that sparing one is worth a check.

    def __init__(self, files: Files, max_tokens: int) -> None:
        if not files.tokenizer().exists():
            raise ValueError("it has no tokenizer.json. Name a sentence-transformers or Model2Vec model.")
        tokenizer = Tokenizer.from_file(str(files.tokenizer()))
        tokenizer.padding, tokenizer.truncation = None, Truncation(max_length=max_tokens)
        self._tokenizer, self._max_tokens = tokenizer.compile(), max_tokens

    @abstractmethod
    def encode(self, texts: Sequence[str]) -> Vectors:
        """One row a text, read up to the encoder's limit of tokens. A text that it can make nothing of gets NaN."""

    def has_digest(self, digest: str) -> bool:
        return digest == self.digest

    def _opening(self, text: str) -> str:
        """As much of the text as can matter, without the lone surrogates that the tokenizer refuses."""
        return text[: self._max_tokens * _CHARACTERS_PER_TOKEN].encode(errors="replace").decode()


def unit_rows(rows: Vectors) -> Vectors:
    lengths = np.sqrt(np.square(rows).sum(axis=1, keepdims=True))
    lengths[(lengths == 0) | np.isinf(lengths)] = np.nan
    units: Vectors = rows / lengths
    return units
