"""Whether memory levels off and speed holds under ever new words: python -m benchmarks.soak (Linux only)"""

import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks import traffic
from benchmarks.tables import print_table
from streamclf import Client
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key

STEP = 5000
COMPOSE_REDIS = ("--appendonly", "yes", "--save", "", "--maxmemory", "2gb")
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
            started, peak = _cpu_seconds(worker.pid), 0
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
            speed = lessons / stages / (_cpu_seconds(worker.pid) - started)
            memory = [_megabytes(worker.pid, "VmRSS"), _megabytes(worker.pid, "VmHWM"), peak / 1e6]
            kept = [raw.xlen(key("train")), len(status.snapshots), status.snapshots[-1].size / 1e6]
            yield [speed, *memory, *kept, status.features]


def _cpu_seconds(pid: int) -> float:
    """Of a process and the children that wrote its snapshots."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:17])) / os.sysconf("SC_CLK_TCK")


def _megabytes(pid: int, field: str) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


@click.command()
@click.option("--millions", default=5, show_default=True, help="Lessons in the long run; 0 skips it.")
@click.option("--scaled", default=500_000, show_default=True, help="Lessons in each scaled run; 0 skips them.")
def main(millions: int, scaled: int) -> None:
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
