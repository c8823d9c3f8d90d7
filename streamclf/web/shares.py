"""Each caller's share of the server. A caller's requests wait for each other, and never for another caller's."""

import asyncio
from contextlib import AsyncExitStack
from weakref import WeakValueDictionary

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from streamclf.common import turns

AT_ONCE = 2  # Large bodies, and as many uploads.


class Share:
    def __init__(self) -> None:
        self.queue = asyncio.Lock()  # For the event loop.
        self.large_bodies = asyncio.Semaphore(AT_ONCE)  # Parsed, one takes up to twenty times its size.
        self.uploads = asyncio.Semaphore(AT_ONCE)
        self.configuring = asyncio.Lock()  # That takes a thread too, and must not wait for an upload.


class Shares:
    """It follows the guard, which finds the caller."""

    def __init__(self, app: ASGIApp) -> None:
        self._app, self._shares = app, WeakValueDictionary[str, Share]()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if "caller" not in scope:
            return await self._app(scope, receive, send)
        scope["share"] = share = self._shares.setdefault(scope["caller"].id, Share())
        async with AsyncExitStack() as scope["held"]:
            with turns.queueing(share.queue):
                await turns.requeue()
                return await self._app(scope, receive, send)


async def admit_large_body(request: Request) -> None:
    """Wait for one of the caller's places, and keep it until the request ends."""
    if share := request.scope.get("share"):
        await request.scope["held"].enter_async_context(share.large_bodies)
