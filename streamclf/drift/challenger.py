"""The challenger: the model as it would be if it followed the labels under trial.

Its classes get the meanings that the first half of those labels suggest. It is judged on the second half, which it
predicts before learning, against each innocent explanation of them.
"""

from typing import NamedTuple

import numpy as np

from streamclf.compiled import MISSING, Floats, Ints, Records
from streamclf.drift.hypotheses import innocent_log_likelihoods, is_partial, likelihoods, samples_since
from streamclf.engine.core import Engine
from streamclf.engine.labels import set_meaning

_MARGIN = 8.0  # Nats, by which the challenger must win.
_JOINED = 0.75  # The challenger's least accuracy, if one label is to have joined another.
_MOST_TRUST = 0.95
_USELESS = 15.0  # Nats. The evidence that a class fits no label, before it stops answering.


class Finding(NamedTuple):
    meaning: Ints  # By class, as all the examples suggest.
    has_moved: bool  # Whether that differs from the present meaning.
    is_learnable: bool  # Whether the challenger beat the labels' frequencies, and a stream of mere mistakes.
    is_better: bool  # Whether it also beat the serving model.


def challenge(engine: Engine, slots: Ints) -> Finding:
    """Leaves the meanings as they were, and the examples untaught."""
    examples, half = engine.state.memory.examples, len(slots) // 2
    labels, held, count = examples["label"][slots], examples["held"][slots], max(len(engine.names), 2)
    engine.unteach(slots)
    serving, present = engine.judge(slots), engine.state.labels["meaning"].copy()
    as_samples, as_mistakes = innocent_log_likelihoods(engine, slots, serving)
    meanings = [
        _meaning(engine, serving[rows], labels[rows], as_samples[rows], as_mistakes[rows])
        for rows in (slice(half), slice(None))
    ]

    columns = examples["column"][slots]
    point_classes(engine, meanings[0])
    examples["held"][slots] = False
    fresh = engine.relearn(slots, refile=True)[half:]
    engine.unteach(slots)
    examples["column"][slots], examples["held"][slots] = columns, held
    point_classes(engine, present)

    ours = np.log(likelihoods(fresh, count)).sum() - _MARGIN
    by_frequency = np.log(np.bincount(labels[half:])[labels[half:]] / len(fresh)).sum()
    is_learnable = ours > as_mistakes[half:].sum() and (ours > by_frequency or _has_skill(engine, fresh, slots[half:]))
    has_moved = bool((meanings[1] != present)[engine.state.labels["taught"][: len(present)] > 0].any())
    return Finding(meanings[1], has_moved, is_learnable, is_learnable and ours > as_samples[half:].sum())


def _has_skill(engine: Engine, fresh: Records, slots: Ints) -> bool:
    """Whether the challenger is right more often than the commonest label would be, and not by chance."""
    examples, hits = engine.state.memory.examples, fresh["own"] > fresh["rival"]
    commonest = np.bincount(examples["label"][slots]).max() / len(slots)
    if hits.mean() > commonest + 3 * np.sqrt(commonest * (1 - commonest) / len(slots)):
        return True
    # When one label has joined another, the examples under trial all have that label, and the others do not.
    others = samples_since(engine, examples["serial"][slots[0]])["label"]
    return bool(is_partial(engine, slots) and hits.mean() > _JOINED and np.bincount(others).max() < 0.98 * len(others))


def point_classes(engine: Engine, meaning: Ints) -> None:
    """Gives the classes these meanings, and any later class none. A label that is left without a class gets one."""
    labels = engine.state.labels
    set_meaning(labels, np.pad(meaning, (0, len(labels) - len(meaning)), constant_values=MISSING))
    engine.complete_classes()


def _meaning(engine: Engine, judgements: Records, labels: Ints, as_samples: Floats, as_mistakes: Floats) -> Ints:
    """The likeliest meaning of each class, from the labels that came when it was the answer.

    A class keeps its meaning unless there is evidence against that. It needs less when many others have changed.
    """
    present, answered = engine.state.labels["meaning"], judgements["answer"] != MISSING
    count, labels, judgements = len(present), labels[answered], judgements[answered]
    classes, answers = np.unique(judgements["answer"], return_inverse=True)
    if not len(classes):
        return np.array(present)
    chance = (np.bincount(labels)[labels] + 1) / (len(labels) + count)
    trust = np.minimum(np.maximum(judgements["own"], judgements["rival"]), _MOST_TRUST)

    # Log-likelihoods of each hypothesis, against "this answer says nothing of the label".
    kept = np.maximum(*(np.bincount(answers, each[answered] - np.log(chance)) for each in (as_samples, as_mistakes)))
    moved = np.zeros((len(classes), count))
    np.add.at(moved, (answers, labels), np.log1p(trust / (1 - trust) / chance))
    moved += np.bincount(answers, np.log1p(-trust))[:, None]
    best, fit = moved.argmax(axis=1), moved.max(axis=1)

    changed = np.clip(((fit > kept + np.log(count)) & (best != present[classes])).sum() / (len(classes) + 1), 0.01, 0.9)
    fit += np.log(changed / (1 - changed) / count)
    meaning = np.array(present)
    meaning[classes] = np.where(
        fit > np.maximum(kept, -_USELESS), best, np.where(kept < -_USELESS, MISSING, meaning[classes])
    )
    return meaning
