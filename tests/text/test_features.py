import random
import unicodedata

import pytest
import regex

from streamclf import Classifier, NaiveBayes
from streamclf.common.limits import MAX_TEXT_BYTES
from streamclf.core.text.alphabet import ALONE, LAST, VISIBLE, alphabet
from streamclf.core.text.tokens import LETTERS_PER_BYTE, TOKENS_PER_BYTE
from tests.examples import ROUNDS, reloaded, saved, trained


@pytest.fixture(scope="module")
def words():
    """The words of a text as it was written: a model that has learnt nothing knows none of them."""
    return lambda text, model=Classifier(): model.predict(text, explain=True).explanation.unknown  # noqa: B008


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("आधुनिक मानक हिन्दी", ["आधुनिक", "मानक", "हिन्दी"]),
        ("Hello, wörld 42!", ["Hello", ",", "wörld", "42", "!"]),
        ("한국어 문장", ["한국어", "문장"]),
        ("مرحبا بالعالم", ["مرحبا", "بالعالم"]),
        ("iPhone手机👍ok", ["iPhone", "手机", "👍", "ok"]),
        ("tab\tnul\0end\u2028", ["tab", "nul", "end"]),
    ],
)
def test_words_in_any_script(words, text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("plain", "disguised"),
    [
        ("free money", "fr\u200bee mo\u00adney"),
        ("free money", "ＦＲＥＥ　ｍｏｎｅｙ"),
        ("free money", "𝐟𝐫𝐞𝐞 𝓶𝓸𝓷𝓮𝔂"),
        ("strasse office", "STRAßE oﬃce"),
        ("việt nam", "vie\u0302\u0323t nam"),
        ("don't ❤", "don’t ❤\ufe0f"),
        ("ガス", "ｶﾞｽ"),
    ],
)
def test_spellings_that_look_alike_have_the_same_features(plain, disguised):
    model = trained(Classifier(), [f"{plain} now", "other"], ["a", "b"])
    assert model.predict(disguised) == model.predict(plain)


@pytest.mark.parametrize(
    ("learnt", "asked"),
    [
        ("是", "是"),
        ("5", "5"),
        ("👍", "👍"),
        ("阴天", "今天是个阴天"),
        ("who are you?", "who are you?"),
        ("ดีมาก", "มันดีมากเลย"),
    ],
)
def test_nothing_is_too_small_or_too_common_to_learn(learnt, asked):
    assert trained(Classifier(), ["something else", learnt], ["other", "this"]).predict(asked).label == "this"


def test_ready_tokens_are_used_as_they_are():
    model = trained(Classifier(), [["Two Words", "!"], ["two"]], ["a", "b"])
    assert model.report().features == 3
    assert model.predict(["Two Words"]).label == "a"
    assert model.predict(["two words"]).abstain == "unknown"


def test_a_lone_surrogate_is_learnt_with_a_replacement():
    model = reloaded(trained(Classifier(), ["bad \ud800 text", "fine"], ["a", "b"]))
    assert model.predict("bad \udfff").label == "a"
    assert next(model.examples()).text == "bad ? text"


def test_the_reader_has_room_for_the_longest_folding():
    table = alphabet()[["kind", "more"]].tolist()
    for point in range(LAST):
        folded, more = [table[point][0]], table[point][1]
        while more:
            kind, more = table[more]
            folded.append(kind)
        size = len(chr(point).encode(errors="surrogatepass"))
        pairs = zip([ALONE, *folded], folded, strict=False)
        assert len(folded) <= LETTERS_PER_BYTE * size
        assert sum(bool(this & VISIBLE and (last | this) & ALONE) for last, this in pairs) <= TOKENS_PER_BYTE * size


@pytest.mark.parametrize("seed", range(5 * ROUNDS))
def test_splitting_agrees_with_a_regular_expression(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices("abÉßｆ12 \t.!一二あ👍ж\u200b", k=300))
    folded = unicodedata.normalize("NFKC", text).casefold().replace("\u200b", "")
    expected = regex.findall(r"[一二あ]|[^\W一二あ]+|\S", folded)
    model = trained(NaiveBayes(variant="multinomial"), [text], ["a"])
    assert model.report().features == len(set(expected))


@pytest.mark.parametrize("seed", range(5 * ROUNDS))
def test_any_code_points_can_be_learnt_explained_and_saved(seed):
    chance = random.Random(seed)
    ranges = [(0, 0x80), (0x300, 0x370), (0xE00, 0xE80), (0x3300, 0x3400), (0xFDF0, 0xFE00), (0, 0x110000)]
    texts = [
        "x" + "".join(chr(chance.randrange(*chance.choice(ranges))) for _ in range(chance.choice([1, 5, 50, 2000])))
        for _ in range(30)
    ]
    model = trained(Classifier(), [*texts, "\ufdfa" * 1000], [row % 3 for row in range(31)])
    for text, prediction in zip(texts, model.predict_many(texts, explain=True), strict=True):
        assert sum(prediction.scores.values()) == pytest.approx(1)
        for evidence in prediction.explanation.supporting:
            assert text[slice(*evidence.spans[0])].encode(errors="replace").decode() == evidence.text
    assert saved(reloaded(model)) == saved(model)


def test_the_table_of_letters_folds_as_this_python_does():
    """Unicode never changes how an assigned character folds, so any version of Python is an oracle for its own."""
    table, ignored = alphabet()[["point", "more"]].tolist(), regex.compile(r"\p{Default_Ignorable_Code_Point}")
    for character in map(chr, range(1, LAST)):
        if unicodedata.category(character) not in ("Cn", "Cs"):
            points, more = [table[ord(character)][0]], table[ord(character)][1]
            while more:
                point, more = table[more]
                points.append(point)
            expected = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
            assert "".join(map(chr, filter(None, points))) == ignored.sub("", expected).replace("’", "'")


@pytest.mark.parametrize("filler", ["word ", "字", "é", "a.", " "])
def test_the_end_of_the_longest_text_is_read(filler):
    text = filler * ((MAX_TEXT_BYTES - 100) // len(filler.encode())) + " needle"
    model = trained(Classifier(), [text, "something else"], ["long", "short"])
    assert model.predict("needle").label == "long"


def test_words_are_counted_across_windows():
    chance = random.Random(0)
    words = [f"w{chance.randrange(50_000)}" for _ in range(140_000)]
    model = trained(NaiveBayes(variant="multinomial"), [" ".join(words), "other"], ["a", "b"])
    size = len(set(words)) + 1
    ours, theirs = (words.count(words[0]) + 1) / (len(words) + size), 1 / (1 + size)
    assert model.report().features == size
    assert model.predict(words[0]).scores["a"] == pytest.approx(ours / (ours + theirs))
