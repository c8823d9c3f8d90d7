"""Kill workers and Redis under traffic, then count what was lost or doubled: python -m benchmarks.faults"""

import io
import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import click

from benchmarks import traffic
from streamclf import Classifier, Client
from streamclf.models import Model
from streamclf.store.errors import UnavailableError
from streamclf.store.training import snapshots
from streamclf.worker.edits import admin
from tests.servers import RedisServer, cluster, eventually
from tests.service import WorkerProcess, key, link, saved

WORKERS = 3
MODELS_A_TURN = 8
# With any other appendfsync, Redis itself may lose writes that it has confirmed.
DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--save", "")


class Tenant:
    """One model's sender, and the oracle: a model in this process that is told the same."""

    def __init__(self, url: str, name: str, seed: int, *, observed: bool) -> None:
        """The requests are `observed` or not. The oracle cannot know where their summaries will fall in the log."""
        self._observed = observed
        self.name, self.client, self.link = name, Client(url, name, timeout=300), link(url, name)
        self.oracle, self._source = Classifier(), traffic.endless(seed=seed)
        self._taught_before: dict[str, int] = {}  # By request.
        self._url, self._has_erased = url, False
        self.link.call("XGROUP", "CREATE", key("predictions", name), "audit", "0", "MKSTREAM")

    def has_workers(self) -> bool:
        try:
            return bool(self.client.status().workers)
        except UnavailableError:  # A Cluster stays down for some seconds after a restart, and `status` does not wait.
            return False

    def await_answers(self) -> None:
        self.client.send("predict", [{"text": "", "review": False, "counted": False}])

    def send(self, rows: int, *, plain: bool) -> None:
        texts, labels = traffic.take(self._source, rows)
        self.oracle.learn_many(texts, labels)
        lessons = [{"text": text, "label": label} for text, label in zip(texts, labels, strict=True)]
        requests = [{"text": text, "id": f"r{len(self._taught_before) + row}"} for row, text in enumerate(texts)]
        requests = requests if self._observed else [request | {"counted": "false"} for request in requests]
        self._taught_before.update(dict.fromkeys((request["id"] for request in requests), self.oracle.learned))
        for stream, entries in ("train", lessons), ("predict", requests):
            if plain:
                with link(self._url, self.name) as wire:
                    wire.calls(*(("XADD", key(stream, self.name), "*", *sum(each.items(), ())) for each in entries))
            else:
                self.client.send(stream, entries, wait=False)

    def operate(self, turn: int) -> None:
        """Rename, retire and relabel; then either erase a text or forget a source, each of which is a job."""
        texts, _ = traffic.take(self._source, 4)
        labels, ids = [f"old{turn}", f"gone{turn}", "label0"], [f"e{turn}-{row}" for row in range(3)]
        erases = turn % 2  # Either way, the result must be a model that never met what was taken out.
        for target in self.oracle, self.client:
            target.learn_many(texts[:3], labels, ids=ids)
        if erases:
            self.client.learn(texts[3], "label0", id=f"erased{turn}")
        for target in self.oracle, self.client:
            target.rename(labels[0], "label1")
            target.retire(labels[1])
            target.relabel(ids[2], "label2")
        if erases:
            self.client.erase(id=f"erased{turn}")
            self.oracle.erase(items=texts[3:])
            self._has_erased = True
        else:
            self.client.learn_many(*traffic.take(self._source, 20), source=f"careless{turn}")
            self.client.forget_source(f"careless{turn}")

    def is_like_the_oracle(self, model: Model, snapshot: bytes) -> bool:
        """An erasure also drops unused features, and where it did so shows in the file but in no answer."""
        if self._observed:
            return list(model.examples()) == list(self.oracle.examples())
        if snapshot != saved(model):
            return False
        if not self._has_erased:
            return saved(model) == saved(self.oracle)
        texts = [example.text for example in self.oracle.examples()]
        ours, theirs = ([each.scores for each in one.predict_many(texts)] for one in (model, self.oracle))
        return list(model.examples()) == list(self.oracle.examples()) and ours == theirs

    def is_done(self) -> bool:
        status = self.client.status()
        is_saved = status.snapshots and status.snapshots[-1].learned == self.oracle.learned
        return bool(is_saved) and not any(status.backlog.values()) and not status.jobs

    def audit(self) -> Counter[str]:
        self.await_answers()
        eventually(self.is_done, timeout=120)
        status, answers, stale = self.client.status(), Counter[str | None](), 0
        for prediction in self.client.predictions("audit", idle=0):
            answers[prediction.id] += 1
            stale += prediction.learned < self._taught_before[prediction.id]
        snapshots.download(self.link, status.snapshots[-1], content := io.BytesIO())
        served = admin.current(self.link)
        return Counter(
            {
                "lessons sent": self.oracle.learned,
                "lessons learnt": status.learned,
                "requests sent": len(self._taught_before),
                "answers lost": len(self._taught_before.keys() - answers.keys()),
                "answers doubled": answers.total() - len(answers),
                "answers that missed an earlier label": stale,
                "rejected": status.counters["rejected"],
                "models unlike the in-process one": not self.is_like_the_oracle(served, content.getvalue()),
            }
        )


