"""TLS connections to the nodes that a Cluster or a Sentinel names.

Managed services announce their nodes by IP address, under a certificate for the service's host name. So a node's
certificate may be for its own address or for the host in the URL. redis-py has no option for the name to expect, so
these override the methods with which it connects.
"""

import ssl
from collections.abc import Mapping
from typing import Any

import redis
import redis.asyncio


class Connection(redis.SSLConnection):
    def __init__(self, *, url_host: str, **options: Any) -> None:
        super().__init__(**options)
        self._url_host = url_host

    def _connect(self) -> Any:
        try:
            return super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLCertVerificationError:
            if self.host == self._url_host:
                raise
        with redis.Connection._connect(self) as plain:  # type: ignore[no-untyped-call]
            address, self.host = self.host, self._url_host
            try:
                return self._wrap_socket_with_ssl(plain)  # type: ignore[no-untyped-call]
            finally:
                self.host = address


class AsyncConnection(redis.asyncio.SSLConnection):
    def __init__(self, *, url_host: str, **options: Any) -> None:
        super().__init__(**options)
        self._url_host, self._certified = url_host, self.host

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._certified}

    async def _connect(self) -> None:
        try:
            await super()._connect()  # type: ignore[no-untyped-call]
        except ssl.SSLCertVerificationError:
            if self._certified == self._url_host:
                raise
            self._certified = self._url_host
            await super()._connect()  # type: ignore[no-untyped-call]
