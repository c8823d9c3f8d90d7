import csv
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamclf import NONE, Cascade, Classifier, InputError, Tagger, TeacherError
from streamclf.core.confidence.deferral import Deferral
from streamclf.llm import ChatTeacher
from tests.examples import accuracy, stream
from tests.service import command
from tests.teacher.chat_server import HANG_UP, OVERLOADED, completion, error


class Recorded:
    def __init__(self, answers):
        self.answers, self.asked = dict(answers), []

    def __call__(self, text):
        self.asked.append(text)
        if isinstance(answer := self.answers[text], Exception):
            raise answer
        return answer


@pytest.fixture(params=["library", "service"])
def model(request):
    if request.param == "library":
        return Classifier()
    request.getfixturevalue("worker")
    return request.getfixturevalue("client")


def configure(model, **settings):
    model.configure(**settings) if hasattr(model, "configure") else model.reconfigure(
        model.settings.changed(**settings)
    )


def test_the_model_takes_over_and_stays_as_accurate_as_the_teacher(model):
    texts, labels = stream(1200, signal=0.5)
    cascade = Cascade(model, teacher := Recorded(zip(texts, labels, strict=True)))
    answers = cascade.predict_many(texts)

    assert accuracy(answers, labels) >= 0.98
    assert [text for text, each in zip(texts, answers, strict=True) if each.by == "teacher"] == teacher.asked
    assert all(each.by == "teacher" for each in answers if each.audit)
    assert sum(each.by == "model" for each in answers[-300:]) >= 240
    assert (cascade.calls, cascade.saved) == (len(teacher.asked), 1 - len(teacher.asked) / 1200)
    report = model.wait() if hasattr(model, "wait") else model.report()
    assert (report.remembered, report.basis.kind) == (cascade.calls, "machine")
    assert all(each.machine and each.source == "teacher" for each in model.examples())


def test_a_new_cascade_goes_on_from_what_the_model_has_saved(model):
    """One that knows nothing asks about every answer of a confidence under 0.97."""
    texts, labels = stream(1000, signal=0.35)
    teacher = Recorded(zip(texts, labels, strict=True))
    Cascade(model, teacher).predict_many(texts[:800])
    getattr(model, "wait", dict)()
    answers = [Cascade(model, teacher).predict(text) for text in texts[800:]]
    assert min(each.confidence for each in answers if each.by == "model") < Deferral().threshold
    assert sum(each.label == label for each, label in zip(answers, labels[800:], strict=True)) >= 194


def test_a_threshold_of_the_model_s_own_decides():
    texts, labels = stream(400)
    answers = Cascade(Classifier(min_confidence=0.6, audit=0), Recorded(zip(texts, labels, strict=True)))
    alone = [each.confidence for each in answers.predict_many(texts) if each.by == "model"]
    assert 0.6 <= min(alone) < 0.65


def test_a_label_of_few_examples_is_asked_about_above_the_threshold():
    def surest_asked(model, rows):
        cascade, surest = Cascade(model, Recorded(zip(texts, labels, strict=True))), []
        for text in texts[rows]:
            confidence = model.predict(text).confidence
            surest.append(confidence * (cascade.predict(text).by == "teacher"))
        return surest

    texts, labels = stream(900)
    surest = surest_asked(young := Classifier(min_confidence=0.6, audit=0), slice(600))
    assert max(surest[:100]) > 0.65 > max(surest[-200:])
    young.learn_many(texts[:600], labels[:600])
    assert max(surest_asked(young, slice(600, None))) < 0.62


def simulate(noise, power, rows=3000):
    """Returns the share of calls, and the accuracy lost. The model errs as `Deferral` supposes."""
    chance, deferral, calls, lost = random.Random(0), Deferral(), 0, 0
    for _ in range(rows):
        confidence = 1 - 0.7 * chance.random() ** 2
        model_errs, teacher_errs = chance.random() < (1 - confidence) ** power, chance.random() < noise
        if confidence < deferral.threshold or chance.random() < 0.03:
            calls += 1
            deferral.note_comparison(confidence, not (model_errs or teacher_errs))
        else:
            lost += model_errs - teacher_errs
        deferral.note_answer(confidence)
    return calls / rows, lost / rows


