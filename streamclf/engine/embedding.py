"""Filling a batch's matrix with an encoder's vectors. A slow encoder runs only on the rows that the loops ask for."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamclf.compiled import Singles
from streamclf.engine.items import PENDING
from streamclf.results import NONE, Label, spelling_of
from streamclf.text.items import readable

if TYPE_CHECKING:
    from streamclf.encoders.encoder import Encoder

_WORD = re.compile(r"[^\s\d_]{2,}")


def embedded(encoder: "Encoder", texts: Sequence[bytes], matrix: Singles, views: int) -> Singles:
    """The matrix, in which each text that came without a vector has the encoder's, or is PENDING.

    It is widened to so many `views`, which a vector that was given lacks.
    """
    matrix = matrix if len(matrix) else np.full((len(texts), encoder.dimensions), np.nan, np.float32)
    if views > 1:
        matrix = np.hstack([matrix, np.zeros((len(matrix), (views - 1) * encoder.dimensions), np.float32)])
    rows = [row for row in np.flatnonzero(np.isnan(matrix[:, 0])).tolist() if texts[row].strip()]
    if encoder.is_slow:
        matrix[rows, 0] = PENDING
    else:
        encode_rows(encoder, texts, matrix, rows)
    return matrix


def encode_name(encoder: "Encoder", label: Label) -> Singles:
    """Zeros if the name has no word, as a number has not."""
    words = _WORD.findall("" if label == NONE else spelling_of(label))
    if not words:
        return np.zeros(encoder.dimensions, np.float32)
    return np.nan_to_num(encoder.encode([" ".join(words)])[0, : encoder.dimensions])


def encode_rows(encoder: "Encoder", texts: Sequence[bytes], matrix: Singles, rows: Iterable[int]) -> None:
    rows = list(rows)
    encoded = encoder.encode([readable(texts[row]) for row in rows])[:, : matrix.shape[1]]
    matrix[rows, : encoded.shape[1]] = encoded
