"""Small writes that must not wait for room, because making room or erasing depends on them."""

from streamclf.store.connection.link import BlockingLink
from streamclf.store.scripts import Script

_WRITE = Script("write", "meta")


def write(link: BlockingLink, command: str, key: str, *arguments: object) -> None:
    """It works on a full Redis, and does nothing once the model is deleted."""
    link.call(*_WRITE.command(link.keys, command, *arguments, more_keys=[key]))
