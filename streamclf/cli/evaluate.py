"""`streamclf eval`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from streamclf.cli.options import settings_options
from streamclf.cli.reading import file_options, labelled_file, should_shuffle
from streamclf.cli.terminal import note, percent, print_json, print_table, progress
from streamclf.errors import InputError
from streamclf.files import Examples, Layout
from streamclf.files.table import counted, listing
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.evaluation.progressive import Evaluation, LabelSummary, Summary, TagSummary

_COMPARED = ("blend", "bayes", "knn")


@click.command(
    "eval",
    epilog="""\b
Examples:
  streamclf eval tickets.xlsx
  streamclf eval news.csv --text title --text body --label topic --json
  streamclf eval tickets.csv --field subject --field body --field tier
  streamclf eval posts.jsonl --method tags
  streamclf eval tickets.xlsx --compare --plot report.png
""",
)
@click.argument("file")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--compare", is_flag=True, help="Score the blend, Naive Bayes and the kNN memory side by side.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the results: .png, .svg or .pdf.")
@click.option("--shuffle/--no-shuffle", default=None, help="Mix the rows. By default, only if grouped by label.")
@file_options(labelled=True)
@settings_options
def evaluate(
    file: str,
    as_json: bool,
    compare: bool,
    plot: Path | None,
    shuffle: bool | None,
    layout: Layout,
    settings: dict[str, Any],
) -> None:
    """Measure how well a new model learns FILE: each row is predicted, then learnt. Needs no Redis."""
    if plot:
        from streamclf.evaluation import figure

        figure.check_path(plot)
    chosen = Settings().changed(**settings)
    tags = chosen.method == "tags"
    if tags and compare:
        raise click.UsageError("--compare is for one label a row: only --method tags learns several.")
    methods = dict.fromkeys([chosen.method, *_COMPARED * compare])
    with labelled_file(file, replace(layout, tags=tags)) as examples:
        examples.check_labels(chosen.max_labels)
        if len(examples.counts) < 2 and not tags:
            only = f"has only the label {next(iter(examples.counts))!r}"
            raise InputError(f"{examples.name} {only}, and a model needs two labels to choose between.", "bad_file")
        shuffle = should_shuffle(examples, shuffle)
        evaluations = [_evaluate(examples, chosen.changed(method=method), shuffle) for method in methods]

    _note_changes(evaluations[0])
    if plot:
        missing = figure.draw(evaluations, Path(examples.name).name, plot, points=examples.dimensions == 2)
        note(f"Drew {plot}.")
        if missing:
            note(f"No installed font has {''.join(sorted(missing)[:8])}. Install one that does, such as Noto.")
    summaries = [evaluation.summary() for evaluation in evaluations]
    if as_json:
        compared = {"methods": {summary.method: summary for summary in summaries}} if compare else {}
        print_json(msgspec.structs.asdict(summaries[0]) | {"skipped": examples.skipped, "shuffled": shuffle} | compared)
    else:
        _print_labels(summaries[0])
        _print_scores(summaries)
        _print_automation(summaries[0])


def _evaluate(examples: Examples, settings: Settings, shuffle: bool) -> "Evaluation":
    from streamclf.evaluation.progressive import LabelEvaluation, TagEvaluation
    from streamclf.models import create, warm_up

    warm_up(settings.method)
    evaluation = TagEvaluation(create(settings)) if examples.tags else LabelEvaluation(create(settings))
    with progress(f"Learning ({settings.method})") as advance:
        for batch in examples.batches(shuffle=shuffle):
            for piece in batch.pieces(200 if settings.encoder else 2500):  # An encoder is slow: keep the bar moving.
                evaluation.add(piece.texts, piece.labels, piece.ids, piece.vectors)
                advance(len(evaluation.truth) / examples.rows)
    return evaluation


def _note_changes(evaluation: "Evaluation") -> None:
    report = evaluation.model.report()
    for drift in report.drifts:
        labels = listing(list(map(repr, drift.labels))) if drift.labels else "some labels"
        note(f"Near row {drift.at:,}, the meaning of {labels} changed.")
    for hold in report.holds:
        note(f"Near row {hold.at:,}, the model held back {counted(hold.examples, 'label')}. {hold.why()}")


def _print_labels(summary: "Summary") -> None:
    from streamclf.evaluation.progressive import LabelSummary
    from streamclf.evaluation.scores import f1

    confusions = summary.confusions if isinstance(summary, LabelSummary) else []
    taken_for = {pair.label: f"{pair.predicted} ({pair.count:,})" for pair in reversed(confusions)}
    rows = [
        (
            label,
            f"{score.support:,}",
            *map(percent, (score.precision, score.recall, f1(score))),
            taken_for.get(label, ""),
        )
        for label, score in summary.per_label.items()
    ]
    click.echo()
    print_table(["label", ">rows", ">precision", ">recall", ">F1", "most often taken for" * bool(confusions)], rows)


def _print_scores(summaries: list["Summary"]) -> None:
    from streamclf.evaluation.progressive import LabelSummary

    columns = [
        (_label_scores(summary) if isinstance(summary, LabelSummary) else _tag_scores(summary))
        | {
            "calibration error": _decimal(summary.calibration_error),
            "abstained (counted as wrong)": f"{summary.abstained:,}",
            "seconds": f"{summary.seconds:.2f}",
        }
        for summary in summaries
    ]
    click.echo()
    headings = ["", *(f">{summary.method}" for summary in summaries)]
    print_table(headings, [(name, *(column[name] for column in columns)) for name in columns[0]])


def _label_scores(summary: "LabelSummary") -> dict[str, str]:
    return {
        "accuracy": percent(summary.accuracy),
        "  over the last fifth": percent(summary.final_accuracy),
        "  of always the commonest label": percent(summary.majority_accuracy),
        "macro F1": percent(summary.macro_f1),
        "log loss": _decimal(summary.log_loss),
    }


def _tag_scores(summary: "TagSummary") -> dict[str, str]:
    return {
        "micro F1": percent(summary.micro_f1),
        "  over the last fifth": percent(summary.final_micro_f1),
        "precision": percent(summary.precision),
        "recall": percent(summary.recall),
        "macro F1": percent(summary.macro_f1),
        "rows with exactly their tags": percent(summary.exact_match),
    }


def _print_automation(summary: "Summary") -> None:
    rows = [(f"{point.precision:.0%}", percent(point.share), _decimal(point.threshold)) for point in summary.automation]
    click.echo(f"\nWhat could be automated, judged in hindsight on the last {counted(summary.automation_rows, 'row')}:")
    headings = [">tags right", ">tags kept"] if summary.method == "tags" else [">answers right", ">rows answered"]
    print_table([*headings, ">least confidence"], rows)


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
