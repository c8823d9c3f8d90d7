"""The ways that Redis is run: with logins, over TLS, on a socket file, behind Sentinel, as a Cluster."""

import asyncio
import re
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
import redis

from streamclf import AsyncClient, Client, StreamclfError
from streamclf.worker import Worker
from tests.servers import RedisServer, eventually, free_port, require
from tests.service import PROBES, assert_serves, command, examples, key, trained

FIRST, SECOND = examples(80), examples(80, seed=1)


def assert_works(url):
    async def ask():
        async with AsyncClient(url) as client:
            return await client.predict_many(PROBES)

    with Client(url) as client:
        with Worker(url).running():
            client.learn_many(*FIRST, wait=True)
        with Worker(url, snapshot_every=0.05).running():
            assert_serves(client, trained(FIRST))
            assert asyncio.run(ask()).labels == trained(FIRST).predict_many(PROBES).labels
            client.correct(client.predict("voucher"), "offers")
            client.send("predict", [{"text": "a"}], wait=False)
            assert next(client.predictions("app")).learned == 81
            eventually(lambda: client.wait().snapshots[-1].learned == 81)
            command(url, "rollback", "--to", client.status().snapshots[1].name)
            assert_serves(client, trained(FIRST))


def test_the_documented_acl_user_is_enough_and_no_password_is_shown(tmp_path, caplog):
    manual = (Path(__file__).parents[2] / "docs" / "operations.md").read_text()
    rules = re.search(r"ACL SETUSER streamclf on '>PASSWORD' (.*)", manual)[1].replace("'", "")
    with RedisServer(tmp_path, "--requirepass", "admin") as server:
        admin = server.connect(password="admin")
        admin.execute_command("ACL", "SETUSER", "streamclf", "on", ">s3cret/@", *rules.split())
        assert_works(server.url.replace("//", "//streamclf:s3cret%2F%40@"))
        assert {entry["object"] for entry in admin.acl_log()} == set()
        admin.execute_command("ACL", "SETUSER", "streamclf", "-@scripting")
        for login, reason in ("", "login"), (":s3cret@", "login"), ("streamclf:s3cret%2F%40@", "denied access"):
            with pytest.raises(StreamclfError, match=reason) as raised:
                Worker(server.url.replace("//", f"//{login}")).run()
            assert "s3cret" not in str(raised.value) + caplog.text


def test_tls_and_a_socket_file(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tls"), free_port()
    certificate, private = folder / "cert.pem", folder / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([require("openssl"), *request.split(), "-keyout", private, "-out", certificate], check=True)
    tls = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", private, "--tls-auth-clients", "no"]
    with RedisServer(folder, *tls, "--unixsocket", folder / "s"):
        assert_works(f"rediss://127.0.0.1:{port}/1?ssl_ca_certs={certificate}")
        assert Client(f"unix://{folder}/s?db=1").status().exists
        with pytest.raises(StreamclfError, match="CERTIFICATE_VERIFY_FAILED"):
            Client(f"rediss://127.0.0.1:{port}").ping()


def replicated(master, replica):
    offset = master.info("replication")["master_repl_offset"]
    state = replica.info("replication")
    return state.get("master_link_status") == "up" and state["slave_repl_offset"] >= offset


def test_a_sentinel_failover(tmp_path):
    login = ["--requirepass", "pw", "--masterauth", "pw", "--repl-diskless-sync-delay", 0]
    with ExitStack() as stack:
        master = stack.enter_context(RedisServer(tmp_path / "master", *login))
        spare = stack.enter_context(RedisServer(tmp_path / "spare", *login, "--replicaof", "127.0.0.1", master.port))
        pair = master.connect(password="pw"), spare.connect(password="pw")
        eventually(lambda: replicated(*pair))
        rules = [f"monitor main 127.0.0.1 {master.port} 1", "auth-pass main pw", "down-after-milliseconds main 1500"]
        config = "requirepass watch\n" + "".join(
            f"sentinel {rule}\n" for rule in [*rules, "failover-timeout main 3000"]
        )
        sentinel = stack.enter_context(RedisServer(tmp_path / "sentinel", "--sentinel", config=config))
        watcher = sentinel.connect(password="watch")
        eventually(lambda: [each for each in watcher.sentinel_slaves("main") if each.get("master-link-status") == "ok"])
        url = f"redis+sentinel://:pw@127.0.0.1:{free_port()},127.0.0.1:{sentinel.port}/main?sentinel_password=watch"
        assert_works(url)
        with Worker(url).running(), Client(url) as client:
            assert_serves(client, trained(FIRST))
            eventually(lambda: replicated(*pair))
            master.kill()
            client.learn_many(*SECOND)
            assert_serves(client, trained(FIRST, SECOND))


def test_a_cluster_through_a_slot_migration_and_a_failover(tmp_path):
    with ExitStack() as stack:
        buses = [free_port() for _ in range(3)]
        options = ["--cluster-enabled", "yes", "--repl-diskless-sync-delay", 0, "--cluster-port"]
        servers = [stack.enter_context(RedisServer(tmp_path / str(bus), *options, bus)) for bus in buses]
        seed, owner, spare = nodes = [server.connect(protocol=2) for server in servers]
        seed_id, owner_id, _ = (node.execute_command("CLUSTER", "MYID") for node in nodes)
        slot = redis.crc.key_slot(key("train").encode())
        seed.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, slot - 1)
        owner.execute_command("CLUSTER", "ADDSLOTSRANGE", slot, 16383)
        for server, bus in zip(servers[1:], buses[1:], strict=True):
            seed.execute_command("CLUSTER", "MEET", "127.0.0.1", server.port, bus)
        eventually(lambda: all(b"cluster_state:ok" in node.execute_command("CLUSTER", "INFO") for node in nodes))
        spare.execute_command("CLUSTER", "REPLICATE", seed_id)
        assert_works(servers[0].url)

        with Worker(servers[1].url).running(), Client(servers[0].url) as client:
            assert_serves(client, trained(FIRST))
            seed.execute_command("CLUSTER", "SETSLOT", slot, "IMPORTING", owner_id)
            owner.execute_command("CLUSTER", "SETSLOT", slot, "MIGRATING", seed_id)
            while names := owner.execute_command("CLUSTER", "GETKEYSINSLOT", slot, 1):
                owner.migrate("127.0.0.1", servers[0].port, names, 0, 5000)
                time.sleep(0.06)  # Let the worker meet a half-moved model.
            for node in seed, owner:
                node.execute_command("CLUSTER", "SETSLOT", slot, "NODE", seed_id)
            assert_serves(client, trained(FIRST))

            eventually(lambda: replicated(seed, spare))
            eventually(
                lambda: any(
                    own[0] <= slot <= own[1] and own[2][2] == seed_id
                    for own in spare.execute_command("CLUSTER", "SLOTS")
                )
            )
            servers[0].kill()
            spare.execute_command("CLUSTER", "FAILOVER", "TAKEOVER")
            client.learn_many(*SECOND)
            assert_serves(client, trained(FIRST, SECOND))
