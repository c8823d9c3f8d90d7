"""Whether some examples harm the model, measured on its other examples, each predicted while it is left out."""

import numpy as np

from streamclf.compiled import MISSING, Floats, Ints, Record, Records
from streamclf.drift.hypotheses import look_wrong
from streamclf.engine.core import Engine
from streamclf.memory.examples import Memory, in_use, present_slots

_MOST_PROBES, _FEWEST_PROBES = 600, 20
_TOLERATED = 0.01  # Of accuracy.


def harmless_count(engine: Engine) -> int:
    """So few labels cannot do much harm, whatever they are. Measuring takes as long as learning a thousand."""
    return max(10, int(engine.state.memory.head["size"]) // 250)


def teach_unless_harmful(engine: Engine, trial: Record, slots: Ints) -> float:
    """Teaches examples anew, and holds them if they harm the model. Returns `_harm`.

    Those that agree with the model are held too: teaching only them would feed it its own answers.
    """
    examples = engine.state.memory.examples
    engine.unteach(slots)
    probes = probe_slots(engine.state.memory)
    trial["looks_wrong"] = len(probes) >= _FEWEST_PROBES and len(slots) > 0 and look_wrong(engine, slots)
    contradicting = examples["contradicts"][slots].sum() if trial["looks_wrong"] else 0
    could_harm = contradicting >= harmless_count(engine)
    before = _soft_hits(engine.judge(probes)) if could_harm else None
    examples["held"][slots] = False
    engine.relearn(slots)
    harm = 0.0 if before is None else _harm(before - _soft_hits(engine.judge(probes)))
    if could_harm and engine.state.head["evicted"] and 10 * contradicting > engine.state.memory.head["size"]:
        harm = np.inf  # So small a memory would evict them, for good, before their harm could be measured.
    trial["holding"] = harm > (0 if trial["holding"] else 1)
    if trial["holding"]:
        examples["held"][slots] = True
        engine.unteach(slots)
    return harm


def teach_if_agreeing(engine: Engine, slots: Ints) -> None:
    """Files examples under what their labels mean today. Those that the model contradicts are held."""
    examples = engine.state.memory.examples
    examples["held"][slots], examples["is_sample"][slots] = True, False
    judgements = engine.relearn(slots, refile=True)
    agreeing = slots[judgements["own"] > judgements["rival"]]
    examples["held"][agreeing] = False
    engine.relearn(agreeing)


def _harm(losses: Floats) -> float:
    """The loss of accuracy, in units of what is tolerated or could be chance."""
    return float(losses.mean() / max(_TOLERATED, 1.5 * losses.std() / np.sqrt(len(losses))))


def probe_slots(memory: Memory) -> Ints:
    """Taught examples, spread evenly over the memory. Samples, if there are enough, since they are like the traffic."""
    examples = in_use(memory)
    taught = (examples["teaches"] != MISSING) & (examples["trial"] == MISSING)
    slots = present_slots(memory, taught & (examples["is_sample"] > 0))
    if len(slots) < _MOST_PROBES // 6:
        slots = present_slots(memory, taught)
    return slots[np.linspace(0, len(slots) - 1, min(len(slots), _MOST_PROBES), dtype=np.intp)]


def _soft_hits(judgements: Records) -> Floats:
    """Near 1 for a right answer and near 0 for a wrong one. A close call counts half, which halves the noise."""
    own, rival = judgements["own"] ** 3, judgements["rival"] ** 3
    return np.asarray(own / (own + rival + 1e-300))
