"""Changing a model's settings, or making a model with them. Neither needs a worker or loads a model."""

from collections.abc import Callable, Container, Mapping
from typing import Any

from streamclf.common.suggestions import aimed_at
from streamclf.errors import InputError, StreamclfError
from streamclf.messages.settings import BY_LABEL, changed_settings, differences, spelt
from streamclf.settings import ADJUSTABLE, Settings
from streamclf.store.connection.link import BlockingLink
from streamclf.store.training import log, snapshots
from streamclf.store.training.log import Position
from streamclf.store.training.snapshots import Snapshot

MAX_THRESHOLDS = 10_000  # As many as a model can have labels. Every status and snapshot carries them.


def configure(
    link: BlockingLink, changes: Mapping[str, Any], complete: Callable[[Settings], Settings] = lambda given: given
) -> Settings:
    """`complete` fills in a new model's derived settings."""
    if log.settings(link) is None:
        settings = complete(_changed(Settings(), changes))
        if _begin(link, settings, ""):
            # If Redis has just lost the model, a worker will put its own copy in place of this one, under the same log.
            _log_changes(link, changes, ADJUSTABLE, settings)
            return settings
    if (stored := log.settings(link)) is None:
        raise StreamclfError("The model was changed by someone else meanwhile, so nothing was done. Try again.")
    wanted = _changed(stored, changes)
    different = differences(stored, wanted)
    fixed = [name for name in different if name not in ADJUSTABLE]
    if fixed == ["encoder"] and (epoch := _unused_epoch(link)):  # The first may be mistyped, so that nothing loads.
        wanted = complete(wanted.changed(encoder_digest="", encoder_revision=""))
        fixed = [] if _begin(link, wanted, epoch) else fixed
    if fixed:
        assignments = " ".join(f"{name}={spelt(different[name])}" for name in fixed)
        cure = aimed_at(f"To retrain on the remembered examples: streamclf rebuild {assignments}", link.keys.model)
        raise InputError(f"{' and '.join(fixed)} cannot change without retraining. {cure}", "bad_setting")
    _log_changes(link, changes, different.keys() - {"encoder"}, wanted)
    return wanted


def _changed(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    changed = changed_settings(settings, changes)
    for name in BY_LABEL:
        if len(getattr(changed, name)) > max(MAX_THRESHOLDS, len(getattr(settings, name))):
            raise InputError(f"The setting {name} may name {MAX_THRESHOLDS:,} labels. Clear some.", "bad_setting")
    return changed


def _begin(link: BlockingLink, settings: Settings, epoch: str) -> bool:
    """Put an empty model at the start of the log, in place of that of `epoch`."""
    empty = snapshots.upload(link, Snapshot(kind="new", position=Position(), settings=settings, learned=0), ())
    return snapshots.begin_epoch(link, empty, epoch, new_log=not epoch)


def _unused_epoch(link: BlockingLink) -> str | None:
    """The model's epoch, if it began empty and no worker has applied an entry to it."""
    extent = log.extent(link)
    is_unused = extent.mark == "0-0" and [each.kind for each in snapshots.listing(link)] == ["new"]
    return extent.epoch if is_unused else None


def _log_changes(link: BlockingLink, changes: Mapping[str, Any], names: Container[str], result: Settings) -> None:
    """Those to the settings with these `names`."""
    # One label's threshold is logged as such, so that two people who set different labels keep both.
    logged = {
        key: changes[key] if label else getattr(result, name)
        for key in changes
        for name, _, label in [key.partition(".")]
        if name in names
    }
    if logged:
        log.configure(link, logged, result)
