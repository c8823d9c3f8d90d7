"""The page says only what is true."""

from playwright.sync_api import expect

from streamclf.worker import Worker
from tests.dashboard.site import MARKUP, choice, hold, undo, until


def amend_status(page, **changes):
    """For states that take long to bring about."""
    page.route("**/status", lambda route: route.fulfill(json=route.fetch().json() | changes))


def test_with_no_worker_it_names_the_command_and_counts_messages(site, redis_url):
    site.client.learn_many([f"text {n}" for n in range(3000)], ["a", "b"] * 1500)
    page = site.open()
    expect(page.locator("#live")).to_have_text("No worker")
    expect(page.locator("#banner code")).to_have_text(f"streamclf worker --model {site.name} --redis-url {redis_url}")
    expect(page.locator("#figures div", has_text="Backlog").locator("b")).to_have_text("3,000")
    expect(page.locator("#figures")).to_contain_text("no samples yet")

    page.get_by_label("Try a text").fill("text 2")
    expect(page.locator("#trial")).to_have_text("Waiting for a worker…")
    site.start_worker()
    expect(page.locator("#trial .scores")).to_be_visible()
    expect(page.locator("#live")).to_have_text("Live")


def test_it_is_not_live_while_a_worker_starts_or_the_server_hangs(trained):
    page = trained.tab()
    page.add_init_script("const timeout = AbortSignal.timeout; AbortSignal.timeout = ms => timeout(window.soon ?? ms)")
    amend_status(page, workers=[{"name": "w", "state": "starting", "lag": 0, "uptime": 1, "memory": 1}])
    trained.visit(page)
    expect(page.locator("#live")).to_have_text("Starting")

    page.evaluate("window.soon = 100")
    hold(page, "**/status")
    expect(page.locator("#live")).to_have_text("Offline")
    expect(page.locator("#banner")).to_contain_text("does not answer in time. What is shown dates from")


def test_old_figures_and_held_labels_are_marked(trained):
    page = trained.tab()
    amend_status(page, stale=True, age=1200, held=37, holding=True)
    trained.visit(page)
    expect(page.locator("#figures .stale")).to_contain_text("out of date")
    expect(page.locator("#banner")).to_contain_text("held back")
    page.get_by_role("link", name="See the history").click()
    expect(page.locator("#alerts")).to_contain_text("Held back: 37 labels")


def test_samples_that_repeats_have_outdated_are_not_said_to_be_yet_to_come(trained):
    trained.client.learn_many(["my card was declined"] * 120, ["billing"] * 120)
    page = trained.open()
    expect(page.locator("#figures")).to_contain_text("no recent samples: the last 120 labels were no fair test")


def test_a_label_with_mistakes_is_never_said_to_have_none(trained):
    page = trained.tab()
    amend_status(page, confusions=[], per_label={"billing": {"precision": 1, "recall": 0.5, "support": 4}})
    trained.visit(page, "labels")
    page.get_by_label("Filter the labels").fill("bill")
    expect(page.locator("#confusions")).to_contain_text("Not listed: 2 mistakes")


def test_the_answer_on_show_is_that_of_the_text_and_the_model_of_the_moment(trained):
    page = trained.open()
    expect(page.locator("#figures")).to_contain_text("only 8 samples")
    text, answer = page.get_by_label("Try a text"), page.locator("#trial .answer")
    text.fill("🦄🦄 tracking")
    expect(answer).to_contain_text("shipping")
    expect(page.locator(".words mark").last).to_have_text("tracking")

    held, release = hold(page, "**/predict")
    text.fill("parcel")
    expect(page.locator("#trial")).to_have_text("Asking the model…")
    until(page, lambda: held)
    with page.expect_event("requestfailed"):  # The question about the earlier text is cancelled.
        text.fill("card invoice")
    release()
    expect(answer).to_contain_text("billing")

    page.get_by_role("button", name="Correct this answer").click()
    choice(page.locator("dialog"), "shipping").click()
    expect(answer).to_contain_text("shipping")
    undo(page, "Learnt")
    expect(answer).to_contain_text("billing")
    assert (trained.client.status().counters["answered"], trained.client.review()) == (0, [])


def test_a_field_is_tried_and_explained(site):
    site.start_worker()
    site.client.learn_many([{"text": "help", "tier": tier} for tier in ("gold", "free")] * 5, ["fast", "slow"] * 5)
    page = site.open()
    page.get_by_role("button", name="Add a field").click()
    page.keyboard.type("tier")
    page.get_by_label("Value").first.fill("gold")
    page.get_by_label("Try a text").fill("help")
    expect(page.locator("#trial .answer")).to_contain_text("fast")
    expect(page.locator(".words .field", has_text="tier").locator("mark.for")).to_have_text("gold")
    expect(page.locator("#trial")).to_contain_text("in log-odds: words +")


def test_users_text_stays_text_on_every_page(trained):
    trained.client.learn(f"{MARKUP} parcel", MARKUP, id=MARKUP, source=MARKUP)
    trained.client.learn("my card was declined again", MARKUP)
    trained.client.send("train", [{"op": "relabel", "id": f"{MARKUP}?", "label": "billing"}])
    trained.client.configure(thresholds={MARKUP: 0.1})
    trained.queue(MARKUP)
    page = trained.open()
    page.get_by_label("Try a text").fill(MARKUP)
    panels = {
        "Overview": ("#rejected", "#review-text", "#review-choices", "#trial"),
        "Examples": ("#example-list", "#sources"),
        "Labels": ("#label-rows", "#confusions"),
        "Routing": ("#thresholds",),
    }
    for name, selectors in panels.items():
        page.get_by_role("link", name=name, exact=True).click()
        for selector in selectors:
            expect(page.locator(selector)).to_contain_text("<b>bold</b>")
    assert page.locator("main img").count() == 0


def test_every_page_fits_a_phone_and_its_buttons_a_finger(trained):
    trained.client.learn(
        "退款" * 200, "a_very_long_label_" * 4, source="someone with a long name@example.org", wait=True
    )
    trained.queue("the card is late")
    page = trained.open(phone=True)
    expect(page.locator("#review-text")).to_be_visible()
    for tab in page.locator("nav a").all():
        tab.tap()
        expect(tab).to_have_attribute("aria-current", "page")
        expect(page.locator(".page:visible")).not_to_contain_text("Searching")
        heights = page.locator("button:visible, select:visible").evaluate_all("all => all.map(b => b.offsetHeight)")
        assert min(heights) >= 44, tab.inner_text()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, tab.inner_text()


def test_a_text_being_tried_does_not_bring_a_deleted_model_back(site, redis_url):
    with Worker(redis_url, f"{site.name}*").running():
        site.client.learn_many(["my card", "my parcel"], ["billing", "shipping"], wait=True)
        page = site.open()
        page.locator("#trial-text").fill("card")
        expect(page.locator("#trial")).to_contain_text("billing")
        site.client.delete_model()
        expect(page.locator("#trial")).to_contain_text("There is no model to ask.")
        assert site.name not in site.client.models()
