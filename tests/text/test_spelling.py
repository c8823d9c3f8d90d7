import random
import unicodedata

import pytest

from benchmarks import misspellings
from streamclf import KNN, Classifier, NaiveBayes
from tests.examples import ROUNDS, accuracy, reloaded, saved, stream, trained

OTHERS = ["the parcel is late", "thanks a lot"]


def label_of(asked, learnt, make=Classifier):
    return trained(make(), [*OTHERS, learnt], ["other", "other", "this"]).predict(asked).label


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("résilier", "resilier"),
        ("hủy đơn", "huy don"),
        ("cœur", "coeur"),
        ("Łódź", "lodz"),
        ("İPTAL", "iptal"),
        ("KAYIT", "kayıt"),
        ("ακύρωση", "ΑΚΥΡΩΣΗ"),
        ("счёт", "счет"),
        ("شُكْرًا", "شكرا"),
        ("أريد", "اريـــد"),
        ("کیف", "كيف"),
        ("שָׁלוֹם", "שלום"),
        ("٤٠٤", "404"),
        ("發貨", "发货"),
        ("Prüfung", "Pruefung"),
    ],
)
@pytest.mark.parametrize("make", [Classifier, NaiveBayes, KNN])
def test_a_word_is_known_in_either_spelling(make, one, other):
    assert label_of(one, other, make) == label_of(other, one, make) == "this"


@pytest.mark.parametrize(("one", "other"), [("schon", "schön"), ("má", "mà"), ("後", "后"), ("viagra", "v1agra")])
def test_the_written_spelling_still_tells_words_apart(one, other):
    texts = [f"{word} {filler}" for filler in ("then", "today", "again", "now") for word in (one, other)]
    model = trained(Classifier(), texts, [one, other] * 4)
    assert model.predict_many([one, other]).labels == [one, other]


@pytest.mark.parametrize(
    ("asked", "learnt"),
    [
        *((typo, "password") for typo in ("pasword", "apssword", "pzssword", "paqssword", "assword", "paaaassword")),
        ("првиет", "привет"),
        ("Haftpflichtversicherung", "Versicherung"),
        ("بالبطاقة", "بطاقة"),
        *(
            (mask, "free pills")
            for mask in ("fr33 p1ll5", "p1115", "p!ll$", "frее рills", "frεε ριlls", "ꜰʀᴇᴇ", "🅵🆁🅴🅴")
        ),
        *((parted, "free pills") for parted in ("f r e e", "f.r.e.e", "f * r * e * e", "fr_ee", "fr💊ee", "f*ee")),
        ("g e t f r e e p i l l s", "free pills"),
        ("f̶r̶e̶e̶", "free pills"),
        ("cкидкa", "скидка"),
        ("с к и д к а", "скидка"),
    ],
)
def test_a_slip_or_a_disguise_is_seen_through(asked, learnt):
    assert label_of(asked, learnt) == "this"


@pytest.mark.parametrize("parted", ["代*开*发", "代.开.发.票", "代 开 发", "代💰开~发"])
def test_symbols_between_characters_keep_their_order(parted):
    model = trained(Classifier(), ["代开发票", "票发开代"], ["this", "other"])
    assert model.predict_many([parted, parted[::-1]]).labels == ["this", "other"]


@pytest.mark.parametrize("asked", ["qwz jkx.", "qwz, jkx?!", "pxsswyrd"])
def test_nonsense_is_unknown_whatever_its_punctuation(asked):
    model = trained(Classifier(), ["password, please.", "where is it?!"], ["a", "b"])
    assert model.predict(asked).abstain == "unknown"
    assert model.predict("?!").label == "b"


def test_single_letters_that_are_no_word_count_in_full():
    model = trained(Classifier(), ["a c g t a c", "x y z w x y"], ["a", "b"])
    assert model.predict_many(["g t c a", "w"]).labels == ["a", "b"]


