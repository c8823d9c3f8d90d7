"""The worker's threads, each with a connection of its own, and their start and end."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from streamclf.errors import InputError, StreamclfError
from streamclf.models import warm_up
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import log, space
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.link import BlockingLink
from streamclf.store.server import Server
from streamclf.worker.heartbeat import Heartbeat
from streamclf.worker.housekeeping import Housekeeper
from streamclf.worker.pacing import Outages
from streamclf.worker.prefetch import Prefetcher
from streamclf.worker.replica import Replica
from streamclf.worker.request_loop import RequestLoop
from streamclf.worker.retention import DEFAULT_BUDGET

logger = logging.getLogger("streamclf")

_FIRST_CONTACT_SECONDS = 1.5


class Worker:
    """Serves one model. `settings` holds what the user asked for; they shape the model only if it is new."""

    def __init__(
        self,
        url: str,
        model: str = "default",
        *,
        settings: Mapping[str, object] | None = None,
        snapshot_every: float = 300,
        claim_after: float = 10,
        budget: int = DEFAULT_BUDGET,
        stopping: threading.Event | None = None,
    ) -> None:
        self.name = f"{socket.gethostname()}:{secrets.token_hex(3)}"
        self.serving = threading.Event()
        self._server, self._links = Server(url, model), ExitStack()
        self._asked, self._settings = list(settings or {}), Settings().changed(**(settings or {}))
        self._stopping = stopping or threading.Event()
        self._outages = Outages(self._stopping, self.serving)
        self._failure: BaseException | None = None
        self._link, self._log_link = self._connect(), self._connect()
        self._replica = Replica(self._connect(), self._settings, self._links.enter_context(Prefetcher(self._connect())))
        self._request_loop = RequestLoop(self._link, self._replica, self.name, claim_after, self._stopping)
        self._heartbeat = Heartbeat(self._connect(), self._replica, self.name)
        self._housekeeper = Housekeeper(self._connect(), self._replica, self.name, snapshot_every, budget)
        self._housekeeping_pause = min(1, snapshot_every)

    def run(self) -> None:
        """Serve until `stop` is called. An outage is waited out; anything else that goes wrong is raised."""
        with self._links:
            self._check_server()
            threads = [self._start(self._heartbeat.beat, pause=0.1)]
            try:
                warm_up()
                threads.append(self._start(self._housekeeper.run_once, pause=self._housekeeping_pause))
                self._outages.repeat(self._replica.step, until=lambda: self._replica.settled)
                if not self._stopping.is_set():
                    self._check_settings(self._replica.model.settings, warn=True)
                    threads.append(self._start(self._follow))
                    self._outages.repeat(self._open, until=self.serving.is_set)
                    self._outages.repeat(self._request_loop.serve)
            finally:
                self.stop()
                for thread in threads:
                    thread.join()
                with suppress(UnavailableError):
                    self._request_loop.close()
                    if self.serving.is_set() and not self._failure:
                        self._replica.step()  # If Redis was emptied a moment ago, this is the last chance to notice.
                    self._heartbeat.leave()
                    self._housekeeper.leave()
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

    def _open(self) -> None:
        self._request_loop.serve(block=False)
        self._heartbeat.state = "serving"
        self._heartbeat.beat()
        model, learned = self._server.keys.model, self._replica.model.learned
        logger.info("Serving %r at %s, %d learnt.", model, self._server.name, learned)
        self.serving.set()

    def _follow(self) -> None:
        self._replica.step()
        for _ in range(4):  # Even an idle log is checked each second, since losing it wakes nobody.
            if (
                not self._replica.settled
                or self._stopping.is_set()
                or log.wait(self._log_link, self._replica.position, 250)
            ):
                return

    def _check_server(self) -> None:
        deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
        while not self._stopping.is_set():
            try:
                policy, stored = space.memory(self._link).policy, log.settings(self._link)
            except UnavailableError as error:
                if isinstance(error, RefusedError) or (time.monotonic() > deadline and not self._server.reached):
                    raise
                self._stopping.wait(0.25)
                continue
            if policy != "noeviction":
                raise StreamclfError(
                    f"Redis at {self._server.name} has maxmemory-policy {policy}, which would drop streams when it "
                    "fills up. Set it to noeviction: redis-cli CONFIG SET maxmemory-policy noeviction"
                )
            if stored:
                self._check_settings(stored, warn=False)
            return

    def _check_settings(self, stored: Settings, *, warn: bool) -> None:
        for name in self._asked:
            has, asked = getattr(stored, name), getattr(self._settings, name)
            conflict = f"Model {self._link.keys.model!r} has {name}={has}, and this worker asks for {asked}."
            if has != asked and name not in ADJUSTABLE:
                cure = "That needs retraining: leave the option out, or name a new model with --model."
                raise InputError(f"{conflict} {cure}", "bad_setting")
            if has != asked and warn:
                logger.warning("%s Following the model. To change it: streamclf config %s=%s", conflict, name, asked)

    def _connect(self) -> BlockingLink:
        return self._links.enter_context(BlockingLink(self._server))

    def _start(self, work: Callable[[], object], pause: float = 0) -> threading.Thread:
        def once() -> None:
            work()
            self._stopping.wait(pause)

        thread = threading.Thread(target=self._guard, args=(lambda: self._outages.repeat(once),), daemon=True)
        thread.start()
        return thread

    def _guard(self, work: Callable[[], None]) -> None:
        try:
            work()
        except BaseException as error:
            self._failure = self._failure or error
            self.stop()
