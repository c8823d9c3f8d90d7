"""Confidence on traffic that fits no label, and routing at a promised precision."""

import json
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf import NONE, Classifier
from streamclf.core.confidence.automation import automation_curve
from streamclf.evaluation.scores import calibration_error
from streamclf.models import Predictions

PRECISION = 0.95
ROWS = 1000  # Of a file with labels held out: to learn, and to test.


class OpenSet(NamedTuple):
    """Only `test` has rows that are out of scope, and they have the label NONE."""

    train: Corpus
    test: Corpus


def run(corpora: list[Corpus], folder: Path, encoder: str) -> None:
    real = [_read(path) for path in sorted(folder.glob("scope/*.jsonl"))]
    made = [_with_labels_held_out(corpus) for corpus in corpora if len(corpus.classes) >= 6]
    for title, sets, name in (
        ("The files of scope/, by words.", real, ""),
        (f"The files of scope/, with `{encoder}`.", real, encoder),
        (f"Files with a third of their labels held out, by words, after {ROWS:,} rows.", made, ""),
    ):
        print_table(
            f"{title} The model learns rows in scope and predicts the test rows; an abstention has confidence 0. "
            "Then the test rows are predicted and learnt one by one, those out of scope as NONE.",
            {"file": "", "right in scope, %": ".1f", "area under the ROC curve": ".1f"}
            | {
                "out of scope at 0.9 or more, %": ".1f",
                "streamed: calibration error": ".3f",
                "of answers alone": ".3f",
            },
            (_open_row(each, name) for each in sets),
            MEAN,
        )
    print_table(
        f"Whole files, online, with precision={PRECISION}. Answers are counted over the last two thirds.",
        {"file": "", "calibration error": ".3f", "answers": ",d", "right, %": ".1f", "of the most in hindsight": ".0%"},
        map(_routing_row, corpora),
        MEAN,
    )


def _read(path: Path) -> OpenSet:
    with path.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    whole = Corpus(path.stem, [row["text"] for row in rows], [row["label"] or NONE for row in rows])
    return OpenSet(
        *(whole.pick(at for at, row in enumerate(rows) if row["part"] == part) for part in ("train", "test"))
    )


def _with_labels_held_out(corpus: Corpus) -> OpenSet:
    chance = random.Random(0)
    unseen = chance.sample(corpus.classes, len(corpus.classes) // 3)
    rows = corpus.pick(chance.sample(range(len(corpus)), len(corpus))).relabelled(dict.fromkeys(unseen, NONE))
    rest = rows[ROWS:]
    return OpenSet(rest.pick(at for at, label in enumerate(rest.labels) if label != NONE)[:ROWS], rows[:ROWS])


def _open_row(data: OpenSet, encoder: str) -> list[object]:
    model, test = Classifier(encoder=encoder), data.test
    model.learn_many(data.train.texts, data.train.labels)
    predictions, inside = model.predict_many(test.texts), np.array(test.labels) != NONE
    confidences = np.array([0.0 if each.abstain else each.confidence for each in predictions])
    right = np.array(predictions.labels) == np.array(test.labels)
    streamed = list(_judged(model.rehearse(test.texts, test.labels), test.labels))
    return [
        test.name,
        100 * float(right[inside].mean()),
        100 * float(roc_auc_score(inside, confidences)),
        100 * float((confidences[~inside] >= 0.9).mean()),
        _calibration_error(streamed),
        _calibration_error([row for row in streamed if row[0] != NONE]),
    ]


def _judged(predictions: Predictions, labels: list[str]) -> Iterator[tuple[object, float, bool]]:
    """Each verdict, its confidence and whether it is right. To say that a text is out of scope is a verdict too."""
    for prediction, label in zip(predictions, labels, strict=True):
        if (verdict := NONE if prediction.abstain == "out_of_scope" else prediction.label) is not None:
            yield verdict, prediction.confidence, verdict == label


def _calibration_error(judged: list[tuple[object, float, bool]]) -> float:
    return float(calibration_error([row[1] for row in judged], [row[2] for row in judged]))


def _routing_row(corpus: Corpus) -> list[object]:
    free, routed = (Classifier(precision=each).rehearse(corpus.texts, corpus.labels) for each in (0.0, PRECISION))
    start = len(corpus) // 3
    truth = np.array(corpus.labels[start:])
    best = automation_curve(free.confidences[start:], np.array(free.labels[start:]) == truth).at(PRECISION)
    given = [ours == theirs for ours, theirs in zip(routed.labels[start:], truth, strict=True) if ours is not None]
    return [
        corpus.name,
        _calibration_error(list(_judged(free, corpus.labels))),
        len(given),
        100 * float(np.mean(given)) if given else None,
        len(given) / (best.share * len(truth)) if best.share else None,
    ]
