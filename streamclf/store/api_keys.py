"""API keys: what each may do, the models that each has made, and who is signed in. Keys are kept as hashes."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Iterable
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from streamclf.errors import InputError
from streamclf.store.connection.link import Link
from streamclf.store.keys import Keys, Pattern
from streamclf.store.scripts import Script

Permission = Literal["predict", "learn", "review", "admin"]
PERMISSIONS: tuple[Permission, ...] = get_args(Permission)
DEFAULT_MAX_MODELS = 10

_KEYS = Keys.shared("keys")
_RECORDS = _KEYS["records"]
_SIGN_IN = Script("sign_in")
_MOST_SESSIONS = 10_000  # Of one key.
_KEY = re.compile(r"sclf_([0-9a-f]{12})_[\w-]{43}", re.ASCII)


class ApiKey(Struct, frozen=True):
    """A key opens the models that match `pattern`, and may make `max_models` of them."""

    id: str
    name: str
    pattern: str
    can: list[Permission]
    max_models: int
    created: float


class _Record(Struct):
    key: ApiKey
    digest: str  # A key has 256 random bits, so a slow hash would add nothing.


async def create(
    link: Link, pattern: str, can: Iterable[str], name: str = "", max_models: int = DEFAULT_MAX_MODELS
) -> tuple[ApiKey, str]:
    """The description of a new key, and the key itself, which cannot be read again."""
    asked = set(can)
    Pattern(pattern)
    if not asked or not asked.issubset(PERMISSIONS):
        raise InputError(f"A key can do one or more of {', '.join(PERMISSIONS)}.", "bad_can")
    if len(name) > 256 or not 0 <= max_models <= 1_000_000:
        raise InputError("A key's name has up to 256 characters, and it may make 0 to 1,000,000 models.", "bad_key")
    granted = [permission for permission in PERMISSIONS if permission in asked]
    key = ApiKey(secrets.token_hex(6), name, pattern, granted, max_models, round(time.time()))
    secret = f"sclf_{key.id}_{secrets.token_urlsafe(32)}"
    await link.to(_KEYS).ask(("HSET", _RECORDS, key.id, msgspec.json.encode(_Record(key, _digest(secret)))))
    return key, secret


async def listing(link: Link) -> list[ApiKey]:
    [records] = await link.to(_KEYS).ask(("HVALS", _RECORDS))
    return sorted((msgspec.json.decode(record, type=_Record).key for record in records), key=lambda key: key.created)


async def revoke(link: Link, key: str) -> bool:
    """Takes a key or its id. Returns whether there was one."""
    if not (name := id_in(key) or key):
        return False
    removed, _ = await link.to(_KEYS).ask(("HDEL", _RECORDS, name), ("DEL", _made_by(name), _KEYS[f"sessions:{name}"]))
    return bool(removed)


def id_in(secret: str) -> str | None:
    """None unless it has the form of a key."""
    return found[1] if (found := _KEY.fullmatch(secret)) else None


async def find(link: Link, id: str, secret: str | None = None) -> ApiKey | None:
    """The key with this id, if it is not revoked and `secret`, where given, is right."""
    [stored] = await link.to(_KEYS).ask(("HGET", _RECORDS, id))
    if stored is None:
        return None
    record = msgspec.json.decode(stored, type=_Record)
    return record.key if secret is None or hmac.compare_digest(record.digest, _digest(secret)) else None


async def sign_in(link: Link, key: str, session: str, expires: float) -> None:
    """`key` is an id, or nothing for the token. Only recorded sessions count, so a loss of data opens no door."""
    arguments = session, expires, time.time(), _MOST_SESSIONS
    await link.to(_KEYS).ask(_SIGN_IN.command(_KEYS, *arguments, more_keys=[f"sessions:{key}"]))


async def sign_out(link: Link, key: str, session: str) -> None:
    await link.to(_KEYS).ask(("ZREM", _KEYS[f"sessions:{key}"], session))


async def is_signed_in(link: Link, key: str, session: str) -> bool:
    [expires] = await link.to(_KEYS).ask(("ZSCORE", _KEYS[f"sessions:{key}"], session))
    return expires is not None


async def reserve_model(link: Link, key: ApiKey, model: str) -> bool:
    """Count a model against the key's limit, unless that would pass it."""
    added, count = await link.to(_KEYS).ask(("ZADD", _made_by(key.id), time.time(), model), ("ZCARD", _made_by(key.id)))
    if count > key.max_models and added:
        await release_model(link, key, model)
    return bool(count <= key.max_models)


async def release_model(link: Link, key: ApiKey, model: str) -> None:
    await link.to(_KEYS).ask(("ZREM", _made_by(key.id), model))


async def reserved_models(link: Link, key: ApiKey, older_than: float) -> list[str]:
    [names] = await link.to(_KEYS).ask(("ZRANGE", _made_by(key.id), "-inf", time.time() - older_than, "BYSCORE"))
    return [name.decode() for name in names]


def _made_by(id: str) -> str:
    return _KEYS[f"models:{id}"]


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
