"""Changing entries that a stream already holds.

Redis cannot change an entry, and XDEL leaves its bytes in memory and in dumps. So the stream is copied a page at a
time, and the copy takes its place in one step, with the same ids, consumer groups and pending entries.
"""

import secrets
from collections.abc import Callable
from itertools import chain

from streamclf.messages import Entry
from streamclf.store.errors import UnavailableError
from streamclf.store.link import BlockingLink
from streamclf.store.scan import entries, key_names, pages
from streamclf.store.scripts import Script

Change = Callable[[Entry], list[bytes] | None]  # An entry's new names and values: none to drop it, None to keep it.

_REWRITE = Script("rewrite", "meta")


def rewrite(link: BlockingLink, stream: str, change: Change, *, always: bool = False) -> None:
    """Unless `always`, a stream with nothing to change is left alone."""
    if not always and all(change(entry) is None for entry in entries(link, stream)):
        return
    keys, after, length = [stream, f"rewriting:{secrets.token_hex(4)}"], b"0-0", 0
    for page in chain(pages(link, stream), [[]]):
        changed = [(entry[0], fields) for entry in page if (fields := change(entry)) is not None]
        changes = [part for name, fields in changed for part in (name, len(fields), *fields)]
        last = page[-1][0] if page else b"+"
        length, after = link.call(*_REWRITE.command(link.keys, after, last, length, *changes, more_keys=keys)), last
        if length is None:
            if link.call("EXISTS", link.keys[stream]):
                raise UnavailableError(f"Another worker took over while this one was rewriting {stream}.")
            return


def delete_unfinished(link: BlockingLink) -> None:
    """Delete the copies that workers left when they died."""
    for name in key_names(link, "rewriting:*"):
        link.call("UNLINK", link.keys[name])
