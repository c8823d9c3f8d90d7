"""What the page says of a file is true, before it is taught and after."""

import csv
import io
import json
import os
import shutil
import subprocess

import openpyxl
import pytest
from playwright.sync_api import expect

from streamclf.client import Client
from tests.dashboard.site import agree, drop, hold, notice, undo, until
from tests.service import examples


def sheet(header, *columns):
    return "\n".join([header, *(",".join(map(str, row)) for row in zip(*columns, strict=True))]).encode()


def verdict(page, words):
    expect(page.locator("#upload-verdict")).to_contain_text(words)


def outcome(page, words):
    expect(page.locator("#upload-progress")).to_contain_text(words)


def teach(site, content, source, **parameters):
    parameters = {"name": "a.csv", "source": source, **parameters}
    return json.loads(
        site.http.post(f"{site.api}/files/learn", params=parameters, content=content).text.split("\n")[-2]
    )


@pytest.mark.parametrize("header", ["text,label,other", "text,label,id"])
def test_a_sheet_is_not_taught_twice(trained, header):
    columns = [f"card number {n}" for n in range(6)], ["Billing", "shipping"] * 3, [f"T-{n}" for n in range(6)]
    page = trained.open("files")
    drop(page, "first.csv", sheet(header, *(column[:4] for column in columns)))
    held, release = hold(page, "**/files/learn*")
    page.get_by_role("button", name="Teach these rows").dblclick()
    until(page, lambda: held)
    release()
    outcome(page, "Learnt 4 rows")

    trained.client.rename("billing", "money")
    drop(page, "again.csv", sheet(header, *(column[:4] for column in columns)))
    verdict(page, "already knows all of these rows, from “first.csv")
    expect(page.get_by_role("button", name="Nothing new to teach")).to_be_disabled()

    drop(page, "more.csv", sheet(header, *columns))
    verdict(page, "already knows 4 of these rows")
    page.get_by_role("button", name="Teach these rows").click()
    outcome(page, "Learnt 2 rows. Left out 4 rows")
    assert (len(held), trained.client.wait().remembered) == (1, 8 + 6)

    undo(page, "Sent 4 rows")  # No hidden copy takes their place.
    assert [score.examples for score in trained.client.wait().sources.values()] == [2]


def test_a_sheet_can_be_marked_as_a_machine_s(trained):
    page = trained.open("files")
    drop(page, "llm.csv", sheet("text,label", ["card number 1", "parcel number 2"], ["billing", "shipping"]))
    page.get_by_label("A machine gave these labels").check()
    page.get_by_role("button", name="Teach these rows").click()
    outcome(page, "Learnt 2 rows")
    assert trained.client.examples(machine=True).total == 2


def test_a_sheet_is_not_queued_twice_nor_under_the_wrong_column_unawares(site):
    texts, labels = examples(20)
    content = sheet("text,label,tier", texts, labels, ["gold", "free"] * 10)
    assert [teach(site, content, source)["skipped"] for source in ("first", "second")] == [0, 20]
    page = site.open("files")
    drop(page, "again.csv", content)
    verdict(page, "already knows all of these rows, from “first")
    page.get_by_label("Use of tier").select_option("Label")
    verdict(page, "It has 20 of these texts under other labels")


def test_a_known_row_is_taught_when_it_must_overrule_an_earlier_one(trained):
    content, roles = b"text,label,id\nhello,billing,7\nhello,shipping,7", json.dumps({1: "text", 2: "label", 3: "id"})
    for source in "first", "second":
        teach(trained, content, source, roles=roles)
        assert trained.label_of("hello") == "shipping"


def test_rows_with_numbers_in_their_fields_are_known_too(trained):
    content = json.dumps([{"fields": {"subject": "hi", "tier": n}, "label": "billing"} for n in (1, 2.5)])
    assert [teach(trained, content, source, name="a.json")["skipped"] for source in "ab"] == [0, 2]


def test_with_a_full_memory_it_says_that_more_rows_may_be_known(crowded):
    content = sheet("text,label", [f"card or parcel {n}" for n in range(100)], ["billing", "shipping"] * 50)
    teach(crowded, content, "first")
    crowded.client.wait()
    page = crowded.open("files")
    drop(page, "a.csv", content)
    verdict(page, "Its memory is full, so it may have learnt the others too")


