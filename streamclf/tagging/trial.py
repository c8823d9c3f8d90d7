"""What a tagger does about a stretch of labels that contradict it far more often than usual.

They may be its own mistakes, a new kind of text, careless labels, or a change in what the labels mean. All are put
under trial: taught, but kept out of the record and the calibration. If they contradict the texts and make the model
worse on its other examples, they are held instead. After each window of rows, a challenger that knows only them shows
whether they follow a rule. If so they are accepted, and if they overturn most of what the model knew, it starts anew.
"""

import numpy as np

from streamclf.compiled import MISSING, Ints, Records
from streamclf.drift.harm import probe_slots
from streamclf.drift.switch import DriftHistory, Switch
from streamclf.drift.trial import WINDOW
from streamclf.engine.monitor import CHOSEN, SAMPLES, THRESHOLD
from streamclf.memory.examples import in_use, present_slots
from streamclf.tagging import maintenance
from streamclf.tagging.cells import blank_cells
from streamclf.tagging.engine import TagEngine
from streamclf.tagging.scoreboard import retract

_LONGEST = 2000  # Examples under a trial. What became of earlier ones is final.
_FEWEST = 24  # Examples, to judge by.
_TOLERATED = 0.01  # Of F1.
_SIGNIFICANT = 4.0  # Standard errors.
_MOST_LABELS = 0.6  # Of all that were taught, by their counts.
_AS_CONFIDENT = 0.85  # Of the usual probability of the likeliest label.
_GOLDEN = 0.6180339887  # Its multiples spread evenly, which mixes rows without chance.


def review(engine: TagEngine, history: DriftHistory, *, follow: bool) -> None:
    """Acts on the alarms that were just raised or lowered, and on the trials that are due."""
    for which in (SAMPLES, CHOSEN):
        trial = engine.state.trials[which]
        if not trial["alarmed"] and trial["suspicion"] == THRESHOLD:
            _open(engine, which)
        if trial["alarmed"] and trial["suspicion"] == 0:
            _close(engine, which)
        elif trial["alarmed"] and trial["rows"] >= trial["due"]:
            _examine(engine, history, which, follow)


def reset_trials(engine: TagEngine) -> None:
    """Ends the trials as they stand. The usual F1 is measured anew."""
    in_use(engine.state.memory)["trial"] = MISSING
    engine.state.trials.view(np.uint8).fill(0)


def undo_switch(engine: TagEngine, history: DriftHistory) -> None:
    """Restores the former meanings. The labels since the change are held, unless the model agrees with them."""
    examples = in_use(engine.state.memory)
    later = examples["position"] >= engine.state.head["since"]
    reset_trials(engine)
    engine.undo_restart()
    examples["held"][later], examples["is_sample"][later] = True, False
    history.mark_undone()


def _under(engine: TagEngine, which: int) -> Ints:
    return present_slots(engine.state.memory, in_use(engine.state.memory)["trial"] == which)


def _open(engine: TagEngine, which: int) -> None:
    state, trial, examples = engine.state, engine.state.trials[which], in_use(engine.state.memory)
    wanted = (examples["serial"] >= trial["onset"]) & (examples["serial"] == examples["position"])
    slots = present_slots(
        state.memory, wanted & (examples["is_sample"] == (which == SAMPLES)) & (examples["trial"] < 0)
    )
    examples["trial"][slots], examples["is_sample"][slots] = which, False
    if which == SAMPLES:
        state.stackers[:], state.calibrations[0] = state.checkpoint, state.calibrations[1]
        retract(engine.scoreboard, engine.scoreboard.recent["sample"] >= trial["onset_sample"])
        engine.scoreboard.head["age"] += len(slots)
    trial["alarmed"], trial["rows"], trial["due"] = True, len(slots), _FEWEST // 2


def _close(engine: TagEngine, which: int) -> None:
    """The labels look usual again. Those since they began to do so are taught."""
    trial, examples, slots = engine.state.trials[which], engine.state.memory.examples, _under(engine, which)
    recovered = examples["serial"][slots] > trial["peak"]
    if trial["holding"]:
        examples["held"][slots[recovered]] = False
        engine.relearn(slots[recovered])
    else:
        _Stretch(engine, slots[~recovered]).teach_unless_harmful()
    examples["trial"][slots] = MISSING
    trial["alarmed"] = trial["holding"] = trial["rows"] = 0


