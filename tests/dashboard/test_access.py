"""Signing in, models and keys, and the page behind a proxy."""

import ssl
import subprocess
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from streamclf import Client
from tests.dashboard.site import TOKEN, agree, notice, shows
from tests.servers import require

PREFIX = "/tools/classifier"


def test_an_old_link_and_a_wrong_token_say_so_and_the_page_is_remembered(trained):
    page = trained.tab()
    page.goto(f"{trained.address}&token=old#labels")
    expect(page.get_by_role("alert")).to_contain_text("The token in that link is not valid")
    assert page.url == f"{trained.address}#labels"
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not a valid token")

    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#label-rows")).to_contain_text("billing")
    assert page.url == f"{trained.address}#labels"

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert page.request.get(str(trained.http.base_url.join("/v1/me"))).status == 401


def test_models_are_made_and_deleted_and_others_appear_by_themselves(site, redis_url):
    page = site.open("admin")
    with Client(redis_url, "from-elsewhere") as other:
        other.configure()
    expect(page.locator("#model")).to_contain_text("from-elsewhere")
    page.locator("#models tr", has_text="from-elsewhere").get_by_role("button", name="Delete").click()
    agree(page, "Delete")
    expect(page.locator("#models")).not_to_contain_text("from-elsewhere")

    page.get_by_label("Name of the new model").fill("no spaces")
    page.keyboard.press("Enter")
    notice(page, "cannot name a model")
    page.get_by_label("Name of the new model").fill("工单")
    page.get_by_label("Kind of model").select_option("tags")
    page.get_by_role("button", name="Make a model").click()
    expect(page.locator("#drop")).to_be_visible()
    expect(page.locator("#model")).to_have_value("工单")
    assert site.http.get("/v1/models/工单/settings").json()["method"] == "tags"


def test_a_key_sees_only_what_it_may_use_until_it_is_revoked(trained):
    [text] = trained.queue("the card is late")
    admin = trained.open("admin")
    admin.get_by_label("Name of the new key").fill("ana")
    admin.get_by_label("Models that it may use").fill(trained.name)
    admin.get_by_label("predict").uncheck()
    admin.get_by_label("review").check()
    admin.get_by_role("button", name="Make a key").click()

    page = trained.tab()
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    trained.visit(page, token=admin.locator("#new-key code").inner_text())
    shows(page, text)
    expect(page.locator("#model option")).to_have_text([trained.name])
    expect(page.locator("nav a:visible")).to_have_text(["Overview", "Examples", "Labels", "Routing", "History"])
    expect(page.get_by_label("Try a text")).to_be_hidden()
    page.keyboard.press("1")
    expect(page.locator("#review-outcome")).to_contain_text("Learnt")
    assert [example.text for example in trained.client.examples(source="ana")] == [text]
    page.get_by_role("link", name="Labels").click()
    expect(page.locator("#label-rows")).to_contain_text("billing")
    assert (page.locator("#label-rows button").count(), refused) == (0, [])

    admin.get_by_role("button", name="Revoke").click()
    agree(admin, "Revoke")
    expect(page.locator("#live")).to_have_text("Signed out")


@pytest.fixture
def proxy(http, tmp_path):
    """The address of a TLS proxy that serves the dashboard under a prefix, and nothing outside it."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    options = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([require("openssl"), *options, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    strays = []

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            if not self.path.startswith(f"{PREFIX}/"):
                strays.append(self.path)
                return self.send_error(404)
            upstream = HTTPConnection("127.0.0.1", http.base_url.port)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {**self.headers, "X-Forwarded-Proto": "https"}
            upstream.request(self.command, self.path.removeprefix(PREFIX), body, headers)
            with upstream.getresponse() as response:
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(response.read())
            return upstream.close()

        do_GET = do_POST = do_PUT = do_DELETE = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.socket.listen(64)
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"https://127.0.0.1:{server.server_port}{PREFIX}/"
        server.shutdown()
    assert strays == []


def test_it_works_behind_a_tls_proxy_with_a_path_prefix(proxy, trained):
    [text] = trained.queue("the card is late")
    page = trained.tab()
    page.goto(f"{proxy}?model={trained.name}")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    shows(page, text)
    [cookie] = page.context.cookies()
    assert (cookie["secure"], cookie["path"]) == (True, PREFIX)
    page.keyboard.press("1")
    expect(page.locator("#review-outcome")).to_contain_text("Learnt")

    page.get_by_role("link", name="Files").click()
    page.locator("#file").set_input_files({"name": "a.csv", "mimeType": "text/csv", "buffer": b"text,label\nhi,other"})
    page.get_by_role("button", name="Teach these rows").click()
    expect(page.locator("#upload-progress")).to_contain_text("Learnt 1 row")

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_the_api_page_calls_the_chosen_model_and_teaches_nothing_by_accident(proxy, trained):
    page = trained.tab()
    page.goto(f"{proxy}?model={trained.name}&token={TOKEN}")
    expect(page.locator("#figures")).to_be_visible()
    page.get_by_role("link", name="API").click()
    page.locator('[data-path="/v1/models/{model}/learn"]').click()
    page.locator("button.execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("bad_label")
    expect(page.locator(".curl")).to_contain_text(f"{proxy}v1/models/{trained.name}/learn")
    expect(page.locator(".curl")).to_contain_text("Authorization: Bearer YOUR_TOKEN")
    assert trained.client.wait().learned == 8
