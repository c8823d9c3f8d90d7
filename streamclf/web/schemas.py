"""The OpenAPI description, derived from the types in `streamclf.messages`."""

from typing import Any, Literal

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from msgspec import UNSET, Struct, UnsetType

from streamclf.messages.kinds import KINDS

_REFERENCE = "#/components/schemas/{name}"
_components: dict[str, Any] = {}  # Every type that a route has named.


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


def taking(kind: object, example: dict[str, object]) -> dict[str, Any]:
    return _body(_schema(kind), example)


def exchange(item: type, outcome: type, example: dict[str, object]) -> dict[str, Any]:
    """A route that takes one item or a list, and answers in the same shape."""

    def one_or_many(kind: type, *or_in_a_list: type) -> dict[str, Any]:
        listed = {"anyOf": [_schema(each) for each in (kind, *or_in_a_list)]}
        return {"anyOf": [_schema(kind), {"type": "array", "items": listed}]}

    return _body(one_or_many(item), example) | {
        "responses": {
            "200": _response("One outcome an item, in order. A bad item fails alone.", one_or_many(outcome, Problem)),
            "202": _response("Queued, with `wait=false`.", one_or_many(Queued, Problem)),
        },
    }


def describe(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    messages = {kind.__name__: _over_http(_components[kind.__name__]) for kind in KINDS.values()}
    document["components"] = {
        "schemas": _components | messages,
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


def _over_http(message: dict[str, Any]) -> dict[str, Any]:
    """A message's schema without what only the streams have: `reply`, the workers' own fields, and bytes."""
    properties = {
        name: _in_json(schema) for name, schema in message["properties"].items() if name != "reply" and name[0] != "_"
    }
    return message | {"properties": properties, "additionalProperties": True}


def _in_json(schema: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in schema:
        return schema | {"anyOf": [_in_json(each) for each in schema["anyOf"] if "contentEncoding" not in each]}
    return schema | {"pattern": schema["pattern"].replace(r"\Z", "$")} if "pattern" in schema else schema


def _body(schema: dict[str, Any], example: dict[str, object]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema, "example": example}}}}


def _response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _schema(kind: object) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components([kind], ref_template=_REFERENCE)
    _components.update(components)
    return schema
