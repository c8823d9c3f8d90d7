"""How far a model gets from the labels' names alone, and from a few examples of each, with and without the traffic."""

import random
from collections import Counter
from statistics import fmean

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from streamclf.models import Classifier

TESTED, OBSERVED, MOST_LABELS, SEEDS = 600, 2000, 20, 3
EXAMPLES_A_LABEL = {"ag_news": 16, "trec6": 16, "mr_polarity": 32, "banking77": 8, "sms_spam": 32}
USUAL_EXAMPLES = 8


def run(corpora: list[Corpus], encoder: str) -> None:
    english = [corpus for corpus in corpora if corpus.is_english]
    print_table(
        f"Accuracy in percent from the labels' names alone, on the last {OBSERVED:,} rows of each English file.",
        {"file": "", "labels": "d", "words": ".1f", "encoder": ".1f", "its confidence": ".1f", "observed": ".1f"},
        (_from_names(corpus, encoder) for corpus in english),
        MEAN,
    )
    print_table(
        f"Accuracy in percent on {TESTED} rows, for up to {MOST_LABELS} labels: the mean of {SEEDS} draws. "
        f"{OBSERVED:,} other texts are observed after the examples, or before them.",
        {"file": "", "examples a label": "d", "encoder": ".1f", "observed after": ".1f", "observed before": ".1f"},
        (_from_few(corpus, encoder) for corpus in english),
        MEAN,
    )


def _from_names(corpus: Corpus, encoder: str) -> list[object]:
    """It observes the very texts that it is asked about, as it would a file that is to be labelled."""
    test, models = corpus[-OBSERVED:], (Classifier(), Classifier(encoder=encoder))
    for model in models:
        model.describe(sorted(corpus.classes))
    by_words, encoded = (model.predict_many(test.texts) for model in models)
    models[1].observe(test.texts)
    scores = [test.score(each.labels) for each in (by_words, encoded, models[1].predict_many(test.texts))]
    return [corpus.name, len(corpus.classes), *scores[:2], 100 * fmean(encoded.confidences), scores[2]]


def _from_few(corpus: Corpus, encoder: str) -> list[object]:
    each, scores = EXAMPLES_A_LABEL.get(corpus.name, USUAL_EXAMPLES), []
    for seed in range(SEEDS):
        examples, test, traffic = _draw(corpus, each, random.Random(seed))
        late, early = Classifier(encoder=encoder), Classifier(encoder=encoder)
        early.observe(traffic)
        for model in (late, early):
            model.learn_many(examples.texts, examples.labels)
        alone = late.predict_many(test.texts)
        late.observe(traffic)
        answers = alone, late.predict_many(test.texts), early.predict_many(test.texts)
        scores.append([test.score(answer.labels) for answer in answers])
    return [corpus.name, each, *map(fmean, zip(*scores, strict=True))]


def _draw(corpus: Corpus, each: int, chance: random.Random) -> tuple[Corpus, Corpus, list[str]]:
    """The examples, the rows to test on, and the texts to observe."""
    rows, labels = list(range(len(corpus))), sorted(corpus.classes)
    chance.shuffle(rows)
    chance.shuffle(labels)
    drawn = corpus.pick(row for row in rows if corpus.labels[row] in labels[:MOST_LABELS])
    taught, traffic, counts = [], [], Counter()
    for row in range(TESTED, len(drawn)):
        counts[drawn.labels[row]] += 1
        (taught if counts[drawn.labels[row]] <= each else traffic).append(row)
    chance.shuffle(taught)
    return drawn.pick(taught), drawn[:TESTED], drawn.pick(traffic[:OBSERVED]).texts
