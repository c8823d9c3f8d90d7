"""The JSON API of one model. Bodies are the streams' own fields, passed on as they are."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import APIRouter, Path, Query, Request, Response
from msgspec import Struct, field

from streamclf import messages
from streamclf.client import Rejection, ReviewItem, Status
from streamclf.common.fingerprints import of_example
from streamclf.messages import Feedback, Inbound, Update
from streamclf.messages.kinds import SettingChanges
from streamclf.messages.operations import OPERATIONS
from streamclf.messages.outcomes import Answer, Receipt
from streamclf.results import Example, RecallPoint, Suspect
from streamclf.settings import Settings
from streamclf.store import api_keys, catalog
from streamclf.store.api_keys import PERMISSIONS
from streamclf.web.access import caller, needs
from streamclf.web.backend import Backend, Throughput, unknown_model
from streamclf.web.bodies import HttpError, read_items, read_object, reply
from streamclf.web.schemas import exchange, returning, taking

ModelName = Annotated[str, Path(openapi_examples={"default": {"value": "default"}})]
Limit = Annotated[int, Query(ge=1, le=1000)]
Wait = Annotated[bool, Query(description="If false, return 202 as soon as Redis has the items.")]


class ExamplePage(Struct):
    """Some of `total` matches. `next` is the offset of the following page, if there is one."""

    examples: list[Example]
    total: int
    next: int | None


class _ExampleById(ExamplePage):
    """With the fingerprint that the dashboard's Undo sends back as `_expect`."""

    fingerprint: str = field(name="_fingerprint")


def routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v1/models")
    for add in (_add_messages, _add_review, _add_state):
        add(router, backend)
    return router


