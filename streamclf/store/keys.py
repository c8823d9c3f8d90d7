"""The names of a model's keys. The braces put them all in one Cluster slot."""

import re

from streamclf.errors import InputError

FORMAT = 1  # Of everything under these keys.
GROUP = "workers"
STREAMS = ("train", "predict", "feedback", "predictions", "review", "rejected")
REPLY_SECONDS = 600


class Keys:
    """`keys["train"]` is the full name of a key.

    Beside the streams and `reply:NAME` there are `meta` (epoch, settings, progress), `counters`, `report`, `workers`,
    `snapshots` (their descriptions), `snapshot:NAME` (chunks), `lease` and `sent:NAME` (a client's latest write).
    """

    def __init__(self, model: str) -> None:
        if not re.fullmatch(r"[\w.-]{1,64}", model):
            raise InputError(
                f"{model[:80]!r} cannot name a model. Use 1 to 64 letters, digits, dots, dashes or underscores.",
                "bad_model",
            )
        self.model = model
        self.prefix = f"streamclf:{{{model}}}:"

    def __getitem__(self, name: str) -> str:
        return self.prefix + name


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
