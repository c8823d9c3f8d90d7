"""Changing entries that a stream already holds.

Redis cannot change an entry, and XDEL and XTRIM leave its bytes in memory and in dumps. So the stream is copied a
page at a time, and the copy takes its place in one step, with the same ids, consumer groups and pending entries. No
entry is left out, since Redis reckons a group's lag from their number.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from streamclf.common.turns import give_way
from streamclf.messages import Entry
from streamclf.store.connection.link import BlockingLink
from streamclf.store.connection.scan import entries, key_names, pages
from streamclf.store.errors import UnavailableError
from streamclf.store.scripts import Script

Change = Callable[[Entry], list[bytes] | None]  # An entry's new names and values, or None to keep it.

_REWRITE = Script("rewrite", "meta")


class _DeletedError(UnavailableError):
    """The stream has expired, or another worker has taken over and deleted the copy."""


def rewrite(link: BlockingLink, stream: str, change: Change, *, until: str | None = None) -> None:
    """Also drops the bytes that deleted and trimmed entries have left. Entries after `until` are kept as they are."""
    copy = _Copy(link, stream)
    try:
        lost, groups = copy.call("inspect", b"")
        if lost or any(change(entry) is not None for entry in entries(link, stream, until)):
            copy.take_over(change, until, [group[1] for group in groups])
    except _DeletedError:
        if link.call("EXISTS", link.keys[stream]):
            raise
    finally:
        with suppress(UnavailableError):
            link.call("UNLINK", *(link.keys[name] for name in copy.keys[1:]))


def delete_unfinished(link: BlockingLink) -> None:
    """Delete the copies that workers left when they died."""
    for name in key_names(link, "rewriting:*"):
        link.call("UNLINK", link.keys[name])


class _Copy:
    """rewrite.lua describes the steps."""

    def __init__(self, link: BlockingLink, stream: str) -> None:
        name = f"rewriting:{secrets.token_hex(4)}"
        self.keys = [stream, name, f"{name}:old"]
        self._link, self._length = link, 0

    def take_over(self, change: Change, until: str | None, groups: list[bytes]) -> None:
        link, stream, after = self._link, self.keys[0], b"0-0"
        for page in pages(link, stream, until=until):
            changed = [(entry[0], fields) for entry in page if (fields := change(entry)) is not None]
            changes = [part for name, fields in changed for part in (name, len(fields), *fields)]
            self._do("entries", after, after := page[-1][0], *changes)
        for group in groups:
            self._do("pending", b"0-0", group)
        self._do("replace", after)
        for group in groups:
            self._do("acknowledge", b"0-0", group)

    def call(self, step: str, after: bytes, *arguments: object) -> Any:
        command = _REWRITE.command(self._link.keys, step, self._length, after, *arguments, more_keys=self.keys)
        if (reply := self._link.call(*command)) is None:
            raise _DeletedError(f"Another worker took over while this one was rewriting {self.keys[0]}.")
        return reply

    def _do(self, step: str, after: bytes, *arguments: object) -> None:
        while after:
            give_way()
            self._length, after, *too_wide = self.call(step, after, *arguments)
            for name, fields in too_wide:
                self._link.call("XADD", self._link.keys[self.keys[1]], name, *fields)
                self._length, after = self._length + 1, name
