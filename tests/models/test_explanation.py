import math

import pytest

from streamclf import KNN, Classifier, NaiveBayes
from streamclf.heads.single import explanation as explaining
from streamclf.heads.single.scorers import SCORERS
from streamclf.heads.single.scorers.scorer import in_order
from streamclf.models.persistence import fill_sums
from tests.examples import saved, stream, trained

TEXTS = ["my card was declined", "refund the card fee", "the app crashes", "my app will not open"]
LABELS = ["billing", "billing", "bug", "bug"]


@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
def test_words_are_shown_as_written_with_the_neighbours(make):
    model = trained(make(), TEXTS, LABELS, ids=list("abcd"))
    text = "é 🦄 ＣＡＲＤ was Declined, app card"
    prediction = model.predict(text, explain=True)
    explanation = prediction.explanation
    assert prediction.label == "billing"
    assert {each.text: each.spans for each in explanation.supporting} == {
        "ＣＡＲＤ": [(4, 8), (27, 31)],
        "was": [(9, 12)],
        "Declined": [(13, 21)],
    }
    assert ([each.text for each in explanation.opposing], explanation.unknown) == (["app"], ["é", "🦄", ","])
    nearest = explanation.neighbours[0]
    assert (nearest.id, nearest.label, nearest.text) == ("a", "billing", TEXTS[0])
    assert 0 < explanation.neighbours[1].similarity < nearest.similarity < 1


def test_chinese_evidence_reads_as_words():
    texts = ["我要退款", "请给我退款吧", "退款没到", "应用闪退", "登录失败", "无法登录"]
    model = trained(Classifier(), texts, ["billing"] * 3 + ["bug"] * 3)
    explanation = model.predict("怎样退款", explain=True).explanation
    assert (explanation.supporting[0].text, explanation.unknown) == ("退款", ["怎样"])


@pytest.mark.parametrize("make", [Classifier, lambda: NaiveBayes(variant="multinomial")])
def test_the_weights_add_up_to_the_log_odds(make):
    """Those of a text that is in scope. Doubt about that then evens the scores out a little."""
    texts, labels = stream(600, labels=2)
    rows = [row for label in set(labels) for row in [at for at in range(500) if labels[at] == label][:200]]
    model = trained(make(), [texts[row] for row in sorted(rows)], [labels[row] for row in sorted(rows)])  # Even priors.
    for prediction in model.predict_many([" ".join(text.split()[:6]) for text in texts[500:520]], explain=True):
        first, second = prediction.scores.values()
        evidence = prediction.explanation.supporting + prediction.explanation.opposing
        lead = math.tanh(sum(each.weight for each in evidence) / 2)
        assert (0.5 if make is Classifier else 1) * lead - 1e-5 < first - second < lead + 1e-5


def test_a_neighbour_shares_a_word_with_the_text():
    model = trained(Classifier(), ["card declined today.", "app crashes often."], ["billing", "bug"])
    neighbours = model.predict("card was stolen.", explain=True).explanation.neighbours
    assert [each.text for each in neighbours] == ["card declined today."]
    assert model.predict("qwz jkx vbn.", explain=True).explanation.neighbours == []


def test_ready_tokens_are_counted_in_tokens():
    model = trained(Classifier(), [["New York", "x"], ["Paris"]], ["us", "fr"])
    explanation = model.predict(["to", "New York", "", "New York"], explain=True).explanation
    assert [(each.text, each.spans) for each in explanation.supporting] == [("New York", [(1, 2), (3, 4)])]


def test_the_scorers_add_up_to_the_log_odds_and_the_words_to_their_scorer():
    texts, labels = stream(600, labels=3)
    model = trained(Classifier(), texts[:500], labels[:500])
    for text in (" ".join(text.split()[:4]) for text in texts[500:520]):
        prediction = model.predict(text, explain=True)
        explanation, engine = prediction.explanation, model._engine
        # These are the answer's probabilities before doubt about its scope evens them out.
        first, second, _ = engine.state.head.tables.vectors.probabilities[engine.names.columns(list(prediction.scores))]
        assert explanation.scorers.keys() == SCORERS.keys()
        words = sum(each.weight for each in explanation.supporting + explanation.opposing)
        assert words == pytest.approx(explanation.scorers["words"], abs=1e-3)
        assert sum(explanation.scorers.values()) == pytest.approx(math.log(first / second), abs=1e-3)


def test_a_score_that_is_no_sum_over_terms_is_kept_out_of_the_words(monkeypatch):
    monkeypatch.setattr(explaining, "_ARE_SUMS", explaining._OWNERS == "prior")
    explanation = trained(Classifier(), TEXTS, LABELS).predict("card declined", explain=True).explanation
    assert (explanation.supporting, explanation.opposing) == ([], []) and explanation.scorers["words"] > 0


def test_two_scorers_cannot_share_a_place():
    with pytest.raises(ValueError, match=f"the next place, {len(SCORERS)}"):
        in_order(SCORERS | {"new": SCORERS["words"]})


def test_a_sum_that_a_file_lacks_is_made_from_its_examples():
    model = trained(Classifier(), *stream(300))
    engine, before = model._engine, saved(model)
    masses = engine.state.labels["mass"].copy()
    engine.state.labels["mass"] = 0
    fill_sums(engine, ["mass"])
    assert engine.state.labels["mass"].tolist() == masses.tolist() and saved(model) == before
