import time

import pytest

from streamclf import InputError
from streamclf.messages.settings import SETTABLE, changed_settings, spelt
from streamclf.settings import Settings

START = Settings(thresholds={"Spam": 0.9, "v1.2": 0.5}, allowed_labels=("a, b", "c"), precision=0.9)


@pytest.mark.parametrize(
    ("changes", "name", "value"),
    [
        ({"thresholds.spam": "0.95"}, "thresholds", {"v1.2": 0.5, "spam": 0.95}),
        ({"thresholds.v1.2": "", "thresholds.x": 1}, "thresholds", {"Spam": 0.9, "x": 1.0}),
        ({"thresholds": "a=0.1, b=c=0.2"}, "thresholds", {"a": 0.1, "b=c": 0.2}),
        ({"thresholds": {7: 0.5}}, "thresholds", {"7": 0.5}),
        ({"allowed_labels": "x, y"}, "allowed_labels", ("x", "y")),
        ({"allowed_labels": [1, "y"]}, "allowed_labels", ("1", "y")),
        ({"precision": None}, "precision", 0),
    ],
)
def test_each_spelling_of_a_change(changes, name, value):
    assert getattr(changed_settings(START, changes), name) == value


def test_what_is_shown_can_be_given_back():
    assert changed_settings(Settings(), {name: spelt(getattr(START, name)) for name in SETTABLE}) == START


@pytest.mark.parametrize(
    "changes",
    [
        {"precision": "95"},
        {"thresholds": "0.9"},
        {"thresholds.a": "high"},
        {"capacity.a": 1},
        {"algorithm": 9},
        {"allowed_labels": "[a"},
    ],
)
def test_a_bad_change_names_its_setting(changes):
    with pytest.raises(InputError, match=next(iter(changes)).partition(".")[0]):
        changed_settings(START, changes)


def test_the_cost_of_many_thresholds_grows_no_faster_than_their_number():
    def seconds(count):
        started = time.thread_time()
        assert len(changed_settings(START, {f"thresholds.{n}": 0.5 for n in range(count)}).thresholds) == count + 2
        return time.thread_time() - started

    assert min(seconds(5000) for _ in range(7)) < 30 * min(seconds(500) for _ in range(7))


@pytest.mark.parametrize("value", ["90", "90%", "-1"])
@pytest.mark.parametrize("key", ["recall.x", "thresholds.x", "precision", "audit", "min_confidence"])
def test_a_share_that_is_given_in_percent_is_explained(key, value):
    with pytest.raises(InputError, match=rf"{key.removesuffix('.x')} takes a share .* such as 0\.9"):
        changed_settings(START, {key: value})
