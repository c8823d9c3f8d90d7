"""The state machine that an alarm starts. A trial has one of four stages:

    CALM       No test is alarmed.
    WATCHING   The labels are taught gently, and kept out of the record and the calibration.
    DOUBTING   The same, but a rule speaks against them. There is no practice beside them, which would hide their harm.
    HOLDING    They have also done harm. They are taken back out and held, with those that follow.

A review moves it among the last three. It ends when the alarms are lowered, when they prove false, or when a window of
its labels turns out to be fair samples or a change of meaning.
"""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from streamclf.core.compiled import MISSING, Ints, Record, Records
from streamclf.core.memory.examples import AUDIT, SAMPLE, in_use, present_slots
from streamclf.engine.core import Engine
from streamclf.engine.guard import rules, switch
from streamclf.engine.guard.challenger import are_chosen, beats_luck, challenge, samples_since
from streamclf.engine.guard.monitor import (
    CALM,
    CHOSEN,
    DOUBTING,
    ESTABLISHED,
    FEWER_TAGS,
    HOLDING,
    MISTAKES,
    SAMPLES,
    THRESHOLD,
    UNSUPPORTED,
    WATCHING,
)
from streamclf.engine.scoreboard import retract
from streamclf.engine.shares import restart_spans
from streamclf.results import HoldReason

_WINDOW = 400  # Examples. A change of meaning must last so long. A wrong switch costs far more than a late one.
_FEW = 10  # Examples. Fewer are not worth a review.
_LONGEST = 2000  # Examples under a trial. What became of earlier ones is final.
_AFTER_A_BURST = 3.0  # What is left of each label's suspicion when the samples as a whole look usual again.


def review(engine: Engine) -> None:
    """Acts on the alarms that were just raised or lowered, and on what is due for a look."""
    if engine.state.header["run_is_due"]:
        _examine_run(engine)
    for which in (SAMPLES, CHOSEN):
        trial, was_unfair = engine.state.trials[which], _is_unfair(engine, which)
        if _update_alarms(engine, which):
            if trial["rows"] >= trial["due"]:
                _examine(engine, which)
        elif trial["stage"] == WATCHING and not was_unfair:
            _dismiss(engine, _under(engine, which))
        elif trial["stage"] != CALM:
            _close(engine, which)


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


