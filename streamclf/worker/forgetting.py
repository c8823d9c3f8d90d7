"""Replaying the log without a source's labels, but with what others did to them."""

from copy import deepcopy
from typing import Any

import msgspec

from streamclf.messages import Rejected, Update
from streamclf.models import Model
from streamclf.results import Example
from streamclf.worker import apply_log

# These name an example or a label, which the forgotten source may have been alone in giving.
DEPENDENT = ("relabel", "rename", "retire")

_PLACEHOLDER = "streamclf:placeholder"


class Original:
    """The model that did learn the forgotten labels. Replayed beside the new one, it says what an operation meant."""

    def __init__(self, model: Model) -> None:
        self.model = deepcopy(model)

    def apply(self, replayed: Model, items: list[Any], forgotten: list[bool]) -> None:
        """Apply all the items to the original, and to `replayed` those that are not forgotten."""
        start = 0
        for stop in [*(at for at, item in enumerate(items) if getattr(item, "op", "") in DEPENDENT), len(items)]:
            apply_log.apply_items(self.model, items[start:stop])
            apply_log.apply_items(replayed, [items[at] for at in range(start, stop) if not forgotten[at]])
            if stop < len(items):
                updates = self._operate(replayed, items[stop])
                apply_log.apply_items(replayed, [] if forgotten[stop] else updates)
            start = stop + 1

    def _operate(self, replayed: Model, update: Update) -> list[Update]:
        """Apply an operation to the original. Returns the updates that have the same effect on `replayed`."""
        example = _example(self.model, update) if update.op == "relabel" else None
        if isinstance(apply_log.apply_items(self.model, [update])[0], Rejected):
            return [update]
        if example:
            own = _example(replayed, update)
            return [update if own and own.text == example.text else _as_example(update, example)]
        if update.label is None or next(replayed.examples(label=update.label), None):
            return [update]
        # Only a label that exists can be renamed or retired.
        placeholder = Update(tokens=[_PLACEHOLDER], label=update.label, id=_PLACEHOLDER, via="correction")
        return [placeholder, update, Update(op="forget", id=_PLACEHOLDER)]


def _example(model: Model, update: Update) -> Example | None:
    return next(model.examples(id=update.id), None)


def _as_example(relabel: Update, example: Example) -> Update:
    name = "tokens" if isinstance(example.text, list) else "fields" if isinstance(example.text, dict) else "text"
    content = {name: example.text, "vector": example.vector, "id": example.id}
    return msgspec.structs.replace(relabel, op="learn", via="correction", **content)
