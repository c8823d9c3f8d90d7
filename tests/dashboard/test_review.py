import re
import threading

import pytest
import redis
from playwright.sync_api import expect

from streamclf.web import review
from streamclf.worker.serving import feedback
from tests.dashboard.site import MARKUP, THREE, UNDO, choice, hold, keys, says, shows, until
from tests.servers import eventually


def test_a_label_is_named_and_undo_returns_the_ticket_for_good(trained):
    [text] = trained.queue("the card is late")
    page = trained.open()
    shows(page, text)
    other = page.locator("#review-choices .choices button").nth(1).get_attribute("data-key")

    page.keyboard.press("2")
    says(page, f"Learnt “{text}” as {other}. The model now says {other}")
    expect(page.locator("#review-empty")).to_contain_text("Nothing to review")
    assert (trained.client.review(), trained.label_of(text)) == ([], other)

    page.keyboard.press(UNDO)
    says(page, "Undone")
    page.reload()
    shows(page, text)
    assert trained.label_of(text) is None

    page.keyboard.press("Delete")
    says(page, "Dismissed")
    assert trained.client.review() == []
    page.keyboard.press(UNDO)
    shows(page, text)
    assert [item.text for item in trained.client.review()] == [text]


def test_with_no_worker_labels_are_queued_and_undone_last_first(trained):
    texts = trained.queue(*THREE)
    trained.stop_worker()
    page = trained.open()
    for text in texts:
        shows(page, text)
        choice(page, "billing").click()
        says(page, f"Queued “{text}” as billing. It will be learnt when a worker runs")
    expect(page.locator("#review-others")).to_contain_text("3 labels")

    keys(page, UNDO, UNDO)
    shows(page, texts[1])
    page.keyboard.press("Delete")
    shows(page, texts[2])
    trained.start_worker()

    eventually(lambda: trained.label_of(texts[0]) == "billing")
    assert [trained.label_of(text) for text in texts[1:]] == [None, None]
    assert [item.text for item in trained.client.review()] == [texts[2]]


def test_undo_during_a_slow_save_takes_effect_and_a_lost_reply_is_not_a_second_label(crowded):
    first, second, _ = crowded.queue(*THREE)
    page = crowded.open()
    shows(page, first)
    held, release = hold(page, "**/decisions/*")
    keys(page, "1", "1", UNDO)  # The second digit comes before the next ticket does.
    until(page, lambda: held)
    release()
    says(page, "Undone")
    shows(page, first)
    assert (crowded.label_of(first), crowded.label_of(second)) == (None, None)

    page.route("**/decisions/*", lambda route: (route.fetch(), route.abort()), times=1)
    before = crowded.client.status().counters["feedback"]
    choice(page, "billing").click()
    says(page, "Not confirmed yet")
    says(page, "Learnt")
    shows(page, second)
    assert crowded.client.status().counters["feedback"] == before + 1


def test_a_refused_label_keeps_its_ticket(trained):
    trained.client.configure(max_labels=2)
    [text] = trained.queue("the card is late")
    page = trained.open()
    shows(page, text)
    page.keyboard.type("lthird\n")
    says(page, "Not saved")
    shows(page, text)
    expect(page.locator("#review-undo")).to_be_disabled()
    assert [item.text for item in trained.client.review()] == [text]


def test_two_people_get_different_tickets_and_undo_only_their_own(crowded):
    first, second = crowded.queue(*THREE[:2])
    ana = crowded.open()
    shows(ana, first)
    ben = crowded.open(phone=True)
    shows(ben, second)

    choice(ana, "billing").click()
    expect(ana.locator("#review-empty")).to_contain_text("other reviewers have the remaining 1")
    says(ana, "Learnt")
    choice(ben, "shipping").tap()
    says(ben, "Learnt")
    ana.keyboard.press(UNDO)
    shows(ana, first)
    assert (crowded.label_of(first), crowded.label_of(second)) == (None, "shipping")

    assert crowded.client.dismiss(crowded.client.review()[0])
    expect(ana.locator("#review-empty")).to_contain_text("Someone else")
    ana.keyboard.press("1")
    expect(ana.locator("#review-undo")).to_be_disabled()


