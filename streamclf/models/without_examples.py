"""Taking every example out of a model while what they taught stays, for a file that others may have."""

import numpy as np

from streamclf.confidence.familiarity import VECTOR
from streamclf.drift import trial
from streamclf.engine import maintenance
from streamclf.engine.core import Engine
from streamclf.engine.state import TEXT_ONLY
from streamclf.errors import InputError
from streamclf.memory.examples import in_use, present_slots
from streamclf.models.admission import ErasedTexts
from streamclf.models.learner import Learner
from streamclf.scorers.vectors import NEAREST, STEPS, VOTE

_FEWEST_VECTORS = 3  # The sum of fewer gives one away, to anyone or to whoever knows the other.
_MOST_BEFORE_REFIT = 4096  # Vectors.


def drop_examples(learner: Learner) -> None:
    """Evicts them all. Afterwards the learner is only fit to be saved."""
    if learner.settings.method == "knn":
        cure = "Save it with them, or rebuild it with the method blend first."
        raise InputError(f"A KNN model answers from its examples alone, so it cannot do without them. {cure}")
    engine = learner.engine
    if isinstance(engine, Engine):
        trial.reset_trials(engine)
        if engine.state.space.dimensions:
            _drop_lone_vectors(engine)
            _learn_to_do_without_neighbours(engine)
    else:
        engine.state.trials.view(np.uint8).fill(0)
    learner.evict_all()
    learner.history.switch, learner.erased, learner.fields = None, ErasedTexts(), {}
    if isinstance(engine, Engine):  # A refit sees only the memory, which must first be worth what it would replace.
        head = engine.state.head
        head["next_refit"] = head["vectors_seen"] + min(head["vectors_seen"], _MOST_BEFORE_REFIT)


def _drop_lone_vectors(engine: Engine) -> None:
    """A class keeps the sum of its vectors. One that has too few different ones loses them."""
    state = engine.state
    examples, points = in_use(state.memory), state.space.points
    lone = np.zeros(len(state.labels), np.bool_)
    for column in np.flatnonzero(state.labels["vectors"]):
        slots = present_slots(state.memory, (examples["teaches"] == column) & (examples["has_vector"] > 0))
        evicted = state.labels["vectors"][column] - len(slots)
        different = len({points[slot].tobytes() for slot in slots})
        # Evicted vectors are taken to vary as much as the remembered ones do.
        lone[column] = different + evicted * (different == len(slots)) < _FEWEST_VECTORS
    if lone.any():
        examples["has_vector"][np.isin(examples["column"], np.flatnonzero(lone))] = False
        state.labels["vectors"][lone] = 0
        engine.state = maintenance.without_traces(state)


def _learn_to_do_without_neighbours(engine: Engine) -> None:
    """A replay with no search for neighbours fits the other scorers' weights and the confidence to their absence."""
    state, rows = engine.state, [VOTE, NEAREST, STEPS]
    if not state.rules["knn"]:
        return
    state.rules["knn"] = False
    for field in ("counts", "means", "variances"):
        state.familiarity[field][VECTOR] = 0
    state.stackers["curvature"][TEXT_ONLY + 1 :] = 0
    engine.replay()
    for stackers in (engine.state.stackers, engine.state.checkpoint):
        stackers["weights"][TEXT_ONLY + 1 :, rows] = 0
