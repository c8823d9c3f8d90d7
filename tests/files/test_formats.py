import csv
import gzip
import html
import io
import json
import lzma
import threading

import openpyxl
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from streamclf import InputError
from streamclf.common import turns
from streamclf.files import Layout, open_table

PAIRS = [
    ("my card was declined", "billing"),
    ('he said "no", twice; really', "bug"),
    ("café 很好\u2028👍", "praise"),
    ("charged again", "billing"),
]
RECORDS = [{"text": text, "label": label} for text, label in PAIRS]
JSON_LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
seeded = settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))


def table(rows=PAIRS, header=("text", "label"), **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows([header, *rows] if header else rows)
    return out.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out := io.BytesIO())
    return out.getvalue()


def parquet_file(records):
    parquet.write_table(pa.Table.from_pylist(records), out := io.BytesIO(), row_group_size=3)
    return out.getvalue()


def excel_2003(rows):
    """The first column is skipped, as a blank one is."""

    def cell(text, column):
        return f'<Cell ss:Index="{column}"><Data ss:Type="String"><B>{html.escape(text)}</B></Data></Cell>'

    content = "".join(f"<Row>{cell(text, 2)}{cell(label, 4)}</Row><Row/>" for text, label in rows)
    space = "urn:schemas-microsoft-com:office:spreadsheet"
    start = f'<?xml version="1.0"?>\n<?mso-application?>\n<Workbook xmlns="{space}" xmlns:ss="{space}">'
    sheet = f'<Worksheet ss:Name="{{}}"><Table>{content}</Table>{{}}</Worksheet>'
    hidden = '<WorksheetOptions xmlns="urn:x"><Visible>SheetHidden</Visible></WorksheetOptions>'
    return f"{start}{sheet.format('Now', '')}{sheet.format('Before', hidden)}</Workbook>"


