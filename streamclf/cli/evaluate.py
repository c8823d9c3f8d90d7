"""`streamclf eval`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
import msgspec

from streamclf.cli.options import settings_options
from streamclf.cli.reading import file_options, labelled_file, should_shuffle
from streamclf.cli.terminal import note, percent, print_json, print_table, progress
from streamclf.files import Examples, Layout
from streamclf.settings import Method, Settings

if TYPE_CHECKING:
    from streamclf.evaluation.rehearsal import Rehearsal, Summary


@click.command(
    "eval",
    epilog="""\b
Examples:
  streamclf eval tickets.xlsx
  streamclf eval news.csv --text title --text body --label topic --json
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
    methods = dict.fromkeys([chosen.method, *get_args(Method) * compare])
    with labelled_file(file, layout) as examples:
        examples.check_labels(chosen.max_labels)
        shuffle = should_shuffle(examples, shuffle)
        rehearsals = [_rehearse(examples, chosen.changed(method=method), shuffle) for method in methods]

    if plot:
        missing = figure.draw(rehearsals, Path(examples.name).name, plot, points=examples.dimensions == 2)
        note(f"Drew {plot}.")
        if missing:
            note(f"No installed font has {''.join(sorted(missing)[:8])}. Install one that does, such as Noto.")
    summaries = [rehearsal.summary() for rehearsal in rehearsals]
    if as_json:
        compared = {"methods": {summary.method: summary for summary in summaries}} if compare else {}
        print_json(msgspec.structs.asdict(summaries[0]) | {"skipped": examples.skipped, "shuffled": shuffle} | compared)
    else:
        _print_labels(summaries[0])
        _print_scores(summaries)


def _rehearse(examples: Examples, settings: Settings, shuffle: bool) -> "Rehearsal":
    from streamclf.evaluation.rehearsal import Rehearsal
    from streamclf.models import create, warm_up

    warm_up()
    rehearsal = Rehearsal(create(settings))
    with progress(f"Learning ({settings.method})") as advance:
        for batch in examples.batches(shuffle=shuffle):
            for piece in batch.pieces(200 if settings.encoder else 2500):  # An encoder is slow: keep the bar moving.
                rehearsal.add(*piece)
                advance(len(rehearsal.truth) / examples.rows)
    return rehearsal


def _print_labels(summary: "Summary") -> None:
    from streamclf.evaluation.scores import f1

    taken_for = {pair.label: f"{pair.predicted} ({pair.count:,})" for pair in reversed(summary.confusions)}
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
    print_table(["label", ">rows", ">precision", ">recall", ">F1", "most often taken for"], rows)


def _print_scores(summaries: list["Summary"]) -> None:
    def decimal(value: float | None) -> str:
        return "-" if value is None else f"{value:.3f}"

    columns = [
        {
            "accuracy": percent(summary.accuracy),
            "  over the last fifth": percent(summary.final_accuracy),
            "  of always the commonest label": percent(summary.majority_accuracy),
            "macro F1": percent(summary.macro_f1),
            "log loss": decimal(summary.log_loss),
            "calibration error": decimal(summary.calibration_error),
            "abstained (counted as wrong)": f"{summary.abstained:,}",
            "seconds": f"{summary.seconds:.2f}",
        }
        for summary in summaries
    ]
    click.echo()
    headings = ["", *(f">{summary.method}" for summary in summaries)]
    print_table(headings, [(name, *(column[name] for column in columns)) for name in columns[0]])
