"""What each part of the self-training is for, on four clouds of points."""

import numpy as np
import pytest
from scipy.special import softmax

from streamclf.core.scorers.self_training import fit_regression

LABELS, AXES, UNLABELLED, PROBES = 4, 32, 400, 400


def unit(vectors):
    return np.float32(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def answers_of(fitted, points):
    points = unit(points.reshape(len(points), -1, AXES) - fitted.centre)
    similarities = np.exp(np.einsum("pva,lva->pl", points, fitted.landmarks) - 1)
    return softmax(similarities @ fitted.coefficients[:-1] + fitted.coefficients[-1], axis=1)


def trial(seed, examples, skill=0, bias=0, names=None, views=(1,), noise=2, shares=None):
    """The model has some `skill`, and a `bias` for one label. `names` says which cloud each label's name points at."""
    chance = np.random.default_rng(seed)
    centres = chance.normal(size=(LABELS, len(views), AXES)) * np.array(views)[:, None]
    truth = np.r_[np.arange(examples) % LABELS, chance.choice(LABELS, UNLABELLED + PROBES, p=shares)]
    points = unit(chance.normal(centres[truth], noise)).reshape(len(truth), -1)
    traffic, one_hot = slice(examples, -PROBES), np.eye(LABELS)
    guesses = softmax(skill * chance.normal(skill * one_hot[truth[traffic]]) + bias * one_hot[0], axis=1)
    vectors = unit(centres[names, 0]) if names else np.zeros((LABELS, AXES), np.float32)
    fitted = fit_regression(points[:examples], truth[:examples], points[traffic], guesses, vectors, np.arange(LABELS))

    assert len(fitted.landmarks) <= examples + UNLABELLED / 4  # Every answer pays for each.
    answers = answers_of(fitted, points[-PROBES:])
    return np.mean(answers.argmax(axis=1) == truth[-PROBES:]), answers.max(axis=1).mean()


def outcome(**case):
    """The accuracy and the confidence."""
    return np.mean([trial(seed, **case) for seed in range(5)], axis=0)


@pytest.mark.parametrize(
    ("case", "least"),
    [
        pytest.param({"examples": 4}, 0.72, id="one example a label spreads, round by round"),
        pytest.param({"examples": 0, "skill": 0.7}, 0.8, id="the model's guesses count"),
        pytest.param({"examples": 0, "skill": 0.7, "bias": 1}, 0.42, id="a favoured label swallows no other"),
        pytest.param({"examples": 32, "skill": 0.7, "shares": [0.85] + [0.05] * 3}, 0.9, id="uneven stays uneven"),
        pytest.param({"examples": 0, "skill": 0.3, "names": [0, 1, 2, 3]}, 0.8, id="names count"),
        pytest.param({"examples": 24, "views": (0, 0, 1)}, 0.56, id="the examples show which view to trust"),
        pytest.param({"examples": 0, "skill": 1.5, "views": (1, 0, 0)}, 0.895, id="the first view counts most"),
    ],
)
def test_accuracy(case, least):
    assert outcome(**case)[0] > least


def test_few_examples_give_neither_certainty_nor_an_even_guess():
    accuracy, confidence = outcome(examples=4)
    assert accuracy - 0.25 < confidence < accuracy


def test_old_copies_of_a_text_that_disagree_do_no_harm_once_new_ones_agree():
    """The noise is estimated from the newest examples, which show none."""
    chance, truth = np.random.default_rng(0), np.arange(1000) % LABELS
    centres = chance.normal(size=(LABELS, AXES))[truth]
    examples, traffic = unit(chance.normal(centres[:600], 1e-4)), unit(chance.normal(centres[600:]))
    given, guesses = truth[:600].copy(), softmax(2 * np.eye(LABELS)[truth[600:]], axis=1)
    given[:400:7] = 0
    fitted = fit_regression(examples, given, traffic, guesses, np.zeros((LABELS, AXES), np.float32), np.arange(LABELS))
    assert np.mean(answers_of(fitted, traffic).argmax(axis=1) == truth[600:]) > 0.95
