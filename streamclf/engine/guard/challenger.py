"""The challenger: the model as it would be if it followed the labels under trial.

Its classes get the meanings that the first half of a window suggests. It then predicts the second half before learning
it, and must do so better than each innocent explanation of those labels.
"""

from bisect import bisect_left

import numpy as np

from streamclf.core.compiled import MISSING, Flags, Floats, Ints, Records
from streamclf.core.memory.examples import in_use
from streamclf.engine.core import Engine
from streamclf.engine.guard.monitor import SAMPLES
from streamclf.engine.guard.rules import likelihoods
from streamclf.engine.labels import set_meaning

_MARGIN = 8.0  # Nats, by which the challenger must win.
_MOST_BETWEEN = 2000
_MOST_TRUST = 0.95


def are_chosen(examples: Records) -> Flags:
    """Whether each goes to the trial of the chosen labels."""
    by_machine = examples["is_machine"] & examples["skips_fit"]
    return np.asarray((examples["is_correction"] | examples["is_repeat"] | by_machine) > 0)


def samples_since(engine: Engine, start: int) -> Ints:
    """The slots of the examples from this serial on that were sent as samples, whatever became of them."""
    examples = in_use(engine.state.memory)
    examples = examples[(first := bisect_left(examples["serial"], start)) :]
    sent = examples["present"] & ~are_chosen(examples)
    return np.asarray(first + np.flatnonzero(sent & (examples["column"] != MISSING)), np.int32)


