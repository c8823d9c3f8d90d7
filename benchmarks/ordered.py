"""Streams in their real order, from FOLDER/ordered, and streams into which something new arrives with right labels."""

import copy
import random
from collections import Counter
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Any

from benchmarks import peers
from benchmarks.accuracy import fewer_errors
from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.tags import Tagged
from benchmarks.timing import batches, rate
from streamclf import Classifier, Tagger
from streamclf.evaluation.scores import calibration_error

BEFORE, AFTER = 3000, 1500
_ROUNDS = 7


def run(corpora: list[Corpus], folder: Path, peers_file: Path | None) -> None:
    """The peers' accuracy is kept in ordered.jsonl, beside `peers_file`."""
    known = peers_file and peers_file.with_name("ordered.jsonl")
    print_table(
        "Each row is predicted and then learnt, in the file's order. Accuracy is in percent. Held is the most that "
        "were at any time. Speed is that of learning, against the same rows shuffled. The best peer is "
        "told the labels in advance, as streamclf is only in the column `named`.",
        {"file": "", "streamclf": ".1f", "best peer": ".1f", "fewer errors": ".1%", "calibration error": ".3f"}
        | {"named": ".1f", "fewer errors, named": ".1%"}
        | {"held": ".1%", "switches": "d", "speed": ".2f"},
        (_ordered(Corpus.read(path), known) for path in sorted(folder.glob("ordered/*.jsonl"))),
        MEAN,
    )
    guard = {"held": ".1%", "switches": "d"}
    tagged = map(Tagged.read, sorted(folder.glob("tags/*.jsonl")))
    rows = ([each.name, *_guard(Tagger(), each.texts, each.tags)] for each in tagged)
    print_table("Tags, in their files' order.", {"file": ""} | guard, rows)
    worst: dict[str, tuple[float, int, str]] = {}
    for kind, name, found in _arrivals(corpora):
        worst[kind] = max(worst.get(kind, (-1.0, 0, "")), (*found, name))
    print_table(
        f"After {BEFORE:,} rows, something new is in up to {AFTER:,} more. The worst case of each kind.",
        {"what arrives": ""} | guard | {"on": ""},
        ([kind, *found] for kind, found in worst.items()),
    )


def _guard(model: Any, texts: list[str], labels: list[Any], earlier: int = 0) -> tuple[float, int]:
    """The largest share of all rows that was held at any time, and the switches of meaning."""
    held = 0
    for start in range(0, len(texts), 100):
        model.learn_many(texts[start : start + 100], labels[start : start + 100])
        held = max(held, model.report().held)
    return held / (len(texts) + earlier), len(model.drifts)


def _ordered(corpus: Corpus, known: Path | None) -> list[object]:
    answers, best = (
        Classifier().rehearse(corpus.texts, corpus.labels),
        max(peers.accuracies(corpus, known)["online"].values()),
    )
    answered = [
        (each.confidence, each.label == label) for each, label in zip(answers, corpus.labels, strict=True) if each.label
    ]
    online, shuffled = (
        corpus.score(answers.labels),
        corpus.pick(random.Random(0).sample(range(len(corpus)), len(corpus))),
    )

    def speed(rows: Corpus) -> float:
        model = Classifier()
        return rate(len(rows), lambda: [model.learn_many(part.texts, part.labels) for part in batches(rows, 1000)])

    ours, theirs = map(max, zip(*((speed(corpus), speed(shuffled)) for _ in range(_ROUNDS)), strict=True))
    (told := Classifier()).describe(corpus.classes)
    named = corpus.score(told.rehearse(corpus.texts, corpus.labels).labels)
    error = float(calibration_error(*zip(*answered, strict=True)))
    return [
        corpus.name,
        online,
        best,
        fewer_errors(online, best),
        error,
        named,
        fewer_errors(named, best),
        *_guard(Classifier(), corpus.texts, corpus.labels),
        ours / theirs,
    ]


def _arrivals(corpora: list[Corpus]) -> Iterator[tuple[str, str, tuple[float, int]]]:
    chance, short = random.Random(0), [corpus for corpus in corpora if corpus.mean_length < 500]
    mixed = {
        each.name: each.pick(row for row in chance.sample(range(len(each)), len(each)) if each.texts[row].strip())
        for each in short
    }

    def arrival(base: Classifier, usual: Corpus, new: Corpus, share: float) -> tuple[float, int]:
        rows = [*zip(new.texts, new.labels, strict=True)][: int(share * AFTER)]
        rows += [*zip(usual.texts, usual.labels, strict=True)][: int(len(rows) * (1 - share) / share)]
        chance.shuffle(rows)
        return _guard(copy.deepcopy(base), *map(list, zip(*rows, strict=True)), earlier=base.learned)

    def trained(rows: Corpus) -> Classifier:
        (model := Classifier()).learn_many(rows.texts, rows.labels)
        return model

    for name, corpus in mixed.items():
        for topic in [label for label, _ in Counter(corpus.labels).most_common(3)][: 3 * (len(corpus.classes) > 2)]:
            new, usual = (
                corpus.pick(row for row, label in enumerate(corpus.labels) if (label == topic) == side)
                for side in (True, False)
            )
            base = trained(usual[:BEFORE])
            for share in (0.3, 1.0):
                yield "a topic with a label of its own", name, arrival(base, usual[BEFORE:], new, share)
    bases = {name: trained(corpus[:BEFORE]) for name, corpus in mixed.items()}
    for (name, corpus), (other, foreign) in permutations(mixed.items(), 2):
        if len(foreign.classes) <= len(corpus.classes) <= 10:
            ranked = ([label for label, _ in Counter(each.labels).most_common()] for each in (foreign, corpus))
            new = foreign[:AFTER].relabelled(dict(zip(*ranked, strict=False)))
            for share in (0.3, 1.0):
                yield (
                    "another product or language, under the same labels",
                    f"{other} into {name}",
                    arrival(bases[name], corpus[BEFORE:], new, share),
                )
