"""Opening, reviewing and closing the trials that the monitor's alarms call for."""

import numpy as np

from streamclf.compiled import MISSING, Ints, Record
from streamclf.drift.challenger import Finding, challenge
from streamclf.drift.harm import harmless_count, teach_if_agreeing, teach_unless_harmful
from streamclf.drift.hypotheses import look_right, samples_since
from streamclf.drift.switch import DriftHistory
from streamclf.engine.core import Engine
from streamclf.engine.monitor import CHOSEN, ESTABLISHED, SAMPLES, THRESHOLD
from streamclf.engine.scoreboard import retract
from streamclf.memory.examples import in_use, present_slots

WINDOW = 400  # Examples. A change of meaning must last so long. A wrong switch costs far more than a late one.
_FEWEST = 24  # Of a window's examples, that must be under the trial.
_LONGEST = 2000  # Examples under a trial. What became of earlier ones is final.
_AFTER_A_BURST = 3.0  # What is left of each class' suspicion when the samples as a whole look usual again.


def review(engine: Engine, history: DriftHistory, *, follow: bool) -> None:
    """Acts on the alarms that were just raised or lowered, and on the trials that are due."""
    for which in (SAMPLES, CHOSEN):
        trial, was_open = engine.state.trials[which], engine.state.trials[which]["alarms"] > 0
        _update_alarms(engine, which)
        if was_open and not trial["alarms"]:
            _close(engine, which)
        elif trial["alarms"] and trial["rows"] >= trial["due"]:
            _examine(engine, history, which, follow)


def reset_trials(engine: Engine) -> None:
    """Ends the trials as they stand. The usual error rates are measured anew."""
    state = engine.state
    in_use(state.memory)["trial"] = MISSING
    state.trials.view(np.uint8).fill(0)
    for field in ("seen", "error_rate", "suspicion", "alarmed"):
        state.labels[field] = 0


def release_if_vindicated(engine: Engine) -> None:
    """Teaches the held examples if the model no longer contradicts them, as when it has forgotten those that did."""
    memory = engine.state.memory
    slots = present_slots(memory, in_use(memory)["held"] > 0)
    judgements = engine.judge(slots)
    if len(slots) and ((judgements["answer"] == MISSING).all() or look_right(engine, slots, judgements)):
        memory.examples["held"][slots] = False
        reset_trials(engine)
        engine.relearn(slots, practise=True)


def _under(engine: Engine, which: int, start: int = 0) -> Ints:
    examples = in_use(engine.state.memory)
    return present_slots(engine.state.memory, (examples["trial"] == which) & (examples["serial"] >= start))


def _update_alarms(engine: Engine, which: int) -> None:
    state = engine.state
    trial, labels = state.trials[which], state.labels[: len(state.labels) * (which == SAMPLES)]
    if trial["alarmed"] and trial["suspicion"] == 0:
        trial["alarmed"] = False
        labels["suspicion"] = np.minimum(labels["suspicion"], _AFTER_A_BURST)
    elif not trial["alarmed"] and trial["suspicion"] == THRESHOLD:
        _raise_alarm(engine, which, trial, MISSING)
        if which == SAMPLES:
            state.stackers[:] = state.checkpoint
    for column in np.flatnonzero((labels["alarmed"] == 0) & (labels["suspicion"] == THRESHOLD)).tolist():
        _raise_alarm(engine, which, labels[column], column)
    labels["alarmed"][labels["suspicion"] == 0] = False
    trial["alarms"] = trial["alarmed"] + labels["alarmed"].sum()


def _raise_alarm(engine: Engine, which: int, test: Record, column: int) -> None:
    """Puts the examples since the test's onset under trial: all of them, or those that got the answer `column`."""
    trial, memory = engine.state.trials[which], engine.state.memory
    examples = in_use(memory)
    wanted = (examples["serial"] >= test["onset"]) & (examples["serial"] == examples["position"])
    wanted &= (examples["is_sample"] == (which == SAMPLES)) & (examples["trial"] == MISSING)
    wanted &= (examples["is_correction"] | examples["is_repeat"]) == (which == CHOSEN)
    wanted &= np.append(engine.state.labels["count"], 0)[examples["column"]] >= ESTABLISHED
    slots = present_slots(memory, wanted & ((examples["answer"] == column) | (column == MISSING)))
    examples["trial"][slots], examples["is_sample"][slots] = which, False
    if which == SAMPLES:
        retract(engine.scoreboard, examples["serial"][slots])
        engine.scoreboard.head["age"] += len(slots)
        test["error_rate"] = test["expected"]
    if not trial["alarms"] or trial["rows"] < _FEWEST // 2:
        trial["start"], trial["rows"] = test["onset"], 0
    test["alarmed"] = True
    trial["alarms"] += 1
    trial["rows"] += np.count_nonzero(examples["serial"][slots] >= trial["start"])
    trial["due"] = min(trial["due"], trial["rows"] + 8) if trial["holding"] else trial["rows"]


