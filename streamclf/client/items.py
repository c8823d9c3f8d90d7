"""Python arguments to messages, and outcomes to Python values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

import msgspec

from streamclf import frames
from streamclf.common import indicators
from streamclf.common.batching import stretches
from streamclf.errors import InputError
from streamclf.messages import Entry, Inbound, Update, check
from streamclf.messages.checking import NAMES, check_all, explained
from streamclf.messages.decoding import MAX_ENTRY_BYTES, MAX_UNKNOWN_NAMES
from streamclf.messages.outcomes import Answer, Found
from streamclf.results import Example, Explanation, Label, Prediction
from streamclf.store.status import named

Item = str | Iterable[str] | Iterable[float] | Mapping[str, Any] | None
Labels = Label | Iterable[Label]  # One, or for a model of tags all that apply.
Outcome = dict[str, Any]  # The fields of an answer, of a page of examples or of a receipt.

_BATCH_ITEMS = 1000
_BATCH_BYTES = MAX_ENTRY_BYTES // 256
_WRITTEN_AS_JSON = frozenset(Answer.__struct_fields__) - {"id", "request", "label", "abstain"}
_encode = msgspec.msgpack.Encoder().encode


class PredictionList(list[Prediction]):
    """The answers to a batch, in order."""

    @property
    def labels(self) -> list[Any]:
        """Each answer's label or, from a model of tags, its list of labels."""
        return [each.label if each.labels is None else each.labels for each in self]

    @property
    def familiarities(self) -> list[float | None]:
        return [each.familiarity for each in self]

    @property
    def audits(self) -> list[bool]:
        return [each.audit for each in self]

    def to_frame(self, like: object = "pandas", *, scores: bool = False) -> Any:
        """See `streamclf.frames.to_frame`."""
        return frames.to_frame(self, like, scores=scores)


class ExamplePage(list[Example]):
    """Some of `total` matching examples. `next` is the offset of the following page, or None after the last."""

    def __init__(self, found: Found) -> None:
        super().__init__(found.examples)
        self.total, self.next = found.total, found.next


def rows(texts: object, constant: Mapping[str, object], **columns: object) -> list[dict[str, Any]]:
    """A message for each text. A column is named by its field, and None leaves it out."""
    messages = [
        {"text": text, **constant} if isinstance(text, str) else {**_content(text), **constant}
        for text in frames.items_from(texts)
    ]
    for name, column in columns.items():
        if column is None:
            continue
        values = _column(name, column)
        if len(values) != len(messages):
            raise InputError(f"There are {len(messages):,} texts but {len(values):,} {name}s.")
        for message, value in zip(messages, values, strict=True):
            if type(value) is str:
                message[name] = value
            elif name == "label":
                message |= labelled(value)
            elif value is not None:
                if name in message:
                    raise InputError("The item is a vector already, so it cannot take another.", "bad_vector")
                message[name] = builtin(value)
    return messages


def labelled(label: object) -> dict[str, object]:
    """The field `label`, or `labels` for several."""
    label = builtin(label)
    if isinstance(label, set | frozenset):
        label = sorted(label, key=str)
    return {"labels": list(map(builtin, label))} if isinstance(label, list | tuple) else {"label": label}


def builtin(value: Any) -> Any:
    """numpy's and pandas' types, and decimals, as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else float(value) if isinstance(value, Decimal) else value


def _column(name: str, column: object) -> list[Any]:
    if name == "vector":
        return frames.vectors_from(column)
    if name == "label":
        indicators.check_rows(column)
    if name == "label" and len(getattr(column, "columns", ())) > 1:  # A column of 0 and 1 for each tag.
        return frames.tags_from(column)
    return frames.column_from(column, f"{name}s")


def _content(item: Any) -> dict[str, object]:
    if isinstance(item, Mapping):
        return {"fields": {name: builtin(value) for name, value in item.items()}}
    values = builtin(item)
    if not isinstance(values, list | tuple):
        return {"text": values}
    if values and not any(isinstance(value, str) for value in values):
        return {"vector": list(map(builtin, values))}
    if hasattr(item, "to_dict"):
        raise InputError("An item is a column or a row of a frame. For named fields, give its to_dict().", "bad_text")
    return {"tokens": values}


def pack(stream: Inbound, given: Sequence[object], reply: str | None) -> list[bytes | InputError]:
    """Each item as msgpack, or what is wrong with it."""
    try:
        return list(map(_encode, _from_sender(check_all(stream, given), reply)))
    except (ValueError, OverflowError):  # Some item is unsound, or has a field to leave out.
        return [_pack_one(stream, fields, reply) for fields in given]


def _from_sender(messages: list[Any], reply: str | None) -> list[Any]:
    """Whatever the items say, their outcomes go to `reply`, and they set no field that is a worker's."""
    for message in messages:
        message.reply = reply
        if type(message) is Update:
            message.origin = message.review_entry = None
    return messages


def _pack_one(stream: Inbound, fields: Any, reply: str | None) -> bytes | InputError:
    try:
        [message] = _from_sender([check(stream, fields)], reply)
        if NAMES[stream].issuperset(fields):
            return _encode(message)
        # The names alone go on, so that `status` can list them.
        given = (name for name, value in fields.items() if value is not None)
        unknown = [str(name)[:64] for name in given if name not in NAMES[stream]][:MAX_UNKNOWN_NAMES]
        return _encode(dict.fromkeys(map(_valid, unknown)) | msgspec.to_builtins(message))
    except (ValueError, OverflowError) as error:
        return explained(error)


def batches(packed: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """How many items each batch has, and its bytes."""
    for rows in stretches(map(len, packed), size=_BATCH_BYTES, rows=_BATCH_ITEMS):
        header = b"\xdc" + (count := rows.stop - rows.start).to_bytes(2)  # msgpack's, for an array of a 16-bit length.
        yield count, b"".join([header, *packed[rows]])


def rejection(fields: object, error: InputError) -> Outcome:
    outcome = {"status": "rejected", "code": error.code, "reason": str(error)}
    given = fields.get("id") if isinstance(fields, Mapping) else None
    return outcome | {"id": _valid(str(given))} if isinstance(given, str | int) else outcome


def raise_rejection(outcomes: list[Outcome]) -> None:
    for index, outcome in enumerate(outcomes):
        if outcome.get("status") == "rejected":
            raise InputError(f"Item {index}: " * (len(outcomes) > 1) + outcome["reason"], outcome["code"])


def prediction(answer: Outcome) -> Prediction:
    explanation = answer.get("explanation")
    return Prediction(
        answer["label"] or None,
        answer["confidence"],
        answer["scores"],
        answer.get("abstain"),
        explanation and msgspec.convert(explanation, Explanation),
        answer["id"],
        answer["request"],
        answer["learned"],
        answer.get("familiarity"),
        answer.get("labels"),
        audit=answer.get("audit", False),
    )


def predictions_in(entry: Entry) -> list[Prediction]:
    """Read an entry of the `predictions` stream, in either form. The outcome of a search is passed over."""
    flat = entry[1]
    if flat[:1] == [b"msgpack"]:
        content = msgspec.msgpack.decode(flat[1])
        outcomes = content if isinstance(content, list) else [content]
    else:  # It has no fields if it was deleted while it was pending.
        fields = named(flat)
        outcomes = [fields | {name: msgspec.json.decode(fields[name]) for name in fields.keys() & _WRITTEN_AS_JSON}]
    return [prediction(outcome) for outcome in outcomes if "label" in outcome]


def _valid(text: str) -> str:
    return text.encode(errors="replace").decode()
