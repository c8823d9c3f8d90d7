"""Why the model answered as it did. Each feature's push is found by scoring it alone, with the kernels that predict."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from streamclf.compiled import Bytes, Floats, Records, Singles, entry
from streamclf.models import vectors, words
from streamclf.models.batch import decode_text, recall
from streamclf.models.labels import NONE
from streamclf.models.neighbours import NEIGHBOUR, nearest_texts
from streamclf.models.stacker import clear
from streamclf.models.state import BOTH, TEXT_ONLY, State
from streamclf.results import Evidence, Explanation, Label, Neighbour
from streamclf.text.features import PAIR, WORD, read
from streamclf.text.vocabulary import look_up

_WORDS, _UNKNOWN_WORDS, _NEIGHBOURS = 10, 50, 5
_POSTINGS = 200_000  # Far more than a prediction spends: people read these similarities.
_SPANS = 20


@entry
def _trace(state: State, text: Bytes, best: int, rival: int, pushes: Floats, nearest: Records) -> tuple[int, int, int]:
    """Reads a text and leaves each term's push in `pushes`. Returns how many tokens, terms and neighbours there are."""
    rules, labels, sheet = state.rules, state.labels, state.desk.words
    tokens, terms = read(state.reader, text, rules.counted, state.vocabulary.head.salt)
    look_up(state.vocabulary, terms)
    examples = active = 0
    for label in labels:
        examples += label.count
        active += label.count > 0
    norm, known = words.weigh(state.counts, terms, examples, max(active, 2), rules)
    found = nearest_texts(state.memory, state.counts.features, terms, norm, np.int64(_POSTINGS), nearest)
    words.set_lifts(labels, state.desk.lifts, rules)
    for at in range(len(terms) if known and best != rival else 0):
        clear(sheet)
        if rules.textbook:
            words.add_textbook_evidence(state.counts, terms[at : at + 1], labels, rules.alpha, sheet.scores[0])
        elif rules.bayes:
            words.add_evidence(state.counts, terms[at : at + 1], norm, known, state.desk.lifts, sheet.scores, rules)
        else:
            votes = nearest_texts(
                state.memory, state.counts.features, terms[at : at + 1], norm, rules.postings, state.desk.nearest
            )
            for neighbour in state.desk.nearest[:votes]:
                sheet.scores[0, neighbour.label] += neighbour.closeness
        for kind in range(len(sheet.scores)):
            weight = state.stackers[TEXT_ONLY].weights[kind] if rules.bayes and rules.stacked else 1.0
            pushes[at] += weight * (sheet.scores[kind, best] - sheet.scores[kind, rival])
    return len(tokens), len(terms), found


@entry
def _nearest_points(state: State, vector: Singles, nearest: Records) -> int:
    rules = state.rules
    return vectors.nearest_points(state.space, state.memory, vector, rules.metric, rules.coordinates, nearest)


def explain(
    state: State, names: Sequence[Label | None], text: bytes, vector: Singles | None, probabilities: Floats
) -> Explanation:
    """The reader must already fit the text."""
    best, rival = np.argsort(-probabilities, kind="stable")[:2].tolist() if probabilities.any() else (0, 0)
    pushes, nearest = np.zeros(len(state.reader.terms)), np.zeros(_NEIGHBOURS, NEIGHBOUR)
    count, size, found = _trace(state, np.frombuffer(text, np.uint8), best, rival, pushes, nearest)
    tokens, terms = state.reader.tokens[:count], state.reader.terms[:size]
    if vector is not None and state.labels["vectors"].any():
        pushes *= state.stackers["weights"][BOTH, vectors.WORDS]
        found = _nearest_points(state, vector, nearest)
    else:
        vector = None
    known = np.append(state.counts.features["total"][terms["feature"][terms["feature"] != NONE]] > 0, False)
    known = known[np.where(terms["feature"] != NONE, np.cumsum(terms["feature"] != NONE) - 1, -1)]
    evidence, unknown = _words(text, tokens, terms, pushes[:size], known)
    evidence.sort(key=lambda each: -abs(each.weight))
    return Explanation(
        [each for each in evidence if each.weight > 0][:_WORDS],
        [each for each in evidence if each.weight < 0][:_WORDS],
        unknown[:_UNKNOWN_WORDS],
        _neighbours(state, names, nearest[:found], vector),
    )


