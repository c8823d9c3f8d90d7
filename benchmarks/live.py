"""What the promises and the figures are worth when labels come in the ways that teams give them."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf import Classifier, Prediction

PRECISION, RECALL = 0.95, 0.8
FIRST, SERVED, SETTLING, BATCH = 2000, 4000, 1000, 20
MACHINE_ERRORS = 0.12
_RARE_SHARE = 0.01


class Library:
    """What a scenario needs of a model."""

    def __init__(self, **settings: Any) -> None:
        self.model = Classifier(**settings)
        self.report = self.model.report

    def serve(self, texts: list[str]) -> Sequence[Prediction]:
        answers = self.model.predict_many(texts)
        self.model.observe(texts)
        return answers

    def teach(self, rows: list[tuple[str, str, str, bool]]) -> None:
        """Each row is a text, its label, its `via`, and whether a machine gave it."""
        if rows:
            texts, labels, via, machine = map(list, zip(*rows, strict=True))
            self.model.learn_many(texts, labels, via=via, machine=machine)


Opener = Callable[..., AbstractContextManager[Library]]


@contextmanager
def in_the_library(**settings: Any) -> Iterator[Library]:
    yield Library(**settings)


class Habit(NamedTuple):
    audits: bool = True  # People label the audits,
    reviews: bool = True  # and the abstentions.
    unchecked: bool = False  # The other answers come back as labels.
    machine: bool = False  # A machine labels all but the audits.
    new_topics: bool = False


HABITS = {
    "People label the audits and the abstentions": Habit(),
    "The other answers come back unchecked": Habit(unchecked=True),
    "The same, and nobody does the audits": Habit(audits=False, unchecked=True),
    f"A machine labels all but the audits, {MACHINE_ERRORS:.0%} wrongly": Habit(machine=True),
    "New topics are 30% of the traffic": Habit(new_topics=True),
    "The same, and nobody labels anything": Habit(audits=False, reviews=False, new_topics=True),
}


class Outcome(NamedTuple):
    answered: float
    right: float | None
    reported: float | None
    true: float
    is_in_interval: bool | None
    alarm: int | None  # The requests after which it first came.


def run(corpora: list[Corpus], opener: Opener = in_the_library) -> None:
    large = [corpus for corpus in corpora if len(corpus) >= FIRST + SERVED]
    for title, habit in HABITS.items():
        print_table(
            f"{title}. With precision={PRECISION}, the model learns {FIRST:,} rows and serves {SERVED:,}. Answers are "
            f"counted after the first {SETTLING:,} requests, and the true accuracy over the last 2,000.",
            {"file": "", "answered, %": ".1f", "right, %": ".1f", "reported, %": ".1f", "true, %": ".1f"}
            | {"interval holds it": "", "alarm after": ",d"},
            (
                [corpus.name, *play(corpus, habit, opener)]
                for corpus in large
                if len(corpus.classes) >= 10 or not habit.new_topics
            ),
            MEAN,
        )
    print_table(
        f"Unchanged traffic: the model learns {FIRST:,} shuffled rows and serves the rest, for each of three seeds.",
        {"file": "", "requests": ",d", "alarms": "d"},
        (_false_alarms(corpus, opener) for corpus in large),
    )
    print_table(
        f"A recall target of {RECALL} for the rarest label, as it is and thinned to {_RARE_SHARE:.0%}. Every row is "
        "predicted and then learnt, and the last two thirds are counted.",
        {
            "file": "",
            "its share, %": ".1f",
            "recall, %": ".1f",
            "precision, %": ".1f",
            "of the best in hindsight": ".2f",
        },
        (_recall_row(each) for corpus in large for each in _as_is_and_thinned(corpus) if _is_rare_enough(each)),
    )


def _shuffled(corpus: Corpus, seed: int) -> Corpus:
    rows = [row for row, text in enumerate(corpus.texts) if text.strip()]
    return corpus.pick(random.Random(seed).sample(rows, len(rows)))


def _samples(corpus: Corpus) -> list[tuple[str, str, str, bool]]:
    return [(text, label, "sample", False) for text, label in zip(corpus.texts, corpus.labels, strict=True)]


def play(corpus: Corpus, habit: Habit, opener: Opener = in_the_library, seed: int = 0) -> Outcome:
    corpus, chance, labels = _shuffled(corpus, seed), random.Random(seed), sorted(corpus.classes)
    new = set(chance.sample(labels, len(labels) * 3 // 10 * habit.new_topics))
    known = [row for row, label in enumerate(corpus.labels) if label not in new][:FIRST]
    traffic, answered, right, alarm = corpus[known[-1] + 1 :][:SERVED], [], [], None
    with opener(precision=PRECISION) as model:
        model.teach(_samples(corpus.pick(known)))
        for start in range(0, len(traffic), BATCH):
            batch, rows = traffic[start : start + BATCH], []
            for text, label, answer in zip(batch.texts, batch.labels, model.serve(batch.texts), strict=True):
                answered.append(answer.abstain is None)
                right.append(next(iter(answer.scores), None) == label)
                if habit.audits and answer.audit:
                    rows.append((text, label, "audit", False))
                elif habit.machine:
                    errs = chance.random() < MACHINE_ERRORS
                    rows.append(
                        (text, chance.choice([y for y in labels if y != label]) if errs else label, "sample", True)
                    )
                elif answer.abstain and habit.reviews:
                    rows.append((text, label, "review", False))
                elif habit.unchecked:
                    rows.append((text, str(answer.label), "sample", False))
            model.teach(rows)
            if alarm is None and len(right) % 100 == 0 and len(right) <= SETTLING and model.report().traffic.changed:
                alarm = len(right)
        report = model.report()
    given, true = np.array(right[SETTLING:])[answered[SETTLING:]], float(np.mean(right[-2000:]))
    return Outcome(
        100 * len(given) / (len(right) - SETTLING),
        100 * float(given.mean()) if len(given) else None,
        report.accuracy and 100 * report.accuracy,
        100 * true,
        report.accuracy_interval and report.accuracy_interval[0] <= true <= report.accuracy_interval[1],
        alarm,
    )


def _false_alarms(corpus: Corpus, opener: Opener) -> list[object]:
    requests = alarms = 0
    for seed in range(3):
        rows, was_changed = _shuffled(corpus, seed), False
        with opener() as model:
            model.teach(_samples(rows[:FIRST]))
            for start in range(FIRST, len(rows), 200):
                requests += len(model.serve(rows.texts[start : start + 200]))
                is_changed = model.report().traffic.changed
                alarms, was_changed = alarms + (is_changed and not was_changed), is_changed
    return [corpus.name, requests, alarms]


def _rarest(corpus: Corpus) -> str:
    return min(corpus.classes, key=corpus.labels.count)


def _as_is_and_thinned(corpus: Corpus) -> Iterator[Corpus]:
    label = _rarest(corpus)
    own = [row for row, each in enumerate(corpus.labels) if each == label]
    dropped = set(own[round(_RARE_SHARE * (len(corpus) - len(own)) / (1 - _RARE_SHARE)) :])
    yield corpus
    if dropped:
        yield corpus.pick(row for row in range(len(corpus)) if row not in dropped)


def _is_rare_enough(corpus: Corpus) -> bool:
    return 75 <= corpus.labels.count(_rarest(corpus)) <= len(corpus) / 10


def _recall_row(corpus: Corpus, seed: int = 0) -> list[object]:
    corpus, label = _shuffled(corpus, seed), _rarest(corpus)
    answers, start = Classifier(recall={label: RECALL}).rehearse(corpus.texts, corpus.labels), len(corpus) // 3
    is_true, is_given = (np.array(each[start:], object) == label for each in (corpus.labels, answers.labels))
    hits = np.count_nonzero(is_true & is_given)
    ranked = np.cumsum(is_true[np.argsort(-answers.probabilities[start:, answers.classes.index(label)])])
    best = (ranked / np.arange(1, len(ranked) + 1))[ranked >= RECALL * is_true.sum()].max()
    precision = hits / is_given.sum()
    return [corpus.name, 100 * is_true.mean(), 100 * hits / is_true.sum(), 100 * precision, precision / best]