def test_the_threshold_follows_what_a_confidence_proves_to_be_worth():
    modest, plain, overconfident = (simulate(0, power) for power in (2, 1, 0.6))
    assert modest[0] + 0.1 < plain[0] < overconfident[0] - 0.1
    assert max(modest[1], plain[1], overconfident[1]) < 0.03


def test_a_teacher_s_own_errors_are_not_held_against_the_model():
    """Its disagreements alone would use up the budget, and the model would answer nothing."""
    calls, lost = simulate(0.15, 2)
    assert calls < 0.5 and lost < 0


def test_repeats_are_asked_once_even_at_the_same_time_and_without_an_answer(model):
    configure(model, audit=1)
    teacher, gate = Recorded({"card declined": "billing", "what?": None, "the weather": NONE}), threading.Barrier(6)
    cascade = Cascade(model, teacher, at_once=3)

    def ask(_):
        gate.wait()
        return cascade.predict_many([*teacher.answers, *teacher.answers, " "])

    with ThreadPoolExecutor(6) as threads:
        for answers in threads.map(ask, range(6)):
            assert answers.labels == ["billing", None, None] * 2 + [None]
            assert [each.abstain for each in answers[3:6]] == [None, "unsure", "out_of_scope"]
    assert sorted(teacher.asked) == sorted(teacher.answers)
    assert (cascade.requests, cascade.calls) == (42, 3)


def test_a_person_s_label_outlasts_the_teacher_s_answer(model):
    configure(model, audit=1)
    teacher = Recorded({"card declined": "billing", "app crashes": "bug", "charged twice": "bug"})
    cascade = Cascade(model, teacher)
    cascade.predict_many(list(teacher.answers))
    model.learn("charged twice", "billing", via="correction")
    model.learn("refund please", "billing")
    for each in cascade, Cascade(model, teacher):
        assert each.predict_many(["charged twice", "refund please", "app crashes"]).labels == [
            "billing",
            "billing",
            "bug",
        ]
    assert len(teacher.asked) == 3


def test_a_threshold_does_not_hand_a_person_s_label_to_the_teacher(model):
    configure(model, min_confidence=0.999)
    model.learn_many(["card declined", "app crashes"], ["billing", "bug"])
    assert model.predict("card declined").abstain == "unsure"
    cascade = Cascade(model, lambda text: "bug")
    assert (cascade.predict("card declined").label, cascade.calls) == ("billing", 0)


@pytest.mark.parametrize("item", ["Card declined, " + "once again " * 40, {"subject": "card", "tries": 3}])
def test_an_answer_that_was_taken_back_is_not_given_again(model, item):
    """With one label the model answers nothing, so only the cascade knows the repeats."""
    said = ["billing"]
    cascade = Cascade(model, lambda _: said[-1])

    def twice():
        return cascade.predict_many([item, item]).labels, cascade.calls

    assert twice() == (["billing"] * 2, 1)
    model.forget_source("teacher")
    said.append("bug")
    assert twice() == (["bug"] * 2, 2)
    assert [each.label for each in model.examples()] == ["bug"]
    model.retire("bug")
    assert twice() == ([None] * 2, 3)


def test_a_teacher_s_label_is_given_as_the_model_names_it(model):
    model.learn_many(["card declined", "app crashes"], ["bills", "bug"])
    model.rename("bills", "billing")
    getattr(model, "wait", dict)()
    teacher = Recorded({"one": "Bills", "two": "BUG", "three": ["bug"], "four": 4})
    answers = Cascade(model, teacher).predict_many(list(teacher.answers))
    assert answers.labels == ["billing", "bug", None, model.predict("four").label]


def test_a_label_that_the_model_refuses_is_no_answer(model):
    configure(model, allowed_labels=["billing", "bug"])
    cascade = Cascade(model, Recorded({"hello": "greeting"}))
    assert [cascade.predict("hello").abstain for _ in range(2)] == ["unsure", "unsure"]
    assert (cascade.calls, list(model.examples())) == (1, [])