def _examine(engine: Engine, history: DriftHistory, which: int, follow: bool) -> None:
    trial, slots = engine.state.trials[which], _under(engine, which)
    elapsed = trial["rows"] if which == CHOSEN else max(trial["rows"], len(samples_since(engine, trial["start"])))
    ends_window = elapsed >= WINDOW and trial["rows"] >= _FEWEST
    harm = teach_unless_harmful(engine, trial, slots) if ends_window or not trial["holding"] else 1.0
    if ends_window:
        window = _under(engine, which, trial["start"])
        if len(window) < _FEWEST:  # The memory is too small to tell.
            reset_trials(engine)
            return
        engine.unteach(slots)
        finding = challenge(engine, window)
        if _accepts(engine, history, which, finding, window, follow):
            _learn_as_usual(engine, which, slots, window, finding.has_moved)
            return
        engine.relearn(slots)
        if trial["looks_wrong"] and finding.has_moved and not finding.is_better and elapsed < 2 * WINDOW:
            trial["due"] = trial["rows"] + trial["rows"] // 8  # A little more evidence may settle it.
            return
        engine.state.memory.examples["trial"][slots if harm <= 0 else slots[:-_LONGEST]] = MISSING
        trial["start"], trial["rows"], elapsed = engine.state.head["serial"], 0, 0
    trial["due"] = trial["rows"] + _pause(engine, trial, elapsed, slots)


def _pause(engine: Engine, trial: Record, elapsed: int, slots: Ints) -> int:
    """How many more rows may come before the next review: too few to do much harm, and none past the window's end."""
    least, contradicting = harmless_count(engine), engine.state.memory.examples["contradicts"][slots]
    harmless = np.clip(contradicting.sum() // 2, least, 2 * least) * (len(slots) + 1) // (contradicting.sum() + 1)
    to_the_end = max((WINDOW - elapsed) * (trial["rows"] + 1) // (elapsed + 1), _FEWEST - trial["rows"], 1)
    return int(to_the_end if trial["holding"] else min(harmless, to_the_end))


def _accepts(engine: Engine, history: DriftHistory, which: int, finding: Finding, window: Ints, follow: bool) -> bool:
    """Whether the window's labels are to be believed. If they mean a change, that is followed or reported here."""
    holding = engine.state.trials[which]["holding"]
    if not (finding.is_better and (holding or finding.has_moved)):
        return bool(finding.is_learnable and which == SAMPLES and not holding and not finding.has_moved)
    if follow:
        history.follow(engine, finding.meaning, window)
    else:
        history.report(engine, finding.meaning, window, followed=False)
    return follow


def _learn_as_usual(engine: Engine, which: int, slots: Ints, window: Ints, has_moved: bool) -> None:
    examples, earlier = engine.state.memory.examples, slots[: len(slots) - len(window)]
    examples["held"][window], examples["is_sample"][window] = False, which == SAMPLES
    reset_trials(engine)
    engine.relearn(window if has_moved else slots, refile=True, practise=True)
    if has_moved:  # These may have come before the change.
        teach_if_agreeing(engine, earlier)


def _close(engine: Engine, which: int) -> None:
    """The labels look usual again. Those since they began to do so are taught."""
    trial, examples = engine.state.trials[which], engine.state.memory.examples
    slots, recovered = _under(engine, which), _under(engine, which, engine.state.trials[which]["peak"] + 1)
    if trial["holding"]:
        examples["held"][recovered] = False
        engine.relearn(recovered)
    else:
        teach_unless_harmful(engine, trial, slots[: len(slots) - len(recovered)])
    examples["trial"][slots] = MISSING
    trial["holding"] = trial["looks_wrong"] = trial["rows"] = 0
