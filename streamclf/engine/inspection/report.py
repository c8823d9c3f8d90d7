"""A model's size, and its record on the recent samples."""

from collections import Counter
from itertools import groupby, product

import numpy as np
from msgspec.structs import replace

from streamclf.common import metrics
from streamclf.core.compiled import Records
from streamclf.core.memory.examples import Memory, in_use, present_slots, strings_of
from streamclf.engine.core import Engine
from streamclf.engine.evidence.selection import count, evidence_of
from streamclf.engine.guard.monitor import HOLDING
from streamclf.engine.inspection.figures import counted_entries, figures_of, label_scores
from streamclf.engine.inspection.notes import notes_on, routing_of, traffic_of
from streamclf.engine.labels import answerable
from streamclf.engine.scoreboard import learning_curve
from streamclf.results import Confusion, Hold, Label, Report, SourceScore

_CONFUSIONS = 100
_LABELS_A_HOLD = 5
_MOST_SOURCES = 1000


def report(engine: Engine) -> Report:
    state, header = engine.state, engine.scoreboard.header
    names = engine.names.by_column((state.labels["given"] > 0) | answerable(state.labels))
    entries = counted_entries(engine, evidence := evidence_of(engine))
    figures, scores = figures_of(engine, evidence, entries), label_scores(entries, names)
    is_hit, samples = entries["label"] == entries["predicted"], np.cumsum(entries["is_first"])
    return Report(
        learned=int(header["learned"]),
        labels={name: int(state.labels["given"][column]) for column, name in names.items()},
        features=int(state.head.counts.header["known"]),
        remembered=int(state.memory.header["size"]),
        dimensions=int(state.header["dimensions"]),
        samples=count(entries),
        accuracy=figures.accuracy,
        accuracy_interval=figures.interval,
        basis=figures.basis,
        per_label=scores,
        confusions=_notable(_confusions(entries[~is_hit], samples[~is_hit], names)),
        curve=learning_curve(engine.scoreboard),
        drifts=list(engine.history.drifts),
        evicted=int(state.header["evictions"]),
        age=evidence.age,
        stale=evidence.is_stale,
        held=len(present_slots(state.memory, in_use(state.memory)["held"] > 0)),
        holding=is_holding(engine),
        holds=_holds(engine),
        sources=_source_scores(state.memory),
        descriptions=engine.names.described(),
        aliases=dict(engine.names.aliases),
        fields=list(engine.fields),
        routing=routing_of(engine, evidence, scores),
        automation=figures.automation,
        traffic=traffic_of(engine),
        notes=notes_on(engine, scores),
    )


def is_holding(engine: Engine) -> bool:
    return bool(_ongoing_holds(engine))


def _ongoing_holds(engine: Engine) -> set[int]:
    trials, labels = engine.state.trials, engine.state.labels
    in_runs = labels["run_hold"][labels["run_end"] == engine.state.header["turn"]]
    return {*trials["hold"][trials["stage"] == HOLDING].tolist(), *in_runs.tolist()} - {0}


def _holds(engine: Engine) -> list[Hold]:
    memory, names, ongoing = engine.state.memory, engine.names.by_column(), _ongoing_holds(engine)
    examples = memory.examples[["held", "label"]][present_slots(memory, in_use(memory)["held"] > 0)]
    holds = []
    for hold in engine.history.holds:
        if labels := Counter(examples["label"][examples["held"] == hold.number].tolist()):
            commonest = [names[label] for label, _ in labels.most_common(_LABELS_A_HOLD) if label in names]
            counted = replace(hold, examples=labels.total(), labels=commonest, ongoing=hold.number in ongoing)
            holds.append(replace(counted, explanation=hold.why()))
    return holds


def _confusions(mistakes: Records, samples: Records, names: dict[int, Label]) -> list[Confusion]:
    """Each label that a sample had and did not get, with each that it got and did not have."""
    pairs: metrics.Pairs = Counter()
    rows = zip(samples.tolist(), mistakes["label"].tolist(), mistakes["predicted"].tolist(), strict=True)
    for _, group in groupby(rows, key=lambda row: row[0]):
        _, *sides = zip(*group, strict=True)
        missed, wrong = ([names[column] for column in side if column in names] for side in sides)
        pairs.update(product(missed, wrong))
    return metrics.confusions(pairs)


def _notable(confusions: list[Confusion]) -> list[Confusion]:
    """The most frequent ones, and each label's most frequent one."""
    firsts = {confusion.label: at for at, confusion in reversed(list(enumerate(confusions)))}
    return [confusion for at, confusion in enumerate(confusions) if at < _CONFUSIONS or firsts[confusion.label] == at]


def _source_scores(memory: Memory) -> dict[str, SourceScore]:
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