def test_a_failing_teacher_is_left_alone_for_a_while(monkeypatch, caplog):
    texts, clock = [f"text {n}" for n in range(10)], [0.0]
    monkeypatch.setattr("streamclf.cascade.monotonic", lambda: clock[0])
    cascade = Cascade(Classifier(), teacher := Recorded(dict.fromkeys(texts, TeacherError("It is down."))))
    assert {(each.label, each.abstain, each.by) for each in cascade.predict_many(texts)} == {(None, "unsure", "model")}
    assert (cascade.calls, cascade.failures) == (3, 10)
    assert "It is down." in caplog.text
    teacher.answers |= {"text 0": "bug", "text 1": KeyError("a fault of the program")}
    clock[0] += 31
    assert cascade.predict("text 0").label == "bug"
    with pytest.raises(KeyError):
        cascade.predict("text 1")


def test_ids_fields_and_vectors_reach_the_examples(model):
    cascade = Cascade(model, lambda item: "billing")
    cascade.predict({"subject": "card"}, id="T-1", vector=[1.0, 0.0])
    cascade.predict([0.0, 1.0], id="T-2")
    found = [(each.id, each.text, each.vector) for each in model.examples()]
    assert found == [("T-1", {"subject": "card"}, [1, 0]), ("T-2", None, [0, 1])]


def test_what_the_teacher_misses_stays_in_the_review_queue(worker, client, chat):
    client.configure(audit=0)
    client.describe({"billing": "charges", "bug": "crashes"})
    chat.answers["card declined"] = "billing"
    chat.script.append(HANG_UP)
    cascade = Cascade(client, ChatTeacher(chat.url, "small", retries=0))
    assert cascade.predict_many(["app froze", "card declined"]).labels == [None, "billing"]
    assert [item.text for item in client.review()] == ["app froze"]
    assert [each.source for each in client.examples()] == ["small"]


def test_an_interrupted_batch_makes_no_more_calls_and_wastes_none():
    def teacher(text):
        asked.append(text)
        assert threading.current_thread() is thread
        if len(asked) == 153:
            raise KeyboardInterrupt
        return "bug"

    asked, thread, texts = [], threading.current_thread(), [f"text {n}" for n in range(200)]
    cascade = Cascade(model := Classifier(), teacher)
    with pytest.raises(KeyboardInterrupt):
        cascade.predict_many(texts)
    assert (len(asked), model.learned) == (153, 152)
    assert cascade.predict_many(texts).labels == ["bug"] * 200
    assert (len(asked), model.learned) == (201, 200)


def test_an_interruption_does_not_wait_for_the_calls_under_way():
    def teacher(text):
        if text == "interrupt":
            release.wait(0.1)  # A signal that comes just before a thread blocks does not wake it.
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        returned.append(release.wait(5))

    release, returned = threading.Event(), []
    with pytest.raises(KeyboardInterrupt):
        Cascade(Classifier(), teacher, at_once=2).predict_many(["slow", "interrupt"])
    assert not returned
    release.set()


def test_tags_are_refused():
    with pytest.raises(InputError, match="model of tags"):
        Cascade(Tagger(), lambda text: "bug")


def test_a_client_s_cascade_loads_no_numpy():
    subprocess.run(
        [sys.executable, "-c", "import sys, streamclf.cascade; sys.exit('numpy' in sys.modules)"], check=True
    )


@pytest.fixture
def sheet(worker, client, chat, redis_url, tmp_path):
    texts, labels = stream(500, labels=3, signal=0.6)
    chat.answers.update(zip(texts, labels, strict=True))
    client.describe(dict.fromkeys(labels, ""))
    (tmp_path / "in.csv").write_text("n,text\n" + "".join(f"{n},{text}\n" for n, text in enumerate([*texts, ""])))

    def predict():
        options = "-o", tmp_path / "out.csv", "--llm-url", chat.url, "--llm", "small"
        result = command(redis_url, "predict", tmp_path / "in.csv", *options, check=False)
        with (tmp_path / "out.csv").open() as file:
            return result, list(csv.DictReader(file)), labels

    return predict


