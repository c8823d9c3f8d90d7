"""Audits, changed traffic and recall targets on the dashboard."""

from playwright.sync_api import expect

from tests.dashboard.site import MARKUP, choice, keys, press, says, shows, undo
from tests.service import examples


def test_an_audit_shows_no_answer_and_cannot_be_dismissed(site, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.review._AUDIT_BURST", 10)
    site.client.configure(audit=1)
    site.client.learn_many(*examples(100))
    site.start_worker()
    assert site.client.predict("parcel courier late").label == "shipping"
    page = site.open()
    shows(page, "parcel courier late")
    expect(page.locator("#review-why")).to_contain_text("This is an audit")
    expect(page.locator("#review-choices .choices button")).to_have_text(["1account", "2billing", "3shipping"])
    keys(page, "Delete")
    choice(page, "shipping").click()
    says(page, "Learnt")
    expect(page.locator("#basis")).to_contain_text("1 audit")


def test_changed_traffic_is_shown_as_text_and_only_to_those_who_may_review(site):
    site.client.learn_many(*examples(300))
    site.start_worker()
    for start in range(0, 400, 100):
        site.client.predict_many([f"voucher {MARKUP} {row} card" for row in range(start, start + 100)])
    page = site.open("labels")
    page.get_by_role("link", name="See what is new").click()
    expect(page.locator("#traffic .tag", has_text="voucher")).to_be_visible()
    expect(page.locator("#traffic li").first).to_contain_text(MARKUP)

    made = site.http.post("/v1/keys", json={"pattern": site.name, "can": ["predict"]}).json()
    seen = site.http.get(f"{site.api}/status", headers={"Authorization": f"Bearer {made['key']}"}).json()["traffic"]
    assert (seen["changed"], seen["words"], seen["examples"]) == (True, [], [])
    assert f'streamclf_traffic_changed{{model="{site.name}"}} 1.0' in site.http.get("/metrics").text


def test_a_recall_target_is_set_beside_its_curve_and_taken_back(site):
    site.client.learn_many(*examples(300))
    site.start_worker()
    page = site.open("routing")
    page.get_by_label("Label of the curve").select_option("billing")
    expect(page.locator("#recall-curve path")).to_be_attached()
    page.get_by_label("Target recall").fill("90")
    page.get_by_role("button", name="Aim for it").click()
    expect(page.locator("#recall-targets tbody")).to_contain_text("billing90%")
    press(page.locator("#recall-targets"), "billing", "Remove")
    undo(page, "no longer has a recall target")
    assert site.client.status().settings.recall == {"billing": 0.9}


def test_an_audit_comes_fifth_however_many_doubtful_requests_wait_and_can_be_undone(site, monkeypatch):
    monkeypatch.setattr("streamclf.worker.serving.review._AUDIT_BURST", 10)
    site.client.configure(audit=0)
    site.client.learn_many(*examples(100))
    site.start_worker()
    site.client.predict_many([f"unheard{row}" for row in range(20)])
    site.client.configure(audit=1)
    answer = site.client.predict("parcel courier late", id="t")
    site.client.correct(answer, "shipping")  # It comes back unchecked.
    page = site.open()
    for waiting in range(20, 16, -1):
        shows(page, f"unheard{waiting - 1}")
        keys(page, "Delete")
    shows(page, "parcel courier late")
    choice(page, "billing").click()
    expect(page.locator("#basis")).to_contain_text("1 audit")
    keys(page, "Control+z")
    expect(page.locator("#basis")).not_to_contain_text("1 audit")
    assert [each.label for each in site.client.examples(id="t")] == ["shipping"]
