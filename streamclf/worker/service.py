"""The worker's threads, each with a connection of its own, and their start and end."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from streamclf.errors import InputError, StreamclfError
from streamclf.messages import decode_in_chunks
from streamclf.models import warm_up
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import commit, log, space
from streamclf.store.errors import RefusedError, UnavailableError
from streamclf.store.link import BlockingLink
from streamclf.store.requests import Requests
from streamclf.store.server import Server
from streamclf.worker import feedback
from streamclf.worker.answers import answer
from streamclf.worker.heart import Heart
from streamclf.worker.keeper import Keeper
from streamclf.worker.pace import Outages, Pace
from streamclf.worker.replica import Replica
from streamclf.worker.retention import DEFAULT_BUDGET
from streamclf.worker.review import Reviewer

logger = logging.getLogger("streamclf")

_CHUNK_ITEMS = 2000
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
        self._link, self._doorbell = self._connect(), self._connect()
        self._replica = Replica(self._connect(), self._settings)
        self._requests = Requests(self._link, self.name, claim_after)
        self._heart = Heart(self._connect(), self._replica, self.name)
        self._keeper = Keeper(self._connect(), self._replica, self.name, snapshot_every, budget)
        self._keeper_pause = min(1, snapshot_every)
        self._pace, self._reviewer = Pace(), Reviewer()

    def run(self) -> None:
        """Serve until `stop` is called. An outage is waited out; anything else that goes wrong is raised."""
        with self._links:
            self._check_server()
            threads = [self._start(self._heart.beat, pause=0.1)]
            try:
                warm_up()
                threads.append(self._start(self._keeper.tend, pause=self._keeper_pause))
                self._outages.repeat(self._replica.step, until=lambda: self._replica.settled)
                if not self._stopping.is_set():
                    self._check_settings(self._replica.model.settings, warn=True)
                    threads.append(self._start(self._follow))
                    self._outages.repeat(self._serve)
            finally:
                self.stop()
                for thread in threads:
                    thread.join()
                with suppress(UnavailableError):
                    self._heart.leave()
                    self._keeper.leave()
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

    def _serve(self) -> None:
        taken, behind = self._requests.take(self._pace.count, self._replica.position, block=self.serving.is_set())
        started, unsure = time.perf_counter(), self._requests.unsure
        self._requests.unsure = True  # Unless all goes well.
        if not self.serving.is_set():
            self._heart.state = "serving"
            self._heart.beat()
            logger.info(
                "Serving %r at %s, %d learnt.", self._link.keys.model, self._server.name, self._replica.model.learned
            )
            self.serving.set()
        for chunk in decode_in_chunks("feedback", taken.get("feedback", []), feedback.CHUNK_ITEMS):
            outbox = feedback.resolve(self._link, chunk)
            unsure |= not commit.acknowledge(self._link, "feedback", [envelope.entry for envelope in chunk], outbox)
            behind = True
        for chunk in decode_in_chunks("predict", taken.get("predict", []), _CHUNK_ITEMS):
            with self._replica.lock:
                if behind or not self._replica.settled:
                    self._replica.catch_up(self._stopping)  # After taking, so an answer reflects every earlier label.
                    behind, started = False, time.perf_counter()
                outbox = answer(self._replica.model, chunk, self._reviewer)
            unsure |= not commit.acknowledge(self._link, "predict", [envelope.entry for envelope in chunk], outbox)
        self._requests.unsure = unsure
        self._pace.note(sum(map(len, taken.values())), time.perf_counter() - started)

    def _follow(self) -> None:
        self._replica.step()
        if self._replica.settled:
            log.wait(self._doorbell, self._replica.position, 250)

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
