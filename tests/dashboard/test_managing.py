"""Undo never loses a later change, and the pages that manage a model say what really happened to it."""

import pytest
import redis
from playwright.sync_api import expect

from streamclf import Client
from streamclf.models import warm_up
from streamclf.worker import Worker
from tests.dashboard.site import THREE, agree, choice, hold, notice, press, says, undo, undo_is_refused, until
from tests.service import examples, key


def rename(page, label, to):
    page.locator(f'#label-rows tr[data-key="{label}"]').get_by_role("button", name="Rename").click()
    page.keyboard.type(f"{to}\n")


def set_threshold(page, label, percent):
    page.get_by_label("Label with a threshold").select_option(label)
    page.get_by_label("Least confidence").fill(str(percent))
    page.keyboard.press("Enter")
    notice(page, f"{label} now needs a confidence of {percent}%")


@pytest.mark.parametrize(
    ("later", "labels"),
    [(("shipping", "billing"), {"money", "billing"}), (("money", "cash"), {"cash", "shipping"})],
    ids=["its old name is taken", "it is renamed again"],
)
def test_undoing_a_rename_leaves_a_later_one_alone(crowded, later, labels):
    page = crowded.open("labels")
    rename(page, "billing", "money")
    notice(page, "Renamed billing to money")
    crowded.client.rename(*later)
    undo_is_refused(page, "Renamed billing to money")
    assert crowded.client.wait().labels.keys() == labels


def undo_after_a_colleague(page, words, route, change):
    """The colleague's change comes after all that the page can look at, and just before its Undo arrives."""
    notice(page, words)
    held, release = hold(page, f"**/{route}")
    notice(page, words).get_by_role("button", name="Undo").click()
    until(page, lambda: held)
    change()
    release()
    expect(notice(page, "Not undone")).to_contain_text("meanwhile, and that stays")


def test_undoing_a_rename_spares_a_merge_that_overtakes_it(trained):
    page = trained.open("labels")
    rename(page, "billing", "money")
    undo_after_a_colleague(page, "Renamed", "rename", lambda: trained.client.rename("shipping", "money"))
    assert trained.client.wait().labels == {"money": 8}


@pytest.mark.parametrize(
    ("verb", "machine", "route"),
    [("Relabel", False, "relabel"), ("Relabel", True, "forget"), ("Forget", False, "learn")],
)
def test_undo_spares_a_label_that_overtakes_it(trained, verb, machine, route):
    def colleague():
        trained.client.learn("my old card", "account", id="T-1", wait=True)

    trained.client.learn("my old card", "billing", id="T-1", machine=machine, wait=True)
    page = trained.open("examples?id=T-1")
    press(page.locator("#example-list"), "my old card", verb)
    if verb == "Relabel":
        choice(page, "shipping").click()
    undo_after_a_colleague(page, "my old card", route, colleague)
    assert [example.label for example in trained.client.examples(id="T-1")] == ["account"]
    assert trained.client.rejected() == []


def test_a_rename_never_merges_unasked(trained):
    trained.client.configure(allowed_labels=["billing", "shipping"])
    trained.client.rename("billing", "money")
    page = trained.open("labels")
    expect(page.locator("#label-rows")).to_contain_text("money")
    rename(page, "shipping", "money")
    expect(page.locator("dialog")).to_contain_text("Merge these labels?")
    agree(page, "Cancel")

    held, release = hold(page, "**/rename")
    rename(page, "shipping", "post")
    until(page, lambda: held)
    trained.client.rename("money", "post")  # A colleague is quicker.
    release()
    notice(page, "would merge the two")
    assert trained.client.wait().labels == {"post": 4, "shipping": 4}


def test_thresholds_are_undone_one_by_one_and_follow_a_merge(trained):
    def thresholds():
        return trained.client.status().settings.thresholds

    page = trained.open("routing")
    set_threshold(page, "billing", 90)
    set_threshold(page, "shipping", 80)
    undo(page, "billing now needs")
    assert thresholds() == {"shipping": 0.8}
    trained.client.configure(**{"thresholds.shipping": 0.7})
    undo_is_refused(page, "shipping now needs")

    trained.client.rename("shipping", "billing")
    expect(page.locator("#thresholds tbody")).to_have_text("billing70%Remove")
    press(page.locator("#thresholds"), "billing", "Remove")
    notice(page, "no longer has a threshold")
    assert thresholds() == {}


def test_a_slow_forget_runs_once_and_its_undo_spares_a_new_example_with_the_id(crowded):
    crowded.client.learn("my old card", "billing", id="T-1", wait=True)
    page = crowded.open("examples?id=T-1")
    held, release = hold(page, "**/forget")
    press(page.locator("#example-list"), "my old card", "Forget")
    until(page, lambda: held)
    press(page.locator("#example-list"), "my old card", "Forget")
    release()
    notice(page, "Forgot")
    crowded.client.learn("my new parcel", "shipping", id="T-1", wait=True)
    expect(page.locator(".notice")).to_have_count(1)
    undo_is_refused(page, "Forgot")
    assert [example.text for example in crowded.client.examples(id="T-1")] == ["my new parcel"]


