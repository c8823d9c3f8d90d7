"""A worker: its start and end, and the threads that watch Redis for the scheduler."""

import logging
import secrets
import shlex
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import get_args

from streamclf.common.suggestions import aimed_at
from streamclf.errors import InputError
from streamclf.messages.settings import spelt
from streamclf.models import warm_up
from streamclf.settings import ADJUSTABLE, Method, Settings
from streamclf.store import catalog, changes, space
from streamclf.store.connection.link import ThreadedLink, finish
from streamclf.store.connection.server import Node, Server
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.keys import Pattern
from streamclf.store.training import log
from streamclf.worker.learning.replica import DeletedError
from streamclf.worker.options import DEFAULT_BUDGET, DEFAULT_KEEP_REQUESTS, DEFAULT_MEMORY, Options
from streamclf.worker.pacing import Outages
from streamclf.worker.scheduling.heartbeat import Heartbeat
from streamclf.worker.scheduling.scheduler import Scheduler

logger = logging.getLogger("streamclf")

_FIRST_CONTACT_SECONDS = 1.5
_TICK_SECONDS = 0.02
_LONGEST_PAUSE = 0.01

_warm_up_once = cache(warm_up)


class Worker:
    """Serves the model of a name, or every model that matches a pattern such as `shop-*`.

    Args:
        url: Where Redis is.
        model: The name or the pattern.
        settings: These shape the models that do not exist yet.
        snapshot_every: Seconds between snapshots of a model that is learning.
        claim_after: Seconds after which a silent worker's requests and models go to another.
        budget: Bytes of Redis for each model.
        memory: Bytes of this process for models. Past that, idle ones sleep.
        keep_requests: Seconds after which requests, answers and rejections leave Redis.
        stopping: An event that ends `run`, as `stop` does.

    >>> from streamclf import Client
    >>> from streamclf.demo.server import throwaway_redis
    >>> with throwaway_redis() as redis, Worker(redis.url, "shop-*").running(), Client(redis.url, "shop-1") as client:
    ...     _ = client.learn_many(["my card was declined", "my parcel is late"], ["billing", "shipping"])
    ...     client.predict("late parcel").label
    'shipping'
    """

    def __init__(
        self,
        url: str,
        model: str = "default",
        *,
        settings: Mapping[str, object] | None = None,
        snapshot_every: float = 300,
        claim_after: float = 10,
        budget: int = DEFAULT_BUDGET,
        memory: int = DEFAULT_MEMORY,
        keep_requests: float = DEFAULT_KEEP_REQUESTS,
        stopping: threading.Event | None = None,
    ) -> None:
        self.name = f"{socket.gethostname()}:{secrets.token_hex(3)}"
        self.serving = threading.Event()
        self._pattern = Pattern(model)
        self._link = ThreadedLink(Server(url, model) if self._pattern.exact else Server(url))
        self._asked, self._settings = list(settings or {}), Settings().changed(**(settings or {}))
        self._stopping = stopping or threading.Event()
        self._outages = Outages(self._stopping, self.serving)
        self._failure: BaseException | None = None
        self._threads: list[threading.Thread] = []
        self._watchers: dict[Node, threading.Thread] = {}
        self._nodes: list[Node] = []
        options = Options(self.name, self._settings, snapshot_every, claim_after, budget, memory, keep_requests)
        self._heartbeat = Heartbeat(self._link, self._pattern, options)
        self._scheduler = Scheduler(
            self._link,
            self._pattern,
            options,
            outages=self._outages,
            stopping=self._stopping,
            member=self._heartbeat.member,
            fail=self._fail,
        )

    def run(self) -> None:
        """Serve until `stop` is called. An outage is waited out; anything else that goes wrong is raised."""
        with self._link:
            self._check_server()
            self._threads.append(self._start(self._beat, pause=self._heartbeat.interval))
            try:
                self._compile()
                self._outages.repeat(self._open, until=self.serving.is_set)
                self._threads.append(self._start(self._watch_nodes, pause=1))
                while not self._stopping.is_set():
                    self._scheduler.tick()
                    self._stopping.wait(_TICK_SECONDS)
            except BaseException as error:
                self._fail(error)
            self._close()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Ask `run` to finish what it holds and return."""
        self._stopping.set()

    @contextmanager
    def running(self) -> Iterator["Worker"]:
        """Serve in a thread while the block runs."""
        thread = threading.Thread(target=self._guard, args=(self.run,), daemon=True)
        thread.start()
        try:
            while thread.is_alive() and not self.serving.wait(0.02):
                pass
            if self.serving.is_set():
                yield self
        finally:
            self.stop()
            thread.join()
        if self._failure:
            raise self._failure

    def _compile(self) -> None:
        """Ready the kernels of every method that a model may have or be given, so that no request waits for any."""
        is_fixed = self._pattern.exact and "method" in self._asked
        for method in [self._settings.method] if is_fixed else get_args(Method):
            _warm_up_once(method)
        self._heartbeat.compiling = False

    def _open(self) -> None:
        served = repr(self._pattern.text)
        if self._pattern.exact:
            with suppress(DeletedError):
                if model := self._scheduler.model(self._pattern.text).open():
                    self._check_settings(model.settings, warn=True)
                    served += f" ({model.learned} learnt)"
        else:
            catalog.probe(self._link)  # Fails now if scripts are denied.
        self._heartbeat.state = "serving"
        self._beat()
        logger.info("Serving %s at %s.", served, self._link.server.name)
        self.serving.set()

    def _close(self) -> None:
        for thread in self._threads:
            thread.join()
        with suppress(UnavailableError):
            self._heartbeat.leave()  # First, so that others take over while this one saves.
        self._scheduler.close(sound=self.serving.is_set() and not self._failure)
        for thread in self._watchers.values():
            thread.join()

    def _beat(self) -> None:
        self._scheduler.divide(self._heartbeat.beat(len(self._scheduler), self._scheduler.busy()))
        self._scheduler.renew(self._heartbeat.interval)

    def _watch_nodes(self) -> None:
        """Keep a thread watching each node that may hold a model. A Cluster's nodes change."""
        masters = finish(self._link.to_each_node())
        self._nodes = [self._link.node] if self._pattern.exact else [each.node for each in masters]
        for node in self._nodes:
            if node not in self._watchers or not self._watchers[node].is_alive():
                self._watchers[node] = self._start(partial(self._watch, node), until=partial(self._has_gone, node))

    def _has_gone(self, node: Node) -> bool:
        return node not in self._nodes

    def _watch(self, node: Node) -> None:
        link, pause = self._link.to_node(node), 0.0
        for changed in changes.watch(link, self._pattern):
            self._outages.worked(threading.get_ident())
            if self._stopping.is_set() or self._has_gone(node):
                return
            if changed is not None:
                # Under load, this thread would take the GIL for every message to say what is already known.
                pause = 0 if self._scheduler.notify(changed) else min(_LONGEST_PAUSE, pause + 0.0002 * bool(changed))
                time.sleep(pause)
                continue
            self._scheduler.check()
            if not self._pattern.exact:
                self._scheduler.check(catalog.discover(link, self._pattern))

    def _check_server(self) -> None:
        deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
        while not self._stopping.is_set():
            try:
                for link in [self._link] if self._pattern.exact else finish(self._link.to_each_node()):
                    space.check_server(link)
                if self._pattern.exact and (stored := log.settings(self._link)):
                    self._check_settings(stored, warn=False)
                return
            except UnavailableError as error:
                if isinstance(error, RefusedError) or (time.monotonic() > deadline and not self._link.server.reached):
                    raise
                self._stopping.wait(0.25)

    def _check_settings(self, stored: Settings, *, warn: bool) -> None:
        for name in self._asked:
            has, asked = getattr(stored, name), getattr(self._settings, name)
            conflict = f"Model {self._link.keys.model!r} has {name}={has}, and this worker asks for {asked}."
            if has != asked and name not in ADJUSTABLE:
                cure = "That needs retraining: leave the option out, or name a new model with --model."
                raise InputError(f"{conflict} {cure}", "bad_setting")
            if has != asked and warn:
                cure = f"To change it: streamclf config {shlex.quote(f'{name}={spelt(asked)}')}"
                logger.warning("%s Following the model. %s", conflict, aimed_at(cure, self._link.keys.model))

    def _start(
        self, work: Callable[[], object], pause: float = 0, until: Callable[[], bool] = lambda: False
    ) -> threading.Thread:
        def once() -> None:
            work()
            self._outages.worked(threading.get_ident())
            self._stopping.wait(pause)

        thread = threading.Thread(target=self._guard, args=(partial(self._outages.repeat, once, until),), daemon=True)
        thread.start()
        return thread

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._failure = self._failure or error
        self.stop()
