"""Watching the labels as they arrive.

Each test is Page's CUSUM: a sum of log-likelihood ratios that never falls below zero. It raises its alarm at a
threshold, and lowers it when the sum is back at zero. An alarm only opens a trial, which looks closer.

Samples and chosen labels (corrections and reviews) have a trial each, since chosen ones are nearly all mistakes.
Where people label too, a machine's labels go with the chosen ones, so that its errors cast no doubt on theirs.
"""

import numpy as np

from streamclf.core.compiled import MISSING, Record, entry, inlined, kernel, signed
from streamclf.engine.head import AnyState, Comparison, Scored
from streamclf.engine.shares import are_proven

SAMPLES, CHOSEN = range(2)  # The trials.
CALM, WATCHING, DOUBTING, HOLDING = range(4)  # A trial's stages, which `trial` explains.

# The tests of a trial. Each label has one too: that half of its samples are any texts at all, as when another joins it.
UNSUPPORTED = 0  # The labels have nothing to do with the texts.
MISTAKES = 1  # The samples are mostly the model's mistakes, so they are no fair test of it.
FEWER_TAGS = 2  # The samples hardly ever have several labels any more.

TRIAL = np.dtype(
    [
        ("stage", "<i8"),
        ("hold", "<i8"),  # The number of its latest hold.
        ("sums", "<f8", (3,)),
        ("onsets", "<i8", (3,)),  # The serial at which each last left zero.
        ("alarms", "<i8", (3,)),
        ("peak", "<i8"),  # The last serial at which a sum, or that of a label, stood at the threshold.
        ("start", "<i8"),  # The serial at which its present window began,
        ("rows", "<i8"),  # and its examples since.
        ("due", "<i8"),  # The number of rows at which it is next reviewed.
        ("seen", "<i8"),  # Samples outside the trial,
        ("exact", "<f8"),  # and moving averages of whether their answers were wholly right,
        ("several", "<f8"),  # and of whether they had several labels.
    ]
)
THRESHOLD = 10.0  # Nats. Fair samples raise an alarm about once in e to this power.
SURPRISE = 0.02  # The share of labels that may be anything, whatever the model says.
ESTABLISHED = 8  # Examples. Until a label has so many, it is no surprise that the model misses it.
_FIRST_LOOK = 64  # Examples. A run that is most of its label is examined at this length, and each time that it doubles.
FAR_FEWER = 0.1  # How often, next to the usual, a list of mistakes has a hit, or lone labels have company.
_STRONGEST_ROW = 2.5  # Nats.
_GRACE = 200  # Examples of any label. A latecomer that takes over from others needs this long to settle.
_SUREST = 0.7  # The most accuracy that is counted on. A shift of the shares can take away the rest.
_USUAL = 300  # Samples that the moving averages span.


@inlined
def is_exact(comparison: Comparison) -> bool:
    return comparison.hits == comparison.given == comparison.true


@inlined
def is_doubted(state: AnyState, example: Record) -> bool:
    return bool(example.trial != MISSING and state.trials[example.trial].stage >= DOUBTING)


@inlined
def _earlier_in_run(state: AnyState, label: Record) -> int:
    """How many examples just before this one had the class."""
    return signed(label.run * (label.run_end == state.header.turn))


@kernel
def in_sorted_run(state: AnyState, slot: int, examples: int) -> bool:
    """Whether an example extends a run of one class that neither chance nor the shares explain."""
    is_implausible = False
    for at in range(state.head.tag_count(state, slot)):
        label = state.labels[state.head.tag(state, slot, at).column]
        earlier = _earlier_in_run(state, label)
        if earlier >= 2:
            share = (max(label.count - earlier, 0) + 0.1) / (max(examples - earlier, 0) + 0.2)
            is_implausible |= earlier * -np.log(share) > THRESHOLD + 1
    return is_implausible and not are_proven(state.shares[0])


@kernel
def count_runs(state: AnyState, slot: int) -> None:
    for at in range(state.head.tag_count(state, slot)):
        label = state.labels[state.head.tag(state, slot, at).column]
        label.run, label.run_end = _earlier_in_run(state, label) + 1, state.header.turn + 1
    state.header.turn += 1


@inlined
def _support_of(state: AnyState, scored: Scored, column: int) -> float:
    """Of one class. It is NaN for one that is too new to be foretold."""
    label = state.labels[column]
    is_settling = state.header.serial - label.established < min(_GRACE, label.established)
    if scored.verdict < 0 or is_settling or label.count - _earlier_in_run(state, label) < ESTABLISHED:
        return np.nan
    return float(np.log(SURPRISE + (1 - SURPRISE) * state.head.lift(state, scored, column)))


@kernel
def support(state: AnyState, scored: Scored, slot: int) -> float:
    """The log-likelihood ratio that the text just scored is one of its labels', rather than any text. Or NaN."""
    total = np.nan
    for at in range(state.head.tag_count(state, slot) if state.memory.examples[slot].column != MISSING else 0):
        part = _support_of(state, scored, signed(state.head.tag(state, slot, at).column))
        total = part if np.isnan(total) else total if np.isnan(part) else total + part
    return total


@inlined
def _added(total: float, evidence: float) -> float:
    return min(max(total + min(max(evidence, -_STRONGEST_ROW), -np.log(SURPRISE)), 0.0), THRESHOLD)


