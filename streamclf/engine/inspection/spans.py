"""From the pushes of features to the words that a person wrote."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from streamclf.core.compiled import Bytes, Flags, Floats, Records, entry, signed
from streamclf.core.text.alphabet import UNSPACED
from streamclf.core.text.items import Part, parts_of
from streamclf.core.text.reader import Reader
from streamclf.core.text.terms import KINDS, PAIR, PART, WORD
from streamclf.core.text.tokens import (
    BOILERPLATE,
    GUESS,
    MOST_TOKENS,
    TENTATIVE,
    TOKEN,
    TOKENS_PER_BYTE,
    split,
    window_end,
)
from streamclf.results import Evidence

_SPANS = 20

Places = NDArray[np.intp]


def in_words(text: bytes, reader: Reader, terms: Records, pushes: Floats) -> tuple[list[Evidence], list[str]]:
    """The evidence of each word and the unknown words, from an item's known `terms`. `reader` is a pin."""
    evidence: list[Evidence] = []
    unknown: list[str] = []
    parts = parts_of(text)
    tokens, owners = tokens_of(text, reader, parts)
    if not len(tokens):
        return evidence, unknown
    tokens, owners = _joined(tokens, owners, terms)
    first, stop = tokens["end"].searchsorted(terms["start"], "right"), tokens["start"].searchsorted(terms["end"])
    kinds, is_single = terms["key"] % KINDS, stop - first == 1
    # A word is familiar if it or a part of it is known. Repeats within a field are one word.
    words = tokens["key"] + owners.astype(np.uint64) * (parts[0].field is not None)
    familiar = np.isin(words, words[first[is_single & (kinds <= PART)]])
    familiar[first[kinds == WORD].clip(max=len(tokens) - 1)] = True
    weights = _shared_out(pushes, first, stop, familiar).tolist()
    bonds, pairs = np.zeros(len(tokens) + 1), (kinds == PAIR) & (stop - first == 2)
    bonds[stop[pairs] - 1] = np.abs(pushes[pairs]) + 1e-9

    points = np.r_[0, np.cumsum(np.frombuffer(text, np.uint8) & 0xC0 != 0x80)]
    starts, ends, keys = tokens["start"].tolist(), tokens["end"].tolist(), words.tolist()
    repeats: defaultdict[tuple[int, ...], list[range]] = defaultdict(list)
    for phrase in _phrases(tokens, bonds, familiar):
        repeats[tuple(keys[phrase.start : phrase.stop])].append(phrase)
    for phrases in repeats.values():
        part, written = parts[owners[phrases[0][0]]], text[starts[phrases[0][0]] : ends[phrases[0][-1]]]
        if not familiar[phrases[0][0]]:
            unknown.append(written.decode(errors="replace"))
            continue
        spans = [
            (int(owners[phrase[0]]), int(owners[phrase[0]]) + 1)
            if part.is_ready
            else (
                int(points[starts[phrase[0]]] - points[part.start]),
                int(points[ends[phrase[-1]]] - points[part.start]),
            )
            for phrase in phrases[:_SPANS]
        ]
        weight = sum(weights[at] for phrase in phrases for at in phrase)
        evidence.append(Evidence(written.decode(errors="replace"), weight, spans, part.field))
    return evidence, unknown


@entry
def _split_window(reader: Reader, text: Bytes, start: int, end: int, tokens: Records) -> tuple[int, int]:
    """Returns how many tokens the window from `start` has, and where it ends."""
    stop = window_end(text, start, end)
    return split(reader.alphabet, text[:stop], start, reader.letters, tokens)[0], signed(stop)


def tokens_of(text: bytes, reader: Reader, parts: list[Part]) -> tuple[Records, Places]:
    """The tokens of all parts, and the part of each. A number or a ready token is one token."""
    data, room = np.frombuffer(text, np.uint8), np.empty(min(TOKENS_PER_BYTE * len(text), MOST_TOKENS) + 2, TOKEN)
    found, owners = [room[:0]], []
    for owner, part in enumerate(parts):
        at = part.start
        if part.is_ready or part.is_number:
            found.append(np.array([(hash(text[at : part.end]) % 2**63, at, part.end, 0, 0, 0, 0, 0)], TOKEN))
            owners.append(owner)
            continue
        while at < part.end:
            count, at = _split_window(reader, data, at, part.end, room)
            found.append(room[:count].copy())
            owners += [owner] * count
    return np.frombuffer(b"".join(each.tobytes() for each in found), TOKEN), np.array(owners, np.intp)


def _joined(tokens: Records, owners: Places, terms: Records) -> tuple[Records, Places]:
    """Tokens that the model knows as one word, such as those of "s p a m" or of boilerplate, are shown as one."""
    words = terms[(terms["key"] % KINDS == WORD) & (terms["flags"] & (TENTATIVE | GUESS | BOILERPLATE) != 0)]
    first, stop = tokens["end"].searchsorted(words["start"], "right"), tokens["start"].searchsorted(words["end"])
    tokens, kept = tokens.copy(), np.ones(len(tokens), np.bool_)
    for start, end in set(zip(first.tolist(), stop.tolist(), strict=True)):
        if end - start > 1:
            tokens["key"][start] = hash(tokens["key"][start:end].tobytes()) % 2**63
            tokens["end"][start], kept[start + 1 : end] = tokens["end"][end - 1], False
    return tokens[kept], owners[kept]


def _shared_out(pushes: Floats, starts: Places, stops: Places, familiar: Flags) -> Floats:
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
