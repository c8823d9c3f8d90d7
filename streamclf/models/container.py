"""What holds a model's engine: its lock, its settings and its file."""

import copy
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, BinaryIO, ClassVar, Self, cast

import msgspec

from streamclf.common.atomic import replacing
from streamclf.core.encoders import open_encoder
from streamclf.engine import editing
from streamclf.engine.core import Engine
from streamclf.engine.embedding import Embedder, Encode
from streamclf.engine.head import Head
from streamclf.engine.rules import Variant
from streamclf.errors import InputError, ModelFileError, StreamclfError
from streamclf.models import migrations, persistence, serialization
from streamclf.models.file import read_body
from streamclf.models.locks import new_lock
from streamclf.models.without_examples import drop_examples
from streamclf.settings import ADJUSTABLE, DERIVED, Method, Settings

if TYPE_CHECKING:
    from streamclf.core.encoders.encoder import Encoder


class ModelContainer(ABC):
    method: ClassVar[Method]
    _head: ClassVar[type[Head]]
    _classes: ClassVar[dict[Method, type["ModelContainer"]]] = {}  # The first to name each method.

    def __init_subclass__(cls) -> None:
        if "method" in vars(cls):
            cls._classes.setdefault(cls.method, cls)

    def __init__(self, settings: Settings, variant: Variant) -> None:
        encoder, settings = open_encoder(settings) if settings.encoder else (None, settings)
        self._adopt(Engine.new(self._head, settings, variant))
        self._unsettled.embedder = Embedder(encoder) if encoder else None

    @classmethod
    def create(cls, settings: Settings, variant: Variant = Variant()) -> Self:  # noqa: B008
        """A new model of the method that the settings name."""
        model = object.__new__(cls._classes[settings.method])
        ModelContainer.__init__(model, settings.changed(), variant)
        return cast(Self, model)

    def _adopt(self, engine: Engine) -> None:
        self._unsettled, self._lock, self._deferred_bytes = engine, new_lock(), 0
        self._deferred: list[tuple[bytes, object]] = []  # Samples that are yet to be learnt, with their labels.

    @property
    def _engine(self) -> Engine:
        """The engine, once it has learnt all that was deferred. The caller holds the lock."""
        if not self._unsettled.is_sound:
            raise StreamclfError("An error stopped this model in the middle of a change. Load its last save.")
        if self._deferred:
            self._learn_deferred()
        return self._unsettled

    @abstractmethod
    def _learn_deferred(self) -> None: ...

    # Settings.

    @property
    def settings(self) -> Settings:
        return self._unsettled.settings

    def reconfigure(self, settings: Settings) -> None:
        """Takes on settings that differ only in what can change on a trained model, or in where its encoder lies."""
        if not isinstance(settings, Settings):
            raise InputError("Give the settings as model.settings.changed(NAME=VALUE).", "bad_setting")
        settings, encoder = settings.changed(), None
        changed = {
            name for name in settings.__struct_fields__ if getattr(settings, name) != getattr(self.settings, name)
        }
        moved = {"encoder", "encoder_revision"} if settings.encoder and self.settings.encoder else set()
        if fixed := sorted(changed - {*ADJUSTABLE, *moved}):
            raise InputError(f"{fixed[0]} cannot change without retraining. Use rebuilt({fixed[0]}=…).", "bad_setting")
        if "encoder" in changed:
            encoder, settings = open_encoder(settings.changed(encoder_revision=""))
        with self._lock:
            editing.reconfigure(self._engine, settings)
            if encoder:
                self._engine.embedder = Embedder(encoder)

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
        engine = self._unsettled
        if engine.settings.encoder and not engine.embedder:
            engine.embedder = Embedder(open_encoder(engine.settings)[0])
        return engine.embedder.encoder if engine.embedder else None

    @contextmanager
    def encoding_through(self, encode: Encode) -> Iterator[None]:
        """Within the block, `encode` is asked for the encoder's vectors. It must give those that the encoder would."""
        self.open_encoder()
        with self._lock:
            if embedder := self._unsettled.embedder:
                embedder.through = encode
            try:
                yield
            finally:
                if embedder:
                    embedder.through = None

    @property
    def learned(self) -> int:
        """How many training messages it has applied: examples learnt, replaced or forgotten, and edits of labels."""
        with self._lock:
            return int(self._engine.scoreboard.header["learned"])

    def __repr__(self) -> str:
        plain, parts = (Settings(method=self.method), Variant()), (self.settings, self._unsettled.variant)
        chosen = [
            f"{name}={value!r}"
            for part, default in zip(parts, plain, strict=True)
            for name, value in msgspec.structs.asdict(part).items()
            if value != getattr(default, name) and name not in DERIVED
        ]
        with self._lock:
            sizes = f"{self.learned:,} learnt, {len(self._engine.classes):,} labels"
        return f"<{type(self).__name__}({', '.join(chosen)}): {sizes}>"

    # Saving.

    def write(self, destination: BinaryIO, *, examples: bool = True) -> None:
        """Writes the model file. Equal states give equal bytes. A forked child may call this, with the examples."""
        if not examples:
            stripped = copy.copy(self)
            drop_examples(stripped._engine)
            stripped.write(destination)
            return
        with self._lock:
            serialization.write(persistence.saved(self._engine), destination)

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
        kind = cls._classes[body.settings.method]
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
        self._adopt(persistence.engine_from(body, self._head))
        migrations.refit(self._engine)
