"""Dividing a slow encoder's work on the log between a model's replicas, which all need the same vectors.

A text's vector is the same whoever computes it, so a replica that gets none in time computes its own.
"""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from streamclf.common import fingerprints
from streamclf.core.compiled import Singles
from streamclf.settings import ALGORITHM
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import UnavailableError
from streamclf.store.training import vectors

if TYPE_CHECKING:
    from streamclf.core.encoders.encoder import Encoder

_POLL_SECONDS, _LEAST_PATIENCE = 0.002, 0.05
_SECONDS_ALONE = 1.0  # Until it asks again whether there is anyone to share with.


class SharedEncoding:
    def __init__(self, link: BlockingLink) -> None:
        self._link = link
        self._alone_until = 0.0
        self._seconds_a_text = 0.01

    def encode(self, place: tuple[str, str], encoder: "Encoder", texts: Sequence[str]) -> Singles:
        """`place` is the replica's epoch, and an entry that it has applied."""
        if not (texts and encoder.is_slow) or time.monotonic() < self._alone_until:
            return encoder.encode(texts)
        digests = [_digest(encoder, text) for text in texts]
        wanted, size = dict(zip(digests, texts, strict=True)), 4 * encoder.dimensions * encoder.views
        rows: dict[bytes, bytes] = {}
        computed: dict[bytes, bytes] = {}
        deadline = self._deadline(len(wanted))
        while wanted or computed:
            if (found := self._exchange(place, computed, list(wanted), size)) is None:
                rows |= self._compute(encoder, wanted)
                break
            offers = dict(zip(wanted, found, strict=True))
            rows |= {digest: row for digest, row in offers.items() if isinstance(row, bytes) and len(row) == size}
            is_late = time.monotonic() > deadline  # Whoever claimed the rest may have died.
            mine = [each for each in wanted if each not in rows and (is_late or offers[each])]
            rows |= (computed := self._compute(encoder, {digest: wanted[digest] for digest in mine}))
            wanted = {digest: text for digest, text in wanted.items() if digest not in rows}
            if computed:
                deadline = self._deadline(len(wanted))
            elif wanted:
                time.sleep(_POLL_SECONDS)
        return np.frombuffer(bytearray().join(map(rows.__getitem__, digests)), "<f4").reshape(len(texts), -1)

    def _deadline(self, texts: int) -> float:
        return time.monotonic() + _LEAST_PATIENCE + 2 * texts * self._seconds_a_text

    def _exchange(
        self, place: tuple[str, str], given: dict[bytes, bytes], wanted: list[bytes], size: int
    ) -> list[bytes | int] | None:
        try:
            found = vectors.exchange(self._link, *place, given, wanted, size)
        except UnavailableError:  # Also when Redis is full.
            found = None
        if found is None:
            self._alone_until = time.monotonic() + _SECONDS_ALONE
        return found

    def _compute(self, encoder: "Encoder", texts: dict[bytes, str]) -> dict[bytes, bytes]:
        if not texts:
            return {}
        started, rows = time.monotonic(), encoder.encode(list(texts.values()))
        self._seconds_a_text = (time.monotonic() - started) / len(texts)
        return dict(zip(texts, map(bytes, rows.astype("<f4")), strict=True))


def _digest(encoder: "Encoder", text: str) -> bytes:
    return fingerprints.digest(f"{ALGORITHM} {encoder.digest} {text}".encode())
