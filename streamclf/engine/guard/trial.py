"""The state machine that an alarm starts. A trial has one of four stages:

    CALM       No test is alarmed.
    WATCHING   The labels are taught gently, and kept out of the record and the calibration.
    DOUBTING   The same, but a rule speaks against them. There is no practice beside them, which would hide their harm.
    HOLDING    They have also done harm. They are taken back out and held, with those that follow.

A review moves it among the last three. It ends when the alarms are lowered, or when a window of its labels turns out
to be fair samples or a change of meaning.
"""

import numpy as np

from streamclf.core.compiled import MISSING, Ints, Record, Records
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine.core import Engine
from streamclf.engine.guard import rules, switch
from streamclf.engine.guard.challenger import beats_luck, challenge, samples_since
from streamclf.engine.guard.monitor import (
    CALM,
    CHOSEN,
    DOUBTING,
    ESTABLISHED,
    HOLDING,
    MISTAKES,
    SAMPLES,
    THRESHOLD,
    UNSUPPORTED,
    WATCHING,
)
from streamclf.engine.scoreboard import retract
from streamclf.engine.shares import restart_spans, restore_weights
from streamclf.results import HoldReason

_WINDOW = 400  # Examples. A change of meaning must last so long. A wrong switch costs far more than a late one.
_LONGEST = 2000  # Examples under a trial. What became of earlier ones is final.
_AFTER_A_BURST = 3.0  # What is left of each label's suspicion when the samples as a whole look usual again.


def review(engine: Engine) -> None:
    """Acts on the alarms that were just raised or lowered, and on what is due for a look."""
    if engine.state.header["run_is_due"]:
        _examine_run(engine)
    for which in (SAMPLES, CHOSEN):
        trial = engine.state.trials[which]
        if not _update_alarms(engine, which):
            if trial["stage"] != CALM:
                _close(engine, which)
        elif trial["rows"] >= trial["due"]:
            _examine(engine, which)


def release_if_vindicated(engine: Engine) -> None:
    """Teaches the examples of a hold once the model supports them, as when what contradicted them is forgotten."""
    examples = in_use(engine.state.memory)
    for hold in [hold for hold in engine.history.holds if hold.reason == "contradicted"]:
        slots = present_slots(engine.state.memory, (examples["held"] == hold.number) & (examples["column"] != MISSING))
        if len(slots) and np.nansum(engine.judge(slots)["support"]) >= 0:
            examples["held"][slots] = 0
            switch.reset_trials(engine)
            engine.relearn(slots, practise=True)


def _under(engine: Engine, which: int, start: int = 0) -> Ints:
    examples = in_use(engine.state.memory)
    return present_slots(engine.state.memory, (examples["trial"] == which) & (examples["serial"] >= start))


def _update_alarms(engine: Engine, which: int) -> bool:
    """Returns whether any is raised."""
    state = engine.state
    trial, labels = state.trials[which], state.labels[: len(state.labels) * (which == SAMPLES)]
    was_alarmed, rising = trial["alarms"].any(), (trial["alarms"] == 0) & (trial["sums"] == THRESHOLD)
    trial["alarms"] = (trial["alarms"] | rising) * (trial["sums"] > 0)
    if rising.any() and not was_alarmed:
        _raise_alarm(engine, which, int(trial["onsets"][rising].min()), MISSING)
    elif was_alarmed and not trial["alarms"].any():
        labels["suspicion"] = np.minimum(labels["suspicion"], _AFTER_A_BURST)
    for column in np.flatnonzero((labels["alarmed"] == 0) & (labels["suspicion"] == THRESHOLD)).tolist():
        labels["alarmed"][column] = True
        if not trial["alarms"].any():
            _raise_alarm(engine, which, int(labels["onset"][column]), column)
    labels["alarmed"][labels["suspicion"] == 0] = False
    return bool(trial["alarms"].any() or labels["alarmed"].any())


