"""The blocking client: the same coroutines, over connections that never suspend."""

import functools
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from streamclf.client.calls import DEFAULT_URL, AsyncClient
from streamclf.results import Prediction
from streamclf.store.connection.link import finish

P = ParamSpec("P")
T = TypeVar("T")


class _BlockingCalls(AsyncClient):
    _blocking = True


def _blocking(
    call: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    @functools.wraps(call)
    def method(client: "Client", /, *arguments: P.args, **options: P.kwargs) -> T:
        return finish(call(client._calls, *arguments, **options))

    return method


class Client:
    """A model served through Redis. Many threads can share one.

    Args:
        url: Where Redis is. Connections are made when they are needed.
        model: The model's name.
        timeout: How many seconds a call waits, without progress, for Redis or a worker. By default it waits 60,
            and for as long as a worker is compiling.

    Example:
        >>> def route(text):
        ...     with Client("redis://localhost:6379", "tickets") as client:
        ...         return client.predict(text).label
    """

    def __init__(self, url: str = DEFAULT_URL, model: str = "default", *, timeout: float | None = None) -> None:
        self.model = model
        self._calls = _BlockingCalls(url, model, timeout=timeout)

    learn = _blocking(AsyncClient.learn)
    learn_many = _blocking(AsyncClient.learn_many)
    predict = _blocking(AsyncClient.predict)
    predict_many = _blocking(AsyncClient.predict_many)
    operate = _blocking(AsyncClient.operate)
    forget = _blocking(AsyncClient.forget)
    correct = _blocking(AsyncClient.correct)
    relabel = _blocking(AsyncClient.relabel)
    forget_source = _blocking(AsyncClient.forget_source)
    erase = _blocking(AsyncClient.erase)
    has_erased = _blocking(AsyncClient.has_erased)
    describe = _blocking(AsyncClient.describe)
    rename = _blocking(AsyncClient.rename)
    retire = _blocking(AsyncClient.retire)
    undo_drift = _blocking(AsyncClient.undo_drift)
    teach_held = _blocking(AsyncClient.teach_held)
    suspects = _blocking(AsyncClient.suspects)
    recall_curve = _blocking(AsyncClient.recall_curve)
    examples = _blocking(AsyncClient.examples)
    configure = _blocking(AsyncClient.configure)
    rebuild = _blocking(AsyncClient.rebuild)
    rollback = _blocking(AsyncClient.rollback)
    send = _blocking(AsyncClient.send)
    status = _blocking(AsyncClient.status)
    wait = _blocking(AsyncClient.wait)
    review = _blocking(AsyncClient.review)
    dismiss = _blocking(AsyncClient.dismiss)
    rejected = _blocking(AsyncClient.rejected)
    models = _blocking(AsyncClient.models)
    delete_model = _blocking(AsyncClient.delete_model)
    ping = _blocking(AsyncClient.ping)
    close = _blocking(AsyncClient.close)

    def predictions(
        self, group: str, *, consumer: str | None = None, idle: float | None = None, claim_after: float = 60
    ) -> Generator[Prediction, None, None]:
        """See `AsyncClient.predictions`."""
        source = self._calls.predictions(group, consumer=consumer, idle=idle, claim_after=claim_after)
        try:
            while True:
                yield finish(source.asend(None))
        except StopAsyncIteration:
            return
        finally:
            finish(source.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
