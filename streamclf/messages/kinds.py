"""The three messages that users send, each defined once.

The stream decoder, the HTTP schema and the client's checks are all derived from these classes, so a new field is one
line here. A message is checked as it is built, by the client and the worker alike. A field whose name on the wire
starts with an underscore is for the service's own use.
"""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from streamclf.common.descriptions import checked_descriptions
from streamclf.common.limits import MAX_DIMENSIONS, MAX_ID_LENGTH, MAX_LABEL_LENGTH, MAX_TEXT_BYTES, SHORT_TEXT
from streamclf.common.vectors import checked_vector
from streamclf.core.text.items import MAIN_FIELD, encode_item
from streamclf.errors import InputError
from streamclf.messages.operations import OPERATIONS, Op
from streamclf.results import Via

DEFAULT_TOP = 3

Inbound = Literal["train", "predict", "feedback"]
Preference = Literal["request", "example"]
Id = Annotated[str, Meta(max_length=MAX_ID_LENGTH)] | int
ReplyName = Annotated[str, Meta(max_length=128, pattern=r"^[\w.:@-]+\Z")]
RequestName = Annotated[str, Meta(pattern=r"^[0-9]{1,19}-[0-9]{1,19}(-[0-9]{1,6})?\Z")]
SettingChanges = dict[str, str | int | float | list[str | int] | dict[str, float] | None]

_Fields = dict[str, str | bool | int | float | None]
_Floats = Annotated[list[float], Meta(max_length=MAX_DIMENSIONS)]  # So a longer one is refused before it is built.
_Label = Annotated[str, Meta(max_length=MAX_LABEL_LENGTH)] | int
_Labels = Annotated[list[_Label] | None, Meta(description="For a model of tags: all that apply, or none.")]
_Source = Annotated[Id | None, Meta(description="Who gave the label.")]
_Machine = Annotated[bool, Meta(description="Whether a machine gave the label. It never overrules a person.")]


