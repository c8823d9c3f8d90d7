"""Labels that are renamed, merged or retired, and control over each example."""

import random
import time

import pytest

from streamclf import KNN, NONE, Classifier, InputError, NaiveBayes, Tagger
from tests.examples import accuracy, reloaded, saved, stream, trained

each_method = pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])


def refusal(call, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        call(*arguments, **keywords)
    return caught.value


@each_method
def test_a_renamed_label_answers_by_its_new_name_and_takes_the_old_one(make):
    texts, labels = stream(300)
    model = trained(make(), texts, labels)
    before = model.predict_many(texts).labels
    model.rename("LABEL0", "billing")
    model.rename("billing", "Payments")
    assert model.predict_many(texts).labels == [label.replace("label0", "Payments") for label in before]
    model = trained(reloaded(model), ["one more", "and another"], ["label0", "billing"])
    assert model.report().labels["Payments"] == labels.count("label0") + 2
    assert model.report().aliases == {"label0": "Payments", "billing": "Payments"}
    model.rename("payments", "label0")
    assert (set(model.report().labels), model.report().aliases.keys()) == (set(labels), {"billing", "payments"})


def test_two_labels_can_swap_names():
    model = trained(Classifier(), ["match goal", "goal again", "election vote"], ["A", "A", "B"])
    for old, new in ("A", "spare"), ("B", "A"), ("spare", "B"):
        model.rename(old, new)
    assert (model.report().labels, model.report().aliases) == ({"B": 2, "A": 1}, {"spare": "B"})


@each_method
def test_merging_reaches_what_evicted_examples_taught(make):
    texts, labels = stream(2500, signal=0.5)
    merged = [label.replace("1", "0") for label in labels]
    model = trained(make(capacity=400), texts[:2000], labels[:2000])
    total = sum(model.report().labels.values())
    model.rename("label1", "label0")
    model = reloaded(model)
    assert (sorted(model.report().labels), sum(model.report().labels.values())) == (sorted(set(merged)), total)
    assert {example.label for example in model.examples()} == set(merged)
    assert accuracy(model.predict_many(texts[2000:]), merged[2000:]) > 0.9


@each_method
def test_a_retired_label_takes_no_answer_and_is_refused_until_it_is_brought_back(make):
    texts, labels = stream(2500, signal=0.5)
    model = trained(make(capacity=100), texts[:2000], labels[:2000])
    model.retire("label2")
    model = reloaded(model)
    assert "label2" not in {*model.predict_many(texts).classes, *model.report().labels}
    assert refusal(model.learn, "a text", "Label2").code == "retired_label"
    assert refusal(model.retire, "label2").code == refusal(model.rename, "nothing", "x").code == "unknown_label"
    model.rename("label2", "label2")
    model.learn("a text", "label2")
    assert model.report().labels["label2"] == 1


def test_a_label_that_is_not_allowed_is_refused_with_the_nearest_one():
    model = Classifier(allowed_labels={"billing", "shipping", 7})
    model.learn_many(["a", "b", "c"], ["Billing", 7, NONE])
    assert "'shipping'" in str(refusal(model.learn, "late parcel", "shiping"))
    model.learn("my card", "billing")
    model.allowed_labels = ["shipping"]
    assert refusal(model.learn, "my card", "billing").code == "bad_label"


def test_allowed_labels_follow_renames():
    model = Classifier(allowed_labels=["billing", "shipping"])
    model.learn_many(["my card", "my parcel"], ["billing", "shipping"])
    model.rename("billing", "payments")
    model.learn("a refund", "payments")
    assert "nearest is 'payments'" in str(refusal(model.learn, "a refund", "paymnets"))


def test_a_misspelt_label_costs_little_however_many_are_allowed():
    def seconds(count):
        model = Classifier(allowed_labels=[f"department of topic {number}" for number in range(count)])
        labels = [f"departement of topic {number}" for number in range(300)]
        model.learn_each(["a text"], labels[:1])
        started = time.thread_time()
        assert {error.code for error in model.learn_each(["a text"] * 300, labels)} == {"bad_label"}
        return time.thread_time() - started

    assert seconds(924) < 10 * seconds(2)


def test_a_careless_source_stands_out_and_can_be_forgotten():
    texts, labels = stream(2000, signal=0.6)
    chance = random.Random(0)
    sources = chance.choices(["ana", "bo", None], [5, 1, 1], k=2000)
    given = [chance.choice(labels) if source == "bo" else label for label, source in zip(labels, sources, strict=True)]
    model = reloaded(trained(Classifier(), texts, given, source=sources))
    ana, bo = model.report().sources.values()
    assert (ana.examples, bo.examples) == (sources.count("ana"), sources.count("bo"))
    assert ana.contradicted / ana.judged < 0.05 < 0.5 < bo.contradicted / bo.judged
    assert (model.forget_source("bo"), model.forget_source("bo"), model.forget_source("")) == (bo.examples, 0, 0)
    assert list(model.report().sources) == ["ana"]


@each_method
def test_suspects_are_the_wrong_labels_and_asking_changes_nothing(make):
    texts, labels = stream(2000, signal=0.5)
    planted = set(random.Random(0).sample(range(2000), 100))
    given = [f"label{(int(label[-1]) + (row in planted)) % 4}" for row, label in enumerate(labels)]
    model = trained(make(), texts, given, ids=range(2000))
    before, suspects = saved(model), model.suspects(80)
    assert sum(int(each.id) in planted and each.suggested == labels[int(each.id)] for each in suspects) >= 72
    assert saved(model) == before


def test_examples_are_found_and_edited_with_or_without_an_id():
    model = Classifier()
    texts = ["Card declined", "card lost", {"subject": "App", "body": "it crashes"}]
    model.learn_many(texts, ["billing", "billing", "bug"], ids=["t1", None, None], source=["ana", "bo", "ana"])
    assert [each.text for each in model.examples(label="BILLING", source="ana", words="declined CARD")] == texts[:1]
    assert list(model.examples(label="nothing")) == list(model.examples(id="t2")) == []
    [lost], [crash] = model.examples(words="lost"), model.examples(words="crashes")
    assert refusal(model.relabel, lost.handle, " ").code == "bad_label"
    model.relabel(lost.handle, "theft")
    model.relabel("t1", "theft", source="cy")
    model.forget(crash.handle)
    assert [(each.text, each.label, each.id, each.source) for each in model.examples()] == [
        ("card lost", "theft", None, "bo"),
        ("Card declined", "theft", "t1", "cy"),
    ]
    assert refusal(model.relabel, "t2", "bug").code == "unknown_id"


def test_an_erased_text_is_in_no_file_and_cannot_come_back():
    secret = "my account number is 55501234"
    model = trained(Classifier(), *stream(100))
    model.learn_many([secret] * 3, ["label0"] * 3, ids=["a", "b", None], source="customer")
    assert [each.id for each in model.erase(id="a")] == ["a", "b", None]
    before = saved(model)
    assert (model.erase(items=[secret]), saved(model)) == ([], before)
    assert b"55501234" not in saved(model)
    for later in (reloaded(model), model.rebuilt()):
        assert refusal(later.learn, secret, "label0").code == "erased"


def test_erasing_what_is_not_remembered_says_how_to_reach_it():
    texts, labels = stream(100)
    model = trained(Classifier(capacity=20), texts, labels, ids=range(100))
    for owner in {"id": 0}, {"source": "crm"}:
        error = refusal(model.erase, **owner)
        assert (error.code, "`items`" in str(error)) == (f"unknown_{next(iter(owner))}", True)
    assert model.erase(id=0, items=texts[:1]) == []
    assert refusal(model.learn, texts[0], labels[0]).code == "erased"


@each_method
def test_an_erased_vector_cannot_come_back_and_texts_that_share_one_stay(make):
    model = make()
    model.learn_many([[0.1, 0.2], [0.1, 0.2], [0.7, 0.3]], ["a", "a", "b"], ids=[1, 2, 3])
    model.learn_many(["mine", "yours"], ["a", "b"], ids=[4, 5], vectors=[[1, 0]] * 2)
    assert [each.id for each in model.erase(id=1) + model.erase(id=4)] == ["1", "2", "4"]
    assert [each.id for each in model.erase(items=[[0.7, 0.3]])] == ["3"]
    for later in model, reloaded(model):
        assert {refusal(later.learn, vector, "a").code for vector in ([0.1, 0.2], [0.7, 0.3], [1, 0])} == {"erased"}
        later.learn_many([[0.1, 0.25], "theirs"], ["a", "b"], vectors=[None, [1, 0]])


def test_a_long_field_is_erased_where_it_is_the_whole_text_and_not_where_it_is_shared():
    body, browser = "Wilhelmina Quixley wants a refund on her card", "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"
    model = Classifier()
    model.learn_many(
        [{"body": body, "browser": browser}, body, {"body": "late", "browser": browser}], ["a"] * 3, ids=[1, 2, 3]
    )
    assert [each.id for each in model.erase(id="1")] == ["1", "2"]


@pytest.mark.parametrize("make", [Classifier, Tagger])
def test_a_handle_can_be_told_from_the_item(make):
    model, items = make(), ["my card", ["ready", "tokens"], {"subject": "late", "amount": 3}]
    model.learn_many(items, ["a"] * 3)
    if make is Classifier:
        model.learn_many(["beside", [0.5, 1]], ["a", "b"], vectors=[[0.1, 2], None])
    assert all(each.handle.startswith(model.handle_prefix(each.text, each.vector)) for each in model.examples())


@pytest.mark.parametrize("method", ["blend", "bayes", "tags"])
def test_a_rebuilt_model_goes_on_holding_what_was_held(method):
    texts, labels = stream(5200, labels=2, signal=0.35, leak=0.2)
    model = trained(Classifier(), texts[:4000], labels[:3000] + labels[3001:4001], ids=range(4000))
    held = {each.id for each in model.examples() if each.held}
    rebuilt = model.rebuilt(method=method)
    assert len(held) > 500 and {each.id for each in rebuilt.examples() if each.held} == held
    assert (rebuilt.settings.drift, rebuilt.drifts) == ("follow", [])
    sound = [each for each in model.examples() if not each.held]
    without = trained(type(rebuilt)(), [each.text for each in sound], [each.label for each in sound])
    answers = [[each.label for each in one.predict_many(texts[4200:])] for one in (rebuilt, without)]
    assert sum(ours == theirs for ours, theirs in zip(*answers, strict=True)) > 980
    assert reloaded(rebuilt).teach_held() == len(held)
    assert model.rebuilt(capacity=1000).report().held == 0  # They take no sound example's place.


def test_a_rebuilt_model_has_the_examples_and_the_new_settings():
    texts, labels = stream(1000)
    model = trained(Classifier(), texts, labels, ids=range(1000), source="import")
    before, rebuilt = saved(model), model.rebuilt(method="bayes", min_confidence=0.3)
    expected = trained(NaiveBayes(min_confidence=0.3), texts, labels, ids=range(1000), source="import")
    assert (type(rebuilt), saved(rebuilt), saved(model)) == (NaiveBayes, saved(expected), before)


@pytest.mark.parametrize("make", [Classifier, Tagger])
def test_erasure_reaches_copies_that_differ_in_spacing_case_or_form(make):
    secret = "Zoë has card DE44 5001"
    copies = [f"{secret} ", f"\ufeff{secret}\r\n", secret.replace(" ", "\xa0"), secret.replace(" ", ""), secret.upper()]
    copies += [secret.replace("ë", "e\u0308"), secret.replace(" ", "\n\t\u200b"), secret.split(), {"text": secret}]
    others = ["Zoe has card DE44 5001", "Zoë has card DE44 5002"]
    model = make()
    model.learn(secret, "a", id="x")
    model.learn_many(copies + others, ["a"] * (len(copies) + len(others)))
    assert len(model.erase(id="x")) == len(copies) + 1
    assert [each.text for each in model.examples()] == others
    assert {refusal(model.learn, copy, "a").code for copy in copies} == {"erased"}
