"""What a browser's cookie holds. It is signed with the token, so all servers accept it, and a new token ends it."""

import hmac
import secrets
import time
from typing import NamedTuple

SESSION_SECONDS = 7 * 86_400


class Session(NamedTuple):
    key: str  # The id of the key that signed in, or nothing for the token.
    name: str
    expires: int

    @classmethod
    def new(cls, key: str) -> "Session":
        return cls(key, secrets.token_hex(12), int(time.time() + SESSION_SECONDS))


class Cookies:
    def __init__(self, token: str) -> None:
        self._token = token
        self.name = f"streamclf-{self._sign('name')[:8]}"  # Cookies ignore ports, so each server needs its own.

    def write(self, session: Session) -> str:
        content = ".".join(map(str, session))
        return f"{content}.{self._sign(content)}"

    def read(self, cookie: str) -> Session | None:
        """None if it is forged or has expired."""
        content, _, signature = cookie.rpartition(".")
        if content.count(".") != 2 or not same(signature, self._sign(content)):
            return None
        key, name, expires = content.split(".")
        return Session(key, name, int(expires)) if time.time() < int(expires) else None

    def _sign(self, content: str) -> str:
        return hmac.new(self._token.encode(), f"cookie:{content}".encode(errors="replace"), "sha256").hexdigest()


def same(given: str, expected: str) -> bool:
    """It takes as long wherever they differ."""
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
