"""A caller's requests wait for each other, and not for another caller's."""

import asyncio
import json
import socket

import pytest

from streamclf.client import AsyncClient
from streamclf.common import turns
from streamclf.web import bodies, shares
from tests.servers import RedisServer, eventually

LEARN = "/v1/models/default/learn?wait=false"
LARGE = json.dumps([{"text": "word " * 100_000, "label": "long"}] * 3).encode()


def test_a_queue_of_any_length_gets_no_more_turns_than_one_task():
    async def work(queue, name, pieces, done):
        with turns.queueing(queue):
            for _ in range(pieces):
                await turns.requeue()
                done.append(name)

    async def both():
        crowded, done = asyncio.Lock(), []
        await asyncio.gather(
            *(work(crowded, "many", 10, done) for _ in range(100)), work(asyncio.Lock(), "one", 10, done)
        )
        return done

    assert asyncio.run(both())[:25].count("one") == 10


def test_a_large_batch_is_read_and_checked_in_pieces(redis_url):
    async def rounds_during(work):
        with turns.queueing(asyncio.Lock()):
            task, rounds = asyncio.ensure_future(work), 0
        while not task.done():
            await asyncio.sleep(0)
            rounds += 1
        return rounds, task.result()

    async def check():
        text = json.dumps([{"text": 1, "more": "x" * 200}] * 10_000)
        rounds, items = await rounds_during(bodies._parse_list(text, 0))
        assert rounds >= 8
        rounds, outcomes = await rounds_during(AsyncClient(redis_url).send("train", items))  # None reaches Redis.
        assert rounds >= 50
        assert [outcome["code"] for outcome in outcomes] == ["bad_text"] * 10_000

    asyncio.run(check())


def test_a_caller_has_two_large_bodies_in_memory_at_most(http, key_for, monkeypatch):
    admitted = []

    async def admit(request):
        await shares.admit_large_body(request)
        admitted.append(request)

    monkeypatch.setattr(bodies, "admit_large_body", admit)
    key = key_for("*", "learn")
    head = f"POST {LEARN} HTTP/1.1\r\nHost: x\r\nAuthorization: {key['Authorization']}\r\nContent-Length: {len(LARGE)}"
    senders = [socket.create_connection((http.base_url.host, http.base_url.port), 20) for _ in range(3)]
    for sender in senders:
        sender.sendall(f"{head}\r\n\r\n".encode() + LARGE[: (1 << 20) + 1])
    eventually(lambda: len(admitted) >= 2)

    assert http.post(LEARN, json={"text": "small", "label": "short"}, headers=key).status_code == 202
    assert len(admitted) == 2
    assert http.post(LEARN, content=LARGE).status_code == 202  # Another caller's.

    for sender in senders:
        sender.close()
    assert http.post(LEARN, content=LARGE, headers=key).status_code == 202


def test_thresholds_cannot_pile_up(http):
    def patch(numbers):
        return http.patch("/v1/models/default/settings", json={f"thresholds.{number}": 0.5 for number in numbers})

    assert [patch(numbers).status_code for numbers in (range(10_000), [10_000], [7])] == [200, 422, 200]


@pytest.mark.parametrize("route", ["learn", "predict"])
def test_a_keys_backlog_cannot_fill_redis(serving, tmp_path, monkeypatch, route):
    monkeypatch.setattr("streamclf.web.backend.CROWDING_SECONDS", 0)
    with RedisServer(tmp_path, "--maxmemory", "40mb", "--save", "") as server, server.connect() as raw:
        http = serving(server.url)
        key = http.post("/v1/keys", json={"pattern": "*", "can": ["learn", "predict"]}).json()["key"]
        http.headers["Authorization"] = f"Bearer {key}"
        item = {"text": "x" * 500_000, "label": "a" if route == "learn" else None}

        def send(model):
            return http.post(f"/v1/models/{model}/{route}?wait=false", json=item).status_code

        assert next(status for _ in range(100) if (status := send("heavy")) != 202) == 429
        assert 0.75 < raw.info("memory")["used_memory"] / (40 << 20) < 0.9  # No sooner than it must.
        assert send("neighbour") == 202
