"""Reviewing as people do it: typing ahead, clicking twice, on a slow line and beside a colleague."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.site import THREE, UNDO, choice, hold, keys, says, shows, until

# Records all that the review card ever says in place of a ticket, however briefly.
WATCH = """() => {
    const box = document.querySelector("#review-empty");
    window.said = "";
    new MutationObserver(() => (window.said += box.textContent)).observe(box, { childList: true, subtree: true });
}"""


def box(page):
    return page.get_by_label("Find or add a label")


def ticked(page):
    return page.locator('.choices [aria-pressed="true"] bdi')


def test_tags_are_typed_one_after_another(tagged):
    first, second = tagged.queue("qqq one", "zzz two")
    page = tagged.open()
    shows(page, first)
    page.keyboard.type("none\n")
    says(page, "as no tags")

    shows(page, second)
    page.keyboard.type("lbilling\naccount\n2fa\nbilling\n")
    expect(ticked(page)).to_have_count(3)
    page.keyboard.press("Enter")
    says(page, f"Learnt “{second}”")
    assert (tagged.label_of(first), sorted(tagged.label_of(second))) == ([], ["2fa", "account", "billing"])


@pytest.mark.parametrize(
    ("typed", "label"),
    [("urgent", "urgent"), ("lexchange", "exchange"), ("none", "__none__"), ("late", "late"), ("/404", "404")],
)
def test_typing_ahead_waits_for_the_next_ticket_and_runs_no_command(crowded, typed, label):
    crowded.client.learn_many(["how much", "too slow"], ["a_rate", "late"], wait=True)
    first, second = crowded.queue(*THREE[:2])
    page = crowded.open()
    shows(page, first)
    held, release = hold(page, "**/decisions/*")
    page.keyboard.type(f"billing\n{typed}\n")
    until(page, lambda: held)
    release()

    shows(page, second)
    expect(box(page)).to_be_focused()
    assert (crowded.label_of(first), crowded.label_of(second)) == ("billing", None)  # Nobody had read the second.
    page.keyboard.press("Enter")
    says(page, f"Learnt “{second}”")
    assert crowded.label_of(second) == label


def test_tags_that_are_typed_ahead_are_ticked_and_not_saved(crowded_tags):
    first, second = crowded_tags.queue("qqq one", "zzz two")
    page = crowded_tags.open()
    shows(page, first)
    held, release = hold(page, "**/decisions/*")
    page.keyboard.type("billing\n\naccount\nurgent\n\n")
    until(page, lambda: held)
    release()
    shows(page, second)
    expect(ticked(page)).to_have_text(["account", "urgent"])
    assert crowded_tags.label_of(second) is None


def test_undo_takes_back_one_label_however_it_is_pressed(crowded):
    texts = crowded.queue(*THREE, "card or parcel")
    page = crowded.open()
    for text in texts:
        shows(page, text)
        page.keyboard.press("1")
    says(page, f"Learnt “{texts[3]}”")
    undo = page.locator("#review-undo")

    undo.click()
    shows(page, texts[3])
    page.mouse.down(click_count=2)  # The rest of a double click, after a quick reply.
    page.mouse.up(click_count=2)

    held, release = hold(page, "**/decisions/*")
    undo.click()
    until(page, lambda: held)
    undo.click()  # An impatient click, before a slow one.
    release()
    shows(page, texts[2])

    undo.focus()
    page.keyboard.down("Enter")
    shows(page, texts[1])
    page.keyboard.down("Enter")  # It is held, and repeats.
    page.keyboard.up("Enter")
    shows(page, texts[1])
    assert [crowded.label_of(text) is not None for text in texts] == [True, False, False, False]


def test_a_double_tap_acts_once_also_where_taps_are_not_counted(trained):
    page = trained.open("files", phone=True)
    page.get_by_role("button", name="Add a field").evaluate(
        """button => [50, 55].forEach(clientX =>
            button.dispatchEvent(new MouseEvent("click", { detail: 1, clientX, bubbles: true, cancelable: true })))"""
    )
    expect(page.get_by_label("Value")).to_have_count(1)


def test_undo_leaves_a_colleagues_label_for_the_same_id(crowded):
    tickets = [{"subject": subject, "body": "card or parcel"} for subject in ("first", "second")]
    crowded.queue(*tickets, ids=["T-1", "T-1"])
    ana = crowded.open()
    expect(ana.locator("#review-text")).to_be_visible()
    ben = crowded.open()
    expect(ben.locator("#review-text")).to_be_visible()
    [bens] = [ticket for ticket in tickets if ticket["subject"] in ben.locator("#review-text").inner_text()]
    for page in ana, ben:
        choice(page, "billing").click()
        says(page, "Learnt")

    ana.keyboard.press(UNDO)
    says(ana, "Not undone")
    assert [example.text for example in crowded.client.examples(id="T-1")] == [bens]
    ben.keyboard.press(UNDO)
    says(ben, "Undone")
    assert [example.text for example in crowded.client.examples(id="T-1")] == [t for t in tickets if t != bens]


def test_beside_a_colleague_a_phone_goes_from_one_long_post_to_the_next_and_back(crowded):
    posts = crowded.queue(*(f"{word} " * 400 + "the end" for word in ("card", "parcel", "late", "wrong")))
    shows(crowded.open(), posts[0])
    page = crowded.open(phone=True)
    shows(page, posts[1])
    page.evaluate(WATCH)
    page.evaluate("scrollBy(0, document.querySelector('#review-choices').getBoundingClientRect().top - 50)")
    choice(page, "billing").tap()
    shows(page, posts[2])
    expect(page.locator("#review-text")).to_be_in_viewport(ratio=1)

    page.get_by_role("button", name="Skip").tap()
    shows(page, posts[3])
    page.get_by_role("button", name="Back").tap()
    shows(page, posts[2])
    assert page.evaluate("window.said") == ""


def test_signing_out_saves_the_last_label_and_releases_the_ticket(trained):
    first, second = trained.queue(*THREE[:2])
    page = trained.open()
    shows(page, first)
    held, release = hold(page, "**/decisions/*")
    keys(page, "1")
    page.get_by_role("button", name="Sign out").click()
    until(page, lambda: held)
    release()
    expect(page.get_by_label("Token")).to_be_visible()

    turn = trained.http.post(f"{trained.api}/reviewers/ben/claim", json={}).json()
    assert (turn["item"]["text"], turn["with_others"]) == (second, 0)
