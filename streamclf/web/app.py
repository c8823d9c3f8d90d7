"""The application: the API, the pages and the probes behind one guard, with one shape for every error."""

from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from streamclf.client import NoWorkerError
from streamclf.errors import InputError, StreamclfError, not_text
from streamclf.web import api, keys, metrics, review, schemas, uploads
from streamclf.web.access import caller
from streamclf.web.backend import Backend
from streamclf.web.bodies import HttpError, problem, reply
from streamclf.web.guard import STATIC, Guard, check_token
from streamclf.web.shares import Shares


def create_app(redis_url: str, model: str, token: str) -> FastAPI:
    """An ASGI app for every model in that Redis. The dashboard opens on `model`."""
    check_token(token)
    backend = Backend(redis_url, model)
    app = FastAPI(
        title="streamclf",
        description="Each POST takes one object or a list of them, and answers in the same shape.",
        version=version("streamclf"),
        openapi_url=None,  # FastAPI's own docs load their scripts from a CDN.
        lifespan=lambda _: backend.running(),
    )
    app.state.backend = backend
    app.include_router(api.routes(backend), responses=schemas.problems())
    app.include_router(keys.routes(backend), responses=schemas.problems())
    app.include_router(_probes(backend), tags=["Watch"])
    for dashboard in (_pages(app), review.routes(backend), uploads.routes(backend)):
        app.include_router(dashboard, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]))
    app.add_middleware(Shares)
    app.add_middleware(Guard, token=token, backend=backend)
    for kind in (
        HttpError,
        UnicodeEncodeError,
        StreamclfError,
        RequestValidationError,
        HTTPException,
        ClientDisconnect,
    ):
        app.add_exception_handler(kind, _explain)
    return app


def _pages(app: FastAPI) -> APIRouter:
    router = APIRouter()
    router.add_api_route("/", lambda: FileResponse(STATIC / "index.html"))
    router.add_api_route("/docs", lambda: FileResponse(STATIC / "docs.html"))
    router.add_api_route("/openapi.json", lambda: reply(schemas.describe(app)))
    return router


def _probes(backend: Backend) -> APIRouter:
    router = APIRouter()

    @router.get("/healthz", openapi_extra={"security": []})
    async def health() -> Response:
        """200 while Redis answers, else 503. It needs no token, so it tells nothing more."""
        try:
            async with backend.client(backend.model) as client:
                await client.ping()
        except StreamclfError:
            return reply({"status": "unavailable"}, 503)
        return reply({"status": "ok"})

    @router.get("/metrics", name="metrics", response_class=PlainTextResponse)
    async def scrape(request: Request) -> Response:
        """Prometheus metrics for each of the caller's models."""
        try:
            statuses = await backend.statuses(caller(request))
        except StreamclfError:
            statuses = None
        return Response(metrics.exposition(statuses), media_type="text/plain; version=0.0.4")

    return router


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HttpError():
            return problem(*error.args)
        case InputError():
            return problem(422, error.code, str(error))
        case UnicodeEncodeError():
            return await _explain(request, not_text(error))
        case StreamclfError():
            return problem(503, "no_worker" if isinstance(error, NoWorkerError) else "unavailable", str(error))
        case RequestValidationError():
            first = error.errors()[0]
            return problem(422, "bad_parameter", f"Bad parameter '{first['loc'][-1]}': {first['msg']}.")
        case HTTPException():
            response = problem(error.status_code, "bad_route", f"{error.detail}. The routes are listed at /docs.")
            response.headers.update(error.headers or {})
            return response
    return problem(400, "disconnected", "The connection closed before the body ended.")
