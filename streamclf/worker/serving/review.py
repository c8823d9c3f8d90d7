"""Which requests are most worth a label from a person: the audits that the model draws, and those that it doubts."""

import random
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import msgspec

from streamclf.messages import Form, Request
from streamclf.messages.kinds import DEFAULT_TOP
from streamclf.messages.outcomes import Answer
from streamclf.messages.outgoing import Outbox
from streamclf.models import Predictions
from streamclf.store.keys import PENDING_AUDITS
from streamclf.worker.pacing import TokenBucket

DOUBTFUL_MARGIN = 0.5

_PER_SECOND = 5  # No team labels faster, so under load only the most doubtful get in.
_DOUBTFUL_BURST, _AUDIT_BURST = 200, 1000
_BYTES_PER_ITEM = 32 << 10  # A longer request counts as several, which bounds the bytes that enter too.
_NO_ANSWER = {"label": "", "confidence": 0.0, "margin": 0.0, "scores": {}}  # A person would lean towards it.


def most_doubtful(margins: Sequence[float], room: int) -> list[int]:
    """Up to `room` indices, of those whose two best labels are closest."""
    doubtful = [index for index, margin in enumerate(margins) if margin < DOUBTFUL_MARGIN]
    return sorted(doubtful, key=margins.__getitem__)[:room]


class _Intake:
    """Lets requests in at a bounded rate, and each text once."""

    def __init__(self, burst: int, remembered: int) -> None:
        self.allowance = TokenBucket(_PER_SECOND, burst)
        self._admitted: deque[int] = deque(maxlen=remembered)  # Reading the queue drops any repeat that these miss.

    def admit(self, request: Request) -> dict[str, Any] | None:
        """Its content, if it may enter."""
        content = {name: value for name, value in request.content().items() if value}
        packed = msgspec.msgpack.encode(content)
        if not content or self.allowance.tokens() < 1 or hash(packed) in self._admitted:
            return None
        self._admitted.append(hash(packed))
        self.allowance.spend(max(1, len(packed) / _BYTES_PER_ITEM))
        return content


class Reviewer:
    """Offers requests to the review queue, whole. Audits have an allowance of their own, which doubt cannot use up."""

    def __init__(self) -> None:
        self._audits, self._doubtful = _Intake(_AUDIT_BURST, PENDING_AUDITS), _Intake(_DOUBTFUL_BURST, _DOUBTFUL_BURST)

    def offer(
        self, request: Callable[[int], Request], answers: list[Answer], predictions: Predictions, outbox: Outbox
    ) -> None:
        """`request` gives that of a row."""
        if drawn := [index for index, answer in enumerate(answers) if answer.audit]:
            room = min(len(drawn), PENDING_AUDITS, self._audits.allowance.tokens())
            for index in random.sample(drawn, room):  # The first ones would be no fair pick from a sorted batch.
                if content := self._audits.admit(request(index)):
                    answer = answers[index]
                    fields = {"request": answer.request, "id": answer.id, **content, "via": "audit", **_NO_ANSWER}
                    outbox.add("review", Form.PLAIN, [fields | ({} if answer.labels is None else {"labels": []})])
                    outbox.audits[answer.request] = "abstained" if answer.abstain else "answered"
        if room := self._doubtful.allowance.tokens():
            self._offer_doubtful(request, answers, predictions, room, outbox)

    def _offer_doubtful(
        self,
        request: Callable[[int], Request],
        answers: list[Answer],
        predictions: Predictions,
        room: int,
        outbox: Outbox,
    ) -> None:
        margins = predictions.margins
        # What the routing policy leaves unanswered is for a person to label, however wide its margin.
        ranks = [
            margin * DOUBTFUL_MARGIN if answer.abstain == "unsure" else margin
            for margin, answer in zip(margins, answers, strict=True)
        ]
        for index in most_doubtful(ranks, room):
            answer = answers[index]
            if answer.request in outbox.audits or not (content := self._doubtful.admit(request(index))):
                continue
            top = DEFAULT_TOP + len(answer.labels or ())
            ranked = answer.scores if len(answer.scores) >= top else predictions.top(top, index, 1)[0]
            scores = {str(label): score for label, score in islice(ranked.items(), top)}
            fields = {"request": answer.request, "id": answer.id, **content, "label": answer.label, "via": "review"}
            fields |= {"confidence": answer.confidence, "margin": margins[index], "scores": scores}
            outbox.add("review", Form.PLAIN, [fields | ({} if answer.labels is None else {"labels": answer.labels})])
