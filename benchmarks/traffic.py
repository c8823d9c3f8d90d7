"""Made-up traffic without end, and a plain Redis client fast enough not to be what is measured."""

import random
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, count, islice
from typing import Any

import hiredis
import redis

from tests.service import key

_WORDS = 50_000


def endless(words: int = 12, labels: int = 20, seed: int = 0) -> Iterator[tuple[str, str]]:
    """Texts and labels. Half of the words lean to the label, and one in six has never been seen before."""
    rng, ranks = random.Random(seed), range(_WORDS)
    zipf = list(accumulate(1 / (rank + 1) for rank in ranks))
    for number in count():
        label = rng.randrange(labels)
        drawn = rng.choices(ranks, cum_weights=zipf, k=words - words // 6)
        known = [f"w{(rank + 97 * label * (place % 2)) % _WORDS}" for place, rank in enumerate(drawn)]
        yield " ".join(known + [f"n{seed}x{number:x}x{place}" for place in range(words // 6)]), f"label{label}"


def take(source: Iterator[tuple[str, str]], rows: int) -> tuple[list[str], list[str]]:
    texts, labels = zip(*islice(source, rows), strict=True)
    return list(texts), list(labels)


def packed(stream: str, entries: Iterable[Mapping[str, Any]], model: str = "default") -> list[bytes]:
    """An XADD command for each entry."""
    name = key(stream, model)
    return [hiredis.pack_command(("XADD", name, "*", *sum(fields.items(), ()))) for fields in entries]


def send(connection: redis.Connection, commands: list[bytes]) -> list[bytes]:
    connection.send_packed_command([b"".join(commands)])
    return [connection.read_response() for _ in commands]


def connect(port: int) -> redis.Connection:
    return redis.Connection("127.0.0.1", port, protocol=2, socket_timeout=60)


def counter(raw: redis.Redis, name: str, model: str = "default") -> int:
    return int(raw.hget(key("counters", model), name) or 0)
