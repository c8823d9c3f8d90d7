"""Taking every example out of a model while what they taught stays, for a file that others may have."""

import numpy as np

from streamclf.core.confidence.familiarity import VECTOR
from streamclf.core.memory.examples import in_use, present_slots
from streamclf.engine import maintenance
from streamclf.engine.admission import ErasedTexts
from streamclf.engine.core import Engine
from streamclf.engine.guard.switch import reset_trials
from streamclf.engine.loops.updates import forget
from streamclf.engine.unlabelled import Unlabelled
from streamclf.errors import InputError

_FEWEST_VECTORS = 3  # The sum of fewer gives one away, to anyone or to whoever knows the other.
_MOST_BEFORE_REFIT = 4096  # Vectors.


def drop_examples(engine: Engine) -> None:
    """Evicts them all. Afterwards the engine is only fit to be saved, since its rules do not follow its settings."""
    if engine.settings.method == "knn":
        cure = "Save it with them, or rebuild it with the method blend first."
        raise InputError(f"A KNN model answers from its examples alone, so it cannot do without them. {cure}")
    engine.unlabelled = Unlabelled()
    engine.mark_labels()
    reset_trials(engine)
    if engine.state.space.dimensions:
        _drop_lone_vectors(engine)
        _learn_to_do_without_neighbours(engine)
        _hide_centre(engine)
    engine.state.rules["capacity"] = 0
    forget(engine.state.pinned, maintenance.NO_SLOTS)
    engine.state = maintenance.without_traces(engine.state)
    engine.history.switch, engine.erased, engine.fields = None, ErasedTexts(), {}
    header = engine.state.header  # A refit sees only the memory, which must first be worth what it would replace.
    header["next_refit"] = header["vectors_seen"] + min(header["vectors_seen"], _MOST_BEFORE_REFIT)


def _drop_lone_vectors(engine: Engine) -> None:
    """A class keeps the sum of its vectors. One that has too few different ones loses them."""
    state = engine.state
    lessons, lone = maintenance.taught_points(state), np.zeros(len(state.labels), np.bool_)
    for column in np.flatnonzero(state.labels["vectors"]):
        slots = lessons.slots[lessons.columns == column]
        evicted = state.labels["vectors"][column] - len(slots)
        different = len({state.space.points[slot].tobytes() for slot in slots})
        # Evicted vectors are taken to vary as much as the remembered ones do.
        lone[column] = different + evicted * (different == len(slots)) < _FEWEST_VECTORS
    if lone.any():
        slots = present_slots(state.memory)
        rows, places, owners = state.head.tags(state, slots)
        slots = np.unique(slots[owners[lone[rows["column"][places]]]])
        engine.unteach(slots)
        state.memory.examples["has_vector"][slots], state.labels["vectors"][lone] = False, 0
        engine.state = maintenance.without_traces(state)
        engine.relearn(slots)


def _learn_to_do_without_neighbours(engine: Engine) -> None:
    """A replay with no search for neighbours fits the other scorers' weights and the confidence to their absence."""
    state, (first, rows) = engine.state, engine.head.NEIGHBOURS_WEIGHTS
    if not state.rules["knn"]:
        return
    state.rules["knn"] = False
    for field in ("counts", "means", "variances"):
        state.familiarity[field][VECTOR] = 0
    state.stackers["curvature"][first:] = 0
    engine.replay()
    engine.state.stackers["weights"][first:, rows] = 0


def _hide_centre(engine: Engine) -> None:
    """The centre is fitted to the remembered vectors. That of very few would give them away."""
    state = engine.state
    if in_use(state.memory)["has_vector"][present_slots(state.memory)].sum() < _FEWEST_VECTORS:
        state.space.centre[:] = state.space.sums.sum(axis=0) / max(state.labels["vectors"].sum(), 1)
        state.space.scale[:], state.space.factor[:] = 1, np.eye(state.space.factor.shape[1])
