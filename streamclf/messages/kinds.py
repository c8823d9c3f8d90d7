"""The three messages that users send. A message is checked as it is built, by the client and the worker alike."""

import re
import struct
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from streamclf.errors import InputError
from streamclf.limits import MAX_DIMENSIONS, MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_MAGNITUDE, MAX_TEXT_BYTES
from streamclf.results import Via

Inbound = Literal["train", "predict", "feedback"]
Id = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
Name = Annotated[str, Meta(max_length=128, pattern=r"^[\w.:@-]+\Z")]
RequestName = Annotated[str, Meta(pattern=r"^[0-9]{1,19}-[0-9]{1,19}(-[0-9]{1,6})?\Z")]
_Label = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] | int

DEFAULT_TOP = 3

_EXPECTED = {  # Where the decoder's own words would not help.
    "request": "give it as it stands in the prediction, such as 1767261600000-0",
    "reply": "a name has 1 to 128 letters, digits or _ . : @ -",
    "via": "it is sample, correction or review",
    "op": "it is learn or forget",
}


class _Query(Struct, omit_defaults=True, gc=False):
    """Something to classify: a text or ready tokens, a vector, or both."""

    text: str | None = None
    tokens: list[str] | None = None
    vector: list[float] | bytes | None = None
    id: Id | None = None
    label: _Label | None = None
    reply: Name | None = None

    def _check_content(self) -> None:
        if self.tokens is not None:
            if self.text is not None:
                raise InputError("The message has both text and tokens. Send one of them.", "bad_text")
            _check_size("".join(self.tokens), len(self.tokens))
        elif self.text is not None:
            if len(self.text) > MAX_TEXT_BYTES // 4:
                _check_size(self.text)
        elif self.vector is None:
            raise InputError("The message has no text, tokens or vector.", "empty")
        if self.vector is not None:
            self.vector = _checked_vector(self.vector)


class Request(_Query):
    """An item of the `predict` stream."""

    top: Annotated[int, Meta(ge=0, le=10_000)] = DEFAULT_TOP
    explain: bool = False
    review: bool = True

    def __post_init__(self) -> None:
        if self.label is not None:
            raise InputError("A label sent to predict would be lost. Send it to the train stream.", "unexpected_label")
        if self.id is not None:
            self.id = str(self.id) or None
        self._check_content()


class Lesson(_Query):
    """An item of the `train` stream. One that began as feedback names that item as its `origin`."""

    op: Literal["learn", "forget"] = "learn"
    via: Via = "sample"
    origin: RequestName | None = msgspec.field(default=None, name="_feedback")  # A name that no sender uses by chance.

    def __post_init__(self) -> None:
        if self.id is not None:
            self.id = str(self.id) or None
        if self.op == "forget":
            if self.id is None:
                raise InputError("To forget an example, give its id.", "bad_id")
            return
        self._check_content()
        self.label = _checked_label(self.label)
        if self.vector is None and not self.tokens and (not self.text or self.text.isspace()):
            raise InputError("The text is empty.", "empty")


class Feedback(Struct, omit_defaults=True, gc=False):
    """An item of the `feedback` stream: a label for an earlier request."""

    request: RequestName
    label: _Label | None = None
    via: Via = "correction"
    reply: Name | None = None

    def __post_init__(self) -> None:
        self.label = _checked_label(self.label)


Message = Lesson | Request | Feedback
KINDS: dict[Inbound, type[Message]] = {"train": Lesson, "predict": Request, "feedback": Feedback}


def check(stream: Inbound, fields: object) -> Message:
    """The message that `fields` spell, or an InputError."""
    try:
        return msgspec.convert(fields, KINDS[stream], strict=False, builtin_types=(bytes,))
    except ValueError as error:
        raise explained(error) from None


def explained(error: Exception) -> InputError:
    """A decoder's error as a reason with a stable code."""
    if isinstance(error, InputError):
        return error
    if isinstance(error.__cause__, InputError):
        return error.__cause__
    if isinstance(error, UnicodeError) or "utf-8" in str(error).lower():
        return InputError("The message is not valid UTF-8.", "bad_encoding")
    if found := re.fullmatch(r"(.*) - at `\$\.(\w+).*`", str(error), re.DOTALL):
        return InputError(f"Bad {found[2]}: {_EXPECTED.get(found[2], found[1][:200])}.", f"bad_{found[2]}")
    return InputError(f"Bad message: {str(error)[:200] or 'it is not valid msgpack'}.", "bad_message")


def _check_size(text: str, tokens: int = 0) -> None:
    size = max(len(text.encode()), tokens)
    if size > MAX_TEXT_BYTES:
        raise InputError(f"The text has {size:,} bytes. The limit is {MAX_TEXT_BYTES:,}.", "too_large")


def _checked_label(label: str | int | None) -> str:
    if label is None or not (spelt := str(label)).strip():
        raise InputError("The message has no label.", "bad_label")
    return spelt


def _checked_vector(vector: list[float] | bytes) -> list[float]:
    dimensions = len(vector) / 4 if isinstance(vector, bytes) else len(vector)
    if dimensions % 1 or not 0 < dimensions <= MAX_DIMENSIONS:
        raise InputError(f"The vector has {dimensions:g} values. It needs 1 to {MAX_DIMENSIONS:,}.", "bad_vector")
    values = list(struct.unpack(f"<{int(dimensions)}f", vector)) if isinstance(vector, bytes) else vector
    total = sum(values)  # A NaN can hide from min and max, but not from a sum.
    if total != total or max(values) > MAX_MAGNITUDE or min(values) < -MAX_MAGNITUDE:
        raise InputError(f"A vector's values must be finite and within ±{MAX_MAGNITUDE:g}.", "bad_vector")
    return values
