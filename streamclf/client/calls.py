"""The client's calls, written once as coroutines."""

import secrets
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Self

from streamclf.client import items
from streamclf.client.items import Item, Outcome, PredictionList
from streamclf.client.session import Patience, Session
from streamclf.errors import InputError
from streamclf.messages import Inbound
from streamclf.messages.kinds import DEFAULT_TOP, KINDS
from streamclf.results import Label, Prediction, Via
from streamclf.store import queues, status
from streamclf.store.errors import UnavailableError
from streamclf.store.link import Link
from streamclf.store.queues import Rejection, ReviewItem
from streamclf.store.sender import Subscription
from streamclf.store.status import Status

Vector = Iterable[float]

DEFAULT_URL = "redis://localhost:6379"
DEFAULT_TIMEOUT = 60.0

_PAGE_ENTRIES = 100


class AsyncClient:
    """A model served through Redis. `timeout` is how long a call waits, without progress, for Redis or a worker.

    Connections are made when they are needed. Many tasks can share one client.
    """

    _blocking = False

    def __init__(self, url: str = DEFAULT_URL, model: str = "default", *, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.model = model
        self._session = Session(url, model, timeout, blocking=self._blocking)

    async def learn(
        self,
        text: Item,
        label: Label,
        *,
        id: str | int | None = None,
        vector: Vector | None = None,
        via: Via = "sample",
        wait: bool = False,
    ) -> None:
        """Append an example to the training log. With `wait`, also wait until a worker has learnt it."""
        await self.learn_many([text], [label], ids=[id], vectors=[vector], via=via, wait=wait)

    async def learn_many(
        self,
        texts: Iterable[Item],
        labels: Iterable[Label],
        *,
        ids: Iterable[str | int | None] | None = None,
        vectors: Iterable[Vector | None] | None = None,
        via: Via | Iterable[Via] = "sample",
        wait: bool = False,
    ) -> None:
        """Like `learn`. If any item is malformed, none is sent."""
        constant, vias = ({"via": via}, None) if isinstance(via, str) else ({}, via)
        rows = items.rows(texts, constant, label=labels, id=ids, vector=vectors, via=vias)
        await self._session.send("train", rows, wait=wait, strict=True)

    async def predict(
        self,
        text: Item,
        *,
        id: str | int | None = None,
        vector: Vector | None = None,
        top: int = DEFAULT_TOP,
        explain: bool = False,
    ) -> Prediction:
        """The answer reflects every label sent before. Its `scores` hold the best `top` labels."""
        return (await self.predict_many([text], ids=[id], vectors=[vector], top=top, explain=explain))[0]

    async def predict_many(
        self,
        texts: Iterable[Item],
        *,
        ids: Iterable[str | int | None] | None = None,
        vectors: Iterable[Vector | None] | None = None,
        top: int = DEFAULT_TOP,
        explain: bool = False,
    ) -> PredictionList:
        rows = items.rows(texts, {"top": top, "explain": explain}, id=ids, vector=vectors)
        return PredictionList(map(items.prediction, await self._session.send("predict", rows, wait=True, strict=True)))

    async def forget(self, id: str | int) -> None:
        """Unlearn the example with this id."""
        await self._session.send("train", [{"op": "forget", "id": id}], wait=True, strict=True)

    async def correct(self, request: Prediction | ReviewItem | str, label: Label, *, via: Via | None = None) -> None:
        """Give the true label of an earlier request, and wait until it is learnt."""
        name = request if isinstance(request, str) else request.request
        via = via or (request.via if isinstance(request, ReviewItem) else "correction")
        await self._session.send("feedback", [{"request": name, "label": label, "via": via}], wait=True, strict=True)

    async def send(
        self, stream: Inbound, messages: Sequence[Mapping[str, object]], *, wait: bool = True
    ) -> list[Outcome]:
        """Send the stream's own fields, and get an outcome for each message, good or bad.

        Without `wait` the outcome is `queued`, and answers go to the `predictions` stream.
        """
        if stream not in KINDS:
            raise InputError(f"Messages go to {', '.join(KINDS)}, not to {stream!r}.")
        return await self._session.send(stream, messages, wait=wait, strict=False)

    async def predictions(
        self, group: str, *, consumer: str | None = None, idle: float | None = None, claim_after: float = 60
    ) -> AsyncGenerator[Prediction, None]:
        """Share the `predictions` stream with the other consumers of `group`, until it is silent for `idle` seconds.

        An entry is acknowledged once you have asked for what follows it, so none is lost if you fail while handling it.
        """
        link, handled, held = self._session.connect(), list[bytes](), list[bytes]()
        subscription = Subscription(link, group, consumer or f"streamclf-{secrets.token_hex(4)}", claim_after)
        try:
            heard = monotonic()
            while True:
                entries = await self._session.retry(link, partial(subscription.take, _PAGE_ENTRIES))
                if not entries and idle is not None and monotonic() - heard >= idle:
                    return
                held = [name for name, _ in entries]
                for entry in entries:
                    for prediction in items.predictions_in(entry):
                        yield prediction
                    handled.append(entry[0])
                    heard = monotonic()
                await self._session.retry(link, partial(subscription.acknowledge, handled))
                handled, held = [], []
        finally:
            with suppress(UnavailableError):
                await subscription.acknowledge(handled)
                await subscription.release(held[len(handled) :])
            await link.close()

    async def status(self) -> Status:
        return await self._session.read(status.read)

    async def wait(self) -> Status:
        """Wait until the workers have applied all that is in the training log now, and the status shows it."""
        patience, goal, progress = Patience(self._session), None, None
        async with self._session.sender() as sender:
            while True:
                found = await self._session.retry(sender.link, partial(status.read, sender.link))
                goal = found.appended if goal is None else min(goal, found.appended)
                applied = found.appended - found.backlog["train"]
                if found.exists and applied >= goal:
                    return found
                if applied != progress:
                    patience, progress = Patience(self._session), applied
                patience.check(bool(found.workers))
                await sender.link.pause(0.02)

    async def review(self, limit: int = 50) -> list[ReviewItem]:
        """The requests most worth a label. `correct` or `dismiss` takes one off the queue."""
        return await self._session.read(lambda link: queues.review(link, limit))

    async def dismiss(self, request: ReviewItem | str) -> bool:
        """Take a request off the review queue without labelling it. Returns whether it was there."""
        name = request if isinstance(request, str) else request.request
        return await self._session.read(lambda link: queues.dismiss(link, name))

    async def rejected(self, limit: int = 50) -> list[Rejection]:
        """What the workers have refused, newest first."""
        return await self._session.read(lambda link: queues.rejected(link, limit))

    async def models(self) -> list[str]:
        """The names of the models on this server."""
        return await self._session.read(status.models)

    async def ping(self) -> None:
        """Raise UnavailableError unless Redis answers."""
        await self._session.read(_ping)

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


async def _ping(link: Link) -> None:
    await link.ask(("PING",))
