"""Which server holds a model: the one in the URL, a Sentinel's master, or the Cluster node that owns its slot.

Only this module and `tls` import redis-py, which takes longer than all the rest of the client.
"""

import socket
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.connection import DefaultParser, parse_url
from redis.retry import Retry

from streamclf.errors import InputError, StreamclfError
from streamclf.store.connection import tls
from streamclf.store.errors import LostError, RefusedError, UnavailableError
from streamclf.store.keys import Keys

_FORMS = "redis://HOST:PORT/DB, rediss://…, unix://PATH or redis+sentinel://HOST:PORT,HOST:PORT/SERVICE"
_DEFAULTS = {"socket_timeout": 10, "socket_connect_timeout": 3, "socket_read_size": 1 << 18, "driver_info": None}
_REQUIRED = {"protocol": 2, "decode_responses": False}
_PASSING = (
    OSError,
    redis.ConnectionError,
    redis.TimeoutError,
    redis.ReadOnlyError,
    redis.exceptions.AskError,
    redis.exceptions.ClusterError,
    redis.exceptions.InvalidResponse,
    redis.exceptions.RedisClusterException,
    redis.exceptions.TryAgainError,
)


Node = tuple[str, int] | None  # A host and a port. None is the server of the URL, or the master that Sentinels name.


class _Parser(DefaultParser):  # type: ignore[valid-type,misc]
    """redis-py's refers to itself, so each attempt to connect would leave its large buffer until a collection."""

    def __init__(self, socket_read_size: int) -> None:
        super().__init__(socket_read_size)
        self.set_pubsub_push_handler(None)


