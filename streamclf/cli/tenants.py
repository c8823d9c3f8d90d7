"""`streamclf models` and `keys`."""

from datetime import datetime

import click

from streamclf.cli.options import action, connect, url_option
from streamclf.cli.terminal import note, print_json, print_table
from streamclf.errors import InputError
from streamclf.store import api_keys, catalog
from streamclf.store.api_keys import DEFAULT_MAX_MODELS, PERMISSIONS
from streamclf.store.connection.link import finish


@click.command(epilog="\b\nExamples:\n  streamclf models\n  streamclf models delete shop-17")
@url_option
@click.argument("words", metavar="[delete NAME]", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print the names as a JSON list.")
def models(redis_url: str, words: tuple[str, ...], as_json: bool) -> None:
    """List the models, or delete one with its log and snapshots, for good. Workers may be running."""
    verb, names = action(words, delete=["NAME"])
    with connect(redis_url, names[0] if verb else "default") as link:
        if verb:
            if not finish(catalog.delete(link)):
                raise InputError(f"There is no model {names[0]!r}. `streamclf models` lists them.", "unknown_model")
            click.echo(f"Deleted {names[0]}.")
        elif as_json:
            print_json(finish(catalog.names(link)))
        else:
            click.echo("".join(f"{name}\n" for name in finish(catalog.names(link))), nl=False)


@click.command(
    epilog="""\b
Examples:
  streamclf keys
  streamclf keys create --model 'shop-*' --can predict,learn --name "the shop's site"
  streamclf keys revoke 3fa9c2d41b07
"""
)
@url_option
@click.argument("words", metavar="[create | revoke KEY]", nargs=-1)
@click.option("--model", "pattern", metavar="PATTERN", help="The models that a new key opens, such as 'shop-*'.")
@click.option("--can", metavar="LIST", help=f"What it may do: some of {','.join(PERMISSIONS)}.")
@click.option("--name", metavar="TEXT", default="", help="Whose it is.")
@click.option("--max-models", metavar="N", default=DEFAULT_MAX_MODELS, show_default=True, help="How many it may make.")
@click.option("--json", "as_json", is_flag=True, help="Print the list as JSON.")
def keys(
    redis_url: str,
    words: tuple[str, ...],
    pattern: str | None,
    can: str | None,
    name: str,
    max_models: int,
    as_json: bool,
) -> None:
    """List, create or revoke keys for the HTTP API. `create` prints the key, once. `revoke` takes a key or its id."""
    verb, given = action(words, create=[], revoke=["KEY"])
    with connect(redis_url, "default") as link:
        if verb == "create":
            if not pattern or not can:
                raise click.UsageError("A key needs --model and --can.")
            permissions = [permission.strip() for permission in can.split(",")]
            click.echo(finish(api_keys.create(link, pattern, permissions, name, max_models))[1])
        elif verb == "revoke":
            if not finish(api_keys.revoke(link, given[0])):
                raise InputError("There is no such key. `streamclf keys` lists their ids.", "unknown_key")
            click.echo("Revoked.")
        else:
            _print_keys(finish(api_keys.listing(link)), as_json)


def _print_keys(listed: list[api_keys.ApiKey], as_json: bool) -> None:
    if as_json:
        print_json(listed)
    elif listed:
        rows = [
            (key.id, key.name, key.pattern, ",".join(key.can), key.max_models, datetime.fromtimestamp(key.created))
            for key in listed
        ]
        print_table(["id", "name", "models", "can", ">may make", "created"], rows)
    else:
        note("There are no keys. Make one: streamclf keys create --model PATTERN --can predict")
