"""How many calls to a teacher a Cascade saves, and what that costs in accuracy."""

import json
import random
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf import Cascade, Classifier

THRESHOLDS = 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
ERROR_RATES, SIMULATED_ROWS = (0.0, 0.05, 0.12, 0.3), 3000
REFIT = 50

Point = tuple[float, float]  # Calls and right answers, in percent of the rows.


def run(corpora: list[Corpus], folder: Path, encoder: str) -> None:
    print_table(
        "Recorded answers of language models. Calls are in percent of the rows, audits included, and accuracy is "
        "against the published labels. In hindsight, calls are the fewest that end within one point of the teacher. "
        f"The peer is a logistic regression on the same encoder, fitted anew every {REFIT} calls.",
        {"file": "", "teacher's accuracy": ".1f", "in hindsight: the peer's calls": ".1f", "ours": ".1f"}
        | {"fewer": ".1%", "with no setting: calls": ".1f", "points against the teacher": "+.1f"},
        (_recorded(path, encoder) for path in sorted(folder.glob("teacher/*.jsonl"))),
        MEAN,
    )
    print_table(
        f"Simulated teachers, which give a share of {SIMULATED_ROWS:,} shuffled rows a wrong label at random. "
        "The model has no encoder, no descriptions and no setting.",
        {"file": ""}
        | {
            name: spec
            for rate in ERROR_RATES
            for name, spec in [(f"{rate:.0%} wrong: calls", ".1f"), (f"points, {rate:.0%}", "+.1f")]
        },
        ([corpus.name, *_simulated(corpus)] for corpus in corpora),
        MEAN,
    )


def cascaded(model: Classifier, corpus: Corpus, said: list[str | None]) -> Point:
    current: list[str | None] = [None]  # A text may recur with another answer, so the row decides.
    cascade, answers = Cascade(model, lambda _: current[0]), []
    for text, current[0] in zip(corpus.texts, said, strict=True):
        answers.append(cascade.predict(text).label)
    return 100 * cascade.calls / len(corpus), corpus.score(answers)


def fewest_calls(curve: list[Point], teacher: float) -> float:
    """Interpolated between the two thresholds around the mark. Calling for every row always reaches it."""
    points, mark = [*sorted(curve), (100.0, teacher)], teacher - 1
    if points[0][1] >= mark:
        return points[0][0]
    (fewer, worse), (more, better) = next(pair for pair in pairwise(points) if pair[1][1] >= mark)
    return fewer + (more - fewer) * (mark - worse) / (better - worse)


def mislabelled(corpus: Corpus, rate: float) -> list[str | None]:
    chance, classes = random.Random(1), corpus.classes
    return [
        chance.choice([other for other in classes if other != label]) if chance.random() < rate else label
        for label in corpus.labels
    ]


def _recorded(path: Path, name: str) -> list[object]:
    with path.open(encoding="utf-8") as lines:
        said = [json.loads(line)["teacher"] for line in lines]
    corpus, encoder = Corpus.read(path), Classifier(encoder=name).open_encoder()
    vector_of, teacher = cache(lambda text: encoder.encode([text])[0]), corpus.score(said)

    def ours(threshold: float) -> Point:
        model = Classifier(encoder=name, min_confidence=threshold)
        model.describe(dict.fromkeys(sorted(corpus.classes), ""))
        with model.encoding_through(lambda _, texts: np.array(list(map(vector_of, texts)))):
            return cascaded(model, corpus, said)

    vectors = np.array([vector_of(text)[: encoder.dimensions] for text in corpus.texts])
    peer = fewest_calls([_peer(vectors, corpus, said, threshold) for threshold in THRESHOLDS], teacher)
    fewest, (calls, accuracy) = fewest_calls(list(map(ours, THRESHOLDS)), teacher), ours(0)
    return [corpus.name, teacher, peer, fewest, 1 - fewest / peer, calls, accuracy - teacher]


def _peer(vectors: np.ndarray, corpus: Corpus, said: list[str | None], threshold: float) -> Point:
    from sklearn.linear_model import LogisticRegression

    taught, answers, asked, sure, guesses = [], [], [], np.zeros(len(corpus)), []
    for row in range(len(corpus)):
        asked.append(sure[row] < threshold)
        answers.append(said[row] if asked[row] else guesses[row])
        if asked[row] and said[row] is not None:
            taught.append(row)
            if len(taught) % REFIT == 0:
                with warnings.catch_warnings(action="ignore"):  # It stops before it has converged.
                    student = LogisticRegression(C=20, max_iter=60).fit(vectors[taught], [said[at] for at in taught])
                scores = student.predict_proba(vectors)
                sure, guesses = scores.max(axis=1), student.classes_[scores.argmax(axis=1)].tolist()
    return 100 * fmean(asked), corpus.score(answers)


def _simulated(corpus: Corpus) -> Iterator[float]:
    corpus = corpus.pick(random.Random(0).sample(range(len(corpus)), min(len(corpus), SIMULATED_ROWS)))
    for rate in ERROR_RATES:
        said = mislabelled(corpus, rate)
        calls, accuracy = cascaded(Classifier(), corpus, said)
        yield from (calls, accuracy - corpus.score(said))
