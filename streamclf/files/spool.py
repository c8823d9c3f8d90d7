"""Batches set aside in a temporary file, so that a file may be larger than memory."""

import random
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any

from msgspec import msgpack

from streamclf.files.table import BATCH_ROWS, Batch

SHUFFLE_BYTES = 32 << 20  # What is shuffled in memory at once.


class Spool:
    """Batches that can be read again, in their order or shuffled."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._sizes: list[int] = []

    def add(self, batch: Batch) -> None:
        self._sizes.append(self._file.write(msgpack.encode(batch)))

    def __iter__(self) -> Iterator[Batch]:
        self._file.seek(0)
        return (Batch(*msgpack.decode(self._file.read(size))) for size in self._sizes)

    def shuffled(self) -> Iterator[Batch]:
        """The rows in a fixed random order: spread over buckets that fit in memory, each of which is shuffled."""
        generator = random.Random(0)
        with ExitStack() as stack:
            buckets = [stack.enter_context(closing(Spool())) for _ in range(1 + sum(self._sizes) // SHUFFLE_BYTES)]
            for batch in self:
                shares: dict[Spool, list[Any]] = {}
                for bucket, row in zip(
                    generator.choices(buckets, k=len(batch.texts)), zip(*batch, strict=True), strict=True
                ):
                    shares.setdefault(bucket, []).append(row)
                for bucket, rows in shares.items():
                    bucket.add(_batch_of(rows))
            for bucket in buckets:
                rows = [row for batch in bucket for row in zip(*batch, strict=True)]
                generator.shuffle(rows)
                yield from (_batch_of(rows[start : start + BATCH_ROWS]) for start in range(0, len(rows), BATCH_ROWS))

    def close(self) -> None:
        self._file.close()


def _batch_of(rows: Iterable[tuple[Any, ...]]) -> Batch:
    return Batch(*map(list, zip(*rows, strict=True)))
