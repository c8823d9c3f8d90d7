"""From the pushes of features to the words that a person wrote."""

from collections import defaultdict

import numpy as np

from streamclf.compiled import Flags, Floats, Records
from streamclf.results import Evidence
from streamclf.text.alphabet import UNSPACED
from streamclf.text.features import KINDS, PAIR, PART, WORD, Reader
from streamclf.text.items import decode_item

_SPANS = 20


def in_words(
    text: bytes, reader: Reader, count: int, terms: Records, pushes: Floats
) -> tuple[list[Evidence], list[str]]:
    """The evidence of each word and the unknown words, from the known `terms` of the `count` tokens just read."""
    bounds = reader.bounds[: count + 1]
    firsts, lasts = reader.letters[bounds[:-1]], reader.letters[bounds[1:] - 1]
    kinds, first, last = terms["key"] % KINDS, terms["first"].astype(np.intp), terms["last"].astype(np.intp)
    # A word is familiar if it or a part of it is known.
    familiar = np.isin(lasts["key"], lasts["key"][first[(kinds == WORD) | ((kinds == PART) & (first == last))]])
    weights = _shared_out(pushes, first, last + 1, familiar).tolist()
    bonds, pairs = np.zeros(count + 1), (kinds == PAIR) & (last - first == 1)
    bonds[last[pairs]] = np.abs(pushes[pairs]) + 1e-9

    source = decode_item(text) or ""
    if isinstance(source, dict):
        return [], []
    starts, ends = list(range(count)), list(range(1, count + 1))
    if isinstance(source, str):
        points = np.r_[0, np.cumsum(np.frombuffer(text, np.uint8) & 0xC0 != 0x80)]
        starts, ends = points[firsts["start"]].tolist(), points[lasts["end"]].tolist()
    keys = lasts["key"].tolist()
    repeats: defaultdict[tuple[int, ...], list[range]] = defaultdict(list)
    for phrase in _phrases(lasts, bonds, familiar):
        repeats[tuple(keys[phrase.start : phrase.stop])].append(phrase)
    evidence, unknown = [], []
    for phrases in repeats.values():
        spans = [(starts[phrase[0]], ends[phrase[-1]]) for phrase in phrases[:_SPANS]]
        written = "".join(source[slice(*spans[0])])
        if familiar[phrases[0][0]]:
            evidence.append(Evidence(written, sum(weights[at] for phrase in phrases for at in phrase), spans))
        else:
            unknown.append(written)
    return evidence, unknown


def _shared_out(pushes: Floats, starts: Records, stops: Records, familiar: Flags) -> Floats:
    """Each feature's push, shared evenly among the familiar tokens that it came from."""
    so_far, steps = np.r_[0, np.cumsum(familiar)], np.zeros(len(familiar) + 1)
    shares = pushes / np.maximum(so_far[stops] - so_far[starts], 1)
    np.add.at(steps, starts, shares)
    np.add.at(steps, stops, -shares)
    return np.cumsum(steps).round(9)


def _phrases(tokens: Records, bonds: Floats, familiar: Flags) -> list[range]:
    """Single characters do not read as words, so those of unspaced scripts are joined where their pair tells most."""
    touching = (tokens["kind"][1:] & tokens["kind"][:-1] & UNSPACED > 0) & (tokens["start"][1:] <= tokens["end"][:-1])
    strong = bonds[1:-1] > np.maximum(bonds[:-2], bonds[2:]) / 2
    joined = touching & (familiar[1:] == familiar[:-1]) & (strong | ~familiar[1:])
    starts = [0, *(np.flatnonzero(~joined) + 1).tolist()] if len(tokens) else []
    return list(map(range, starts, [*starts[1:], len(tokens)]))
