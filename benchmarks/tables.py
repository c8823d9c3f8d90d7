"""Markdown tables, printed a row at a time so that a long section shows its progress."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, geometric_mean, median

Summary = tuple[str, Callable[[list[float]], float]]

MEAN: Summary = ("mean", fmean)
GEOMETRIC_MEAN: Summary = ("geometric mean", geometric_mean)


def print_table(
    caption: str, columns: Mapping[str, str], rows: Iterable[Sequence[object]], summary: Summary | None = None
) -> None:
    """`columns` maps each heading to its format, such as ".1f". The summary covers the columns of floats."""
    formats = list(columns.values())
    print(f"{caption}\n")
    _print_row(columns)
    _print_row("---:" if spec else "---" for spec in formats)
    seen = []
    for row in rows:
        seen.append(row)
        _print_row("-" if cell is None else format(cell, spec) for cell, spec in zip(row, formats, strict=True))
    if summary and seen:
        name, combine = summary
        floats = [[cell for cell in column if isinstance(cell, float)] for column in zip(*seen, strict=True)]
        cells = [
            f"**{combine(column):{spec}}**" if column else "" for column, spec in zip(floats, formats, strict=True)
        ]
        _print_row([f"**{name}**", *cells[1:]])
    print(flush=True)


def spread(runs: Sequence[float]) -> str:
    """The median of some runs, and their range."""
    places = 2 if median(runs) < 10 else 0
    return f"{median(runs):,.{places}f} ({min(runs):,.{places}f} to {max(runs):,.{places}f})"


def _print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
