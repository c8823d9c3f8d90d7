"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource
from msgspec import inspect

from streamclf.common.suggestions import aimed_at
from streamclf.errors import StreamclfError
from streamclf.messages.settings import SETTABLE, changed_settings
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.store.connection.link import BlockingLink

Command = Callable[..., Any]

_METAVARS: dict[type, str] = {
    inspect.IntType: "N",
    inspect.FloatType: "NUMBER",
    inspect.StrType: "NAME",
    inspect.DictType: "LABEL=NUMBER,...",
    inspect.VarTupleType: "LABEL,...",
}


def option(flag: str, *names: str, **attributes: Any) -> Callable[[Command], Command]:
    """A click option that can also be given by its variable: STREAMCLF_REDIS_URL for --redis-url."""
    variable = "STREAMCLF_" + flag.removeprefix("--").replace("-", "_").upper()
    attributes.setdefault("show_default", True)
    return click.option(flag, *names, envvar=variable, show_envvar=True, **attributes)


url_option = option("--redis-url", metavar="URL", default="redis://localhost:6379", help="Where Redis is.")


def redis_options(command: Command) -> Command:
    """Pass `redis_url` and `model`. The commands that an error suggests reach the same."""

    @functools.wraps(command)
    def with_aimed_errors(**arguments: Any) -> Any:
        try:
            return command(**arguments)
        except StreamclfError as error:
            raise StreamclfError(aimed(str(error))) from None

    return url_option(option("--model", metavar="NAME", default="default", help="Which model.")(with_aimed_errors))


def aimed(message: str) -> str:
    """The message, with its commands aimed at the model of the command that is running."""
    context = click.get_current_context()
    typed = {name for name in context.params if context.get_parameter_source(name) is ParameterSource.COMMANDLINE}
    model, url = context.params["model"], context.params["redis_url"]
    return aimed_at(
        message, model if model != "default" or "model" in typed else None, url if "redis_url" in typed else None
    )


def connect(url: str, model: str) -> "BlockingLink":
    from streamclf.store.connection.link import BlockingLink
    from streamclf.store.connection.server import Server

    return BlockingLink(Server(url, model))


def action(words: tuple[str, ...], **verbs: list[str]) -> tuple[str | None, list[str]]:
    """The verb that follows a command, if any, and its arguments. Options may then stand anywhere on the line."""
    if not words:
        return None, []
    verb, *arguments = words
    if verb not in verbs or len(arguments) != len(verbs[verb]):
        forms = " or ".join(f"`{' '.join([name, *wanted])}`" for name, wanted in verbs.items())
        raise click.UsageError(f"Give {forms}, or nothing for the list.")
    return verb, arguments


def settings_options(command: Command) -> Command:
    """Add an option for each model setting, and pass `settings`: a dict of those that were given, checked."""
    described: Any = inspect.type_info(Settings)
    fields = [field for field in described.fields if field.name in SETTABLE]

    @functools.wraps(command)
    def with_settings(**arguments: Any) -> Any:
        given = {field.name: value for field in fields if (value := arguments.pop(field.name)) is not None}
        checked = changed_settings(Settings(), given)
        return command(settings={name: getattr(checked, name) for name in given}, **arguments)

    for field in reversed(fields):
        kind, default = field.type.type, getattr(Settings(), field.name)
        option(
            "--" + field.name.replace("_", "-"),
            type=click.Choice(kind.values) if isinstance(kind, inspect.LiteralType) else str,
            metavar=_METAVARS.get(type(kind)),
            help=field.type.extra_json_schema["description"] + (f" Default: {default}." if default else ""),
        )(with_settings)
    return with_settings
