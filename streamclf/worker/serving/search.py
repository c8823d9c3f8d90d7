"""Pages of remembered examples, and of suspects; and a label's curve."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import msgspec

from streamclf.messages.kinds import Search
from streamclf.messages.outcomes import Found
from streamclf.models import Model

MAX_PAGE_ITEMS = 1000
MAX_PAGE_BYTES = 4 << 20  # A page ends early at either limit, and its `next` says where.


def search(borrow: Callable[[], AbstractContextManager[Model]], wanted: Search, request: str) -> Found:
    if wanted.erased:
        with borrow() as model:
            return Found(request, [], [], int(model.has_erased(bytes.fromhex(wanted.erased))), None)
    if wanted.among == "curve":
        with borrow() as model:
            curve = model.recall_curve(str(wanted.label))
        return Found(request, [], [], len(curve), None, curve)
    matches, total = _matches(borrow, wanted, slice(wanted.offset, wanted.offset + min(wanted.limit, MAX_PAGE_ITEMS)))
    page, size = list[Any](), 0
    for match in matches:
        page.append(match)
        if (size := size + len(msgspec.msgpack.encode(match))) > MAX_PAGE_BYTES:
            break
    following = end if (end := wanted.offset + len(page)) < total else None
    examples, suspects = ([], page) if wanted.among == "suspects" else (page, [])
    return Found(request, examples, suspects, total, following)


def _matches(
    borrow: Callable[[], AbstractContextManager[Model]], wanted: Search, places: slice
) -> tuple[list[Any], int]:
    """Those in some places, and how many there are."""
    source = None if wanted.source is None else str(wanted.source)
    where: dict[str, Any] = {"id": wanted.id, "label": wanted.label, "predicted": wanted.predicted, "source": source}
    where |= {"recent": wanted.recent, "hold": wanted.hold, "machine": wanted.machine}
    with borrow() as model:
        if wanted.among == "suspects":
            suspects = model.suspects(places.stop + 1)
            return suspects[places], len(suspects)
        if not wanted.words and not wanted.held:
            return model.page_of_examples(places, newest=wanted.newest, **where)
        found = model.examples(words=wanted.words or "", **where)
    # The slow part works on a copy, so the model can go on learning meanwhile.
    matches = [example for example in found if example.held or not wanted.held]
    return matches[:: -1 if wanted.newest else 1][places], len(matches)