def test_replacing_an_example_is_announced_and_undone(trained):
    trained.client.learn("refund my fee", "billing", id="T-1", source="ana")
    [text] = trained.queue("the card is late", ids=["T-1"])
    page = trained.open()
    shows(page, text)
    choice(page, "shipping").click()
    says(page, "It replaced the example with the id T-1: “refund my fee” as billing")
    page.keyboard.press(UNDO)
    shows(page, text)
    [example] = trained.client.examples(id="T-1")
    assert (example.text, example.label, example.source) == ("refund my fee", "billing", "ana")

    choice(page, "shipping").click()
    says(page, "Learnt")
    trained.client.relabel("T-1", "billing")
    page.keyboard.press(UNDO)
    says(page, "Not undone")
    assert trained.label_of(text) == "billing"


def test_only_a_ticket_that_could_be_read_is_labelled(trained):
    first, second, third = trained.queue(*THREE)
    page = trained.open()
    shows(page, first)
    box = page.locator("#review-choices .choices button").first.bounding_box()
    page.mouse.click(box["x"] + 60, box["y"] + 10)
    shows(page, second)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    page.set_viewport_size({"width": 1280, "height": 400})
    page.evaluate("scrollTo(0, document.querySelector('#review-text').getBoundingClientRect().bottom)")
    expect(page.locator("#review-choices")).to_be_in_viewport()
    keys(page, "1", "Delete")
    page.evaluate("scrollTo(0, 0)")

    digits = page.locator("#review-choices .choices").inner_text()
    trained.client.learn("reset my password", "account", wait=True)
    expect(page.locator("#figures")).to_contain_text("3 labels")
    shows(page, second)
    assert page.locator("#review-choices .choices").inner_text() == digits
    assert {item.text for item in trained.client.review()} == {second, third}


def test_typing_finds_a_label_among_77_and_an_input_method_fires_nothing(trained):
    labels = ["card_arrival", "退款", *(f"card_topic_{n}" for n in range(73))]
    trained.client.learn_many([f"word{n}" for n in range(75)], labels, via="correction")
    first, second = trained.queue("when does my card come", "我要退钱")
    page = trained.open()
    shows(page, first)
    page.keyboard.type("lcard")
    expect(page.locator("#review-choices .choices button")).to_have_count(75)  # The last would be a new label.
    page.keyboard.type(" Arrival\n")
    says(page, "as card_arrival")

    shows(page, second)
    ime = page.context.new_cdp_session(page)
    for key in "1", "Delete", "ArrowRight":
        ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229})
    page.keyboard.press("l")
    ime.send("Input.imeSetComposition", {"text": "tuikuan", "selectionStart": 7, "selectionEnd": 7})
    for key in "Enter", "Escape":
        ime.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": key, "windowsVirtualKeyCode": 229})
    ime.send("Input.insertText", {"text": "退"})
    expect(page.get_by_label("Find or add a label")).to_have_value("退")
    shows(page, second)
    page.keyboard.press("Enter")
    says(page, f"Learnt “{second}” as 退款")
    assert len(trained.client.wait().labels) == 77


def test_a_long_post_is_whole_and_can_be_labelled_after_every_stream_has_dropped_it(trained, redis_url):
    first, second = trained.queue(*(f"{word}\n" * 3000 + "the end" for word in ("card", "parcel")))
    page = trained.open()
    text = page.locator("#review-text")
    shows(page, first)
    expect(page.locator("#review-why")).to_contain_text("Scroll")
    text.evaluate("box => box.scrollTop = 5000")
    page.keyboard.press("ArrowRight")
    shows(page, second)
    assert text.evaluate("box => box.scrollTop") == 0

    trained.client.predict("card late")
    with redis.from_url(redis_url) as raw:
        for stream in "predict", "review":
            raw.xtrim(f"streamclf:{{{trained.name}}}:{stream}", maxlen=1, approximate=False)
    page.keyboard.press("0")
    says(page, re.compile("Learnt .* as none of these", re.DOTALL))
    assert trained.label_of(second) == "__none__"


def test_skip_reaches_the_whole_queue(trained):
    texts = trained.queue(*(f"card parcel {n}" for n in range(52)))
    page = trained.open()
    for text in [*texts, texts[0]]:
        page.wait_for_function(
            "text => document.querySelector('#review-text:not([inert])')?.innerText == text", arg=text
        )
        page.keyboard.press("ArrowRight")
    shows(page, texts[1])
    page.keyboard.press("ArrowLeft")
    shows(page, texts[0])