def _add_messages(router: APIRouter, backend: Backend) -> None:
    async def send(model: str, stream: Inbound, request: Request, wait: bool, op: str | None = None) -> Response:
        body = await read_items(request)
        items = body if isinstance(body, list) else [body]
        if op:
            items = [item | {"op": op} if isinstance(item, dict) else item for item in items]
        if op and op != "describe":  # Like a first example, a first description makes the model.
            await backend.require(model)
        caller(request).require_items(items)
        if caller(request).key:
            await backend.require_room(model)
        async with backend.client(model) as client:
            outcomes = await client.send(stream, items, wait=wait)
        caller(request).withhold(outcomes)
        status = 200 if wait else 202
        if isinstance(body, list):
            return reply(outcomes, status)
        return reply(outcomes[0], 422 if outcomes[0].get("status") == "rejected" else status)

    @router.post(
        "/{model}/learn",
        tags=["Use"],
        dependencies=[needs("learn", creates=True)],
        openapi_extra=exchange(
            Update, Receipt, {"text": "my card was declined", "label": "billing", "id": "example-1"}
        ),
    )
    async def learn(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Teach examples. The same `id` again replaces an example."""
        return await send(model, "train", request, wait)

    @router.post(
        "/{model}/predict",
        tags=["Use"],
        dependencies=[needs("predict", creates=True)],
        openapi_extra=exchange(messages.Request, Answer, {"text": "card declined again", "explain": True}),
    )
    async def predict(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Label texts. An answer reflects every label sent before its request."""
        return await send(model, "predict", request, wait)

    @router.post(
        "/{model}/feedback",
        tags=["Use"],
        dependencies=[needs("learn", "review", creates=True)],
        openapi_extra=exchange(Feedback, Receipt, {"request": "1700000000000-0", "label": "billing"}),
    )
    async def feedback(model: ModelName, request: Request, wait: Wait = True) -> Response:
        """Give the true label of a past request. This also takes it off the review queue."""
        return await send(model, "feedback", request, wait)

    def handler(op: str) -> Callable[..., Awaitable[Response]]:
        async def operate(model: ModelName, request: Request, wait: Wait = True) -> Response:
            return await send(model, "train", request, wait, op)

        return operate

    for op, operation in OPERATIONS.items():  # Each is `/learn` with that `op`.
        router.post(
            f"/{{model}}/{op}",
            name=op,
            description=operation.summary,
            tags=["Change"],
            dependencies=[needs("learn", "review") if operation.everyday else needs("admin", creates=op == "describe")],
            openapi_extra=exchange(Update, Receipt, dict(operation.example)),
        )(handler(op))


def _add_review(router: APIRouter, backend: Backend) -> None:
    reviewing: dict[str, Any] = {"tags": ["Review"], "dependencies": [needs("review")]}

    @router.get("/{model}/review", **reviewing, openapi_extra=returning(list[ReviewItem]))
    async def review(model: ModelName, limit: Limit = 50) -> Response:
        """The requests most worth a label. Answer one with `feedback`, passing on its `request` and `via`.

        An audit comes without the model's answer.
        """
        async with backend.client(model) as client:
            return reply(await client.review(limit))

    @router.delete("/{model}/review/{request}", **reviewing, status_code=204)
    async def dismiss(model: ModelName, request: str) -> None:
        """Take a request off the review queue without labelling it."""
        async with backend.client(model) as client:
            if not await client.dismiss(request):
                raise HttpError(404, "unknown_request", "That request is not in the review queue.")

    @router.get("/{model}/examples", **reviewing, openapi_extra=returning(ExamplePage))
    async def examples(
        model: ModelName,
        label: str | None = None,
        source: str | None = None,
        words: str | None = None,
        predicted: str | None = None,
        id: str | None = None,
        held: bool = False,
        hold: Annotated[int | None, Query(ge=1, description="The number of one of the status's `holds`.")] = None,
        recent: bool = False,
        machine: Annotated[bool | None, Query(description="Only machines' labels, or only people's.")] = None,
        offset: Annotated[int, Query(ge=0)] = 0,
        limit: Limit = 100,
        newest: bool = False,
    ) -> Response:
        """A page of the remembered examples that meet every condition given, oldest first unless `newest`."""
        await backend.require(model)
        given = {"label": label, "source": source, "words": words, "predicted": predicted, "id": id}
        conditions = {name: value or None for name, value in given.items()}
        async with backend.client(model) as client:
            page = await client.examples(
                **conditions,
                held=held,
                hold=hold,
                recent=recent,
                machine=machine,
                offset=offset,
                limit=limit,
                newest=newest,
            )
        if id and page:
            return reply(_ExampleById(list(page), page.total, page.next, of_example(page[0])))
        return reply(ExamplePage(list(page), page.total, page.next))

    @router.get("/{model}/suspects", **reviewing, openapi_extra=returning(list[Suspect]))
    async def suspects(model: ModelName, limit: Limit = 50) -> Response:
        """The remembered examples that the others contradict most, likeliest first."""
        await backend.require(model)
        async with backend.client(model) as client:
            return reply(await client.suspects(limit))

    @router.get("/{model}/recall_curve", **reviewing, openapi_extra=returning(list[RecallPoint]))
    async def recall_curve(model: ModelName, label: str) -> Response:
        """What precision each recall of a label would have cost."""
        await backend.require(model)
        async with backend.client(model) as client:
            return reply(await client.recall_curve(label))

    @router.get("/{model}/rejected", **reviewing, openapi_extra=returning(list[Rejection]))
    async def rejected(model: ModelName, limit: Limit = 50) -> Response:
        """The messages that the workers turned down, newest first."""
        async with backend.client(model) as client:
            return reply(await client.rejected(limit))


def _add_state(router: APIRouter, backend: Backend) -> None:
    watching: dict[str, Any] = {"tags": ["Watch"], "dependencies": [needs(*PERMISSIONS)]}

    @router.get("", tags=["Watch"], openapi_extra=returning(list[str]))
    async def models(request: Request) -> Response:
        """The caller's models. The one that this server was started for comes first."""
        return reply(await backend.models(caller(request)))

    @router.get("/{model}/status", **watching, openapi_extra=returning(Status))
    async def status(model: ModelName, request: Request) -> Response:
        """What the model has learnt, how well it does, its workers and its backlog."""
        return reply(await backend.status(model, caller(request)))

    @router.get("/{model}/throughput", **watching, openapi_extra=returning(list[Throughput]))
    async def throughput(model: ModelName) -> Response:
        """Recent rates, oldest first. This server samples its own model all the time, and others with `status`."""
        return reply(await backend.throughput(model))

    @router.get("/{model}/settings", **watching, openapi_extra=returning(Settings))
    async def settings(model: ModelName) -> Response:
        """The model's settings."""
        if (found := (await backend.status(model)).settings) is None:
            raise unknown_model(model)
        return reply(found)

    @router.patch(
        "/{model}/settings",
        tags=["Change"],
        dependencies=[needs("admin", creates=True)],
        openapi_extra=taking(SettingChanges, {"drift": "follow"}) | returning(Settings),
    )
    async def configure(model: ModelName, request: Request) -> Response:
        """Change settings, or make the model with them. `null` restores a default."""
        caller(request).require_settings(changes := await read_object(request))
        async with request.scope["share"].configuring, backend.client(model) as client:
            return reply(await client.configure(**changes))

    @router.delete("/{model}", tags=["Change"], dependencies=[needs("admin")], status_code=204)
    async def delete(model: ModelName, request: Request) -> None:
        """Delete the model, its log and its snapshots, for good. Workers may be running."""
        if not await backend.read(model, catalog.delete):
            raise unknown_model(model)
        backend.forget(model)
        if key := caller(request).key:
            await backend.read_keys(lambda link: api_keys.release_model(link, key, model))
