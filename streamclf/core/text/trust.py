"""How far a model trusts each named field. Trust multiplies the weight of each of the field's terms."""

import numpy as np

from streamclf.core.compiled import Key, Records, inlined, kernel

ROWS = 256
UNNAMED = 0  # The row of a plain text, or the field "text". Other fields share it once all rows are taken.

LEAST, MOST = 0.05, 8.0
_FIRST = 0.5  # Of a named field, since even one word in it gives many features.
_RATE, _FADE, _STIFFNESS = 0.2, 0.999, 2.0

TRUST = np.dtype(
    [
        ("name", "<u8"),  # The key of the field's name, or 0 for a free row.
        ("trust", "<f4"),
        ("squares", "<f4"),  # Of recent slopes.
        ("push", "<f4"),  # What its terms did for the example being learnt,
        ("share", "<f4"),  # and their share of the squared weights. Both are 0 between examples.
    ]
)


def new_table() -> Records:
    table = np.zeros(ROWS, TRUST)
    reset(table)
    return table


def reset(table: Records) -> None:
    table["trust"], table["squares"] = _FIRST, 0.0
    table["trust"][UNNAMED] = 1.0


@inlined
def has_fields(table: Records) -> bool:
    return bool(table[UNNAMED + 1].name != 0)


@kernel
def row_for(table: Records, name: Key) -> int:
    """The row that has a field's name, or else the first that is free, or else UNNAMED."""
    for row in range(UNNAMED + 1, len(table)):
        if table[row].name == name or table[row].name == 0:
            return row
    return UNNAMED


@kernel
def step(table: Records, pushes: float) -> None:
    """An AdaGrad step on the logarithm of each trust, from the rows' `push` and `share`. `pushes` is their sum.

    Weights are normalised, so more trust in one field takes from all the others.
    """
    for row in range(len(table)):
        field = table[row]
        if row != UNNAMED and field.name == 0:
            break
        if field.share:
            slope = field.push - field.share * pushes
            field.squares = _FADE * field.squares + slope * slope
            field.trust = min(
                max(field.trust * np.exp(_RATE * slope / np.sqrt(field.squares + _STIFFNESS)), LEAST), MOST
            )
        field.push = field.share = 0.0
