"""What the dashboard's tests do again and again."""

import re
from contextlib import ExitStack

from playwright.sync_api import expect

from tests.servers import eventually

TOKEN = "a-token-for-tests"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
TICKETS = {
    "billing": ["my card was declined", "I was charged twice", "the invoice is wrong", "card payment failed"],
    "shipping": ["where is my parcel", "the parcel is late", "tracking shows nothing", "delivery to the wrong door"],
}
THREE = "the card is late", "wrong parcel invoice", "my delivery payment"
UNDO = "Control+z"
DROP = """([name, bytes]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
}"""


class Site:
    """A model, its worker, and tabs on its dashboard."""

    def __init__(self, name, client, http, new_tab, new_worker):
        self.name, self.client, self.http = name, client, http
        self.api = f"/v1/models/{name}"
        self.address = f"{str(http.base_url).rstrip('/')}/?model={name}"
        self._new_tab, self._new_worker, self._worker = new_tab, new_worker, ExitStack()

    def start_worker(self):
        self._worker.enter_context(self._new_worker().running())

    def stop_worker(self):
        self._worker.close()

    def tab(self, *, phone=False):
        return self._new_tab(phone)

    def open(self, page="", *, phone=False):
        return self.visit(self.tab(phone=phone), page)

    def visit(self, tab, page="", *, token=TOKEN):
        tab.goto(f"{self.address}&token={token}#{page}")
        expect(tab.locator(".page:visible")).to_have_count(1)
        return tab

    def queue(self, *items, ids=None):
        """Send requests, and return their texts in the order in which they will be reviewed."""
        self.client.predict_many(items, ids=ids)
        eventually(lambda: len(self.client.review(1000)) >= len(items))
        return [item.text for item in self.client.review(1000)]

    def label_of(self, text):
        """The label that the model remembers for a text, or None."""
        return next((each.label for each in self.client.examples(limit=1000) if each.text == text), None)


def shows(page, text):
    """Wait until the review card offers this text for a label."""
    expect(page.locator("#review-text:not([inert])")).to_have_text(text)


def says(page, words):
    expect(page.locator("#review-outcome")).to_contain_text(words)


def drop(page, name, content):
    page.evaluate(DROP, [name, list(content)])


def keys(page, *names):
    for name in names:
        page.keyboard.press(name)


def choice(scope, label):
    return scope.locator(f'.choices:visible button[data-key="{label}"]')


def press(scope, text, name):
    scope.locator("li, tr", has_text=text).first.get_by_role("button", name=name).click()


def notice(page, words):
    found = page.locator(".notice", has_text=words).last
    expect(found).to_be_visible()
    return found


def undo(page, words):
    notice(page, words).get_by_role("button", name="Undo").click()
    notice(page, re.compile("^Undone"))


def undo_is_refused(page, words):
    notice(page, words).get_by_role("button", name="Undo").click()
    refusal = notice(page, "Not undone")
    refusal.get_by_role("button", name="Close").click()


def agree(page, verb):
    page.locator("dialog").get_by_role("button", name=verb).click()


def hold(page, pattern):
    """Keep matching calls waiting, as a slow line would. Returns them, and a function that lets all through."""
    held, holding = [], [True]
    page.route(pattern, lambda route: held.append(route) if holding else route.continue_())

    def release():
        holding.clear()
        for route in held:
            route.continue_()

    return held, release


def until(page, condition):
    """Like `eventually`, but lets the page's routes and events be handled meanwhile."""
    return eventually(lambda: page.wait_for_timeout(10) or condition())
