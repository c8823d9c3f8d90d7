"""Models to snapshots and back, and finding the snapshot that the log continues from."""

import io
import logging
from typing import Any

from streamclf.common.suggestions import aimed_at
from streamclf.errors import InputError, ModelFileError, StreamclfError
from streamclf.models import Model, create, load
from streamclf.store.connection.link import BlockingLink
from streamclf.store.training import log, snapshots
from streamclf.store.training.log import Position
from streamclf.store.training.snapshots import Kind, Snapshot
from streamclf.worker.learning.capture import capture

logger = logging.getLogger("streamclf")

_COMPRESSED_BYTES = 16 << 20  # Small models come in thousands. A large one would take longer to load.


class GapError(StreamclfError):
    """No snapshot and no stretch of the log holds some of the labels that were sent."""

    def __init__(self, link: BlockingLink, cause: str) -> None:
        cure = aimed_at("Restore a backup, or go on without them: streamclf rollback --accept-gap", link.keys.model)
        super().__init__(
            f"The training log has a gap that no snapshot covers ({cause}), so labels would be missing. {cure}",
        )


def describe(model: Model, kind: Kind, position: Position, **more: Any) -> Snapshot:
    more.setdefault("compressed", model.nbytes < _COMPRESSED_BYTES)
    return Snapshot(kind=kind, position=position, settings=model.settings, learned=model.learned, **more)


def upload(link: BlockingLink, model: Model, description: Snapshot) -> Snapshot:
    """Store a model that nothing else is using. An empty one is just its settings."""
    if description.kind == "new":
        return snapshots.upload(link, description, ())
    with capture(model) as chunks:
        return snapshots.upload(link, description, chunks)


def restore(link: BlockingLink, snapshot: Snapshot) -> Model:
    if snapshot.kind == "new":
        try:
            return create(snapshot.settings)
        except InputError as error:  # Whoever made the model may have had no way to try its encoder.
            cure = "If the name is wrong and nothing is learnt yet: streamclf config encoder=NAME"
            raise InputError(f"{error} {aimed_at(cure, link.keys.model)}", error.code) from error
    snapshots.download(link, snapshot, content := io.BytesIO())
    content.seek(0)
    return load(content)


def newest_sound(link: BlockingLink, candidates: list[Snapshot]) -> tuple[Snapshot, Model, list[Snapshot]]:
    """The newest candidate that loads and that the log continues from, its model, and the damaged ones after it."""
    damaged, cause = list[Snapshot](), "there is no snapshot"
    for snapshot in reversed(candidates):
        if log.read(link, snapshot.position, 0).broken:
            cause = f"entries after {snapshot.position.entry} are gone"
            break
        try:
            return snapshot, restore(link, snapshot), damaged
        except ModelFileError as error:
            if snapshot in snapshots.listing(link):  # Or else it was only thinned out meanwhile.
                logger.warning("%s Falling back to the one before snapshot %s.", error, snapshot.name)
                if isinstance(error, snapshots.DamagedError):  # Any other may be sound to a newer version.
                    damaged.append(snapshot)
            cause = f"snapshot {snapshot.name} does not load"
    raise GapError(link, cause)
