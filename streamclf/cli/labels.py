"""`streamclf labels` and `drift`."""

import click

from streamclf.cli.examples import existing
from streamclf.cli.options import action, redis_options
from streamclf.cli.status import drift_notes, hold_notes, print_labels
from streamclf.cli.terminal import print_json, printable


@click.command(
    epilog="\b\nExamples:\n  streamclf labels\n  streamclf labels rename bills billing\n  streamclf labels retire fax"
)
@redis_options
@click.argument("words", metavar="[rename OLD NEW | retire LABEL]", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print each label's count as one JSON object.")
def labels(redis_url: str, model: str, words: tuple[str, ...], as_json: bool) -> None:
    """List, rename, merge or retire labels. Renaming to a label that exists merges the two."""
    verb, names = action(words, rename=["OLD", "NEW"], retire=["LABEL"])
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
    for old, new in status.aliases.items():
        click.echo(printable(f"{old} is retired." if new is None else f"{old} leads to {new}."))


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
