"""Edits, holds and switches in any order. A twin that gets other batches, and is often saved and loaded, agrees."""

import io
import random
from contextlib import suppress
from hashlib import sha1

import numpy as np
import pytest

from streamclf import Classifier, InputError, Tagger
from streamclf.models import Model
from tests.examples import ROUNDS, reloaded, saved, stream
from tests.tags.tickets import tickets

TOPICS = 5


class Traffic:
    """Rows on a few topics, whose labels follow `names`."""

    def __init__(self, seed, *, has_tags):
        self.chance, self.has_tags, self.has_vectors = random.Random(seed), has_tags, seed % 4 == 1
        self.names, self.sent = [f"name{topic}" for topic in range(TOPICS)], 0

    def rows(self, count):
        seed = self.chance.randrange(1 << 30)
        if self.has_tags:
            texts, tags = tickets(count, seed, TOPICS)
            return [(text, [int(tag[1:]) for tag in own]) for text, own in zip(texts, tags, strict=True)]
        return [(text, [int(label[5:])]) for text, label in zip(*stream(count, TOPICS, seed, 0.5), strict=True)]

    def batch(self, kind, count):
        rows, names = self.rows(count), self.names
        if kind == "swap":
            names[0], names[1] = names[1], names[0]
        elif kind == "rotate":
            names.append(names.pop(0))
        elif kind == "join":
            names[self.chance.randrange(TOPICS)] = self.chance.choice([*names, f"name at {self.sent}"])
        elif kind == "waves":
            rows = [row for at in range(0, count, 40) for row in sorted(rows[at : at + 40], key=lambda row: row[1])]
        elif kind == "sorted":
            rows.sort(key=lambda row: row[1])
        texts, topics = zip(*rows, strict=True)
        labels = [[names[topic] for topic in own] for own in topics]
        if kind == "noise":
            self.chance.shuffle(labels)
        elif kind == "junk":
            labels = [[f"junk at {self.sent}"]] * count
        elif kind == "first only":
            labels = [own[:1] for own in labels]
        columns = {"texts": texts, "labels": labels if self.has_tags else [own[0] for own in labels]}
        self.sent += count
        return columns | {"ids": range(self.sent - count, self.sent), "vectors": self.vectors(topics)}

    def vectors(self, topics):
        noise = np.random.default_rng(self.sent).normal(0, 0.3, (len(topics), TOPICS))
        return (
            noise + [np.bincount(own, minlength=TOPICS) for own in topics] if self.has_vectors else [None] * len(topics)
        )


def learn(model, twin, traffic, kind, count):
    for topic, name in enumerate(traffic.names):
        if model._engine.names.resolve(name) is None:  # It is retired.
            traffic.names[topic] = f"{name} at {traffic.sent}"
    batch, chance = traffic.batch(kind, count), traffic.chance
    common = {"source": f"from {traffic.sent}", "via": chance.choice(["sample"] * 5 + ["correction"])}
    answers, cuts = model.rehearse(**batch, **common), sorted({0, count, *chance.choices(range(count), k=4)})
    theirs = []
    for part in map(slice, cuts, cuts[1:]):
        theirs += twin.rehearse(**{name: column[part] for name, column in batch.items()}, **common).labels
        twin = reloaded(twin)
    assert answers.labels == theirs
    return twin


def edit(model, traffic):
    """The name of a call, and its arguments."""
    chance, labels = traffic.chance, list(model.report().labels) or ["none"]
    label, other, some_id = chance.choice(labels), chance.choice(labels), traffic.sent - chance.randint(1, 200)
    source = chance.choice([*model.report().sources, "nobody"])
    return chance.choice(
        [
            ("rename", {"old": label, "new": other}),
            ("rename", {"old": label, "new": f"renamed at {traffic.sent}"}),
            ("retire", {"label": label}),
            ("forget", {"id": some_id}),
            ("relabel", {"id": some_id, "label": label}),
            ("forget_source", {"source": source}),
            ("erase", {"source": source}),
            ("undo_drift", {}),
            ("undo_drift", {}),
            ("teach_held", {}),
            ("rebuilt", {"capacity": chance.choice([30, 700, 5000])}),
            ("reconfigure", {"settings": model.settings.changed(capacity=chance.choice([1, 30, 700, 5000]))}),
            ("without examples", {}),
        ]
    )


def edited(model, call, arguments):
    if call == "without examples":
        model.write(file := io.BytesIO(), examples=False)
        return Model.load(io.BytesIO(file.getvalue()))
    with suppress(InputError):
        result = getattr(model, call)(**arguments)
        return result if call == "rebuilt" else model
    return model


def check(model, traffic):
    report, examples = model.report(), list(model.examples())
    assert report.held == sum(example.held for example in examples) == sum(hold.examples for hold in report.holds)
    assert all(hold.examples == len(list(model.examples(hold=hold.number))) for hold in report.holds)
    texts, topics = zip(*traffic.rows(5), strict=True)
    answers = model.predict_many(texts, vectors=traffic.vectors(topics), explain=True)
    assert np.isfinite(answers.probabilities).all()
    model.suspects(3)


@pytest.mark.parametrize("make", [Classifier, Tagger])
@pytest.mark.parametrize("seed", range(2 * ROUNDS))
def test_any_order_of_calls_gives_a_sound_model(make, seed):
    traffic = Traffic(seed, has_tags=make is Tagger)
    chance, capacity = traffic.chance, traffic.chance.choice([40, 700, 5000, 5000])
    model = make(capacity=capacity)
    twin = learn(model, make(capacity=capacity), traffic, "usual", 700)
    for _ in range(14):
        if chance.random() < 0.55:
            kind = chance.choice(["usual", "swap", "rotate", "join", "waves", "sorted", "noise", "junk", "first only"])
            count = chance.choice([150, 650, 650])
            print(kind, count)
            twin = learn(model, twin, traffic, kind, count)
        else:
            print(step := edit(model, traffic))
            model, twin = edited(model, *step), edited(twin, *step)
        twin = reloaded(twin)
        assert sha1(saved(model)).digest() == sha1(saved(twin)).digest()
        check(model, traffic)
