"""Large and slow messages hold up neither the worker's memory nor the small ones behind them."""

import threading
import time

from streamclf.models import Model
from streamclf.store.serving.requests import Requests
from streamclf.store.training import configuration, log
from streamclf.store.training.log import Position
from streamclf.worker import Worker
from tests.servers import eventually
from tests.service import PROBES, ask, examples, key, link, read, train

LARGE = "x" * 1_000_000


def test_a_page_is_limited_by_bytes_and_every_entry_comes_once(redis_url, raw):
    configuration.configure(link(redis_url), {})
    texts = ["tiny"] * 300 + [LARGE] * 40 + ["tiny"] * 10
    lessons, requests = train(raw, texts, texts[:1] * 350), ask(raw, texts)
    share, position, pages = Requests(link(redis_url), "me", 60), Position(), []
    while entries := log.read(link(redis_url), position, 2000).entries:
        position = Position.at(entries[-1], position.count + len(entries))
        pages.append(entries)
    while taken := share.take(2000, "", position)[0]:
        pages.append(taken["predict"])
    assert [name.decode() for page in pages for name, _ in page] == lessons + requests
    assert max(sum(len(flat[1]) for _, flat in page) for page in pages) < 6_000_000


def test_a_slow_request_is_computed_once_and_small_ones_pass_it(redis_url, raw, monkeypatch):
    predict_many, computed, small_answered = Model.predict_many, [], threading.Event()

    def slowly(model, texts, **options):
        if len(texts[0]) > 1000:
            computed.append(texts[0][:2])
            time.sleep(0.02 if small_answered.is_set() else 1)
            texts = ["a"] * len(texts)
        return predict_many(model, texts, **options)

    monkeypatch.setattr(Model, "predict_many", slowly)
    with Worker(redis_url, claim_after=0.6).running(), Worker(redis_url, claim_after=0.6).running():
        train(raw, *examples(20))
        for number in range(24):
            raw.xadd(key("predict"), {"text": f"{number:02} " + "word " * 10_000, "explain": 1})
        [small] = ask(raw, ["small"])
        eventually(lambda: small in [answer["request"] for answer in read(raw, "predictions")])
        assert raw.xlen(key("predictions")) < 12
        eventually(lambda: len(computed) >= 4)
        small_answered.set()
        assert len(read(raw, "predictions", 25)) == 25
    assert sorted(computed) == [f"{number:02}" for number in range(24)]


def test_requests_that_are_trimmed_while_pending_are_logged(redis_url, raw, caplog):
    raw.xgroup_create(key("predict"), "workers", "0", mkstream=True)
    ask(raw, PROBES)
    raw.xreadgroup("workers", "dead", {key("predict"): ">"}, count=7)
    raw.xtrim(key("predict"), maxlen=len(PROBES) - 5, approximate=False)
    with Worker(redis_url, claim_after=0.1).running():
        assert len(read(raw, "predictions", len(PROBES) - 5)) == len(PROBES) - 5
    assert "5 entries of streamclf:{default}:predict" in caplog.text
