"""Opening, reviewing and closing the trials that the monitor's alarms call for."""

import numpy as np

from streamclf.compiled import MISSING, Ints, Record
from streamclf.drift.challenger import challenge
from streamclf.drift.harm import teach_unless_harmful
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


def _under(engine: Engine, which: int, start: int = 0) -> Ints:
    examples = in_use(engine.state.memory)
    return present_slots(engine.state.memory, (examples["trial"] == which) & (examples["serial"] >= start))


def _samples_since(engine: Engine, start: int) -> int:
    """How many examples have been sent as samples, whatever became of them."""
    examples = in_use(engine.state.memory)
    examples = examples[np.searchsorted(examples["serial"], start) :]
    return int(np.count_nonzero(examples["present"] & ((examples["is_correction"] | examples["is_repeat"]) == 0)))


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
    trial, serial = engine.state.trials[which], int(engine.state.head["serial"])
    elapsed = trial["rows"] if which == CHOSEN else max(trial["rows"], _samples_since(engine, trial["start"]))
    ends_window = elapsed >= WINDOW and trial["rows"] >= _FEWEST
    if ends_window or not trial["holding"]:
        slots = _under(engine, which)
        harm = teach_unless_harmful(engine, trial, slots)
    if ends_window:
        if _accept(engine, history, which, follow):
            return
        engine.state.memory.examples["trial"][slots if harm <= 0 else slots[:-_LONGEST]] = MISSING
        trial["start"], trial["rows"], elapsed = serial, 0, 0
    size = engine.state.memory.head["size"]
    pause = WINDOW if trial["holding"] else np.clip(trial["rows"] // 2, max(6, size // 400), max(16, size // 100))
    # Rows may be few and far between, so near the end of a window each is a reason to look.
    pace = (trial["rows"] + 1) / (elapsed + 1)
    trial["due"] = trial["rows"] + max(1, min(pause, max(int((WINDOW - elapsed) * pace), _FEWEST - trial["rows"])))


def _accept(engine: Engine, history: DriftHistory, which: int, follow: bool) -> bool:
    """Takes the window's labels for the truth if a challenger has shown them to be. Returns whether it did."""
    trial, examples = engine.state.trials[which], engine.state.memory.examples
    window, everything = _under(engine, which, engine.state.trials[which]["start"]), _under(engine, which)
    if len(window) < _FEWEST:  # The memory is too small to tell.
        reset_trials(engine)
        return True
    engine.unteach(everything)
    meaning, is_learnable, is_better = challenge(engine, window)
    labels = engine.state.labels[: len(meaning)]
    has_changed = is_better and (trial["holding"] or (meaning != labels["meaning"])[labels["taught"] > 0].any())
    if has_changed and follow:
        history.follow(engine, meaning, window)
    elif has_changed:
        history.report(engine, meaning, window, followed=False)
    if not (follow if has_changed else is_learnable and which == SAMPLES and not trial["holding"]):
        engine.relearn(everything)
        return False
    earlier = everything[: len(everything) - len(window)]
    examples["held"][window], examples["is_sample"][window] = False, which == SAMPLES
    examples["held"][earlier] |= bool(has_changed)  # They may have come before the change.
    engine.relearn(everything, refile=True, practise=True)
    reset_trials(engine)
    return True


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