def challenge(engine: Engine, which: int, slots: Ints, window: Ints) -> Ints | None:
    """The meaning of each class, if the challenger wins. `window` are the latest of the examples under trial."""
    examples = engine.state.memory.examples
    # The samples that came between them are evidence too: of the classes that have not changed.
    between = samples_since(engine, examples["serial"][window[0]])[-_MOST_BETWEEN:]
    evidence = np.union1d(window, between[: len(between) * (which == SAMPLES)]).astype(np.int32)
    is_late, everything = evidence >= window[len(window) // 2], np.union1d(slots, evidence).astype(np.int32)
    flags = examples[["held", "is_sample"]][everything]
    engine.unteach(everything)
    examples["held"][everything] = examples["is_sample"][everything] = 0

    serving = engine.judge(evidence)
    innocent = np.log(likelihoods(engine, serving))
    early, whole = (_meaning(engine, evidence[rows], serving[rows], innocent[rows]) for rows in (~is_late, slice(None)))
    ours = _try_meaning(engine, early, evidence)
    is_tried = is_late & np.isin(evidence, window)
    # Labels that are anything but the right one depend on the texts too, and yet mean nothing.
    just_wrong = np.log((1 - likelihoods(engine, serving)) / max(len(engine.names) - 1, 2))
    just_wrong = np.where(serving["true"] > 1, innocent, just_wrong)  # That is the chance of one label, not of several.
    gain = np.log(likelihoods(engine, ours))[is_tried].sum() - max(innocent[is_tried].sum(), just_wrong[is_tried].sum())
    wins = gain > _MARGIN and (
        beats_luck(engine, evidence, ours) or _depend(serving["answer"], examples["label"][evidence])
    )
    present = engine.state.labels["meaning"][: len(whole)].copy()
    if wins and (whole != present).any():
        # The challenger also learns the examples. If that alone explains its lead, no meaning has changed.
        unmoved = np.log(likelihoods(engine, _try_meaning(engine, present, evidence)))
        whole = whole if (np.log(likelihoods(engine, ours)) - unmoved)[is_late].sum() > _MARGIN / 2 else present

    examples["held"][everything] = flags["held"]
    engine.relearn(everything)
    examples["is_sample"][everything] = flags["is_sample"]
    return whole if wins else None


def point_classes(engine: Engine, meaning: Ints) -> None:
    """Gives the classes these meanings, and any later class none. A label that is left without a class gets one."""
    labels = engine.state.labels
    set_meaning(labels, np.pad(meaning, (0, len(labels) - len(meaning)), constant_values=MISSING))
    engine.complete_classes()


def _try_meaning(engine: Engine, meaning: Ints, slots: Ints) -> Records:
    """What the challenger predicts for each untaught example just before learning it. It leaves no trace."""
    state, present = engine.state, engine.state.labels["meaning"].copy()
    rows, places, _ = state.head.tags(state, slots)
    columns, filed = rows["column"][places], state.memory.examples[["label", "column"]][slots]
    point_classes(engine, meaning)
    found = engine.relearn(slots, refile=True)
    engine.unteach(slots)
    engine.head.tags(engine.state, slots).rows["column"][places] = columns
    state.memory.examples[["label", "column"]][slots] = filed
    point_classes(engine, present)
    return found


def beats_luck(engine: Engine, slots: Ints, found: Records) -> bool:
    """Whether the answers are right far more often than the commonest label would be."""
    rows, places, _ = engine.head.tags(engine.state, slots)
    luck = np.bincount(rows["label"][places]).max() / len(slots)
    hits = found["hits"].sum() / max(found["given"].sum(), len(slots) / 2)  # Each tag that is given has that luck.
    return bool(hits > luck + 3 * np.sqrt(luck * (1 - luck) / len(slots)))


def _depend(answers: Records, labels: Records) -> bool:
    """Whether the labels depend on the answers, by a G-test. That shows a rule also if nearly all have one label."""
    answers, labels = (np.unique(each, return_inverse=True)[1] for each in (answers, labels))
    table = np.zeros((answers.max() + 1, labels.max() + 1))
    np.add.at(table, (answers, labels), 1)
    expected = table.sum(axis=1)[answers] * table.sum(axis=0)[labels] / len(labels)
    return bool(np.log(table[answers, labels] / expected).sum() > (len(table) - 1) * (table.shape[1] - 1) + _MARGIN / 2)


def _meaning(engine: Engine, slots: Ints, found: Records, innocent: Floats) -> Ints:
    """The likeliest meaning of each class, from the labels that came when it was the answer.

    `innocent` has their log-likelihoods if nothing has changed. A class keeps its meaning unless there is evidence
    against that, and less evidence will do when many others have changed.
    """
    present, answered = engine.state.labels["meaning"], found["answer"] != MISSING
    if not answered.any():
        return np.array(present)
    slots, found, innocent, count = slots[answered], found[answered], innocent[answered], len(present)
    classes, answers = np.unique(found["answer"], return_inverse=True)
    rows, places, owners = engine.head.tags(engine.state, slots)
    labels, choices = rows["label"][places], max(len(engine.names), 2)
    chance = (np.bincount(labels, minlength=count) + 1) / (len(slots) + choices)

    # Log-likelihoods of each hypothesis, against "this answer says nothing of the label".
    def fit_of_each_label(trust: Floats) -> Floats:
        table = np.zeros((len(classes), count))
        np.add.at(table, (answers[owners], labels), np.log1p((trust / (1 - trust))[owners] / chance[labels]))
        return table + np.bincount(answers, np.log1p(-trust))[:, None]

    trust = np.minimum(found["top"], _MOST_TRUST)
    moved = np.maximum(fit_of_each_label(trust), fit_of_each_label(trust / 2))  # The model may be overconfident.
    kept = np.bincount(answers, innocent - np.log(chance[engine.state.memory.examples["label"][slots]]))
    kept = np.maximum(kept, moved[np.arange(len(classes)), present[classes]])
    best, fit = moved.argmax(axis=1), moved.max(axis=1)

    changed = np.clip(
        ((fit > kept + np.log(choices)) & (best != present[classes])).sum() / (len(classes) + 1), 0.01, 0.9
    )
    has_moved = (fit + np.log(changed / (1 - changed) / choices) > kept) & (fit > np.log(choices))
    # Where most classes fit no label any more, the labels describe something else, and those classes stop answering.
    all_fail = len(classes) > 1 and ((kept < -1) & ~has_moved).mean() > 0.7
    meaning = np.array(present)
    meaning[classes] = np.where(has_moved, best, np.where(all_fail & (kept < 0), MISSING, meaning[classes]))
    fits = np.full(count, -np.inf)
    fits[classes] = np.where(has_moved, fit, kept)
    return engine.head.feasible(meaning, fits)
