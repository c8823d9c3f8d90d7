"""Who may ask. Programs send the token in a header; a browser trades it, once, for a cookie."""

import hmac
import re
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from streamclf.errors import InputError
from streamclf.web.bodies import problem

STATIC = Path(__file__).with_name("static")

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
    """Lets nothing but the health check through without the token."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        derived = hmac.new(token.encode(), b"cookie", "sha256").hexdigest()
        # Cookies ignore ports, so two servers on one host need two names.
        self._cookie, self._pass = f"streamclf-{derived[:8]}", derived[8:]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        signing_in = scope["path"] == "/" and _same(request.query_params.get("token", ""), self._token)

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if signing_in:
                    secure = "; Secure" if scope["scheme"] == "https" else ""
                    headers.append("set-cookie", f"{self._cookie}={self._pass}; HttpOnly; SameSite=Lax{secure}")
            await send(message)

        allowed = signing_in or scope["path"] == "/healthz" or self._knows(request)
        await (self._app if allowed else _refusal(request))(scope, receive, send_with_headers)
        return None

    def _knows(self, request: Request) -> bool:
        if "authorization" in request.headers:
            scheme, _, token = request.headers["authorization"].partition(" ")
            if scheme.lower() == "bearer":
                return _same(token.strip(), self._token)
        # Another site can make a browser send the cookie, but not a header of its own choosing.
        ours = request.method in ("GET", "HEAD") or request.headers.get("x-requested-with") == "streamclf"
        return ours and _same(request.cookies.get(self._cookie, ""), self._pass)


def _same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())


def _refusal(request: Request) -> Response:
    response: Response
    if request.scope["path"] in ("/", "/docs"):
        response = FileResponse(STATIC / "sign-in.html", 401)
    else:
        response = problem(401, "unauthorized", "Send the server's token in the header 'Authorization: Bearer TOKEN'.")
    response.headers["www-authenticate"] = "Bearer"
    return response
