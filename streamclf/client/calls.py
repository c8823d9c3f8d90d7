"""The client's calls, written once as coroutines."""

import secrets
from collections.abc import AsyncGenerator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import Self, cast

import msgspec

from streamclf import frames
from streamclf.client import items
from streamclf.client.items import ExamplePage, Item, Labels, Outcome, PredictionList
from streamclf.client.session import Patience, Session
from streamclf.common.descriptions import checked_descriptions
from streamclf.errors import InputError
from streamclf.messages import Inbound
from streamclf.messages.kinds import DEFAULT_TOP, KINDS, Preference
from streamclf.messages.operations import OPERATIONS
from streamclf.messages.outcomes import Comparison, Found, Receipt
from streamclf.results import Label, Prediction, RecallPoint, Suspect, Via
from streamclf.settings import Settings
from streamclf.store import catalog, status
from streamclf.store.connection.link import Link
from streamclf.store.errors import UnavailableError
from streamclf.store.serving import queues
from streamclf.store.serving.queues import Rejection, ReviewItem
from streamclf.store.serving.sender import Subscription
from streamclf.store.status import Status
from streamclf.store.training import configuration

Id = str | int
Vector = Iterable[float]

DEFAULT_URL = "redis://localhost:6379"

_PAGE_ENTRIES = 100


