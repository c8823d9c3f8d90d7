"""What a term's field and spelling do to its weight."""

import numpy as np

from streamclf.core.compiled import Records, inlined, kernel, unsigned
from streamclf.core.text.terms import WORD, kind_of
from streamclf.core.text.tokens import GUESS, PIECE, REPLACED, TENTATIVE, UNACCENTED

_FAINT = 0.2  # The weight of a spelling that only repeats another, or obscures it.
_PIECES_PER_WORD = 4
_FORMS_PER_WORD = 3  # Accented spellings that may share a plain one.


@inlined
def needs_reweighing(flags: int, fields: int) -> bool:
    """From the flags of all the terms together, and likewise their fields."""
    return bool(flags & (PIECE | UNACCENTED) or fields)


@kernel
def reweigh(table: Records, features: Records, terms: Records, found: int) -> float:
    """Multiplies each weight by the trust in its field, and makes the worse of two spellings faint.

    Returns the sum of the squared weights. Plain spellings are faint if the model knows the accented ones as well,
    since those words would count twice. The pieces of words are faint if it knows the words that they join into.
    """
    accented = plain = joined = pieces = 0
    for at in range(len(terms)):
        term = terms[at]
        if kind_of(term.key) == WORD:
            seen = features[unsigned(term.feature)].total if at < found else 0
            accented += seen * (term.flags & (REPLACED | PIECE) == REPLACED)
            plain += seen * (term.flags & UNACCENTED != 0)
            joined += term.flags & (TENTATIVE | GUESS) == TENTATIVE
            pieces += term.flags & PIECE != 0
    of_plain = 1 - (1 - _FAINT) * min(_FORMS_PER_WORD * accented / max(plain, 1), 1.0)
    of_pieces = 1 - (1 - _FAINT) * min(_PIECES_PER_WORD * joined / max(pieces, 1), 1.0)
    squares = 0.0
    for at in range(len(terms)):
        term = terms[at]
        share = (of_plain if term.flags & UNACCENTED else 1.0) * (of_pieces if term.flags & PIECE else 1.0)
        term.weight *= table[term.field].trust * share
        squares += np.float64(term.weight) * term.weight
    return squares
