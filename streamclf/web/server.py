"""Running the app: the socket, the token and the link."""

import contextlib
import secrets
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from urllib.parse import urlencode

import uvicorn

from streamclf.errors import InputError
from streamclf.web.app import create_app

_EVERY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # And how to reach it from the same machine.


def serve(
    redis_url: str,
    model: str = "default",
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | None = None,
    on_ready: Callable[[str], object] = print,
) -> None:
    """Serve until Ctrl-C or SIGTERM. `on_ready` gets the dashboard's link, which holds the token if one was made."""
    secret = token or secrets.token_urlsafe(24)
    app = create_app(redis_url, model, secret)
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,  # A link's query holds the token.
        server_header=False,
        timeout_keep_alive=75,  # Longer than proxies keep a connection, or they would reuse a closed one.
        timeout_graceful_shutdown=5,
    )
    with _listen(host, port) as listener, _until_stopped():
        on_ready(_address(listener) + ("" if token else f"?{urlencode({'token': secret})}"))
        uvicorn.Server(config).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise InputError(f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each response waits 40 ms for an ACK.
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = _EVERY_ADDRESS.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


@contextlib.contextmanager
def _until_stopped() -> Iterator[None]:
    """Once it has shut down, uvicorn raises the signal again. Our caller may still have things to clean up."""
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield
