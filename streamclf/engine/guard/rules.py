"""The reasons for which labels are held, and the evidence for each.

Labels under trial are held if they are `contradicted` or have tags `omitted`, and only if teaching them also does
`harm`. So a new kind of text, which the model gets wrong at no cost to the others, is learnt.
"""

import numpy as np

from streamclf.core.compiled import MISSING, Floats, Ints, Records, spans
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine.core import Engine
from streamclf.engine.guard.monitor import FAR_FEWER, SAMPLES, SURPRISE

FEWEST = 24  # Examples, to judge by.
_MOST_PROBES = 600
_TOLERATED = 0.005  # Of accuracy, or of F1.
SIGNIFICANT = 3.0  # Standard errors.
_STRANGE = 0.75  # How often a text of a new kind has fewer known words than a usual one.
_DISTINCT = 0.58  # How often a label's own text must look more like it than another does.
_COMPARED, _PLAINLY_DISTINCT = 32, 0.75  # A first look at so many texts on each side settles most runs.


def witnesses(engine: Engine, slots: Ints) -> Ints:
    """The taught examples from before these, less the latest quarter, which may be the start of whatever is new."""
    examples = in_use(engine.state.memory)[: slots[0] if len(slots) else 0]
    earlier = np.flatnonzero(examples["present"] & (examples["teaches"] != MISSING) & (examples["trial"] == MISSING))
    return earlier[: len(earlier) - len(earlier) // 4].astype(np.int32)


def are_like_mistakes(engine: Engine, slots: Ints, found: Records) -> bool:
    """Whether the labels of untaught examples are better explained as the model's mistakes than by chance."""
    sizes = np.unique(engine.state.memory.examples["column"][slots], return_counts=True)[1]
    by_chance = sizes @ np.log(sizes / len(slots)) - len(sizes) * np.log(len(slots)) / 2
    return bool(by_chance <= _as_mistakes(engine, found).sum())


def lack_of_support(engine: Engine, slots: Ints, found: Records, others: Ints) -> float:
    """By how many standard errors untaught examples are less supported than the `others` of their classes.

    So a model that does not know a class's texts contradicts nothing. It is 0 unless half of them may as well be
    any texts.
    """
    slots, support = slots[~np.isnan(found["support"])], found["support"][~np.isnan(found["support"])]
    if np.log((1 + np.exp(-support)) / 2).sum() <= 0:
        return 0.0
    kinds, ours = np.unique(_kinds(engine, slots), return_inverse=True)
    columns, count = engine.state.memory.examples["column"], len(kinds)
    others = spread(others[np.isin(columns[others], columns[slots], kind="table")], _MOST_PROBES)
    peers = spread(others[np.isin(_kinds(engine, others), kinds, kind="table")], _MOST_PROBES // 3)
    usual = engine.judge(peers)["support"]
    theirs, usual = kinds.searchsorted(_kinds(engine, peers[~np.isnan(usual)])), usual[~np.isnan(usual)]
    our_sizes, sizes = np.bincount(ours), np.bincount(theirs, minlength=count)
    if not (is_matched := sizes[ours] > 0).any():
        return 0.0
    gaps = (support - (np.bincount(theirs, usual, count) / np.maximum(sizes, 1))[ours])[is_matched]
    weight = len(gaps) + (our_sizes[sizes > 0] ** 2 / sizes[sizes > 0]).sum()
    return float(-gaps.sum() / np.sqrt(max(usual.var(), gaps.var() / 4, 1e-9) * weight))


def _kinds(engine: Engine, slots: Ints) -> Ints:
    """For each example, a number that stands for its first class and for how many it has, since support adds up."""
    counts = np.bincount(engine.head.tags(engine.state, slots).owners, minlength=len(slots))
    return np.asarray(engine.state.memory.examples["column"][slots] + counts * len(engine.state.labels), np.int32)


def are_unfamiliar(engine: Engine, slots: Ints, others: Ints) -> bool:
    """Whether the `others` knew far less of these texts than the first of them knew of the last."""
    first, last = np.split(others, [2 * len(others) // 3])
    return bool((_known_to(engine, others, slots)[:, None] < _known_to(engine, first, last)).mean() > _STRANGE)


def _known_to(engine: Engine, earlier: Ints, slots: Ints) -> Floats:
    """Each text's share of weight in features that are as old as the `earlier` examples, going by their numbers."""
    memory = engine.state.memory

    def postings(examples: Records) -> Records:
        return memory.postings.take(spans(examples["first_posting"], examples["postings"].astype(np.int64)))

    examples, newest = memory.examples.take(spread(slots, _COMPARED)), postings(memory.examples.take(earlier[-FEWEST:]))
    own, owners = postings(examples), np.repeat(np.arange(len(examples)), examples["postings"])
    weights = own["weight"] ** 2 * (own["feature"] <= newest["feature"].max(initial=0))
    return np.asarray(np.bincount(owners, weights, len(examples)) / examples["norm"] ** 2)


def have_tags_omitted(engine: Engine, slots: Ints, found: Records, probes: Ints) -> bool:
    """Whether untaught examples lack clearly more of the labels that the model gives them than others do.

    A label that none of them has does not count: it has gone out of use.
    """
    if engine.state.trials["several"][SAMPLES] <= FAR_FEWER or found["true"].sum() >= found["given"].sum():
        return False
    current = {label for labels in engine.labels_of(slots, now=True) for label in labels}

    def surplus(some: Ints) -> Floats:
        pairs = zip(engine.answers_without(some).labels, engine.labels_of(some, now=True), strict=True)
        return np.array([len(current.intersection(given)) - len(current.intersection(true)) for given, true in pairs])

    lacking, usual = surplus(slots), surplus(probes)
    return bool(lacking.mean() - usual.mean() > SIGNIFICANT * np.hypot(_error(lacking), _error(usual)))


def is_indistinct(engine: Engine, slots: Ints, column: int) -> bool:
    """Whether the taught examples of a new class look no more like it than the others' do, each while left out."""
    examples = in_use(engine.state.memory)
    others = present_slots(engine.state.memory, (examples["teaches"] != MISSING) & (examples["column"] != column))
    if len(others) < FEWEST:
        return False

    def distinctness(most: int) -> float:
        some = spread(others, most)
        ours, theirs = (engine.judge(each, column=column)["lift"] for each in (spread(slots, len(some)), some))
        return float(np.sign(ours[:, None] - theirs).mean() / 2 + 0.5)

    return distinctness(_COMPARED) < _PLAINLY_DISTINCT and distinctness(len(slots) // 2 + _COMPARED) < _DISTINCT


def harm(before: Records, after: Records) -> tuple[float, bool]:
    """The fall of micro F1 on the same probes, and whether it is more than is tolerated or could be chance."""
    labels, later = (each["given"] + each["true"] for each in (before, after))
    f1 = 2 * _soft_hits(before).sum() / max(labels.sum(), 1)
    losses = (2 * (_soft_hits(before) - _soft_hits(after)) - f1 * (labels - later)) * len(later) / max(later.sum(), 1)
    return float(losses.mean()), bool(losses.mean() > max(_TOLERATED, 1.5 * _error(losses)))


def are_exact(found: Records) -> Records:
    return (found["hits"] == found["given"]) & (found["hits"] == found["true"])


def likelihoods(engine: Engine, found: Records) -> Floats:
    """The probability of each example's label, with room for surprises."""
    return np.asarray((1 - SURPRISE) * found["own"] + SURPRISE / max(len(engine.names), 2))


def _as_mistakes(engine: Engine, found: Records) -> Floats:
    """The log-likelihood of each label if only the model's mistakes are sent."""
    samples = engine.state.trials[SAMPLES]
    usual = 1 - samples["exact"] if samples["seen"] > FEWEST else 0.3
    # Corrections may have left it fewer errors than its samples show.
    errors = (1 - SURPRISE) * 0.75 * usual + SURPRISE
    sent = np.where(are_exact(found), FAR_FEWER * errors, 1)
    return np.asarray(np.log(likelihoods(engine, found) * sent / (errors * (1 + FAR_FEWER))))


def _soft_hits(found: Records) -> Floats:
    """Where one label is given and one is true, a close call counts half, which halves the noise."""
    own, rival = found["own"] ** 3, found["rival"] ** 3
    return np.asarray(
        np.where((found["given"] == 1) & (found["true"] == 1), own / (own + rival + 1e-300), found["hits"])
    )


def spread(slots: Ints, most: int = _MOST_PROBES) -> Ints:
    return slots[np.linspace(0, len(slots) - 1, min(len(slots), most), dtype=np.intp)]


def _error(values: Floats) -> float:
    return float(values.std() / np.sqrt(len(values)))
