"""Wrote the files in this folder, and `expected.json.gz`, with version 0.2.0 of streamclf first on the path.

The files must stay as that version wrote them. The test uses `probes`, `summary` and `answers`.
"""

import gzip
import json
import random
import tempfile
from contextlib import chdir
from pathlib import Path

import msgspec

from streamclf import KNN, Classifier, NaiveBayes, Tagger
from tests.encoders.folders import lookup_model
from tests.examples import saved

HERE = Path(__file__).parent
TOPICS = {
    "billing": ["card", "invoice", "refund", "charged", "退款", "red"],
    "shipping": ["parcel", "courier", "late", "tracking", "快递", "green"],
    "account": ["password", "login", "locked", "profile", "密码", "blue"],
}
FILLER = ["my", "the", "again", "please", "why", "help", "today", "still"]
SWAPPED = {"billing": "shipping", "shipping": "account", "account": "billing"}
ERASED = "my name is on this ticket, please remove it"


def rows(count, seed):
    """Texts, their labels, and vectors that lie around a point for each label."""
    chance = random.Random(seed)
    labels = chance.choices(list(TOPICS), k=count)
    texts = [" ".join(chance.choices(TOPICS[label], k=2) + chance.choices(FILLER, k=3)) for label in labels]
    vectors = [[round(chance.gauss(4 * (label == name), 1), 2) for name in TOPICS] for label in labels]
    return texts, labels, vectors


def probes(name, count=40, seed=99):
    """The items, the keywords and the labels with which to ask or teach the model of this name."""
    texts, labels, vectors = rows(count, seed)
    if name.endswith("tagger"):
        labels = [[label] for label in labels]
    if name == "booleans":
        labels = [label == "billing" for label in labels]
    return vectors if name == "vectors" else texts, {"vectors": vectors} if name == "both" else {}, labels


def lived(name, model):
    """Gives a model evicted examples, sources, corrections, fields, tokens, a rename, an erasure and a retirement."""
    items, keywords, labels = probes(name, 100, seed=0)
    model.learn_many(items, labels, **keywords)
    if name == "booleans":
        return model
    model.learn(ERASED, "account", id="erased")
    model.learn("an offer for you", "spam")
    model.erase(id="erased")
    model.retire("spam")
    model.rename("billing", "payments")
    items, keywords, labels = probes(name, 800, seed=1)
    model.learn_many(items, labels, ids=range(800), source=["crm", "mail"] * 400, **keywords)
    if name.startswith("drifted"):
        items, _, labels = probes(name, 700, seed=3)
        model.learn_many(items, [[SWAPPED[each[0]]] if model.method == "tags" else SWAPPED[each] for each in labels])
    elif name == "tagger":  # Wrong labels, which it holds.
        model.learn_many(probes(name, 200, seed=2)[0], [["account"]] * 200)
    elif name in ("blend", "both", "encoder"):
        items, keywords, labels = probes(name, 60, seed=2)
        model.learn_many(items, labels[7:] + labels[:7], **keywords)
    model.learn({"subject": "refund", "text": "card charged"}, "billing", id="fields", via="correction")
    model.learn(["parcel", "late"], "shipping", id="tokens")
    model.learn("seven", 7)
    return model


def summary(model):
    report = msgspec.structs.asdict(model.report())
    kept = "learned", "features", "remembered", "dimensions", "evicted", "held", "aliases", "fields", "sources"
    fields = "text", "label", "id", "vector", "source", "held", "handle"
    settings = "method", "capacity", "precision", "thresholds", "min_confidence", "encoder_digest"
    found = {name: report[name] for name in kept} | {name: getattr(model.settings, name) for name in settings}
    found["labels"] = list(report["labels"].items())
    found["drifts"] = [[each.at, each.labels, each.followed, each.undone] for each in model.drifts]
    found["examples"] = [[getattr(example, field) for field in fields] for example in model.examples()]
    return msgspec.json.decode(msgspec.json.encode(found))


def answers(name, model):
    items, keywords, _ = probes(name)
    return [[each.labels or each.label, each.confidence] for each in model.predict_many(items, **keywords)]


def write():
    expected, small = {}, {"capacity": 150}
    models = {
        "blend": Classifier(precision=0.9, thresholds={"account": 0.4}, **small),
        "bayes": NaiveBayes(min_confidence=0.3, **small),
        "knn": KNN(k=7, **small),
        "multinomial": NaiveBayes(variant="multinomial", alpha=0.5, **small),
        "majority": KNN(k=3, weighting="tf", vote="majority", **small),
        "tagger": Tagger(capacity=500),
        "drifted": Classifier(capacity=300),
        "drifted_tagger": Tagger(capacity=300),
        "vectors": Classifier(**small),
        "both": Classifier(**small),
        "encoder": Classifier(encoder=lookup_model(Path("encoder")), **small),
        "booleans": Classifier(**small),
    }
    for name, model in models.items():
        (HERE / f"{name}.sclf.gz").write_bytes(gzip.compress(saved(lived(name, model)), mtime=0))
        expected[name] = {"summary": summary(model), "answers": answers(name, model)}
    (HERE / "expected.json.gz").write_bytes(gzip.compress(json.dumps(expected).encode(), mtime=0))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write()
