"""Matching an item's terms with a model's vocabulary, and admitting those that are new."""

from streamclf.core.compiled import (
    Bytes,
    Flags,
    Record,
    Records,
    choose,
    copy_record,
    entry,
    inlined,
    kernel,
    prefetch,
    signed,
    unsigned,
)
from streamclf.core.text import trust, typos
from streamclf.core.text.guessing import guess
from streamclf.core.text.items import FIELD
from streamclf.core.text.reader import Reader
from streamclf.core.text.reading import read
from streamclf.core.text.spelling import spell
from streamclf.core.text.terms import MOST_GUESSES, PAIR, WHOLE, kind_of
from streamclf.core.text.tokens import CLAUSE, FIELD_NAME, GUESS, PLAIN_WORD, REPLACED, TENTATIVE
from streamclf.core.text.vocabulary import Vocabulary, add, feature_of, look_up

_SHORT = 110  # Terms. A longer text has words enough, and a typo in it changes nothing.
_SMALL = 20_000  # Features. Past this, a word enters the index of typos only when it comes again, as most never do.
_USUAL_OPENING = 3  # Examples that began with a word. A text that begins with it is taken to have no greeting.


@inlined
def _is_plain_word(term: Record) -> bool:
    return bool(term.flags & (PLAIN_WORD | REPLACED) == PLAIN_WORD)


@inlined
def _spell(reader: Reader, text: Bytes, term: Record) -> int:
    return spell(reader.alphabet, text[term.start : term.end], signed(term.flags), reader.points)


@kernel
def _find_fields(fields: Records, terms: Records) -> None:
    """Each named field's terms begin with its name."""
    row = trust.UNNAMED
    for at in range(len(terms)):
        if terms[at].flags & FIELD_NAME:
            row = trust.row_for(fields, terms[at].key)
            row = row if fields[row].name else trust.UNNAMED
        terms[at].field = trust.UNNAMED if kind_of(terms[at].key) == WHOLE else row


@entry
def match(
    vocabulary: Vocabulary, features: Records, examples: int, reader: Reader, text: Bytes, terms: Records
) -> tuple[int, int]:
    """Puts an item's terms in `reader.sorted`. Returns how many they are then, and how many of them have a feature.

    Those come first, and guesses are among them. Tentative terms that have none are left out. `features` are the
    rows of the counts, which hold `examples`. Only the reader and `terms` change.
    """
    if len(text) and text[0] == FIELD:
        _find_fields(vocabulary.fields, terms)
    result, cursor, last, found = reader.sorted, reader.cursor, len(terms) + MOST_GUESSES, 0
    is_usual = False
    look_up(vocabulary, features, terms, reader.owners)
    for at in range(len(terms)):
        feature = terms[at].feature
        if terms[at].flags & CLAUSE:
            if terms[at].flags & GUESS:
                terms[at].feature = feature = -1 if is_usual else feature
            elif kind_of(terms[at].key) == PAIR:
                is_usual = feature >= 0 and features[unsigned(feature)].total >= _USUAL_OPENING
        place = unsigned(choose(feature >= 0, found, last - at + found))  # The others wait at the far end.
        copy_record(result[place], terms[at])
        found += feature >= 0
        prefetch(terms, len(terms) + at)  # If another thread has read ahead, the next item's terms are there.

    missing, is_short = len(terms) - found, len(terms) <= _SHORT
    cursor.found, cursor.guesses = found, 0
    for at in range(-found if is_short else 0, missing if examples else -found):
        word = result[unsigned(last - at if at >= 0 else -1 - at)]
        is_unknown = at >= 0 or features[unsigned(word.feature)].total == 0
        if (
            is_unknown
            & _is_plain_word(word)
            & (is_short | (word.flags & TENTATIVE != 0))
            & (cursor.guesses < MOST_GUESSES)
        ):
            guess(vocabulary, features, examples, reader, word, _spell(reader, text, word))

    size = found = signed(cursor.found)
    for at in range(last - missing + 1, last + 1):
        is_kept = result[unsigned(at)].flags & TENTATIVE == 0
        copy_record(result[unsigned(size)], result[unsigned(at)])
        size += is_kept
    return size, found


@kernel
def _enter_word(index: typos.TypoIndex, reader: Reader, text: Bytes, word: Record, feature: int) -> None:
    typos.enter(
        index, reader.hashes, typos.shorten(index, reader.points[: _spell(reader, text, word)], reader.hashes), feature
    )


@kernel
def admit(vocabulary: Vocabulary, features: Records, reader: Reader, text: Bytes, terms: Records, found: int) -> None:
    """Numbers the terms that `match` did not find, and takes note of the fields and the words."""
    index = vocabulary.typos
    most, is_small = typos.limit_for_item(index), vocabulary.header.size < _SMALL
    for at in range(len(terms)):
        term, is_due = terms[at], is_small
        if at < found:
            is_due = features[unsigned(term.feature)].total == 1
        else:
            term.feature = add(vocabulary, term.key)
            if term.flags & FIELD_NAME:
                row = trust.row_for(vocabulary.fields, term.key)
                vocabulary.fields[row].name = term.key if row != trust.UNNAMED else unsigned(0)
        if is_due & _is_plain_word(term) and index.header.size < most:
            _enter_word(index, reader, text, term, signed(term.feature))


@entry
def enter_known_words(vocabulary: Vocabulary, reader: Reader, text: Bytes, entered: Flags) -> None:
    """Enters in the index of typos the words of a text that the vocabulary has, unless they are `entered` already."""
    index = vocabulary.typos
    most = typos.limit_for_item(index)
    for term in reader.terms[: read(reader, vocabulary.boilerplate, text, signed(1))]:
        feature = feature_of(vocabulary, term.key)
        if _is_plain_word(term) and feature >= 0 and not entered[feature] and index.header.size < most:
            entered[feature] = True
            _enter_word(index, reader, text, term, feature)
