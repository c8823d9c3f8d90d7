"""Updates that are too slow to finish while the log is applied. They go on in the `jobs` stream."""

from msgspec import Struct

from streamclf.messages.decoding import Form
from streamclf.messages.kinds import Update
from streamclf.messages.outcomes import Receipt


class Job(Struct):
    """An update, and the receipt that is due once it is done. `entry` is where the log holds it."""

    update: Update
    receipt: Receipt
    digests: list[bytes] = []  # Of the text that an erasure gave, and then of those that it took out of the model.
    entry: str = ""
    form: Form = Form.PLAIN

    @property
    def place(self) -> tuple[int, int, int]:
        milliseconds, sequence = map(int, self.entry.split("-"))
        return milliseconds, sequence, self.receipt.item or 0
