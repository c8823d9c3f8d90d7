"""The OpenAPI description. These types only describe: `streamclf.messages` is what checks a message."""

from typing import Annotated, Any, Literal

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import UNSET, Meta, Struct, UnsetType

from streamclf.results import Abstention, Explanation, Via

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}  # Every type that a route has named.


class _Content(Struct, kw_only=True):
    text: str | UnsetType = UNSET
    tokens: Annotated[list[str], Meta(description="Ready tokens, in place of `text`.")] | UnsetType = UNSET
    vector: Annotated[list[float], Meta(description="Alone, or beside a text.")] | UnsetType = UNSET
    id: Annotated[str, Meta(description="Your name for this example.")] | UnsetType = UNSET


class Lesson(_Content, kw_only=True):
    """A `label` with `text`, `tokens` or `vector`; or `op` with `id`."""

    label: str | UnsetType = UNSET
    via: Annotated[Via, Meta(description="Only samples count toward the reported accuracy.")] = "sample"
    op: Literal["forget"] | UnsetType = UNSET


class Question(_Content, kw_only=True):
    """A `text`, `tokens` or `vector` to label."""

    top: Annotated[int, Meta(description="How many labels `scores` lists.")] = 3
    explain: bool = False
    review: Annotated[bool, Meta(description="Whether the request may enter the review queue.")] = True


class Feedback(Struct):
    """A late label."""

    request: Annotated[str, Meta(description="As given in the prediction.")]
    label: str
    via: Via = "correction"


class Answer(Struct):
    """A prediction. On abstention `label` is empty and `abstain` says why."""

    id: str
    request: str
    label: str
    confidence: float
    scores: dict[str, float]
    learned: Annotated[int, Meta(description="Training messages applied so far.")]
    abstain: Abstention | UnsetType = UNSET
    explanation: Explanation | UnsetType = UNSET


class Outcome(Struct):
    """What became of a label."""

    status: Literal["learned", "replaced", "forgotten"]
    entry: Annotated[str, Meta(description="The stream entry that carried it.")]
    item: Annotated[int, Meta(description="Its place in that entry.")]
    id: str | UnsetType = UNSET


class Queued(Struct):
    """An item that Redis holds for the workers."""

    status: Literal["queued"]
    request: str


class Problem(Struct):
    """An item or a request that was not carried out. `code` is stable, for programs to match."""

    status: Literal["rejected", "failed"]
    code: str
    reason: str
    id: str | UnsetType = UNSET


def returning(kind: object) -> dict[str, Any]:
    return {"responses": {"200": _response("Success.", _schema(kind))}}


def exchange(item: type, outcome: type, example: dict[str, object]) -> dict[str, Any]:
    """A route that takes one item or a list, and answers in the same shape."""

    def one_or_many(kind: type, *or_in_a_list: type) -> dict[str, Any]:
        listed = {"anyOf": [_schema(each) for each in (kind, *or_in_a_list)]}
        return {"anyOf": [_schema(kind), {"type": "array", "items": listed}]}

    body = {"schema": one_or_many(item), "example": example}
    return {
        "requestBody": {"required": True, "content": {"application/json": body}},
        "responses": {
            "200": _response("One outcome an item, in order. A bad item fails alone.", one_or_many(outcome, Problem)),
            "202": _response("Queued, with `wait=false`.", one_or_many(Queued, Problem)),
        },
    }


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    document["components"] = {
        "schemas": _components,
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
    }
    document["servers"] = [{"url": "."}]  # Wherever a proxy has put us.
    document["security"] = [{"token": []}]
    return document


def problems() -> dict[int | str, dict[str, Any]]:
    return {
        "4XX": _response("The request or its one item was rejected.", _schema(Problem)),
        503: _response("Redis cannot be reached, or no worker answers.", _schema(Problem)),
    }


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _schema(kind: object) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _components.update(components)
    return schema
