"""A model's status and snapshots, for people."""

from collections.abc import Iterator
from datetime import datetime, timedelta

import click

from streamclf.cli.names import threshold_notes
from streamclf.cli.options import aimed
from streamclf.cli.terminal import estimate, percent, print_table, printable, shorten
from streamclf.client import Snapshot, Status
from streamclf.results import Drift, LabelScore, Report, Traffic, fold_label

_MOST_LABELS, _MOST_CONFUSIONS, _MOST_HOLDS = 20, 5, 5


def print_status(status: Status) -> None:
    if status.exists:
        _print_model(status)
    else:
        click.echo(f"There is no model {status.model!r} yet. The first worker makes it.")
    if status.problem:
        click.echo(printable(f"Problem: {aimed(status.problem)}"))
    click.echo()
    if status.workers:
        rows = [
            (worker.name, worker.state, f"{worker.lag:,}", f"{worker.uptime:,.0f} s", _megabytes(worker.memory))
            for worker in status.workers
        ]
        print_table(["worker", "state", ">lag", ">up", ">peak memory"], rows)
    else:
        click.echo(aimed("No worker is running. Start one: streamclf worker"))
    click.echo()
    click.echo("Waiting: " + ", ".join(f"{count:,} in {stream}" for stream, count in status.queued.items()) + ".")
    if status.jobs:
        click.echo(f"Erasures, rebuilds or the like that are not finished: {status.jobs:,}.")
    click.echo(f"Answered {status.counters['answered']:,}; {status.lengths['review']:,} to review.")
    if dismissed := status.counters["audits_dismissed"]:
        click.echo(f"Audits that were dismissed: {dismissed:,}. If they were the hard ones, the accuracy is too high.")
    if status.requests_since:
        since, span = (
            _local(status.requests_since),
            timedelta(seconds=max(0, round(status.time - status.requests_since))),
        )
        click.echo(f"Late labels can reach requests back to {since} ({span} ago).")
    if status.unknown_fields:
        seen = sorted(status.unknown_fields.items(), key=lambda pair: -pair[1])[:_MOST_LABELS]
        names = ", ".join(f"{name} ({count:,})" for name, count in seen)
        click.echo(printable(f"Unknown fields were ignored: {names}. To learn from one, put it in `fields`."))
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
    for line in [
        *_accuracy_notes(status),
        *_traffic_notes(status.traffic),
        *_routing_notes(status),
        *map(printable, status.notes),
        *threshold_notes(status, status.settings),
        *drift_notes(status.drifts),
        *hold_notes(status),
    ]:
        click.echo(line)
    if status.labels:
        click.echo()
        print_labels(status, _MOST_LABELS)
    if status.confusions:
        click.echo()
        confusions = [(each.label, each.predicted, f"{each.count:,}") for each in status.confusions[:_MOST_CONFUSIONS]]
        print_table(["label", "taken for", ">times"], confusions)
    if status.sources:
        click.echo()
        _print_sources(status)


def _accuracy_notes(report: Report) -> Iterator[str]:
    figure = estimate(report.accuracy, report.accuracy_interval)
    if report.accuracy is None:
        if report.learned:
            yield f"The accuracy is unknown. {report.basis.explanation}"
    elif report.stale:
        since = f" {report.age:,} labels have come since that were no fair samples, such as mistakes or repeats."
        yield f"The accuracy is old: it was {figure}. {report.basis.explanation}{since * bool(report.age)}"
    else:
        yield f"{'Agreement' if report.basis.kind == 'machine' else 'Accuracy'} {figure}. {report.basis.explanation}"


def _traffic_notes(traffic: Traffic) -> Iterator[str]:
    if traffic.changed:
        yield printable(traffic.explanation)
        if traffic.words:
            yield printable(f"  New words: {', '.join(traffic.words)}")
        yield from (f"  Such as: {shorten(text, 100)}" for text in traffic.examples)


