"""A new model, with other settings, from the examples that another remembers."""

from collections.abc import Mapping

from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.models.admission import ErasedTexts
from streamclf.models.base import Model
from streamclf.models.classifiers import create


def rebuild(old: Model, changes: Mapping[str, object]) -> Model:
    """Examples get the labels that they stand for now. Held ones are left out, as are the old encoder's vectors."""
    settings = old.settings.changed(**changes)
    if old.method == "tags" != settings.method:
        raise InputError(f"Its examples may have several labels, which {settings.method} cannot learn.", "bad_setting")
    if settings.encoder != old.settings.encoder:
        settings = settings.changed(encoder_digest="", encoder_revision="")
    with old._lock:
        learner = old._learner.settle()
        names, (slots, labels) = learner.engine.names, old._current_examples()
        examples, samples = list(old._examples(slots)), learner.engine.state.memory.examples["is_sample"][slots]
        aliases, erased, variant = dict(names.aliases), bytes(learner.erased), learner.variant
        drifts = list(learner.history.drifts)
    # Labels that are no longer allowed may still be answered, so their examples are learnt too.
    new = create(settings.changed(allowed_labels=()), variant if settings.method == old.method else Variant())
    new.learn_many(
        [example.text for example in examples],
        labels,
        ids=[example.id for example in examples],
        vectors=[None if settings.encoder and example.text else example.vector for example in examples],
        via=["sample" if is_sample else "correction" for is_sample in samples.tolist()],
        source=[example.source for example in examples],
    )
    new.reconfigure(new.settings.changed(allowed_labels=settings.allowed_labels))
    new._learner.engine.names.aliases, new._learner.erased = aliases, ErasedTexts(erased)
    new._learner.history.drifts[:0] = drifts  # They say why its examples have other labels than they were given.
    return new
