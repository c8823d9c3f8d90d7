"""Learning which models' keys have changed on one node, at a cost that does not grow with the idle ones.

Redis pushes the names of changed keys to a client that asks with CLIENT TRACKING. That needs no CONFIG, and covers keys
that did not exist before. Where it is not offered, the streams are polled in turn.
"""

import logging
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

import hiredis

from streamclf.store import catalog
from streamclf.store.connection.link import BlockingLink, Command
from streamclf.store.errors import RefusedError
from streamclf.store.keys import Keys, Pattern, split

logger = logging.getLogger("streamclf")

Changes = set[tuple[str, str]]  # Models, and their keys' short names.

_QUIET_SECONDS = 0.25
_SILENT_SECONDS = 10
_POLL_SECONDS, _POLL_MODELS, _SCAN_SECONDS = 0.02, 40, 1.5
_INBOUND = ("train", "predict", "feedback")
_WATCHED = (*_INBOUND, "jobs", "snapshots")


def watch(link: BlockingLink, pattern: Pattern) -> Iterator[Changes | None]:
    """What has changed, several times a second even if that is nothing. None means that anything may have."""
    yield from _pushed(link, pattern)
    logger.info("Redis at %s does not offer CLIENT TRACKING, so its streams are polled.", link.server.name)
    yield from _polled(link, pattern)


def _pushed(link: BlockingLink, pattern: Pattern) -> Iterator[Changes | None]:
    """Returns only if the server will not push."""
    server, reader, demotions = link.server, hiredis.Reader(), link.server.demotions
    prefixes = [pattern.prefix + name for name in _WATCHED] if pattern.exact else [pattern.prefix]
    commands: list[Command] = [
        ("HELLO", 3),
        ("CLIENT", "TRACKING", "ON", "BCAST", *(part for prefix in prefixes for part in ("PREFIX", prefix))),
        # Redis limits what it buffers for a subscriber, which matters if this process is paused. It may be denied.
        ("SUBSCRIBE", "__redis__:invalidate"),
    ]
    try:
        with server.socket(link.node) as socket:
            socket.settimeout(_QUIET_SECONDS)
            socket.sendall(b"".join(map(hiredis.pack_command, commands)))
            awaited, heard = 2, time.monotonic()
            while True:
                if server.demotions != demotions:
                    raise ConnectionError("it has become a replica")
                try:
                    if not (data := socket.recv(1 << 20)):
                        raise ConnectionError("it closed the connection")
                except TimeoutError:
                    if time.monotonic() - heard > _SILENT_SECONDS:
                        raise
                    if time.monotonic() - heard > _SILENT_SECONDS / 2:
                        socket.sendall(hiredis.pack_command(("PING",)))
                    yield set()
                    continue
                reader.feed(data)
                heard, keys = time.monotonic(), set[bytes]()
                while (message := reader.gets()) is not False:
                    if awaited:
                        if isinstance(message, hiredis.ReplyError):
                            return _check_refusal(message)
                        if not (awaited := awaited - 1):
                            yield None
                    elif isinstance(message, list) and message[0] == b"invalidate":
                        if message[1] is None:  # A database was emptied.
                            yield None
                        keys.update(message[1] or ())
                yield {change for change in map(split, keys) if change[1] in _WATCHED}
    except (OSError, *server.FAILURES) as error:
        server.doubt(link.node, error)
        raise server.explain(error) from None


def _check_refusal(error: Exception) -> None:
    if str(error).startswith(("LOADING", "BUSY")):
        raise ConnectionError(str(error))


def _polled(link: BlockingLink, pattern: Pattern) -> Iterator[Changes | None]:
    last: dict[str, dict[str, bytes]] = {}  # By model and stream, the newest entry that was reported.
    turns, next_scan = deque[str](), 0.0
    yield None
    while True:
        if time.monotonic() > next_scan:
            models = {pattern.text} if pattern.exact else catalog.discover(link, pattern)
            last = {model: last.get(model) or dict.fromkeys(_INBOUND, b"0-0") for model in models}
            turns = deque([*(models - set(turns)), *(model for model in turns if model in models)])
            next_scan = time.monotonic() + _SCAN_SECONDS
        polled = list(map(Keys, islice(turns, _POLL_MODELS)))
        turns.rotate(-len(polled))
        yield {change for keys in polled for change in _poll(link.to(keys), last[keys.model])}
        time.sleep(_POLL_SECONDS)


def _poll(link: BlockingLink, last: dict[str, bytes]) -> Changes:
    try:
        reply = link.call("XREAD", "COUNT", 1, "STREAMS", *(link.keys[stream] for stream in last), *last.values())
    except RefusedError:  # The model's own turns report that.
        return set()
    changes = {split(key) for key, _ in reply or ()}
    for _, stream in changes:
        for entry, _ in link.call("XREVRANGE", link.keys[stream], "+", "-", "COUNT", 1):
            last[stream] = entry
    return changes
