import csv
import datetime
import gzip
import json
import re
import zipfile
from decimal import Decimal

import openpyxl
import pyarrow as pa
import pytest
import xlsxwriter
from pyarrow import parquet

from streamclf import InputError
from streamclf.files import Layout, open_table
from streamclf.files.table import Answered
from streamclf.files.writers import write_file

FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1"]


def copy(source, name, label="bug", **options):
    target = source.with_name(name)
    with open_table(str(source), Layout(labelled=False, **options)) as table:
        rows = ((row, [label, 0.9123]) for rows in table.batches() for row in rows)
        added = {"labels": list} if isinstance(label, list) else {"label": str}
        write_file(table, Answered(added | {"confidence": float}, rows), target)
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


@pytest.mark.parametrize("as_table", [False, True])
def test_a_workbook_comes_back_as_it_was_with_columns_added(as_table, tmp_path):
    with xlsxwriter.Workbook(source := tmp_path / "in.xlsx") as book:
        book.add_worksheet("Notes").write("A1", "read me")
        sheet, bold = book.add_worksheet("Open & late"), book.add_format({"bold": True})
        sheet.write("A1", "March")
        sheet.write_row("A3", ["text", "zip", "twice"], bold)
        if as_table:
            sheet.add_table(
                "A3:C6", {"columns": [{"header": name, "header_format": bold} for name in ("text", "zip", "twice")]}
            )
        else:
            sheet.autofilter("A3:C6")
        sheet.write_url("A4", "https://example.com/1", string="card declined")
        sheet.write("B4", 501, book.add_format({"num_format": "00000"}))
        sheet.write_formula("C4", "=B4*2", None, 1002)
        sheet.write_row("D4", [None] * 3, bold)
        sheet.write("A6", "app crashes")
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "='Open & late'!B4:B6"})
        sheet.insert_chart("H1", chart)
    written = copy(source, "out.xlsx", label=(label := "=<b> & é"))

    sheet = openpyxl.load_workbook(written, data_only=True)["Open & late"]
    assert [row[:5] for row in sheet.values if row[0]] == [
        ("March", None, None, None, None),
        ("text", "zip", "twice", "label", "confidence"),
        ("card declined", 501, 1002, label, 0.9123),
        ("app crashes", None, None, label, 0.9123),
    ]
    assert openpyxl.load_workbook(written, read_only=True)["Open & late"].max_column == 6
    assert (sheet["B4"].number_format, sheet["A4"].hyperlink.target) == ("00000", "https://example.com/1")
    assert (sheet["D3"].font.b, sheet["D4"].data_type, sheet["F4"].font.b) == (True, "s", True)
    assert (sheet.tables["Table1"] if as_table else sheet.auto_filter).ref == "A3:E6"
    assert not as_table or sheet.tables["Table1"].column_names[3:] == ["label", "confidence"]
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(written) as new:
        changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
        assert changed == {"xl/worksheets/sheet2.xml", "xl/tables/table1.xml" if as_table else "xl/workbook.xml"}


def test_a_sheet_with_prefixes_and_without_cell_names_takes_columns_too(tmp_path, read):
    book = openpyxl.Workbook()
    for row in [("text", "due"), ("hello", "=TODAY()")]:
        book.active.append(row)
    book.save(usual := tmp_path / "usual.xlsx")
    with zipfile.ZipFile(usual) as old, zipfile.ZipFile(source := tmp_path / "in.xlsx", "w") as new:
        for name in old.namelist():
            xml = old.read(name)
            if "worksheets/" in name:
                xml = re.sub(rb' r="\w+"', b"", re.sub(rb"(</?)(?=\w)", rb"\1x:", xml)).replace(b"xmlns=", b"xmlns:x=")
            new.writestr(name, xml)
    written = copy(source, "out.xlsx", label="a\x01_x0041_")
    assert openpyxl.load_workbook(written, read_only=True).active.max_column == 4
    assert read(written).pairs == [("hello", "a\x01_x0041_")]
    assert [cell.value for cell in openpyxl.load_workbook(written, read_only=True).active[2]][1::2] == [
        "=TODAY()",
        0.9123,
    ]


def test_apostrophes_are_explained(save):
    with open_table(str(source := save("text,phone\na,+44 20\nb,-5\n")), Layout(labelled=False)) as table:
        write_file(table, Answered({}, ((row, []) for row in table.sample)), source.with_name("out.csv"))
    assert "before 1 cell like '+44 20', which a spreadsheet would take for a formula" in table.notes[0]


def test_spaces_around_a_cell_are_kept(save):
    source = save(' text, note \n  indented , 7\n"two\nlines", "a, b"\n')
    assert [row[:2] for row in csv_rows(copy(source, "out.csv"))] == [
        [" text", " note "],
        ["  indented ", " 7"],
        ["two\nlines", "a, b"],
    ]


