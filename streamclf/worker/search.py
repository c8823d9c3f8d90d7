"""Pages of remembered examples, and of suspects."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from streamclf.messages.kinds import Search
from streamclf.messages.outcomes import Found
from streamclf.models import Model

MAX_PAGE_ITEMS = 1000
MAX_PAGE_BYTES = 4 << 20  # A page ends early at either limit, and its `next` says where.


def search(borrow: Callable[[], AbstractContextManager[Model]], wanted: Search, request: str) -> Found:
    stop = wanted.offset + min(wanted.limit, MAX_PAGE_ITEMS)
    source, words = None if wanted.source is None else str(wanted.source), wanted.words or ""
    found: Iterable[Any]
    with borrow() as model:
        if wanted.among == "suspects":
            found = model.suspects(stop + 1)
        else:
            found = model.examples(
                id=wanted.id, label=wanted.label, predicted=wanted.predicted, source=source, words=words
            )
    matches = list(found)  # The slow part works on a copy, so the model can go on learning meanwhile.
    if wanted.newest and wanted.among == "examples":
        matches.reverse()
    page, size = list[Any](), 0
    for match in matches[wanted.offset : stop]:
        page.append(match)
        if (size := size + len(msgspec.msgpack.encode(match))) > MAX_PAGE_BYTES:
            break
    following = end if (end := wanted.offset + len(page)) < len(matches) else None
    examples, suspects = ([], page) if wanted.among == "suspects" else (page, [])
    return Found(request, examples, suspects, len(matches), following)
