"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click
from msgspec import inspect

from streamclf.settings import Settings

Command = Callable[..., Any]

_DERIVED = ("encoder_digest", "algorithm")  # Settings that no user sets.
_METAVARS: dict[type, str] = {inspect.IntType: "N", inspect.FloatType: "NUMBER", inspect.StrType: "NAME"}


def option(flag: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    """A click option that can also be given by its variable: STREAMCLF_REDIS_URL for --redis-url."""
    variable = "STREAMCLF_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


def redis_options(command: Command) -> Command:
    """Pass `redis_url` and `model`."""
    url = option("--redis-url", metavar="URL", default="redis://localhost:6379", help="Where Redis is.")
    model = option("--model", metavar="NAME", default="default", help="Which model.")
    return url(model(command))


def settings_options(command: Command) -> Command:
    """Add an option for each model setting, and pass `settings`: a dict of those that were given, checked."""
    described: Any = inspect.type_info(Settings)
    fields = [field for field in described.fields if field.name not in _DERIVED]

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> Any:
        given = {field.name: value for field in fields if (value := arguments.pop(field.name)) is not None}
        checked = Settings().changed(**given)
        return command(settings={name: getattr(checked, name) for name in given}, **arguments)

    for field in reversed(fields):
        kind = field.type.type
        option(
            "--" + field.name.replace("_", "-"),
            type=click.Choice(kind.values) if isinstance(kind, inspect.LiteralType) else str,
            metavar=_METAVARS.get(type(kind)),
            help=field.type.extra_json_schema["description"] + (f" Default: {field.default}." if field.default else ""),
        )(with_settings)
    return with_settings