def test_an_erased_text_leaves_every_open_page(trained):
    secret = "Quillfeather card"
    trained.client.learn(secret, "billing", id="T-1", source="shop")
    trained.client.learn(f"{secret} again", "billing", source="shop")
    trained.queue(f"{secret} again", secret)
    ana = trained.open()
    expect(ana.locator("#review-text")).to_contain_text(secret)
    ana.keyboard.press("1")
    says(ana, "Learnt")
    expect(ana.locator("#review-text:not([inert])")).to_contain_text(secret)
    ben = trained.open("examples?id=T-1")
    press(ben.locator("#example-list"), secret, "Relabel")
    choice(ben, "shipping").click()
    notice(ben, secret)

    trained.client.erase(source="shop")
    for page in ana, ben:
        expect(page.locator("body")).not_to_contain_text("Quillfeather")
    ana.locator("#review-undo").click()
    says(ana, "Not undone")
    expect(ana.locator("body")).not_to_contain_text("Quillfeather")


def test_a_forgotten_text_is_erased_from_its_notice_or_by_typing_it(trained, redis_url):
    texts = "Quillfeather card", "Inkwhistle parcel"
    trained.client.learn_many(texts, ["billing", "shipping"], wait=True)
    page = trained.open("examples")
    for text in texts:
        press(page.locator("#example-list"), text, "Forget")
        notice(page, f"Forgot “{text}”")

    notice(page, texts[0]).get_by_role("button", name="Erase").click()
    agree(page, "Erase")
    notice(page, "no longer remembered it")
    expect(page.locator("#notices")).not_to_contain_text(texts[0])
    page.get_by_label("What to erase").fill(texts[1])
    page.keyboard.press("Enter")
    agree(page, "Erase")
    expect(page.get_by_label("What to erase")).to_have_value("")
    with redis.from_url(redis_url) as raw:
        log = repr(raw.xrange(key("train", trained.name)))
    assert ("my card was declined" in log, "Quillfeather" in log, "Inkwhistle" in log) == (True, False, False)


@pytest.mark.parametrize(("method", "capacity"), [("blend", 50_000), ("tags", 50_000), ("blend", 500)])
def test_a_confusion_opens_the_samples_that_it_counts(site, method, capacity):
    warm_up(method)
    site.client.configure(method=method, capacity=capacity)
    site.start_worker()
    texts, labels = examples(4000)  # Twice as many as the confusions rest on.
    noisy = ["account" if n % 20 == 0 else label for n, label in enumerate(labels)]
    site.client.learn_many([f"{text} {n}" for n, text in enumerate(texts)], noisy)
    pair = site.client.wait().confusions[0]
    page = site.open("labels")
    page.locator("#confusions a").first.click()
    words = f"of {pair.count} remembered" if capacity > 4000 else f"Of the {pair.count} samples with this mistake"
    expect(page.locator("#example-list")).to_contain_text(words)


def test_history_names_each_change_and_takes_a_removal_back(trained):
    trained.client.learn_many(THREE, ["a", "b", "c"], source="vendor")
    trained.client.rename("a", "x")
    trained.client.rename("b", "x")
    trained.client.retire("c")
    trained.client.forget_source("vendor")
    page = trained.open("history")
    press(page.locator("#changes"), "vendor", "Take it back")
    agree(page, "Take it back")
    expect(page.locator("#changes p:not(.note)")).to_have_text(
        [
            "Undone: Removed 3 labels from vendor",
            "Removed 3 labels from vendor",
            "Retired c",
            "Merged b into x",
            "Renamed a to x",
        ]
    )
    expect(page.locator("#snapshots")).to_contain_text("Undone: Removed 3 labels from vendor")
    expect(page.locator("#changes button")).to_have_count(0)
    assert trained.client.wait().labels["x"] == 2


@pytest.mark.parametrize(
    ("scores", "careless"),
    [
        ({"ana": (500, 10), "ben": (100, 30), "new": (3, 2), "cy": (400, 14)}, ["ben"]),
        ({"ana": (500, 40), "ben": (300, 33)}, []),
        ({"alone": (200, 100)}, ["alone"]),
    ],
)
def test_only_a_careless_source_is_highlighted(trained, scores, careless):
    sources = {name: {"examples": n, "judged": n, "contradicted": wrong} for name, (n, wrong) in scores.items()}
    page = trained.tab()
    page.route("**/status", lambda route: route.fulfill(json=route.fetch().json() | {"sources": sources}))
    trained.visit(page, "examples")
    expect(page.locator("#sources tbody tr")).to_have_count(len(scores))
    expect(page.locator("#sources tr", has_text="unusually often").locator("a")).to_have_text(careless)


def test_the_servers_own_model_is_gone_once_it_is_deleted(site, redis_url):
    site.address = site.address.replace(site.name, "default")
    with Worker(redis_url, "defaul*").running(), Client(redis_url) as client:
        client.learn("my card", "billing", wait=True)
        page = site.open("admin")
        expect(page.locator("#live")).to_have_text("Live")
        press(page.locator("#models"), "default", "Delete")
        other = site.open()
        agree(page, "Delete")
        expect(other.locator("#live")).to_have_text("No model")
        expect(other.locator("#banner")).to_contain_text("There is no model default")
        assert "default" not in site.http.get("/v1/models").json()


def test_a_name_with_a_slash_is_refused_as_a_name(site):
    page = site.open("admin")
    page.get_by_label("Name of the new model").fill("a/b")
    page.keyboard.press("Enter")
    notice(page, "'a/b' cannot name a model")