def test_a_workbook_keeps_its_errors_and_every_digit(tmp_path):
    book = openpyxl.Workbook()
    for row in [("text", "a", "b", "c"), ("<r>fish & chips</r>", 111, 222, "#N/A")]:
        book.active.append(row)
    book.save(rounded := tmp_path / "rounded.xlsx")
    with zipfile.ZipFile(rounded) as old, zipfile.ZipFile(source := tmp_path / "in.xlsx", "w") as new:
        for name in old.namelist():  # openpyxl would round them.
            content = old.read(name).replace(b">111<", b">1234567890123456789<")
            new.writestr(name, content.replace(b">222<", b">1234567890123456790<"))
    row = ("<r>fish & chips</r>", 1234567890123456789, 1234567890123456790, "#N/A")
    assert list(openpyxl.load_workbook(copy(source, "out.xlsx")).active.values)[1][:4] == row
    assert csv_rows(copy(source, "out.csv"))[1][:4] == list(map(str, row))


def test_json_numbers_stay_numbers_unless_excel_would_round_them(save):
    source = save(json.dumps([{"text": "a", "n": 7, "x": 0.1 + 0.2, "whole": 1.0, "id": 10**18 + 1}]), "in.json")
    row = list(openpyxl.load_workbook(copy(source, "out.xlsx")).active.values)[1]
    assert row[:5] == ("a", 7, 0.1 + 0.2, 1, "1000000000000000001")
    assert csv_rows(copy(source, "out.csv"))[1][:5] == ["a", "7", "0.30000000000000004", "1.0", "1000000000000000001"]


def test_parquet_keeps_its_types_and_is_written_in_every_format(tmp_path):
    given = pa.table(
        {
            "text": pa.array(["a", ""], pa.large_string()),
            "small": pa.array([None, 3], pa.int8()),
            "price": [Decimal("1.10"), None],
            "when": pa.array([1, 2_000_000_001], pa.timestamp("ns", "Asia/Tokyo")),
            "team": pa.array(["x", "y"]).dictionary_encode(),
            "size": pa.DictionaryArray.from_arrays([2, 0], ["small", "medium", "large"], ordered=True),
            "at": pa.array([1, 86_399_999_999_999], pa.time64("ns")),
            "far": pa.array([0, 4_000_000], pa.date32()),
            "meta": [{"tags": [1]}, None],
            "raw": [b"\xff", b""],
        }
    )
    parquet.write_table(given, source := tmp_path / "in.parquet")
    written = parquet.read_table(copy(source, "out.parquet", label=None))
    assert written.select(given.column_names).equals(parquet.read_table(source))
    assert written["size"].chunk(0).dictionary.to_pylist() == ["small", "medium", "large"]
    assert written.schema.field("label").type == pa.string()
    assert csv_rows(copy(source, "out.csv"))[1][:3] == ["a", "", "1.10"]
    assert json.loads(copy(source, "out.json").read_bytes())[0]["meta"] == {"tags": [1]}
    assert list(openpyxl.load_workbook(copy(source, "out.xlsx")).active.values)[2][1] == 3


def test_each_row_of_a_long_parquet_file_gets_its_own_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("streamclf.files.parquet._GROUP_ROWS", 700)
    texts = list(map(str, range(12_000)))
    parquet.write_table(pa.table({"text": texts}), source := tmp_path / "in.parquet", row_group_size=999)
    with open_table(str(source), Layout(labelled=False)) as table:
        rows = ((row, [row[1]["text"]]) for rows in table.batches() for row in rows)
        write_file(table, Answered({"label": str}, rows), tmp_path / "out.parquet")
    assert parquet.read_table(tmp_path / "out.parquet").to_pydict() == {"text": texts, "label": texts}


def test_a_parquet_column_gets_a_type_that_suits_its_last_cell_too(save, monkeypatch):
    monkeypatch.setattr("streamclf.files.parquet._GROUP_ROWS", 2)
    records = [{"text": "a", "n": 1, "x": 1, "mixed": 1}] * 4 + [{"text": "b", "n": 2**60, "x": 1.5, "mixed": "one"}]
    written = parquet.read_table(copy(save(json.dumps(records), "in.json"), "out.parquet", label=["t"])).to_pylist()
    assert written[0] == {"text": "a", "n": 1, "x": 1.0, "mixed": "1", "labels": ["t"], "confidence": 0.9123}
    assert written[-1].items() >= records[-1].items()


@pytest.mark.parametrize("tags", [["a", "b c"], ["cards, loans", "bugs"]])
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx", "out.jsonl", "out.parquet"])
def test_tags_are_written_as_they_are_read(tags, name, save, read):
    assert read(copy(save("text\nhello\n"), name, label=tags), tags=True).pairs == [("hello", tags)]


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
