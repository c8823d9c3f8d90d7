"""A static encoder: a text's vector is the mean of its tokens' rows in a table."""

from array import array
from collections.abc import Sequence

import numpy as np
from safetensors.numpy import load_file

from streamclf.core.compiled import entry
from streamclf.core.encoders.digests import digest_of, hash_of_arrays, hash_of_tokenizer
from streamclf.core.encoders.encoder import Encoder, Vectors, unit_rows
from streamclf.core.encoders.files import Files

_MAX_TOKENS = 512
_MAX_DIMENSIONS = 128  # Tables put their most telling axes first, and more of them cost time and gained nothing.


class StaticEncoder(Encoder):
    is_slow = False

    def __init__(self, files: Files) -> None:
        super().__init__(files, _MAX_TOKENS)
        if others := set(files.modules()) - {"StaticEmbedding", "Normalize"}:
            raise ValueError(f"it has a {min(others)} module, which streamclf cannot run. Choose another model.")
        self._table = _table(files)
        if len(self._table) <= max(self._tokenizer.get_vocab().values()):
            raise ValueError(f"its tokenizer has more tokens than the {len(self._table):,} rows of its table.")
        if (unknown := _unknown_token(files)) is not None:
            self._table[unknown] = 0
        self.dimensions = self._table.shape[1]
        self.digest = digest_of(hash_of_arrays({"table": self._table}), hash_of_tokenizer(files.tokenizer()))

    def encode(self, texts: Sequence[str]) -> Vectors:
        tokens, ends, tokenise = array("I"), array("q"), self._tokenizer.encode
        for text in texts:
            tokens.fromlist(tokenise(self._opening(text).lower(), add_special_tokens=False).ids)
            ends.append(len(tokens))
        sums = np.zeros((len(texts), self.dimensions), np.float32)
        _add_rows(self._table, tokens, ends, sums)
        return unit_rows(sums)


@entry
def _add_rows(table: Vectors, tokens: "array[int]", ends: "array[int]", sums: Vectors) -> None:
    for text in range(len(ends)):
        total = sums[text]
        for at in range(ends[text - 1] if text else 0, ends[text]):
            row = table[tokens[at]]
            for axis in range(len(total)):
                total[axis] += row[axis]


def _table(files: Files) -> Vectors:
    """One row a token. Model2Vec may store rows that several tokens share, and a weight for each token."""
    path = files.weights()
    arrays = load_file(path) if path else {}
    rows = arrays.get("embeddings", arrays.get("embedding.weight"))
    if rows is None or rows.ndim != 2:
        raise ValueError("it has no config.json that names a network, and no table of tokens in model.safetensors.")
    table: Vectors = rows[arrays.get("mapping", slice(None)), :_MAX_DIMENSIONS].astype(np.float32, order="C")
    if "weights" in arrays:
        table *= arrays["weights"][:, None]
    return table


def _unknown_token(files: Files) -> int | None:
    model = files.json(str(files.tokenizer()))["model"]
    number: int | None = model["vocab"].get(model["unk_token"]) if model.get("unk_token") else model.get("unk_id")
    return number
