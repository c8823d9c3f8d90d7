"""What a header or a footer costs the classifier and, on the files of FOLDER/tags, the tagger."""

from collections.abc import Callable, Sequence
from pathlib import Path
from random import Random
from typing import Any

from benchmarks.corpus import Corpus
from benchmarks.tables import MEAN, print_table
from benchmarks.tags import Tagged, micro_f1
from benchmarks.wrappings import WORDS, passage, wrappings
from streamclf import Classifier, Tagger
from streamclf.evaluation.scores import accuracy

_ROWS = 10_000
_CASES = ("header", "footer", "varying header", "one of five", "header from halfway", "greeting")
_GREETING = (
    "Hello there, I hope that you and your colleagues are all keeping well this week.",
    "I am sorry to bother you, and I know how busy you must be at this time of year.",
    "A friend of mine said that you were the right people to write to.",
    "I would be ever so grateful if somebody could find a moment to look at this.",
    "Please forgive the long message, as I am not very good at these things.",
    "Good morning to the whole team, and many thanks for all your hard work.",
)


def run(corpora: list[Corpus], folder: Path) -> None:
    columns = {"file": "", "clean": ".1f"} | dict.fromkeys(_CASES, ".1f")
    print_table(
        f"Points of online accuracy lost to {WORDS} words of boilerplate, over up to {_ROWS:,} rows. "
        "The greeting is two English sentences, on the held-out rows alone.",
        columns,
        ([each.name, *_losses(Classifier, each.texts, each.labels, _accuracy)] for each in corpora),
        MEAN,
    )
    tagged = map(Tagged.read, sorted((folder / "tags").glob("*.jsonl")))
    print_table(
        "The same in points of the tagger's micro F1.",
        columns,
        ([each.name, *_losses(Tagger, each.texts, each.tags, micro_f1)] for each in tagged),
        MEAN,
    )


def _accuracy(answers: list[Any], labels: list[Any]) -> float:
    return 100 * accuracy(labels, answers)


def _losses(make: Callable[[], Any], texts: list[str], labels: list[Any], score: Callable[..., float]) -> list[float]:
    texts, labels, chance = texts[:_ROWS], labels[:_ROWS], Random(0)

    def online(changed: Sequence[str]) -> float:
        return score(make().rehearse(changed, labels).labels, labels)

    half, cut, header = len(texts) // 2, len(texts) * 4 // 5, passage(texts, chance)
    streams = [[wrap(text, chance) for text in texts] for wrap in wrappings(texts).values()]
    streams.append(texts[:half] + [f"{header}\n{text}" for text in texts[half:]])
    model, greeted = make(), [" ".join([*chance.sample(_GREETING, 2), text]) for text in texts[cut:]]
    model.learn_many(texts[:cut], labels[:cut])
    plain, polite = (score(model.predict_many(each).labels, labels[cut:]) for each in (texts[cut:], greeted))
    clean = online(texts)
    return [clean, *(clean - online(stream) for stream in streams), plain - polite]
