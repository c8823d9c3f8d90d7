"""Reading a tagger: its report, its remembered examples, and those that look mislabelled."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, product

import numpy as np

from streamclf import metrics
from streamclf.compiled import MISSING, Flags, Ints, Records
from streamclf.confidence.automation import automation_curve
from streamclf.confidence.routing import routing_report
from streamclf.memory.examples import in_use, present_slots, strings_of
from streamclf.models import inspection
from streamclf.results import Confusion, Example, Label, Report, Suspect
from streamclf.tagging.engine import TagEngine
from streamclf.tagging.learner import TagLearner, means_none
from streamclf.tagging.predictions import TagPredictions
from streamclf.tagging.scoreboard import f1_curve, recent_decisions
from streamclf.tagging.state import UNTAGGED


def examples_in(engine: TagEngine, slots: Ints, words: str = "") -> Iterator[Example]:
    memory, records = engine.state.memory, engine.state.memory.examples[slots]
    found = [
        inspection.Remembered(*strings_of(memory, slot), None, records[at]) for at, slot in enumerate(slots.tolist())
    ]
    pairs = zip(found, engine.labels_of(slots), strict=True)
    return (inspection.as_example(each, labels) for each, labels in pairs if inspection.has_words(each, words))


def labelled(engine: TagEngine, label: Label | None, predicted: Label | None) -> Flags:
    """A flag for each slot in use. `predicted` is the label that the model found likeliest."""
    examples, tags = in_use(engine.state.memory), engine.state.tags
    wanted = np.ones(len(examples), np.bool_)
    if label is not None:
        column, bounds = UNTAGGED if means_none(label) else engine.names.column(label), tags.bounds[: len(examples) + 1]
        wanted &= np.diff(np.flatnonzero(tags.rows["label"][: bounds[-1]] == column).searchsorted(bounds)) > 0
    if predicted is not None:
        wanted &= (examples["answer"] == engine.names.column(predicted)) & (examples["answer"] != MISSING)
    return wanted


def suspects(engine: TagEngine, count: int) -> list[Suspect]:
    """Judges each example while it is left out. That disturbs the engine, so it must be a copy.

    An example is suspect for a likely label that it lacks, for an unlikely one that it has, and most of all for both.
    """
    slots = engine.current_slots()
    found, answers = engine.judge(slots)
    differs = (found["hits"] < np.maximum(found["given"], found["true"])) & (answers.rows["verdict"][1:] >= 0)
    doubt = np.log((found["rival"] + 0.02) / (1.02 - found["rival"])) - np.log(found["least"] + 0.002)
    doubt -= 2 * found["hits"] / np.maximum(found["true"], 1)
    order = np.argsort(-doubt, kind="stable")
    order = order[differs[order]][:count]
    predictions = TagPredictions(engine.names.by_column(), answers)
    labels, confidences = predictions.labels, predictions.confidences
    return [
        Suspect(each.id, each.text, each.label, labels[row], confidences[row], each.source, each.handle)
        for row, each in zip(order.tolist(), examples_in(engine, slots[order]), strict=True)
    ]


def report(learner: TagLearner) -> Report:
    """Its `accuracy` and its `curve` are micro F1."""
    engine = learner.engine
    state, names, age = engine.state, engine.names.by_column(), int(engine.scoreboard.head["age"])
    decisions = recent_decisions(engine.scoreboard)
    samples = len(np.unique(decisions["sample"]))
    hits = decisions["is_true"] & decisions["is_given"]
    if inspection.is_outdated(samples, age, has_hits=bool(hits.any())):
        decisions, samples = decisions[:0], 0
    decisions = decisions[decisions["label"] != UNTAGGED]
    true, given = decisions["is_true"] > 0, decisions["is_given"] > 0
    hits, answers, support = (
        np.bincount(decisions["label"][wanted], minlength=len(state.labels)).tolist()
        for wanted in (true & given, given, true)
    )
    return Report(
        learned=int(engine.scoreboard.head["learned"]),
        labels={name: int(state.labels["given"][column]) for column, name in names.items()},
        features=int(state.cells.head["known"]),
        remembered=int(state.memory.head["size"]),
        samples=samples,
        accuracy=2 * sum(hits) / (sum(answers) + sum(support)) if len(decisions) else None,
        per_label={name: metrics.label_score(hits[at], answers[at], support[at]) for at, name in names.items()},
        confusions=inspection.notable(_confusions(decisions[true != given], names)),
        curve=f1_curve(engine.scoreboard),
        drifts=list(learner.history.drifts),
        evicted=int(state.head["evictions"]),
        age=age,
        stale=age >= inspection.STALE,
        held=len(present_slots(state.memory, in_use(state.memory)["held"] > 0)),
        holding=bool(state.trials["holding"].any()),
        sources=inspection.source_scores(state.memory),
        aliases=dict(engine.names.aliases),
        fields=list(learner.fields),
        routing=routing_report(state.routing) if learner.settings.precision else None,
        automation=automation_curve(decisions["probability"][given], true[given]).points() if given.any() else [],
    )


def _confusions(mistakes: Records, names: dict[int, Label]) -> list[Confusion]:
    """Each label that a sample had and did not get, with each that it got and did not have."""
    pairs: metrics.Pairs = Counter()
    for _, group in groupby(mistakes[["sample", "label", "is_true"]].tolist(), key=lambda mistake: mistake[0]):
        sides: tuple[list[Label], list[Label]] = [], []
        for _, column, is_true in group:
            sides[not is_true].append(names[column])
        pairs.update(product(*sides))
    return metrics.confusions(pairs)
