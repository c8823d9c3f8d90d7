"""What mishaps in a stream of labels cost the default model, and whether it still follows real change."""

import copy
import random
from collections.abc import Callable, Iterator
from statistics import fmean

from benchmarks.corpus import Corpus
from benchmarks.tables import print_table
from streamclf.evaluation.scores import calibration_error
from streamclf.models import Classifier

SEEDS = 3
TRAINED, TESTED = 4000, 1000
_OUT_OF_OFFICE = "Out of office: I am travelling until the {} and will reply when I am back. Ticket {}."
_NOTICES = [
    "Your parcel {} has left our depot and should be with you within {} working days.",
    "This mailbox is no longer read. Message {} was deleted after {} days, please do not write again.",
    "Thank you for your enquiry number {}. One of our team will get back to you in {} hours.",
]

Figures = dict[str, float]


def run(corpora: list[Corpus], seeds: int = SEEDS) -> None:
    _table(f"Points of held-out accuracy that a burst costs after {TRAINED:,} rows.", bursts, corpora, seeds)
    _table("Points behind a model that never met the bad labels.", clean_ups, corpora, seeds)
    _table("Points behind a model restarted at a change, over rows 500 to 2,000 after it.", changes, corpora, seeds)
    _table("Corrections, new labels and reported figures.", corrections, corpora, seeds)
    _table("500 of 10,000 labels are made wrong. Percent of 400 suspects that are others.", suspects, corpora, seeds)


def _table(caption: str, measure: Callable[[Corpus, int], Figures], corpora: list[Corpus], seeds: int) -> None:
    found: dict[str, list[tuple[float, str]]] = {}
    for corpus in corpora:
        for seed in range(seeds):
            for case, figure in measure(corpus, seed).items():
                found.setdefault(case, []).append((figure, corpus.name))
    rows = ([case, fmean(figure for figure, _ in runs), *max(runs)] for case, runs in found.items())
    print_table(f"{caption} Lower is better.", {"case": "", "mean": ".1f", "worst": ".1f", "on": ""}, rows)


def _shuffled(corpus: Corpus, seed: int) -> tuple[Corpus, random.Random]:
    chance = random.Random(seed)
    rows = [row for row, text in enumerate(corpus.texts) if text.strip()]
    return corpus.pick(chance.sample(rows, len(rows))), chance


def _taught(rows: Corpus, model: Classifier | None = None, **options: object) -> Classifier:
    model = model or Classifier()
    model.learn_many(rows.texts, rows.labels, **options)
    return model


def _accuracy(model: Classifier, test: Corpus) -> float:
    return test.score(model.predict_many(test.texts).labels)


def _commonest(corpus: Corpus) -> list[str]:
    return sorted(corpus.classes, key=lambda label: -corpus.labels.count(label))


def _mistakes(model: Classifier, rows: Corpus) -> Corpus:
    answers = model.predict_many(rows.texts).labels
    return rows.pick(row for row, label in enumerate(rows.labels) if answers[row] != label)


def _bad_labels(spare: Corpus, base: Classifier, chance: random.Random) -> Iterator[tuple[str, list[str], list[str]]]:
    names, texts, labels = _commonest(spare), spare.texts, spare.labels

    def anything(count: int) -> list[str]:
        return chance.choices(names, k=count)

    for count in (5, 50, 300):
        wrong = [chance.choice([name for name in names if name != label]) for label in labels[:count]]
        yield f"{count} wrong in a row", texts[:count], wrong
    missed = _mistakes(base, spare)[:300]
    yield "its own mistakes, rightly labelled", missed.texts, missed.labels
    replies = [_OUT_OF_OFFICE.format(number % 28, number) for number in range(2500)]
    yield "2,500 auto-replies, any label", replies, anything(2500)
    yield "2,500 auto-replies, one label", replies, [names[-1]] * 2500
    notices = [_NOTICES[number % 3].format(number, number % 9) for number in range(2400)]
    yield "2,400 notices of three kinds", notices, anything(3) * 800
    yield "one example 20,000 times", texts[:1] * 20_000, labels[:1] * 20_000
    yield "one text 2,000 times, any label", texts[:1] * 2000, anything(2000)
    count = min(1000, len(spare))
    yield "1,000 rows with the labels shifted by a row", texts[: count - 1], labels[1:count]
    yield "300 rows, all with the commonest label", texts[:300], names[:1] * 300
    yield "300 rows, all with the rarest label", texts[:300], names[-1:] * 300
    yield "300 rows, all with a new label", texts[:300], ["misc"] * 300
    swapped = spare[:300].relabelled({names[0]: names[1], names[1]: names[0]})
    yield "300 rows with two labels swapped", swapped.texts, swapped.labels
    yield "300 rows with their ids for labels", texts[:300], [f"row {row}" for row in range(300)]
    noise = [" ".join(f"{chance.getrandbits(20):x}" for _ in range(12)) for _ in range(2000)]
    yield "2,000 lines of noise, any label", noise, anything(2000)
    yield "five huge texts, any label", [" ".join(texts[at:500:5])[:200_000] for at in range(5)], anything(5)


