"""The plain spelling of odd tokens, found without the model.

`plan` marks the odd ones. `respell` then replaces single tokens (número, 臺, h4te, look-alike letters), and `join`
replaces stretches of them (h a t e, ha*te, 免*费). Their features are derived beside those of the text as written.
"""

from streamclf.core.compiled import Bytes, Ints, Record, Records, inlined, kernel, signed, unsigned
from streamclf.core.text.alphabet import (
    ALONE,
    ALPHABETIC,
    AS_WRITTEN,
    DIGIT,
    FOREIGN,
    IN_ADDRESS,
    LAST,
    LATIN,
    LETTER_LIKE,
    MARK,
    NUMERIC,
    ORDINARY,
    PAUSE,
    SCRIPTS,
    UNREADABLE,
    UNSPACED,
    VARIANT,
    VISIBLE,
)
from streamclf.core.text.reader import Reader
from streamclf.core.text.tokens import (
    FRESH,
    IN_CODE,
    PIECE,
    REPLACED,
    SCRIPT_SHIFT,
    SEED,
    SINGLE,
    SPELT_OUT,
    TENTATIVE,
    TOUCHING,
    UNACCENTED,
    decode,
    with_point,
)

# A token's plan.
UNACCENT = 1 << 0
UNMASK = 1 << 1  # Some of its letters or digits stand for others.
JOIN = 1 << 2  # It continues the token before it.
RUN = 1 << 3  # It begins a word that is spelt out.
DROP = 1 << 4  # It is a symbol between the characters of an unspaced script.

_WORD = ALPHABETIC | NUMERIC
_ALL_FOREIGN = FOREIGN * ((1 << SCRIPTS) - 1)
_MOST_SEPARATORS = 3  # Symbols between two parts of a word.
_SHORTEST_RUN, _SURE_RUN = 3, 4  # Letters. Three are often an abbreviation, as U.S.A. is.
_SHORTEST_NAME = 7  # Bytes, with its @.
_LONG = 128  # Tokens.
_NO_LINK = 1 << 30


@kernel
def spell(alphabet: Records, text: Bytes, flags: int, points: Ints) -> int:
    """Writes the plain letters of a token with these `flags`, and returns how many they are. Marks are negative.

    Spaces and inserted symbols are left out.
    """
    script = flags >> SCRIPT_SHIFT & 3 if flags & TENTATIVE else AS_WRITTEN
    kept = _WORD | UNSPACED | (0 if flags & SPELT_OUT or script == AS_WRITTEN else LETTER_LIKE)
    size, at, is_kept = 0, 0, False
    while at < len(text):
        point, at = decode(text, at)
        folding = alphabet[unsigned(min(point, LAST))]
        while True:
            point = signed(folding.readings[script])
            is_kept = is_kept if folding.kind & MARK else folding.kind & kept != 0
            points[unsigned(size)] = -point if folding.kind & MARK and folding.point else point
            size += is_kept and point != 0
            if not folding.more:
                break
            folding = alphabet[folding.more]
    return size


@kernel
def main_script(tokens: Records, count: int, kinds: int) -> int:
    """The script that most of the tokens can be read in."""
    best, fewest = LATIN, count + 1
    for script in range(SCRIPTS if kinds & FOREIGN << LATIN else 0):
        unreadable = 0
        for at in range(count):
            unreadable += tokens[at].kind & UNREADABLE << script != 0
        if unreadable < fewest:
            best, fewest = script, unreadable
    return best


@inlined
def _script_for(kind: int, main: int) -> int:
    """The text's script if a word can be read in it. Else any that it can, unless it is wholly in another."""
    if not kind & UNREADABLE << main:
        return main
    for script in range(SCRIPTS):
        if not kind & UNREADABLE << script and (kind & _ALL_FOREIGN == _ALL_FOREIGN or not kind & FOREIGN << script):
            return script
    return AS_WRITTEN


@inlined
def _is_symbol(token: Record) -> bool:
    return bool(token.kind & (VISIBLE | _WORD | UNSPACED) == VISIBLE)


@inlined
def _past_symbols(tokens: Records, at: int) -> int:
    last = at + _MOST_SEPARATORS
    while at < last and _is_symbol(tokens[unsigned(at)]):
        at += 1
    return at


@kernel
def _link(tokens: Records, at: int) -> tuple[int, int]:
    """The single letter after this one, and how they are parted: twice the spaces, plus one if by no symbol."""
    to, spaces = _past_symbols(tokens, at + 1), 0
    if not (tokens[to].kind & SINGLE and tokens[to].kind & _WORD):
        return at, signed(_NO_LINK)
    for each in range(at, to):
        spaces += max(signed(tokens[each + 1].start) - signed(tokens[each].end), 0)
    return to, 2 * spaces + (to == at + 1)


