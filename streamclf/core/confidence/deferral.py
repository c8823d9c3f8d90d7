"""When a model should defer to a teacher, judged by nothing but how often the two agree.

An answer of confidence c is taken to be wrong with the probability (1 - c) ** power, and the teacher's with the
probability `noise`, whatever the text. They disagree if either is wrong. So the noise is the disagreement that remains
however sure the model is, and an answer loses the model's error less the teacher's. The threshold holds for every pair
of the two that is still plausible, so the teacher is asked more while less is known.
"""

import math
from itertools import product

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


class Deferral:
    """Keeps `threshold`, the least confidence at which the model answers alone."""

    def __init__(self) -> None:
        self.threshold = 1 - _BUDGET
        self._answers = self._comparisons = 0
        self._traffic = [0.0] * _BINS
        self._evidence = dict.fromkeys(_PRIOR, 0.0)  # Log-likelihoods.

    def note_answer(self, confidence: float) -> None:
        """Of any answer, whether or not the teacher is asked too."""
        self._traffic[min(int(confidence * _BINS), _BINS - 1)] += 1
        self._answers += 1
        if self._answers % _STEP == 0:
            self.threshold = max(self._threshold_for(power, noise) for power, noise in self._plausible().items())
            self._traffic = [count * (1 - _STEP / _RECENT) for count in self._traffic]

    def note_comparison(self, confidence: float, agreed: bool) -> None:
        self._comparisons += 1
        doubt = min(max(1 - confidence, 0.0), 0.99)
        kept = 1 - max(1 / _RECENT, 1.5 / (self._comparisons + 20))  # A young model soon outgrows its record.
        for (power, noise), evidence in self._evidence.items():
            agreement = (1 - noise) * (1 - doubt**power)
            self._evidence[power, noise] = kept * evidence + math.log(agreement if agreed else 1 - agreement)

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
