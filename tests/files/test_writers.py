import csv
import datetime
import gzip
import json

import openpyxl
import pytest

from streamclf import InputError
from streamclf.files import Layout, open_table
from streamclf.files.writers import write_file

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1"]


def copy(source, name, label="bug", **options):
    target = source.with_name(name)
    with open_table(str(source), Layout(labelled=False, **options)) as table:
        write_file(table, ((row, label, 0.912345) for rows in table.batches() for row in rows), target)
    return target


def csv_rows(path, **dialect):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, **dialect))


def test_a_table_keeps_its_cells_and_separator_and_overwrites_no_column(save):
    source = save('nr;Label;text;note\n007;old;"two\r\nlines; ""quoted""";-1,5\n8;;"lone\rreturn"\n')
    assert csv_rows(copy(source, "out.csv"), delimiter=";") == [
        ["nr", "Label", "text", "note", "predicted_label", "confidence"],
        ["007", "old", 'two\r\nlines; "quoted"', "-1,5", "bug", "0.9123"],
        ["8", "", "lone\rreturn", "", "bug", "0.9123"],
    ]


def test_no_cell_becomes_a_formula(save):
    source = save(json.dumps([{"text": text, "=key": "007"} for text in FORMULAS]), "in.json")
    header, *rows = csv_rows(copy(source, "out.csv", label="=cmd"))
    assert header[1] == "'=key"
    assert [row[:3] for row in rows] == [[f"'{text}", "007", "'=cmd"] for text in FORMULAS]

    sheet = openpyxl.load_workbook(copy(source, "out.xlsx", label="=cmd")).active
    cells = [[(cell.value, cell.data_type) for cell in row[:3]] for row in sheet.iter_rows(min_row=2)]
    assert cells == [[(text, "s"), ("007", "s"), ("=cmd", "s")] for text in FORMULAS]


def test_a_workbook_keeps_its_numbers_and_dates(tmp_path):
    row = ("很好", 12, 1.5, datetime.datetime(2024, 1, 2, 3, 4), True, None)
    book = openpyxl.Workbook()
    book.active.append(["text", "count", "share", "when", "open", "note"])
    book.active.append(row)
    book.save(source := tmp_path / "in.xlsx")
    assert list(openpyxl.load_workbook(copy(source, "out.xlsx")).active.values)[1] == (*row, "bug", 0.9123)
    assert csv_rows(copy(source, "out.csv"))[0][0] == "\ufefftext"
    assert json.loads(copy(source, "out.jsonl").read_bytes())["when"] == "2024-01-02T03:04:00"


def test_records_keep_every_key(save):
    records = [{"text": "a", "meta": {"tags": [1, None]}}, {"text": "b", "label": "old"}]
    source = save("\n".join(map(json.dumps, records)), "in.jsonl")
    expected = [record | {"predicted_label": None, "confidence": 0.9123} for record in records]
    assert json.loads(copy(source, "out.json", label=None).read_bytes()) == expected
    packed = copy(source, "out.jsonl.gz", label=None).read_bytes()
    assert list(map(json.loads, gzip.decompress(packed).splitlines())) == expected


@pytest.mark.parametrize(
    ("last", "name", "message"),
    [({"text": "b", "late": 1}, "out.csv", "no key 'late'"), ({"text": "b" * 40_000}, "out.xlsx", "32,767")],
)
def test_a_row_that_does_not_fit_leaves_the_old_file_alone(last, name, message, save, tmp_path):
    source = save(json.dumps([{"text": "a"}] * 1000 + [last]), "in.json")
    old = save("precious", name)
    with pytest.raises(InputError, match=message):
        copy(source, name)
    assert old.read_text() == "precious"
    assert sorted(tmp_path.iterdir()) == [source, old]


def test_a_gzipped_workbook_is_refused_with_the_name_to_use(save):
    with pytest.raises(InputError, match=r"Name it .*out\.xlsx\.$"):
        copy(save("text\na\n"), "out.xlsx.gz")
