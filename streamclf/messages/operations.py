"""The operations: what an item of `train` can do to a model other than teach it an example.

The stream's checks, the HTTP routes and their permissions, the clients' `operate` and `streamclf operate` all follow
from this table. The function of the same name in `worker/learning/operations.py` does each.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple

CONTENT = ("text", "tokens", "fields", "vector")


class Operation(NamedTuple):
    """The names of fields are those of `kinds.Update`."""

    summary: str
    statuses: tuple[str, ...]  # Of its receipt.
    needs: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()  # It needs one of these or, if it `takes` that, content.
    takes: tuple[str, ...] = ()  # Optional fields. One of `one_of` that is also here may stand beside another.
    everyday: bool = False  # With an `id`, a key that can learn or review may do it. All else needs `admin`.
    example: Mapping[str, object] = {}  # For the HTTP docs. It harms no model if it is tried.

    @property
    def fields(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.needs, *self.one_of, *self.takes)))


OPERATIONS = {
    "relabel": Operation(
        "Give a remembered example another label.",
        ("replaced", "kept"),
        needs=("id",),
        takes=("label", "labels", "source", "machine"),
        everyday=True,
        example={"id": "example-1", "label": "billing"},
    ),
    "forget": Operation(
        "Unlearn an `id`, or all that a `source` taught.",
        ("forgotten",),
        one_of=("id", "source"),
        takes=("source",),
        everyday=True,
        example={"id": "example-1"},
    ),
    "erase": Operation(
        "Remove a `text`, or the texts of an `id` or a `source`, from all of Redis, for good.",
        ("erased",),
        one_of=("id", "source"),
        takes=CONTENT,
        example={"id": "example-1"},
    ),
    "describe": Operation(
        "Say in `text` what `label` means, so that it is answered before it has examples.",
        ("described",),
        needs=("label",),
        takes=("text",),
        example={"label": "new label", "text": "what its texts are about"},
    ),
    "rename": Operation(
        "Rename `label`, or merge it into `to`.",
        ("renamed",),
        needs=("label", "to"),
        takes=("merge",),
        example={"label": "old name", "to": "new name"},
    ),
    "retire": Operation(
        "Never answer with `label` again.", ("retired",), needs=("label",), example={"label": "old name"}
    ),
    "undo_drift": Operation("Take back the last switch to a new meaning of the labels.", ("undone",)),
    "teach_held": Operation("Teach the labels that were held back.", ("taught",)),
    "rebuild": Operation(
        "Compare with a model of other `settings`; `switch` serves it.",
        ("compared", "switched"),
        needs=("settings",),
        takes=("switch",),
        example={"settings": {"method": "bayes"}},
    ),
    "rollback": Operation(
        "Return to a `snapshot`, or `drop` entries of the log.",
        ("switched",),
        one_of=("snapshot", "drop"),
        takes=("keep",),
        example={"snapshot": "9f3c01ab"},
    ),
}

if TYPE_CHECKING:
    Op = str
    Done = str
else:
    Op = Literal["learn", *OPERATIONS]
    Done = Literal["learned", "replaced", *(status for each in OPERATIONS.values() for status in each.statuses)]
