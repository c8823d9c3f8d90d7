"""Examples, labels, routing and history."""

import re

from playwright.sync_api import expect

from tests.dashboard.site import agree, choice, notice, press, undo
from tests.servers import eventually
from tests.service import examples


def test_an_example_without_an_id_is_found_relabelled_forgotten_and_erased(trained):
    trained.client.learn_many(*examples(40), wait=True)
    text = "tracking shows nothing"
    page = trained.open("examples")
    listed = page.locator("#example-list")
    expect(listed).to_contain_text("1 to 25 of")
    listed.get_by_role("button", name="Older").click()
    expect(listed).to_contain_text("26 to")
    page.get_by_label("Words").fill("shows nothing")
    expect(listed).to_contain_text("1 to 1 of 1")

    press(listed, text, "Relabel")
    choice(page, "billing").click()
    expect(listed.locator(".tag")).to_have_text("billing")
    undo(page, "Relabelled")
    expect(listed.locator(".tag")).to_have_text("shipping")

    press(listed, text, "Forget")
    expect(listed).to_contain_text("No remembered example matches")
    undo(page, "Forgot")
    expect(listed.locator(".tag")).to_have_text("shipping")

    press(listed, text, "Erase")
    expect(page.locator("dialog")).to_contain_text("It cannot be undone")
    page.keyboard.press("Enter")  # The focus is on Cancel.
    expect(page.locator("dialog")).to_have_count(0)
    assert trained.label_of(text) == "shipping"
    press(listed, text, "Erase")
    agree(page, "Erase")
    notice(page, "Erased 1 example")
    assert trained.label_of(text) is None


def test_a_confusion_leads_to_a_suspect_and_its_source_is_removed(site):
    site.start_worker()
    site.client.learn_many(*examples(300))
    wrong = ["refund my card payment invoice", "courier parcel tracking late"]
    site.client.learn_many(wrong, ["account", "account"], source="careless", wait=True)
    page = site.open("labels")
    page.locator("#confusions a", has_text="account→billing").click()
    expect(page.locator("#example-list")).to_contain_text(wrong[0])

    press(page.locator("#suspects"), wrong[0], "Keep")
    expect(page.locator("#suspects")).not_to_contain_text(wrong[0])
    page.get_by_role("button", name="Show 1 kept").click()
    press(page.locator("#suspects"), wrong[0], "Accept")
    notice(page, "Relabelled")
    assert site.label_of(wrong[0]) == "billing"

    press(page.locator("#sources"), "careless", "Remove")
    agree(page, "Remove")
    notice(page, "Removed")
    assert site.label_of(wrong[1]) is None
    undo(page, "Removed")
    assert site.label_of(wrong[1]) == "account"


def test_labels_are_renamed_merged_and_retired(trained):
    trained.client.learn_many(["reset my password", "buy now"], ["account", "spam"], wait=True)
    page = trained.open("labels")
    names = page.locator("#label-rows td:first-child")

    press(page.locator("#label-rows"), "billing", "Rename")
    page.keyboard.type("账单\n")
    expect(page.locator("#labels-foot")).to_contain_text("billing → 账单")
    undo(page, "Renamed")
    expect(names).to_contain_text(["billing"])

    press(page.locator("#label-rows"), "account", "Rename")
    page.keyboard.type("Billing\n")
    agree(page, "Merge")
    expect(names).to_have_count(3)
    press(page.locator("#label-rows"), "spam", "Retire")
    agree(page, "Retire")
    expect(names).to_have_text(["billing", "shipping"])
    assert trained.client.status().labels == {"billing": 5, "shipping": 4}


def test_the_target_is_chosen_on_the_curve(site):
    site.start_worker()
    site.client.learn_many(*examples(1500), wait=True)
    page = site.open("routing")
    curve = page.locator("#routing-curve svg")
    curve.click(position={"x": curve.bounding_box()["width"] - 9, "y": 50})
    expect(page.locator("#routing-forecast")).to_contain_text(re.compile(r"withheld about \d+% for 99% precision"))
    assert site.client.status().settings.precision == 0

    page.get_by_role("button", name="Set the target").click()
    expect(page.locator("#routing-policy")).to_contain_text("The target is 99% precision")
    assert site.client.wait().settings.precision == 0.99
    undo(page, "The target is now")
    expect(page.locator("#routing-policy")).to_contain_text("No target")

    page.get_by_label("Least confidence").fill("90")
    page.keyboard.press("Enter")
    expect(page.locator("#thresholds")).to_contain_text("account90%")
    press(page.locator("#thresholds"), "account", "Remove")
    expect(page.locator("#thresholds")).to_contain_text("No label has one")


def test_a_snapshot_is_gone_back_to_and_that_is_undone(trained):
    page = trained.open("history")
    press(page.locator("#snapshots"), "The empty model", "Go back")
    agree(page, "Go back")
    notice(page, "The model is back")
    assert trained.client.wait().labels == {}

    notice(page, "The model is back").get_by_role("button", name="Undo").click()
    agree(page, "Go back")
    notice(page, "Undone")
    assert trained.client.wait().labels == {"billing": 4, "shipping": 4}


def test_a_drift_is_shown_and_taken_back(site):
    site.start_worker()
    site.client.learn_many(*examples(2000))
    texts, labels = examples(1000, seed=1)
    swapped = {"billing": "shipping", "shipping": "billing"}
    site.client.learn_many(texts, [swapped.get(label, label) for label in labels], wait=True)
    page = site.open()
    expect(page.locator("#banner")).to_contain_text("the model has switched")
    page.get_by_role("link", name="History", exact=True).click()
    expect(page.locator("#alerts")).to_contain_text("What was billing is now shipping.")
    page.get_by_role("button", name="Take it back").click()
    agree(page, "Take it back")
    expect(page.locator("#alerts")).to_contain_text("The old meaning is back")
    eventually(lambda: site.client.predict("refund invoice charged").label == "billing")