def test_an_upload_outlives_its_worker(trained, monkeypatch):
    monkeypatch.setattr("streamclf.client.session._ABSENT_SECONDS", 0)
    monkeypatch.setattr("streamclf.files.table.BATCH_ROWS", 100)
    send = Client.send

    def send_and_stop(*arguments, **options):
        answers = send(*arguments, **options)
        trained.stop_worker()
        return answers

    page = trained.open("files")
    texts, labels = examples(300)
    drop(page, "a.csv", sheet("text,label", [f"{text} {n}" for n, text in enumerate(texts)], labels))
    verdict(page, "300 rows")
    monkeypatch.setattr(Client, "send", send_and_stop)
    page.get_by_role("button", name="Teach these rows").click()
    outcome(page, "Queued 200 rows. They will be learnt when a worker runs, even if you close this page. The other 100")
    expect(page.locator("#banner code")).to_contain_text(f"streamclf worker --model {trained.name}")

    trained.start_worker()
    outcome(page, "Learnt 300 rows")
    assert trained.client.status().remembered == 308
    undo(page, "Sent 300 rows")
    outcome(page, "taken back")
    assert trained.client.wait().remembered == 8


def test_the_wrong_label_column_is_pointed_out_and_held_rows_are_not_called_learnt(site):
    site.start_worker()
    site.client.learn_many(*examples(1000), wait=True)
    texts = examples(350, seed=1)[0]
    shuffled = examples(350, seed=2)[1]
    page = site.open("files")
    drop(page, "a.csv", sheet("text,label,tier", texts, shuffled, ["gold", "free"] * 175))
    verdict(page, "350 rows and 3 labels")
    expect(page.locator("#upload-verdict")).not_to_contain_text("new to this model")
    page.get_by_label("Use of tier").select_option("Label")
    verdict(page, "All of these labels are new to this model")

    page.get_by_label("Use of label").select_option("Label")
    verdict(page, "350 rows and 3 labels")
    page.get_by_role("button", name="Teach these rows").click()
    outcome(page, "Held back")
    status = site.client.status()
    outcome(page, f"Learnt {status.remembered - 1000 - status.held} rows")
    outcome(page, f"Held back {status.held} rows. {status.holds[0].why()}")

    page.get_by_role("link", name="See the history").last.click()
    newest = site.client.examples(held=True, newest=True)
    expect(page.locator("#held")).to_contain_text(newest[0].text[:30])
    expect(page.locator("#held")).to_contain_text(status.holds[-1].why())
    page.get_by_role("button", name="Teach them").click()
    expect(page.locator("dialog")).to_contain_text(status.holds[-1].why())
    expect(page.locator("dialog")).to_contain_text(newest[0].text[:30])
    page.locator("dialog").get_by_role("button", name="Teach them").click()
    notice(page, f"Taught {status.held} labels")
    assert site.client.wait().held == 0
    undo(page, "Taught")
    assert site.client.wait().held == status.held == newest.total
    page.get_by_role("link", name="See their examples").first.click()
    expect(page.locator("#example-list")).to_contain_text(f"of {status.holds[-1].examples} remembered")
    expect(page.get_by_label("Hold", exact=True)).to_have_value(str(status.holds[-1].number))
    page.get_by_label("Hold", exact=True).select_option("")
    expect(page.locator("#example-list")).to_contain_text(f"of {status.remembered:,} remembered")


def test_what_is_said_of_a_hold_and_done_with_it_follows_a_colleagues_changes(site):
    site.start_worker()
    site.client.learn_many(*examples(1000), wait=True)
    uploader, lead = site.open("files"), site.open("history")
    drop(uploader, "a.csv", sheet("text,label", examples(350, seed=1)[0], examples(350, seed=2)[1]))
    uploader.get_by_role("button", name="Teach these rows").click()
    outcome(uploader, "See their examples")
    lead.get_by_role("button", name="Teach them").click()

    site.client.learn_many(*examples(2000, seed=3))
    site.client.learn_many(examples(1000, seed=4)[0], examples(1000, seed=5)[1])
    unseen = site.client.wait().held
    agree(lead, "Teach them")
    notice(lead, "Other labels have been held back meanwhile")
    assert site.client.wait().held == unseen > 0
    site.client.teach_held()
    outcome(uploader, "None of them is held any more")


def test_rows_that_a_full_memory_held_and_dropped_are_not_called_learnt(site):
    site.client.configure(capacity=1000)
    site.start_worker()
    site.client.learn_many(*examples(1000))
    site.client.wait()
    page = site.open("files")
    drop(page, "a.csv", sheet("text,label", examples(350, seed=1)[0], examples(350, seed=2)[1]))
    page.get_by_role("button", name="Teach these rows").click()
    outcome(page, "Held back some of the rows")
    expect(page.locator("#upload-progress")).not_to_contain_text("Learnt")


