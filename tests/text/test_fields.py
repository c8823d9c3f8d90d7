import random
from decimal import Decimal

import numpy as np
import pytest

from streamclf import KNN, Classifier, InputError, NaiveBayes
from streamclf.core.text.items import MAX_FIELDS, encode_item
from tests.examples import accuracy, reloaded, saved, stream, trained

MAKERS = [Classifier, NaiveBayes, KNN, lambda: NaiveBayes(variant="multinomial")]


@pytest.mark.parametrize("make", MAKERS)
def test_a_value_means_something_by_its_field(make):
    items = [{"from": "paris", "to": "rome"}, {"from": "rome", "to": "paris"}]
    model = trained(make(), items, ["out", "home"])
    assert model.predict_many([{"to": "rome"}, {"from": "rome", "to": None}]).labels == ["out", "home"]


def test_the_field_named_text_is_a_plain_text():
    model = trained(Classifier(), *stream(200))
    for text in stream(10, seed=1)[0]:
        assert model.predict({"text": text}) == model.predict(text)


def test_words_carry_over_between_fields_and_plain_texts():
    model = trained(Classifier(), ["refund please", {"subject": "app crashes"}], ["billing", "bug"])
    assert model.predict_many([{"body": "a refund"}, "it crashes"]).labels == ["billing", "bug"]


def test_the_order_of_fields_and_the_missing_ones_change_nothing():
    one = {"tier": "gold", "amount": 5, "text": "late"}
    other = {"text": "late", "note": None, "amount": np.int64(5), "score": float("nan"), "blank": " ", "tier": "gold"}
    assert encode_item(one) == encode_item(other)


def test_values_come_back_with_their_types():
    item = {"text": "late", "amount": 12.5, "count": 3, "zip": "01234", "code": "42", "vip": True, "名前": "é"}
    (example,) = reloaded(trained(Classifier(), [item], ["a"])).examples()
    assert {name: (value, type(value)) for name, value in example.text.items()} == {
        name: (value, type(value)) for name, value in item.items()
    }


@pytest.mark.parametrize("written", [float, Decimal, "{:.2f}".format])
def test_near_numbers_are_alike_however_they_are_written(written):
    chance = random.Random(0)
    amounts = [chance.choice([-1, 1, 1]) * 10 ** chance.uniform(0, 4) for _ in range(900)]
    labels = ["refund" if amount < 0 else "large" if amount > 300 else "small" for amount in amounts]
    model = trained(Classifier(), [{"amount": amount} for amount in amounts[:600]], labels[:600])
    assert accuracy(model.predict_many([{"amount": written(amount)} for amount in amounts[600:]]), labels[600:]) > 0.95


def test_booleans_and_the_presence_of_a_field_are_learnt():
    items = [{"text": f"help {row}", **[{"vip": True}, {"vip": False}, {}][row % 3]} for row in range(60)]
    model = trained(Classifier(), items, ["first", "second", "guest"] * 20)
    asked = [{"text": "help", "vip": np.True_}, {"text": "help", "vip": "false"}, {"text": "help"}]
    assert model.predict_many(asked).labels == ["first", "second", "guest"]


def test_a_field_of_noise_is_distrusted():
    (texts, labels), noise = stream(4000, signal=0.15), [stream(4000, seed=seed)[0] for seed in (1, 2, 3)]
    items = [{"subject": text, "footer": " ".join(rest)} for text, *rest in zip(texts, *noise, strict=True)]

    def held_out(each):
        return accuracy(trained(Classifier(), each[:3000], labels[:3000]).predict_many(each[3000:]), labels[3000:])

    assert held_out(items) > held_out(texts) - 0.02
    assert held_out(items) > held_out([" ".join(item.values()) for item in items]) + 0.1


def test_a_restored_model_learns_on_with_the_same_trust():
    texts, labels = stream(600)
    items = [{"subject": text, f"extra{row}": row} for row, text in enumerate(texts)]  # More names than have a trust.
    model = trained(Classifier(), items[:300], labels[:300])
    copy = trained(reloaded(model), items[300:], labels[300:])
    assert saved(trained(model, items[300:], labels[300:])) == saved(copy)


def test_explanations_name_the_field():
    items = [
        {"subject": "réfund now", "amount": 900, "tier": "gold"},
        {"subject": "crash", "amount": 1, "tier": "free"},
    ]
    model = trained(Classifier(), items, ["billing", "bug"])
    explanation = model.predict({"subject": "é réfund", "amount": 910.5, "tier": "free"}, explain=True).explanation
    assert {(each.field, each.text, *each.spans) for each in explanation.supporting} == {
        ("subject", "réfund", (2, 8)),
        ("amount", "910.5", (0, 5)),
    }
    assert [(each.field, each.text) for each in explanation.opposing] == [("tier", "free")]
    assert explanation.neighbours[0].text == "amount: 900\nsubject: réfund now\ntier: gold"


@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"tags": ["a"]}, "'tags' holds a list"),
        ({"amount": float("inf")}, "'amount' holds a number that is infinite"),
        ({"amount": 10**400}, "too large"),
        ({3: "x"}, "name is a string"),
        ({"": "x"}, "name is a string"),
        (dict.fromkeys(map(str, range(MAX_FIELDS + 1)), 1), "over the limit"),
        ({"a": "x" * 600_000, "b": "x" * 600_000}, "over the limit"),
        ({"a": None}, "nothing to learn"),
    ],
)
def test_bad_fields_are_refused_by_name(item, message):
    with pytest.raises(InputError, match=message):
        Classifier().learn(item, "a")
