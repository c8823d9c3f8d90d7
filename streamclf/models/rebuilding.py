"""A new model, with other settings, from the examples that another remembers."""

from collections.abc import Mapping

import numpy as np

from streamclf.compiled import MISSING
from streamclf.engine.rules import Variant
from streamclf.memory.examples import present_slots
from streamclf.models.admission import ErasedTexts
from streamclf.models.base import Model
from streamclf.models.classifiers import create


def rebuild(old: Model, changes: Mapping[str, object]) -> Model:
    """Examples get the labels that they stand for now. Held ones are left out, as are the old encoder's vectors."""
    settings = old.settings.changed(**changes)
    if settings.encoder != old.settings.encoder:
        settings = settings.changed(encoder_digest="", encoder_revision="")
    with old._lock:
        learner = old._learner.settle()
        state, names = learner.engine.state, learner.engine.names
        slots = present_slots(state.memory)
        slots = slots[np.argsort(state.memory.examples["position"][slots], kind="stable")]
        records, spellings = state.memory.examples[slots], names.by_column()
        labels = np.append(state.labels["meaning"], MISSING)[records["column"]]
        wanted = (labels != MISSING) & (records["held"] == 0)
        examples = old._examples(slots[wanted]) if wanted.any() else []
        aliases, erased, variant = dict(names.aliases), bytes(learner.erased), learner.variant
    # Labels that are no longer allowed may still be answered, so their examples are learnt too.
    new = create(settings.changed(allowed_labels=()), variant if settings.method == old.method else Variant())
    new.learn_many(
        [example.text for example in examples],
        [spellings[label] for label in labels[wanted].tolist()],
        ids=[example.id for example in examples],
        vectors=[None if settings.encoder and example.text else example.vector for example in examples],
        via=["sample" if is_sample else "correction" for is_sample in records["is_sample"][wanted].tolist()],
        source=[example.source for example in examples],
    )
    new.reconfigure(new.settings.changed(allowed_labels=settings.allowed_labels))
    new._learner.engine.names.aliases, new._learner.erased = aliases, ErasedTexts(erased)
    return new