class _Message(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Unknown fields fail the fast decoder, so that the slow one can drop them and report their names."""

    reply: ReplyName | None = None


class _Content(_Message):
    """Something to classify: a text, ready tokens or named fields; a vector; or both."""

    text: str | None = None
    tokens: Annotated[list[str] | None, Meta(description="Ready tokens, in place of `text`.")] = None
    fields: Annotated[_Fields | None, Meta(description="Named values, alone or beside `text`.")] = None
    vector: Annotated[_Floats | bytes | None, Meta(description="Alone, or beside the others.")] = None
    id: Annotated[Id | None, Meta(description="Your own name for this item.")] = None
    label: _Label | None = None
    labels: _Labels = None

    def content(self) -> dict[str, Any]:
        """Those of the four fields of content that it has."""
        given = {"text": self.text, "tokens": self.tokens, "fields": self.fields, "vector": self.vector}
        return {name: value for name, value in given.items() if value is not None}

    def item(self) -> Any:
        """The content other than the vector, as a model takes it."""
        if self.fields:
            return self.fields if self.text is None else {**self.fields, MAIN_FIELD: self.text}
        return self.text if self.tokens is None else self.tokens

    def _check_content(self) -> None:
        if self.tokens is not None:
            if self.text is not None or self.fields:
                raise InputError("The message has both tokens and a text or fields. Send one of them.", "bad_text")
            _check_size("".join(self.tokens), len(self.tokens))
        elif self.fields:
            if self.text is not None and self.fields.get(MAIN_FIELD) is not None:
                raise InputError("The message has a text, and also a field named text. Send one.", "bad_fields")
            try:
                encode_item(self.item())
            except InputError as error:
                raise InputError(str(error), error.code.replace("bad_text", "bad_fields")) from None
        elif self.text is not None:
            if len(self.text) > SHORT_TEXT:
                _check_size(self.text)
        elif self.vector is None and self.fields is None:
            raise InputError("The message has no text, tokens, fields or vector.", "empty")
        if self.vector is not None:
            self.vector = checked_vector(self.vector)


class Search(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A page of the remembered examples that meet every condition given, the likeliest wrong labels, or a curve."""

    among: Literal["examples", "suspects", "curve"] = "examples"  # A `label`'s precision against its recall.
    label: _Label | None = None
    source: Id | None = None
    predicted: _Label | None = None  # What the model answered before it learnt the example.
    recent: bool = False  # Only the samples that the report's figures rest on.
    machine: bool | None = None  # Only the labels of machines, or only those of people.
    held: bool = False  # Only those that are held back.
    hold: Annotated[int, Meta(ge=1, lt=1 << 32)] | None = None  # Only those of the hold with this number.
    words: Annotated[str, Meta(max_length=1000)] | None = None
    id: Id | None = None
    offset: Annotated[int, Meta(ge=0, le=1 << 32)] = 0
    limit: Annotated[int, Meta(ge=0, le=1 << 32)] = 100
    newest: bool = False
    # In place of all that, `total` says whether the text with this fingerprint was erased.
    erased: Annotated[str, Meta(pattern="^([0-9a-f]{2}){1,64}$")] | None = None

    def __post_init__(self) -> None:
        if self.among == "curve" and self.label is None:
            raise InputError("A curve is that of one `label`. Name it.", "bad_search")


class Request(_Content):
    """An item of the `predict` stream: content to label, or a `search`."""

    top: Annotated[int, Meta(ge=0, le=10_000, description="How many labels `scores` lists.")] = DEFAULT_TOP
    explain: bool = False
    review: Annotated[bool, Meta(description="Whether the request may enter the review queue.")] = True
    counted: Annotated[bool, Meta(description="Whether it counts as traffic in the status and the metrics.")] = True
    search: Search | None = None

    def __post_init__(self) -> None:
        if self.label is not None or self.labels is not None:
            raise InputError("A label sent to predict would be lost. Send it to the train stream.", "unexpected_label")
        if self.id is not None:
            self.id = str(self.id) or None
        if self.search is None:
            self._check_content()
        elif self.content():
            raise InputError("The message has both a search and something to label. Send one.", "bad_search")


class Update(_Content):
    """An item of the `train` stream: an example to learn, or another operation on the model."""

    op: Op = "learn"
    via: Annotated[Via, Meta(description="How the example came to be labelled.")] = "sample"
    source: _Source = None
    machine: _Machine = False
    to: Annotated[str | int | None, Meta(description="For `rename`: the new name of `label`.")] = None
    merge: Annotated[bool, Meta(description="For `rename`: if false, refuse a name that another label has.")] = True
    settings: Annotated[SettingChanges | None, Meta(description="For `rebuild`: what is to change.")] = None
    switch: Annotated[bool, Meta(description="For `rebuild`: serve the new model, and not only compare it.")] = False
    snapshot: Annotated[str | None, Meta(description="For `rollback`: the snapshot to return to.")] = None
    drop: Annotated[str | None, Meta(description="For `rollback`: an entry, or FROM..TO, to take back.")] = None
    keep: Annotated[list[str] | None, Meta(description="For `rollback`: refuse it if these settings would change.")] = (
        None
    )
    origin: RequestName | None = field(default=None, name="_feedback")  # The item of feedback that this began as.
    review_entry: RequestName | None = field(default=None, name="_review")  # It leaves the queue once this is learnt.
    # An undo says what it expects to find, so that the look and the change are one step.
    expect: str | None = field(default=None, name="_expect")  # The fingerprint of its id's example, or NO_EXAMPLE.
    old_names: list[str] | None = field(default=None, name="_old_names")  # For `rename`: all that may lead to `label`.

    def __post_init__(self) -> None:
        if self.id is not None:
            self.id = str(self.id) or None
        if self.source is not None:
            self.source = str(self.source) or None
        if self.op != "learn":
            self._check_operation()
            return
        self._check_content()
        _check_labels(self)
        blank = not self.tokens and (not self.text or self.text.isspace())
        if blank and self.vector is None and not (self.fields and encode_item(self.fields)):
            raise InputError("The text is empty." if self.fields is None else "Every field is empty.", "empty")

    @property
    def is_new_label(self) -> bool:
        return self.op in ("learn", "relabel") and not self.expect

    def given_labels(self) -> list[str]:
        return [str(self.label)] if self.labels is None else list(map(str, self.labels))

    def _check_operation(self) -> None:
        operation = OPERATIONS[self.op]
        for name in operation.needs:
            if (value := getattr(self, name)) is None or not str(value).strip():
                raise InputError(f"The operation {self.op} needs `{name}`.", f"bad_{name}")
        if has_content := "text" in operation.takes and self.content():
            self._check_content()
        if self.op == "describe":
            checked_descriptions({str(self.label): self.item() or ""})
        given = {name for name in operation.one_of if getattr(self, name) is not None}
        too_many = len(given.difference(operation.takes)) > 1
        if too_many or (operation.one_of and not given and not has_content):
            choices = " or ".join(f"`{name}`" for name in operation.one_of) + ", not both" * too_many
            raise InputError(f"The operation {self.op} needs {choices}.", f"bad_{operation.one_of[0]}")
        if "label" in operation.needs or "label" in operation.takes:
            _check_labels(self)


class Feedback(_Message):
    """An item of the `feedback` stream: a label for an earlier request."""

    request: Annotated[RequestName | None, Meta(description="As given in the prediction.")] = None
    id: Annotated[Id | None, Meta(description="The id that you gave the request, in place of `request`.")] = None
    prefer: Annotated[Preference, Meta(description="If a request and a remembered example share `id`.")] = "request"
    label: _Label | None = None
    labels: _Labels = None
    via: Annotated[Via | None, Meta(description="Without it, the label is a sample.")] = None
    source: _Source = None
    machine: _Machine = False

    def __post_init__(self) -> None:
        if self.id is not None:
            self.id = str(self.id) or None
        if self.request is None and self.id is None:
            raise InputError("The message names no request. Give its `request`, or your own `id`.", "bad_message")
        _check_labels(self)


Message = Update | Request | Feedback
KINDS: dict[Inbound, type[Message]] = {"train": Update, "predict": Request, "feedback": Feedback}


def _check_size(text: str, tokens: int = 0) -> None:
    size = max(len(text.encode()), tokens)
    if size > MAX_TEXT_BYTES:
        raise InputError(f"The text has {size:,} bytes. The limit is {MAX_TEXT_BYTES:,}.", "too_large")


def _check_labels(message: Update | Feedback) -> None:
    """Also turns integers into their digits."""
    if message.labels is None:
        if message.label is None or not (spelt := str(message.label)).strip():
            raise InputError("The message has no label.", "bad_label")
        message.label = spelt
    elif message.label is not None:
        raise InputError("The message has both label and labels. Send one of them.", "bad_labels")
    elif not all(str(label).strip() for label in message.labels):
        raise InputError("One of the labels is empty.", "bad_labels")
    else:
        message.labels = [str(label) for label in message.labels]
