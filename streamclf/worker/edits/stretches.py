"""A stretch of the log, as people name it."""

import re
from datetime import datetime, timedelta

from streamclf.errors import InputError
from streamclf.store.keys import written_at

LAST_SEQUENCE = 2**64 - 1

_CLOCK = re.compile(r"[T ](\d\d)(:?\d\d)?(:?\d\d)?([.,]\d+)?", re.IGNORECASE)
_UNITS = ("days", "hours", "minutes", "seconds", "milliseconds")  # By how many parts of the clock are given.


def parse_stretch(given: str) -> tuple[str, str]:
    """The first and the last entry id of FROM..TO, which are entry ids or local times, or of one entry id."""
    first, dots, last = given.partition("..")
    if not dots and not re.fullmatch(r"[0-9]+-[0-9]+", given):
        raise InputError(f"{given[:80]!r} is neither FROM..TO nor an entry id.", "bad_drop")
    return _entries_of(first)[0], _entries_of(last if dots else first)[1]


def spelt(entry: str) -> str:
    """An entry, with its time. That has its offset, since a worker's time zone may not be the reader's."""
    return f"entry {entry} ({datetime.fromtimestamp(written_at(entry)).astimezone().isoformat(timespec='seconds')})"


def _entries_of(given: str) -> tuple[str, str]:
    """The first and the last id that it stands for. A time stands for the whole of its day, minute or the like."""
    if re.fullmatch(r"[0-9]{1,19}(-[0-9]{1,19})?", given):
        return (given, given) if "-" in given else (f"{given}-0", f"{given}-{LAST_SEQUENCE}")
    unit = _UNITS[sum(map(bool, clock.groups())) if (clock := _CLOCK.search(given)) else 0]
    try:
        start = datetime.fromisoformat(given)
        first, beyond = (round(1000 * each.timestamp()) for each in (start, start + timedelta(**{unit: 1})))
    except (ValueError, OverflowError):
        reason = f"{given[:80]!r} is neither an entry id nor a time such as 2026-01-31T14:00."
        raise InputError(reason, "bad_drop") from None
    return f"{max(0, first)}-0", f"{max(0, first, beyond - 1)}-{LAST_SEQUENCE}"
