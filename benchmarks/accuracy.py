"""Accuracy and calibration of `Classifier()`, untuned, beside peers tuned for each file."""

from pathlib import Path

from benchmarks import peers
from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf.evaluation.scores import calibration_error
from streamclf.models import Classifier


def run(corpora: list[Corpus], cache: Path | None) -> None:
    print_table(
        "Online, each row is predicted and then learnt. Held out, the first 80% are learnt in one pass and the rest "
        "predicted. Accuracy is in percent, and fewer errors are counted against the best online peer. "
        "Vowpal Wabbit's figure is its best of eight settings on that file.",
        {"file": "", "labels": "d", "online: streamclf": ".2f", "River": ".2f", "River, pairs": ".2f"}
        | {"Vowpal Wabbit": ".2f", "fewer errors": ".1%", "calibration error": ".3f", "drifts": "d"}
        | {"held out: streamclf": ".2f", "TF-IDF + SVM": ".2f", "fastText": ".2f"},
        (_row(corpus, cache) for corpus in corpora),
        MEAN,
    )


def fewer_errors(ours: float, theirs: float) -> float | None:
    """The share of their errors that we avoid, from two accuracies in percent."""
    return 1 - (100 - ours) / (100 - theirs) if theirs < 100 else None


def _row(corpus: Corpus, cache: Path | None) -> list[object]:
    train, test = corpus.split()
    model = Classifier()
    early = model.rehearse(train.texts, train.labels)
    held_out = test.score(model.predict_many(test.texts).labels)
    late = model.rehearse(test.texts, test.labels)
    predicted, confidences = early.labels + late.labels, early.confidences + late.confidences
    answered = [row for row, label in enumerate(predicted) if label is not None]
    error = calibration_error(
        [confidences[row] for row in answered], [predicted[row] == corpus.labels[row] for row in answered]
    )
    online = corpus.score(predicted)
    theirs = peers.accuracies(corpus, cache)
    rivals = [theirs["online"][name] for name in ("river_default", "river_bigrams", "vw_best")]
    return [
        *(corpus.name, len(corpus.classes), online, *rivals, fewer_errors(online, max(rivals))),
        *(
            float(error),
            len(model.report().drifts),
            held_out,
            theirs["held_out"]["svm"],
            theirs["held_out"]["fasttext"],
        ),
    ]