SHEET = [("text", "label"), *PAIRS]
SAME = {
    "plain.csv": table(),
    "semicolons.csv": table(delimiter=";"),
    "bars.csv": table(delimiter="|"),
    "tabs.tsv": table(delimiter="\t"),
    "tabs_misnamed.csv": table(delimiter="\t"),
    "no_extension": table(),
    "all_quoted.csv": table(quoting=csv.QUOTE_ALL),
    "bom_crlf.CSV": "\ufeff" + table(lineterminator="\r\n"),
    "old_mac.csv": table(lineterminator="\r"),
    "no_final_newline.csv": table().rstrip(),
    "blank_rows.csv": "\n" + table().replace("bug\n", "bug\n\n  \n,\n") + ",\n\n",
    "title.csv": "Tickets, by month\n\n" + table(),
    "export_details.csv": "Subject,Tickets\nExported,2024-01-02\n" + table(),
    "mail_like_title.csv": "Subject: Tickets\nDate: 2024-01-02\n" + table(),
    "empty_key.json": json.dumps([row | {"": 1} for row in RECORDS]),
    "sep_line.csv": "sep=;\n" + table(delimiter=";"),
    "header_case.csv": table(header=(" TEXT ", "Label")),
    "usual_names.csv": table(header=("Message", "Category")),
    "chinese_names.csv": table(header=("内容", "类别")),
    "trailing_separator.csv": table().replace("\n", ",\n"),
    "space_after_separator.csv": "label, text\n" + "".join(f"{y}, {table([[x]], None)}" for x, y in PAIRS),
    "index_column.csv": table([(n, *pair) for n, pair in enumerate(PAIRS)], ("", "text", "label")),
    "joined_exports.csv": table(PAIRS[:2]) + table(PAIRS[2:]),
    "totals.csv": table([*PAIRS, ("Total", 4)]),
    "label_first_no_header": "".join(f"{label}\t{text}\n" for text, label in PAIRS),
    "label_last_no_header.csv": table(header=None),
    "lines.jsonl": JSON_LINES,
    "lines.json": JSON_LINES,
    "lines_bom_blank.txt": "\ufeff\n" + JSON_LINES.replace("\n", "\r\n \r\n"),
    "array.json": json.dumps(RECORDS),
    "array_bom.jsonl": "\ufeff" + json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"count": 4, "tickets": RECORDS}),
    "wrapped_indented.json": json.dumps({"page": {"next": None}, "tickets": RECORDS}, indent=1),
    "pairs.json": json.dumps({"train": PAIRS}),
    "pairs_with_header.json": json.dumps(SHEET),
    "pairs.jsonl": "".join(json.dumps(pair) + "\n" for pair in PAIRS),
    "verdicts.json": json.dumps(
        [row | {"answer": "accept"} for row in RECORDS] + [RECORDS[0] | {"answer": no} for no in ("reject", "ignore")]
    ),
    "one_hot.csv": table(
        [(text, *(int(label == each) for each in ("bug", "billing", "praise"))) for text, label in PAIRS],
        ("text", "bug", "billing", "praise"),
    ),
    "single_quotes.csv": table(header=None, delimiter=";", quotechar="'"),
    "rows.parquet": parquet_file(RECORDS),
    "parquet_of_bytes": parquet_file([{"text": text.encode(), "label": label.encode()} for text, label in PAIRS]),
    "concatenated.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "list_labels.json": json.dumps([{"Text": text, "Labels": [label]} for text, label in PAIRS]),
    "fasttext.txt": "".join(f"__label__{label} {text}\n" for text, label in PAIRS),
    "fasttext_label_last": "".join(f"{text}\t__label__{label}\r\n" for text, label in PAIRS),
    "table.csv.gz": gzip.compress(table().encode()),
    "gzip_unnamed": gzip.compress(json.dumps(RECORDS).encode()),
    "misnamed.json": table(),
    "misnamed_and_quoted.jsonl": table(quoting=csv.QUOTE_ALL),
    "excel_2003.xls": excel_2003(SHEET),
    "excel_2003.xml": excel_2003(SHEET).encode("utf-16"),
    "page.xls": "<html><table><tr><td>Report</table><table>"
    + "".join(f"<tr><td><p>{html.escape(text)}</p><td>{label}" for text, label in SHEET),
    "table.csv.xz": lzma.compress(table().encode()),
    "sheet.xlsx": workbook(Tickets=SHEET),
    "sheet.xlsx.gz": gzip.compress(workbook(Tickets=SHEET)),
    "title_and_margin.xlsx": workbook(Tickets=[["Tickets"], [], *[(None, *row) for row in SHEET]]),
    "other_sheets.xlsx": workbook(Notes=[["read me"]], Pivot=[("label", "rows"), ("bug", 1)], Tickets=SHEET, Empty=[]),
}


@pytest.mark.parametrize("name", SAME)
def test_a_file_as_people_save_it_reads_like_a_clean_one(name, save, read):
    assert read(save(SAME[name], name)).pairs == PAIRS


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
@pytest.mark.parametrize("content", [table(), JSON_LINES, json.dumps(RECORDS, ensure_ascii=False)])
def test_another_encoding_must_be_named(content, encoding, save, read):
    path = save(content.encode(encoding), "rows")
    with pytest.raises(InputError, match=r"not UTF-8.*--encoding"):
        read(path)
    assert read(path, encoding=encoding).pairs == PAIRS


