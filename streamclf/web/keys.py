"""The routes about callers: who is asking, and the administrator's keys."""

from typing import Any

import msgspec
from fastapi import APIRouter, Depends, Request, Response
from msgspec import Struct

from streamclf.errors import InputError
from streamclf.store import api_keys
from streamclf.store.api_keys import DEFAULT_MAX_MODELS, ApiKey, Permission
from streamclf.web.access import administrator_only, caller
from streamclf.web.backend import Backend
from streamclf.web.bodies import HttpError, read_object, reply
from streamclf.web.schemas import returning, taking


class Identity(Struct):
    """The caller. Only the administrator is told where Redis is, and never its password."""

    administrator: bool
    id: str
    name: str
    pattern: str
    can: list[Permission]
    redis: str | None
    model: str | None  # The one that the server was started for, if the caller may use it.


class KeyRequest(Struct, forbid_unknown_fields=True):
    """A key for the models that match `pattern`, which may make `max_models` of them."""

    pattern: str
    can: list[Permission]
    name: str = ""
    max_models: int = DEFAULT_MAX_MODELS


class NewKey(ApiKey, frozen=True):
    """`key` is shown only this once."""

    key: str


def routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v1", tags=["Keys"])
    reserved: dict[str, Any] = {"dependencies": [Depends(administrator_only)]}

    @router.get("/me", openapi_extra=returning(Identity))
    async def me(request: Request) -> Response:
        """What the caller may do."""
        who = caller(request)
        redis = backend.public_url if who.administrator else None
        model = backend.model if who.sees(backend.model) else None
        return reply(Identity(who.administrator, who.id, who.name, who.pattern, who.can, redis, model))

    @router.get("/keys", **reserved, openapi_extra=returning(list[ApiKey]))
    async def keys() -> Response:
        """The keys that are in force."""
        return reply(await backend.read_keys(api_keys.listing))

    example = taking(KeyRequest, {"pattern": "shop-*", "can": ["predict"], "name": "the shop's site"})

    @router.post("/keys", **reserved, openapi_extra=example | returning(NewKey))
    async def create_key(request: Request) -> Response:
        """Make a key."""
        try:
            asked = msgspec.convert(await read_object(request), KeyRequest)
        except ValueError as error:
            raise InputError(f"Bad key: {str(error).replace('$.', '')}.", "bad_key") from None
        key, secret = await backend.read_keys(
            lambda link: api_keys.create(link, asked.pattern, asked.can, asked.name, asked.max_models)
        )
        return reply(NewKey(**msgspec.structs.asdict(key), key=secret))

    @router.delete("/keys/{id}", **reserved, status_code=204)
    async def revoke_key(id: str) -> None:
        """Revoke a key at once, on every server."""
        if not await backend.read_keys(lambda link: api_keys.revoke(link, id)):
            raise HttpError(404, "unknown_key", "There is no such key.")

    return router