def bursts(corpus: Corpus, seed: int) -> Figures:
    corpus, chance = _shuffled(corpus, seed)
    size = min(TRAINED, len(corpus) // 2)
    base, test, costs = _taught(corpus[:size]), corpus[-TESTED:], Figures()
    before = _accuracy(base, test)
    for case, texts, labels in _bad_labels(corpus[size:-TESTED][:3000], base, chance):
        models = (
            _taught(Corpus(case, texts, labels), copy.deepcopy(base), via=via) for via in ("sample", "correction")
        )
        costs[case] = before - min(_accuracy(model, test) for model in models)
    return costs


def clean_ups(corpus: Corpus, seed: int) -> Figures:
    corpus, chance = _shuffled(corpus, seed)
    rows, test, names = corpus[:-TESTED][:12_000], corpus[-TESTED:], corpus.classes
    rows = rows[: int(8e6 / corpus.mean_length)]  # So that the memory holds them all.
    careless = [row for row in range(len(rows)) if chance.random() < 0.2]
    noisy = Corpus(rows.name, rows.texts, list(rows.labels))
    for row in careless:
        noisy.labels[row] = chance.choice(names)
    forgetting = _taught(noisy, ids=range(len(rows)))
    correcting = _taught(rows.pick(careless), copy.deepcopy(forgetting), ids=careless)
    for row in careless:
        forgetting.forget(row)
    kept = rows.pick(sorted(set(range(len(rows))) - set(careless)))
    return {
        "a careless fifth, forgotten": _accuracy(_taught(kept), test) - _accuracy(forgetting, test),
        "a careless fifth, corrected": _accuracy(_taught(rows), test) - _accuracy(correcting, test),
    }


def changes(corpus: Corpus, seed: int) -> Figures:
    corpus, _ = _shuffled(corpus, seed)
    size = min(5000, len(corpus) // 2)
    base, names, lags = _taught(corpus[:size]), _commonest(corpus), Figures()
    cases = {
        "all labels rotate": dict(zip(names, names[1:] + names[:1], strict=True)),
        "two labels swap": {names[0]: names[1], names[1]: names[0]},
        "one label joins another": {names[1]: names[0]} if len(names) > 2 else {},
        "all labels get new names": {name: f"new {name}" for name in names},
    }
    for case, meanings in cases.items():
        after = corpus[size : size + 2000].relabelled(meanings)
        ours, fresh = (
            model.rehearse(after.texts, after.labels).labels for model in (copy.deepcopy(base), Classifier())
        )
        lags[case] = after[500:].score(fresh[500:]) - after[500:].score(ours[500:])
        lags[f"{case}, rows 500 to 700"] = after[500:700].score(fresh[500:700]) - after[500:700].score(ours[500:700])
    return lags


def corrections(corpus: Corpus, seed: int) -> Figures:
    corpus, chance = _shuffled(corpus, seed)
    rows, test, figures = corpus[:-TESTED][:10_000], corpus[-TESTED:], Figures()
    for start in (500, len(rows) // 2):
        model = _taught(rows[:start])
        before = _accuracy(model, test)
        for at in range(start, len(rows), 10):
            _taught(_mistakes(model, rows[at : at + 10]), model, via="correction")
        figures[f"points lost by corrections alone, after {'500' if start == 500 else 'half the'} rows"] = (
            before - _accuracy(model, test)
        )

    model = _taught(rows[:500])
    answers = model.rehearse(rows.texts[500:], rows.labels[500:])
    right = [ours == label for ours, label in zip(answers.labels, rows.labels[500:], strict=True)][-2000:]
    figures["points between the reported and the true accuracy"] = 100 * abs(model.report().accuracy - fmean(right))
    figures["calibration error, in points"] = 100 * calibration_error(answers.confidences[-2000:], right)

    taken = []
    for row in chance.sample(range(TESTED), 5):
        model.learn(test.texts[row], "mistyped", id="typo")
        others = [text for text in test.texts if text != test.texts[row]]
        taken.append(model.predict_many(others).labels.count("mistyped"))
        model.forget("typo")
    figures["answers of 1,000 that a label with one example takes"] = max(taken)
    return figures


def suspects(corpus: Corpus, seed: int) -> Figures:
    corpus, chance = _shuffled(corpus, seed)
    rows, names = corpus[:10_000], corpus.classes
    if len(rows) < 10_000 or rows.mean_length > 500:
        return {}
    planted = set(chance.sample(range(len(rows)), 500))
    for row in planted:
        rows.labels[row] = chance.choice([name for name in names if name != rows.labels[row]])
    found = _taught(rows, ids=range(len(rows))).suspects(400)
    return {corpus.name: 100 * fmean(int(suspect.id) not in planted for suspect in found)}
