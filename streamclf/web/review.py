"""The routes by which people share the review queue. A reviewer is a secret name that their page has made up."""

from functools import partial
from typing import Annotated, Any, NoReturn, cast

import msgspec
from fastapi import APIRouter, Path, Request, Response
from msgspec import Struct

from streamclf.client import AsyncClient, items
from streamclf.common.fingerprints import of_example
from streamclf.core.text.items import decode_item, encode_item
from streamclf.messages import Feedback, check
from streamclf.results import Example, fold_label
from streamclf.store.serving import claims, queues, request_index
from streamclf.store.serving.claims import Decision
from streamclf.web.access import needs
from streamclf.web.backend import Backend
from streamclf.web.bodies import HttpError, read_object, reply

Reviewer = Annotated[str, Path(pattern=r"^\w{1,64}$")]


class _Wish(Struct, forbid_unknown_fields=True):
    """The arguments of `claims.claim`."""

    holding: str | None = None
    first: str | None = None
    skipped: list[str] = []
    audit: bool = False


def routes(backend: Backend) -> APIRouter:
    router = APIRouter(prefix="/v1/models/{model}/reviewers/{reviewer}", dependencies=[needs("review")])

    async def labelled(model: str, reviewer: str, name: str) -> Decision:
        return await backend.read(model, lambda link: claims.decision(link, reviewer, name)) or _too_late()

    @router.post("/claim")
    async def claim(model: str, reviewer: Reviewer, request: Request) -> Response:
        try:
            wish = msgspec.structs.asdict(msgspec.convert(await read_object(request), _Wish))
        except msgspec.ValidationError as error:
            raise HttpError(422, "bad_parameter", f"{error}.") from None
        return reply(await backend.read(model, partial(claims.claim, reviewer=reviewer, **wish)))

    @router.delete("/claim", status_code=204)
    async def release(model: str, reviewer: Reviewer) -> None:
        await backend.read(model, lambda link: claims.release(link, reviewer))

    @router.put("/decisions/{name}", status_code=204)
    async def decide(model: str, reviewer: Reviewer, name: str, request: Request) -> None:
        """The body is the fields of feedback, or empty to dismiss. It does not wait for a worker."""
        body = await read_object(request)
        feedback = cast(Feedback, check("feedback", body | {"request": name})) if body else None
        if not await backend.read(model, lambda link: claims.decide(link, reviewer, name, feedback)):
            raise HttpError(409, "not_claimed", "Someone else has taken this one, or dealt with it.")

    @router.get("/decisions/{name}")
    async def outcome(model: str, reviewer: Reviewer, name: str) -> Response:
        return reply((await labelled(model, reviewer, name)).outcome or {"status": "queued"})

    @router.delete("/decisions/{name}", status_code=204)
    async def undo(model: str, reviewer: Reviewer, name: str) -> None:
        reopen = partial(claims.reopen, reviewer=reviewer, request=name)
        result = await backend.read(model, reopen)
        if result == "resolved":
            async with backend.client(model) as client:
                if not (decision := await labelled(model, reviewer, name)).outcome:
                    await client.wait()
                    decision = await labelled(model, reviewer, name)
                await _unlearn(client, decision)
            result = await backend.read(model, partial(reopen, unlearnt=True))
        if result != "reopened":
            _too_late()

    return router


def _too_late() -> NoReturn:
    reason = f"It is over {queues.UNDO_SECONDS // 60} minutes old, or was erased. Look for it under Examples."
    raise HttpError(409, "too_late", reason)


async def _unlearn(client: AsyncClient, decision: Decision) -> None:
    """Put back the example that a label replaced, or else forget it. What someone has taught since must stay.

    That may also come after the look here, so the worker acts only on the very example that was seen.
    """
    outcome = decision.outcome or _too_late()
    if outcome["status"] in ("rejected", "kept"):
        return
    previous = msgspec.convert(outcome.get("previous"), Example | None)
    current = next(iter(await client.examples(id=outcome["id"])), None)
    if current is None:
        raise HttpError(409, "changed", "The model no longer remembers this example.")
    if not _is_from(current, decision):
        raise HttpError(409, "changed", "Its id has been given another label or text since, and that stays.")
    steps: list[dict[str, Any]] = []
    # A machine's label cannot take the place of a person's, and one that took an audit's place would count as an audit.
    if not previous or previous.machine or current.via == "audit":
        steps.append({"op": "forget"})
    if previous:
        steps += items.rows(
            [previous.text],
            {"via": "correction", "machine": previous.machine},
            label=[previous.label],
            vector=[previous.vector],
            source=[previous.source],
        )
    steps[0]["_expect"] = of_example(current)
    result, *_ = await client.send("train", [step | {"id": outcome["id"]} for step in steps])
    if result["status"] == "rejected":
        raise HttpError(409, result["code"], result["reason"])


def _is_from(example: Example, decision: Decision) -> bool:
    labels = example.label if isinstance(example.label, list) else [example.label]
    request = request_index.request_in_review(decision.entry)
    same_text = request is None or example.text == decode_item(encode_item(request.item() or ""))
    return same_text and set(map(fold_label, labels)) == set(map(fold_label, decision.labels))
