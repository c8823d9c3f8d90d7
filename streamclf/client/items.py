"""Python arguments to messages, and outcomes to Python values."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.messages import Entry, Inbound, Lesson, check
from streamclf.messages.decoding import MAX_ENTRY_BYTES
from streamclf.messages.kinds import explained
from streamclf.results import Explanation, Label, Prediction
from streamclf.store.status import named

Item = str | Iterable[str] | Iterable[float] | None
Outcome = dict[str, Any]

_BATCH_ITEMS = 1000
_BATCH_BYTES = MAX_ENTRY_BYTES // 256
_encode = msgspec.msgpack.Encoder().encode


class PredictionList(list[Prediction]):
    @property
    def labels(self) -> list[Label | None]:
        return [prediction.label for prediction in self]


def rows(texts: Iterable[Item], constant: Mapping[str, object], **columns: Iterable[object] | None) -> list[Outcome]:
    """One dict of fields for each text. A column is named by its field, and None leaves it out."""
    found = [
        {"text": text, **constant} if isinstance(text, str) else {**_content(text), **constant}
        for text in _column("texts", texts)
    ]
    for name, column in columns.items():
        if column is not None:
            values = _column(f"{name}s", column)
            if len(values) != len(found):
                raise InputError(f"There are {len(found):,} texts but {len(values):,} {name}s.")
            for fields, value in zip(found, values, strict=True):
                if type(value) is str:
                    fields[name] = value
                elif value is not None:
                    if name in fields:
                        raise InputError("The item is a vector already, so it cannot take another.", "bad_vector")
                    fields[name] = _builtin(value)
    return found


def _column(name: str, values: Iterable[Any]) -> list[Any]:
    if isinstance(values, str | bytes):
        raise InputError(f"The {name} must be a list, not one string.")
    return list(_builtin(values))


def _builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value  # numpy's and pandas' types


def _content(item: Any) -> dict[str, object]:
    item = _builtin(item)
    if not isinstance(item, list | tuple):
        return {"text": item}
    if not item or isinstance(item[0], str):
        return {"tokens": item}
    return {"vector": [_builtin(value) for value in item]}


def pack(stream: Inbound, fields: object, reply: str | None) -> bytes | InputError:
    """An item as msgpack, or what is wrong with it."""
    try:
        message = check(stream, fields)
        message.reply = reply
        if type(message) is Lesson:
            message.origin = None  # Only a worker sets it.
        return _encode(message)
    except ValueError as error:
        return explained(error)


def batches(packed: list[bytes]) -> Iterator[tuple[int, bytes]]:
    """How many items each batch has, and its bytes."""
    start = size = 0
    for stop, item in enumerate(packed, 1):
        size += len(item)
        if stop - start == _BATCH_ITEMS or size >= _BATCH_BYTES or stop == len(packed):
            yield (
                stop - start,
                b"".join([b"\xdc", (stop - start).to_bytes(2), *packed[start:stop]]),
            )  # A 16-bit array header.
            start, size = stop, 0


def refusal(fields: object, error: InputError) -> Outcome:
    outcome = {"status": "rejected", "code": error.code, "reason": str(error)}
    given = fields.get("id") if isinstance(fields, Mapping) else None
    return outcome | {"id": str(given).encode(errors="replace").decode()} if isinstance(given, str | int) else outcome


def raise_refusal(outcomes: list[Outcome]) -> None:
    for index, outcome in enumerate(outcomes):
        if outcome.get("status") == "rejected":
            raise InputError(f"Item {index}: " * (len(outcomes) > 1) + outcome["reason"], outcome["code"])


def prediction(fields: Outcome) -> Prediction:
    explanation = fields.get("explanation")
    return Prediction(
        fields["label"] or None,
        fields["confidence"],
        fields["scores"],
        fields.get("abstain"),
        explanation and msgspec.convert(explanation, Explanation),
        fields["id"],
        fields["request"],
        fields["learned"],
    )


def predictions_in(entry: Entry) -> list[Prediction]:
    """Read an entry of the `predictions` stream, in either form."""
    flat = entry[1]
    if not flat:  # Deleted by hand while it was pending.
        return []
    if flat[0] == b"msgpack":
        content = msgspec.msgpack.decode(flat[1])
        return [prediction(fields) for fields in (content if isinstance(content, list) else [content])]
    fields = named(flat)
    encoded = fields.keys() & {"confidence", "scores", "learned", "explanation"}
    return [prediction(fields | {name: msgspec.json.decode(fields[name]) for name in encoded})]
