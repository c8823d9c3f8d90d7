"""Holding examples, following a change in what labels mean, and taking that back."""

import numpy as np

from streamclf.core.compiled import MISSING, Ints, Records
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine import maintenance
from streamclf.engine.core import Engine
from streamclf.engine.guard.challenger import point_classes
from streamclf.engine.guard.monitor import SAMPLES
from streamclf.engine.guard.rules import are_exact
from streamclf.engine.history import Switch
from streamclf.results import Drift, Hold, HoldReason

_NEARLY_ALL = 0.8


def reset_trials(engine: Engine) -> None:
    """Ends the trials as they stand. The usual accuracy is measured anew."""
    state = engine.state
    in_use(state.memory)["trial"] = MISSING
    state.trials.view(np.uint8).fill(0)
    engine.scoreboard.header["errors"] = engine.scoreboard.header["expected_errors"] = 0
    for field in ("suspicion", "alarmed", "run_hold"):
        state.labels[field] = 0


def hold(
    engine: Engine,
    slots: Ints,
    reason: HoldReason,
    found: Records | None = None,
    *,
    harm: float | None = None,
    number: int | None = None,
) -> int:
    """Takes examples out of the model and records why, as a new hold or the one with this `number`, which it returns.

    `found` is how the model predicted them.
    """
    examples, samples = in_use(engine.state.memory), engine.state.trials[SAMPLES]
    engine.unteach(slots)
    agreement = None if found is None else float(are_exact(found).mean())
    usual = float(samples["exact"]) if agreement is not None and samples["seen"] else None
    record = Hold(number or 0, reason, int(engine.scoreboard.header["learned"]), agreement, usual, harm)
    number = engine.history.note_hold(record, set(examples["held"][examples["present"]].tolist()))
    examples["held"][slots] = number
    return number


def teach_if_agreeing(engine: Engine, slots: Ints, reason: HoldReason) -> None:
    """Files examples under what their labels mean today. Those that the model contradicts are held."""
    if not len(slots):
        return
    examples = engine.state.memory.examples
    hold(engine, slots, reason)
    examples["is_sample"][slots] = False
    # If they were most of the memory, the neighbours that are left are no fair sample, and would outvote all else.
    rules, uses_neighbours = engine.state.rules, bool(engine.state.rules["knn"])
    rules["knn"] = uses_neighbours and not (rules["bayes"] and 2 * len(slots) > engine.state.memory.header["size"])
    found = engine.relearn(slots, refile=True)
    rules["knn"] = uses_neighbours
    agreeing = slots[found["own"] > found["rival"]]
    examples["held"][agreeing] = 0
    engine.relearn(agreeing)


def report(engine: Engine, meaning: Ints, slots: Ints, *, followed: bool) -> None:
    labels, names = engine.state.labels[: len(meaning)], engine.names.by_column()
    moved = np.flatnonzero((meaning != labels["meaning"]) & (labels["count"] > 0))
    pairs = sorted(zip(labels["meaning"][moved].tolist(), meaning[moved].tolist(), strict=True))
    became = {names[old]: names.get(new) for old, new in pairs}
    examples = engine.state.memory.examples[slots]  # If no class has moved, some of a label's texts have.
    answers = labels["meaning"][
        examples["answer"][(examples["answer"] != examples["column"]) & (examples["answer"] != MISSING)]
    ]
    changed = list(became) or [names[label] for label in np.unique(answers).tolist() if label in names]
    at, spelt = int(engine.scoreboard.header["learned"]), {str(old): new for old, new in became.items()}
    engine.history.note(Drift(at, changed, followed=followed, became=spelt))


def follow(engine: Engine, meaning: Ints, slots: Ints) -> bool:
    """Points the classes at their new meanings, on the evidence of the examples in `slots`, or else starts anew.

    Returns whether it has started anew. A replay must follow then.
    """
    labels, memory, history = engine.state.labels[: len(meaning)], engine.state.memory, engine.history
    taught = labels["taught"] > 0
    if history.switch and (meaning != labels["meaning"])[taught].any() and (meaning == labels["former"])[taught].all():
        history.mark_undone()
        labels["former"] = meaning
    else:
        report(engine, meaning, slots, followed=True)
        start, stop = int(memory.examples["serial"][slots[0]]), int(engine.state.header["serial"])
        history.switch = Switch(start, stop, len(present_slots(memory, in_use(memory)["serial"] >= start)))
        _drop_silent_classes(engine)
        labels["former"] = labels["meaning"]
        engine.state = engine.state._replace(head=engine.head.without_former_start(engine.state))
        if _overturns_much(engine, meaning, slots) and (head := engine.head.started_anew(engine.state, start)):
            engine.state = engine.state._replace(head=head)
            return True
    point_classes(engine, meaning)
    return False


def _overturns_much(engine: Engine, meaning: Ints, slots: Ints) -> bool:
    """Whether the classes that answered most of these examples have changed, and many others have found no label."""
    labels, answers = engine.state.labels[: len(meaning)], engine.state.memory.examples["answer"][slots]
    has_changed = np.append(meaning != labels["meaning"], False)
    has_moved = has_changed[:-1] & (meaning != MISSING)
    return bool(
        has_changed[answers].mean() > 0.5 and labels["count"][has_moved].sum() < _NEARLY_ALL * labels["count"].sum()
    )


def undo(engine: Engine) -> None:
    """Restores the former meanings. The labels since the change began are held, unless the model agrees."""
    assert engine.history.switch
    memory = engine.state.memory
    slots = present_slots(memory, in_use(memory)["serial"] >= engine.history.switch.start)
    reset_trials(engine)
    engine.unteach(slots)
    point_classes(engine, engine.state.labels["former"])
    if (head := engine.head.at_former_start(engine.state)) is not engine.head:
        engine.state = engine.state._replace(head=head)
        engine.relearn(np.setdiff1d(present_slots(memory), slots).astype(np.int32))
    teach_if_agreeing(engine, slots, "undone")
    engine.history.mark_undone()


def _drop_silent_classes(engine: Engine) -> None:
    """A class that answers no label was kept only so that the switch before this one could be taken back."""
    labels = engine.state.labels
    silent = (labels["meaning"] == MISSING) & (labels["taught"] > 0)
    if silent.any():
        slots = present_slots(engine.state.memory, in_use(engine.state.memory)["column"] != MISSING)
        rows, places, owners = engine.head.tags(engine.state, slots)
        engine.unteach(slots := np.unique(slots[owners[silent[rows["column"][places]]]]))
        engine.state.memory.examples["column"][slots] = MISSING
        target = np.where(silent, MISSING, np.arange(len(labels))).astype(np.int32)
        engine.state = maintenance.with_classes_moved(engine.state, target)
