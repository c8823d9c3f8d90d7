"""What a tagger does about a stretch of labels that contradict it far more often than usual.

They may be its own mistakes, a new kind of text, careless labels, or a change in what the labels mean. All are put
under trial: taught, but kept out of the record and the calibration. If they contradict the texts or leave labels
out, and make the model worse on its other examples, they are held instead. So are those among them that agree with the
model: teaching only those would feed it its own answers.

After each window of rows, a challenger that knows only them shows whether they follow a rule. If so they are accepted,
and if they overturn most of what the model knew, it starts anew.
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
from streamclf.tagging.state import UNTAGGED, packed_tags

_LONGEST = 2000  # Examples under a trial. What became of earlier ones is final.
_FEWEST = 24  # Examples, to judge by.
_TOLERATED = 0.01  # Of F1.
_SIGNIFICANT = 4.0  # Standard errors.
_MOST_LABELS = 0.6  # Of all that were taught, by their counts.
_AS_CONFIDENT = 0.85  # Of the usual probability of the likeliest label.
_MOST_OWN = 200  # Examples of a label, to compare a run of it with.
_FAINT = 0.003  # A probability. Logarithms are taken relative to it, and lower ones count for little.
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
    engine.relearn(engine.current_slots())
    slots = present_slots(engine.state.memory, later)
    examples["held"][slots] = engine.judge(slots)[0]["lift"] <= 0
    history.mark_undone()


def release_if_vindicated(engine: TagEngine) -> None:
    """Teaches the held examples once nothing speaks against them, as when what they contradicted is forgotten."""
    slots = engine.current_slots()
    slots = slots[engine.state.memory.examples["held"][slots] > 0]
    if len(slots) and not (stretch := _Stretch(engine, slots)).is_suspect:
        reset_trials(engine)
        stretch.teach()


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
    trial["alarmed"] = trial["looks_wrong"] = trial["holding"] = trial["rows"] = 0


def _examine(engine: TagEngine, history: DriftHistory, which: int, follow: bool) -> None:
    trial, examples, slots = engine.state.trials[which], engine.state.memory.examples, _under(engine, which)
    if trial["rows"] >= WINDOW and len(slots) < 2 * _FEWEST:  # The memory is too small to tell.
        reset_trials(engine)
        return
    stretch = _Stretch(engine, slots)
    trial["looks_wrong"] = stretch.contradicts
    if trial["rows"] < WINDOW:
        trial["holding"] = stretch.teach_unless_harmful()
        pause = max(trial["rows"] // 2, 8) if stretch.is_suspect else 3 * trial["rows"]
        trial["due"] = WINDOW if trial["holding"] else min(trial["rows"] + pause, WINDOW)
        return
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
    elif not has_changed and which == SAMPLES and stretch.is_a_fair_sample(challenger):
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
        engine.state.memory.examples["is_sample"][slots] = False
        engine.unteach(slots)
        self.serving = engine.judge(slots)[0]
        self._probes = probe_slots(engine.state.memory)
        can_tell = len(self._probes) >= _FEWEST and len(slots) > 0
        self._is_sound_run = can_tell and _is_sound_run(engine, slots, self._probes)
        self.contradicts = can_tell and not self._is_sound_run and self.serving["lift"].sum() < 0
        may_omit = can_tell and not self._is_sound_run and self.serving["true"].sum() < self.serving["given"].sum()
        # Judging the probes takes far longer than the rest, and most alarms are false.
        self._before = engine.judge(self._probes if self.contradicts or may_omit else slots[:0])[0]
        self._omits = may_omit and _omits_labels(self.serving, self._before)
        self.is_suspect = self.contradicts or self._omits

    def teach(self) -> Records:
        examples, slots = self._engine.state.memory.examples, self._slots
        examples["held"][slots] = False
        comparisons = self._engine.relearn(slots)
        if self._is_sound_run:  # Practice calibrates the model on samples alone, and must not miss a whole label.
            examples["is_sample"][slots] = (examples["is_correction"] | examples["is_repeat"])[slots] == 0
        return comparisons

    def teach_unless_harmful(self) -> bool:
        """Returns whether they are held."""
        self.teach()
        if not self.is_suspect:
            return False
        losses = _losses(self._before, self._engine.judge(self._probes)[0])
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

    def is_a_fair_sample(self, challenger: Records) -> bool:
        return (self.contradicts or not self._omits) and _follows_a_rule(challenger) and _is_fair(self.teach())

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


def _is_sound_run(engine: TagEngine, slots: Ints, probes: Ints) -> bool:
    """Whether untaught examples are a run of one label, and more like its other examples than like texts at large.

    Part of the way through a sorted file the model underrates the labels to come, so that any run contradicts it.
    """
    state = engine.state
    counts = np.bincount(packed_tags(state.tags, slots)[0]["label"])
    column = int(counts.argmax())
    if column == UNTAGGED or counts[column] / len(slots) <= max(
        0.5, 2 * state.labels["count"][column] / state.head["examples"]
    ):
        return False
    taught = present_slots(state.memory, in_use(state.memory)["teaches"] != MISSING)
    tags, sizes = packed_tags(state.tags, taught)
    if not len(own := np.repeat(taught, sizes)[tags["label"] == column][-_MOST_OWN:]):
        return False
    run, alike, at_large = (_mean_log_probability(engine, each, column) for each in (slots, own, probes))
    return run > max(at_large, (alike + at_large) / 2)


def _mean_log_probability(engine: TagEngine, slots: Ints, column: int) -> float:
    answers = engine.judge(slots)[1]
    scores = answers.scores[: answers.rows["end"][-1]]
    return float(np.log1p(scores["probability"][scores["label"] == column] / _FAINT).sum() / len(slots))


def _omits_labels(comparisons: Records, usual: Records) -> bool:
    """Whether examples have clearly fewer labels than usual, for the number that the model gives them."""
    lacking, usually = (each["given"] - each["true"] for each in (comparisons, usual))
    error = np.hypot(_standard_error(lacking), _standard_error(usually))
    return bool(
        lacking.mean() - usually.mean() > _SIGNIFICANT * error and comparisons["true"].mean() < usual["true"].mean()
    )


def _is_fair(comparisons: Records) -> bool:
    """Whether the later answers were right about as often as the model expected. A list of its mistakes is not."""
    later = comparisons[len(comparisons) // 2 :]
    return bool(2 * (_f1s(later) == 1).sum() >= later["sureness"].sum())


def _losses(before: Records, after: Records) -> Records:
    """Each example's part in the fall of micro F1. Their own F1 would reward giving every text the commonest label."""
    labels, later = (each["given"] + each["true"] for each in (before, after))
    f1 = 2 * before["hits"].sum() / max(labels.sum(), 1)
    return np.asarray((2 * (before["hits"] - after["hits"]) - f1 * (labels - later)) * len(later) / max(later.sum(), 1))


def _f1s(comparisons: Records) -> Records:
    labels = comparisons["given"] + comparisons["true"]
    return np.where(labels > 0, 2 * comparisons["hits"] / np.maximum(labels, 1), 1.0)


def _standard_error(values: Records) -> float:
    return float(values.std() / np.sqrt(len(values)))
