"""`streamclf eval`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from streamclf.cli.options import settings_options
from streamclf.cli.reading import file_options, labelled_file, should_shuffle
from streamclf.cli.terminal import estimate, note, percent, print_json, print_table, printable, progress
from streamclf.common.fingerprints import identity
from streamclf.errors import InputError
from streamclf.files import Examples, Layout
from streamclf.files.table import Batch, counted, listing
from streamclf.results import NONE, fold_label
from streamclf.settings import Settings

if TYPE_CHECKING:
    from streamclf.evaluation.progressive import Evaluation
    from streamclf.evaluation.summaries import LabelSummary, Summary, TagSummary

_COMPARED = ("blend", "bayes", "knn")


@click.command(
    "eval",
    epilog="""\b
Examples:
  streamclf eval tickets.xlsx
  streamclf eval news.csv --text title --text body --label topic --json
  streamclf eval tickets.csv --field subject --field body --field tier
  streamclf eval posts.jsonl --method tags
  streamclf eval march.csv --test april.csv --precision 0.95
  streamclf eval tickets.xlsx --compare --plot report.png
""",
)
@click.argument("file")
@click.option("--test", metavar="FILE", help="Score on these rows, which the model does not learn.")
@click.option("--json", "as_json", is_flag=True, help="Print the scores as JSON.")
@click.option("--compare", is_flag=True, help="Score the blend, Naive Bayes and the kNN memory side by side.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the results: .png, .svg or .pdf.")
@click.option("--shuffle/--no-shuffle", default=None, help="Mix the rows. By default, only if grouped by label.")
@file_options(labelled=True)
@settings_options
def evaluate(
    file: str,
    test: str | None,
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
    if file == test == "-":
        raise click.UsageError("Only one of the two files can be standard input.")
    with ExitStack() as stack:
        examples = stack.enter_context(labelled_file(file, layout := replace(layout, tags=tags)))
        examples.check_labels(chosen.max_labels)
        if len(examples.counts) < 2 and not tags:
            only = f"has only the label {next(iter(examples.counts))!r}"
            raise InputError(f"{examples.name} {only}, and a model needs two labels to choose between.", "bad_file")
        scored = stack.enter_context(labelled_file(test, layout)) if test else examples
        facts = {"skipped": scored.skipped} | ({"repeated": _compare_files(examples, scored)} if test else {})
        shuffle = should_shuffle(examples, shuffle)
        evaluations = [_learn(examples, chosen.changed(method=method), shuffle, bool(plot)) for method in methods]
        if test:
            evaluations = [_feed(each.held_out(), _spelt_like(examples, scored), scored.rows) for each in evaluations]

    _note_changes(evaluations[0])
    if plot:
        missing = figure.draw(evaluations, Path(scored.name).name, plot, points=examples.dimensions == 2)
        note(f"Drew {plot}.")
        if missing:
            note(f"No installed font has {''.join(sorted(missing)[:8])}. Install one that does, such as Noto.")
    summaries = [evaluation.summary() for evaluation in evaluations]
    if as_json:
        compared = {"methods": {summary.method: summary for summary in summaries}} if compare else {}
        print_json(msgspec.structs.asdict(summaries[0]) | facts | {"shuffled": shuffle} | compared)
    else:
        _print_labels(summaries[0])
        _print_scores(summaries)
        _print_automation(summaries[0], held_out=bool(test))
        _print_shortcomings(summaries[0])


def _learn(examples: Examples, settings: Settings, shuffle: bool, curves: bool) -> "Evaluation":
    from streamclf.evaluation.progressive import LabelEvaluation, TagEvaluation
    from streamclf.models import create, warm_up

    warm_up(settings.method)
    kind = TagEvaluation if examples.tags else LabelEvaluation
    return _feed(kind(create(settings), curves=curves), examples.batches(shuffle=shuffle), examples.rows)


def _feed(evaluation: "Evaluation", batches: Iterator[Batch], rows: int) -> "Evaluation":
    settings = evaluation.model.settings
    with progress(f"{'Learning' if evaluation.learns else 'Testing'} ({settings.method})") as advance:
        for batch in batches:
            for piece in batch.pieces(200 if settings.encoder else 2500):  # An encoder is slow: keep the bar moving.
                evaluation.add(piece.texts, piece.labels, piece.ids, piece.vectors)
                advance(len(evaluation.truth) / rows)
    return evaluation


def _spelt_like(learnt: Examples, test: Examples) -> Iterator[Batch]:
    """The test's rows, with the other file's spelling of each label."""
    known = {fold_label(label): label for label in learnt.counts}
    spell = {label: known.get(fold_label(label), label) for label in test.counts}.__getitem__
    for batch in test.batches():
        yield batch._replace(labels=[list(map(spell, each)) if test.tags else spell(each) for each in batch.labels])


def _compare_files(learnt: Examples, test: Examples) -> int:
    """Say what makes the test unfair either way. Returns how many of its rows the other file has too."""

    def identities(examples: Examples) -> Iterator[bytes | None]:
        return (each for batch in examples.batches() for each in map(identity, batch.texts, batch.vectors))

    known = set(map(fold_label, [*learnt.counts, NONE]))
    if new := [repr(label) for label in test.counts if fold_label(label) not in known]:
        note(f"{learnt.name} has no row of {listing(new)}, so the model gets all of those wrong.")
    if repeated := sum(map(set(identities(learnt)).__contains__, identities(test))):
        where = f"{counted(repeated, 'row')} of the {test.rows:,} in {test.name}"
        note(f"{learnt.name} also has {where}. Unless real traffic repeats as often, that flatters the model.")
    return repeated


def _note_changes(evaluation: "Evaluation") -> None:
    report = evaluation.model.report()
    for drift in report.drifts:
        labels = listing(list(map(repr, drift.labels))) if drift.labels else "some labels"
        note(f"Near row {drift.at:,}, the meaning of {labels} changed.")
    for hold in report.holds:
        note(f"Near row {hold.at:,}, the model held back {counted(hold.examples, 'label')}. {hold.why()}")


def _print_labels(summary: "Summary") -> None:
    from streamclf.evaluation.scores import f1
    from streamclf.evaluation.summaries import LabelSummary

    confusions = summary.confusions if isinstance(summary, LabelSummary) else []
    taken_for = {pair.label: f"{pair.predicted} ({pair.count:,})" for pair in reversed(confusions)}
    rows = [
        (
            label,
            f"{score.support:,}",
            estimate(score.precision, score.precision_interval),
            estimate(score.recall, score.recall_interval),
            percent(f1(score)),
            taken_for.get(label, ""),
        )
        for label, score in summary.per_label.items()
    ]
    click.echo()
    print_table(["label", ">rows", ">precision", ">recall", ">F1", "most often taken for" * bool(confusions)], rows)


def _print_scores(summaries: list["Summary"]) -> None:
    from streamclf.evaluation.summaries import LabelSummary

    columns = [
        (_label_scores(summary) if isinstance(summary, LabelSummary) else _tag_scores(summary))
        | {
            "calibration error": (_decimal(summary.calibration_error), ""),
            "abstained (counted as wrong)": (f"{summary.abstained:,}", ""),
            "seconds": (f"{summary.seconds:.2f}", ""),
        }
        for summary in summaries
    ]
    click.echo()
    headings = ["", *(f">{summary.method}" for summary in summaries), ">always the commonest label"]
    rows = [(name, *(column[name][0] for column in columns), baseline) for name, (_, baseline) in columns[0].items()]
    print_table(headings, [row for row in rows if any(row[1:])])
    click.echo("A range in brackets is the 95% interval.")


def _label_scores(summary: "LabelSummary") -> dict[str, tuple[str, str]]:
    """Each figure, and that of the baseline."""
    return {
        "accuracy": (estimate(summary.accuracy, summary.accuracy_interval), percent(summary.majority_accuracy)),
        "  over the last fifth": ("" if summary.final_accuracy is None else percent(summary.final_accuracy), ""),
        "  of the answers given": (estimate(summary.precision, summary.precision_interval), ""),
        "macro F1": (estimate(summary.macro_f1, summary.macro_f1_interval), percent(summary.majority_macro_f1)),
        "log loss": (_decimal(summary.log_loss), ""),
    }


def _tag_scores(summary: "TagSummary") -> dict[str, tuple[str, str]]:
    return {
        "micro F1": (estimate(summary.micro_f1, summary.micro_f1_interval), percent(summary.majority_micro_f1)),
        "  over the last fifth": ("" if summary.final_micro_f1 is None else percent(summary.final_micro_f1), ""),
        "precision": (percent(summary.precision), ""),
        "recall": (percent(summary.recall), ""),
        "macro F1": (estimate(summary.macro_f1, summary.macro_f1_interval), percent(summary.majority_macro_f1)),
        "rows with exactly their tags": (estimate(summary.exact_match, summary.exact_match_interval), ""),
    }


def _print_automation(summary: "Summary", *, held_out: bool) -> None:
    rows = [
        (
            f"{point.precision:.0%}",
            "none" if point.threshold is None else estimate(point.share, point.share_interval),
            _decimal(point.threshold),
            "" if point.missed is None else f"{point.missed:.0%} of {point.weakest}",
        )
        for point in summary.automation
    ]
    judged = ("" if held_out else "last ") + counted(summary.automation_rows, "held-out row" if held_out else "row")
    click.echo(f"\nWhat could be automated, judged in hindsight on the {judged}:")
    headings = [">tags right", ">tags kept"] if summary.method == "tags" else [">answers right", ">rows answered"]
    print_table([*headings, ">least confidence", "answered wrongly even so" * any(row[3] for row in rows)], rows)


def _print_shortcomings(summary: "Summary") -> None:
    unfound = [(label, score.support) for label, score in summary.per_label.items() if score.recall == 0]
    if unfound:
        labels = listing([f"{label!r} ({counted(rows, 'row')})" for label, rows in unfound])
        click.echo(printable(f"The model never found {labels}."))
    if not summary.beats_majority:
        click.echo(
            printable(f"These rows do not show it to be better than always answering {summary.majority_label!r}.")
        )


def _decimal(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
