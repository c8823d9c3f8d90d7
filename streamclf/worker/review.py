"""Which requests are most worth a label from a person."""

import random
import time
from collections.abc import Sequence
from itertools import islice
from typing import Literal

import msgspec

from streamclf.messages import Form, Request
from streamclf.messages.kinds import DEFAULT_TOP
from streamclf.messages.outgoing import Answer, Outbox
from streamclf.models import Predictions

Reason = Literal["review", "sample"]

DOUBTFUL_MARGIN = 0.5
SAMPLE_SHARE = 0.05

_PER_SECOND, _BURST = 5, 200  # No team labels faster, so under load only the most doubtful get in.
_WHOLE_BYTES = 8192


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
    """Offers requests to the review queue, at a bounded rate."""

    def __init__(self) -> None:
        self._rng = random.Random()
        self._allowance, self._updated = float(_BURST), time.monotonic()

    def _room(self) -> int:
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + _PER_SECOND * (now - self._updated))
        self._updated = now
        return int(self._allowance)

    def offer(self, requests: list[Request], answers: list[Answer], predictions: Predictions, outbox: Outbox) -> None:
        if (room := self._room()) < 1:
            return
        for index, via in choose(margins := predictions.margins, room, self._rng):
            content, answer = _content(requests[index]), answers[index]
            if content:
                self._allowance -= 1
                scores = {str(label): score for label, score in islice(predictions[index].scores.items(), DEFAULT_TOP)}
                fields = {"request": answer.request, "id": answer.id, **content, "label": answer.label, "via": via}
                fields |= {"confidence": answer.confidence, "margin": margins[index], "scores": scores}
                outbox.add("review", Form.PLAIN, [fields])


def _content(request: Request) -> dict[str, object]:
    """All that is needed to learn from the request after `predict` has dropped it, or else the text's beginning."""
    content: dict[str, object] = {
        name: value for name in ("text", "tokens", "vector") if (value := getattr(request, name))
    }
    if len(msgspec.msgpack.encode(content)) <= _WHOLE_BYTES:
        return content
    return {"text": (request.text or " ".join(request.tokens or ()))[: _WHOLE_BYTES // 4], "cut": 1}
