"""Filling a batch's matrix with an encoder's vectors. A slow encoder runs only on the rows that the loops ask for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from streamclf.core.compiled import Singles
from streamclf.core.text.items import readable
from streamclf.engine.loops.items import PENDING

if TYPE_CHECKING:
    from streamclf.core.encoders.encoder import Encoder

Encode = Callable[["Encoder", Sequence[str]], Singles]


@dataclass
class Embedder:
    encoder: "Encoder"
    through: Encode | None = None  # It is asked in the encoder's place, and must give the same vectors.

    def matrix(self, texts: Sequence[bytes], given: Singles, views: int) -> Singles:
        """The `given` matrix, in which each text that came without a vector has the encoder's, or is PENDING.

        It is widened to so many `views`, which a vector that was given lacks.
        """
        dimensions = self.encoder.dimensions
        matrix = given if len(given) else np.full((len(texts), dimensions), np.nan, np.float32)
        if views > 1:
            matrix = np.hstack([matrix, np.zeros((len(matrix), (views - 1) * dimensions), np.float32)])
        rows = [row for row in np.flatnonzero(np.isnan(matrix[:, 0])).tolist() if texts[row].strip()]
        if self.encoder.is_slow:
            matrix[rows, 0] = PENDING
        else:
            self.fill(texts, matrix, rows)
        return matrix

    def fill(self, texts: Sequence[bytes], matrix: Singles, rows: Iterable[int]) -> None:
        rows = list(rows)
        encoded = self._encode([readable(texts[row]) for row in rows])[:, : matrix.shape[1]]
        matrix[rows, : encoded.shape[1]] = encoded

    def of_wordings(self, wordings: Sequence[str]) -> Singles:
        """The first view of each, or zeros for one that is empty."""
        vectors = np.zeros((len(wordings), self.encoder.dimensions), np.float32)
        if rows := [row for row, wording in enumerate(wordings) if wording]:
            vectors[rows] = np.nan_to_num(self._encode([wordings[row] for row in rows])[:, : vectors.shape[1]])
        return vectors

    def _encode(self, texts: Sequence[str]) -> Singles:
        return self.through(self.encoder, texts) if self.through else self.encoder.encode(texts)
