"""The best evidence that there is: people's audits, else their samples, else agreement with a machine."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Records
from streamclf.core.confidence.routing import Checked, strata_of
from streamclf.core.memory.examples import AUDIT, FAIR, REVIEW, SAMPLE, SELECTED
from streamclf.engine.core import Engine
from streamclf.engine.evidence.standing import FEW_PEOPLE, SUSPECT
from streamclf.engine.labels import answerable
from streamclf.engine.scoreboard import MACHINE, entries_in

_STALE, _STALE_REQUESTS = 50, 10_000  # Examples or requests since the last audit or sample, at least,
_USUAL_GAPS = 8  # and how many times as many as lately came between two of them.
_HALF_LIFE, _FRESH = 1500, 100  # In examples or requests. It is longer if it would leave fewer labels than that.
_SHORTEST, _TREND = 250, 3.0  # Labels, and the standard errors by which the confidence has moved within more.


class Evidence(NamedTuple):
    kind: Literal["audits", "samples", "machine"]
    drawn: Records  # The entries of the labels that are a random draw from the traffic, oldest first.
    chosen: Records  # Those that were chosen by the model's answers.
    age: int  # Examples,
    requests: int  # and requests, since the last that was drawn.
    is_stale: bool
    is_expired: bool  # Whether `drawn` says nothing of the model as it is now.


def count(entries: Records) -> int:
    """Of the examples that they belong to."""
    return int(np.count_nonzero(entries["is_first"]))


def evidence_of(engine: Engine, *, since: int | None = None, wary: bool = False) -> Evidence:
    """It begins at the serial `since`, or with today's traffic. If `wary`, it omits samples that may prove echoes."""
    header, since = engine.scoreboard.header, engine.traffic.header["since"] if since is None else since
    samples, audits, reviews, machine = _entries(engine, since)
    if wary and header["echo"] > SUSPECT:
        samples = samples[samples["serial"] < header["echo_onset"]]
    fair, selected, age = samples[samples["bias"] == FAIR], samples[samples["bias"] == SELECTED], header["age"].tolist()
    if count(fair) >= FEW_PEOPLE and not (fair["label"] == fair["predicted"]).any():  # They are a list of mistakes.
        fair = fair[:0]
    if len(selected):
        age[SAMPLE] = max(age[SAMPLE], int(engine.state.header["serial"] - 1 - fair["serial"].max(initial=-1)))
    people = _dated(engine, "audits", audits, reviews, age[AUDIT])
    if count(audits) >= FEW_PEOPLE and not people.is_expired:
        people = people._replace(drawn=np.concatenate([fair[fair["serial"] < audits["serial"][0]], audits]))
    elif len(fair) or not len(audits):
        both = np.concatenate([fair, audits])
        order = np.argsort(np.r_[np.maximum.accumulate(fair["serial"]), audits["serial"]], kind="stable")
        youngest = min(age[SAMPLE], age[AUDIT] if len(audits) else age[SAMPLE])
        people = _dated(engine, "samples", both[order], np.concatenate([reviews, selected]), youngest)
    if len(machine) and (count(people.drawn) < FEW_PEOPLE or people.is_expired):
        is_review = machine["via"] == REVIEW
        return _dated(engine, "machine", machine[~is_review], machine[is_review], age[MACHINE])
    return people


def _entries(engine: Engine, since: int) -> Iterator[Records]:
    """For each ring, those of the labels that the model still has."""
    labels = engine.state.labels
    is_named = np.append((labels["given"] > 0) | answerable(labels), False)
    is_named[engine.head.NONE_COLUMN] = engine.head.NONE_COLUMN != MISSING
    for ring in (SAMPLE, AUDIT, REVIEW, MACHINE):
        entries = entries_in(engine.scoreboard, ring)
        kept = is_named[np.where(entries["label"] == MISSING, entries["predicted"], entries["label"])]
        yield entries.compress(kept & (entries["serial"] >= since) if since else kept)


def _dated(
    engine: Engine, kind: Literal["audits", "samples", "machine"], drawn: Records, chosen: Records, age: int
) -> Evidence:
    """A review is fair only of an answer that the model may have withheld. Others may be a list of mistakes."""
    bar = max(engine.settings.precision, engine.settings.min_confidence, kind == "machine")
    chosen = chosen[(chosen["via"] != REVIEW) | (chosen["confidence"] < bar)]
    if not len(drawn):
        return Evidence(kind, drawn, chosen, age, int(engine.traffic.header["requests"]), age >= _STALE, True)
    serials = np.maximum.accumulate(drawn["serial"][drawn["is_first"] > 0]) if count(drawn) else drawn["serial"]
    newest, span = serials[-FEW_PEOPLE:], max(serials[-1] - serials[0], len(serials))
    requests = engine.traffic.requests_since(newest)
    usual_examples, usual_requests = (_USUAL_GAPS * np.ptp(each) / len(newest) for each in (newest, requests))
    is_expired = age > max(2 * _STALE, span / 2)
    is_stale = age >= max(_STALE, usual_examples) or requests[-1] >= max(_STALE_REQUESTS, usual_requests)
    return Evidence(kind, drawn, chosen, age, int(requests[-1]), bool(is_stale or is_expired), bool(is_expired))


def latest(drawn: Records) -> Records:
    """The longest stretch, up to now, over which the model's confidence has held steady. It rises as a model learns."""
    while count(drawn) >= 2 * _SHORTEST:
        middle = np.flatnonzero(drawn["is_first"])[count(drawn) // 2]
        early, late = drawn["confidence"][:middle], drawn["confidence"][middle:]
        if abs(late.mean() - early.mean()) <= _TREND * np.sqrt(early.var() / len(early) + late.var() / len(late)):
            break
        drawn = drawn[middle:]
    return drawn


def as_answered(engine: Engine, entries: Records) -> Records:
    """With the answers that today's recall targets would have given."""
    if not engine.settings.recall:
        return entries
    entries, cuts = entries.copy(), np.maximum(engine.state.labels["cut"], engine.state.thresholds)[entries["wanted"]]
    is_wanted = (entries["wanted_probability"] >= cuts) & (engine.state.labels["cut"][entries["wanted"]] > 0)
    entries["predicted"][is_wanted] = entries["wanted"][is_wanted]
    entries["confidence"][is_wanted] = entries["wanted_probability"][is_wanted]
    return entries


def weights_of(entries: Records) -> Floats:
    """They undo the odds with which audits were drawn."""
    return np.asarray(1 / (1 + entries["boost"].astype(np.float64)))


def checked_answers(engine: Engine, drawn: Records, chosen: Records) -> Checked:
    """Each weighs less the more examples or requests have come since."""
    entries = np.concatenate([drawn, chosen])
    serials = np.r_[np.maximum.accumulate(drawn["serial"]), chosen["serial"]]
    ages = np.maximum(engine.state.header["serial"] - serials, engine.traffic.requests_since(serials))
    half_life = max(_HALF_LIFE, ages[: len(drawn)][-_FRESH:].max(initial=0))
    errors = (entries["label"] != entries["predicted"]).astype(np.float64)
    return Checked(entries["confidence"].astype(np.float64), errors, weights_of(entries) * 0.5 ** (ages / half_life))


def cover(entries: Records, traffic: Records) -> bool:
    """Whether nearly every request lies in a stratum of confidence that has some labels."""
    labelled = np.bincount(strata_of(entries["confidence"]), minlength=strata_of(np.ones(1))[0] + 1)
    return bool(len(traffic) and np.mean(labelled[strata_of(traffic["confidence"])] >= FEW_PEOPLE // 3) > 0.9)
