"""The names of a model's keys. The braces put them all in one Cluster slot."""

import re
from binascii import crc_hqx
from fnmatch import fnmatchcase
from typing import Self

from streamclf.errors import InputError

GROUP = "workers"
STREAMS = ("train", "predict", "feedback", "predictions", "review", "rejected")
REPLY_SECONDS = 600
KEPT_CHANGES = 100
AUDITS = "review:audits"  # A hash by request, of the newest audits to enter the review queue.
PENDING_AUDITS = 100  # Older ones leave the queue. This many give an accuracy within about seven points.

_NAME = re.compile(r"[\w.-]{1,64}")
_WILDCARD = re.compile(r"[*?]|\[!?[\w.-]+\]")
_KEY = re.compile(rf"streamclf:\{{({_NAME.pattern})\}}:(.*)")


class Keys:
    """`keys["train"]` is the full name of a key.

    Beside the streams and `reply:NAME` there are `meta` (layout, epoch, settings, progress), `counters`, `report`,
    `workers`, `changes` (the latest operations), `snapshots` (their descriptions), `snapshot:NAME` (chunks), `edits`,
    `lease`, `sent:NAME` (a client's latest write), `vectors` (see vectors.lua) and `expiring` (see prelude.lua).
    Teachers share `teacher:*` (see allowance.py). `deleted` is the one that outlives the model, so it lacks the prefix.
    """

    def __init__(self, model: str) -> None:
        if not _NAME.fullmatch(model):
            raise InputError(
                f"{model[:80]!r} cannot name a model. Use 1 to 64 letters, digits, dots, dashes or underscores.",
                "bad_model",
            )
        self._name(model)

    @classmethod
    def shared(cls, name: str) -> Self:
        """Keys that belong to no model."""
        keys = cls(name)
        keys._name(f":{name}")
        return keys

    def _name(self, model: str) -> None:
        self.model = model
        self.prefix = f"streamclf:{{{model}}}:"
        self.slot = crc_hqx(model.encode(), 0) % 16384

    def __getitem__(self, name: str) -> str:
        return f"streamclf:deleted:{{{self.model}}}" if name == "deleted" else self.prefix + name


class Pattern:
    """Some models: one name, or a name with the wildcards of a shell, `*`, `?` and `[a-m]`."""

    def __init__(self, text: str) -> None:
        if not _NAME.fullmatch(_WILDCARD.sub("x", text)):
            raise InputError(
                f"{text[:80]!r} cannot name models. Use 1 to 64 letters, digits, dots, dashes or underscores, "
                "with * for any characters and ? for one.",
                "bad_model",
            )
        self.text = text
        start = _WILDCARD.split(text)[0]
        self.exact = start == text
        self.prefix = Keys(text).prefix if self.exact else f"streamclf:{{{start}"  # Of all its models' keys.

    def matches(self, model: str) -> bool:
        return fnmatchcase(model, self.text)


def split(key: bytes) -> tuple[str, str]:
    """The model that a key belongs to, and the key's short name. Both are empty for any other key."""
    found = _KEY.match(key.decode(errors="replace"))
    return (found[1], found[2]) if found else ("", "")


def order(entry: str) -> tuple[int, int]:
    """A sort key for stream ids."""
    milliseconds, _, sequence = entry.partition("-")
    return int(milliseconds), int(sequence)


def written_at(entry: str) -> float:
    """When Redis appended an entry, in Unix seconds."""
    return order(entry)[0] / 1000


def seconds(clock: list[bytes]) -> float:
    """The reply to TIME, in Unix seconds."""
    return int(clock[0]) + int(clock[1]) / 1e6
