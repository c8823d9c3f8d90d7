"""What the dashboard shows of a file before it is used: its columns, their likely roles, and what teaching would do."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from streamclf.client import Client, Status, transfer
from streamclf.client.known_rows import KnownRows, known_labels
from streamclf.errors import InputError
from streamclf.files import Columns, Layout, Table, names, read_examples
from streamclf.files.cells import TAG_SEPARATORS, as_text
from streamclf.results import fold_label

Role = Literal["text", "field", "label", "id", "vector"]

_ROWS, _CHARACTERS = 5, 200


def with_roles(layout: Layout, roles: dict[str, Role]) -> Layout:
    def having(wanted: Role) -> list[str]:
        return [column for column, role in roles.items() if role == wanted]

    named: dict[str, Any] = {role: having(role) for role in ("text", "field", "label", "vector")}
    return replace(layout, **named, id=next(iter(having("id")), ""))


def likely_layout(table: Table, layout: Layout, status: Status, *, either_purpose: bool) -> Layout:
    """Guesses that `train` leaves alone, because only here does a person confirm them.

    With `either_purpose`, a file that shows no sign of the model's labels is taken to need labelling.
    """
    width, known = len(table.columns), known_labels(status)
    inferred = _columns(table, layout)
    label = inferred.label if inferred else []
    rows = [row for row in table.sample if table.keyed or len(row[1]) >= width]
    cells = {at: list(filter(None, map(as_text, table.cells(rows, at)))) for at in (*label, *range(width))}

    def holds_labels(at: int) -> bool:
        name = fold_label(table.columns[at])
        if name in ("label", "labels", "tags") or (len(label) > 1 and at in label and name in known):
            return bool(cells[at])
        parts = ([cell, *TAG_SEPARATORS.split(cell)] if layout.tags else [cell] for cell in cells[at])
        return 2 * sum(not known.isdisjoint(map(fold_label, each)) for each in parts) > len(cells[at])

    if layout.needs_label_column:
        found = next(filter(holds_labels, cells), None)
        if found is None and either_purpose and len(status.labels) >= (1 if layout.tags else 2):
            layout = replace(layout, labelled=False)
        elif found is not None and found not in label:
            layout = replace(layout, label=str(found + 1))
    if not _columns(table, layout) and not _columns(table, replace(layout, labelled=False)):
        longest = max(range(width), key=lambda at: sum(map(len, cells[at])))
        layout = replace(layout, text=[str(longest + 1)])
    return layout


def check(client: Client, status: Status, table: Table, layout: Layout, roles: dict[str, Role]) -> dict[str, Any]:
    """The file's columns, with what reading all of it finds, or else its `problem` or that it `lacks_label`."""
    width, found = len(table.columns), dict[str, Any]()
    try:
        if layout.labelled and not layout.label and not _columns(table, layout):
            content = _roles(Columns(table, replace(layout, labelled=False)), width)
            roles, found = {key: role for key, role in content.items() if role != "label"}, {"lacks_label": True}
        else:
            roles = _roles(Columns(table, layout), width)
            found = _check_examples(client, status, table, layout) if layout.labelled else _count_rows(table)
            roles = {key: role for key, role in roles.items() if role != "id" or found.get("uses_ids")}
    except InputError as error:
        found = {"problem": str(error)}
    return found | {"labelled": layout.labelled, "columns": _described(table, width, roles), "notes": table.notes}


def _count_rows(table: Table) -> dict[str, Any]:
    return {"rows": sum(map(len, table.batches()))}


def _check_examples(client: Client, status: Status, table: Table, layout: Layout) -> dict[str, Any]:
    with read_examples(table, layout) as examples:
        transfer.check_fit(examples, status)
        known = KnownRows(client, status)
        relabelled = known.under_new_labels(examples)
        for batch in examples.batches() if known else ():
            known.without(batch)
    column = examples.columns.label[0] if len(examples.columns.label) == 1 else None
    if column is not None and not layout.label and names.fold_name(table.columns[column]) not in names.LABEL:
        table.notes.append(f"No column is named “label”, so {examples.columns.name(column)} is only a guess.")
    if examples.grouped:  # The row before would give each answer away.
        table.notes.append("The rows are grouped by label, so they will be taught in random order.")
    return {
        "rows": examples.rows,
        "labels": list(examples.counts),
        "new_labels": known.new_labels(examples),
        "under_new_labels": relabelled,
        "known": known.sources.total() or (0 if known.could_ask else None),
        "known_from": [source for source, _ in known.sources.most_common(3) if source],
        "uses_ids": examples.uses_ids,
    }


def _columns(table: Table, layout: Layout) -> Columns | None:
    try:
        return Columns(table, layout)
    except InputError:
        return None


def _roles(columns: Columns, width: int) -> dict[str, Role]:
    """By each column's number, or past the file's own `width` by its dotted name."""
    table = columns.table
    found: dict[Role, Iterable[int]] = {
        "text": columns.text,
        "field": columns.fields.values(),
        "label": columns.label,
        "id": columns.id,
        "vector": columns.vector,
    }
    roles = {str(at + 1) if at < width else table.columns[at]: role for role in found for at in found[role]}
    objects = [table.columns[at] for at in columns.field_objects]
    return roles | {name: "field" for name in table.nested_names() if name.partition(".")[0] in objects}


def _described(table: Table, width: int, roles: dict[str, Role]) -> list[dict[str, Any]]:
    """Each column, with the `key` by which `roles` names it and its first cells."""
    rows = [row for row in table.sample[:_ROWS] if table.keyed or len(row[1]) >= width]
    own = [
        (str(at + 1), name if table.header and name else f"Column {at + 1}", at)
        for at, name in enumerate(table.columns[:width])
    ]
    nested = [(name, name, table.add_column(name)) for name in table.nested_names()]
    return [
        {
            "key": key,
            "name": name,
            "role": roles.get(key, ""),
            "cells": [as_text(cell)[:_CHARACTERS] for cell in table.cells(rows, at)],
        }
        for key, name, at in own + nested
    ]
