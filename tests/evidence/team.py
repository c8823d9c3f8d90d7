"""A team that serves made-up traffic, and labels some of it."""

import random
from functools import cache

import numpy as np

from streamclf import Classifier
from tests.examples import reloaded, stream, trained

LABELS = 8


def traffic(rows, seed, labels=LABELS, **keywords):
    return stream(rows, labels, seed, **{"signal": 0.3, "leak": 0.25} | keywords)


@cache
def _trained():
    return trained(Classifier(precision=0.95), *traffic(2000, 0))


def routing_model(**settings):
    model = reloaded(_trained())
    model.reconfigure(model.settings.changed(**settings))
    return model


def serve(model, texts, labels, *, audits=True, reviews=True, rest=lambda answer, label: None, batch=50):
    """`rest` gives the keywords with which to learn any other request. Returns the shares answered and right."""
    right = []
    for start in range(0, len(texts), batch):
        part = texts[start : start + batch]
        answers = model.predict_many(part)
        model.observe(part)
        for text, label, answer in zip(part, labels[start:], answers, strict=False):
            right += [] if answer.abstain else [answer.label == label]
            if audits and answer.audit:
                model.learn(text, label, via="audit")
            elif reviews and answer.abstain:
                model.learn(text, label, via="review")
            elif keywords := rest(answer, label):
                model.learn(text, **keywords)
    return len(right) / len(texts), np.mean(right)


def true_accuracy(model):
    texts, labels = traffic(3000, 99)
    return np.mean(
        [next(iter(each.scores)) == label for each, label in zip(model.predict_many(texts), labels, strict=True)]
    )


def holds(interval, truth):
    return interval[0] <= truth <= interval[1]


def unchecked(answer, label):
    return answer.label and {"label": answer.label}


def machine(errors, seed=0):
    chance = random.Random(seed)
    return lambda answer, label: {
        "label": f"label{chance.randrange(LABELS)}" if chance.random() < errors else label,
        "machine": True,
    }
