import random

import numpy as np
import pytest

from streamclf import NONE, InputError, Tagger
from tests.tags.tickets import file_of, held_out_f1, taught, tickets, words_of

TEXTS, TAGS = tickets(1500)
NAMES = [f"t{number}" for number in range(12)]


def careless(share):
    chance = random.Random(1)
    wrong = sorted(chance.sample(range(len(TAGS)), int(share * len(TAGS))))
    tags = list(TAGS)
    for at in wrong:
        tags[at] = chance.sample([name for name in NAMES if name not in TAGS[at]], 2)
    return tags, wrong


def scores(model):
    return np.array([[each.scores[name] for name in NAMES] for each in model.predict_many(tickets(100, seed=7)[0])])


def test_a_correction_takes_at_once_and_lasts():
    model = taught(TEXTS, TAGS, ids=range(1500))
    model.relabel(3, ["t5", "new"])
    model.learn(TEXTS[4], [], via="correction")
    model.learn_many(*tickets(300, seed=2))
    assert set(model.predict(TEXTS[3]).labels) == {"t5", "new"} and model.predict(TEXTS[4]).labels == []


def test_forgetting_a_source_leaves_the_model_that_never_met_it():
    (tags, wrong), model = careless(0.1), Tagger()
    model.learn_many(TEXTS, tags, source=["bob" if at in wrong else "ana" for at in range(1500)])
    ana, bob = model.report().sources.values()
    assert bob.contradicted / bob.judged > 5 * ana.contradicted / ana.judged
    assert model.forget_source("bob") == 150
    clean = taught(*zip(*(row for at, row in enumerate(zip(TEXTS, TAGS, strict=True)) if at not in wrong), strict=True))
    assert abs(scores(model) - scores(clean)).max() < 0.05


def test_corrections_mend_a_model_whose_first_examples_are_evicted():
    (tags, wrong), earlier = careless(0.25), tickets(1000, seed=3)
    model, clean = taught(*earlier, capacity=1600), taught(*earlier, capacity=1600)
    model.learn_many(TEXTS, tags, ids=range(1500))
    clean.learn_many(TEXTS, TAGS)
    for at in wrong:
        model.relabel(at, TAGS[at])
    assert model.report().evicted and held_out_f1(model) > held_out_f1(clean) - 0.015


def test_suspects_are_the_planted_mistakes():
    tags, wrong = careless(0.04)
    model = taught(TEXTS, tags, ids=range(1500))
    before, suspects = file_of(model), model.suspects(45)
    assert sum(int(each.id) in wrong for each in suspects) >= 41
    assert sum(set(each.suggested) == set(TAGS[int(each.id)]) for each in suspects) >= 30
    assert file_of(model) == before


def test_merging_reaches_evicted_examples():
    model = taught(TEXTS, TAGS, capacity=50)
    model.rename("t1", "t2")
    model.rename("t2", "both")
    model.learn("an old sender", ["t1", "t2"])
    assert model.predict(" ".join(words_of("t1")[:2])).labels == ["both"]
    assert list(model.examples(label="both"))[-1].label == ["both"]
    assert held_out_f1(model, lambda row: list({"both" if name in ("t1", "t2") else name for name in row})) > 0.88


def test_retiring_keeps_the_other_labels_of_its_examples():
    model = taught(TEXTS, TAGS, capacity=500, ids=range(1500))
    model.retire("t1")
    assert all(each.label == [name for name in TAGS[int(each.id)] if name != "t1"] for each in model.examples())
    assert "t1" not in model.predict(" ".join(words_of("t1"))).scores
    with pytest.raises(InputError, match="retired"):
        model.learn("text", ["t2", "t1"])
    model.learn("a fresh start", ["fresh"])
    assert "fresh" not in model.predict(" ".join(words_of("t1"))).labels


def test_a_label_ends_with_its_last_example():
    model = taught(TEXTS[:200], TAGS[:200])
    model.learn("one of a kind", ["t1", "rare"], id="x")
    model.forget("x")
    assert "rare" not in model.report().labels and model.predict("one of a kind").abstain == "unknown"


def test_an_erased_text_is_gone_for_good():
    model = taught(TEXTS[:200], TAGS[:200])
    model.learn("call Marguerite on 555 0199", ["t1"], id="x")
    assert [each.label for each in model.erase(id="x")] == [["t1"]] and b"Marguerite" not in file_of(model)
    with pytest.raises(InputError, match="erased"):
        model.learn("call Marguerite on 555 0199", ["t1"])


def test_examples_are_found_by_any_of_their_labels_or_by_none():
    model = taught(TEXTS, TAGS)
    assert [each.text for each in model.examples(label="T3")] == [
        t for t, row in zip(TEXTS, TAGS, strict=True) if "t3" in row
    ]
    assert len(list(model.examples(label=NONE))) == TAGS.count([])
    first = next(model.examples())
    model.relabel(first.handle, ["t7", "t8"])
    assert [each.label for each in model.examples(words=first.text)] == [["t7", "t8"]]


def test_a_rebuilt_model_has_the_same_examples():
    model = taught(TEXTS, TAGS, ids=range(1500))
    rebuilt = model.rebuilt(capacity=2000)
    assert list(rebuilt.examples()) == list(model.examples()) and (scores(rebuilt) == scores(model)).all()
