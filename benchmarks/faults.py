"""Kill workers and Redis under traffic, then count what was lost or doubled: python -m benchmarks.faults"""

import io
import random
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import click

from benchmarks import traffic
from streamclf import Classifier, Client
from streamclf.store import snapshots
from tests.servers import RedisServer, eventually
from tests.service import WorkerProcess, key, link, saved

WORKERS = 3


def run(folder: Path, messages: int, kills: int, restarts: int, seed: int = 0) -> dict[str, object]:
    """Half of the messages are lessons and half requests; half come as plain entries and half through Client."""
    rng, source, oracle = random.Random(seed), traffic.endless(seed=seed), Classifier()
    rows, restart_rounds = messages // (4 * kills), rng.sample(range(kills), restarts)
    taught_before: dict[str, int] = {}  # By request.

    # With any other appendfsync, Redis itself may lose writes that it has confirmed.
    with RedisServer(folder, "--appendonly", "yes", "--appendfsync", "always", "--save", "") as server:

        def start_worker() -> WorkerProcess:
            return WorkerProcess(server.url, folder / "workers.log", "--snapshot-every", "3", "--claim-after", "2")

        def disturb(restart: bool, delay: float) -> None:
            time.sleep(delay)
            victim = workers.pop(0)  # The longest-lived, which is the likeliest to be at work.
            assert victim.poll() is None, victim.log.read_text()
            victim.kill(), victim.wait()
            if restart:
                server.kill(), server.start()
            workers.append(start_worker())

        def ask(texts: list[str], plain: bool) -> None:
            requests = [{"text": text, "id": f"r{len(taught_before) + row}"} for row, text in enumerate(texts)]
            taught_before.update(dict.fromkeys((request["id"] for request in requests), oracle.learned))
            traffic.send(wire, traffic.packed("predict", requests)) if plain else client.send(
                "predict", requests, wait=False
            )

        server.connect().xgroup_create(key("predictions"), "audit", "0", mkstream=True)
        workers, client = [start_worker() for _ in range(WORKERS)], Client(server.url, timeout=300)
        try:
            for turn in range(kills):
                eventually(lambda: _is_answering(client), timeout=300)
                (texts, labels), (more_texts, more_labels) = traffic.take(source, rows), traffic.take(source, rows)
                wire = traffic.connect(server.port)
                lessons = ({"text": text, "label": label} for text, label in zip(texts, labels, strict=True))
                oracle.learn_many(texts, labels)
                traffic.send(wire, traffic.packed("train", lessons))
                ask(texts, plain=True)
                wire.disconnect()
                fault = threading.Thread(target=disturb, args=(turn in restart_rounds, rng.uniform(0, 0.1)))
                fault.start()
                client.learn_many(more_texts, more_labels)
                oracle.learn_many(more_texts, more_labels)
                ask(more_texts, plain=False)
                fault.join()
                assert len(workers) == WORKERS
            eventually(lambda: not any(client.status().backlog.values()), timeout=600)
            eventually(lambda: client.status().snapshots[-1].learned >= oracle.learned, timeout=120)
        finally:
            for worker in workers:
                worker.kill(), worker.wait()
        return _audit(client, server.url, oracle, taught_before)


def _is_answering(client: Client) -> bool:
    """Workers that were killed stay listed for some seconds, so ask."""
    return bool(client.send("predict", [{"text": "", "review": False}]))


def _audit(client: Client, url: str, oracle: Classifier, taught_before: dict[str, int]) -> dict[str, object]:
    status, answers, stale = client.status(), Counter[str | None](), 0
    for prediction in client.predictions("audit", idle=0):
        answers[prediction.id] += 1
        stale += prediction.learned < taught_before[prediction.id]
    snapshots.download(link(url), status.snapshots[-1], content := io.BytesIO())
    return {
        "lessons sent": oracle.learned,
        "lessons learnt": status.learned,
        "requests sent": len(taught_before),
        "answers lost": len(taught_before.keys() - answers.keys()),
        "answers doubled": answers.total() - len(answers),
        "answers that missed an earlier label": stale,
        "rejected": status.counters["rejected"],
        "model identical to the in-process one": content.getvalue() == saved(oracle),
    }


@click.command()
@click.option("--messages", default=1_000_000, show_default=True)
@click.option("--kills", default=100, show_default=True, help="Of workers, with SIGKILL.")
@click.option("--restarts", default=5, show_default=True, help="Of Redis, with SIGKILL.")
@click.option("--seed", default=0, show_default=True)
def main(messages: int, kills: int, restarts: int, seed: int) -> None:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for name, value in run(Path(folder), messages, kills, restarts, seed).items():
            print(f"{name}: {value}")
    print(f"{WORKERS} workers, {kills} kills, {restarts} Redis restarts, {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