class AsyncClient:
    """A model served through Redis. It has the calls of `Client`, awaited, and many tasks can share one.

    Args:
        url: Where Redis is. Connections are made when they are needed.
        model: The model's name.
        timeout: How many seconds a call waits, without progress, for Redis or a worker. By default it waits 60,
            and for as long as a worker is compiling.

    Example:
        >>> async def route(text):
        ...     async with AsyncClient("redis://localhost:6379", "tickets") as client:
        ...         return (await client.predict(text)).label
    """

    _blocking = False

    def __init__(self, url: str = DEFAULT_URL, model: str = "default", *, timeout: float | None = None) -> None:
        self.model = model
        self._session = Session(url, model, timeout, blocking=self._blocking)

    async def learn(
        self,
        text: Item,
        label: Labels,
        *,
        id: Id | None = None,
        vector: Vector | None = None,
        via: Via = "sample",
        source: str | None = None,
        machine: bool = False,
        wait: bool = False,
    ) -> None:
        """Append an example to the training log. With `wait`, also wait until a worker has learnt it."""
        await self.learn_many(
            [text], [label], ids=[id], vectors=[vector], via=[via], source=[source], machine=[machine], wait=wait
        )

    async def learn_many(
        self,
        texts: Iterable[Item],
        labels: Iterable[Labels],
        *,
        ids: Iterable[Id | None] | None = None,
        vectors: Iterable[Vector | None] | None = None,
        via: Via | Iterable[Via] = "sample",
        source: str | Iterable[str | None] | None = None,
        machine: bool | Iterable[bool] = False,
        wait: bool = False,
    ) -> None:
        """Like `learn`. If any item is malformed, none is sent."""
        if labels is None:
            raise InputError("The labels must be a list or a column, not None.")
        given = {"via": via, "source": source, "machine": items.builtin(machine)}
        constant = {name: value for name, value in given.items() if isinstance(value, str | bool)}
        columns = {name: value for name, value in given.items() if name not in constant}
        rows = items.rows(texts, constant, label=labels, id=ids, vector=vectors, **columns)
        await self._session.send("train", rows, wait=wait, strict=True)

    async def predict(
        self,
        text: Item = None,
        *,
        id: Id | None = None,
        vector: Vector | None = None,
        top: int = DEFAULT_TOP,
        explain: bool = False,
        review: bool = True,
    ) -> Prediction:
        """The answer reflects every label sent before. Its `scores` hold the best `top` labels."""
        return (await self.predict_many([text], ids=[id], vectors=[vector], top=top, explain=explain, review=review))[0]

    async def predict_many(
        self,
        texts: Iterable[Item],
        *,
        ids: Iterable[Id | None] | None = None,
        vectors: Iterable[Vector | None] | None = None,
        top: int = DEFAULT_TOP,
        explain: bool = False,
        review: bool = True,
    ) -> PredictionList:
        """Like `predict`. Without `review`, none of them enters the review queue."""
        rows = items.rows(texts, {"top": top, "explain": explain, "review": review}, id=ids, vector=vectors)
        return PredictionList(map(items.prediction, await self._session.send("predict", rows, wait=True, strict=True)))

    async def correct(
        self,
        request: Prediction | ReviewItem | str,
        label: Labels,
        *,
        via: Via | None = None,
        source: str | None = None,
        machine: bool = False,
    ) -> None:
        """Give the true label of an earlier request, and wait until it is learnt. A `ReviewItem` brings its `via`."""
        name = request if isinstance(request, str) else request.request
        via = via or (request.via if isinstance(request, ReviewItem) else None)
        await self._call("feedback", request=name, via=via, source=source, machine=machine, **items.labelled(label))

    async def relabel(
        self,
        id: Id,
        label: Labels,
        source: str | None = None,
        *,
        via: Via | None = None,
        prefer: Preference = "example",
        machine: bool = False,
    ) -> None:
        """Give the true label of the remembered example, or else of the newest request, that has your `id`.

        With `prefer="request"` it is the other way round, and the request's text replaces the example's.
        """
        given = {"via": via, "source": source, "prefer": prefer, "machine": machine}
        await self._call("feedback", id=id, **given, **items.labelled(label))

    async def operate(self, op: str, /, **fields: object) -> Receipt:
        """Do any operation of the `train` stream, given its fields, and return its outcome once it is done."""
        if op not in OPERATIONS:
            raise InputError(f"There is no operation {op!r}. There are {', '.join(OPERATIONS)}.", "bad_op")
        if unknown := fields.keys() - (known := OPERATIONS[op].fields):
            takes = ", ".join(known) or "none"
            raise InputError(f"The operation {op} has no field {min(unknown)!r}. It has {takes}.", "bad_message")
        return msgspec.convert(await self._call("train", op=op, **fields), Receipt)

    async def forget(self, id: Id) -> None:
        """Unlearn the example with this id."""
        await self.operate("forget", id=id)

    async def forget_source(self, name: str) -> int:
        """Unlearn all that a source taught, as far back as the log reaches. Returns how many examples that was."""
        return (await self.operate("forget", source=name)).count or 0

    async def erase(self, id: Id | None = None, *, source: str | None = None) -> int:
        """Remove an id's or a source's texts from the model and from all of Redis. Returns how many there were."""
        return (await self.operate("erase", id=id, source=source)).count or 0

    async def has_erased(self, fingerprint: bytes) -> bool:
        """Whether the model refuses an item as erased. See `streamclf.common.fingerprints.identity`."""
        return bool(fingerprint and (await self._search(erased=fingerprint.hex())).total)

    async def describe(self, descriptions: Mapping[Label, str] | Iterable[Label]) -> None:
        """Say what labels mean, so that they are answered before they have examples. The status lists them."""
        pairs = checked_descriptions(descriptions).items()
        messages = [_builtins({"op": "describe", "label": label, "text": text}) for label, text in pairs]
        await self._session.send("train", messages, wait=True, strict=True)

    async def rename(self, old: Label, new: Label) -> None:
        """Give a label another name, or merge it into `new` if that exists. The old name leads to the new one."""
        await self.operate("rename", label=old, to=new)

    async def retire(self, label: Label) -> None:
        """Never answer with this label again."""
        await self.operate("retire", label=label)

    async def undo_drift(self) -> None:
        """Take back the last switch to a new meaning of the labels."""
        await self.operate("undo_drift")

    async def teach_held(self) -> int:
        """Teach the labels that were held back. Returns how many there were."""
        return (await self.operate("teach_held")).count or 0

    async def suspects(self, n: int = 20) -> list[Suspect]:
        """The remembered examples that the others contradict most, likeliest first."""
        found: list[Suspect] = []
        while True:
            page = await self._search(among="suspects", offset=len(found), limit=n - len(found))
            found += page.suspects
            if page.next is None or len(found) >= n:
                return found

    async def recall_curve(self, label: Label) -> list[RecallPoint]:
        """What precision each recall of a label would have cost, going by the evidence of the report."""
        return (await self._search(among="curve", label=label)).curve

    async def examples(
        self,
        *,
        label: Label | None = None,
        source: str | None = None,
        words: str | None = None,
        predicted: Label | None = None,
        id: Id | None = None,
        held: bool = False,
        hold: int | None = None,
        recent: bool = False,
        machine: bool | None = None,
        offset: int = 0,
        limit: int = 100,
        newest: bool = False,
    ) -> ExamplePage:
        """A page of the remembered examples that meet every condition given, oldest first unless `newest`.

        `hold` is the number of one of `status().holds`, and `held` stands for any of them. `machine` chooses between
        the labels of machines and those of people.
        """
        conditions = {"label": label, "source": source, "words": words, "predicted": predicted, "id": id, "hold": hold}
        conditions |= {"held": held, "recent": recent, "machine": machine}
        return ExamplePage(await self._search(**conditions, offset=offset, limit=limit, newest=newest))

    async def configure(self, /, **settings: object) -> Settings:
        """Change settings, or make the model with them if there is none. It needs no worker."""
        return await self._session.run(lambda link: configuration.configure(link, settings))

    async def rebuild(self, /, *, switch: bool = False, **settings: object) -> Comparison:
        """Compare the model with one of other settings, taught its remembered examples. `switch` serves that one."""
        return cast(Comparison, (await self.operate("rebuild", settings=settings, switch=switch)).comparison)

    async def rollback(self, snapshot: str) -> str | None:
        """Return to one of `status().snapshots`. Returns the name of a snapshot of what it replaced."""
        return (await self.operate("rollback", snapshot=snapshot)).undo

    async def send(
        self, stream: Inbound, messages: Sequence[Mapping[str, object]], *, wait: bool = True
    ) -> list[Outcome]:
        """Send the stream's own fields, and get an outcome for each message, good or bad.

        Without `wait` the outcome is `queued`, and answers go to the `predictions` stream.
        """
        if stream not in KINDS:
            raise InputError(f"Messages go to {', '.join(KINDS)}, not to {stream!r}.")
        return await self._session.send(stream, frames.items_from(messages), wait=wait, strict=False)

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
        """The model's report, its workers and its backlog. It trails the workers by a moment."""
        return await self._session.read(status.read)

    async def wait(self) -> Status:
        """Wait until the workers have applied all that is in the training log now, and the status shows it."""
        patience, goal, progress = Patience(self._session), None, None
        async with self._session.sender(waits=True) as sender:
            while True:
                found = await self._session.retry(sender.link, partial(status.read, sender.link))
                goal = found.appended if goal is None else min(goal, found.appended)
                applied = found.appended - found.backlog["train"]
                if found.exists and applied >= goal:
                    return found
                if applied != progress:
                    patience, progress = Patience(self._session), applied
                await patience.check(sender.link, bool(found.workers))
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
        return await self._session.read(catalog.names)

    async def delete_model(self) -> bool:
        """Delete the model, its log and its snapshots, for good. Returns whether there was one."""
        return await self._session.read(catalog.delete)

    async def ping(self) -> None:
        """Raise UnavailableError unless Redis answers."""
        await self._session.read(_ping)

    async def close(self) -> None:
        await self._session.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    async def _call(self, stream: Inbound, /, **fields: object) -> Outcome:
        return (await self._session.send(stream, [_builtins(fields)], wait=True, strict=True))[0]

    async def _search(self, **search: object) -> Found:
        return msgspec.convert(await self._call("predict", search=_builtins(search)), Found)


def _builtins(fields: dict[str, object]) -> dict[str, object]:
    return {name: items.builtin(value) for name, value in fields.items()}


async def _ping(link: Link) -> None:
    await link.ask(("PING",))