def test_a_guess_is_not_taught():
    model = trained(Classifier(), ["password", "parcel"], ["account", "shipping"])
    model.learn_many([f"pasword {number}" for number in range(20)], ["shipping"] * 20)
    assert [each.text for each in model.predict("password?", explain=True).explanation.supporting] == ["password"]
    assert model.predict("password?").label == "account"


@pytest.fixture(scope="module")
def clean():
    texts, labels = stream(3300, labels=6, signal=0.2)
    return trained(Classifier(), texts[:3000], labels[:3000]), texts[3000:], labels[3000:]


CHANGES = misspellings.DISGUISES | {"typo": misspellings.typo, "accents": misspellings.with_accents}


@pytest.mark.parametrize("name", CHANGES)
def test_a_stream_keeps_its_accuracy(clean, name):
    model, texts, labels = clean
    chance = random.Random(0)
    changed = [CHANGES[name](text, chance) for text in texts]
    assert accuracy(model.predict_many(changed), labels) > 0.9 * accuracy(model.predict_many(texts), labels)


def test_a_greeting_does_not_hide_how_a_text_begins():
    chance, words = random.Random(0), ["ship", "order", "book", "call", "mail", "plan"]
    texts = [" ".join(chance.sample(words, 6)) for _ in range(400)]
    labels = [text.split()[0] for text in texts]
    model = trained(Classifier(), texts[:300], labels[:300])
    assert accuracy(model.predict_many([f"Hello there, {text}" for text in texts[300:]]), labels[300:]) > 0.9


def test_typos_are_mended_alike_after_saving_and_pruning():
    texts, labels = stream(3000)
    model = trained(Classifier(max_features=5000), texts[:1500], labels[:1500])
    chance = random.Random(0)
    mistyped = [misspellings.typo(text, chance) for text in texts[1500:]]
    copy = trained(reloaded(model), mistyped, labels[1500:])
    assert saved(trained(model, mistyped, labels[1500:])) == saved(copy)
    model.learn_many(["subscription", "subscription ends"], ["label0"] * 2)
    assert reloaded(model).predict("usbscription").label == "label0"


def test_an_erased_word_leaves_the_index_of_typos():
    model = trained(Classifier(), [*OTHERS, "Wojciechowski"], ["a", "b", "b"], ids=[1, 2, 3])
    assert model.predict("Owjciechowski").label == "b"
    model.erase(id=3)
    assert model.predict("Owjciechowski").abstain == "unknown"
    assert b"ojciech" not in saved(model)


def test_a_disguised_word_is_explained_as_it_was_written():
    model = trained(Classifier(), [*OTHERS, "free pills today"], ["other", "other", "this"])
    explanation = model.predict("qq f.r.e.e p1lls otday", explain=True).explanation
    assert {each.text: each.spans for each in explanation.supporting} == {
        "f.r.e.e": [(3, 10)],
        "p1lls": [(11, 16)],
        "otday": [(17, 22)],
    }
    assert explanation.unknown == ["qq"]


@pytest.mark.parametrize("seed", range(5 * ROUNDS))
def test_any_mixture_of_disguises_can_be_learnt_and_explained(seed):
    chance = random.Random(seed)
    pieces = [*"aab1$!.*-,  é\u0301оα免發½ﷺœ🅷\u200b", "word", "h a t e"]
    texts = ["x" + "".join(chance.choices(pieces, k=chance.choice([3, 30, 5000]))) for _ in range(30)]
    items = [*texts, *({"text": text, "body": text[::-1]} for text in texts[:5])]
    model = trained(Classifier(), items, [row % 3 for row in range(len(items))])
    for text in texts[:10]:
        text = unicodedata.normalize("NFC", text[1:])
        for evidence in model.predict(text, explain=True).explanation.supporting:
            assert text[slice(*evidence.spans[0])] == evidence.text
    assert saved(reloaded(model)) == saved(model)
