"""Ways to write a text otherwise. Each takes the text and a seeded source of chance."""

import re
import string
import unicodedata
from collections.abc import Callable
from functools import cache
from random import Random

Change = Callable[[str, Random], str]

_WORD = re.compile(r"[^\W\d_]+")
_LATIN_WORD = re.compile(r"[A-Za-z]{2,}")
_OPENINGS = ["Hi there, ", "Good morning! ", "hey guys quick question ", "Dear team, sorry to bother you. "]
_OPENINGS += ["Hello, I hope you are well. ", "Hello, could you help me please? "]
_CLOSES = [" Thanks!", " Thank you very much for your help.", " Many thanks, Sam", " Kind regards, Alex"]
_CLOSES += [" thanks in advance", " Have a nice day."]
_CHINESE_OPENINGS = ["您好,", "你好,请问一下,", "打扰了,"]
_CHINESE_CLOSES = [" 谢谢!", ",非常感谢您的帮助。", ",麻烦了"]
_ACCENTED = dict(zip("aeiouy", ["áàâä", "éèêë", "íìîï", "óòôö", "úùûü", "ýÿ"], strict=True))


def is_chinese(text: str) -> bool:
    return 2 * sum("\u4e00" <= letter <= "\u9fff" for letter in text) > len(text)


def typo(text: str, chance: Random) -> str:
    """A letter inside the longest word is dropped, doubled, replaced, or swapped with the next."""
    word = max(_WORD.finditer(text), key=lambda found: len(found[0]), default=None)
    if word is None or len(word[0]) < 4:
        return text
    at = chance.randrange(word.start() + 1, word.end() - 1)
    this, following = text[at : at + 2]
    other = chance.choice(string.ascii_lowercase if this.isascii() else word[0])
    slips = [following, following, this + other + following, other + following, following + this]
    return text[:at] + chance.choice(slips) + text[at + 2 :]


def polite(text: str, chance: Random) -> str:
    openings, closes = (_CHINESE_OPENINGS, _CHINESE_CLOSES) if is_chinese(text) else (_OPENINGS, _CLOSES)
    return chance.choice(openings) + text + chance.choice(closes)


def with_accents(text: str, chance: Random) -> str:
    return "".join(chance.choice(_ACCENTED.get(letter, letter)) if chance.random() < 0.5 else letter for letter in text)


def without_accents(text: str, _: Random) -> str:
    """Also without tone marks, and the other marks that Unicode orders."""
    return "".join(letter for letter in unicodedata.normalize("NFD", text) if not unicodedata.combining(letter))


@cache
def _to_traditional() -> Callable[[str], str]:
    from opencc import OpenCC  # Not the library that the model's table comes from.

    return OpenCC("s2t").convert


def traditional(text: str, _: Random) -> str:
    return _to_traditional()(text)


def _exchanged(letters: str, others: str) -> Change:
    table = str.maketrans(letters, others)
    return lambda text, _: text.translate(table)


def _in_words(change: Change) -> Change:
    """In Chinese, a word is a run of characters."""
    return lambda text, chance: (_WORD if is_chinese(text) else _LATIN_WORD).sub(
        lambda word: change(word[0], chance), text
    )


def _with_symbol(word: str, chance: Random) -> str:
    at = chance.randrange(1, max(len(word), 2))
    return word[:at] + chance.choice("*-._~") + word[at:]


DISGUISES: dict[str, Change] = {
    "h4t3": _exchanged("aeiost", "431057"),
    "h@te": _exchanged("asi", "@$!"),
    "h a t e": _in_words(lambda word, _: " ".join(word)),
    "h.a.t.e": _in_words(lambda word, _: ".".join(word)),
    "h*a*t*e": _in_words(lambda word, _: "*".join(word)),
    "ha-te": _in_words(_with_symbol),
    "Cyrillic": _exchanged("aceopxyiABCEHKMOPTX", "асеорхуіАВСЕНКМОРТХ"),
    "haaate": _in_words(lambda word, _: re.sub("[aeiou]", lambda vowel: 3 * vowel[0], word, count=1)),
}