@inlined
def _evidence_of_fewer(happened: bool, usual: float) -> float:
    return float(min(np.log(FAR_FEWER if happened else (1 - FAR_FEWER * usual) / (1 - usual)), _STRONGEST_ROW))


@inlined
def _test(trial: Record, test: int, evidence: float, serial: int) -> bool:
    """Returns whether the evidence raises or lowers the test's alarm."""
    trial.onsets[test] = serial if trial.sums[test] == 0 else trial.onsets[test]
    trial.sums[test] = _added(trial.sums[test], evidence)
    trial.peak = serial if trial.sums[test] == THRESHOLD else trial.peak
    return bool(trial.sums[test] == (0 if trial.alarms[test] else THRESHOLD))


@inlined
def _test_label(trial: Record, label: Record, supported: float, serial: int) -> bool:
    """The inverse of the lift averages 1 if the model is calibrated. A label that it often misses is allowed more."""
    label.onset, against = serial if label.suspicion == 0 else label.onset, np.exp(-supported)
    label.suspicion = _added(label.suspicion, np.log((1 + against / (1 + max(label.excess, 0.0))) / 2))
    if not (label.alarmed or is_alarmed(trial)):
        label.excess += (against - 1 - label.excess) / min(label.count, _USUAL)
    trial.peak = serial if label.suspicion == THRESHOLD else trial.peak
    return bool(label.suspicion == (0 if label.alarmed else THRESHOLD))


@inlined
def is_alarmed(trial: Record) -> bool:
    return bool(trial.alarms[UNSUPPORTED] or trial.alarms[MISTAKES] or trial.alarms[FEWER_TAGS])


@inlined
def _test_samples(trial: Record, serial: int, compared: Comparison, is_sorted: bool) -> bool:
    """A sorted run is full of mistakes and of lone labels, and is kept out of the record in any case."""
    mistakes = -1.0 if is_sorted else _evidence_of_fewer(is_exact(compared), min(trial.exact, _SUREST))
    fewer = -1.0 if is_sorted or trial.several <= FAR_FEWER else _evidence_of_fewer(compared.true > 1, trial.several)
    return _test(trial, signed(MISTAKES), mistakes, serial) | _test(trial, signed(FEWER_TAGS), fewer, serial)


@inlined
def _watch_run(state: AnyState, example: Record) -> bool:
    """Holds an example that continues a held run. Returns whether the run is due for a look."""
    label = state.labels[example.column]
    run = _earlier_in_run(state, label) + 1
    example.held = label.run_hold = label.run_hold * (run > 1)
    example.is_sample &= example.held == 0
    state.header.run_is_due = (
        run >= _FIRST_LOOK and run & (run - 1) == 0 and state.labels[example.label].given < 2 * run
    )
    return bool(state.header.run_is_due)


@inlined
def _put_on_trial(example: Record, trial: Record, which: int) -> bool:
    """Returns whether the trial is due for a review."""
    example.trial, example.is_sample, example.held = which, False, trial.hold * (trial.stage == HOLDING)
    trial.rows += 1
    return bool(trial.rows >= trial.due)


@entry
def watch(state: AnyState, slot: int, scored: Scored, compared: Comparison) -> bool:
    """Runs the tests on a new example, and puts it under a trial that covers it. Returns whether a review is due."""
    example = state.memory.examples[slot]
    which = SAMPLES if example.is_sample and not (example.is_machine and example.skips_fit) else CHOSEN
    serial, supported = signed(example.serial), support(state, scored, slot)
    trial, is_due = state.trials[which], _watch_run(state, example)
    for at in range(state.head.tag_count(state, slot)):
        label = state.labels[state.head.tag(state, slot, at).column]
        label.established = serial if label.count < ESTABLISHED else label.established
    if example.held:
        return is_due
    if np.isnan(supported):  # Among labels that are plainly bad, one that cannot be judged is taken for another.
        example.is_sample &= not is_alarmed(trial)
        is_among_bad = trial.stage >= DOUBTING and is_alarmed(trial) and serial - trial.peak < ESTABLISHED
        return is_due | (is_among_bad and _put_on_trial(example, trial, which))
    is_due |= _test(trial, signed(UNSUPPORTED), -supported, serial)
    if which == SAMPLES:
        is_due |= _test_samples(trial, serial, compared, in_sorted_run(state, slot, scored.examples))
    is_covered = is_alarmed(trial)
    for at in range(state.head.tag_count(state, slot) if which == SAMPLES else 0):
        column = signed(state.head.tag(state, slot, at).column)
        label, part = state.labels[column], _support_of(state, scored, column)
        if column != state.head.NONE_COLUMN and not np.isnan(part):
            is_due |= _test_label(trial, label, part, serial)
            is_covered |= label.alarmed > 0
    if is_covered:
        return is_due | _put_on_trial(example, trial, which)
    if which == SAMPLES:
        trial.seen += 1
        trial.exact += (is_exact(compared) - trial.exact) / min(trial.seen + ESTABLISHED, _USUAL)
        trial.several += ((compared.true > 1) - trial.several) / min(trial.seen + ESTABLISHED, _USUAL)
    return is_due
