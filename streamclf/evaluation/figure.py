"""The picture of an evaluation: its panels laid out, in fonts that can spell its labels."""

import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from streamclf.errors import InputError, StreamclfError

try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine
except ImportError:
    cure = 'Install the extra streamclf[plot]: in a clone, pip install ".[plot]".'
    raise StreamclfError(f"A plot needs matplotlib. {cure}") from None

from streamclf.evaluation import panels
from streamclf.evaluation.progressive import Evaluation
from streamclf.evaluation.summaries import LabelSummary, Summary

SUFFIXES = (".png", ".svg", ".pdf")
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # A label may hold dollar signs.
    "text.color": "#1f2933",
    "axes.labelcolor": "#52606d",
    "axes.edgecolor": "#cbd2d9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#eef1f4",
    "xtick.color": "#cbd2d9",
    "ytick.color": "#cbd2d9",
    "xtick.labelcolor": "#3e4c59",
    "ytick.labelcolor": "#3e4c59",
    "legend.frameon": False,
}


def check_path(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"Cannot tell a picture format from the name {path}. End it in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")


def draw(evaluations: Sequence[Evaluation], name: str, path: Path, *, points: bool = False) -> set[str]:
    """Draw the first evaluation, beside the others' curves. Return the characters that no installed font has."""
    first = evaluations[0]
    summary = first.summary()
    title = f"{panels.caption(name, 60)}: {_headline(summary, held_out=not first.learns)}"
    families, missing = _fonts([title, *map(panels.caption, summary.per_label)])
    with matplotlib.rc_context(_STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(20, 10.4), layout=ConstrainedLayoutEngine(w_pad=0.15, h_pad=0.1))
        figure.suptitle(title, x=0.012, ha="left", fontsize=17)
        grid = figure.add_gridspec(2, 3)
        cells = (figure.add_subfigure(grid[cell]).subplots() for cell in range(6))
        curve, calibration, automation, left, right, recall = cells
        learning = [evaluation.learning for evaluation in evaluations]
        panels.learning_curve(curve, learning, summary if first.learns else first.learning.summary())
        panels.recall_curves(recall, first, summary)
        panels.calibration(calibration, evaluations)
        panels.automation(automation, evaluations, summary)
        if isinstance(summary, LabelSummary):
            panels.confusions(left, summary)
        else:
            panels.commonest_labels(left, summary)
        if points and isinstance(summary, LabelSummary):
            panels.regions(right, first.model)
        else:
            panels.weakest_labels(right, summary)
        figure.savefig(path, dpi=120)
    return missing


def _headline(summary: Summary, *, held_out: bool) -> str:
    if isinstance(summary, LabelSummary):
        score, (low, high) = f"{summary.accuracy:.1%} right", summary.accuracy_interval
        baseline = summary.majority_accuracy
    else:
        score, (low, high) = f"micro F1 {summary.micro_f1:.1%}", summary.micro_f1_interval
        baseline = summary.majority_micro_f1
    rows = f"{summary.rows:,} {'held-out ' * held_out}rows"
    return f"{score} ({low:.1%} to {high:.1%}) over {rows}, where the commonest label alone gets {baseline:.1%}"


def _fonts(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Font families that cover the texts between them, and the characters that are still missing."""

    def rank(font: font_manager.FontEntry) -> tuple[object, ...]:
        plain = font.weight == 400 and font.style == "normal"
        return (
            font.name != "DejaVu Sans",
            not plain,
            "Sans" not in font.name,
            "Mono" in font.name,
            " SC" not in font.name,
        )

    families, missing = [], set("".join(texts))
    for font in sorted(font_manager.fontManager.ttflist, key=rank):
        if missing and not font.name.startswith("Last Resort"):
            known = font_manager.get_font(font.fname).get_charmap()
            if covered := {character for character in missing if ord(character) in known}:
                families.append(font.name)
                missing -= covered
    return families, missing
