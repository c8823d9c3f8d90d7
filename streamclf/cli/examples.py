"""`streamclf examples`, `suspects`, `forget` and `erase`."""

from collections.abc import Iterator
from typing import Any

import click

from streamclf.cli.names import refuse_unknown
from streamclf.cli.options import aimed, redis_options
from streamclf.cli.terminal import note, percent, print_json, print_table, printable, shorten
from streamclf.client import Client
from streamclf.core.text.items import encode_item, readable
from streamclf.errors import InputError

_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_TEXT_WIDTH = 80
_AOF = {
    "rewritten": "Redis has rewritten its AOF. ",
    "kept": "Redis did not rewrite its AOF, which may still hold them: run BGREWRITEAOF. ",
    "off": "",
}


@click.command(epilog='\b\nExamples:\n  streamclf examples --label billing --words "gift card"')
@redis_options
@click.option("--label", metavar="LABEL", help="Only those with this label.")
@click.option("--source", metavar="NAME", help="Only those from this source.")
@click.option("--words", metavar="TEXT", help="Only those that hold all these words.")
@click.option("--predicted", metavar="LABEL", help="Only those that the model took for this label.")
@click.option("--id", metavar="ID", help="Only this one.")
@click.option("--held", is_flag=True, help="Only those that are held back.")
@click.option("--hold", metavar="N", type=click.IntRange(1), help="Only those of this hold. `drift` lists the holds.")
@click.option("--newest", is_flag=True, help="Newest first.")
@click.option("--offset", metavar="N", type=click.IntRange(0), default=0, help="Skip this many.")
@click.option("--limit", "-n", metavar="N", type=click.IntRange(1, 1000), default=20, show_default=True)
@_json
def examples(redis_url: str, model: str, as_json: bool, **search: Any) -> None:
    """Search the remembered examples. `export --examples` writes them all."""
    with existing(redis_url, model) as client:
        page = client.examples(**search)
    if as_json:
        print_json({"examples": list(page), "total": page.total, "next": page.next})
        return
    if page:
        rows = [(each.id or each.handle, _labels(each.label), each.source or "", _text(each.text)) for each in page]
        print_table(["id", "label", "source", "text"], rows)
    note(f"{len(page):,} of {page.total:,}." + (f" For more: --offset {page.next}" if page.next else ""))


@click.command(epilog="\b\nExamples:\n  streamclf suspects -n 50")
@redis_options
@click.option("--limit", "-n", metavar="N", type=click.IntRange(1), default=20, show_default=True)
@_json
def suspects(redis_url: str, model: str, limit: int, as_json: bool) -> None:
    """List the remembered examples that the others contradict most, likeliest first."""
    with existing(redis_url, model) as client:
        found = client.suspects(limit)
    if as_json:
        print_json(found)
    elif found:
        rows = [
            (
                each.id or each.handle,
                _labels(each.label),
                _labels(each.suggested),
                percent(each.confidence),
                _text(each.text),
            )
            for each in found
        ]
        print_table(["id", "label", "suggested", ">confidence", "text"], rows)
    else:
        note("No remembered example is contradicted by the others.")


@click.command(epilog="\b\nExamples:\n  streamclf relabel ticket-7 billing")
@redis_options
@click.argument("id")
@click.argument("labels", metavar="LABEL...", nargs=-1, required=True)
@click.option("--source", metavar="NAME", help="Who gives the label.")
@click.option("--request", is_flag=True, help="Label the newest request, even if an example has its id.")
def relabel(redis_url: str, model: str, id: str, labels: tuple[str, ...], source: str | None, request: bool) -> None:
    """Label a remembered example, or else a request, by its id. A model of tags takes several labels."""
    with existing(redis_url, model) as client:
        client.relabel(id, labels, source, prefer="request" if request else "example")
    click.echo(printable(f"Labelled {id} as {_labels(list(labels))}."))


@click.command(epilog="\b\nExamples:\n  streamclf forget --id ticket-7\n  streamclf forget --source ana")
@redis_options
@click.option("--id", metavar="ID", multiple=True, help="An example. It can be repeated.")
@click.option("--source", metavar="NAME", multiple=True, help="All that it taught, as far back as the log reaches.")
def forget(redis_url: str, model: str, id: tuple[str, ...], source: tuple[str, ...]) -> None:
    """Unlearn an example, or a source's labels. The texts stay in Redis; `erase` removes them."""
    for name, outcome in _operate(redis_url, model, "forget", id, source):
        if id:
            click.echo(printable(f"Forgot {name}."))
        else:
            _show_forgotten(redis_url, model, name, outcome)


def _show_forgotten(redis_url: str, model: str, source: str, outcome: dict[str, Any]) -> None:
    beyond = (
        f"{outcome['beyond']:,} older examples lie beyond the retained log and the memory. "
        "If the source gave any of them, what those taught stays."
    )
    if not outcome["count"]:
        cure = beyond if outcome["beyond"] else "See: streamclf status"
        raise InputError(f"No label has the source {source!r}. {cure}")
    click.echo(printable(f"Forgot {outcome['count']:,} labels from {source}."))
    click.echo(beyond if outcome["beyond"] else "None lay beyond the retained log.")
    with Client(redis_url, model) as client:
        drifts = client.status().drifts
    if any(drift.followed and not drift.undone for drift in drifts):
        click.echo(
            aimed(
                "A switch to new meanings of the labels still stands: see `streamclf drift`. If the source "
                "caused it before the retained log began, undo it there or, after a rebuild, rename the labels back."
            )
        )
    click.echo(aimed(f"To undo: streamclf rollback --drop {outcome['entry']}"))


@click.command(epilog="\b\nExamples:\n  streamclf erase --id ticket-7\n  streamclf erase --source import-2026")
@redis_options
@click.option("--id", metavar="ID", multiple=True, help="The example and the requests with it. It can be repeated.")
@click.option("--source", metavar="NAME", multiple=True, help="The texts of all of this source's examples.")
def erase(redis_url: str, model: str, id: tuple[str, ...], source: tuple[str, ...]) -> None:
    """Remove texts from the model and from all of Redis, for good."""
    for name, outcome in _operate(redis_url, model, "erase", id, source):
        click.echo(printable(f"Erased {name}, with {outcome['count']:,} remembered examples."))
    click.echo(f"{_AOF[outcome['aof']]}Dumps, replicas' files and backups keep the texts until they are replaced.")


def existing(url: str, model: str) -> Client:
    """A client of a model that exists."""
    client = Client(url, model)
    try:
        refuse_unknown(client)
    except BaseException:
        client.close()
        raise
    return client


def _operate(
    url: str, model: str, op: str, ids: tuple[str, ...], sources: tuple[str, ...]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Gives each name with its outcome, those that found examples first. It ends with an error if any was rejected."""
    if bool(ids) == bool(sources):
        raise click.UsageError("Give one of --id and --source.")
    names = list(dict.fromkeys(ids or sources))
    with existing(url, model) as client:
        outcomes = client.send("train", [{"op": op, "id" if ids else "source": name} for name in names])
    done = [(name, each) for name, each in zip(names, outcomes, strict=True) if each["status"] != "rejected"]
    yield from sorted(done, key=lambda pair: not pair[1].get("count"))
    if rejected := [each for each in outcomes if each["status"] == "rejected"]:
        raise InputError(" ".join(each["reason"] for each in rejected), rejected[0]["code"])


def _labels(label: object) -> str:
    return ", ".join(map(str, label)) if isinstance(label, list) else str(label)


def _text(item: Any) -> str:
    return shorten(readable(encode_item(item)), _TEXT_WIDTH) if item else "(a vector)"
