"""The features that tokens and numbers give."""

from streamclf.core.compiled import Bytes, Key, Record, Records, inlined, kernel, rough_log, signed, unsigned
from streamclf.core.text.alphabet import ALPHABETIC, DIGIT, NUMERIC, PAUSE, UNSPACED
from streamclf.core.text.terms import PAIR, PART, WORD, key_of, write
from streamclf.core.text.tokens import (
    BOILERPLATE,
    CLAUSE,
    FIELD_NAME,
    FRESH,
    GUESS,
    IN_CODE,
    PLAIN_WORD,
    TENTATIVE,
    TOUCHING,
    extend,
)

OPENING = 128  # Tokens. Further in, a text has words enough, and their parts and pairs add only time.
SHORTEST_STEM, SHORTEST_TYPO = 4, 3  # Letters.
_GREETING = 32  # Tokens. Up to here, a clause may be where the text really begins.
_ROUNDINGS = (54, 52, 50, 48, 45)  # Bits dropped from a float64. The steps are from 16 times down to under 1%.
_NEW_LINE = ord("\n")
EDGE, _LENGTH, _SIZE = unsigned(1), unsigned(2), unsigned(3)


@inlined
def begin(cursor: Record, salt: Key) -> None:
    cursor.salt, cursor.tokens, cursor.length = salt, 0, 0
    cursor.before = cursor.earlier = EDGE


@inlined
def add_passage(cursor: Record, terms: Records, passage: Record) -> None:
    """Boilerplate is one word, in whatever field. The text begins anew after it."""
    write(terms[unsigned(cursor.size)], passage.key, passage.start, passage.end, FRESH | BOILERPLATE)
    cursor.size += 1
    cursor.whole = extend(cursor.whole, passage.key)
    cursor.tokens, cursor.length = 0, cursor.length + cursor.tokens
    cursor.before = cursor.earlier = EDGE


@inlined
def pair_of(left: Key, right: Key) -> Key:
    return extend(extend(left, EDGE), right)


@inlined
def _put(cursor: Record, terms: Records, size: int, key: Key, span: tuple[int, int], flags: int) -> int:
    """Returns the new size. The term is written in any case, to save a branch, and stays only if it is FRESH."""
    write(terms[unsigned(size)], key + cursor.salt, span[0], span[1], flags)
    return size + (flags & FRESH)


@kernel
def add_term(cursor: Record, terms: Records, key: Key, start: int, end: int) -> None:
    cursor.size = _put(cursor, terms, cursor.size, key, (start, end), signed(FRESH))


@inlined
def add_name(cursor: Record, terms: Records, start: int, end: int) -> None:
    """That a named field is present."""
    cursor.size = _put(cursor, terms, cursor.size, unsigned(PAIR), (start, end), signed(FRESH | FIELD_NAME))
    cursor.whole = extend(cursor.whole, cursor.salt)


@kernel
def add_words(cursor: Record, terms: Records, tokens: Records, count: int, salt: Key) -> None:
    size, plain = cursor.size, PLAIN_WORD * (salt == 0 and cursor.stems > 0)
    for at in range(count):
        token = tokens[at]
        is_plain = (token.kind & (ALPHABETIC | NUMERIC | IN_CODE) == ALPHABETIC) & (
            token.stop - token.first >= SHORTEST_TYPO
        )
        flags = token.flags | plain * is_plain
        write(terms[unsigned(size)], key_of(token.key, WORD) + salt, token.start, token.end, flags)
        size += flags & FRESH
    cursor.size = size


@inlined
def _add_word_parts(cursor: Record, terms: Records, size: int, letters: Records, token: Record) -> int:
    """Its stems, and which of its last letters are digits, under a bit that marks its length."""
    first, stop, span, flags = signed(token.first), signed(token.stop), (token.start, token.end), signed(token.flags)
    if token.kind & NUMERIC:
        pattern = 1
        for at in range(max(first, stop - 32), stop):
            pattern = 2 * pattern + (letters[unsigned(at)].kind & DIGIT)
        size = _put(cursor, terms, size, key_of(unsigned(pattern), PART), span, flags * (pattern & (pattern - 1) != 0))
    for length in range(SHORTEST_STEM, SHORTEST_STEM + cursor.stems):
        stem = letters[unsigned(min(first + length, stop) - 1)].key
        size = _put(cursor, terms, size, key_of(stem, PART), span, flags * (stop - first >= length))
    return size


