"""Made-up tickets. Each label has words of its own, and a ticket mixes those of its labels with common ones."""

import io
import random

from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from streamclf import Tagger

_chance = random.Random(0)
WORDS = ["".join(_chance.choices("bcdfghklmnprstvz", k=7)) for _ in range(30_000)]
COMMON = WORDS[:300]


def words_of(label):
    return WORDS[300 + 8 * int(label[1:]) :][:8]


def tickets(count, seed=0, labels=12, stray=0.15):
    """Texts and their labels. Some have none, and a share of them has a `stray` word of another label."""
    chance, names = random.Random(seed), [f"t{number}" for number in range(labels)]
    texts, tags = [], []
    for _ in range(count):
        own = chance.sample(names, chance.choice([0, 1, 1, 1, 2, 2, 3]))
        words = chance.choices(COMMON, k=5) + [
            w for name in own for w in chance.sample(words_of(name), chance.randint(1, 2))
        ]
        words += [chance.choice(words_of(chance.choice(names)))] * (chance.random() < stray)
        texts.append(" ".join(chance.sample(words, len(words))))
        tags.append(own)
    return texts, tags


def taught(texts, tags, *, ids=None, **settings):
    model = Tagger(**settings)
    model.learn_many(texts, tags, ids=ids)
    return model


def micro_f1(truth, answers):
    columns = MultiLabelBinarizer().fit([*truth, *answers])
    return f1_score(columns.transform(truth), columns.transform(answers), average="micro")


def held_out_f1(model, rename=lambda tags: tags):
    texts, tags = tickets(600, seed=999)
    return micro_f1(list(map(rename, tags)), model.predict_many(texts).labels)


def file_of(model):
    model.write(file := io.BytesIO())
    return file.getvalue()
