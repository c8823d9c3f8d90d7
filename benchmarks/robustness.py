"""What real streams do to a model: labels change meaning, come sorted, are wrong, are only corrections, are rare."""

import random
from collections import Counter

import numpy as np
from sklearn.metrics import average_precision_score

from benchmarks import peers
from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.timing import batches
from streamclf.models import Classifier

CHANGE, AFTER = 5000, 2000
POISONED = 100
SEEDS = 500
RARE_SHARE, RARE_ROWS = 0.01, 10_000


def run(corpora: list[Corpus]) -> None:
    long = [corpus for corpus in corpora if len(corpus) >= CHANGE + AFTER]
    drift = {"file": "", "streamclf": ".1f", "fresh model": ".1f", "difference": "+.1f", "noticed after rows": "d"}
    print_table(
        f"Every label takes the next one's meaning at row {CHANGE:,}. Accuracy over the following {AFTER:,} rows, "
        "beside a model started at that row.",
        drift,
        (_drift(corpus, corpus.classes) for corpus in long),
        MEAN,
    )
    print_table(
        "The same, when only the two most frequent labels of many are swapped.",
        drift,
        (_drift(corpus, _by_frequency(corpus)[:2]) for corpus in long if len(corpus.classes) >= 4),
        MEAN,
    )
    print_table(
        "Held-out accuracy after learning the same rows shuffled, and sorted by label.",
        {"file": "", "shuffled": ".1f", "sorted": ".1f", "difference": "+.1f", "drifts": "d"},
        map(_sorted, corpora),
        MEAN,
    )
    print_table(
        f"{POISONED} texts are learnt with wrong labels and forgotten, at once or 1,000 examples later. "
        "The percentage of them predicted as by a model that never saw them.",
        {"file": "", "while poisoned": ".0f", "forgotten at once": ".0f", "forgotten later": ".0f"},
        map(_forgetting, corpora),
        MEAN,
    )
    print_table(
        f"After {SEEDS} samples, the model is sent its own mistakes and nothing else. Held-out accuracy.",
        {"file": "", "before": ".1f", "after": ".1f", "corrections": "d", "drifts": "d"},
        (_corrections(corpus) for corpus in corpora if len(corpus) > 2 * SEEDS),
        MEAN,
    )
    print_table(
        f"One label, thinned to {RARE_SHARE:.0%} of up to {RARE_ROWS:,} rows, against all the rest. Average precision, "
        "predicting each row before learning it. Vowpal Wabbit's is its best of eight settings.",
        {"file": "", "rare rows": "d", "streamclf": ".3f", "Vowpal Wabbit": ".3f", "River": ".3f"},
        map(_rare, corpora),
        MEAN,
    )


def _trained(corpus: Corpus) -> Classifier:
    model = Classifier()
    model.learn_many(corpus.texts, corpus.labels)
    return model


def _by_frequency(corpus: Corpus) -> list[str]:
    return [label for label, _ in Counter(corpus.labels).most_common()]


def _drift(corpus: Corpus, moved: list[str]) -> list[object]:
    after = corpus[CHANGE : CHANGE + AFTER].relabelled(dict(zip(moved, moved[1:] + moved[:1], strict=True)))
    veteran = _trained(corpus[:CHANGE])
    ours, fresh = (after.score(model.rehearse(after.texts, after.labels).labels) for model in (veteran, Classifier()))
    noticed = min((drift.at - CHANGE for drift in veteran.report().drifts if drift.at > CHANGE), default=None)
    return [corpus.name, ours, fresh, ours - fresh, noticed]


def _sorted(corpus: Corpus) -> list[object]:
    train, test = corpus.split()
    rows = random.Random(0).sample(range(len(train)), len(train))
    models = [_trained(train.pick(order)) for order in (rows, sorted(rows, key=train.labels.__getitem__))]
    shuffled, ordered = (test.score(model.predict_many(test.texts).labels) for model in models)
    return [corpus.name, shuffled, ordered, ordered - shuffled, len(models[1].report().drifts)]


def _forgetting(corpus: Corpus) -> list[object]:
    train, test = corpus[:6000].split()
    early, late, victims = train[:-1000], train[-1000:], test[:POISONED]
    chance = random.Random(0)
    wrong = [chance.choice([other for other in corpus.classes if other != label]) for label in victims.labels]
    ids = [f"poison-{row}" for row in range(len(victims))]

    def agreement(model: Classifier, clean: Classifier) -> float:
        ours, theirs = (each.predict_many(victims.texts).labels for each in (model, clean))
        return 100 * float(np.mean([a == b for a, b in zip(ours, theirs, strict=True)]))

    def poison_then_forget(meanwhile: Corpus) -> tuple[float, float]:
        model, clean = _trained(early), _trained(early)
        model.learn_many(victims.texts, wrong, ids=ids)
        for each in (model, clean):
            each.learn_many(meanwhile.texts, meanwhile.labels)
        poisoned = agreement(model, clean)
        for name in ids:
            model.forget(name)
        return poisoned, agreement(model, clean)

    return [corpus.name, *poison_then_forget(late[:0]), poison_then_forget(late)[1]]


def _corrections(corpus: Corpus) -> list[object]:
    train, test = corpus.split()
    model = _trained(train[:SEEDS])
    before = test.score(model.predict_many(test.texts).labels)
    for batch in batches(train[SEEDS:], 10):
        predicted = model.predict_many(batch.texts).labels
        missed = batch.pick(row for row, label in enumerate(batch.labels) if predicted[row] != label)
        model.learn_many(missed.texts, missed.labels, via="correction")
    after = test.score(model.predict_many(test.texts).labels)
    return [corpus.name, before, after, model.learned - SEEDS, len(model.report().drifts)]


def _rare(corpus: Corpus) -> list[object]:
    corpus = corpus[:RARE_ROWS]
    counts = Counter(corpus.labels)
    rare = min(counts, key=lambda label: (counts[label] < RARE_SHARE * len(corpus), counts[label]))
    positives = [row for row, label in enumerate(corpus.labels) if label == rare]
    wanted = max(1, round((len(corpus) - len(positives)) * RARE_SHARE / (1 - RARE_SHARE)))
    dropped = set(random.Random(0).sample(positives, max(0, len(positives) - wanted)))
    stream = corpus.pick(row for row in range(len(corpus)) if row not in dropped)
    stream = stream.relabelled({label: "1" if label == rare else "-1" for label in counts})
    clean = Corpus(stream.name, peers.cleaned(stream).texts, stream.labels)
    truth = [label == "1" for label in stream.labels]

    def precision(scores: list[float]) -> float:
        return float(average_precision_score(truth, scores))

    predictions = Classifier().rehearse(stream.texts, stream.labels)
    ours = predictions.probabilities[:, predictions.classes.index("1")]
    return [
        corpus.name,
        sum(truth),
        precision(ours),
        max(precision(list(peers.wabbit_online(clean, tuning))) for tuning in peers.WABBIT_TUNINGS),
        precision([scores.get("1", 0.0) for scores in peers.river_online(clean, peers.river_bag(1), 0.1)]),
    ]
