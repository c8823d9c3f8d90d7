"""Having Redis rewrite its append-only file, which holds every command since it was last rewritten."""

import time

from streamclf.common.turns import give_way
from streamclf.messages.outcomes import Aof
from streamclf.store.connection.link import BlockingLink
from streamclf.store.errors import RefusedError
from streamclf.store.space import read_info


def rewrite(link: BlockingLink) -> Aof:
    """Returns once the file holds nothing that Redis had dropped before this call, if that is allowed."""
    if (enabled := _when_idle(link).get("aof_enabled")) != "1":
        return "off" if enabled else "kept"
    try:
        link.call("BGREWRITEAOF")
    except RefusedError as error:
        if "in progress" not in str(error):  # One that someone else has just begun does as well.
            return "kept"
    return "rewritten" if _when_idle(link).get("aof_last_bgrewrite_status") == "ok" else "kept"


def _when_idle(link: BlockingLink) -> dict[str, str]:
    while "1" in map(
        (state := read_info(link, "persistence")).get, ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
    ):
        give_way()
        time.sleep(0.02)
    return state
