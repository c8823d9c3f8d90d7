"""Which server holds a model: the one in the URL, a Sentinel's master, or the Cluster node that owns its slot.

Only this module imports redis-py, which takes longer than all the rest of the client.
"""

from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.connection import parse_url
from redis.retry import Retry

from streamclf.errors import InputError, StreamclfError
from streamclf.store.errors import LostError, RefusedError, UnavailableError
from streamclf.store.keys import Keys

_FORMS = "redis://HOST:PORT/DB, rediss://…, unix://PATH or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
_DEFAULTS = {"socket_timeout": 10, "socket_connect_timeout": 3, "socket_read_size": 1 << 18, "driver_info": None}
_REQUIRED = {"protocol": 2, "decode_responses": False}
_PASSING = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.exceptions.AskError,
    redis.exceptions.ClusterError,
    redis.exceptions.InvalidResponse,
    redis.exceptions.RedisClusterException,
    redis.exceptions.TryAgainError,
)


class Server:
    """A parsed URL. Its `name` and its errors hold no password."""

    FAILURES = (redis.RedisError, redis.exceptions.RedisClusterException)
    ErrorReply, Moved, NoScript = redis.ResponseError, redis.exceptions.MovedError, redis.exceptions.NoScriptError

    def __init__(self, url: str, model: str) -> None:
        self.keys = Keys(model)
        self.reached = False  # Until it is, a failure is more likely a wrong URL than an outage.
        self._service = ""
        self._sentinels: list[tuple[str, int]] = []
        self._sentinel_login: dict[str, str] = {}
        self._nodes: list[tuple[str, int]] = []
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.fragment and parts.scheme != "unix":
                raise ValueError("a password that is not percent-encoded")
            self.name = parts.netloc.rpartition("@")[2] or parts.path
            options = dict(parse_url(self._without_sentinels(url) if "+sentinel" in parts.scheme else url))  # type: ignore[no-untyped-call]
            self.transport: type = options.pop("connection_class", redis.Connection)
            self.async_transport: type = getattr(redis.asyncio, self.transport.__name__)
            self._options: dict[str, Any] = _DEFAULTS | options | _REQUIRED
            self.transport(**self._options)
        except (ValueError, TypeError, redis.RedisError):
            raise InputError(
                f"The Redis URL is not valid. Use {_FORMS}, and percent-encode any password.", "bad_url"
            ) from None

    def _without_sentinels(self, url: str) -> str:
        parts = urlsplit(url)
        service, _, database = parts.path.strip("/").partition("/")
        self._service = unquote(service) or "mymaster"
        hosts = [urlsplit("//" + host) for host in self.name.split(",")]
        self._sentinels = [(host.hostname or "localhost", host.port or 26379) for host in hosts]
        own = [pair for pair in parts.query.split("&") if pair.startswith("sentinel_")]
        self._sentinel_login = {name.removeprefix("sentinel_"): value for name, value in parse_qsl("&".join(own))}
        query = "&".join(pair for pair in parts.query.split("&") if pair not in own)
        login = parts.netloc.removesuffix(self.name)
        return f"{parts.scheme.removesuffix('+sentinel')}://{login}master/{database}?{query}"

    @property
    def needs_search(self) -> bool:
        return bool(self._sentinels or self._nodes)

    def locate(self) -> dict[str, Any]:
        """The arguments of a connection to the model's server. Asks the network if `needs_search`."""
        if not self.needs_search:
            return self._options
        host, port = self._ask_sentinels() if self._sentinels else self._ask_cluster()
        return self._options | {"host": host, "port": port}

    def redirect(self, error: redis.exceptions.MovedError) -> None:
        """A node has said that another owns the slot."""
        node = (error.host or self._options.get("host", "localhost"), error.port)
        self._nodes = list(dict.fromkeys([node, *self._nodes]))

    def join_cluster(self) -> None:
        """The server is a Cluster node: learn the others, to have someone to ask when it fails."""
        self._nodes = self._nodes or [(self._options.get("host", "localhost"), self._options.get("port", 6379))]
        self._ask_cluster()

    def _probe_options(self) -> dict[str, Any]:
        tls = {name: value for name, value in self._options.items() if name.startswith("ssl_")}
        quick = {"socket_timeout": 2, "socket_connect_timeout": 2, "retry": Retry(NoBackoff(), 0), "protocol": 2}
        return tls | quick | {"ssl": self.transport is redis.SSLConnection}

    def _ask_sentinels(self) -> tuple[str, int]:
        options = self._probe_options() | self._sentinel_login
        sentinel = redis.Sentinel(self._sentinels, sentinel_kwargs=options)
        try:
            master: tuple[str, int] = sentinel.discover_master(self._service)
        except redis.sentinel.MasterNotFoundError:  # Its message can quote connection arguments.
            raise redis.ConnectionError(f"no Sentinel names a master for {self._service!r}") from None
        finally:
            for connection in sentinel.sentinels:
                connection.close()
        return master

    def _ask_cluster(self) -> tuple[str, int]:
        login: dict[str, Any] = {name: self._options.get(name) for name in ("username", "password")}
        slot = redis.crc.key_slot(self.keys.prefix.encode())
        for host, port in self._nodes:
            with (
                suppress(redis.ConnectionError, redis.TimeoutError),
                redis.Redis(host, port, **login, **self._probe_options()) as node,
            ):
                ranges = node.execute_command("CLUSTER", "SLOTS")
                ranges.sort(key=lambda served: not served[0] <= slot <= served[1])
                # The owner comes first, then its replicas, then the rest.
                nodes = [(peer[0].decode() or host, peer[1]) for served in ranges for peer in served[2:]]
                if nodes:
                    self._nodes = list(dict.fromkeys(nodes[1:] + nodes[:1] + self._nodes))
                    return nodes[0]
        raise redis.ConnectionError("no node of the cluster answers")

    def explain(self, error: Exception) -> StreamclfError:
        """A redis-py error as one of ours, with the cure."""
        self.reached |= isinstance(error, redis.BusyLoadingError)
        detail = str(error).rstrip(".")
        if isinstance(error, redis.AuthenticationError):
            return RefusedError(f"Redis at {self.name} refused the login. Put the right user and password in the URL.")
        if isinstance(error, redis.exceptions.NoPermissionError) or "ACL" in detail or "can't run this" in detail:
            return RefusedError(f"Redis at {self.name} denied access ({detail}). See docs/operations.md for the ACL.")
        if isinstance(error, redis.OutOfMemoryError) or "'maxmemory'" in detail:
            return UnavailableError(f"Redis at {self.name} is full. Run a worker to trim it, or raise its maxmemory.")
        if detail.startswith(("NOGROUP", "UNBLOCKED")) or "requires the key to exist" in detail:
            return LostError(f"Redis at {self.name} has lost a stream or its consumer group.")
        if isinstance(error, _PASSING) or detail.startswith(("BUSY ", "MISCONF", "NOREPLICAS")):
            return UnavailableError(
                f"Redis at {self.name} is not available ({detail}). Start it, or give another with --redis-url."
            )
        return RefusedError(f"Redis at {self.name} refused a command: {detail}.")
