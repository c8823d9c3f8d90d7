"""The panels of the figure. Each answers one question, with two labels or two hundred."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator, PercentFormatter, StrMethodFormatter

from streamclf.evaluation import scores
from streamclf.evaluation.progressive import Evaluation
from streamclf.evaluation.summaries import LabelSummary, Summary
from streamclf.results import Label, LabelScore

if TYPE_CHECKING:
    from streamclf.models import Model

_COLOURS = ("#2563eb", "#e8890c", "#0f9d77")
_GREY = "#9aa5b1"
_MOST_LABELS = 12  # More would not be legible in a panel.
_GRID = 160


def caption(label: object, length: int = 34) -> str:
    text = "".join(character if character.isprintable() else " " for character in str(label))
    return text if len(text) <= length else text[: length - 1] + "…"


def learning_curve(axes: Axes, evaluations: Sequence[Evaluation], summary: Summary) -> None:
    window = max(min(summary.rows // 2, 20), int(float(f"{summary.rows / 10:.1g}")), 1)
    ends = np.unique(np.linspace(min(summary.rows, max(10, window // 10)), summary.rows, 400).astype(int))
    starts = np.maximum(ends - window, ends // 2)  # A shorter window at first, to show the early climb.
    for evaluation, colour in zip(evaluations, _COLOURS, strict=False):
        earned, possible = (np.concatenate([[0], np.cumsum(points)]) for points in evaluation.points())
        label, main = evaluation.model.settings.method, evaluation is evaluations[0]
        rates = (earned[ends] - earned[starts]) / np.maximum(possible[ends] - possible[starts], 1)
        axes.plot(ends, rates, color=colour, label=label, linewidth=2 if main else 1.2, zorder=3 if main else 2)
    if isinstance(summary, LabelSummary):
        baseline = "always the commonest label"
        axes.axhline(summary.majority_accuracy, color=_GREY, linestyle="--", linewidth=1, label=baseline)
    _title(axes, f"{'Accuracy' if isinstance(summary, LabelSummary) else 'Micro F1'} as it learns")
    axes.set(xlabel="Rows seen", xlim=(0, summary.rows))
    axes.set(ylabel=f"Over the latest rows (up to {window:,})", ylim=(max(0, axes.get_ylim()[0]), 1.005))
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
    axes.legend()


def calibration(axes: Axes, evaluations: Sequence[Evaluation]) -> None:
    axes.plot([0, 1], [0, 1], color=_GREY, linestyle="--", linewidth=1, label="as right as it claims")
    for evaluation, colour in zip(evaluations, _COLOURS, strict=False):
        answers = evaluation.answers()
        if bins := scores.calibration(*answers):
            claimed, right, counts = np.array([(b.confidence, b.accuracy, b.count) for b in bins]).T
            label = f"{evaluation.model.settings.method}, off by {scores.calibration_error(*answers):.1%}"
            layer = 3 if evaluation is evaluations[0] else 2
            enough = counts >= min(10, counts.max())  # A bin of a few answers is noise, and gets no line.
            axes.plot(claimed[enough], right[enough], color=colour, linewidth=1.2, label=label, zorder=layer)
            sizes = 8 + 400 * counts / counts.sum()
            axes.scatter(claimed, right, sizes, color=colour, alpha=0.85, linewidths=0, clip_on=False, zorder=layer)
    _title(axes, "Calibration")
    axes.set(xlabel="Confidence (a larger dot holds more answers)", ylabel="Right")
    axes.set(xlim=(0, 1.02), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    axes.legend(loc="upper left")


def automation(axes: Axes, evaluations: Sequence[Evaluation], summary: Summary) -> None:
    lowest = 0.89
    for evaluation, colour in zip(evaluations, _COLOURS, strict=False):
        curve, main = evaluation.automation(), evaluation is evaluations[0]
        shown = curve.shares >= min(0.02, curve.shares.max(initial=0))  # The first few answers are noise.
        label = evaluation.model.settings.method
        axes.plot(curve.shares[shown], curve.precisions[shown], color=colour, label=label, linewidth=2 if main else 1.2)
        lowest = curve.precisions[shown].min(initial=lowest)
    for point in summary.automation:
        if point.threshold is not None:
            axes.axhline(point.precision, color=_GREY, linestyle="--", linewidth=0.8)
            axes.scatter(point.share, point.precision, 30, color=_COLOURS[0], zorder=4, clip_on=False)
    if isinstance(summary, LabelSummary) and summary.majority_accuracy >= lowest:
        axes.axhline(summary.majority_accuracy, color=_GREY, linewidth=1.2, label="always the commonest label")
    _title(axes, "How much can be automated")
    passed = "answered" if isinstance(summary, LabelSummary) else "of tags kept"
    axes.set(xlabel=f"Share {passed}, surest first ({_judged(evaluations[0])})", ylabel="Right")
    axes.set(xlim=(0, 1.01), ylim=(max(0, lowest - 0.02), 1.003))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
    shares = "\n".join(f"{point.precision:.0%} right: {point.share:.0%} {passed}" for point in summary.automation)
    axes.legend(loc="lower left", title=shares, alignment="left", frameon=True, edgecolor="none", framealpha=1)


def recall_curves(axes: Axes, evaluation: Evaluation, summary: Summary) -> None:
    """Every label has a curve. Among many, only the weakest are named."""
    curves, palette = evaluation.recall_curves(), colormaps["tab10"]
    named = [label for label, _ in _weakest(summary) if label in curves][: palette.N]
    for label, (recalls, precisions) in curves.items():
        if label not in named:
            axes.plot(recalls, precisions, color="#dde3ea", linewidth=0.7, zorder=1)
    lines = [axes.plot(*curves[label], color=palette(at), linewidth=1.5)[0] for at, label in enumerate(named)]
    _title(axes, "Each label's precision against its recall")
    axes.set(xlabel=f"Recall ({_judged(evaluation)})", ylabel="Precision", xlim=(0, 1.01), ylim=(0, 1.02))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    if named:
        title = "The weakest" if len(named) < len(curves) else None
        names = [caption(label, 28) for label in named]
        axes.legend(lines, names, loc="lower left", title=title, fontsize=8, frameon=True, edgecolor="none")


def _judged(evaluation: Evaluation) -> str:
    rows = len(evaluation.truth) - evaluation.settled
    return f"last {rows:,} rows" if evaluation.learns else f"{rows:,} held-out rows"


def confusions(axes: Axes, summary: LabelSummary) -> None:
    if len(summary.per_label) <= _MOST_LABELS:
        _confusion_matrix(axes, summary)
        return
    worst = summary.confusions[:_MOST_LABELS]
    names = [f"{caption(pair.label, 28)} → {caption(pair.predicted, 28)}" for pair in worst]
    _bars(axes, names, {"rows": [pair.count for pair in worst]}, "{:,.0f}")
    _title(axes, "Commonest confusions (true → predicted), in rows")


def weakest_labels(axes: Axes, summary: Summary) -> None:
    candidates = _weakest(summary)
    weakest = candidates[:_MOST_LABELS]
    which = "each label" if len(weakest) == len(summary.per_label) else f"the {len(weakest)} weakest labels"
    _precision_and_recall(axes, weakest, which + " of 10 rows or more" * (len(candidates) < len(summary.per_label)))


def _weakest(summary: Summary) -> list[tuple[Label, LabelScore]]:
    """The weakest first. Among hundreds of tags those would be the ones seen once, so rare ones are left out."""
    frequent = [item for item in summary.per_label.items() if item[1].support >= 10]
    candidates = frequent if len(frequent) >= _MOST_LABELS else list(summary.per_label.items())
    return sorted(candidates, key=lambda item: scores.f1(item[1]))


def commonest_labels(axes: Axes, summary: Summary) -> None:
    _precision_and_recall(axes, list(summary.per_label.items())[:_MOST_LABELS], "the commonest labels")


def _precision_and_recall(axes: Axes, labels: list[tuple[Label, LabelScore]], which: str) -> None:
    names = [f"{caption(label)} ({score.support:,})" for label, score in labels]
    rates = {"precision": [s.precision or 0 for _, s in labels], "recall": [s.recall or 0 for _, s in labels]}
    _bars(axes, names, rates, "{:.1%}")
    axes.set_xlim(0, 1.14)
    axes.legend(loc="upper left", bbox_to_anchor=(0, 0), ncols=2, borderaxespad=0.2)
    _title(axes, f"Precision and recall of {which} (rows in brackets)")


def regions(axes: Axes, model: "Model") -> None:
    """The remembered two-dimensional points, on a map of what the model would answer."""
    examples = [example for example in model.examples() if example.vector is not None]
    if not examples:
        axes.set_axis_off()
        _title(axes, "This method remembers no points")
        return
    points = np.array([example.vector for example in examples])
    labels = np.array([str(example.label) for example in examples])
    names = list(dict.fromkeys(labels.tolist()))
    palette = colormaps["tab10" if len(names) <= 10 else "tab20"]
    colours = {name: palette(number % palette.N) for number, name in enumerate(names)}

    margin = np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1) * 0.08
    (left, bottom), (right, top) = points.min(axis=0) - margin, points.max(axis=0) + margin
    grid = np.dstack(np.meshgrid(np.linspace(left, right, _GRID), np.linspace(bottom, top, _GRID))).reshape(-1, 2)
    answers = model.predict_many([None] * len(grid), vectors=list(grid)).labels
    shades = np.array([(1, 1, 1, 1) if label is None else colours.get(str(label), (1, 1, 1, 1)) for label in answers])
    axes.imshow(
        shades.reshape(_GRID, _GRID, 4), extent=(left, right, bottom, top), origin="lower", alpha=0.2, aspect="auto"
    )

    xs, ys = points.T
    size = np.clip(6000 / len(points), 4, 40)
    dots = [axes.scatter(xs[labels == name], ys[labels == name], s=size, color=colours[name], lw=0) for name in names]
    if len(names) <= 20:
        axes.legend(
            dots,
            [caption(name, 20) for name in names],
            loc="upper left",
            bbox_to_anchor=(1, 1),
            markerscale=(40 / size) ** 0.5,
        )
    _title(axes, "Remembered points and decision regions")


def _confusion_matrix(axes: Axes, summary: LabelSummary) -> None:
    position = {label: number for number, label in enumerate(summary.per_label)}
    support = np.array([score.support for score in summary.per_label.values()])
    counts = np.diag([round((score.recall or 0) * score.support) for score in summary.per_label.values()])
    for pair in summary.confusions:
        counts[position[pair.label], position[pair.predicted]] = pair.count
    shares = counts / np.maximum(support, 1)[:, None]
    shades = LinearSegmentedColormap.from_list("shares", ["#f7f9fc", _COLOURS[0]])
    axes.imshow(shares**0.6, cmap=shades, vmin=0, vmax=1, aspect="auto")  # The root lets small confusions show.
    size = 12 if len(position) < 6 else 9
    for (row, column), count in np.ndenumerate(counts):
        colour = "white" if shares[row, column] > 0.5 else None
        axes.text(column, row, f"{count:,}" if count else "", ha="center", va="center", color=colour, size=size)
    names = [caption(label, 20) for label in position]
    crowded = max(len(name.encode()) for name in names) * len(names) > 66
    axes.set_xticks(
        range(len(names)), names, rotation=35 * crowded, ha="right" if crowded else "center", rotation_mode="anchor"
    )
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    _title(axes, "Confusions, in rows")


def _bars(axes: Axes, names: list[str], series: dict[str, list[float]], form: str) -> None:
    height = 0.76 / len(series)
    for number, (label, values) in enumerate(series.items()):
        middles = np.arange(len(names)) + (number + 0.5) * height - 0.38
        bars = axes.barh(middles, values, height, color=(_COLOURS[0], "#a9c2f8")[number], label=label)
        axes.bar_label(bars, fmt=form, padding=4, size=8 if len(names) * len(series) > 16 else 10)
    axes.set_yticks(range(len(names)), names, size=9 if max(map(len, names), default=0) > 30 else 10)
    axes.set(xticks=[], ylim=(max(len(names), 3) - 0.4, -0.6))
    axes.margins(x=0.12)
    axes.tick_params(length=0)
    axes.spines["bottom"].set_visible(False)
    axes.spines["left"].set_bounds(-0.5, len(names) - 0.5)


def _title(axes: Axes, text: str) -> None:
    """Over the whole panel, since long labels push the axes far to the right."""
    axes.figure.suptitle(text, x=0.024, ha="left", size=12)