@kernel
def _end_of_run(tokens: Records, at: int) -> tuple[int, int]:
    """The last of the evenly parted single letters from this one, and how many they are."""
    to, first = _link(tokens, at)
    last, length, link, letters = at, 1, first, tokens[at].kind & ALPHABETIC != 0
    while link == first != _NO_LINK:
        last, length, letters = to, length + 1, letters or tokens[to].kind & ALPHABETIC != 0
        to, link = _link(tokens, last)
    is_next_word = length == 2 and link // 2 < first // 2  # As in "a b.a.d".
    return (at, signed(1)) if is_next_word or not letters else (last, length)


@kernel
def _end_of_word(tokens: Records, at: int) -> int:
    """The last of the tokens from this one that are one word with symbols in it, or in place of its letters."""
    last, to, kinds, like_letters = at, at + 1, signed(tokens[at].kind), True
    while tokens[to].kind & TOUCHING and not tokens[to].kind & UNSPACED and to - last <= _MOST_SEPARATORS + 1:
        kind = signed(tokens[to].kind)
        like_letters = kind & _WORD != 0 or (like_letters and kind & LETTER_LIKE != 0)
        if like_letters and not kind & PAUSE:
            last, kinds = to, kinds | kind
        to += 1
    return last if kinds & ALPHABETIC else at


@inlined
def _may_be_odd(kind: int, following: int, main: int) -> bool:
    """A quick test that most tokens fail. It has no branch, since each part alone cannot be guessed."""
    is_word, is_symbol = kind & _WORD != 0, following & (_WORD | UNSPACED | TOUCHING) == TOUCHING
    return bool(
        (kind & (VARIANT | FOREIGN << main) != 0)
        | (kind & _WORD == _WORD)
        | (kind & _ALL_FOREIGN == _ALL_FOREIGN)
        | (is_word & (kind & following & SINGLE != 0))
        | ((kind & (_WORD | UNSPACED) != 0) & is_symbol)
        | ((kind & LETTER_LIKE != 0) & (kind & (PAUSE | TOUCHING) != PAUSE | TOUCHING) & (following & TOUCHING != 0))
    )


@inlined
def _seems_clean(tokens: Records, count: int, kinds: int) -> bool:
    """Whether a long stretch has no odd letter, and begins with few odd words. It has words enough without those."""
    if count <= _LONG or kinds & (VARIANT | FOREIGN << LATIN):
        return False
    odd = words = 0
    for at in range(_LONG):
        kind, following, third = tokens[at].kind, tokens[at + 1].kind, tokens[at + 2].kind
        is_word = kind & (_WORD | UNSPACED) != 0
        is_parted = (following & (_WORD | UNSPACED | TOUCHING) == TOUCHING) & (third & TOUCHING != 0)
        odd += is_word & (
            (kind & _WORD == _WORD) | is_parted | ((kind & following & SINGLE != 0) & ((kind | following) & ALONE == 0))
        )
        words += is_word
    return 5 * odd < 2 * words


@kernel
def plan(tokens: Records, count: int, kinds: int, main: int) -> int:
    """Sets the plan of each token, and returns all of them together."""
    plans = masked = longest = joined = words = pieces = 0
    for at in range(0 if _seems_clean(tokens, count, kinds) else count):
        token = tokens[at]
        kind, following = signed(token.kind), signed(tokens[at + 1].kind)
        # Ordinary punctuation, which a space follows, is passed over.
        is_ordinary = (following & PAUSE != 0) & (tokens[at + 2].kind & TOUCHING == 0) & (kind & (SINGLE | ALONE) == 0)
        if not _may_be_odd(kind, following * (not is_ordinary), main):
            continue
        script = _script_for(kind, main)
        if (
            script != AS_WRITTEN
            and kind & ALPHABETIC
            and kind & (NUMERIC * (not token.plan & JOIN) | FOREIGN << script)
        ):
            token.plan |= UNMASK
            masked += 1
        if kind & VARIANT and kind & (_WORD | UNSPACED):
            token.plan |= UNACCENT
        if token.plan & UNACCENT or (token.plan & UNMASK and kind & _ALL_FOREIGN == _ALL_FOREIGN):
            token.flags |= REPLACED
        if kind & UNSPACED:
            plans |= _plan_drop(tokens, at)
        elif at >= joined and kind & (_WORD | LETTER_LIKE):
            last, length = _end_of_run(tokens, at) if kind & SINGLE and kind & _WORD else (at, signed(1))
            end = _end_of_word(tokens, at)
            if last > end or (last == end and length > 2):
                token.plan |= RUN
                longest = max(longest, length)
            joined = max(last, end) + 1
            words, pieces = words + (joined > at + 1), pieces + joined - at - 1
            together = kind
            for each in range(at + 1, joined):
                tokens[each].plan |= JOIN
                together |= tokens[each].kind
            if joined > at + 1 and not _is_ordinary(token, tokens[joined - 1], together, length):
                plans |= JOIN
        plans |= token.plan
    broken_up = longest >= _SURE_RUN or (words > 1 and 2 * (words + pieces) > count)
    masks_numbers = masked > 1 and 4 * masked >= count
    if broken_up or masks_numbers:
        _plan_for_disguise(tokens, count, broken_up, masks_numbers)
    return plans | JOIN * broken_up


