"""A label that a person's has outranked counts again once that is taken back."""

import pytest

from streamclf import Classifier

TEXT = "voucher coupon expired"


@pytest.fixture
def model():
    model = Classifier()
    model.learn_many(["card declined", "app crashes", "hello there"], ["billing", "bug", "other"])
    model.learn(TEXT, "billing", id="machine", machine=True)
    model.learn(TEXT, "bug", id="person")
    return model


def test_a_machine_s_label_is_taught_again_when_the_person_s_is_forgotten(model):
    model.forget("person")
    assert model.predict("my voucher expired").label == "billing"


def test_it_stays_untaught_while_another_person_s_label_is_left(model):
    model.learn(TEXT, "bug", id="another")
    model.forget("person")
    assert model.predict("my voucher expired").label == "bug"
    assert model._engine.state.labels["taught"][model._engine.names.column("billing")] == 1