def test_a_spreadsheet_is_labelled_from_nothing_but_names(sheet, chat):
    chat.script.append(OVERLOADED)
    result, rows, labels = sheet()
    assert sum(row["label"] == label for row, label in zip(rows, labels, strict=False)) >= 490
    asked = [row for row in rows if row["by"] == "teacher"]
    assert (result.exit_code, len(rows), rows[-1]["by"], {row["confidence"] for row in asked}) == (0, 501, "", {""})
    assert len(chat.calls) - 1 == len(asked) < 250
    assert f"{len(asked)} calls" in result.stderr


def test_a_spreadsheet_is_written_even_if_the_teacher_fails(sheet, chat, caplog):
    chat.always = error(401, "No key")
    result, rows, _ = sheet()
    assert (result.exit_code, len(rows)) == (1, 501)
    assert "needs a key" in caplog.text and "Run it again" in result.stderr
    assert len(chat.calls) < 10


def test_a_labelled_spreadsheet_is_not_taken_for_the_work_of_people(sheet, client, redis_url, tmp_path):
    _, rows, _ = sheet()
    rows[0]["by"], rows[1]["by"] = "", "ana"
    with (tmp_path / "checked.csv").open("w") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows[:-1])])
    assert "Clear that cell" in command(redis_url, "train", tmp_path / "checked.csv").output
    assert {each.text for each in client.examples(machine=False)} == {row["text"] for row in rows[:2]}
    assert client.wait().basis.kind == "machine"


@pytest.mark.parametrize(
    ("item", "again"),
    [("my secret card", "My secret  card"), ({"text": "my secret"},) * 2, (["my", "secret"],) * 2, ([0.1, 2.7],) * 2],
)
def test_an_erased_item_is_not_sent_to_the_teacher(model, item, again):
    model.learn_many([item, "app crashes", "card declined"], ["billing", "bug", "billing"], ids=["t", "a", "b"])
    model.erase(id="t")
    configure(model, min_confidence=0.99)
    cascade = Cascade(model, lambda item: "bug")
    answer = cascade.predict(again)
    assert (answer.label, answer.by, cascade.calls, cascade.failures) == (None, "model", 0, 0)
    assert cascade.predict("another text").by == "teacher"


def test_a_forgotten_vector_is_asked_about_again(model):
    cascade = Cascade(model, lambda item: "bug")
    for _ in range(2):
        cascade.predict_many([[0.1, 2.7], [3.3, 0.2]], ids=["a", "b"])
    assert cascade.calls == 2
    model.forget("a")
    cascade.predict([0.1, 2.7])
    assert cascade.calls == 3


def test_options_are_taken_or_refused_by_name(model):
    cascade = Cascade(model, lambda item: "bug")
    assert cascade.predict("it crashes", review=False, explain=True).label == "bug"
    with pytest.raises(InputError, match="no option 'reveiw'"):
        cascade.predict("it crashes", reveiw=False)


def test_an_async_teacher_is_refused():
    async def teacher(text):
        return "bug"

    with pytest.raises(InputError, match="cannot be async"):
        Cascade(Classifier(), teacher)
    with pytest.raises(InputError, match="cannot be async"):
        Cascade(Classifier(), lambda text: teacher(text)).predict("it crashes")


def test_a_teacher_that_answers_only_nonsense_is_soon_given_up(sheet, chat, caplog):
    chat.always = completion("As a language model, I")
    result, rows, _ = sheet()
    assert (result.exit_code, len(rows)) == (1, 501)
    assert "named no label in 20 replies" in caplog.text and "As a language model" in caplog.text
    assert len(chat.calls) < 30


def test_a_short_file_that_gets_only_nonsense_is_an_error(sheet, chat, tmp_path):
    chat.always = completion("As a language model, I")
    (tmp_path / "in.csv").write_text("n,text\n1,card declined\n2,app crashes\n")
    result, rows, _ = sheet()
    assert (result.exit_code, len(rows)) == (1, 2)
    assert "named no label" in result.stderr
