"""One worker's copy of the model: a snapshot, plus the log after it.

Whoever reads or changes `model`, `position` or `epoch` holds `lock`. They change together, and only after everything
that can fail has succeeded, so any step can be tried again after an outage.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial

from streamclf.common.suggestions import aimed_at
from streamclf.common.turns import give_way
from streamclf.errors import ModelFileError, StreamclfError
from streamclf.messages import Entry
from streamclf.messages.summaries import is_summary
from streamclf.models import Model, create, warm_up
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store import catalog
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import UnavailableError
from streamclf.store.keys import order
from streamclf.store.serving import commit
from streamclf.store.training import layout, log, snapshots
from streamclf.store.training.log import Extent, Page, Position
from streamclf.store.training.snapshots import Snapshot
from streamclf.worker.learning import apply_log, recovery
from streamclf.worker.learning.prefetch import Prefetcher
from streamclf.worker.learning.recovery import GapError
from streamclf.worker.learning.sharing import SharedEncoding
from streamclf.worker.pacing import PageSize

logger = logging.getLogger("streamclf")

_warm_up_once = cache(warm_up)  # Tags have kernels of their own.


class DeletedError(StreamclfError):
    """The model has been deleted. A replica that raises this is of no more use."""


class Replica:
    model: Model  # These two are set by the first step.
    extent: Extent

    def __init__(
        self, link: BlockingLink, settings: Settings, prefetcher: Prefetcher | None = None, *, serves: bool = False
    ) -> None:
        """`settings` shape the model if Redis has none yet. Only a replica that `serves` upgrades an older layout."""
        self.lock = threading.RLock()
        self.epoch = ""
        self.position = Position()
        self.seconds_learning = 0.0
        self.nbytes = 0
        self._link, self._settings, self._prefetcher, self._page_size = link, settings, prefetcher, PageSize()
        self._goal: str | None = None  # The log's last entry when a recovery began, until it is reached again.
        self._switch: str | None = None  # A switch ahead whose snapshot is already loaded.
        self._unsent: apply_log.Applied | None = None
        self._mark = "0-0"
        self._taught = "0-0"  # The last entry applied that is no summary of requests.
        self._serves = serves
        self._base: Extent | None = None  # The extent when the model was loaded.
        self._settings_sent: Settings | None = None
        self._shared = SharedEncoding(link)

    @property
    def settled(self) -> bool:
        """Whether the model may be served: it is not in the middle of a recovery or a switch."""
        return bool(self.epoch) and self._goal is None

    @property
    def behind(self) -> bool:
        """Whether the log had more entries at the last step."""
        return self.extent.added > self.position.count

    @property
    def saveable(self) -> bool:
        """Whether a snapshot may be taken. Not while outcomes are unsent: no replica would replay them."""
        return bool(self.epoch) and self._switch is None and not self._unsent

    @contextmanager
    def borrow(self) -> Iterator[Model]:
        """The model, fit to be served. It does not change until the block ends."""
        with self.lock:
            if not self.settled:
                self.catch_up()
            yield self.model

    def catch_up(self, stopping: threading.Event | None = None) -> None:
        """Apply everything that is in the log now."""
        with self.lock:
            goal = self.step()
            while not self.settled or order(self.position.entry) < order(goal):
                if stopping and stopping.is_set():
                    raise UnavailableError("The worker is stopping.")
                give_way()
                goal = min(goal, self.step(), key=order)

    def step(self) -> str:
        """Apply a page of the log, or recover if the log does not continue. Returns the id of the entry to reach."""
        with self.lock:
            started = time.perf_counter()
            page, segments = self._read()
            self.extent = page.extent
            if self._must_reload(page.extent):
                self.epoch, self.position, self._base = "", Position(), None
                return page.extent.last
            if page.broken or page.extent.epoch != self.epoch:
                self._goal, self._unsent = page.extent.last, None
                self._recover(page)
                return page.extent.last
            self._mark = page.extent.mark
            self._send_outcomes()  # If an outage interrupted it.
            for segment in segments:
                if not self._apply(segment, page):
                    return page.extent.last
            self._page_size.note(len(page.entries), seconds := time.perf_counter() - started)
            if page.entries:
                self.seconds_learning, self.nbytes = self.seconds_learning + seconds, self.model.nbytes
            if self._goal and (not page.entries or order(self.position.entry) >= order(self._goal)):
                self._goal = self._switch
            return page.extent.last if page.entries else self.position.entry

    def adopt(self, snapshot: Snapshot, model: Model, extent: Extent) -> None:
        """Go on from a snapshot's model. It is served once it has reached the end of `extent`."""
        if self._serves:
            model.open_encoder()  # If that fails, requests should wait for another worker and not be rejected.
            _warm_up_once(model.settings.method)
        self.model, self.position, self.epoch = model, snapshot.position, extent.epoch
        self._goal, self._switch, self._taught = extent.last, snapshot.switch, snapshot.position.entry
        self._base, self._settings_sent, self.nbytes = extent, model.settings, model.nbytes

    def _must_reload(self, extent: Extent) -> bool:
        """Deal with a deletion or an upgrade. An upgrade is made only once this version has loaded the model."""
        if not self._base:
            return False
        if extent.deletion not in ("", self._base.deletion):
            self.epoch = ""
            raise DeletedError(f"Model {self._link.keys.model!r} has been deleted.")
        if self._serves and extent.outdated and layout.upgrade(self._link):
            logger.info("Upgraded model %r. Workers of the earlier version will stop.", self._link.keys.model)
        return self._base.outdated and (self._serves or not extent.outdated)

    def _read(self) -> tuple[Page, list[apply_log.Segment]]:
        if self._prefetcher and (found := self._prefetcher.take(self.position)):
            page, segments = found
        else:
            page = log.read(self._link, self.position, self._page_size.count)
            segments = apply_log.segments(page.entries)
        if self.epoch and not self.model.settings.encoder:
            self._page_size.note_sizes(page.entries)
        backlog = page.extent.added - self.position.count - len(page.entries)
        if self._prefetcher and page.entries and backlog > self._page_size.count // 4:
            end = Position.at(page.entries[-1], self.position.count + len(page.entries))
            self._prefetcher.start(end, self._page_size.count)
        return page, segments

    def _apply(self, segment: apply_log.Segment, page: Page) -> bool:
        """Returns False if the model was replaced instead, which ends the page."""
        entries = segment.entries
        name = entries[0][0].decode()
        if name == self._switch:
            self._switch = None
            self._advance(entries, apply_log.without_items(name))
            return True
        if apply_log.is_switch(entries[0]) and self._follow_switch(name, page):
            return False
        done, encode = 0, partial(self._shared.encode, (self.epoch, self.position.entry))
        try:
            # New settings need no vectors, and may say where a missing encoder now lies.
            needs_none = apply_log.is_config(entries[0]) or is_summary(entries[0])
            with nullcontext() if needs_none else self.model.encoding_through(encode):
                for applied in apply_log.apply(self.model, segment):
                    self._advance(entries[done : (done := done + len(applied.chunk))], applied)
        except UnavailableError:
            raise
        except BaseException:
            self.epoch = ""  # The model may be half changed, so it must be neither served nor saved.
            raise
        return True

    def _advance(self, entries: list[Entry], applied: apply_log.Applied) -> None:
        self._unsent = applied
        if apply_log.is_config(entries[-1]):  # Its sender stored the settings that it expected, which may be wrong.
            self._settings_sent = None
        self.position = Position.at(entries[-1], self.position.count + len(entries))
        self._taught = self._taught if is_summary(entries[-1]) else self.position.entry
        self._send_outcomes()

    def _send_outcomes(self) -> None:
        """Send the outcomes of what was just applied, except those that another replica has sent."""
        while self._unsent and not self.extent.outdated and order(self._mark) < order(self.position.entry):
            unsent = self._unsent.after(self._mark)
            settings = self.model.settings if self.model.settings != self._settings_sent else None
            found = commit.advance_mark(
                self._link, self.epoch, self._mark, self.position, self._taught, apply_log.outbox_for(unsent), settings
            )
            self._settings_sent = self.model.settings if found == self._mark else self._settings_sent
            self._mark = self.position.entry if found in (None, self._mark) else found
        self._unsent = None

    def _follow_switch(self, name: str, page: Page) -> bool:
        listed = snapshots.timeline(snapshots.listing(self._link))
        target = next((snapshot for snapshot in listed if snapshot.switch == name), None)
        if target:
            try:
                self.adopt(target, recovery.restore(self._link, target), page.extent)
            except ModelFileError:
                if target == listed[-1]:
                    cause = f"snapshot {target.name}, which replaced the model, is damaged"
                    raise GapError(self._link, cause) from None
                self._load([snapshot for snapshot in listed if snapshot.place > target.place], page)
            logger.info("Model %r switched to the %s at entry %s.", self._link.keys.model, target.kind, name)
        elif not listed or listed[-1].place >= order(name):  # It has been discarded, and a later one does as well.
            self._load(listed, page)
        else:
            return False  # Anyone can write such an entry; without a snapshot it means nothing.
        return True

    def _recover(self, page: Page) -> None:
        log.settings(self._link)  # Refuses a model that this version cannot follow.
        listed = snapshots.timeline(snapshots.listing(self._link))
        if page.broken == "replaced":
            if listed and not self.epoch:
                if not log.extent(self._link).replaced:
                    return  # Another worker has just made the model.
                raise GapError(self._link, "the log or its description was deleted")
            self._publish_base(page)
        elif self._outranks(listed, page):
            self._publish_base(page)
        else:
            if self.epoch and page.extent.epoch != self.epoch:
                if not listed or self.model.learned > listed[0].learned:
                    self._rescue(page, "Redis holds another model now")
            elif page.broken == "rewound":
                self._rescue(page, "Redis has lost the end of the training log")
            self._load(listed, page)

    def _outranks(self, listed: list[Snapshot], page: Page) -> bool:
        """Whether Redis was emptied, and a worker that knew less, or nothing, put its model there first."""
        if not self.epoch or page.extent.epoch == self.epoch or not listed:
            return False
        base, settings = listed[0], self.model.settings
        knows_more = self.model.learned > base.learned or (base.kind == "new" and self.model.descriptions)
        if not knows_more or base.position != Position() or any(each.switch for each in listed):
            return False
        alike = base.settings.changed(**{name: getattr(settings, name) for name in ADJUSTABLE}) == settings
        return base.parent == self.epoch or (base.kind == "new" and alike)

    def _publish_base(self, page: Page) -> None:
        """Publish this replica's model, or an empty one, as the base that the log in Redis is applied to."""
        if page.extent.outdated:
            layout.upgrade(self._link)
            return
        if page.extent.deletion and not self.epoch and not catalog.probe(self._link).exists:
            raise DeletedError(f"Model {self._link.keys.model!r} has been deleted.")
        model = self.model if self.epoch else create(self._settings)
        position = self.position if page.anchored and page.broken else Position()
        has_content = model.learned or model.descriptions
        description = recovery.describe(model, "base" if has_content else "new", position, parent=self.epoch)
        base = recovery.upload(self._link, model, description)
        if snapshots.begin_epoch(
            self._link, base, page.extent.epoch, new_log=page.broken == "replaced", deletion=page.extent.deletion
        ):
            if has_content:
                lost = "Redis had lost model %r. Published this worker's copy (%d learnt)."
                logger.warning(lost, self._link.keys.model, model.learned)
            self.adopt(base, model, page.extent)
            self.epoch = base.name

    def _rescue(self, page: Page, cause: str) -> None:
        """Keep this copy aside before following the log, since it may hold labels that nothing else does."""
        listed = snapshots.listing(self._link)
        copy = next((kept for kept in listed if kept.kind == "rescued" and kept.position == self.position), None)
        if copy is None:
            copy = recovery.upload(self._link, self.model, recovery.describe(self.model, "rescued", self.position))
            snapshots.keep(self._link, copy, page.extent.epoch)
        cure = f"To return to this worker's copy: streamclf rollback --to {copy.name}"
        logger.warning("%s. %s", cause, aimed_at(cure, self._link.keys.model))

    def _load(self, candidates: list[Snapshot], page: Page) -> None:
        try:
            snapshot, model, damaged = recovery.newest_sound(self._link, candidates)
        except GapError:
            if candidates[-1:] != snapshots.timeline(snapshots.listing(self._link))[-1:]:
                return  # Another worker has moved things on meanwhile. The next step looks again.
            raise
        if damaged := [unsound for unsound in damaged if not unsound.switch]:
            snapshots.discard(self._link, page.extent.epoch, snapshots.listing(self._link), damaged)
        self.adopt(snapshot, model, page.extent)
