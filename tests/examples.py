"""Made-up streams for the model tests. Each label has words of its own, and all share the rest."""

import io
import os
import random
from functools import cache

from streamclf.models import Model

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))  # `make fuzz` multiplies the seeds by this.


def stream(rows, labels=4, seed=0, signal=0.3, weights=None, leak=0.0):
    """Texts of 6 to 14 words, of which about `signal` belong to the label or, by `leak`, to any label."""
    chance = random.Random(seed)
    columns = chance.choices(range(labels), weights, k=rows)

    def owner(column):
        return chance.randrange(labels) if leak and chance.random() < leak else column

    texts = [
        " ".join(
            word(1000 * (owner(column) + 1) + int(40 * chance.random() ** 2))
            if chance.random() < signal
            else word(int(900 * chance.random() ** 3))
            for _ in range(chance.randint(6, 14))
        )
        for column in columns
    ]
    return texts, [f"label{column}" for column in columns]


@cache
def word(number):
    return "".join(random.Random(number).choices("abcdefghijklmnopqrstuvwxyz", k=3 + number % 6))


def accuracy(predictions, labels):
    return sum(ours == theirs for ours, theirs in zip(predictions.labels, labels, strict=True)) / len(labels)


def trained(model, texts, labels, **keywords):
    model.learn_many(texts, labels, **keywords)
    return model


def saved(model):
    file = io.BytesIO()
    model.write(file)
    return file.getvalue()


def reloaded(model):
    return Model.load(io.BytesIO(saved(model)))
