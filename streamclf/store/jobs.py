"""The `jobs` stream. The holder of the lease works through it in order, and deletes each job when it is done."""

import msgspec

from streamclf.messages.jobs import Job
from streamclf.messages.outgoing import Outbox
from streamclf.store import commit
from streamclf.store.keys import GROUP
from streamclf.store.link import BlockingLink
from streamclf.store.scripts import Script

_JOIN = Script("join", "meta", "jobs")


def take(link: BlockingLink) -> tuple[str, Job] | None:
    """The oldest unfinished job, and its name."""
    key = link.keys["jobs"]
    while oldest := link.call("XRANGE", key, "-", "+", "COUNT", 1):
        [(name, fields)] = oldest
        link.call(*_JOIN.command(link.keys, GROUP))
        link.call("XREADGROUP", "GROUP", GROUP, "lease", "STREAMS", key, ">")
        if link.call("XPENDING", key, GROUP, name, name, 1):
            return name.decode(), msgspec.msgpack.decode(fields[1], type=Job)
        link.call("XDEL", key, name)  # Its worker died just after finishing it.
    return None


def finish(link: BlockingLink, name: str, outbox: Outbox) -> None:
    """Write the job's outcome, unless another worker has."""
    commit.acknowledge(link, "jobs", [name], outbox)
    link.call("XDEL", link.keys["jobs"], name)
