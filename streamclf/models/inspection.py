"""Reading a model: its report, its remembered examples, and those that look mislabelled."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from streamclf import metrics
from streamclf.compiled import MISSING, Flags, Ints, Records, Singles
from streamclf.confidence.automation import automation_curve
from streamclf.confidence.routing import routing_report
from streamclf.engine.core import Engine
from streamclf.engine.labels import answerable
from streamclf.engine.scoreboard import learning_curve, recent_samples
from streamclf.memory.examples import Memory, in_use, present_slots, strings_of
from streamclf.models.classifier_learner import ClassifierLearner
from streamclf.models.learner import handle_of
from streamclf.results import Confusion, Example, Label, LabelScore, Report, SourceScore, Suspect, fold_label
from streamclf.text.items import decode_item, readable

_CONFUSIONS = 100
_MOST_SOURCES = 1000
STALE = 50  # Examples since the last sample.
_ENOUGH_SAMPLES = 30  # With so many and not one hit, they are taken for a list of mistakes.


class Remembered(NamedTuple):
    """A copy of an example as the memory holds it."""

    id: bytes
    source: bytes
    text: bytes
    vector: Singles | None
    record: Records


def recall(engine: Engine, slots: Ints) -> list[Remembered]:
    state = engine.state
    records, points = state.memory.examples[slots], state.space.points[slots, : state.space.dimensions]
    keeps_vector = (records["has_vector"] > 0) & ~(state.rules["encoded"] & (records["text_bytes"] > 0))
    return [
        Remembered(*strings_of(state.memory, slot), points[row] if keeps_vector[row] else None, records[row])
        for row, slot in enumerate(slots.tolist())
    ]


def as_example(example: Remembered, label: Any) -> Example:
    return Example(
        decode_item(example.text),  # type: ignore[arg-type]
        label,
        example.id.decode(errors="replace") or None,
        None if example.vector is None else example.vector.tolist(),
        example.source.decode(errors="replace") or None,
        bool(example.record["held"]),
        None if example.id else handle_of(int(example.record["key"]), label),
        "correction" if example.record["is_correction"] and not example.record["is_sample"] else "sample",
    )


def labelled(engine: Engine, label: Label | None, predicted: Label | None) -> Flags:
    """Whether each slot in use meets the conditions that are given."""
    examples = in_use(engine.state.memory)
    wanted = np.ones(len(examples), np.bool_)
    if label is not None:
        wanted &= examples["label"] == engine.names.column(label)
    if predicted is not None:
        answers = np.append(engine.state.labels["meaning"], MISSING)[examples["answer"]]
        wanted &= (answers == engine.names.column(predicted)) & (answers != MISSING)
    return wanted


def of_source(memory: Memory, source: bytes) -> Ints:
    slots = present_slots(memory, (in_use(memory)["source_bytes"] == len(source)) & bool(source))
    return slots[[strings_of(memory, slot)[1] == source for slot in slots.tolist()]] if len(slots) else slots


def has_words(example: Remembered, words: str) -> bool:
    """Whether each of the words is part of the example's text or id, in any case."""
    if not words:
        return True
    content = fold_label(f"{readable(example.text)}\n{example.id.decode(errors='replace')}")
    return all(word in content for word in fold_label(words).split())


def suspects(engine: Engine, count: int) -> list[Suspect]:
    """Judges each example while it is left out. That disturbs the engine, so it must be a copy."""
    slots, names = present_slots(engine.state.memory), engine.names.by_column()
    judgements = engine.judge(slots)
    own, rival = judgements["own"], judgements["rival"]
    contradicted = (judgements["answer"] != MISSING) & (engine.state.memory.examples["column"][slots] != MISSING)
    order = np.argsort(np.log(own + 1e-300) - np.log(rival + 1e-300), kind="stable")
    order = order[(contradicted & (rival > own))[order]][:count]
    examples = [as_example(example, names[int(example.record["label"])]) for example in recall(engine, slots[order])]
    return [
        Suspect(each.id, each.text, each.label, names[suggested], confidence, each.source, each.handle)
        for each, (suggested, confidence) in zip(
            examples, judgements[order][["suggested", "rival"]].tolist(), strict=True
        )
    ]


def report(learner: ClassifierLearner) -> Report:
    engine = learner.engine
    state, head = engine.state, engine.scoreboard.head
    names = engine.names.by_column((state.labels["given"] > 0) | answerable(state.labels))
    samples = recent_samples(engine.scoreboard)
    samples = samples[np.isin(samples["label"], list(names))]
    hits, age = samples["label"] == samples["predicted"], int(head["age"])
    if is_outdated(len(samples), age, has_hits=bool(hits.any())):
        samples, hits = samples[:0], hits[:0]
    counted = Counter(zip(samples["label"].tolist(), samples["predicted"].tolist(), strict=True))
    pairs: metrics.Pairs = Counter()
    for (label, predicted), count in counted.items():
        pairs[names[label], names.get(predicted)] += count
    scores = metrics.label_scores(pairs)
    return Report(
        learned=int(head["learned"]),
        labels={name: int(state.labels["given"][column]) for column, name in names.items()},
        features=int(state.counts.head["known"]),
        remembered=int(state.memory.head["size"]),
        dimensions=int(state.head["dimensions"]),
        samples=len(samples),
        accuracy=float(hits.mean()) if len(samples) else None,
        per_label={name: scores.get(name, LabelScore(None, None, 0)) for name in names.values()},
        confusions=notable(metrics.confusions(pairs)),
        curve=learning_curve(engine.scoreboard),
        drifts=list(learner.history.drifts),
        evicted=int(state.head["evictions"]),
        age=age,
        stale=age >= STALE,
        held=len(present_slots(state.memory, in_use(state.memory)["held"] > 0)),
        holding=bool(state.trials["holding"].any()),
        sources=source_scores(state.memory),
        aliases=dict(engine.names.aliases),
        fields=list(learner.fields),
        routing=routing_report(state.routing) if learner.settings.precision else None,
        automation=automation_curve(samples["confidence"], hits).points() if len(samples) else [],
    )


def is_outdated(samples: int, age: int, *, has_hits: bool) -> bool:
    """Whether the recent samples say nothing of the model as it is now."""
    return age > max(2 * STALE, samples / 2) or (samples >= _ENOUGH_SAMPLES and not has_hits)


def notable(confusions: list[Confusion]) -> list[Confusion]:
    """The most frequent ones, and each label's most frequent one."""
    firsts = {confusion.label: at for at, confusion in reversed(list(enumerate(confusions)))}
    return [confusion for at, confusion in enumerate(confusions) if at < _CONFUSIONS or firsts[confusion.label] == at]


def source_scores(memory: Memory) -> dict[str, SourceScore]:
    """Over the remembered examples, the largest source first."""
    examples, slots = memory.examples, present_slots(memory, in_use(memory)["source_bytes"] > 0)
    _, firsts, which, sizes = np.unique(examples["source"][slots], True, True, True)
    judged = examples["judged"][slots]
    tallies = np.column_stack(
        [sizes, *(np.bincount(which, by) for by in (judged, judged & examples["contradicts"][slots]))]
    )
    return {
        strings_of(memory, slots[firsts[at]])[1].decode(errors="replace"): SourceScore(*map(int, tallies[at]))
        for at in np.argsort(-sizes, kind="stable")[:_MOST_SOURCES]
    }