@seeded
@given(
    st.lists(st.text('ab é字,;|\t"\n\r', max_size=12).map(lambda text: f"w{text}"), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
    st.booleans(),
)
def test_whatever_a_csv_writer_wrote_is_read_back(save, read, texts, separator, label_first):
    if separator == "\t":  # With a tab on each of its lines, a quoted text is the same as rows with stray quotes.
        texts = [text.replace("\t", "") if set(text) & set("\r\n") else text for text in texts]
    pairs = [(text, f"label{row % 2}") for row, text in enumerate(texts)]
    rows = [row[::-1] if label_first else row for row in [("text", "label"), *pairs]]
    assert read(save(table(rows, None, delimiter=separator, lineterminator="\r\n"))).pairs == pairs


@seeded
@given(st.sampled_from(sorted(SAME)), st.data())
def test_a_damaged_file_is_read_or_refused_and_never_crashes(save, read, name, data):
    content = SAME[name] if isinstance(SAME[name], bytes) else SAME[name].encode()
    start = data.draw(st.integers(0, len(content)))
    damaged = (
        content[:start] + data.draw(st.binary(max_size=3)) + content[data.draw(st.integers(start, len(content))) :]
    )
    try:
        assert all(text and label for text, label in read(save(damaged, name)).pairs)
    except InputError as error:
        assert name in str(error)


def test_stray_quotes_in_a_tab_separated_file_swallow_no_row(save, read):
    pairs = [('"so it opens', "ham"), ("and on", "spam"), ('and closes"', "ham"), ('"a" and "b"', "ham")]
    assert read(save("".join(f"{label}\t{text}\n" for text, label in pairs), "messages")).pairs == pairs


def test_quotes_that_may_have_joined_rows_are_pointed_out(save, read):
    path = save('text,label\n"so it opens,ham\nand closes",spam\nplain,ham\n')
    assert "line 2 joins" in read(path).notes
    assert [label for _, label in read(path, quotes=False).pairs] == ["ham", "spam", "ham"]


def test_a_text_that_spills_into_unnamed_columns_is_pointed_out(save, read):
    path = save("label,text,,\nham,see you,,\nspam,hello,claim it,now\n")
    assert "holds 'claim it' on line 3. If a text runs on into it, join them: --text 2-4" in read(path).notes
    joined = read(path, text=["2-4"])
    assert (joined.pairs[1], joined.notes) == (("hello\nclaim it\nnow", "spam"), "")


@pytest.mark.parametrize(
    "wrap", [lambda kind: kind, lambda kind: [kind], lambda kind: {"_type": "List", "feature": kind}]
)
def test_numbered_labels_get_the_names_in_a_parquet_files_metadata(wrap, tmp_path, read):
    kind = wrap({"_type": "ClassLabel", "names": ["sad", "glad"]})
    numbers = [1, -1, 0] if "names" in kind else [[1], [], [0]]
    metadata = {"huggingface": json.dumps({"info": {"features": {"text": {"_type": "Value"}, "label": kind}}})}
    parquet.write_table(pa.table({"text": list("abc"), "label": numbers}, metadata=metadata), path := tmp_path / "a")
    assert read(path, skip_unlabelled=True).pairs == [("a", "glad"), ("c", "sad")]


def test_nested_keys_have_dotted_names(save, read):
    tasks = [{"data": {"text": x}, "annotations": [{"result": [{"value": {"choices": [y]}}]}]} for x, y in PAIRS]
    tasks = [{"id": number} | task for number, task in enumerate(tasks)]
    path = save(json.dumps(tasks), "tasks.json")
    with pytest.raises(InputError, match=r"'data\.text', 'annotations\.result\.value\.choices'"):
        read(path)
    for label in ("annotations.result.value.choices", "choices", "annotations.0.result.0.value.choices.0"):
        assert read(path, text=["data.text"], label=label).pairs == PAIRS


REFUSED = [
    ("empty.csv", "", "no rows"),
    ("header.csv", "text,label\n", "no rows"),
    ("open_quote.csv", 'text,label\na,x\n"b,y\nc,x\n', "line 3: a quote is not closed.*--no-quotes"),
    ("long_row.csv", 'text,label\n"two\nlines",x\nb, and c,y\n', "line 4: the row has 3 cells, not 2"),
    ("short_row.csv", "text,label\na,x\nb\n", "line 3: the row ends after 1 of 2 cells"),
    ("broken.jsonl", JSON_LINES + '{"text": "cut', "line 5: not valid JSON"),
    ("number.jsonl", JSON_LINES + "7\n", "line 5: '7' is not a JSON object"),
    ("deep.jsonl", JSON_LINES + "[" * 100_000, "line 5: not valid JSON"),
    ("cut.json", json.dumps(RECORDS)[:-9], "line 1: not valid JSON"),
    ("comma.json", '[\n{"text": "a", "label": "x"}\n{"text": "b"}]', "line 3: not valid JSON .Expecting ','"),
    ("deep.json", "[" * 100_000, "nests"),
    ("columns.json", '{"text": {"0": "a"}, "label": {"0": "x"}}', "holds columns, not rows"),
    ("wide.csv", "text,label\na,b\n".encode("utf-16-le"), "--encoding"),
    ("splits.json", json.dumps({"train": RECORDS, "test": RECORDS}), "'train', 'test'.*--sheet"),
    ("many.txt", "__label__a one\n__label__a __label__b two\n", r"line 2: several labels on one row \(a, b\)"),
    ("many.jsonl", '{"text": "one", "label": ["a", "b"]}', "line 1: several labels"),
    ("many.csv", "text,label\none,a\ntwo,b\nthree,a; b\n", r"line 4: several labels on one row \(a, b\)"),
    ("printed.csv", "text,label\none,\"['a', 'b']\"\n", "line 2: several labels"),
    ("comment.jsonl", "# exported\n" + JSON_LINES, "line 1: not valid JSON"),
    ("title.jsonl", "Exported rows\n" + JSON_LINES, "line 1: not valid JSON"),
    ("nlu.yml", "nlu:\n- intent: greet\n", "format that is not read. These are: CSV"),
    ("weka", "@relation t\n@attribute text string\n", "format that is not read"),
    ("cut.parquet", parquet_file(RECORDS)[:-20], "cannot be read as Parquet"),
    ("cut.csv.gz", gzip.compress(table().encode())[:-12], "gzip"),
    ("cut.xlsx", workbook(Tickets=SHEET)[:-200], "cannot be read as a workbook"),
    ("cut.xls", excel_2003(SHEET)[:-9], "cannot be read as a workbook"),
    ("spans.xls", "<table><tr><td colspan=1000 rowspan=9000>a" + "<tr><td>" * 9000, "cannot be read as a workbook"),
    ("feed.xml", '<?xml version="1.0"?><rss/>', "format that is not read"),
    ("months.xlsx", workbook(May=SHEET, June=SHEET), "'May', 'June'.*--sheet"),
    ("huge.csv", f"text,label\n{'字' * 400_000},x\n", "line 2: the text is over the limit of 1,048,576 bytes"),
    ("long_label.csv", f"text,label\na,{'x' * 300}\n", "line 2: the label .* is over 256"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=[case[0] for case in REFUSED])
def test_a_bad_file_is_refused_with_its_cause(name, content, message, save, read):
    with pytest.raises(InputError, match=message):
        read(save(content, name))


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.csv", "text,label\n"), ("a.jsonl", '{"text": "a"}\n{"text": "'), ("a.json", '[{"text": "a"},\n{"text": "')],
)
def test_an_endless_row_is_refused_before_its_end(name, start, save, read):
    endless = gzip.compress(start.encode()) + gzip.compress(b"a" * 2**20) * 10_000
    with pytest.raises(InputError, match="line 2: a row is over the limit"):
        read(save(endless, f"{name}.gz"))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(save, read, monkeypatch):
    monkeypatch.setattr("streamclf.files.workbook.MAX_UNPACKED_BYTES", 100_000)
    assert read(save(workbook(Tickets=SHEET), "small.xlsx")).pairs == PAIRS
    with pytest.raises(InputError, match=r"unpacks to .* Save it as CSV"):
        read(save(workbook(Tickets=SHEET * 500), "large.xlsx"))


def test_a_workbook_in_xml_that_spans_too_many_cells_is_refused(save, read, monkeypatch):
    monkeypatch.setattr("streamclf.files.markup_sheets.MOST_CELLS", 20_000)
    with pytest.raises(InputError, match="spans more than 20,000 cells"):
        read(save(excel_2003(SHEET).replace('Index="4"', 'Index="16000"'), "a.xls"))


def test_a_line_break_in_an_html_cell_parts_its_words(save, texts):
    assert texts(save("<table><tr><th>text<tr><td>too<br>late<p>again", "a.xls")) == ["too\nlate\nagain"]


def test_a_stray_cell_in_a_sheets_far_corner_is_named_as_the_cause(save, read):
    book = openpyxl.load_workbook(path := save(workbook(Tickets=SHEET), "a.xlsx"))
    book.active["XFD1048576"] = "stray"
    book.save(path)
    with pytest.raises(InputError, match="stray cells"):
        read(path)


def test_a_sheet_or_key_can_be_named_in_any_case(save, read):
    assert read(save(workbook(May=SHEET[:2], June=SHEET), "a.xlsx"), sheet="june").pairs == PAIRS
    assert read(save(json.dumps({"May": RECORDS[:1], "June": RECORDS}), "a.json"), sheet="june").pairs == PAIRS


def test_numbers_in_a_sheet_read_as_they_were_typed(save, read):
    assert read(save(workbook(S=[("text", "label"), (404, 1), ("b", 2.5)]))).pairs == [("404", "1"), ("b", "2.5")]


@pytest.mark.parametrize("form", ["{}\n{}", "[{}, {}]"])
def test_json_as_python_writes_it_is_read(form, save, read):
    record = json.dumps({"text": "cut short \ud83d", "label": 1, "score": float("nan"), "key": 10**30})
    assert read(save(form.format(record, record), "a.json")).pairs == [("cut short ?", "1")] * 2


@pytest.mark.parametrize("chunk", range(1, 30))
def test_json_reads_the_same_wherever_its_chunks_end(chunk, save, read, monkeypatch):
    monkeypatch.setattr("streamclf.files.json_reader.CHUNK", chunk)
    document = {"total": 1234567890.125e30, "more": False, "rows": [row | {"n": -1e-7, "x": None} for row in RECORDS]}
    assert read(save(json.dumps(document), "a.json")).pairs == PAIRS


def test_a_folder_holds_a_folder_for_each_label(save, read, tmp_path):
    for name in ["ham/1.txt", "ham/old/2.txt", "spam/1.txt", "spam/.DS_Store", ".git/config"]:
        save(f"\ufeffin {name}", name)
    assert read(tmp_path).pairs == [("in ham/1.txt", "ham"), ("in ham/old/2.txt", "ham"), ("in spam/1.txt", "spam")]
    save(b"caf\xe9", "spam/2.txt")
    with pytest.raises(InputError, match=r"2\.txt is not UTF-8.*--encoding"):
        read(tmp_path)


def test_labels_called_like_the_parts_of_a_maildir_are_labels(save, read, tmp_path):
    for name in ["new/1", "old/1"]:
        save("hello", name)
    assert read(tmp_path).pairs == [("hello", "new"), ("hello", "old")]


def test_a_folder_of_tables_or_of_splits_is_not_taken_for_labels(save, read, tmp_path):
    save(table())
    with pytest.raises(InputError, match="a folder for each label"):
        read(tmp_path)
    for name in ["train/ham/1", "test/ham/1"]:
        save("hello", name)
    with pytest.raises(InputError, match="test/ham and train/ham"):
        read(tmp_path)


@pytest.mark.parametrize(
    "lines",
    [
        ["hello, world", "yes, please", '"open quote, here'],
        ["[urgent] help", "message", "a\ttab"],
        ["question, comment, other", "no commas here", "none here"],
    ],
)
def test_one_text_a_line_is_not_mistaken_for_a_table(lines, save, texts):
    assert texts(save("\r\n\r\n".join(lines), "texts.txt")) == lines


@pytest.mark.parametrize("above", ["", "Inbox\n\n", "# Exported today\n"])
def test_a_table_may_have_a_single_column(above, save, texts):
    assert texts(save(f'{above}Message\n"two,\nlines"\nhello, world\nbye\n')) == ["two,\nlines", "hello, world", "bye"]


@pytest.mark.parametrize("content", ["text\nmy card\nlate\n", "my card\nsee __label__a here\n", '{"text": "a"}\n' * 2])
def test_carriage_returns_alone_end_lines_too(save, texts, content):
    assert texts(save(content.replace("\n", "\r").encode(), "old")) == texts(save(content.encode(), "new"))


def test_opening_a_file_for_a_caller_who_has_left_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "LONG_SECONDS", 0)
    monkeypatch.setattr(turns, "_GRACE_SECONDS", 0)
    (path := tmp_path / "rows.csv").write_text("text,label\n" + "my card was declined,billing\n" * 100)
    (left := threading.Event()).set()
    with pytest.raises(turns.Stopped), turns.turn("model", left), open_table(str(path), Layout()):
        pass
