"""Changes of settings, as the command line, the clients and the log spell them."""

from collections.abc import Mapping
from typing import Any

import msgspec

from streamclf.errors import InputError
from streamclf.results import fold_label
from streamclf.settings import DERIVED, Settings

SETTABLE = tuple(name for name in Settings.__struct_fields__ if name not in DERIVED)
BY_LABEL = ("thresholds", "recall")


def changed_settings(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """A checked copy. None or "" restores a default, and a name such as `recall.LABEL` sets one label's value.

    Any value may be a string: a list as `a,b`, a dict as `a=0.9,b=0.5`, or either as JSON.
    """
    values: dict[str, Any] = {}
    by_key: dict[str, dict[str, tuple[str, Any]]] = {}  # Of those settings in which single labels have been changed.
    for key, value in changes.items():
        name, dot, label = key.partition(".")
        if name not in SETTABLE or (dot and (name not in BY_LABEL or not label.strip())):
            raise InputError(f"There is no setting {key[:80]!r}. There are {', '.join(SETTABLE)}.", "bad_setting")
        cleared = value is None or value == ""
        if dot:
            if name not in by_key:
                known = getattr(settings.changed(**{name: values.get(name, getattr(settings, name))}), name)
                by_key[name] = {fold_label(other): (other, bar) for other, bar in known.items()}
            by_key[name].pop(fold_label(label), None)
            if not cleared:
                by_key[name][fold_label(label)] = label, value
        else:
            default = getattr(Settings(), name)
            values[name] = default if cleared else _collection(name, value, default)
            by_key.pop(name, None)
    values |= {name: dict(pairs.values()) for name, pairs in by_key.items()}
    return settings.changed(**values)


def differences(before: Settings, after: Settings) -> dict[str, Any]:
    """The settings that differ, with their values in `after`."""
    return {name: getattr(after, name) for name in SETTABLE if getattr(before, name) != getattr(after, name)}


def spelt(value: object) -> str:
    """A setting's value as `changed_settings` reads it back."""
    if isinstance(value, dict | tuple):
        return msgspec.json.encode(value).decode() if value else ""
    return str(value)


def _collection(name: str, value: Any, default: object) -> Any:
    if not isinstance(default, dict | tuple):
        return value
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = msgspec.json.decode(value, type=list[str | int] | dict[str, float])
        except msgspec.DecodeError as error:
            raise InputError(f"Bad setting: {name} is not the JSON that is needed ({error}).", "bad_setting") from None
    elif isinstance(value, str):
        value = [part.strip() for part in value.split(",") if part.strip()]
        if isinstance(default, dict):
            if not all("=" in part for part in value):
                raise InputError(f"Bad setting: {name} is written as spam=0.95,urgent=0.5.", "bad_setting")
            value = {label.strip(): bar.strip() for label, _, bar in (part.rpartition("=") for part in value)}
    if isinstance(value, Mapping):
        return {str(label): bar for label, bar in value.items()}
    if isinstance(value, list | tuple):
        return [str(label) if type(label) is int else label for label in value]
    return value
