"""Whether memory levels off under ever new words, restarts and refusals: python -m benchmarks.soak (Linux only)"""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import httpx

from benchmarks import traffic
from benchmarks.deployment import COMPOSE_REDIS, connect, cpu_seconds, deployed, descriptors, megabytes
from benchmarks.tables import print_table
from streamclf import Client
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key

STEP = 5000
COLUMNS = {
    "lessons a CPU second": ",.0f",
    "worker, MB": ",.0f",
    "worker's peak, MB": ",.0f",
    "Redis' peak, MB": ",.0f",
    "log entries": ",",
    "snapshots": ",",
    "newest, MB": ",.0f",
    "features": ",",
}


def soak(lessons: int, stages: int, *options: str, **shape: int) -> Iterator[list[object]]:
    """Send plain lessons, and one request for every ten. Gives a row of COLUMNS for each stage."""
    source = traffic.endless(**shape)
    with (
        tempfile.TemporaryDirectory() as folder,
        RedisServer(folder, *COMPOSE_REDIS) as server,
        WorkerProcess(server.url, Path(folder, "log"), *options) as worker,
    ):
        worker.serving()
        raw, wire, client, sent = server.connect(), traffic.connect(server.port), Client(server.url), 0
        for _ in range(stages):
            started, peak = cpu_seconds(worker.pid), 0
            for _ in range(lessons // stages // STEP):
                texts, labels = traffic.take(source, STEP)
                commands = traffic.packed(
                    "train", ({"text": x, "label": y} for x, y in zip(texts, labels, strict=True))
                )
                commands += traffic.packed("predict", ({"text": text} for text in texts[::10]))
                while traffic.counter(raw, "trained") < sent - 4 * STEP:
                    assert worker.poll() is None, worker.log.read_text()
                    time.sleep(0.02)
                traffic.send(wire, commands)
                sent, peak = sent + STEP, max(peak, raw.info("memory")["used_memory"])
            status = client.wait()
            eventually(lambda sent=sent: traffic.counter(raw, "answered") == sent // 10)
            speed = lessons / stages / (cpu_seconds(worker.pid) - started)
            memory = [megabytes(worker.pid, "VmRSS"), megabytes(worker.pid, "VmHWM"), peak / 1e6]
            kept = [raw.xlen(key("train")), len(status.snapshots), status.snapshots[-1].size / 1e6]
            yield [speed, *memory, *kept, status.features]


def restarts_and_refusals(minutes: float, rows: int = 10) -> Iterator[list[object]]:
    """Rounds of ordinary traffic, refusals and a restart of Redis. The models are small, so that a leak shows."""
    source, rounds, started = traffic.endless(), 0, time.monotonic()
    with deployed("--model", "*", "--capacity", "1000", "--max-features", "20000") as deployment:
        processes = deployment.worker.pid, deployment.web.pid
        with connect(deployment.url, deployment.key("*")) as http:
            for row in range(1, rows + 1):
                while time.monotonic() - started < 60 * minutes * row / rows:
                    deployment.redis.stop()
                    http.get("/v1/models/m0/status")  # Refused too.
                    deployment.redis.start()
                    _use_and_misuse(http, source, rounds := rounds + 1)
                usage = (figure for pid in processes for figure in (megabytes(pid), descriptors(pid)))
                yield [(time.monotonic() - started) / 60, rounds, *usage]


def _use_and_misuse(http: httpx.Client, source: Iterator[tuple[str, str]], number: int) -> None:
    def post(route: str, status: int, **request: Any) -> None:
        response = http.post(f"/v1/models/{route}", **request)
        assert response.status_code == status, (route, response.text[:500])

    for model in "m0", "m1", "m2":
        texts, labels = traffic.take(source, 200)
        lessons = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
        post(f"{model}/learn", 200, json=lessons)
        post(f"{model}/predict", 200, json=[{"text": text, "explain": not row} for row, text in enumerate(texts)])
        post(f"{model}/feedback", 200, json=[{"request": "1-1", "label": "unknown request"}] * 100)
    post("m0/learn", 200, json=[{"text": "too many labels", "labels": ["a", "b"]}, {"text": 1}] * 500)
    post("m0/learn", 413, content=b'{"vector":[' + b"0.5," * 7_500_000 + b"0]}")
    post("m0/learn", 422, content=b'{"vector":[' + b"0.5," * 50_000 + b"0]}")
    post("m0/learn", 400, content=b"[" + b" " * 5_000_000)
    post("m0/predict", 413, content=b"[" + b"{}," * 500_000 + b"{}]")
    post("m0/predict", 401, json={"text": "a"}, headers={"Authorization": f"Bearer wrong{number}"})
    post("m0/files/check?name=a.csv", 422, content=b"\xff" * 1_000_000)
    post('m0/files/predict?name=a.txt&layout={"labelled":false}', 200, content="\n".join(texts))


@click.command()
@click.option("--millions", default=5, show_default=True, help="Lessons in the long run; 0 skips it.")
@click.option("--scaled", default=500_000, show_default=True, help="Lessons in each scaled run; 0 skips them.")
@click.option("--minutes", default=10.0, show_default=True, help="Of restarts and refusals; 0 skips them.")
def main(millions: int, scaled: int, minutes: float) -> None:
    if minutes:
        processes = {f"{name}, {figure}": ",.0f" for name in ("worker", "server") for figure in ("MB", "descriptors")}
        print_table(
            "A worker and an HTTP server. After each restart of Redis come labels, requests, uploads and refusals.",
            {"minutes": ".1f", "restarts": "d"} | processes,
            restarts_and_refusals(minutes),
        )
    if millions:
        print_table(
            "One worker at its defaults and the compose file's Redis. Two words of every twelve are new.",
            {"million": "d"} | COLUMNS,
            ([stage, *row] for stage, row in enumerate(soak(millions * 10**6, millions), 1)),
        )
    if scaled:
        runs = {
            "usual": soak(scaled, 1),
            "10x the text length (a tenth of the lessons)": soak(scaled // 10, 1, words=120),
            "10x the labels": soak(scaled, 1, labels=200),
            "10x the memory": soak(scaled, 1, "--capacity", "500000", "--memory-bytes", str(1280 << 20)),
        }
        rows = ([name, *row] for name, run in runs.items() for row in run)
        print_table(f"{scaled:,} lessons, with one dimension scaled up.", {"run": ""} | COLUMNS, rows)


if __name__ == "__main__":
    main()
