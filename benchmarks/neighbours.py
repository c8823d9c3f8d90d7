"""What one key's heavy load does to another's small calls. LOADS in the environment names some of `heavy_loads`.

The promise is that each call finishes within five times its idle time plus a second.
"""

import http.client
import os
import secrets
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any
from urllib.parse import urlsplit

import httpx

from benchmarks import traffic
from benchmarks.corpus import Corpus
from benchmarks.deployment import Deployment, connect, deployed
from benchmarks.heavy_loads import LOADS, Sent
from benchmarks.tables import print_table

CALLS = ("request", "label", "upload", "erasure")
SECONDS = 5  # Of each load.
GIVE_UP = 10  # Seconds, for a call and for the worker's end.


def run(corpora: list[Corpus]) -> None:
    chosen = os.environ["LOADS"].split(",") if "LOADS" in os.environ else list(LOADS)
    with deployed("--model", "*") as deployment, _neighbour(deployment) as one_round:
        idle = [statistics.median(times) for times in zip(*(one_round() for _ in range(7)), strict=True)]
    bounds = [5 * seconds + 1 for seconds in idle]
    rows = [["idle, median", *idle, None, None, None, None], ["the bound", *bounds, None, None, None, None]]

    def loaded() -> Iterator[list[object]]:
        yield from rows
        for name in chosen:
            slowest, *more = _under_load(name)
            kept = all(seconds <= bound for seconds, bound in zip(slowest, bounds, strict=True))
            yield [name.replace("_", " "), *slowest, "yes" if kept else "NO", *more]

    print_table(
        f"A neighbour's slowest calls over HTTP, in seconds, during {SECONDS} s of each load.",
        {"load": ""}
        | dict.fromkeys(CALLS, ".2f")
        | {"within bound": "", "rounds": "d", "the load's replies": "", "SIGTERM, s": ".1f"},
        loaded(),
    )


def _under_load(name: str) -> tuple[list[float], int, str, float]:
    with deployed("--model", "*") as deployment, _neighbour(deployment) as one_round:
        with connect(deployment.url, key := deployment.key("heavy-*")) as heavy:
            requests = LOADS[name](heavy)
        with _sending(deployment.url, key, requests) as replies:
            rounds, end = [], time.monotonic() + SECONDS
            while time.monotonic() < end:
                rounds.append(one_round())
            statuses, stopping = replies(), time.monotonic()
            deployment.worker.terminate()
            with suppress(subprocess.TimeoutExpired):
                deployment.worker.wait(GIVE_UP)
            return list(map(max, zip(*rounds, strict=True))), len(rounds), statuses, time.monotonic() - stopping


@contextmanager
def _neighbour(deployment: Deployment) -> Iterator[Callable[[], list[float]]]:
    """Gives a function that makes each of the CALLS once, and returns their seconds."""
    source = traffic.endless(seed=1)
    with connect(f"{deployment.url}/v1/models/small", deployment.key("small"), GIVE_UP) as client:

        def timed(route: str, expected: str, **request: Any) -> float:
            started = time.monotonic()
            with suppress(httpx.TimeoutException):
                reply = client.post(route, **request).text
                assert expected in reply, reply
            return time.monotonic() - started

        def one_round() -> list[float]:
            (text, *texts), (label, *labels), id = *traffic.take(source, 21), secrets.token_hex(8)
            file = "text,label\n" + "".join(map("{},{}\n".format, texts, labels))
            return [
                timed("predict", "confidence", json={"text": texts[0]}),
                timed("learn", "learned", json={"text": text, "label": label, "id": id}),
                timed("files/learn?name=a.csv&source=file", '"learned": 20', content=file),
                timed("erase", "erased", json={"id": id}),
            ]

        lessons = [{"text": text, "label": label} for text, label in zip(*traffic.take(source, 300), strict=True)]
        client.post("learn", json=lessons, timeout=120).raise_for_status()
        one_round()
        yield one_round


@contextmanager
def _sending(url: str, key: str, requests: list[Sent]) -> Iterator[Callable[[], str]]:
    """Sends from another process, which shares no interpreter with the clock. Gives a summary of the replies so far."""
    near, far = get_context("fork").Pipe()
    sender = get_context("fork").Process(target=_send_all, args=(url, key, requests, far), daemon=True)
    sender.start()

    def replies() -> str:
        near.send(None)
        return ", ".join(f"{count:,} of {status}" for status, count in sorted(near.recv().items())) or "none yet"

    try:
        yield replies
    finally:
        sender.kill()
        sender.join()


def _send_all(url: str, key: str, requests: list[Sent], asker: Connection) -> None:
    statuses = Counter[str]()

    def repeat(sent: Sent) -> None:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        while True:
            path = f"/v1/models/{sent.model}/{sent.route}"
            connection.request(sent.method, path, sent.body, {"Authorization": f"Bearer {key}"})
            if sent.leaves:
                time.sleep(1)
                connection.close()
                continue
            (response := connection.getresponse()).read()
            statuses[str(response.status)] += 1

    for sent in requests:
        threading.Thread(target=repeat, args=(sent,), daemon=True).start()
    while True:
        asker.recv()
        asker.send(dict(statuses))
