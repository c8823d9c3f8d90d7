"""The `jobs` stream. The holder of the lease works through it in order, and deletes each job when it is done."""

import msgspec

from streamclf.messages.jobs import Job
from streamclf.messages.outgoing import Outbox
from streamclf.store.connection.link import BlockingLink
from streamclf.store.connection.writing import write
from streamclf.store.keys import GROUP
from streamclf.store.scripts import Script
from streamclf.store.serving import commit

_JOIN = Script("join", "meta", "jobs")
_PROGRESS = "erasure"
_MOST_TOGETHER = 1000


def take(link: BlockingLink) -> dict[str, Job]:
    """The oldest unfinished job, by its name. An erasure comes with the erasures that follow it."""
    key, taken = link.keys["jobs"], dict[str, Job]()
    for name, fields in link.call("XRANGE", key, "-", "+", "COUNT", _MOST_TOGETHER):
        job = msgspec.msgpack.decode(fields[1], type=Job)
        if taken and not job.update.op == next(iter(taken.values())).update.op == "erase":
            break
        taken[name.decode()] = job
    if taken:
        link.call(*_JOIN.command(link.keys, GROUP))
        link.call("XREADGROUP", "GROUP", GROUP, "lease", "STREAMS", key, ">")
        pending = {row[0].decode() for row in link.call("XPENDING", key, GROUP, "-", "+", len(taken))}
        if finished := taken.keys() - pending:  # Their worker died just after finishing them.
            link.call("XDEL", key, *finished)
            return take(link)
    return taken


def finish(link: BlockingLink, names: list[str], outbox: Outbox) -> None:
    """Write the jobs' outcomes, unless another worker has."""
    commit.acknowledge(link, "jobs", names, outbox)
    link.call("XDEL", link.keys["jobs"], *names)


def note_progress(link: BlockingLink, found: bytes) -> None:
    """Keep what an erasure has found, since it cannot be found again once it is blanked."""
    write(link, "SET", _PROGRESS, found)


def progress_of_erasure(link: BlockingLink) -> bytes | None:
    found: bytes | None = link.call("GET", link.keys[_PROGRESS])
    return found


def clear_progress(link: BlockingLink) -> None:
    """Call it once the erasure's outcomes are written."""
    link.call("DEL", link.keys[_PROGRESS])
