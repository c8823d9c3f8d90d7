"""What holds a model's learner: its lock, its settings and its file."""

import copy
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, BinaryIO, ClassVar, Self, cast

import msgspec

from streamclf.atomic import replacing
from streamclf.compiled import Singles
from streamclf.encoders import open_encoder
from streamclf.engine.rules import Variant
from streamclf.errors import InputError, ModelFileError
from streamclf.models import migrations, persistence, serialization
from streamclf.models.learner import Learner
from streamclf.models.loading import read_body
from streamclf.models.locks import new_lock
from streamclf.models.without_examples import drop_examples
from streamclf.settings import ADJUSTABLE, DERIVED, Method, Settings

if TYPE_CHECKING:
    from streamclf.encoders.encoder import Encoder
    from streamclf.models.base import Model

_CLASSES = {"blend": "Classifier", "bayes": "NaiveBayes", "knn": "KNN", "tags": "Tagger"}


def class_of(method: Method) -> type["Model"]:
    kind: type[Model] = getattr(import_module("streamclf"), _CLASSES[method])
    return kind


class ModelContainer(ABC):
    method: ClassVar[Method]

    def __init__(self, settings: Settings, variant: Variant) -> None:
        encoder, settings = open_encoder(settings) if settings.encoder else (None, settings)
        self._adopt(self._new_learner(settings, variant), encoder)

    def _adopt(self, learner: Learner, encoder: "Encoder | None" = None) -> None:
        self._learner, self._lock, self._opened_encoder = learner, new_lock(), encoder

    # Settings.

    @property
    def settings(self) -> Settings:
        return self._learner.settings

    def reconfigure(self, settings: Settings) -> None:
        """Takes on settings that differ only in what can change on a trained model, or in where its encoder lies."""
        if not isinstance(settings, Settings):
            raise InputError("Give the settings as model.settings.changed(NAME=VALUE).", "bad_setting")
        settings, encoder = settings.changed(), self._opened_encoder
        changed = {
            name for name in settings.__struct_fields__ if getattr(settings, name) != getattr(self.settings, name)
        }
        moved = {"encoder", "encoder_revision"} if settings.encoder and self.settings.encoder else set()
        if fixed := sorted(changed - {*ADJUSTABLE, *moved}):
            raise InputError(f"{fixed[0]} cannot change without retraining. Use rebuilt({fixed[0]}=…).", "bad_setting")
        if "encoder" in changed:
            encoder, settings = open_encoder(settings.changed(encoder_revision=""))
        with self._lock:
            self._learner.settle().reconfigure(settings)
            self._opened_encoder = encoder

    def __setattr__(self, name: str, value: object) -> None:
        """`model.min_confidence = 0.9` changes that setting."""
        if name in Settings.__struct_fields__:
            self.reconfigure(self.settings.changed(**{name: value}))
        elif name in Variant.__struct_fields__:
            raise InputError(f"{name} cannot change without retraining.", "bad_setting")
        else:
            super().__setattr__(name, value)

    if not TYPE_CHECKING:  # It would hide every misspelt attribute from a type checker.

        def __getattr__(self, name):
            if name not in Settings.__struct_fields__:
                raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
            value = getattr(self.settings, name)
            return MappingProxyType(value) if isinstance(value, dict) else value  # Only assigning changes a setting.

    def open_encoder(self) -> "Encoder | None":
        """A loaded model opens its encoder when it first needs it. This does so now."""
        if self.settings.encoder and not self._opened_encoder:
            self._opened_encoder = open_encoder(self.settings)[0]
        return self._opened_encoder

    @contextmanager
    def encoding_through(self, encode: "Callable[[Encoder, Sequence[str]], Singles]") -> Iterator[None]:
        """Within the block, `encode` is asked for the encoder's vectors. It must give those that the encoder would."""
        encoder = self.open_encoder()
        with self._lock:
            if stand_in := copy.copy(encoder):
                vars(stand_in)["encode"] = partial(encode, cast("Encoder", encoder))
            self._opened_encoder = stand_in
            try:
                yield
            finally:
                if self._opened_encoder is stand_in:
                    self._opened_encoder = encoder

    @property
    def learned(self) -> int:
        """How many training messages it has applied: examples learnt, replaced or forgotten, and edits of labels."""
        with self._lock:
            return int(self._learner.settle().engine.scoreboard.head["learned"])

    def __repr__(self) -> str:
        plain, parts = (Settings(method=self.method), Variant()), (self.settings, self._learner.variant)
        chosen = [
            f"{name}={value!r}"
            for part, default in zip(parts, plain, strict=True)
            for name, value in msgspec.structs.asdict(part).items()
            if value != getattr(default, name) and name not in DERIVED
        ]
        with self._lock:
            sizes = f"{self.learned:,} learnt, {len(self._learner.classes):,} labels"
        return f"<{type(self).__name__}({', '.join(chosen)}): {sizes}>"

    # Saving.

    def write(self, destination: BinaryIO, *, examples: bool = True) -> None:
        """Writes the model file. Equal states give equal bytes. A forked child may call this, with the examples."""
        if not examples:
            stripped = copy.copy(self)
            drop_examples(stripped._learner)
            stripped.write(destination)
            return
        with self._lock:
            self._learner.settle()
            serialization.write(self._saved(), destination)

    def save(self, path: str | os.PathLike[str], *, examples: bool = True) -> None:
        """Replaces the file in one step, so that a crash leaves the old one whole.

        With `examples=False` the file keeps what the examples taught, and none of the examples themselves.
        """
        with replacing(Path(path)) as destination:
            self.write(destination, examples=examples)

    @classmethod
    def load(cls, source: str | os.PathLike[str] | BinaryIO, *, encoder: str | None = None) -> Self:
        """Reads a model file. `Model.load` takes one of any method. `encoder` says where its encoder now lies."""
        if isinstance(source, str | os.PathLike):
            with Path(source).open("rb") as opened:
                return cls.load(opened, encoder=encoder)
        body = read_body(source)
        kind = class_of(body.settings.method)
        model = object.__new__(cls if issubclass(cls, kind) else kind)
        if not isinstance(model, cls):
            raise ModelFileError(f"The file holds a {kind.__name__}. Open it with {kind.__name__}.load.")
        model._restore(body)
        if encoder:
            model.reconfigure(model.settings.changed(encoder=os.fspath(encoder)))
        return model

    def __getstate__(self) -> bytes:
        """`pickle` and `copy` go through the model file."""
        self.write(file := io.BytesIO())
        return file.getvalue()

    def __setstate__(self, content: bytes) -> None:
        self._restore(read_body(io.BytesIO(content)))

    def _restore(self, body: persistence.Saved) -> None:
        self._adopt(self._learner_from(body))
        migrations.refit(self._learner)

    # What differs between the methods.

    @classmethod
    @abstractmethod
    def _new_learner(cls, settings: Settings, variant: Variant) -> Learner: ...

    @classmethod
    @abstractmethod
    def _learner_from(cls, body: persistence.Saved) -> Learner: ...

    @abstractmethod
    def _saved(self) -> persistence.Saved: ...
