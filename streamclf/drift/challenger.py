"""The challenger: the model as it would be if it followed the labels under trial.

Its classes get the meanings that the first half of those labels suggest. It is judged on the second half, which it
predicts before learning, against each innocent explanation of them.
"""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import MISSING, Floats, Ints, Records
from streamclf.drift.hypotheses import innocent_log_likelihoods, is_partial, is_sorted, likelihoods, samples_since
from streamclf.engine.core import Engine
from streamclf.engine.labels import set_meaning
from streamclf.engine.monitor import SAMPLES

_MARGIN = 8.0  # Nats, by which the challenger must win.
# A model's mistakes follow rules too, of which a challenger can learn a little. So one that is not accurate must also
# beat that explanation by some nats a row.
_ACCURATE, _BEYOND_MISTAKES = 0.6, 0.25
_MOST_BETWEEN = 2000
_MOST_TRUST = 0.95
_USELESS = 15.0  # Nats. The evidence that a class fits no label, before it stops answering.


class Finding(NamedTuple):
    meaning: Ints  # By class, as all the examples suggest.
    has_moved: bool  # Whether that differs from the present meaning.
    is_learnable: bool  # Whether the challenger beat the labels' frequencies, and a stream of mere mistakes.
    is_better: bool  # Whether it also beat the serving model.


def challenge(engine: Engine, slots: Ints) -> Finding:
    """`slots` are the untaught examples of a window. They stay so, and the meanings stay as they were."""
    examples, half, count = engine.state.memory.examples, len(slots) // 2, max(len(engine.names), 2)
    present = engine.state.labels["meaning"].copy()

    # The samples that came between them are evidence too: of the classes that have not changed.
    between = samples_since(engine, examples["serial"][slots[0]])[-_MOST_BETWEEN:]
    evidence = np.union1d(slots, between[: len(between) * (examples["trial"][slots[0]] == SAMPLES)]).astype(np.int32)
    if is_sorted(engine, evidence):
        return Finding(present, False, False, False)
    serving, labels = engine.judge(evidence), examples["label"][evidence]
    as_samples, as_mistakes = innocent_log_likelihoods(engine, serving)
    innocent = max(as_samples, as_mistakes, key=np.sum)
    early, whole = (
        _meaning(present, serving[rows], labels[rows], innocent[rows]) for rows in (evidence < slots[half], slice(None))
    )
    has_moved = bool((whole != present)[engine.state.labels["taught"] > 0].any())

    fresh, is_fresh = _try_meaning(engine, early, slots)[half:], np.isin(evidence, slots[half:])
    ours = np.log(likelihoods(fresh, count)).sum() - _MARGIN
    keeps_classes = (whole == MISSING).sum() == (present == MISSING).sum()
    has_skill = _beats_frequencies(fresh, labels[is_fresh], ours) or (
        has_moved and keeps_classes and _depend(serving["answer"], labels)
    )
    beyond = _BEYOND_MISTAKES if (fresh["own"] > fresh["rival"]).mean() < _ACCURATE else 0.0
    is_learnable = bool(has_skill and (is_partial(engine, slots) or ours > (as_mistakes[is_fresh] + beyond).sum()))
    return Finding(whole, has_moved, is_learnable, is_learnable and bool(ours > as_samples[is_fresh].sum()))


def _try_meaning(engine: Engine, meaning: Ints, slots: Ints) -> Records:
    """What the challenger predicts for each example just before learning it. It leaves no trace."""
    examples, present = engine.state.memory.examples, engine.state.labels["meaning"].copy()
    columns, held = examples["column"][slots], examples["held"][slots]
    point_classes(engine, meaning)
    examples["held"][slots] = False
    judgements = engine.relearn(slots, refile=True)
    engine.unteach(slots)
    examples["column"][slots], examples["held"][slots] = columns, held
    point_classes(engine, present)
    return judgements


def _beats_frequencies(fresh: Records, labels: Ints, log_likelihood: float) -> bool:
    """Whether the challenger does better than the labels' frequencies would: in probabilities, or else in hits."""
    shares = np.bincount(labels) / len(labels)
    commonest, hits = shares.max(), (fresh["own"] > fresh["rival"]).mean()
    by_luck = commonest + 3 * np.sqrt(commonest * (1 - commonest) / len(labels))
    return bool(log_likelihood > np.log(shares[labels]).sum() or hits > by_luck)


def _depend(answers: Ints, labels: Ints) -> bool:
    """Whether the labels depend on the answers beyond doubt, by a G-test. It needs far fewer rows than a challenger."""
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (answers, labels))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    expected = table.sum(axis=1)[rows] * table.sum(axis=0)[columns] / len(rows)
    freedom = (len(table) - 1) * (table.shape[1] - 1)
    return bool(2 * np.log(table[rows, columns] / expected).sum() > 2 * freedom + 20)


def point_classes(engine: Engine, meaning: Ints) -> None:
    """Gives the classes these meanings, and any later class none. A label that is left without a class gets one."""
    labels = engine.state.labels
    set_meaning(labels, np.pad(meaning, (0, len(labels) - len(meaning)), constant_values=MISSING))
    engine.complete_classes()


def _meaning(present: Ints, judgements: Records, labels: Ints, innocent: Floats) -> Ints:
    """The likeliest meaning of each class, from the labels that came when it was the answer.

    `innocent` has their log-likelihoods if nothing has changed. A class keeps its meaning unless there is evidence
    against that, and less evidence will do when many others have changed.
    """
    answered = judgements["answer"] != MISSING
    count, labels, judgements = len(present), labels[answered], judgements[answered]
    classes, answers = np.unique(judgements["answer"], return_inverse=True)
    if not len(classes):
        return np.array(present)
    chance = (np.bincount(labels)[labels] + 1) / (len(labels) + count)
    trust = np.minimum(np.maximum(judgements["own"], judgements["rival"]), _MOST_TRUST)

    # Log-likelihoods of each hypothesis, against "this answer says nothing of the label".
    def fit_of_each_label(trust: Floats) -> Floats:
        table = np.zeros((len(classes), count))
        np.add.at(table, (answers, labels), np.log1p(trust / (1 - trust) / chance))
        return table + np.bincount(answers, np.log1p(-trust))[:, None]

    moved = np.maximum(fit_of_each_label(trust), fit_of_each_label(trust / 2))  # The model may be overconfident.
    kept = np.bincount(answers, innocent[answered] - np.log(chance))
    kept = np.maximum(kept, moved[np.arange(len(classes)), present[classes]])
    best, fit = moved.argmax(axis=1), moved.max(axis=1)

    changed = np.clip(((fit > kept + np.log(count)) & (best != present[classes])).sum() / (len(classes) + 1), 0.01, 0.9)
    # A label that nearly all examples have fits no better than chance, even if it is the one that a class has joined.
    is_unanimous = np.bincount(answers, labels == best[answers]) > 0.9 * np.bincount(answers) + 1
    has_moved = (fit + np.log(changed / (1 - changed) / count) > kept) & ((fit > np.log(count)) | is_unanimous)
    all_fail = len(classes) > 1 and ((kept < -1) & ~has_moved).mean() > 0.7
    is_useless = kept < (0 if all_fail else -_USELESS)
    meaning = np.array(present)
    meaning[classes] = np.where(has_moved, best, np.where(is_useless, MISSING, meaning[classes]))
    return meaning
