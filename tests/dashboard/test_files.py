"""Starting from nothing."""

import csv
import json
import tempfile

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.dashboard.site import MARKUP, TICKETS, choice, drop, notice, undo
from tests.servers import eventually


def test_a_workbook_is_confirmed_and_learnt_and_another_file_comes_back_labelled(site, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Who wrote", "What they said", "Desk", "Tier"])
    for label, texts in TICKETS.items():
        for text in texts:
            book.active.append([MARKUP, text, label, "gold"])
    book.save(tmp_path / "工单.xlsx")
    site.start_worker()
    page = site.open()
    page.get_by_role("link", name="Teach it from a file").click()
    page.locator("#file").set_input_files(tmp_path / "工单.xlsx")
    expect(page.locator("#upload-verdict")).to_contain_text("Choose “Label” above the column")
    expect(page.locator("#preview")).to_contain_text("<b>bold</b>")

    page.get_by_label("Use of Who wrote").select_option("not used")  # It is the longest, so it was taken for the text.
    page.get_by_label("Use of What they said").select_option("Text")
    page.get_by_label("Use of Desk").select_option("Label")
    expect(page.locator("#upload-verdict")).to_contain_text("8 rows and 2 labels")
    assert site.client.status().learned == 0
    page.get_by_role("button", name="Teach these rows").click()
    expect(page.locator("#upload-progress")).to_contain_text("Learnt 8 rows")
    assert site.client.status().labels == {"billing": 4, "shipping": 4}

    page.get_by_role("link", name="Overview").click()
    drop(page, "inbox.csv", b"text\ncard declined\n=1+1 parcel tracking\n")
    with page.expect_download() as download:
        page.get_by_role("button", name="Label and download").click()
    assert download.value.suggested_filename == "inbox-labelled.csv"
    rows = list(csv.reader(download.value.path().read_text("utf-8-sig").splitlines()))
    assert [row[:2] for row in rows[1:]] == [["card declined", "billing"], ["'=1+1 parcel tracking", "shipping"]]

    undo(page, "Sent 8 rows")
    assert len(site.client.examples()) == 0


def test_a_file_in_another_encoding_says_so_and_is_queued_without_a_worker(site):
    page = site.open("files", phone=True)
    drop(page, "退款.csv", "text,label\n我要退款,账单\n快递没到,物流\n".encode("gb18030"))
    expect(page.locator("#upload-verdict")).to_contain_text("退款.csv is not UTF-8")
    expect(page.locator("#upload-start")).to_be_disabled()
    page.get_by_label("Encoding").fill("gb18030")
    page.keyboard.press("Enter")
    expect(page.locator("#upload-verdict")).to_contain_text("2 rows and 2 labels: 账单 物流")
    page.locator("#upload-start").tap()
    expect(page.locator("#upload-progress")).to_contain_text("Queued 2 rows")
    site.start_worker()
    expect(page.locator("#upload-progress")).to_contain_text("Learnt 2 rows")
    assert site.client.status().labels == {"账单": 1, "物流": 1}


def test_examples_are_typed_by_keyboard_alone(site):
    site.start_worker()
    page = site.open("files")
    page.get_by_label("Or type an example").focus()
    for text, label in ("my card", "billing"), ("my parcel", "shipping"):
        page.keyboard.type(f"{text}\nl{label}\n")
        notice(page, f"“{text}” as {label}")
        expect(page.get_by_label("Or type an example")).to_have_value("")
    expect(page.locator("#banner")).to_be_empty()
    page.get_by_label("Or type an example").fill("my invoice")
    page.get_by_role("button", name="Choose its label").click()
    choice(page, "billing").click()
    undo(page, "my invoice")
    assert site.client.wait().labels == {"billing": 1, "shipping": 1}


def test_values_nested_in_json_are_columns_too(site):
    records = [{"fields": {"subject": f"hello {n}"}, "verdict": {"desk": desk}} for n, desk in enumerate("abab")]

    def check(**parameters):
        content = json.dumps(records)
        return site.http.post(
            f"{site.api}/files/check", params={"name": "a.json", **parameters}, content=content
        ).json()

    assert {column["key"]: column["cells"][0] for column in check()["columns"]}["verdict.desk"] == "a"
    roles = {"fields.subject": "field", "verdict.desk": "label"}
    found = check(roles=json.dumps(roles))
    assert {column["key"]: column["role"] for column in found["columns"] if column["role"]} == roles
    assert (found["rows"], found["labels"]) == (4, ["a", "b"])


@pytest.mark.parametrize(
    ("name", "content", "layout", "reason"),
    [
        ("a.csv", b"", {}, "a.csv has no rows"),
        ("a.csv", b"text,label\ngood,x\nbad,\n", {}, "a.csv has 1 row with no label (line 3)"),
        ("a.csv", b"text,label\ngood,x\n" + b"a" * (2 << 20) + b",y\n", {}, "a.csv, line 3"),
        ("a.xlsx", b"PK\x03\x04 and no more", {}, "a.xlsx"),
        ("a.csv", b"text,label\n" + b"".join(b"t %d,l%d\n" % (n, n) for n in range(1001)), {}, "its limit is 1,000"),
        ("a.csv", b"text,label\ngood,x\n", {"encoding": "nonsense"}, "encoding"),
        ("../a.csv", b"text,label\ngood,x\n", {}, "no folder"),
    ],
    ids=["empty", "unlabelled", "long", "damaged", "labels", "encoding", "path"],
)
def test_a_bad_file_teaches_nothing_and_leaves_nothing(site, tmp_path, monkeypatch, name, content, layout, reason):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    parameters = {"name": name, "layout": json.dumps(layout), "source": "test"}
    for step in "check", "learn":
        last = json.loads(
            site.http.post(f"{site.api}/files/{step}", params=parameters, content=content).text.splitlines()[-1]
        )
        said = last.get("problem") or last["reason"]
        assert reason in said
        assert str(tmp_path) not in said
    assert site.client.status().appended == 0
    eventually(lambda: not list(tmp_path.iterdir()))


def test_a_file_past_the_limit_is_refused(site, monkeypatch):
    monkeypatch.setattr("streamclf.web.uploads.MAX_FILE_BYTES", 100)
    for content in b"a" * 101, iter([b"a" * 60] * 2):
        assert site.http.post(f"{site.api}/files/check?name=a.csv", content=content).status_code == 413


def test_the_first_step_offers_to_describe_the_labels(site):
    site.start_worker()
    page = site.open("overview")
    page.get_by_role("link", name="describe the labels").click()
    page.get_by_label("Or describe the labels").fill("billing:late fees")
    page.get_by_role("button", name="Save the descriptions").click()
    notice(page, "Put a colon and a space after the label")
    page.get_by_label("Or describe the labels").fill("billing: charges: and refunds\n\ntype:bug\n")
    page.get_by_role("button", name="Save the descriptions").click()
    notice(page, "Described 2 labels")
    expect(page.locator("#banner")).to_be_empty()
    assert site.client.wait().descriptions == {"billing": "charges: and refunds", "type:bug": ""}
    page.get_by_role("link", name="Labels", exact=True).click()
    page.locator('#label-rows tr[data-key="type:bug"]').get_by_role("button", name="Describe").click()
    page.keyboard.type("crashes\n")
    notice(page, "Described type:bug")
    assert site.client.predict("it crashes").label == "type:bug"