def _words(
    text: bytes, tokens: Records, terms: Records, pushes: Floats, known: np.ndarray
) -> tuple[list[Evidence], list[str]]:
    # A feature's push is shared among the tokens that it came from.
    steps, shares = np.zeros(len(tokens) + 1), pushes / (terms["last"] - terms["first"] + 1)
    np.add.at(steps, terms["first"], shares)
    np.add.at(steps, terms["last"] + 1, -shares)
    weights = np.cumsum(steps).round(9).tolist()
    is_word = terms["kind"] == WORD
    familiar = np.isin(tokens["key"], tokens["key"][terms["first"][is_word & known]]).tolist()
    bonds = np.zeros(len(tokens) + 1)
    pairs = (terms["kind"] == PAIR) & known & (terms["last"] - terms["first"] == 1)
    bonds[terms["last"][pairs]] = np.abs(pushes[pairs]) + 1e-9

    source = decode_text(text) or ""
    if isinstance(source, list):
        places = [(at, at + 1) for at in range(len(tokens))]
    else:
        points = np.r_[0, np.cumsum(np.frombuffer(text, np.uint8) & 0xC0 != 0x80)]
        places = list(zip(points[tokens["start"]].tolist(), points[tokens["end"]].tolist(), strict=True))
    keys = tokens["key"].tolist()
    groups: defaultdict[tuple[int, ...], list[range]] = defaultdict(list)
    for phrase in _phrases(tokens, bonds.tolist(), familiar):
        groups[tuple(keys[phrase.start : phrase.stop])].append(phrase)
    evidence, unknown = [], []
    for phrases in groups.values():
        spans = [(places[phrase[0]][0], places[phrase[-1]][1]) for phrase in phrases[:_SPANS]]
        written = "".join(source[spans[0][0] : spans[0][1]])
        if not familiar[phrases[0][0]]:
            unknown.append(written)
        evidence.append(Evidence(written, sum(weights[at] for phrase in phrases for at in phrase), spans))
    return evidence, unknown


def _phrases(tokens: Records, bonds: list[float], familiar: list[bool]) -> list[range]:
    """Single characters do not read as words, so those of unspaced scripts are joined where their pair tells most."""
    touching = tokens["unspaced"][1:] & tokens["unspaced"][:-1] & (tokens["start"][1:] <= tokens["end"][:-1])
    joined = {
        at
        for at in (np.flatnonzero(touching) + 1).tolist()
        if familiar[at] == familiar[at - 1] and (not familiar[at] or bonds[at] > max(bonds[at - 1], bonds[at + 1]) / 2)
    }
    starts = [at for at in range(len(tokens)) if at not in joined]
    return list(map(range, starts, [*starts[1:], len(tokens)]))


def _neighbours(
    state: State, names: Sequence[Label | None], nearest: Records, vector: Singles | None
) -> list[Neighbour]:
    neighbours = []
    ids, texts, points = recall(state, nearest["slot"])
    for row, (closeness, _, label) in enumerate(nearest.tolist()):
        text, distance = decode_text(texts[row]) or "", None
        if vector is not None:
            point, query = points[row].astype(np.float64), vector.astype(np.float64)
            distance = float(np.linalg.norm(point - query))
            closeness = float(point @ query / (np.linalg.norm(point) * np.linalg.norm(query) or 1))
        name, written = ids[row].decode(errors="replace") or None, text if isinstance(text, str) else " ".join(text)
        neighbours.append(Neighbour(name, names[label], written, min(closeness, 1.0), distance))
    return neighbours
