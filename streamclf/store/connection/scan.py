"""Going through a whole stream, or through a model's keys, a little at a time."""

from collections.abc import Iterator
from itertools import chain

from streamclf.common.turns import give_way
from streamclf.messages import Entry
from streamclf.store.connection.link import BlockingLink

_PAGE_BYTES = 2 << 20
_MOST_ENTRIES = 200


def pages(
    link: BlockingLink, stream: str, after: str = "0-0", until: str | None = None, *, backwards: bool = False
) -> Iterator[list[Entry]]:
    """The entries after `after`, up to and with `until`. Without `until`, up to the stream's present end."""
    key, count = link.keys[stream], 8
    if until is None:
        if not (newest := link.call("XREVRANGE", key, "+", "(" + after, "COUNT", 1)):
            return
        until = newest[0][0].decode()
    command, start, end = ("XREVRANGE", until, "(" + after) if backwards else ("XRANGE", "(" + after, until)
    while page := link.call(command, key, start, end, "COUNT", count):
        yield page
        give_way()
        size = sum(sum(map(len, flat)) for _, flat in page)
        start, fitting = "(" + page[-1][0].decode(), len(page) * _PAGE_BYTES // (size + 1)
        count = max(1, min(_MOST_ENTRIES, 4 * count, fitting))


def entries(link: BlockingLink, stream: str, until: str | None = None) -> Iterator[Entry]:
    return chain.from_iterable(pages(link, stream, until=until))


def key_names(link: BlockingLink, pattern: str) -> set[str]:
    """The model's keys that match, without the model's prefix."""
    found, cursor = set(), b"0"
    while True:
        cursor, names = link.call("SCAN", cursor, "MATCH", link.keys[pattern], "COUNT", 5000)
        found |= {name.decode().removeprefix(link.keys.prefix) for name in names}
        if cursor == b"0":
            return found


def stream_names(link: BlockingLink, *names: str) -> list[str]:
    """Those of the model's keys that exist and are streams."""
    return [name for name in names if link.call("TYPE", link.keys[name]) == b"stream"]
