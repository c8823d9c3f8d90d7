"""Observing requests, and comparing them with the labels: have they changed, and are the samples like them?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Records
from streamclf.core.confidence.routing import strata_of
from streamclf.core.memory.examples import FAIR, SAMPLE, SELECTED, in_use
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import as_answered, evidence_of
from streamclf.engine.evidence.targets import set_precision_threshold
from streamclf.engine.evidence.traffic import ENOUGH, OBSERVATION, scores_of
from streamclf.engine.scoreboard import entries_in
from streamclf.errors import InputError
from streamclf.results import Label, Observation

_STEP = 50  # Observations from one look to the next.
_WINDOW, _REFERENCE = 400, 800  # The latest observations, and the labels that they are compared with.
_ALARM, _CALM = 4.0, 1.0  # Standard errors.
_LOWEST_RANK = 0.02  # Ranks below this share count alike, since few labels have them.
_MEASURED_ANEW = 60  # Audits or samples of the changed traffic.
_SELECTED, _NOTABLE = 8.0, 0.05  # Nats: in all, and for each sample. Labels come late, so they always differ a little.
_FEWEST_SAMPLES = 50  # To compare with the traffic. If fewer came beside it, earlier ones make up the number.


class _Reference(NamedTuple):
    """The labelled examples that the traffic is compared with."""

    ranked: Floats  # Their scores,
    has_familiarity: bool  # which are otherwise confidences alone.


def observe(engine: Engine, observations: Sequence[Observation], requests: int) -> None:
    """Each observation stands for as many of the `requests`."""
    traffic, serial = engine.traffic, int(engine.state.header["serial"])
    rows = np.zeros(len(observations), OBSERVATION)
    columns = {label: _column_of(engine, label) for label in {each.label for each in observations}}
    rows["label"] = [columns[each.label] for each in observations]
    for field in ("confidence", "familiarity"):
        rows[field] = np.nan_to_num([getattr(each, field) for each in observations]).clip(0, 1)
    rows["checksum"] = [each.checksum & 0xFFFF for each in observations]
    served = np.arange(1, len(rows) + 1) * requests // max(len(rows), 1)
    rows["serial"], rows["request"] = serial, traffic.header["requests"] + served
    # A remembered text is answered with its label, and is no more part of the traffic than of the samples.
    rows, end = rows[(rows["familiarity"] < 1) & (len(engine.classes) > 1)], traffic.header["requests"] + requests
    rows = traffic.without_repeats(rows)
    references: dict[int, _Reference] = {}  # The labels stay as they are meanwhile.
    with engine.changing():
        engine.scoreboard.header["has_served"] |= requests > 0
        while len(rows) >= (missing := _STEP - traffic.header["observed"] % _STEP):
            traffic.add(rows[:missing])
            traffic.count(rows["request"][missing - 1] - traffic.header["requests"], serial)
            rows = rows[missing:]
            if len(traffic.recent) >= ENOUGH:
                if _mark_selected(engine):
                    references.clear()
                _test_for_change(engine, references)
                if len(rows) < _STEP:
                    set_precision_threshold(engine)
        traffic.add(rows)
        if end > traffic.header["requests"]:
            traffic.count(end - traffic.header["requests"], serial)


def _column_of(engine: Engine, label: Label | None) -> int:
    try:
        return MISSING if label is None else engine.names.column(label)
    except InputError:
        return MISSING


def _test_for_change(engine: Engine, references: dict[int, _Reference]) -> None:
    """`references` keeps that of the fair labels since a serial."""
    header, window = engine.traffic.header, engine.traffic.recent[-_WINDOW:]

    def reference(since: int) -> _Reference:
        if since not in references:
            references[since] = _reference_of(_as_observed(engine, evidence_of(engine, since=since).drawn))
        return references[since]

    present = reference(header["since"])
    decline, onset = _decline(present, window), max(window["serial"][len(window) // 2], header["since"])
    if not header["is_changed"]:
        if decline <= _ALARM:
            return
        header["is_changed"], header["former_since"], header["since"] = True, header["since"], onset
    elif len(present.ranked) >= _MEASURED_ANEW and decline < _ALARM / 2:
        header["is_changed"] = False
    elif _decline(reference(header["former_since"]), window) < _CALM:
        header["is_changed"], header["since"] = False, header["former_since"]
    elif decline > _ALARM:  # The labels since the change are unlike the traffic too, as an old file is.
        header["since"] = onset
    engine.mark_labels()


def _reference_of(rows: Records) -> _Reference:
    """Version 0.2 noted no familiarity. While most labels are of its time, the confidence has to do."""
    noted = rows[rows["familiarity"] < 1][-_REFERENCE:]
    if 2 * len(noted) < len(rows := rows[-_REFERENCE:]) and rows["confidence"].any():
        return _Reference(np.sort(rows["confidence"].astype(np.float64)), False)
    return _Reference(np.sort(scores_of(noted)), True)


def _decline(reference: _Reference, window: Records) -> float:
    """By how many standard errors the traffic scores lower than the labelled examples did.

    It is a rank test that weighs the lowest ranks most (Savage), since a new topic is a part that ranks very low.
    """
    ranked, scores = reference.ranked, scores_of(window) if reference.has_familiarity else window["confidence"]
    if len(ranked) < _MEASURED_ANEW:
        return 0.0
    places = np.linspace(0, 1, len(ranked) + 1)
    surprises = -np.log(places + _LOWEST_RANK)
    ranks = (ranked.searchsorted(scores, "left") + ranked.searchsorted(scores, "right")) // 2
    return float(
        (surprises[ranks].mean() - surprises.mean()) / surprises.std() / np.sqrt(1 / len(ranked) + 1 / len(scores))
    )


def _as_observed(engine: Engine, entries: Records) -> Records:
    """A row for each example, as its request would have been observed."""
    entries = as_answered(engine, entries[entries["is_first"] > 0])
    rows = np.zeros(len(entries), OBSERVATION)
    rows["serial"], rows["familiarity"], rows["label"] = entries["serial"], entries["familiarity"], MISSING
    if engine.head.NONE_COLUMN == MISSING:
        rows["label"], rows["confidence"] = entries["predicted"], entries["confidence"]
    return rows


def _mark_selected(engine: Engine) -> bool:
    """Samples that came beside the traffic, and got other answers than it did, were chosen by those answers."""
    header, traffic, ring = engine.traffic.header, engine.traffic.recent, engine.scoreboard.recent[SAMPLE]
    if ring["serial"].max() < traffic["serial"][0]:
        return False
    samples = entries_in(engine.scoreboard, SAMPLE)
    is_comparable = (samples["serial"] >= engine.traffic.first_serial) & (samples["familiarity"] < 1)
    samples = _as_observed(engine, samples.compress(is_comparable))
    beside = int(np.count_nonzero(samples["serial"] >= traffic["serial"][0]))
    if not beside or beside > 2 * np.ptp(traffic["request"]):  # So many are a file, and no part of the traffic.
        return False
    samples = samples[-max(beside, _FEWEST_SAMPLES) :]
    bar = _NOTABLE * len(samples) + _SELECTED * (not header["are_samples_selected"])
    header["are_samples_selected"] = _surprise(samples, traffic) > bar
    if not header["are_samples_selected"]:
        return False
    examples = in_use(engine.state.memory)
    for records in (ring, examples[examples["serial"].searchsorted(samples["serial"].min()) :]):
        is_sample = (records["via"] == SAMPLE) & (records["bias"] == FAIR)
        records["bias"][is_sample & np.isin(records["serial"], samples["serial"])] = SELECTED
    return True


def _surprise(samples: Records, traffic: Records) -> float:
    """The log-likelihood ratio of a G-test, less its mean by chance: of the answers, or of their confidence."""

    def excess(ours: np.ndarray, theirs: np.ndarray) -> float:
        cells = max(ours.max(), theirs.max()) + 1
        table: Floats = np.array([np.bincount(each, minlength=cells) for each in (ours, theirs)], np.float64)
        expected, is_filled = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum(), table > 0
        return float(table[is_filled] @ np.log(table[is_filled] / expected[is_filled]) - is_filled.any(axis=0).sum())

    return max(
        excess(samples["label"] + 1, traffic["label"] + 1),
        excess(strata_of(samples["confidence"]), strata_of(traffic["confidence"])),
        excess((5 * samples["familiarity"]).astype(np.intp), (5 * traffic["familiarity"]).astype(np.intp)),
    )
