"""Who is asking. Programs send the token or a key in a header; a browser trades either, once, for a cookie."""

import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamclf.errors import InputError, StreamclfError
from streamclf.store import api_keys
from streamclf.web.access import Caller
from streamclf.web.backend import Backend
from streamclf.web.bodies import HttpError, problem, read_items
from streamclf.web.sessions import Cookies, Session, same

STATIC = Path(__file__).with_name("static")

_PAGES = ("/", "/docs")
_OPEN = re.compile(r"/healthz|/static/(sign-in\.(js|css)|page\.css|icon\.svg)")
# What holds nothing from Redis, and so can show an outage to a session that cannot be checked.
_SHELL = re.compile(r"/|/docs|/openapi\.json|/v1/me|/(static|swagger)/.*")
_MODEL = re.compile(r"/v1/models/([^/]+)")
_HEADERS = {
    # Scripts come from this server's files alone, so that markup in a user's text could never run.
    "content-security-policy": "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cache-control": "no-store",
}


def check_token(token: str) -> None:
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError("A token must fit in an HTTP header: use printable ASCII with no spaces.")


class Guard:
    """Lets a request through only with a known caller, and only to that caller's models.

    A key is looked up in Redis for every request, also behind a cookie, so revoking it takes effect at once. So is
    a session.
    """

    def __init__(self, app: ASGIApp, token: str, backend: Backend) -> None:
        self._app, self._token, self._backend = app, token, backend
        self._cookies = Cookies(token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, cookies = Request(scope, receive), list[str]()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                for cookie in cookies:
                    secure = "; Secure" if _came_by_tls(request) else ""
                    headers.append("set-cookie", f"{self._cookies.name}={cookie}; HttpOnly; SameSite=Lax{secure}")
            await send(message)

        try:
            handler = await self._route(request, cookies)
        except HttpError as error:
            handler = problem(*error.args)
        except StreamclfError:  # The cause names Redis, and this caller is not known yet.
            handler = problem(503, "unavailable", "The key cannot be checked now, because Redis does not answer.")
        return await handler(scope, receive, send_with_headers)

    async def _route(self, request: Request, cookies: list[str]) -> ASGIApp:
        path = request.scope["path"]
        if _OPEN.fullmatch(path):
            return self._app
        if path == "/session" and request.method == "DELETE":
            cookies.append("; Max-Age=0")
            if session := self._session(request):
                await self._backend.read_keys(lambda link: api_keys.sign_out(link, session.key, session.name))
            return Response(status_code=204)
        signing_in = path == "/session" and request.method == "POST"
        if signing_in or (path in _PAGES and "token" in request.query_params):
            who = await self._holder(await _offered(request) if signing_in else request.query_params["token"])
            if who:
                cookies.append(await self._sign_in(who))
        else:
            who = await self._identify(request)
        if who is None:
            return _refusal(path)
        if (raw := _MODEL.match(request.scope["raw_path"].decode("latin-1"))) and "/" in (name := unquote(raw[1])):
            raise HttpError(422, "bad_model", f"{name[:80]!r} cannot name a model, because it has a slash.")
        if named := _MODEL.match(path):
            who.require_model(named[1])
        request.scope["caller"] = who
        return Response(status_code=204) if signing_in else self._app

    async def _sign_in(self, who: Caller) -> str:
        """Returns the cookie. One that Redis could not record opens only the page that shows the outage."""
        session = Session.new(who.id)
        with suppress(StreamclfError):
            await self._backend.read_keys(lambda link: api_keys.sign_in(link, *session))
        return self._cookies.write(session)

    async def _identify(self, request: Request) -> Caller | None:
        if (secret := _bearer(request)) is not None:
            return await self._holder(secret)
        # Another site can make a browser send the cookie, but not a header of its own choosing.
        ours = request.method in ("GET", "HEAD") or request.headers.get("x-requested-with") == "streamclf"
        if not ours or not (session := self._session(request)):
            return None
        try:
            if not await self._backend.read_keys(lambda link: api_keys.is_signed_in(link, session.key, session.name)):
                return None
        except StreamclfError as error:
            if session.key:
                raise
            if not _SHELL.fullmatch(request.scope["path"]):
                raise HttpError(503, "unavailable", str(error)) from None
        return await self._key_holder(session.key) if session.key else Caller()

    def _session(self, request: Request) -> Session | None:
        return self._cookies.read(request.cookies.get(self._cookies.name, ""))

    async def _holder(self, secret: str) -> Caller | None:
        if same(secret := secret.strip(), self._token):
            return Caller()
        id = api_keys.id_in(secret)
        return await self._key_holder(id, secret) if id else None

    async def _key_holder(self, id: str, secret: str | None = None) -> Caller | None:
        key = await self._backend.read_keys(lambda link: api_keys.find(link, id, secret))
        return Caller(key) if key else None


def _came_by_tls(request: Request) -> bool:
    """Any proxy is believed, and so is the browser: a false claim only keeps the claimant's own cookie off HTTP."""
    claims = [request.headers.get(name, "").lower() for name in ("x-forwarded-proto", "origin")]
    forwarded = request.headers.get("forwarded", "").lower().replace('"', "")
    return "proto=https" in forwarded or any(claim.startswith("https") for claim in [request.scope["scheme"], *claims])


def _bearer(request: Request) -> str | None:
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    return secret if scheme.lower() == "bearer" else None


async def _offered(request: Request) -> str:
    if (secret := _bearer(request)) is not None:
        return secret
    body = await read_items(request, limit=4096)
    return str(body.get("token", "")) if isinstance(body, dict) else ""


def _refusal(path: str) -> Response:
    response: Response
    if path in _PAGES:
        response = FileResponse(STATIC / "sign-in.html", 401)
    else:
        reason = "Send the server's token, or a key that is not revoked, in the header 'Authorization: Bearer TOKEN'."
        response = problem(401, "unauthorized", reason)
    response.headers["www-authenticate"] = "Bearer"
    return response