def run(
    folder: Path, messages: int, kills: int, restarts: int, seed: int = 0, models: int = 1, nodes: int = 1
) -> dict[str, int]:
    """Half of the messages are lessons and half requests; half come as plain entries and half through Client."""
    rng, workers = random.Random(seed), list[WorkerProcess]()
    restart_turns, each_turn = rng.sample(range(kills), restarts), min(models, max(MODELS_A_TURN, -(-models // kills)))
    rows = messages // (4 * kills * each_turn)
    options = ["--model", "m*" if models > 1 else "m0", "--snapshot-every", "3", "--claim-after", "2"]
    options += ["--memory-budget", str(1 + models // 10)]  # So that most models sleep.

    with ExitStack() as stack:
        single = nodes == 1 and [stack.enter_context(RedisServer(folder, *DURABLE))]
        servers = single or stack.enter_context(cluster(folder, nodes, *DURABLE))
        url = servers[0].url

        def start_worker() -> None:
            workers.append(stack.enter_context(WorkerProcess(url, folder / "workers.log", *options)))

        def disturb(restarted: RedisServer | None, delay: float) -> None:
            time.sleep(delay)
            victim = workers.pop(0)  # The longest-lived, which is the likeliest to be at work.
            assert victim.poll() is None, victim.log.read_text()
            victim.kill(), victim.wait()
            if restarted:
                restarted.kill(), restarted.start()
            start_worker()

        for _ in range(WORKERS):
            start_worker()
        tenants = [Tenant(url, f"m{number}", seed + number, observed=number % 3 == 2) for number in range(models)]
        for turn in range(kills):
            chosen = [tenants[(turn * each_turn + place) % models] for place in range(each_turn)]
            for tenant in chosen:
                eventually(tenant.has_workers, timeout=300)
                tenant.await_answers()
                tenant.send(rows, plain=True)
            restarted = rng.choice(servers) if turn in restart_turns else None
            (fault := threading.Thread(target=disturb, args=(restarted, rng.uniform(0, 0.2)))).start()
            for tenant in chosen:
                tenant.send(rows, plain=False)
            rng.choice(chosen).operate(turn)
            fault.join()
            assert len(workers) == WORKERS
        totals = Counter[str]()
        with ThreadPoolExecutor(8) as pool:  # An audit mostly waits.
            for counts in pool.map(Tenant.audit, tenants):
                totals.update(counts)
        return {name: int(count) for name, count in totals.items()}


@click.command()
@click.option("--messages", default=1_000_000, show_default=True)
@click.option("--kills", default=100, show_default=True, help="Of workers, with SIGKILL.")
@click.option("--restarts", default=5, show_default=True, help="Of Redis, with SIGKILL.")
@click.option("--models", default=1, show_default=True)
@click.option("--nodes", default=1, show_default=True, help="More than one make a Cluster.")
@click.option("--seed", default=0, show_default=True)
def main(messages: int, kills: int, restarts: int, models: int, nodes: int, seed: int) -> None:
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        for name, value in run(Path(folder), messages, kills, restarts, seed, models, nodes).items():
            print(f"{name}: {value}")
    seconds = time.monotonic() - started
    print(f"{WORKERS} workers, {models} models, {kills} kills, {restarts} Redis restarts, {seconds:.0f} s")


if __name__ == "__main__":
    main()
