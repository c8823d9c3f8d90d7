"""Setting the thresholds that keep `precision` and `recall`. They follow from the evidence alone."""

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Ints
from streamclf.core.confidence.recall import FEWEST_POSITIVES, cut_for
from streamclf.core.confidence.routing import factors_of, threshold_for
from streamclf.core.memory.examples import AUDIT, FAIR, in_use, present_slots
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import checked_answers, evidence_of, latest, weights_of
from streamclf.engine.scoreboard import MACHINE

STRIDE = 64  # Training messages from one setting to the next.
CAUTION = 2.6  # How many times as often the model is taken to err on changed traffic, until labels say otherwise.
_UNCHECKED = 0.25  # How many more errors are allowed for, if a machine gave nearly all the labels.
_SUREST = 0.35  # Of changed traffic. Caution spares this share, in which a new topic is seldom found.
_POSITIVES = 300  # The latest examples of a label, from which its recall is estimated.


def has_targets(engine: Engine) -> bool:
    return bool(engine.settings.precision or engine.settings.recall)


def set_thresholds(engine: Engine) -> None:
    set_precision_threshold(engine)
    if targets := engine.recall_targets():
        fair = fair_slots(engine)
        for column, target in targets.items():
            engine.state.labels["cut"][column] = _cut_for(engine, fair, column, target)


def set_precision_threshold(engine: Engine) -> None:
    if not (precision := engine.settings.precision):
        return
    evidence, routing, is_changed = (
        evidence_of(engine, wary=True),
        engine.state.routing,
        engine.traffic.header["is_changed"],
    )
    traffic = engine.traffic.current(engine.state.header["serial"])["confidence"]
    drawn, chosen = evidence.drawn[evidence.drawn["predicted"] != MISSING], evidence.chosen
    if not (len(traffic) and engine.head.NONE_COLUMN == MISSING):
        recent = latest(evidence.drawn)
        traffic, chosen = recent["confidence"][recent["predicted"] != MISSING], chosen[:0]
    if is_changed:  # Samples may be a file of the old traffic. Those of the new soon end the alarm.
        drawn = drawn[drawn["via"] == AUDIT]
    checked = checked_answers(engine, drawn, chosen)
    factors = factors_of(checked, CAUTION if is_changed else 1.0)
    if evidence.kind != "machine":  # A machine's labels change the model without checking it.
        unchecked = min(engine.scoreboard.header["entries"][MACHINE] / max(engine.state.header["serial"], 1), 1.0)
        factors = factors._replace(means=factors.means * (1 + _UNCHECKED * unchecked))
    routing["threshold"], routing["promised"] = threshold_for(precision, factors, traffic.astype(np.float64), checked)
    routing["samples"] = len(checked.confidences)
    if is_changed and len(traffic) and not checked.errors[: len(drawn)].any():  # No audit speaks against that yet.
        routing["threshold"] = min(routing["threshold"], max(np.quantile(traffic, 1 - _SUREST), precision))


def fair_slots(engine: Engine) -> Ints:
    """The remembered audits and samples of those on whom the figures rest."""
    examples, is_machine = in_use(engine.state.memory), evidence_of(engine).kind == "machine"
    is_fair = (examples["is_sample"] > 0) & (examples["bias"] == FAIR) & (examples["column"] != MISSING)
    return present_slots(engine.state.memory, is_fair & (examples["is_machine"] == is_machine))


def positives(engine: Engine, slots: Ints, column: int) -> tuple[Floats, Floats]:
    """The probability that a label had for each of its latest examples among the fair `slots`, and their weights."""
    state = engine.state
    rows, places, owners = state.head.tags(state, slots)
    is_own = (state.labels["meaning"][rows["column"][places]] == column) & (rows["own"][places] > 0)
    places, slots = places[is_own][-_POSITIVES:], slots[owners[is_own][-_POSITIVES:]]
    return rows["own"][places].astype(np.float64), weights_of(state.memory.examples[slots])


def _cut_for(engine: Engine, fair: Ints, column: int, target: float) -> float:
    probabilities, weights = positives(engine, fair, column)
    if len(probabilities) >= FEWEST_POSITIVES:
        return cut_for(target, probabilities, weights)
    # With too few to tell, the label is given wherever the text speaks for it at all.
    given = engine.state.labels["given"]
    return float(min(probabilities.min(initial=1.0), (given[column] + 1) / (given.sum() + 2)))