def _examine(engine: TagEngine, history: DriftHistory, which: int, follow: bool) -> None:
    trial, examples, slots = engine.state.trials[which], engine.state.memory.examples, _under(engine, which)
    if trial["rows"] < WINDOW:
        trial["holding"] = (stretch := _Stretch(engine, slots)).teach_unless_harmful()
        pause = max(trial["rows"] // 2, 8) if stretch.contradicts else 3 * trial["rows"]
        trial["due"] = WINDOW if trial["holding"] else min(trial["rows"] + pause, WINDOW)
        return
    if len(slots) < 2 * _FEWEST:  # The memory is too small to tell.
        reset_trials(engine)
        return
    stretch = _Stretch(engine, slots)
    challenger = stretch.challenge()
    has_changed = stretch.overturns_the_model(challenger)
    if has_changed:
        names = engine.names.by_column(np.isin(np.arange(len(engine.state.labels)), stretch.serving["best"]))
        history.note(int(engine.scoreboard.head["learned"]), list(names.values()), followed=follow)
    if has_changed and follow:
        start = int(examples["serial"][slots[0]])
        history.switch = Switch(start, int(engine.state.head["serial"]), len(slots))
        engine.restart(start)
        _accept(engine, slots, which)
        engine.replay()
    elif not has_changed and which == SAMPLES and _follows_a_rule(challenger) and _is_fair(stretch.teach()):
        _accept(engine, slots, which)
        engine.relearn(slots)
    else:
        trial["holding"], trial["rows"], trial["due"] = stretch.teach_unless_harmful(), 0, WINDOW
        examples["trial"][slots[: WINDOW - _LONGEST]] = MISSING


def _accept(engine: TagEngine, slots: Ints, which: int) -> None:
    examples = engine.state.memory.examples
    examples["held"][slots], examples["is_sample"][slots] = False, which == SAMPLES
    reset_trials(engine)


class _Stretch:
    """The examples under a trial. It takes them out of the model, and `serving` is how that then predicts them."""

    def __init__(self, engine: TagEngine, slots: Ints) -> None:
        self._engine, self._slots = engine, slots
        self._were_taught = np.count_nonzero(engine.state.memory.examples["teaches"][slots] != MISSING)
        engine.unteach(slots)
        self.serving = engine.judge(slots)[0]
        others = probe_slots(engine.state.memory)
        self.contradicts = len(others) >= _FEWEST and self.serving["lift"].sum() < 0
        self._probes = others if self.contradicts else others[:0]
        self._before = engine.judge(self._probes)[0]

    def teach(self) -> Records:
        self._engine.state.memory.examples["held"][self._slots] = False
        return self._engine.relearn(self._slots)

    def teach_unless_harmful(self) -> bool:
        """Returns whether they are held."""
        self.teach()
        if not self.contradicts:
            return False
        losses = _f1s(self._before) - _f1s(self._engine.judge(self._probes)[0])
        if losses.mean() <= max(_TOLERATED, 1.5 * _standard_error(losses)):
            return False
        self._engine.state.memory.examples["held"][self._slots] = True
        self._engine.relearn(self._slots)
        self._engine.state.head["unlearned"] += self._were_taught  # Others took steps to make up for them.
        return True

    def challenge(self) -> Records:
        """How a model that starts from nothing predicts the later half, when it learns them in a mixed order."""
        engine, state = self._engine, self._engine.state
        blank = maintenance.with_cells(
            state._replace(head=state.head.copy(), labels=state.labels.copy()), blank_cells(0)
        )
        blank.head["examples"] = blank.labels["count"] = 0
        challenger = TagEngine(blank, engine.scoreboard, engine.names, engine.former)
        mixed = self._slots[np.argsort(np.arange(len(self._slots)) * _GOLDEN % 1, kind="stable")]
        state.memory.examples["held"][mixed] = False
        comparisons = challenger.relearn(mixed)
        challenger.unteach(mixed)
        return comparisons[len(mixed) // 2 :]

    def overturns_the_model(self, challenger: Records) -> bool:
        """Whether most labels were contradicted, on texts that the model was as sure of as ever, and by a rule.

        A model's own mistakes contradict it too, but it was less sure of those.
        """
        if not self.contradicts or not _follows_a_rule(challenger):
            return False
        counts, answered = self._engine.state.labels["count"], np.setdiff1d(self.serving["best"], MISSING)
        return bool(
            counts[answered].sum() >= _MOST_LABELS * counts[1:].sum()
            and self.serving["top"].mean() >= _AS_CONFIDENT * self._before["top"].mean()
            and _f1s(challenger).mean() > 2 * _f1s(self.serving).mean()
        )


def _follows_a_rule(comparisons: Records) -> bool:
    """Whether the answers fit their own examples clearly better than they would fit others."""
    gains = comparisons["hits"] - comparisons["chance"]
    return bool(gains.mean() > max(_SIGNIFICANT * _standard_error(gains), 0.05))


def _is_fair(comparisons: Records) -> bool:
    """Whether the later answers were right about as often as the model expected. A list of its mistakes is not."""
    later = comparisons[len(comparisons) // 2 :]
    return bool(2 * (_f1s(later) == 1).sum() >= later["sureness"].sum())


def _f1s(comparisons: Records) -> Records:
    labels = comparisons["given"] + comparisons["true"]
    return np.where(labels > 0, 2 * comparisons["hits"] / np.maximum(labels, 1), 1.0)


def _standard_error(values: Records) -> float:
    return float(values.std() / np.sqrt(len(values)))
