"""The entries of the training log in which workers describe the requests. They hold no text."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from streamclf.messages.decoding import MAX_BATCH_ITEMS, Entry
from streamclf.results import Observation

_MARK = [b"op", b"observe"]


class Summary(Struct, frozen=True, array_like=True):
    """Some of the `requests` that one worker has answered since its last summary."""

    requests: Annotated[int, Meta(ge=0, lt=1 << 40)]
    observations: Annotated[list[Observation], Meta(max_length=MAX_BATCH_ITEMS)]

    def fields(self) -> list[bytes]:
        return [*_MARK, b"summary", msgspec.msgpack.encode(self)]

    @classmethod
    def of(cls, entry: Entry) -> "Summary":
        return msgspec.msgpack.decode(entry[1][-1], type=cls)


def is_summary(entry: Entry) -> bool:
    return entry[1][:2] == _MARK
