"""The Lua scripts: each is one atomic step. `prelude.lua` goes before every one of them."""

import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from streamclf.store.keys import GROUP, Keys

SOURCES: dict[str, str] = {}  # By digest.


def _read(name: str) -> str:
    return files(__name__).joinpath(f"{name}.lua").read_text(encoding="utf-8")


_PRELUDE = f"local GROUP = '{GROUP}'\n" + _read("prelude")


class Script:
    """A script and the keys that it always takes first."""

    def __init__(self, name: str, *keys: str) -> None:
        source = _PRELUDE + _read(name)
        self._digest = hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest()
        self._keys = keys
        SOURCES[self._digest] = source

    def command(self, keys: Keys, *arguments: Any, more_keys: Sequence[str] = ()) -> tuple[Any, ...]:
        names = [keys[name] for name in (*self._keys, *more_keys)]
        return ("EVALSHA", self._digest, len(names), *names, *arguments)
