"""A model's status and snapshots, for people."""

from datetime import datetime

import click

from streamclf.cli.terminal import percent, print_table, printable
from streamclf.client import Snapshot, Status
from streamclf.results import LabelScore

_MOST_LABELS, _MOST_CONFUSIONS = 20, 5


def print_status(status: Status) -> None:
    if status.exists:
        _print_model(status)
    else:
        click.echo(f"There is no model {status.model!r} yet. The first worker makes it.")
    click.echo()
    if status.workers:
        rows = [
            (worker.name, worker.state, f"{worker.lag:,}", f"{worker.uptime:,.0f} s", _megabytes(worker.memory))
            for worker in status.workers
        ]
        print_table(["worker", "state", ">lag", ">up", ">peak memory"], rows)
    else:
        click.echo("No worker is running. Start one: streamclf worker")
    click.echo()
    click.echo("Waiting: " + ", ".join(f"{count:,} in {stream}" for stream, count in status.backlog.items()) + ".")
    click.echo(f"Answered {status.counters['answered']:,}; {status.lengths['review']:,} to review.")
    if status.rejections:
        click.echo("Rejected: " + ", ".join(f"{count:,} {code}" for code, count in status.rejections.items()) + ".")
    click.echo(f"Redis holds {_megabytes(status.redis_bytes)}, with {len(status.snapshots)} snapshots.")
    for stalled in status.stalled:
        click.echo(
            f"Stalled: group {printable(stalled.group)} has left an entry of {stalled.stream} waiting for "
            f"{stalled.seconds:,.0f} s. The stream cannot be trimmed past it."
        )


def _print_model(status: Status) -> None:
    click.echo(
        f"Model {status.model}: {status.learned:,} learnt, {len(status.labels):,} labels, "
        f"{status.features:,} features, {status.remembered:,} examples remembered."
    )
    if status.accuracy is not None:
        click.echo(f"Accuracy {percent(status.accuracy)} on the last {status.samples:,} samples.")
    if status.labels:
        click.echo()
        rows = []
        for label, count in sorted(status.labels.items(), key=lambda pair: -pair[1])[:_MOST_LABELS]:
            score = status.per_label.get(label, LabelScore(None, None, 0))
            rows.append((label, f"{count:,}", percent(score.precision), percent(score.recall)))
        print_table(["label", ">examples", ">precision", ">recall"], rows)
    if len(status.labels) > _MOST_LABELS:
        click.echo(f"and {len(status.labels) - _MOST_LABELS:,} more; --json has them all.")
    if status.confusions:
        click.echo()
        confusions = [(each.label, each.predicted, f"{each.count:,}") for each in status.confusions[:_MOST_CONFUSIONS]]
        print_table(["label", "taken for", ">times"], confusions)
    for drift in status.drifts:
        labels = printable(", ".join(map(str, drift.labels[:_MOST_CONFUSIONS])))
        labels += ", …" * (len(drift.labels) > _MOST_CONFUSIONS)
        click.echo(f"Drift after {drift.at:,} learnt, in {labels}" + (" (since undone)." if drift.undone else "."))


def print_snapshots(snapshots: list[Snapshot]) -> None:
    rows = [
        (
            snapshot.name,
            f"{datetime.fromtimestamp(snapshot.time):%Y-%m-%dT%H:%M:%S}",
            snapshot.kind,
            f"{snapshot.learned:,}",
            snapshot.position.entry,
            _megabytes(snapshot.size),
        )
        for snapshot in snapshots
    ]
    print_table(["snapshot", "taken", "kind", ">learnt", "last entry", ">size"], rows)


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
