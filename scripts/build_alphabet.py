"""Builds streamclf/core/text/alphabet.npz from Unicode's data, as ICU and `regex` have it.

    pip install ".[alphabet]" && python scripts/build_alphabet.py

Saved models hold keys made from the table. A new one must fold every letter that they may have met as before.
"""

import string
from functools import cache
from itertools import zip_longest

import icu
import numpy as np
import regex

from streamclf.core.text import alphabet as a

SYMBOL = a.VISIBLE | a.ALONE
BOXED = r"[\U0001F150-\U0001F169\U0001F170-\U0001F189]"  # White letters on black, which Unicode counts as symbols.
KINDS = {  # A later pattern wins.
    r"\p{L}": a.VISIBLE | a.ALPHABETIC,
    r"[\p{P}$+<=>^`|~]": SYMBOL | a.PUNCTUATION,
    r"\p{Terminal_Punctuation}": SYMBOL | a.PUNCTUATION | a.PAUSE,
    BOXED: SYMBOL | a.ALPHABETIC,
    r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Yi}\p{Tibetan}\p{Line_Break=Complex_Context}]": SYMBOL | a.UNSPACED,
    r"\p{Nd}": a.VISIBLE | a.DIGIT | a.NUMERIC,
    r"\p{M}": a.MARK,
    r"[\p{White_Space}\p{Cc}]": a.ALONE,
}
IGNORED = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Accents, tone marks and the vowel marks of abjads. Nobody leaves off Indic vowel signs, or kana's voicing.
OPTIONAL = regex.compile(
    r"[[\p{M}&&[\p{Diacritic}\p{Inherited}\p{Arabic}\p{Hebrew}\p{Syriac}]]--[\p{ccc=Virama}\p{ccc=Kana_Voicing}]]|ـ",
    regex.V1,
)
MAY_LOOK_LATIN = regex.compile(rf"[\p{{Cased}}\p{{Lisu}}\p{{Canadian_Aboriginal}}]|{BOXED}")
SCRIPTS = [regex.compile(rf"\p{{{name}}}") for name in ("Latin", "Cyrillic", "Greek")]
ALPHABETS = [string.ascii_lowercase, "авгезкмнопрстухияшбьіѕј", "αβεζηικνορτυχγμω"]  # Those most alike come first.

# What is custom, and so not in Unicode's data.
ORDINARY, IN_ADDRESS = "'\"/\\:;,&()[]<>", "@/"
ARABIC = dict(zip("ةىیکٱ", "هييكا", strict=True))  # Letters that keyboards and writers exchange.
LOOKS_LATIN = dict(zip("кпияшбьβεκμπω", "knnrwbbbekunw", strict=True))
TYPED_FOR = [  # Digits and symbols, in each script.
    dict(zip("0123456789@$!|+€£¢¡", "oizeasgtbgasiltelci", strict=True)),
    dict(zip("0346@", "озчба", strict=True)),
    dict(zip("0134578@", "οιεαστθα", strict=True)),
]

decompose = icu.Normalizer2.getNFKDInstance().normalize
to_ascii = icu.Transliterator.createInstance("Latin-ASCII").transliterate
to_simplified = icu.Transliterator.createInstance("Hant-Hans").transliterate
spoofs = icu.SpoofChecker()


def casefold(text: str) -> str:
    return str(icu.UnicodeString(text).foldCase())


def fold(character: str) -> str:
    """Without case, width or any other compatibility form."""
    return IGNORED.sub("", decompose(casefold(decompose(character)))).replace("’", "'")


@cache
def kinds() -> list[int]:
    everything, result = "".join(map(chr, range(a.LAST))), np.full(a.LAST, SYMBOL)
    for pattern, kind in KINDS.items():
        for match in regex.finditer(f"{pattern}+", everything):
            result[match.start() : match.end()] = kind
    result[list(map(ord, ORDINARY))] |= a.ORDINARY
    result[list(map(ord, IN_ADDRESS))] |= a.IN_ADDRESS
    return result.tolist()


