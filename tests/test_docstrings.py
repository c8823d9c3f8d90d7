import doctest
from importlib import import_module

import pytest


@pytest.mark.parametrize(
    "name",
    [
        "cascade",
        "models.classifiers",
        "models.tagger",
        "core.confidence.automation",
        "common.batching",
        "common.suggestions",
    ],
)
def test_the_examples_in_docstrings_run(name):
    failed, tried = doctest.testmod(import_module(f"streamclf.{name}"))
    assert (failed, tried > 0) == (0, True)
