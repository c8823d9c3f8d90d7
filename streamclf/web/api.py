"""The JSON API. Bodies are the streams' own fields, passed on as they are."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from streamclf.client import Rejection, ReviewItem, Status
from streamclf.messages import Inbound
from streamclf.web.backend import Backend, Throughput
from streamclf.web.bodies import RefusedError, read_items, reply
from streamclf.web.schemas import Answer, Feedback, Lesson, Outcome, Question, exchange, returning

ModelName = Annotated[str, Path(openapi_examples={"default": {"value": "default"}})]
Limit = Annotated[int, Query(ge=1, le=1000)]
Wait = Annotated[bool, Query(description="If false, return 202 as soon as Redis has the items.")]


def routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v1/models")

    async def send(model: str, stream: Inbound, request: Request, wait: bool) -> Response:
        body = await read_items(request)
        async with backend.client(model) as client:
            outcomes = await client.send(stream, body if isinstance(body, list) else [body], wait=wait)
        status = 200 if wait else 202
        if isinstance(body, list):
            return reply(outcomes, status)
        return reply(outcomes[0], 422 if outcomes[0].get("status") == "rejected" else status)

    @router.post(
        "/{model}/learn",
        tags=["Use"],
        openapi_extra=exchange(Lesson, Outcome, {"text": "my card was declined", "label": "billing"}),
    )
    async def learn(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Teach examples. The same `id` again replaces an example; `op: forget` with its `id` removes it."""
        return await send(model, "train", request, wait)

    @router.post(
        "/{model}/predict",
        tags=["Use"],
        openapi_extra=exchange(Question, Answer, {"text": "card declined again", "explain": True}),
    )
    async def predict(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Label texts. An answer reflects every label sent before its request."""
        return await send(model, "predict", request, wait)

    @router.post(
        "/{model}/feedback",
        tags=["Use"],
        openapi_extra=exchange(Feedback, Outcome, {"request": "1700000000000-0", "label": "billing"}),
    )
    async def feedback(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Give the true label of a past request. This also takes it off the review queue."""
        return await send(model, "feedback", request, wait)

    @router.get("/{model}/review", tags=["Review"], openapi_extra=returning(list[ReviewItem]))
    async def review(model: ModelName, limit: Limit = 50) -> Response:
        """The requests most worth a label. Answer one with `feedback`, passing on its `request` and `via`."""
        async with backend.client(model) as client:
            return reply(await client.review(limit))

    @router.delete("/{model}/review/{request}", tags=["Review"], status_code=204)
    async def dismiss(model: ModelName, request: str) -> None:
        """Take a request off the review queue without labelling it."""
        async with backend.client(model) as client:
            if not await client.dismiss(request):
                raise RefusedError(404, "unknown_request", "That request is not in the review queue.")

    @router.get("", tags=["Watch"], openapi_extra=returning(list[str]))
    async def models() -> Response:
        """The model that this server was started for, then the others in Redis."""
        return reply(await backend.models())

    @router.get("/{model}/status", tags=["Watch"], openapi_extra=returning(Status))
    async def status(model: ModelName) -> Response:
        """What the model has learnt, how well it does, its workers and its backlog."""
        return reply(await backend.status(model))

    @router.get("/{model}/throughput", tags=["Watch"], openapi_extra=returning(list[Throughput]))
    async def throughput(model: ModelName) -> Response:
        """Recent rates, oldest first. This server samples its own model all the time, and others with `status`."""
        return reply(await backend.throughput(model))

    @router.get("/{model}/rejected", tags=["Watch"], openapi_extra=returning(list[Rejection]))
    async def rejected(model: ModelName, limit: Limit = 50) -> Response:
        """The messages that the workers turned down, newest first."""
        async with backend.client(model) as client:
            return reply(await client.rejected(limit))

    return router