@cache
def plain(letter: str) -> str:
    """The spelling of a folded letter that anyone can type."""
    kind = kinds()[ord(letter)]
    if OPTIONAL.match(letter):
        return ""
    if kind & a.DIGIT:
        return str(max(icu.Char.charDigitValue(letter), 0)) if icu.Char.isdigit(letter) else letter
    if kind & a.UNSPACED:
        return to_simplified(letter)
    if kind & a.ALPHABETIC and (typed := to_ascii(letter)).isascii() and typed.isalpha():
        return typed.lower()
    return ARABIC.get(letter, letter)


def latin_look_alike(character: str) -> str | None:
    """By the shape of the character as written, or else of its other case."""
    if regex.match(BOXED, character):
        return icu.Char.charName(character)[-1].lower()
    base = decompose(character)[0]
    if base in LOOKS_LATIN:
        return LOOKS_LATIN[base]
    forms = [base, casefold(base)[0], icu.Char.toupper(base)]
    shapes = [to_ascii(OPTIONAL.sub("", spoofs.getSkeleton(0, form))).lower().replace("rn", "m") for form in forms]
    shapes = [shape for shape in shapes if len(shape) == 1 and shape in string.ascii_lowercase]
    # Unicode gives a capital I the shape of an l.
    return "i" if "i" in shapes else shapes[0] if shapes else LOOKS_LATIN.get(forms[1])


@cache
def imitated(script: int, upper: bool) -> dict[str, str]:
    """The letter of a script that each Latin letter is typed for."""
    if script == a.LATIN:
        return {letter: letter for letter in ALPHABETS[script]}
    small, capital = ALPHABETS[script][::-1], ALPHABETS[script][::-1].upper()
    return {
        latin_look_alike(letter) or "": casefold(letter) for letter in (small + capital if upper else capital + small)
    }


def entry(character: str, letter: str, spelling: str, variant: bool) -> list[int]:
    """A row of the table, for one `letter` of a character, with its plain `spelling`. Either may be empty."""
    kind = kinds()[ord(letter)] | a.VARIANT * variant if letter else a.MARK
    readings = [spelling] * (a.SCRIPTS + 1)
    if kind & a.ALPHABETIC and spelling:
        cased = MAY_LOOK_LATIN.match(letter)
        latin = spelling if spelling.isascii() else latin_look_alike(character) if cased else None
        for script in range(a.SCRIPTS):
            is_odd_latin = script == a.LATIN and latin and latin != spelling
            if is_odd_latin or not SCRIPTS[script].match(letter):
                readings[script] = imitated(script, icu.Char.isupper(character)).get(latin or "?", spelling)
                kind |= a.FOREIGN << script if cased else 0
                kind |= a.UNREADABLE << script if readings[script] == spelling else 0
    elif spelling in TYPED_FOR[a.LATIN]:
        readings[: a.SCRIPTS] = [typed.get(spelling, spelling) for typed in TYPED_FOR]
        kind |= 0 if kind & a.DIGIT else a.LETTER_LIKE
    return [ord(letter or "\0"), kind, 0, *(ord(reading or "\0") for reading in readings)]


def entries(character: str) -> list[list[int]]:
    letters = fold(character)
    return [
        entry(character if at == 0 else letter, part, spelling, plain(letter) != letter)
        for at, letter in enumerate(letters)
        for part, spelling in zip_longest(letter, plain(letter), fillvalue="")
    ]


def build() -> np.ndarray:
    nothing = entry("", "", "", False)
    table = [nothing] * (a.LAST + 1)
    for point in range(a.LAST):
        is_surrogate = 0xD800 <= point < 0xE000  # Texts are UTF-8, which has none.
        table[point], *rest = [nothing] if is_surrogate else entries(chr(point or 0x20)) or [nothing]
        last = table[point]
        for row in rest:
            last[2], last = len(table), row
            table.append(row)
    return np.array(table, "<u4")


if __name__ == "__main__":
    np.savez_compressed(a.TABLE, steps=np.diff(build(), axis=0, prepend=np.uint32(0)))
