"""How many labels the review queue saves, against labelling requests at random."""

import random

import numpy as np

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.timing import batches
from streamclf.models import Classifier
from streamclf.worker.serving.review import most_doubtful

SEEDS = 100
REQUESTS, LABELLED = 100, 20
MOST_ROWS = 10_000
ORDERS = 3
CHECKPOINTS = 20


def run(corpora: list[Corpus]) -> None:
    print_table(
        f"After {SEEDS} first examples, {LABELLED} of every {REQUESTS} requests get a label: those that the review "
        "queue picks, or any. Held-out accuracy at the end, and how many labels at random it takes to match the "
        f"queue, counting no further than the whole stream. Means over {ORDERS} orders of the rows.",
        {"file": "", "labels given": ",d", "review queue": ".1f", "at random": ".1f"}
        | {"at random, labels to match": ",d", "labels saved": ".0%"},
        (_row(corpus[:MOST_ROWS]) for corpus in corpora if len(corpus) >= 10 * SEEDS),
        MEAN,
    )


def _row(corpus: Corpus) -> list[object]:
    train, test = corpus.split()
    streams = [train.pick(random.Random(seed).sample(range(len(train)), len(train))) for seed in range(ORDERS)]
    models = [_reviewed(stream) for stream in streams]
    budget = round(np.mean([model.learned for model in models]))
    reached = np.mean([test.score(model.predict_many(test.texts).labels) for model in models])
    sizes = sorted({budget, *np.linspace(SEEDS, len(train), CHECKPOINTS, dtype=int).tolist()})
    curve = np.mean([_curve(stream, test, sizes) for stream in streams], axis=0)
    needed = _first_reaching(reached, sizes, curve)
    return [corpus.name, budget, reached, curve[sizes.index(budget)], needed, 1 - budget / needed]


def _reviewed(stream: Corpus) -> Classifier:
    model = Classifier()
    model.learn_many(stream.texts[:SEEDS], stream.labels[:SEEDS])
    for requests in batches(stream[SEEDS:], REQUESTS):
        room = len(requests) * LABELLED // REQUESTS
        answers = model.predict_many(requests.texts)
        audits = [(row, "audit") for row, is_drawn in enumerate(answers.audits) if is_drawn]
        doubtful = [(row, "review") for row in most_doubtful(answers.margins, room) if not answers.audits[row]]
        picks = (audits + doubtful)[:room]
        picked = requests.pick(row for row, _ in picks)
        model.learn_many(picked.texts, picked.labels, via=[via for _, via in picks])
    return model


def _curve(stream: Corpus, test: Corpus, sizes: list[int]) -> list[float]:
    """Held-out accuracy after each number of labels. The stream is shuffled, so its first rows are a random pick."""
    model, scores = Classifier(), []
    for size in sizes:
        part = stream[model.learned : size]
        model.learn_many(part.texts, part.labels)
        scores.append(test.score(model.predict_many(test.texts).labels))
    return scores


def _first_reaching(target: float, sizes: list[int], curve: np.ndarray) -> int:
    past = next((n for n, score in enumerate(curve) if score >= target), None)
    if not past:
        return sizes[-1] if past is None else sizes[0]
    return round(np.interp(target, curve[past - 1 : past + 1], sizes[past - 1 : past + 1]))