@kernel
def add_parts(
    cursor: Record, terms: Records, letters: Records, tokens: Records, count: int, kinds: int, is_last: bool
) -> None:
    """The pairs, triples and parts of words that FRESH tokens are in. `is_last` if no window follows."""
    size, passed, before, earlier = cursor.size, cursor.tokens, cursor.before, cursor.earlier
    start_1 = start_2 = tokens[0].start  # Of the tokens one and two back, as are the flags.
    flags_1 = flags_2 = signed(0)
    reach = count if kinds & UNSPACED else min(max(OPENING - passed, 0), count)
    for at in range(reach):
        token, position = tokens[at], passed + at
        own, is_unspaced = signed(token.flags), token.kind & UNSPACED != 0
        if (position < OPENING or is_unspaced) and (own | flags_1 | flags_2) & FRESH:
            pair = pair_of(before, token.key)
            size = _put(cursor, terms, size, key_of(pair, PAIR), (start_1, token.end), own | flags_1)
            if position == 1 or (is_unspaced and 1 < position < OPENING):
                triple = key_of(pair_of(earlier, pair), PART)
                size = _put(cursor, terms, size, triple, (start_2, token.end), own | flags_1 | flags_2)
            if position < OPENING and not is_unspaced:
                size = _add_word_parts(cursor, terms, size, letters, token)
        before, earlier, start_1, start_2, flags_1, flags_2 = token.key, before, token.start, start_1, own, flags_1
    last = tokens[count - 1]
    closing = key_of(pair_of(last.key, EDGE), PAIR)
    cursor.size = _put(cursor, terms, size, closing, (last.start, last.end), signed(last.flags) * is_last)


@kernel
def add_clause_openings(cursor: Record, terms: Records, tokens: Records, count: int) -> None:
    """How a text begins and then, in case that is a greeting, what each early clause would give if it came first."""
    size, doubt = cursor.size, 0
    for at in range(min(count - 1, _GREETING)):
        if at == 0 or (tokens[at - 1].kind & PAUSE and tokens[at].kind & (TOUCHING | UNSPACED) != TOUCHING):
            one, two = tokens[at], tokens[at + 1]
            flags = one.flags | CLAUSE | doubt
            size = _put(cursor, terms, size, key_of(pair_of(EDGE, one.key), PAIR), (one.start, one.end), flags)
            triple = key_of(pair_of(EDGE, pair_of(one.key, two.key)), PART)
            size = _put(cursor, terms, size, triple, (one.start, two.end), flags | two.flags)
            doubt = TENTATIVE | GUESS
    if size > cursor.size + 2:  # Most texts are one clause, whose opening `add_parts` gives.
        cursor.size = size


@kernel
def add_line_openings(cursor: Record, terms: Records, text: Bytes, tokens: Records, count: int) -> None:
    """After a header come its last blanks, such as a name and a date, so the text may begin on any early line."""
    for at in range(1, min(count - 1, _GREETING)):
        one, two = tokens[at], tokens[at + 1]
        for byte in text[tokens[at - 1].end : one.start]:
            if byte == _NEW_LINE:
                add_term(cursor, terms, key_of(pair_of(EDGE, one.key), PAIR), signed(one.start), signed(one.end))
                add_term(
                    cursor,
                    terms,
                    key_of(pair_of(EDGE, pair_of(one.key, two.key)), PART),
                    signed(one.start),
                    signed(two.end),
                )
                break


@inlined
def look_ahead(cursor: Record, tokens: Records, count: int) -> None:
    """Notes where the cursor will stand after a window, before its tokens are respelt."""
    whole = cursor.whole
    for at in range(count):
        whole = extend(whole, tokens[at].key)
    cursor.whole, cursor.next_tokens = whole, cursor.tokens + count
    cursor.next_before, cursor.next_earlier = (
        tokens[count - 1].key,
        tokens[count - 2].key if count > 1 else cursor.before,
    )


@inlined
def add_blank(cursor: Record, terms: Records, tokens: Records, count: int) -> None:
    """What fills a blank in boilerplate gives its words, but no pairs, no opening and no length."""
    add_words(cursor, terms, tokens, count, cursor.salt)
    look_ahead(cursor, tokens, count)


@inlined
def advance(cursor: Record) -> None:
    cursor.before, cursor.earlier, cursor.tokens = cursor.next_before, cursor.next_earlier, cursor.next_tokens


@inlined
def add_length(cursor: Record, terms: Records, start: int, end: int) -> None:
    length = cursor.length + cursor.tokens
    if length:
        add_term(cursor, terms, key_of(pair_of(_LENGTH, unsigned(3 * rough_log(length))), PAIR), start, end)


@kernel
def add_number(cursor: Record, terms: Records, digits: Bytes, start: int, end: int) -> None:
    """A number's exact value, and its size at several roundings. `digits` are its bits in hexadecimal."""
    bits, value = unsigned(0), _SIZE
    for at in range(len(digits)):
        bits = bits << unsigned(4) | unsigned((digits[at] & 15) + 9 * (digits[at] >> 6))
        value = extend(value, unsigned(digits[at]))
    add_term(cursor, terms, key_of(value, WORD), start, end)
    cursor.whole = extend(cursor.whole, value)
    for dropped in _ROUNDINGS:
        if cursor.stems:
            size = pair_of(_SIZE + unsigned(dropped), bits >> unsigned(dropped))
            add_term(cursor, terms, key_of(size, PART), start, end)
