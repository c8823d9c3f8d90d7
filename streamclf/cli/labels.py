"""`streamclf labels` and `drift`."""

import click

from streamclf.cli.examples import existing
from streamclf.cli.names import note_if_new
from streamclf.cli.options import action, aimed, redis_options
from streamclf.cli.status import drift_notes, hold_notes, print_labels
from streamclf.cli.terminal import note, print_json, printable
from streamclf.client import Client
from streamclf.files.descriptions import read_descriptions
from streamclf.files.table import listing


@click.command(
    epilog="""\b
Examples:
  streamclf labels
  streamclf labels describe billing "charges and refunds"
  streamclf labels describe --file labels.txt
  streamclf labels rename bills billing
  streamclf labels retire fax
"""
)
@redis_options
@click.argument("words", metavar="[describe LABEL TEXT | rename OLD NEW | retire LABEL]", nargs=-1)
@click.option(
    "--file",
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False, allow_dash=True),
    help="For describe: lines of `label: description`, a JSON object, or a table with those two columns.",
)
@click.option("--encoding", metavar="NAME", default="utf-8", show_default=True, help="Of that file.")
@click.option("--json", "as_json", is_flag=True, help="Print each label's count as one JSON object.")
def labels(redis_url: str, model: str, words: tuple[str, ...], file: str | None, encoding: str, as_json: bool) -> None:
    """List, describe, rename, merge or retire labels. Renaming to a label that exists merges the two."""
    if file and words != ("describe",):
        raise click.UsageError("Give `describe --file FILE`, with no label.")
    verb, names = action(words, describe=[] if file else ["LABEL", "TEXT"], rename=["OLD", "NEW"], retire=["LABEL"])
    if verb == "describe":
        _describe(redis_url, model, read_descriptions(file, encoding) if file else {names[0]: names[1]})
        return
    with existing(redis_url, model) as client:
        if verb == "rename":
            client.rename(*names)
            click.echo(printable(f"{names[0]} is now {names[1]}. Senders may go on using the old name."))
        elif verb == "retire":
            client.retire(*names)
            click.echo(printable(f"Retired {names[0]}."))
        if verb:
            client.wait()  # So that a listing straight afterwards shows it.
            return
        status = client.status()
    if as_json:
        print_json(status.labels)
        return
    print_labels(status)
    for label, text in status.descriptions.items():
        if text:
            click.echo(printable(f"{label}: {text}"))
    for old, new in status.aliases.items():
        click.echo(printable(f"{old} is retired." if new is None else f"{old} leads to {new}."))


def _describe(redis_url: str, model: str, descriptions: dict[str, str]) -> None:
    with Client(redis_url, model) as client:
        note_if_new(client)
        client.describe(descriptions)
        settings = client.wait().settings
    click.echo(printable(f"Described {listing(list(descriptions))}."))
    if settings and not settings.encoder:
        note("The model has no encoder, so only the very words count. With one, their meaning does:")
        note(aimed("streamclf rebuild encoder=sentence-transformers/all-MiniLM-L6-v2 --switch"))


@click.command(epilog="\b\nExamples:\n  streamclf drift\n  streamclf drift --undo")
@redis_options
@click.option("--undo", is_flag=True, help="Take back the last switch to a new meaning of the labels.")
@click.option("--teach-held", is_flag=True, help="Teach all the labels that are held back.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def drift(redis_url: str, model: str, undo: bool, teach_held: bool, as_json: bool) -> None:
    """Show when labels changed their meaning and which are held back, or overrule the model."""
    if undo and teach_held:
        raise click.UsageError("Give one of --undo and --teach-held.")
    with existing(redis_url, model) as client:
        if undo:
            client.undo_drift()
        taught = client.teach_held() if teach_held else 0
        status = client.wait() if undo or teach_held else client.status()
    if as_json:
        print_json({"drifts": status.drifts, "held": status.held, "holding": status.holding, "holds": status.holds})
    elif undo or teach_held:
        click.echo("Took back the last switch." if undo else f"Taught {taught:,} labels that were held back.")
    else:
        notes = [*drift_notes(status.drifts), *hold_notes(status)]
        click.echo("\n".join(notes) or "No label has changed its meaning, and none is held back.")
