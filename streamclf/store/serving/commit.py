"""Writing an outbox exactly once, together with the record that its causes are dealt with."""

from typing import Any

import msgspec

from streamclf.messages.outgoing import Outbox
from streamclf.settings import Settings
from streamclf.store.connection.link import BlockingLink, Command
from streamclf.store.keys import AUDITS, KEPT_CHANGES, PENDING_AUDITS, REPLY_SECONDS, Keys
from streamclf.store.scripts import Script
from streamclf.store.serving.queues import CLAIMS
from streamclf.store.training.log import Position

_COMMIT = Script("commit", "meta", "counters", "review", "expiring", AUDITS, CLAIMS)


def acknowledge(link: BlockingLink, source: str, entries: list[str], outbox: Outbox) -> bool:
    """Write and acknowledge, unless any of the entries (oldest first) is no longer pending."""
    return link.call(*acknowledgement(link.keys, source, entries, outbox)) is not None


def acknowledgement(keys: Keys, source: str, entries: list[str], outbox: Outbox) -> Command:
    """The command behind `acknowledge`. Its reply is None if it has written nothing."""
    return _command(keys, source, entries, outbox, {})


def advance_mark(
    link: BlockingLink,
    epoch: str,
    mark: str,
    position: Position,
    taught: str,
    outbox: Outbox,
    settings: Settings | None,
) -> str | None:
    """Write and move the log's mark, if it stands at `mark`. Returns where it stood, or None in another epoch."""
    progress = ["mark", position.entry, "mark_count", str(position.count), "taught", taught]
    if settings:
        progress += ["settings", msgspec.json.encode(settings).decode()]
    found = link.call(*_command(link.keys, "train", [], outbox, {"epoch": epoch, "mark": mark, "progress": progress}))
    return found.decode() if found else None


def _command(keys: Keys, source: str, entries: list[str], outbox: Outbox, header: dict[str, Any]) -> Command:
    arguments: list[Any] = entries.copy()
    destinations = []
    for stream, runs in outbox.streams.items():
        shapes = [(len(run.names), len(run.values) // len(run.names)) for run in runs]
        seconds, most = REPLY_SECONDS * stream.startswith("reply:"), KEPT_CHANGES * (stream == "changes")
        destinations.append({"runs": shapes, "seconds": seconds, "most": most})
        for run in runs:
            arguments += run.names
            arguments += run.values
    header |= {"ids": len(entries), "destinations": destinations, "counts": outbox.counts, "reviewed": outbox.reviewed}
    if outbox.audits:
        header |= {"audits": outbox.audits, "pending_audits": PENDING_AUDITS}
    return _COMMIT.command(keys, msgspec.json.encode(header), *arguments, more_keys=[source, *outbox.streams])