class Server:
    """A parsed URL, and what is known of its nodes. Its `name` and its errors hold no password.

    `keys` are those of the model that links use unless they are given others.
    """

    FAILURES = (redis.RedisError, redis.exceptions.RedisClusterException)
    ErrorReply, Moved, NoScript = redis.ResponseError, redis.exceptions.MovedError, redis.exceptions.NoScriptError

    def __init__(self, url: str, model: str = "default") -> None:
        self.keys = Keys(model)
        self.reached = False  # Until it is, a failure is more likely a wrong URL than an outage.
        self.surveyed = False  # Whether it has been asked if it is a Cluster.
        self.demotions = 0  # Each ends all connections, since a replica would go on answering reads, and be behind.
        self._service = ""
        self._sentinels: list[tuple[str, int]] = []
        self._sentinel_login: dict[str, str] = {}
        self._members: list[tuple[str, int]] = []  # Of a Cluster, in the order in which to ask them.
        self._ranges: list[tuple[int, tuple[str, int]]] = []  # The first slot of each range, and its master.
        self._doubted: set[Node] = set()
        try:
            parts = urlsplit(url)
            if "@" in parts.path + parts.fragment and parts.scheme != "unix":
                raise ValueError("a password that is not percent-encoded")
            self.name = parts.netloc.rpartition("@")[2] or parts.path
            options = dict(parse_url(self._without_sentinels(url) if "+sentinel" in parts.scheme else url))  # type: ignore[no-untyped-call]
            self.transport: type = options.pop("connection_class", redis.Connection)
            self.async_transport: type = getattr(redis.asyncio, self.transport.__name__)
            if self.transport is redis.SSLConnection:
                self.transport, self.async_transport = tls.Connection, tls.AsyncConnection
                options["url_host"] = self._sentinels[0][0] if self._sentinels else options.get("host", "localhost")
            self._options: dict[str, Any] = _DEFAULTS | options | _REQUIRED
            self.connection(self._options)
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

    def node(self, keys: Keys) -> Node:
        ranges = self._ranges
        return ranges[bisect(ranges, keys.slot, key=lambda served: served[0]) - 1][1] if ranges else None

    def nodes(self) -> list[Node]:
        """Every master."""
        return list(dict.fromkeys(master for _, master in self._ranges)) or [None]

    def needs_search(self, node: Node) -> bool:
        """Whether `locate` or `refresh` would ask the network before a connection to this node is made."""
        return bool(self._sentinels) or node in self._doubted

    def locate(self, node: Node) -> dict[str, Any]:
        """The arguments of a connection."""
        address = self._ask_sentinels() if self._sentinels else node
        return self._options | {"host": address[0], "port": address[1]} if address else self._options

    def connection(self, options: dict[str, Any]) -> Any:
        return self.transport(**options, parser_class=_Parser)

    @contextmanager
    def socket(self, node: Node) -> Iterator[socket.socket]:
        """A connection that has logged in, for a caller that speaks the protocol itself.

        redis-py hands on notices of changed keys only to its own cache, and has no public way to the socket.
        """
        connection = self.connection(self.locate(node))
        try:
            connection.connect()
            yield connection._get_socket()
        finally:
            connection.disconnect()

    def doubt(self, node: Node, error: Exception) -> None:
        """A node has failed, or has said that another owns a slot. The Cluster is asked before it is used again."""
        moved = error if isinstance(error, self.Moved) else None
        self.demotions += isinstance(error, redis.ReadOnlyError)
        if node is None:
            self.surveyed &= not moved  # It is a Cluster after all, and was too busy to say so.
        else:
            first = [(moved.host.strip("?") or node[0], moved.port)] if moved else []
            self._members = list(dict.fromkeys([*first, *(other for other in self._members if other != node), node]))
            self._doubted.add(node)

    def learn_slots(self, ranges: list[Any], asked: Node) -> None:
        """Take in a reply to CLUSTER SLOTS. A node with no host of its own is on the host that was asked."""
        asked = asked or (self._options.get("host", "localhost"), self._options.get("port", 6379))
        served = {
            first: [((host or b"").decode().strip("?") or asked[0], port) for host, port, *_ in nodes]
            for first, _, *nodes in ranges
        }
        self._members = list(dict.fromkeys([*self._members, asked, *(n for nodes in served.values() for n in nodes)]))
        self._ranges = sorted((first, nodes[0]) for first, nodes in served.items()) or self._ranges or [(0, asked)]

    def refresh(self) -> None:
        """Ask a Cluster which node has which slots."""
        self._doubted.clear()
        for node in self._members:
            connection = self.connection(self.locate(node) | {"socket_timeout": 2, "socket_connect_timeout": 2})
            with suppress(redis.ConnectionError, redis.TimeoutError):
                try:
                    connection.send_command("CLUSTER", "SLOTS")
                    ranges = connection.read_response()
                finally:
                    connection.disconnect()
                self._members = list(dict.fromkeys([node, *self._members]))
                return self.learn_slots(ranges, node)
        raise redis.ConnectionError("no node of the cluster answers")

    @cached_property
    def _sentinel(self) -> redis.Sentinel:
        secure = {name: value for name, value in self._options.items() if name.startswith("ssl_")}
        quick = {"socket_timeout": 2, "socket_connect_timeout": 2, "retry": Retry(NoBackoff(), 0), "protocol": 2}
        options = secure | quick | {"ssl": self.transport is tls.Connection} | self._sentinel_login
        return redis.Sentinel(self._sentinels, sentinel_kwargs=options)

    def _ask_sentinels(self) -> tuple[str, int]:
        try:
            master: tuple[str, int] = self._sentinel.discover_master(self._service)
        except redis.sentinel.MasterNotFoundError:  # Its message can quote connection arguments.
            raise redis.ConnectionError(f"no Sentinel names a master for {self._service!r}") from None
        finally:
            for each in list(self._sentinel.sentinels):
                each.connection_pool.disconnect(inuse_connections=False)
        return master

    def explain(self, error: Exception) -> StreamclfError:
        """A redis-py error as one of ours, with the cure."""
        error.__traceback__ = None  # redis-py raises some from a variable, in a cycle that holds all its callers.
        self.reached |= isinstance(error, redis.BusyLoadingError)
        detail = str(error).rstrip(".")
        if isinstance(error, redis.AuthenticationError):
            return RefusedError(f"Redis at {self.name} refused the login. Put the right user and password in the URL.")
        if isinstance(error, redis.exceptions.NoPermissionError) or "ACL" in detail or "can't run this" in detail:
            return RefusedError(f"Redis at {self.name} denied access ({detail}). See docs/operations.md for the ACL.")
        if isinstance(error, redis.OutOfMemoryError) or "'maxmemory'" in detail:
            cure = "Raise its maxmemory, or wait for a worker to trim it; `streamclf status` shows if that cannot help."
            return UnavailableError(f"Redis at {self.name} is full. {cure}")
        if detail.startswith("NOROOM"):
            cause = detail.removeprefix("NOROOM").strip() or "A worker has yet to trim it"
            return UnavailableError(f"Redis at {self.name} has no room for more labels. {cause}.")
        if detail.startswith(("NOGROUP", "UNBLOCKED")) or "requires the key to exist" in detail:
            return LostError(f"Redis at {self.name} has lost a stream or its consumer group.")
        if isinstance(error, _PASSING) or detail.startswith(("BUSY ", "MISCONF", "NOREPLICAS")):
            return UnavailableError(
                f"Redis at {self.name} is not available ({detail}). Start it, or give another with --redis-url."
            )
        return RefusedError(f"Redis at {self.name} refused a command: {detail}.")
