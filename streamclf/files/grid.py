"""Rows of cells, from a sheet or a delimited file, to a table: which row, if any, names the columns."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, NamedTuple

from streamclf.files import names
from streamclf.files.cells import as_text, is_number, repeats
from streamclf.files.table import SAMPLE_ROWS, Layout, Row, Table, listing, row_error
from streamclf.results import fold_label

_MOST_TITLE_ROWS = 30


class Header(NamedTuple):
    """The header's position in the sample, and how many of its names are usual ones."""

    row: int
    known: int


def find_header(sample: Sequence[Row], layout: Layout) -> Header | None:
    """The row with the most usual names. Failing that, the first full row, if it looks like names."""
    if layout.header is False or not sample:
        return None
    rows = [cells for _, cells in sample]
    filled = list(map(_filled, rows[:_MOST_TITLE_ROWS]))
    given = {names.fold_name(column) for column in layout.named_columns if not column.replace("-", "").isdecimal()}
    known = [_known_names(cells, given) for cells in rows[:_MOST_TITLE_ROWS]]
    best = max(range(len(known)), key=lambda row: (known[row], filled[row], -row))
    if known[best] > 1:
        return Header(best, known[best])

    # One usual name alone could be a row's text or label, such as "question".
    below_title = max(filled[:best], default=0) < filled[best] or (best < 3 and _follows_gap(sample, best))
    usual_names = [cell if _known_names([cell], given) else "" for cell in rows[best]]
    if known[best] and below_title and not _recurs(usual_names, [row for row in rows[best:] if row != rows[best]]):
        return Header(best, 1)
    usual = Counter(filled).most_common(1)[0][0]
    indexed = bool(as_text(rows[-1][0]))  # Then the header may leave a column of row numbers unnamed.
    first = next(row for row, count in enumerate(filled) if count + (indexed and not as_text(rows[row][0])) >= usual)
    if given or layout.header or _heads_columns(rows[first], rows[first + 1 :]):
        below = rows[first + 1 :]  # With names of groups above those of columns, the lower row is the header.
        stacked = not given and not layout.header and len(below) > 5 and _heads_columns(below[0], below[1:], sure=True)
        return Header(first + stacked, 0)
    return None


def grid_table(
    name: str, rows: Iterator[Row], layout: Layout, progress: Callable[[], float], notes: list[str], **traits: Any
) -> Table:
    """Make a table of rows that are not blank. `traits` are further attributes of the table."""
    unit = traits.get("unit", "line")
    sample = list(islice(rows, SAMPLE_ROWS))
    header = find_header(sample, layout)
    header_place, heading = sample[header.row] if header else (None, None)
    if header:
        if header.row:
            notes.append(f"The header is on {unit} {header_place}; what stands above it was left out.")
        if not header.known and not layout.header:
            notes.append(f"Took {unit} {header_place} for the header. If it is a row, pass --no-header.")
        sample = sample[header.row + 1 :]
    width = len(heading) if heading else usual_width(sample)
    columns = [as_text(cell) for cell in heading] if heading else [str(number + 1) for number in range(width)]

    def body() -> Iterator[Row]:
        repeated, previous = [], None  # Each row waits for the next, since the last may be totals.
        for row in chain(sample, rows):
            place, cells = row
            if len(cells) > width:
                if any(map(as_text, cells[width:])):
                    reason = f"the row has {len(cells)} cells, not {width}"
                    raise row_error(name, f"{unit} {place}", f"{reason}. Put quotes around a text that has separators.")
                del cells[width:]
            if cells == heading and width > 1:  # Exports joined end to end.
                repeated.append(place)
                continue
            if previous:
                yield previous
            previous = row
        if previous and heading and layout.labelled and _is_total(previous[1]):
            notes.append(f"Left out the totals on {unit} {previous[0]}.")
        elif previous:
            yield previous
        if repeated:
            notes.append(f"Left out the header where it is repeated: {unit} {listing(repeated)}.")

    traits |= {"header": bool(header), "heading": heading, "header_place": header_place}
    return Table(name, columns, body(), progress, notes=notes, **traits)


def usual_width(rows: Sequence[Row]) -> int:
    return Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0


def _filled(cells: list[Any]) -> int:
    """How many cells are not blank. A comment has none."""
    remark = as_text(cells[0]).startswith(("# ", "sep=", "```"))
    return 0 if remark else sum(bool(as_text(cell)) for cell in cells)


def _is_total(cells: list[Any]) -> bool:
    word, *sums = filter(None, map(as_text, cells))
    return names.fold_name(word.rstrip(":")) in names.TOTAL and bool(sums) and all(map(is_number, sums))


def _known_names(cells: list[Any], given: set[str]) -> int:
    """How many kinds of usual name a row holds. A name that the user gave is surer, and counts twice."""
    folded = {names.fold_name(cell) for cell in cells if isinstance(cell, str) and len(cell) < 200}
    return 2 * len(folded & given) + sum(not role.isdisjoint(folded) for role in names.ROLES)


def _follows_gap(sample: Sequence[Any], row: int) -> bool:
    return bool(sample[row][0] > sample[row - 1][0] + 1)


def _key(cell: Any) -> str:
    return fold_label(as_text(cell)[:100])


def _column(rows: list[list[Any]], column: int) -> list[str]:
    return [_key(cells[column]) for cells in rows if len(cells) > column]


def _recurs(cells: list[Any], rest: list[list[Any]]) -> bool:
    """Whether any of the cells appears again in its column."""
    others = [row for row in rest if row != cells]
    return any(key and key in _column(others, column) for column, key in enumerate(map(_key, cells)))


def _heads_columns(cells: list[Any], rest: list[list[Any]], *, sure: bool = False) -> bool:
    """Whether unknown names are names: short, seen only once, and one of them above numbers or categories."""
    texts = [as_text(cell) for cell in cells]
    if not rest or any(map(is_number, texts)) or _recurs(cells, rest):
        return False
    if any(len(text.encode()) > 40 or len(text.split()) > 4 for text in texts):
        return False
    columns = [_column(rest, column) for column, text in enumerate(texts) if text]
    return any(values and ((repeats(values) and not sure) or all(map(is_number, values))) for values in columns)