@inlined
def _is_ordinary(first: Record, last: Record, kinds: int, run: int) -> bool:
    """Whether clean text has such stretches, as it has don't, U.S. and @someone. They alone are not worth joining."""
    if first.plan & RUN:
        return run < _SHORTEST_RUN
    return bool(kinds & ORDINARY or (first.kind & IN_ADDRESS and last.end - first.start >= _SHORTEST_NAME))


@inlined
def _plan_drop(tokens: Records, at: int) -> int:
    """Punctuation between characters stays, unless it comes after each of them."""
    to = _past_symbols(tokens, at + 1)
    if to == at + 1 or not tokens[to].kind & UNSPACED:
        return 0
    repeats = tokens[to + 1].kind & PAUSE or (at > 0 and tokens[at - 1].plan & DROP)
    if tokens[at + 1].kind & PAUSE and not repeats:
        return 0
    for each in range(at + 1, to):
        tokens[each].plan |= DROP
    return DROP


@kernel
def _plan_for_disguise(tokens: Records, count: int, broken_up: bool, masks_numbers: bool) -> None:
    """What is innocent in a clean text is not in one that is plainly disguised: any piece of a word, and numbers."""
    for at in range(count):
        token = tokens[at]
        if broken_up and (token.plan & JOIN or (at + 1 < count and tokens[at + 1].plan & JOIN)):
            token.flags |= PIECE | REPLACED
        if masks_numbers and token.kind & NUMERIC:
            token.plan |= UNMASK
            token.flags |= REPLACED * (token.kind & ALPHABETIC != 0)


@kernel
def _replace(reader: Reader, text: Bytes, token: Record, flags: int) -> None:
    """Gives a token its plain letters, which go after those that the reader has."""
    first = size = signed(reader.cursor.letters)
    key, kind = SEED, token.kind & ~(NUMERIC | DIGIT)
    for point in reader.points[: spell(reader.alphabet, text[token.start : token.end], flags, reader.points)]:
        is_digit = 0x30 <= point <= 0x39
        key, kind, size = with_point(key, signed(point)), kind | NUMERIC * is_digit, size + (point >= 0)
        letter = reader.letters[unsigned(size - 1)]
        letter.key, letter.kind = key, DIGIT * is_digit
    if size > first:
        token.key, token.first, token.stop, token.kind, token.flags = key, first, size, kind, flags
        reader.cursor.letters = size


@kernel
def respell(reader: Reader, text: Bytes, count: int, main: int, step: int) -> None:
    """Replaces the tokens whose plan has `step`, which is UNACCENT or UNMASK. Only those are then FRESH."""
    tokens = reader.tokens
    for at in range(count):
        token = tokens[at]
        token.flags = 0
        if token.plan & step and _has_own_bytes(tokens, at, count):
            script = _script_for(signed(token.kind), main)
            _replace(
                reader, text, token, FRESH | (UNACCENTED if step == UNACCENT else TENTATIVE | script << SCRIPT_SHIFT)
            )


@inlined
def _has_own_bytes(tokens: Records, at: int, count: int) -> bool:
    """It has not if it shares a character with another token, as those of ½ do."""
    token = tokens[at]
    return (at == 0 or tokens[at - 1].end <= token.start) and (at + 1 == count or token.end <= tokens[at + 1].start)


@kernel
def join(reader: Reader, text: Bytes, count: int, main: int) -> int:
    """Joins and drops tokens as planned, and returns how many are left. Only those that changed are then FRESH."""
    tokens, kept, at, end = reader.tokens, 0, 0, 0
    while at < count:
        after_gap = tokens[at].plan & DROP != 0
        while tokens[unsigned(at)].plan & DROP:
            at += 1
        tokens[unsigned(kept)] = tokens[unsigned(at)]
        token, first = tokens[unsigned(kept)], at
        token.flags = (FRESH | TENTATIVE) * after_gap
        at += 1
        while at < count and tokens[unsigned(at)].plan & JOIN:
            token.end, token.kind = tokens[unsigned(at)].end, token.kind | tokens[unsigned(at)].kind & ~IN_CODE
            at += 1
        if at > first + 1 and token.start >= end:  # Each byte is spelt once at most, which bounds the letters.
            script, end = _script_for(signed(token.kind), main), signed(token.end)
            _replace(
                reader, text, token, FRESH | TENTATIVE | SPELT_OUT * (token.plan & RUN != 0) | script << SCRIPT_SHIFT
            )
        kept += 1
    return kept
