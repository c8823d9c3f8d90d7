import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import eventually, require

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def page(browser, http):
    """A tab that fails the test if a script fails, or if the page asks for anything that the server does not have."""
    faults = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda r: r.url.startswith((str(http.base_url), "data:")) or faults.append(r.url))
        yield page
    assert faults == []


def queue(client, *texts):
    client.predict_many(texts)
    eventually(lambda: len(client.review()) == len(texts))


def test_labelling_a_review_item_changes_the_prediction(page, link, trained):
    text = "the card is late"
    queue(trained, text)
    before = trained.review()[0].label
    other = ({"billing", "shipping"} - {before}).pop()
    page.goto(link)
    page.get_by_label("Try a text").fill(text)
    expect(page.locator("#trial .answer")).to_contain_text(before)
    expect(page.locator("#review-text")).to_have_text(text)

    page.keyboard.press("Escape")
    page.keyboard.press("2")

    expect(page.locator("#trial .answer")).to_contain_text(other)
    expect(page.locator("#review-outcome")).to_contain_text(f"now says {other}")
    expect(page.locator("#review-empty")).to_contain_text("Nothing to review")
    assert trained.review() == []
    assert trained.wait().labels[other] == 5

    page.keyboard.press("u")

    expect(page.locator("#trial .answer")).to_contain_text(before)
    expect(page.locator("#review-text")).to_have_text(text)
    assert trained.wait().labels[other] == 4


def test_the_keyboard_skips_dismisses_and_names_labels(page, link, trained):
    queue(trained, "the card is late", "wrong parcel invoice", "my delivery payment")
    first, second, third = (item.text for item in trained.review())
    page.goto(link)
    shown = page.locator("#review-text")
    expect(shown).to_have_text(first)

    page.keyboard.press("j")
    expect(shown).to_have_text(second)
    page.keyboard.press("x")
    expect(shown).to_have_text(third)
    page.keyboard.type("lSHIP\n")
    expect(shown).to_have_text(first)
    page.keyboard.type("lbox 12\n")

    eventually(lambda: trained.status().labels == {"billing": 4, "shipping": 5, "box 12": 1})
    assert trained.review() == []


def test_users_text_stays_text_and_highlights_fall_on_the_words(page, link, trained, raw):
    trained.learn(f"{MARKUP} parcel", MARKUP, id=MARKUP)
    trained.learn("my card was declined", MARKUP)
    raw.xadd("streamclf:{default}:train", {"text": MARKUP, "id": MARKUP})
    queue(trained, MARKUP)
    page.goto(link)
    page.get_by_label("Try a text").fill(MARKUP)

    for panel in ("#labels", "#confusions", "#rejected", "#review-text", "#review-choices", "#trial"):
        expect(page.locator(panel)).to_contain_text("<b>bold</b>")
    assert page.locator("main img").count() == 0

    page.get_by_label("Try a text").fill("🦄🦄 tracking")
    expect(page.locator(".words mark").last).to_have_text("tracking")


def test_an_empty_service_says_what_to_do_after_signing_in(page, link):
    address, _, token = link.partition("?token=")
    page.goto(address)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator("#banner")).to_contain_text("streamclf worker")
    assert page.url == address
    page.reload()
    expect(page.locator("#figures")).to_contain_text("no samples yet")


def test_the_api_docs_can_try_a_call(page, link, trained):
    page.goto(link)
    page.get_by_role("link", name="API").click()
    page.get_by_text("/v1/models/{model}/predict").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"label": "billing"')


def test_a_sheet_loaded_twice_by_id_is_counted_once(page, link, worker, client):
    for _ in range(2):
        client.learn_many(["card declined", "parcel late", "退款"], list("aba"), ids=list("xyz"), wait=True)
    eventually(lambda: client.status().learned == 6)
    page.goto(link)
    expect(page.locator("#figures div", has_text="Examples learnt").locator("b")).to_have_text("3")
