"""What each code point stands for: its folded form, its plain form, and the letters that it can pass for.

Saved models hold keys made from this table, so it is a file, and owes nothing to the host's version of Unicode.
`scripts/build_alphabet.py` made it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from streamclf.core.compiled import Records

TABLE = Path(__file__).with_name("alphabet.npz")
LAST = 0x33480  # Past the last ideographs come only tags, selectors and private use. All are read as this: nothing.

# The bits of a letter's kind.
DIGIT = 1 << 0
VISIBLE = 1 << 1
ALONE = 1 << 2  # It joins no other letter in a token.
UNSPACED = 1 << 3  # Its script puts no spaces between words.
MARK = 1 << 4  # It belongs to the letter before it.
ALPHABETIC = 1 << 5  # A letter of a script that has spaces.
NUMERIC = 1 << 6  # As DIGIT, but a token has it if any of its letters does.
VARIANT = 1 << 7  # Its plain form is another letter, or nothing.
LETTER_LIKE = 1 << 8  # A symbol that is typed for a letter, as $ is.
PAUSE = 1 << 9  # Punctuation that ends a clause.
PUNCTUATION = 1 << 10
ORDINARY = 1 << 11  # Punctuation that clean text has inside words, as in don't and in addresses.
IN_ADDRESS = 1 << 12  # A word that touches it from behind is a name or a path, and no word of the language.
FOREIGN = 1 << 13  # Shifted by a script: it is of another of the scripts that have look-alikes.
UNREADABLE = 1 << 16  # Shifted by a script: it looks like no letter of that script.

LATIN, CYRILLIC, GREEK = range(3)
SCRIPTS = 3
AS_WRITTEN = 3  # In place of a script: no letter is taken for another.

# Entry `p` is the first letter that code point `p` folds to. `more` is the entry of the letter after it, or 0.
# `readings` has the letter's plain form in each script, then AS_WRITTEN. A point of 0 is nothing.
FOLDING = np.dtype([("point", "<u4"), ("kind", "<u4"), ("more", "<u4"), ("readings", "<u4", (SCRIPTS + 1,))])


@cache
def alphabet() -> Records:
    """The file holds each entry's difference from the one before, which is nearly always the same."""
    with np.load(TABLE) as stored:
        steps = stored["steps"]
    return np.cumsum(steps, axis=0, dtype="<u4", out=steps).view(FOLDING).ravel()