def _is_unfair(engine: Engine, which: int) -> bool:
    """Whether the labels under trial are no fair test of the model, even if they are right."""
    return bool(which == CHOSEN or engine.state.trials["alarms"][which, MISTAKES])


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
    latest = examples[(first := bisect_left(examples["serial"], onset)) :]
    wanted = latest["present"] & (latest["serial"] == latest["position"]) & (latest["column"] != MISSING)
    wanted &= (are_chosen(latest) == (which == CHOSEN)) & (latest["trial"] == MISSING) & (latest["held"] == 0)
    slots = (first + np.flatnonzero(wanted)).astype(np.int32)
    if column != MISSING:
        rows, places, owners = state.head.tags(state, slots)
        slots = slots[owners[rows["column"][places] == column]]
    slots = slots[-_WINDOW // 4 :]  # A sum may have wandered for long before it rose.
    recorded = slots[(examples["is_sample"][slots] > 0) & (examples["via"][slots] != AUDIT)]
    _retract(engine, recorded)
    engine.scoreboard.header["age"][SAMPLE] += len(recorded) * (which == SAMPLES)
    examples["trial"][slots], examples["is_sample"][slots] = which, False
    if trial["stage"] == CALM or (column == MISSING and trial["stage"] == WATCHING):
        trial["start"] = examples["serial"][slots].min(initial=state.header["serial"])
    trial["stage"], trial["rows"] = max(trial["stage"], WATCHING), len(_under(engine, which, trial["start"]))
    trial["due"] = min(trial["due"], trial["rows"] + 8) if trial["stage"] == HOLDING else trial["rows"]


def _retract(engine: Engine, slots: Ints) -> None:
    if len(slots):
        serials = engine.state.memory.examples["serial"][slots]
        retract(engine.scoreboard, np.isin(engine.scoreboard.recent["serial"], serials, kind="table"))


def _examine(engine: Engine, which: int) -> None:
    trial, slots = engine.state.trials[which], _under(engine, which)
    elapsed = trial["rows"] if which == CHOSEN else max(trial["rows"], len(samples_since(engine, trial["start"])))
    ends_window = elapsed >= _WINDOW and trial["rows"] >= rules.FEWEST
    if ends_window or trial["stage"] == DOUBTING or (trial["stage"] == WATCHING and _may_be_wrong(engine, which)):
        found, lack = _teach_unless_harmful(engine, trial, slots)
        is_clear = lack < 1 and len(slots) >= _WINDOW // 4 * trial["alarms"][FEWER_TAGS]  # Omissions are slow to show.
        if trial["stage"] == WATCHING and (is_clear or ends_window) and not _is_unfair(engine, which):
            return _dismiss(engine, slots)
    if ends_window:
        if _concludes(engine, which, slots, found):
            return None
        engine.state.memory.examples["trial"][slots if trial["stage"] == WATCHING else slots[:-_LONGEST]] = MISSING
        trial["start"], trial["rows"], elapsed = engine.state.header["serial"], 0, 0
    to_the_end = max((_WINDOW - elapsed) * (trial["rows"] + 1) // (elapsed + 1), rules.FEWEST - trial["rows"], 1)
    pause = max(len(slots) // (4 if trial["stage"] == DOUBTING else 2), _harmless_count(engine))
    pause = max(min(pause, _WINDOW // 4, to_the_end), _FEW)
    trial["due"] = trial["rows"] + (to_the_end if trial["stage"] == HOLDING else pause)
    return None


def _may_be_wrong(engine: Engine, which: int) -> bool:
    """Labels that are only the model's mistakes are right, so there is nothing to look into."""
    alarms = engine.state.trials["alarms"][which]
    return bool(alarms[UNSUPPORTED] or alarms[FEWER_TAGS] or engine.state.labels["alarmed"].any())


def _concludes(engine: Engine, which: int, slots: Ints, found: Records) -> bool:
    """Whether the window that is now full ends the trial. `found` is how the examples were last predicted."""
    trial = engine.state.trials[which]
    window = _under(engine, which, trial["start"])
    if len(window) < rules.FEWEST:  # The memory is too small to tell.
        switch.reset_trials(engine)
        return True
    if trial["stage"] == WATCHING:
        if is_fair := which == SAMPLES and _are_fair(engine, slots[-len(window) // 2 :], found[-len(window) // 2 :]):
            _accept(engine, which, slots, window, has_moved=False)
        return is_fair
    if (meaning := challenge(engine, which, slots, window)) is None:
        return False
    has_moved = bool((meaning != engine.state.labels["meaning"][: len(meaning)]).any())
    if not has_moved and trial["stage"] != HOLDING:  # They are a new kind of text.
        _accept(engine, which, slots, window, has_moved=False)
    elif engine.settings.drift != "follow":
        switch.report(engine, meaning, window, followed=False)
        return False
    elif switch.follow(engine, meaning, window):
        _accept(engine, which, window, window, has_moved=False)
        engine.replay()
    else:
        _accept(engine, which, slots, window, has_moved=has_moved)
    return True


def _harmless_count(engine: Engine) -> int:
    """So few labels cannot do much harm, whatever they are. Measuring takes as long as learning a thousand."""
    return min(max(_FEW, int(engine.state.memory.header["size"]) // 100), _WINDOW // 4)


def _teach_unless_harmful(engine: Engine, trial: Record, slots: Ints) -> tuple[Records, float]:
    """Teaches examples anew, or holds them. Returns how each was predicted just before, and their lack of support.

    Those that agree with the model are held too: teaching only them would feed it its own answers.
    """
    state, examples, was_holding = engine.state, engine.state.memory.examples, trial["stage"] == HOLDING
    engine.unteach(slots)
    found, others = engine.judge(slots), rules.witnesses(engine, slots)
    lack, probes = rules.lack_of_support(engine, slots, found, others), rules.spread(others)
    reason = _reason_to_doubt(engine, slots, found, others, lack) if len(probes) >= rules.FEWEST else None
    trial["stage"], mistakes = DOUBTING if reason else WATCHING, np.count_nonzero(~rules.are_exact(found))
    before = engine.judge(probes) if reason and mistakes >= _harmless_count(engine) else None
    examples["held"][slots] = 0
    taught = engine.relearn(slots)
    if reason and before is not None:
        restart_spans(engine.state)
        cost, is_harm = rules.harm(before, engine.judge(probes))
        # So small a memory would evict them, for good, before their harm could be measured.
        is_crowded = state.header["evicted"] and 10 * mistakes > state.memory.header["size"]
        if is_harm or is_crowded:
            number = int(trial["hold"]) if was_holding else None
            trial["hold"], trial["stage"] = switch.hold(engine, slots, reason, found, harm=cost, number=number), HOLDING
            _retract(engine, slots)
    return taught, lack


def _reason_to_doubt(engine: Engine, slots: Ints, found: Records, others: Ints, lack: float) -> HoldReason | None:
    if lack > rules.SIGNIFICANT and not (
        rules.are_like_mistakes(engine, slots, found)
        or rules.are_unfamiliar(engine, slots[found["support"] < 0], others)
    ):
        return "contradicted"
    return "omitted" if rules.have_tags_omitted(engine, slots, found, rules.spread(others)) else None


def _are_fair(engine: Engine, slots: Ints, found: Records) -> bool:
    """Whether the answers were right about as often as the model expected, and not by luck. Its mistakes are not."""
    return bool(2 * rules.are_exact(found).sum() >= found["sureness"].sum()) and beats_luck(engine, slots, found)


def _accept(engine: Engine, which: int, slots: Ints, window: Ints, *, has_moved: bool) -> None:
    covers_all = engine.state.trials["alarms"][which].any()
    engine.state.memory.examples["held"][window] = 0
    switch.reset_trials(engine)
    with _as_samples(engine, window, fitting=covers_all):
        engine.relearn(window if has_moved else slots, refile=True, practise=True)
    if has_moved:  # These may have come before the change.
        switch.teach_if_agreeing(engine, slots[: len(slots) - len(window)], "outdated")


def _dismiss(engine: Engine, slots: Ints) -> None:
    """The alarm was false, so its examples are samples after all."""
    trial, labels = engine.state.trials[SAMPLES], engine.state.labels
    _end(engine, trial, slots)
    with _as_samples(engine, slots, fitting=trial["alarms"].any()):
        engine.relearn(slots)
    labels["suspicion"][labels["alarmed"] > 0] = labels["alarmed"] = 0
    trial["several"] *= not trial["alarms"][FEWER_TAGS]
    trial["sums"][[UNSUPPORTED, FEWER_TAGS]] = trial["alarms"] = 0


@contextmanager
def _as_samples(engine: Engine, slots: Ints, *, fitting: bool) -> Iterator[None]:
    """Those that were sent as samples are recorded as such again, by the block that relearns them.

    They must not be `fitting` the calibration if they are only the examples of the labels that raised an alarm.
    """
    examples = engine.state.memory.examples
    slots = slots[(examples["is_correction"][slots] | examples["is_repeat"][slots]) == 0]
    _retract(engine, slots)
    skipped = examples["skips_fit"][slots]
    examples["is_sample"][slots], examples["skips_fit"][slots] = True, skipped | (not fitting)
    yield
    examples["skips_fit"][slots] = skipped


def _close(engine: Engine, which: int) -> None:
    """The labels look usual again. Those since they began to do so are taught."""
    trial = engine.state.trials[which]
    if trial["stage"] == HOLDING:
        recovered = _under(engine, which, trial["peak"] + 1)
        engine.state.memory.examples["held"][recovered] = 0
        engine.relearn(recovered)
    _end(engine, trial, _under(engine, which))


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