def test_tags_and_fields_are_reviewed(tagged):
    ticket = {"text": "card and parcel", "subject": MARKUP, "tier": 2}
    tagged.queue(ticket)
    page = tagged.open()
    expect(page.locator("#review-text .field")).to_have_text([f"subject{MARKUP}", "tier2"])
    for label in "billing", "shipping":
        if choice(page, label).get_attribute("aria-pressed") == "false":
            choice(page, label).click()
    if choice(page, "account").get_attribute("aria-pressed") == "true":
        choice(page, "account").click()
    page.keyboard.type("lurgent\n\n")
    says(page, "Learnt")
    assert sorted(tagged.label_of(ticket)) == ["billing", "shipping", "urgent"]
    page.keyboard.press(UNDO)
    says(page, "Undone")
    assert tagged.label_of(ticket) is None


@pytest.mark.parametrize("body", [{"skipped": "all"}, {"unknown": 1}, []])
def test_a_bad_claim_is_refused(site, body):
    assert site.http.post(f"{site.api}/reviewers/ana/claim", json=body).status_code in (400, 422)


def test_a_claim_lapses_and_its_holder_cannot_then_overrule_the_next(trained, monkeypatch):
    trained.queue("the card is late")
    ana, ben = (f"{trained.api}/reviewers/{name}" for name in ("ana", "ben"))
    monkeypatch.setattr("streamclf.store.serving.claims.CLAIM_SECONDS", 0)
    request = trained.http.post(f"{ana}/claim", json={}).json()["request"]
    monkeypatch.setattr("streamclf.store.serving.claims.CLAIM_SECONDS", 60)

    assert trained.http.post(f"{ben}/claim", json={}).json()["request"] == request
    assert trained.http.put(f"{ana}/decisions/{request}", json={"label": "billing"}).status_code == 409
    assert trained.http.put(f"{ben}/decisions/{request}", json={"label": "shipping"}).status_code == 204
    assert trained.http.delete(f"{ana}/decisions/{request}").status_code == 409
    eventually(lambda: trained.label_of("the card is late") == "shipping")


def test_a_label_that_a_paused_worker_has_already_read_is_withdrawn(trained, monkeypatch):
    [text] = trained.queue("the card is late")
    reading, resumed, resolve = threading.Event(), threading.Event(), feedback.resolve

    def paused(*arguments):
        outbox = resolve(*arguments)
        reading.set()
        resumed.wait(20)
        return outbox

    monkeypatch.setattr(feedback, "resolve", paused)
    ana = f"{trained.api}/reviewers/ana"
    decision = f"{ana}/decisions/{trained.http.post(f'{ana}/claim', json={}).json()['request']}"
    trained.http.put(decision, json={"label": "billing"})
    assert reading.wait(20)
    assert trained.http.delete(decision).status_code == 204
    resumed.set()

    assert trained.label_of(text) is None
    assert (trained.client.wait().learned, [item.text for item in trained.client.review()]) == (8, [text])


def test_erasing_leaves_no_copy_for_undo_to_bring_back(trained, redis_url):
    trained.queue("my name is Quillfeather", ids=["T-1"])
    ana = f"{trained.api}/reviewers/ana"
    decision = f"{ana}/decisions/{trained.http.post(f'{ana}/claim', json={}).json()['request']}"
    trained.http.put(decision, json={"label": "billing"})
    eventually(lambda: trained.http.get(decision).json()["status"] == "learned")
    trained.client.erase(id="T-1")

    assert trained.http.delete(decision).status_code == 409
    with redis.from_url(redis_url) as raw:
        assert not raw.exists(f"streamclf:{{{trained.name}}}:review:copies")


@pytest.mark.parametrize("previous", [None, "refund my fee"])
def test_a_label_that_comes_in_the_middle_of_an_undo_stays(crowded, monkeypatch, previous):
    if previous:
        crowded.client.learn(previous, "billing", id="T-1")
    [text] = crowded.queue("the card is late", ids=["T-1"])
    ana = f"{crowded.api}/reviewers/ana"
    decision = f"{ana}/decisions/{crowded.http.post(f'{ana}/claim', json={}).json()['request']}"
    crowded.http.put(decision, json={"label": "billing"})
    eventually(lambda: crowded.http.get(decision).json()["status"] != "queued")

    def look_and_be_overtaken(*arguments):
        crowded.client.relabel("T-1", "shipping")
        return is_from(*arguments)

    is_from = review._is_from
    monkeypatch.setattr(review, "_is_from", look_and_be_overtaken)
    assert crowded.http.delete(decision).status_code == 409
    assert [(each.text, each.label) for each in crowded.client.examples(id="T-1")] == [(text, "shipping")]
    assert crowded.client.rejected() == []
