"""Reading an item: from its bytes to its distinct terms. It needs only the boilerplate, so any thread may do it."""

import numpy as np

from streamclf.core.compiled import Bytes, Key, Records, entry, inlined, kernel, signed, unsigned
from streamclf.core.text import features, spelling
from streamclf.core.text.alphabet import UNSPACED
from streamclf.core.text.boilerplate import Boilerplate, find_passages
from streamclf.core.text.items import FIELD, LITERAL, MAIN_FIELD, MAX_FIELDS, NUMBER, NUMBER_DIGITS, READY
from streamclf.core.text.reader import CROWDED, Reader
from streamclf.core.text.terms import WHOLE, WORD, key_of, merge_repeats
from streamclf.core.text.tokens import SEED, TOUCHING, extend, key_as_written, split, window_end

_STEPS = (0, spelling.UNACCENT, spelling.UNMASK, spelling.JOIN | spelling.DROP)
_MAIN_FIELD = np.frombuffer(MAIN_FIELD.encode(), np.uint8)


@inlined
def _until_mark(text: Bytes, at: int) -> int:
    while at < len(text) and text[unsigned(at)] < LITERAL:
        at += 1
    return at


@inlined
def next_field(text: Bytes, at: int) -> tuple[Key, int, int, int]:
    """Of the field that begins at a byte: the salt of its keys, where its name ends, and where its value lies."""
    if text[at] != FIELD:
        return unsigned(0), at, at, len(text)
    named = _until_mark(text, at + 1)
    name = key_as_written(text[at + 1 : named])
    is_number = named < len(text) and text[named] == NUMBER
    start = min(named + 1 + (NUMBER_DIGITS + 1) * is_number, len(text))
    salt = unsigned(0) if name == key_as_written(_MAIN_FIELD) else key_of(extend(SEED, name), signed(0))
    return salt, named, start, _until_mark(text, start)


@kernel
def _merge(reader: Reader) -> None:
    cursor = reader.cursor
    counted = cursor.stems == 0
    cursor.size = merge_repeats(reader.terms, cursor.size, reader.seen, reader.owners, reader.salt[0], counted)


@inlined
def _read_window(reader: Reader, text: Bytes, count: int, kinds: int, is_last: bool) -> None:
    """Derives the features of the tokens just split: as they were written, then after each step that respells some."""
    cursor, terms, letters, tokens = reader.cursor, reader.terms, reader.letters, reader.tokens
    cursor.letters, script = tokens[count - 1].stop, spelling.main_script(tokens, count, kinds)
    plans = spelling.plan(tokens, count, kinds, script) if cursor.stems else 0
    features.look_ahead(cursor, tokens, count)
    for step in _STEPS:
        if step and not plans & step:
            continue
        if step & spelling.JOIN:
            count = spelling.join(reader, text, count, script)
        elif step:
            spelling.respell(reader, text, count, script, step)
        features.add_words(cursor, terms, tokens, count, cursor.salt)
        if cursor.stems:
            if cursor.salt:  # So that a word learnt in one field, or in a text, is not lost on another.
                features.add_words(cursor, terms, tokens, count, unsigned(0))
            if not step and not cursor.tokens:
                features.add_clause_openings(cursor, terms, tokens, count)
            features.add_parts(cursor, terms, letters, tokens, count, kinds, is_last)
    features.advance(cursor)


@inlined
def _is_one_word(tokens: Records, count: int, kinds: int) -> bool:
    """As a name, a date or an address is."""
    touching = 0
    for at in range(1, count):
        touching += tokens[at].kind & TOUCHING != 0
    return touching == count - 1 and not kinds & UNSPACED


@kernel
def _read_around(reader: Reader, text: Bytes, at: int, passages: Records, is_last: bool) -> None:
    """Reads the window from `at` to the end of `text`, and each gap between its passages as a text of its own."""
    cursor, terms, tokens = reader.cursor, reader.terms, reader.tokens
    for each in range(len(passages) + 1):
        is_passage = each < len(passages)
        stop = signed(passages[each].start) if is_passage else len(text)
        count, kinds = split(reader.alphabet, text[:stop], min(at, stop), reader.letters, tokens)
        if each and is_passage and _is_one_word(tokens, count, kinds):
            features.add_blank(cursor, terms, tokens, count)
        elif count:
            if each:
                features.add_line_openings(cursor, terms, text, tokens, count)
            _read_window(reader, text, count, kinds, is_passage or is_last)
        if is_passage:
            features.add_passage(cursor, terms, passages[each])
            at = signed(passages[each].end)


@inlined
def _read_text(reader: Reader, boilerplate: Boilerplate, text: Bytes, start: int, end: int) -> None:
    cursor, at = reader.cursor, start
    while end > start and text[end - 1] <= 0x20:  # So that the last window has the last token.
        end -= 1
    while at < end:
        stop = window_end(text, at, end)
        count, kinds = split(reader.alphabet, text[:stop], at, reader.letters, reader.tokens)
        passages = find_passages(boilerplate, reader.tokens, count, reader.passages) if len(boilerplate.entries) else 0
        if passages:
            _read_around(reader, text[:stop], at, reader.passages[:passages], stop == end)
        elif count:
            _read_window(reader, text, count, kinds, stop == end)
        if cursor.size > CROWDED:
            _merge(reader)
        at = stop
    if cursor.stems:
        features.add_length(cursor, reader.terms, start, end)


@entry
def read(reader: Reader, boilerplate: Boilerplate, text: Bytes, stems: int) -> int:
    """Returns how many distinct terms the item has. They are the first of `reader.terms`.

    A word gives up to `stems` stems. With none, the terms are the words alone, as written and with their counts.
    """
    cursor, at, field = reader.cursor, signed(0), signed(0)
    cursor.size, cursor.stems, cursor.whole = 0, stems, features.EDGE
    while at < len(text) and field < MAX_FIELDS:
        if text[at] == READY:
            start, at = at + 1, _until_mark(text, at + 1)
            features.begin(cursor, unsigned(0))
            features.add_term(cursor, reader.terms, key_of(key_as_written(text[start:at]), WORD), start, at)
        else:
            salt, named, start, at = next_field(text, at)
            features.begin(cursor, salt)
            if salt and stems:
                features.add_name(cursor, reader.terms, start, at)
            if start > named + 1:
                features.add_number(cursor, reader.terms, text[named + 1 : start - 1], start, at)
            else:
                _read_text(reader, boilerplate, text, start, at)
            field += 1
        if cursor.size > CROWDED:
            _merge(reader)
    if cursor.whole != features.EDGE and stems:
        cursor.salt = 0
        features.add_term(cursor, reader.terms, key_of(cursor.whole, WHOLE), signed(0), len(text))
    _merge(reader)
    return int(cursor.size)