def _raise_alarm(engine: Engine, which: int, onset: int, column: int) -> None:
    """Puts the examples since a test's onset under trial: all of them, or those of the class `column`."""
    state, trial, examples = engine.state, engine.state.trials[which], in_use(engine.state.memory)
    wanted = (examples["serial"] >= onset) & (examples["serial"] == examples["position"])
    wanted &= (examples["is_sample"] == (which == SAMPLES)) & (examples["trial"] == MISSING)
    wanted &= (examples["is_correction"] | examples["is_repeat"]) == (which == CHOSEN)
    slots = present_slots(state.memory, wanted & (examples["column"] != MISSING))
    rows, places, owners = state.head.tags(state, slots)
    columns = rows["column"][places]
    slots = slots[
        np.unique(owners[state.labels["count"][columns] >= ESTABLISHED if column == MISSING else columns == column])
    ]
    slots = slots[-_WINDOW // 4 :]  # A sum may have wandered for long before it rose.
    examples["trial"][slots], examples["is_sample"][slots] = which, False
    if which == SAMPLES:
        retract(engine.scoreboard, np.isin(engine.scoreboard.recent["serial"], examples["serial"][slots]))
        engine.scoreboard.header["age"] += len(slots)
    if trial["stage"] == CALM or (column == MISSING and trial["stage"] == WATCHING):
        trial["start"] = max(onset, state.header["serial"] - _WINDOW // 8)
    trial["stage"], trial["rows"] = max(trial["stage"], WATCHING), len(_under(engine, which, trial["start"]))
    trial["due"] = min(trial["due"], trial["rows"] + 8) if trial["stage"] == HOLDING else trial["rows"]


def _examine(engine: Engine, which: int) -> None:
    trial, slots = engine.state.trials[which], _under(engine, which)
    elapsed = trial["rows"] if which == CHOSEN else max(trial["rows"], len(samples_since(engine, trial["start"])))
    ends_window = elapsed >= _WINDOW and trial["rows"] >= rules.FEWEST
    if ends_window or trial["stage"] != HOLDING:
        found, lack = _teach_unless_harmful(engine, trial, slots)
        is_unfair = which == CHOSEN or trial["alarms"][MISTAKES:].any()
        if trial["stage"] == WATCHING and lack < 1 and not is_unfair:
            return _dismiss(engine, slots)
    if which == SAMPLES and trial["alarms"].any() and (trial["stage"] > WATCHING or trial["alarms"][MISTAKES:].any()):
        engine.state.stackers[:] = engine.state.checkpoint
        restore_weights(engine.state)
    if ends_window:
        window = _under(engine, which, trial["start"])
        if len(window) < rules.FEWEST:  # The memory is too small to tell.
            return switch.reset_trials(engine)
        if (
            trial["stage"] == WATCHING
            and which == SAMPLES
            and _are_fair(engine, slots[-len(window) // 2 :], found[-len(window) // 2 :])
        ):
            return _accept(engine, which, slots, window, has_moved=False)
        if trial["stage"] != WATCHING and (meaning := challenge(engine, which, slots, window)) is not None:
            has_moved = bool((meaning != engine.state.labels["meaning"][: len(meaning)]).any())
            if not has_moved and trial["stage"] != HOLDING:  # They are a new kind of text.
                return _accept(engine, which, slots, window, has_moved=False)
            if engine.settings.drift == "follow":
                if switch.follow(engine, meaning, window):
                    _accept(engine, which, window, window, has_moved=False)
                    return engine.replay()
                return _accept(engine, which, slots, window, has_moved=has_moved)
            switch.report(engine, meaning, window, followed=False)
        engine.state.memory.examples["trial"][slots if trial["stage"] == WATCHING else slots[:-_LONGEST]] = MISSING
        trial["start"], trial["rows"], elapsed = engine.state.header["serial"], 0, 0
    to_the_end = max((_WINDOW - elapsed) * (trial["rows"] + 1) // (elapsed + 1), rules.FEWEST - trial["rows"], 1)
    harmless = np.clip(len(slots) // 2, _harmless_count(engine), 4 * _harmless_count(engine))
    trial["due"] = trial["rows"] + (to_the_end if trial["stage"] == HOLDING else min(harmless, to_the_end))
    return None


def _harmless_count(engine: Engine) -> int:
    """So few labels cannot do much harm, whatever they are. Measuring takes as long as learning a thousand."""
    return max(10, int(engine.state.memory.header["size"]) // 250)


def _teach_unless_harmful(engine: Engine, trial: Record, slots: Ints) -> tuple[Records, float]:
    """Teaches examples anew, or holds them. Returns how each was predicted just before, and their lack of support.

    Those that agree with the model are held too: teaching only them would feed it its own answers.
    """
    state, examples, was_holding = engine.state, engine.state.memory.examples, trial["stage"] == HOLDING
    engine.unteach(slots)
    found, probes = engine.judge(slots), rules.probes_of(engine)
    lack = rules.lack_of_support(engine, slots, found)
    reason = (
        _reason_to_doubt(engine, slots, found, probes, lack) if len(slots) and len(probes) >= rules.FEWEST else None
    )
    trial["stage"], mistakes = DOUBTING if reason else WATCHING, np.count_nonzero(~rules.are_exact(found))
    before = engine.judge(probes) if reason and mistakes >= _harmless_count(engine) else None
    examples["held"][slots] = 0
    taught = engine.relearn(slots)
    if reason and before is not None:
        cost, is_harm = rules.harm(before, engine.judge(probes))
        # So small a memory would evict them, for good, before their harm could be measured.
        is_crowded = state.header["evicted"] and 10 * mistakes > state.memory.header["size"]
        if is_harm or is_crowded or (was_holding and cost > 0):
            number = int(trial["hold"]) if was_holding else None
            trial["hold"] = switch.hold(engine, slots, reason, found, harm=cost, number=number)
            trial["stage"] = HOLDING
            restart_spans(engine.state)
    return taught, lack


def _reason_to_doubt(engine: Engine, slots: Ints, found: Records, probes: Ints, lack: float) -> HoldReason | None:
    if lack > rules.SIGNIFICANT and not (
        rules.are_like_mistakes(engine, slots, found) or rules.are_unfamiliar(engine, found, probes)
    ):
        return "contradicted"
    return "omitted" if rules.have_tags_omitted(engine, slots, found, probes) else None


def _are_fair(engine: Engine, slots: Ints, found: Records) -> bool:
    """Whether the answers were right about as often as the model expected, and not by luck. Its mistakes are not."""
    return bool(2 * rules.are_exact(found).sum() >= found["sureness"].sum()) and beats_luck(engine, slots, found)


def _accept(engine: Engine, which: int, slots: Ints, window: Ints, *, has_moved: bool) -> None:
    examples, earlier = engine.state.memory.examples, slots[: len(slots) - len(window)]
    examples["held"][window], examples["is_sample"][window] = 0, which == SAMPLES
    switch.reset_trials(engine)
    engine.relearn(window if has_moved else slots, refile=True, practise=True)
    if has_moved:  # These may have come before the change.
        switch.teach_if_agreeing(engine, earlier, "outdated")


def _dismiss(engine: Engine, slots: Ints) -> None:
    """The alarm was false, so its examples are samples after all."""
    trial, labels = engine.state.trials[SAMPLES], engine.state.labels
    labels["suspicion"][labels["alarmed"] > 0] = labels["alarmed"] = 0
    trial["sums"][UNSUPPORTED] = trial["alarms"] = 0
    engine.state.memory.examples["is_sample"][slots] = True
    _end(engine, trial, slots)
    engine.relearn(slots)


def _close(engine: Engine, which: int) -> None:
    """The labels look usual again. Those since they began to do so are taught."""
    trial, examples = engine.state.trials[which], engine.state.memory.examples
    slots, recovered = _under(engine, which), _under(engine, which, engine.state.trials[which]["peak"] + 1)
    if trial["stage"] == HOLDING:
        examples["held"][recovered] = 0
        engine.relearn(recovered)
    else:
        _teach_unless_harmful(engine, trial, slots[: len(slots) - len(recovered)])
    _end(engine, trial, slots)


def _end(engine: Engine, trial: Record, slots: Ints) -> None:
    engine.state.memory.examples["trial"][slots] = MISSING
    trial["stage"], trial["rows"] = CALM, 0


def _examine_run(engine: Engine) -> None:
    """Holds the run that the newest example continues, if the texts do not set its label apart."""
    state, examples = engine.state, in_use(engine.state.memory)
    column, state.header["run_is_due"] = int(examples["column"][-1]), False
    run, number = state.labels[["run", "run_hold"]][column].item()
    is_in_run = (examples["serial"] >= state.header["serial"] - run) & (examples["column"] == column)
    slots, others = (
        present_slots(state.memory, is_in_run & (examples["held"] == number)),
        np.delete(state.labels["count"], column),
    )
    if len(slots) < rules.FEWEST or np.count_nonzero(others >= ESTABLISHED) < 2:
        return
    if number:
        examples["held"][slots] = state.labels["run_hold"][column] = 0
        engine.relearn(slots)
    if rules.is_indistinct(engine, slots, column):
        examples["is_sample"][slots], examples["trial"][slots] = False, MISSING
        engine.state.labels["run_hold"][column] = switch.hold(engine, slots, "indistinct", number=number or None)
        restart_spans(engine.state)
