"""What a label that has just arrived is worth as evidence, and whether it may take the place of another.

Where answers come back unchecked as labels, the model seems never to err. A CUSUM tests for that: it weighs whether
the samples have far fewer mistakes than the model's confidence, and its record so far, lead it to expect.
"""

import numpy as np

from streamclf.core.compiled import MISSING, Records, entry, inlined, kernel
from streamclf.core.memory.examples import AUDIT, ECHOED, FAIR, SAMPLE
from streamclf.engine.guard.monitor import is_exact
from streamclf.engine.head import AnyState, Comparison, Scored
from streamclf.engine.scoreboard import RINGS, Scoreboard, withdraw
from streamclf.engine.shares import are_paying

FEW_PEOPLE = 30  # Audits and samples. With fewer, the figures rest on a machine's labels if there are any.
SUSPECT = 3.0  # Nats. From here on, samples wait for the test's verdict before they count towards a threshold.
_ECHO, _SUREST = 9.0, 12.0  # Nats at which the alarm is raised, and at which the sum stops.
_CORRECTED = 0.25  # The share of the mistakes that people still correct, among answers that come back unchecked.
_MATURE = 1500  # Samples.
_RECORD_FADE, _PEOPLE_FADE = 1 - 1 / 2000, 1 - 1 / 5000


@inlined
def is_by_a_person(state: AnyState, slot: int) -> bool:
    """Whether an example, which may be MISSING, has a label that no machine may overrule."""
    if slot == MISSING:
        return False
    return not (state.memory.examples[slot].is_machine or state.memory.examples[slot].bias == ECHOED)


@inlined
def outranks(state: AnyState, via: int, is_machine: bool, slot: int) -> bool:
    """Whether a new label says more than an example, which may be MISSING, even if it says the same."""
    if slot == MISSING or is_machine:
        return False
    other = state.memory.examples[slot]
    return bool(other.is_machine or (via == AUDIT and other.via != AUDIT) or (via != SAMPLE and other.bias == ECHOED))


@inlined
def is_audited(state: AnyState, slot: int) -> bool:
    """Whether an example is on record as a person's audit. One that is under trial is, though it is no sample."""
    example = state.memory.examples[slot]
    is_fair = example.is_sample or not (example.is_correction or example.is_repeat)
    return bool(example.via == AUDIT and is_fair and not example.is_machine)


@kernel
def echoes_audited_answer(state: AnyState, scoreboard: Scoreboard, slot: int, audit: int) -> bool:
    """Whether a new sample has the answer that an audit checked, at a time when answers come back unchecked."""
    answer, repeats = state.memory.examples[audit].answer, False
    for at in range(state.head.tag_count(state, slot) if answer != MISSING else 0):
        repeats |= state.head.tag(state, slot, at).label == state.labels[answer].meaning
    return bool(repeats and (scoreboard.header.is_echoing or scoreboard.header.echo > SUSPECT))


@inlined
def amend_audit(state: AnyState, scoreboard: Scoreboard, slot: int, audit: int, terms: Records, scored: Scored) -> None:
    """The example that was just scored corrects an audit, and takes its place in the record."""
    example, former = state.memory.examples[slot], state.memory.examples[audit]
    withdraw(scoreboard, former)
    example.via, example.boost, example.skips_fit = AUDIT, former.boost, True
    state.head.keep_score(state, scoreboard, slot, terms, scored)
    example.skips_fit = False


@kernel
def _mark_echoes(state: AnyState, scoreboard: Scoreboard, slot: int) -> None:
    """Marks the samples that came while the sum was rising. A replay then takes back what they did."""
    if scoreboard.header.has_served:  # Otherwise they may be an honest file, whose learning a replay would double.
        state.header.unlearned += state.memory.header.size
    onset = scoreboard.header.echo_onset
    scoreboard.header.age[SAMPLE] = state.header.serial - onset
    for each in scoreboard.recent[SAMPLE]:
        each.bias = ECHOED if each.serial >= onset else each.bias
    while slot >= 0 and state.memory.examples[slot].serial >= onset:
        example = state.memory.examples[slot]
        if example.is_sample and example.via == SAMPLE and not example.is_machine:
            example.bias, example.skips_fit = ECHOED, True
        slot -= 1


@inlined
def _test_for_echoes(state: AnyState, scoreboard: Scoreboard, slot: int, compared: Comparison) -> None:
    header, example, erred = scoreboard.header, state.memory.examples[slot], not is_exact(compared)
    # This is settled before the label is looked at, so that the samples which do calibrate are still fair.
    example.skips_fit = header.is_echoing or header.echo > SUSPECT
    example.bias = ECHOED if header.is_echoing else FAIR
    risk = min((1 - compared.sureness) * min(header.errors / (header.expected_errors + 5), 1.0), 0.5)
    if not example.skips_fit:
        header.errors = _RECORD_FADE * header.errors + erred
        header.expected_errors = _RECORD_FADE * header.expected_errors + 1 - compared.sureness
    # Answers are also right more often than their confidence says in a wave of one label, and while a file is learnt.
    is_in_wave, header.last_label = are_paying(state.shares[0]) and compared.answer == header.last_label, example.column
    if is_in_wave or not (header.has_served or header.samples >= _MATURE):
        return
    header.echo_onset = example.serial if header.echo == 0 else header.echo_onset
    evidence = np.log(_CORRECTED) if erred else np.log((1 - _CORRECTED * risk) / (1 - risk))
    header.echo = min(max(header.echo + evidence, 0.0), _SUREST)
    if header.echo >= _ECHO and not header.is_echoing:
        _mark_echoes(state, scoreboard, slot)
    header.is_echoing = header.echo > 0 if header.is_echoing else header.echo >= _ECHO


@entry
def weigh(state: AnyState, scoreboard: Scoreboard, slot: int, compared: Comparison) -> None:
    """Sets a new example's `bias` and `skips_fit`, and counts it towards the age of the evidence."""
    header, example = scoreboard.header, state.memory.examples[slot]
    example.bias, example.skips_fit = FAIR, False
    for ring in range(RINGS):
        header.age[ring] += 1
    if example.is_machine:
        header.people *= _PEOPLE_FADE
        example.skips_fit = header.people >= FEW_PEOPLE
    elif example.is_sample:
        if example.via == SAMPLE and state.rules.stacked and compared.answer != MISSING:
            _test_for_echoes(state, scoreboard, slot, compared)
        header.people = min(header.people + (example.bias == FAIR), 4 * FEW_PEOPLE)
