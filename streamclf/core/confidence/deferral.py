"""When a model should defer to a teacher, judged by nothing but how often the two agree.

An answer of confidence c is taken to be wrong with the probability (1 - c) ** power, and the teacher's with the
probability `noise`, whatever the text. They disagree if either is wrong. So the noise is the disagreement that remains
however sure the model is, and an answer loses the model's error less the teacher's. The threshold holds for every pair
of the two that is still plausible, so the teacher is asked more while less is known.
"""

import math
from itertools import product

from streamclf.results import Report

NEVER = 2.0  # A threshold that no confidence reaches.

# A language model errs most on the texts that the model finds hard too, so recorded ones lost under a third of this.
_BUDGET = 0.03  # Of all answers.
_WORTH_A_CALL = 0.2  # An answer that would lose this much goes to the teacher, whatever is left of the budget.

_NOISES = [0.002 + 0.4 * (step / 10) ** 2 for step in range(11)]
_POWERS = [1.12**step for step in range(-5, 11)]
_USUAL_NOISE, _POWER_SPREAD = 0.1, 0.4  # The prior is exponential in the noise, and log-normal in the power.
_PRIOR = {
    (power, noise): -noise / _USUAL_NOISE - (math.log(power) / _POWER_SPREAD) ** 2 / 2
    for power, noise in product(_POWERS, _NOISES)
}
_PLAUSIBLE = 1.2  # Nats below the likeliest pair.

_BINS = 100
_STEP = 25  # Answers from one choice of the threshold to the next.
_RECENT = 1000  # The traffic fades over this many answers, and the evidence over at most this many comparisons.
_FADING = 1.5  # Until then it fades by this over their number, since a young model soon outgrows its record.


class Deferral:
    """Keeps `threshold`, the least confidence at which the model answers alone."""

    def __init__(self) -> None:
        self.threshold = 1 - _BUDGET
        self._answers = self._comparisons = 0
        self._traffic = [0.0] * _BINS
        self._evidence = dict.fromkeys(_PRIOR, 0.0)  # Log-likelihoods.

    def resume(self, report: Report) -> None:
        """Begins with what a model has saved of its confidences, and of how often they were borne out."""
        self._comparisons = report.basis.audits + report.basis.samples + report.basis.reviews
        weight, above, share, right = min(self._comparisons / (1 + _FADING), _RECENT), 1.0, 0.0, 0.0
        for point in reversed(report.automation):
            if point.threshold is not None and (band := point.share - share) > 0:
                agreed = min(max((point.precision * point.share - right) / band, 0.0), 1.0)
                confidence = min(max(agreed, point.threshold), above)
                self._traffic[_place_of(confidence)] += weight * band
                self._add_evidence(confidence, agreed, weight * band)
                above, share, right = point.threshold, point.share, point.precision * point.share
        if share:
            self._choose_threshold()

    def note_answer(self, confidence: float) -> None:
        """Of any answer, whether or not the teacher is asked too."""
        self._traffic[_place_of(confidence)] += 1
        self._answers += 1
        if self._answers % _STEP == 0:
            self._choose_threshold()
            self._traffic = [count * (1 - _STEP / _RECENT) for count in self._traffic]

    def note_comparison(self, confidence: float, agreed: bool) -> None:
        self._comparisons += 1
        self._add_evidence(confidence, agreed, kept=1 - max(1 / _RECENT, _FADING / (self._comparisons + 20)))

    def _add_evidence(self, confidence: float, agreed: float, weight: float = 1.0, kept: float = 1.0) -> None:
        doubt = min(max(1 - confidence, 0.0), 0.99)
        for (power, noise), evidence in self._evidence.items():
            agreement = (1 - noise) * (1 - doubt**power)
            log = agreed * math.log(agreement) + (1 - agreed) * math.log(1 - agreement)
            self._evidence[power, noise] = kept * evidence + weight * log

    def _choose_threshold(self) -> None:
        self.threshold = max(self._threshold_for(power, noise) for power, noise in self._plausible().items())

    def _plausible(self) -> dict[float, float]:
        """Each plausible power, with the least noise that is plausible beside it."""
        posterior = {pair: prior + self._evidence[pair] for pair, prior in _PRIOR.items()}
        least = max(posterior.values()) - _PLAUSIBLE
        return dict(pair for pair, log in reversed(posterior.items()) if log >= least)

    def _threshold_for(self, power: float, noise: float) -> float:
        left, threshold = _BUDGET * sum(self._traffic), NEVER
        for place in reversed(range(_BINS)):
            loss = (1 - (place + 0.5) / _BINS) ** power - noise
            left -= loss * self._traffic[place]
            if left < 0 or loss > _WORTH_A_CALL:
                break
            threshold = place / _BINS
        return threshold


def _place_of(confidence: float) -> int:
    return min(int(confidence * _BINS), _BINS - 1)