def _routing_notes(status: Status) -> Iterator[str]:
    if status.automation:
        points = [point for point in status.automation if round(100 * point.precision) in (90, 95, 99)]
        shares = (f"{percent(point.share)} at {point.precision:.0%}" for point in points)
        yield f"Can be automated, by precision: {', '.join(shares)}."
    if status.routing and status.settings:
        target, routing = f"precision={status.settings.precision:g}", status.routing
        if status.traffic.changed:
            yield f"Until audits of the new requests come, {target} is not promised."
        elif not routing.promised and status.stale:
            yield f"The evidence is too old to promise {target}. Label some audits."
        elif not routing.promised and status.settings.recall:
            yield f"The model does not promise {target}: it has too few samples, or a recall target comes first."
        elif not routing.promised:
            yield f"{routing.samples:,} samples are too few to promise {target}."
        elif routing.threshold is None:
            yield f"No threshold reaches {target}, so the model abstains."
        else:
            yield f"To keep {target}, the model answers at a confidence of {routing.threshold:.3f} or more."
    scores = {fold_label(label): score for label, score in status.per_label.items()}
    for name, wanted in status.settings.recall.items() if status.settings else ():
        score = scores.get(fold_label(status.aliases.get(fold_label(name)) or name))
        found = estimate(score.recall, score.recall_interval) if score and score.recall is not None else "unknown"
        yield printable(f"The recall of {name} is {found}, and its target is {wanted:.0%}.")


def drift_notes(drifts: list[Drift]) -> Iterator[str]:
    """When labels changed their meaning, and what the model did."""
    in_force = [drift for drift in drifts if drift.followed and not drift.undone]
    for drift in drifts:
        labels = ", ".join(map(str, drift.labels[:_MOST_CONFUSIONS])) + ", …" * (len(drift.labels) > _MOST_CONFUSIONS)
        if not drift.followed:
            consequence = "The model was not switched, since drift=report."
        elif drift.undone:
            consequence = "The model was switched, and has since been switched back."
        else:
            consequence = "The model was switched to their new meaning."
            consequence += aimed(" To take that back: streamclf drift --undo") * (drift is in_force[-1])
        yield printable(f"Drift after {drift.at:,} learnt{f', in {labels}' * bool(labels)}. {consequence}")


def hold_notes(report: Report) -> Iterator[str]:
    """Which labels are held back and why, the newest hold first."""
    if not report.held:
        if report.holding:
            yield "Labels like the latest ones are being held back, and the model remembers none of those that it held."
        return
    yield f"{_labels(report.held)} {'is' if report.held == 1 else 'are'} held back: remembered, but not taught."
    for hold in report.holds[::-1][:_MOST_HOLDS]:
        commonest, more = ", ".join(map(str, hold.labels)), " More like them are arriving." * hold.ongoing
        held = _labels(hold.examples) + f" (mostly {commonest})" * bool(commonest)
        yield printable(f"  Hold {hold.number}: {held}, noticed after {hold.at:,} learnt. {hold.why()}{more}")
        yield aimed(f"    To see them: streamclf examples --hold {hold.number}")
    if len(report.holds) > _MOST_HOLDS:
        yield aimed("  The rest are in older holds. To list every hold: streamclf drift --json")
    yield aimed("If all of them are right: streamclf drift --teach-held")


def _labels(count: int) -> str:
    return f"{count:,} label" + "s" * (count != 1)


def print_labels(report: Report, most: int | None = None) -> None:
    rows = []
    for label, count in sorted(report.labels.items(), key=lambda pair: -pair[1])[:most]:
        score = report.per_label.get(label, LabelScore(None, None, 0))
        rates = estimate(score.precision, score.precision_interval), estimate(score.recall, score.recall_interval)
        rows.append((label, f"{count:,}", *rates))
    print_table(["label", ">examples", ">precision", ">recall"], rows)
    if len(report.labels) > len(rows):
        click.echo(aimed(f"and {len(report.labels) - len(rows):,} more; `streamclf labels` lists them all."))


def _print_sources(report: Report) -> None:
    """Those who contradict the model most come first."""
    sources = sorted(report.sources.items(), key=lambda pair: -pair[1].contradicted / (pair[1].judged + 10))
    rows = []
    for name, score in sources[:_MOST_LABELS]:
        rate = f"{percent(score.contradicted / score.judged)} of {score.judged:,}" if score.judged else "-"
        rows.append((name, f"{score.examples:,}", rate))
    print_table(["source", ">remembered", ">contradicts a confident model"], rows)
    if len(sources) > len(rows):
        click.echo(f"and {len(sources) - len(rows):,} more; --json has them all.")


def print_snapshots(snapshots: list[Snapshot]) -> None:
    rows = [
        (
            snapshot.name,
            _local(snapshot.time),
            snapshot.kind,
            f"{snapshot.learned:,}",
            snapshot.position.entry,
            _megabytes(snapshot.size),
        )
        for snapshot in snapshots
    ]
    print_table(["snapshot", "taken", "kind", ">learnt", "last entry", ">size"], rows)


def _local(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%dT%H:%M:%S}"


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
