"""Reading a model's counters. Workers add to them as they commit."""

from streamclf.store.connection.link import BlockingLink


def read(link: BlockingLink, *names: str) -> dict[str, int]:
    counts = link.call("HMGET", link.keys["counters"], *names)
    return {name: int(count or 0) for name, count in zip(names, counts, strict=True)}
