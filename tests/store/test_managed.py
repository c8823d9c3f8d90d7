"""Redis as managed services offer it: evicting, with commands denied, or telling less about itself."""

import contextlib
import subprocess
import time
from contextlib import ExitStack

import pytest
import redis

from streamclf import Client, StreamclfError
from streamclf.worker import Worker
from streamclf.worker.edits import admin
from tests.servers import RedisServer, cluster, eventually, free_port, require
from tests.service import LossyProxy, ask, assert_serves, examples, key, link, read, saved, trained
from tests.store.test_servers import assert_works

FIRST = examples(80)
PADDING = "x" * 2000  # An unknown field: it fills Redis and not the model.


def fill(raw, model="default"):
    """Send labels until Redis refuses, and return those that it took."""
    texts, labels = examples(20_000, seed=5)
    for sent, (text, label) in enumerate(zip(texts, labels, strict=True)):
        try:
            raw.xadd(key("train", model), {"text": text, "label": label, "padding": PADDING})
        except redis.OutOfMemoryError:
            return texts[:sent], labels[:sent]
    raise AssertionError("Redis never filled.")


def test_under_a_volatile_policy_nothing_that_matters_can_be_evicted(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru", "--save", "") as server:
        raw, client = server.connect(), Client(server.url)
        with Worker(server.url).running():
            client.learn_many(*FIRST)
            raw.xadd(key("predict"), {"text": "card", "reply": "me"})
            read(raw, "reply:me", 1)
        expiring = [key("reply:me").encode(), *raw.keys(key("sent:*"))]
        raw.zadd(key("expiring"), {key("reply:me"): 1})  # Its ten minutes have passed.
        more = fill(raw)
        assert raw.exists(*expiring) == 2
        with Worker(server.url).running():
            assert_serves(client, trained(FIRST, more))
            eventually(lambda: not raw.exists(key("reply:me")))
            assert [name for name in raw.keys("*") if raw.ttl(name) > 0] in ([], [key("lease").encode()])


def test_with_config_memory_info_and_tracking_denied(tmp_path):
    denied = [part for name in ("CONFIG", "MEMORY", "INFO", "CLIENT") for part in ("--rename-command", name, "")]
    with RedisServer(tmp_path, *denied, "--save", "") as server:
        assert_works(server.url)
        raw = server.connect()
        with Worker(server.url, "shop-*", budget=1 << 20, snapshot_every=0.1).running():
            texts, labels = examples(1000)
            client = Client(server.url, "shop-1")
            for sent, (text, label) in enumerate(zip(texts, labels, strict=True), 1):
                raw.xadd(key("train", "shop-1"), {"text": text, "label": label, "padding": PADDING})
                if sent % 500 == 0:
                    eventually(lambda sent=sent: sent in [each.learned for each in client.status().snapshots])
            assert_serves(client, trained((texts, labels)))
            eventually(lambda: raw.xlen(key("train", "shop-1")) < 1000)
            assert client.status().redis_bytes > 100_000


def test_a_server_that_tells_no_maxmemory_is_worked_free_once_it_fills(tmp_path):
    with (
        RedisServer(tmp_path, "--maxmemory", "8mb", "--save", "") as server,
        LossyProxy(server.port, rewrite={b"\nmaxmemory": b"\nsomething"}) as proxy,
    ):
        assert "maxmemory" not in redis.from_url(proxy.url).info("memory")
        sent = fill(server.connect())
        with Worker(proxy.url).running(), Client(proxy.url) as client:
            client.learn_many(*FIRST)
            assert_serves(client, trained(sent, FIRST))
            eventually(lambda: server.connect().info("memory")["used_memory"] < 7 << 20)


def test_redis_6_is_refused_at_the_start(redis_server, raw):
    version = f"redis_version:{raw.info('server')['redis_version']}".encode()
    older = version[:14] + b"6" + version[15:]
    with LossyProxy(redis_server.port, {version: older}) as proxy, pytest.raises(StreamclfError, match="needs Redis 7"):
        Worker(proxy.url).run()
    assert not raw.keys()


def test_a_model_that_outgrows_redis_keeps_answering_and_says_what_is_too_small(tmp_path, caplog):
    texts = [" ".join(f"w{row}x{column}" for column in range(25)) for row in range(20_000)]
    with RedisServer(tmp_path, "--maxmemory", "6mb", "--save", "") as server, Worker(server.url).running():
        raw, client, sent = server.connect(), Client(server.url, timeout=2), 0
        with pytest.raises(StreamclfError, match="maxmemory of 6 MB is too small"):
            while True:
                client.learn_many(texts[sent : sent + 100], ["a", "b"] * 50, wait=True)
                sent += 100
        assert client.predict(texts[0]).learned == sent
        ask(raw, texts[:1])
        assert read(raw, "predictions", 1)[0]["learned"] == str(sent)
        assert "too small" in client.status().problem
        assert "too small" in caplog.text
        raw.config_set("maxmemory", "200mb")
        eventually(lambda: not client.status().problem and client.status().snapshots[-1].learned == sent)
        client.learn("more", "a")
        assert client.wait().learned == sent + 1


def test_models_share_the_room_and_an_idle_one_gives_it_up(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "10mb", "--save", "") as server:
        raw, sent = server.connect(), {}
        sent["idle"] = fill(raw, "idle")
        with Worker(server.url, "*", memory=1).running():
            for number in range(8):
                sent[f"m{number}"] = examples(700, number)
                for text, label in zip(*sent[f"m{number}"], strict=True):
                    fields = {"text": text, "label": label, "padding": PADDING}
                    eventually(lambda fields=fields, number=number: _added(raw, f"m{number}", fields), timeout=60)
            eventually(lambda: raw.info("memory")["used_memory"] < 9 << 20)
        for model, batch in sent.items():
            assert saved(admin.current(link(server.url, model))) == saved(trained(batch))


def _added(raw, model, fields):
    with contextlib.suppress(redis.OutOfMemoryError):
        return raw.xadd(key("train", model), fields)


def test_labels_that_a_sender_trims_with_maxlen_survive_a_kill(redis_url, raw, client, caplog):
    texts, labels = examples(300)
    with Worker(redis_url).running():
        for start in range(0, 300, 50):
            for text, label in zip(texts[start : start + 50], labels[start : start + 50], strict=True):
                raw.xadd(key("train"), {"text": text, "label": label}, maxlen=60, approximate=False)
            client.wait()
        raw.xtrim(key("train"), maxlen=1, approximate=False)
        eventually(lambda: client.status().snapshots[-1].learned == 300)
        assert saved(admin.current(link(redis_url))) == saved(
            trained((texts, labels))
        )  # As a new worker would find it.
    assert caplog.text.count("MAXLEN") == 1


def test_a_cluster_whose_nodes_announce_no_host(tmp_path):
    with cluster(tmp_path, 2, "--cluster-preferred-endpoint-type", "unknown-endpoint") as servers:
        assert servers[0].connect(protocol=2).execute_command("CLUSTER", "SLOTS")[0][2][0] is None
        assert_works(servers[0].url)
        assert_serves_models_on_every_node(servers[0].url, servers)


def test_a_tls_cluster_that_announces_addresses_under_a_certificate_for_its_name(tmp_path):
    certificate, private = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=DNS:localhost"
    subprocess.run([require("openssl"), *request.split(), "-keyout", private, "-out", certificate], check=True)
    tls = ["--tls-cert-file", certificate, "--tls-key-file", private, "--tls-ca-cert-file", certificate]
    tls += ["--tls-auth-clients", "no", "--tls-cluster", "yes"]
    ports = [free_port(), free_port()]
    with cluster(tmp_path, 2, *tls, each=[["--tls-port", port] for port in ports]) as servers:
        url = f"rediss://localhost:{ports[0]}?ssl_ca_certs={certificate}"
        assert_works(url)
        assert_serves_models_on_every_node(url, servers)
        with pytest.raises(StreamclfError, match="CERTIFICATE_VERIFY_FAILED"):
            Client(url.replace("localhost", "127.0.0.1")).ping()


def assert_serves_models_on_every_node(url, servers):
    names = [f"shop-{number}" for number in range(6)]
    with Worker(url, "shop-*").running(), ExitStack() as stack:
        for name in names:
            client = stack.enter_context(Client(url, name))
            client.learn_many(*FIRST)
            assert_serves(client, trained(FIRST))
        assert client.models() == ["default", *names]
        assert all(server.connect().keys("*shop-*:meta") for server in servers)


def test_connections_that_the_server_closes_when_idle_fail_nothing(redis_url, raw):
    with link(redis_url) as idle:
        raw.client_kill_filter(_id=idle.call("CLIENT", "ID"))
        time.sleep(0.2)
        assert idle.call("PING") == b"PONG"


def test_a_cache_that_keeps_redis_full_is_not_taken_for_a_lack_of_room(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "8mb", "--maxmemory-policy", "volatile-lru", "--save", "") as server:
        raw, client = server.connect(), Client(server.url)
        for number in range(1000):
            raw.set(f"cache:{number}", "x" * 10_000, ex=3600)
        with Worker(server.url, snapshot_every=0.1).running():
            client.learn_many(*examples(2000))
            eventually(lambda: client.wait().snapshots[-1].learned == 2000)
            assert (client.status().problem, client.status().snapshots[0].kind) == (None, "new")
