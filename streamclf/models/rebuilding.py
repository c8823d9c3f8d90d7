"""A new model, with other settings, from the examples that another remembers."""

from collections.abc import Mapping
from typing import Any

from streamclf.engine.rules import Variant
from streamclf.errors import InputError
from streamclf.memory.examples import in_use, present_slots
from streamclf.models.admission import ErasedTexts
from streamclf.models.base import Model
from streamclf.models.classifiers import create
from streamclf.results import Example

_Lesson = tuple[Example, Any, bool]  # With the label that it stands for now, and whether it is a sample.


def rebuild(old: Model, changes: Mapping[str, object]) -> Model:
    """Examples get the labels that they stand for now. Held ones stay held, as far as there is room for them."""
    settings = old.settings.changed(**changes)
    if old.method == "tags" != settings.method:
        raise InputError(f"Its examples may have several labels, which {settings.method} cannot learn.", "bad_setting")
    if settings.encoder != old.settings.encoder:
        settings = settings.changed(encoder_digest="", encoder_revision="")
    with old._lock:
        learner = old._learner.settle()
        names, (slots, labels) = learner.engine.names, old._current_examples()
        samples = learner.engine.state.memory.examples["is_sample"][slots].tolist()
        lessons = list(zip(old._examples(slots), labels, samples, strict=True))
        aliases, erased, variant = dict(names.aliases), bytes(learner.erased), learner.variant
        drifts = list(learner.history.drifts)
    # Labels that are no longer allowed may still be answered, so their examples are learnt too.
    new = create(settings.changed(allowed_labels=()), variant if settings.method == old.method else Variant())
    _learn(new, [lesson for lesson in lessons if not lesson[0].held])
    room = settings.capacity - new.page_of_examples(slice(0))[1]
    if held := [lesson for lesson in lessons if lesson[0].held][:room]:
        _hold(new, held)
    new.reconfigure(new.settings.changed(allowed_labels=settings.allowed_labels, drift=settings.drift))
    new._learner.engine.names.aliases, new._learner.erased = aliases, ErasedTexts(erased)
    new._learner.history.drifts[:0] = drifts  # They say why its examples have other labels than they were given.
    return new


def _learn(model: Model, lessons: list[_Lesson]) -> None:
    """The old encoder's vectors are left out."""
    examples = [example for example, _, _ in lessons]
    model.learn_many(
        [example.text for example in examples],
        [label for _, label, _ in lessons],
        ids=[example.id for example in examples],
        vectors=[None if model.settings.encoder and example.text else example.vector for example in examples],
        via=["sample" if is_sample and not example.held else "correction" for example, _, is_sample in lessons],
        source=[example.source for example in examples],
    )


def _hold(model: Model, lessons: list[_Lesson]) -> None:
    """They were judged when they came, so they must neither switch the new model nor age its record."""
    learner = model._learner
    serial, age = int(learner.engine.state.head["serial"]), int(learner.engine.scoreboard.head["age"])
    drifts = learner.history.drifts
    model.reconfigure(model.settings.changed(drift="report"))
    _learn(model, lessons)
    memory = learner.engine.state.memory
    learner.hold(present_slots(memory, in_use(memory)["serial"] >= serial))
    learner.history.drifts, learner.engine.scoreboard.head["age"] = drifts, age