def test_a_column_of_tags_is_found_by_its_values_and_its_rows_are_known_in_any_order(tagged):
    def check(tags):
        content = sheet("text,Who,Desks", ["card and parcel", "my login"], ["ana", "ben"], tags)
        return tagged.http.post(f"{tagged.api}/files/check?name=a.csv&either_purpose=true", content=content).json()

    tagged.client.learn("card and parcel", ["billing", "shipping"], wait=True)
    found = check(["shipping; Billing", "account; urgent"])
    assert [column["role"] for column in found["columns"]] == ["text", "", "label"]
    assert (found["known"], found["new_labels"]) == (1, ["urgent"])


@pytest.mark.parametrize(
    ("header", "second", "purpose", "roles"),
    [
        ("text,Channel", ["mail", "chat"], False, {"text": "text"}),
        ("text,Type", ["mail", "chat"], False, {"text": "text"}),
        ("text,label", ["", ""], False, {"text": "text"}),
        ("What they said,Who,Tier", ["ana,gold", "ben,free"], False, {"What they said": "text"}),
        ("What they said,Who,Desk", ["a,billing", "b,Shipping"], True, {"What they said": "text", "Desk": "label"}),
        ("text,Type,Desk", ["mail,billing", "chat,shipping"], True, {"text": "text", "Desk": "label"}),
        ("text,label", ["quite", "new"], True, {"text": "text", "label": "label"}),
    ],
)
def test_a_sheet_opens_on_teach_only_if_it_has_labels(trained, header, second, purpose, roles):
    content = sheet(header, [f"my card number {n}" for n in range(20)], second * 10)
    found = trained.http.post(f"{trained.api}/files/check?name=a.csv&either_purpose=true", content=content).json()
    used = {column["name"]: column["role"] for column in found["columns"] if column["role"]}
    assert (found["labelled"], found["rows"]) == (purpose, 20)
    assert used == roles if purpose else used.items() >= roles.items()


def test_a_sheet_without_usual_names_is_labelled_and_its_apostrophes_are_explained(trained):
    page = trained.open("files")
    drop(page, "a.csv", b"Phone,What they said,Tier\n+44 20 7946,my card was declined,gold\n0123,parcel is late,free")
    with page.expect_download() as download:
        page.get_by_role("button", name="Label and download").click()
    assert "'+44 20 7946,my card was declined,gold,billing" in download.value.path().read_text()
    outcome(page, "apostrophe")


def test_libreoffice_opens_a_download_with_its_text_whole_and_no_formula(trained, tmp_path):
    office = shutil.which("soffice") or pytest.skip("LibreOffice is not installed")
    texts = ["=1+1", "退款 card", 'my "parcel", late\nagain']
    book = openpyxl.Workbook()
    for row, text in enumerate(["text", *texts], 1):
        book.active.cell(row, 1, text).data_type = "s"
    book.save(content := io.BytesIO())
    download = trained.http.post(
        f"{trained.api}/files/predict",
        params={"name": "a.xlsx", "layout": '{"labelled": false}'},
        content=content.getvalue(),
    )
    (tmp_path / "a.xlsx").write_bytes(download.content)

    as_utf8 = "csv:Text - txt - csv (StarCalc):44,34,76"
    command = [office, f"-env:UserInstallation={tmp_path.as_uri()}", "--headless", "--convert-to", as_utf8, "a.xlsx"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=120)
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        rows = [row[:2] for row in csv.reader(file)]
    assert rows == [["text", "label"], *map(list, zip(texts, ["", "billing", "shipping"], strict=True))]


def test_each_refusal_says_what_to_do_on_the_page(site, tmp_path):
    site.start_worker()
    page = site.open("files")
    (path := tmp_path / "a.csv").write_text("text,label\nmy card,billing\nhello,\n")
    page.locator("#file").set_input_files(path)
    verdict(page, "tick “Skip unlabelled”, or tick “Blank means none”")
    page.get_by_label("Have the model label its rows").check()
    expect(page.get_by_role("button", name="The model must be taught before")).to_be_disabled()
    page.get_by_label("Teach the model its rows").check()
    page.get_by_label("Blank means none").check()
    verdict(page, "2 rows and 2 labels: billing none of these")

    path.write_text("text,label\nmy card,billing\nmy parcel,shipping\n")
    later = path.stat().st_mtime + 60
    os.utime(path, (later, later))
    page.get_by_role("button", name="Teach these rows").click()
    expect(page.locator("#upload-progress")).to_have_text(
        "The file has been changed or moved since you chose it. Choose it again."
    )
    assert site.client.status().remembered == 0
