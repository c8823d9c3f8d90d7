"""Which requests are most worth a label from a person."""

import random
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Literal

import msgspec

from streamclf.messages import Form, Request
from streamclf.messages.kinds import DEFAULT_TOP
from streamclf.messages.outcomes import Answer
from streamclf.messages.outgoing import Outbox
from streamclf.models import Predictions

Reason = Literal["review", "sample"]

DOUBTFUL_MARGIN = 0.5
SAMPLE_SHARE = 0.05

_PER_SECOND, _BURST = 5, 200  # No team labels faster, so under load only the most doubtful get in.
_BYTES_PER_ITEM = 32 << 10  # A longer request counts as several, which bounds the bytes that enter too.


def choose(margins: Sequence[float], room: int, rng: random.Random) -> list[tuple[int, Reason]]:
    """Up to `room` indices: a small share drawn at random, then those whose two best labels are closest.

    The random ones are labelled as samples, so the reported accuracy is not taken from hard cases alone.
    """
    room = min(room, len(margins))
    draws = int(SAMPLE_SHARE * room + rng.random())
    chosen: dict[int, Reason] = dict.fromkeys(rng.sample(range(len(margins)), draws), "sample") if draws else {}
    doubtful = [index for index, margin in enumerate(margins) if margin < DOUBTFUL_MARGIN and index not in chosen]
    chosen |= dict.fromkeys(sorted(doubtful, key=margins.__getitem__)[: room - draws], "review")
    return list(chosen.items())


class Reviewer:
    """Offers requests to the review queue, whole, at a bounded rate, and each text once."""

    def __init__(self) -> None:
        self._rng = random.Random()
        self._allowance, self._updated = float(_BURST), time.monotonic()
        self._offered: deque[int] = deque(maxlen=_BURST)  # Hashes. Reading the queue drops any repeat that these miss.

    def _room(self) -> int:
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + _PER_SECOND * (now - self._updated))
        self._updated = now
        return int(self._allowance)

    def offer(
        self, request: Callable[[int], Request], answers: list[Answer], predictions: Predictions, outbox: Outbox
    ) -> None:
        """`request` gives that of a row."""
        if (room := self._room()) < 1:
            return
        margins = predictions.margins
        # What the routing policy leaves unanswered is for a person to label, however wide its margin.
        ranks = [
            margin * DOUBTFUL_MARGIN if answer.abstain == "unsure" else margin
            for margin, answer in zip(margins, answers, strict=True)
        ]
        for index, via in choose(ranks, room, self._rng):
            content = {name: value for name, value in request(index).content().items() if value}
            packed = msgspec.msgpack.encode(content)
            if not content or self._allowance < 1 or hash(packed) in self._offered:
                continue
            self._offered.append(hash(packed))
            self._allowance -= max(1, len(packed) / _BYTES_PER_ITEM)
            answer = answers[index]
            top = DEFAULT_TOP + len(answer.labels or ())
            ranked = answer.scores if len(answer.scores) >= top else predictions.top(top, index, 1)[0]
            scores = {str(label): score for label, score in islice(ranked.items(), top)}
            fields = {"request": answer.request, "id": answer.id, **content, "label": answer.label, "via": via}
            fields |= {"confidence": answer.confidence, "margin": margins[index], "scores": scores}
            outbox.add("review", Form.PLAIN, [fields | ({} if answer.labels is None else {"labels": answer.labels})])
